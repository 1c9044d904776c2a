"""What each family of algorithms does. Code asks for a trait, never for a family's name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    name: str  # as a recording stores it
    ancestors: tuple[str, ...] = ()  # RLlib's classes that belong to it
    # The envs share each iteration's batch, so more envs mean shorter fragments.
    splits_batch: bool = False
    # It learns from a buffer, so the steps of one round set how often a step is replayed.
    replays: bool = False
    # Sampling and learning go on side by side, and the main process polls without pause.
    is_pipeline: bool = False
    # The share of their time that runners may wait for a core. A polling main process adds some.
    usual_core_wait: float = 0.55
    least_timed_s: float = 1.2  # the shortest run that tells its speed


SYNC = Family("sync", ("Algorithm",), splits_batch=True)
REPLAY = Family("replay", ("DQN", "DreamerV3"), replays=True, least_timed_s=2.0)
ASYNC = Family("async", ("IMPALA",), is_pipeline=True, usual_core_wait=0.7, least_timed_s=4.0)
UNKNOWN = Family("")  # of workers that were only found in the cluster
FAMILIES = {family.name: family for family in (ASYNC, REPLAY, SYNC)}  # the most specific first
