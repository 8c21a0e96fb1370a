"""Yohai's (1987) MM-estimate, as in R's robustbase::lmrob.

An S-estimate first finds the plane of least M-scale σ, which solves Σ ρ₀(rᵢ/σ) = (n − p)/2 and so
resists half of the rows. From that plane the fit then minimises Σ ρ₁(rᵢ/σ). Both ρ are bisquares.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lineal import limits
from lineal.design.rows import Rows
from lineal.errors import LinealError, TooFewRows
from lineal.kernels.reweighting import Method
from lineal.language import mark, tr
from lineal.losses.held import hastened
from lineal.losses.huber import MEstimate
from lineal.losses.regression import Regression
from lineal.losses.reweighting import ROUGH_TOLERANCE, TOLERANCE, irls
from lineal.losses.robust import Exact, RobustLoss, concluded
from lineal.losses.scores import Scores, standardised
from lineal.losses.squared import Minimum
from lineal.losses.taming import refuse_learning_from_wild
from lineal.numerics.double_double import Array
from lineal.numerics.hashing import SAMPLE, uniform
from lineal.parts import Condition
from lineal.passes.replay import Replay
from lineal.passes.threads import add_each
from lineal.penalties.none import Penalty
from lineal.results.records import Errors, Robust
from lineal.results.residuals import squared_lengths, whitened
from lineal.results.result import FitResult
from lineal.solvers.losses import BREAKDOWN, EFFICIENT, MAD_TO_SIGMA, RESISTANT, m_scale
from lineal.solvers.resistant import resistant_fit
from lineal.solvers.solution import kept_columns, predictor_at

_SEARCHED_ROWS = 1000


class MM(RobustLoss):
    objective = "Σw·bisquare(r)"
    measure = mark("bisquare loss")
    resists_leverage = True
    assumes_equal_variance = False

    @property
    def title(self) -> str:
        return tr("MM")

    @property
    def needs(self) -> Mapping[Condition, str]:
        reason = mark(
            "a few bad rows can take over a level's effect, which leaves MM no breakdown point. "
            "Try loss='huber'"
        )
        return {**super().needs, Condition.FEW_PARAMETERS: reason}

    def values(self, residuals: Array, weights: Array, scale: float) -> Array:
        """Scaled so as to be w·r² near zero."""
        ceiling = (EFFICIENT.cutoff * scale) ** 2 / 3
        return ceiling * EFFICIENT.loss(residuals * np.sqrt(weights) / scale)

    def check_width(self, columns: float) -> None:
        if columns > limits.MM_COLUMNS:
            raise LinealError(
                tr(
                    "loss='mm' takes {limit} columns at most, not {count:,.0f}. Try loss='huber'.",
                    limit=limits.MM_COLUMNS,
                    count=columns,
                )
            )

    def fit(self, regression: Regression) -> Minimum:
        self.check_width(regression.start.parameters)
        refuse_learning_from_wild(regression.source, regression.start)
        return super().fit(regression)

    def minimise(self, regression: Regression, near: FitResult | None = None) -> Minimum:
        """A penalty shrinks the second stage only (Smucler and Yohai, 2017)."""
        penalty = regression.penalty
        if near and penalty.strength:
            resistant = near
        else:
            free = (
                regression.under(Penalty(penalty.options, penalty.design))
                if penalty.strength
                else regression
            )
            resistant = s_estimate(free, self.options.seed, near)
        if not (scale := resistant.sigma):
            return Exact(regression, concluded(regression, resistant, 0.0))
        tolerance = ROUGH_TOLERANCE if near else TOLERANCE
        fit = hastened(
            regression, resistant, Method.BISQUARE, EFFICIENT.cutoff, tolerance, scale, bool(near)
        )
        if not (near and fit and fit.solution.converged):
            fit = irls(regression, EFFICIENT, fit or resistant, lambda _: scale, tolerance)[0]
        if not resistant.solution.converged:
            fit = replace(fit, solution=replace(fit.solution, converged=False))
        return MMEstimate(regression, concluded(regression, fit, scale), EFFICIENT, resistant)


def sample(regression: Regression, seed: int, count: int) -> tuple[Array, Array]:
    """About `count` whitened rows and their responses, at random, and some of every rare level."""
    fit = regression.start
    share = count / fit.n
    kept = kept_columns(fit.solution)

    def draw(rows: Rows) -> list[Array]:
        rows = fit.transformed(rows)
        if share < 1:
            lengths = squared_lengths(
                fit.columns, fit.solution.predictor.shift, fit.solution.root, rows
            )
            chances = share + 8 * rows.weighted(lengths)
            rows = rows.take(np.flatnonzero(uniform(rows.block.positions, seed, SAMPLE) < chances))
        y = rows.response(fit.response) - fit.solution.predictor.level
        return [rows.root_weighted(np.vstack([whitened(fit, rows).T[kept], y])).T]

    both = np.vstack(regression.reduce(draw))
    return np.ascontiguousarray(both[:, :-1]), both[:, -1].copy()


def s_estimate(regression: Regression, seed: int, near: FitResult | None) -> FitResult:
    """A search in a sample, unless a fit is `near`, and then descent on all the rows."""
    start = regression.start
    if start.df_resid <= 0:
        raise TooFewRows(
            tr(
                "With no more rows than columns, loss='mm' is statistically undefined, since any "
                "half of them can be fitted exactly. Try loss='huber'."
            )
        )
    if near:
        scale = near.sigma
    else:
        z, y = sample(regression, seed, _SEARCHED_ROWS + 20 * int(start.parameters))
        unit = np.abs(y).max() or 1.0
        df = len(y) * start.df_resid / start.n
        coordinates = unit * resistant_fit(z, y / unit, np.random.default_rng(seed), df)
        scale = float(np.median(np.abs(y - z @ coordinates))) / MAD_TO_SIGMA

    def scale_of(fit: FitResult) -> float:
        nonlocal scale
        sizes = regression.absolute_residuals(fit)
        rounding = regression.rounding(fit)
        off_plane = sizes.reduce(lambda x: int(np.count_nonzero(x > 4 * rounding)), int.__add__)
        if off_plane <= BREAKDOWN * start.df_resid:
            return 0.0
        scale = float(
            m_scale(partial(_sums, sizes), np.array(max(scale, rounding)), start.df_resid)
        )
        return scale

    first = near or start.with_predictor(predictor_at(start.solution, coordinates))
    tolerance = 1e-3 if near else 1e-6
    close = hastened(
        regression, first, Method.S_ESTIMATE, RESISTANT.cutoff, tolerance, scale, bool(near)
    )
    scale = close.sigma if close else scale
    fit, scale = irls(regression, RESISTANT, close or first, scale_of, tolerance)
    # If just enough rows lie on the plane, every small scale solves the equation.
    if scale and not _sums(regression.absolute_residuals(fit), np.array(scale))[1]:
        scale = 0.0
    return replace(fit, robust=Robust(scale, 0))


def _sums(sizes: Replay, scale: Array) -> Array:
    return sizes.reduce(lambda x: RESISTANT.loss_and_rate(x / scale), np.add)


@dataclass(frozen=True)
class MMEstimate(MEstimate):
    """Its errors count the uncertainty of the scale (Croux, Dhaene and Hoorelbeke, 2003)."""

    resistant: FitResult

    def scores(self) -> Scores:
        """A row also moves the fit through σ, by its ρ₀ − ½ along the direction `tilt`."""
        fit = self.fit
        resistant = self.resistant

        def drifts(rows: Rows) -> Array:
            u = standardised(fit, rows)
            return rows.root_weighted(EFFICIENT.slope(u) * u)

        def summarise(z: Array, drift: Array, rows: Rows) -> list[Any]:
            return [drift @ z, RESISTANT.loss_and_rate(standardised(resistant, rows))[1]]

        drift, rate = Scores(self.regression, fit, drifts, 1.0).reduce(summarise, add_each)

        def nuisance(rows: Rows) -> Array:
            return np.outer(BREAKDOWN - RESISTANT.loss(standardised(resistant, rows)), drift / rate)

        return replace(super().scores(), nuisance=nuisance)

    def errors(self) -> Errors:
        """As lmrob, which takes the mean of ρ₀ to be ½ though it sums to (n − p)/2."""
        fit = self.fit
        scores = self.scores()
        assert scores.nuisance is not None
        nuisance = scores.nuisance

        def summarise(vectors: Array, _: Array, rows: Rows) -> list[Array]:
            return [vectors.T @ vectors, nuisance(rows).sum(0)]

        meat, excess = scores.reduce(summarise, add_each)
        meat -= 2 * np.outer(excess, excess) / fit.parameters
        return scores.errors(meat, fit.df_resid)
