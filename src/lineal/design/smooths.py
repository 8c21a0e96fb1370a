"""Terms with s(). Each is a product of margins: curves, factors with all their levels, and numbers.

A row is in the reach of only a few splines, so these terms fill slots, as factors do.
"""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from lineal import limits
from lineal.design.function import Function, Settings, State, whole
from lineal.design.syntax import Node, Term
from lineal.errors import LinealError
from lineal.language import tr
lazy from lineal.design.curves import Curve

POOLED = "pooled"
PRODUCT_KNOTS = 6  # of each curve in a pooled product
_KNOTS = (20, 8, 5)  # of each, in other terms with one curve, two, or more


class Smooth(Function):
    """As a variable it stands for its margins. A curve among them is a call of its own."""

    defaults: ClassVar[Settings] = {"k": None, "gaps": 0.0}
    most_operands = 3

    def checked(self, settings: Settings) -> Settings:
        if settings["gaps"] not in (0.0, 1.0):
            raise LinealError(tr("gaps must be True or False."))
        given = settings["k"] is not None
        return settings | {"k": whole(settings, "k", 2, limits.SMOOTH_KNOTS) if given else 0}

    def state_size(self, settings: Settings) -> int:
        return -1  # it depends on the column

    def accepts(self, state: State, settings: Settings) -> bool:
        curve = Curve.of(state)
        ascending = len(curve.knots) > 1 and bool((np.diff(curve.knots) > 0).all())
        return ascending and curve.degree in (1, 2) and curve.size - curve.splines in (0, 1)


def is_smooth(node: Node) -> bool:
    return node.kind == "call" and node.value == "s"


def knots_for(rows: int) -> int:
    """Of a pooled curve that stands alone."""
    return min(max(int(rows**0.4), 8), 40)


def margins_of(term: Term, is_factor: Callable[[Node], bool], pooled: bool) -> Term:
    inside = [
        (node, each) for node in term for each in (node.operands if is_smooth(node) else [node])
    ]
    curves = sum(is_smooth(node) and not is_factor(each) for node, each in inside)
    if pooled:  # which may have many products, so theirs are cheap
        knots, degree = (PRODUCT_KNOTS, 1) if len(inside) > 1 else (0, 2)
    else:
        knots, degree = _KNOTS[min(curves, len(_KNOTS)) - 1], 2
    margins = (
        curve_of(each, node.settings["k"] or knots, degree, pooled)
        if is_smooth(node) and not is_factor(each)
        else each
        for node, each in inside
    )
    return tuple(dict.fromkeys(margins))


def curve_of(operand: Node, knots: int, degree: int, overhang: bool) -> Node:
    """No `knots` leaves their number to `knots_for`."""
    return Node(
        kind="call",
        value="s",
        key=f"s({operand.key}, k={knots}, degree={degree}, overhang={overhang})",
        source=f"s({operand.source})",
        label=f"s({operand.label})",
        operands=(operand,),
        settings={"k": knots, "degree": degree, "overhang": overhang},
    )
