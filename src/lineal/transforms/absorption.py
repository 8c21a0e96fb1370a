"""Absorbed factors, by the theorem of Frisch, Waugh and Lovell: the slopes of a regression with an
effect for each level are those of the columns less their projections on the levels.

One factor takes one pass. With more, the one with the most levels goes first; a second pass sets up
the equations for the others' effects, and a third takes the moments of what is left. Extended
precision takes two more.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from lineal import limits
from lineal.design.coding import Coding, discover
from lineal.design.crossing import crossed_labels, uncrossed
from lineal.design.rows import Rows, Tally, stack
from lineal.design.source import LONG, Source
from lineal.errors import LinealError
from lineal.kernels.arithmetic import two_sum
from lineal.kernels.levels import add_level_sums, spread_of_means
from lineal.language import mark, tr
from lineal.moments.blocks import block_moments
from lineal.moments.moments import Moments, Removed, Scaling
from lineal.moments.sufficient import (
    Partition,
    SufficientStatistics,
    choose_scaling,
    no_rows,
    numeric_columns,
)
from lineal.moments.within import Within
from lineal.numerics.double_double import Array, Real, extend, optional, rounded
from lineal.numerics.groups import group_sums, indexes, singletons
from lineal.parts import Condition
from lineal.passes.memory import require_memory
from lineal.passes.threads import add_each, merge_pairwise
from lineal.results.effects import Effects, Factor
from lineal.results.records import Deferred
from lineal.solvers.crossed import Crossed
from lineal.solvers.least_squares import ROUNDOFF
from lineal.solvers.level_connections import LevelConnections
from lineal.solvers.whitening import ALIAS_TOLERANCE
from lineal.tables.arrays import joined
from lineal.tables.levels import LevelSums
from lineal.tables.names import level_key, quoted
from lineal.tables.opening import Held
from lineal.transforms.identity import Transform

_CACHE_CELLS = 1 << 18
_SAMPLE_ROWS = 1000
_DOUBTFUL_DF = 0.1  # a share of the degrees of freedom, which moves a standard error by 5%
_EXTENDED_SUMS = 1e-29  # their error, against the size of what is summed
_FRACTION = re.compile(r"-?[0-9]*\.[0-9]*[1-9][0-9]*(e-[0-9]+)?")


class Absorption(Transform):
    needs_rows = True

    @property
    def needs(self) -> Mapping[Condition, str]:
        if self.design.absorbed == 1:
            return {}
        reason = mark(
            "the effects of several factors are solved for with every row's levels at hand"
        )
        return {Condition.ONE_MACHINE: reason}

    @property
    def denies(self) -> Collection[Condition]:
        return [Condition.FEW_PARAMETERS, Condition.ONE_SERIES]

    def summarise(
        self,
        source: Source,
        coding: Coding | None = None,
        scaling: Scaling | None = None,
        partition: Partition | None = None,
    ) -> SufficientStatistics:
        coding = coding or discover(source)
        terms = [list(columns) for columns in source.design.absorbed]
        long = source.changed(stretch=LONG)
        sizes: list[LevelSums] = []
        if len(terms) > 1:
            if source.table.in_memory:
                long = long.changed(table=Held(source.table, spill=True))
            terms, sizes, counted = _largest_first(long, terms)
            long = long.vouched(counted)
        within = long.reduce(lambda rows: Within.of(coding, rows, terms[0])).occupied()
        if not within.n:
            raise no_rows(within.tally)
        source = source.vouched(within.tally)
        long = long.vouched(within.tally)
        first = Factor(terms[0], within.levels, within.weights.copy(), within.means().T)
        effects = Effects([first], within.low, within.high)
        system = None
        if len(terms) > 1:
            effects, system = _with_later_factors(long, coding, effects, terms, sizes, within)
            moments = _moments_left(long, coding, effects)
        else:
            alone = within.counts == 1
            effects = _with_singletons(effects, int(alone.sum()), [alone])
            moments = _moments_of(within, coding)
        for factor in effects.factors:
            _refuse_measurements(factor, source.design.absorbed_numbers)
        removed, norms = _removed(within, first, moments, coding, system)
        scaling = replace(moments.scaling, derived=np.arange(len(moments.low)) > 0)
        plain = SufficientStatistics(
            source=source,
            coding=coding,
            moments=replace(moments, scaling=scaling, removed=removed),
            tally=within.tally,
            scaling=scaling,
            transformation=effects,
        )
        return replace(plain, refined=partial(_refined, plain, effects, system, norms))

    def leverage(self, summary: SufficientStatistics) -> Callable[[Rows], Array | float]:
        effects = summary.transformation
        assert isinstance(effects, Effects)
        counts = [len(factor.levels) for factor in effects.factors]
        if len(counts) == 1 or effects.root is not None:
            return super().leverage(summary)
        if (size := sum(counts[1:])) > limits.LEVERAGE_LEVELS:
            raise LinealError(
                tr(
                    "Leverages take {limit:,} levels at most in the absorbed factors after the "
                    "largest, not {count:,}. Try cov='HC1'.",
                    limit=limits.LEVERAGE_LEVELS,
                    count=size,
                )
            )

        def collect(rows: Rows) -> list[Any]:
            return [(np.transpose(effects.locate(rows)), rows.weights, rows.block.positions)]

        codes, weights, positions = map(joined, zip(*summary.source.reduce(collect), strict=True))
        values = np.zeros(positions[-1] + 1)
        codes = codes.T
        values[positions] = LevelConnections.from_cells(codes, weights).compute_leverages(codes)
        return lambda rows: values[rows.block.positions] - 1 / summary.moments.weight


def _largest_first(
    source: Source, terms: list[list[str]]
) -> tuple[list[list[str]], list[LevelSums], Tally]:
    """With the number of rows in each level, and what became of the rows."""

    def count(rows: Rows) -> list[Any]:
        labels = (crossed_labels(rows.block, columns) for columns in terms)
        return [*map(LevelSums.rows_in, labels), rows.tally]

    *counts, tally = source.reduce(count, add_each)
    sizes = [each.occupied() for each in counts]
    order = np.argsort([-len(each.levels) for each in sizes], kind="stable")
    return [terms[k] for k in order], [sizes[k] for k in order], tally


def _refuse_measurements(factor: Factor, numeric: Sequence[str]) -> None:
    """A fraction is a measurement, unless spellings such as 250.1 and 250.10 show it is a code."""
    if factor.levels.values.dtype.kind in "iub" or not set(factor.columns) & set(numeric):
        return
    if factor.levels.numeric and not (factor.levels.values % 1).any():
        return
    columns = uncrossed(factor.levels.names, len(factor.columns))
    for name, levels in zip(factor.columns, columns, strict=True):
        dotted = [level for level in levels if "." in level] if name in numeric else []
        fraction = next(filter(_FRACTION.fullmatch, dotted), None)
        if fraction and len(set(map(level_key, levels))) == len(levels):
            raise LinealError(
                tr(
                    "After the |, {name} would be absorbed as a factor, but it has values such as "
                    "{value}. Put it before the | for a slope, or write C({quoted}) if each value "
                    "is a level. For instruments, write y ~ x | d ~ z.",
                    name=name,
                    value=fraction,
                    quoted=quoted(name),
                )
            )


def _with_singletons(effects: Effects, count: int, emptied: list[Array]) -> Effects:
    pairs = zip(effects.factors, emptied, strict=True)
    factors = [replace(f, emptied=levels if levels.any() else None) for f, levels in pairs]
    return replace(effects, factors=factors, singletons=count)


def _moments_of(within: Within, coding: Coding) -> Moments:
    gram = np.pad(within.gram, (1, 0))
    gram[0, 0] = within.weights.sum()
    spans = np.append(0, np.where(within.varies, within.high - within.low, 0))
    ones = np.eye(1, len(gram))[0]
    return Moments(
        gram=gram,
        n=within.n,
        low=ones - spans,
        high=ones + spans,
        scaling=Scaling(np.zeros(len(gram)), None, 16.0),
        responses=len(gram) - coding.size,
        log_weight=within.log_weight,
        order=coding.order,
    )


def _removed(
    within: Within, first: Factor, left: Moments, coding: Coding, system: Crossed | None
) -> tuple[Removed, Array]:
    """With the norm of each column as it was."""
    weight = first.weights.sum()
    centre, between = np.pad(_mean_and_squares(first), ((0, 0), (1, 0)))
    total = between + np.append(0, within.gram.diagonal())
    between = np.maximum(total - weight * left.spreads(True) ** 2, between)
    norms = np.sqrt(total + weight * centre**2)
    # A computed column was rounded before the factors were taken out, and so by its whole size.
    rounding = np.where(_computed(coding), norms, 0.0)
    rank = len(within.levels) - 1
    if system is None:
        return Removed(rank=rank, between=np.sqrt(between), whole=norms, rounding=rounding), norms
    unsolved = system.error(np.sqrt(total), 2 * ROUNDOFF * norms)
    removed = Removed(
        rank=rank + system.rank,
        between=np.sqrt(between),
        whole=np.hypot(norms, unsolved / ALIAS_TOLERANCE),
        rounding=np.hypot(rounding, np.sqrt(total)),
        slack=unsolved,
    )
    return removed, norms


def _mean_and_squares(factor: Factor) -> Array:
    """Of each column's shares over the rows: their mean, and the sum of squares about it."""
    out = np.empty((2, len(factor.shares)))
    spread_of_means(factor.shares.T, factor.weights, out)
    return out


def _computed(coding: Coding) -> Array:
    """Which of [1 X y] are not the table's own numbers."""
    design = coding.design
    computed = np.full(coding.size + len(design.response_names), design.derived is not None)
    if design.derived is not None:
        computed[numeric_columns(coding, len(design.response_names))] = design.derived
    return computed


def _refined(
    plain: SufficientStatistics, effects: Effects, system: Crossed | None, norms: Array
) -> SufficientStatistics:
    """One step of iterative refinement: what is left of each level's mean, summed in extended
    precision, corrects its share."""
    assert plain.moments.removed is not None
    factors = [replace(f, remainders=np.zeros(f.shares.shape)) for f in effects.factors]
    exact = replace(effects, factors=factors)

    def summarise(rows: Rows) -> list[Real]:
        codes = exact.locate(rows)
        left = exact.apply(plain.coding, rows, codes)
        columns = stack([*left.dense, *left.responses], extend(np.empty((len(norms), rows.size))))
        columns = columns[1:] if rows.weights is None else columns[1:] * rows.weights
        return [group_sums(c, len(f.levels), columns) for f, c in zip(factors, codes, strict=True)]

    first, *later = map(rounded, plain.source.reduce(summarise, add_each, extended=True))
    corrections = [first / factors[0].weights[:, None]]
    noise = _EXTENDED_SUMS * norms[1:] + 100 * ROUNDOFF * np.sqrt((first * corrections[0]).sum(0))
    if system is not None:
        solved = system.solve(np.vstack(later) - system.later_sums(corrections[0]), noise)
        corrections = [corrections[0] - system.first_means(solved)]
        corrections += [solved[levels] for levels in system.slices]
        noise = system.error(np.sqrt(system.weights @ solved**2), noise)
    corrected = []
    for factor, correction in zip(factors, corrections, strict=True):
        shares, remainders = two_sum(factor.shares, np.ascontiguousarray(correction.T))
        corrected.append(replace(factor, shares=shares, remainders=remainders))
    slack = np.append(0, noise)
    whole = np.hypot(norms, slack / ALIAS_TOLERANCE)
    removed = replace(plain.moments.removed, whole=whole, rounding=norms, slack=slack)
    moments = replace(plain.moments, removed=removed)
    return replace(plain, moments=moments, transformation=replace(effects, factors=corrected))


def _chunk_rows(coding: Coding) -> int:
    return max(_CACHE_CELLS // coding.size, 4096)


def _moments_left(source: Source, coding: Coding, effects: Effects) -> Moments:
    """Of the rows less their shares, which are never written out for a whole block."""
    first = next(rows for rows in map(source.rows, source.blocks()) if rows.size)
    sample = first.take(slice(None, None, first.size // _SAMPLE_ROWS + 1))
    scaling = choose_scaling(effects.apply(coding, sample), source)

    def summarise(rows: Rows) -> Moments:
        left = (effects.apply(coding, chunk) for chunk in rows.chunks(_chunk_rows(coding)))
        return merge_pairwise((block_moments(chunk, scaling) for chunk in left), add)

    return replace(source.reduce(summarise), order=coding.order)


def _with_later_factors(
    source: Source,
    coding: Coding,
    effects: Effects,
    terms: list[list[str]],
    sizes: list[LevelSums],
    within: Within,
) -> tuple[Effects, Crossed]:
    advice = tr("Absorb one, and keep the others as terms.")
    require_memory(
        60.0 * within.counts.sum() * (len(terms) - 1), tr("Absorbing several factors"), advice
    )
    first = effects.factors[0]
    levels = [first.levels, *(each.levels for each in sizes[1:])]
    origin = np.zeros(len(first.shares))

    def summarise(rows: Rows) -> list[Any]:
        pairs = zip(levels, terms, strict=True)
        codes = [each.find(crossed_labels(rows.block, columns)) for each, columns in pairs]
        sums = [np.zeros((len(each), len(first.shares))) for each in levels[1:]]
        for start in range(0, rows.size, step := _chunk_rows(coding)):
            some = slice(start, start + step)
            left = effects.apply(coding, rows.take(some), [codes[0][some]])
            columns = [*map(rounded, left.dense), *left.response_columns]
            for each, out in zip(codes[1:], sums, strict=True):
                add_level_sums(columns, origin, indexes(each[some]), optional(left.weights), out)
        return [np.vstack(sums), [np.array(codes, np.uint32)], [rows.weights]]

    sums, codes, weights = source.reduce(summarise, add_each)
    codes = np.hstack(codes)
    counts = [within.counts, *(each.sums for each in sizes[1:])]
    system = Crossed(codes, counts, joined(weights), source.threads)
    # The first factor's rounded shares leave a little that the others cannot explain.
    centre, squares = _mean_and_squares(first)
    shares = system.solve(sums, 2 * ROUNDOFF * np.sqrt(squares + centre**2 * first.weights.sum()))
    factors = [replace(first, shares=first.shares - system.first_means(shares).T)]
    for columns, known, own in zip(terms[1:], levels[1:], system.slices, strict=True):
        factors.append(Factor(columns, known, system.weights[own], shares[own].copy().T))
    if system.islands:
        factors = [replace(f, islands=i) for f, i in zip(factors, system.islands, strict=True)]
    connections = None
    exact_rank = system.root is not None or len(terms) == 2
    if system.root is None and len(system.weights) <= limits.LEVERAGE_LEVELS:
        table = LevelConnections(system)
        connections = Deferred(table.keep_if_needed)
        # Counting pair by pair can overstate the rank by the levels of the third and later factors.
        df = within.n - len(first.levels) - system.rank
        if not exact_rank and sum(map(len, levels[2:])) > _DOUBTFUL_DF * df:
            system.rank = table.rank
            exact_rank = True
    effects = replace(
        effects,
        factors=factors,
        exact_rank=exact_rank,
        connections=connections,
        root=system.root,
        links=None if system.root is None else system.first_means(system.root),
    )
    return _with_singletons(effects, *singletons(codes, counts)), system
