"""Cells as numbers, days or levels, by the meaning of their column and what a model expects."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from lineal.errors import LinealError, listing
from lineal.language import mark, tr
from lineal.numerics.double_double import Array
from lineal.tables.arrays import days
from lineal.tables.base import CLOCK_UNIT, UNSTATED, Labels, Request
from lineal.tables.columns import factorize, time_labels
from lineal.tables.names import quoted
from lineal.tables.text import dates, numbers, units
from lineal.tables.text.cells import CellTable
from lineal.tables.text.evidence import Meaning, parse, plain_names
from lineal.tables.text.meanings import Meanings
from lineal.tables.text.spellings import KnownSpellings, clean

Where = Callable[[int], str]  # names the row of a cell, for messages
_MOST_PERCENT = 1000
_DITTO = ('"', "〃", "”", "同上")
_AS_DAYS = {
    None: mark("{name} as days since 1970"),
    "dmy": mark("{name} as days since 1970 (day first)"),
    "mdy": mark("{name} as days since 1970 (month first)"),
}
_NOT_A_DATE = mark(
    "Column {name!r} should hold dates, but {row} has {value!r}. Correct it, give na={value!r} if "
    "it means missing, or write C({term}) for a factor."
)
_NOT_A_NUMBER = mark(
    "Column {name!r} should hold numbers, but {row} has {value!r}. Correct it, give na={value!r} "
    "if it means missing, or write C({term}) for a factor."
)
_MORE_THAN_A_NUMBER = mark(
    "Column {name!r} should hold numbers, but {row} has {value!r}. Correct it, give na={value!r} "
    "if it means missing, or write number({term}) for the number in each cell, or C({term}) for a "
    "factor."
)


def _check_percentages(name: str, cells: pl.Series, bare: pl.Series, where: Where) -> None:
    """A count, or a sheet's 0.59 beside its 59%, is no percentage without its sign."""
    other = (bare.abs() > _MOST_PERCENT) | cells.cast(pl.String).str.contains(r"^-?0\..*e0$")
    if len(rows := other.arg_true()):
        raise LinealError(
            tr(
                "Column {name!r} mixes percentages with other numbers, as in {row}. Convert it to "
                "one unit.",
                name=name,
                row=where(rows[0]),
            )
        )


class Conversion:
    """Converts the cells of one table, for one request."""

    def __init__(self, table: CellTable, request: Request) -> None:
        self.table = table
        self.request = request
        self.meanings: Meanings = table.reading.shared
        self._known: dict[str, KnownSpellings] = {}

    def _remark(self, text: str) -> None:
        self.table.remarks[text] = None

    def numbers(self, name: str, cells: pl.Series, where: Where) -> Array:
        meaning = self.meanings.of(self.table, name)
        if meaning.kind == "date":
            return days(self._times(name, cells, where))
        values = cells if cells.dtype != pl.String else numbers.parse_plain(cells, meaning.decimal)
        if meaning.unit == "%" and self.request.units.get(name) != UNSTATED:
            _check_percentages(name, cells, values, where)
        if values.null_count() > cells.null_count():
            rest = (values.is_null() & cells.is_not_null()).arg_true()
            tidy = self.table.tidy(cells.gather(rest))
            if tidy.null_count() < len(tidy):
                return self._dressed(name, cells, where, rest, tidy)
        if meaning.decimal == ",":
            self._remark(tr("decimal commas"))
        return values.to_numpy()

    def _dressed(
        self, name: str, cells: pl.Series, where: Where, rest: pl.Series, tidy: pl.Series
    ) -> Array:
        """Read a column in which the cells at `rest`, given `tidy`, are more than bare numbers."""
        guess = self.meanings.of(self.table, name)
        meaning = self._expected(name, guess)
        parsed = parse(tidy, meaning)
        marked = tidy.str.contains("," if guess.presumed else "[.,]") & parsed.is_not_null()
        unsure = (guess.decimal is None or guess.presumed) and marked.any()
        signs = units.signs_in(tidy.filter(numbers.looks_numeric(tidy)))
        strays = parsed.is_null() & tidy.is_not_null()
        if not guess.settled and (unsure or strays.any() or not signs <= guess.signs):
            self.meanings.settle(self.table, name)
            return self.numbers(name, cells, where)
        marked = (marked | (strays & numbers.looks_numeric(tidy))).arg_true()
        if (guess.decimal is None or guess.presumed) and len(marked):
            decimal = self._mark(name, tidy[marked[0]], where(rest[marked[0]]))
            meaning = replace(meaning, decimal=decimal)
            parsed = parse(tidy, meaning)
        self._check_units(name, meaning, tidy.filter(parsed.is_null()))
        self._strays(name, cells, rest.filter(parsed.is_null() & tidy.is_not_null()), where)
        if meaning.unit == CLOCK_UNIT:
            self._remark(tr("{name} as a count of its last field, such as seconds", name=name))
        elif meaning.unit:
            self._remark(tr("{name} in {unit}", name=name, unit=units.unit_label(meaning.unit)))
        if meaning.flagged:
            self._remark(tr("{name} without its flags", name=name))
        if meaning.decimal == ",":
            self._remark(tr("decimal commas"))
        return numbers.parse_plain(cells, meaning.decimal).scatter(rest, parsed).to_numpy()

    def _expected(self, name: str, meaning: Meaning) -> Meaning:
        """A model's unit holds where a few new cells would not show it."""
        unit = self.request.units.get(name, UNSTATED)
        if meaning.unit == CLOCK_UNIT and self.request.units.get(name) == UNSTATED:
            return replace(meaning, unit="", decimal=".")  # it has a workbook's durations in days
        if unit == UNSTATED or unit == meaning.unit:
            return meaning
        if meaning.unit:
            raise LinealError(
                tr(
                    "The model has {name} in {expected}, but {origin} has it in {unit}. Convert "
                    "it.",
                    name=name,
                    expected=units.unit_label(unit),
                    origin=self.table.origin,
                    unit=units.unit_label(meaning.unit),
                )
            )
        return replace(meaning, unit=unit)

    def _mark(self, name: str, example: str, where: str) -> str:
        """The decimal mark of a column that does not show one."""
        marks = self.table.marks_in_file or ({"."} if re.search("[$£¥₹₩元円]", example) else set())
        if len(marks) != 1:
            raise LinealError(
                tr(
                    "Column {name!r} is ambiguous: {row} has {example!r}, and the file does not "
                    "show whether such a mark is a decimal or a thousands separator. Give the "
                    "decimal mark as decimal='.' or decimal=',' to settle it.",
                    name=name,
                    row=where,
                    example=example,
                )
            )
        return next(iter(marks))

    def _check_units(self, name: str, meaning: Meaning, strays: pl.Series) -> None:
        mixed = set(meaning.signs)
        if meaning.unit and strays.null_count() < len(strays):
            names = map(units.unit_name, units.split(strays)["after"].drop_nulls().unique())
            mixed |= {meaning.unit, *filter(units.is_known, names)}
        if len(mixed) > 1:
            if mixed == meaning.signs and "%" not in mixed:
                message = mark(
                    "Column {name!r} of {origin} mixes currencies ({units}). Convert it to one."
                )
            else:
                message = mark(
                    "Column {name!r} of {origin} mixes units ({units}). Convert it to one."
                )
            shown = listing([units.unit_label(unit) for unit in sorted(mixed)])
            raise LinealError(tr(message, name=name, origin=self.table.origin, units=shown))

    def _times(self, name: str, cells: pl.Series, where: Where) -> Array:
        meaning = self.meanings.of(self.table, name)
        codes, distinct = factorize(cells)
        tidy = self.table.tidy(distinct)
        if not meaning.order and len(unordered := tidy.str.contains(dates.UNORDERED).arg_true()):
            meaning = self.meanings.settle(self.table, name)
            if meaning.order is None:
                raise LinealError(
                    tr(
                        "Column {name!r} is ambiguous: {row} has {example!r}, and the column does "
                        "not show whether the day or the month comes first. Give date_order='dmy' "
                        "or date_order='mdy' to settle it.",
                        name=name,
                        row=where(int(np.argmax(codes == unordered[0]))),
                        example=tidy[unordered[0]],
                    )
                )
        zone = self.request.units.get(name, "")
        times = dates.parse_dates(tidy, meaning.order, "" if zone == UNSTATED else zone)
        strays = np.isin(codes, (times.is_null() & tidy.is_not_null()).arg_true().to_numpy())
        if strays.any():
            self.meanings.settle(self.table, name)
            self._strays(name, cells, pl.Series(np.flatnonzero(strays)), where)
        self._remark(tr(_AS_DAYS[meaning.order], name=name))
        return np.append(times.to_numpy(), np.datetime64("NaT", "us"))[codes]

    def _strays(self, name: str, cells: pl.Series, strays: pl.Series, where: Where) -> None:
        """Cells that are no number or date stop a fit. In a row to predict, they are a gap."""
        if not len(strays):
            return
        value = clean(cells[strays[0]])[:60]
        is_date = self.table.kind(name) == "date"
        if self.request.purpose == "predict" or name in self.request.tolerant:
            if name not in self.table.with_strays:
                self.table.with_strays.add(name)
                self._remark(
                    tr(
                        "stray text in {name} as missing ({row} has {value!r})",
                        name=name,
                        row=where(strays[0]),
                        value=value,
                    )
                )
            return
        if is_date:
            message = _NOT_A_DATE
        elif units.split(pl.Series([value]))["number"][0]:
            message = _MORE_THAN_A_NUMBER
        else:
            message = _NOT_A_NUMBER
        row = where(strays[0])
        raise LinealError(tr(message, name=name, row=row, value=value, term=quoted(name)))

    def labels(self, name: str, cells: pl.Series, where: Where) -> Labels:
        meaning = self.meanings.of(self.table, name)
        if meaning.kind == "date":
            return time_labels(self._times(name, cells, where))
        codes, distinct = factorize(cells)
        spelt = distinct.to_list()
        known = self.request.known_levels.get(name)
        if self.table.typed and meaning.kind == "text":
            return Labels.of_text(codes, list(map(clean, spelt)))
        if known is None and self.request.purpose == "fit":
            ditto = next((sign for sign in _DITTO if sign in spelt), None)
            if ditto and ditto not in (*self.table.reading.keep, *self.table.reading.na):
                row = where(int(np.argmax(codes == spelt.index(ditto))))
                raise LinealError(
                    tr(
                        "Column {name!r} has the ditto mark {ditto} in {row}. Write the level "
                        "out, or give keep={ditto!r} if the mark is one.",
                        name=name,
                        ditto=ditto,
                        row=row,
                    )
                )
            return Labels.of_text(codes, self.meanings.levels(self.table, name, spelt))
        if name not in self._known:
            loosely = self.request.units.get(name) != UNSTATED
            levels = [*(known or ()), *self.table.reading.keep]
            self._known[name] = KnownSpellings(levels, self.table.reading.na, loosely)
        pairs = plain_names(spelt, meaning).items()
        names = [self._known[name].name(clean(cell), plain) for cell, plain in pairs]
        return Labels.of_text(codes, names)
