"""How the design's columns change with one of the table's. They are linear in each variable, so by
the product rule it is enough to put each variable's derivative in its place in turn."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.design.coding import Coding
from lineal.design.curves import Curve
from lineal.design.design import FormulaDesign
from lineal.design.evaluation import Evaluator, numbered_column
from lineal.design.function import STEP
from lineal.design.products import columns_of
from lineal.design.rows import Rows, Tally
from lineal.design.smooths import is_smooth
from lineal.design.syntax import Node
from lineal.design.transforms import FUNCTIONS
from lineal.numerics.double_double import Array
from lineal.tables.base import Block


def derivatives(coding: Coding, block: Block, name: str) -> Array:
    """A row for each of the block's, with the offset's derivative as a last column. Factors and
    comparisons move in steps, and so have none."""
    design = coding.design
    assert isinstance(design, FormulaDesign)
    evaluate = Evaluator(block, design.state, extended=False)
    total = np.zeros((block.size, coding.size + 1))
    for node in design.variables:
        if name not in node.columns or design.is_factor(node):
            continue
        if node in design.offsets:
            total[:, -1] += _slopes(node, evaluate, name)[0]
        own = np.flatnonzero(
            np.isin(coding.terms, [k for k, term in enumerate(design.margins) if node in term])
        )
        for stand_in, weights in _stand_ins(node, evaluate, name):
            dense, slots = columns_of(replace(evaluate, assumed={node: stand_in}), design.pieces)
            matrix = coding.matrix(Rows(dense, slots, [], None, block, Tally()))
            total[:, own] += matrix[:, own] * np.reshape(weights, (-1, 1))
    return total


def _stand_ins(node: Node, evaluate: Evaluator, name: str) -> Iterator[tuple[Any, Array | float]]:
    """A curve's derivative is the weighted difference of two of its values."""
    if not is_smooth(node):
        yield _slopes(node, evaluate, name), 1.0
        return
    curve = Curve.of(evaluate.state[node.key])
    step = STEP * np.ptp(curve.knots) or 1.0
    x = evaluate.value(node.operands[0])
    rate = np.nan_to_num(_slopes(node.operands[0], evaluate, name)[0]) / (2 * step)
    for sign in (1, -1):
        yield (curve.size, *curve.rows(x + sign * step)), sign * rate


def _slopes(node: Node, evaluate: Evaluator, name: str) -> list[Array]:
    """Of each of an expression's columns, by the chain rule."""
    size = evaluate.block.size
    steps = node.kind == "operator" and node.value not in _RULES
    if name not in node.columns or steps or numbered_column(node):
        return [np.zeros(size)]
    if node.kind == "column":
        return [np.ones(size)]
    values = list(map(evaluate.value, node.operands))
    rates = [_slopes(operand, evaluate, name)[0] for operand in node.operands]
    if node.kind == "operator":
        return [_RULES[node.value](*values, *rates)]
    outer = FUNCTIONS[node.value].slopes(values[0], node.settings, evaluate.state.get(node.key, []))
    return [_times(each, rates[0]) for each in outer]


def _times(factor: Array, rate: Array) -> Array:
    """What does not move adds nothing, even where the factor is undefined."""
    return np.where(rate == 0, 0.0, factor * rate)


_RULES: dict[str, Any] = {
    "()": lambda a, da: da,
    "negate": lambda a, da: -da,
    "+": lambda a, b, da, db: da + db,
    "-": lambda a, b, da, db: da - db,
    "*": lambda a, b, da, db: da * b + a * db,
    "/": lambda a, b, da, db: (da - a / b * db) / b,
    "^": lambda a, b, da, db: _times(b * a ** (b - 1), da) + _times(a**b * np.log(a), db),
}
