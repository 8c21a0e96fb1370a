"""Robust losses, as functions of a residual over its scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lineal.kernels.reweighting import BREAKDOWN as BREAKDOWN
from lineal.kernels.reweighting import MAD_TO_SIGMA as MAD_TO_SIGMA
from lineal.numerics.double_double import Array


@dataclass(frozen=True)
class Huber:
    """Huber's loss (1964) is quadratic up to `corner`, and linear beyond it."""

    corner: float

    def weight(self, u: Array) -> Array:
        return self.corner / np.maximum(np.abs(u), self.corner)

    def slope(self, u: Array) -> Array:
        """The derivative of the influence, u × weight."""
        return (np.abs(u) <= self.corner).astype(np.float64)


@dataclass(frozen=True)
class Bisquare:
    """Tukey's loss is 1 − (1 − (u / cutoff)²)³ up to `cutoff`, and 1 beyond it."""

    cutoff: float

    def _room(self, u: Array) -> Array:
        room = np.square(u / self.cutoff)
        return np.maximum(np.subtract(1, room, out=room), 0, out=room)

    def weight(self, u: Array) -> Array:
        return np.square(self._room(u))

    def slope(self, u: Array) -> Array:
        room = self._room(u)
        return room * (5 * room - 4)

    def loss(self, u: Array) -> Array:
        room = self._room(u)
        return 1 - room * room * room

    def loss_and_rate(self, u: Array) -> Array:
        """Σ loss, and its derivative in log u, along the last axis."""
        room = self._room(u)
        square = room * room
        cubes = np.einsum("...i,...i", square, room)
        return np.array([u.shape[-1] - cubes, 6 * (square.sum(-1) - cubes)])


EFFICIENT = Bisquare(4.685061)  # 95% efficiency at the normal
RESISTANT = Bisquare(1.54764)  # its mean loss at the normal is BREAKDOWN


def m_scale(
    sums: Callable[[Array], Array], scale: Array, df_resid: float, tolerance: float = 1e-6
) -> Array:
    """The scale at which the resistant loss sums to half the degrees of freedom, by Newton's method
    on its logarithm. `sums(scale)` is `loss_and_rate` of the residuals over that scale."""
    radius = np.ones(np.shape(scale))  # the longest step, halved whenever the direction turns
    before = 0.0
    for _ in range(200):
        total, rate = sums(scale)
        step = np.nan_to_num((total - BREAKDOWN * df_resid) / rate)
        radius = np.where(step * before < 0, radius / 2, radius)
        before = step = np.clip(step, -radius, radius)
        scale = scale * np.exp(step)
        if np.abs(step).max() < tolerance:
            break
    return scale
