"""Many exact order statistics of many columns, in the same few passes and in bounded memory.

Each chunk has a sorted row for each column, with any NaN last, so counting is a binary search. A
pass fixes some more bits of every answer's key, until few enough values are left to gather.
"""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from lineal.numerics.double_double import Array
from lineal.passes.replay import Replay, keys_of, values_of
from lineal.passes.threads import add_each

_BITS = (12, 4, 4, 8, 8, 8, 8, 8, 4)  # the first are the sign and the exponent
_FINITE = keys_of(np.array([-np.inf, np.inf]))


class Ranked(NamedTuple):
    length: int  # of every row, with its NaN
    present: Array  # without them
    values: list[Array]


def ranked_rows(replay: Replay, ranks_among: Callable[[int], Array]) -> Ranked:
    """The ranks of each row are those that its count of values calls for."""
    counts, distinct, lengths = replay.reduce(_census, add).T
    ranks = [ranks_among(int(count)) for count in counts]
    lows = [np.zeros(len(each), np.uint64) for each in ranks]  # the least key that each can have
    below = [np.zeros(len(each), np.int64) for each in ranks]  # how many values are less
    left = distinct.copy()
    shift = 64
    for bits in _BITS:
        if left.sum() <= replay.gathered:
            break
        shift -= bits
        steps = np.arange(1, 2**bits + 1, dtype=np.uint64) * np.uint64(1 << shift) - np.uint64(1)
        ends = [_floats(np.unique(each)[:, None] + steps) for each in lows]
        for k, reached in enumerate(replay.reduce(partial(_count_up_to, ends), add_each)):
            own = np.column_stack([below[k], reached[np.unique_inverse(lows[k])[1]]])
            digits = (own[:, 1:] <= ranks[k][:, None]).sum(1)
            each = np.arange(len(digits))
            lows[k] = lows[k] + (digits.astype(np.uint64) << np.uint64(shift))
            below[k] = own[each, digits]
            left[k] = min((own[each, digits + 1] - below[k]).sum(), distinct[k])
    if not shift:
        return Ranked(int(lengths[0]), counts, list(map(_floats, lows)))
    spans = [
        (_floats(keys), _floats(keys + np.uint64((1 << shift) - 1)))
        for keys in map(np.unique, lows)
    ]
    gathered = replay.reduce(partial(_within, spans), add_each)
    found = zip(gathered, lows, ranks, below, strict=True)
    values = [_picked(parts, _floats(low), rank - less) for parts, low, rank, less in found]
    return Ranked(int(lengths[0]), counts, values)


def _floats(keys: Array) -> Array:
    """−0 compares equal to 0, so it stands for the number before it."""
    values = values_of(keys.clip(*_FINITE))
    return np.where(keys == (1 << 63) - 1, -5e-324, values)


def _present(row: Array) -> Array:
    return row[: np.searchsorted(row, np.nan)]


def _census(rows: Array) -> Array:
    """Each row's count of values, at least its count of distinct ones, and its length."""
    present = map(_present, rows)
    return np.array(
        [(len(x), 1 + np.count_nonzero(x[1:] != x[:-1]), rows.shape[1]) for x in present]
    )


def _count_up_to(ends: list[Array], rows: Array) -> list[Array]:
    return [np.searchsorted(row, own, "right") for row, own in zip(rows, ends, strict=True)]


def _within(spans: list[tuple[Array, Array]], rows: Array) -> list[list[tuple[Array, Array]]]:
    """Each row's distinct values in its spans, with their counts."""
    found = []
    for row, (lows, highs) in zip(rows, spans, strict=True):
        bounds = zip(np.searchsorted(row, lows), np.searchsorted(row, highs, "right"), strict=True)
        values = np.concatenate([row[:0], *(row[start:stop] for start, stop in bounds)])
        starts = np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))
        found.append([(values[starts], np.diff(starts, append=len(values)))])
    return found


def _picked(parts: list[tuple[Array, Array]], lows: Array, ranks: Array) -> Array:
    """`ranks` count from each of the `lows`."""
    values, counts = map(np.concatenate, zip(*parts, strict=True))
    if len(parts) > 1:
        order = np.argsort(values)
        values = values[order]
        counts = counts[order]
    reached = np.append(0, counts.cumsum())
    return values[
        np.searchsorted(reached, reached[np.searchsorted(values, lows)] + ranks, "right") - 1
    ]
