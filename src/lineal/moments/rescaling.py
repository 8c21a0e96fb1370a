"""Moments in another scaling, so that those of different passes can be added."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lineal.moments.moments import Moments, Scaling
from lineal.numerics.double_double import DoubleDouble, Real, extend, power_of_two_above


def common_scaling(parts: Sequence[Moments], centred: bool) -> Scaling:
    """The columns of a factor's levels, which have no range, are left as they are."""
    low = np.min([part.low for part in parts], 0)
    high = np.max([part.high for part in parts], 0)
    weights = np.array([part.weight for part in parts])
    means = weights / weights.sum() @ [part.means for part in parts]
    shift = np.clip(means, low, high) * centred * np.isfinite(low)
    shift[0] = 0.0
    unit = 1 / power_of_two_above(np.maximum(high - shift, shift - low))
    unit[0] = 1.0
    return Scaling(shift, unit, 1.0, parts[0].scaling.derived)


def rescaled(moments: Moments, scaling: Scaling) -> Moments:
    """In extended precision, so that moving the origin costs nothing."""
    assert scaling.unit is not None
    ratio = scaling.unit / moments.unit
    offsets = (DoubleDouble(moments.scaling.shift) - scaling.shift).scaled(scaling.unit)

    def moved(products: Real) -> DoubleDouble:
        columns = extend(products).scaled(ratio)
        return columns + columns[:, :1] * offsets[None]

    cells = moments.cells
    if cells is not None:
        cells = replace(cells, sums=moved(cells.sums), products=extend(cells.products))
    return replace(
        moments, gram=moved(moved(moments.gram).T).T.copy(), scaling=scaling, cells=cells
    )
