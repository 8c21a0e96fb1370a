"""The objective of `problem.py` by Newton's method on the residuals, for dense columns that far
outnumber the rows.

With a ridge, the residuals determine the coefficients, and the optimality conditions are piecewise
linear in them. Where the ridge is too weak for that, a fading proximal term, which is a ridge
about the last solution, stands in for it (Li, Sun and Toh, 2018).
"""

import numpy as np

from lineal.numerics.double_double import Array

_WEAKEST = 1e-6  # a ridge below this, in standard units, costs too many digits


def dual_newton(rows: Array, target: Array, shapes: Array, beta: Array) -> Array:
    """The solution for each of `shapes`. `rows` has a row for each column of the design."""
    path = np.empty((len(shapes), len(beta)))
    residuals = target - beta @ rows
    for k, shape in enumerate(shapes):
        for stage in range(60):
            proximal = np.maximum(max(0.1**stage, _WEAKEST) - shape[1], 0.0)
            anchor = beta
            beta, residuals = _solve(rows, target, shape, proximal, anchor, residuals)
            if np.abs(proximal * (beta - anchor)).max() < 1e-13:
                break
        path[k] = beta
    return path


def _solve(
    rows: Array, target: Array, shape: Array, proximal: Array, anchor: Array, residuals: Array
) -> tuple[Array, Array]:
    l1, l2, lower, upper = shape
    curvature = l2 + proximal

    def beta_at(scores: Array) -> Array:
        return np.clip((scores - np.clip(scores, -l1, l1)) / curvature, lower, upper)

    scores = rows @ residuals + proximal * anchor
    shortest = np.inf
    for _ in range(100):
        beta = beta_at(scores)
        gradient = residuals + beta @ rows - target
        length = float(np.linalg.norm(gradient))
        if length < 1e-14 or shortest / 2 < length < 1e-8:
            break
        shortest = min(shortest, length)
        active = np.flatnonzero((np.abs(scores) > l1) & (lower < beta) & (beta < upper))
        scaled = rows[active] / np.sqrt(curvature[active, None])
        step = -np.linalg.solve(scaled.T @ scaled + np.eye(len(target)), gradient)
        along = rows @ step
        base = step @ (residuals - target)
        rate = step @ step
        low = 0.0
        high = trial = 1.0
        for _ in range(30):  # bisect on the slope along the step, which only rises
            if base + trial * rate + along @ beta_at(scores + trial * along) > 0:
                high = trial * (1 - 1e-12)
            else:
                low = trial
            if high - low < 0.01 * high:
                break
            trial = (low + high) / 2
        residuals = residuals + high * step
        scores = scores + high * along
    return beta_at(scores), residuals
