"""The rows that `where` chooses."""

from collections.abc import Iterator
from operator import and_, or_

import numpy as np

from lineal.design.dates import refuse_numbers_for_dates, require_dates
from lineal.design.design import FormulaDesign
from lineal.design.evaluation import Evaluator, text_comparison
from lineal.design.expressions import ExpressionParser
from lineal.design.syntax import Node, compose, lags_in
from lineal.errors import LinealError, NoRows, suggestion
from lineal.language import sentences, tr, tr_count
from lineal.numerics.double_double import Array
from lineal.tables.base import Block, Request, Table
from lineal.tables.names import level_key
from lineal.tables.recounted import Recounted

_MOST_LEVELS = 10_000  # that are remembered, to tell a misspelt one


def parse_condition(text: str) -> Node:
    parser = ExpressionParser(text)
    node = parser.expression()
    parser.finish()
    if not node.columns or lags_in([node]):
        raise LinealError(
            tr("The option where must compare columns of the row itself, as in x > 0.")
        )
    return node


class Chosen(Recounted):
    """A row is left out where a gap leaves the condition undecided, as in R's `subset`."""

    def __init__(self, table: Table, text: str) -> None:
        self.text = text
        self.condition = parse_condition(text)
        term = compose("call", "I", "{}", [self.condition])
        kinds = {name: table.kind(name) for name in term.columns}
        require_dates([self.condition], kinds)
        refuse_numbers_for_dates(self.condition, kinds)
        design = FormulaDesign(text, responses=(), terms=((term,),), intercept=True, kinds=kinds)
        if design.learners:
            raise LinealError(
                tr("The option where cannot take {name}.", name=design.learners[0].label)
            )
        self._compared = list(filter(None, map(text_comparison, self.condition.walk())))
        self._seen: dict[str, set[str]] = {column.value: set() for column, _ in self._compared}
        super().__init__(table, Request(*design.predictor_columns))

    def counts(self, block: Block) -> Array:
        evaluate = Evaluator(block, {}, extended=False, complain=lambda *_: None)
        for name, seen in self._seen.items():
            if len(seen) <= _MOST_LEVELS:
                seen.update(block.labels[name].names)
        holds = _verdict(self.condition, evaluate)[0]
        return np.broadcast_to(holds, block.size).astype(np.int64)

    def none_left(self) -> LinealError:
        nothing = tr("No row meets the condition {text}.", text=self.text)
        return NoRows(sentences(nothing, *self._absent_levels()))

    def _absent_levels(self) -> Iterator[str]:
        """Those that the condition names and no row has, which may be misspelt."""
        for column, level in self._compared if not self.distributed else ():
            seen = self._seen[column.value]
            if len(seen) <= _MOST_LEVELS and level_key(level) not in map(level_key, seen):
                hint = suggestion(level, sorted(seen))
                yield tr(
                    "No row has {name} {level!r}.{hint}", name=column.label, level=level, hint=hint
                )

    def notes(self) -> list[str]:
        note = tr_count(
            "Left out {n:,} row by the condition {condition}.",
            "Left out {n:,} rows by the condition {condition}.",
            self.left_out,
            condition=self.text,
        )
        return [*self.table.notes(), note, *self._absent_levels()]


def _verdict(node: Node, evaluate: Evaluator) -> tuple[Array, Array]:
    """Where it is known to hold, and where it is known not to."""
    operator = node.value if node.kind == "operator" else None
    if operator == "()":
        return _verdict(node.operands[0], evaluate)
    if operator in ("&", "|"):
        holds, fails = zip(*(_verdict(each, evaluate) for each in node.operands), strict=True)
        return (and_(*holds), or_(*fails)) if operator == "&" else (or_(*holds), and_(*fails))
    known = _known(node, evaluate)
    value = evaluate.value(node) != 0
    return value & known, ~value & known


def _known(node: Node, evaluate: Evaluator) -> Array:
    if compared := text_comparison(node):
        return evaluate.block.labels[compared[0].value].codes >= 0
    known = ~np.isnan(evaluate.value(node))
    for operand in node.operands if node.kind == "operator" else ():
        known = known & _known(operand, evaluate)
    return known
