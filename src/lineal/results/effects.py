"""What absorbed factors account for in each column, and how it is taken out of rows."""

from __future__ import annotations  # or the dataclass would load what its fields name

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lineal.design.coding import Coding
from lineal.design.crossing import crossed_labels
from lineal.design.new_rows import Status
from lineal.design.rows import Rows
from lineal.design.rules import Rules
from lineal.design.transformation import Codes, Transformation
from lineal.errors import listing
from lineal.kernels.levels import subtract_shares
from lineal.language import tr, tr_count
from lineal.numerics.double_double import Array, DoubleDouble, extend
from lineal.numerics.groups import indexes
from lineal.results.records import Deferred
from lineal.solvers.solution import Solution
from lineal.tables.levels import Levels
lazy from lineal.solvers.level_connections import LevelConnections


@dataclass(frozen=True, slots=True)
class Factor:
    columns: list[str]  # crossed, if there are several
    levels: Levels
    weights: Array
    shares: Array  # design columns but the ones, then responses × levels
    islands: Array | None = None  # the connected component of each level, if there are several
    emptied: Array | None = None  # the levels that have only singletons, if there are any
    remainders: Array | None = None  # what `shares` lack, in a fit of extended precision

    def __post_init__(self) -> None:
        # Each level's shares are read together.
        object.__setattr__(self, "shares", np.asfortranarray(self.shares, np.float64))

    @property
    def shared_levels(self) -> int:
        """How many levels have rows that are not singletons."""
        return len(self.levels) - (0 if self.emptied is None else int(self.emptied.sum()))

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    def codes(self, rows: Rows) -> Array:
        return self.levels.find(crossed_labels(rows.block, self.columns))

    def shares_for(self, codes: Array) -> Array:
        """`shares`, with their mean last, where the code −1 finds it, if some level is unseen."""
        if codes.min(initial=0) >= 0:
            return self.shares
        return np.vstack([self.shares.T, self.shares @ (self.weights / self.weights.sum())]).T

    def effects(self, slopes: Array, response: int) -> Array:
        return (
            self.shares[len(slopes) + response] - np.nan_to_num(slopes) @ self.shares[: len(slopes)]
        )


@dataclass(frozen=True)
class Effects(Transformation):
    hides_intercept = True

    factors: list[Factor]  # the one with the most levels first
    low: Array  # each column's range before anything was taken out
    high: Array
    exact_rank: bool = True
    # With S the Schur complement of the later factors' levels: R, where S⁺ = RRᵀ, and its mean
    # within each level of the first factor. They are kept only where they are small.
    root: Array | None = None
    links: Array | None = None
    # In their place. Its value is None if they are negligible, and it is None past the limit.
    connections: Deferred[LevelConnections | None] | None = None
    singletons: int = 0  # rows that are alone in a level, or would be without other such rows

    @property
    def groupings(self) -> list[tuple[Sequence[str], Levels]]:
        return [(factor.columns, factor.levels) for factor in self.factors]

    def coding(self, coding: Coding) -> Coding:
        return coding.flat

    def are_singletons(self, rows: Rows) -> Array:
        alone = [f.emptied.take(f.codes(rows)) for f in self.factors if f.emptied is not None]
        return np.logical_or.reduce(alone)

    def without_singletons(self, rows: Rows) -> Rows:
        return rows.take(np.flatnonzero(~self.are_singletons(rows)))

    def flag(self, codes: Codes, status: Status, rules: Rules) -> None:
        for factor, each in zip(self.factors, codes, strict=True):
            cause = f"unseen level of {factor.name}"  # untranslated
            status.flag(each < 0, cause, null=not rules.average_unseen)
        first = self.factors[0].islands
        for factor, each in zip(self.factors, codes, strict=True):
            if first is not None and factor.islands is not None:
                apart = (factor.islands[each] != first[codes[0]]) & (each >= 0) & (codes[0] >= 0)
                cause = "levels that no training rows connect"  # untranslated
                status.flag(apart, cause, null=not rules.average_unseen)

    def apply(self, coding: Coding, rows: Rows, codes: Codes | None = None) -> Rows:
        """The rows less their levels' shares."""
        pairs = list(zip(self.factors, codes or self.locate(rows), strict=False))
        left: list[Any]
        if self.extended:
            left = [*coding.exact_columns(rows), *map(extend, rows.responses)]
            for factor, each in pairs:
                shares = factor.shares_for(each)
                assert factor.remainders is not None
                for j, remainders in enumerate(factor.remainders[: len(left)]):
                    left[j] -= DoubleDouble(shares[j, each], remainders.take(each))
        else:
            columns = [*coding.columns(rows), *rows.response_columns]
            rest = np.empty((len(columns), rows.size))
            for factor, each in pairs if columns else ():
                subtract_shares(columns, indexes(each), factor.shares_for(each).T, rest)
                columns = [rest.T]
            left = list(rest)
        width = coding.size - 1
        return replace(rows, dense=left[:width], slots=(), responses=left[width:])

    @property
    def extended(self) -> bool:
        return self.factors[0].remainders is not None

    def of_columns(self, columns: Array) -> Self:
        kept = columns[1:] - 1
        factors = [
            replace(
                f,
                shares=f.shares[kept],
                remainders=None if f.remainders is None else f.remainders[kept],
            )
            for f in self.factors
        ]
        return replace(self, factors=factors, low=self.low[kept], high=self.high[kept])

    def rounded(self) -> Self:
        return replace(self, factors=[replace(each, remainders=None) for each in self.factors])

    @property
    def offsets(self) -> Array:
        return np.concatenate([factor.shares[-1] for factor in self.factors])

    @property
    def offset_weights(self) -> Array:
        return np.concatenate([factor.weights for factor in self.factors])

    def with_offsets(self, offsets: Array) -> Self:
        parts = np.split(offsets, np.cumsum([len(factor.levels) for factor in self.factors]))
        factors = [
            replace(factor, shares=np.vstack([factor.shares[:-1], part]), remainders=None)
            for factor, part in zip(self.factors, parts, strict=False)
        ]
        return replace(self, factors=factors)

    def rebased(self, other: Self, slopes: Array) -> Self:
        offsets = []
        for theirs in other.factors:
            mine = next(factor for factor in self.factors if factor.columns == theirs.columns)
            shares = mine.shares
            if not np.array_equal(mine.levels.values, theirs.levels.values):
                shares = shares[:, mine.levels.find(theirs.levels.labels)]
            offsets.append(shares[-1] - slopes @ (shares[:-1] - theirs.shares[:-1]))
        return other.with_offsets(np.concatenate(offsets))

    def offset(self, column: int, codes: Codes) -> Array:
        pairs = zip(self.factors, codes, strict=True)
        return np.add.reduce([factor.shares_for(each)[column, each] for factor, each in pairs])

    def unseen_variance(self, slopes: Array, response: int, codes: Codes) -> Array:
        """How the effects that a row's unseen levels might have differ among themselves."""
        variance = np.zeros(len(codes[0]))
        for factor, each in zip(self.factors, codes, strict=True):
            if each.min(initial=0) < 0:
                effects = factor.effects(slopes, response)
                variance[each < 0] += np.cov(effects, aweights=factor.weights, ddof=0)
        return variance

    def table(
        self, solution: Solution, response: int, declared: Mapping[str, Sequence[str]]
    ) -> dict[str, Any]:
        """The first level of each later factor has the effect 0, as in a dummy regression."""
        orders = [factor.levels.order(declared.get(factor.name, ())) for factor in self.factors]
        pairs = list(zip(self.factors, orders, strict=True))
        effects = [factor.effects(solution.coef[1:], response)[order] for factor, order in pairs]
        effects[0] += solution.coef[0]  # which only a robust fit leaves in the transformed rows
        for later in effects[1:]:
            effects[0] += later[0]
            later -= later[0]
        return {
            "factor": [factor.name for factor in self.factors for _ in range(len(factor.levels))],
            "level": [factor.levels.names[k] for factor, order in pairs for k in order],
            "effect": np.concatenate(effects),
        }

    def leverage(self, codes: Codes) -> Array:
        """The variance of the rows' summed effects over σ², less that of the grand mean, which is
        among the slopes. Past the limit on levels it takes the factors to be well connected."""
        first = self.factors[0].weights
        if connections := self.connections and self.connections():
            return connections.compute_leverages(codes) - 1 / first.sum()
        variance = 1 / first[codes[0]] - 1 / first.sum()
        if self.root is None or self.links is None:
            for factor, each in zip(self.factors[1:], codes[1:], strict=True):
                variance += 1 / factor.weights[each] - 1 / factor.weights.sum()
            return variance
        starts = np.cumsum([0, *(len(factor.levels) for factor in self.factors[1:-1])])
        for at in range(0, len(variance), step := (1 << 18) // self.root.shape[0] + 1):
            rows = slice(at, at + step)
            own = sum(
                self.root[start + each[rows]] for start, each in zip(starts, codes[1:], strict=True)
            )
            variance[rows] += np.square(own - self.links[codes[0][rows]]).sum(1)
        return variance

    @property
    def has_leverages(self) -> bool:
        return len(self.factors) == 1 or self.root is not None or self.connections is not None

    def heading(self) -> list[str]:
        factors = [
            tr_count("{name} ({n:,} level)", "{name} ({n:,} levels)", len(f.levels), name=f.name)
            for f in self.factors
        ]
        return [tr("Absorbed: {factors}", factors=listing(factors))]

    def notes(self) -> list[str]:
        notes = []
        if self.singletons:
            notes.append(
                tr_count(
                    "Singletons: {n:,} row alone in a level, and so fitted exactly. They count in "
                    "the rows and in R², but not in the errors.",
                    "Singletons: {n:,} rows alone in a level, and so fitted exactly. They count in "
                    "the rows and in R², but not in the errors.",
                    self.singletons,
                )
            )
        if not self.exact_rank:
            notes.append(
                tr(
                    "The absorbed factors' degrees of freedom count connections pair by pair, so "
                    "the errors may be slightly large."
                )
            )
        return notes
