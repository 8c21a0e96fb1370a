"""Reading columns where they lie, whatever their layout, in float64 or float32."""

import numpy as np

from lineal.kernels.arithmetic import add_multiple, assign
from lineal.kernels.machine.signatures import (
    BATCH,
    OCTET,
    Array,
    Emitted,
    Flags,
    Matrix,
    Out,
    Parts,
    Vector,
)
from lineal.kernels.parts import parts_kernel

double_at = Emitted("double_at")
single_at = Emitted("single_at")
row_product = Emitted("row_product")
least_of = Emitted("least_of")
greatest_of = Emitted("greatest_of")
octet_at = Emitted("octet_at")
put_octet = Emitted("put_octet")
octet_of = Emitted("octet_of")
_LONG_BATCH = 2048  # rows of separate columns, which gives the processor time to read ahead
_ROWS = 10 * OCTET  # not a power of two, whose columns would share sets of the cache


def column_table(parts: Array, spare: int) -> Array:
    """Each column's address, its stride and the size of its numbers, and then `spare` rows."""
    count = 0
    for k in range(len(parts)):
        count += parts[k, 2]
    table = np.empty((count + spare, 3), np.int64)
    column = 0
    for k in range(len(parts)):
        for j in range(parts[k, 2]):
            table[column, 0] = parts[k, 0] + j * parts[k, 4]
            table[column, 1] = parts[k, 3]
            table[column, 2] = parts[k, 5]
            column += 1
    return table


def read(table: Array, column: int, start: int, origin: float, out: Array) -> None:
    """Fill `out` with a column's values from row `start` on, less `origin`."""
    stride = table[column, 1]
    first = table[column, 0] + start * stride
    if table[column, 2] == 4:
        for t in range(len(out)):
            out[t] = single_at((first, t, stride)) - origin
    elif stride == 8:  # a constant stride can be vectorised
        for t in range(len(out)):
            out[t] = double_at((first, t, 8)) - origin
    else:
        for t in range(len(out)):
            out[t] = double_at((first, t, stride)) - origin


def widen(ranges: Array, column: int, values: Array) -> None:
    """Widen a column's least and greatest value to take in some more."""
    ranges[0, column] = least_of((values, len(values), ranges[0, column]))
    ranges[1, column] = greatest_of((values, len(values), ranges[1, column]))


@parts_kernel
def shifted(parts: Parts, start: int, shift: Vector, out: Out[Matrix]) -> None:
    """Fill each row of `out` with a column of [1, parts − shift], from row `start` on."""
    table = column_table(parts, 0)
    size = out.shape[1]
    for t in range(size):
        out[0, t] = 1.0
    for top in range(0, size, BATCH):
        for j in range(len(table)):
            read(table, j, start + top, shift[j + 1], out[j + 1, top : top + BATCH])


@parts_kernel
def combination(
    parts: Parts, shift: Vector, slopes: Vector, level: float, out: Out[Vector]
) -> bool:
    """[1, parts − shift] · slopes + level, and whether all of it is finite. A row's result does not
    depend on where the row lies."""
    table = column_table(parts, 0)
    by_row = len(parts) == 1 and parts[0, 2] > 3 and parts[0, 4] == parts[0, 5] == 8
    batch = BATCH if len(parts) == 1 and parts[0, 3] > 8 else _LONG_BATCH
    values = np.empty(batch)
    by_column = (shift[1:], slopes[1:], len(table))
    finite = True
    for top in range(0, len(out), batch):
        total = out[top : top + batch]
        for t in range(len(total)):
            first = parts[0, 0] + (top + t) * parts[0, 3]
            total[t] = slopes[0] + (row_product((first, *by_column)) if by_row else 0.0)
        for j in range(0 if by_row else len(table)):
            if table[j, 1] == table[j, 2] == 8:
                first = table[j, 0] + 8 * top
                origin = shift[j + 1]
                slope = slopes[j + 1]
                for t in range(len(total)):
                    total[t] += slope * (double_at((first, t, 8)) - origin)
            else:
                read(table, j, top, shift[j + 1], values[: len(total)])
                add_multiple(total, slopes[j + 1], values)
        for t in range(len(total)):
            total[t] += level
            finite &= abs(total[t]) < np.inf
    return finite


@parts_kernel
def squared_lengths(parts: Parts, shift: Vector, root: Matrix, out: Out[Vector]) -> None:
    """‖[1, parts − shift]·root‖² for each row, whose result does not depend on where it lies."""
    table = column_table(parts, 0)
    columns = np.zeros((len(root), _ROWS))
    lengths = np.empty(_ROWS)
    ends = np.zeros(root.shape[1], np.int64)  # of each column's entries, often a triangle's
    for i in range(len(root)):
        for j in range(len(ends)):
            ends[j] = i + 1 if root[i, j] else ends[j]
    for top in range(0, len(out), _ROWS):
        rows = min(_ROWS, len(out) - top)
        for j in range(len(table)):
            read(table, j, top, shift[j + 1], columns[j + 1, :rows])
        for t in range(0, rows, 2 * OCTET):
            squares = more = octet_of((0.0,))
            for j in range(len(ends)):
                z = other = octet_of((root[0, j],))
                for i in range(1, ends[j]):
                    factor = octet_of((root[i, j],))
                    z += factor * octet_at((columns, i * _ROWS + t))
                    other += factor * octet_at((columns, i * _ROWS + t + OCTET))
                squares += z * z
                more += other * other
            put_octet((lengths, t, squares))
            put_octet((lengths, t + OCTET, more))
        assign(out[top : top + rows], lengths)


@parts_kernel
def flag_outside(parts: Parts, low: Vector, high: Vector, out: Out[Flags]) -> None:
    """Flag the rows that have a value beyond its column's range."""
    table = column_table(parts, 0)
    values = np.empty(BATCH)
    for top in range(0, len(out), BATCH):
        flags = out[top : top + BATCH]
        for j in range(len(table)):
            read(table, j, top, 0.0, values[: len(flags)])
            least = low[j]
            most = high[j]
            for t in range(len(flags)):
                flags[t] |= (values[t] < least) | (values[t] > most)


@parts_kernel
def all_finite(parts: Parts) -> bool:
    table = column_table(parts, 0)
    values = np.empty(BATCH)
    finite = True
    for top in range(0, parts[0, 1], BATCH):
        some = values[: min(BATCH, parts[0, 1] - top)]
        for j in range(len(table)):
            read(table, j, top, 0.0, some)
            for t in range(len(some)):
                finite &= abs(some[t]) < np.inf
    return finite


@parts_kernel
def largest_sizes(parts: Parts, start: int, stop: int, out: Out[Vector]) -> None:
    """Of each column in these rows. Gaps are passed over."""
    table = column_table(parts, 0)
    values = np.empty(BATCH)
    for j in range(len(table)):
        low = high = 0.0
        for top in range(start, stop, BATCH):
            some = values[: min(BATCH, stop - top)]
            read(table, j, top, 0.0, some)
            low = least_of((some, len(some), low))
            high = greatest_of((some, len(some), high))
        out[j] = max(high, -low)
