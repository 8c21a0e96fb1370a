"""The extrapolation of a fixed-point iteration (Anderson, 1965)."""

import numpy as np

from lineal.kernels.acceleration import anderson
from lineal.numerics.double_double import Array


def extrapolate(images: Array, steps: Array) -> Array:
    """The affine combination of the images, one to a row, whose step would be the shortest."""
    leap = np.empty(images.shape[1])
    steps = np.ascontiguousarray(steps)
    anderson(np.ascontiguousarray(images), steps, steps, len(steps) - 1, leap)
    return leap
