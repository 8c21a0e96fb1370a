"""Choosing each column's shift from a few rows, and judging how its sums will round."""

import numpy as np

from lineal.kernels.columns import column_table, read
from lineal.kernels.machine.signatures import Array, Out, Parts, Vector
from lineal.kernels.parts import parts_kernel

SAMPLE_ROWS = 24  # at least so many
# See Scaling.growth. These were set against exact results.
RANDOM_GROWTH = 8.0
DRIFT_GROWTH = 64.0
SMALL_ROWS = 256  # which are summed in one run


def run_growth(size: int) -> float:
    """For a few rows that are summed in one run."""
    return 3 + size / 10


@parts_kernel
def choose_shifts(
    parts: Parts, tied_weights: bool, shift: Out[Vector], growth: Out[Vector]
) -> bool:
    """For the columns [1, parts]. A shift is a median: a value that occurs, and no outlier. Sums of
    a few distinct fractions round the same way again and again, instead of at random, and so grow
    more. Returns whether any do."""
    table = column_table(parts, 0)
    step = max(parts[0, 1] // SAMPLE_ROWS, 1)
    sample = np.empty(-(-parts[0, 1] // step))
    drifting = tied_weights
    shift[0] = 0.0
    growth[0] = DRIFT_GROWTH if tied_weights else RANDOM_GROWTH
    for j in range(len(table)):
        table[j, 1] *= step
        read(table, j, 0, 0.0, sample)
        shift[j + 1], ties = _median_and_ties(sample)
        drifts = ties > 1 and (tied_weights or not _whole(sample))
        growth[j + 1] = DRIFT_GROWTH if drifts else RANDOM_GROWTH
        drifting |= drifts
    return drifting


def _median_and_ties(values: Array) -> tuple[float, int]:
    """The upper median, by counting, which takes no branches; and how many values are repeats."""
    median = np.nan
    taken = np.uint64(0)  # a bit for each rank, which equal values share
    ties = 0
    for value in values:
        below = within = 0
        for t in range(len(values)):
            below += values[t] < value
            within += values[t] <= value
        median = value if below <= len(values) // 2 < within else median
        rank = np.uint64(1) << np.uint64(below)
        ties += int(taken & rank > 0)
        taken |= rank
    return median, ties


def _whole(values: Array) -> bool:
    """Whether they are small whole numbers that vary, whose sums are exact."""
    low = high = values[0]
    whole = True
    for value in values:
        low = min(low, value)
        high = max(high, value)
        whole &= value == np.floor(value)
    return whole and 0 < high - low < 1e4
