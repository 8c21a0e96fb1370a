"""The objective of `problem.py` by cyclic coordinate descent (Friedman, Hastie and Tibshirani,
2010), with Nesterov's momentum between sweeps, restarted when the objective rises (O'Donoghue and
Candès, 2015). Momentum matters where the active columns are nearly as many as the rows.

It serves sparse working sets too large for a Gram matrix.
"""

from typing import Any

import numpy as np

from lineal.kernels.sparse import sweep_columns
from lineal.numerics.double_double import Array

_SWEEPS = 25  # after which all the columns are looked at again
_SETTLED = 1e-10  # the largest move of a sweep, in standard units


def descend(
    rows: Any, means: Array, ones: Array, target: Array, shapes: Array, beta: Array, sweeps: int
) -> tuple[Array, bool]:
    """The solution for each of `shapes`, and whether all of them settled within `sweeps`.

    Column j is `rows[j] − means[j]·ones`, and must have length 1.
    """
    csr = (rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data)
    path = np.empty((len(shapes), len(beta)))
    betas = np.array([beta, beta])
    settled = True
    for k, shape in enumerate(shapes):
        streak = 0
        for _ in range(sweeps // _SWEEPS):
            residuals = np.ascontiguousarray(target - betas @ rows)  # afresh, against drift
            moved, streak = sweep_columns(
                *csr, means, ones, shape, _SWEEPS, _SETTLED, streak, betas, residuals
            )
            if moved < _SETTLED:
                break
        else:
            settled = False
        path[k] = betas[0]
    return path, settled
