"""The lasso's path from a Gram matrix, by an active-set method, which is exact and takes no longer
when columns are correlated.

It minimises ½βᵀGβ − cᵀβ + Σ (lasso·l1ⱼ|βⱼ| + ½ridge·l2ⱼβⱼ²) within bounds, for a positive
semidefinite G, after Osborne, Presnell and Turlach (2000). Each coefficient is either held at a
corner (zero or a bound) or active. The active ones take a Newton step, which stops where one of
them meets a corner. `factor` is their Cholesky factor, mirrored so that both substitutions read
along rows.
"""

from math import sqrt

import numpy as np

from lineal.kernels.arithmetic import add_multiple, assign
from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import Array, Matrix, Out, Vector

_SLACK = 2e-14  # a gradient this small, for each unit of ‖β‖₁, is roundoff


@kernel
def follow(
    gram: Matrix,
    xtr: Vector,
    origin: Vector,
    shape: Matrix,
    lassos: Vector,
    ridges: Vector,
    beta: Out[Vector],
    path: Out[Matrix],
) -> None:
    """Fill `path` with the solution at each pair of penalties. `beta` is where they start.

    `xtr` is c − G·origin. The rows of `shape` are l1, l2, and the lower and upper bounds.
    """
    size = len(beta)
    l1 = np.empty(size)
    l2 = np.empty(size)
    factor = np.empty((size, size))
    order = np.empty(size, np.int64)  # the first `count` are active
    side = np.empty(size)  # the sign of an active coefficient, and 0 for a held one
    gradient = np.empty(size)
    active_gradient = np.empty(size)
    excess = np.empty(size)
    count = 0
    for k in range(len(lassos)):
        for j in range(size):
            l1[j] = lassos[k] * shape[0, j]
            l2[j] = ridges[k] * shape[1, j]
        if k == 0 or ridges[k] != ridges[k - 1]:  # the factor includes the ridge
            count = 0
            for j in range(size):
                side[j] = 0.0
                if beta[j] != 0 and shape[2, j] < beta[j] < shape[3, j]:
                    _enter(factor, order, count, gram, j, l2[j])
                    side[j] = _sign(beta[j], 0.0)
                    count += 1
            _gradient(gradient, gram, xtr, origin, beta)
        repeats = 0
        for _ in range(1000 + 20 * size):
            for i in range(count):
                j = order[i]
                active_gradient[i] = gradient[j] - l2[j] * beta[j] - l1[j] * side[j]
            count = _descend(factor, order, side, active_gradient[:count], beta, shape, l1)
            slack = _SLACK * _gradient(gradient, gram, xtr, origin, beta)
            worst = 0
            unsettled = 0.0
            for j in range(size):
                smooth = gradient[j] - l2[j] * beta[j]
                rising = smooth + l1[j] * _sign(-beta[j], 0.0) > 0
                excess[j] = 0.0  # by how much a held coefficient breaks its optimality condition
                if side[j] != 0:
                    unsettled = max(unsettled, abs(smooth - l1[j] * side[j]))
                elif beta[j] < shape[3, j] if rising else beta[j] > shape[2, j]:
                    excess[j] = abs(smooth - l1[j] * _sign(beta[j], 0.0)) - l1[j] * (beta[j] == 0)
                    worst = j if excess[j] > excess[worst] else worst
            if excess[worst] <= slack:
                repeats += 1
                if unsettled <= slack or repeats > 3:
                    break
                continue
            most = count + 8 + count // 4
            threshold = max(slack, 0.05 * excess[worst])
            for i in range(size):
                j = (worst + i) % size
                if count < most and excess[j] > threshold:
                    independent = _enter(factor, order, count, gram, j, l2[j])
                    if independent or j == worst:
                        side[j] = _sign(beta[j], _sign(gradient[j], 1.0))
                        count += 1
        assign(path[k], beta)


def _sign(value: float, at_zero: float) -> float:
    return 1.0 if value > 0 else -1.0 if value < 0 else at_zero


def _gradient(out: Array, gram: Array, xtr: Array, origin: Array, beta: Array) -> float:
    """Writes c − Gβ, and returns the size of what was summed."""
    assign(out, xtr)
    size = 1e-3
    for j in range(len(beta)):
        size += abs(beta[j])
        if beta[j] != origin[j]:
            add_multiple(out, origin[j] - beta[j], gram[j])
    return size


def _descend(
    factor: Array, order: Array, side: Array, gradient: Array, beta: Array, shape: Array, l1: Array
) -> int:
    """Go to the minimum over the active coefficients, whose gradient is given, holding each that
    meets a corner. Returns how many are still active."""
    count = len(gradient)
    step = np.empty(count)
    while count:
        assign(step[:count], gradient[:count])
        _forward(factor, step[:count])
        for i in range(count - 1, -1, -1):
            step[i] /= factor[i, i]
            add_multiple(step[:i], -step[i], factor[i, :i])
        share = 1.0
        blocked = -1
        corner = 0.0
        for i in range(count):
            j = order[i]
            end = shape[3, j] if step[i] > 0 else shape[2, j]
            if l1[j] > 0 and step[i] * side[j] < 0 and end * side[j] < 0:
                end = 0.0
            if abs(end - beta[j]) < share * abs(step[i]):
                share = abs((end - beta[j]) / step[i])
                blocked = i
                corner = end
        for i in range(count):
            j = order[i]
            beta[j] = min(max(beta[j] + share * step[i], shape[2, j]), shape[3, j])
            gradient[i] *= 1 - share
            if l1[j] == 0:
                side[j] = _sign(beta[j], side[j])
        if blocked < 0:
            break
        beta[order[blocked]] = corner
        side[order[blocked]] = 0.0
        count -= 1
        assign(order[blocked:count], order[blocked + 1 : count + 1])
        assign(gradient[blocked:count], gradient[blocked + 1 : count + 1])
        _leave(factor, count, blocked)
    return count


def _forward(factor: Array, vector: Array) -> None:
    count = len(vector)
    for i in range(count):
        vector[i] /= factor[i, i]
        add_multiple(vector[i + 1 :], -vector[i], factor[i, i + 1 : count])


def _enter(factor: Array, order: Array, count: int, gram: Array, j: int, ridge: float) -> bool:
    """Append column j, and say whether it is independent of the active ones. If not, its pivot is
    tiny, so the next step runs along the dependency until one of its members meets a corner."""
    row = factor[count, :count]
    for i in range(count):
        row[i] = gram[j, order[i]]
    _forward(factor, row)
    pivot = diagonal = gram[j, j] + ridge
    for i in range(count):
        pivot -= row[i] * row[i]
        factor[i, count] = row[i]
    factor[count, count] = sqrt(max(pivot, 1e-15 * diagonal, 1e-300))
    order[count] = j
    return pivot > 1e-9 * diagonal


def _leave(factor: Array, count: int, gone: int) -> None:
    """Delete a column, and rotate the rows below it back into a triangle of `count`."""
    for i in range(count + 1):
        start = max(gone, i - 1)
        assign(factor[i, start:count], factor[i, start + 1 : count + 1])
    for i in range(gone, count):
        a = factor[i, i]
        b = factor[i + 1, i]
        length = sqrt(a * a + b * b)
        _rotate(factor[i, i:count], factor[i + 1, i:count], a / length, b / length)
    for i in range(gone, count):
        for j in range(i):
            factor[i, j] = factor[j, i]


def _rotate(a: Array, b: Array, cosine: float, sine: float) -> None:
    for i in range(len(a)):
        rotated = cosine * a[i] + sine * b[i]
        b[i] = cosine * b[i] - sine * a[i]
        a[i] = rotated
