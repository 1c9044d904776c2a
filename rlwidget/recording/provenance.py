"""The settings, packages and commits in which two runs differ."""

from collections.abc import Iterator
from typing import NamedTuple

from .store import Recording

_NO_SETTINGS = ("earlier_iterations", "earlier_steps", "batch_size", "local_gpu_idx")


class Provenance(NamedTuple):
    config: dict[str, object]  # empty in an older file
    resources: dict[str, object]  # the settings that every file has, of its first trial
    code: dict[str, object]  # each package's version, and the commit


def provenance_of(recording: Recording) -> Provenance:
    first = next((one.settings for one in recording.trials.values() if one.settings), {})
    code: dict[str, object] = {f"{name} version": one for name, one in recording.versions.items()}
    code |= {"git commit": recording.commit} if recording.commit else {}
    resources = {name: value for name, value in first.items() if name not in _NO_SETTINGS}
    return Provenance(dict(recording.config), resources, code)


def differing(before: Provenance, after: Provenance) -> Iterator[tuple[str, object, object]]:
    """What only one of them has recorded is unknown, and no difference."""
    if before.config and after.config:
        earlier, later = before.config, after.config
        names = list(earlier | later)
        if earlier.get("algorithm") != later.get("algorithm"):  # each has settings of its own
            names = [name for name in names if name in earlier and name in later]
        names.sort(key=lambda name: name not in ("algorithm", "env"))
    else:
        earlier, later = before.resources, after.resources
        names = [name for name in earlier if name in later]
    yield from ((n, earlier.get(n), later.get(n)) for n in names if earlier.get(n) != later.get(n))
    for name, was in before.code.items():
        if after.code.get(name, was) != was:
            yield name, was, after.code[name]
