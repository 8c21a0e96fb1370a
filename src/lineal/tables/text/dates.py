"""Dates as people write them, read as days since 1970-01-01."""

import re

import polars as pl

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<month>(?:{'|'.join(_MONTHS)})[a-z]*)\.?"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_DAY = "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:(?P<utc>z|utc)|(?P<zone>[-+][0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?"
)
_SPELLINGS = [
    f"(?i)^{date}{_TIME}$"
    for date in (
        "(?P<year>[0-9]{4})[-/.年](?P<month>[0-9]{1,2})[-/.月](?P<day>[0-9]{1,2})日?",
        f"{_DAY}[- .]+{_NAME}[- ,]+{_YEAR}",
        f"{_NAME} {_DAY},? {_YEAR}",
        f"(?P<day>[0-9]{{1,2}})[-/.](?P<month>[0-9]{{1,2}})[-/.]{_YEAR}",
    )
]
DOTTED_TIME = r"^(?:[0-9]{1,2}\.00|00?\.[0-9]{2})\.[0-9]{2}$"  # no date has a day or month of 0
_FIXED = "Etc/GMT"
UNORDERED = _SPELLINGS[-1]  # day and month as numbers before the year, in either order
# A group's name may occur only once in a pattern, so the names go.
ANY_DATE = "(?i)" + re.sub(r"P<\w+>", ":", "|".join(_SPELLINGS).replace("(?i)", ""))


def is_date(cell: str) -> bool:
    return len(cell) > 5 and any(map(str.isdigit, cell)) and bool(re.match(ANY_DATE, cell))


def orders_shown(cells: pl.Series) -> set[str]:
    """The orders proved: 'dmy' if some first number is over 12, 'mdy' if some second one is."""
    parts = cells.str.extract_groups(UNORDERED).struct
    places = {"dmy": "day", "mdy": "month"}
    return {order for order, part in places.items() if (parts[part].cast(pl.Int32) > 12).any()}


def offsets_shown(cells: pl.Series) -> set[str]:
    offsets = cells.str.extract(r"(?i):[0-9.]+ ?(?:[ap]m ?)?(z|utc|[-+][0-9:]+)$").drop_nulls()
    return set(offsets.unique())


def zone_of(offsets: set[str]) -> str:
    """The zone in which all the times are, where one whole number of hours shows it."""
    hours = {re.sub(r"(?i)^(z|utc)$", "+00", re.sub(r"(?<=\d\d):?00$", "", o)) for o in offsets}
    if len(hours) != 1 or len(offset := hours.pop()) != 3 or not -12 <= int(offset) <= 14:
        return ""
    return f"{_FIXED}{-int(offset):+d}" if int(offset) else "UTC"  # POSIX's signs are reversed


def parse_dates(cells: pl.Series, order: str | None, zone: str = "") -> pl.Series:
    """Tidy cells as the times that a clock showed; null where one is no date. With a `zone`, times
    that state an offset become those of a clock there."""
    times = pl.repeat(None, len(cells), dtype=pl.Datetime("us"), eager=True)
    for spelling in _SPELLINGS:
        if cells.str.contains(spelling).any():
            parts = cells.str.to_lowercase().str.extract_groups(spelling).struct.unnest()
            if spelling == UNORDERED and order == "mdy":
                parts = parts.rename({"day": "month", "month": "day"})
            times = times.fill_null(parts.select(_time(zone)).to_series())
    return times


def _time(zone: str) -> pl.Expr:
    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Float64).fill_null(0)

    year = pl.col("year")
    hour = number("hour")
    half = pl.col("half")
    full = pl.when(year.str.len_bytes() == 4).then(pl.lit(""))  # POSIX's rule for two digits
    century = full.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    month = pl.col("month").str.head(3).replace(_MONTHS, [str(m) for m in range(1, 13)])
    date = pl.concat_str(century + year, month, "day", separator="-")
    valid = (hour <= 24) & (number("minute") < 60) & (number("second") < 61)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    minutes = hour * 60 + number("minute")
    elapsed = ((minutes * 60 + number("second")) * 1e6).round().cast(pl.Int64)
    midnight = date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us"))
    shown = pl.when(valid).then(midnight + elapsed.cast(pl.Duration("us")))
    if not zone:
        return shown
    sign = 1 - 2 * pl.col("zone").str.starts_with("-").fill_null(False).cast(pl.Int32)
    offset = pl.duration(minutes=(number("zone") * 60 + sign * number("zone_minute")).cast(int))
    there = (shown - offset).dt.convert_time_zone(zone).dt.replace_time_zone(None)
    moves = pl.col("zone").is_not_null() | pl.col("utc").is_not_null()
    if zone.startswith(_FIXED):  # an hour away is the same place in another season
        moves &= (there - shown).abs() > pl.duration(hours=1)
    return pl.when(moves).then(there).otherwise(shown)
