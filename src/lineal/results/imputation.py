"""What imputing a predictor adds to the variance of a prediction's error.

With r a training row's residual, and dⱼ the change in its prediction when column j is imputed, the
error of a row that lacks the columns m is r + mᵀd. So imputing adds 2·mᵀE[r·d] + mᵀE[d·dᵀ]m, if the
values are missing at random.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.design.rows import Rows
from lineal.numerics.double_double import Array


@dataclass(frozen=True, slots=True)
class ImputationVariance:
    columns: list[str]  # k of them, or "X" for the k columns of a matrix
    products: Array  # E[d·dᵀ], of shape (k, k); for wide data its diagonal, of shape (1, k)
    residual_products: Array  # E[r·d]
    complete_variance: float  # E[weight·r²] over the rows with no imputed value
    overall_variance: float  # and over all the rows

    @classmethod
    def from_parts(
        cls, parts: Sequence[ImputationVariance], row_counts: Sequence[int]
    ) -> ImputationVariance:
        """Of several sets of rows together."""
        names = ("products", "residual_products", "complete_variance", "overall_variance")
        means: Any = {n: np.average([getattr(p, n) for p in parts], 0, row_counts) for n in names}
        return replace(parts[0], **means)

    @property
    def complete_share(self) -> float:
        """The factor that takes σ² to the variance of a row with no imputed value."""
        return self.complete_variance / self.overall_variance if self.overall_variance else 1.0

    def compute_inflation(self, masks: Mapping[str, Array], rows: Rows) -> Array | float:
        """The ratio of each row's expected error to that of a complete row."""
        if not self.complete_variance:
            return 1.0
        added = rows.weighted(self.compute_added_variance(masks, rows.size))
        return np.sqrt(1 + added / self.complete_variance)

    def compute_added_variance(self, masks: Mapping[str, Array], row_count: int) -> Array:
        """For each row, from the `masks` of imputed values by column."""
        variance = np.zeros(row_count)
        if not masks.keys() & self.columns:
            return variance
        missing: Any = stack_masks(masks, self.columns, row_count)
        if len(self.products) == 1:
            return np.maximum(missing @ (self.products[0] + 2 * self.residual_products), 0)
        rows = np.flatnonzero(missing.sum(1))
        some = missing[rows].toarray() if hasattr(missing, "toarray") else missing[rows]
        variance[rows] = ((some @ self.products + 2 * self.residual_products) * some).sum(1)
        return np.maximum(variance, 0)


def stack_masks(masks: Mapping[str, Array], columns: Sequence[str], row_count: int) -> Array:
    """Rows × columns. The mask of a sparse matrix stays sparse."""
    parts = [masks.get(name, np.zeros(row_count, bool)) for name in columns]
    return parts[0] if parts[0].ndim == 2 else np.column_stack(parts)
