"""What SLURM grants for a batch script or its flags. It differs by site in ways that none tells."""

import argparse
import math
import re
import shlex
from collections.abc import Sequence
from typing import NoReturn

from ...common.words import count
from ..cluster_text import check_node_count
from ..sizes import read_size
from .described import INSTEAD, Described, Group, whole_number

_WITH_VALUES = (
    "--nodes -N",
    "--ntasks -n",
    "--cpus-per-task -c",
    "--gpus -G",
    "--nodelist -w",
    "--nodefile -F",
    "--ntasks-per-node --tasks-per-node",
    *("--ntasks-per-gpu", "--cpus-per-gpu", "--mincpus", "--sockets-per-node"),
    *("--gres", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket"),
    *("--mem", "--mem-per-cpu", "--mem-per-gpu"),
)
# Any other option that speaks of a resource is a slip, or one that is not read here.
_ABOUT_RESOURCES = re.compile(r"--\S*?(cpu|gpu|mem|node|task|gres|tres)[\w-]*")
_HARMLESS = re.compile(
    r"--(\w+-bind|[cg]pu-freq|gres-flags|ntasks-per-(core|socket)|use-min-nodes|wait-all-nodes"
    r"|extra-node-info)"
)
_COMMANDS = ("sbatch", "salloc", "srun")
_NEXT_PART = ("hetjob", "packjob", ":")
_TELL_RAY = "Ray counts a node's every CPU, whatever SLURM grants: start it with num_cpus={cpus}."


class _Parser(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False)
        for names in _WITH_VALUES:
            self.add_argument(*names.split())
        self.add_argument("--overcommit", "-O", action="store_true")
        self.add_argument("--exclusive", nargs="?", const="all")

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"SLURM would refuse this: {message}.")


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line, comments=True)
    except ValueError:
        raise ValueError(f"A quote is not closed in {line.strip()!r:.80}.") from None


def _strange(words: Sequence[str]) -> str | None:
    """The first that may be meant to ask for a resource, and does not."""
    for word in words:
        name = word.partition("=")[0]
        is_typeset = name[:1] in "\u2013\u2014\u2212" and len(name) > 1
        if is_typeset or (_ABOUT_RESOURCES.fullmatch(name) and not _HARMLESS.fullmatch(name)):
            return name
    return None


def flags_in(text: str) -> list[str] | None:
    """None unless the text is SLURM's flags, with or without a command before them."""
    words = text.replace("\\\n", " ").split()
    if words[:1] and words[0] in _COMMANDS:
        return _words(text.replace("\\\n", " "))[1:]
    if not words[:1] or not words[0].startswith("-") or ";" in text:
        return None
    try:
        options, others = _Parser().parse_known_args(flags := _words(text))
    except ValueError:
        return None
    is_own = any(value for name, value in vars(options).items() if name not in ("gpus", "mem"))
    has_figures = any(re.match(r"\w+=\d", word) for word in others)  # as in CPU=8
    return flags if is_own and not _strange(others) and not has_figures else None


def directives(script: str) -> tuple[list[str], list[str]]:
    """Its flags, and notes. sbatch reads lines that begin with #SBATCH, until the first command."""
    flags, passed_over, has_begun = [], [], False
    for line in script.strip().splitlines():
        if line.startswith("#SBATCH") and not has_begun:
            flags += _words(line.removeprefix("#SBATCH"))
        elif line.lstrip().startswith("#SBATCH"):
            passed_over.append(line.strip()[:40])
        elif line.strip() and not line.lstrip().startswith("#"):
            has_begun = True
    why = "a directive that is indented, or comes after a command"
    if not flags:
        raise ValueError(f"It has no #SBATCH line that sbatch would read. It ignores {why}.")
    return flags, [f"{line!r} is left out: sbatch ignores {why}." for line in passed_over[:2]]


def _gpus(value: str | None, name: str) -> int:
    """Of a list such as "volta:3,kepler:1"."""
    return (
        sum(whole_number(one.rpartition(":")[2], name) for one in value.split(",")) if value else 0
    )


def _gres_gpus(value: str | None) -> int:
    entries = [one.removeprefix("gres:").removeprefix("gres/") for one in (value or "").split(",")]
    counts = [one.split(":")[-1] for one in entries if one.partition(":")[0] == "gpu"]
    # A type may begin with a digit, as 2080ti does.
    return sum(int(last) if last.isdigit() else 1 for last in counts)


def _bytes(value: str | None, name: str) -> float:
    """Megabytes, unless it has a unit. All of SLURM's are binary, "GB" too."""
    text = re.sub(r"(?<=[kmgt])b$", "", (value or "0").lower())
    if (size := read_size(f"{text}m" if text.isdigit() else text)) is None:
        raise ValueError(f"{name} must be a size such as 16G, not {value!r:.60}.")
    return size


def _spread(number: int, nodes: int) -> list[int]:
    return [number // nodes + (at < number % nodes) for at in range(nodes)]


class _Request:
    def __init__(self, flags: Sequence[str]) -> None:
        self._given, others = _Parser().parse_known_args(flags)
        if strange := _strange(others):
            raise ValueError(
                f"{strange} is no option of sbatch that is read here. Mend it, {INSTEAD}."
            )
        self.assumptions: list[str] = []
        self._tasks, self._gpus = self._number("ntasks"), _gpus(self._given.gpus, "--gpus")
        self._nodes = self._node_count()
        if self._given.exclusive not in (None, "user", "mcs"):
            raise ValueError(
                "--exclusive grants whole nodes, and does not say how large they are. "
                f'`sinfo -o "%P %c %G"` does. '
                f'Pass them as text, such as "{self._nodes} x CPU=64 GPU=4".'
            )

    def _number(self, name: str) -> int:
        value = getattr(self._given, name)
        return 0 if value is None else whole_number(value, f"--{name.replace('_', '-')}")

    def _node_count(self) -> int:
        given = self._given
        if given.nodes is not None:
            least, _, most = given.nodes.partition("-")
            if most not in ("", least) or not (nodes := whole_number(least, "--nodes")):
                raise ValueError(
                    f"--nodes={given.nodes} leaves their number open. State one, {INSTEAD}."
                )
        elif given.nodefile or re.search(r"[,\[/]", given.nodelist or ""):
            raise ValueError(f"A list of nodes is not read here. Add --nodes, {INSTEAD}.")
        elif self._tasks and (each := self._number("ntasks_per_node")):
            nodes = math.ceil(self._tasks / each)
        else:
            nodes = 1
            if max(self._tasks, self._gpus) > 1:
                self.assumptions += [
                    "Without --nodes, SLURM may spread the job over several.",
                    "It is planned on one, which --nodes=1 makes sure of.",
                ]
        check_node_count(nodes)
        return min(nodes, self._tasks or nodes)  # sbatch drops nodes that would have no task

    def _tasks_by_node(self) -> list[int]:
        each = self._number("ntasks_per_node")
        if self._given.overcommit or not self._tasks:
            return [1 if self._given.overcommit else each or 1] * self._nodes
        if each and each * self._nodes < self._tasks:
            raise ValueError("SLURM would refuse this: its nodes have no room for --ntasks tasks.")
        if self._nodes < self._tasks != each * self._nodes and self._nodes > 1:
            self.assumptions.append(
                "Its tasks are planned evenly over the nodes, which only --ntasks-per-node ensures."
            )
        return _spread(self._tasks, self._nodes)

    def _gpus_by_node(self, tasks: list[int]) -> list[int]:
        given = self._given
        each = _gres_gpus(given.gres) or _gpus(given.gpus_per_node, "--gpus-per-node")
        each = each or _gpus(given.gpus_per_socket, "--gpus-per-socket") * self._number(
            "sockets_per_node"
        )
        if given.gpus_per_socket and not each:
            raise ValueError(f"--gpus-per-socket needs --sockets-per-node. Add it, {INSTEAD}.")
        if each:
            return [each] * self._nodes
        if per_task := _gpus(given.gpus_per_task, "--gpus-per-task"):
            return [per_task * here for here in tasks] if not self._gpus else self._total_gpus()
        if self._tasks and not self._gpus and (sharing := self._number("ntasks_per_gpu")):
            return [math.ceil(here / sharing) for here in tasks]
        return self._total_gpus()

    def _total_gpus(self) -> list[int]:
        if self._gpus > self._nodes > 1:
            self.assumptions.append(
                "Its GPUs are planned evenly over the nodes, which only --gpus-per-node ensures."
            )
        return _spread(self._gpus, self._nodes)

    def _node(self, tasks: int, gpus: int) -> dict[str, float]:
        given = self._given
        if not (self._tasks or given.ntasks_per_node):
            per_task = _gpus(given.gpus_per_task, "--gpus-per-task")
            tasks = (
                gpus * self._number("ntasks_per_gpu") or (per_task and gpus // per_task) or tasks
            )
        cpus = tasks * (self._number("cpus_per_task") or 1)
        cpus = max(cpus, gpus * self._number("cpus_per_gpu"), self._number("mincpus"))
        sizes = (
            _bytes(given.mem, "--mem"),
            cpus * _bytes(given.mem_per_cpu, "--mem-per-cpu"),
            gpus * _bytes(given.mem_per_gpu, "--mem-per-gpu"),
        )
        if sum(map(bool, sizes)) > 1:
            raise ValueError("SLURM takes only one of --mem, --mem-per-cpu and --mem-per-gpu.")
        node = {"CPU": float(cpus), "GPU": gpus, "memory": max(sizes)}
        models = re.findall(r"gpu:([a-z]\w*)", given.gres or "", re.I) if gpus else []
        return node | {f"accelerator_type:{model.upper()}": 1 for model in models[:1]}

    def groups(self) -> list[Group]:
        tasks = self._tasks_by_node()
        sizes = list(zip(tasks, self._gpus_by_node(tasks), strict=True))
        return [Group(self._node(*size), sizes.count(size), 0) for size in dict.fromkeys(sizes)]


def read_flags(flags: Sequence[str], notes: Sequence[str] = ()) -> Described:
    parts: list[list[str]] = [[]]  # of a heterogeneous job
    for word in flags:
        if word in _NEXT_PART:
            parts.append([])
        else:
            parts[-1].append(word)
    requests = [_Request(part) for part in parts]
    groups = [group for request in requests for group in request.groups()]
    said = [*notes, _TELL_RAY.format(cpus=int(groups[0].resources["CPU"]))]
    if (nodes := sum(group.present for group in groups)) > 1:
        said.append(f"The script must run `ray start` on each of its {count(nodes, 'node')}.")
    return Described(groups, said, [one for request in requests for one in request.assumptions])
