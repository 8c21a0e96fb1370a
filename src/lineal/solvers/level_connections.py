"""Exact leverages in the regression on several crossed factors, where they have too many levels for
`Crossed` to keep a root of S⁻. With d a row's later levels less their mean in its first level, the
leverage for a weight of 1 is dᵀS⁻d + 1/(that first level's weight)."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
lazy from scipy import sparse

from lineal.kernels.crossed import sparse_row_products
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.passes.memory import require_memory
from lineal.passes.threads import serial_blas
from lineal.solvers.crossed import Crossed
lazy from lineal.solvers.scipy_linalg import lapack

_NEGLIGIBLE = 0.05  # as a share of a row's leverage


class LevelConnections:
    def __init__(self, system: Crossed) -> None:
        self.system = system

    @classmethod
    def from_cells(cls, codes: Array, weights: Array | None) -> LevelConnections:
        """The inverse of the properties `codes` and `weights`."""
        sizes = [np.bincount(each) for each in codes]
        return cls(Crossed(np.ascontiguousarray(codes, np.uint32), sizes, weights))

    @property
    def codes(self) -> Array:
        """Factors × cells: the levels that occur together."""
        system = self.system
        first = np.repeat(np.arange(len(system.first)), np.diff(system.starts))
        return np.vstack([first, (system.cells - [each.start for each in system.slices]).T])

    @property
    def weights(self) -> Array:
        return self.system.cell_weights

    @cached_property
    def _rank_and_inverse(self) -> tuple[int, Array]:
        """Of S, by a pivoted Cholesky factorisation."""
        scale = self.system.weights**-0.5
        require_memory(
            40.0 * len(scale) ** 2,
            tr("Finding leverages"),
            tr("Absorb fewer levels."),
            tr("a matrix of levels"),
        )
        schur = sparse.csr_array(self.system.compute_schur()).toarray() * np.outer(scale, scale)
        with serial_blas():  # so that it rounds alike inside and outside a pass
            factor, pivots, rank, _ = lapack.dpstrf(schur, tol=1e-11, overwrite_a=True)
            upper = np.triu(lapack.dpotri(factor[:rank, :rank])[0]) if rank else np.zeros((0, 0))
        inverse = np.zeros(schur.shape)
        inverse[np.ix_(pivots[:rank] - 1, pivots[:rank] - 1)] = upper + np.triu(upper, 1).T
        inverse *= np.outer(scale, scale)
        return int(rank), inverse

    @property
    def rank(self) -> int:
        return self._rank_and_inverse[0]

    def keep_if_needed(self) -> LevelConnections | None:
        """None if dᵀS⁻d is sure to be a negligible part of every row's leverage. Else these
        connections as a model file gives them back, so that both round alike."""
        stored = self.from_cells(self.codes, self.weights)
        largest = stored._rank_and_inverse[1].diagonal().max()  # noqa: SLF001
        bound = 4 * len(self.system.slices) ** 2 * largest
        return None if bound * self.system.first.max() < _NEGLIGIBLE else stored

    @cached_property
    def _means(self) -> tuple[Array, Array, Array]:
        """The share of each later level in each first one, in CSR form."""
        means = sparse.csr_array(
            sparse.diags_array(1 / self.system.first[:, 0]) @ self.system.links
        )
        return means.indptr.astype(np.int64), means.indices.astype(np.int64), means.data

    def _multiply_means(self, first: Array, later: Array) -> Array:
        """mᵀS⁻e for the mean m of each `first` level and the indicator e of each `later` one."""
        products = np.empty(len(first))
        first, later = (np.ascontiguousarray(each, np.int64) for each in (first, later))
        sparse_row_products(*self._means, self._rank_and_inverse[1], first, later, products)
        return products

    @cached_property
    def _mean_squares(self) -> Array:
        starts, columns, shares = self._means
        first = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        return np.bincount(first, shares * self._multiply_means(first, columns))

    def compute_leverages(self, codes: Iterable[Array]) -> Array:
        """For rows with these `codes` in each factor. It is undefined where a code is −1."""
        first, *others = (np.maximum(each, 0) for each in codes)
        later = [own.start + each for own, each in zip(self.system.slices, others, strict=True)]
        inverse = self._rank_and_inverse[1]
        leverages = 1 / self.system.first[first, 0] + self._mean_squares[first]
        for each in later:
            leverages += sum(inverse[each, other] for other in later)
            leverages -= 2 * self._multiply_means(first, each)
        return leverages
