"""A few rows of a small table that together move the fit more than chance allows.

In a small table no one residual need stand out, since the rows pull the fit towards themselves. So
every set of up to four rows is judged by what it does to the fit, much as by Cook and Weisberg's
(1980) distance for several cases. The largest is set against tables with the same columns and
simulated normal errors, which makes the test exact for any design.
"""

from itertools import combinations
from math import comb

import numpy as np

from lineal.numerics.double_double import Array

_FALSE_ALARMS = 0.024  # from the sets of all sizes together; half that in a table of over 50 rows
_FALSE_ALARMS_ALONE = 0.002  # from those of one size, as when four rows hide one another
_LARGEST_SET = 4
_MOST_SETS = 13_000
MOST_ROWS = 160  # whose pairs are no more than that
_BATCHES = (40, 60, 100, *[200] * 19)
# Cook's distance has the power 1, and a test for outliers 0. Between them both kinds are found.
_LEVERAGE_POWER = 0.4


def influential_set(basis: Array, residuals: Array) -> Array:
    """The indexes of its rows, or none. `basis` has orthonormal columns."""
    n, rank = basis.shape
    order = np.argsort(np.square(basis).sum(1).round(10), kind="stable")  # whatever the rows' own
    hat = basis[order] @ basis[order].T
    largest = min(_LARGEST_SET, (n - rank - 1) // 3)
    sizes = [_Sets(hat, k) for k in range(1, largest + 1) if comb(n, k) <= _MOST_SETS]
    sizes = [sets for sets in sizes if len(sets.rows)]
    observed = [sets.distances(residuals[order, None])[:, 0] for sets in sizes]
    maxima = np.array([distances.max() for distances in observed])
    if not sizes or (clearest := _beyond_chance(sizes, hat, maxima)) is None:
        return np.empty(0, np.intp)
    return order[sizes[clearest].rows[observed[clearest].argmax()]]


class _Sets:
    def __init__(self, hat: Array, size: int) -> None:
        rows = np.array(list(combinations(range(len(hat)), size)))
        leverages, axes = np.linalg.eigh(hat[rows[:, :, None], rows[:, None, :]])
        removable = leverages[:, -1] < 1 - 1e-6  # else the others cannot determine the fit
        leverages = leverages[removable].clip(0)
        self.rows = rows[removable]
        self.axes = (axes[removable] / np.sqrt(1 - leverages)[:, None]).mT.astype(np.float32)
        odds = (leverages / (1 - leverages)) ** _LEVERAGE_POWER
        self.sums = np.stack([odds, np.ones(odds.shape)], 1).astype(np.float32)

    def distances(self, residuals: Array) -> Array:
        """Of each set, for each column of residuals, over the squares that the others leave."""
        residuals = (residuals / np.linalg.norm(residuals, axis=0)).astype(np.float32)
        squares = np.square(self.axes @ residuals[self.rows])
        moved, removed = (self.sums @ squares).transpose(1, 0, 2)
        return moved / np.maximum(1 - removed, 1e-6)


def _beyond_chance(sizes: list[_Sets], hat: Array, observed: Array) -> int | None:
    """Which of the sizes shows it most clearly; None if chance would do as much."""
    rng = np.random.default_rng(0)
    limits = np.array([_FALSE_ALARMS / (1 + (len(hat) > 50)), *[_FALSE_ALARMS_ALONE] * len(sizes)])
    logs = np.log(observed)[:, None]
    for batch in _BATCHES:
        errors = rng.normal(size=(len(hat), batch))
        errors -= hat @ errors
        logs = np.hstack([logs, np.log([sets.distances(errors).max(0) for sets in sizes])])
        scores = (logs - logs[:, 1:].mean(1, keepdims=True)) / logs[:, 1:].std(1, keepdims=True)
        statistics = np.vstack([scores.sum(0), scores])
        exceeded = (statistics[:, 1:] >= statistics[:, :1]).sum(1)
        expected = limits * (logs.shape[1] - 1)
        doubt = 3 * np.sqrt(expected) + 1.5
        if (exceeded > expected + doubt).all() or (exceeded < expected - doubt / 1.5).any():
            break  # more draws would not change the verdict
    clearest = int(np.lexsort([-scores[:, 0], exceeded[1:]])[0])
    return clearest if (exceeded < expected).any() else None
