"""Which of a node's built-in figures a name stands for, or comes too close to."""

import re
from functools import lru_cache

NODES = "nodes"
SIZES = ("memory", "object_store_memory")
BUILT_IN = ("CPU", "GPU", "cores", "allowed_cpus", *SIZES)

# The keys are names in lower case, without what separates their words.
_SPELLINGS = {
    **dict.fromkeys(("cpu", "cpus", "vcpu", "vcpus", "logicalcpus"), "CPU"),
    **dict.fromkeys(("gpu", "gpus"), "GPU"),
    **dict.fromkeys(("memory", "mem", "ram"), "memory"),
    **dict.fromkeys(("cores", "core", "physicalcores"), "cores"),
    **dict.fromkeys(("allowedcpus", "allowedcpu"), "allowed_cpus"),
    **dict.fromkeys(("nodes", "node"), NODES),
    "objectstorememory": "object_store_memory",
}
_COUNTED = re.compile(r"(?:numberof|num|nr|nb|n)?(.+?)(?:count|pernode)?")
# Words that may or may not mean a built-in figure.
_VAGUE = {
    **dict.fromkeys(("threads", "processors", "procs", "nproc", "nprocs", "ppn"), "CPU"),
    **dict.fromkeys(("ntasks", "ntaskspernode", "cpucores", "vcores", "sockets"), "CPU"),
    **dict.fromkeys(("vgpu", "vgpus", "gres", "nvidiacomgpu", "amdcomgpu"), "GPU"),
    **dict.fromkeys(("machines", "hosts", "instances"), NODES),
    "objectstore": "object_store_memory",
}
_QUALIFIERS = re.compile(
    r"^(?:total|max|min|available|free|system|nvidia)"
    r"|(?:total|available|limit|size|num|cards|devices|[kmgt]i?b|bytes|per(?:task|cpu|gpu|host|machine))$"
)
_OTHER_ACCELERATOR = re.compile(r"[a-z]pus?|gcu")  # TPU, NPU, HPU and their kin
_LABEL = re.compile(r"(?:[cg]pu|node|core)(?:[\W_]?\d+|[\W_][a-z])", re.I)  # node1, gpu_a


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _stem(word: str) -> str:
    counted = _COUNTED.fullmatch(word)
    return counted[1] if counted else word


@lru_cache(maxsize=256)  # thousands of nodes have the same names
def built_in(name: str) -> str | None:
    """The figure that this name surely means."""
    word = _squashed(name)
    bare = word.removesuffix("count")
    return _SPELLINGS.get(bare) or _SPELLINGS.get(_stem(word))


@lru_cache(maxsize=256)
def resembled(name: str) -> str | None:
    """The figure that a name which is not built in may have been meant as."""
    if _LABEL.fullmatch(name):
        return None
    prefix, _, model = name.partition(":")
    if model and prefix != "accelerator_type" and _is_slip(_squashed(prefix), "acceleratortype"):
        return f"accelerator_type:{model}"
    word = _squashed(name)
    for form in (word, _stem(word)):
        if meant := _VAGUE.get(form) or built_in(_QUALIFIERS.sub("", form)):
            return meant
        if _OTHER_ACCELERATOR.fullmatch(form):
            return None
    for spelling, meant in _SPELLINGS.items():
        # Too many real words are one slip away from these.
        if spelling in ("mem", "ram", "core", "node"):
            continue
        if _is_slip(word, spelling) or (len(word) > 5 and _is_slip(_stem(word), spelling)):
            return meant
    return None


def _is_slip(typed: str, word: str) -> bool:
    """One letter is added, dropped or changed, or two neighbours are swapped."""
    while typed and word and typed[0] == word[0]:
        typed, word = typed[1:], word[1:]
    is_swap = typed[:2] == word[:2][::-1] and typed[2:] == word[2:]
    return is_swap or typed[1:] in (word, word[1:]) or typed == word[1:]
