"""What every table offers: named columns, read a block of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal

import numpy as np

from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.passes.progress import tracked
from lineal.passes.threads import merge_pairwise, ordered_map
lazy from lineal.numerics.groups import compact, unique
lazy from lineal.tables.names import Header, level_name

Kind = Literal["number", "date", "text"]
Purpose = Literal["fit", "score", "predict"]
CLOCK_UNIT = "h:m:s"  # of times of day and durations that are counted in their last field
UNSTATED = "?"  # the unit of each column of a model that is older than units
ONE_BLOCK = 1 << 20  # a table in memory with fewer cells is not cut
_FOR_TEXT = ("sheet", "sep", "decimal", "encoding", "names", "date_order", "skip", "transpose")


@dataclass(slots=True)
class Labels:
    """A column as a factor: each row's index into `levels`, or -1 where it is missing."""

    codes: Array
    levels: Array  # distinct strings or distinct numbers

    @classmethod
    def of_text(cls, codes: Array, names: Collection[str | None], distinct: bool = False) -> Labels:
        """From names that may repeat, unless they are known to be `distinct`. An empty one or None
        is missing."""
        codes = codes.astype(np.intp, copy=False)
        if all(names) and (distinct or len(set(names)) == len(names)):
            return cls(codes, np.asarray(names, dtype=object))
        index: dict[str, int] = {}
        merged = [index.setdefault(name, len(index)) if name else -1 for name in names]
        return cls(np.array([*merged, -1])[codes], np.array(list(index), dtype=object))

    @classmethod
    def of_numbers(cls, values: Array) -> Labels:
        if values.dtype.kind in "iu" and len(values):
            low = int(values.min())
            high = int(values.max())
            if high - low < 1 << 31 and high < 1 << 63:
                levels, codes = compact(values, high - low + 1, low)
                return cls(codes, levels.astype(np.intp))
        levels, codes = unique(values)
        if len(levels) and levels[-1] != levels[-1]:
            codes[codes == len(levels) - 1] = -1
            levels = levels[:-1]
        return cls(codes, levels)

    @classmethod
    def pooled(cls, parts: Sequence[Labels]) -> Labels:
        """Of the rows of several blocks."""
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.levels) for part in parts)])
        pairs = zip(parts, starts, strict=False)
        codes = np.concatenate([np.where(p.codes < 0, -1, p.codes + start) for p, start in pairs])
        return cls.of_text(codes, [name for part in parts for name in part.names])

    @property
    def names(self) -> list[str]:
        if self.levels.dtype == np.float32:  # 0.1 is named 0.1, not 0.10000000149
            return [level_name(float(str(level))) for level in self.levels]
        levels = self.levels.tolist()
        return levels if self.levels.dtype == object else list(map(level_name, levels))

    def __getitem__(self, rows: Any) -> Labels:
        return Labels(self.codes[rows], self.levels)


@dataclass(slots=True)
class Block:
    """Consecutive rows of a table, or those of them that a mask has kept."""

    numbers: dict[str, Array]  # NaN where missing; any numeric type; never written to
    labels: dict[str, Labels]
    size: int
    start: int = 0  # position of the first row in the whole input
    origin: str = ""  # the file, if there is one
    rows: Array | int = 0  # each row's number as its owner counts, or the first one's
    kept: Array | None = None  # offsets from `start` of the rows that are left
    done: float = 1.0  # share of the input that ends here
    echo: Any = None  # all the columns as they were, in a polars frame
    counts: Array | None = None  # how many observations each row is, if a request allowed that

    @property
    def n(self) -> int:
        return self.size if self.counts is None else round(self.counts.sum())

    def count(self, mask: Array) -> int:
        return int(mask.sum()) if self.counts is None else round(self.counts[mask].sum())

    @property
    def offsets(self) -> Array:
        return np.arange(self.size) if self.kept is None else self.kept

    @property
    def positions(self) -> Array:
        return self.start + self.offsets

    @property
    def row_numbers(self) -> Array:
        return self.numbers_at(np.arange(self.size))

    def numbers_at(self, index: Array) -> Array:
        offsets = index if self.kept is None else self.kept[index]
        return self.rows + offsets if isinstance(self.rows, int) else self.rows[offsets]

    def where(self, index: int) -> str:
        return row_name(int(self.row_numbers[index]), self.origin)

    def of_columns(self, numbers: Collection[str | None], labels: Collection[str | None]) -> Block:
        return replace(
            self,
            numbers={name: x for name, x in self.numbers.items() if name in numbers},
            labels={name: x for name, x in self.labels.items() if name in labels},
        )

    def take(self, mask: Array) -> Block:
        return self.at(np.flatnonzero(mask))

    def at(self, index: Array) -> Block:
        """The rows at ascending indexes."""
        if len(index) == self.size:
            return self
        return replace(
            self,
            numbers={name: values[index] for name, values in self.numbers.items()},
            labels={name: labels[index] for name, labels in self.labels.items()},
            size=len(index),
            kept=index if self.kept is None else self.kept[index],
            counts=None if self.counts is None else self.counts[index],
        )


def row_name(number: int, origin: str) -> str:
    """Files count as spreadsheets and editors do; arrays and frames as Python does."""
    if origin:
        return tr("row {number} of {origin}", number=number, origin=origin)
    return tr("row {number} (counting from 0)", number=number)


@dataclass(slots=True)
class Request:
    """The columns to read, and as what."""

    numbers: Sequence[str] = ()
    labels: Sequence[str] = ()
    known_levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    echo: bool = False
    # The unit or time zone that a model has each column in, as `Table.unit` gave it in the fit.
    units: Mapping[str, str] = field(default_factory=dict)
    # To predict, every record counts, whatever it holds. To score, labels are a model's.
    purpose: Purpose = "fit"
    tolerant: Collection[str] = ()  # numbers whose stray text is a gap, as it is when predicting
    counted: bool = False  # a row may stand for several, by the block's `counts`
    stretch: int = field(default=1, compare=False)  # asks for blocks so many times as long
    # Labels that may have very many levels. The blocks of a table in memory then share them.
    groupings: Sequence[str] = field(default=(), compare=False)
    positioned: bool = field(default=True, compare=False)  # else each block's start may be wrong
    resident: bool = field(default=False, compare=False)  # arrays may stay on their device


@dataclass(frozen=True)
class Reading:
    """The user's word on how to read a file, and the column names that the job mentions."""

    sheet: str | int | None = None
    na: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    skip: int | None = None
    transpose: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    names: tuple[str, ...] | None = None
    date_order: str | None = None
    threads: int | None = None
    wanted: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()  # those of them that the formula computes with
    likely: tuple[str, ...] = ()  # names that need not be there, such as a model's response
    levels: tuple[str, ...] = ()  # some that a model expects to meet
    shared: Any = field(default=None, compare=False)  # what all the files' columns mean
    span: tuple[int, int] | None = None  # the rows to read, of a file that knows its size

    def refuse(self, what: str, options: Sequence[str] = _FOR_TEXT, **fields: str) -> None:
        """`what` is a marked name for the input, which `fields` fill in."""
        for option in options:
            if getattr(self, option) is not None:
                raise LinealError(
                    tr(
                        "The option {option} does not apply to {input}.",
                        option=option,
                        input=tr(what, **fields),
                    )
                )


class Table(ABC):
    header: Header
    in_memory = False
    distributed = False
    sparse = False
    size: int | None = None  # the number of rows, where that is known without reading

    @abstractmethod
    def kind(self, name: str) -> Kind:
        """What the column holds."""

    @abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]:
        """All the rows in order, in at least one block."""

    def reduce(
        self, request: Request, function: Callable[[Block], Any], merge: Callable[[Any, Any], Any],
        threads: int | None = None,
    ) -> Any:  # fmt: skip
        """The pass: `function` of each block, merged in a fixed order."""
        blocks = self.blocks(request)
        if self.in_memory:  # one block needs no threads, progress or merging
            first = next(blocks)
            if first.size == self.size:
                return function(first)
            blocks = chain([first], blocks)
        return merge_pairwise(map_blocks(function, blocks, threads), merge)

    def form(self, name: str) -> str:
        """What all the pieces of a table must agree on for a column."""
        return self.kind(name)

    def declared(self, name: str) -> Sequence[str]:
        """A column's levels in order, if its type states one."""
        return ()

    def unit(self, name: str) -> str:
        """Of a column of numbers, or the time zone of one of dates. Empty if there is none."""
        return ""

    def is_empty(self, name: str) -> bool:
        """Whether the column is known to have no values at all."""
        return False

    def notes(self) -> list[str]:
        """What has been inferred about the input so far."""
        return []

    def get_input_paths(self) -> list[str]:
        """The files that its rows come from, which no output may replace."""
        return []

    def list_echo_columns(self) -> list[str]:
        """Every column that `Block.echo` has in some block. `header` may lack those that first
        appear late in the input."""
        return self.header.names


class View(Table):
    """Another table, with something changed about its blocks."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.header = table.header
        self.in_memory = table.in_memory

    @property
    def size(self) -> int | None:  # type: ignore[override]
        return self.table.size if self.in_memory else None

    def form(self, name: str) -> str:
        return self.table.form(name)

    def kind(self, name: str) -> Kind:
        return self.table.kind(name)

    def declared(self, name: str) -> Sequence[str]:
        return self.table.declared(name)

    def unit(self, name: str) -> str:
        return self.table.unit(name)

    def is_empty(self, name: str) -> bool:
        return self.table.is_empty(name)

    def notes(self) -> list[str]:
        return self.table.notes()

    def get_input_paths(self) -> list[str]:
        return self.table.get_input_paths()

    def list_echo_columns(self) -> list[str]:
        return self.table.list_echo_columns()


def map_blocks(
    function: Callable[[Block], Any], blocks: Iterable[Block], threads: int | None
) -> Iterator[Any]:
    return ordered_map(function, tracked(blocks, lambda block: block.done), threads)


def block_bounds(
    rows: int, columns: int, stretch: int = 1, shared: Iterable[Labels] = ()
) -> list[tuple[int, int]]:
    """Cut rows in memory into even blocks, the same whatever the number of threads. Each is long
    enough to outweigh the levels of any `shared` labels."""
    if rows * columns < ONE_BLOCK:
        return [(0, rows)]
    # A block of wide rows must be long enough to outweigh the merging of its moments.
    length = max(
        min(rows * columns // 2, 1 << 21) // columns, min(6 * columns, (1 << 24) // columns)
    )
    count = -(-rows // max(length * stretch, 1, *(8 * len(each.levels) for each in shared)))
    count += count % 2 if 1 < count < rows else 0
    return [(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def as_dates(days: Array) -> Array:
    """Of days since 1970, as a table holds them. A gap becomes the first day."""
    return np.floor(np.nan_to_num(days).clip(-1e9, 1e9)).astype(np.int64).astype("datetime64[D]")
