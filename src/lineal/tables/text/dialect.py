"""How the lines of a delimited file split into fields."""

import csv
import re
from collections.abc import Sequence

import numpy as np

from lineal import limits
from lineal.kernels.lines import join_lines, judge_lines
from lineal.numerics.double_double import Array
from lineal.tables.text.headers import Row, usual_width
from lineal.tables.text.layout import HEAD_ROWS, wanted_in
from lineal.tables.text.numbers import is_number

SPACES = " "
WIDE_SPACES = "  "
ONE_COLUMN = "\x1f"  # a separator that no text file holds
_FIELDS = {
    SPACES: re.compile(r'"((?>(?:[^"]|"")*))"|([^ \t\r\n]+)'),
    WIDE_SPACES: re.compile(r'"((?>(?:[^"]|"")*))"|([^ \t\r\n]++(?: [^ \t\r\n]++)*)'),
}
csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))


def split_lines(text: str) -> list[str]:
    """Split at newlines only. `str.splitlines` also breaks at characters that cells may hold."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def records(lines: Sequence[str], separator: str) -> tuple[list[int], list[Row]]:
    """The index of the line where each record starts, and each record's fields."""
    starts = [0]
    rows = []
    while starts[-1] < len(lines):
        row, count = record_at(lines, starts[-1], separator)
        rows.append(row)
        starts.append(starts[-1] + count)
    return starts[:-1], rows


def record_at(lines: Sequence[str], index: int, separator: str) -> tuple[Row, int]:
    """The fields of the record that starts at a line, and how many lines it takes."""
    line = lines[index]
    if separator in _FIELDS:
        fields = _FIELDS[separator].findall(line)
        return [bare or quoted.replace('""', '"').strip() for quoted, bare in fields], 1
    if '"' not in line:
        return [field.strip() for field in line.split(separator)] if line.strip() else [], 1
    following = (lines[k] for k in range(index, len(lines)))
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        row = [field.strip() for field in next(reader)]
    except csv.Error:
        return _loosely(line, separator), 1
    if reader.line_num > 1:
        apart = [_loosely(lines[index + k], separator) for k in range(reader.line_num)]
        if _are_records(apart):
            return apart[0], 1
    return row, reader.line_num


def _loosely(line: str, separator: str) -> Row:
    """Quotes count only around a whole field. Any other is text, as a ditto mark or an inch is."""
    mark = re.escape(separator)
    field = rf' *"(?! *{mark} *" *(?:{mark}|$))(.*?)" *(?:{mark}|$)|([^{mark}]*)(?:{mark}|$)'
    line = line.rstrip("\r\n")
    fields = re.findall(field, line)[: None if line.endswith(separator) else -1]
    return [bare.strip() or quoted.replace('""', '"').strip() for quoted, bare in fields]


def _are_records(rows: Sequence[Row]) -> bool:
    """Whether lines that a quote would join are as alike as the rows of a table."""
    rows = [row for row in rows if row]
    if len(rows[0]) < 2 or len(set(map(len, rows))) > 1:
        return False
    return any(all(map(is_number, cells)) for cells in zip(*rows, strict=True))


def is_cut_short(line: str, separator: str) -> bool:
    """Whether the last line of a file ends within a quoted field."""
    last = _loosely(line, separator)[-1:] if separator not in _FIELDS else []
    return any(cell.startswith('"') and cell.count('"') == 1 and cell != '"' for cell in last)


def find_separator(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Choose the separator that brings out the names asked for, then numbers, then even rows."""
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0] if lines else ""):
        return declared[1]
    start = next((k for k, line in enumerate(lines) if line.strip()[:1] not in "#"), 0)
    lines = [line.lstrip("# ") for line in lines[max(start - 3, 0) : start]] + list(lines[start:])
    lines = lines[: max(10, min(HEAD_ROWS, 20_000 // len(lines[len(lines) // 2])))] if lines else []
    text = "".join(lines)

    def merit(separator: str) -> tuple[int, ...]:
        rows = list(filter(any, records(lines, separator)[1]))
        width = usual_width(rows)
        even = sum(len(row) == width for row in rows)
        named = max((wanted_in(row, wanted) for row in rows[:30]), default=0)
        numbers = any(is_number(cell) for row in rows[-10:] for cell in row)
        plausible = width > 1 and 2 * even > len(rows) and separator not in _FIELDS
        evenness = even if width > 1 else len(rows) // 2
        return named, numbers, plausible, evenness, separator == ONE_COLUMN

    widths = {line.count(",") for line in lines}
    if len(widths) == 1 and widths != {0} and not re.search("[\t;|]", text):
        names, _ = record_at(lines, 0, ",")
        if wanted and wanted_in(names, wanted) == len(set(wanted)):
            return ","
    present = [mark for mark in ("\t", ";", "|", ",", SPACES, WIDE_SPACES) if mark in text]
    if present == [","] and len(wanted) > 1:
        return ","
    return max([*present, ONE_COLUMN], key=merit)


def odd_lines(data: bytes, separator: str, width: int, comments: bool) -> tuple[Array, ...]:
    """Where each line ends; which are not in a record of `width` fields, quoted in the standard
    way; and whether each continues the record above. The fast parser would pad, cut or join odd
    lines without a word."""
    text = np.frombuffer(data, np.uint8)
    ends = np.empty(len(text), np.int64)  # of which only what is written takes memory
    odd = np.empty(len(text), dtype=bool)
    plain = separator not in _FIELDS and separator.isascii()
    mark, fields = (ord(separator), width) if plain else (0, 0)
    count = judge_lines(text, mark, fields, comments, ends, odd)
    ends = ends[:count].copy()
    odd = odd[:count]
    continued = np.zeros(count, dtype=bool)
    if plain and odd.any():
        join_lines(text, mark, width, ends, odd, continued)
    return ends, np.flatnonzero(odd), continued
