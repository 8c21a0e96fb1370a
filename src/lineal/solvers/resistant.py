"""The search for a plane that half the rows lie near: the start of an S-estimate.

The S-estimate minimises the M-scale of the residuals. The search is Salibián-Barrera and Yohai's
fast-S (2006), with Koller and Stahel's nonsingular subsamples (2017), and treats all the candidates
at once. The columns should be roughly orthonormal.
"""

import numpy as np

from lineal.kernels.reweighting import Method, descend
from lineal.numerics.double_double import Array
from lineal.solvers.losses import MAD_TO_SIGMA, RESISTANT, m_scale

_UNPENALISED = np.empty((4, 0))
_SCREENING_ROWS = 200
_ROUNDS = ((40, 2), (8, 10), (3, 30))  # candidates kept, and the steps that each then takes


def resistant_fit(z: Array, y: Array, rng: np.random.Generator, df_resid: float) -> Array:
    size, width = z.shape
    clean = 0.7**width  # the chance that a subsample avoids 30% of bad rows
    fewest = 500 if width < 30 else 200 if width < 100 else 50
    count = int(np.clip(min(7 / clean, 1.2e7 / width**3), fewest, 2000))
    planes = _through_rows(z, y, rng, count)
    some = rng.permutation(size)[: _SCREENING_ROWS + 2 * width]
    residuals = np.abs(y[some] - planes @ z[some].T)
    middle = min((len(some) + (width if len(some) == size else 0)) // 2, len(some) - 1)
    planes = planes[np.argsort(np.partition(residuals, middle)[:, middle])]
    planes = np.vstack([_central(z, y), planes])
    for kept, steps in _ROUNDS:
        best = planes[: kept if width < 100 else kept // 4 + 1]
        planes, scales = _refined(z, y, best, steps, df_resid)
        planes = planes[np.argsort(scales)]
    return planes[0]


def _through_rows(z: Array, y: Array, rng: np.random.Generator, count: int) -> Array:
    """Planes through random rows, each row independent of those before it."""
    size, width = z.shape
    planes = np.zeros((count, width))
    negligible = 1e-9 * np.abs(z).max(1)
    free = np.tile(np.eye(width), (count, 1, 1))  # directions that move no chosen row
    for _ in range(width):
        direction = free[:, 0] / np.abs(free[:, 0]).max(1)[:, None]
        free = free[:, 1:]
        chosen = rng.integers(size, size=count)
        pivots = np.einsum("ij,ij->i", z[chosen], direction)
        if len(stuck := np.flatnonzero(np.abs(pivots) <= negligible[chosen])):
            usable = np.abs(direction[stuck] @ z.T) > negligible
            draws = rng.random(len(stuck)) * usable.sum(1)
            chosen[stuck] = (usable.cumsum(1, dtype=np.int32) > draws[:, None]).argmax(1)
            pivots = np.einsum("ij,ij->i", z[chosen], direction)
        rows = z[chosen]
        direction /= np.where(np.abs(pivots) > negligible[chosen], pivots, np.inf)[:, None]
        planes += direction * (y[chosen] - np.einsum("ij,ij->i", rows, planes))[:, None]
        free = free - (free @ rows[:, :, None]) * direction[:, None]
    return planes


def _central(z: Array, y: Array) -> Array:
    """Fits to the most central half of the rows. They serve where there are too many columns for
    any subsample to be clean."""
    joint = np.column_stack([z, y])
    joint -= np.median(joint, 0)
    spreads = np.quantile(np.abs(joint), 0.5, 0)
    varies = spreads > 1e-9 * np.abs(joint).mean(0)
    joint = joint[:, varies] / spreads[varies]
    planes = []
    for distance in (np.square(joint).sum(1), np.abs(y - np.median(y))):
        for _ in range(4):
            near = distance <= np.median(distance)
            planes.append(np.linalg.lstsq(z[near].T @ z[near], y[near] @ z[near])[0])
            centred = joint - joint[near].mean(0)
            spread = centred[near].T @ centred[near] + 1e-6 * np.eye(joint.shape[1])
            distance = np.einsum("ij,ij->i", centred @ np.linalg.pinv(spread), centred)
    return np.array(planes)[[0, 3, 4, 7]]  # the first and last fit from each start


def _refined(z: Array, y: Array, planes: Array, steps: int, df: float) -> tuple[Array, Array]:
    """The planes after some steps of reweighted least squares, and their M-scales."""
    residuals = y - planes @ z.T
    floor = 1e-16 * np.median(np.abs(y)) + 1e-300
    typical = np.quantile(np.abs(residuals), 1 - df / len(y) / 2, 1)
    scales = np.maximum(typical / MAD_TO_SIGMA, floor)
    planes = planes.copy()
    gram = z.T @ z
    for k, plane in enumerate(planes):
        settings = (Method.S_ESTIMATE, RESISTANT.cutoff, scales[k], floor, df, 1e-4, steps)
        scales[k] = descend(z, residuals[k], gram, _UNPENALISED, *settings, plane)[0]
    residuals = y - planes @ z.T

    def sums(scales: Array) -> Array:
        return RESISTANT.loss_and_rate(residuals / np.maximum(scales, floor)[:, None])

    return planes, m_scale(sums, scales, df, 1e-3)
