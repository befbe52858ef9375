"""A tool's record in contexts like a given one.

Stricter than the router's kernel, which lets every episode say something about every context: here
a different label, or a number far outside the record, makes an episode no evidence at all.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from math import asinh, dist, exp, sqrt

from aionis.optimize.prototypes import Layouts, Prototypes, Situation

_MIN_SPREAD = 1.0  # On a log scale: numbers within a factor of two or so are always alike.
_ID_SHARE = 0.7
_UNLIKE_TEXT = 0.3
_LARGEST = 3e38

Evidence = tuple[Situation, float, float]  # with its count and its mean reward


def like_records(
    layouts: Layouts, prototypes: Prototypes, targets: Sequence[Situation], without: Sequence[Evidence] = ()
) -> list[tuple[float, float]]:
    """For each target, the effective count and mean reward of like episodes, less those in `without`."""
    counts = {situation: known.count for situation, known in prototypes.items()}
    totals = {situation: known.count * known.reward for situation, known in prototypes.items()}
    for situation, count, reward in without:
        if situation in counts:
            counts[situation] -= count
            totals[situation] -= count * reward
    record = [situation for situation, count in counts.items() if count > 1e-9]
    situations = [*record, *targets]
    points = _points(layouts, situations, len(record))
    ids = _id_keys(prototypes)
    labels = [{key: value for key, value in situation[2] if key not in ids} for situation in situations]
    words = [set(situation[3].split()) for situation in situations]

    records = []
    for target in range(len(record), len(situations)):
        count = total = 0.0
        wanted = labels[target]
        for row, situation in enumerate(record):
            if labels[row] != wanted and any(
                wanted.get(k, value) != value for k, value in labels[row].items()
            ):
                continue
            likeness = exp(-(dist(points[row], points[target]) ** 2))
            if words[row] and words[target]:
                cosine = len(words[row] & words[target]) / sqrt(len(words[row]) * len(words[target]))
                likeness *= _UNLIKE_TEXT + (1 - _UNLIKE_TEXT) * cosine
            count += likeness * counts[situation]
            total += likeness * totals[situation]
        records.append((count, min(max(total / count, 0.0), 1.0) if count else 0.0))
    return records


def _id_keys(prototypes: Prototypes) -> set[str]:
    """Keys whose value is nearly always new, such as a request id: they say nothing about likeness."""
    seen: defaultdict[tuple[str, str], float] = defaultdict(float)
    for situation, known in prototypes.items():
        for label in situation[2]:
            seen[label] += 1 if known.merged else known.count
    uses: defaultdict[str, float] = defaultdict(float)
    for (key, _), count in seen.items():
        uses[key] += count
    fresh = Counter(key for (key, _), count in seen.items() if count <= 1)
    return {key for key, count in fresh.items() if count >= max(3, _ID_SHARE * uses[key])}


def _points(layouts: Layouts, situations: Sequence[Situation], recorded: int) -> list[tuple[float, ...]]:
    """Numbers on a log scale, in units of their spread over the first `recorded` situations."""
    keys = {number: names for names, number in layouts.items()}
    rows = [dict(zip(keys[layout], array("f", values), strict=True)) for layout, values, _, _ in situations]
    columns = []
    for key in dict.fromkeys(key for row in rows[recorded:] for key in row):
        column = [asinh(min(max(row[key], -_LARGEST), _LARGEST)) if key in row else None for row in rows]
        known = [value for value in column[:recorded] if value is not None]
        if known:
            mean = sum(known) / len(known)
            spread = max(dist(known, [mean] * len(known)) / sqrt(len(known)), _MIN_SPREAD)
            columns.append([0.0 if value is None else (value - mean) / spread for value in column])
    if not columns:
        return [()] * len(rows)
    unit = sqrt(2 * len(columns))
    return [tuple(value / unit for value in row) for row in zip(*columns, strict=True)]
