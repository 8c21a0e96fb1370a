"""The way back from a result to its training rows, for what its moments cannot tell."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import isclose
from typing import Any

import numpy as np

from lineal.design.source import Source
from lineal.design.splits import split_holdout
from lineal.errors import LinealError, no_effect_error
from lineal.estimation.groups import group_rows
from lineal.estimation.inputs import source_for
from lineal.estimation.validation import Estimate
from lineal.inference.forecast import Forecast
from lineal.language import mark, tr
from lineal.numerics.double_double import Array
from lineal.options import COLUMN_OPTIONS, Options
from lineal.results.many import ManyResults
from lineal.results.result import FitResult
from lineal.tables.base import Block, Table, View
from lineal.tables.opening import files_of, held
from lineal.tables.recounted import Recounted
from lineal.tables.subsets import Subset

CHANGED = mark("The rows that this model was fitted on have changed since. Fit it again.")
OTHER_ROWS = mark("These are not the rows that the model was fitted on. For others, see score.")
_ROW_OPTIONS = ("Reading", "Running", "where", *COLUMN_OPTIONS)
_FIXED_ROLES = {*COLUMN_OPTIONS} - {"weights", "freq"}  # which other rows cannot add to a fit


@dataclass(frozen=True)
class Inputs:
    """The source that a model was fitted from, if it still has it, and any rows given instead."""

    own: Source | None
    data: Any = None
    y: Any = None
    reading: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        threads = Options.of(self.reading, _ROW_OPTIONS).threads
        given = {"y": self.y, **self.reading}
        unused = [name for name, value in given.items() if value is not None and name != "threads"]
        if self.data is None and unused:
            raise no_effect_error(unused[0], "data")
        if threads and self.own:
            object.__setattr__(self, "own", self.own.changed(threads=threads))

    @property
    def available(self) -> bool:
        return self.own is not None or self.data is not None

    def source(self, fit: FitResult | ManyResults) -> Source:
        if self.data is not None:
            return source_given(fit, self.data, self.y, self.reading)
        if self.own is None:
            raise LinealError(
                tr(
                    "This needs the rows that the model was fitted on, which a saved or updated "
                    "model does not keep. Give the data too."
                )
            )
        return _of_group(self.own.changed(design=fit.coding.design), fit)


def source_given(
    fit: FitResult | ManyResults, data: Any, y: Any, given: Mapping[str, Any]
) -> Source:
    options = Options.of(given, _ROW_OPTIONS).given()
    fitted_options = {*fit.options.given(), *["by"] * bool(getattr(fit, "group", None))}
    if unused := sorted(options.keys() & _FIXED_ROLES - fitted_options):
        raise LinealError(
            tr(
                "The option {option} has no effect here, since the model was fitted without it.",
                option=unused[0],
            )
        )
    source = source_for(fit.coding.design, fit.options, data, y, given)
    return _of_group(source.changed(known_levels=fit.coding.column_levels), fit)


def _of_group(source: Source, fit: FitResult | ManyResults) -> Source:
    """Rows that do not say which group they are in are taken to be the fit's own."""
    table = source.table
    if isinstance(fit, FitResult) and fit.group and all(map(table.header.matches, fit.group[0])):
        roles = {role: names for role, names in source.roles.items() if role != "by"}
        source = source.changed(table=group_rows(table, *fit.group), roles=roles, group=True)
    return source.changed(table=held(source.table))


def rows_of(fit: FitResult, inputs: Inputs) -> tuple[Estimate, bool]:
    """The fit on the rows that are given, or else on its own; and whether they are its own."""
    source = inputs.source(fit)
    trained = split_holdout(source, fit.options, fit.holdout.split)[0] if fit.holdout else source
    # A file that has changed refuses to be read; any other input must show that it has not.
    if (inputs.data is None and files_of(source.table)) or _reproduces(fit, trained):
        return Estimate([fit], trained), True
    if inputs.data is None:
        raise LinealError(tr(CHANGED))
    return Estimate([fit], source), False


def training(fit: FitResult, inputs: Inputs) -> Estimate:
    estimate, own = rows_of(fit, inputs)
    if not own:
        raise LinealError(tr(OTHER_ROWS))
    return estimate


@np.errstate(all="ignore")
def _reproduces(fit: FitResult, source: Source) -> bool:
    solution = fit.solution
    rounding = 1e-11 * fit.response_size
    lost = (3e-2 if solution.smooths else 1e-9) * solution.total_norm  # REML works in float64
    unit = solution.residual_norm + lost + rounding or 1.0

    def summarise(forecast: Forecast, known: Array, _: Block) -> Array:
        scaled = forecast.given.root_weighted(forecast.residuals)[known] / unit
        return np.array([len(scaled), scaled.dot(scaled)])

    ((n, square),) = Estimate([fit], source).lenient.reduce(summarise)
    return n == fit.n and isclose(square**0.5, solution.residual_norm / unit, abs_tol=1e-4)


@np.errstate(all="ignore")
def by_row(estimate: Estimate, residuals: bool, aligned: bool) -> Array:
    """The residuals or the fitted values, on the scale of the formula's response."""

    def collect(forecast: Forecast, _: Array, block: Block) -> list[tuple[Array, Array]]:
        return [(block.positions, forecast.residuals if residuals else forecast.centre)]

    positions, values = map(np.concatenate, zip(*estimate.lenient.reduce(collect)[0], strict=True))
    return in_input(estimate.source, positions, values) if aligned else values


@np.errstate(all="ignore")
def get_weighted_residuals(estimate: Estimate) -> Array:
    """Each training row's residual times √weight."""

    def collect(forecast: Forecast, *_: Any) -> list[Array]:
        return [forecast.given.root_weighted(forecast.residuals)]

    return np.concatenate(estimate.lenient.reduce(collect)[0])


def in_input(source: Source, positions: Array, values: Array) -> Array:
    """With a place for each record of the input, as `predict` has, and NaN for those not given."""
    table = source.table
    while isinstance(table, View) and not isinstance(table, Subset | Recounted):
        table = table.table
    if isinstance(table, Subset | Recounted):
        return in_input(source.changed(table=table.table), table.positions[positions], values)
    origins: dict[str, int] = {}

    def keys(table: Table, purpose: Any) -> Array:
        blocks = table.blocks(replace(source.request(), purpose=purpose))
        numbered = (
            b.row_numbers + (origins.setdefault(b.origin, len(origins)) << 40) for b in blocks
        )
        return np.concatenate(list(numbered))

    # A fit passes over some records of a file, such as totals, without giving them a position.
    records = keys(source.table, "predict")
    if not source.table.in_memory and len(rows := keys(source.table, "fit")) != len(records):
        positions = np.searchsorted(records, rows[positions])
    spread = np.full((len(records), *values.shape[1:]), np.nan)
    spread[positions] = values
    return spread
