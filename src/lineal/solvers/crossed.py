"""The least-squares effects of several crossed factors.

The first factor's block D of the normal equations is diagonal, and is eliminated. That leaves
S·effects = sums, where S = A − LᵀD⁻¹L, A is the later factors' block, and L links them to
the first. Every level must have some weight.

S is solved directly if it is small, and else by conjugate gradients (Hestenes and Stiefel, 1952).
Poorly connected factors make those slow, but give S a narrow envelope, in which it can be factored.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import csgraph, csr_array

from lineal.errors import LinealError
from lineal.kernels.crossed import add_product, connect, level_means, sort_cells
from lineal.kernels.machine.signatures import OCTET
from lineal.language import tr
from lineal.numerics.double_double import Array, optional
from lineal.numerics.groups import level_sums
from lineal.passes.threads import ordered_map, serial_blas
lazy from lineal.solvers.scipy_linalg import splu

_DENSE_LEVELS = 1000
_DENSE_CELLS = 6_000_000
_TOLERANCE = 1e-12
_JITTER = 1e-13
_SYMMETRIC = {"SymmetricMode": True}
_PATIENCE = 3  # steps before a better preconditioner is considered
_MOST_STEPS = 20_000
_ENVELOPE_CELLS = 200_000_000
_PIECE_CELLS = 1 << 17  # the fewest that are worth a thread
_Solver = Callable[[Array], Array]


class Crossed:
    def __init__(
        self,
        codes: Array,
        sizes: Sequence[Array],
        weights: Array | None,
        threads: int | None = None,
    ) -> None:
        """`codes` has a row for each factor, and `sizes` the number of rows in each level."""
        offsets = np.cumsum([0, *map(len, sizes[1:])])
        self.slices = [slice(*ends) for ends in pairwise(offsets.tolist())]
        self.threads = threads
        size = int(offsets[-1])
        totals = list(sizes)
        if weights is not None:
            pairs = zip(codes, sizes, strict=True)
            totals = [level_sums(each, len(own), [weights])[:, 0] for each, own in pairs]
        self.first = totals[0].astype(np.float64)[:, None]
        self.weights = np.concatenate(totals[1:]).astype(np.float64)
        self.starts = np.append(0, sizes[0]).astype(np.int64)
        cells = np.empty((codes.shape[1], len(self.slices)), np.uint32)
        cell_weights = np.empty(len(cells))
        sort_cells(codes, offsets, optional(weights), self.starts, cells, cell_weights)
        self.cells = cells[: self.starts[-1]]
        self.cell_weights = cell_weights[: self.starts[-1]]
        self.dense = size <= _DENSE_LEVELS and size * len(self.first) <= _DENSE_CELLS
        self.root: Array | None = None
        self.precision = 1e-13 if self.dense else 1e-9
        self.islands: list[Array] = []
        if self.dense:
            self._diagonalise(len(self.slices))
        else:
            self._count_rank()
        if not self.dense or self.rank < size - len(self.slices):
            self._find_islands()

    def _table(self, rows: Array, columns: Array, height: int) -> Any:
        """The cells' weights, summed by two of their levels."""
        size = len(self.weights)
        if self.dense:
            places = rows.astype(np.int64) * size + columns
            return np.bincount(places, self.cell_weights, height * size).reshape(-1, size)
        return csr_array((self.cell_weights, (rows, columns)), (height, size))

    @cached_property
    def links(self) -> Any:
        first = np.repeat(np.arange(len(self.first), dtype=np.uint32), np.diff(self.starts))
        return reduce(add, (self._table(first, each, len(self.first)) for each in self.cells.T))

    def compute_schur(self) -> Any:
        if self.dense:
            among = np.diag(self.weights)
            means = self.links / self.first
        else:
            among = sparse.diags_array(self.weights)
            means = sparse.diags_array(1 / self.first[:, 0]) @ self.links
        for k, each in enumerate(self.cells.T):
            for other in self.cells.T[:k]:
                pairs = self._table(each, other, len(self.weights))
                among = among + pairs + pairs.T
        return among - self.links.T @ means

    def _diagonalise(self, factors: int) -> None:
        scale = self.weights**-0.5
        values, vectors = np.linalg.eigh(self.compute_schur() * np.outer(scale, scale))
        kept = values > 1e-11 * factors
        self.root = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        self.rank = int(kept.sum())
        self.precision = max(self.precision, 1e-15 / values[kept].min(initial=1))

    def _components(self, factors: Sequence[int], by_first: bool) -> tuple[int, Array]:
        """Among the levels of these later factors, which their cells join, and the first factor's
        levels too if `by_first`."""
        size = sum(self.slices[k].stop - self.slices[k].start for k in factors)
        roots = np.empty(len(self.weights), np.int64)
        starts = self.starts if by_first else self.starts[:0]
        return connect(starts, self.cells, np.array(factors, np.int64), size, roots), roots

    def _count_rank(self) -> None:
        """Each connected component of a pair of factors costs one degree of freedom."""
        self.rank = len(self.weights)
        for k in range(len(self.slices)):
            pairs = [([k], True), *(([other, k], False) for other in range(k))]
            self.rank -= max(self._components(*pair)[0] for pair in pairs)

    def _find_islands(self) -> None:
        count, roots = self._components(range(len(self.slices)), True)
        if count > 1:
            first = roots[self.cells[self.starts[:-1], 0]]
            self.islands = [first, *(roots[levels] for levels in self.slices)]

    def first_means(self, values: Array) -> Array:
        """The mean of the later factors' values over the rows of each level of the first."""
        if self.dense:
            return self.links @ values / self.first
        padded = _in_octets(values)
        means = np.empty((len(self.first), padded.shape[1]))
        level_means(self.starts, self.cells, self.cell_weights, padded, means)
        return means[:, : values.shape[1]]

    def later_sums(self, values: Array) -> Array:
        """The sum of the first factor's values over the rows of each later level."""
        return self.links.T @ values

    def _product(self, values: Array) -> Array:
        """S·values, in pieces that depend on the cells alone."""
        padded = _in_octets(values)
        pieces = len(self.cells) // max(_PIECE_CELLS, 16 * len(self.weights))
        pieces = min(pieces - pieces % 2, 8) or 1
        ends = self.starts.searchsorted(np.arange(pieces + 1) * len(self.cells) // pieces)

        def product(levels: tuple[int, int]) -> Array:
            out = _octets(*padded.shape)
            starts = self.starts[levels[0] : levels[1] + 1]
            add_product(starts, self.cells, self.cell_weights, padded, out)
            return out

        return reduce(add, ordered_map(product, pairwise(ends), self.threads))[:, : values.shape[1]]

    def error(self, size: Array, noise: Array) -> Array:
        """A cautious norm of the error in effects of this `size`, solved for with this `noise`."""
        return self.precision * size + noise * (1.0 if self.root is not None else 100.0)

    def solve(self, sums: Array, noise: Array | float = 0.0) -> Array:
        """`noise` is the norm of each column that rounding may have put in its sums."""
        if self.root is not None:
            return self.root @ (self.root.T @ sums)
        effects = np.zeros(sums.shape[::-1])
        sums = np.array(sums.T, order="C")
        goal = _TOLERANCE**2 * sums**2 @ (1 / self.weights) + np.square(noise)
        with serial_blas():
            settled = self._iterate(effects, sums, goal, None, _PATIENCE)
            settled = settled or self._iterate(
                effects, sums, goal, self._preconditioner(), _MOST_STEPS
            )
        if not settled:
            raise LinealError(
                tr(
                    "The absorbed factors are so poorly connected that their effects did not "
                    "settle."
                )
            )
        return effects.T

    def _iterate(
        self,
        effects: Array,
        residuals: Array,
        goal: Array,
        precondition: _Solver | None,
        steps: int,
    ) -> bool:
        """Conjugate gradients for all the columns at once, one to a row, in place. Says whether
        they converged, and goes on past `steps` while the residuals fall quickly."""
        direction = np.zeros(residuals.shape)
        before = np.ones(len(residuals))
        history = []
        # Rounding leaves a part of the residual that no effect can explain.
        floor = 1e-30 * self.weights.mean()
        while True:
            scaled = residuals / self.weights
            size = np.vecdot(residuals, scaled)
            moving = size > goal + floor * np.vecdot(effects, effects)
            history.append((size / goal).max(initial=1, where=moving))
            if not moving.any() or (len(history) > steps and history[-1] > history[-3] / 16):
                return not moving.any()
            guess = precondition(residuals) if precondition else scaled
            now = np.vecdot(residuals, guess)
            direction *= np.where(moving, now / before, 0)[:, None]
            direction += guess
            before = now
            image = np.ascontiguousarray(self._product(direction.T).T)
            curvature = np.vecdot(direction, image)
            goal = np.where(curvature > 0, goal, np.inf)
            length = np.where(moving & (curvature > 0), now / curvature, 0)[:, None]
            effects += length * direction
            residuals -= length * image

    def _preconditioner(self) -> _Solver | None:
        """A sparse factorisation of S, unless forming or factoring it would cost too much.

        One level is held down for each direction in which S is singular. Else the rounding in that
        direction would be magnified until it swamped the rest.
        """
        if (np.diff(self.links.indptr).astype(float) ** 2).sum() >= 5 * _ENVELOPE_CELLS:
            return None
        diagonal = _JITTER * self.weights
        for k, levels in enumerate(self.slices):
            grounded = np.unique(self._components([k], True)[1][levels])
            diagonal[grounded] = self.weights[grounded]
        schur = sparse.csr_array(self.compute_schur() + sparse.diags_array(diagonal))
        place = np.argsort(csgraph.reverse_cuthill_mckee(schur, symmetric_mode=True))
        widths = place - np.minimum.reduceat(place[schur.indices], schur.indptr[:-1])
        if widths.sum() > _ENVELOPE_CELLS or widths @ widths.astype(float) > 100 * _ENVELOPE_CELLS:
            return None
        factor = partial(
            splu, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=_SYMMETRIC
        )
        factors = factor(schur.tocsc())
        # The later factors may depend on one another too.
        loose = factors.U.diagonal()[factors.perm_c] < 1e3 * _JITTER * self.weights.sum()
        if loose.any():
            factors = factor((schur + sparse.diags_array(loose * self.weights)).tocsc())
        return lambda residuals: factors.solve(residuals.T).T


def _octets(rows: int, columns: int) -> Array:
    """Zeros for so many columns or a few more, with each octet in one line of the cache."""
    width = -(-columns // OCTET) * OCTET
    room = np.zeros(rows * width + OCTET)
    return room[-room.ctypes.data // 8 % OCTET :][: rows * width].reshape(rows, width)


def _in_octets(values: Array) -> Array:
    padded = _octets(*values.shape)
    padded[:, : values.shape[1]] = values
    return padded
