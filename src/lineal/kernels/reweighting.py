"""Reweighted least squares on rows that are written out, with columns that are about orthonormal
or else penalised. The gradient is exact at each step, so the Hessian need only be close."""

from enum import IntEnum
from math import sqrt

import numpy as np

from lineal.kernels.acceleration import anderson
from lineal.kernels.active_set import follow
from lineal.kernels.arithmetic import add_multiple, assign, dot
from lineal.kernels.cholesky import inverse_factor
from lineal.kernels.machine.dispatch import kernel, reordered
from lineal.kernels.machine.signatures import Array, Matrix, Out, Vector
from lineal.kernels.tiles import moments

MAD_TO_SIGMA = 0.6745
BREAKDOWN = 0.5
MEMORY = 6  # steps that an extrapolation draws on
STALLS = 3  # short steps that may fail to shrink before rounding is taken to be the cause
_SHORT = 0.01  # in scales: a step that leaves the Hessian much as it was
_SAFE = 0.1  # and one from which a leap is unlikely to reach another minimum


class Method(IntEnum):
    HUBER = 0  # with the residuals' median as the scale
    BISQUARE = 1  # with a fixed scale
    S_ESTIMATE = 2  # the bisquare, with its own M-scale


@kernel
def descend(
    z: Matrix,
    start: Vector,
    gram: Matrix,
    shape: Matrix,
    method: int,
    cutoff: float,
    scale: float,
    floor: float,
    df_resid: float,
    tolerance: float,
    most_steps: int,
    beta: Out[Vector],
) -> tuple[float, float]:
    """Move `beta`, whose residuals are `start`, until a step moves the fitted values by under
    `tolerance` scales. Returns the scale, which is not above `floor` if it has collapsed, and the
    last step's length. `gram` is zᵀz, and `shape` is that of `follow` or has no columns."""
    n, size = z.shape
    origin = beta.copy()
    residuals = start.copy()
    weights = np.empty(n)
    hessian = np.empty((size, size))
    gradient = np.empty(size)
    room = np.empty(z.shape)
    images = np.empty((MEMORY, size))
    steps = np.empty((MEMORY, size))
    duals = np.empty((MEMORY, size))
    length = before = np.inf
    known = stalls = 0
    for count in range(most_steps):
        scale = _scale(method, residuals, cutoff, scale, df_resid)
        if not scale > floor:
            return floor, np.inf
        _weigh(method, residuals, cutoff * scale, weights)
        if length > _SHORT or not known:
            _curvature(z, gram, weights, method == Method.HUBER.value, room, hessian)
            if not shape.shape[1] and not inverse_factor(hessian.copy(), hessian):
                return scale, np.inf
        for j in range(size):
            gradient[j] = 0.0
        for t in range(n):
            add_multiple(gradient, weights[t] * residuals[t], z[t])
        last = known % MEMORY
        _step(hessian, gradient, shape, beta, images[last : last + 1])
        for j in range(size):
            steps[last, j] = images[last, j] - beta[j]
        for j in range(size):
            duals[last, j] = dot(gram[j], steps[last])
        length = sqrt(abs(dot(steps[last], duals[last])) / n) / scale
        stalls += before <= length < 1e-6
        assign(beta, images[last])
        if length < tolerance or stalls > STALLS or count + 1 == most_steps:
            break
        known = known + 1 if length < before else 0
        before = length
        if known and (length < _SAFE or method == Method.HUBER.value):
            kept = min(known, MEMORY)
            anderson(images[:kept], steps[:kept], duals[:kept], last, beta)
            for j in range(shape.shape[1]):
                beta[j] = min(max(beta[j], shape[2, j]), shape[3, j])
        for j in range(size):
            gradient[j] = beta[j] - origin[j]
        for t in range(n):
            residuals[t] = start[t] - dot(z[t], gradient)
    return scale, length


def _scale(method: int, residuals: Array, cutoff: float, scale: float, df_resid: float) -> float:
    if method == Method.HUBER.value:
        return _median_size(residuals) / MAD_TO_SIGMA
    for _ in range(8 if method == Method.S_ESTIMATE.value else 0):
        scale *= sqrt(_bisquare_loss(residuals, cutoff * scale) / (BREAKDOWN * df_resid))
    return scale


@reordered
def _bisquare_loss(residuals: Array, cutoff: float) -> float:
    total = 0.0
    inverse = 1 / cutoff
    for t in range(len(residuals)):
        total += 1 - _room(residuals[t] * inverse) ** 3
    return total


def _room(u: float) -> float:
    return 1 - u * u if abs(u) < 1 else 0.0


def _weigh(method: int, residuals: Array, cutoff: float, weights: Array) -> None:
    for t in range(len(residuals)):
        u = abs(residuals[t]) / cutoff
        huber = 1 / u if u > 1 else 1.0
        weights[t] = huber if method == Method.HUBER.value else _room(u) ** 2


def _median_size(values: Array) -> float:
    """By Hoare's (1961) selection, with partitions that take no branches."""
    sizes = np.empty(len(values))
    for t in range(len(values)):
        sizes[t] = abs(values[t])
    middle = len(sizes) // 2
    start = 0
    stop = len(sizes)
    while stop - start > 1:
        a, b, c = sizes[start], sizes[(start + stop) // 2], sizes[stop - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        below = _partition(sizes[start:stop], pivot, False) + start
        if below == start:  # the ties with the pivot go instead
            below += _partition(sizes[start:stop], pivot, True)
            if below > middle or below == start:
                break
        start, stop = (start, below) if below > middle else (below, stop)
    lower = sizes[middle] if len(sizes) % 2 else 0.0
    for t in range(middle):
        lower = max(lower, sizes[t])
    return (lower + sizes[middle]) / 2


def _partition(values: Array, pivot: float, ties: bool) -> int:
    count = 0
    for t in range(len(values)):
        value = values[t]
        values[t] = values[count]
        values[count] = value
        count += (value < pivot) | (ties & (value == pivot))
    return count


def _curvature(
    z: Array, gram: Array, weights: Array, mostly_one: bool, room: Array, hessian: Array
) -> None:
    """zᵀWz. If the weights are mostly one, it is quicker to take from zᵀz what the rest lack."""
    size = len(gram)
    count = 0
    for t in range(len(z)):
        weight = 1 - weights[t] if mostly_one else weights[t]
        if weight > 0:
            root = sqrt(weight)
            for j in range(size):
                room[count, j] = root * z[t, j]
            count += 1
    parts = np.empty((1, 6), np.int64)
    place = (np.int64(room.ctypes.data), count, size, 8 * size, 8, 8)
    for k in range(6):
        parts[0, k] = place[k]
    shift = np.zeros(size + 1)
    sums = np.empty((size + 1, size + 1))
    moments(parts, shift, shift[:0], sums, np.empty((2, size + 1)))
    for i in range(size):
        for j in range(size):
            hessian[i, j] = gram[i, j] - sums[i + 1, j + 1] if mostly_one else sums[i + 1, j + 1]
        hessian[i, i] += 1e-13 * gram[i, i]


def _step(hessian: Array, gradient: Array, shape: Array, beta: Array, out: Array) -> None:
    """Without a penalty, `hessian` is the root of the inverse."""
    if shape.shape[1]:
        one = np.ones(1)
        follow(hessian, gradient, beta, shape, one, one, beta.copy(), out)
        return
    whitened = np.zeros(len(beta))
    for j in range(len(beta)):
        add_multiple(whitened, gradient[j], hessian[j])
    for j in range(len(beta)):
        out[0, j] = beta[j] + dot(hessian[j], whitened)
