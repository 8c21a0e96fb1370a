"""CR2, Bell and McCaffrey's (2002) errors for few clusters.

A cluster's residuals are too small by its block B of (I − H)(I − H)ᵀ, so they are multiplied by
B^(−1/2), or its pseudo-inverse, before they are summed. As in R's clubSandwich, that is exact when
the rows' errors are independent and equal, whatever the weights.

With whitened columns Z and U = WZ, H is ZUᵀ. All then depends on the cross-products of a cluster's
[Z U e], so a long cluster gives way to its triangular factor, which has no more rows than columns.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from lineal.covariance.clusters import cluster_levels, counted_clusters, described
from lineal.covariance.dummies import Dummies
from lineal.covariance.sandwich import Meat, Sandwich
from lineal.design.rows import Rows
from lineal.inference.satterthwaite import wishart_df
from lineal.language import mark, tr
from lineal.losses.scores import Scores
from lineal.numerics.double_double import Array
from lineal.parts import Condition
from lineal.passes.memory import require_memory
from lineal.passes.threads import serial_blas
from lineal.results.effects import Factor
from lineal.results.records import Errors, Overlaps
from lineal.solvers.solution import unshifted_root

_KEPT_CELLS = 1 << 20  # of overlaps, in a result, unless its tests need them
_AMPLE_DF = 50
_AMPLE_DF_PER_COLUMN = 20
_BATCH_CELLS = 1 << 20
_SINGULAR = 1e-11


class ReducedBias(Sandwich):
    requires = "cluster"

    @property
    def needs(self) -> Mapping[Condition, str]:
        return {
            **super().needs,
            Condition.SQUARED_LOSS: mark("it corrects the residuals of least squares"),
            Condition.ONE_WAY: mark("it corrects the residuals of one cluster at a time"),
        }

    @property
    def uses_leverage(self) -> bool:
        return True

    def heading(self, errors: Errors) -> list[str]:
        clusters = described(self.options, errors)
        return [
            tr(
                "Errors: CR2, clustered by {clusters}, with Satterthwaite's degrees of freedom",
                clusters=clusters,
            )
        ]

    def meat(self, scores: Scores) -> Meat:
        source = scores.regression.source
        (name,) = source.roles["cluster"]
        clusters = cluster_levels(source, name)
        counts = counted_clusters([name], [clusters])
        dummies = Dummies.of(scores, name, "CR2")
        weighted = source.weights is not None
        # Unequal weights make the nested factor's projection oblique, and then it matters.
        local = dummies.nested if weighted else None
        layout = _Layout(scores.width, scores.width + dummies.root.shape[1], weighted, local)
        held = scores.fit.n if local else min(scores.fit.n, counts[0] * layout.columns)
        require_memory(24.0 * (held + counts[0] * layout.slopes) * layout.columns, "CR2")

        def summarise(z: Array, values: Array, rows: Rows) -> _Held:
            codes = clusters.find(rows.block.labels[name])
            matrix = layout.rows(dummies.beside(z, rows), values, rows)
            return _Held(codes, matrix, local is None).shortened()

        with serial_blas():
            totals, overlaps = layout.adjusted(scores.reduce(summarise))
            axes = unshifted_root(scores.solution)
            df = np.concatenate([wishart_df(overlaps, axis[None, None]) for axis in axes])
        # With this many degrees of freedom, the least of them serves any test to within 5%.
        has_ample_df = np.fmin.reduce(df) >= _AMPLE_DF + _AMPLE_DF_PER_COLUMN * len(df)
        is_large = overlaps.own.size + overlaps.shared.size > _KEPT_CELLS
        kept = None if is_large and has_ample_df else overlaps
        facts = {"clusters": counts, "df_each": df, "overlaps": kept}
        return Meat(totals.T @ totals, counts[0] - 1, facts)


@dataclass(slots=True)
class _Held:
    """Rows that have each cluster's cross-products."""

    codes: Array
    matrix: Array
    may_shorten: bool

    def __add__(self, other: _Held) -> _Held:
        codes = np.concatenate([self.codes, other.codes])
        return _Held(codes, np.vstack([self.matrix, other.matrix]), self.may_shorten).shortened()

    def batches(self) -> Iterator[tuple[Array, Array]]:
        """The codes and the rows of clusters of one size, as clusters × rows × columns."""
        order = np.argsort(self.codes, kind="stable")
        sizes = np.bincount(self.codes)
        starts = sizes.cumsum() - sizes
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            pieces = min(len(alike), 1 + len(alike) * size * self.matrix.shape[1] // _BATCH_CELLS)
            for codes in np.array_split(alike, pieces):
                yield codes, self.matrix[order[starts[codes, None] + np.arange(size)]]

    def shortened(self) -> _Held:
        width = self.matrix.shape[1]
        if not self.may_shorten or np.bincount(self.codes).max(initial=0) <= 4 * width:
            return self
        parts = [(codes, _triangular(rows)) for codes, rows in self.batches()]
        codes = np.concatenate([codes.repeat(rows.shape[1]) for codes, rows in parts])
        return _Held(codes, np.vstack([rows.reshape(-1, width) for _, rows in parts]), True)


def _triangular(batch: Array) -> Array:
    return np.linalg.qr(batch, "r") if batch.shape[1] > batch.shape[2] else batch


@dataclass(frozen=True)
class _Layout:
    """Of the held rows: e, Z, U if there are weights, and the weight and level in `local`."""

    slopes: int  # the columns of Z that are the fit's own
    size: int
    weighted: bool
    local: Factor | None

    @property
    def columns(self) -> int:
        return 1 + self.size * (1 + self.weighted)

    def rows(self, z: Array, scores: Array, rows: Rows) -> Array:
        if rows.weights is None:
            return np.column_stack([scores, z])
        levels = [rows.weights, self.local.codes(rows)] if self.local else []
        return np.column_stack([scores / rows.weights, z, z * rows.weights[:, None], *levels])

    def _u(self, rows: Array) -> Array:
        return rows[..., self.columns - self.size : self.columns]

    def _with_levels(self, batch: Array) -> Array:
        """With the dummies of each cluster's own levels, and then those times the weights."""
        if self.local is None:
            return batch
        levels = batch[..., -1].astype(np.int64)
        own = np.array([np.unique(each, return_inverse=True)[1] for each in levels])
        dummies = (own[..., None] == np.arange(own.max() + 1)) / np.sqrt(
            self.local.weights[levels, None]
        )
        return np.concatenate([batch[..., :-2], dummies, dummies * batch[..., -2:-1]], 2)

    def adjusted(self, held: _Held) -> tuple[Array, Overlaps]:
        """Each cluster's sum of adjusted scores, and their overlaps."""
        omega = self._u(held.matrix).T @ self._u(held.matrix)
        parts = [
            self._of_batch(_triangular(self._with_levels(b)), omega) for _, b in held.batches()
        ]
        totals, own, of_z, of_u = map(np.concatenate, zip(*parts, strict=True))
        if not self.weighted:
            return totals, Overlaps(own, of_z, -np.ones(self.size))
        # zᵀΩz − uᵀz − zᵀu, as a difference of two squares.
        scale = omega.max() or 1.0  # zero if the absorbed levels leave no column
        inverse = _inverse_root(omega / scale) / np.sqrt(scale)
        shared = np.concatenate([inverse @ (omega @ of_z - of_u), inverse @ of_u], 1)
        return totals, Overlaps(own, shared, np.repeat([1.0, -1.0], self.size))

    def _of_batch(self, batch: Array, omega: Array) -> tuple[Array, ...]:
        z = batch[..., 1 : 1 + self.size]
        u = self._u(batch)
        dummies, weighted = np.split(batch[..., self.columns :], 2, 2)
        identity = np.eye(batch.shape[1])
        within = identity - dummies @ weighted.mT
        hat = z @ u.mT
        block = within @ (identity - hat - hat.mT + z @ omega @ z.mT) @ within.mT
        adjusted = within.mT @ _inverse_root(block) @ u[..., : self.slopes]
        totals = (batch[..., :1] * adjusted).sum(1)
        return totals, adjusted.mT @ adjusted, z.mT @ adjusted, u.mT @ adjusted


def _inverse_root(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    factors = np.where(values > _SINGULAR, values, np.inf) ** -0.5
    return vectors * factors[..., None, :] @ vectors.mT
