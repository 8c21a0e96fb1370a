"""Regression on a few combinations of the columns, from their cross-products.

Each method finds axes whose scores are uncorrelated and have a variance of 1, so that the fit on
the first k of them is a running sum.
"""

from collections.abc import Callable

import numpy as np

from lineal.numerics.double_double import Array
from lineal.solvers.problem import Problem
from lineal.solvers.solution import Solution, digits_of

Method = Callable[[Array, Array, int], tuple[Array, Array]]
_NEGLIGIBLE = 1e-13  # a component's share of the variance that is only rounding


def principal(gram: Array, products: Array, most: int) -> tuple[Array, Array]:
    """The axes along which the columns vary most, and how each magnifies rounding."""
    variances, axes = np.linalg.eigh(gram)
    variances = variances[::-1]
    count = min(most, np.count_nonzero(variances > _NEGLIGIBLE * variances.sum()))
    gaps = -np.diff(variances, append=0.0)[:count]
    scaled = axes[:, ::-1][:, :count] / np.sqrt(variances[:count])
    return scaled, variances[:1] / np.maximum(gaps, 1e-300)


def partial(gram: Array, products: Array, most: int) -> tuple[Array, Array]:
    """Each axis follows the columns' covariance with what is left of the response. This is Wold's
    NIPALS, on moments as Dayal and MacGregor (1997) put it."""
    axes = np.zeros((len(gram), most))
    loadings = np.zeros(axes.shape)
    magnified = []
    left = products.copy()
    for k in range(most):
        if not (length := np.linalg.norm(left)) > _NEGLIGIBLE * np.linalg.norm(products):
            break
        axis = left / length
        for _ in range(2):  # twice is enough to keep the scores uncorrelated
            axis -= axes @ (axis @ loadings)
        loading = gram @ axis
        if not (variance := axis @ loading) > _NEGLIGIBLE * gram.trace() * (axis @ axis):
            break
        axes[:, k] = axis / np.sqrt(variance)
        loadings[:, k] = loading / np.sqrt(variance)
        left -= loadings[:, k] * (axes[:, k] @ left)
        magnified.append(gram.trace() * (axis @ axis) / variance)
    return axes[:, : len(magnified)], np.maximum.accumulate(magnified)


def component_path(problem: Problem, method: Method, most: int) -> tuple[Array, Array]:
    """`beta` on 0 to `most` components, and how each that there is magnifies rounding. Past the
    rank of the columns, the fit stays as it is."""
    scales = problem.shape[1] ** -0.5  # which undo the standardising, if it is not wanted
    scales /= scales.max(initial=1e-300, where=~problem.constant)
    scales[problem.constant] = 0.0
    gram = problem.gram(np.arange(problem.size)) * scales * scales[:, None]
    products = problem.gradient(np.zeros(problem.size))[0] * scales
    axes, magnified = method(gram, products, most)
    steps = np.zeros((most + 1, problem.size))
    steps[1 : 1 + len(magnified)] = (axes * (products @ axes)).T
    return steps.cumsum(0) * scales, magnified


def on_components(problem: Problem, method: Method, count: int) -> Solution:
    path, magnified = component_path(problem, method, min(count, problem.size))
    error = 2.0**-48 * problem.size * magnified[-1] if len(magnified) else 0.0
    mse = problem.gradient(path[-1])[1]
    return problem.solution_at(path[-1], mse, len(magnified), digits_of(error))
