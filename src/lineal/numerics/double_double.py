"""Arrays of about 32 significant digits, each number the sum of two float64.

Elementwise operations use the error-free transformations of Knuth (1969) and Dekker (1971). Sums of
products cut their operands into short slices, which BLAS then multiplies and adds with no rounding
at all (Ozaki, Ogita, Oishi and Rump, 2012).
"""

from collections.abc import Sequence
from math import fsum
from typing import Any, final

import numpy as np
lazy from numpy.typing import NDArray

from lineal.kernels.arithmetic import renormalise, two_sum

type Array = NDArray[Any]

_NOTHING = np.empty(0)
_SPLITTER = 2.0**27 + 1
_SLICE_BITS = 20
_EXACT_TERMS = 2048  # sums of this many products of two slices fit in 53 bits


def halves(a: Array) -> tuple[Array, Array]:
    spread = a * _SPLITTER
    upper = spread - (spread - a)
    return upper, a - upper


def two_product(a: Any, b: Any) -> tuple[Any, Any]:
    a1, a2 = halves(a)
    b1, b2 = halves(b)
    product = a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


@final
class DoubleDouble:
    """`hi + lo`, where `hi` is the nearest float64."""

    __slots__ = ("hi", "lo")
    __array_ufunc__ = None  # makes `array + self` defer to this class

    def __init__(self, hi: Any, lo: Any = None) -> None:
        self.hi = np.asarray(hi, dtype=np.float64)
        self.lo = np.zeros(self.hi.shape) if lo is None else np.asarray(lo)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.hi.shape

    @property
    def ndim(self) -> int:
        return self.hi.ndim

    @property
    def T(self) -> DoubleDouble:
        return DoubleDouble(self.hi.T, self.lo.T)

    def copy(self) -> DoubleDouble:
        return DoubleDouble(self.hi.copy(), self.lo.copy())

    def reshape(self, shape: tuple[int, ...]) -> DoubleDouble:
        return DoubleDouble(self.hi.reshape(shape), self.lo.reshape(shape))

    def diagonal(self) -> DoubleDouble:
        return DoubleDouble(self.hi.diagonal(), self.lo.diagonal())

    def __len__(self) -> int:
        return len(self.hi)

    def __getitem__(self, index: Any) -> DoubleDouble:
        return DoubleDouble(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, value: Real | float) -> None:
        self.hi[index] = value.hi if isinstance(value, DoubleDouble) else value
        self.lo[index] = value.lo if isinstance(value, DoubleDouble) else 0.0

    def __neg__(self) -> DoubleDouble:
        return DoubleDouble(-self.hi, -self.lo)

    def __abs__(self) -> DoubleDouble:
        return self.scaled(np.sign(self.hi))

    def __add__(self, other: Real | float) -> DoubleDouble:
        if not isinstance(other, DoubleDouble):
            total, error = two_sum(self.hi, other)
            return DoubleDouble(*renormalise(total, error + self.lo))
        total, error = two_sum(self.hi, other.hi)
        low, lower = two_sum(self.lo, other.lo)
        total, error = renormalise(total, error + low)
        return DoubleDouble(*renormalise(total, error + lower))

    def __sub__(self, other: Real | float) -> DoubleDouble:
        return self + -other

    def __rsub__(self, other: Real | float) -> DoubleDouble:
        return -self + other

    def __mul__(self, other: Real | float) -> DoubleDouble:
        if not isinstance(other, DoubleDouble):
            product, error = two_product(self.hi, other)
            return DoubleDouble(*renormalise(product, error + self.lo * other))
        product, error = two_product(self.hi, other.hi)
        cross = self.hi * other.lo + self.lo * other.hi
        return DoubleDouble(*renormalise(product, error + cross))

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Real | float) -> DoubleDouble:
        other = extend(other)
        first = self.hi / other.hi
        rest = self - other * first
        return DoubleDouble(*renormalise(first, rest.hi / other.hi))

    def __rtruediv__(self, other: Real | float) -> DoubleDouble:
        return extend(other) / self

    def scaled(self, power_of_two: Any) -> DoubleDouble:
        return DoubleDouble(self.hi * power_of_two, self.lo * power_of_two)

    def sqrt(self) -> DoubleDouble:
        root = np.sqrt(self.hi)
        square, error = two_product(root, root)
        rest = ((self.hi - square) - error) + self.lo
        return DoubleDouble(*renormalise(root, rest / np.where(root > 0, 2 * root, 1.0)))

    def sum(self, axis: int = 0) -> DoubleDouble:
        """Pairwise, so that the error grows with the logarithm of the length."""
        if self.ndim == 1 and len(self) < 100 and abs(self.hi).sum() < np.inf:
            words = self.hi.tolist() + self.lo.tolist()
            total = fsum(words)
            return DoubleDouble(total, fsum([*words, -total]))
        terms = DoubleDouble(np.moveaxis(self.hi, axis, 0), np.moveaxis(self.lo, axis, 0)).copy()
        count = len(terms)
        while count > 1:
            half = count // 2
            terms[:half] = terms[:half] + terms[count - half : count]
            count -= half
        return terms[0] if count else DoubleDouble(np.zeros(terms.shape[1:]))

    def dot(self, other: Real) -> DoubleDouble:
        """The matrix product. With a vector, each term keeps its own 32 digits; between two
        matrices, digits count against the largest entries of the row and of the column."""
        other = extend(other)
        if other.ndim == 1:
            return (self * other).sum(-1)
        if self.ndim == 1:
            return (other.T * self).sum(-1)
        if len(other) == 1:
            return self * other
        return cross_products(self, other.T)


# Code that takes a Real runs unchanged in either precision.
type Real = Array | DoubleDouble


def extend(values: Real | float) -> DoubleDouble:
    return values if isinstance(values, DoubleDouble) else DoubleDouble(values)


def rounded(values: Real) -> Array:
    """The nearest float64."""
    return values.hi if type(values) is DoubleDouble else values


def words(values: Real) -> tuple[Array, Array]:
    """The high and the low words, as kernels take them. In float64 the low ones have no length."""
    if type(values) is DoubleDouble:
        return np.ascontiguousarray(values.hi), np.ascontiguousarray(values.lo)
    return np.ascontiguousarray(values), np.empty((*values.shape[:-1], 0))


def optional(values: Array | None) -> Array:
    """A vector as kernels take it, which is empty if there is none."""
    return _NOTHING if values is None else np.ascontiguousarray(values, np.float64)


def dot(left: Real, right: Real) -> Real:
    """The matrix product, in extended precision if either operand is."""
    return extend(left).dot(right) if type(right) is DoubleDouble else left.dot(right)


def zeros_like(example: Real, shape: int | tuple[int, ...]) -> Real:
    zeros = np.zeros(shape)
    return DoubleDouble(zeros) if isinstance(example, DoubleDouble) else zeros


def concatenate(parts: Sequence[Real], axis: int = 0) -> Real:
    hi = np.concatenate([rounded(part) for part in parts], axis)
    if not any(isinstance(part, DoubleDouble) for part in parts):
        return hi
    return DoubleDouble(hi, np.concatenate([extend(part).lo for part in parts], axis))


def cumulative(values: Real) -> Real:
    """Running sums along the last axis. No term affects the sums before it."""
    if not isinstance(values, DoubleDouble):
        return values.cumsum(-1)
    totals = values.hi.cumsum(-1)
    errors = values.lo.copy()
    errors[..., 1:] += two_sum(totals[..., :-1], values.hi[..., 1:])[1]
    return DoubleDouble(*two_sum(totals, errors.cumsum(-1)))


def power_of_two_above(magnitude: Array) -> Array:
    """The least power of two above each magnitude; 1 for zero."""
    return np.ldexp(1.0, np.clip(np.frexp(magnitude)[1], -1020, 1023))


def slices(rows: DoubleDouble) -> Array:
    """Four arrays that add up to `rows`. The first three lie on ever finer grids, fixed for each
    row, and have 20 bits, so that their sums and products are exact."""
    hi = rows.hi
    largest = np.maximum(hi.max(-1, initial=0.0), -hi.min(-1, initial=0.0))[..., None]
    anchor = power_of_two_above(largest) * (1.5 * 2.0 ** (52 - _SLICE_BITS))
    parts = np.empty((4, *hi.shape))
    rest = hi
    for depth, part in enumerate(parts[:3]):
        # Adding the anchor rounds to the grid; the low word first matters on the third grid.
        np.add(rest + rows.lo if depth == 2 else rest, anchor, out=part)
        part -= anchor
        rest = np.subtract(rest, part, out=parts[3])
        anchor = anchor * 2.0**-_SLICE_BITS
    parts[3] += rows.lo
    return parts


def cross_products(left: DoubleDouble, right: DoubleDouble) -> DoubleDouble:
    """left @ right.T, which takes about half the work when `right` is `left`."""
    length = left.shape[1]
    if length > _EXACT_TERMS:
        middle = -(-length // (2 * _EXACT_TERMS)) * _EXACT_TERMS
        lefts = [left[:, :middle], left[:, middle:]]
        rights = lefts if right is left else [right[:, :middle], right[:, middle:]]
        return cross_products(lefts[0], rights[0]) + cross_products(lefts[1], rights[1])
    # The products of slices are summed by order of magnitude. Only the third order is rounded.
    a0, a1, a2, a3 = slices(left)
    if right is left:
        tail = a2 + a3
        leading = a0 @ a0.T
        first = _plus_transpose(a0 @ a1.T)
        second = _plus_transpose(a0 @ a2.T) + a1 @ a1.T
        third = _plus_transpose(a0 @ a3.T + a1 @ tail.T) + tail @ tail.T
    else:
        b0, b1, b2, b3 = (part.T for part in slices(right))
        tail = b2 + b3
        leading = a0 @ b0
        first = a0 @ b1 + a1 @ b0
        second = a0 @ b2 + a1 @ b1 + a2 @ b0
        third = a0 @ b3 + a1 @ tail + a2 @ (b1 + tail) + a3 @ right.hi.T
    return DoubleDouble(*two_sum(leading, first)) + DoubleDouble(*two_sum(second, third))


def _plus_transpose(matrix: Array) -> Array:
    return matrix + matrix.T
