"""Fits by group and by window. Each is the ordinary estimator on some of the rows, in a design that
has learned from all of them. Where it applies, the sweep solver gives the same far sooner."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lineal import limits
from lineal.design.coding import Coding, discover
from lineal.design.learning import learn
from lineal.design.source import Source
from lineal.design.splits import choose_split
from lineal.errors import LinealError, TooFewRows
from lineal.estimation import sweep, windows
from lineal.estimation.groups import Grouping, in_memory
from lineal.estimation.responses import by_batch, estimate
from lineal.inference import statistics
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.options import EXPANDING
from lineal.penalties.elastic_net import by_name
from lineal.results.many import Estimates, ManyResults
from lineal.results.result import FitResult
from lineal.specification import Specification
from lineal.tables.base import Table
from lineal.tables.restart import Contradicted


def fit_many(source: Source, spec: Specification) -> ManyResults:
    _check_width(1 + source.design.width)
    if spec.options.window:
        return _by_window(source, spec)
    if not spec.ordinary or source.design.several or source.missing == "impute":
        return _by_group(source, spec)
    source = learn(source)
    return sweep.by_group(source, _coding_of(source), spec.options)


def _by_group(source: Source, spec: Specification) -> ManyResults:
    grouping = Grouping.of(source)
    coding = _coding_of(learn(grouping.training(source, spec.options, choose_split(spec.options))))
    each = for_parts(spec, coding)
    names = source.roles["by"]
    members: list[list[FitResult]] = []
    for name, table in zip(grouping.levels.names, grouping.tables(source), strict=True):
        rows = part_of(source, coding, table)
        fits = _unless_too_few(rows, each, f"{':'.join(names)} {name}", estimate)
        members.append([replace(fit, group=(names, name)) for fit in fits])
    if not any(members):
        estimate(rows, each)  # which may say what is lacking
        raise TooFewRows(
            tr("No group of {name} has enough rows for this fit.", name=":".join(names))
        )
    tallies = source.changed(design=coding.design).tally() if coding.design.fill else grouping.tally
    return ManyResults(
        coding=coding,
        options=spec.options,
        tally=tallies,
        estimates=tabulated(coding, spec, members, grouping.counts),
        groups=grouping.levels,
        members=members,
    )


def for_parts(spec: Specification, coding: Coding) -> Specification:
    """For a group or a window, which may lack some of the levels that the options name."""
    spec.penalty.on(coding)  # which refuses a name that none of them has
    options = by_name(spec.options, coding).changed(by=None, window=None)
    return Specification.of(options, coding.design)


def part_of(source: Source, coding: Coding, table: Table) -> Source:
    roles = {role: names for role, names in source.roles.items() if role != "by"}
    return source.changed(table=table, design=coding.design, roles=roles, learned=True, group=True)


def _unless_too_few(
    source: Source,
    spec: Specification,
    name: str,
    fit: Callable[[Source, Specification], list[FitResult]],
) -> list[FitResult]:
    try:
        fits = fit(source, spec)
    except TooFewRows:
        return []
    except Contradicted:
        raise
    except LinealError as error:
        raise LinealError(tr("In {group}: {problem}", group=name, problem=str(error))) from None
    return fits if spec.penalised or spec.adaptive or fits[0].n >= len(fits[0].terms) else []


def tabulated(
    coding: Coding, spec: Specification, members: Sequence[list[FitResult]], n: Array
) -> list[Estimates]:
    """For each response or quantile. A part's coefficients find their places by name, since it may
    lack a level."""
    responses = spec.options.quantiles or coding.design.response_names
    differ = spec.options.cov == "CR2" or bool(coding.design.smooths)
    tables = [Estimates.blank(coding.size, n, differ) for _ in responses]
    for index, fits in enumerate(members):
        _enter(tables, index, coding, fits)
    return tables


def _enter(tables: list[Estimates], index: int, coding: Coding, fits: list[FitResult]) -> None:
    for table, fit in zip(tables, fits, strict=False):
        same = fit.coding.size == coding.size
        places = slice(None) if same else list(map(coding.names.index, fit.coding.names))
        solutions = table.solutions
        solutions.coef[places, index] = fit.solution.coef
        solutions.se[places, index] = fit.se
        solutions.n[index] = fit.n
        solutions.df_resid[index] = max(fit.df_resid, 0)
        solutions.sigma[index] = fit.sigma
        solutions.r2[index] = statistics.r2(fit)
        solutions.error[index] = 10**-fit.solution.digits
        table.df_test[index] = np.nan if fit.exact else fit.df_test
        if table.df_each is not None:
            table.df_each[places, index] = statistics.df_of_t(fit)
        table.converged[index] = fit.solution.converged


def _by_window(source: Source, spec: Specification) -> ManyResults:
    options = spec.options
    if source.design.learners:
        learner = source.design.learners[0]
        operand = learner.operands[0].label
        raise LinealError(
            tr(
                "{term} learns from all the rows, so each window would use later ones. That is "
                "statistically undefined. Write {operand} itself, or a form that learns nothing, "
                "such as I({operand}^2).",
                term=learner.label,
                operand=operand,
            )
        )
    coding = _coding_of(source)
    grouping = Grouping.of(source) if options.by is not None else None
    tables = grouping.tables(source) if grouping else [source.table]
    sources = [part_of(source, coding, table) for table in tables]
    each = for_parts(spec, coding)
    parts = [_windows_of(rows, coding, each, options.window) for rows in sources]
    estimates, numbers, tallies = zip(*parts, strict=True)
    if options.window != EXPANDING and options.window > (longest := max(map(len, numbers))):
        if grouping:
            raise LinealError(
                tr(
                    "The window of {window:,} rows is longer than the largest group, which has "
                    "{longest:,}.",
                    window=options.window,
                    longest=longest,
                )
            )
        raise LinealError(
            tr(
                "The window of {window:,} rows is longer than the table, which has {longest:,}.",
                window=options.window,
                longest=longest,
            )
        )
    return ManyResults(
        coding=coding,
        options=options,
        tally=grouping.tally if grouping else tallies[0],
        estimates=list(map(Estimates.joined, zip(*estimates, strict=True))),
        groups=grouping.levels if grouping else None,
        rows=np.concatenate(numbers),
        owners=np.repeat(np.arange(len(numbers)), list(map(len, numbers))) if grouping else None,
    )


def _windows_of(
    source: Source, coding: Coding, spec: Specification, window: int | str
) -> windows.Fitted:
    tables: list[Estimates] = []
    if windows.sweeps(spec):
        tables, numbers, tally = windows.swept(source, coding, spec, window)
        ends = np.flatnonzero(np.isinf(tables[0].solutions.error))
        if spec.ordinary or not len(ends):
            return tables, numbers, tally
        blank = Estimates.blank(coding.size, tables[0].solutions.n[ends])
        tables[0].solutions.put(ends, blank.solutions)
    rows, subset = in_memory(source)
    usable, tally = source.screen(rows)
    if not tables:
        n = windows.counts(np.isin(np.arange(rows.size), usable.offsets), window)
        tables = tabulated(coding, spec, [], n)
        ends = np.flatnonzero(n)

    def fit(source: Source, spec: Specification) -> list[FitResult]:
        return [
            fit
            for each in spec.by_quantile()
            for batch in by_batch(source, each)
            for fit in batch.fits
        ]

    for end in ends.tolist():
        some = source.changed(table=subset(windows.span(end, window)))
        _enter(tables, end, coding, _unless_too_few(some, spec, rows.where(end), fit))
    return tables, rows.row_numbers, tally


def _coding_of(source: Source) -> Coding:
    coding = discover(source)
    _check_width(coding.size)
    return coding


def _check_width(columns: int) -> None:
    if columns > limits.GROUPED_COLUMNS:
        raise LinealError(
            tr(
                "Fits by group or window take {limit} columns at most, not {columns:,}.",
                limit=limits.GROUPED_COLUMNS,
                columns=columns,
            )
        )
