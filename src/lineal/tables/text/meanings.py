"""The one place where it is decided what the columns of text files and workbooks mean.

A meaning is guessed from the head of the input, and all its files share it. The first cell that
the guess does not explain has the whole column read. If that changes the meaning of rows that have
been given out already, the job starts again.
"""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum, auto
from itertools import islice
from operator import attrgetter
from typing import Any, NoReturn

import polars as pl

from lineal.errors import listing
from lineal.language import mark, tr, tr_count
from lineal.tables.base import row_name
from lineal.tables.restart import Contradicted, can_restart
from lineal.tables.text.cells import CellTable
from lineal.tables.text.evidence import Evidence, Meaning, plain_names
from lineal.tables.text.layout import is_word
from lineal.tables.text.numbers import CLEAN, MISSING, ONLY_A_POINT, are_plain
from lineal.tables.text.spellings import Spellings
from lineal.tables.text.totals import Audit, Totals

_NAMED_ROWS = 3
_RESPELT = mark("Column {name!r} of {origin} spells one level in several ways.")
_MISREAD = mark(
    "Column {name!r} of {origin} is not written as its first rows suggest. Give its decimal mark "
    "as decimal='.' or decimal=',' to settle it."
)
_TRIED = 1000  # so many of a block's ids are tested for being numbers
_ESSENTIALS = attrgetter("kind", "boolean", "unit")  # a change to these changes every value
_STARTS_AS_A_NUMBER = re.compile(r"^ *[-+$€£¥(]?\d[^a-zA-Z\n]*(?: ?[^\d\n]{1,8})?$", re.MULTILINE)


class Reason(IntEnum):
    """Why a row is no record, in the order of the notes."""

    BLANK = auto()
    COMMENT = auto()
    NOTE = auto()
    TOTAL = auto()
    HEADER = auto()


class Meanings:
    def __init__(self, tables: Callable[[], Iterator[Any]] | None = None, files: int = 1) -> None:
        self._tables = tables
        self.files = files
        self._is_blind = False  # to the other files, as a worker is
        self.first: str | None = None  # the file that gives the notes for all
        self._restarts = can_restart()
        self._lock = threading.RLock()
        self._meanings: dict[str, Meaning] = {}
        self._spellings: dict[str, Spellings] = {}
        self._totals: Totals | None = None
        self._contradiction: Contradicted | None = None  # until the job starts again
        self._left_out: dict[Reason, dict[tuple[str, int], str]] = defaultdict(dict)

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets what has been decided, and can read only its own files."""
        return vars(self) | {"_tables": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        self._is_blind = self.files > 1

    def _all(self, table: CellTable) -> Iterator[CellTable]:
        return self._tables() if self._tables and self.files > 1 else iter([table])

    def _cells(self, table: CellTable, name: str) -> Iterator[Any]:
        for each in self._all(table):
            for column in [table.header.find(name)] if each is table else each.header.matches(name):
                yield from each.scan(column)

    def of(self, table: CellTable, name: str) -> Meaning:
        with self._lock:
            if self._contradiction:  # which other threads must not outrun with errors of their own
                raise self._contradiction
            key = _key(table, name)
            if key not in self._meanings:
                guess = _guessed(table, name)
                if guess is None:
                    return self.settle(table, name)
                self._meanings[key] = replace(guess, settled=table.whole and self.files == 1)
            return self._meanings[key]

    def settle(self, table: CellTable, name: str) -> Meaning:
        """Decide from every cell. This raises if rows may have been read by a wrong guess."""

        with self._lock:
            key = _key(table, name)
            guess = self._meanings.get(key)
            if guess and guess.settled:
                return self.of(table, name)
            evidence = Evidence()
            for cells in self._cells(table, name):
                evidence.add(table.tidy(cells))
            meaning = replace(_completed(table, evidence.meaning()), settled=True)
            self._meanings[key] = meaning
            if guess is None:
                return meaning
            remade = _ESSENTIALS(guess) != _ESSENTIALS(meaning)
            if remade:
                self._spellings.pop(key, None)
            matters = evidence.dotted or not guess.presumed
            misread = matters and meaning.decimal and guess.decimal not in (None, meaning.decimal)
            if misread or (remade and self._restarts):
                self._contradict(_MISREAD, table, name)
            return meaning

    def levels(self, table: CellTable, name: str, cells: list[str]) -> Sequence[str | None]:
        """The level of each distinct cell, or None for one that is missing."""
        with self._lock:
            spellings = self._spelling(table, name)
            if (gaps := spellings.exceptions(cells)) is not None:
                if not self.of(table, name).settled and _unexpected(spellings, cells[:_TRIED]):
                    self.settle(table, name)
                if new := [cell for cell in gaps if cell not in spellings.names]:
                    spellings = self._learn(table, name, new)
                return [spellings.names[c] if c in gaps else c for c in cells] if gaps else cells
            levels = list(map(spellings.names.get, cells))
            unnamed = [cell for cell, level in zip(cells, levels, strict=True) if level is None]
            if new := [cell for cell in unnamed if cell not in spellings.names]:
                levels = list(map(self._learn(table, name, new).names.get, cells))
            return levels

    def _learn(self, table: CellTable, name: str, cells: list[str]) -> Spellings:
        if not self.of(table, name).settled and _unexpected(self._spelling(table, name), cells):
            self.settle(table, name)
        spellings = self._spelling(table, name)
        count = len(spellings.names)
        guessed = spellings.guess(plain_names(cells, self.of(table, name)))
        # Without restarts a guess could not be taken back.
        if not spellings.settled and not (guessed and (self._restarts or table.whole)):
            self._settle_levels(table, name, dict(islice(spellings.names.items(), count)))
        return spellings

    def _spelling(self, table: CellTable, name: str) -> Spellings:

        key = _key(table, name)
        if key not in self._spellings:
            self._spellings[key] = Spellings(
                column=table.header.stored(name),
                na=table.reading.na,
                keep=table.reading.keep,
                numeric=self.of(table, name).kind == "number",
                quotes_text=table.quotes_text(table.header.find(name)),
            )
        return self._spellings[key]

    def _settle_levels(self, table: CellTable, name: str, given: dict[str, str | None]) -> None:
        counts: Counter[str] = Counter()
        for cells in self._cells(table, name):
            counts.update(dict(cells.drop_nulls().rename("cell").value_counts().rows()))
        spellings = self._spelling(table, name)
        spellings.settle(counts, plain_names(list(counts), self.of(table, name)))
        if spellings.passed:
            given = {cell: cell for cell, level in spellings.names.items() if level} | given
        changed = any(spellings.names.get(cell, level) != level for cell, level in given.items())
        if changed or (self._is_blind and self._restarts):
            self._contradict(_RESPELT, table, name)

    def _contradict(self, message: str, table: CellTable, name: str) -> NoReturn:
        as_labels = message == _RESPELT
        error = Contradicted(tr(message, name=name, origin=table.origin), name, as_labels)
        if self._restarts and self._tables:
            self._contradiction = error
        raise error

    def settle_any(self, table: CellTable, name: str, as_labels: bool) -> None:
        """Settle a column's meaning or its levels, before a job starts again."""
        self._contradiction = None
        key = _key(table, name)
        if as_labels and not self._spelling(table, name).settled:
            self._settle_levels(table, name, {})
        elif not as_labels:
            if key in self._meanings and not self._meanings[key].settled:
                del self._meanings[key]
                self._spellings.pop(key, None)
            self.settle(table, name)

    def totals(self, table: CellTable) -> Totals:

        with self._lock:
            if self._totals is None or self._is_blind:
                self._totals = Audit(self._all(table)).totals()
            return self._totals

    def leave_out(self, reason: Reason, origin: str, row: int, text: str = "") -> None:
        """Count a row that is no record. Later passes count it again to no effect."""
        self._left_out[reason][origin, row] = text[:30]

    def findings(self) -> set[tuple[Any, ...]]:
        """What a worker has met in its part: rows that it left out, and levels that it guessed."""
        left_out = self._left_out.items()
        rows = {("row", why, *at, text) for why, places in left_out for at, text in places.items()}
        guessed = [each for each in self._spellings.values() if not each.settled]
        return rows | {("level", s.column, *pair) for s in guessed for pair in s.names.items()}

    def take_in(self, findings: set[tuple[Any, ...]]) -> None:
        """Merge the findings of all the workers, whose guesses must agree."""
        guesses: dict[str, dict[str, str | None]] = defaultdict(dict)
        for kind, name, *rest in findings:
            if kind == "row":
                self.leave_out(name, *rest)
            else:
                guesses[name][rest[0]] = rest[1]
        for name, guessed in guesses.items():
            assert self._tables is not None
            table = next(each for each in self._tables() if each.header.matches(name))
            if list(self.levels(table, name, list(guessed))) != list(guessed.values()):
                self._contradict(_RESPELT, table, name)

    def notes(self) -> list[str]:
        notes = []
        for reason, rows in sorted(self._left_out.items()):
            places = [(*place, text) for place, text in sorted(rows.items())]
            notes.append(_left_out_note(reason, len(rows), self._some(places)))
        if self._totals and self._totals.doubtful:
            some = self._some(self._totals.doubtful)
            notes.append(
                tr(
                    "Kept as data, since the numbers are no sum or mean of other rows: {rows}.",
                    rows=some,
                )
            )
        return notes + [note for each in self._spellings.values() for note in each.notes]

    def _some(self, places: list[tuple[str, int, str]]) -> str:
        """The first few are worded, and the rest only counted."""
        named = [self._place(*each) for each in places[:_NAMED_ROWS]]
        return listing([*named, *places[_NAMED_ROWS:]], _NAMED_ROWS)

    def _place(self, origin: str, row: int, text: str) -> str:
        place = row_name(row, origin) if self.files > 1 else tr("row {number}", number=row)
        return tr("{row} ({text!r})", row=place, text=text) if text else place


def _left_out_note(reason: Reason, count: int, rows: str) -> str:
    match reason:
        case Reason.BLANK:
            return tr_count(
                "Left out {n:,} row as blank at the end: {rows}.",
                "Left out {n:,} rows as blank at the end: {rows}.",
                count,
                rows=rows,
            )
        case Reason.COMMENT:
            return tr_count(
                "Left out {n:,} row as comments: {rows}.",
                "Left out {n:,} rows as comments: {rows}.",
                count,
                rows=rows,
            )
        case Reason.NOTE:
            return tr_count(
                "Left out {n:,} row as notes: {rows}.",
                "Left out {n:,} rows as notes: {rows}.",
                count,
                rows=rows,
            )
        case Reason.TOTAL:
            return tr_count(
                "Left out {n:,} row as totals or means: {rows}.",
                "Left out {n:,} rows as totals or means: {rows}.",
                count,
                rows=rows,
            )
        case Reason.HEADER:
            return tr_count(
                "Left out {n:,} row where the header is repeated: {rows}.",
                "Left out {n:,} rows where the header is repeated: {rows}.",
                count,
                rows=rows,
            )


def _key(table: CellTable, name: str) -> str:
    return table.keys[table.header.find(name)]


def _completed(table: CellTable, meaning: Meaning) -> Meaning:
    """Add what the user has said, and what the file shows where a column does not."""
    decimal = table.reading.decimal or meaning.decimal
    meaning = replace(meaning, decimal=decimal, order=table.reading.date_order or meaning.order)
    if decimal or meaning.kind != "number":
        return meaning
    marks = table.marks_in_file
    presumed = marks == {"."} or (not marks and table.point_by_default)
    return replace(meaning, decimal="." if presumed else None, presumed=presumed)


def _guessed(table: CellTable, name: str) -> Meaning | None:
    """Guess a column's meaning from the head, or give None if that shows too little."""

    cells = table.head_cells(table.header.find(name))
    text = "\n".join(cells)
    plain = table.reading.decimal != "," and not table.reading.na
    if plain and len(cells) >= 5 and CLEAN.fullmatch(text):
        decimal = "." if ONLY_A_POINT.search(text) else None
        return _completed(table, Meaning("number", decimal=decimal))
    if len(cells) >= 5 and _are_words(set(cells)) and not table.reading.na:
        return Meaning("text")
    evidence = Evidence()
    evidence.add(table.tidy(pl.Series(cells, dtype=pl.String)))
    meaning = evidence.meaning()
    if table.whole and table.reading.shared.files == 1:
        words = meaning.empty and {cell.lower() for cell in cells} & {"none", "nil"}
        return Meaning("text") if words else _completed(table, meaning)
    mixed = evidence.forms or (meaning.kind == "text" and (evidence.numbers or evidence.dates))
    doubtful = mixed and (meaning.kind != "text" or 10 * sum(evidence.forms.values()) > len(cells))
    return None if evidence.count < 5 or doubtful else _completed(table, meaning)


def _are_words(cells: set[str]) -> bool:

    words = [cell for cell in cells if is_word(cell) and cell.lower() not in ("true", "false")]
    return len(words) > 1 and not re.search(r"\d|(?i:inf)", "".join(cells))


def _unexpected(spellings: Spellings, cells: Sequence[str]) -> bool:
    """Whether a word has turned up among numbers, or a number or date among words."""

    if spellings.numeric:
        cells = [cell for cell in cells if cell.lower() not in MISSING]
        return not all(map(str.isdigit, cells)) and not are_plain(cells)
    return bool(_STARTS_AS_A_NUMBER.search("\n".join(cells)))
