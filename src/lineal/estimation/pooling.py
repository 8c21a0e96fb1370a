"""Fits brought up to date with more rows, or merged.

Moments add exactly. For what only residuals can tell, a result keeps a sketch of its own, and its
moments tell how far a new plane lies from its own.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from math import sqrt
from typing import Any

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.source import Source
from lineal.errors import LinealError, listing
from lineal.estimation.calibration import capacity_for, enlarged_residuals, enlargement, sample_of
from lineal.estimation.training import source_given
from lineal.estimation.updating import (
    batch_from,
    batch_of,
    check_updatable,
    combine,
    residual_moments,
)
from lineal.estimation.validation import Estimate, corrected, log_residuals
from lineal.language import mark, tr
from lineal.results.records import Calibration, Deferred
from lineal.results.result import FitResult
from lineal.results.smearing import Sketch
from lineal.tables.base import UNSTATED
from lineal.tables.restart import restarting
from lineal.tables.sampling import Sampled, SampleTable
lazy from lineal.estimation.imputation import pool_imputation_variances

Site = Sequence[FitResult]  # of one set of rows, for each response


@np.errstate(all="ignore")
@restarting
def updated(fits: Site, data: Any, y: Any, given: Mapping[str, Any]) -> list[FitResult]:
    check_updatable(fits[0])
    source = source_given(fits[0], data, y, given)
    if not fits[0].classical:
        source = source.changed(table=Sampled(source.table, capacity_for(source)))
    return list(_combined([fits], source))


@np.errstate(all="ignore")
def merged(sites: Sequence[Site]) -> list[FitResult]:
    firsts = [site[0] for site in sites]
    for fit in firsts:
        check_updatable(fit)
    for describe, refusal in _ASPECTS.items():
        if any(describe(other) != describe(firsts[0]) for other in firsts[1:]):
            raise LinealError(tr(refusal))
    for name in {name for fit in firsts for name in fit.coding.design.units}:
        units = {fit.coding.design.units.get(name, UNSTATED) for fit in firsts} - {UNSTATED}
        if len(units) > 1:
            raise LinealError(
                tr(
                    "These models cannot be merged: they have {name} in {units}.",
                    name=name,
                    units=listing(sorted(units)),
                )
            )
    return list(_combined(sites, None))


def _learned(fit: FitResult) -> Any:
    design = fit.coding.design
    return design.state, {name: np.asarray(value).tolist() for name, value in design.fill.items()}


def _formula(fit: FitResult) -> Any:
    design = fit.coding.design
    terms = (
        (design.terms, design.pooled, design.kinds)
        if isinstance(design, FormulaDesign)
        else design.width
    )
    swept = bool(fit.coding.position) and not fit.moments.uncoded and fit.coding.levels
    return design.intercept, design.whole.responses, design.batch, fit.response, terms, swept


def _penalty(fit: FitResult) -> Any:
    options = fit.options
    return options.weights is None, fit.penalty, options.bounds, options.penalty_factor


_ASPECTS = {
    _formula: mark(
        "These models cannot be merged: they differ in their formulas, or in what their columns "
        "hold."
    ),
    _penalty: mark("These models cannot be merged: they differ in their penalties or weights."),
    _learned: mark(
        "These models cannot be merged: they differ in their learned transforms or fill values. "
        "Use forms that learn nothing, such as I(x^2)."
    ),
}


def _combined(sites: Sequence[Site], source: Source | None) -> Iterator[FitResult]:
    """The fit to the rows of all the sites, and to those of the source."""
    by_response = zip(*sites, strict=True)
    for _, batch in groupby(by_response, lambda olds: olds[0].coding.design.batch):
        earlier = list(batch)
        first, *others = zip(*earlier, strict=True)
        rows = source and source.changed(design=first[0].coding.design)
        more = [*map(batch_of, others), *([batch_from(rows, first[0].coding)] if rows else [])]
        fits = combine(first, more, _merge_declared_orders(sites, source))
        notes = [note for site in sites for note in site[0].notes]
        notes = list(dict.fromkeys(notes + (rows.table.notes() if rows else [])))
        paths = [path for site in sites for path in site[0].input_paths]
        paths += rows.table.get_input_paths() if rows else []
        for fit, olds in zip(fits, earlier, strict=True):
            if fit.imputation:
                fit = replace(fit, imputation=pool_imputation_variances(fit, olds, rows))
            recent = Estimate([fit], rows) if rows else None
            if fit.logarithm:
                sketches = log_residuals(recent) if recent else []
                fit = corrected(fit, _pooled_residuals(fit, olds, sketches, fit.logarithm.nats))
            if not fit.classical:
                fit = replace(fit, calibration=_pooled_calibration(fit, olds, recent))
            group = fit.group if all(old.group == fit.group for old in olds) else None
            yield replace(fit.detached(), notes=notes, group=group, input_paths=paths)


def _merge_declared_orders(
    sites: Sequence[Site], source: Source | None
) -> dict[str, Sequence[str]]:
    """A saved model has only its own levels, so a later order that adds to them takes its place."""
    merged_orders = dict(sites[0][0].coding.design.declared)
    for name, order in merged_orders.items():
        others = [site[0].coding.design.declared.get(name, ()) for site in sites]
        if source and source.table.header.matches(name):
            others.append(source.table.declared(name))
        known = set(order)
        extensions = (each for each in others if [k for k in each if k in known] == list(order))
        merged_orders[name] = max(extensions, key=len)
    return merged_orders


def _pooled_residuals(
    fit: FitResult, earlier: Site, recent: Sequence[Sketch], nats: float
) -> Sketch:
    """Of a logged response. The gap between two planes is taken to be normal over the rows."""
    sketches = list(recent)
    for old in earlier:
        old_mean, old_variance = residual_moments(old, old.moments)
        mean, variance = residual_moments(fit, old.moments)
        # With no sketch, each of these bounds the spread; a wild row inflates the one far more.
        bound = min(old_variance * nats**2, 2 * nats * max(old.correction - old_mean, 0))
        sketch = old.sketch or Sketch.normal(nats * old_mean, sqrt(bound), old.n)
        spread = nats * sqrt(max(variance - old_variance, 0))
        sketches.append(sketch.plus(Sketch.normal(nats * (mean - old_mean), spread, 1)))
    return Sketch.pooled(sketches)


def _pooled_calibration(
    fit: FitResult, earlier: Site, recent: Estimate | None
) -> Deferred[Calibration] | None:
    """Earlier widths grow or shrink as the error on their rows does. If the folds were blocked by
    group or time, new rows' residuals grow by as much as those folds showed that errors do."""
    blocked = fit.options.fold_group is not None or fit.options.fold_time is not None
    parts = []
    excess = 1.0
    for old in earlier:
        if old.calibration is None:
            return None
        before = _expected_error(old, old)
        sizes = old.calibration().sizes
        if blocked and before and len(sizes):
            excess = max(excess, sqrt(np.mean(np.square(sizes / before))))
        ratio = _expected_error(fit, old) / before if before else 1.0
        parts.append(replace(old.calibration(), sizes=sizes * ratio))
    rows = [old.n for old in earlier]
    if recent is not None:
        rows.append(fit.n - sum(rows))
        sample = sample_of(recent.source, rows[-1], capacity_for(recent.source))
        source = recent.source.changed(table=SampleTable(sample), trusted=False)
        residuals = enlarged_residuals(replace(recent, source=source))[0]
        parts.append(Calibration.of(excess * residuals, 0.0))
    return Deferred.of(Calibration.pooled(parts, rows))


def _expected_error(fit: FitResult, rows: FitResult) -> float:
    """The root mean square of error × √weight, on new rows like those of the fit `rows`."""
    mean, variance = residual_moments(fit, rows.moments)
    return enlargement(fit) * sqrt((mean**2 + variance) * rows.moments.weight / rows.n)
