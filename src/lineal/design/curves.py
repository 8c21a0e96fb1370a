"""The basis of a smooth curve: B-splines on knots that follow a column's values."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from lineal.design.function import State
from lineal.kernels.splines import spline_rows
from lineal.numerics.double_double import Array

_QUANTILES = 129  # at least, among which knots are chosen
_OVERHANG = 0.15  # of their range
_TAIL = 200  # one row in so many may be wild at either end, or 2 rows


@lru_cache(256)
def telling_ranks(count: int, knots: int = 0) -> Array:
    """Those that a curve is learned from: both tails closely, and then an even grid."""
    if not count:
        return np.empty(0, np.int64)
    tail = np.geomspace(1, max(2, count // _TAIL) + 1, 8).round().clip(1, count) - 1
    even = np.linspace(0, count - 1, max(_QUANTILES, 2 * knots + 1)).round()
    return np.concatenate([tail, count - 1 - tail, even]).astype(np.int64)


def tame_range(ranked: Array, reach: float) -> tuple[float, float]:
    """From the values at `telling_ranks`. A value is wild if it lies beyond all but a tail of the
    others by `reach` times their range."""
    low = ranked[:8]
    high = ranked[8:16]
    width = high[-1] - low[-1]
    if not width > 0:
        return float(low[0]), float(high[0])
    least = low[low >= low[-1] - reach * width][0]
    return float(least), float(high[high <= high[-1] + reach * width][0])


@dataclass(frozen=True, slots=True)
class Curve:
    degree: int
    median: float  # where a gap stands, if the training rows had none
    knots: Array
    shares: Array  # each function's mean over the training rows. Gaps may have one more, the last

    @classmethod
    def learned(
        cls, ranked: Array, gaps: float, count: int, degree: int, overhang: bool = False
    ) -> Curve:
        """`gaps` is their share of the rows. Knots are evenly spaced among distinct quantiles, so
        ties waste none. An `overhang` lets a curve's line run a little way beyond the values."""
        grid = ranked[16:].clip(*tame_range(ranked, reach=1.0)) if len(ranked) else np.zeros(1)
        distinct = np.unique(grid)
        if len(distinct) < 2:
            distinct = np.append(distinct, distinct[0] + max(abs(distinct[0]), 1.0))
        if len(distinct) <= count:
            knots = distinct
        else:
            knots = distinct[np.linspace(0, len(distinct) - 1, count).round().astype(np.intp)]
        # With a knot at every value, straight pieces can already give each its own level.
        degree = degree if len(distinct) > count > 2 else 1
        if overhang and degree == 2:
            beyond = _OVERHANG * (knots[-1] - knots[0])
            knots = np.concatenate([knots[:1] - beyond, knots, knots[-1:] + beyond])
        curve = cls(degree, float(grid[len(grid) // 2]), knots, np.empty(len(knots) + degree - 1))
        shares = curve.matrix(grid).mean(0)
        return replace(curve, shares=np.append(shares * (1 - gaps), gaps) if gaps else shares)

    @classmethod
    def of(cls, state: State) -> Curve:
        numbers = np.array(state[3:])
        return cls(int(state[0]), state[1], numbers[: int(state[2])], numbers[int(state[2]) :])

    @property
    def state(self) -> State:
        head = [float(self.degree), self.median, float(len(self.knots))]
        return head + self.knots.tolist() + self.shares.tolist()

    @property
    def splines(self) -> int:
        return len(self.knots) + self.degree - 1

    @property
    def size(self) -> int:
        return len(self.shares)

    @property
    def has_gaps(self) -> bool:
        return self.size > self.splines

    def rows(self, x: Array) -> tuple[Array, Array]:
        """Codes and values, as `spline_rows` lays them out."""
        codes = np.empty((self.degree + 1, len(x)), np.int64)
        values = np.empty(codes.shape)
        fill = np.nan if self.has_gaps else self.median
        spline_rows(np.ascontiguousarray(x, np.float64), self.knots, fill, codes, values)
        return codes, values

    def matrix(self, x: Array) -> Array:
        codes, values = self.rows(x)
        matrix = np.zeros((len(x), self.size))
        matrix[np.arange(len(x)), codes * len(codes) + np.arange(len(codes))[:, None]] = values
        return matrix
