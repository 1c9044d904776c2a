"""What a worker tells of its own health. Tracers and the file both take these from here."""

from dataclasses import dataclass, field

from .code import Place
from .states import RunEnd

# A call that has lasted this long, with no progress around it, is reported.
STUCK_AFTER_S = 10.0
GROWING = "growing"  # a worker with this mark is asked what holds its memory
SILENT = "silent"  # and py-spy is asked where one with this mark is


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


# The kinds of error that rlwidget tells apart.
CRASH, MEMORY_KILL = "crash", "memory-kill"
AFTERMATH = "aftermath"  # Ray's word that another process has died
UNKNOWN_ENV, PORT_IN_USE, OUT_OF_MEMORY = "unknown-env", "port-in-use", "out-of-memory"


@dataclass(frozen=True)
class Error:
    """An exception or a signal, without its message: that might hold a secret."""

    type: str
    place: Place | None  # the innermost of the user's lines
    kind: str = ""

    @property
    def where(self) -> str:
        if not (place := self.place):
            return ""
        is_top_level = place.function.name == "<module>"
        return f" at {place}" if is_top_level else f" in {place.function.name} ({place})"

    def __str__(self) -> str:
        return f"{self.type}{self.where}"


@dataclass(frozen=True)
class Ending:
    """Of a run, or of a call of `train()`."""

    how: RunEnd
    error: Error | None = None  # the exception, or the signal
    exit_code: int | None = None


@dataclass(frozen=True)
class NotFinite:
    what: str  # "observation", "reward", "action", "loss", "gradient" or "weight"
    module: str
    is_nan: bool  # or else infinite
    is_replaced: bool = False  # RLlib has put finite numbers in its place


@dataclass(frozen=True)
class Leak:
    """What a worker's growing memory is held by. No holder: by nothing that Python shows."""

    holder: str = ""  # a variable, or a class and its attribute
    places: list[Place] = field(default_factory=list)  # the user's lines that add to it


@dataclass(frozen=True)
class UnmetStop:
    """The keys of Tune's `stop` that no result has had."""

    keys: dict[str, str]  # each with the key that may be meant
    has_other_stop: bool


@dataclass
class ReplayBuffer:
    steps: float
    capacity: float
    bytes_per_step: float  # of the arrays in its latest episodes
