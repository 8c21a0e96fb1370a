"""Plots of the residuals."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from lineal.diagnosis.plotted_rows import EXTREMES, PlottedRows
from lineal.language import tr, tr_count
from lineal.numerics.double_double import Array
from lineal.report.style import IN_POINTS, INK, MUTED, RED, cloud, finish, short
from lineal.results.result import FitResult

_LABELLED = 3


def draw_residuals(ax: Any, fit: FitResult, plotted: PlottedRows) -> None:
    x = plotted["fitted"]
    y = plotted["scaled"]
    sampled = plotted.sampled
    cloud(ax, x, y, sampled)
    ax.axhline(0, color=MUTED, lw=0.8)
    _trend(ax, x, y, sampled)
    _label(ax, plotted, x, y, np.abs(y))
    measure = tr("Residual") if fit.options.weights is None else tr("Residual × √weight")
    finish(ax, tr("Fitted {name}", name=short(fit.response_name)), measure)


def draw_qq(ax: Any, fit: FitResult, plotted: PlottedRows) -> None:
    n = plotted.n
    values = np.sort(plotted["scaled"])
    sample = plotted["scaled"][plotted.sampled]
    if n <= 1000:
        ranks = np.arange(n) + 0.5
    else:  # exact tails, and the sample between them
        tail = np.arange(EXTREMES) + 0.5
        middle = n * (np.arange(400) + 0.5) / 400
        middle = middle[(middle > EXTREMES) & (middle < n - EXTREMES)]
        ranks = np.r_[tail, middle, n - tail[::-1]]
        values = np.r_[values[:EXTREMES], np.quantile(sample, middle / n), values[-EXTREMES:]]
    normal = ndtri(ranks / n)
    cloud(ax, normal, values, np.ones(len(values), bool))
    low, high = np.quantile(sample, [0.25, 0.75])  # a normal's are 1.349 σ apart
    ends = normal[[0, -1]]
    ax.plot(ends, (low + high) / 2 + (high - low) / 1.349 * ends, color=RED, lw=1.2)
    finish(ax, tr("Normal quantile"), tr("Residual"))


def draw_influence(ax: Any, fit: FitResult, plotted: PlottedRows) -> None:
    x = plotted["leverage"]
    y = plotted["studentized"]
    cloud(ax, x, y, plotted.sampled)
    ax.axhline(0, color=MUTED, lw=0.8)
    _label(ax, plotted, x, y, np.nan_to_num(plotted["cook"]))
    finish(ax, tr("Leverage"), tr("Studentised residual"))


def _label(ax: Any, plotted: PlottedRows, x: Array, y: Array, weight: Array) -> None:
    worst = np.argsort(-weight)[:_LABELLED]
    ax.scatter(x[worst], y[worst], 34, facecolors="none", edgecolors=RED, linewidths=1)
    groups: dict[int, list[int]] = {}  # rows whose labels would overlap share one
    width = np.nanmax(x) - np.nanmin(x)
    height = np.nanmax(y) - np.nanmin(y)
    for k in worst[np.isfinite(y[worst])]:
        near = (np.abs(x - x[k]) < width / 3) & (np.abs(y - y[k]) < height / 16)
        groups.setdefault(next((j for j in groups if near[j]), k), []).append(k)
    for rows in groups.values():
        side = -1 if x[rows].mean() > np.nanmin(x) + width / 2 else 1
        outer = max(rows, key=lambda k: side * x[k])
        numbers = np.sort(plotted["row"][rows])
        text = tr_count("row {rows}", "rows {rows}", len(rows), rows=list(map(str, numbers)))
        label = ax.annotate(text, (x[outer], y[outer]), (6 * side, 0), "data", IN_POINTS)
        label.set(fontsize=8, color=INK, ha="left" if side > 0 else "right", va="center")


def draw_scale_location(ax: Any, fit: FitResult, plotted: PlottedRows) -> None:
    """As in R, each residual is over its own standard deviation, where that is known."""
    x = plotted["fitted"]
    room = 1 - plotted.measures.get("leverage", np.zeros(1))
    y = np.sqrt(np.abs(plotted["scaled"]) / (fit.sigma * np.sqrt(room)))
    cloud(ax, x, y, plotted.sampled)
    _trend(ax, x, y, plotted.sampled & np.isfinite(y))
    _label(ax, plotted, x, y, np.nan_to_num(y))
    finish(ax, tr("Fitted {name}", name=short(fit.response_name)), tr("√|Standardised residual|"))


def draw_added_variable(ax: Any, fit: FitResult, plotted: PlottedRows, column: int) -> None:
    """What the other terms leave of the response, against what they leave of one column. The line
    has that column's coefficient for its slope."""
    x = plotted[f"added {column}"]
    slope = fit.solution.coef[column]
    y = plotted["least_squares"] + slope * x
    cloud(ax, x, y, plotted.sampled)
    ends = np.array([x.min(), x.max()])
    ax.plot(ends, slope * ends, color=RED, lw=1.5)
    _label(ax, plotted, x, y, np.abs(x * plotted["least_squares"]))
    names = (fit.coding.names[column], fit.response_name)
    finish(ax, *(tr("{name} | others", name=short(name)) for name in names))


def _trend(ax: Any, x: Array, y: Array, sampled: Array) -> None:
    if (count := min(sampled.sum() // 20, 12)) > 2:
        bins = np.array_split(np.flatnonzero(sampled)[np.argsort(x[sampled])], count)
        means = np.array([(x[rows].mean(), y[rows].mean()) for rows in bins])
        ax.plot(*means.T, color=RED, lw=1.5)
