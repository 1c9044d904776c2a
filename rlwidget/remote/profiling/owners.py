"""Whose code a file is: the user's, RLlib's, or a library's."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePath

from ...adapter import stacks
from ...common.code import Owner

_STANDARD_LIBRARY = os.path.realpath(sysconfig.get_path("stdlib"))  # Homebrew's is behind a link
_INSTALLED = {"site-packages", "dist-packages"}


def _subclasses(cls: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(cls)
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)


@lru_cache(maxsize=1)
def _users_packages(_module_count: int) -> tuple[str, ...]:
    """Those that define an env, a module, a connector or a callback, each with a dot at its end."""
    modules = {str(one.__module__) for base in stacks.users_bases() for one in _subclasses(base)}
    return tuple({f"{package}." for package in map(stacks.own_package, modules) if package})


@lru_cache(maxsize=10_000)
def _is_installed(path: str) -> bool:
    file = PurePath(path)
    # Compiled modules name their sources by relative paths.
    if _INSTALLED.intersection(file.parts) or file.suffix in (".pyx", ".pxi"):
        return True
    return PurePath(os.path.realpath(path)).is_relative_to(_STANDARD_LIBRARY)


def owner_of(path: str, module: str) -> Owner:
    if path.startswith("<"):  # typed in, frozen or generated
        return "user" if module == "__main__" else "library"
    is_users_package = f"{module}.".startswith(_users_packages(len(sys.modules)))
    if is_users_package and module != "__main__":  # which may be the kernel's, or Ray's worker
        return "user"
    if stacks.is_rllib(module):
        return "rllib"
    return "library" if _is_installed(path) else "user"
