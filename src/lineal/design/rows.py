"""A block of the design matrix. Factors stay as codes; no dummy column is ever made."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.numerics.double_double import Array, Real, rounded
from lineal.tables.base import Block

Key = tuple[int, int, tuple[str, ...]]  # a piece, one of its numeric columns, and its levels


@dataclass(slots=True)
class Slot:
    """Design columns of which each row fills one: `values` go to column `keys[codes]`."""

    codes: Array
    keys: Sequence[Key]
    values: Real | None  # None for ones


@dataclass(slots=True)
class Tally:
    """What became of the rows that were read."""

    read: int = 0
    dropped: int = 0
    weightless: int = 0
    missing: Counter[str] | None = None  # by column; a row may count in several
    imputed: Counter[str] | None = None
    ranges: dict[str, tuple[float, float]] | None = None  # of columns inside expressions

    @property
    def used(self) -> int:
        return self.read - self.dropped - self.weightless

    def __add__(self, other: Tally) -> Tally:
        ranges = dict(self.ranges or {})
        for name, (low, high) in (other.ranges or {}).items():
            known = ranges.get(name, (low, high))
            ranges[name] = min(known[0], low), max(known[1], high)
        return Tally(
            read=self.read + other.read,
            dropped=self.dropped + other.dropped,
            weightless=self.weightless + other.weightless,
            missing=(self.missing or Counter()) + (other.missing or Counter()),
            imputed=(self.imputed or Counter()) + (other.imputed or Counter()),
            ranges=ranges,
        )


@dataclass(slots=True)
class Rows:
    dense: list[Real]  # vectors and matrices that, side by side, are the numeric columns
    slots: Sequence[Slot]
    responses: list[Real]  # likewise
    weights: Array | None
    block: Block
    tally: Tally
    offset: Array | None = None  # which has been taken from the responses

    @property
    def size(self) -> int:
        return self.block.size

    def weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def per_observation(self, values: Array) -> Array:
        """A row's weight includes its count, if it has one. This takes that out again."""
        return values if self.block.counts is None else values / self.block.counts

    @property
    def log_weight(self) -> float:
        """Σ log w over the observations."""
        if self.weights is None:
            return 0.0
        logs = np.log(self.per_observation(self.weights))
        return float(logs.sum() if self.block.counts is None else logs @ self.block.counts)

    def with_offset(self, values: Array) -> Array:
        return values if self.offset is None else values + self.offset

    def root_weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * np.sqrt(self.weights)

    def take(self, index: Array | slice) -> Rows:
        """Some of the rows; their block keeps only what identifies them."""
        block = self.block
        unbroken = block.kept is None and isinstance(index, slice)
        kept = np.arange(*index.indices(block.size)) if unbroken else block.offsets[index]  # type: ignore[union-attr]
        labels = {name: values[index] for name, values in block.labels.items()}
        slots = [Slot(s.codes[index], s.keys, _some(s.values, index)) for s in self.slots]
        return Rows(
            dense=[part[index] for part in self.dense],
            slots=slots,
            responses=[part[index] for part in self.responses],
            weights=_some(self.weights, index),
            block=replace(
                block,
                numbers={},
                labels=labels,
                size=len(kept),
                kept=kept,
                echo=None,
                counts=_some(block.counts, index),
            ),
            tally=Tally(),
            offset=_some(self.offset, index),
        )

    def chunks(self, length: int) -> Iterator[Rows]:
        """At least one."""
        if self.size <= length:
            return iter([self])
        return (self.take(slice(start, start + length)) for start in range(0, self.size, length))

    @property
    def response_columns(self) -> list[Array]:
        return vectors(self.responses)

    def response(self, index: int = 0) -> Array:
        first = rounded(self.responses[0])
        column = first[:, index] if first.ndim == 2 else rounded(self.responses[index])
        return column.astype(np.float64, copy=False)


def _some(values: Any, index: Array | slice) -> Any:
    return None if values is None else values[index]


def width(parts: Sequence[Real]) -> int:
    count = 0
    for part in parts:
        count += part.shape[1] if part.ndim == 2 else 1
    return count


def vectors(parts: Sequence[Real]) -> list[Array]:
    """The columns of `parts`, in float64 or as they are stored."""
    arrays = (part.toarray() if hasattr(part, "toarray") else rounded(part) for part in parts)
    return [column for array in arrays for column in (array.T if array.ndim == 2 else [array])]


def stack[Out: Real](parts: Sequence[Any], out: Out) -> Out:
    """Fill `out`, which has a row for each column, with a column of ones and then `parts`."""
    out[0] = 1.0
    row = 1
    for part in parts:
        if part.ndim == 1:
            out[row] = part
            row += 1
        else:
            end = row + part.shape[1]
            out[row:end] = part.T.toarray() if hasattr(part, "toarray") else part.T
            row = end
    return out
