"""Ray's scheduler, replayed on paper.

A placement group is placed greedily, by totals. Only then does each node fit the GPU shares to
its cards, in bundle order; if that fails the group stays pending, though another choice would fit.
Actors outside a group go one by one to a node that has room, cards included.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

from ..common.nodes import Node
from ..common.resources import UNIT, Resources

STRATEGIES = ("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD")
_BUILT_IN = ("GPU", "object_store_memory", "memory", "CPU")

Shape = tuple[tuple[str, int], ...]
Score = Callable[[int, Shape], float | None]
Queue = list[tuple[float, int, int]]  # minus the score, the rank, the node


@dataclass(frozen=True)
class Placement:
    """The node and cards of each bundle. A bundle that found no room has the node None."""

    nodes: list[int | None]
    cards: dict[int, list[int]]

    @property
    def complete(self) -> bool:
        return None not in self.nodes


class Demand:
    """Bundles in Ray's units, with equal ones together, in the order that Ray takes them."""

    def __init__(self, bundles: Sequence[Resources]) -> None:
        self.shapes: list[Shape] = []
        members: dict[Shape, list[int]] = {}
        self.gpus: dict[int, int] = {}
        for bundle, equal_ones in groupby(bundles):
            shape = tuple(sorted((name, int(v * UNIT)) for name, v in bundle.items() if v))
            indices = range(len(self.shapes), len(self.shapes) + len(list(equal_ones)))
            self.shapes += [shape] * len(indices)
            members.setdefault(shape, []).extend(indices)
            if gpus := dict(shape).get("GPU"):
                self.gpus |= dict.fromkeys(indices, gpus)
        custom = sorted({name for shape in members for name, _ in shape} - set(_BUILT_IN))
        priority = [_BUILT_IN[0], *custom, *_BUILT_IN[1:]]
        self.runs = sorted(
            members.items(), key=lambda run: [-dict(run[0]).get(name, 0) for name in priority]
        )
        together: Counter[str] = Counter()
        for shape, run in self.runs:
            for name, units in shape:
                together[name] += units * len(run)
        self.together: Shape = tuple(sorted(together.items()))


def choose_cards(cards: Sequence[int], units: int) -> list[int] | None:
    """Whole GPUs take untouched cards; a fraction takes the fullest card that it fits."""
    if units >= UNIT:
        whole = [card for card, free in enumerate(cards) if free == UNIT][: units // UNIT]
        return whole if len(whole) * UNIT == units else None
    fitting = [(free, card) for card, free in enumerate(cards) if free >= units]
    return [min(fitting)[1]] if fitting else None


def take_cards(cards: list[int], units: int) -> list[int] | None:
    chosen = choose_cards(cards, units)
    for card in chosen or ():
        cards[card] -= min(units, UNIT)
    return chosen


class Scheduler:
    """Places demands one after another. `ranks` breaks ties between nodes, lowest first."""

    def __init__(self, nodes: Sequence[Node], ranks: Sequence[int]) -> None:
        self._nodes, self._ranks = nodes, ranks
        self._free = [{name: round(v * UNIT) for name, v in node.free.items()} for node in nodes]
        self._cards: dict[int, list[int]] = {}
        self._queues: dict[Shape, Queue] = {}

    def place_group(self, demand: Demand, strategy: str) -> Placement:
        placed: list[int | None] = [None] * len(demand.shapes)
        if strategy == "STRICT_PACK":
            node = self._best(demand.together, self._free_share)
            if node is None:  # show how far the largest node gets
                self._pack(demand, placed, most_nodes=1)
            else:
                self._fill(node, [(shape, list(run)) for shape, run in demand.runs], placed)
        elif strategy == "PACK":
            self._pack(demand, placed, most_nodes=len(self._nodes))
        else:
            self._spread(demand, placed, strict=strategy == "STRICT_SPREAD")
        cards = {}
        for index, units in demand.gpus.items():
            if (node := placed[index]) is not None:
                if chosen := take_cards(self._cards_of(node), units):
                    cards[index] = chosen
                else:
                    placed[index] = None
        return Placement(placed, cards)

    def place_actors(self, demand: Demand, *, spread: bool) -> Placement:
        """`spread` stands for Ray's random pick among the best few nodes going the other way."""
        placed: list[int | None] = []
        cards = {}
        for index, shape in enumerate(demand.shapes):
            node = self._best(shape, self._actor_free_share if spread else self._actor_preference)
            placed.append(node)
            if node is not None:
                if index in demand.gpus:
                    cards[index] = take_cards(self._cards_of(node), demand.gpus[index]) or []
                self._take(node, shape)
        return Placement(placed, cards)

    def _pack(self, demand: Demand, placed: list[int | None], most_nodes: int) -> None:
        waiting = [(shape, list(run)) for shape, run in demand.runs]
        for shape, run in waiting:
            while run and most_nodes and (node := self._best(shape, self._free_share)) is not None:
                self._fill(node, waiting, placed)
                most_nodes -= 1

    def _fill(
        self, node: int, waiting: list[tuple[Shape, list[int]]], placed: list[int | None]
    ) -> None:
        free = self._free[node]
        for shape, run in waiting:
            fitting = min(
                [len(run), *(free.get(name, 0) // units for name, units in shape if units)]
            )
            if fitting:
                self._take(node, shape, fitting)
                for index in run[:fitting]:
                    placed[index] = node
                del run[:fitting]

    def _spread(self, demand: Demand, placed: list[int | None], *, strict: bool) -> None:
        used: set[int] = set()
        for shape, run in demand.runs:
            passed: Queue = []
            fresh_nodes_left = True
            for index in run:
                node = None
                if fresh_nodes_left:
                    node = self._best(shape, self._free_share, used, passed)
                    fresh_nodes_left = node is not None
                if node is None and not strict:
                    self._requeue(shape, passed)
                    node = self._best(shape, self._free_share)
                if node is None:
                    break
                self._take(node, shape)
                used.add(node)
                placed[index] = node
            self._requeue(shape, passed)

    def _requeue(self, shape: Shape, passed: Queue) -> None:
        while passed:
            heapq.heappush(self._queues[shape], passed.pop())

    def _best(
        self, shape: Shape, score: Score, avoid: Collection[int] = (), passed: Queue | None = None
    ) -> int | None:
        # Scores only fall as nodes fill, so a queue entry needs checking only when it is on top.
        queue = self._queues.get(shape)
        if queue is None:
            scored = ((score(node, shape), rank, node) for node, rank in enumerate(self._ranks))
            queue = sorted((-s, rank, node) for s, rank, node in scored if s is not None)
            self._queues[shape] = queue
        while queue:
            queued, rank, node = queue[0]
            if passed is not None and node in avoid:
                passed.append(heapq.heappop(queue))
            elif (now := score(node, shape)) is None:
                heapq.heappop(queue)
            elif -now != queued:
                heapq.heapreplace(queue, (-now, rank, node))
            else:
                return node
        return None

    def _free_share(self, node: int, shape: Shape) -> float | None:
        free, score = self._free[node], 0.0
        for name, units in shape:
            have = free.get(name, 0)
            if have < units:
                return None
            score += (have - units) / have if have else 0
        return score

    def _actor_free_share(self, node: int, shape: Shape) -> float | None:
        gpus = dict(shape).get("GPU")
        if gpus and choose_cards(self._cards_of(node), gpus) is None:
            return None
        return self._free_share(node, shape)

    def _actor_preference(self, node: int, shape: Shape) -> float | None:
        """Fill a node to a half, then take the least used; keep GPU nodes for GPU work."""
        if self._actor_free_share(node, shape) is None:
            return None
        has = self._nodes[node].total
        used = 1 - self._free[node].get("CPU", 0) / (has.get("CPU", 0) * UNIT or 1)
        wastes_gpu_node = bool(has.get("GPU")) and "GPU" not in dict(shape)
        load = used if used >= 0.5 else 0
        return -load - 2 if wastes_gpu_node else -load

    def _take(self, node: int, shape: Shape, times: int = 1) -> None:
        free = self._free[node]
        for name, units in shape:
            free[name] = free.get(name, 0) - units * times

    def _cards_of(self, position: int) -> list[int]:
        if position not in self._cards:
            node = self._nodes[position]
            cards = [UNIT] * int(node.total.get("GPU", 0))
            for share in node.gpu_shares:
                take_cards(cards, int(share * UNIT))
            # What tasks hold is in no table, only in the node's free total.
            unlisted = sum(cards) - round(node.free.get("GPU", 0) * UNIT)
            for part in (unlisted // UNIT * UNIT, unlisted % UNIT) if unlisted > 0 else ():
                if part:
                    take_cards(cards, part)
            self._cards[position] = cards
        return self._cards[position]
