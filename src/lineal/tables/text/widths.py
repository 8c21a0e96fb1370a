"""A header with one name fewer than its rows have fields."""

import re
from collections.abc import Sequence
from itertools import pairwise

from lineal.tables.text.headers import Row, usual_width
from lineal.tables.text.layout import is_value


def aligned_names(names: Row, rows: Sequence[Row], text: str, separator: str) -> Row:
    """Add a blank name for the extra field, where the rows show which it is. R's write.table
    leaves its row names unnamed, and other programs end each row with a separator."""
    if usual_width(rows) != len(names) + 1:
        return names
    long = [row for row in rows if len(row) == len(names) + 1]
    if 2 * sum(bool(row[-1]) for row in long) <= len(long) and not _quotes_first(long, text):
        return names if any(is_value(row[-1]) for row in long) else [*names, ""]
    if len(long) == len(rows) and _has_row_names(long, text, separator):
        return ["", *names]
    return names


def _quotes_first(rows: Sequence[Row], text: str) -> bool:
    """Whether the first field is a quoted number beside bare ones, as R writes row names."""
    first, *others = rows[0]
    bare = any(is_value(cell) and f'"{cell}"' not in text for cell in others)
    return first.isdigit() and f'\n"{first}"' in text and bare


def _has_row_names(rows: Sequence[Row], text: str, separator: str) -> bool:
    first = [row[0] for row in rows]
    if len(set(first)) < len(first):
        return False
    if _quotes_first(rows, text):
        return True
    if separator == "," and _has_split_numbers(rows):
        return False
    if not all(map(is_value, first)):
        return True
    if not all(map(str.isdigit, first)):
        return False
    last = {row[-1] for row in rows}
    return any(map(is_value, last)) or min(map(int, first)) <= 1 < len(last)


def _has_split_numbers(rows: Sequence[Row]) -> bool:
    """Whether some comma may be within a number, as in 1,200 or 2,5."""
    columns = list(zip(*rows, strict=True))
    points = any("." in cell and is_value(cell) for row in rows for cell in row)
    head = re.compile("[-$]?[0-9]{1,3}" if points else "-?[0-9]+").fullmatch
    tail = re.compile(r"[0-9]{3}(\.[0-9]+)?" if points else "[0-9]+").fullmatch
    return any(all(map(head, left)) and all(map(tail, right)) for left, right in pairwise(columns))
