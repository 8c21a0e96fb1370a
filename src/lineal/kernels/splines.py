"""The few B-splines that are not zero at each value, and sums over such sparse rows."""

import numpy as np

from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import BATCH, IndexMatrix, Matrix, Out, Vector


@kernel
def spline_rows(
    x: Vector, knots: Vector, fill: float, codes: Out[IndexMatrix], values: Out[Matrix]
) -> None:
    """Of degree 1 or 2, and level beyond the knots. With `order` outputs, spline j goes to output
    j mod `order`, under the code j // `order`. A gap stands at `fill` or, if that is NaN, has one
    more spline of its own."""
    last = len(knots) - 1
    quadratic = len(values) == 3
    at = np.empty(BATCH)
    spans = np.empty(BATCH, np.int64)
    for top in range(0, len(x), BATCH):
        some = x[top : top + BATCH]
        for t in range(len(some)):
            at[t] = min(max(some[t], knots[0]), knots[last]) if some[t] == some[t] else fill
            spans[t] = 0
        for knot in knots[1:last]:
            for t in range(len(some)):
                spans[t] += at[t] >= knot
        for t in range(len(some)):
            i = spans[t]
            past = at[t] - knots[i]
            share = past / (knots[i + 1] - knots[i])
            left = 1 - share
            right = share
            if quadratic:
                left *= (knots[i + 1] - at[t]) / (knots[i + 1] - knots[max(i - 1, 0)])
                right *= past / (knots[min(i + 2, last)] - knots[i])
            if at[t] != at[t]:
                i = last
                left = 0.0
                right = 1.0
            first = np.uint64(i)
            if quadratic:
                _put(first, 3, left, top + t, codes, values)
                _put(first + np.uint64(1), 3, 1 - left - right, top + t, codes, values)
                _put(first + np.uint64(2), 3, right, top + t, codes, values)
            else:
                _put(first, 2, left, top + t, codes, values)
                _put(first + np.uint64(1), 2, right, top + t, codes, values)


def _put(
    spline: np.uint64, order: int, value: float, row: int, codes: IndexMatrix, values: Matrix
) -> None:
    code = spline // np.uint64(order)
    output = spline - code * np.uint64(order)
    codes[output, row] = code
    values[output, row] = value


@kernel
def quadratic_forms(keys: IndexMatrix, values: Matrix, table: Matrix, out: Out[Vector]) -> None:
    """xᵀ·table·x for sparse rows x, each with a row of `keys` and of `values`. `table` is
    symmetric."""
    for t in range(len(out)):
        total = 0.0
        for a in range(keys.shape[1]):
            own = table[keys[t, a]]
            later = 0.5 * own[keys[t, a]] * values[t, a]
            for b in range(a + 1, keys.shape[1]):
                later += own[np.uint64(keys[t, b])] * values[t, b]
            total += values[t, a] * later
        out[t] = max(2 * total, 0.0)
