"""The names of the columns, from comment lines and from headers of several rows."""

import re
from collections import Counter
from collections.abc import Sequence

from lineal.errors import LinealError
from lineal.language import tr
from lineal.tables.base import Reading
from lineal.tables.names import fold
from lineal.tables.text.numbers import MISSING, is_number

Row = list[str]  # cells without their padding
_UNIT_NOTE = re.compile("单位[:：]")
_PROSE = {"of", "the", "and", "for", "from", "against", "versus", "vs", "by", "with"}


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest length of the rows, the earliest in a tie, or 0 if there are none."""
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def named_width(names: Sequence[str]) -> int:
    return max((j + 1 for j, name in enumerate(names) if name), default=0)


def is_comment(row: Sequence[str]) -> bool:
    """Whether a row starts with a # that is not #N/A, or a rank or a colour such as #3."""
    first = row[0] if row else ""
    is_data = first.lower() in MISSING or re.fullmatch("#(?:[0-9]+|[0-9a-fA-F]{6})", first)
    return first.startswith("#") and not is_data


def uncommented(rows: Sequence[Row], reading: Reading, origin: str, spaced: bool) -> list[Row]:
    """Blank the comments above the table, but for one that names its columns."""
    start = next((i for i, row in enumerate(rows) if any(row) and not is_comment(row)), None)
    comments = [i for i in range(start or 0) if any(rows[i])]
    if start is None or not comments:
        return list(rows)
    data = [row for row in rows[start:][:50] if any(row) and not is_comment(row)]
    width = usual_width(data)
    wanted = set(map(fold, reading.wanted))
    blanked: list[Row] = [[] for _ in range(start)] + list(rows[start:])
    if reading.names is not None:
        return blanked

    def merit(row: Row) -> int:
        return len(wanted.intersection(map(fold, row)))

    namings = {i: _as_names(rows[i], data, wanted, spaced) for i in comments}
    best = max(reversed(comments), key=lambda i: merit(namings[i]))
    names = namings[best]
    is_data = any(map(is_number, data[0]))
    if merit(names) <= max(map(merit, data[:3])) and (not is_data or merit(data[0])):
        return blanked
    prose = spaced and _PROSE.intersection(map(fold, names)) - wanted
    if len(names) == width and not prose and (merit(names) or not wanted):
        blanked[best] = names
    elif merit(names):
        raise LinealError(
            tr(
                "The comment in row {row} of {origin} does not give one name to each of its "
                "{width} columns. Name them all with the option names.",
                row=(reading.skip or 0) + best + 1,
                origin=origin,
                width=width,
            )
        )
    return blanked


def _as_names(row: Row, data: Sequence[Row], wanted: set[str], spaced: bool) -> Row:
    bare = row[0].lstrip("#").strip()
    if not spaced:  # the sign may be part of a name, as in '# of rooms'
        return [bare, *row[1:]] if fold(bare) in wanted else row
    counts = [each[0] for each in data] == [str(k + 1) for k in range(len(data))]
    if row[0] == "#" and counts and len(row) == len(data[0]):
        return row
    return [bare] * bool(bare) + row[1:]


def column_names(block: Sequence[Row], header: int, width: int, wanted: Sequence[str]) -> Row:
    """Name the columns from the row `header` of a block, with the help of its other rows."""
    names = list(block[header])
    if len(names) == width - 1:
        return names  # the reader decides whether the unnamed column is the first or the last
    names += [""] * (width - len(names))
    rows = [row + [""] * (len(names) - len(row)) for row in block]
    rows = [["" if _UNIT_NOTE.match(cell) else cell for cell in row] for row in rows]
    rows = [row for k, row in enumerate(rows) if k == header or sum(map(bool, row)) > 1]
    if len(rows) == 1:
        return names
    lacking = {_squeezed(name): name for name in wanted if fold(name) not in map(fold, names)}
    paths = _paths(rows)
    spanned = Counter(path[0] for path in paths if len(path) > 1)
    for j, path in enumerate(paths):
        if path and (not names[j] or (names[j] == path[0] and spanned[path[0]] > 1)):
            names[j] = path[-1]
    counts = Counter(names)
    # A group's name that stands amid its columns does not show where they start.
    depths = {(name, len(path)) for name, path in zip(names, paths, strict=True)}
    uneven = Counter(name for name, _ in depths)
    trusted = not any(count > 1 for name, count in uneven.items() if name)
    for j, path in enumerate(paths):
        if counts[names[j]] > 1 and names[j] and trusted:
            names[j] = "_".join(path)
        tails = ["".join(path[k:]) for k in range(len(path))] if trusted else []
        spellings = map(_squeezed, [*tails, *path])
        names[j] = next((lacking[each] for each in spellings if each in lacking), names[j])
    return names


def _paths(rows: Sequence[Row]) -> list[Row]:
    """Each column's cells from the top. A merged cell has its text only in its first column."""
    paths: list[Row] = []
    spanning = [""] * len(rows)
    for cells in zip(*rows, strict=False):
        for k, cell in enumerate(cells):
            if cell or not any(cells[k:]):
                spanning[k:] = [cell] + [""] * (len(rows) - k - 1)
        paths.append(list(dict.fromkeys(filter(None, spanning))))
    return paths


def _squeezed(name: str) -> str:
    return re.sub(r"[ _./-]", "", fold(name))
