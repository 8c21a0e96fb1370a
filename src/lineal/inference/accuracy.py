"""How far predictions fall from the truth."""

from dataclasses import dataclass
from math import hypot, nan, sqrt

import numpy as np

from lineal.numerics.double_double import Array


@dataclass(slots=True)
class ErrorSums:
    """Mergeable sums over rows."""

    n: int = 0
    error_norm: float = 0.0
    absolute_error: float = 0.0
    mean: float = 0.0  # of the truth
    spread_norm: float = 0.0  # of the truth about that mean

    @classmethod
    def of(cls, truth: Array, predicted: Array | float, counts: Array | None = None) -> ErrorSums:
        """`counts` says how often each row stands, and is positive."""
        if not len(truth):
            return cls()
        values = truth - predicted
        if counts is not None:
            roots = np.sqrt(counts)
            mean = float(truth[0] + np.average(truth - truth[0], weights=counts))
            spread_norm = _norm(roots * (truth - mean))
            absolute = float(np.abs(values) @ counts)
            return cls(int(counts.sum()), _norm(roots * values), absolute, mean, spread_norm)
        error_norm = _norm(values)
        absolute = float(np.abs(values, out=values).sum())
        drift = np.subtract(truth, truth[0], out=values).mean()
        values -= drift
        return cls(
            n=len(truth),
            error_norm=error_norm,
            absolute_error=absolute,
            mean=float(truth[0] + drift),
            spread_norm=_norm(values),
        )

    def __add__(self, other: ErrorSums) -> ErrorSums:
        if not self.n or not other.n:
            return self if self.n else other
        n = self.n + other.n
        gap = other.mean - self.mean
        return ErrorSums(
            n=n,
            error_norm=hypot(self.error_norm, other.error_norm),
            absolute_error=self.absolute_error + other.absolute_error,
            mean=self.mean + gap * other.n / n,
            spread_norm=hypot(
                self.spread_norm, other.spread_norm, gap * sqrt(self.n * other.n / n)
            ),
        )

    def scores(self) -> dict[str, float]:
        """R² is against the mean of these same rows."""
        unexplained = self.error_norm / self.spread_norm if self.spread_norm else nan
        n = self.n or nan
        return {
            "n": self.n,
            "rmse": self.error_norm / sqrt(n),
            "mae": self.absolute_error / n,
            "r2": 1 - unexplained * unexplained,
        }


def _norm(values: Array) -> float:
    if 1e-200 < (square := np.einsum("i,i", values, values)) < 1e300:
        return sqrt(square)
    largest = float(np.abs(values).max()) or 1.0
    return largest * sqrt(np.square(values / largest).sum())
