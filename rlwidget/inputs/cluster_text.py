"""A typed cluster, read into one dict of resources per node. What is in doubt is refused."""

import ast
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from .resource_names import NODES, SIZES, built_in, resembled
from .sizes import UNIT_PATTERN, check_size, read_size

MAX_NODES = 10_000
_MAX_TEXT = 1_000_000
_MAX_FIGURES = 1000
PRESETS = {
    "colab": "CPU=2 GPU=1",
    "laptop": "CPU=8",
    "workstation": "CPU=32 GPU=2",
    "gpu-server": "CPU=64 GPU=8",
    "cpu-cluster": "8 x CPU=32",
    "gpu-cluster": "4 x CPU=64 GPU=8",
}
HOW = (
    'Give one dict per node, as [{"CPU": 16, "GPU": 1}, {"CPU": 64}], '
    f'text such as "CPU=16 GPU=1; 4 x CPU=64", one of {", ".join(PRESETS)}, '
    "SLURM's flags, or the path of an sbatch script or of KubeRay's or the autoscaler's YAML."
)

# What word processors and other keyboards make of plain signs.
_PLAIN_SIGNS = str.maketrans("“”„‘’–—−‑✕＝：；，", '"""\'\'----×=:;,')  # noqa: RUF001
_COMMENT = re.compile(r"(?<![^\s\d,;\]}])#[^\r\n]*")
_GRES = re.compile(r"(?<![^\s,])(?:-{0,2}gres[=\s] ?(?=gpu:)|gres/(?=gpu))", re.I)
_CARDS = re.compile(
    r"\b(\d{1,4}) ?[x×] ?(?:NVIDIA )?((?!CPU|GPU)[A-Z]{1,2}\d{1,4}[A-Z]?)\b(?: GPUs?)?(?![=:])",
    re.I,
)
_REPEAT = re.compile(
    r"(\d{1,9})\s*(?:nodes?\b\s*(?:[x×*](?![a-z])|with\b|of\b|[:,])?|[x×*])\s*", re.I
)
_NUMBER = r"-?\d*\.?\d+(?:e[+-]?\d+)?"
_VALUE = rf"(?P<value>{_NUMBER}(?:\s*(?:{UNIT_PATTERN})\b)?)"
_END = r"(?:\s+(?:each|per node)\b)?(?:\s*[,|/+&]\s*|\s+(?:and|with)\s+|\s+|$)(?![\s=:])"
_NAMED = re.compile(rf"(?P<name>[^\s=,]+?)\s*(?:=|:(?![^\s=,]*=))\s*{_VALUE}{_END}", re.I)
# Without a sign between name and number, only a built-in name is safe to read.
_UNSIGNED = (
    re.compile(rf"{_VALUE}\s*(?:of\s+)?(?P<name>[a-z_]+){_END}", re.I),
    re.compile(rf"(?P<name>[a-z_-]+)\s+{_VALUE}{_END}", re.I),
)


def check_node_count(count: float) -> None:
    if count > MAX_NODES:
        raise ValueError(f"The cluster has {count:,.0f} nodes; the limit is {MAX_NODES:,}.")


def read_text(text: str) -> object:
    if len(text) > _MAX_TEXT:
        raise ValueError(f"The cluster's text is longer than {_MAX_TEXT:,} characters.")
    if "#SBATCH" in text:  # it would be dropped as a comment
        raise ValueError("Leave out #SBATCH, or give a whole script in which each begins a line.")
    text = _tidied(text)
    if text.startswith(("[", "{")):
        try:
            return ast.literal_eval(text)
        except (SyntaxError, ValueError, TypeError, RecursionError):
            raise ValueError(f"Cannot read the cluster {text[:80]!r}. {HOW}") from None
    text = re.sub("[\"'`]", "", text).strip()
    return _read_nodes(PRESETS.get(text.lower(), text))


def _tidied(text: str) -> str:
    visible = "".join(sign for sign in text if unicodedata.category(sign) != "Cf")
    spaced = re.sub(r"[^\S\r\n]+", " ", visible.translate(_PLAIN_SIGNS))
    return _COMMENT.sub("", spaced).strip()


def _read_nodes(text: str) -> list[dict[str, float]]:
    nodes: list[dict[str, float]] = []
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for line in lines:
        for part in filter(None, map(str.strip, line.split(";"))):
            times, node = _read_part(part)
            check_node_count(len(nodes) + times)
            nodes += [node] * times
    names = [name for node in nodes for name in node]
    if len(nodes) == len(lines) > 1 and len(names) == len(set(names)):
        raise ValueError(
            "The cluster's lines are ambiguous: they may be nodes, or the figures of one node. "
            "Put a node's figures on one line, and ';' between nodes."
        )
    if not any("CPU" in node for node in nodes):
        for name in names:
            if not built_in(name) and not name.startswith("accelerator_type:"):
                raise ValueError(
                    f"The cluster states no CPUs, and {name!r} would be a custom resource. {HOW}"
                )
    return nodes


def _read_part(text: str) -> tuple[int, dict[str, float]]:
    """How many nodes this is, and what each of them has."""
    node: dict[str, float] = {}
    rest = _CARDS.sub(r"gpu:\2:\1", _GRES.sub("", text))
    if repeat := _REPEAT.match(rest):
        node[NODES], rest = int(repeat[1]), rest[repeat.end() :]
    if rest[:1] + rest[-1:] in ("()", "{}"):
        rest = rest[1:-1].strip()
    figures = list(islice(_figures(rest), _MAX_FIGURES + 1))
    if len(figures) > _MAX_FIGURES:
        raise ValueError(f"A typed node has too many resources; the limit is {_MAX_FIGURES:,}.")
    for typed, value in figures:
        for name, amount in _meaning(typed, value):
            if name in node:
                raise ValueError(f"A node of the cluster has {name} twice. Put ';' between nodes.")
            node[name] = amount
    times = node.pop(NODES, 1)
    if "CPU" not in node and "cores" in node:
        node["CPU"] = node.pop("cores")
    check_node_count(times)
    if times < 0 or times % 1:
        raise ValueError(f"The cluster has {times:g} nodes; it must be a whole number.")
    if not node.keys() - set(SIZES):
        raise ValueError(
            f"{text[:80]!r} is a node of its own in the cluster, and states no CPUs. "
            "';' and new lines go between nodes; spaces or commas between a node's figures."
        )
    if times > 1 and any(typed == "--gpus" for typed, _ in figures):
        raise ValueError(
            "--gpus is ambiguous: SLURM counts it over all nodes. Write --gpus-per-node."
        )
    return int(times), node


def _figures(text: str) -> Iterator[tuple[str, str]]:
    """Each name with its value, as typed."""
    position = 0
    while position < len(text):
        ahead = text[position : position + 200]
        unsigned = (pattern.match(ahead) for pattern in _UNSIGNED)
        match = _NAMED.match(ahead) or next(
            (m for m in unsigned if m and built_in(m["name"])), None
        )
        if not match:
            raise ValueError(f"Cannot read {ahead[:80]!r} in the cluster. {HOW}")
        yield match["name"], match["value"]
        position += match.end()


def _meaning(typed: str, value: str) -> Iterator[tuple[str, float]]:
    kind, _, model = typed.partition(":")
    if model and not model.isdigit() and built_in(kind) == "GPU":  # SLURM's gpu:a100:2
        yield f"accelerator_type:{model.upper()}", 1
        typed = kind
    name = built_in(typed) or _custom(typed)
    size = read_size(value)
    if size is not None and name in SIZES:
        yield name, size
    elif re.fullmatch(_NUMBER, value, re.I):
        if name in SIZES:
            check_size(typed, float(value))
        yield name, float(value)
    else:
        raise ValueError(
            f"Cannot read {typed}={value} in the cluster: only memory has a unit, "
            "and no amount is negative."
        )


def _custom(typed: str) -> str:
    if meant := resembled(typed) or ("GPU" if "gres" in typed.lower().split("/") else None):
        raise ValueError(
            f"The cluster has {typed!r}, which is ambiguous. Did you mean {meant}? Figures are per "
            f"node. For a custom resource of that name, give a list of dicts. {HOW}"
        )
    # A flag, or a number or bracket that has run into the name.
    if re.match(r"[-(\[{]|\d+[x×*]?[cg]pu|.*[=×*]", typed, re.I):
        raise ValueError(f"Cannot read {typed!r} in the cluster: it is not a resource. {HOW}")
    return typed
