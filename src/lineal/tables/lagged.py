"""A table with further columns: the values that its own had some periods before."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lineal.errors import LinealError
from lineal.language import sentences, tr
from lineal.numerics.double_double import Array
from lineal.passes.memory import require_memory
from lineal.tables.base import Block, Kind, Labels, Purpose, Request, Table, View
from lineal.tables.calendar import Calendar
from lineal.tables.subsets import stacked
from lineal.tables.timeline import Timeline


class Lag(NamedTuple):
    column: str
    periods: int


@dataclass(frozen=True)
class _History:
    """The columns that are lagged, whole, and the row that each row's lags come from."""

    request: Request
    block: Block
    earlier: dict[int, Array]


class Lagged(View):
    def __init__(
        self,
        table: Table,
        lags: Mapping[str, Lag],
        time: str,
        unit: str | None,
        calendar: Calendar | None,
        period: float | str | None,
    ) -> None:
        """`lags` are by the new columns' names. A fitted model has its `calendar` already; for any
        other, it follows from the option `period` or from the times."""
        super().__init__(table)
        self.lags = lags
        self.time = time
        self.unit_column = unit
        self._calendar = calendar
        self._period = period
        self._timelines: dict[Purpose, Timeline] = {}
        self._is_inferred = calendar is None and period is None
        self._history: _History | None = None

    def _stored(self, name: str) -> str:
        return self.lags[name].column if name in self.lags else name

    def form(self, name: str) -> str:
        return self.table.form(self._stored(name))

    def kind(self, name: str) -> Kind:
        return self.table.kind(self._stored(name))

    def declared(self, name: str) -> Sequence[str]:
        return self.table.declared(self._stored(name))

    def unit(self, name: str) -> str:
        return self.table.unit(self._stored(name))

    def is_empty(self, name: str) -> bool:
        return self.table.is_empty(self._stored(name))

    def notes(self) -> list[str]:
        notes = self.table.notes()
        if not self._is_inferred:
            return notes
        if self.calendar.kind == "listed":
            note = tr(
                "The times in {time} are not evenly spaced, so for lags each follows the one "
                "before it.",
                time=self.time,
            )
        elif self.calendar.kind == "rows":
            note = tr(
                "Each {unit} has its own uneven times in {time}, so a lag is its previous row.",
                unit=self.unit_column,
                time=self.time,
            )
        else:
            length = self.calendar.describe_period(self.kind(self.time) == "date")
            note = tr("For lags, one period of {time} is {length}.", time=self.time, length=length)
        return [*notes, note]

    @property
    def calendar(self) -> Calendar:
        if self._calendar is None:
            request = Request([self.time], [self.unit_column] if self.unit_column else [])
            try:
                self._calendar = self._get_timeline(self._read_whole(request), "fit").calendar
            except LinealError as error:
                if self.kind(self.time) != "text":
                    raise
                advice = tr("Convert the times to dates, or to numbers such as 19673 for 1967Q3.")
                raise LinealError(sentences(str(error), advice)) from None
        return self._calendar

    def _read_whole(self, request: Request) -> Block:
        lag_count = len({lag.periods for lag in self.lags.values()})
        row_bytes = 16.0 * (len(request.numbers) + len(request.labels)) + 8 * lag_count + 64
        blocks = []
        for block in self.table.blocks(request):
            require_memory(row_bytes * (block.start + block.size), tr("Finding lags"))
            blocks.append(block)
        return stacked(blocks)

    def _get_timeline(self, whole: Block, purpose: Purpose) -> Timeline:
        if purpose not in self._timelines:
            self._timelines[purpose] = Timeline(
                whole.numbers[self.time],
                whole.labels[self.unit_column] if self.unit_column else None,
                self.kind(self.time) == "date",
                self._calendar,
                self._period,
            )
        return self._timelines[purpose]

    def _of_stored(self, request: Request, numbers: list[str], labels: list[str]) -> Request:
        return replace(
            request,
            numbers=list(dict.fromkeys(map(self._stored, numbers))),
            labels=list(dict.fromkeys(map(self._stored, labels))),
            known_levels={self._stored(k): v for k, v in request.known_levels.items()},
            units={self._stored(k): v for k, v in request.units.items()},
            tolerant=list(map(self._stored, request.tolerant)),
            groupings=[name for name in request.groupings if name in labels],
            positioned=True,
        )

    def _history_for(self, request: Request) -> _History:
        numbers = [self.time, *(name for name in request.numbers if name in self.lags)]
        labels = [name for name in request.labels if name in self.lags]
        labels += [self.unit_column] if self.unit_column else []
        wanted = replace(self._of_stored(request, numbers, labels), echo=False)
        if self._history and self._history.request == wanted:
            return self._history
        counts = {lag.periods for lag in self.lags.values()}
        whole = self._read_whole(wanted)
        timeline = self._get_timeline(whole, request.purpose)
        if request.purpose == "fit":
            timeline.refuse_repeats(self.time, self.unit_column)
        self._history = _History(wanted, whole, {k: timeline.earlier(k) for k in counts})
        return self._history

    def blocks(self, request: Request) -> Iterator[Block]:
        if not self.lags.keys() & {*request.numbers, *request.labels}:
            yield from self.table.blocks(request)
            return
        history = self._history_for(request)
        numbers = [name for name in request.numbers if name not in self.lags]
        labels = [name for name in request.labels if name not in self.lags]
        for block in self.table.blocks(self._of_stored(request, numbers or [self.time], labels)):
            yield replace(
                block,
                numbers={n: self._column(history, block, "numbers", n) for n in request.numbers},
                labels={n: self._column(history, block, "labels", n) for n in request.labels},
            )

    def _column(self, history: _History, block: Block, form: str, name: str) -> Any:
        if name not in self.lags:
            return getattr(block, form)[name]
        lag = self.lags[name]
        rows = history.earlier[lag.periods][block.start : block.start + block.size]
        values = getattr(history.block, form)[lag.column]
        if isinstance(values, Labels):
            return Labels(np.where(rows < 0, -1, values.codes[rows]), values.levels)
        return np.where(rows < 0, np.nan, values[rows])
