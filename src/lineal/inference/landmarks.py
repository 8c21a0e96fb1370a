"""Ordinary values of a column of numbers, from what a model remembers of it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import floor, log10
from typing import Any

import numpy as np

from lineal.design import syntax
from lineal.design.curves import Curve
from lineal.design.design import FormulaDesign
from lineal.design.smooths import is_smooth
from lineal.design.syntax import Node
from lineal.design.transforms import FUNCTIONS, Logarithm
from lineal.inference.reference_grid import from_moments, mean_and_deviation, own_term, range_of
from lineal.results.result import FitResult

_SHARES = (0.1, 0.9)
_SKEWED = 100  # the ratio of its ends from which a column is taken to be so
Points = list[float]


@dataclass(frozen=True)
class Landmarks:
    ends: tuple[float, float]
    low: float
    middle: float
    high: float
    two_valued: bool

    @classmethod
    def of(cls, fit: FitResult, design: FormulaDesign, name: str) -> Landmarks | None:
        if (ends := _range(fit, design, name)) is None:
            return None
        uses = [node for node in design.variables if name in node.columns]
        direct = [node for node in uses if node.operands and node.operands[0].value == name]
        summed = from_moments(fit, design, name)
        two_valued = len(summed) == 2
        if curves := [node for node in direct if is_smooth(node)]:
            node = max(curves, key=lambda node: len(design.state[node.key]))
            curve = Curve.of(design.state[node.key])
            points = _quantiles(curve)
            two_valued = node.settings["k"] != 2 and tuple(curve.knots) == ends
        else:
            points = _from_moments(fit, design, name, direct) or _from_state(design, direct, ends)
        unsummed = not summed and all(not n.operands for n in uses)
        low, middle, high = (_rounded(x, ends) for x in points)
        return cls(ends, low, middle, high, two_valued or (unsummed and ends == (0, 1)))


def _range(fit: FitResult, design: FormulaDesign, name: str) -> tuple[float, float] | None:
    if (term := own_term(design, name)) is None:
        known = (fit.tally.ranges or {}).get(name)
        return known and (known[0], known[1])
    return range_of(fit, term)


def _quantiles(curve: Curve) -> Points:
    """Each spline's share of the rows stands at its peak."""
    knots = curve.knots
    peaks = (
        knots if curve.degree == 1 else np.convolve(np.pad(knots, 1, "edge"), [0.5, 0.5], "valid")
    )
    shares = curve.shares[: curve.splines] / curve.shares[: curve.splines].sum()
    low, high = np.interp(_SHARES, shares.cumsum() - shares / 2, peaks)
    return [min(low, curve.median), curve.median, max(high, curve.median)]


def _from_moments(
    fit: FitResult, design: FormulaDesign, name: str, functions: list[Node]
) -> Points:
    """The mean and a standard deviation either side, of the column or of its logarithm."""
    undoing: dict[Node, Callable[[Any], Any]] = {syntax.column(name): float}
    for node in functions:
        if isinstance(function := FUNCTIONS.get(node.value), Logarithm):
            undoing[node] = function.inverse
    for node, undo in undoing.items():
        if (node,) in design.terms:
            mean, deviation = mean_and_deviation(fit, design.terms.index((node,)))
            return [float(undo(mean + step * deviation)) for step in (-1, 0, 1)]
    return []


def _from_state(design: FormulaDesign, functions: list[Node], ends: tuple[float, float]) -> Points:
    """What a polynomial or a spline has learned, or else points within the range."""
    for node in functions:
        state = design.state.get(node.key, [])
        if node.value == "poly" and state:
            centre, span, _, _, norm, *_ = state
            return [centre - span * norm, centre, centre + span * norm]
        if node.value in ("bs", "ns") and (knots := state[1:-1]):
            middle = float(np.median(knots))
            low = (ends[0] + knots[0]) / 2
            return [low, middle, max(knots[-1], 2 * middle - low)]
    shares = np.array([_SHARES[0], 0.5, _SHARES[1]])
    if 0 < _SKEWED * ends[0] < ends[1]:
        return list(ends[0] * (ends[1] / ends[0]) ** shares)
    return list(ends[0] + (ends[1] - ends[0]) * shares)


def _rounded(value: float, ends: tuple[float, float]) -> float:
    digits = 2 - floor(log10(min(ends[1] - ends[0], abs(value) or np.inf) or 1.0))
    return float(np.clip(round(value, digits), *ends))
