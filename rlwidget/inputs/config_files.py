"""Finds the dict of settings at a path: in a file, a trial's folder or a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..common.files import FilePath
from ..common.words import listing
from ..planning.original import OriginalCheckpoint, OriginalFile
from . import documents
from .pickles import read_pickle
from .saved_values import with_references

_PARAMS = "params.json"
_WITH_CONFIG = ("class_and_ctor_args.pkl", "algorithm_state.pkl", "algorithm_state.msgpck")
_IN_A_CHECKPOINT = (*_WITH_CONFIG, "rllib_checkpoint.json", "metadata.json")


class Found(NamedTuple):
    settings: Mapping[object, object]
    name: str  # to call it by
    original: OriginalFile
    class_name: str = ""  # of the algorithm, as far as the checkpoint or the folder's name tells


def _checkpoint(file: Path) -> Found:
    folder, is_new = file.parent, file.name == _WITH_CONFIG[0]
    keys = ("class", "ctor_args_and_kwargs") if is_new else ("algorithm_class", "config")
    saved_class, settings = read_pickle(file, keys).values()
    match settings:
        case [[config, *_], _] | [_, {"config": config}] if is_new:
            settings = config
    if not isinstance(settings, dict) or "env" not in settings:
        raise ValueError(
            f"{folder} is only a part of an algorithm's checkpoint. Pass the folder above it."
        )
    settings.pop("class", None)
    original = OriginalFile(path=str(folder.resolve()))
    if file.suffix == ".pkl":
        original = OriginalCheckpoint(path=str(file.resolve()), is_new_stack=is_new)
    class_name = str(saved_class).removesuffix("'>").rpartition(".")[2]
    return Found(settings, f"the checkpoint {folder.resolve().name}", original, class_name)


def _chosen(found: list[Any], path: Path, name: str) -> Mapping[object, object]:
    if len(found) > 1:
        raise ValueError(f"{path} holds {len(found)} YAML documents. Pass a file with one.")
    if not found or not isinstance(found[0], dict) or not found[0]:
        raise ValueError(f"{path} holds no settings. It must map their names to values.")
    tree: dict[object, object] = with_references(found[0], found[0])
    parts = tree.get("defaults")
    others = [str(one) for one in parts if one != "_self_"] if isinstance(parts, list) else []
    if others := [one for one in others if "hydra" not in one]:
        raise ValueError(
            f"{path} takes settings from other files by its defaults: {listing(others, 3):.200}. "
            "Pass the config that Hydra has composed, such as .hydra/config.yaml."
        )
    for key in [name] if name in tree else filter(None, name.split(".")):
        if not isinstance(part := tree.get(key), dict):
            raise ValueError(f"{path} has no section {key!r}, only {listing(map(repr, tree))}.")
        tree = part
    return tree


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
    if saved := next((folder / one for one in _WITH_CONFIG if (folder / one).exists()), None):
        return _checkpoint(saved)
    if path.suffix in (".py", ".ipynb", ".pkl", ".rlrun"):
        raise ValueError(
            f"{path} is not JSON, YAML or a checkpoint. Pass its config, or a {_PARAMS}."
        )
    file = _file_in(path) if path.is_dir() else path
    settings = _chosen(documents.parse(documents.read_bytes(file), str(file)), file, name)
    # Tune names a trial's folder for what it runs.
    class_name = file.resolve().parent.name.partition("_")[0] if file.name == _PARAMS else ""
    original = OriginalFile(path=str(path) + (f"#{name}" if name else ""))
    return Found(settings, file.name, original, class_name)
