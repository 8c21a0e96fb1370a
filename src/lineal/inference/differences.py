"""The comparisons that put a model into words: how its prediction differs between two values of
one column, with the other columns held still. They need no rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise, product
from math import floor, isnan, log10, prod
from typing import Any, Literal

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.expressions import COMPARISONS
from lineal.design.screening import GAP
from lineal.design.smooths import is_smooth
from lineal.design.syntax import Node, own_column
from lineal.design.transforms import FUNCTIONS
from lineal.inference.combinations import estimates, wald_test
from lineal.inference.landmarks import Landmarks
from lineal.inference.nesting import find_present_levels
from lineal.inference.random_effects import find_zeroed_terms
from lineal.inference.reference_grid import Values, average_rows
from lineal.inference.statistics import confidence_intervals, p_values, standardized
from lineal.inference.terms import term_spreads
from lineal.numerics.double_double import Array
from lineal.results.result import FitResult

MOST_TERMS = 40
_MOST_LEVELS = 12  # that are each set against the reference
_MOST_SHRUNK = 3  # the same, where they have no tests
_MOST_CELLS = 6  # of the factors that a column interacts with, each taken apart
_MOST_TESTED = 500  # columns of an interaction
YEAR = 365.25  # days
_LOGARITHMS = ("log", "log2", "log10")


@dataclass(frozen=True)
class Difference:
    name: str
    kind: Literal["step", "percent", "span", "level", "extremes", "true", "together"]
    ends: tuple[Any, Any]  # the two values, or levels
    figures: dict[str, float] = field(default_factory=dict)  # as `estimates` gives them
    held: dict[str, Any] = field(default_factory=dict)  # the columns that it interacts with
    averaged: tuple[str, ...] = ()  # those of them whose levels count evenly


def leading_terms(fit: FitResult) -> list[int]:
    """All of them or, if there are too many, those that matter most; in the formula's order."""
    count = len(fit.coding.design.term_names)
    if count <= MOST_TERMS:
        return list(range(count))
    sizes = np.bincount(fit.coding.terms[1:], np.nan_to_num(standardized(fit)[1:]) ** 2, count)
    sizes = term_spreads(fit) if fit.solution.smooths else sizes
    return sorted(np.argsort(-sizes, kind="stable")[:MOST_TERMS].tolist())


@np.errstate(all="ignore")
def differences(fit: FitResult) -> Iterator[Difference]:
    design = fit.coding.design
    grid = _Grid(fit, design) if isinstance(design, FormulaDesign) else None
    done: set[str] = set()
    for term in leading_terms(fit):
        names = grid.columns_of(term) if grid else []
        if not (grid and all(map(grid.can_vary, names))):
            yield from _of_coefficients(fit, term)
            continue
        free = [name for name in names if not grid.is_absorbed(name)]
        if not free and len(names) > 1:
            yield from _of_interaction(fit, term)
        for name in (name for name in free if name not in done):
            yield from grid.along(name)
        done.update(names)


def interactions(fit: FitResult) -> Iterator[tuple[str, float]]:
    """With the p-value of each, if it stands beside all of its margins."""
    design = fit.coding.design
    if fit.untested or not isinstance(design, FormulaDesign):
        return
    terms = set(map(frozenset, design.terms))
    for k in leading_terms(fit):
        term = frozenset(design.terms[k])
        if len(term) < 2 or k in design.smooths or any(term - {n} not in terms for n in term):
            continue
        if not 0 < len(columns := _estimated(fit, k)) <= _MOST_TESTED:
            continue
        rows = 1.0 * (columns[:, None] == np.arange(fit.coding.size))
        if not isnan(p := wald_test(fit, rows, np.zeros(len(rows))).as_dict()["p"]):
            yield design.term_names[k], p


def _estimated(fit: FitResult, term: int) -> Array:
    return np.flatnonzero((fit.coding.terms == term) & ~np.isnan(fit.solution.coef))


def _of_interaction(fit: FitResult, term: int) -> Iterator[Difference]:
    """A difference in differences, where the factors have absorbed the differences themselves."""
    ends = confidence_intervals(fit, 0.95)
    p = p_values(fit)
    columns = _estimated(fit, term)
    for j in columns[~fit.coding.shrunk[columns]][:_MOST_LEVELS]:
        figures = {
            "estimate": fit.solution.coef[j],
            "lower": ends[j, 0],
            "upper": ends[j, 1],
            "p": p[j],
        }
        yield Difference(fit.coding.names[j], "together", (0, 1), figures)


def _figures(fit: FitResult, row: Array) -> dict[str, float]:
    """`row` may have one more element than the coefficients, which is the change in the offset."""
    size = fit.coding.size
    figures = estimates(fit, row[None, :size], 0.95, row[size:].sum())
    return {key: float(x[0]) for key, x in figures.items()}


def _of_coefficients(fit: FitResult, term: int) -> Iterator[Difference]:
    """For a term that is best taken as a variable in its own right, such as I(a / b)."""
    coding = fit.coding
    design = coding.design
    nodes = design.terms[term] if isinstance(design, FormulaDesign) else ()
    node = nodes[0] if len(nodes) == 1 else None
    levels = coding.levels.get(node.key, ()) if node else ()
    columns = np.flatnonzero((coding.terms == term) & ~coding.shrunk)
    for k, j in enumerate(columns[:_MOST_LEVELS]):
        row = np.eye(1, coding.size, j)[0]
        if node and len(levels) == len(columns) + 1:
            yield Difference(node.label, "level", (levels[0], levels[k + 1]), _figures(fit, row))
        elif node and node.kind == "call" and node.value in _LOGARITHMS:
            rise = getattr(np, node.value)(1.01)
            yield Difference(
                node.operands[0].label, "percent", (100, 101), _figures(fit, rise * row)
            )
        elif node and node.value == "I" and _is_condition(node.operands[0]):
            yield Difference(node.operands[0].label, "true", (0, 1), _figures(fit, row))
        else:
            step = _step(fit.ranges[1][j] - fit.ranges[0][j])
            yield Difference(coding.names[j], "step", (0, step), _figures(fit, step * row))


def _step(span: float) -> float:
    """One unit, unless that is more than the whole span, or too small a part of it to picture."""
    power = floor(log10(span)) if 0 < span < np.inf else 0
    return 10.0 ** (power - 2 if power > 4 else min(power, 0))


def _is_logarithm(node: Node) -> bool:
    return node.kind == "call" and node.value in _LOGARITHMS and node.operands[0].kind == "column"


def _is_condition(node: Node) -> bool:
    return node.kind == "operator" and node.value in (*COMPARISONS, "&", "|")


class _Grid:
    def __init__(self, fit: FitResult, design: FormulaDesign) -> None:
        self.fit = fit
        self.design = design
        numbers, labels = design.predictor_columns
        found = {name: Landmarks.of(fit, design, name) for name in numbers}
        self.landmarks = {name: each for name, each in found.items() if each}
        # Where a number also has an effect for each of its values, its curve is what is told.
        self.coded = {
            name
            for name in self.landmarks.keys() & labels
            if any(map(is_smooth, self._variables(name)))
        }
        levels = find_present_levels(fit)
        self.levels = {name: levels[name] for name in levels.keys() - self.coded}
        self.typical: dict[str, Values] = {name: self._typical(name) for name in numbers}
        self.typical |= {
            name: list(levels.get(name, ["0"])) for name in labels if name not in self.coded
        }

    def _typical(self, name: str) -> Values:
        """Both values, if it has only two; else one in the middle."""
        if (landmarks := self.landmarks.get(name)) is None:
            return [1.0]
        return list(landmarks.ends) if landmarks.two_valued else [landmarks.middle]

    def _variables(self, name: str) -> list[Node]:
        nodes = (node for node in self.design.variables if name in node.columns)
        return [node.operands[0] if node in self.design.offsets else node for node in nodes]

    def columns_of(self, term: int) -> list[str]:
        return list(dict.fromkeys(chain(*(node.columns for node in self.design.terms[term]))))

    def _terms_with(self, name: str) -> list[int]:
        zeroed = find_zeroed_terms(self.design, [name])
        terms = (k for k in range(len(self.design.terms)) if name in self.columns_of(k))
        terms = (k for k in terms if k not in zeroed)
        return [k for k in terms if not any(map(self._is_code, self.design.margins[k]))]

    def _is_code(self, node: Node) -> bool:
        return self.design.is_factor(node) and own_column(node) in self.coded

    def _partners(self, name: str) -> list[str]:
        columns = chain(*map(self.columns_of, self._terms_with(name)))
        return [other for other in dict.fromkeys(columns) if other != name]

    def can_vary(self, name: str) -> bool:
        """Whether it, and all that it interacts with, enter by functions of one column alone."""

        def simple(node: Node) -> bool:
            if self.design.is_factor(node):
                return own_column(node) is not None
            if len(node.columns) != 1 or node.columns[0] not in self.landmarks:
                return False
            # A step is told as a condition, unless it is part of a curve.
            curved = any(map(is_smooth, self._variables(node.columns[0])))
            return curved or not any(map(_is_condition, node.walk()))

        return all(map(simple, chain(*map(self._variables, [name, *self._partners(name)]))))

    def is_absorbed(self, name: str) -> bool:
        """Whether absorbed factors may hold a part of what goes with it, which no term shows."""
        if not self.fit.effects or not self._partners(name):
            return False
        terms = self._terms_with(name)
        alone = [k for k in terms if self.columns_of(k) == [name]]
        if alone:
            return not any(len(_estimated(self.fit, k)) for k in alone)
        aliased = np.isnan(self.fit.solution.coef[np.isin(self.fit.coding.terms, terms)]).any()
        return bool(aliased) or len(self.typical[name]) > 1

    def along(self, name: str) -> Iterator[Difference]:
        if not self._terms_with(name):  # it is only in random effects
            return
        partners = self._partners(name)
        factors = [other for other in partners if len(self.typical[other]) > 1]
        apart = prod(len(self.typical[other]) for other in factors) <= _MOST_CELLS
        values = {
            other: each if other in partners else each[:1] for other, each in self.typical.items()
        }
        for cell in product(*map(self.typical.__getitem__, factors)) if apart else [()]:
            held = {other: values[other][0] for other in partners if other not in factors}
            held |= dict(zip(factors, cell, strict=False))
            at = values | {other: [value] for other, value in held.items()}
            for each in self._compared(name, at):
                yield replace(each, held=held, averaged=() if apart else tuple(factors))

    def _compared(self, name: str, values: dict[str, Values]) -> Iterator[Difference]:
        fit = self.fit
        own = np.isin(fit.coding.terms, self._terms_with(name))
        zeroed = find_zeroed_terms(self.design, [name])

        def rows_at(points: Values) -> Array:
            rows, offsets = average_rows(fit, values | {name: points}, [name], zeroed)
            return np.column_stack([np.where(own, rows, 0.0), offsets])

        def between(kind: Any, ends: tuple[Any, Any], points: Values | None = None) -> Difference:
            first, second = rows_at(points or list(ends))
            return Difference(name, kind, ends, _figures(fit, second - first))

        points = self.typical[name]
        shrunk = fit.coding.shrunk[own].any()
        if shrunk and len(points) > 2:  # whose gaps are a level, but no reference
            points = [level for level in points if level != GAP]
        reference, *others = points
        if name in self.levels and len(others) >= (_MOST_SHRUNK if shrunk else _MOST_LEVELS):
            means = rows_at(points) @ np.append(np.nan_to_num(fit.solution.coef), 1.0)
            yield between("extremes", (points[means.argmin()], points[means.argmax()]))
        elif name in self.levels or others:
            yield from (between("level", (reference, level)) for level in others)
        elif all(map(_is_logarithm, self._variables(name))):
            yield between("percent", (100, 101), [reference, 1.01 * reference])
        elif self._is_straight(name):
            low, high = self.landmarks[name].ends
            years = self.design.kinds[name] == "date" and high - low > 5 * YEAR
            step = YEAR if years else _step(high - low)
            rise = np.diff(rows_at([low, high if high > low else low + 1]), axis=0)[0]
            yield Difference(
                name, "step", (0, step), _figures(fit, rise * step / (high - low or 1.0))
            )
        else:
            marks = self.landmarks[name]
            points = list(dict.fromkeys([marks.low, marks.middle, marks.high]))
            yield from (
                between("span", ends) for ends in pairwise(points if points[1:] else marks.ends)
            )

    def _is_straight(self, name: str) -> bool:
        def straight(node: Node) -> bool:
            moving = [each for each in node.operands if each.columns]
            if node.kind == "call":
                linear = node.value == "I" or FUNCTIONS[node.value].affine
            else:
                scaled = node.value == "*" or (node.value == "/" and moving == [node.operands[0]])
                linear = node.value in ("+", "-", "()", "negate") or (scaled and len(moving) == 1)
            return node.kind == "column" or (linear and all(map(straight, moving)))

        once = all(sum(name in node.columns for node in term) < 2 for term in self.design.terms)
        return once and all(map(straight, self._variables(name)))
