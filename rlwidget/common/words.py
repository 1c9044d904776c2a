"""Roles, phases and numbers as people read them."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping

ROLE_NAMES = {
    "main": "main process",
    "env_runner": "env runner",
    "eval_runner": "eval runner",
    "offline_eval_runner": "offline eval runner",
    "learner": "learner",
    "aggregator": "aggregator",
    "other": "other worker",
}
ROLES = tuple(ROLE_NAMES)

PHASE_NAMES = {
    "sample": "sampling",
    "learn": "learning",
    "sync": "sending weights",
    "replay": "the replay buffer",
    "evaluate": "evaluation",
    "other": "other work",
}
PHASES = tuple(PHASE_NAMES)
# Parts of a runner's sampling. They lie inside its `sample` or `evaluate` spans.
SAMPLING_PARTS = {
    "env_step": "the env's step",
    "env_reset": "the env's reset",
    "inference": "inference",
    "connectors": "connectors",
    "callbacks": "callbacks",
}
LEARNING_PARTS = {
    "learner_connectors": "connectors",
    "forward": "forward and loss",
    "backward": "backward",
    "optimiser": "the optimiser",
    "read_data": "reading data",
}
PARTS = SAMPLING_PARTS | LEARNING_PARTS
# Before the first iteration, or after a pause. `make_env` and `make_model` lie inside `build`.
STARTING_PHASES = {
    "start_ray": "starting Ray",
    "wait_for_room": "waiting for resources",
    "import": "importing",
    "build": "building",
    "make_env": "making envs",
    "make_model": "making the model",
    "restore": "restoring",
}
SPAN_NAMES = {
    **PHASE_NAMES,
    **STARTING_PHASES,
    "aggregate": "batching",
    "checkpoint": "checkpointing",
    # These have samples, but no spans.
    "stop": "algo.stop()",
    "outside": "your code outside train()",
    "tune": "Tune's loggers and callbacks",
}
# The span in which py-spy has read a worker. Its other spans and samples are inferred from that.
LOOKED = "py-spy"
NOT_DRAWN = (*PARTS, LOOKED)
LEARNING_FIGURES = ("updates", "loss", "entropy", "kl", "explained_variance", "gradient_norm", "lr")
FIRST_LINE_WORDS = 25


def fits_first_line(text: str) -> bool:
    return len(text.split()) <= FIRST_LINE_WORDS


def first_line_of(*sentences: str, after: str = "") -> tuple[str, str]:
    """As many of these as a first line has room for after that text, and the rest of them."""
    line, *rest = filter(None, sentences)
    while rest and fits_first_line(f"{after} {line} {rest[0]}"):
        line += f" {rest.pop(0)}"
    return line, " ".join(rest)


def worker_name(role: str, index: int, kind: str = "") -> str:
    """`kind` says what an actor is that has no role in RLlib."""
    noun = "runner" if role == "env_runner" else role.replace("_", " ")
    return "main" if role == "main" else f"{kind or noun} {index}"


def worker_title(name: str) -> str:
    """For the start of a sentence."""
    return "The main process" if name == "main" else name[:1].upper() + name[1:]


def number(value: float) -> str:
    return f"{value:,.4f}".rstrip("0").rstrip(".")


def count(value: float, noun: str) -> str:
    """'1 CPU', '0.5 CPU', '3 CPUs'."""
    return f"{number(value)} {noun}{'' if 0 < value <= 1 else 's'}"


def size(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value < 1 else f"{value:.1f} s" if value < 100 else f"{value:,.0f} s"


def rough_duration(value: float) -> str:
    for unit_s, unit in ((86_400, "days"), (3_600, "h"), (60, "min")):
        if (units := value / unit_s) >= (1.5 if unit == "min" else 2):
            return f"{units:,.{1 if units < 10 else 0}f} {unit}"
    return f"{value:.0f} s"


def figure(value: float, digits: int | None = None) -> str:
    """A return or a rate, of any size. Without `digits`, four that count."""
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if digits is None and abs(value) < 1000:
        return f"{value:.4g}"
    return f"{value:,.{digits or 0}f}" if abs(value) < 1e12 else f"{value:.3g}"


def amount(resource: str, value: float) -> str:
    if resource in ("CPU", "GPU"):
        return count(value, resource)
    return f"{size(value)} of memory" if resource == "memory" else f"{number(value)} {resource}"


def listing(parts: Iterable[str], most: int = 6) -> str:
    items = list(parts)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def amounts(resources: Mapping[str, float]) -> str:
    return listing(amount(name, value) for name, value in resources.items() if value) or "nothing"


def without_home(text: str) -> str:
    """For what a file keeps of an error, which may name a path."""
    home = os.path.expanduser("~")
    return text.replace(home + os.sep, "~" + os.sep) if len(home) > 1 else text


def printable(text: str) -> str:
    """Users' text stays text: a terminal would obey the control codes in it."""
    return "".join(
        repr(sign)[1:-1]
        if sign != "\n" and unicodedata.category(sign) in ("Cc", "Cf", "Cs")
        else sign
        for sign in text
    )


def one_line(text: str) -> str:
    """A sentence that holds users' names, which cannot forge a line or fill the screen."""
    return re.sub(r"(\S{160})\S+(\S{40})", r"\1…\2", printable(text).replace("\n", "\\n"))


def short_name(name: str) -> str:
    plain = one_line(name)
    return plain if len(plain) <= 100 else f"{plain[:70]}…{plain[-29:]}"


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def first_sentence(text: str) -> tuple[str, str]:
    """And the rest. Only for text that comes in one piece: an exception's, or an old file's."""
    first, *rest = re.split(r"(?<=\.) (?=[A-Z])", text, maxsplit=1)
    return first, "".join(rest)
