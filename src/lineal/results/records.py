"""What a fit keeps beside its solution. All of it is plain data, and is saved."""

from __future__ import annotations  # or the dataclass would load what its fields name

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

import numpy as np

from lineal.errors import TooFewRows
from lineal.language import sentences, tr
from lineal.numerics.double_double import Array
from lineal.solvers.solution import Solution, unshifted_root
lazy from lineal.design.splits import HoldoutSplit

_KEPT_SIZES = 2000
_EXACT = 1e-12  # a cross-validated error that is only rounding
NOTABLE_GAIN = 0.005  # in that error, from a tenth of the penalty
NO_VARIANCE = 1e-12  # a sandwich's variance is rounding noise below this share of the classical one


@dataclass(frozen=True, slots=True)
class Strength:
    """Of a penalty."""

    ridge: float = 0.0
    lasso: float = 0.0
    standardize: bool = True
    components: int | None = None  # that pcr or pls keeps

    def for_share(self, share: float) -> Strength:
        """For a share of the rows, since a ridge penalty is set against a sum over them."""
        return replace(self, ridge=self.ridge * share)


@dataclass(frozen=True, slots=True)
class Tuning:
    """Each candidate's mean squared error over the folds, in units of `scale`²."""

    lassos: Array
    ridges: Array
    errors: Array
    se: Array
    scale: float
    chosen: int
    folds: int
    counts: Array | None = None  # of components or of columns, where those are what varies

    @property
    def is_falling_at_edge(self) -> bool:
        """Whether the least error is at the end of a path of penalties, and a still smaller penalty
        promises to lower it."""
        best = int(np.argmin(self.errors))
        has_successor = best + 1 < len(self.errors) and self.lassos[best + 1] <= self.lassos[best]
        if self.counts is not None or has_successor or not best or not self.errors[best] > _EXACT:
            return False
        penalties = self.lassos if self.lassos[best] < self.lassos[best - 1] else self.ridges
        decades = np.log10(penalties[best - 1] / penalties[best])
        return bool(self.errors[best - 1] / self.errors[best] - 1 > NOTABLE_GAIN * decades)

    def strength(self, standardize: bool) -> Strength:
        if self.counts is not None:
            return Strength(standardize=standardize, components=int(self.counts[self.chosen]))
        ridge = float(self.ridges[self.chosen])
        return Strength(ridge, float(self.lassos[self.chosen]), standardize)


@dataclass(frozen=True, slots=True)
class Holdout:
    """n, RMSE, MAE and R² for each. The baseline predicts the training mean on the test rows."""

    train: dict[str, int | float]
    test: dict[str, int | float]
    baseline: dict[str, int | float]
    unscored: int  # test rows with no prediction
    split: HoldoutSplit


@dataclass(frozen=True, slots=True)
class Robust:
    scale: float  # of the residuals; 0 if most are zero
    outliers: int  # rows beyond three scales
    r2: float | None = None  # by the fit's own loss


@dataclass(frozen=True, slots=True)
class Overlaps:
    """How the clusters' adjusted scores would covary if the rows' errors were independent and
    equal. For clusters i and j that is sharedᵢᵀ·diag(signs)·sharedⱼ, plus ownᵢ if i is j."""

    own: Array  # clusters × whitened columns × whitened columns
    shared: Array  # clusters × signs × whitened columns
    signs: Array


@dataclass(frozen=True, slots=True)
class Errors:
    """The slopes' covariance is scale²·root·meat·rootᵀ, with the solution's root."""

    meat: Array
    scale: float
    se: Array
    df: float
    clusters: list[int] = field(default_factory=list)  # how many there are in each way
    lags: int | None = None
    undefined: dict[str, list[int]] = field(default_factory=dict)  # columns, by the cause
    df_each: Array | None = None  # of each coefficient's t, where they differ
    overlaps: Overlaps | None = (
        None  # which give those of any combination, if they are not too many
    )

    @classmethod
    def of(cls, solution: Solution, meat: Array, scale: float, df: float, **facts: Any) -> Errors:
        root = unshifted_root(solution)
        sizes = np.abs(root).max(1)
        root /= sizes[:, None]  # NaN for an aliased term
        se = scale * sizes * np.sqrt(np.einsum("ij,ij->i", root @ meat, root))
        return cls(meat=meat, scale=float(scale), se=se, df=float(df), **facts)

    def without_directions(
        self, solution: Solution, projection: Array | None, cause: str
    ) -> Errors:
        """With no error for the coefficients that have a part in these whitened directions."""
        if projection is None or not projection.any():
            return self
        part, whole = (self.of(solution, m, 1, 1).se for m in (projection, np.eye(len(projection))))
        return self.without(part > 1e-6 * whole, cause)

    def without(self, columns: Array, cause: str) -> Errors:
        """With no error for these columns."""
        if not columns.any():
            return self
        undefined = self.undefined | {cause: np.flatnonzero(columns).tolist()}
        return replace(self, se=np.where(columns, np.nan, self.se), undefined=undefined)


@dataclass(frozen=True, slots=True)
class Spread:
    """The logarithm of the errors' size, as a plane over the fit's own columns."""

    slopes: Array  # about the origin of the fit's predictor
    low: float  # it is kept within the range that was seen
    high: float


@dataclass(frozen=True, slots=True)
class Calibration:
    """The distances of new residuals from `centre`, as evenly spaced order statistics."""

    count: int
    centre: float
    sizes: Array
    spread: Spread | None = None  # what each distance is in units of

    @classmethod
    def of(cls, residuals: Array, centre: float) -> Calibration:
        count = len(residuals)
        kept = min(count, _KEPT_SIZES)
        ranks = -(-np.arange(1, kept + 1) * count // max(kept, 1))
        return cls(count, centre, np.sort(np.abs(residuals - centre))[ranks - 1])

    @classmethod
    def pooled(cls, parts: Sequence[Calibration], rows: Sequence[int]) -> Calibration:
        """Of several sets of rows together, each counting by how many they are."""
        known = [(part, n) for part, n in zip(parts, rows, strict=True) if part.count]
        if not known:
            return parts[0]
        total = sum(n for _, n in known)
        count = min(part.count * total // n for part, n in known)
        sizes = np.concatenate([part.sizes for part, _ in known])
        shares = np.concatenate([np.full(len(p.sizes), n / len(p.sizes)) for p, n in known])
        order = np.argsort(sizes)
        kept = min(count, _KEPT_SIZES)
        wanted = (np.arange(1, kept + 1) - 1e-6) * total / kept
        return cls(count, 0.0, sizes[order[np.searchsorted(shares[order].cumsum(), wanted)]])

    def half_width(self, level: float) -> float:
        rank = ceil(level * (self.count + 1) - 1e-9)
        if rank > self.count:
            lack = tr(
                "An interval at {level:g} for this fit needs {needed:,} out-of-fold residuals, and "
                "there are {count:,}.",
                level=level,
                needed=ceil(level / (1 - level) - 1e-9),
                count=self.count,
            )
            advice = tr("Ask for a lower level.") if self.count else ""
            raise TooFewRows(sentences(lack, advice))
        return float(self.sizes[max(rank - 1, 0) * len(self.sizes) // self.count])


@dataclass(frozen=True, slots=True)
class Appraisal:
    """n, RMSE, MAE and R² over folds, each of which made its own choice of terms."""

    automatic: dict[str, int | float]
    plain: dict[str, int | float] | None  # of least squares on the formula as it was given
    folds: int


@dataclass(frozen=True, slots=True)
class Choice:
    """How the terms came to be chosen."""

    left_out: list[str]  # columns, or the terms of a subset search
    rows: int  # that the choice was made on
    exhaustive: bool = False  # whether no other subset can be better
    leaks: list[str] = field(default_factory=list)  # columns that all but give the response away
    appraisal: Deferred[Appraisal | None] | None = None


class Deferred[Value]:
    """A value that costs more than the fit, and so waits until it is asked for or pickled."""

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute: Callable[[], Value] | None = compute
        self._lock = threading.Lock()

    @classmethod
    def of(cls, value: Value) -> Deferred[Value]:
        return cls(lambda: value)

    def __call__(self) -> Value:
        with self._lock:
            if self._compute is not None:
                self._value = self._compute()
                self._compute = None  # which frees the rows that it held
            return self._value

    def item[Item](self: Deferred[list[Item]], index: int) -> Deferred[Item]:
        return Deferred(lambda: self()[index])

    def __reduce__(self) -> Any:
        return Deferred.of, (self(),)
