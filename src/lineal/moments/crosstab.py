"""The moments of factors, kept by level, so that levels can be discovered as the rows go by."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, compress
from typing import Any

import numpy as np

from lineal import limits
from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import (
    Array,
    DoubleDouble,
    Real,
    concatenate,
    extend,
    rounded,
    zeros_like,
)
lazy from lineal.numerics.groups import compact, group_sums, pair_sums, sums_by_each

_TABLED_KEYS = 1024
_MOST_TABLED = 4096
_MOST_KEYS = 2 * limits.FACTOR_LEVELS  # reference levels have keys but no columns


@dataclass(slots=True)
class CrossTab:
    keys: list[tuple[int, int, tuple[str, ...]]]  # one for each column that a slot has filled
    sums: Real  # keys × dense columns
    pairs: Array  # two indexes into `keys` in the halves of an integer
    products: Real  # for each pair

    @classmethod
    def of(cls, slots: Sequence[Any], dense: Real, root: Real | None) -> CrossTab:
        """`dense` has a row for each column and is already multiplied by `root`, √weight."""
        starts = np.cumsum([0, *(len(slot.keys) for slot in slots)])
        keys = [key for slot in slots for key in slot.keys]
        _check_size(keys)
        values = [_product(slot.values, root) for slot in slots]
        bare = all(slot.values is None for slot in slots)
        extended = type(dense) is DoubleDouble
        # One table serves all pairs, unless it would be larger than the work of taking each apart.
        tabled = len(slots) > 2 and len(keys) <= max(
            _TABLED_KEYS, min(50 * len(slots), _MOST_TABLED)
        )
        if tabled and not bare and not extended and len(dense) <= len(slots):
            table = _table(slots, starts, values, rounded(dense))
            return cls(
                keys,
                table[: len(keys), len(keys) :].copy(),
                *_filled_pairs(table[: len(keys), : len(keys)]),
            )
        sums = _sums(slots, values, dense, root)
        if tabled and bare:
            table = pair_sums(_keys_of(slots, starts, 0), len(keys), None, _product(root, root))
            pairs, products = _filled_pairs(table)
        elif tabled and not extended:
            pairs, products = _filled_pairs(_table(slots, starts, values, rounded(dense)[:0]))
        else:
            pairs, products = _pair_by_pair(slots, starts, values, dense)
        return cls(
            keys=keys, sums=sums, pairs=pairs, products=extend(products) if extended else products
        )

    @property
    def totals(self) -> dict[Any, float]:
        """The weighted sum of each column."""
        return dict(zip(self.keys, rounded(self.sums)[:, 0].tolist(), strict=True))

    @property
    def filled(self) -> dict[Any, float]:
        """`totals` of a part of the rows, which has the keys of the other parts too."""
        used = np.asarray(rounded(self.sums).any(1))
        return dict(compress(self.totals.items(), used))

    def __add__(self, other: CrossTab) -> CrossTab:
        if self.keys == other.keys and np.array_equal(self.pairs, other.pairs):
            return CrossTab(
                self.keys, self.sums + other.sums, self.pairs, self.products + other.products
            )
        index = {key: i for i, key in enumerate(self.keys)}
        moved = np.array([index.setdefault(key, len(index)) for key in other.keys], dtype=np.int64)
        _check_size(list(index))
        sums = zeros_like(self.sums, (len(index), self.sums.shape[1]))
        sums[: len(self.keys)] = self.sums
        sums[moved] += other.sums
        theirs = moved[other.pairs >> 32] << 32 | moved[other.pairs & 0xFFFFFFFF]
        pairs, where = np.unique(np.concatenate([self.pairs, theirs]), return_inverse=True)
        products = zeros_like(self.products, len(pairs))
        products[where[: len(self.pairs)]] = self.products
        products[where[len(self.pairs) :]] += other.products
        return CrossTab(keys=list(index), sums=sums, pairs=pairs, products=products)

    def spread_into(self, gram: Real, positions: Array, dense: Array) -> None:
        """Write into a full Gram matrix; a key whose position is negative has no column."""
        kept = np.flatnonzero(positions >= 0)
        gram[np.ix_(positions[kept], dense)] = self.sums[kept]
        gram[np.ix_(dense, positions[kept])] = self.sums[kept].T
        first = positions[self.pairs >> 32]
        second = positions[self.pairs & 0xFFFFFFFF]
        kept = np.flatnonzero((first >= 0) & (second >= 0))
        gram[first[kept], second[kept]] = gram[second[kept], first[kept]] = self.products[kept]


def _sums(
    slots: Sequence[Any], values: Sequence[Real | None], dense: Real, root: Real | None
) -> Real:
    if all(slot.values is None for slot in slots):
        groupings = [(slot.codes, len(slot.keys)) for slot in slots]
        return sums_by_each(groupings, dense if root is None else dense * root)
    each = (
        group_sums(slot.codes, len(slot.keys), dense if value is None else dense * value)
        for slot, value in zip(slots, values, strict=True)
    )
    return concatenate(list(each))


def _keys_of(slots: Sequence[Any], starts: Array, more: int) -> Array:
    """The column of one table that each row fills for each slot, and for `more` dense columns."""
    keys = np.empty((len(slots) + more, len(slots[0].codes)), np.uint32)
    for own, slot, start in zip(keys, slots, starts, strict=False):
        np.add(slot.codes, start, own, casting="unsafe")
    keys[len(slots) :] = starts[-1] + np.arange(more)[:, None]
    return keys


def _table(slots: Sequence[Any], starts: Array, values: Sequence[Any], dense: Array) -> Real:
    """The products of the slots' columns and then the dense ones, in one reading of the rows."""
    keys = _keys_of(slots, starts, len(dense))
    columns = np.empty(keys.shape)
    for own, given in zip(columns, [*values, *dense], strict=True):
        own[:] = 1.0 if given is None else given
    return pair_sums(keys, starts[-1] + len(dense), columns, None)


def _filled_pairs(table: Real) -> tuple[Array, Real]:
    first, second = np.nonzero(rounded(table))
    return first << 32 | second, table[first, second]


def _pair_by_pair(
    slots: Sequence[Any], starts: Array, values: Sequence[Real | None], like: Real
) -> tuple[Array, Real]:
    """Over the cells that occur, which may be few of those that could."""
    pairs = []
    products = []
    for a, b in combinations_with_replacement(range(len(slots)), 2):
        rows = len(slots[a].keys)
        columns = len(slots[b].keys)
        if slots[a].codes is slots[b].codes:
            first = second = np.arange(rows)
            codes = slots[a].codes
        else:
            cells, codes = compact(slots[a].codes * columns + slots[b].codes, rows * columns)
            first, second = np.divmod(cells, columns)
        pairs.append((first + starts[a]) << 32 | (second + starts[b]))
        total = zeros_like(like, len(first))
        if (terms := _product(values[a], values[b])) is None:
            total[:] = np.bincount(codes, minlength=len(first))
        else:
            total[:] = group_sums(codes, len(first), terms[None])[:, 0]
        products.append(total)
    return np.concatenate(pairs), concatenate(products)


def _product(a: Real | None, b: Real | None) -> Real | None:
    """None stands for ones."""
    return a if b is None else b if a is None else a * b


def _check_size(keys: list[Any]) -> None:
    if len(keys) <= _MOST_KEYS:
        return
    if levels := keys[len(keys) // 2][2]:
        raise LinealError(
            tr(
                "The factors have more levels than the limit of {limit:,}; one is {level!r}. Leave "
                "that column out, or absorb it: y ~ x | g.",
                limit=limits.FACTOR_LEVELS,
                level=":".join(levels),
            )
        )
    raise LinealError(
        tr(
            "The terms with s() make {count:,} columns, and the limit is {limit:,}. Give them "
            "fewer knots with k.",
            count=len(keys),
            limit=limits.DESIGN_COLUMNS,
        )
    )
