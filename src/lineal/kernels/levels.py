"""Rows against a table that has a row for each level. Such a table may be far larger than the
cache, so its rows are fetched before they are needed."""

from math import sqrt

import numpy as np

from lineal.kernels.arithmetic import add_multiple
from lineal.kernels.columns import column_table, octet_at, octet_of, put_octet, read, widen
from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import (
    BATCH,
    OCTET,
    Array,
    Emitted,
    Indexes,
    Matrix,
    Out,
    Parts,
    ShortIndexMatrix,
    Vector,
)
from lineal.kernels.parts import parts_kernel

fetch = Emitted("fetch")
# A table of means has these columns, then an anchor for each column of the data, then a drift.
WEIGHT, COUNT, ANCHORS = range(3)
_AHEAD = 16  # rows
_CACHED = 1 << 15  # numbers in a table that needs no fetching


def _fetch_level(table: Array, codes: Array, t: int) -> None:
    if table.size > _CACHED and t < len(codes):
        first = codes[t] * table.shape[1]
        fetch((table, first))
        fetch((table, first + table.shape[1] // 2))
        fetch((table, first + table.shape[1] - 1))


def _place(table: Array, code: int) -> np.uint64:
    """The code −1 is the last level. An unsigned index spares that test for each column."""
    return np.uint64(code + (len(table) if code < 0 else 0))


@parts_kernel
def add_level_sums(
    parts: Parts, shift: Vector, codes: Indexes, weights: Vector, sums: Out[Matrix]
) -> None:
    """Add each row less `shift`, times its weight, to its level's sums. A further column of `sums`
    counts the rows. `weights` is empty if they are all 1."""
    table = column_table(parts, 0)
    width = sums.shape[1]
    values = np.empty((width, BATCH))
    for t in range(BATCH if width > len(table) else 0):
        values[-1, t] = 1.0
    for top in range(0, len(codes), BATCH):
        rows = min(BATCH, len(codes) - top)
        some = weights[top : top + rows]
        for j in range(len(table)):
            read(table, j, top, shift[j], values[j, :rows])
            for t in range(len(some)):
                values[j, t] *= some[t]
        for t in range(rows):
            _fetch_level(sums, codes, top + t + _AHEAD)
            place = _place(sums, codes[top + t])
            for j in range(0, width - 1, 2):  # in pairs, which halves the loop's own cost
                sums[place, j] += values[j, t]
                sums[place, j + 1] += values[j + 1, t]
            if width % 2:
                sums[place, width - 1] += values[width - 1, t]


@parts_kernel
def add_level_products(
    parts: Parts, shift: Vector, codes: Indexes, factors: Matrix, sums: Out[Matrix]
) -> None:
    """As `add_level_sums`, with each row of `factors` as the weights in turn. The sums of each take
    a whole number of octets, and the last column counts the rows."""
    table = column_table(parts, 0)
    width = sums.shape[1]
    padded = (width - 1) // len(factors)
    column = np.empty(BATCH)
    values = np.zeros((BATCH, padded))
    for top in range(0, len(codes), BATCH):
        rows = min(BATCH, len(codes) - top)
        for j in range(len(table)):
            read(table, j, top, shift[j], column[:rows])
            for t in range(rows):
                values[t, j] = column[t]
        for t in range(rows):
            _fetch_level(sums, codes, top + t + _AHEAD)
            place = np.int64(_place(sums, codes[top + t]))
            for k in range(len(factors)):
                factor = octet_of((factors[k, top + t],))
                for j in range(0, padded, OCTET):
                    at = place * width + k * padded + j
                    more = factor * octet_at((values, t * padded + j))
                    put_octet((sums, at, octet_at((sums, at)) + more))
            sums[place, width - 1] += 1.0


@parts_kernel
def subtract_shares(parts: Parts, codes: Indexes, shares: Matrix, out: Out[Matrix]) -> None:
    """Fill each row of `out` with a column less its levels' shares. `out` may be where the columns
    are."""
    table = column_table(parts, 0)
    places = np.empty(BATCH, np.uint64)
    in_place = table[0, 0] == out.ctypes.data
    for j in range(0 if in_place else len(out)):
        read(table, j, 0, 0.0, out[j])
    share = BATCH // len(out) + 1  # of the next batch's levels, to fetch beside each column
    for top in range(0, len(codes), BATCH):
        some = codes[top : top + BATCH]
        for t in range(len(some)):
            places[t] = _place(shares, some[t])
        for j in range(len(out)):
            for t in range(share if shares.size > _CACHED else 0):
                _fetch_level(shares, codes, top + BATCH + j * share + t)
            left = out[j, top:]
            for t in range(len(some)):
                left[t] -= shares[places[t], j]


@parts_kernel
def add_to_means(
    parts: Parts,
    codes: Indexes,
    weights: Vector,
    means: Out[Matrix],
    gaps: Out[Matrix],
    ranges: Out[Matrix],
) -> None:
    """Take each row into its level's means, as a group of one. See `merge_means`."""
    table = column_table(parts, 0)
    width = len(table)
    for j in range(width):
        read(table, j, 0, 0.0, gaps[j])
        widen(ranges, j, gaps[j])
    anchors = means[:, ANCHORS:]
    drifts = means[:, ANCHORS + width :]
    for t in range(len(codes)):
        _fetch_level(means, codes, t + _AHEAD)
        code = np.uint64(codes[t])
        if not means[code, COUNT]:
            for j in range(width):
                anchors[code, j] = gaps[j, t]
        share, root = _weigh(means, code, weights[t] if len(weights) else 1.0, 1.0)
        for j in range(width):
            drift = drifts[code, j]
            gap = gaps[j, t] - anchors[code, j] - drift
            drifts[code, j] = drift + gap * share
            gaps[j, t] = gap * root


@kernel
def merge_means(others: Matrix, codes: Indexes, means: Out[Matrix], gaps: Out[Matrix]) -> None:
    """Merge groups into those with these codes, by the update of Chan, Golub and LeVeque (1979).
    The products of `gaps` are what that adds to the moments about the means."""
    width = len(gaps)
    drifts = ANCHORS + width
    for t in range(len(codes)):
        code = np.uint64(codes[t])
        if not means[code, COUNT]:
            for j in range(width):
                means[code, ANCHORS + j] = others[t, ANCHORS + j]
        share, root = _weigh(means, code, others[t, WEIGHT], others[t, COUNT])
        for j in range(width):
            gap = others[t, ANCHORS + j] - means[code, ANCHORS + j]
            gap += others[t, drifts + j] - means[code, drifts + j]
            means[code, drifts + j] += gap * share
            gaps[j, t] = gap * root


def _weigh(means: Array, code: np.uint64, weight: float, count: float) -> tuple[float, float]:
    """Add to a level's weight. Returns the newcomer's share, and the root of its gap's weight."""
    before = means[code, WEIGHT]
    means[code, WEIGHT] = before + weight
    means[code, COUNT] += count
    share = weight / (before + weight) if weight else 0.0
    return share, sqrt(before * share)


@kernel
def spread_of_means(means: Matrix, weights: Vector, out: Out[Matrix]) -> None:
    """Fill `out` with the weighted mean of each column, and its sum of squares about that."""
    sums = np.zeros(means.shape[1])
    total = 0.0
    for level in range(len(means)):
        total += weights[level]
        for j in range(len(sums)):
            sums[j] += weights[level] * (means[level, j] - means[0, j])
    for j in range(len(sums)):
        out[0, j] = means[0, j] + sums[j] / total
        out[1, j] = 0.0
    for level in range(len(means)):
        for j in range(len(sums)):
            gap = means[level, j] - out[0, j]
            out[1, j] += weights[level] * gap * gap


@kernel
def add_pairs(
    keys: ShortIndexMatrix, values: Matrix, weights: Vector, run: int, sums: Out[Matrix]
) -> None:
    """For each row and each pair of its keys, which ascend, add the product of their values and the
    row's weight. `keys` and `values` have a column for each row of the data. `values` or `weights`
    is empty if all are 1. Each `run` is summed apart."""
    count, size = keys.shape
    partial = np.zeros(sums.shape)
    own_keys = np.empty((BATCH, count), np.uint32)
    own_values = np.ones((BATCH, count))
    for start in range(0, size, run):
        stop = min(start + run, size)
        for top in range(start, stop, BATCH):
            rows = min(BATCH, stop - top)
            for a in range(count):
                for t in range(rows):
                    own_keys[t, a] = keys[a, top + t]
                for t in range(rows if len(values) else 0):
                    own_values[t, a] = values[a, top + t]
            # Outermost, so that their few rows of the table stay in cache; two share a reading.
            for a in range(0, count, 2):
                for t in range(rows):
                    weight = weights[top + t] if len(weights) else 1.0
                    _add_later(partial, own_keys, own_values, t, a, weight)
        for i in range(len(sums)):
            add_multiple(sums[i, i:], 1.0, partial[i, i:])
            partial[i, i:] = 0.0


def _add_later(table: Array, keys: Array, values: Array, t: int, a: int, weight: float) -> None:
    """Add the products of row t's entries a and a + 1 with themselves and with the later ones."""
    row = np.uint64(t)
    first = keys[row, a]
    factor = weight * values[row, a]
    table[first, first] += factor * values[row, a]
    if a + 1 < keys.shape[1]:
        second = keys[row, a + 1]
        other = weight * values[row, a + 1]
        for b in range(a + 1, keys.shape[1]):
            key = keys[row, np.uint64(b)]
            value = values[row, np.uint64(b)]
            table[first, key] += factor * value
            table[second, key] += other * value
