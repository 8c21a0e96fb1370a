"""Numbers and vectors in either precision.

A number is a pair of a high and a low word, whose sum it is. So is a vector, but in float64 its low
words are an empty array. Sums and products are split exactly, after Knuth (1969) and Dekker (1971).
"""

from math import sqrt
from typing import Any

from lineal.kernels.machine.dispatch import reordered
from lineal.kernels.machine.signatures import Array, Emitted

type Number = tuple[float, float]
type Words = tuple[Array, Array]

fused = Emitted("fused")


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def renormalise(large: Any, small: Any) -> tuple[Any, Any]:
    total = large + small
    return total, small - (total - large)


def add(a: Number, b: Number) -> Number:
    total, error = two_sum(a[0], b[0])
    low, lower = two_sum(a[1], b[1])
    total, error = renormalise(total, error + low)
    return renormalise(total, error + lower)


def subtract(a: Number, b: Number) -> Number:
    return add(a, (-b[0], -b[1]))


def multiply(a: Number, b: Number) -> Number:
    product = a[0] * b[0]
    error = fused((a[0], b[0], -product))
    return renormalise(product, error + (a[0] * b[1] + a[1] * b[0]))


def inverse_root(a: Number) -> Number:
    guess = 1 / sqrt(a[0])
    defect = subtract((1.0, 0.0), multiply(multiply(a, (guess, 0.0)), (guess, 0.0)))[0]
    return renormalise(guess, guess * defect * (0.5 + 0.375 * defect))


def at(vector: Words, k: int) -> Number:
    return vector[0][k], vector[1][k] if len(vector[1]) else 0.0


def put(vector: Words, k: int, value: Number) -> None:
    vector[0][k] = value[0]
    if len(vector[1]):
        vector[1][k] = value[1]


def row(matrix: Words, k: int) -> Words:
    """In float64, a matrix's low words have its rows but no columns."""
    return matrix[0][k], matrix[1][k]


def span(vector: Words, start: int, stop: int) -> Words:
    return vector[0][start:stop], vector[1][start:stop]


def assign(out: Array, x: Array) -> None:
    for k in range(len(out)):
        out[k] = x[k]


def add_multiple(out: Array, factor: float, x: Array) -> None:
    for k in range(len(out)):
        out[k] += factor * x[k]


@reordered
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def add_exact_multiple(out: Words, factor: Number, x: Words) -> None:
    """In the precision of `out`, which `x` shares."""
    high, low = out
    if not len(low):
        add_multiple(high, factor[0], x[0])
    for k in range(len(low)):
        high[k], low[k] = add((high[k], low[k]), multiply(factor, (x[0][k], x[1][k])))


def exact_dot(a: Words, b: Words) -> Number:
    """In the precision of `a`."""
    if not len(a[1]):
        return dot(a[0], b[0]), 0.0
    total = (0.0, 0.0)
    for k in range(len(a[1])):
        total = add(total, multiply((a[0][k], a[1][k]), at(b, k)))
    return total
