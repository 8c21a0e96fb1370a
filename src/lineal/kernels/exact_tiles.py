"""Moments in extended precision. Products are split exactly by fused multiply-adds."""

import numpy as np

from lineal.kernels.arithmetic import add, multiply, two_sum
from lineal.kernels.columns import column_table, read, widen
from lineal.kernels.machine.signatures import LANES, Cube, Emitted, Matrix, Out, Parts, Vector
from lineal.kernels.parts import parts_kernel

exact_products = Emitted("exact_products")
_BATCH = 256
_STRIDE = _BATCH + 8  # so that the columns do not all fall in one set of the cache


@parts_kernel
def exact_moments(
    parts: Parts, shift: Vector, unit: Vector, roots: Matrix, gram: Out[Cube], ranges: Out[Matrix]
) -> None:
    """The high and low words of the Gram matrix of [1, parts − shift] × unit × root, and the range
    of each column. If the columns have low words, those follow them in `parts`. `roots` has the two
    words of each row's √weight, or no columns."""
    table = column_table(parts, 0)
    size = parts[0, 1]
    count = len(shift)
    buffer = np.empty((count, 2, _STRIDE))
    sums = np.zeros((count * (count + 1) // 2, 2, LANES))
    for j in range(count):
        ranges[0, j] = np.inf if j else 1.0
        ranges[1, j] = -np.inf if j else 1.0
    for start in range(0, size, _BATCH):
        rows = min(_BATCH, size - start)
        vectors = -(-rows // LANES)
        for j in range(count):
            upper = buffer[j, 0]
            lower = buffer[j, 1]
            for t in range(vectors * LANES):
                upper[t] = 1.0 if t < rows else 0.0
                lower[t] = 0.0
            if j:
                read(table, j - 1, start, 0.0, upper[:rows])
                widen(ranges, j, upper[:rows])
            if j and len(table) >= count:
                read(table, count + j - 2, start, 0.0, lower[:rows])
            origin = shift[j]
            scale = unit[j]
            for t in range(rows):
                total, error = two_sum(upper[t], -origin)
                upper[t], lower[t] = two_sum(total * scale, (error + lower[t]) * scale)
            high_roots = roots[0, start : start + rows]
            low_roots = roots[1, start : start + rows]
            for t in range(len(high_roots)):
                upper[t], lower[t] = multiply((upper[t], lower[t]), (high_roots[t], low_roots[t]))
        entry = 0
        for i in range(count):
            for j in range(i, count):
                exact_products((buffer, _STRIDE, i, j, vectors, sums, entry))
                entry += 1
    entry = 0
    for i in range(count):
        for j in range(i, count):
            product = (0.0, 0.0)
            for lane in range(LANES):
                product = add(product, (sums[entry, 0, lane], sums[entry, 1, lane]))
            gram[0, i, j] = gram[0, j, i] = product[0]
            gram[1, i, j] = gram[1, j, i] = product[1]
            entry += 1
