"""Sums within groups of rows."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add

import numpy as np

from lineal.kernels.codes import add_row_numbers, hash_codes, rank_codes
from lineal.kernels.levels import add_level_sums, add_pairs
from lineal.numerics.double_double import Array, DoubleDouble, Real, optional, slices

_RUN = 256  # additions in a row; equal terms round the same way, so long runs drift


def indexes(codes: Array) -> Array:
    """As kernels take them."""
    return np.ascontiguousarray(codes, np.int64)


def group_sums(codes: Array, count: int, columns: Real) -> Real:
    """Sum each of `columns` (one to a row of the array) over each code: count × columns."""
    return summed(lambda part: _striped_sums(codes, count, part), columns)


def summed(total: Callable[[Array], Array], terms: Real) -> Real:
    """`total` adds up terms along their last axis. In extended precision it is given short slices
    of them, whose sums are exact."""
    if not isinstance(terms, DoubleDouble):
        return total(terms)
    least, *others = map(total, slices(terms)[::-1])
    return reduce(add, others, DoubleDouble(least))


def sums_by_each(groupings: Sequence[tuple[Array, int]], columns: Real) -> Real:
    """`group_sums` for several codes and their counts, one below another."""
    return summed(lambda part: np.vstack([_striped_sums(*g, part) for g in groupings]), columns)


def pair_sums(keys: Array, count: int, values: Array | None, weights: Real | None) -> Real:
    """The upper triangle of the Gram matrix of `count` columns, of which each row fills those in
    its column of `keys`, ascending, with its `values` or with ones."""
    # Each run ends with a pass over the table. Only equal terms drift, so others may run longer.
    run = max(_RUN, (4 if values is None else 32) * count**2 // len(keys) ** 2)
    given = np.empty((0, 0)) if values is None else values

    def total(part: Array) -> Array:
        sums = np.zeros((count, count))
        add_pairs(keys, given, part, run, sums)
        return sums

    return summed(total, optional(None) if weights is None else weights)


def _striped_sums(codes: Array, count: int, columns: Array) -> Array:
    stripes = max(1, len(codes) // max(_RUN, 4 * count))
    if stripes == 1:
        return level_sums(codes, count, [columns.T])
    striped = codes + np.arange(len(codes)) * stripes // len(codes) * count
    sums = level_sums(striped, count * stripes, [columns.T])
    return np.ascontiguousarray(sums.reshape(stripes, -1).T).sum(1).reshape(count, -1)


def level_sums(
    codes: Array, count: int, parts: Sequence[Array], weights: Array | None = None
) -> Array:
    """Plain weighted sums of the columns of some vectors and matrices: count × columns."""
    width = sum(part.shape[1] if part.ndim == 2 else 1 for part in parts)
    sums = np.zeros((count, width))
    add_level_sums(parts, np.zeros(width), indexes(codes), optional(weights), sums)
    return sums


def compact(values: Array, count: int, least: int = 0) -> tuple[Array, Array]:
    """Those of `count` integers from `least` on that occur, ascending, and each row's index among
    them."""
    if count > 4 * len(values) + 1024:
        return unique(values)
    present = np.empty(count, np.int64)
    codes = np.empty(len(values), np.int64)
    found = rank_codes(indexes(values), least, present, codes)
    return present[:found] + least, codes


def unique(values: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, but it sorts only one of each number."""
    if values.itemsize > 8:
        return np.unique(values, return_inverse=True)
    first, codes = in_order_of_appearance(values.view(f"i{values.itemsize}"))
    levels, ranks = np.unique(values[first], return_inverse=True)
    return levels, ranks.take(codes)


def in_order_of_appearance(keys: Array) -> tuple[Array, Array]:
    """The row in which each distinct integer first occurs, and each row's index among those."""
    first = np.empty(len(keys), np.int64)
    codes = np.empty(len(keys), np.int64)
    return first[: hash_codes(indexes(keys), first, codes)], codes


def first_rows(codes: Array, count: int) -> Array:
    """Where each code first occurs."""
    first = np.full(count, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def singletons(codes: Array, sizes: Sequence[Array]) -> tuple[int, list[Array]]:
    """Remove each row that is alone in a level of some factor, until none is. Returns how many
    went, and for each factor the levels that were emptied. `codes` has a row for each factor, and
    `sizes` the number of rows in each of its levels."""
    sizes = [each.astype(np.int64) for each in sizes]
    lone = [np.flatnonzero(each == 1) for each in sizes]
    if not any(map(len, lone)):
        return 0, [each == 0 for each in sizes]
    # Once a level has one row left, the sum of its rows' numbers is that row's.
    totals = [np.zeros(len(each), np.int64) for each in sizes]
    for total, each in zip(totals, codes, strict=True):
        add_row_numbers(each, total)
    removed = 0
    while any(map(len, lone)):
        rows = np.unique(np.concatenate([t[at] for t, at in zip(totals, lone, strict=True)]))
        removed += len(rows)
        for k, levels in enumerate(codes[:, rows]):
            np.subtract.at(sizes[k], levels, 1)
            np.subtract.at(totals[k], levels, rows)
            lone[k] = levels[sizes[k][levels] == 1]
    return removed, [each == 0 for each in sizes]


def members_of(codes: Array, count: int) -> list[Array]:
    """The rows of each code, ascending. A negative code is nobody's."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(count)))[1:]
