"""Turns scores and their uncertainty into the exact probability of choosing each candidate."""

from collections.abc import Sequence
from math import exp

DEFAULT_FLOOR = 0.01
_OPTIMISM = 0.6
# Near ties are shared out, more widely while little is known, so that a batch of picks tries several.
_TEMPERATURE = 0.002
_WARMING = 0.1


def probabilities(
    scores: Sequence[float], spreads: Sequence[float], floor: float = DEFAULT_FLOOR
) -> list[float]:
    """Propensities that sum to 1, each at least `floor / len(scores)`. A spread is `Estimate.sd`."""
    hopes = [score + _OPTIMISM * spread for score, spread in zip(scores, spreads, strict=True)]
    best = max(hopes, default=0.0)
    temperature = _TEMPERATURE + _WARMING * min(spreads, default=0.0)
    odds = [exp((hope - best) / temperature) for hope in hopes]
    total = sum(odds)
    return [(1 - floor) * share / total + floor / len(odds) for share in odds]
