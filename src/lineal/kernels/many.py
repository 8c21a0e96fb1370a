"""Many small problems at once: the moments of groups and of windows, and the sweep operator."""

from math import sqrt

import numpy as np

from lineal.kernels.arithmetic import Words, assign, at, dot, multiply, put, row, subtract, two_sum
from lineal.kernels.columns import column_table, double_at, single_at
from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import (
    Array,
    Cube,
    Indexes,
    IndexMatrix,
    Matrix,
    Out,
    Parts,
    Vector,
)
from lineal.kernels.parts import parts_kernel

_TOGETHER = 64  # consecutive rows of a group
RUNNING_ROWS = 256  # whose products a window adds one after another


@parts_kernel
def add_groups(
    parts: Parts,
    codes: Indexes,
    weights: Vector,
    shift: Matrix,
    low: Out[Matrix],
    high: Out[Matrix],
    grams: Out[Matrix],
) -> None:
    """Add rows to their groups' ranges and packed Gram matrices. `weights` is empty if they are
    equal. Rows of a group are taken together."""
    table = column_table(parts, 0)
    order = _grouped_order(codes, len(shift))
    size = len(table) + 1
    shifted = np.empty((size, _TOGETHER))
    start = 0
    while start < len(codes):
        group = codes[order[start]]
        stop = start + 1
        while stop < min(start + _TOGETHER, len(codes)) and codes[order[stop]] == group:
            stop += 1
        rows = order[start:stop]
        low[group, 0] = high[group, 0] = 1.0
        for t in range(len(rows)):
            shifted[0, t] = sqrt(weights[rows[t]]) if len(weights) else 1.0
        for j in range(1, size):
            least = low[group, j]
            most = high[group, j]
            origin = shift[group, j]
            first = table[j - 1, 0]
            stride = table[j - 1, 1]
            single = table[j - 1, 2] == 4
            for t in range(len(rows)):
                place = (first, rows[t], stride)
                value = single_at(place) if single else double_at(place)
                least = min(least, value)
                most = max(most, value)
                shifted[j, t] = (value - origin) * shifted[0, t]
            low[group, j] = least
            high[group, j] = most
        entry = 0
        for i in range(size):
            for j in range(i, size):
                if len(rows) == 1:
                    grams[group, entry] += shifted[i, 0] * shifted[j, 0]
                else:
                    grams[group, entry] += dot(shifted[i, : len(rows)], shifted[j])
                entry += 1
        start = stop


def _grouped_order(codes: Array, count: int) -> Array:
    """A counting sort by group of each stretch of rows, unless they come in runs. The stretches are
    short enough to be gathered from cache, and long enough to hold several rows of a group."""
    order = np.empty(len(codes), np.int64)
    changes = 0
    for t in range(len(codes)):
        order[t] = t
        changes += codes[t] != codes[t - 1]
    if not 8 * changes > len(codes) > 4 * count:
        return order
    length = max(4096, 16 * count)
    places = np.empty(count + 1, np.int64)
    for start in range(0, len(codes), length):
        stretch = codes[start : start + length]
        for code in range(count + 1):
            places[code] = 0 if code else start
        for t in range(len(stretch)):
            places[stretch[t] + 1] += 1
        for code in range(count):
            places[code + 1] += places[code]
        for t in range(len(stretch)):
            order[places[stretch[t]]] = start + t
            places[stretch[t]] += 1
    return order


@kernel
def add_running_sums(weighted: Cube, plain: Cube, before: bool, grams: Out[Cube]) -> None:
    """For each pair of columns and each run of rows, the sums of products up to each row. If the
    runs are those `before`, the sums from the next row on are added instead."""
    size, runs, length = plain.shape
    entry = 0
    for i in range(size):
        for j in range(i, size):
            for run in range(runs):
                out = grams[entry, run]
                a = weighted[i, run]
                b = plain[j, run]
                if before:
                    _add_running(out[: length - 1][::-1], a[::-1], b[::-1], True)
                else:
                    _add_running(out, a, b, False)
            entry += 1


def _add_running(out: Array, a: Array, b: Array, adding: bool) -> None:
    """Short sums are carried in extended precision, so that a long window loses no digits."""
    carried = rest = 0.0
    for start in range(0, len(out), RUNNING_ROWS):
        some = out[start : start + RUNNING_ROWS]
        left = a[start:]
        right = b[start:]
        total = rest
        for t in range(len(some)):
            total += left[t] * right[t]
            some[t] = (carried + total) + (some[t] if adding else 0.0)
        carried, rest = two_sum(carried, total)


@kernel
def sweep(
    high: Out[Matrix],
    low: Out[Matrix],
    entry: IndexMatrix,
    pivot: int,
    reciprocal_high: Vector,
    reciprocal_low: Vector,
) -> None:
    """Sweep every problem on one column, but for its diagonal entry."""
    table = (high, low)
    work = (np.empty(high.shape[1]), np.empty(low.shape[1]))
    for i in range(len(entry)):
        if i != pivot:
            own = row(table, entry[i, pivot])
            _set_product(work, own, (reciprocal_high, reciprocal_low))
            for j in range(i, len(entry)):
                if j != pivot:
                    _subtract_product(row(table, entry[i, j]), work, row(table, entry[pivot, j]))
            assign(own[0], work[0])
            assign(own[1], work[1])


@kernel
def unshift(high: Matrix, low: Matrix, entry: IndexMatrix, shift: Matrix, out: Out[Matrix]) -> None:
    """From the swept table, the intercept in the data's units, and below it its variance."""
    table = (high, low)
    size = len(entry) - 1
    count = high.shape[1]
    level = (out[0], np.zeros(low.shape[1]))
    variance = (out[1], np.zeros(low.shape[1]))
    work = (np.empty(count), np.empty(low.shape[1]))
    origins = np.empty((2, size, count))  # the shift, which starts with −1, and its negative
    for i in range(size):
        for t in range(count):
            origins[0, i, t] = shift[i, t] if i else -1.0
            origins[1, i, t] = -origins[0, i, t]
    for t in range(count):
        out[0, t] = shift[size, t]
        out[1, t] = 0.0
    none = out[0, :0]
    for i in range(size):
        _subtract_product(level, row(table, entry[i, size]), (origins[0, i], none))
        _set_product(work, row(table, entry[i, 0]), (origins[0, 0], none))
        for j in range(1, size):
            _subtract_product(work, row(table, entry[i, j]), (origins[1, j], none))
        _subtract_product(variance, work, (origins[0, i], none))


def _set_product(out: Words, a: Words, b: Words) -> None:
    for t in range(len(out[0]) - len(out[1])):
        out[0][t] = a[0][t] * b[0][t]
    for t in range(len(out[1])):
        put(out, t, multiply(at(a, t), at(b, t)))


def _subtract_product(out: Words, a: Words, b: Words) -> None:
    for t in range(len(out[0]) - len(out[1])):
        out[0][t] -= a[0][t] * b[0][t]
    for t in range(len(out[1])):
        put(out, t, subtract(at(out, t), multiply(at(a, t), at(b, t))))
