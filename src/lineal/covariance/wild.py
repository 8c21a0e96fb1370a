"""The wild cluster bootstrap, with the hypothesis imposed (Cameron, Gelbach and Miller, 2008).

A draw multiplies each cluster's restricted residuals by one random number, fits again, and takes
the clustered Wald statistic. All of that is linear in a few sums for each cluster, so no draw goes
back to the rows (Roodman, MacKinnon, Nielsen and Webb, 2019).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, nan
from typing import Any

import numpy as np

from lineal import limits
from lineal.covariance.clusters import counted_clusters
from lineal.covariance.dummies import Dummies
from lineal.design.rows import Rows
from lineal.errors import LinealError
from lineal.inference.combinations import axes_of, estimates, orthonormal, wald_test
from lineal.inference.hypotheses import testable
from lineal.inference.restrictions import Restrictions
from lineal.language import mark, tr
from lineal.losses.scores import Scores
from lineal.numerics.double_double import Array
from lineal.numerics.groups import level_sums
from lineal.passes.threads import serial_blas
from lineal.results.result import FitResult
from lineal.tables.base import Labels
from lineal.tables.levels import Levels, LevelSums

_SIGNS = np.array([1.0, -1.0])
_WEBB = np.sqrt([1.0, 0.5, 1.5, 1.0, 0.5, 1.5]) * _SIGNS.repeat(3)
_FEWEST_FOR_SIGNS = 6  # clusters; with fewer, signs cannot give a p under 0.05
_CHUNK_CELLS = 1 << 15
_TIE = 1 - 1e-9
_HALVINGS = 32


def wild_hypothesis(fit: FitResult, hypothesis: str) -> Restrictions:
    """Refuses what the bootstrap cannot take, before any rows are read."""
    options = fit.options
    read = testable(fit, hypothesis)
    refusals = {
        mark(
            "The wild bootstrap does not take instruments. See anderson_rubin(), and cov='CR2'."
        ): fit.instrumented,
        mark("The wild bootstrap does not take a robust loss. Try cov='bootstrap'."): fit.robust,
        mark("The wild bootstrap does not take s()."): fit.solution.smooths,
        mark(
            "The wild bootstrap does not take two ways of clusters. Keep the way that has fewer."
        ): len(options.cluster or ()) > 1,
        mark("The wild bootstrap does not take cov={cov!r}. Cluster the errors."): options.cov
        in ("HAC", "DK"),
        mark(
            "The wild bootstrap does not take a ratio of coefficients. Write a = 2*b."
        ): not read.linear,
    }
    if refusal := next(filter(refusals.get, refusals), None):
        raise LinealError(tr(refusal, cov=options.cov))
    count = fit.errors.clusters[0] if fit.errors and fit.errors.clusters else fit.n
    if count > limits.WILD_CLUSTERS:
        raise LinealError(
            tr(
                "The wild bootstrap takes {limit:,} clusters or unclustered rows at most, not "
                "{count:,}. With so many, wald() is accurate.",
                limit=limits.WILD_CLUSTERS,
                count=count,
            )
        )
    return read


@np.errstate(all="ignore")
def wild_test(
    fit: FitResult, scores: Scores, read: Restrictions, level: float, draws: int, seed: int
) -> dict[str, Any]:
    """One restriction also gets the interval of the values that would not be rejected."""
    axes, departures = orthonormal(fit, read.rows, -read.constants)
    departures = departures / scores.scale
    residuals, loads = _cluster_sums(scores, axes)
    axes = np.pad(axes, ((0, 0), (0, residuals.shape[1] - axes.shape[1])))
    if len(axes) > 1:
        restricted = residuals + np.tensordot(departures, loads, 1)
        channels = [(restricted, axis, load) for axis, load in zip(axes, loads, strict=True)]
    else:  # the restricted residuals are linear in the value that is tested
        channels = [(residuals, axes[0], loads[0]), (loads[0], axes[0], loads[0])]
    with serial_blas():
        drawn = _Draws.of(channels, _multipliers(len(residuals), draws, seed))
    facts = {"draws": min(len(drawn.shifts), draws), "clusters": len(residuals)}
    if len(axes) > 1:
        test = wald_test(fit, read.rows, -read.constants)
        p = drawn.joint_p() if np.isfinite(test.f) and len(axes) < len(residuals) else nan
        return {"f": test.f, "df": test.df, "p": p, **facts}
    own = {
        name: float(x[0])
        for name, x in estimates(fit, read.rows[:1], level, read.constants[:1]).items()
    }
    value = own["estimate"] - float(read.constants[0])
    result = {"estimate": value, "t": own["t"], "p": nan, "lower": nan, "upper": nan}
    if np.isfinite(own["t"]):
        unit = scores.scale * float(axes_of(fit, read.rows[:1])[0] @ axes[0, : fit.coding.size])
        ends = sorted(value - unit * drawn.edge(1 - level, side) for side in (1, -1))
        result |= {"p": drawn.p_at(departures[0]), "lower": ends[0], "upper": ends[1]}
    return result | facts


def _cluster_sums(scores: Scores, axes: Array) -> tuple[Array, Array]:
    """For each cluster, Σ w·e·z, and for each axis a, Σ w·(a·z)·z. With no clusters, each row is
    one."""
    names = scores.regression.source.roles.get("cluster", ())
    dummies = Dummies.of(scores, names[0] if names else None, tr("The wild bootstrap"))

    def summarise(z: Array, values: Array, rows: Rows) -> LevelSums:
        labels = rows.block.labels[names[0]] if names else Labels.of_numbers(rows.block.positions)
        levels, codes = Levels.of(labels)
        z = dummies.beside(z, rows)
        factors = [values, *map(rows.weighted, axes @ z[:, : axes.shape[1]].T)]
        return LevelSums(
            levels, np.hstack([level_sums(codes, len(levels), [z], f) for f in factors])
        )

    totals = scores.reduce(summarise)
    counted_clusters(names, [totals.levels] * len(names))
    # In order, so that the order of the rows changes nothing.
    residuals, *loads = np.hsplit(totals.sums[totals.levels.order()], len(axes) + 1)
    return residuals, np.array(loads)


def _multipliers(clusters: int, draws: int, seed: int) -> Iterator[Array]:
    """A row for each draw, and every possible one if they are few. The first is all ones, and so
    gives the data as they are."""
    values = _SIGNS if clusters >= _FEWEST_FOR_SIGNS else _WEBB
    if clusters < 32 and len(values) ** clusters <= draws + 1:
        yield values[np.indices([len(values)] * clusters).reshape(clusters, -1).T]
        return
    yield np.ones((1, clusters))
    rng = np.random.default_rng(seed)
    step = _CHUNK_CELLS // clusters + 8
    for start in range(0, draws, step):
        yield values.take(
            rng.integers(len(values), size=(min(step, draws - start), clusters), dtype=np.uint8)
        )


@dataclass(frozen=True)
class _Draws:
    shifts: Array  # draws × channels: how far each moves the estimate
    meats: Array  # draws × channels × channels

    @classmethod
    def of(cls, channels: list[tuple[Array, Array, Array]], chunks: Iterator[Array]) -> _Draws:
        """Each channel has the clusters' Σ w·e·z for some residuals e, an axis, and its loads."""
        own = np.array([sums @ axis for sums, axis, _ in channels])
        shifts = []
        meats = []
        for multipliers in chunks:
            refitted = [
                np.linalg.multi_dot([multipliers, sums, load.T]) for sums, _, load in channels
            ]
            scores = multipliers * own[:, None] - refitted
            shifts.append(multipliers @ own.T)
            meats.append(np.einsum("adg,bdg->dab", scores, scores))
        return cls(np.concatenate(shifts), np.asfortranarray(np.concatenate(meats)))

    def joint_p(self) -> float:
        solved = np.linalg.pinv(self.meats, hermitian=True) @ self.shifts[..., None]
        return _share_beyond((self.shifts * solved[..., 0]).sum(1))

    def p_at(self, departure: float) -> float:
        meats = self.meats
        variances = meats[:, 0, 0] + departure * (2 * meats[:, 0, 1] + departure * meats[:, 1, 1])
        return _share_beyond(np.square(self.shifts @ [1.0, departure]) / np.abs(variances))

    def edge(self, alpha: float, side: float) -> float:
        """The departure on one side at which p falls to `alpha`."""
        inner = 0.0
        outer = side * 2 * float(np.sqrt(self.meats[0, 0, 0]))
        for _ in range(20):
            if self.p_at(outer) <= alpha:
                break
            inner = outer
            outer *= 2
        else:
            return side * inf
        for _ in range(_HALVINGS):
            middle = (inner + outer) / 2
            inner, outer = (inner, middle) if self.p_at(middle) <= alpha else (middle, outer)
        return float(outer)


def _share_beyond(statistics: Array) -> float:
    """Of the first, which is the data's own."""
    return int(np.count_nonzero(statistics >= _TIE * statistics[0])) / len(statistics)
