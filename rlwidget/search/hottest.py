"""The user's function that stands out in a phase, found as it is in a watched run."""

from collections.abc import Sequence
from typing import TypedDict, cast

from ..accounting.causes import standing_out
from ..accounting.functions import Sampled, sampled_nodes
from ..accounting.node import branch
from ..common.code import Function, Owner, Place
from ..recording.calls import NO_CALL, CallTree
from ..recording.profiles import Stack
from ..remote.bench.samples import PlainSample


class Hottest(TypedDict):
    function: str  # empty if none stands out
    place: str
    share: float  # of the phase


def hottest_in(plain_samples: Sequence[PlainSample], phase: str) -> Hottest:
    calls, samples = CallTree([]), []
    for stack, spent in plain_samples:
        call = NO_CALL
        for name, file, owner, line in stack:
            call = calls.add(call, Place(Function(name, file, cast(Owner, owner)), line), 0.0)
        samples.append(Sampled(Stack(call, in_child=False), *spent))
    whole_s = sum(sample.seconds for sample in samples)
    for cause in standing_out(branch(phase, whole_s, sampled_nodes(calls, samples, phase))):
        if place := cause.node.place:
            return {
                "function": place.function.name,
                "place": str(place),
                "share": cause.seconds / whole_s,
            }
    return {"function": "", "place": "", "share": 0}
