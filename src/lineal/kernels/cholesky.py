"""Eliminating [G | I] leaves [R | R⁻ᵀ], where RᵀR = G. Row j matters only from column j to column
size + j."""

from math import sqrt

import numpy as np

from lineal.kernels.arithmetic import (
    add_exact_multiple,
    add_multiple,
    at,
    inverse_root,
    multiply,
    put,
    row,
    span,
)
from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import Flags, Matrix, Out, StridedMatrix


@kernel
def inverse_factor(gram: StridedMatrix, root: Out[Matrix]) -> bool:
    """Fill `root` with R⁻¹, in float64. False means that G is too close to singular."""
    size = len(root)
    table = np.empty((size, 2 * size))
    for i in range(size):
        own = table[i]
        for j in range(size):
            own[j] = gram[i, j]
            own[size + j] = 0.0
        own[size + i] = 1.0
        for k in range(i):
            add_multiple(own[i : size + k + 1], -table[k, i], table[k, i:])
        if not own[i] > 0:
            return False
        scale = 1 / sqrt(own[i])
        live = own[i : size + i + 1]
        for j in range(len(live)):
            live[j] *= scale
        for j in range(size):
            root[j, i] = own[size + j]
    return True


@kernel
def eliminate(
    high: Out[Matrix],
    low: Out[Matrix],
    start: int,
    stop: int,
    columns: Matrix,
    most: int,
    tolerance: float,
    aliased: Out[Flags],
) -> None:
    """Some rows, in extended precision, from which the earlier ones have been taken. `columns` has
    the scales, offsets and norms, and the rule for aliasing is that of `whiten_extended`."""
    table = (high, low)
    size = len(high)
    kept = 0
    for k in range(start):
        kept += not aliased[k]
    for i in range(start, stop):
        own = row(table, i)
        for k in range(start, i):
            if not aliased[k]:
                factor = (-high[k, i], -low[k, i])
                end = size + k + 1
                add_exact_multiple(span(own, i, end), factor, span(row(table, k), i, end))
        constant = high[i, size] * columns[0, 0]
        noise = 0.0
        for j in range(i + 1):
            coefficient = high[i, size + j] * columns[0, j]
            constant -= coefficient * columns[1, j]
            noise += abs(coefficient) * columns[2, j] if j else 0.0
        noise = tolerance * (noise + abs(constant) * columns[2, 0])
        aliased[i] = high[i, i] <= noise * noise or kept >= most
        if not aliased[i]:
            kept += 1
            scale = inverse_root(at(own, i))
            live = span(own, i, size + i + 1)
            for j in range(size + 1):
                put(live, j, multiply(at(live, j), scale))
