"""The exact minimum of Σ ρ(y − z·β), where ρ(r) is q·r above zero and (q − 1)·r below.

The simplex method finds it where it is unique. Where ties stall that, or several planes are as
good, an interior-point method solves the dual linear programme, and the answer is then moved to the
vertex beside it. Of many rows, only those near the plane are kept apart, and those clearly above or
below it are summed (Portnoy and Koenker, 1997). The columns should be roughly orthonormal.
"""

import numpy as np

from lineal.kernels.simplex import unique_vertex
from lineal.numerics.double_double import Array
from lineal.solvers.programmes import Dense

_DIRECT_ROWS = 4000
_MOST_STEPS = 200


def quantile_fit(z: Array, y: Array, q: float, near: Array | None = None) -> tuple[Array, bool]:
    """The coefficients, and whether they were shown to be optimal. `near` may give those of a
    neighbouring quantile."""
    size, width = z.shape
    count = int(0.6 * (size * width) ** (2 / 3) + 20 * width / min(q, 1 - q) ** 0.5)
    if size <= max(_DIRECT_ROWS, 3 * count):
        return _vertex(z, y, q, near)
    lengths = np.einsum("ij,ij->i", z, z)
    if near is None:
        chances = np.minimum(count / size * (0.8 + 0.2 * lengths / lengths.mean()), 1.0)
        drawn = np.flatnonzero(np.random.default_rng(0).random(size) < chances)
        sample = z.take(drawn, 0) / chances[drawn, None], y[drawn] / chances[drawn]
        beta, unique = _simplex(*sample, q, None)
        if not unique:
            beta = interior_point(Dense(sample[0]), sample[1], q, 1e-2 * width)[0]
    else:
        beta = _newton_step(z, y, q, near, 2 * count)
        count = max(count // 3, 50 * width)  # fewer rows can change sides than after a sample
    residuals = y - z @ beta
    distances = np.abs(residuals) / np.sqrt(lengths)
    while 2 * count < size:
        close = ~(distances > np.partition(distances, count)[count])
        for _ in range(4):
            sides = np.array([residuals > 0, residuals < 0]) & ~close
            sums = sides.astype(np.float64)
            kept = np.flatnonzero(close)
            reduced = np.vstack([z.take(kept, 0), sums @ z]), np.append(y[kept], sums @ y)
            candidate, optimal = _vertex(*reduced, q, beta)
            wrong = ~close & ((y - z @ candidate) * np.sign(residuals) < 0)
            if not wrong.any():
                return candidate, optimal
            if np.count_nonzero(wrong) > count // 4:
                break
            close |= wrong
        count *= 2
    return _vertex(z, y, q)


def _newton_step(z: Array, y: Array, q: float, beta: Array, count: int) -> Array:
    """With the curvature of the loss taken from the `count` rows that are nearest the plane."""
    residuals = y - z @ beta
    sizes = np.abs(residuals)
    radius = np.partition(sizes, count)[count]
    nearest = z.compress(sizes <= radius, 0)
    return beta + 2 * radius * np.linalg.lstsq(nearest.T @ nearest, (q - (residuals < 0)) @ z)[0]


def _simplex(z: Array, y: Array, q: float, start: Array | None) -> tuple[Array, bool]:
    beta = np.zeros(z.shape[1]) if start is None else start.copy()
    return beta, unique_vertex(np.ascontiguousarray(z.T), np.ascontiguousarray(y), q, beta)


def _vertex(z: Array, y: Array, q: float, start: Array | None = None) -> tuple[Array, bool]:
    beta, unique = _simplex(z, y, q, start)
    return (beta, True) if unique else _beside_interior(z, y, q, start)


def _beside_interior(z: Array, y: Array, q: float, start: Array | None) -> tuple[Array, bool]:
    """The plane through the independent rows that are nearest the interior solution."""
    beta, optimal = interior_point(Dense(z), y, q, 1e-9, start)
    residuals = y - z @ beta
    lengths = np.sqrt(np.einsum("ij,ij->i", z, z))
    order = np.argsort(np.abs(residuals) / lengths)
    basis = np.empty((0, z.shape[1]))
    chosen = []
    for start_at in range(0, len(order), step := 4 * z.shape[1]):
        rows = order[start_at : start_at + step]
        rest = z[rows] / lengths[rows, None]
        rest -= rest @ basis.T @ basis
        while (new := np.einsum("ij,ij->i", rest, rest) > 1e-14).any():
            k = int(np.argmax(new))
            axis = rest[k] - rest[k] @ basis.T @ basis
            axis /= np.linalg.norm(axis)
            basis = np.vstack([basis, axis])
            rest -= np.outer(rest @ axis, axis)
            chosen.append(rows[k])
        if len(chosen) == z.shape[1]:
            move = np.linalg.solve(z[chosen], residuals[chosen])
            after = residuals - z @ move
            # Row by row, so that a huge residual on one side throughout adds no rounding.
            crossed = (after < 0) != (residuals < 0)
            change = (q - (after < 0)) @ (-z @ move) - np.abs(residuals) @ crossed
            noise = 1e-12 * np.median(np.abs(residuals)) + 1e-14 * np.abs(z @ beta).sum()
            return beta + move * (change <= noise), optimal
    return beta, optimal


def interior_point(
    z: Dense, y: Array, q: Array | float, tolerance: float, start: Array | None = None
) -> tuple[Array, bool]:
    """Mehrotra's (1992) predictor and corrector, on the dual: a with zᵀ(a − 1 + q) = Qβ and
    0 ≤ a ≤ 1. The gap is brought under `tolerance` typical residuals. Each row may have its own q.
    """
    beta = z.solver(np.ones(len(y)))(z.transposed(y)) if start is None else start.copy()
    residuals = y - z.times(beta)
    rounding = 1e-14 * np.median(np.abs(y)) + 1e-300
    slack = np.where((q > 0) & (q < 1), q, 0.5) * np.ones(len(y))
    a = 1 - slack
    cushion = np.median(np.abs(residuals)) + 1e-3 * np.abs(residuals).mean() + rounding
    above = np.maximum(residuals, 0) + cushion
    below = np.maximum(-residuals, 0) + cushion
    least = np.inf
    best = beta
    for _ in range(_MOST_STEPS):
        gap = a @ below + slack @ above
        if not np.isfinite(gap):  # among many ties, rounding can undo the last steps
            break
        if gap < least:
            least = gap
            best = beta
        if gap < tolerance * cushion + rounding * len(y) ** 0.5:
            cushion = np.median(np.abs(above - below))  # it shrinks as outliers lose their pull
            if gap < 2 * tolerance * cushion + rounding * len(y) ** 0.5:
                return beta, True
        per_a = 1 / a
        per_slack = 1 / slack
        down = below * per_a
        up = above * per_slack
        weights = 1 / (down + up)
        solve = z.solver(weights)
        infeasible = z.transposed(a - (1 - q)) - z.penalty_gradient(beta)
        lower_aim = upper_aim = np.float64(0.0)
        for corrected in (False, True):
            target = above - below + lower_aim - upper_aim
            move = solve(z.transposed(weights * target) + infeasible)
            da = weights * (target - z.times(move))
            d_below = lower_aim - below - down * da
            d_above = upper_aim - above + up * da
            primal = 0.9995 / max(-(da * per_a).min(), (da * per_slack).max(), 0.9995)
            dual = 0.9995 / max(-(d_below / below).min(), -(d_above / above).min(), 0.9995)
            if z.quadratic is not None:  # which ties the two together
                primal = dual = min(primal, dual)
            if not corrected:
                ahead = (a + primal * da) @ (below + dual * d_below)
                ahead += (slack - primal * da) @ (above + dual * d_above)
                centre = gap * (ahead / gap) ** 3 / (2 * len(y))
                lower_aim = (centre - da * d_below) * per_a
                upper_aim = (centre + da * d_above) * per_slack
        a = a + primal * da
        slack = slack - primal * da
        beta = beta + dual * move
        above = above + dual * d_above
        below = below + dual * d_below
    return best, bool(least < 1e-9 * np.abs(residuals).sum())
