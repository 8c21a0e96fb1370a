"""Choosing penalties by cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from operator import add

import numpy as np

from lineal.design.coding import Coding
from lineal.design.design import Design, FormulaDesign
from lineal.design.source import Source
from lineal.design.splits import Folds
from lineal.design.syntax import Node
from lineal.design.transformation import Transformation
from lineal.design.transforms import FUNCTIONS
from lineal.errors import LinealError, NoRows, TooFewRows
from lineal.estimation.preparation import prepare
from lineal.language import tr
from lineal.moments.gathered import Gathered, gather
from lineal.moments.moments import Moments
from lineal.moments.sufficient import (
    SufficientStatistics,
    coded,
    coded_as_new,
    sufficient_statistics,
)
from lineal.numerics.double_double import Array, rounded
from lineal.options import CV, Options
from lineal.passes.threads import add_each, ordered_map
from lineal.penalties.components import Components
from lineal.penalties.elastic_net import by_name
from lineal.penalties.none import Penalty
from lineal.results.records import NOTABLE_GAIN, Tuning
from lineal.solvers.components import component_path
from lineal.solvers.problem import Constraints, Problem
from lineal.solvers.tall import Tall
from lineal.specification import Specification
lazy from lineal.solvers.wide import Wide

PENALTIES = 100
MAX_EXTENSIONS = 3
_EXTENSION_RATIO = 100.0  # by which each extension of a grid lowers its least penalty
_RIDGES_BESIDE_LASSO = 7
_MOST_COMPONENTS = 200  # that are tried


@dataclass(slots=True)
class Split:
    """A fold: the problem that its training rows pose for each response, and its test rows."""

    problem: Callable[[int], Problem]
    test: Moments | Gathered
    coding: Coding

    def errors(self, problem: Problem, slopes: Array, scale: float) -> tuple[Array, float]:
        """The weighted mean square of each plane's residuals over `scale`, and the weight."""
        test = self.test
        if isinstance(test, Gathered):
            weights = np.ones(test.matrix.shape[0]) if test.weights is None else test.weights
            y = test.responses[problem.column - problem.size - 1]
            residuals = y[:, None] - problem.intercepts(slopes) - test.matrix @ slopes.T
            return weights @ (residuals / scale) ** 2 / weights.sum(), weights.sum()
        used = np.append(0, problem.used)
        apart = test.scaling.shift - problem.moments.scaling.shift
        levels = problem.levels(slopes) + slopes @ apart[used[1:-1]] - apart[used[-1]]
        planes = np.column_stack([levels, slopes, -np.ones(len(slopes))]) / test.unit[used] / scale
        squares = np.einsum("ij,ij->i", planes @ rounded(test.gram)[np.ix_(used, used)], planes)
        return np.maximum(squares, 0) / test.weight, test.weight


def problems_of(
    summary: SufficientStatistics | Gathered, constraints: Constraints
) -> Callable[[int], Problem]:
    """What makes each response's problem."""
    if isinstance(summary, Gathered):
        return partial(Wide, summary.columns(), constraints=constraints)
    moments = summary.moments if summary.moments.safe else summary.extended().moments
    return partial(Tall, moments, constraints=constraints)


def shares_state(source: Source, spec: Specification) -> bool:
    """Whether learning from all the rows gives each fold the fit that its own rows would. An
    origin and a unit make no difference to a lone standardised term beside an intercept."""
    design = source.design
    options = spec.options
    if spec.needs_rows or not isinstance(design, FormulaDesign):
        return not spec.needs_rows
    undone = design.intercept and options.standardize and options.bounds is None
    alone = {term[0] for term in design.terms if len(term) == 1}
    inside = {
        n for term in design.terms for v in term for n in v.walk() if n is not v or len(term) > 1
    }
    return all(
        undone and FUNCTIONS[n.value].affine and n in alone - inside for n in design.learners
    )


def splits(
    summary: SufficientStatistics | Gathered, source: Source, spec: Specification, folds: Folds
) -> Iterator[Split]:
    """From the parts that `summary` has, or else by learning afresh from each fold's rows."""
    spec = Specification.of(by_name(spec.options, summary.coding), source.design)
    constraints = spec.penalty.on(summary.coding, strict=False).constraints
    wide_factors = isinstance(summary, Gathered) and source.design.factors
    if summary.parts is None or summary.tally.imputed or wide_factors:
        yield from _relearned(source, spec, folds)
    elif isinstance(summary, Gathered):
        for fold in folds.tested:
            train = np.flatnonzero(summary.parts < fold if folds.forward else summary.parts != fold)
            if len(train) and len(rest := np.flatnonzero(summary.parts == fold)):
                yield Split(
                    problems_of(summary.take(train), constraints),
                    summary.take(rest),
                    summary.coding,
                )
    else:
        parts = (summary if summary.moments.safe else summary.extended()).parts
        assert parts is not None
        levels = [_levels_in(part, summary.coding) for part in parts]
        every_level = set().union(*levels)
        # Sums, not differences, so that a column that is constant in a fold is exactly so.
        earlier = [None, *accumulate(parts)]
        later = [] if folds.forward else list(accumulate(parts[:0:-1]))[::-1]
        for fold, test in enumerate(parts):
            training = [k for k in range(fold if folds.forward else len(parts)) if k != fold]
            if not test.n or not any(parts[k].n for k in training):
                continue
            if set().union(*(levels[k] for k in training)) != every_level:
                yield _recoded(
                    [parts[k] for k in training], test, summary.coding.design, spec.penalty
                )
                continue
            sums = [each for each in (earlier[fold], *later[fold : fold + 1]) if each is not None]
            yield Split(
                partial(Tall, sum(sums[1:], sums[0]), constraints=constraints), test, summary.coding
            )


def _levels_in(part: Moments, coding: Coding) -> set[tuple[Node, str]]:
    cells = (part.uncoded or part).cells
    if cells is None or not isinstance(coding.design, FormulaDesign):
        return set()
    pieces = coding.design.pieces
    return {
        level
        for piece, _, names in cells.filled
        for level in zip(pieces[piece].factors, names, strict=True)
    }


def _recoded(training: list[Moments], test: Moments, design: Design, penalty: Penalty) -> Split:
    """A fold whose training rows lack some level has columns of its own."""
    total = reduce(add, (part.uncoded or part for part in training))
    assert total.cells is not None
    coding = Coding.discovered(design, total.cells.filled, strict=False)
    constraints = penalty.on(coding, strict=False).constraints
    problem = partial(Tall, coded(total, coding), constraints=constraints)
    return Split(problem, coded_as_new(test.uncoded or test, coding), coding)


def _relearned(source: Source, spec: Specification, folds: Folds) -> Iterator[Split]:
    for fold in folds.tested:
        try:
            train = prepare(source.within(folds.training(fold)), spec)
            rows = source.changed(design=train.source.design).within(folds.testing(fold))
            if isinstance(train, Gathered):
                test: Moments | Gathered = gather(rows, None, train.coding)
            else:
                test = _tested_moments(rows, train)
        except NoRows:
            continue
        if isinstance(train, SufficientStatistics):
            refuse_nested_folds(train.transformation, rows)
        constraints = spec.penalty.on(train.coding, strict=False).constraints
        yield Split(problems_of(train, constraints), test, train.coding)


def _tested_moments(test: Source, train: SufficientStatistics) -> Moments:
    """The moments of test rows over the training rows' columns."""
    coding = train.transformation.coding(train.coding)
    moments = sufficient_statistics(replace(train, source=test).transformed, coding=coding).moments
    return coded_as_new(moments.uncoded, coding) if moments.uncoded else moments


def refuse_nested_folds(learned: Transformation, test: Source) -> None:
    if not learned or "fold_group" not in test.roles:
        return
    seen = test.reduce(lambda rows: [(c >= 0).sum() for c in learned.locate(rows)], add_each)
    for (columns, _), count in zip(learned.groupings, seen, strict=True):
        if not count:
            raise LinealError(
                tr(
                    "Folds that keep each {group} together leave the absorbed {factor} with no "
                    "effect for any test row. Leave out fold_group, or the absorbed factor.",
                    group=test.roles["fold_group"][0],
                    factor=":".join(columns),
                )
            )


def lasso_grid(problem: Problem, ridge: float = 0.0, count: int = PENALTIES) -> Array:
    smallest = 1e-2 if problem.size > problem.moments.n else 1e-4
    return problem.largest_lasso(ridge) * np.geomspace(1, smallest, count)


def ridge_grid(problem: Problem, count: int = PENALTIES) -> Array:
    """From where hardly any slope is left to where hardly any is shrunk."""
    costs = problem.shape[1, ~problem.constant & (problem.shape[1] > 0)]
    costs = costs if len(costs) else np.ones(1)
    largest = 1e3 * max(problem.moments.n, problem.size) / costs.min()
    return np.geomspace(largest, 1e-3 / costs.max(), count)


def candidates(
    problem: Problem, options: Options, count: int = PENALTIES
) -> list[tuple[Array, Array]]:
    """Paths of (lassos, ridges)."""
    if options.lasso != CV:
        return [(np.full(count, options.lasso or 0.0), ridge_grid(problem, count))]
    tuned = options.ridge == CV
    ridges = ridge_grid(problem, _RIDGES_BESIDE_LASSO + 2)[2:] if tuned else [options.ridge or 0.0]
    return [(lasso_grid(problem, ridge, count), np.full(count, ridge)) for ridge in ridges]


def _component_counts(problem: Problem) -> Array:
    return np.arange(min(problem.size, max(problem.moments.n - 2, 1), _MOST_COMPONENTS) + 1)


def no_penalties(counts: Array) -> list[tuple[Array, Array]]:
    """The path of candidates that differ in a count instead."""
    return [(np.zeros(len(counts)), np.zeros(len(counts)))]


def tune(
    summary: SufficientStatistics | Gathered,
    source: Source,
    spec: Specification,
    penalty: Penalty,
    folds: Folds,
) -> list[Tuning]:
    """For each response, whose problem on all the rows sets the candidates."""
    options = spec.options
    problem_of = problems_of(summary, penalty.constraints)
    wholes = list(map(problem_of, range(len(source.design.response_names))))
    counts = _component_counts(wholes[0]) if isinstance(penalty, Components) else None
    grids = [
        candidates(whole, options) if counts is None else no_penalties(counts) for whole in wholes
    ]
    scales = [float(whole.spreads[-1] / whole.moments.unit[whole.column]) for whole in wholes]

    def validate(split: Split) -> list[tuple[Array, float]]:
        results = []
        for response, grid in enumerate(grids):
            problem = split.problem(response)
            if isinstance(penalty, Components):
                slopes = problem.slopes(
                    component_path(problem, penalty.method, len(grid[0][0]) - 1)[0]
                )
            else:
                slopes = np.vstack([problem.path(*path) for path in grid])
            results.append(split.errors(problem, slopes, scales[response]))
        return results

    threaded = isinstance(wholes[0], Tall) and wholes[0].size > 40
    # Near interpolation the solvers of wide data are slow, and the error has levelled off.
    extensions = MAX_EXTENSIONS if isinstance(wholes[0], Tall) else 1
    for _ in range(extensions + 1):
        folded = splits(summary, source, spec, folds)
        results = list(
            ordered_map(validate, folded, options.threads) if threaded else map(validate, folded)
        )
        tunings = [
            choose(grid, [each[k] for each in results], scales[k], options.rule, counts)
            for k, grid in enumerate(grids)
        ]
        extended = list(map(extend_grid, grids, tunings, strict=True))
        if not any(extended):
            break
        grids = [new or old for new, old in zip(extended, grids, strict=True)]
    return tunings


def extend_grid(
    grid: list[tuple[Array, Array]], tuning: Tuning
) -> list[tuple[Array, Array]] | None:
    """With smaller penalties, if the errors of `tuning` are still falling where the `grid` ends."""
    best = tuning.errors.reshape(len(grid), -1).min(1)
    needs_smaller_ridge = len(grid) > 1 and best[:-1].min() > (1 + NOTABLE_GAIN) * best[-1]
    if needs_smaller_ridge:  # beside a lasso
        grid = [*grid, (grid[-1][0], grid[-1][1] / _EXTENSION_RATIO)]
    elif not tuning.is_falling_at_edge:
        return None
    return [(_extend_path(lassos, ridges), _extend_path(ridges, lassos)) for lassos, ridges in grid]


def _extend_path(penalties: Array, others: Array) -> Array:
    """At the same spacing. Of the `penalties` and the `others`, one varies and one is constant."""
    varying = penalties if penalties[-1] < penalties[0] else others
    ratio = varying[-1] / varying[-2]
    steps = np.arange(1, 1 + max(round(-np.log(_EXTENSION_RATIO) / np.log(ratio)), 1))
    return np.append(penalties, penalties[-1] * (ratio if varying is penalties else 1.0) ** steps)


def choose(
    grid: list[tuple[Array, Array]],
    results: list[tuple[Array, float]],
    scale: float,
    rule: str,
    counts: Array | None = None,
) -> Tuning:
    """From each fold's mean errors and weight."""
    if len(results) < 2:
        raise TooFewRows(tr("Cross-validation needs rows in two folds or more."))
    errors, weights = map(np.array, zip(*results, strict=True))
    mean = np.average(errors, 0, weights)
    se = np.sqrt(np.average((errors - mean) ** 2, 0, weights) / (len(errors) - 1))
    chosen = int(np.argmin(mean))
    if rule == "1se":
        start = chosen - chosen % len(grid[0][0])
        chosen = start + int(np.argmax(mean[start:] <= mean[chosen] + se[chosen]))
    lassos, ridges = np.hstack(grid)
    return Tuning(
        lassos=lassos,
        ridges=ridges,
        errors=mean,
        se=se,
        scale=scale,
        chosen=chosen,
        folds=len(errors),
        counts=counts,
    )
