"""The values of a formula's expressions on one block of rows."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lineal.design.function import State
from lineal.design.syntax import Node, own_column
from lineal.design.transforms import FUNCTIONS, Number, power
from lineal.errors import LinealError
from lineal.language import sentences, tr
from lineal.numerics.double_double import Array, DoubleDouble, Real, rounded
from lineal.tables.arrays import days
from lineal.tables.base import Block, Labels
from lineal.tables.names import level_key
lazy from lineal.design.curves import Curve

_ARITHMETIC: dict[str, Callable[..., Real]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": power,
    "negate": operator.neg,
    "()": lambda x: x,
}
_LOGIC: dict[str, Callable[..., Array]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
Complaint = Callable[[Node, Array, Real], None]  # an expression, where it fails, and its argument


def text_comparison(node: Node) -> tuple[Node, str] | None:
    """The column and the text in `column == "text"`, either way round."""
    if node.kind == "operator" and node.value in ("==", "!="):
        for left, right in (node.operands, node.operands[::-1]):
            if left.kind == "column" and right.kind == "text":
                return left, right.value
    return None


def numbered_column(node: Node) -> str | None:
    """The column in `number(column)`, which is read as text."""
    is_call = node.kind == "call" and node.value == "number"
    return node.operands[0].value if is_call and node.operands[0].kind == "column" else None


def as_days(text: str) -> float:
    try:
        return float(days(np.datetime64(text)))  # type: ignore[arg-type]
    except ValueError:
        raise LinealError(
            tr(
                "The text {text!r} can only be compared with a column by == or !=, unless it is a "
                "date such as '2024-01-31'.",
                text=text,
            )
        ) from None


@dataclass(eq=False)
class Evaluator:
    block: Block
    state: Mapping[str, State]
    extended: bool  # whether to compute in double-double
    complain: Complaint | None = None  # called in place of refusing an undefined value
    assumed: Mapping[Node, Any] = frozendict()  # in place of some variables' columns or splines
    _known: dict[Node, Any] = field(default_factory=dict)

    def columns(self, node: Node) -> list[Real]:
        """A variable's numeric columns. A table's own column is handed on as it is stored."""
        if node in self.assumed:
            return self.assumed[node]
        if node.kind == "column":
            return [self.block.numbers[node.value]]
        value = self.value(node)
        return value if isinstance(value, list) else [value]

    def splines(self, node: Node) -> tuple[int, Array, Array]:
        """A curve's number of functions, and the codes and values of those at each row."""
        if node in self.assumed:
            return self.assumed[node]
        if node not in self._known:
            curve = Curve.of(self.state[node.key])
            self._known[node] = curve.size, *curve.rows(rounded(self.value(node.operands[0])))
        return self._known[node]

    def labels(self, node: Node) -> Labels:
        name = own_column(node)
        return self.value(node) if name is None else self.block.labels[name]

    def number(self, values: Real | float) -> Real:
        if isinstance(values, DoubleDouble):
            return values
        return DoubleDouble(values) if self.extended else np.asarray(values, dtype=np.float64)

    def value(self, node: Node) -> Any:
        if node not in self._known:
            self._known[node] = self._compute(node)
        return self._known[node]

    def _compute(self, node: Node) -> Any:
        if node.kind == "column":
            return self.number(self.block.numbers[node.value])
        if node.kind in ("number", "text"):
            return self.number(node.value if node.kind == "number" else as_days(node.value))
        if compared := text_comparison(node):
            labels = self.block.labels[compared[0].value]
            wanted = level_key(compared[1])
            same = np.array([level_key(name) == wanted for name in labels.names] + [False])
            return self.number(same[labels.codes] == (node.value == "=="))
        if (name := numbered_column(node)) is not None:
            return self._numbers_in(node, self.block.labels[name])
        operands = [self.value(operand) for operand in node.operands]
        if node.kind == "call":
            state = self.state.get(node.key, [])
            result = FUNCTIONS[node.value].apply(operands[0], node.settings, state)
        elif node.value in _LOGIC:
            result = _LOGIC[node.value](*map(rounded, operands))
        else:
            result = _ARITHMETIC[node.value](*operands)
        if isinstance(result, Labels):
            failed = result.codes < 0
        else:
            result = result if isinstance(result, list) else self.number(result)
            columns = result if isinstance(result, list) else [result]
            failed = ~np.logical_and.reduce([np.isfinite(rounded(each)) for each in columns])
        if failed.any():  # a gap that a curve takes in is no failure
            failed = failed & ~np.logical_or.reduce(
                np.isnan(np.broadcast_arrays(*map(rounded, operands)))
            )
        if failed.any():
            complain = self.complain or self._refuse
            complain(node, np.broadcast_to(failed, self.block.size), operands[-1])
        return result

    def _numbers_in(self, node: Node, labels: Labels) -> Real:
        values = rounded(Number().apply(labels, node.settings, []))
        failed = ~np.isfinite(values)
        if failed.any() and self.complain:
            self.complain(node, failed, values)
        elif failed.any():
            row = int(np.argmax(failed))
            cell = labels.names[labels.codes[row]]
            raise LinealError(
                tr(
                    "{name} needs one number in each cell, but {row} has {cell!r}. Correct it, or "
                    "give na={cell!r} if it means missing.",
                    name=node.label,
                    row=self.block.where(row),
                    cell=cell,
                )
            )
        return self.number(values)

    def _refuse(self, node: Node, failed: Array, argument: Real) -> None:
        if not self.block.size:
            return
        row = int(np.argmax(failed))
        value = np.broadcast_to(rounded(argument), self.block.size)[row]
        problem = tr(
            "{name} is undefined or infinite in {row}, where {operand} is {value:g}. Remove "
            "such rows or change the formula.",
            name=node.label,
            row=self.block.where(row),
            operand=node.operands[-1].label,
            value=value,
        )
        zero = node.value == "log" and not value
        raise LinealError(sentences(problem, tr("log1p(x) is log(1 + x).") if zero else ""))
