"""Errors that rest on a large sample, where this one is not large enough."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lineal.design.rows import Rows
from lineal.diagnosis.dependence import ENOUGH_CLUSTERS
from lineal.diagnosis.examination import Examination
from lineal.diagnosis.findings import Finding
from lineal.diagnosis.trial import Trial
from lineal.errors import listing
from lineal.language import mark, tr, tr_count
from lineal.losses.scores import Scores
from lineal.numerics.double_double import Array
from lineal.numerics.groups import level_sums
from lineal.passes.threads import add_each
from lineal.solvers.solution import unshifted_root
from lineal.tables.levels import Levels, LevelSums

_ENOUGH_PERIODS = 50
_ENOUGH_EFFECTIVE = 8
_HOPELESS_EFFECTIVE = 1.8  # as with one treated cluster, whose residuals cannot show its error
_ENOUGH_BEYOND = 10  # rows beyond a quantile
_ENOUGH_PER_COEFFICIENT = 10  # rows, for an MM fit
_SEARCHED_COLUMNS = 60
_CAUTION = mark("Take the intervals as too short, and the p-values as too small.")


def approximations(trial: Trial, examined: Examination) -> Iterator[Finding]:
    fit = trial.fit
    options = trial.options
    if fit.errors is None or fit.exact:
        return
    if fit.errors.clusters:
        yield from _clusters(trial, examined)
    elif options.cov == "HAC" and fit.effects and fit.df_resid < 0.97 * fit.n:
        yield from _short_panel(trial)
    elif options.cov == "DK" and fit.df_test + 1 < _ENOUGH_PERIODS:
        text = tr(
            "There are only {periods:.0f} periods, and Driscoll-Kraay errors need about {enough}.",
            periods=fit.df_test + 1,
            enough=_ENOUGH_PERIODS,
        )
        yield Finding("size", text, tr(_CAUTION), 0.6 if fit.df_test < 20 else 0.2)
    elif q := options.quantile:
        beyond = int(fit.n * min(q, 1 - q) + 1e-9)
        if beyond < _ENOUGH_BEYOND:
            text = tr_count(
                "Only {n:,} row can lie beyond this quantile, too few for its standard errors.",
                "Only {n:,} rows can lie beyond this quantile, too few for its standard errors.",
                beyond,
            )
            yield Finding("size", text, tr(_CAUTION), 0.5)
    elif options.loss == "mm" and fit.n < _ENOUGH_PER_COEFFICIENT * fit.parameters:
        text = tr(
            "With {rows} rows for {coefficients:.0f} coefficients, MM's errors are rough.",
            rows=fit.n,
            coefficients=fit.parameters,
        )
        yield Finding("size", text, tr(_CAUTION), 0.2)
    elif (
        options.cov in ("HC0", "HC1", "HC2")
        and not trial.groups
        and (exact := trial.refit(cov="HC3"))
    ):
        ratios = np.nan_to_num(exact.se / fit.se) if exact.n == fit.n else np.ones(1)
        if ratios.max() > 1.15:
            j = ratios.argmax()
            text = tr(
                "Some rows have so much leverage that the {cov} error of {term} is {share:.0%} "
                "under HC3's.",
                cov=options.cov,
                term=examined.coding.names[j],
                share=1 - 1 / ratios[j],
            )
            remedy = tr("Try {setting}.", setting=trial.setting(cov="HC3"))
            yield Finding("size", text, remedy, 0.3, options={"cov": "HC3"})


def _short_panel(trial: Trial) -> Iterator[Finding]:
    fit = trial.fit
    text = tr(
        "The effects use up {share:.0%} of the rows, which Newey-West errors do not allow for.",
        share=1 - fit.df_resid / fit.n,
    )
    unit = trial.options.portable().get("unit")
    changes = {"cluster": unit, **trial.instead_of("cov", "lags", "unit", "time", "period")}
    if unit and (refit := trial.refit(**changes)) and refit.df_test >= 20:
        remedy = tr("Try {setting}.", setting=trial.setting(**changes))
        yield Finding("size", text, remedy, 0.4, options=changes)
    else:
        yield Finding("size", text, tr(_CAUTION), 0.3)


def _clusters(trial: Trial, examined: Examination) -> Iterator[Finding]:
    assert trial.fit.errors is not None
    counts = trial.fit.errors.clusters
    names = examined.source.roles["cluster"]
    fewest = min(counts)
    allowed_for = trial.options.cov == "CR2"  # by its degrees of freedom

    def finding(text: str, caution: str, importance: float) -> Finding:
        if not trial.refit(cov="CR2"):
            return Finding("clusters", text, caution, importance)
        remedy = tr("Try {setting}, which allows for that.", setting=trial.setting(cov="CR2"))
        return Finding("clusters", text, remedy, importance, options={"cov": "CR2"})

    if fewest < ENOUGH_CLUSTERS and not allowed_for:
        text = tr(
            "There are only {count} clusters of {name}, and clustered errors need about {enough}.",
            count=fewest,
            name=names[counts.index(fewest)],
            enough=ENOUGH_CLUSTERS,
        )
        caution = tr(_CAUTION) if fewest < 30 else tr("Be wary of p-values near your threshold.")
        yield finding(text, caution, 0.75 if fewest < 10 else 0.45 if fewest < 30 else 0.15)
    for name, count, effective in zip(names, counts, _effective_clusters(examined), strict=True):
        few = [j for j in np.argsort(effective) if effective[j] < min(_ENOUGH_EFFECTIVE, count / 4)]
        if few:
            terms = listing([examined.coding.names[j + 1] for j in few], 3)
            text = tr(
                "Too few clusters bear on {terms}: about {effective:.0f} of the {count:,} in "
                "{name}, as when few are treated.",
                terms=terms,
                effective=max(effective[few[0]], 1),
                count=count,
                name=name,
            )
            importance = 0.8 - 0.04 * effective[few[0]]
            if effective[few[0]] < _HOPELESS_EFFECTIVE:
                caution = tr(
                    "No kind of clustered error allows for that. Do not trust its p-value."
                )
                yield Finding("clusters", text, caution, importance)
            elif not allowed_for:
                yield finding(text, tr(_CAUTION), importance)


def _effective_clusters(examined: Examination) -> list[Array]:
    """For each way and slope, (Σγ)² / Σγ², with γ a cluster's share in the slope's variance: the
    effective number of Carter, Schnepel and Steigerwald (2017), for independent errors."""
    fit = examined.fit
    root = unshifted_root(fit.solution)[1 : _SEARCHED_COLUMNS + 1]
    root /= np.abs(root).max(1, keepdims=True)

    def summarise(z: Array, _: Array, rows: Rows) -> list[Any]:
        shares = np.square(z @ root.T)
        weights = np.ones(rows.size) if rows.weights is None else rows.weights
        ways = (Levels.of(rows.block.labels[name]) for name in examined.source.roles["cluster"])
        return [
            LevelSums(way, level_sums(codes, len(way), [shares], weights)) for way, codes in ways
        ]

    ways = Scores(examined.regression, fit, lambda rows: np.zeros(0), 1.0).reduce(
        summarise, add_each
    )
    return [way.sums.sum(0) ** 2 / np.square(way.sums).sum(0) for way in ways]
