"""The moments of one block of rows."""

from operator import add
from typing import Any

import numpy as np

from lineal.design.rows import Rows, stack, width
from lineal.kernels.columns import shifted
from lineal.kernels.tiles import moments
from lineal.moments.crosstab import CrossTab
from lineal.moments.moments import Moments, Scaling
from lineal.numerics.double_double import (
    Array,
    DoubleDouble,
    Real,
    extend,
    optional,
    rounded,
    words,
)
from lineal.passes.threads import merge_pairwise
from lineal.tables.devices import OnDevice
lazy from lineal.kernels.exact_tiles import exact_moments

_CACHE_CELLS = 1 << 16
_DEVICE_RUN = 2048


def block_moments(rows: Rows, scaling: Scaling) -> Moments:
    """The precision is extended if the scaling has units."""
    parts = rows.dense + rows.responses
    weights = rows.weights
    size = rows.block.size
    count = len(scaling.shift)
    cells = None
    gram: Real
    if not size:
        zeros = np.zeros((count, count))
        gram = zeros if scaling.unit is None else DoubleDouble(zeros)
        low = np.full(count, np.inf)
        high = -low
    elif scaling.unit is None and hasattr(parts[0], "toarray"):
        gram, low, high = _sparse(parts[0], rows, scaling.shift)
    elif type(parts[0]) is OnDevice:
        gram, low, high = _on_device(parts, weights, scaling.shift)
    elif size > (step := _chunk_rows(rows, count)):
        return merge_pairwise((block_moments(chunk, scaling) for chunk in rows.chunks(step)), add)
    else:
        gram, (low, high) = _dense(parts, weights, scaling)
        cells = _cells(rows, scaling) if rows.slots else None
    return Moments(
        gram=gram,
        n=rows.block.n,
        low=low,
        high=high,
        scaling=scaling,
        responses=width(rows.responses),
        log_weight=rows.log_weight,
        cells=cells,
    )


def _chunk_rows(rows: Rows, count: int) -> int:
    """Where columns are written out: few enough to stay in cache, and enough to outweigh the cost
    of a merge."""
    if rows.slots:
        return max(1 << 15, 16 * sum(len(slot.keys) for slot in rows.slots))
    sparse = rows.dense and hasattr(rows.dense[0], "toarray")
    return max(2048, _CACHE_CELLS // count) if sparse else rows.size


def _dense(parts: list[Real], weights: Array | None, scaling: Scaling) -> tuple[Real, Array]:
    """The Gram matrix and the ranges."""
    count = len(scaling.shift)
    ranges = np.empty((2, count))
    highs = [part.toarray() if hasattr(part, "toarray") else rounded(part) for part in parts]
    if scaling.unit is None:
        gram = np.empty((count, count))
        moments(highs, scaling.shift, optional(weights), gram, ranges)
        return gram, ranges
    lows = [extend(part).lo for part in parts] if DoubleDouble in map(type, parts) else []
    roots = np.empty((2, 0)) if weights is None else np.array(words(DoubleDouble(weights).sqrt()))
    exact = np.empty((2, count, count))
    exact_moments(highs + lows, scaling.shift, scaling.unit, roots, exact, ranges)
    return DoubleDouble(*exact), ranges


def _cells(rows: Rows, scaling: Scaling) -> CrossTab:
    parts = rows.dense + rows.responses
    weights = rows.weights
    values = np.empty((len(scaling.shift), rows.size))
    columns: Real = values
    root: Real | None
    if scaling.unit is None:
        shifted(list(map(rounded, parts)), 0, scaling.shift, values)
        root = None if weights is None else np.sqrt(weights)
    else:
        exact = stack(parts, DoubleDouble(values)) - scaling.shift[:, None]
        columns = exact.scaled(scaling.unit[:, None])
        root = None if weights is None else DoubleDouble(weights).sqrt()
    return CrossTab.of(rows.slots, columns if root is None else columns * root, root)


def _on_device(parts: list[Any], weights: Array | None, shift: Array) -> tuple[Array, ...]:
    """The Gram matrix and ranges, formed on the arrays' own device, in runs short enough for its
    sums to stay accurate. Only the results come back."""
    xp = parts[0].xp
    put = parts[0].put
    size = len(parts[0])
    ones = xp.ones((size, 1), dtype=xp.float64, device=parts[0].device)
    matrices = (xp.reshape(xp.astype(put(p), xp.float64, copy=False), (size, -1)) for p in parts)
    columns = xp.concat([ones, *matrices], axis=1)
    low = xp.min(columns, axis=0)
    high = xp.max(columns, axis=0)
    columns -= put(shift)
    if weights is not None:
        columns *= put(np.sqrt(weights)[:, None])
    whole = size - size % _DEVICE_RUN
    gram: Any = 0.0
    if whole:
        runs = xp.reshape(columns[:whole, :], (-1, _DEVICE_RUN, columns.shape[1]))
        gram = xp.sum(runs.mT @ runs, axis=0)
    if whole < size:
        gram = gram + columns[whole:, :].T @ columns[whole:, :]
    return tuple(np.array(OnDevice(each)) for each in (gram, low, high))


def _sparse(x: Any, rows: Rows, shift: Array) -> tuple[Array, Array, Array]:
    """The Gram matrix and ranges. A sparse X is not shifted, since that would fill it in."""
    x = x.tocsr().astype(np.float64)
    inner = slice(1, x.shape[1] + 1)
    outer = np.r_[0, inner.stop : len(shift)]  # the ones and the responses
    columns = stack(rows.responses, np.empty((len(outer), rows.size)))
    low = columns.min(1)
    high = columns.max(1)
    columns -= shift[outer, None]
    low = np.insert(low, 1, x.min(axis=0).toarray().ravel())
    high = np.insert(high, 1, x.max(axis=0).toarray().ravel())
    if rows.weights is not None:
        root = np.sqrt(rows.weights)
        columns *= root
        x = x.multiply(root[:, None]).tocsr()
    gram = np.empty((len(shift), len(shift)))
    gram[inner, inner] = (x.T @ x).toarray()
    gram[inner, outer] = x.T @ columns.T
    gram[outer, inner] = gram[inner, outer].T
    gram[np.ix_(outer, outer)] = columns @ columns.T
    return gram, low, high
