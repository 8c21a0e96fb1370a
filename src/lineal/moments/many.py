"""The moments of many small sets of rows at once: groups, or windows.

Each set has its own shift, which is one of its rows, and keeps only the upper triangle.
"""

from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np

from lineal.design.rows import Tally
from lineal.kernels.many import add_groups, add_running_sums
from lineal.numerics.double_double import (
    Array,
    DoubleDouble,
    Real,
    cumulative,
    extend,
    optional,
    power_of_two_above,
    rounded,
    zeros_like,
)
from lineal.numerics.groups import first_rows, group_sums
from lineal.numerics.packed import triangle
from lineal.passes.threads import merge_pairwise
from lineal.tables.levels import Levels


@dataclass(slots=True)
class GroupMoments:
    """Arrays have a row for each group, over the columns [1 X y]."""

    levels: Levels
    n: Array
    shift: Array
    low: Array
    high: Array
    grams: Real
    tally: Tally

    @classmethod
    def of(
        cls, levels: Levels, codes: Array, columns: list[Real], weights: Array | None,
        tally: Tally, centred: bool, extended: bool,
    ) -> GroupMoments:  # fmt: skip
        count = len(levels)
        shift = np.zeros((count, len(columns) + 1))
        first = first_rows(codes, count)
        for j, column in enumerate(columns if centred else (), 1):
            shift[:, j] = rounded(column)[first]
        low = np.full(shift.shape, np.inf)
        high = -low
        grams: Real
        if not count:
            grams = np.empty((0, len(triangle(len(columns) + 1)[0])))
            grams = extend(grams) if extended else grams
        elif not extended:
            add_run = partial(_grams, codes, columns, weights, (shift, low, high))
            step = longest_run(count)
            runs = (slice(k, k + step) for k in range(0, len(codes), step))
            grams = merge_pairwise(map(add_run, runs), add)
        else:
            columns = [np.ones(len(codes)), *columns]
            for j, column in enumerate(columns):
                np.minimum.at(low[:, j], codes, np.asarray(rounded(column), np.float64))
                np.maximum.at(high[:, j], codes, np.asarray(rounded(column), np.float64))
            # Sums in extended precision are exact against the largest term, so each group is
            # scaled to about 1.
            unit = 1 / power_of_two_above(np.maximum(high - shift, shift - low))
            grams = _exact_grams(codes, columns, weights, shift, unit)
        n = np.bincount(codes, minlength=count)
        return cls(levels=levels, n=n, shift=shift, low=low, high=high, grams=grams, tally=tally)

    def __add__(self, other: GroupMoments) -> GroupMoments:
        levels, mine, theirs = self.levels.union(other.levels)
        n = np.zeros(len(levels), np.int64)
        shift = np.empty((len(levels), self.shift.shape[1]))
        low = np.full(shift.shape, np.inf)
        high = -low
        grams = zeros_like(self.grams, (len(levels), self.grams.shape[1]))
        n[theirs] = other.n
        shift[theirs] = other.shift
        low[theirs] = other.low
        high[theirs] = other.high
        grams[theirs] = other.grams
        # A group that is in both keeps this one's shift.
        shared = np.flatnonzero(n[mine])
        both = np.arange(len(levels))[mine][shared]
        exact = extend(shift[both]) if isinstance(grams, DoubleDouble) else shift[both]
        moved = _moved(grams[both], exact - self.shift[shared])
        n[mine] += self.n
        shift[mine] = self.shift
        low[mine] = np.minimum(low[mine], self.low)
        high[mine] = np.maximum(high[mine], self.high)
        grams[mine] = self.grams
        grams[both] += moved
        tally = self.tally + other.tally
        return GroupMoments(
            levels=levels, n=n, shift=shift, low=low, high=high, grams=grams, tally=tally
        )


def longest_run(groups: int) -> int:
    """Rows whose products are summed one after another. Longer runs would cost digits, and shorter
    ones time, since each has sums of its own for all the groups."""
    return max(4096, 64 * groups)


def _grams(
    codes: Array,
    columns: list[Real],
    weights: Array | None,
    ranges: tuple[Array, Array, Array],
    run: slice,
) -> Array:
    count, size = ranges[0].shape
    grams = np.zeros((count, size * (size + 1) // 2))
    parts = [rounded(column)[run] for column in columns]
    some = None if weights is None else weights[run]
    add_groups(parts, np.ascontiguousarray(codes[run]), optional(some), *ranges, grams)
    return grams


def _exact_grams(
    codes: Array, columns: list[Real], w: Array | None, shift: Array, unit: Array
) -> Real:
    rows, others, _ = triangle(len(columns))
    lifted = map(extend, columns)
    scaled = [(each - shift[:, j][codes]) * unit[:, j][codes] for j, each in enumerate(lifted)]
    weighted = scaled if w is None else [each * w for each in scaled]
    grams = zeros_like(scaled[0], (len(shift), len(rows)))
    for entry, (i, j) in enumerate(zip(rows, others, strict=True)):
        grams[:, entry] = group_sums(codes, len(shift), (weighted[i] * scaled[j])[None])[:, 0]
    return grams * (1 / unit[:, rows] / unit[:, others])


def _moved(grams: Real, offsets: Real) -> Real:
    """The moments of the columns plus `offsets`. The first packed entries are the sums."""
    rows, columns, _ = triangle(offsets.shape[1])
    sums = grams[:, : offsets.shape[1]] + offsets * grams[:, :1]
    return grams + offsets[:, rows] * sums[:, columns] + offsets[:, columns] * grams[:, rows]


def window_moments(
    before: Real | None, current: Real, weights: tuple[Array | None, Array | None], shift: Array,
    extended: bool,
) -> Real:  # fmt: skip
    """Packed entries × runs × rows, for the window that ends at each row of `current`.

    Rows are cut into runs as long as the window, so a window is the end of the run `before` and the
    start of the `current` one. Nothing is ever subtracted, so a row that has left leaves no trace.
    """

    def shifted(columns: Real, weights: Array | None) -> tuple[Any, Any]:
        plain = (extend(columns) if extended else rounded(columns)) - shift[..., None]
        return plain if weights is None else plain * weights, plain

    rows, columns, _ = triangle(len(shift))
    now = shifted(current, weights[1])
    then = None if before is None else shifted(before, weights[0])
    if not extended:
        sums = np.empty((len(rows), *current.shape[1:]))
        add_running_sums(*now, False, sums)
        if then is not None:
            add_running_sums(*then, True, sums)
        return sums
    grams = cumulative(now[0][rows] * now[1][columns])
    if then is not None:
        grams[..., :-1] += cumulative((then[0][rows] * then[1][columns])[..., :0:-1])[..., ::-1]
    return grams
