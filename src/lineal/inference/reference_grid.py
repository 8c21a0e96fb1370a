"""The rows that adjusted means are taken over, as in R's emmeans (Lenth): every combination of
the factors' levels, with each number at its mean. A number of two values counts as a factor."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from math import isclose, prod
from typing import Any

import numpy as np

from lineal import limits
from lineal.design.design import FormulaDesign
from lineal.design.new_rows import new_rows
from lineal.design.screening import GAP
from lineal.design.source import Source
from lineal.design.syntax import own_column
from lineal.errors import LinealError, listing, suggestion
from lineal.inference.nesting import (
    Nesting,
    add_related_factors,
    compute_cell_weights,
    find_present_levels,
)
from lineal.language import mark, tr
from lineal.numerics.double_double import Array
from lineal.numerics.groups import level_sums
from lineal.passes.threads import add_each
from lineal.results.result import FitResult
from lineal.tables.base import Block, Labels
from lineal.tables.levels import Levels, LevelSums
from lineal.tables.names import fold, level_name, quoted, sorted_levels

Values = list[Any]  # of one column: numbers, or the names of levels
Training = Callable[[], Source]  # asked for only if the moments do not tell


def formula_of(fit: FitResult, job: str) -> FormulaDesign:
    if not isinstance(design := fit.coding.design, FormulaDesign):
        raise LinealError(
            tr("{job} need a formula, which says what the columns are made of.", job=tr(job))
        )
    return design


def columns_named(design: FormulaDesign, given: str | Sequence[str] | None) -> list[str]:
    """The predictors' columns, from a list or from text such as "g", "C(g)" or "g:h"."""
    numbers, labels = design.predictor_columns
    columns = list(dict.fromkeys(numbers + labels))
    known = {fold(node.label): own for node in design.variables if (own := own_column(node))}
    known |= {fold(spelt): name for name in columns for spelt in (quoted(name), name)}
    listed = [] if given is None else [given] if isinstance(given, str) else map(str, given)
    names = [
        part for name in listed for part in ([name] if fold(name) in known else name.split(":"))
    ]
    for name in (name for name in names if fold(name) not in known):
        if fold(name) in map(fold, chain(*design.absorbed)):
            raise LinealError(
                tr("{name} is absorbed. Make it a term, before the |, or see effects().", name=name)
            )
        raise LinealError(
            tr(
                "No term is made of a column {name!r}.{hint} The columns are {columns}.",
                name=name,
                hint=suggestion(name, columns),
                columns=listing(columns),
            )
        )
    return list(dict.fromkeys(name if name in columns else known[fold(name)] for name in names))


def reference_values(
    fit: FitResult, training: Training, at: Mapping[str, Any] | None
) -> dict[str, Values]:
    """Of every predictor's column. `at` states some of them."""
    design = formula_of(fit, mark("Adjusted means"))
    numbers, labels = design.predictor_columns
    values: dict[str, Values] = {name: from_moments(fit, design, name) for name in numbers}
    levels = find_present_levels(fit)
    for name in labels:
        observed = [level for level in levels.get(name, ()) if level != GAP]
        values[name] = sorted_levels(observed, design.declared.get(name, ()))
    values |= parse_stated_values(fit, at)
    if unknown := [name for name, each in values.items() if not each]:
        values |= _from_rows(training().changed(collapsed=True), unknown, labels)
    return values


def parse_stated_values(fit: FitResult, at: Mapping[str, Any] | None) -> dict[str, Values]:
    """The values that `at` gives each column: numbers, or the names of the model's levels."""
    if not isinstance(at, Mapping | None):
        raise LinealError(tr("Give at as a dictionary, such as at={{'x': 5}}, not {at!r}.", at=at))
    design = formula_of(fit, mark("Adjusted means"))
    values = {}
    for given, stated in (at or {}).items():
        for name in columns_named(design, [given]):
            is_factor = name in design.predictor_columns[1]
            levels = list(find_present_levels(fit).get(name, ())) if is_factor else None
            values[name] = _stated(name, stated, levels)
    return values


def _stated(name: str, stated: Any, levels: Values | None) -> Values:
    given = np.ravel(np.array(stated, dtype=object)).tolist()
    if levels is None:
        try:
            numbers = list(map(float, given))
        except TypeError, ValueError:
            numbers = []
        if not numbers or not np.isfinite(numbers).all():
            raise LinealError(
                tr(
                    "In at, {name} needs one number or several, not {stated!r}.",
                    name=name,
                    stated=stated,
                )
            )
        return numbers
    names = list(map(level_name, given))
    places = Levels.named(levels or names).find(Levels.named(names).labels)
    if not names or places.min() < 0:
        raise LinealError(
            tr(
                "In at, the levels of {name} are {levels}, not {stated!r}.",
                name=name,
                levels=listing(levels),
                stated=stated,
            )
        )
    return [(levels or names)[k] for k in places]


def own_term(design: FormulaDesign, name: str) -> int | None:
    """The term that is this column of numbers as it stands."""
    for k, (node, *others) in enumerate(design.terms):
        if (
            not others
            and (node.kind, node.value) == ("column", name)
            and not design.is_factor(node)
        ):
            return k
    return None


def from_moments(fit: FitResult, design: FormulaDesign, name: str) -> Values:
    """Nothing, unless the column is a term, and every row counts alike in the moments."""
    term = own_term(design, name)
    if term is None or fit.options.weights is not None or (fit.robust and fit.effects):
        return []
    mean, deviation = mean_and_deviation(fit, term)
    low, high = range_of(fit, term)
    two_values = low < high and isclose(
        np.square(deviation), (mean - low) * (high - mean), rel_tol=1e-10
    )
    return [low, high] if two_values else [mean]


def mean_and_deviation(fit: FitResult, term: int) -> tuple[float, float]:
    """Of a term that is one column."""
    j = np.searchsorted(fit.coding.terms, term)
    moments = fit.moments
    mean = moments.means[j] + absorbed_means(fit)[j]
    return float(mean), float(moments.spreads(True)[j] / moments.unit[j])


def range_of(fit: FitResult, term: int) -> tuple[float, float]:
    j = np.searchsorted(fit.coding.terms, term)
    return float(fit.ranges[0][j]), float(fit.ranges[1][j])


def absorbed_means(fit: FitResult) -> Array:
    """What the absorbed factors take from each of [1 X y], on average over the rows."""
    factors = fit.effects.factors if fit.effects else []
    means = [np.append(0, f.shares @ f.weights / f.weights.sum()) for f in factors]
    return sum(means, np.zeros(len(fit.moments.low)))


def _from_rows(source: Source, names: list[str], labels: list[str]) -> dict[str, Values]:
    def describe(block: Block, name: str) -> Any:
        if name in labels:
            return LevelSums.counts(block.labels[name])
        x = block.numbers[name].astype(np.float64)
        counts = np.isfinite(x) * (1.0 if block.counts is None else block.counts)
        ends = [np.nanmin(x), np.nanmax(x)] if counts.any() else []
        inner: Any = x[(x > ends[0]) & (x < ends[1])][:1] if ends else []
        return [(np.nan_to_num(x) @ counts, counts.sum(), {*ends, *inner})]

    def summarise(block: Block) -> list[Any]:
        usable = source.screen(block)[0]
        return [describe(usable, name) for name in names]

    values: dict[str, Values] = {}
    for name, summary in zip(names, source.reduce_blocks(summarise, add_each), strict=True):
        if name in labels:
            values[name] = sorted_levels(summary.levels.names)
            continue
        totals, counts, seen = zip(*summary, strict=True)
        distinct = sorted(map(float, set().union(*seen)))
        values[name] = distinct if len(distinct) == 2 else [float(sum(totals) / sum(counts))]
    return values


@np.errstate(all="ignore")
def average_rows(
    fit: FitResult,
    values: dict[str, Values],
    kept: list[str],
    zeroed: Sequence[int] = (),
    nesting: Nesting = frozendict(),
) -> tuple[Array, Array]:
    """For each combination of the `kept` columns, the last changing fastest: the design's row,
    averaged evenly over the other columns' values, and the constant that goes with it. The terms
    at the indices `zeroed` are held at zero. A combination that `nesting` rules out is NaN."""
    coding = fit.coding
    design = formula_of(fit, mark("Adjusted means"))
    shape = [len(values[name]) for name in kept]
    _check_size(prod(shape), coding.size)
    # A term needs only the grid of its own columns. The offsets are taken as one more.
    groups: dict[tuple[str, ...], list[int]] = {}
    for k, term in enumerate([*design.terms, design.offsets]):
        columns = {name for node in term for name in node.columns}
        used = {n for n in columns if len(values[n]) > 1 or add_related_factors(nesting, [n]) - {n}}
        used = add_related_factors(nesting, used)
        if k not in zeroed:
            varied = tuple(name for name in dict.fromkeys([*kept, *values]) if name in used)
            groups.setdefault(varied, []).append(k)
    owners = np.append(coding.terms, len(design.terms))
    result = np.zeros((*shape, coding.size + 1))
    result[..., 0] = 1.0
    for varied, terms in groups.items():
        own = np.isin(owners, terms)
        if not own.any():
            continue
        _check_size(prod(len(values[name]) for name in varied), 1)
        weights = compute_cell_weights(nesting, values, varied)
        cells = np.flatnonzero(weights)
        matrix = _rows_at(fit, design, values, varied, cells)[:, own]
        sizes = [len(values[name]) if name in varied else 1 for name in kept]
        targets = cells // (weights.size // prod(sizes))
        sums = level_sums(
            targets, prod(sizes), [matrix, np.ones(len(cells))], weights.ravel()[cells]
        )
        result[..., own] = (sums[:, :-1] / sums[:, -1:]).reshape(*sizes, -1)
    rows = result.reshape(-1, coding.size + 1)
    taken = absorbed_means(fit)
    return rows[:, :-1] - taken[: coding.size], rows[:, -1] + taken[coding.size + fit.response]


def _rows_at(
    fit: FitResult,
    design: FormulaDesign,
    values: dict[str, Values],
    varied: Sequence[str],
    cells: Array,
) -> Array:
    """At some `cells` of the grid of the `varied` columns, by flat index, with the offset as a last
    column. The other columns have their first value."""
    size = len(cells)
    _check_size(size, fit.coding.size)
    codes = dict.fromkeys(values, np.zeros(size, np.intp))
    if varied:
        indices = np.unravel_index(cells, [len(values[name]) for name in varied])
        codes |= dict(zip(varied, indices, strict=True))
    numbers, labels = design.predictor_columns
    block = Block(
        numbers={name: np.array(values[name], np.float64)[codes[name]] for name in numbers},
        labels={
            name: Labels.of_text(codes[name], list(map(level_name, values[name])))
            for name in labels
        },
        size=size,
    )
    rows = new_rows(fit.coding, block, extended=False)[0]
    return np.column_stack([fit.coding.matrix(rows), rows.with_offset(np.zeros(size))])


def _check_size(cells: int, columns: int) -> None:
    if cells * columns > limits.GRID_CELLS:
        raise LinealError(
            tr(
                "The means would take {cells:,} cells, which is too many. Fix some with at.",
                cells=cells,
            )
        )
