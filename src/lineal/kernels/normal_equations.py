"""The solution of the normal equations from the root of their inverse, and its rounding errors.

Each function takes either precision. Entry (i, j) of the moments is taken to be off by roundoff ×
√(noiseᵢ × noiseⱼ), each independently, and these errors are carried through to first order.
"""

from math import sqrt

import numpy as np

from lineal.kernels.arithmetic import (
    Words,
    add,
    add_exact_multiple,
    assign,
    at,
    dot,
    exact_dot,
    multiply,
    put,
    row,
    span,
    subtract,
)
from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import Matrix, Out, Vector


@kernel
def sensitivities(
    high: Matrix,
    low: Matrix,
    offsets: Vector,
    noise: Vector,
    inverse: Out[Matrix],
    out: Out[Matrix],
) -> tuple[float, float]:
    """From the root, the coefficients' variances, and below them their exposure to noise.

    `inverse` comes as root·rootᵀ. Row j then takes an error in Xᵀy to the error in reported
    coefficient j, and each entry is left squared. Returns about κ, and the variances' product with
    the squared offsets.
    """
    root = (high, low)
    size = len(offsets)
    top = (np.empty(size), np.empty(low.shape[1]))  # the intercept's row, in the data's units
    assign(top[0], high[0])
    assign(top[1], low[0])
    for j in range(size):
        add_exact_multiple(top, (-offsets[j], 0.0), row(root, j))
    inflation = remoteness = 0.0
    for j in range(size):
        inverse[0, j] = dot(high[j], top[0])
    for j in range(size):
        own = inverse[j]
        variance = own[j] if j else dot(top[0], top[0])
        for k in range(size):
            own[k] *= own[k]
        out[0, j] = variance
        out[1, j] = dot(own, noise)
        inflation += variance * noise[j] if j else 0.0
        remoteness += variance * offsets[j] * offsets[j]
    return inflation, remoteness


@kernel
def coefficients(
    gram_high: Matrix,
    gram_low: Matrix,
    root_high: Matrix,
    root_low: Matrix,
    column: int,
    penalty: Vector,
    refine: bool,
    theta_high: Out[Vector],
    theta_low: Out[Vector],
) -> tuple[float, float, float]:
    """The slopes θ of the response in this column, and its residual, total and explained sums of
    squares. `penalty` is empty if there is none."""
    gram = (gram_high, gram_low)
    root = (root_high, root_low)
    theta = (theta_high, theta_low)
    size = len(root_high)
    xty = row(gram, column)
    effects = _whitened(xty, root)  # the response's coordinates on the whitened columns
    for j in range(size):
        put(theta, j, exact_dot(row(root, j), effects))
    if refine:  # the root is an explicit inverse, which costs digits that one more step restores
        gradient = (np.empty(size), np.empty(len(theta_low)))
        for j in range(size):
            held = multiply(at(theta, j), (penalty[j] if len(penalty) else 0.0, 0.0))
            put(gradient, j, subtract(subtract(at(xty, j), exact_dot(theta, row(gram, j))), held))
        step = _whitened(gradient, root)
        add_exact_multiple(effects, (0.5, 0.0), step)  # so that their squares sum to θ·Xᵀy
        for j in range(size):
            put(theta, j, add(at(theta, j), exact_dot(row(root, j), step)))
    of_slopes = span(effects, 1, size)
    explained = exact_dot(of_slopes, of_slopes)
    total = subtract(at(xty, column), multiply(at(effects, 0), at(effects, 0)))
    for j in range(len(penalty)):
        explained = add(
            explained, multiply(multiply(at(theta, j), (penalty[j], 0.0)), at(theta, j))
        )
    return subtract(total, explained)[0], total[0], explained[0]


def _whitened(vector: Words, root: Words) -> Words:
    out = (np.zeros(len(root[0])), np.zeros(root[1].shape[1]))
    for j in range(len(root[0])):
        add_exact_multiple(out, at(vector, j), row(root, j))
    return out


@kernel
def estimates(
    theta_high: Vector,
    theta_low: Vector,
    offsets: Vector,
    level: float,
    mse: float,
    noise: Vector,
    column: int,
    sensitivity: Matrix,
    out: Out[Matrix],
) -> float:
    """Rows of the coefficients, their standard errors, and their squared rounding errors in units
    of roundoff. Returns the size of what cancels."""
    theta = (theta_high, theta_low)
    scale = noise[column]
    offset = level * level
    for j in range(len(offsets)):
        square = theta_high[j] * theta_high[j]
        scale += square * noise[j]
        offset += square * (offsets[j] * offsets[j])
    for j in range(len(offsets)):
        out[0, j] = theta_high[j]
        out[1, j] = sqrt(sensitivity[0, j] * mse)
        out[2, j] = sensitivity[1, j] * scale
    shifted = exact_dot(theta, (offsets, offsets[:0]))
    out[0, 0] = add(at(theta, 0), subtract((level, 0.0), shifted))[0]
    out[2, 0] += 4 * offset
    return scale


@kernel
def worst_error(estimated: Matrix) -> float:
    """Of such rows: the largest error over its coefficient, or its standard error if greater."""
    worst = 0.0
    for j in range(estimated.shape[1]):
        size = abs(estimated[0, j])
        size = estimated[1, j] if estimated[1, j] > size else size
        share = estimated[2, j] / (size * size)
        worst = share if share > worst else worst  # which passes over NaN
    return sqrt(worst)
