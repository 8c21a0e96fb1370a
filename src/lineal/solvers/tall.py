"""The objective of `problem.py` from complete moments, and so from any number of rows."""

import numpy as np

from lineal.kernels.active_set import follow
from lineal.moments.moments import Moments
from lineal.numerics.double_double import Array, rounded
from lineal.solvers.problem import Constraints, Problem
from lineal.solvers.whitening import whiten


def path_from_gram(
    gram: Array, xty: Array, shape: Array, lassos: Array, ridges: Array, start: Array
) -> Array:
    path = np.empty((len(lassos), len(start)))
    follow(gram, xty, np.zeros(len(start)), shape, lassos, ridges, start, path)
    return path


class Tall(Problem):
    def __init__(self, moments: Moments, response: int, constraints: Constraints) -> None:
        super().__init__(moments, response, constraints)
        gram = moments.gram
        if constraints.intercept:
            gram = gram - gram[0][:, None] * (gram[0] / gram[0, 0])[None]
        gram = gram[1:, 1:] if moments.responses == 1 else gram[self.used][:, self.used]
        scale = self.varies / (self.spreads * np.sqrt(moments.weight))
        self.products = gram * scale[:, None] * scale[None]  # in the moments' precision
        products = rounded(self.products)
        self.xtx = products[:-1, :-1].copy()
        self.xty = products[-1, :-1].copy()
        self.null_mse = float(products[-1, -1])

    def gram(self, columns: Array) -> Array:
        return self.xtx.take(columns, 0).take(columns, 1)

    def gradient(self, beta: Array) -> tuple[Array, float]:
        weights = np.concatenate([-beta, [1.0]])
        products = self.products.dot(weights)
        return rounded(products)[:-1], max(float(rounded(products.dot(weights))), 0.0)

    def solve(self, lassos: Array, ridges: Array) -> Array:
        if not self.size:
            return np.empty((len(lassos), 0))
        if self.is_smooth(lassos) and len(ridges) > 1 and ridges.all():
            return self._ridges(ridges)
        path = path_from_gram(self.xtx, self.xty, self.shape, lassos, ridges, self.start)
        for k, beta in enumerate(path if self.moments.extended else ()):
            at = slice(k, k + 1)
            for _ in range(3):  # refine it against the exact gradient
                exact = self.gradient(beta)[0]
                start = beta.copy()
                follow(
                    self.xtx,
                    exact,
                    beta.copy(),
                    self.shape,
                    lassos[at],
                    ridges[at],
                    start,
                    path[at],
                )
        return path

    def _ridges(self, ridges: Array) -> Array:
        """The ridge path, in a basis that makes the Gram matrix and the penalty both diagonal."""
        middle = np.sqrt(ridges.min() * ridges.max())
        penalty = middle * self.shape[1]
        jitter = 1e-15
        while (root := whiten(self.xtx + np.diag(penalty + jitter))) is None:
            jitter *= 100  # unpenalised columns may be collinear
        shares, rotation = np.linalg.eigh(root.T @ (root * penalty[:, None]))
        shares = np.clip(shares, 0, 1)
        basis = root @ rotation
        return (self.xty @ basis / (1 - shares + np.outer(ridges / middle, shares))) @ basis.T
