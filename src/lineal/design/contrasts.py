"""Which columns each term needs for the design to have full rank.

A term with factors spans one space for each subset of them. The subsets that earlier terms have not
covered are coded by treatment contrasts; a subset and its extension by one factor are then joined
by giving that factor all its levels.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from lineal.design.smooths import is_smooth
from lineal.design.syntax import Node, Term
from lineal.errors import LinealError
from lineal.language import tr

_MOST_FACTORS = 8  # in one term


@dataclass(frozen=True)
class Piece:
    """A product of variables that gives a run of columns."""

    term: int
    variables: Term
    numeric: Term
    factors: Term
    full: frozenset[Node]  # the factors that keep their reference level
    shrunk: bool = False  # it is a whole term with s(), and these are its margins
    curves: Term = ()  # among the numeric variables

    @property
    def dense(self) -> bool:
        return not (self.factors or self.curves)


def pieces_of(
    terms: Sequence[Term],
    intercept: bool,
    is_factor: Callable[[Node], bool],
    shrunk: Collection[int] = (),
) -> list[Piece]:
    """The terms at the indexes `shrunk` need no contrasts, since their penalty settles them."""
    covered: set[frozenset[Node]] = {frozenset()} if intercept else set()
    pieces = []
    for index, term in enumerate(terms):
        factors = [node for node in term if is_factor(node)]
        if index in shrunk:
            numbers = tuple(node for node in term if node not in factors)
            piece = Piece(index, term, numbers, factors=(*factors,), full=frozenset(factors))
            pieces.append(replace(piece, shrunk=True, curves=(*filter(is_smooth, numbers),)))
            continue
        if not factors:  # the commonest case, and by far the simplest
            covered.add(frozenset(term))
            pieces.append(Piece(index, variables=term, numeric=term, factors=(), full=frozenset()))
            continue
        numeric = tuple(node for node in term if node not in factors)
        if len(factors) > _MOST_FACTORS:
            raise LinealError(
                tr("An interaction may have {limit} factors at most.", limit=_MOST_FACTORS)
            )
        needed = []
        for size in range(len(factors) + 1):
            for subset in combinations(factors, size):
                if frozenset(numeric + subset) not in covered:
                    covered.add(frozenset(numeric + subset))
                    needed.append(dict.fromkeys(subset, False))
        for coding in _joined(needed):
            variables = tuple(node for node in term if node in coding or node in numeric)
            full = frozenset(node for node in coding if coding[node])
            pieces.append(Piece(index, variables, numeric=numeric, factors=(*coding,), full=full))
    return pieces


def _joined(codings: list[dict[Node, bool]]) -> list[dict[Node, bool]]:
    while True:
        for (i, short), (_, long) in combinations(enumerate(codings), 2):
            extra = long.keys() - short.keys()
            if len(extra) == 1 and short.items() <= long.items() and not long[added := extra.pop()]:
                long[added] = True
                del codings[i]
                break
        else:
            return codings
