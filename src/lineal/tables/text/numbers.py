"""Numbers as people write them: 1.234,5 and $1,234 and €110.5M and (7) and 3.2万.

The patterns suit both Python's and polars' regular expressions, and apply after NFKC.
"""

import re
import unicodedata
from collections.abc import Sequence

import polars as pl

# These mean a missing value among numbers, but among words they are words.
ALSO_ANSWERS = frozenset(["无", "無", "空", "缺", "未知", "不详", "不詳", "缺考", "未测"])
MISSING = ALSO_ANSWERS.union(
    ["", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "<na>", "\\n"],
    ["?", "-", "--", "---", "—", "——", "–", ".", "..", "...", "***", "****", ":", "/"],
    ["#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!", "#null!"],
    ["#name?", "#spill!", "#calc!"],
    ["暂无", "暂无数据", "暂缺", "无数据", "缺失", "空值", "暫無", "暫無數據", "無數據"],
)
CURRENCY = r"(?:(?:US|HK|NT|R|A|C)?\$|[€£¥₹₩₽]|元|円)"
_POWERS = {"万亿|萬億": 12, "百万|百萬": 6, "千万|千萬": 7, "亿|億": 8, "万|萬": 4, "千": 3}
_MONEY_POWERS = {"[Kk]": 3, "[Mm]": 6, "[Bb]n?": 9}
_SIGN = "[-+−–]"
_PLAIN = re.compile(r"[-+]?\d+\.?\d*")


def _pattern(decimal: str) -> str:
    mark, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = (
        rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
        r"|[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+)"
    )
    digits = rf"(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)"
    power = f"(?:{'|'.join(_POWERS)})"
    money_power = f"(?:{'|'.join([*_POWERS, *_MONEY_POWERS])})"
    amount = (
        rf"(?:{digits}(?:[eE][-+−]?[0-9]+| ?%| ?{power})?"
        rf"|{CURRENCY} *{digits}(?: ?{money_power})?|{digits}(?: ?{money_power})? ?{CURRENCY})"
    )
    sign_inside = rf"{CURRENCY} *(?:{_SIGN}{digits}|\({digits}\))"  # as in $-5 and $(5)
    return rf"^(?:{_SIGN}? ?{amount}|{amount}-|\({amount}\)|{sign_inside})$"


PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
CLOCK = r"^([0-9]{1,4}):([0-5][0-9])(?::([0-5][0-9]))?(\.[0-9]+)?$"
CLEAN = re.compile(r"(?>-?[0-9]++(?:\.[0-9]*+)?(?:[eE][-+]?[0-9]++)?(?:\n|\Z))*")  # on lines
ONLY_A_POINT = re.compile(r"\.(?![0-9]{3}$)|^-?(?:0|[0-9]{4,})\.", re.MULTILINE)
_ANY_NUMBER = "|".join(PATTERNS.values())
# A number with an exponent comes from a program, whatever the habits of its user.
_SCIENTIFIC = r"^-?[0-9]+(?:\.[0-9]+)?[eE][-+]?[0-9]+$"


def is_number(cell: str) -> bool:
    if _PLAIN.fullmatch(cell):
        return True
    has_digit = any(map(str.isdigit, cell))
    return has_digit and bool(re.match(_ANY_NUMBER, unicodedata.normalize("NFKC", cell)))


def are_plain(cells: Sequence[str]) -> bool:
    """Whether there are cells, and all are numbers as a program writes them."""
    return any(cells) and bool(CLEAN.fullmatch("\n".join(cells)))


def tidy(cells: pl.Series, na: Sequence[str]) -> pl.Series:
    """Cells without padding or full-width forms, and null where they say that they are missing."""
    cell = pl.first().str.normalize("NFKC").str.strip_chars().str.strip_chars("\0")
    absent = cell.str.to_lowercase().is_in([*MISSING, *(word.lower() for word in na)])
    absent |= cell.str.starts_with(": ")  # Eurostat's mark, with a flag
    return cells.to_frame().select(pl.when(~absent).then(cell)).to_series()


def evidence(cells: pl.Series) -> dict[str, int]:
    """How many tidy cells can be read only with a decimal point, and how many only with a comma."""
    point, comma = (pl.first().str.contains(PATTERNS[mark]) for mark in ".,")
    proofs = {".": point & ~comma & ~pl.first().str.contains(_SCIENTIFIC), ",": comma & ~point}
    counts = cells.to_frame().select(proof.sum().alias(mark) for mark, proof in proofs.items())
    return counts.row(0, named=True)


def looks_numeric(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_ANY_NUMBER) | cells.cast(pl.Float64, strict=False).is_not_null()


def parse_plain(cells: pl.Series, decimal: str | None) -> pl.Series:
    """Parse bare numbers quickly, and null the rest. With no decimal mark, only whole ones."""
    if decimal == ".":
        return cells.cast(pl.Float64, strict=False)
    cell: pl.Expr = pl.when(~pl.first().str.contains(".", literal=True)).then(pl.first())
    if decimal == ",":
        cell = cell.str.replace(",", ".", literal=True)
    return cells.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()


def parse_dressed(cells: pl.Series, decimal: str) -> pl.Series:
    """Tidy cells as numbers; null where one is no number in this style."""
    cell = pl.first().str.replace_all("[−–]", "-")
    power = pl.lit("")
    for suffix, exponent in reversed((_POWERS | _MONEY_POWERS).items()):
        has_suffix = cell.str.contains(f"[0-9.,] ?(?:{suffix})")
        power = pl.when(has_suffix).then(pl.lit(f"e{exponent}")).otherwise(power)
    # The power joins the text, so that 110.5M is rounded once, exactly as 110500000 is.
    digits = cell.str.replace_all(f"[^0-9{decimal}]", "").str.replace(",", ".", literal=True)
    size = (digits + power).cast(pl.Float64, strict=False)
    signed = pl.when(cell.str.contains(r"[-(]")).then(-size).otherwise(size)
    bare = cell.str.replace(",", ".", literal=True) if decimal == "," else cell
    value = (
        pl.when(cell.str.contains(_SCIENTIFIC) | ~cell.str.contains("[0-9]"))
        .then(cell.cast(pl.Float64, strict=False))
        .when(cell.str.contains("[0-9.,][eE]"))
        .then(bare.cast(pl.Float64, strict=False))
        .when(cell.str.contains(PATTERNS[decimal]))
        .then(signed)
    )
    return cells.to_frame().select(value).to_series()


def parse_clock(cells: pl.Series) -> pl.Series:
    """Times of day and durations, counted in their last field: 3:07 is 187, as 0:03:07 is."""
    parts = cells.str.extract_groups(CLOCK).struct.unnest().cast(pl.Float64)
    first, second, third, fraction = parts
    two = first * 60 + second
    return (two * 60 + third).fill_null(two) + fraction.fill_null(0)
