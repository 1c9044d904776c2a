"""What a worker tells of its own health. Tracers and the file both take these from here."""

from dataclasses import dataclass

from .code import Place

# A call that has lasted this long, with no progress around it, is reported.
STUCK_AFTER_S = 10.0


@dataclass
class Pulse:
    """It comes each second, unless native code holds the GIL or the process is suspended."""

    time: float
    pid: int
    # Of a call of `sample` that is under way. Steps are those of all of its envs at once.
    phase: str = ""
    call_s: float = 0.0  # how long it has lasted
    episode_steps: int = 0  # since an episode last ended in it
    longest_episode: int = 0


@dataclass
class Stuck:
    """A thread that has stayed in one call, and does not wait for other workers."""

    phase: str
    since: float
    until: float
    stack: list[Place]  # the calls that have lasted, outermost first
    is_still: bool  # the last of them has called nothing that returned
    counts_steps: bool  # it is where each env step or minibatch would show as progress
    longest_before_s: float  # of its earlier pauses in this phase
    cpu_share: float  # of a core, that its process has used meanwhile


@dataclass(frozen=True)
class Error:
    """An exception, without its message: that might hold a secret."""

    type: str
    place: Place | None  # the innermost of the user's lines

    def __str__(self) -> str:
        place = self.place
        return f"{self.type} in {place.function.name} ({place})" if place else self.type


@dataclass
class ReplayBuffer:
    steps: float
    capacity: float
    bytes_per_step: float  # of the arrays in its latest episodes
