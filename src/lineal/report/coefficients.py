"""Coefficients with their intervals, of one model or of several."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.syntax import Node, own_column
from lineal.inference import statistics
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.report.style import MUTED, PALETTE, finish, short
from lineal.results.result import FitResult
from lineal.tables.names import is_decimal, sorted_levels

_FEWEST_PERIODS = 3
_MOST_TICKS = 14


class EventStudy(NamedTuple):
    """A term with one coefficient for each period."""

    time: str
    columns: dict[str, int | None]  # by period, in order of time; None for the reference

    @classmethod
    def of(cls, fit: FitResult) -> EventStudy | None:
        """The periods are a factor of numbers, or in a declared order, that has a stated reference
        or stands in an interaction."""
        design = fit.coding.design
        if not isinstance(design, FormulaDesign):
            return None
        for index, term in reversed(list(enumerate(design.terms))):
            for node in filter(design.is_factor, term if index not in design.smooths else ()):
                numbered = len(term) > 1 and all(map(is_decimal, fit.coding.levels[node.key]))
                marked = numbered or node.settings.get("ref") is not None
                if marked and (study := cls._along(fit, index, node)):
                    return study
        return None

    @classmethod
    def _along(cls, fit: FitResult, term: int, node: Node) -> EventStudy | None:
        coding = fit.coding
        design = coding.design
        assert isinstance(design, FormulaDesign)
        levels = coding.levels[node.key]
        name = own_column(node) or node.label
        declared = design.declared.get(name, ())
        if len(levels) < _FEWEST_PERIODS or not (declared or all(map(is_decimal, levels))):
            return None
        columns: dict[str, int | None] = {levels[0]: None}
        for (index, _, cell), column in coding.position.items():
            piece = design.pieces[index]
            if (
                piece.term == term
                and node in piece.factors
                and np.isfinite(fit.solution.coef[column])
            ):
                period = cell[piece.factors.index(node)]
                if columns.get(period) is not None:
                    return None
                columns[period] = column
        return cls(name, {period: columns[period] for period in sorted_levels(columns, declared)})


def _figures(fit: FitResult, level: float) -> Array:
    """Each coefficient, and how far its interval reaches."""
    reach = statistics.confidence_intervals(fit, level)[:, 1] - fit.solution.coef
    return np.column_stack([fit.solution.coef, np.nan_to_num(reach)])


def _dodges(count: int) -> Array:
    return (np.arange(count) - (count - 1) / 2) * min(0.6 / count, 0.15)


def _style(index: int) -> dict[str, Any]:
    return {"fmt": "osD^v"[index % 5], "color": PALETTE[index % len(PALETTE)], "ms": 4.5, "lw": 1.4}


def _legend(ax: Any, drawn: list[Any], titles: Sequence[str]) -> None:
    if len(drawn) > 1:
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)}  # untranslated
        ax.legend(drawn, list(map(short, titles)), frameon=False, fontsize=8.5, **beside)


def draw_events(
    ax: Any,
    fits: Sequence[FitResult],
    studies: Sequence[EventStudy],
    titles: Sequence[str] = (),
    label: Callable[[str], str] = str,
    level: float = 0.95,
) -> None:
    periods = list(dict.fromkeys(period for study in studies for period in study.columns))
    numeric = all(map(is_decimal, periods))
    periods = sorted_levels(periods) if numeric else periods
    times = np.array(periods, float) if numeric else np.arange(len(periods))
    place = dict(zip(periods, times, strict=True))
    ax.axhline(0, color=MUTED, lw=0.8)
    drawn = []
    for k, dodge in enumerate(_dodges(len(fits)) * np.diff(times).min()):
        figures = _figures(fits[k], level)
        columns = studies[k].columns
        coef, reach = np.array([[0, 0] if j is None else figures[j] for j in columns.values()]).T
        drawn.append(ax.errorbar([place[p] + dodge for p in columns], coef, reach, **_style(k)))
        for period in (period for period, j in columns.items() if j is None):
            ax.axvline(place[period], color=MUTED, lw=0.8, ls=":")
    step = -(-len(periods) // (_MOST_TICKS if max(map(len, periods)) < 4 else _MOST_TICKS // 2))
    ax.set_xticks(times[::step], [short(period, 10) for period in periods[::step]])
    _legend(ax, drawn, titles)
    finish(
        ax, short(label(studies[0].time)), tr("Coefficient, with {level:.0%} interval", level=level)
    )


def draw_side_by_side(
    ax: Any,
    fits: Sequence[FitResult],
    rows: Sequence[tuple[str, list[int | None]]],
    titles: Sequence[str],
    level: float,
) -> None:
    """Each of the `rows` has a label, and its column in each fit."""
    ax.axvline(0, color=MUTED, lw=0.8)
    drawn = []
    for k, dodge in enumerate(_dodges(len(fits))):
        own = {place: j for place, (_, columns) in enumerate(rows) if (j := columns[k])}
        coef, reach = _figures(fits[k], level)[list(own.values())].T
        drawn.append(ax.errorbar(coef, np.add(list(own), dodge), xerr=reach, **_style(k)))
    ax.set_yticks(range(len(rows)), [short(label) for label, _ in rows])
    ax.set_ylim(len(rows) - 0.4, -0.6)
    _legend(ax, drawn, titles)
    finish(ax, tr("Coefficient, with {level:.0%} interval", level=level), "")
