"""When two spellings mean the same column, or the same level of a factor."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
lazy import unicodedata

from lineal.errors import LinealError, listing, suggestion
from lineal.language import restated, sentences, tr
lazy from lineal import dialects

_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_WHOLE = re.compile(r"(-?)0*([1-9][0-9]*)(?:\.0*)?", re.ASCII)
_TRUTH_KEYS = {"true": "1", "false": "0"}
FULL_WIDTH = (
    "～＋−－＊／＾：｜＆＜＞＝！，．（）［］｀“”‘’０１２３４５６７８９"  # which formulas take
)
# Outside ASCII, everything else but white space may be part of a name.
LETTER = rf"[A-Za-z_]|[^\x00-\x7f\s{FULL_WIDTH}]"
NAME = rf"(?:{LETTER})(?:{LETTER}|[0-9０-９.])*"
# What version 4 of the model file left out of backticks, and what keys still do.
_IN_KEYS = r"[A-Za-z_]|[^\x00-\x7f\s～＋−]"
KEY = rf"(?:{_IN_KEYS})(?:{_IN_KEYS}|[0-9.])*"
TRUTH = {"True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0}


def fold(name: str) -> str:
    """A name without its case, its full-width forms and its runs of white space."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def half_width(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def quoted(name: str, bare: str = NAME) -> str:
    """As a formula spells it."""
    plain = re.fullmatch(bare, name) and name not in TRUTH
    return name if plain else "`" + name.replace("`", "``") + "`"


class Header:
    """Column names, looked up exactly or else by their folded form."""

    def __init__(self, names: Sequence[str], owner: str = "") -> None:
        """`owner` is what messages call the table, if it has a name."""
        self.names = list(names)
        self.owner = owner
        self._exact = _positions(self.names)

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        return _positions(map(fold, self.names))

    def matches(self, name: str) -> list[int]:
        return self._exact.get(name) or self._folded.get(fold(name), [])

    def stored(self, name: str) -> str:
        """The name as the table spells it."""
        return self.names[self.find(name)]

    def find(self, name: str) -> int:
        positions = self.matches(name)
        if len(positions) == 1:
            return positions[0]
        owner = restated(self.owner) or tr("the table")
        if positions:
            places = listing([position + 1 for position in positions])
            raise LinealError(
                tr(
                    "The name {name!r} is a duplicate in {table}: it fits columns {places}. "
                    "Rename all but one, or name all the columns with the option names.",
                    name=name,
                    table=owner,
                    places=places,
                )
            )
        if (foreign := dialects.for_column(name)) and self.matches(foreign[0]):
            raise LinealError(
                tr(
                    "There is no column {name!r} in {table}. Write {spelling}.",
                    name=name,
                    table=owner,
                    spelling=foreign[1],
                )
            )
        named = [each for each in self.names if each]
        mistyped = dialects.for_mistyped(name)
        shown = [repr(each[:80] + "…" * (len(each) > 80)) for each in named]
        absent = tr(
            "There is no column {name!r} in {table}.{suggestion}",
            name=name,
            table=owner,
            suggestion=tr(" {advice}", advice=mistyped) if mistyped else suggestion(name, named),
        )
        if not shown:
            raise LinealError(sentences(absent, tr("Its columns are unnamed.")))
        columns = tr("Its columns are {columns}.", columns=listing(shown, 20))
        raise LinealError(sentences(absent, columns))


def _positions(names: Iterable[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return positions


def level_name(value: object) -> str:
    """The name of a level; 2.0 is named as 2 is."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value)


def level_key(name: str) -> str:
    """What is left of a level's name when the way it was stored is set aside."""
    name = unicodedata.normalize("NFC", name.strip())
    if name.isascii() and name.isdigit():
        return name.lstrip("0") or "0"
    if whole := _WHOLE.fullmatch(name):  # which may have more digits than a float
        return whole[1] + whole[2]
    if _DECIMAL.fullmatch(name):
        return level_name(float(name))
    return _TRUTH_KEYS.get(name.lower(), name)


def is_decimal(name: str) -> bool:
    return bool(_DECIMAL.fullmatch(name))


def sorted_levels(names: Iterable[str], declared: Sequence[str] = ()) -> list[str]:
    """The declared ones in their order. Then the others, by value if all are numbers and else by
    code point."""
    if declared:
        present = set(names)
        first = [name for name in declared if name in present]
        return first + sorted_levels(present.difference(first))
    ordered = sorted(names)
    return sorted(ordered, key=float) if all(map(is_decimal, ordered)) else ordered
