"""Errors clustered one way (Liang and Zeger, 1986) or two (Cameron, Gelbach and Miller, 2011).

The meat of one way is G/(G − 1)·Σ uuᵀ, where each u sums the scores of a cluster. For two it is the
sum of each way's, less that of their cells. All but HC0 multiply it by (n − 1)/(n − k).
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.covariance.sandwich import Meat, Sandwich
from lineal.design.rows import Rows
from lineal.design.source import Source
from lineal.errors import TooFewRows, listing
from lineal.kernels.codes import find_homes
from lineal.language import tr
from lineal.losses.scores import Scores
from lineal.numerics.double_double import Array
from lineal.numerics.groups import indexes
from lineal.options import Options
from lineal.parts import Condition
from lineal.passes.threads import add_each
from lineal.results.effects import Factor
from lineal.results.records import Errors
from lineal.results.result import FitResult
from lineal.tables.base import Labels
from lineal.tables.levels import Levels, LevelSums


class Clustered(Sandwich):
    takes_counts = True

    @property
    def denies(self) -> Collection[Condition]:
        return [Condition.INDEPENDENT_ROWS]

    def heading(self, errors: Errors) -> list[str]:
        return [tr("Errors clustered by {clusters}", clusters=described(self.options, errors))]

    def meat(self, scores: Scores) -> Meat:
        fit = scores.fit
        regression = scores.regression
        names = regression.source.roles["cluster"]
        factors = fit.effects.factors if fit.effects else []
        doubtful = [factor for factor in factors if not set(names) & set(factor.columns)]

        def summarise(rows: Rows) -> list[Any]:
            ways = [_without_singletons(rows.block.labels[name], rows, fit) for name in names]
            sums = _score_sums(scores, rows, ways)
            return [*sums, *(Nesting.of(factor, rows, way) for factor in doubtful for way in ways)]

        results = regression.reduce(summarise, add_each)
        ways = [way.occupied() for way in results[: len(names)]]
        counts = counted_clusters(names, [way.levels for way in ways])
        matrix = np.sum([_meat(scores, way) for way in ways], 0)
        if len(ways) == 2:
            matrix -= _meat(scores, _cell_sums(scores, [way.levels for way in ways]))
        nested = np.reshape([each.holds for each in results[len(names) :]], (-1, len(names)))
        crossing = [factor for factor, ways in zip(doubtful, nested, strict=True) if not ways.any()]

        def factor(fit: FitResult) -> float:
            n = fit.n - fit.singletons
            k = n - fit.df_resid
            if len(crossing) < len(factors):  # effects within a cluster are free
                k = fit.solution.parameters + sum(each.shared_levels - 1 for each in crossing)
            return 1.0 if self.options.cov == "HC0" else (n - 1) / max(n - k, 1)

        return Meat(matrix, min(counts) - 1, {"clusters": counts}, factor=factor)


def cluster_levels(source: Source, name: str) -> Levels:
    return source.reduce(lambda rows: LevelSums.counts(rows.block.labels[name])).levels


def counted_clusters(names: Sequence[str], ways: Sequence[Levels]) -> list[int]:
    for name, levels in zip(names, ways, strict=True):
        if len(levels) < 2:
            raise TooFewRows(
                tr("Clustered errors need two clusters or more, and {name} has one.", name=name)
            )
    return list(map(len, ways))


def described(options: Options, errors: Errors) -> str:
    ways = zip(options.columns("cluster"), errors.clusters, strict=False)
    return listing([f"{name} ({count:,})" for name, count in ways])


def _without_singletons(labels: Labels, rows: Rows, fit: FitResult) -> Labels:
    """Their residuals are zero whatever the noise, so they are in no cluster."""
    if not (fit.effects and fit.singletons and fit.df_resid > 0):
        return labels
    codes = labels.codes.copy()
    codes[fit.effects.are_singletons(rows)] = -1
    return Labels(codes, labels.levels)


def _score_sums(scores: Scores, rows: Rows, ways: Sequence[Labels]) -> list[LevelSums]:
    """Of each cluster, with the number of its rows last."""
    sums = scores.sums(rows, [(way.codes, len(way.levels)) for way in ways])
    return [LevelSums(Levels(way.levels), out) for way, out in zip(ways, sums, strict=True)]


def _cell_sums(scores: Scores, ways: list[Levels]) -> LevelSums:
    names = scores.regression.source.roles["cluster"]

    def summarise(rows: Rows) -> LevelSums:
        first, second = (w.find(rows.block.labels[n]) for w, n in zip(ways, names, strict=True))
        cells = Labels.of_numbers(first * len(ways[1]) + second)
        return _score_sums(scores, rows, [_without_singletons(cells, rows, scores.fit)])[0]

    return scores.regression.reduce(summarise).occupied()


def _meat(scores: Scores, way: LevelSums) -> Array:
    count = len(way.levels)
    return scores.products(way.sums[:, :-1]) * (count / (count - 1))


@dataclass(slots=True)
class Nesting:
    """Whether each level of an absorbed factor lies within one cluster, in the rows so far."""

    clusters: Levels | None = None  # None once some level has been seen in two
    homes: Array | None = None  # each level's cluster, or −1

    @property
    def holds(self) -> bool:
        return self.clusters is not None

    @classmethod
    def of(cls, factor: Factor, rows: Rows, clusters: Labels) -> Nesting:
        homes = np.full(len(factor.levels), -1, np.int64)
        nested = find_homes(indexes(factor.codes(rows)), indexes(clusters.codes), homes)
        return cls(Levels(clusters.levels), homes) if nested else cls()

    def __add__(self, other: Nesting) -> Nesting:
        if self.clusters is None or other.clusters is None:
            return Nesting()
        clusters, mine, theirs = self.clusters.union(other.clusters)
        every = np.arange(len(clusters))
        first = np.append(every[mine], -1)[self.homes]
        second = np.append(every[theirs], -1)[other.homes]
        if ((first != second) & (first >= 0) & (second >= 0)).any():
            return Nesting()
        return Nesting(clusters, np.maximum(first, second))
