"""The text around a number: a unit (91.4平米), a statistician's flag (34 p), or a code (3班)."""

import re

import polars as pl

from lineal.language import tr
from lineal.tables.names import half_width
from lineal.tables.text.numbers import CURRENCY

_AROUND = (
    r"^(?P<before>[^0-9<>≤≥+−-]{0,12}?) ?(?P<number>[-+−]?[0-9](?:[0-9.,]*[0-9])?[万亿]?)"
    r"(?P<gap> ?)(?P<after>(?:[^0-9 .,][^0-9]{0,11}[23]?)?)$"
)
_KNOWN = frozenset(  # untranslated
    """mm cm m km in ft mi inch feet mile m2 m3 cm2 cm3 km2 ft2 sqft ha acre ml l cc mg g kg t lb oz
    ms s sec min h hr hour day week month yr year °c °f ° hz khz mhz ghz w kw kwh mah hp bhp rpm
    mph mpg kmpl km/h m/s pa kpa hpa kb mb gb tb ppm kcal db ‰
    平米 亩 公顷 米 厘米 毫米 公里 克 毫克 斤 吨
    升 毫升 秒 分 分钟 小时 天 个月 年 年建 岁 人 次 个 件 度 元/平米 元/月""".split()  # noqa: SIM905
)
_SYNONYMS = {
    **dict.fromkeys(["平方米", "平方", "m2"], "平米"),
    **dict.fromkeys(["公斤", "千克"], "kg"),
    **dict.fromkeys(["元", "円"], "¥"),
    "千米": "公里",
    "US$": "$",
    "°c": "°C",
    "°f": "°F",
}
# What follows the number of a class, a rank or a period.
_ORDINAL = re.compile(
    r"st|nd|rd|th|[^°]?[班号號组組级級等类類期届区队楼栋型线室]|月份?|季度?|[a-z]|\+"
)
_BRACKETED = re.compile(r"(?P<name>[^()（）]+?)\s*[(（](?P<unit>[^()（）]+)[)）]")
_IN_NAMES = re.compile(r"[%$¥€£]|USD|EUR|GBP|[万亿千]?(?:[美欧日]?元|人|吨|平方米|公顷)(?:/\w+)?")
_FOOTNOTE_MARKS = ("*", "**", "†")
_FLAGS = re.compile("[bcdefnprsuz]{1,3}")  # Eurostat's


def split(cells: pl.Series) -> pl.DataFrame:
    """Tidy cells as `before`, `number`, `gap` and `after`; null where there is not one number."""
    return cells.str.extract_groups(_AROUND).struct.unnest()


def signs_in(cells: pl.Series) -> set[str]:
    """The currency and percent signs of cells that are numbers."""
    return set(map(unit_name, cells.str.extract(f"{CURRENCY}|%", 0).drop_nulls().unique()))


def unit_name(text: str) -> str:
    """One spelling for each unit that is known."""
    folded = text.lower().rstrip(".")
    singular = folded.removesuffix("s")
    name = folded if folded in _KNOWN else singular if singular[1:] and singular in _KNOWN else text
    # 5M may be millions, and 5G a code.
    name = text if len(text) == 1 and text != "L" else name
    return _SYNONYMS.get(name, name)


def unit_label(unit: str) -> str:
    """As a reader is shown it. Square metres have one name, however a file spelt them."""
    return tr("m²") if unit == _SYNONYMS["m2"] else unit


def unit_in_name(name: str) -> tuple[str, str]:
    """'Area (m²)' as its two parts. Other names have no unit."""
    if match := _BRACKETED.fullmatch(name):
        unit = half_width(match["unit"])
        if is_known(unit_name(unit)) or _IN_NAMES.fullmatch(unit):
            return match["name"], "%" if unit == "%" else match["unit"]
    return name, ""


def is_known(unit: str) -> bool:
    return unit in _KNOWN or unit in ("°C", "°F")


def is_ordinal(unit: str) -> bool:
    return not is_known(unit) and bool(_ORDINAL.fullmatch(unit.lower()))


def is_flag(before: str, gap: str, after: str) -> bool:
    return not before and (after in _FOOTNOTE_MARKS or bool(gap and _FLAGS.fullmatch(after)))
