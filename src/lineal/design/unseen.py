"""How much a prediction could differ if an unseen level were one of the known ones."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lineal.design.coding import Coding
from lineal.design.contrasts import Piece
from lineal.design.design import FormulaDesign
from lineal.design.rows import Rows, Slot
from lineal.design.syntax import Node
from lineal.numerics.double_double import Array, rounded

_TRIED_LEVELS = 64  # the commonest


def unseen_variance(
    coding: Coding, rows: Rows, slopes: Array, spreads: Mapping[int, float]
) -> Array:
    """Each row's variance, summed over its unseen factors. It is zero where it has none. Random
    effects have their `spreads`, by term, which their shrunk estimates would understate."""
    variance = np.zeros(rows.size)
    for term, spread in spreads.items():
        for slot in coding.of_term(rows, term).slots:
            unseen = (coding.positions(slot.keys) == coding.size)[slot.codes]
            variance += (
                unseen * (spread * (1 if slot.values is None else rounded(slot.values))) ** 2
            )
    for node in coding.design.factors if rows.size else ():
        shares = coding.shares[node.key]
        slots = [slot for slot in rows.slots if node in _piece(coding, slot).factors]
        slots = [slot for slot in slots if _piece(coding, slot).term not in spreads]
        if not any(coding.mixtures(slot.keys) for slot in slots):
            continue
        levels = sorted(shares, key=shares.__getitem__, reverse=True)[:_TRIED_LEVELS]
        total = sum(shares[level] for level in levels)
        mean = coding.add_slots(np.zeros(rows.size), slots, slopes)
        for level in levels:
            supposed = [_supposing(coding, slot, node, level) for slot in slots]
            shift = rounded(coding.add_slots(-mean, supposed, slopes))
            variance += shares[level] / total * shift**2
    return variance


def _piece(coding: Coding, slot: Slot) -> Piece:
    assert isinstance(coding.design, FormulaDesign)
    return coding.design.pieces[slot.keys[0][0]]


def _supposing(coding: Coding, slot: Slot, node: Node, level: str) -> Slot:
    """The slot, with `level` in place of the unseen ones of the factor `node`."""
    at = _piece(coding, slot).factors.index(node)
    known = coding.shares[node.key]
    keys = [
        (piece, part, names if names[at] in known else (*names[:at], level, *names[at + 1 :]))
        for piece, part, names in slot.keys
    ]
    return replace(slot, keys=keys)
