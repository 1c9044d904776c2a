"""What the bench sends back. Plain dicts, since its classes have other names over there."""

from typing import TypedDict


class Timing(TypedDict):
    """Sums over the iterations that count."""

    iterations: int
    total_s: float
    phases: dict[str, float]  # seconds
    evaluation_s: float  # its whole length, also where it ran beside training
    env_steps: float
    updates: float  # NaN unless the learner runs beside sampling
    has_returns: bool


class Profile(TypedDict):
    """Seconds per step of all of one runner's envs."""

    wall: float  # without waiting for a core
    cpu: float
    children: float  # CPU in the processes of async envs
    env_step: float
    inference: float


class Reply(TypedDict):
    measured: Timing | Profile | None
    error: str  # why nothing was measured
    runners: int  # whose processes are kept for the next run
    busy_s: float
