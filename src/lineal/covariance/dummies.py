"""Absorbed factors as columns, for methods that must know how they tie one cluster to another.

The largest factor that is nested in the clusters ties none, and stays absorbed. The levels of the
others become orthonormal columns, which are orthogonal to it and to the fit's own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lineal import limits
from lineal.covariance.clusters import Nesting
from lineal.design.rows import Rows
from lineal.errors import LinealError
from lineal.language import tr
from lineal.losses.scores import Scores
from lineal.numerics.double_double import Array
from lineal.passes.memory import require_memory
from lineal.passes.threads import add_each
from lineal.results.effects import Factor


@dataclass(frozen=True)
class Dummies:
    nested: Factor | None
    others: list[Factor]
    root: Array  # whitens the others' dummies
    means: Array  # of the whitened dummies, in each level of the nested factor or in all rows

    @classmethod
    def of(cls, scores: Scores, cluster: str | None, job: str) -> Dummies:
        factors = scores.fit.effects.factors if scores.fit.effects else []
        nested = next((each for each in factors if _is_nested(scores, each, cluster)), None)
        others = [factor for factor in factors if factor is not nested]
        if not others:
            return cls(nested, [], np.empty((0, 0)), np.empty((0, 0)))
        size = sum(len(factor.levels) for factor in others)
        if size > limits.CROSSING_LEVELS:
            raise LinealError(
                tr(
                    "{job} takes {limit:,} absorbed levels at most, beside those of one factor "
                    "that is nested in the clusters, not {size:,}.",
                    job=job,
                    limit=limits.CROSSING_LEVELS,
                    size=size,
                )
            )
        groups = len(nested.levels) if nested else 1
        require_memory(16.0 * size * groups, job, "", tr("a table of levels"))

        def tabulate(rows: Rows) -> list[Array]:
            dummies = _indicators(others, rows)
            weighted = sparse.diags_array(rows.weighted(np.ones(rows.size))) @ dummies
            own = _indicators([nested], rows) if nested else np.ones((rows.size, 1))
            return [dummies.T @ weighted, sparse.csr_array(own.T @ weighted)]

        gram, totals = (each.toarray() for each in scores.regression.reduce(tabulate, add_each))
        means = totals / (nested.weights[:, None] if nested else others[0].weights.sum())
        unit = gram.diagonal()[:, None] ** -0.5
        values, vectors = np.linalg.eigh(unit * (gram - totals.T @ means) * unit.T)
        kept = values > 1e-10
        root = unit * vectors[:, kept] / np.sqrt(values[kept])
        return cls(nested, others, root, means @ root)

    def beside(self, z: Array, rows: Rows) -> Array:
        """The fit's whitened columns, and then these."""
        if self.nested:  # which holds the intercept
            z = z * (np.arange(z.shape[1]) > 0)
        if not self.others:
            return z
        means = self.means[self.nested.codes(rows) if self.nested else 0]
        return np.hstack([z, _indicators(self.others, rows) @ self.root - means])


def _is_nested(scores: Scores, factor: Factor, cluster: str | None) -> bool:
    if cluster is None or cluster in factor.columns:
        return cluster is not None
    return scores.regression.reduce(
        lambda rows: Nesting.of(factor, rows, rows.block.labels[cluster])
    ).holds


def _indicators(factors: list[Factor], rows: Rows) -> sparse.csr_array:
    identities = (sparse.eye_array(len(each.levels), format="csr") for each in factors)
    return sparse.hstack(
        [eye[f.codes(rows)] for eye, f in zip(identities, factors, strict=True)], "csr"
    )
