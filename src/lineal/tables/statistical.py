"""Stata, SPSS and SAS files, through pyreadstat."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
lazy import pyreadstat

from lineal.errors import LinealError, listing
from lineal.language import mark, sentences, tr
from lineal.numerics.double_double import Array
from lineal.tables.base import Block, Kind, Labels, Reading, Request, Table
from lineal.tables.frames import FrameTable, make_frame
from lineal.tables.names import Header, level_key, level_name
from lineal.tables.remote import open_bytes

_CHUNK_CELLS = 1 << 23  # pyreadstat makes a Python object of each
_FACTOR_SHARE = 0.75  # of a column's distinct values, that must have labels
_DAY = 86_400_000_000  # in microseconds, as all ticks are
_SECOND = 1_000_000
_XPORT_RECORD = 80  # bytes


@dataclass(frozen=True)
class Clock:
    """What the numbers count, in a column whose display format matches."""

    formats: str
    tick: int
    epoch: str | None  # None for durations


# pyreadstat's own conversion knows few of each program's formats.
_STATA = (Clock(r"%-?t?d", _DAY, "1960-01-01"), Clock(r"%-?t[cC]", 1000, "1960-01-01"))
_SPSS = (
    Clock(r"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR", _SECOND, "1582-10-14"),
    Clock(r"[DM]?TIME", _SECOND, None),
)
_SAS_DATES = r"(NL|WEEK|WORD)?DAT[EX]|DDMMYY|MM(DD)?YY|YY(MM|MON|Q)|MONYY|JULIAN|(E|B|IS)8601DA"
_SAS = (
    Clock(r"DATETIME|DATEAMPM|MDYAMPM|NLDATM|DT(DATE|MONYY)|(E|B|IS)8601D[TNZ]", _SECOND, "1960"),
    Clock(_SAS_DATES, _DAY, "1960"),
    Clock(r"TIME|HHMM|MMSS|TOD\d*\b|(E|B|IS)8601TM", _SECOND, None),
)


@dataclass(frozen=True)
class Format:
    name: str
    signature: bytes
    reader: str  # in pyreadstat
    clocks: Sequence[Clock]


_FORMATS = (
    Format("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta", _STATA),
    Format("SPSS", rb"\$FL[23]@\(#\)|\$FL[23].{60}[\x00\x02\x03]\x00\x00", "read_sav", _SPSS),
    Format(mark("SPSS portable"), rb".{456,470}SPSSPORT", "read_por", _SPSS),
    Format("SAS", rb"\x00{12}\xc2\xea\x81\x60", "read_sas7bdat", _SAS),
    Format(mark("SAS transport"), rb"HEADER RECORD\*{7}LIB(RARY|V8)", "read_xport", _SAS),
)


def statistical_format(head: bytes) -> Format | None:
    return next((each for each in _FORMATS if re.match(each.signature, head, re.DOTALL)), None)


def _plainest(values: Array) -> Array:
    """Turn times into dates if all are at midnight."""
    if values.dtype.kind != "M":
        return values
    dates = values.astype("datetime64[D]")
    return dates if np.array_equal(dates, values, equal_nan=True) else values


class StatisticalFile(Table):
    """The columns in use are held in memory. One with value labels has both codes and levels."""

    def __init__(self, path: str, origin: str, format: Format, reading: Reading) -> None:
        what = mark("the {format} file {origin}")
        replace(reading, encoding=None).refuse(what, format=tr(format.name), origin=origin)
        if format.reader == "read_por":  # the one format for which no encoding can be given
            reading.refuse(what, format=tr(format.name), origin=origin)
        self.path = path
        self.origin = origin
        self.format = format
        self.reading = reading
        self._metadata = self._read(metadataonly=True)[1]
        self.header = Header(self._metadata.column_names, origin)
        self._arrays: dict[str, Array] = {}
        self._missing = set(map(level_key, reading.na))
        self._occurring: dict[str, list[str]] = {}
        self._remarks: dict[str, str] = {}  # by column

    def _read(self, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        """Values that the file declares missing come as None."""
        if self.reading.encoding:
            options["encoding"] = self.reading.encoding
        read = getattr(pyreadstat, self.format.reader)
        with open_bytes(self.path) as file:
            if self._is_cut_short(file):
                raise self._unreadable(tr("it lacks its end"))
            file.seek(0)
            try:
                return read(file, output_format="dict", disable_datetime_conversion=True, **options)
            except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
                raise self._unreadable(str(error)) from None

    def _is_cut_short(self, file: IO[bytes]) -> bool:
        """Find the cuts that pyreadstat passes over, with the loss of rows or of value labels."""
        tagged = file.read(11) == b"<stata_dta>"
        size = file.seek(0, os.SEEK_END)
        if tagged:
            file.seek(max(size - 1024, 0))
            return b"</stata_dta>" not in file.read()
        return self.format.reader == "read_xport" and size % _XPORT_RECORD != 0

    def _unreadable(self, cause: str) -> LinealError:
        name = tr(self.format.name)
        if re.search("encoding|character set|codec", cause):  # untranslated
            return LinealError(
                tr(
                    "The {format} file {origin} has text that cannot be decoded. Name its "
                    "encoding with the option encoding.",
                    format=name,
                    origin=self.origin,
                )
            )
        return LinealError(
            tr(
                "The {format} file {origin} is damaged or cut short: {cause}.",
                format=name,
                origin=self.origin,
                cause=cause[:1].lower() + cause[1:],
            )
        )

    def _load(self, names: Sequence[str]) -> None:
        """Every reading parses the whole file, so a second one takes all that is left."""
        if all(name in self._arrays for name in names):
            return
        every = self.header.names
        wanted = [every[j] for name in self.reading.wanted for j in self.header.matches(name)]
        chosen = every if self._arrays else dict.fromkeys([*names, *wanted])
        parts: dict[str, list[Array]] = {name: [] for name in chosen if name not in self._arrays}
        length = _CHUNK_CELLS // len(parts) + 1
        start = 0
        while True:
            columns = self._read(usecols=list(parts), row_offset=start, row_limit=length)[0]
            for name, values in columns.items():
                parts[name].append(self._typed(name, values))
            rows = len(next(iter(columns.values())))
            start += rows
            if rows < length or start == self._metadata.number_rows:
                break
        self._arrays |= {name: _plainest(np.concatenate(parts.pop(name))) for name in list(parts)}

    def _typed(self, name: str, values: list[Any]) -> Array:
        stored = self._metadata.readstat_variable_types[name]
        if stored == "string":
            return np.array([value or "" for value in values], np.dtypes.StringDType())
        numbers = np.array(values, np.float32 if stored == "float" else np.float64)
        shown = self._metadata.original_variable_types[name] or ""
        clock = next((each for each in self.format.clocks if re.match(each.formats, shown)), None)
        if clock is None:
            whole = stored.startswith("int") and not np.isnan(numbers).any()
            return numbers.astype(np.int64) if whole else numbers
        elapsed = np.rint(numbers.astype(np.float64) * clock.tick).astype("timedelta64[us]")
        return elapsed if clock.epoch is None else np.datetime64(clock.epoch, "us") + elapsed

    def _table(self, names: Sequence[str]) -> FrameTable:
        """These columns, under the caller's spelling of their names."""
        stored = list(map(self.header.stored, names))
        self._load(stored)
        table = FrameTable.of({a: self._arrays[b] for a, b in zip(names, stored, strict=True)})
        table.origin = self.origin
        table.first_row = 1
        return table

    def _value_labels(self, name: str) -> dict[str, str]:
        """Each code's level, in the codes' order. Codes that share a label stay apart."""
        name = self.header.stored(name)
        given = self._metadata.variable_value_labels.get(name, {})
        is_text = self._metadata.readstat_variable_types[name] == "string"
        # Among numbers, a letter is the tag of a missing value, such as Stata's .a.
        codes = sorted(code for code in given if isinstance(code, str) == is_text)
        labels = {level_name(code): given[code].strip() for code in codes}
        uses = Counter(labels.values())
        return {
            code: label if uses[label] == 1 else f"{label} ({code})"
            for code, label in labels.items()
            if label and (key := level_key(code)) not in self._missing and level_key(label) != key
        }

    def _codes(self, name: str) -> list[str]:
        """The codes that occur in a column, but for those that mean missing."""
        if name not in self._occurring:
            table = self._table([name])
            codes = table.column(name).labels(0, table.size).names
            self._occurring[name] = [c for c in codes if level_key(c) not in self._missing]
        return self._occurring[name]

    def _is_factor(self, name: str) -> bool:
        """Labels for a missing code, or for the ends of a scale, do not make levels of numbers."""
        labels = self._value_labels(name)
        if not labels:
            return False
        codes = self._codes(name)
        labelled = [code for code in codes if code in labels]
        if len(labels) > 1 and len(labelled) >= _FACTOR_SHARE * len(codes):
            return True
        if labelled and self._table([name]).kind(name) == "number":
            shown = listing([f"{code} ({labels[code]})" for code in labelled], 3)
            self._remarks[name] = tr(
                "{name} as numbers, with its labelled {codes}", name=name, codes=shown
            )
        return False

    def kind(self, name: str) -> Kind:
        stored = self._table([name]).kind(name)
        return "text" if name not in self.reading.numeric and self._is_factor(name) else stored

    def declared(self, name: str) -> Sequence[str]:
        if not self._is_factor(name):
            return ()
        labels = self._value_labels(name)
        is_text = self._table([name]).kind(name) == "text"
        codes = sorted({*labels, *self._codes(name)}, key=str if is_text else float)
        return [labels.get(code, code) for code in codes]

    def is_empty(self, name: str) -> bool:
        return self._table([name]).is_empty(name)

    def notes(self) -> list[str]:
        if not self._remarks:
            return []
        remarks, *others = self._remarks.values()
        for other in others:
            remarks = tr("{first}; {second}", first=remarks, second=other)
        read = tr("Read {origin}: {remarks}.", origin=self.origin, remarks=remarks)
        advice = tr("If a code means that the value is missing, give it to the option na.")
        return [sentences(read, advice)]

    def _levels(self, name: str, known: Sequence[str]) -> Mapping[str, str]:
        """The value labels, if they name the levels. A model has settled that already."""
        labels = self._value_labels(name)
        in_use = not set(known).isdisjoint(labels.values()) if known else self._is_factor(name)
        return labels if in_use else {}

    def blocks(self, request: Request) -> Iterator[Block]:
        names = self.header.names
        used = [*request.numbers, *request.labels, *(names if request.echo else ())]
        table = self._table(used or names[:1])
        levels = {n: self._levels(n, request.known_levels.get(n, ())) for n in request.labels}
        for block in table.blocks(replace(request, echo=False)):
            labels = {name: _renamed(codes, levels[name]) for name, codes in block.labels.items()}
            rows = (block.start, block.start + block.size)
            echoed = {name: table.column(name).stored(*rows) for name in names if request.echo}
            yield replace(block, labels=labels, echo=make_frame(echoed) if request.echo else None)


def _renamed(codes: Labels, levels: Mapping[str, str]) -> Labels:
    return Labels.of_text(codes.codes, [levels.get(c, c) for c in codes.names]) if levels else codes
