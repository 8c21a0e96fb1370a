"""Iteratively reweighted least squares (Beaton and Tukey, 1974), with Anderson's extrapolation.

To solve Σ ψ(rᵢ/σ)·xᵢ = 0, each step fits least squares with the weights ψ(u)/u of the last
residuals. A step is the ordinary pass, so it streams, and takes any transform and penalty.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.design.rows import Rows
from lineal.kernels.reweighting import MEMORY, STALLS
from lineal.losses.regression import Regression
from lineal.numerics.acceleration import extrapolate
from lineal.numerics.double_double import Array, DoubleDouble, Real, concatenate, extend, rounded
from lineal.results.result import FitResult
from lineal.solvers.losses import Bisquare, Huber
from lineal.solvers.solution import LinearPredictor, digits_of

TOLERANCE = 1e-11
ROUGH_TOLERANCE = 1e-5  # for one of many fits, as in tuning
_MOST_STEPS = 500
_PATIENCE = 40  # steps, after which a fit counts as slow
_LONGEST_STRIDE = 32
_NOISE = 10  # roundings, at which a scale that shrinks towards zero may stall


def irls(
    regression: Regression,
    psi: Huber | Bisquare,
    fit: FitResult,
    scale_of: Callable[[FitResult], float],
    tolerance: float,
) -> tuple[FitResult, float]:
    """From `fit`, until a step moves the fitted values by under `tolerance` scales. The scale that
    is returned is 0 if most rows lie on the plane."""
    images: deque[Real] = deque(maxlen=MEMORY)
    steps: deque[Array] = deque(maxlen=MEMORY)
    scaling = regression.stats.scaling
    fit = regression.rebased(fit)
    size = fit.coding.size
    importance = np.sqrt(fit.transformation.offset_weights / fit.n)
    before = np.inf
    stride = 1
    stalls = 0
    for count in range(_MOST_STEPS):
        rounding = regression.rounding(fit)
        scale = scale_of(fit)
        scale = scale if scale > _NOISE * rounding else 0.0
        step = regression.reweighted(
            partial(_weights, regression, psi, fit, scale, rounding), scaling
        )
        scaling = step.stats.scaling  # once extended, it stays so
        image = regression.rebased(step.start)
        if not scale:
            return image, 0.0
        old = fit.solution.predictor
        new = image.solution.predictor
        if new.level != old.level or not np.array_equal(new.shift, old.shift):
            fit = image  # the scaling has changed, so the steps so far do not compare
            images.clear()
            steps.clear()
            continue
        images.append(_parameters(image))
        steps.append(rounded(images[-1] - _parameters(fit)))
        recent = np.array(steps)
        moves = np.hstack(
            [in_fitted_values(recent[:, :size], image), recent[:, size:] * importance]
        )
        moves /= scale
        length = float(np.linalg.norm(moves[-1]))
        stalls += before <= length < 1e-6
        if length < tolerance + rounding / scale < 1e-3 or (stalls > STALLS and length < 1e-6):
            return _with_digits(image, length), scale
        if length > before:
            # Along a valley, each step is a little longer than the last, and all are short.
            onward = count > _PATIENCE and len(moves) > 1
            onward = onward and moves[-1] @ moves[-2] > 0.99 * length * before
            stride = min(2 * stride, _LONGEST_STRIDE) if onward else 1
            leap = (stride - 1) * steps[-1]
            images = deque([images[-1]], MEMORY)
            steps = deque([steps[-1]], MEMORY)
        else:
            stride = 1
            leap = extrapolate(np.array([rounded(each - images[-1]) for each in images]), moves)
        fit = image.with_predictor(LinearPredictor(new.shift, new.level, new.slopes + leap[:size]))
        if learned := image.transformation:
            fit = replace(fit, transformation=learned.with_offsets(learned.offsets + leap[size:]))
        before = length
    return replace(image, solution=replace(image.solution, converged=False)), scale


def _parameters(fit: FitResult) -> Real:
    slopes = fit.solution.predictor.slopes
    return concatenate([slopes, fit.transformation.offsets]) if fit.transformation else slopes


def _weights(
    regression: Regression,
    psi: Huber | Bisquare,
    fit: FitResult,
    scale: float,
    rounding: float,
    rows: Rows,
) -> Array:
    u = regression.absolute_residuals_of(fit, rows) / (scale or rounding or 1.0)
    if scale and isinstance(psi, Huber):
        return psi.weight(u)
    return floored(psi.weight(u) if scale else u < 100, u)


def floored(weights: Array, u: Array) -> Array:
    """No weight is quite zero, so a level whose rows are all rejected keeps its column."""
    return np.maximum(weights, 1e-12 / (1 + np.minimum(u * u, 1e100)))


def _with_digits(fit: FitResult, length: float) -> FitResult:
    """No more than the last step, of this length in scales, leaves unchanged."""
    solution = fit.solution
    doubt = np.nanmax(solution.se / np.hypot(solution.coef, solution.se), initial=1e-3)
    digits = min(solution.digits, digits_of(length * doubt * np.sqrt(fit.n)))
    return replace(fit, solution=replace(solution, digits=digits))


def in_fitted_values(steps: Array, fit: FitResult) -> Array:
    """Changes of the slopes, in coordinates whose length is the RMS change of the fitted values."""
    moments = fit.moments
    size = moments.size
    unit = moments.unit[:size]
    root = fit.solution.root
    if root is None:
        return steps * moments.spreads(False)[:size] / unit * np.sqrt(moments.weight / moments.n)
    products = moments.gram[:size, :size].dot((steps / unit).T).T
    products = extend(products) if isinstance(root, DoubleDouble) else products
    return rounded(products.dot(root * (1 / unit[:, None]))) / np.sqrt(moments.n)
