"""Finding the column, in the formula or beside it, whose rows are not independent."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.source import Source
from lineal.diagnosis.examination import Examination
from lineal.errors import LinealError
from lineal.inference.distributions import chi2_p_value, f_p_value
from lineal.numerics.double_double import Array, rounded
from lineal.numerics.groups import level_sums
from lineal.results.residuals import residuals
from lineal.solvers.solution import unshifted_root
from lineal.tables.base import Labels, Request
from lineal.tables.levels import Levels
from lineal.tables.subsets import stacked

_MAX_ROWS = 50_000
_MAX_CANDIDATES = 60
_MAX_SLOPES = 30
_MIN_GROUPS = 10
_FALSE_ALARMS = 0.002  # among all the columns that are searched
_UNIT_FALSE_ALARMS = 0.02  # for a panel's unit, which the model names
_MIN_INTRACLASS_CORRELATION = 0.1
_MIN_ERROR_RATIO = 1.2
_YEARS = (1700, 2200)
_TIME_NAME = re.compile(
    r"(?:^|[^a-z])(?:year|yr|quarter|qtr|month|week|day|date|hour|time|period|wave)s?(?:$|[^a-z])"
    r"|^t$|年份|年度|季度|月份|日期|时间",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class RowGroups:
    column: str
    count: int | None  # None if only some of the rows were read
    is_in_model: bool  # as a factor, absorbed or not, or as `unit`
    is_dependent: bool  # by the evidence of the residuals; else it is only a panel's unit
    error_ratio: float  # the largest, among the slopes, of a clustered error to an unclustered one


@dataclass(frozen=True, slots=True)
class _Sample:
    """The first rows, since a random sample would break the groups up."""

    positions: Array
    residuals: Array  # times √weight, over σ
    scores: Array  # rows × slopes: each row's part in each slope's error
    slope_columns: list[set[str]]  # of the table, that each slope's term is made of


def find_row_groups(examined: Examination) -> RowGroups | None:
    """The grouping with evidence of dependence that changes the errors most; or else a panel's
    unit, if the model has one."""
    design = examined.fit.coding.design
    if not isinstance(design, FormulaDesign):
        return None
    source = examined.regression.source
    units = [*source.roles.get("unit", ()), *(name for name, *rest in design.absorbed if not rest)]
    in_model = [*units, *examined.fit.coding.column_levels]
    sample = _read_sample(examined, design)
    candidates = dict(_read_candidates(source, design, in_model, sample.positions))
    best = None
    for name, labels in candidates.items():
        is_in_model = name in in_model
        count = len(labels.levels)
        ratio, p = _test_scores(examined, sample, name, labels.codes)
        threshold = _UNIT_FALSE_ALARMS if name in units else _FALSE_ALARMS / len(candidates)
        is_dependent = ratio > _MIN_ERROR_RATIO and p < threshold
        if not is_in_model:
            is_dependent |= _test_intraclass_correlation(sample, labels) < threshold
            is_dependent &= not (_is_series(sample, labels) or _is_covariate(sample, labels))
        is_whole = len(sample.positions) == examined.fit.n
        found = RowGroups(name, count if is_whole else None, is_in_model, is_dependent, ratio)
        if (is_dependent or name in units) and (best is None or _rank(found) > _rank(best)):
            best = found
    return best


def _rank(groups: RowGroups) -> tuple[bool, float]:
    return groups.is_dependent, round(groups.error_ratio, 6)


def _read_sample(examined: Examination, design: FormulaDesign) -> _Sample:
    fit = examined.fit
    assert fit.solution.root is not None
    slopes = np.flatnonzero(np.isfinite(fit.solution.coef))
    slopes = slopes[slopes > 0] if slopes.any() else slopes[: fit.shown.start == 0]
    # The columns of factors come last, since there may be very many.
    slopes = slopes[np.argsort(np.isin(slopes, [*fit.coding.position.values()]), kind="stable")]
    slopes = slopes[:_MAX_SLOPES]
    axes = unshifted_root(fit.solution)[slopes]
    directions = fit.solution.root.dot((axes / np.abs(axes).max(1, keepdims=True)).T)
    parts = []
    remaining = _MAX_ROWS
    for block in examined.source.blocks():
        rows = examined.source.rows(block, examined.extended).take(slice(remaining))
        scaled = (rows.root_weighted(residuals(fit, rows)) / fit.sigma).clip(-4, 4)
        loadings = rounded(fit.columns.times(rows, fit.solution.predictor.shift, directions))
        parts.append((rows.block.positions, scaled, loadings * rows.root_weighted(scaled)[:, None]))
        if not (remaining := remaining - rows.size):
            break
    terms = (design.terms[k] if k >= 0 else () for k in fit.coding.terms[slopes])
    columns = [{name for node in term for name in node.columns} for term in terms]
    positions, scaled, scores = map(np.concatenate, zip(*parts, strict=True))
    return _Sample(positions, scaled, scores, columns)


def _read_candidates(
    source: Source, design: FormulaDesign, in_model: list[str], positions: Array
) -> Iterator[tuple[str, Labels]]:
    """The complete columns of text or whole numbers that repeat, and are not times."""
    table = source.table
    taken = chain(*design.response_columns, design.predictor_columns[0], source.times)
    excluded = {
        index for name in (*taken, source.weights or "") for index in table.header.matches(name)
    }
    excluded.update(index for name in in_model for index in table.header.matches(name))
    others = (name for k, name in enumerate(table.header.names) if name and k not in excluded)
    kinds = {}
    for name in islice(chain(in_model, others), _MAX_CANDIDATES):
        with suppress(LinealError):  # a column that the fit did not need may be unreadable
            if len(table.header.matches(name)) == 1 and not _TIME_NAME.search(name):
                kinds[name] = table.kind(name)
    for names in (list(kinds), [name for name in kinds if name in in_model]):
        numbers = [name for name in names if kinds[name] == "number"]
        request = Request(
            numbers, [name for name in names if kinds[name] == "text"], tolerant=numbers
        )
        with suppress(LinealError):
            columns = _read_labels(source, request, positions)
            yield from ((name, columns[name]) for name in names if _can_group(columns.get(name)))
            return


def _read_labels(source: Source, request: Request, positions: Array) -> dict[str, Labels]:
    """At these `positions`, with no unused level. Numbers that are not codes are left out."""
    blocks = []
    for block in source.table.blocks(request) if request.numbers or request.labels else ():
        blocks.append(block.take(np.isin(block.positions, positions)))
        if block.start + block.size > positions[-1]:
            break
    if not blocks:
        return {}
    rows = stacked(blocks)
    labels = {}
    for name, each in rows.labels.items():
        if each.codes.min() >= 0:
            levels, codes = Levels.of(each)
            labels[name] = Labels(codes, levels.text)
    for name, values in rows.numbers.items():
        is_year = _YEARS[0] <= values.min() and values.max() < _YEARS[1]
        if not is_year and (values == np.floor(values)).all():
            labels[name] = Labels.of_numbers(values)
    return labels


def _can_group(labels: Labels | None) -> bool:
    return (
        labels is not None and _MIN_GROUPS <= len(labels.levels) <= len(labels.codes) - _MIN_GROUPS
    )


def _test_scores(
    examined: Examination, sample: _Sample, name: str, codes: Array
) -> tuple[float, float]:
    """The largest ratio of a slope's clustered error to its HC1 error, and the least p of those
    ratios with Bonferroni's correction. Under independence a squared ratio is about χ²/df."""
    scores = sample.scores[:, [name not in columns for columns in sample.slope_columns]]
    if not scores.size:
        return 1.0, 1.0
    fit = examined.fit
    count = int(codes.max()) + 1
    sums, squares = np.split(level_sums(codes, count, [scores, scores**2]), 2, axis=1)
    ratios = np.nan_to_num(np.square(sums).sum(0) / squares.sum(0) * fit.df_resid / fit.n)
    df = np.nan_to_num(squares.sum(0) ** 2 / np.square(squares).sum(0), nan=1.0)
    p = min(map(chi2_p_value, ratios * df, df, strict=True))
    return float(np.sqrt(ratios.max())), p * len(ratios)


def _test_intraclass_correlation(sample: _Sample, labels: Labels) -> float:
    """The p of the residuals' one-way analysis of variance; 1 if the correlation is too small."""
    values = sample.residuals - sample.residuals.mean()
    sizes = np.bincount(labels.codes)
    between = np.bincount(labels.codes, values) ** 2 @ (1 / sizes)
    df = len(sizes) - 1, len(values) - len(sizes)
    f = (between / df[0]) / ((values @ values - between) / df[1])
    group_size = (len(values) - sizes @ sizes / len(values)) / df[0]
    correlation = (f - 1) / (f - 1 + group_size)
    inflation = 1 + (sizes @ sizes / len(values) - 1) * correlation
    matters = correlation > _MIN_INTRACLASS_CORRELATION and inflation > _MIN_ERROR_RATIO**2
    return f_p_value(float(f), *df) if matters else 1.0


def _find_boundaries(labels: Labels) -> Array | None:
    """The index of each group's last row but the final one; None unless groups are contiguous."""
    boundaries = np.flatnonzero(np.diff(labels.codes))
    return boundaries if len(boundaries) < 2 * len(labels.levels) else None


def _is_series(sample: _Sample, labels: Labels) -> bool:
    """Whether the groups are stretches of one series, whose residuals run on across their ends."""
    if (boundaries := _find_boundaries(labels)) is None:
        return False
    steps = np.square(np.diff(sample.residuals)[boundaries]) / (2 * sample.residuals.var())
    return chi2_p_value(steps.sum(), len(steps)) > 0.99


def _is_covariate(sample: _Sample, labels: Labels) -> bool:
    """Whether the groups' mean residuals follow the order of their numbers, unlike those of ids."""
    if labels.levels.dtype == object or _find_boundaries(labels) is not None:
        return False
    sizes = np.bincount(labels.codes)
    means = np.bincount(labels.codes, sample.residuals - sample.residuals.mean()) / np.sqrt(sizes)
    ranks = (sizes.cumsum() - sizes / 2) / sizes.sum()
    basis = np.linalg.qr(np.vander(ranks, 3) * np.sqrt(sizes)[:, None])[0]
    explained = np.square(means @ basis).sum()
    f = explained / 2 / ((means @ means - explained) / (len(sizes) - 3))
    return f_p_value(f, 2, len(sizes) - 3) < 0.01
