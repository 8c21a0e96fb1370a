"""Where the table lies among a file's rows: below titles and headers, above notes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise, zip_longest

from lineal.errors import LinealError, listing
from lineal.language import tr
from lineal.tables.base import Reading
from lineal.tables.names import fold
from lineal.tables.text import units
from lineal.tables.text.dates import is_date
from lineal.tables.text.headers import Row, column_names, is_comment, uncommented, usual_width
from lineal.tables.text.numbers import MISSING, are_plain, is_number

HEAD_ROWS = 100  # the header is among these
_HEADING_ROWS = 8  # below the header
_DESCRIBES = re.compile(r"(units?|frequency|source|地区|频度|频率|单位|来源):?")
_NOTE = re.compile(r"(sources?|notes?|quelle)\b|(数据|资料)?来源|[备附]?注|说明|\*")
_ALMOST_A_NUMBER = re.compile(r"[<>≤≥~≈=]* ?[-+]?[0-9]")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    first_row: int  # index of the first row of data
    numeric: list[bool]  # which columns hold mostly numbers or dates
    remarks: list[str]
    end: int | None = None  # index of the row at which another table starts

    def is_comment(self, row: Row) -> bool:
        """A # may also start a field, in a whole row whose first column is text."""
        is_field = len(row) == len(self.names) and not any(self.numeric[:1])
        return is_comment(row) and not is_field


def wanted_in(row: Sequence[str], wanted: Sequence[str]) -> int:
    return len({fold(name) for name in wanted} & {fold(cell) for cell in row if cell})


def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def is_word(cell: str) -> bool:
    return cell.lower().rstrip("\0") not in MISSING and not is_value(cell)


def is_prose(row: Row, numeric: Sequence[bool]) -> bool:
    """Whether a short row has words, rather than the start of the table's numbers."""
    if all(map(is_word, row)):
        return any(numeric[len(row) :])
    words, values = _among_numbers(row, numeric)
    return words > values


def _among_numbers(row: Row, numeric: Sequence[bool]) -> tuple[int, int]:
    """How many words and how many values a row has in the columns of numbers."""
    cells = list(compress(row, numeric))
    return sum(map(is_word, cells)), sum(map(is_value, cells))


def numeric_columns(rows: Sequence[Sequence[str]]) -> list[bool]:
    return list(map(_mostly_values, zip_longest(*rows, fillvalue="")))


def _mostly_values(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING]
    return are_plain(present) or 2 * sum(map(is_value, present)) > len(present)


def find_layout(rows: Sequence[Row], reading: Reading, origin: str, spaced: bool = False) -> Layout:
    """`rows` start below those that the option skip passes over. `spaced` rows were split at
    spaces."""
    skipped = reading.skip or 0
    rows = uncommented(rows, reading, origin, spaced)
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        if skipped:
            raise LinealError(
                tr("{origin} is empty below the lines that are skipped.", origin=origin)
            )
        raise LinealError(tr("{origin} is empty.", origin=origin))
    head = filled[:HEAD_ROWS] if reading.skip is None else filled[:1]
    header = _named_row(rows, head, reading)
    end = None if header is None else _second_table(rows, header, reading, origin)
    below = [i for i in filled if i > (header or 0) and (end is None or i < end)] or filled
    below = below[: 2 * HEAD_ROWS]
    body = [rows[i] for i in below[(len(below) - 1) // 2 * (len(below) > 20) :]]
    body = body[: max(5, 2000 // len(body[0]))]
    width = usual_width(body[::-1])
    numeric = numeric_columns([row for row in body if len(row) >= width])
    if header is None:
        header = _likely_header(rows, head, numeric, width)
    if header is None:
        starts = (i for i in filled if len(rows[i]) >= width and any(map(is_value, rows[i])))
        first = next(starts, filled[0]) if reading.skip is None and any(numeric) else filled[0]
        names = [f"V{j + 1}" for j in range(width)]
        remarks = [tr("no header")]
    else:
        first = header + 1
        na = {word.lower() for word in reading.na}
        for i in [i for i in filled if i > header][:_HEADING_ROWS]:  # units, or more names
            if not _is_heading(rows[i], rows[header], numeric, body, na):
                break
            first = i + 1
        block = [i for i in filled if header - 3 < i < min(first, header + 4)]
        names = column_names([rows[i] for i in block], block.index(header), width, reading.wanted)
        remarks = [tr("header in row {row}", row=skipped + header + 1)] if header else []
    if first > (header or 0) + 1 or (header is None and first):
        remarks.append(tr("data from row {row}", row=skipped + first + 1))
    if end is not None:
        remarks.append(tr("without the second table, from row {row}", row=skipped + end + 1))
    if reading.names is not None:
        names = _renamed(names, reading.names, body, origin)
    return Layout(names=names, first_row=first, numeric=numeric, remarks=remarks, end=end)


def _renamed(names: Row, given: Sequence[str], body: Sequence[Row], origin: str) -> Row:
    width = max(len(names), *map(len, body))
    beyond = [cell for row in body for cell in row[len(given) :] if cell]
    if len(given) > width or 2 * len(beyond) > len(body) or any(map(is_value, beyond)):
        raise LinealError(
            tr(
                "The option names gives {count} names, but {origin} has {width} columns.",
                count=len(given),
                origin=origin,
                width=width,
            )
        )
    return [*given, *[""] * (len(names) - len(given))]


def _is_heading(row: Row, header: Row, numeric: list[bool], body: list[Row], na: set[str]) -> bool:
    """Units or more names stand above the numbers, and no cell looks like those below it."""
    cells = [(j, cell, numeric[j]) for j, cell in enumerate(row[: len(numeric)]) if cell]
    figures = [cell for _, cell, number in cells if number]
    if len(cells) == len(figures) > 2 and not all(numeric) and len(set(figures)) == 1:
        return bool(re.fullmatch("(19|20)[0-9]{2}", figures[0]))  # the year of every column
    words = [c for _, c, number in cells if number and is_word(c) and c.lower() not in na]
    if not words or any(_ALMOST_A_NUMBER.match(w) and not w[0].isdigit() for w in words):
        return False
    for j, cell, number in cells:
        repeats = sum(other[j : j + 1] == [cell] for other in body if other is not row)
        if is_value(cell) if number else repeats:
            return False
    # A name with words in place of its numbers is a row of data, unless those words are units.
    named = any(not number and cell not in header for _, cell, number in cells)
    unit = all(units.is_known(units.unit_name(word)) or word[0] in "([（%" for word in words)
    names = len(words) == sum(numeric) and len(set(words)) > 1
    return not named or unit or names or bool(_DESCRIBES.fullmatch(fold(row[0]))) or not all(header)


def _named_row(rows: Sequence[Row], head: list[int], reading: Reading) -> int | None:
    """The row with most of the names asked for; of equals, the first that is no mere title."""
    wanted = set(map(fold, reading.wanted))
    best = (0, True)  # which any row with one of the names beats
    header = None
    for i in head if wanted and reading.names is None else ():
        score = (len(wanted.intersection(map(fold, rows[i]))), sum(map(bool, rows[i])) > 1)
        if score > best:
            best = score
            header = i
        if best == (len(wanted), True):
            break
    return header


def _likely_header(rows: list[Row], head: list[int], numeric: list[bool], width: int) -> int | None:
    """The fullest row that has words where the columns have numbers, above the data."""
    if not any(numeric):
        fullest = max(head, key=lambda i: sum(map(bool, rows[i])))
        return None if _is_like(rows[fullest], rows[fullest + 1 :][:20]) else fullest
    candidates: list[int] = []
    for i in head:
        words, values = _among_numbers(rows[i], numeric)
        present = sum(map(bool, rows[i]))
        if values >= max(words, 1) and 2 * present > width + (width > 2):
            break
        if words > values and (present > 1 or sum(numeric) == 1 >= width - 1):
            candidates.append(i)
    return max(candidates, key=lambda i: sum(map(bool, rows[i])), default=None)


def _is_like(row: Row, below: Sequence[Row]) -> bool:
    """Whether a cell has a number and a unit just as those below it do."""
    for cell, *cells in zip(row, *filter(None, below), strict=False):
        forms = [re.sub(r"[0-9][0-9.,]*", "0", each) for each in (cell, *cells)]
        if cell[:1].isdigit() and 2 * forms[1:].count(forms[0]) > len(cells):
            return True
    return False


def _second_table(rows: Sequence[Row], header: int, reading: Reading, origin: str) -> int | None:
    """Find where rows of numbers give way to a gap and then a header of other names."""
    names = [fold(cell) for cell in rows[header] if cell]
    filled = [i for i in range(header + 1, len(rows)) if any(rows[i])]
    last = None  # the latest row of data
    for i, following in pairwise(filled):
        if last == i - 1 and any(rows[i][1:]):  # which spares most rows a closer look
            last = i
            continue
        cells = [cell for cell in rows[i] if cell]
        if len(cells) > 1 and any(map(is_value, cells)):
            last = i
        elif (
            last is not None
            and last < i - 1
            and len(set(cells)) == len(cells) > 1
            and all(map(is_word, cells))
            and any(map(is_value, rows[following]))
        ):
            if list(map(fold, cells)) == names:
                later = [rows[k] for k in filled if k > i][:10]
                titled = any(map(any, rows[last + 1 : i]))
                if titled and _other_periods(rows[max(header + 1, last - 9) : last + 1], later):
                    return last + 1
                continue
            if wanted_in(cells, reading.wanted) == wanted_in(rows[header], reading.wanted):
                raise LinealError(
                    tr(
                        "{origin} has a second table with {columns}, from row {row}. Give "
                        "skip={skip} to read that one, or save each in a file of its own.",
                        origin=origin,
                        columns=listing(reading.wanted),
                        row=(reading.skip or 0) + i + 1,
                        skip=(reading.skip or 0) + i,
                    )
                )
            return last + 1
    return None


def _other_periods(earlier: Sequence[Row], later: Sequence[Row]) -> bool:
    """Whether one table starts its rows with months, as in 192607, and the other with years."""
    firsts = [[row[0] for row in rows if row and row[0][:4].isdigit()] for rows in (earlier, later)]
    before, after = ({len(cell) for cell in cells} for cells in firsts)
    return len(before) == len(after) == 1 and abs(before.pop() - after.pop()) > 1


def rows_above_footer(rows: Sequence[Row], layout: Layout) -> int:
    """How many of a table's last rows are left without the blank rows and notes below them."""
    end = len(rows)
    while end and (not any(rows[end - 1]) or _is_note(rows, end - 1, layout)):
        end -= 1
    return end


def _is_note(rows: Sequence[Row], index: int, layout: Layout) -> bool:
    row = rows[index]
    cells = [cell for cell in row if cell]
    if len(layout.names) < 2:
        return False
    if layout.is_comment(row):
        return True
    if not all(map(is_word, cells)):
        return False
    top = index  # of the run of rows that have one cell each
    while top and sum(map(bool, rows[top - 1])) == 1:
        top -= 1
    apart = not all(map(any, rows[max(top - 1, 0) : index]))
    apart = apart or any(_NOTE.match(fold("".join(above))) for above in rows[top:index])
    is_short = len(cells) < len(layout.names)
    if _NOTE.match(fold(cells[0])) and (is_short or apart or len(cells[0]) > 4):
        return any(layout.numeric) or is_short
    among_numbers = [layout.numeric[j : j + 1] == [True] for j, cell in enumerate(row) if cell]
    if len(cells) == 1:  # it may also be a name whose numbers are all missing
        return len(row) == 1 or apart or (among_numbers[0] and not _ALMOST_A_NUMBER.match(cells[0]))
    return all(among_numbers) and any(" " in cell or len(cell.encode()) > 11 for cell in cells)
