"""The correction that turns a predicted logarithm into a mean.

It is Duan's (1983) smearing factor, the mean of exp(residual). One mistyped row could own that
mean, so residuals are first capped, above only, at the larger of their median plus four robust σ
and their k-th largest, with k = max(3, n/1000). The first bound alone would ruin a response that is
mostly zero. Residuals are in natural logarithms here, so nothing depends on any unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import ndtri

from lineal.numerics.double_double import Array
lazy from lineal.numerics.groups import compact
lazy from lineal.solvers.losses import MAD_TO_SIGMA

_BINS_PER_NAT = 1 << 13
_FARTHEST = 1500  # beyond the logarithm of any ratio of two floats
_BINS = 2 * _FARTHEST * _BINS_PER_NAT + 1
_SET_ASIDE = 8  # robust σ
_KEPT_POINTS = 100  # for the bulk of a sketch, and as many for its upper tail


@dataclass(slots=True)
class Histogram:
    """Residuals by group, in bins so fine that each stands for its mean. It merges exactly, so the
    order and the split of the rows change nothing."""

    keys: Array  # group × _BINS + bin, ascending
    counts: Array
    sums: Array

    @classmethod
    def of(
        cls, residuals: Array, groups: Array | None = None, counts: Array | None = None
    ) -> Histogram:
        residuals = residuals.clip(-_FARTHEST, _FARTHEST)
        keys = ((residuals + _FARTHEST) * _BINS_PER_NAT).astype(np.int64)
        sums = residuals if counts is None else residuals * counts
        return cls._collected(keys if groups is None else keys + groups * _BINS, counts, sums)

    @classmethod
    def _collected(cls, keys: Array, counts: Array | None, sums: Array) -> Histogram:
        least = keys.min() if len(keys) else 0
        present, codes = compact(keys - least, int(keys.max(initial=least) - least) + 1)
        return cls(
            keys=present + least,
            counts=np.bincount(codes, counts, len(present)),
            sums=np.bincount(codes, sums, len(present)),
        )

    def __add__(self, other: Histogram) -> Histogram:
        return self._collected(
            np.append(self.keys, other.keys),
            np.append(self.counts, other.counts),
            np.append(self.sums, other.sums),
        )

    def corrections(self, count: int) -> tuple[Array, Array]:
        """For each of `count` groups, the logarithm of the factor and its standard error."""
        logs = np.zeros((2, count))
        if len(self.keys):
            present, groups = compact(self.keys // _BINS, count)
            logs[:, present] = _corrections(self.sums / self.counts, self.counts, groups)
        return logs[0], logs[1]

    def sketch(self) -> Sketch:
        return Sketch(self.sums / self.counts, self.counts.astype(np.float64))


@dataclass(slots=True)
class Sketch:
    """Ascending residuals, each standing for some rows. A model keeps one for its updates."""

    values: Array
    counts: Array

    @classmethod
    def pooled(cls, sketches: Sequence[Sketch]) -> Sketch:
        values = np.concatenate([sketch.values for sketch in sketches])
        counts = np.concatenate([sketch.counts for sketch in sketches])
        order = np.argsort(values, kind="stable")
        return cls(values[order], counts[order])

    @classmethod
    def normal(cls, mean: float, spread: float, n: float) -> Sketch:
        deviates = ndtri((np.arange(_KEPT_POINTS) + 0.5) / _KEPT_POINTS)
        return cls(
            mean + spread * deviates / deviates.std(), np.full(_KEPT_POINTS, n / _KEPT_POINTS)
        )

    def plus(self, other: Sketch) -> Sketch:
        """Of the sum of one of these residuals and an independent one of the other's."""
        values = np.add.outer(self.values, other.values).ravel()
        counts = np.outer(self.counts, other.counts / other.counts.sum()).ravel()
        return Sketch.pooled([Sketch(values, counts)])

    def correction(self, resistant: bool = False) -> tuple[float, float]:
        """The logarithm of the factor, and its standard error."""
        groups = np.zeros(len(self.values), np.intp)
        logs = _corrections(self.values, self.counts, groups, resistant)
        return float(logs[0, 0]), float(logs[1, 0])

    def shortened(self) -> Sketch:
        """With neighbours joined so as to keep Σ exp. The largest residuals stay apart."""
        if len(self.values) <= 2 * _KEPT_POINTS:
            return self
        n = self.counts.sum()
        edges = np.append(np.linspace(0, n, _KEPT_POINTS), np.geomspace(1, n, _KEPT_POINTS))
        above = n - self.counts.cumsum() + self.counts / 2
        starts = np.flatnonzero(np.diff(np.searchsorted(np.sort(edges), above), prepend=-1))
        counts = np.add.reduceat(self.counts, starts)
        totals = np.logaddexp.reduceat(self.values + np.log(self.counts), starts)
        return Sketch(totals - np.log(counts), counts)


def _corrections(values: Array, counts: Array, groups: Array, resistant: bool = False) -> Array:
    """`values` ascend within `groups`, which ascend from 0. The second row has the errors."""
    n = np.bincount(groups, counts).round()
    before = n.cumsum() - n

    def ranked(values: Array, counts: Array, ranks: Array) -> Array:
        at = np.searchsorted(counts.cumsum(), before + ranks - 0.5)
        return values[np.minimum(at, len(values) - 1)]

    def medians(values: Array, counts: Array) -> Array:
        lower = ranked(values, counts, np.ceil(n / 2))
        return (lower + ranked(values, counts, np.floor(n / 2 + 1))) / 2

    middle = medians(values, counts)
    deviations = np.abs(values - middle[groups])
    order = np.lexsort([deviations, groups])
    sigma = medians(deviations[order], counts[order]) / MAD_TO_SIGMA
    k = np.maximum(3, n // 1000)
    largest = ranked(values, counts, np.maximum(n - k + 1, 1))
    if resistant:  # what a robust fit has set aside must not come back through the mean
        largest = np.where(largest > middle + _SET_ASIDE * sigma, middle, largest)
    cap = np.maximum(middle + 4 * sigma, largest)
    capped = np.minimum(values, cap[groups])
    top = capped[np.flatnonzero(np.diff(groups, append=-1))]
    ratios = np.exp(capped - top[groups])
    mean = np.bincount(groups, counts * ratios) / n
    # The fit's own error counts that of the residuals' mean already.
    centred = np.maximum(capped, (2 * middle - cap)[groups]) - middle[groups]
    influence = ratios / mean[groups] - 1
    influence -= centred - (np.bincount(groups, counts * centred) / n)[groups]
    return np.array([top + np.log(mean), np.sqrt(np.bincount(groups, counts * influence**2)) / n])
