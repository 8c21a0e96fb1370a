"""The columns of a design's pieces on one block: each is a product of its variables' columns."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from operator import mul
from typing import Any, NamedTuple

from lineal.design.contrasts import Piece
from lineal.design.crossing import cross
from lineal.design.evaluation import Evaluator
from lineal.design.rows import Slot
from lineal.design.syntax import Node, Term
from lineal.numerics.double_double import Array, Real


class _Fill(NamedTuple):
    """Numeric columns of which each row fills one, `parts[codes]`."""

    codes: Array | int
    parts: Sequence[int]
    values: Any  # None for ones


def columns_of(evaluate: Evaluator, pieces: Sequence[Piece]) -> tuple[list[Real], list[Slot]]:
    dense: list[Real] = []
    slots: list[Slot] = []
    cells: dict[Term, tuple[Array, list[tuple[str, ...]]]] = {}
    for index, piece in enumerate(pieces):
        if piece.dense:
            dense += _products(evaluate, piece.numeric)
            continue
        if piece.factors not in cells:
            cells[piece.factors] = cross([evaluate.labels(node) for node in piece.factors])
        cell, combined = cells[piece.factors]
        for codes, parts, values in _fills(evaluate, piece):
            if isinstance(codes, int):
                codes = cell
            elif piece.factors:
                codes = codes * len(combined) + cell
            keys = [(index, part, levels) for part in parts for levels in combined]
            slots.append(Slot(codes, keys, None if values is None else evaluate.number(values)))
    return dense, slots


def _products(evaluate: Evaluator, variables: Term) -> list[Real]:
    """Every product of one column from each variable, the last variable changing fastest."""
    if len(variables) < 2:
        return evaluate.columns(variables[0]) if variables else []
    choices = product(*(evaluate.columns(node) for node in variables))
    return [reduce(mul, map(evaluate.number, columns)) for columns in choices]


def _fills(evaluate: Evaluator, piece: Piece) -> list[_Fill]:
    if not piece.curves:
        columns = _products(evaluate, piece.numeric)
        return [_Fill(0, [j], values) for j, values in enumerate(columns)] or [_Fill(0, [0], None)]
    first, *others = (_of_margin(evaluate, node, node in piece.curves) for node in piece.numeric)
    for own in others:
        width = sum(len(fill.parts) for fill in own)
        first = [
            _Fill(
                codes=a.codes * len(b.parts) + b.codes,
                parts=[i * width + j for i in a.parts for j in b.parts],
                values=a.values * b.values,
            )
            for a in first
            for b in own
        ]
    return first


def _of_margin(evaluate: Evaluator, node: Node, curved: bool) -> list[_Fill]:
    if not curved:
        return [_Fill(0, [j], evaluate.number(x)) for j, x in enumerate(evaluate.columns(node))]
    size, codes, values = evaluate.splines(node)
    return [_Fill(codes[j], range(j, size, len(codes)), values[j]) for j in range(len(codes))]
