"""Finds the dict of settings at a path: in a file, a trial's folder or a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..common.files import FilePath
from ..common.words import listing
from ..planning.original import OriginalCheckpoint, OriginalFile
from . import documents
from .pickles import read_pickle

_PARAMS = "params.json"
_NEW_CHECKPOINT, _OLD_CHECKPOINT = "class_and_ctor_args.pkl", "algorithm_state.pkl"
_IN_A_CHECKPOINT = (_NEW_CHECKPOINT, _OLD_CHECKPOINT, "rllib_checkpoint.json", "metadata.json")


class Found(NamedTuple):
    settings: Mapping[object, object]
    name: str  # to call it by
    original: OriginalFile
    class_name: str = ""  # of the algorithm, as far as the checkpoint or the folder's name tells


def _checkpoint(folder: Path) -> Found:
    is_new = (folder / _NEW_CHECKPOINT).exists()
    file = folder / (_NEW_CHECKPOINT if is_new else _OLD_CHECKPOINT)
    keys = ("class", "ctor_args_and_kwargs") if is_new else ("algorithm_class", "config")
    saved_class, settings = read_pickle(file, keys).values()
    match settings:
        case [[config, *_], _] | [_, {"config": config}] if is_new:
            settings = config
    if not isinstance(settings, dict) or "env" not in settings or "class" not in settings:
        raise ValueError(f"{folder} is no whole algorithm's checkpoint. Pass the folder above it.")
    del settings["class"]
    original = OriginalCheckpoint(path=str(file.resolve()), is_new_stack=is_new)
    class_name = str(saved_class).removesuffix("'>").rpartition(".")[2]
    return Found(settings, f"the checkpoint {folder.resolve().name}", original, class_name)


def _chosen(found: list[Any], path: Path, name: str) -> Mapping[object, object]:
    if len(found) > 1:
        raise ValueError(f"{path} holds {len(found)} YAML documents. Pass a file with one.")
    if not found or not isinstance(found[0], dict) or not found[0]:
        raise ValueError(f"{path} holds no settings. It must map their names to values.")
    tree: dict[object, object] = found[0]
    if not name:
        return tree
    if not isinstance(part := tree.get(name), dict):
        raise ValueError(f"{path} has no experiment {name!r}, only {listing(map(repr, tree))}.")
    return part


def _file_in(folder: Path) -> Path:
    if (folder / _PARAMS).exists():
        return folder / _PARAMS
    trials = sorted(file.parent.name for file in folder.glob(f"*/{_PARAMS}"))
    hint = f" Pass one of its trials' folders: {listing(trials, 3)}." if trials else ""
    raise ValueError(f"{folder} holds neither a {_PARAMS} nor a checkpoint.{hint}")


def read_config_file(given: FilePath) -> Found:
    path, name = documents.split_name(given)
    if not path.exists():
        raise FileNotFoundError(f"There is no config file or folder {str(path)!r:.200}.")
    folder = path.parent if path.name in _IN_A_CHECKPOINT else path
    if any((folder / file).exists() for file in (_NEW_CHECKPOINT, _OLD_CHECKPOINT)):
        return _checkpoint(folder)
    if path.suffix in (".py", ".ipynb", ".pkl", ".rlrun"):
        raise ValueError(f"{path} is no JSON, YAML or checkpoint. Pass its config, or a {_PARAMS}.")
    file = _file_in(path) if path.is_dir() else path
    settings = _chosen(documents.parse(documents.read_bytes(file), str(file)), file, name)
    # Tune names a trial's folder for what it runs.
    class_name = file.resolve().parent.name.partition("_")[0] if file.name == _PARAMS else ""
    original = OriginalFile(path=str(path) + (f"#{name}" if name else ""))
    return Found(settings, file.name, original, class_name)
