"""The whole of an ordinary fit: every response, any hold-out, and what its intervals need."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lineal.design.design import Design
from lineal.design.learning import learn
from lineal.design.rows import Tally
from lineal.design.source import Source
from lineal.estimation.direct import fit_rows
from lineal.estimation.validation import Estimate, with_holdout
from lineal.moments.sufficient import no_rows
from lineal.results.result import FitResult
from lineal.specification import Specification
lazy from lineal.design.splits import choose_split, split_holdout
lazy from lineal.estimation.appraisal import appraised
lazy from lineal.estimation.calibration import calibrated, capacity_for
lazy from lineal.estimation.imputation import attach_imputation_variance
lazy from lineal.tables.sampling import Sampled
lazy from lineal.tables.subsets import BlockTable, stacked

_BATCH = 64  # responses, unless there are more predictors than that


def estimate(source: Source, spec: Specification) -> list[FitResult]:
    if spec.options.quantiles:
        return [fit for each in spec.by_quantile() for fit in estimate(source, each)]
    if (spec.conformal or spec.options.missing == "impute") and not source.group:
        source = source.changed(table=Sampled(source.table, capacity_for(source)))
    elif spec.options.freq is not None and spec.takes_counts and not source.group:
        source = source.changed(collapsed=not source.design.learners)
    test = None
    if spec.options.test_size:
        source, test = split_holdout(source, spec.options, choose_split(spec.options))
    fits: list[FitResult] = []
    for fitted in by_batch(source, spec):
        if test:
            fitted = with_holdout(fitted, test)
        if fitted.coding.design.fill:
            fitted = attach_imputation_variance(fitted)
        if fitted.sample:
            fits += appraised(fitted, spec)
        else:
            fits += fitted.fits if fitted.fit.classical else calibrated(fitted, spec)
    return fits


def batch_size(spec: Specification, design: Design) -> int:
    """How many responses share their moments. Those grow as the square, so many go in batches."""
    return 1 if spec.by_response else max(_BATCH, design.least_width)


def by_batch(source: Source, spec: Specification) -> Iterator[Estimate]:
    count = len(source.design.response_names) if source.design.several else 1
    if count == 1 or count <= (size := batch_size(spec, source.design)):
        yield fit_rows(source, spec)
        return
    source = learn(source)
    screened, tally = _screened(source) if source.table.in_memory else (source, None)
    for start in range(0, count, size):
        design = source.design.of_responses(range(count)[start : start + size])
        fitted = fit_rows(screened.changed(design=design, learned=True), spec)
        fits = fitted.fits
        if tally:
            whole = replace(tally, ranges=fitted.fit.tally.ranges)
            fits = [replace(fit, tally=whole) for fit in fits]
        yield Estimate(fits, source.changed(design=design))


def _screened(source: Source) -> tuple[Source, Tally | None]:
    """So that each batch need not look for gaps in the responses of all the others."""
    if source.design.fill or source.selectors or source.collapsed:
        return source, None
    tally = source.tally()
    if not tally.used:
        raise no_rows(tally)
    if tally.used < tally.read:
        blocks = source.reduce_blocks(lambda block: [source.screen(block)[0]])
        kept = np.concatenate([block.positions for block in blocks])
        source = source.changed(table=BlockTable(replace(stacked(blocks), kept=kept), source.dates))
    return source.changed(trusted=True), tally
