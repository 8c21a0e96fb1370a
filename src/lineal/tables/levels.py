"""The distinct values of a column that groups rows, of which there may be millions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from lineal.kernels.codes import add_counts
from lineal.numerics.double_double import Array
from lineal.numerics.groups import compact, in_order_of_appearance, indexes
from lineal.tables.base import Labels
from lineal.tables.names import level_key, sorted_levels

_FEW = 1000


@dataclass(eq=False)
class Levels:
    values: Array  # ascending numbers, or strings in any order
    # The levels that were last looked for, which the blocks of a table may share, and their places.
    _latest: tuple[Array, Array] | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(cls, labels: Labels) -> tuple[Levels, Array]:
        """The levels that occur among complete labels, and each row's index into them."""
        present, codes = compact(labels.codes, len(labels.levels))
        return cls(labels.levels[present]), codes

    @classmethod
    def named(cls, names: Sequence[str]) -> Levels:
        return cls(np.array(names, dtype=object))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def numeric(self) -> bool:
        return self.values.dtype != object

    @property
    def labels(self) -> Labels:
        return Labels(np.arange(len(self)), self.values)

    @cached_property
    def names(self) -> list[str]:
        return self.labels.names

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self)), strict=True))

    @property
    def text(self) -> Array:
        return np.array(self.names, dtype=object) if self.numeric else self.values

    @cached_property
    def hashes(self) -> Array:
        return np.fromiter(map(hash, self.text), np.int64, len(self))

    def __reduce__(self) -> Any:
        return Levels, (self.values,)  # another process has other hashes

    @cached_property
    def _loose(self) -> dict[str, int]:
        return {level_key(name): index for name, index in self.positions.items()}

    def order(self, declared: Sequence[str] = ()) -> Array:
        """The indexes that sort the levels, as a factor's are sorted."""
        if self.numeric:
            return np.arange(len(self))
        return self._exactly(Levels.named(sorted_levels(self.names, declared)))

    def find(self, labels: Labels) -> Array:
        """Each row's index, or -1 if it is missing or unknown. A level 2 matches 2.0."""
        theirs = labels.levels
        if theirs is self.values:
            return labels.codes
        latest = self._latest
        if latest is None or latest[0] is not theirs:
            latest = self._latest = theirs, np.append(self._places(labels), -1)
        return latest[1].take(labels.codes)

    def _places(self, labels: Labels) -> Array:
        theirs = labels.levels
        if self.numeric and theirs.dtype == self.values.dtype and len(self):
            at = np.minimum(np.searchsorted(self.values, theirs), len(self) - 1)
            return np.where(self.values[at] == theirs, at, -1)
        other = Levels(theirs)
        places = self._exactly(other)
        for k in np.flatnonzero(places < 0).tolist():
            places[k] = self._loose.get(level_key(other.names[k]), -1)
        return places

    def _exactly(self, other: Levels) -> Array:
        """The index of each of its names, or -1. Among many, a kernel that matches their hashes is
        several times as fast as a dictionary."""
        if len(other) > max(len(self) // 8, _FEW):
            first, codes = in_order_of_appearance(np.concatenate([self.hashes, other.hashes]))
            places = first[codes[len(self) :]]
            places[places >= len(self)] = -1
            known = places >= 0
            if (self.text[places[known]] == other.text[known]).all():
                return places
        return np.fromiter(map(self.positions.get, other.names, repeat(-1)), np.intp, len(other))

    def only(self, kept: Array) -> Levels:
        return self if kept.all() else Levels(self.values[kept])

    def union(self, other: Levels) -> tuple[Levels, Array | slice, Array | slice]:
        """All the levels of both, and where each one's went."""
        if self.values is other.values or np.array_equal(self.values, other.values):
            return self, slice(None), slice(None)
        if self.numeric and other.values.dtype == self.values.dtype:
            both = np.sort(np.concatenate([self.values, other.values]), kind="stable")
            both = both[np.append(True, both[1:] != both[:-1])]
            return Levels(both), both.searchsorted(self.values), both.searchsorted(other.values)
        places = self._exactly(other)
        new = np.flatnonzero(places < 0)
        if not len(new) and not self.numeric:
            return self, slice(None), places
        places[new] = len(self) + np.arange(len(new))
        joined = Levels(np.concatenate([self.text, other.text[new]]))
        joined.hashes = np.concatenate([self.hashes, other.hashes[new]])
        return joined, slice(len(self)), places


@dataclass(slots=True)
class LevelSums:
    """Sums for each level, which merge."""

    levels: Levels
    sums: Array  # one row for each level

    @classmethod
    def counts(cls, labels: Labels) -> LevelSums:
        return cls.rows_in(labels).occupied()

    @classmethod
    def rows_in(cls, labels: Labels) -> LevelSums:
        """With the levels that have none too, so that those which blocks share merge at once."""
        counts = np.zeros(len(labels.levels), np.int64)
        add_counts(indexes(labels.codes), counts)
        return cls(Levels(labels.levels), counts)

    def occupied(self) -> LevelSums:
        """Without the levels that have no rows, which the sums or their last column count."""
        kept = (self.sums if self.sums.ndim == 1 else self.sums[:, -1]) > 0
        return (
            self if kept.all() else LevelSums(self.levels.only(kept), self.sums.compress(kept, 0))
        )

    def at(self, levels: Levels) -> Array:
        """For each of some levels; zero where it has none."""
        return np.append(self.sums, 0)[self.levels.find(levels.labels)]

    def __add__(self, other: LevelSums) -> LevelSums:
        levels, mine, theirs = self.levels.union(other.levels)
        if isinstance(theirs, slice):
            return LevelSums(levels, self.sums + other.sums)
        sums = np.zeros((len(levels), *self.sums.shape[1:]), self.sums.dtype)
        sums[mine] = self.sums
        sums[theirs] += other.sums
        return LevelSums(levels, sums)
