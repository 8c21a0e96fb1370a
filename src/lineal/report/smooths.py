"""Pictures of the terms with s(), which need no rows."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from lineal.design.curves import Curve
from lineal.design.design import FormulaDesign
from lineal.design.smooths import is_smooth
from lineal.design.syntax import Node
from lineal.design.transforms import suffixes
from lineal.inference.distributions import t_quantile
from lineal.inference.terms import columns_by_term, term_spreads
from lineal.language import tr
from lineal.numerics.double_double import Array, rounded
from lineal.report.style import BLUE, MUTED, PALETTE, finish, short
from lineal.results.result import FitResult

_POINTS = 150
_LEVELS = 20  # along an axis
_LINES = 5
_BARS = 20


class Axis(NamedTuple):
    """Some values of one margin."""

    name: str
    values: Array  # numbers, dates or levels
    rows: Array  # the margin's columns at each
    knots: Array | None = None


def ranked_smooths(fit: FitResult) -> list[int]:
    spreads = term_spreads(fit)
    return sorted(fit.coding.design.smooths, key=lambda term: -spreads[term])


def draw_importance(ax: Any, fit: FitResult) -> None:
    spreads = term_spreads(fit)
    shown = np.argsort(-spreads, kind="stable")[:_BARS]
    names = [short(fit.coding.design.term_names[term], 34) for term in shown]
    ax.barh(np.arange(len(shown)), spreads[shown], color=BLUE, height=0.65)
    ax.set_yticks(np.arange(len(shown)), names)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    finish(ax, tr("Effect on {response} (sd)", response=short(fit.response_name)), "")


def draw_smooth(ax: Any, fit: FitResult, term: int) -> None:
    """Along its first curve or factor, with a line for each of a few values of the next. Any
    further one is held at a typical value, and a number that multiplies the term at 1."""
    design = fit.coding.design
    assert isinstance(design, FormulaDesign)
    piece = next(each for each in design.pieces if each.term == term)
    varying = piece.curves + piece.factors
    counts = dict(zip(varying, (0, _LINES), strict=False))
    axes = {node: _axis(fit, node, counts.get(node, 1)) for node in piece.numeric + piece.factors}
    along = axes[varying[0]]
    across = axes[varying[1]] if len(varying) > 1 else None
    multipliers = [node.label for node in piece.numeric if node not in piece.curves]
    own = columns_by_term(fit)[term]
    slopes = rounded(fit.solution.predictor.slopes)[own]
    assert fit.solution.root is not None
    root = rounded(fit.solution.root)[own] * fit.sigma * t_quantile(0.95, fit.df_resid)
    # Effects are shown about their mean, which leaves the intercept's doubt out of the bands.
    mean: Array
    if multipliers or not fit.intercept:
        mean = np.zeros(len(slopes))
    elif not piece.curves:
        mean = np.full(len(slopes), 1 / len(slopes))
    elif fit.transformation:  # whose moments have lost their means
        mean = reduce(np.kron, (_shares(fit, node) for node in axes))
    else:
        mean = fit.moments.drift[own]
    lines = {}
    for k, colour in zip(range(len(across.values) if across else 1), PALETTE, strict=False):
        parts = [a.rows if a is along else a.rows[[k if a is across else 0]] for a in axes.values()]
        rows = reduce(np.kron, parts) - mean
        drawn = _band(
            ax,
            along,
            rows @ slopes,
            np.linalg.norm(rows @ root, axis=1),
            colour,
            k if across else None,
        )
        lines[drawn] = _spelt(across.values[k]) if across else ""
    ax.axhline(0, color=MUTED, lw=0.8)
    if across:
        above = {"loc": "lower center", "bbox_to_anchor": (0.5, 0.97), "ncols": 3}  # untranslated
        compact = {"frameon": False, "fontsize": 8, "handlelength": 1, "columnspacing": 1}
        legend = ax.legend(list(lines), list(lines.values()), **compact, **above)
        legend.set_title(short(across.name, 20), {"size": 8})
    response = short(fit.response_name, 20)
    if multipliers:
        unit = short(":".join(multipliers), 12)
        effect = tr("Effect on {response} per {unit}", response=response, unit=unit)
    else:
        effect = tr("Effect on {response}", response=response)
    finish(ax, short(along.name, 60), effect)


def _band(ax: Any, along: Axis, effects: Array, reach: Array, colour: str, line: int | None) -> Any:
    """`line` is its place among several."""
    x = along.values
    if along.knots is not None:
        alpha = 0.18 if line is None else 0.09
        ax.fill_between(x, effects - reach, effects + reach, color=colour, alpha=alpha, lw=0)
        ax.plot(
            along.knots,
            [0.02] * len(along.knots),
            "|",
            color=MUTED,
            transform=ax.get_xaxis_transform(),
        )
        return ax.plot(x, effects, color=colour, lw=1.7)[0]
    ax.set_xticks(np.arange(len(x)), [short(level, 14) for level in x])
    places = np.arange(len(x)) + 0.09 * (line or 0)
    return ax.errorbar(places, effects, np.nan_to_num(reach), fmt="o", color=colour, ms=4)


def _shares(fit: FitResult, node: Node) -> Array:
    if is_smooth(node):
        return Curve.of(fit.coding.design.state[node.key]).shares
    return np.array(list(fit.coding.shares[node.key].values()))


def _axis(fit: FitResult, node: Node, count: int) -> Axis:
    """At `count` typical values or, for 0, at all that can be shown."""
    design = fit.coding.design
    assert isinstance(design, FormulaDesign)
    if is_smooth(node):
        curve = Curve.of(design.state[node.key])
        knots = (
            curve.knots[1:-1] if node.settings["overhang"] and curve.degree == 2 else curve.knots
        )
        if count:
            values = np.unique(
                np.quantile(knots, [0.2, 0.5, 0.8] if count > 1 else [0.5], method="nearest")
            )
        else:
            values = np.union1d(knots, np.linspace(knots[0], knots[-1], _POINTS))
        rows = curve.matrix(values)
        inner = node.operands[0]
        if inner.kind == "column" and design.kinds[inner.value] == "date":
            values, knots = ((86_400 * x).astype("datetime64[s]") for x in (values, knots))
        return Axis(inner.label, values, rows, knots)
    if node.key not in fit.coding.levels:
        return Axis(node.label, np.ones(1), np.eye(1, len(suffixes(node))))
    levels = np.array(fit.coding.levels[node.key], object)
    shown = np.sort(np.argsort(-_shares(fit, node), kind="stable")[: count or _LEVELS])
    name = node.operands[0].label if node.kind == "call" and node.value == "C" else node.label
    if not count and len(shown) < len(levels):
        name = tr(
            "{name}: the {shown} commonest of {count:,}",
            name=short(name, 14),
            shown=len(shown),
            count=len(levels),
        )
    return Axis(name, levels[shown], (shown[:, None] == np.arange(len(levels))).astype(float))


def _spelt(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[D]"))
    return short(value, 11) if isinstance(value, str) else f"{value:.4g}"
