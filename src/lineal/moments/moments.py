"""The moments themselves, and how they merge."""

from dataclasses import dataclass

import numpy as np

from lineal.moments.crosstab import CrossTab
from lineal.numerics.double_double import Array, DoubleDouble, Real, rounded

SAFE_SQUARES = 1e-140, 1e140  # float64 moments beyond these may have lost something


@dataclass(slots=True)
class Scaling:
    """Coordinates for the columns [1 X y]: each becomes (column − shift) × unit.

    The shift is a typical value, which keeps offsets such as timestamps from costing digits.
    """

    shift: Array
    unit: Array | None = None  # powers of two; the extended pass sets them against overflow
    growth: Array | float = 1.0  # rounding errors in a column's sums, in units of the last place
    derived: Array | None = None  # the columns that were computed, and so rounded


@dataclass(slots=True)
class Removed:
    """What absorbed factors took out of the columns, as norms in the data's units."""

    rank: int  # their rank, but for the intercept
    between: Array  # about each column's mean
    whole: Array  # about zero: what the rounding in the rest is in proportion to
    rounding: Array | None = None  # what each value's own rounding was in proportion to
    slack: Array | None = None  # how much of the factors may still be in each column


@dataclass(slots=True)
class Moments:
    """Only moments in the same scaling merge. Those of wide data are not `complete`: their `gram`
    has only two rows, the sums and the squares."""

    gram: Real
    n: int
    low: Array  # each column's range, in the data's units
    high: Array
    scaling: Scaling
    responses: int = 1
    log_weight: float = 0.0  # Σ log w, for the likelihood
    cells: CrossTab | None = None  # the factors' part, until they are coded
    uncoded: Moments | None = None  # as they were before that
    removed: Removed | None = None
    order: Array | None = None  # in which the columns claim a coefficient; see Coding.order

    def __add__(self, other: Moments) -> Moments:
        cells = self.cells or other.cells
        return Moments(
            gram=self.gram + other.gram,
            n=self.n + other.n,
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
            scaling=self.scaling,
            responses=self.responses,
            log_weight=self.log_weight + other.log_weight,
            cells=self.cells + other.cells if self.cells and other.cells else cells,
        )

    @property
    def extended(self) -> bool:
        return type(self.gram) is DoubleDouble

    @property
    def size(self) -> int:
        """The number of columns before the responses, the ones included."""
        return len(self.low) - self.responses

    @property
    def weight(self) -> float:
        return float(rounded(self.gram)[0, 0])

    @property
    def unit(self) -> Array:
        return np.ones(len(self.low)) if self.scaling.unit is None else self.scaling.unit

    @property
    def complete(self) -> bool:
        return len(self.gram) == len(self.low)

    @property
    def squares(self) -> Real:
        return self.gram.diagonal() if self.complete else self.gram[1]

    @property
    def finite(self) -> bool:
        finite = sum(rounded(self.squares).tolist()) < np.inf
        return finite and (not self.cells or bool(np.isfinite(rounded(self.cells.sums)).all()))

    @property
    def plainly_safe(self) -> bool:
        """Whether all the squares are in range, which leaves no constant column."""
        squares = rounded(self.squares).tolist()
        return SAFE_SQUARES[0] < min(squares) and sum(squares) < SAFE_SQUARES[1]

    @property
    def safe(self) -> bool:
        """Whether nothing has overflowed or underflowed. The range tells a constant column from
        one whose squares vanished."""
        if self.plainly_safe:
            return True
        squares = rounded(self.squares)
        constant = (squares == 0) & ((self.low == self.high) | np.isinf(self.low))
        in_range = (SAFE_SQUARES[0] < squares) & (squares < SAFE_SQUARES[1])
        return self.extended or bool((constant | in_range).all())

    @property
    def drift(self) -> Array:
        """Each column's mean less its shift."""
        return rounded(self.gram)[0] / self.weight / self.unit

    @property
    def means(self) -> Array:
        return self.scaling.shift + self.drift

    def spreads(self, centred: bool) -> Array:
        """Each column's standard deviation, or root mean square, in the scaling's units."""
        squares = rounded(self.squares)
        if centred:
            sums = self.gram[0]
            rest = rounded(self.squares - sums * sums / sums[0])
            noise = squares * (1e-28 if self.extended else 1e-13)
            squares = np.where((rest > noise) & (self.low < self.high), rest, 0.0)
        if self.removed:
            squares = squares + (self.removed.between * self.unit) ** 2
        return np.sqrt(squares / self.weight)
