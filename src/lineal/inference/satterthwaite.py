"""Degrees of freedom for CR2 errors: those of the Wishart distribution that has the same total
variance as the estimate (Pustejovsky and Tipton, 2018). For one restriction they are
Satterthwaite's, as Bell and McCaffrey (2002) proposed."""

import numpy as np

from lineal.numerics.double_double import Array
from lineal.results.records import Overlaps


@np.errstate(all="ignore")
def wishart_df(overlaps: Overlaps, axes: Array) -> Array:
    """`axes` is tests × restrictions × whitened coordinates."""
    count = axes.shape[1]
    axes = np.nan_to_num(axes / np.abs(axes).max(2, keepdims=True))[:, None]
    own = axes @ overlaps.own @ axes.mT
    shared = overlaps.shared @ axes.mT
    signs = overlaps.signs[:, None]
    values, vectors = np.linalg.eigh((own + shared.mT @ (signs * shared)).sum(1))
    standard = (vectors / np.sqrt(values[:, None]))[:, None]
    shared = shared @ standard
    alone = shared.mT @ (signs * shared)
    variance = _spread(standard.mT @ own @ standard + alone) - _spread(alone)
    # The sum over pairs of clusters, reordered so that its cost grows only as their number.
    for k in range(count):
        products = shared.transpose(0, 3, 2, 1) @ shared[:, None, :, :, k]
        variance += (signs * signs.T * products * (products + products.mT)).sum((1, 2, 3))
    return np.where(values[:, 0] > 1e-12 * values[:, -1], count * (count + 1) / variance, np.nan)


def _spread(matrices: Array) -> Array:
    traces = np.einsum("tgjj->tg", matrices)
    return (matrices * matrices.mT).sum((1, 2, 3)) + np.square(traces).sum(1)
