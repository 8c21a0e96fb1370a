"""The pairs bootstrap (Efron, 1979): the covariance of the fits to resampled rows, or clusters.

A row is drawn a Poisson number of times, by its position and the seed alone, so resamples stream
and need no count of the rows (Hanley and MacGibbon, 2006). Clusters are drawn as from an urn.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import factorial

import numpy as np

from lineal.covariance.classical import Covariance
from lineal.covariance.clusters import cluster_levels, counted_clusters, described
from lineal.covariance.sandwich import UNSHRUNK, pinned_directions, without_noise
from lineal.design.rows import Rows
from lineal.design.source import Source
from lineal.errors import TooFewRows
from lineal.language import mark, tr
from lineal.losses.regression import moved
from lineal.losses.reweighting import in_fitted_values
from lineal.losses.squared import Loss, Minimum
from lineal.numerics.double_double import Array, rounded
from lineal.numerics.hashing import uniform
from lineal.parts import Condition
from lineal.passes.threads import serial_blas
from lineal.results.records import Errors
from lineal.results.residuals import leverage
from lineal.results.result import FitResult
from lineal.tables.levels import Levels
from lineal.tables.subsets import BlockTable, stacked

RESAMPLES = 999
_HELD_CELLS = 1 << 20
_POISSON = np.cumsum([np.exp(-1) / factorial(count) for count in range(18)])


class Bootstrap(Covariance):
    needs_rows = True
    takes_counts = False
    iterates = True

    @property
    def needs(self) -> Mapping[Condition, str]:
        return {**UNSHRUNK, Condition.ONE_WAY: mark("a resample draws whole clusters of one kind")}

    def heading(self, errors: Errors) -> list[str]:
        fields = {"count": RESAMPLES, "seed": self.options.seed}
        if not errors.clusters:
            return [tr("Errors: bootstrap, {count:,} resamples of rows, seed {seed}", **fields)]
        return [
            tr(
                "Errors: bootstrap, {count:,} resamples of whole clusters of {clusters}, seed "
                "{seed}",
                clusters=described(self.options, errors),
                **fields,
            )
        ]

    def errors(self, loss: Loss, minimum: Minimum) -> Errors | None:
        fit = minimum.fit
        source = _held(minimum.regression.source, fit)
        regression = replace(
            minimum.regression, stats=replace(minimum.regression.stats, source=source)
        )
        names = source.roles.get("cluster", ())
        clusters = cluster_levels(source, names[0]) if names else None
        counts = [] if clusters is None else counted_clusters(names, [clusters])
        if fit.exact or fit.df_resid <= 0:
            errors = minimum.errors()
            return errors and replace(errors, clusters=counts)
        changes = []
        with serial_blas():
            for count in _resamples(source, clusters, self.options.seed):
                with suppress(TooFewRows):
                    resample = regression.changed(partial(_repeated, count))
                    changes.append(_change(fit, loss.minimise(resample, fit).fit))
        # A coefficient is judged by the resamples that have it. Others may lack its level.
        known = np.isfinite(changes).sum(0)
        deviations = np.nan_to_num(changes - np.nansum(changes, 0) / known)
        deviations /= np.sqrt(np.maximum(known - 1, 1))
        whitened = in_fitted_values(deviations, minimum.basis) * np.sqrt(fit.n) / fit.sigma
        meat = whitened.T @ whitened
        if fit.transformation:  # which takes out each resample's own mean
            meat[0] = meat[:, 0] = np.eye(len(meat))[0]
        df = counts[0] - 1 if counts else fit.df_resid
        errors = Errors.of(fit.solution, meat, fit.sigma, df, clusters=counts)
        errors = errors.without(known < RESAMPLES / 10, mark("too few resamples can estimate it"))
        pinned = np.asarray(regression.reduce(partial(_pinned, regression.start)))
        errors = errors.without_directions(fit.solution, pinned, mark("a row has leverage 1"))
        return without_noise(errors, fit)


def _pinned(start: FitResult, given: Rows) -> Array:
    """Every resample that has such a row fits it exactly."""
    rows = start.transformed(given)
    return pinned_directions(start, rows, leverage(start, rows, 0.0))


def _held(source: Source, fit: FitResult) -> Source:
    if source.table.in_memory or source.table.distributed:
        return source
    if fit.tally.read * fit.coding.size > _HELD_CELLS:
        return source
    return source.changed(table=BlockTable(stacked(list(source.blocks()))))


def _resamples(
    source: Source, clusters: Levels | None, seed: int
) -> Iterator[Callable[[Rows], Array]]:
    """For each, how often it has each row."""
    rng = np.random.default_rng(seed)
    if clusters is None:
        for key in rng.integers(1 << 60, size=RESAMPLES).tolist():
            yield partial(_poisson, key)
        return
    ranks = np.argsort(clusters.order())  # so that the order of the rows changes nothing
    for _ in range(RESAMPLES):
        counts = np.bincount(rng.integers(len(ranks), size=len(ranks)), minlength=len(ranks))
        yield partial(_of_cluster, source.roles["cluster"][0], clusters, counts[ranks])


def _poisson(key: int, rows: Rows) -> Array:
    return np.searchsorted(_POISSON, uniform(rows.block.positions, key, 0))


def _of_cluster(name: str, clusters: Levels, counts: Array, rows: Rows) -> Array:
    return counts[clusters.find(rows.block.labels[name])]


def _repeated(count: Callable[[Rows], Array], rows: Rows) -> Rows:
    """Rows are repeated, not weighted, since a robust loss takes weights for precisions."""
    return rows.take(np.repeat(np.arange(rows.size), count(rows)))


def _change(fit: FitResult, refit: FitResult) -> Array:
    """Of the slopes; NaN for those that the resample cannot tell apart."""
    predictor = fit.solution.predictor
    change = rounded(moved(refit.solution.predictor, predictor).slopes - predictor.slopes)
    if (aliases := refit.solution.dependencies) is not None:
        new = ~np.isnan(fit.solution.coef[aliases.columns])
        change[aliases.columns[new]] = change[aliases.members[:, new].any(1)] = np.nan
    return change
