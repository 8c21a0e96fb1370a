"""What a column of text cells holds, decided from counts that add up over blocks and files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from lineal.tables.base import CLOCK_UNIT, Kind
from lineal.tables.names import level_name
from lineal.tables.text import dates, numbers, units
from lineal.tables.text.spellings import clean

_MOST_DISTINCT = 1000  # values of each sort that are remembered
_MOST_FORMS = 50
_WHOLE = re.compile(r"(-?[0-9]+)(?:\.0*)?")
_FEW = 10  # distinct values, which may well be the levels of a factor


@dataclass(frozen=True)
class Meaning:
    kind: Kind
    empty: bool = False
    boolean: bool = False
    decimal: str | None = None  # None while nothing has shown which
    presumed: bool = False  # a decimal point is taken for granted until a comma turns up
    order: str | None = None  # of day and month
    unit: str = ""  # or time zone
    prefix: str = ""  # the words before each number that has a unit
    signs: frozenset[str] = frozenset()  # of currency or percent
    flagged: bool = False
    settled: bool = False  # by the whole input, rather than guessed from its head


class Form(NamedTuple):
    """The text around a number."""

    before: str
    gap: str
    after: str


@dataclass
class Evidence:
    """Counts and samples of a column's cells that are not missing."""

    count: int = 0
    truths: int = 0
    dates: int = 0
    numbers: int = 0
    clocks: int = 0
    marks: Counter[str] = field(default_factory=Counter)  # cells that prove a decimal mark
    dotted: bool = False  # some cell, such as 1.234, means another number with decimal commas
    orders: set[str] = field(default_factory=set)
    offsets: set[str] = field(default_factory=set)
    signs: set[str] = field(default_factory=set)
    forms: Counter[Form] = field(default_factory=Counter)
    distinct_numbers: set[str] = field(default_factory=set)
    distinct_amounts: set[str] = field(default_factory=set)  # the numbers within the forms
    distinct_words: set[str] = field(default_factory=set)

    def add(self, cells: pl.Series) -> None:
        """Count some more tidy cells."""
        cells = cells.drop_nulls()
        self.count += len(cells)
        self.truths += int(cells.str.to_lowercase().is_in(["true", "false"]).sum())
        if not cells.str.contains("[0-9]").any():
            _remember(self.distinct_words, cells)
            return
        is_date = cells.str.contains(dates.ANY_DATE) & ~cells.str.contains(dates.DOTTED_TIME)
        if is_date.any():
            self.dates += int(is_date.sum())
            self.orders |= dates.orders_shown(cells)
            self.offsets |= dates.offsets_shown(cells)
            cells = cells.filter(~is_date)
        numeric = numbers.looks_numeric(cells)
        self._add_numbers(cells.filter(numeric))
        if not numeric.all():
            self._add_others(cells.filter(~numeric))

    def _add_numbers(self, cells: pl.Series) -> None:
        self.numbers += len(cells)
        self.marks.update(numbers.evidence(cells))
        self.dotted = self.dotted or cells.str.contains(r"\.[0-9]{3}\b").any()
        self.signs |= units.signs_in(cells)
        _remember(self.distinct_numbers, cells)

    def _add_others(self, cells: pl.Series) -> None:
        self.clocks += int(cells.str.contains(numbers.CLOCK).sum())
        _remember(self.distinct_words, cells)
        parts = units.split(cells).filter(pl.col("after") != "")
        counts = parts.group_by("before", "gap", "after").len().top_k(_MOST_FORMS, by="len")
        self.forms.update({Form(*row[:3]): row[3] for row in counts.rows()})
        self.marks.update(numbers.evidence(parts["number"]))
        _remember(self.distinct_amounts, parts["number"])

    def meaning(self) -> Meaning:
        """The verdict. It has a decimal mark or an order of dates only if the cells prove one."""
        if not self.count:
            return Meaning("number", empty=True)
        if self.truths == self.count:
            return Meaning("number", boolean=True)
        if 2 * self.dates > self.count:
            order = next(iter(self.orders)) if len(self.orders) == 1 else None
            return Meaning("date", order=order, unit=dates.zone_of(self.offsets))
        if 2 * self.clocks > self.count:
            return Meaning("number", unit=CLOCK_UNIT)
        marks = +self.marks
        number = Meaning(
            kind="number",
            decimal=max(sorted(marks, reverse=True), key=marks.__getitem__) if marks else None,
            unit=min(self.signs, default=""),
            signs=frozenset(self.signs),
        )
        flags = sum(count for form, count in self.forms.items() if units.is_flag(*form))
        if self.forms:
            form = max(sorted(self.forms), key=self.forms.__getitem__)
            number = replace(number, prefix=form.before, flagged=bool(flags and self.numbers))
            if self._is_measure(form) and not (number.flagged and units.is_flag(*form)):
                return replace(number, unit=units.unit_name(form.after), flagged=False)
        numeric = self.numbers + flags * number.flagged
        few = len(self.distinct_numbers) <= max(_FEW, len(self.distinct_words))
        constant = len(self.distinct_numbers) == 1 and numeric < self.count  # as 0 beside + and -
        is_text = (2 * numeric < self.count and few) or (constant and self.numbers > 1)
        return replace(number, kind="text") if is_text else number

    def _is_measure(self, form: Form) -> bool:
        """Whether the cells are amounts of this commonest form, rather than codes."""
        unit = units.unit_name(form.after)
        names = {each: units.unit_name(each.after) for each in self.forms}
        forms = [each for each in self.forms if each.before in ("", form.before)]
        same = sum(self.forms[each] for each in forms if names[each] == unit)
        rivals = sum(self.forms[e] for e in forms if names[e] != unit and units.is_known(names[e]))
        if units.is_ordinal(unit) or 2 * (same + rivals) < self.count:
            return False
        fractions = bool(+self.marks) or any("." in each for each in self.distinct_amounts)
        many = len(self.distinct_amounts) > _FEW
        if same + self.numbers < self.count:  # as in '1 year', '2 years' and '10+ years'
            return many and (units.is_known(unit) or fractions)
        is_code = form.before and form.before.isascii()  # as f15 and Q1 are
        return units.is_known(unit) or (not is_code and (fractions or many))


def _remember(values: set[str], cells: pl.Series) -> None:
    if (room := _MOST_DISTINCT - len(values)) > 0:
        values.update([v for v in cells.unique().head(_MOST_DISTINCT) if v not in values][:room])


def parse(cells: pl.Series, meaning: Meaning) -> pl.Series:
    """Tidy cells as numbers; null where one is no number in a column of this meaning."""
    if meaning.boolean:
        return cells.str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None)
    if meaning.unit == CLOCK_UNIT:
        return numbers.parse_clock(cells)
    values = numbers.parse_dressed(cells, meaning.decimal or ".")
    if (meaning.unit or meaning.flagged) and values.null_count() > cells.null_count():
        parts = units.split(cells)
        forms = parts.select("before", "gap", "after").drop_nulls().unique()
        fitting = [
            (meaning.flagged and units.is_flag(before, gap, after))
            or (before in ("", meaning.prefix) and after and units.unit_name(after) == meaning.unit)
            for before, gap, after in forms.rows()
        ]
        forms = forms.with_columns(fits=pl.Series(list(map(bool, fitting)), dtype=pl.Boolean))
        parts = parts.join(forms, on=["before", "gap", "after"], how="left", maintain_order="left")
        amounts = parts.select(pl.when("fits").then("number")).to_series()
        values = values.fill_null(numbers.parse_dressed(amounts, meaning.decimal or "."))
    return values


def plain_names(cells: Sequence[str], meaning: Meaning) -> dict[str, str]:
    """What each cell would be named in a typed table: 2.0 as 2, and TRUE as 1."""
    names = {cell: clean(cell) for cell in cells}
    if meaning.kind != "number" or (meaning.unit and not meaning.signs):
        return names
    dressed = []
    for cell, word in names.items():
        # Whole numbers never pass through a float, which could not hold a long id.
        if whole := _WHOLE.fullmatch(word) if meaning.decimal == "." or word.isdigit() else None:
            names[cell] = "0" if whole[1] == "-0" else whole[1]
        elif len(word) <= 24:
            dressed.append(cell)
    if dressed:
        values = parse(numbers.tidy(pl.Series(dressed, dtype=pl.String), ()), meaning)
        pairs = zip(dressed, values.to_list(), strict=True)
        names |= {cell: level_name(value) for cell, value in pairs if value is not None}
    return names
