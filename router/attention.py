"""Estimates each tool's reward in a context by attending to its remembered episodes."""

import struct
from collections.abc import Sequence
from math import dist, exp, sqrt
from operator import mul

from msgspec import Struct

from aionis.memory.records.model import Context, Model, Terms, ToolModel
from aionis.router.features import CENTRE, SPAN, floats, label_term, point, rarity, word_terms

TOOL_VARIANCE = 0.03
NOISE = 0.1
REACH = 0.4


class Estimate(Struct, frozen=True):
    """A tool's expected reward here. `low` to `high` is a 95% interval; `sd` steers exploration."""

    tool: str
    mean: float
    sd: float
    low: float
    high: float


class Attended(Struct, frozen=True):
    """Past episodes, named by one of them. `weight` is their share of the attention paid to the tool's."""

    event_id: str
    similarity: float
    weight: float
    count: float
    mean_reward: float


def estimate(model: Model, tools: Sequence[str], context: Context, text: str | None) -> list[Estimate]:
    """One estimate for each of `tools`, in their order. A tool with no evidence gets the task's prior."""
    query = _Query(model, context, text)
    counts, weights = floats(model.counts), floats(model.weights)
    estimates = []
    for tool in tools:
        own = model.tools.get(tool) or ToolModel(model.prior, 0.0, 0, 0)
        covariances = query.covariances(own)
        mean = own.level + sum(map(mul, covariances, weights[own.start : own.stop]))
        mean = min(max(mean, 0.0), 1.0)
        variance = 1 / (1 / TOOL_VARIANCE + own.count / NOISE)
        if query.variance:
            near = sum(map(mul, map(mul, covariances, covariances), counts[own.start : own.stop]))
            variance += 0.3 / (1 / query.variance + near / query.variance**2 / NOISE)
        sd = sqrt(variance)
        estimates.append(Estimate(tool, mean, sd, max(mean - 2.5 * sd, 0.0), min(mean + 2.5 * sd, 1.0)))
    return estimates


def attended(model: Model, tool: str, context: Context, text: str | None, limit: int) -> list[Attended]:
    """The tool's past episodes that weigh most here, heaviest first."""
    own = model.tools.get(tool)
    if own is None:
        return []
    query = _Query(model, context, text)
    span = slice(own.start, own.stop)
    similarities = [
        min(max((TOOL_VARIANCE + covariance) / (TOOL_VARIANCE + query.variance), 0.0), 1.0)
        for covariance in query.covariances(own)
    ]
    counts = floats(model.counts)[span]
    total = sum(map(mul, similarities, counts))
    rows = zip(
        model.event_ids.split("\n")[span], similarities, counts, floats(model.rewards)[span], strict=True
    )
    found = [
        Attended(event_id, similarity, similarity * count / total, round(count, 3), round(reward, 4))
        for event_id, similarity, count, reward in rows
        if similarity > 0
    ]
    return sorted(found, key=lambda episode: -episode.weight)[:limit]


class _Query:
    """One context, ready to be compared with the model's prototypes."""

    def __init__(self, model: Model, context: Context, text: str | None) -> None:
        self.model = model
        kernel = model.kernel
        self.variance = kernel.near + kernel.trend + kernel.labels + kernel.words
        self.point = tuple(point(model.scale, context))
        self.lengths = floats(model.lengths)
        self.shared = [0.0] * (len(model.counts) // 4)
        labels = [label_term(key, value) for key, value in context.items() if isinstance(value, str)]
        self._add_overlap(model.labels, labels, kernel.labels)
        self._add_overlap(model.words, word_terms(text or ""), kernel.words)

    def _add_overlap(self, index: Terms, terms: list[str], variance: float) -> None:
        postings = [index.postings[term] for term in sorted(set(terms)) if term in index.postings]
        rarities = [rarity(len(packed) // 2, len(self.shared)) for packed in postings]
        norms, own_norm = floats(index.norms), sqrt(sum(rarities))
        for packed, weight in zip(postings, rarities, strict=True):
            share = variance * weight / own_norm
            for (prototype,) in struct.iter_unpack("<H", packed):
                self.shared[prototype] += share / norms[prototype]

    def covariances(self, tool: ToolModel) -> list[float]:
        shared = self.shared[tool.start : tool.stop]
        width = len(self.point)
        if not width:
            return shared
        kernel, here = self.model.kernel, self.point
        unit = 2 * width * SPAN**2
        length = dist(here, [CENTRE] * width) ** 2
        decay, near, trend = -1 / (REACH * sqrt(unit)), kernel.near, kernel.trend / unit
        points = struct.iter_unpack(f"{width}B", self.model.points[tool.start * width : tool.stop * width])
        return [
            overlap + near * exp(decay * (gap := dist(here, there))) + trend * (length + other - gap * gap)
            for overlap, there, other in zip(
                shared, points, self.lengths[tool.start : tool.stop], strict=True
            )
        ]
