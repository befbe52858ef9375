"""Turns scores and their uncertainty into the exact probability of choosing each candidate."""

from collections.abc import Sequence
from math import exp

DEFAULT_FLOOR = 0.01
_OPTIMISM = 0.7
_TEMPERATURE = 0.005


def probabilities(
    scores: Sequence[float], spreads: Sequence[float], floor: float = DEFAULT_FLOOR
) -> list[float]:
    """Propensities that sum to 1, each at least `floor / len(scores)`. A spread is `Estimate.sd`."""
    hopes = [score + _OPTIMISM * spread for score, spread in zip(scores, spreads, strict=True)]
    best = max(hopes, default=0.0)
    odds = [exp((hope - best) / _TEMPERATURE) for hope in hopes]
    total = sum(odds)
    return [(1 - floor) * share / total + floor / len(odds) for share in odds]
