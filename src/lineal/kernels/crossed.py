"""Crossed factors, as cells in the order of the first factor's levels.

A cell is a row, or several in a row that have the same levels. It has a weight, and its level in
each later factor, with all their levels numbered in one sequence. `starts` says where each level of
the first factor begins. A matrix of values has a row for each later level, and whole octets.
"""

import numpy as np

from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import (
    OCTET,
    Array,
    Emitted,
    Indexes,
    Matrix,
    Out,
    ShortIndexMatrix,
    Vector,
)

octet_at = Emitted("octet_at")
put_octet = Emitted("put_octet")
octet_of = Emitted("octet_of")
fetch = Emitted("fetch")
_AHEAD = 16  # rows


@kernel
def sort_cells(
    codes: ShortIndexMatrix,
    offsets: Indexes,
    weights: Vector,
    starts: Out[Indexes],
    cells: Out[ShortIndexMatrix],
    cell_weights: Out[Vector],
) -> None:
    """`codes` has a row for each factor, and `offsets` the number of each later one's first level.
    `starts` comes as the number of rows in each level, after a zero."""
    later = cells.shape[1]
    size = codes.shape[1]
    for level in range(len(starts) - 1):
        starts[level + 1] += starts[level]
    ends = starts.copy()
    for t in range(size):
        fetch((cells, later * ends[codes[0, min(t + _AHEAD, size - 1)]]))
        at = np.uint64(ends[codes[0, t]])
        ends[codes[0, t]] += 1
        for k in range(later):
            cells[at, k] = codes[k + 1, t] + offsets[k]
        if len(weights):
            cell_weights[at] = weights[t]
    count = 0
    for level in range(len(starts) - 1):
        begin = starts[level]
        starts[level] = count
        for t in range(begin, ends[level]):
            weight = cell_weights[t] if len(weights) else 1.0
            same = t > begin
            for k in range(later):
                same &= cells[t, k] == cells[max(count - 1, 0), k]
            count -= same
            cell_weights[count] = weight + (cell_weights[count] if same else 0.0)
            for k in range(later):
                cells[count, k] = cells[t, k]
            count += 1
    starts[-1] = count


def _effect(cells: Array, t: np.uint64, values: Array, j: int) -> Array:
    """The sum of a cell's levels' values, in the octet that starts at column j."""
    width = values.shape[1]
    total = octet_at((values, cells[t, 0] * width + j))
    if cells.shape[1] > 1:  # a branch is far quicker than a loop of one turn
        total += octet_at((values, cells[t, 1] * width + j))
        for k in range(2, cells.shape[1]):
            total += octet_at((values, cells[t, k] * width + j))
    return total


def _add(out: Array, at: int, value: Array) -> None:
    put_octet((out, at, octet_at((out, at)) + value))


def _mean(
    cells: Array, weights: Array, start: np.uint64, stop: np.uint64, values: Array, j: int
) -> Array:
    total = octet_of((0.0,))
    weight = 0.0
    for t in range(start, stop):
        total += octet_of((weights[t],)) * _effect(cells, np.uint64(t), values, j)
        weight += weights[t]
    return total * octet_of((1 / weight,))


@kernel
def level_means(
    starts: Indexes, cells: ShortIndexMatrix, weights: Vector, values: Matrix, out: Out[Matrix]
) -> None:
    """The mean of the later levels' values within each level of the first factor."""
    width = values.shape[1]
    for j in range(0, width, OCTET):
        for level in range(len(starts) - 1):
            start = np.uint64(starts[level])
            stop = np.uint64(starts[level + 1])
            put_octet((out, level * width + j, _mean(cells, weights, start, stop, values, j)))


@kernel
def add_product(
    starts: Indexes, cells: ShortIndexMatrix, weights: Vector, values: Matrix, out: Out[Matrix]
) -> None:
    """Add S·values: for each later level, the sum of its cells' values about those means."""
    width = values.shape[1]
    last = np.uint64(len(cells) - 1)
    for j in range(0, width, OCTET):
        for level in range(len(starts) - 1):
            start = np.uint64(starts[level])
            stop = np.uint64(starts[level + 1])
            if stop - start < 2:
                continue
            mean = _mean(cells, weights, start, stop, values, j)
            for t in range(start, stop):
                ahead = cells[min(t + np.uint64(_AHEAD), last), 0] * width + j
                fetch((values, ahead))
                fetch((out, ahead))
                left = octet_of((weights[t],)) * (_effect(cells, np.uint64(t), values, j) - mean)
                _add(out, cells[t, 0] * width + j, left)
                if cells.shape[1] > 1:
                    _add(out, cells[t, 1] * width + j, left)
                    for k in range(2, cells.shape[1]):
                        _add(out, cells[t, k] * width + j, left)


@kernel
def connect(
    starts: Indexes, cells: ShortIndexMatrix, factors: Indexes, size: int, roots: Out[Indexes]
) -> int:
    """The number of components among the `size` levels of some later factors. Two levels are joined
    if they occur between the same `starts`, or with no `starts`, in the same cell. `roots` gets the
    least level of each level's component."""
    for level in range(len(roots)):
        roots[level] = level
    count = size
    for group in range(len(starts) - 1 if len(starts) else len(cells)):
        start = starts[group] if len(starts) else group
        stop = starts[group + 1] if len(starts) else group + 1
        first = _root(roots, np.int64(cells[start, factors[0]]))
        for t in range(start, stop):
            for k in factors:
                other = _root(roots, np.int64(cells[t, k]))
                count -= other != first
                roots[max(first, other)] = min(first, other)
                first = min(first, other)
        if count == 1:
            break
    for level in range(len(roots)):
        roots[level] = roots[roots[level]]
    return count


def _root(roots: Array, level: np.int64) -> np.int64:
    while roots[level] != level:
        roots[level] = roots[roots[level]]
        level = roots[level]
    return level


@kernel
def sparse_row_products(
    starts: Indexes,
    columns: Indexes,
    values: Vector,
    dense: Matrix,
    sparse_rows: Indexes,
    dense_rows: Indexes,
    out: Out[Vector],
) -> None:
    """The dot product of each of the `sparse_rows` of a CSR matrix with its row of `dense`."""
    for t in range(len(out)):
        row = dense[dense_rows[t]]
        total = 0.0
        for k in range(starts[sparse_rows[t]], starts[sparse_rows[t] + 1]):
            total += values[k] * row[np.uint64(columns[k])]
        out[t] = total
