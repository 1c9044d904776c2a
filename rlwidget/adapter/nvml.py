"""The binding of NVIDIA's management library."""

from typing import Any


def binding() -> Any:
    try:
        import pynvml
    except ImportError:  # every Ray node has this copy
        from ray._private.thirdparty import pynvml
    return pynvml
