"""What SLURM grants for a batch script or its flags. It differs by site in ways that none tells."""

import math
import re
import shlex
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from ...common.words import count, listing
from ..cluster_text import check_node_count
from ..sizes import read_size
from .described import INSTEAD, Described, Group, whole_number

# Each is "name" or "name/letter". With a "?" it has a value only after "=", and with a "!" none.
_READ = """nodes/N ntasks/n cpus-per-task/c gpus/G nodelist/w nodefile/F ntasks-per-node mem gres
tasks-per-node ntasks-per-gpu cpus-per-gpu mincpus sockets-per-node gpus-per-node gpus-per-task
gpus-per-socket mem-per-cpu mem-per-gpu overcommit/O! exclusive?"""
# These leave each node's CPUs, GPUs and memory as they are.
_HARMLESS = """account/A array/a begin/b chdir/D clusters/M comment constraint/C cpu-bind cpu-freq
deadline dependency/d distribution/m error/e exclude/x export extra-node-info/B gpu-bind gpu-freq
gres-flags hint input/i job-name/J licenses/L mail-type mail-user mem-bind mpi ntasks-per-core
ntasks-per-socket open-mode output/o partition/p priority qos/q reservation signal switches time/t
threads-per-core time-min tmp wait-all-nodes wckey wrap container container-image container-mounts
contiguous! hold/H! kill-on-bad-exit/K? label/l! nice? no-kill/k? no-requeue! oversubscribe/s!
overlap! parsable! pty? quiet/Q! requeue! unbuffered/u! use-min-nodes! verbose/v! wait/W! x11?"""
_OPTIONS = [re.split("/", one.rstrip("?!")) for one in f"{_READ} {_HARMLESS}".split()]
_NAME_OF = {f"-{'-' * (len(key) > 1)}{key}": keys[0] for keys in _OPTIONS for key in keys}
_NEED_NO_VALUE = set(re.findall(r"([\w-]+)(?:/\w)?[?!]", f"{_READ} {_HARMLESS}"))
_DASHES = ("-", "\u2013", "\u2014", "\u2212")
_ABOUT_RESOURCES = re.compile("cpu|gpu|mem|node|task|gres|tres|^[^-]", re.I)
_GRES = re.compile(r"(?:gres[:/])?gpu(:(?!\d+$)[\w.-]+)?(?:[:=](\d+))?")
_COMMANDS = ("sbatch", "salloc", "srun")
_MOST_LETTERS = 20_000


class Flags(NamedTuple):
    values: dict[str, str]  # by each option's long name
    unknown: list[str]
    command: list[str]  # all from the first word that is no option


def _name_of(option: str) -> str | None:
    """A long one may be cut short, as long as it stays unlike the others."""
    longer = [name for key, name in _NAME_OF.items() if key.startswith(option) and option[2:]]
    return _NAME_OF.get(option) or (longer[0] if len(longer) == 1 else None)


def split_flags(words: Sequence[str]) -> Flags:
    flags, left = Flags({}, [], []), deque(words)
    while left and left[0].startswith(_DASHES):
        option, sign, value = (word := left.popleft()).partition("=")
        if word[0] == "-" and word[1:2] != "-":
            option, sign, value = word[:2], word[2:], word[2:].removeprefix("=")
        if not (name := _name_of(option)):
            flags.unknown.append(option)
        elif sign or name in _NEED_NO_VALUE:
            flags.values[name] = value or "yes"
        elif left:
            flags.values[name] = left.popleft()
        else:
            raise ValueError(f"SLURM would refuse this: {option} needs a value.")
    flags.command.extend(left)
    return flags


def _words(line: str) -> list[str]:
    if len(line) > _MOST_LETTERS:
        raise ValueError(f"Its options are too long; the limit is {_MOST_LETTERS:,} characters.")
    try:
        return shlex.split(line, comments=True)
    except ValueError:
        raise ValueError(f"A quote is not closed in {line.strip()!r:.80}.") from None


def flags_in(text: str) -> list[str] | None:
    """None unless the text is SLURM's flags, with or without a command before them."""
    words = (text := text.replace("\\\n", " ")).split(maxsplit=1)
    if words[:1] and words[0] in _COMMANDS:
        return _words(text)[1:]
    if not text.startswith("-") or ";" in text:
        return None
    try:
        flags = split_flags(words := _words(text))
    except ValueError:
        return None
    is_strange = any(map(_ABOUT_RESOURCES.search, flags.unknown))
    has_figures = any(re.match(r"\w+=\d", word) for word in flags.command[:1])  # as in CPU=8
    is_own = flags.values.keys() - {"gpus", "mem"} & set(re.findall(r"[\w-]{2,}", _READ))
    return words if is_own and not is_strange and not has_figures else None


def read_script(script: str, more: Sequence[str] = ()) -> Described:
    """sbatch reads lines that begin with #SBATCH, until the first command. `more` flags win."""
    own, passed_over, body = list[str](), [], list[str]()
    for line in script.strip().splitlines():
        if line.startswith("#SBATCH") and not body:
            own.append(line.removeprefix("#SBATCH"))
        elif line.lstrip().startswith("#SBATCH"):
            passed_over.append(line.strip()[:40])
        elif line.strip() and not line.lstrip().startswith("#"):
            body.append(line)
    why = "a directive that is indented, or comes after a command"
    if not (flags := _words("\n".join(own))):
        raise ValueError(f"It has no #SBATCH line that sbatch would read. It ignores {why}.")
    described = read_flags([*flags, *more], "\n".join(body))
    described.notes[:0] = [
        f"{line!r} is left out: sbatch ignores {why}." for line in passed_over[:2]
    ]
    return described


def _gres_gpus(value: str) -> int:
    gpus = 0
    for entry in (one for one in value.split(",") if "gpu" in one.lower()):
        if not (found := _GRES.fullmatch(entry)):
            raise ValueError(f"--gres={entry:.60} is not supported. Write gpu:2 or gpu:a100:2.")
        gpus += whole_number(found[2] or 1, "--gres")
    return gpus


def _spread(number: int, nodes: int) -> list[int]:
    return [number // nodes + (at < number % nodes) for at in range(nodes)]


class _Request:
    def __init__(self, words: Sequence[str], *, may_have_command: bool) -> None:
        values, unknown, command = split_flags(words)
        if strange := next(filter(_ABOUT_RESOURCES.search, unknown), None):
            raise ValueError(
                f"{strange:.60} is not an sbatch option that rlwidget knows. Correct it, {INSTEAD}."
            )
        if command and (not may_have_command or re.match(r"\d|\w+=\d", command[0])):
            raise ValueError(
                f"{' '.join(command)!r:.60} is not a SLURM option. Use its flags, {INSTEAD}."
            )
        self.notes = [f"Reading stops at the command {command[0]!r:.60}."] if command else []
        self.assumptions = [f"These options are not read: {listing(unknown):.200}."] * bool(unknown)
        values.setdefault("ntasks-per-node", values.get("tasks-per-node", ""))
        self._given = defaultdict(str, values)  # empty for an option that is left out
        others = [one for one in self._given["gres"].split(",") if one and "gpu" not in one]
        self.notes += [f"Ray counts no --gres={listing(others):.80}."] * bool(others)
        self._tasks, self._gpus = self._number("ntasks"), self._gpus_in("gpus")
        self._nodes = self._node_count()
        if self._given["exclusive"] not in ("", "user", "mcs"):
            raise ValueError(
                "--exclusive grants whole nodes, and does not say how large they are. "
                f'`sinfo -o "%P %c %G"` does. '
                f'Pass them as text, such as "{self._nodes} x CPU=64 GPU=4".'
            )

    def _number(self, option: str) -> int:
        return whole_number(self._given[option] or 0, f"--{option}")

    def _gpus_in(self, option: str) -> int:
        """Of a list such as "volta:3,kepler:1"."""
        parts = self._given[option].split(",") if self._given[option] else ()
        return sum(whole_number(one.rpartition(":")[2], f"--{option}") for one in parts)

    def _bytes(self, option: str) -> float:
        """Megabytes, unless it has a unit. All of SLURM's are binary, "GB" too."""
        value = self._given[option] or "0"
        text = re.sub(r"(?<=[kmgt])b$", "", value.lower())
        if (size := read_size(f"{text}m" if text.isdigit() else text)) is None:
            raise ValueError(f"--{option} must be a size such as 16G, not {value!r:.60}.")
        return size

    def _node_count(self) -> int:
        given = self._given
        if stated := given["nodes"]:
            least, _, most = stated.partition("-")
            if most not in ("", least) or not (nodes := whole_number(least, "--nodes")):
                raise ValueError(
                    f"--nodes={stated} leaves their number open. State one, {INSTEAD}."
                )
        elif given["nodefile"] or re.search(r"[,\[/]", given["nodelist"]):
            raise ValueError(f"A list of nodes is not supported. Add --nodes, {INSTEAD}.")
        elif self._tasks and (each := self._number("ntasks-per-node")):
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
        each = self._number("ntasks-per-node")
        if self._given["overcommit"] or not self._tasks:
            return [1 if self._given["overcommit"] else each or 1] * self._nodes
        if each and each * self._nodes < self._tasks:
            raise ValueError("SLURM would refuse this: its nodes have no room for --ntasks tasks.")
        if self._nodes < self._tasks != each * self._nodes and self._nodes > 1:
            self.assumptions.append(
                "Its tasks are planned evenly over the nodes, which only --ntasks-per-node ensures."
            )
        return _spread(self._tasks, self._nodes)

    def _gpus_by_node(self, tasks: list[int]) -> list[int]:
        given = self._given
        each = _gres_gpus(given["gres"]) or self._gpus_in("gpus-per-node")
        each = each or self._gpus_in("gpus-per-socket") * self._number("sockets-per-node")
        if given["gpus-per-socket"] and not each:
            raise ValueError(f"--gpus-per-socket needs --sockets-per-node. Add it, {INSTEAD}.")
        if each:
            return [each] * self._nodes
        if per_task := self._gpus_in("gpus-per-task"):
            return [per_task * here for here in tasks] if not self._gpus else self._total_gpus()
        if self._tasks and not self._gpus and (sharing := self._number("ntasks-per-gpu")):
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
        if not (self._tasks or given["ntasks-per-node"]):
            per_task = self._gpus_in("gpus-per-task")
            tasks = (
                gpus * self._number("ntasks-per-gpu") or (per_task and gpus // per_task) or tasks
            )
        cpus = tasks * (self._number("cpus-per-task") or 1)
        cpus = max(cpus, gpus * self._number("cpus-per-gpu"), self._number("mincpus"))
        sizes = (
            self._bytes("mem"),
            cpus * self._bytes("mem-per-cpu"),
            gpus * self._bytes("mem-per-gpu"),
        )
        if sum(map(bool, sizes)) > 1:
            raise ValueError("SLURM takes only one of --mem, --mem-per-cpu and --mem-per-gpu.")
        node = {"CPU": float(cpus), "GPU": gpus, "memory": max(sizes)}
        asked = " ".join(given[name] for name in ("gres", "gpus", "gpus-per-node", "gpus-per-task"))
        # A site names its cards as it likes. Only a name such as A100 is Ray's too.
        models = re.findall(r"(?<![^\s:,])([a-z]\d+[a-z]?)(?![^\s:,])", asked, re.I) if gpus else []
        return node | {f"accelerator_type:{model.upper()}": 1 for model in models[:1]}

    def groups(self) -> list[Group]:
        tasks = self._tasks_by_node()
        sizes = list(zip(tasks, self._gpus_by_node(tasks), strict=True))
        return [Group(self._node(*size), sizes.count(size), 0) for size in dict.fromkeys(sizes)]


def _against_the_body(groups: list[Group], body: str) -> list[str]:
    """Where the script's own commands give Ray less than SLURM grants."""
    said, nodes = [], sum(group.present for group in groups)
    starts = " ".join(re.findall(r"ray[ .](?:start|init|symmetric).*", body.replace("\\\n", " ")))
    for name in ("CPU", "GPU"):
        stated = re.findall(rf"num[-_]{name.lower()}s[= ][\"']?(\d{{1,9}})\b", starts)
        granted = min(group.resources[name] for group in groups)
        if stated and (least := min(map(int, stated))) < granted:
            said.append(
                f"The script starts Ray with {count(least, name)}, and this plan is for the "
                f"{granted:g} that SLURM grants."
            )
    if nodes > 1 and not re.search("--address|symmetric.run", body):
        said.append(
            f"The script starts Ray on only one of its {nodes:,} nodes, and this plan is for all. "
            "The others need `ray start --address`."
        )
    return said


def read_flags(flags: Sequence[str], body: str | None = None) -> Described:
    parts: list[list[str]] = [[]]  # of a heterogeneous job
    for word, following in zip(flags, [*flags[1:], ""], strict=False):
        if word in ("hetjob", "packjob", ":") and following.startswith("-"):
            parts.append([])
        else:
            parts[-1].append(word)
    requests = [_Request(part, may_have_command=body is None) for part in parts]
    groups = [group for request in requests for group in request.groups()]
    sizes = " or ".join(dict.fromkeys(f"{group.resources['CPU']:.0f}" for group in groups))
    said = [one for request in requests for one in request.notes]
    said.append(
        f"Ray counts all CPUs of a node, whatever SLURM grants: start it with num_cpus={sizes}."
    )
    assumptions = [one for request in requests for one in request.assumptions]
    if body is not None:
        assumptions[:0] = _against_the_body(groups, body)
    elif (nodes := sum(group.present for group in groups)) > 1:
        said.append(f"The script must run `ray start` on each of its {count(nodes, 'node')}.")
    return Described(groups, said, assumptions)
