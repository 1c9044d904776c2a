"""Placements that Ray makes without complaint, and on which RLlib then fails."""

from collections.abc import Sequence

from ..common.resources import Bundle
from .scheduler import Placement


def learners_share_a_card(bundles: Sequence[Bundle], placement: Placement) -> bool:
    """NCCL refuses two ranks on one card."""
    taken = [
        (placement.nodes[index], card)
        for index, cards in placement.cards.items()
        if bundles[index].role == "learner"
        for card in cards
    ]
    return len(set(taken)) < len(taken)


def aggregator_leaves_main(bundles: Sequence[Bundle], placement: Placement) -> bool:
    """Under Tune, only a local learner's aggregators have bundles of their own."""
    if not bundles or bundles[0].role != "main" or placement.nodes[0] is None:
        return False
    placed = zip(bundles, placement.nodes, strict=True)
    return any(b.role == "aggregator" and at not in (None, placement.nodes[0]) for b, at in placed)


def is_hazardous(bundles: Sequence[Bundle], placement: Placement) -> bool:
    return learners_share_a_card(bundles, placement) or aggregator_leaves_main(bundles, placement)
