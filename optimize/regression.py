"""The numerical part of fitting, for tasks whose contexts differ."""

import numpy as np

from aionis.memory.records.model import Kernel, Model, Terms, ToolModel
from aionis.optimize.experience import Experience, share
from aionis.optimize.merging import group
from aionis.optimize.tables import Floats, number_table, scale_numbers, term_table
from aionis.router.attention import NOISE, REACH, TOOL_VARIANCE
from aionis.router.features import CENTRE, SPAN, label_term, rarity


def regress(experience: Experience, ignored_keys: frozenset[str], prior: float) -> Model:
    tracks = {tool: experience.tools[tool].prototypes for tool in sorted(experience.tools)}
    situations = [situation for prototypes in tracks.values() for situation in prototypes]
    members = [member for prototypes in tracks.values() for member in prototypes.values()]
    scale, points = scale_numbers(*number_table(experience.layouts, situations, ignored_keys))
    label_names, labels = term_table(
        [[label_term(k, v) for k, v in row[2] if k not in ignored_keys] for row in situations], 512
    )
    word_names, words = term_table([row[3].split() for row in situations], 1024)
    counts = np.array([member.count for member in members])
    totals = counts * np.array([member.reward for member in members])
    rows, sizes, start, keep = [], [], 0, share(experience)
    for prototypes in tracks.values():
        span = slice(start, start + len(prototypes))
        kept = np.arange(len(prototypes))
        if len(prototypes) > keep:
            kept, homes = group(points[span], labels[span], words[span], counts[span], keep)
            counts[start + kept] = np.bincount(homes, counts[span])
            totals[start + kept] = np.bincount(homes, totals[span])
        rows += (start + kept).tolist()
        sizes.append(len(kept))
        start = span.stop
    points, counts, rewards = points[rows], counts[rows], totals[rows] / counts[rows]
    label_index, label_vectors = _index(label_names, labels[rows])
    word_index, word_vectors = _index(word_names, words[rows])
    part = 0.15 / max(bool(scale.keys) + bool(label_names) + bool(word_names), 1)
    kernel = Kernel(
        0.8 * part * bool(scale.keys),
        0.2 * part * bool(scale.keys),
        0.6 * part * bool(label_names),
        0.3 * part * bool(word_names),
    )
    unit = 2 * max(len(scale.keys), 1) * SPAN**2
    lengths = (points.astype(float) ** 2).sum(axis=1)
    tools, weights, start = {}, np.zeros(len(rows)), 0
    for tool, size in zip(tracks, sizes, strict=True):
        own = slice(start, start + size)
        dots = 2 * points[own].astype(float) @ points[own].T
        gaps = np.sqrt((lengths[own, None] + lengths[own] - dots) / unit)
        covariance = TOOL_VARIANCE + kernel.near * np.exp(-gaps / REACH) + kernel.trend * dots / unit
        covariance += kernel.labels * label_vectors[own] @ label_vectors[own].T
        covariance += kernel.words * word_vectors[own] @ word_vectors[own].T
        weights[own] = np.linalg.solve(covariance + np.diag(NOISE / counts[own]), rewards[own] - prior)
        level = round(float(prior + TOOL_VARIANCE * weights[own].sum()), 6)
        tools[tool] = ToolModel(level, round(float(counts[own].sum()), 3), start, own.stop)
        start = own.stop
    return Model(
        round(prior, 6),
        tools,
        kernel,
        scale,
        label_index,
        word_index,
        "\n".join(members[row].event_id for row in rows),
        (points + CENTRE).astype(np.uint8).tobytes(),
        _pack(lengths),
        _pack(counts),
        _pack(rewards),
        _pack(weights),
    )


def _index(names: list[str], table: np.ndarray) -> tuple[Terms, Floats]:
    vectors = table * np.sqrt([rarity(holders, len(table)) for holders in table.sum(axis=0).tolist()])
    norms = np.sqrt((vectors**2).sum(axis=1))
    postings = {
        name: np.flatnonzero(column).astype("<u2").tobytes()
        for name, column in zip(names, table.T, strict=True)
        if column.any()
    }
    return Terms(postings, _pack(norms)), vectors / np.maximum(norms, 1e-9)[:, None]


def _pack(values: Floats) -> bytes:
    return (values.round(5) + 0.0).astype("<f4").tobytes()
