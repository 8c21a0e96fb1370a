"""The extrapolation of a fixed-point iteration (Anderson, 1965)."""

import numpy as np

from lineal.kernels.arithmetic import add_multiple, assign, dot
from lineal.kernels.cholesky import inverse_factor
from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import Matrix, Out, Vector

_JITTER = 1e-12


@kernel
def anderson(images: Matrix, steps: Matrix, duals: Matrix, last: int, out: Out[Vector]) -> None:
    """The affine combination of the images whose step would be the shortest. A step's squared
    length is its product with its dual. Row `last` is the latest."""
    count = len(images)
    changes = np.empty((2, count, steps.shape[1]))
    for i in range(count):
        for j in range(steps.shape[1]):
            changes[0, i, j] = steps[i, j] - steps[last, j]
            changes[1, i, j] = duals[i, j] - duals[last, j]
    products = np.empty((count, count))
    targets = np.empty(count)
    for i in range(count):
        targets[i] = -dot(changes[0, i], duals[last])
        for k in range(count):
            products[i, k] = dot(changes[0, i], changes[1, k])
        products[i, i] = products[i, i] * (1 + _JITTER) if products[i, i] > 0 else 1.0
    assign(out, images[last])
    root = np.empty((count, count))
    if inverse_factor(products, root):
        whitened = np.zeros(count)
        for i in range(count):
            add_multiple(whitened, targets[i], root[i])
        for i in range(count):
            share = dot(root[i], whitened)
            for j in range(len(out)):
                out[j] += share * (images[i, j] - images[last, j])
