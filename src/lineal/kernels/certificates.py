"""How near a penalised solution is to the minimum, and how many of its digits are right."""

import numpy as np

from lineal.kernels.arithmetic import dot
from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import Matrix, StridedVector, Vector


@kernel
def duality_gap(
    beta: StridedVector,
    gradient: StridedVector,
    shape: Matrix,
    mse: float,
    lasso: float,
    ridge: float,
) -> float:
    """Twice the gap, from the residuals shrunk until they are dual feasible. Unbounded free columns
    admit no shrinking, so their gradients count directly."""
    slack = 1e-13
    for j in range(len(beta)):
        slack += 1e-13 * abs(beta[j])
        mse += ridge * shape[1, j] * beta[j] * beta[j]
    share = 1.0
    for j in range(len(beta)):
        l1 = lasso * shape[0, j]
        smooth = gradient[j] - ridge * shape[1, j] * beta[j]
        unbounded = abs(shape[3 if smooth > 0 else 2, j]) == np.inf
        if unbounded and 0 < l1 < abs(smooth) - slack:
            share = min(share, l1 / (abs(smooth) - slack))
    total = 0.0
    for j in range(len(beta)):
        l1 = lasso * shape[0, j]
        smooth = (gradient[j] - ridge * shape[1, j] * beta[j]) * share
        best = shape[3 if smooth > 0 else 2, j]
        unbounded = abs(best) == np.inf
        if unbounded or abs(smooth) <= l1:
            best = min(max(0.0, shape[2, j]), shape[3, j])
        if unbounded and l1 == 0:
            total += abs(smooth) * (abs(beta[j]) + 1e-2)
        else:
            total += l1 * (abs(beta[j]) - abs(best)) + smooth * (best - beta[j])
    return mse * (1 - share) ** 2 + 2 * total


@kernel
def active_errors(
    inverse: Matrix, beta: Vector, penalty: Vector, noise: Vector, of_response: float, mse: float
) -> tuple[float, float]:
    """Of the active coefficients: their effective degrees of freedom, and the worst squared error
    in roundoffs, against each one's square or its variance. `mse` has been divided by n."""
    cancelled = of_response
    for j in range(len(beta)):
        cancelled += beta[j] * beta[j] * noise[j]
    exposure = np.empty(len(beta))
    df = float(len(beta))
    worst = 0.0
    for j in range(len(beta)):
        for k in range(len(beta)):
            exposure[k] = inverse[j, k] * (noise[k] + penalty[k])
        error = dot(exposure, inverse[j]) * cancelled
        worst = max(worst, error / max(beta[j] * beta[j], inverse[j, j] * mse))
        df -= penalty[j] * inverse[j, j]
    return df, worst
