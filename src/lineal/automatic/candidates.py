"""The variables that the automatic model may use, and how each is written in its formula."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from lineal.design.curves import Curve, telling_ranks
from lineal.design.design import FormulaDesign
from lineal.design.evaluation import Evaluator
from lineal.design.parser import parse_variable
from lineal.design.smooths import PRODUCT_KNOTS, is_smooth, knots_for
from lineal.design.syntax import Node
from lineal.design.transforms import FUNCTIONS, suffixes
from lineal.numerics.double_double import Array
from lineal.numerics.groups import compact
from lineal.penalties.priors import curve_margin
from lineal.tables.base import Block

MOST_LEVELS = 3000
_CURVE_COLUMNS = 360  # in all, since the search takes their cube
_OTHER_LEVELS = 800
_PRODUCT_COLUMNS = 100
PROBES = 5  # directions of a curve, along which interactions are looked for


@dataclass(frozen=True, eq=False)
class Candidate:
    node: Node
    values: Array  # numbers, with NaN for a gap; or codes from 0
    levels: int  # 0 for numbers
    gaps: bool
    curve: Curve | None = None  # a coarse one
    distinct: int = 0  # values, or many if there are more
    knots: int = 0  # where it has fewer than usual

    @property
    def operand(self) -> str:
        return (
            f"C({self.node.source})"
            if self.levels and self.node.kind == "column"
            else self.node.source
        )

    @property
    def term(self) -> str:
        return (
            f"s({self.operand}{f', k={self.knots}' * bool(self.knots)}{', gaps=True' * self.gaps})"
        )

    def probes(self, rows: slice) -> Array:
        """A few centred columns that stand for it."""
        values = self.values[rows]
        if self.curve is None:
            dummies = np.eye(self.levels)[values, self.levels == 2 :]
            return dummies - dummies.mean(0)
        margin = curve_margin(self.curve, pooled=True)
        columns = self.curve.matrix(values) @ (margin.basis * np.sqrt(margin.weights))
        columns -= columns.mean(0)
        variances, axes = np.linalg.eigh(columns.T @ columns)
        kept = np.flatnonzero(variances > 1e-9 * variances[-1])[-PROBES:]
        return columns @ (axes[:, kept] * variances[kept] ** -0.25)

    def unexplained(self, responses: Array) -> float:
        """The least share that it leaves, alone, of the variance of any standardised response."""
        if self.curve is None:
            counts = np.bincount(self.values)
            explained = [(np.bincount(self.values, y) ** 2 / counts).sum() for y in responses]
            used = self.levels
        else:
            columns = self.curve.matrix(self.values)
            products = responses @ columns
            gram = columns.T @ columns + 1e-9 * np.eye(self.curve.size)
            explained = list((products * np.linalg.solve(gram, products.T).T).sum(1))
            used = self.curve.size
        n = len(self.values)
        return max(n - max(explained), 0) / (n - used) if n > 2 * used else 1.0


def product_term(first: Candidate, second: Candidate) -> tuple[str, int]:
    """And about how many columns it takes."""
    if first.levels and not second.levels:
        return product_term(second, first)
    # Where the levels are many, each has only a slope of its own.
    knots = min(max(_PRODUCT_COLUMNS // (second.levels or 1), 2), PRODUCT_KNOTS)
    setting = f", k={knots}" * (knots < min(first.distinct, PRODUCT_KNOTS))
    columns = prod(each.levels or min(each.distinct, knots) for each in (first, second))
    return f"s({first.operand}, {second.operand}{setting})", columns


def candidates_in(design: FormulaDesign, block: Block) -> list[Candidate]:
    """Those of the design's variables that vary, and the parts of its dates."""
    evaluate = Evaluator(block, {}, extended=False)
    found: list[Candidate] = []
    for node in dict.fromkeys(map(_bare, design.variables)):
        own = list((_factor if design.is_factor(node) else _number)(node, evaluate))
        if own and node.kind == "column" and design.kinds[node.value] == "date":
            own += [each for part in _parts(own[0]) for each in _number(part, evaluate)]
        found += own
    return list({each.operand: each for each in found}.values())


def as_codes(candidate: Candidate, design: FormulaDesign) -> Candidate | None:
    """Whole numbers that repeat may be labels, such as those of schools."""
    node = candidate.node
    values = candidate.values
    plain = node.kind == "column" and design.kinds[node.value] == "number" and not candidate.gaps
    if not plain or candidate.distinct <= knots_for(len(values)) or (values % 1).any():
        return None
    levels, codes = np.unique(values, return_inverse=True)
    repeated = len(levels) <= min(len(values) // 2, MOST_LEVELS // 2)
    return Candidate(node, codes, len(levels), gaps=False) if repeated else None


def affordable(candidates: Sequence[Candidate]) -> bool:
    """The levels of one factor cost little, but those of the others cost their cube."""
    levels = [each.levels for each in candidates]
    return sum(levels) - max(levels) <= _OTHER_LEVELS


def within_budget(candidates: Sequence[Candidate], rows: int) -> list[Candidate]:
    """With fewer knots where there are many curves."""
    usual = knots = knots_for(rows)
    while knots > 3 and sum(min(each.distinct, knots) for each in candidates) > _CURVE_COLUMNS:
        knots -= 1
    return [
        replace(each, knots=knots) if knots < min(usual, each.distinct) else each
        for each in candidates
    ]


def _bare(node: Node) -> Node:
    """Without the functions that a curve of its own makes needless."""
    learns = any(
        n.kind == "call" and FUNCTIONS[n.value].state_size(n.settings) for n in node.walk()
    )
    if node.kind == "call" and (is_smooth(node) or learns or len(suffixes(node)) > 1):
        return _bare(node.operands[0])
    if learns:  # within arithmetic
        return parse_variable(next(n.source for n in node.walk() if n.kind == "column"))
    return node


def _factor(node: Node, evaluate: Evaluator) -> Iterator[Candidate]:
    labels = evaluate.labels(node)
    present, codes = compact(labels.codes + 1, len(labels.levels) + 1)
    if 1 < len(present) <= min(MOST_LEVELS, 0.9 * len(codes)):  # else it only names the rows
        yield Candidate(node, codes.astype(np.intp), len(present), gaps=bool(present[0] == 0))


def _number(node: Node, evaluate: Evaluator) -> Iterator[Candidate]:
    values = np.asarray(evaluate.value(node))
    ordered = np.sort(values[np.isfinite(values)])
    gaps = 1 - len(ordered) / len(values)
    if len(ordered) and (gaps or ordered[0] < ordered[-1]):
        ranked = ordered[telling_ranks(len(ordered))]
        curve = Curve.learned(ranked, gaps, PRODUCT_KNOTS, 1)
        yield Candidate(node, values, 0, gaps > 0, curve, distinct=len(np.unique(ranked)))


def _parts(date: Candidate) -> Iterator[Node]:
    """The cycles that the dates go round more than once."""
    days = date.values[np.isfinite(date.values)]
    periods = {"hour": 1, "weekday": 7, "yearday": 365}
    for part, period in periods.items():
        if np.ptp(days) > 1.5 * period:
            yield parse_variable(f"{part}({date.node.source})")
