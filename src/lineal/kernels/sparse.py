"""Coordinate descent on sparse columns."""

from math import copysign

import numpy as np

from lineal.kernels.arithmetic import dot
from lineal.kernels.machine.dispatch import kernel, reordered
from lineal.kernels.machine.signatures import Array, Indexes, Matrix, Out, ShortIndexes, Vector

_NEAR = 0.9  # of its penalty: a gradient that may soon free a coefficient


@kernel
def sweep_columns(
    starts: Indexes,
    indices: ShortIndexes,
    data: Vector,
    means: Vector,
    ones: Vector,
    shape: Matrix,
    sweeps: int,
    tolerance: float,
    streak: int,
    betas: Out[Matrix],
    residuals: Out[Matrix],
) -> tuple[float, int]:
    """Sweep all the columns, and then only those that may move. `betas` and `residuals` hold the
    latest iterate and the one before. Momentum grows with the `streak` of sweeps that have lowered
    the objective. Returns the first sweep's largest move, and the streak."""
    columns: Array = np.empty(len(means), np.int64)
    for j in range(len(means)):
        columns[j] = j
    first = before = np.inf
    beta = betas[0]
    own = residuals[0]
    for sweep in range(sweeps):
        momentum = streak / (streak + 3)
        for j in columns:
            latest = beta[j]
            beta[j] = latest + momentum * (latest - betas[1, j])
            betas[1, j] = latest
        _push(own, residuals[1], momentum)
        level = dot(ones, own)
        moved = 0.0
        penalty = 0.0
        mean = 0.0
        kept = 0
        for j in columns:
            rows = indices[starts[j] : starts[j + 1]]
            values = data[starts[j] : starts[j + 1]]
            free = beta[j] + _product(rows, values, own) - means[j] * level
            new = copysign(max(abs(free) - shape[0, j], 0.0), free) / (1 + shape[1, j])
            new = min(max(new, shape[2, j]), shape[3, j]) + 0.0
            change = new - beta[j]
            if change != 0:
                for k in range(len(rows)):
                    own[rows[k]] -= change * values[k]
                level -= change * means[j]
                moved = max(moved, abs(change))
                beta[j] = new
            penalty += shape[0, j] * abs(new) + shape[1, j] * new * new / 2
            mean += means[j] * new
            columns[kept] = j
            kept += sweep > 0 or new != 0 or betas[1, j] != 0 or abs(free) > _NEAR * shape[0, j]
        columns = columns[:kept]
        first = first if sweep else moved
        objective = (dot(own, own) - mean * mean) / 2 + penalty
        streak = 0 if objective > before * (1 + 1e-15) else streak + 1
        before = objective
        if moved < tolerance:
            break
    return first, streak


def _push(latest: Array, previous: Array, momentum: float) -> None:
    for t in range(len(latest)):
        value = latest[t]
        latest[t] = value + momentum * (value - previous[t])
        previous[t] = value


@reordered
def _product(rows: Array, values: Array, residuals: Array) -> float:
    total = 0.0
    for k in range(len(rows)):
        total += values[k] * residuals[rows[k]]
    return total
