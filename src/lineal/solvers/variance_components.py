"""How precisely REML has estimated the variances of random effects, and Satterthwaite's (1946)
degrees of freedom, as in lmerTest. The parameters are the logarithms of each term's variance and,
last, of σ². The penalties of any curves are taken as known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineal.numerics.double_double import Array

_SINGULAR = 1e-9  # an eigenvalue of the information matrix, scaled to a unit diagonal


@dataclass(frozen=True, slots=True)
class VarianceComponents:
    columns: Sequence[slice]  # of each random term, among the design's
    relative_sds: Array  # each term's standard deviation over σ
    covariance: Array  # of the parameters, with shape (terms + 1, terms + 1)
    is_unidentified: Array  # for each term, whether other variances could stand in for its own

    @classmethod
    def from_posterior(
        cls,
        root: Array,
        effects: Array,
        columns: Sequence[slice],
        relative_sds: Array,
        df_resid: float,
    ) -> VarianceComponents:
        """`effects` are the coefficients over σ, and root·rootᵀ their posterior covariance."""
        sizes = [each.stop - each.start for each in columns]
        indices = np.r_[tuple(columns)]
        sds = np.repeat(relative_sds, sizes)
        standardized = effects[indices] / sds
        scaled_root = root[indices] / sds[:, None]
        shrinkage = np.negative(scaled_root @ scaled_root.T)
        shrinkage[np.diag_indices(len(indices))] += 1
        membership = np.repeat(np.eye(len(columns)), sizes, axis=0)
        by_term = membership * standardized[:, None]
        edf = shrinkage.diagonal() @ membership
        total = df_resid + edf.sum()
        average = _append_residual(by_term.T @ shrinkage @ by_term, standardized @ by_term, total)
        squares = np.square(shrinkage, out=shrinkage)
        expected = _append_residual(membership.T @ squares @ membership, edf, total)
        scale = np.outer(*[expected.diagonal() ** -0.5] * 2)
        values, vectors = np.linalg.eigh(expected * scale)
        is_unidentified = (np.abs(vectors[:-1, values < _SINGULAR]) > 1e-4).any(1)
        # The observed information, which lmerTest uses, is definite only at a proper maximum.
        information = (2 * average - expected) * scale
        if np.linalg.eigvalsh(information)[0] < _SINGULAR:
            information = expected * scale
        covariance = np.linalg.pinv(information, _SINGULAR, hermitian=True) * scale
        return cls(columns, relative_sds, covariance, is_unidentified)

    def compute_df(self, root: Array, axes: Array) -> Array:
        """For each row of `axes`, which is a combination of the coefficients times `root`."""
        axes = axes / np.abs(axes).max(1, keepdims=True)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        pairs = zip(self.columns, self.relative_sds, strict=True)
        shares = np.array([np.square(root[own] @ axes.T / sd).sum(0) for own, sd in pairs])
        gradient = np.vstack([shares, 1 - shares.sum(0)])
        return 2 / (gradient * (self.covariance @ gradient)).sum(0)


def _append_residual(among_terms: Array, with_total: Array, total: float) -> Array:
    """An information matrix, from twice its entries among the random terms, between each and the
    sum of all the parameters, and for that sum."""
    with_residual = with_total - among_terms.sum(1)
    residual = total - with_total.sum() - with_residual.sum()
    return np.block([[among_terms, with_residual[:, None]], [with_residual, residual]]) / 2
