"""The simplex method for Σ ρ(y − z·β), with the long steps of Barrodale and Roberts (1973).

The plane is held at some rows, its basis. Each step lets one go, and turns the plane about the
others for as long as the loss falls. At the start it is held at coordinates in place of rows.
"""

import numpy as np

from lineal.kernels.arithmetic import add_multiple, assign, dot
from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import Array, Matrix, Out, Vector

_MARGIN = 1e-7  # by which every edge must lead uphill, for the minimum to be the only one
_STEPS_PER_COLUMN = 30


@kernel
def unique_vertex(columns: Matrix, y: Vector, q: float, beta: Out[Vector]) -> bool:
    """Move `beta` to the minimum. False means that it was not shown to be the only one."""
    width = len(beta)
    size = len(y)
    residuals = np.empty(size)
    _find_residuals(columns, y, beta, residuals)
    scores = np.empty(size)  # ρ′ on each row's side, and zero in the basis
    for i in range(size):
        scores[i] = q - (residuals[i] < 0)
    basis = np.empty(width, np.int64)
    edges = np.zeros((width, width))  # each moves the plane by 1 at one member of the basis
    gradient = np.empty(width)
    for j in range(width):
        basis[j] = -1
        edges[j, j] = 1.0
        gradient[j] = dot(columns[j], scores)
    rates = np.empty(size)
    distances = np.empty(size)
    crossing = np.empty(size, np.int64)
    reach = 0.0
    for _ in range(_STEPS_PER_COLUMN * (width + 2)):
        leaving, sign, descent = _steepest(edges, gradient, basis, q)
        if descent < _MARGIN and basis[leaving] >= 0:
            return descent < -_MARGIN and _confirmed(columns, y, scores, basis, edges, beta)
        rates[:] = 0.0
        for j in range(width):
            add_multiple(rates, sign * edges[leaving, j], columns[j])
        for limit in (4 * reach, np.inf):  # a step is seldom much longer than those before
            count = _ahead(residuals, rates, scores, limit, crossing, distances)
            last = _last_crossed(distances[:count], crossing, rates, descent)
            if last >= 0:
                break
        if last < 0:
            return False
        reach = max(distances[last], reach / 2)
        add_multiple(residuals, -distances[last], rates)
        add_multiple(beta, sign * distances[last], edges[leaving])
        for k in range(last):
            _rescore(columns, crossing[k], q - (scores[crossing[k]] > 0), scores, gradient)
        if basis[leaving] >= 0:
            _rescore(columns, basis[leaving], q - (sign > 0), scores, gradient)
        basis[leaving] = crossing[last]
        _rescore(columns, crossing[last], 0.0, scores, gradient)
        _pivot(edges, leaving, columns, crossing[last])
    return False


def _find_residuals(columns: Array, y: Array, beta: Array, out: Array) -> None:
    assign(out, y)
    for j in range(len(beta)):
        add_multiple(out, -beta[j], columns[j])


def _steepest(edges: Array, gradient: Array, basis: Array, q: float) -> tuple[int, float, float]:
    """The edge to follow, which way, and how fast the loss falls along it. Coordinates go first."""
    best = (0, 1.0, 0.0)
    steepness = -np.inf
    for k in range(len(basis)):
        gain = dot(edges[k], gradient)
        if basis[k] < 0:
            return k, 1.0 if gain > 0 else -1.0, abs(gain)
        descent = max(gain - (1 - q), -gain - q)
        slope = descent / dot(edges[k], edges[k]) ** 0.5 if descent > _MARGIN else descent - 1
        if slope > steepness:
            steepness = slope
            best = (k, 1.0 if gain - (1 - q) == descent else -1.0, descent)
    return best


def _ahead(
    residuals: Array, rates: Array, scores: Array, limit: float, rows: Array, distances: Array
) -> int:
    """List the rows that the plane would reach within `limit`, and count them."""
    for i in range(len(rates)):
        distances[i] = residuals[i] / rates[i] if rates[i] * scores[i] > 0 else np.inf
    count = 0
    for i in range(len(rates)):
        if distances[i] < limit:
            rows[count] = i
            distances[count] = distances[i]
            count += 1
    return count


def _last_crossed(distances: Array, rows: Array, rates: Array, descent: float) -> int:
    """Each row that the plane crosses takes its rate off the descent. By partial sorting, put first
    those that it crosses. Return the place of the one that ends the descent, or -1."""
    start = 0
    stop = len(distances)
    while start < stop:
        _swap(distances, rows, (start + stop) // 2, stop - 1)
        middle = start
        taken = 0.0
        for k in range(start, stop - 1):
            if distances[k] < distances[stop - 1]:
                taken += abs(rates[rows[k]])
                _swap(distances, rows, k, middle)
                middle += 1
        _swap(distances, rows, middle, stop - 1)
        if taken >= descent and middle > start:
            stop = middle
            continue
        descent -= taken + abs(rates[rows[middle]])
        if descent <= 0:
            return middle
        start = middle + 1
    return -1


def _swap(distances: Array, rows: Array, a: int, b: int) -> None:
    distances[a], distances[b] = distances[b], distances[a]
    rows[a], rows[b] = rows[b], rows[a]


def _rescore(columns: Array, row: int, score: float, scores: Array, gradient: Array) -> None:
    for j in range(len(gradient)):
        gradient[j] += (score - scores[row]) * columns[j, row]
    scores[row] = score


def _pivot(edges: Array, place: int, columns: Array, row: int) -> None:
    """Make the edges those of a basis with this row in this place."""
    entering = np.empty(len(edges))
    for j in range(len(edges)):
        entering[j] = columns[j, row]
    own = edges[place]
    rate = dot(own, entering)
    for j in range(len(own)):
        own[j] /= rate
    for k in range(len(edges)):
        if k != place:
            add_multiple(edges[k], -dot(edges[k], entering), own)


def _confirmed(
    columns: Array, y: Array, scores: Array, basis: Array, edges: Array, beta: Array
) -> bool:
    """Take the steps' rounding out of `beta`, and check that no row changes sides."""
    residuals = np.empty(len(y))
    _find_residuals(columns, y, beta, residuals)
    for k in range(len(basis)):
        add_multiple(beta, residuals[basis[k]], edges[k])
    _find_residuals(columns, y, beta, residuals)
    kept = True
    for i in range(len(y)):
        kept &= (scores[i] == 0) | (residuals[i] * scores[i] > 0)
    return kept
