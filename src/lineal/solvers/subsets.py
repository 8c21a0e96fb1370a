"""Subsets of whole terms, in which an interaction keeps the terms that it contains."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp

import numpy as np

from lineal.kernels.subsets import search_subsets
from lineal.numerics.double_double import Array
from lineal.solvers.problem import Problem
from lineal.solvers.whitening import whiten

EXHAUSTIVE_TERMS = 40
_MOST_WORK = 5e10  # nodes, times the square of the columns, times those of the widest term
_MOST_CELLS = 50_000_000
_RIDGE = 1e-10  # which lets a search pass through columns that depend on one another
_DEPENDENT = 1e-7  # of a column's variance, when others leave it no more than this
_EXACT = 1e-8  # of the response's variance: so close a fit is not told from a closer one

Subset = frozenset[int]


@dataclass(frozen=True)
class Search:
    """In standard units. Constant columns count for nothing."""

    gram: Array
    products: Array
    total: float  # the response's mean square
    columns: Sequence[Array]  # of each term
    parents: Sequence[Subset]  # the terms that each contains
    rows: int  # less those that the intercept and any absorbed factors take

    @classmethod
    def of(cls, problem: Problem, terms: Array, parents: Sequence[Subset]) -> Search:
        """`terms` has the one that each slope belongs to."""
        moments = problem.moments
        taken = problem.constraints.intercept + (moments.removed.rank if moments.removed else 0)
        gram = problem.gram(np.arange(problem.size))
        return cls(
            gram=gram,
            products=problem.gradient(np.zeros(problem.size))[0],
            total=(problem.null_mse or 1.0) * (1 + _EXACT),
            columns=_own_columns(gram, terms, parents),
            parents=parents,
            rows=moments.n - taken,
        )

    def columns_of(self, subset: Subset) -> Array:
        return np.concatenate([np.empty(0, np.intp), *(self.columns[k] for k in sorted(subset))])

    def beta(self, subset: Subset) -> Array:
        columns = self.columns_of(subset)
        beta = np.zeros(len(self.gram))
        beta[columns] = np.linalg.solve(self._ridged(columns), self.products[columns])
        return beta

    def _ridged(self, columns: Array) -> Array:
        return self.gram[np.ix_(columns, columns)] + _RIDGE * np.eye(len(columns))

    def best(self, cost: float) -> tuple[Subset, bool]:
        """By log(RSS) + cost × columns; and whether no other subset can be better."""
        found, exhaustive = self._exhaustively(exp(-cost))
        subsets = [*found.values(), *([] if exhaustive else self._stepwise(cost).values())]

        def criterion(subset: Subset) -> float:
            rss = self.total - self.products @ self.beta(subset)
            return np.log(rss) + cost * len(self.columns_of(subset))

        return min(subsets, key=criterion), exhaustive

    def by_size(self, exhaustive: bool = True) -> tuple[dict[int, Subset], bool]:
        """The best for each number of columns; and whether no others can be better."""
        found, exhaustive = self._exhaustively(0.0) if exhaustive else ({}, False)
        return (found, True) if exhaustive else (self._stepwise(None), False)

    def _exhaustively(self, allowance: float) -> tuple[dict[int, Subset], bool]:
        count = len(self.columns)
        columns = self.columns_of(frozenset(range(count)))
        large = count > EXHAUSTIVE_TERMS or count * len(columns) ** 2 > _MOST_CELLS
        if large or len(columns) >= self.rows:
            return {}, False
        if not count or (root := whiten(self._ridged(columns))) is None:
            return {}, False
        bordered = np.vstack([root, self.products[columns] @ root])
        table = bordered @ bordered.T
        table[-1, -1] -= self.total
        limits = np.full(len(columns) + 1, np.inf)
        best = np.full(len(limits), -1)
        widths = np.array(list(map(len, self.columns)), np.int64)
        parents = np.array([sum(1 << k for k in each) for each in self.parents], np.int64)
        most = int(_MOST_WORK / len(limits) ** 2 / (widths.max() or 1))
        finished = search_subsets(table, widths, parents, allowance, most, limits, best)
        found = {
            size: frozenset(k for k in range(count) if members >> k & 1)
            for size, members in enumerate(best.tolist())
            if members >= 0
        }
        return found, finished

    def _stepwise(self, cost: float | None) -> dict[int, Subset]:
        """From no terms, by the step in either direction that most lowers the criterion. With no
        `cost` it only adds, by the gain for each column. It leaves half the rows for the errors."""
        table = np.block([[self.gram, self.products[:, None]], [self.products, self.total]])
        table[np.diag_indices(len(self.gram))] += _RIDGE
        chosen: Subset = frozenset()
        found = {0: chosen}
        size = 0
        while True:
            gains = {}
            for term, own in enumerate(self.columns):
                leaving = term in chosen
                if leaving:
                    allowed = cost is not None and not any(term in self.parents[k] for k in chosen)
                else:
                    allowed = self.parents[term] <= chosen and size + len(own) <= self.rows // 2
                if allowed:
                    border = table[-1, own]
                    change = border @ np.linalg.solve(table[np.ix_(own, own)], border)
                    gain = -np.log(max(1 - change / table[-1, -1], 1e-300))
                    added = -len(own) if leaving else len(own)
                    gains[term] = gain / (added or 1) if cost is None else gain - cost * added
            if not gains or gains[term := max(gains, key=gains.__getitem__)] < 1e-9:
                return found
            _sweep(table, self.columns[term], term in chosen)
            chosen ^= {term}
            size = len(self.columns_of(chosen))
            found[size] = chosen


def _own_columns(gram: Array, terms: Array, parents: Sequence[Subset]) -> list[Array]:
    """Each term's columns, but for those that are aliased whenever it is in the model."""
    columns: list[Array] = []
    for term, contained in enumerate(parents):
        own = np.flatnonzero((terms == term) & (gram.diagonal() > 0))
        if len(own) > 1 or contained:
            every = np.concatenate([*(columns[k] for k in contained), own])
            block = gram[np.ix_(every, every)] + _RIDGE * np.eye(len(every))
            root = whiten(block)
            own = (
                own
                if root is None
                else own[root.diagonal()[len(every) - len(own) :] ** -2 > _DEPENDENT]
            )
        columns.append(own)
    return columns


def _sweep(table: Array, columns: Array, reverse: bool) -> None:
    """Goodnight's (1979) operator, in the form that keeps the table symmetric."""
    inverse = np.linalg.inv(table[np.ix_(columns, columns)])
    links = table[:, columns] @ inverse
    table -= links @ table[columns]
    table[:, columns] = -links if reverse else links
    table[columns] = table[:, columns].T
    table[np.ix_(columns, columns)] = -inverse
