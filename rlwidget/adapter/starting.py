"""Start Ray as a user's own first call to it would."""


def start_ray() -> None:
    import ray

    ray.init()
