"""All the steps of a small, plain fit in one call, since separate calls would outlast them."""

import numpy as np

from lineal.kernels.arithmetic import assign, dot
from lineal.kernels.cholesky import inverse_factor
from lineal.kernels.machine.signatures import Matrix, Out, Parts
from lineal.kernels.normal_equations import coefficients, estimates, sensitivities, worst_error
from lineal.kernels.parts import parts_kernel
from lineal.kernels.shifts import SMALL_ROWS, choose_shifts, run_growth
from lineal.kernels.tiles import moments

# The rows of the output below the Gram matrix.
LOW, HIGH, SHIFT, GROWTH, THETA, COEF, SE = range(-7, 0)


@parts_kernel
def small_fit(parts: Parts, out: Out[Matrix], root: Out[Matrix]) -> tuple[float, ...]:
    """The last column is the response. Returns the residual, total and explained sums of squares;
    the least and the sum of the columns' squares; inflation and remoteness; what cancels; and the
    worst error in roundoffs. They are all zero if the Gram matrix is singular."""
    n = parts[0, 1]
    size = len(root)
    count = size + 1
    shift = out[SHIFT]
    choose_shifts(parts, False, shift, out[GROWTH])
    none = shift[:0]
    gram = out[:count]
    moments(parts, shift, none, gram, out[LOW:SHIFT])
    if not inverse_factor(gram, root):
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    noise = np.empty(count)
    least = np.inf
    squares = 0.0
    for j in range(count):
        noise[j] = gram[j, j] * (run_growth(n) if n <= SMALL_ROWS else out[GROWTH, j])
        least = min(least, gram[j, j])
        squares += gram[j, j]
    inverse = np.empty((size, size))
    for i in range(size):
        for j in range(i + 1):
            inverse[i, j] = inverse[j, i] = dot(root[i], root[j])
    low = np.empty((count, 0))
    sensitivity = np.empty((2, size))
    offsets = shift[:size]
    inflation, remoteness = sensitivities(root, low, offsets, noise, inverse, sensitivity)
    theta = out[THETA, :size]
    rss, tss, explained = coefficients(gram, low, root, low, size, none, False, theta, none)
    estimated = np.empty((3, size))
    mse = rss / (n - size)
    scale = estimates(theta, none, offsets, shift[size], mse, noise, size, sensitivity, estimated)
    assign(out[COEF, :size], estimated[0])
    assign(out[SE, :size], estimated[1])
    return rss, tss, explained, least, squares, inflation, remoteness, scale, worst_error(estimated)
