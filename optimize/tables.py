"""Lays remembered situations out as arrays."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from aionis.memory.records.model import Scale
from aionis.optimize.prototypes import Layouts, Situation
from aionis.router.features import CENTRE, SPAN

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.intp]

_MAX_KEYS = 512
_KNOTS = 17
_LARGEST = 3e38


def number_table(
    layouts: Layouts, situations: Sequence[Situation], ignored: frozenset[str] = frozenset()
) -> tuple[list[str], Singles]:
    """The commonest number keys, and their values with a row a situation. Missing values are NaN."""
    rows: dict[int, list[int]] = {}
    for row, situation in enumerate(situations):
        rows.setdefault(situation[0], []).append(row)
    used = [(names, rows[number]) for names, number in layouts.items() if number in rows]
    uses: Counter[str] = Counter()
    for names, members in used:
        uses.update({key: len(members) for key in names if key not in ignored})
    keys = sorted(key for key, _ in uses.most_common(_MAX_KEYS))
    columns = {key: column for column, key in enumerate(keys)}
    table = np.full((len(situations), len(keys) + 1), np.nan, np.float32)  # The last column takes the rest.
    for names, members in used:
        values = np.frombuffer(b"".join([situations[row][1] for row in members]), np.float32)
        where = np.ix_(members, [columns.get(key, -1) for key in names])
        table[where] = values.reshape(len(members), len(names))
    return keys, table[:, :-1].clip(-_LARGEST, _LARGEST)


def scale_numbers(keys: list[str], table: Singles) -> tuple[Scale, Singles]:
    """Ranks each key that varies, and gives the scale with every row's point, less the centre."""
    ordered = np.sort(table.T, axis=1)
    known = (~np.isnan(ordered)).sum(axis=1)
    knots = np.take_along_axis(ordered, np.outer(known - 1, np.arange(_KNOTS)) // (_KNOTS - 1), axis=1)
    varied = np.flatnonzero(knots[:, 0] < knots[:, -1])
    knots = knots[varied]
    # Equal knots share their middle rank.
    ranks = np.sign(knots[:, :, None].astype(float) - knots[:, None, :]).sum(axis=2)
    levels = (SPAN * ranks / ranks.std(axis=1, keepdims=True)).round().clip(1 - CENTRE, CENTRE - 1)
    points = np.empty((len(varied), len(table)), np.float32)
    for row, column in enumerate(varied):
        points[row] = np.interp(table[:, column], knots[row], levels[row])
    points[np.isnan(points)] = 0
    scale = Scale(
        [keys[column] for column in varied],
        knots.astype("<f4").tobytes(),
        (levels + CENTRE).astype(np.uint8).tobytes(),
    )
    return scale, points.round().T


def term_table(rows: Sequence[Sequence[str]], limit: int) -> tuple[list[str], NDArray[np.bool_]]:
    """The `limit` commonest terms, and which rows have them."""
    flat = list(chain.from_iterable(rows))
    terms = [term for term, _ in Counter(flat).most_common(limit)]
    columns = {term: column for column, term in enumerate(terms)}
    table = np.zeros((len(rows), len(terms) + 1), bool)
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    table[owners, [columns.get(term, -1) for term in flat]] = True
    return terms, table[:, :-1]
