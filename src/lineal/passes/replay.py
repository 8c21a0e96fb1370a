"""Exact order statistics of values that can be gone through again, in bounded memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import add, itemgetter
from typing import Any

import numpy as np

from lineal.numerics.double_double import Array
from lineal.passes.spool import Spool

Reduce = Callable[[Callable[[Any], Any], Callable[[Any, Any], Any]], Any]


@dataclass
class Replay:
    """Arrays that are read by `reduce(function, merge)`, wherever they are kept or computed."""

    reduce: Reduce
    gathered: int  # how many values may be brought together

    @classmethod
    def of(cls, spool: Spool) -> Replay:
        return cls(spool.reduce, spool.gathered)

    def mapped(self, change: Callable[[Array], Array]) -> Replay:
        def reduce(function: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> Any:
            return self.reduce(lambda chunk: function(change(chunk)), merge)

        return Replay(reduce, self.gathered)

    def row(self, index: int) -> Replay:
        return self.mapped(itemgetter(index))

    def order_statistics(self, count: int, ranks: Sequence[int]) -> Array:
        """The values at these ranks, from 0, among `count`.

        Each pass fixes 16 more bits of each answer's key, until few enough values share them.
        """
        if count <= self.gathered:
            values = np.concatenate(self.reduce(lambda x: [x], add))
            if len(ranks) == 2 and ranks[1] == ranks[0] + 1:  # NumPy is slower with two pivots
                values.partition(ranks[1])
                return np.array([values[: ranks[1]].max(), values[ranks[1]]])
            values.partition(ranks[0] if len(ranks) == 1 else ranks)
            return values[list(ranks)]
        prefixes = np.zeros(len(ranks), np.uint64)
        within = np.array(ranks)  # each rank among the values that share its prefix
        each = np.arange(len(ranks))
        for shift in (48, 32, 16, 0):
            distinct, which = np.unique(prefixes, return_inverse=True)
            counts = self.reduce(partial(_histograms, distinct, shift), add)[which]
            reached = counts.cumsum(1)
            digits = (reached <= within[:, None]).sum(1)
            within = within - (reached - counts)[each, digits]
            prefixes = prefixes << 16 | digits.astype(np.uint64)
            if shift and counts[each, digits].sum() <= self.gathered:
                keys = np.sort(np.concatenate(self.reduce(partial(_under, prefixes, shift), add)))
                return values_of(keys[np.searchsorted(keys, prefixes << shift) + within])
        return values_of(prefixes)

    def quantiles(self, count: int, shares: Any) -> Array:
        """Interpolated as R's and NumPy's defaults are."""
        position = (count - 1) * np.asarray(shares, dtype=np.float64)
        below = np.floor(position).astype(int)
        above = np.ceil(position).astype(int)
        ranks, where = np.unique([*below, *above], return_inverse=True)
        lower, upper = self.order_statistics(count, ranks.tolist())[where].reshape(2, -1)
        return lower + (upper - lower) * (position - below)


def keys_of(values: Array) -> Array:
    """Unsigned integers in the order of the values."""
    bits = np.ascontiguousarray(values, np.float64).view(np.int64)
    return (bits ^ (bits >> 63 | np.int64(-1 << 63))).view(np.uint64)


def values_of(keys: Array) -> Array:
    return np.where(keys >> 63, keys ^ np.uint64(1 << 63), ~keys).view(np.float64)


def _histograms(prefixes: Array, shift: int, values: Array) -> Array:
    keys = keys_of(values) >> shift
    digits = ((keys[keys >> 16 == prefix] & 0xFFFF).astype(np.intp) for prefix in prefixes)
    return np.array([np.bincount(each, minlength=1 << 16) for each in digits])


def _under(prefixes: Array, shift: int, values: Array) -> list[Array]:
    keys = keys_of(values)
    return [keys[np.isin(keys >> shift, prefixes)]]
