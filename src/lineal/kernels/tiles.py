"""Moments at the speed of the machine, from columns read where they lie.

A batch of rows is shifted into a buffer that stays in cache, and the upper triangle is summed in
register tiles of `LANES` × 3 `LANES` entries: 24 registers with AVX-512 or NEON, 12 with AVX2.
A last panel that is not full is summed the other way round, in tiles only as high as it is wide.
"""

from math import sqrt

import numpy as np

from lineal.kernels.columns import column_table
from lineal.kernels.machine.signatures import (
    BATCH,
    LANES,
    Array,
    Emitted,
    Matrix,
    Out,
    Packing,
    Parts,
    Vector,
)
from lineal.kernels.parts import parts_kernel

pack = Emitted("pack")
add_tile = Emitted("add_tile")
_RUN = 64 * BATCH  # rows summed into one partial Gram matrix


@parts_kernel
def moments(
    parts: Parts, shift: Vector, weights: Vector, gram: Out[Matrix], ranges: Out[Matrix]
) -> None:
    """The Gram matrix of [1, parts − shift], and the least and greatest value of each column.
    `weights` is empty if they are equal."""
    size = parts[0, 1]
    count = len(shift) - 1
    panels = -(-count // LANES)
    padded = panels * LANES
    table = column_table(parts, LANES)
    origin = np.empty(padded)
    for j in range(count, padded):  # the last panel is filled with numbers that go unused
        table[j, 0] = origin.ctypes.data
        table[j, 1] = 0
        table[j, 2] = table[count - 1, 2]
    low = np.empty(padded)
    high = np.empty(padded)
    for j in range(padded):
        origin[j] = shift[j + 1] if j < count else 0.0
        low[j] = np.inf
        high[j] = -np.inf
    tiles, turned = _tiles(count)
    lines = _cache_lines(parts, origin.ctypes.data)
    buffer = np.empty((panels, BATCH * LANES))
    root = np.empty(BATCH)
    # Below the products lie the columns' sums, and below those the sum of the weights.
    partial = np.zeros((padded + 2, padded))
    total = np.zeros((padded + 2, padded)) if size > _RUN else partial
    for start in range(0, size, BATCH):
        rows = min(BATCH, size - start)
        partial[padded + 1, 0] += _roots(weights, start, root[:rows])
        for panel in range(panels):
            at = panel * LANES
            packing = _packing(table, at, min(at + LANES, count))
            ends = (low[at:], high[at:], partial[padded, at:])
            pack((packing, buffer[panel], start, rows, root, table[at:], origin[at:], *ends))
        for k in range(len(tiles)):
            line = min(k * BATCH, len(lines) - BATCH)  # the last batch of lines is idle
            tile = (tiles[k, 0], tiles[k, 1], tiles[k, 2], tiles[k, 3])
            add_tile((*tile, buffer, rows, partial, padded, lines, line, start + BATCH))
        if size > _RUN and ((start + BATCH) % _RUN == 0 or start + rows == size):
            _move(partial, total, turned)
    _mirror(total, turned, gram)
    ranges[0, 0] = ranges[1, 0] = 1.0
    for j in range(count):
        ranges[0, j + 1] = low[j]
        ranges[1, j + 1] = high[j]


def _roots(weights: Array, start: int, root: Array) -> float:
    """Fill `root` with the square roots of a batch's weights, and return their sum."""
    if not len(weights):
        for t in range(len(root) if start == 0 else 0):
            root[t] = 1.0
        return float(len(root))
    some = weights[start:]
    for t in range(len(root)):
        root[t] = sqrt(some[t])
    total = 0.0
    for t in range(len(root)):
        total += some[t]
    return total


def _tiles(count: int) -> tuple[Array, int]:
    """Each tile's height, its width in panels, and its left and first right panel; and the first
    column that is summed the other way round."""
    whole, spare = divmod(count + count % 2, LANES)
    tiles = np.empty(((whole + 1) * (whole // 3 + 2), 4), np.int64)
    k = 0
    for right in range(0, whole, 3):
        end = min(right + 3, whole)
        for left in range(end):
            _put(tiles[k], (LANES, end - max(left, right), left, max(left, right)))
            k += 1
    for right in range(0, whole + 1 if spare else 0, 3):
        _put(tiles[k], (spare, min(3, whole + 1 - right), whole, right))
        k += 1
    return tiles[:k], whole * LANES


def _put(row: Array, values: tuple[int, ...]) -> None:
    for k in range(len(values)):
        row[k] = values[k]


def _packing(table: Array, first: int, end: int) -> int:
    """How these columns lie."""
    size = table[first, 2]
    breaks = 0
    upright = moving = True
    for j in range(first, end):
        if table[j, 2] != size:
            return Packing.MIXED.value
        upright &= table[j, 1] == size
        moving &= table[j, 1] != 0
        if j > first and (table[j, 0] != table[j - 1, 0] + size or table[j, 1] != table[j - 1, 1]):
            breaks += 1
    single = Packing.SINGLE.value if size == 4 else 0
    if not breaks and end == first + LANES:
        return Packing.ADJACENT.value + single
    if breaks < 2 and moving and LANES == 8:  # only AVX-512 masks its loads for free
        return Packing.TWO_RUNS.value + single
    return (Packing.UPRIGHT.value if upright else Packing.APART.value) + single


def _cache_lines(parts: Array, idle: int) -> Array:
    """The address of each cache line of the first batch, and how far it moves with each row."""
    width = 0
    for k in range(len(parts) if parts[0, 1] > BATCH else 0):
        width += parts[k, 2]
    lines = np.empty((width * BATCH // 2 + BATCH, 2), np.int64)
    line = 0
    for k in range(len(parts) if width else 0):
        down = parts[k, 3]
        across = parts[k, 4]
        by_row = abs(across) < abs(down)
        if 0 < down <= 32 * (parts[k, 2] if by_row else 1):  # else too little of a line is used
            for j in range(1 if by_row else parts[k, 2]):
                for offset in range(down * BATCH // 64):
                    lines[line, 0] = parts[k, 0] + j * across + 64 * offset
                    lines[line, 1] = down
                    line += 1
    for t in range(BATCH):
        lines[line + t, 0] = idle
        lines[line + t, 1] = 0
    return lines[: line + BATCH]


def _move(partial: Array, total: Array, turned: int) -> None:
    for i in range(len(total)):
        first = i if i < turned else 0
        source = partial[i, first:]
        target = total[i, first:]
        for j in range(len(source)):
            target[j] += source[j]
            source[j] = 0.0


def _mirror(total: Array, turned: int, gram: Array) -> None:
    """Put the ones first, and mirror in cache-sized squares. Columns from `turned` on were summed
    as rows."""
    count = len(gram) - 1
    padded = total.shape[1]
    for j in range(turned, count):
        for i in range(turned):
            total[i, j] = total[j, i]
    gram[0, 0] = total[padded + 1, 0]
    for top in range(0, count, 32):
        for left in range(top, count, 32):
            for i in range(top, min(top + 32, count)):
                gram[0, i + 1] = gram[i + 1, 0] = total[padded, i]
                for j in range(max(i, left), min(left + 32, count)):
                    gram[i + 1, j + 1] = gram[j + 1, i + 1] = total[i, j]
