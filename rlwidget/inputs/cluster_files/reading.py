"""Tells which kind of description a path, a pasted text or a dict is."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...common.files import FilePath
from ...common.words import listing
from .. import documents
from ..cluster_text import PRESETS, read_text
from . import autoscaler, kuberay, slurm
from .described import Described, part

_LIKE_A_PATH = re.compile(r"[^=\n]*\.(?:sbatch|slurm|slrm|sh|job|batch|ya?ml|json)(?:#\S+)?", re.I)
_LONGEST_PATH = 4096
_AUTOSCALER_KEYS = {"available_node_types", "provider"}
_YAML_MARKS = re.compile(r"\b(?:kind|available_node_types|cluster_name)[\"']?\s*:")


def _clusters_in(found: list[Any]) -> Iterator[Mapping[str, Any]]:
    for one in found:
        if not isinstance(one, Mapping):
            continue
        if isinstance(one.get("items"), list):  # as `kubectl get` lists them
            yield from _clusters_in(one["items"])
        elif str(one.get("kind")) in kuberay.SPEC_OF_KIND or one.keys() & _AUTOSCALER_KEYS:
            yield one


def _of_documents(found: list[Any], wanted: str = "") -> Described:
    clusters = list(_clusters_in(found))
    names = [str(part(one, "metadata").get("name")) for one in clusters]
    chosen = [one for one, name in zip(clusters, names, strict=True) if wanted in ("", name)]
    if not clusters:
        raise ValueError("It is not an sbatch script, RayCluster, RayJob or autoscaler's config.")
    if len(chosen) != 1:
        raise ValueError(f'It holds {listing(map(repr, names))}. Pass one, as "FILE#{names[0]}".')
    read = kuberay.read_resource if "kind" in chosen[0] else autoscaler.read_config
    return read(chosen[0])


def _script(content: bytes) -> str | None:
    text = content.decode("utf-8-sig", errors="replace")
    return text if text.startswith("#!") or re.search(r"^[ \t]{0,80}#SBATCH", text, re.M) else None


def _of_file(given: FilePath, flags: list[str]) -> tuple[Described, str]:
    path, name = documents.split_name(given)
    if not path.exists():
        raise FileNotFoundError(f"There is no cluster file {str(path)!r:.200}.")
    content = documents.read_bytes(path)
    found = [] if (script := _script(content)) else documents.parse(content, str(path))
    try:
        if script is None:
            return _of_documents(found, name), path.name
        return slurm.read_script(script, flags), path.name
    except ValueError as error:
        raise ValueError(f"Cannot plan on {path}. {error}") from None


def _is_path(text: str) -> bool:
    if len(text) > _LONGEST_PATH:
        return False
    return bool(_LIKE_A_PATH.fullmatch(text)) or os.path.exists(os.path.expanduser(text))


def _is_script(word: str) -> bool:
    return not word.endswith(".py") and _is_path(word)


def _is_typed(text: str) -> bool:
    """Flags such as `--nodes=2 --cpus=16` are rlwidget's own, and SLURM would refuse them."""
    try:
        nodes = read_text(text)
    except ValueError:
        return False
    return isinstance(nodes, list) and any("CPU" in node for node in nodes)


def describe(given: object) -> tuple[Described, str] | None:
    """With where it is from. None if it is none of these kinds."""
    if isinstance(given, os.PathLike):
        return _of_file(given, [])
    if isinstance(given, Mapping) and any(_clusters_in([given])):
        return _of_documents([given]), "its description"
    if not isinstance(given, str) or len(given) > documents.MAX_BYTES:
        return None
    text = given.strip("\ufeff \t\r\n")
    has_figures = not text.startswith("#!") and re.search(r"^[CG]PU=\d", text, re.M)
    if not has_figures and (script := _script(text.encode(errors="replace"))):
        return slurm.read_script(script), "its #SBATCH lines"
    if (flags := slurm.flags_in(text)) is not None and not _is_typed(text):
        command = slurm.split_flags(flags).command
        if command and not text.startswith("srun") and _is_script(command[0]):
            return _of_file(command[0], flags[: -len(command)])  # the flags win, as with sbatch
        return slurm.read_flags(flags), "SLURM's flags"
    if _YAML_MARKS.search(text):
        found = documents.parse(given.encode(errors="replace"), "the cluster")
        return _of_documents(found), "its YAML"
    return _of_file(text, []) if text.lower() not in PRESETS and _is_path(text) else None
