"""The exact leave-one-out error of ridge fits, at many penalties from one eigenbasis. A row's is
its residual over 1 − its leverage (Allen, 1974)."""

from typing import Any

import numpy as np

from lineal.design.rows import Rows
from lineal.design.source import Source
from lineal.moments.gathered import gather
from lineal.moments.sufficient import sufficient_statistics
from lineal.numerics.double_double import Array, rounded
from lineal.results.residuals import CHUNK_CELLS


@np.errstate(all="ignore")
def ridge_errors(source: Source, penalties: Array) -> Any:
    """Σ w·r² over rows and responses, for the objective Σ w·r² + penalty·‖β‖²."""
    if source.design.width >= (source.table.size or np.inf):
        return _from_rows(source, penalties)
    centred = source.design.intercept
    summary = sufficient_statistics(source)
    moments = (summary if summary.moments.safe else summary.extended()).moments
    size = moments.size
    drift = moments.drift * centred
    gram = rounded(moments.gram) / np.outer(moments.unit, moments.unit)
    gram -= moments.weight * np.outer(drift, drift)
    values, vectors = np.linalg.eigh(gram[1:size, 1:size])
    gains = 1 / np.add.outer(np.maximum(values, 0), penalties)
    basis = np.vstack([-drift[1:size] @ vectors, vectors])

    def errors(rows: Rows) -> Any:
        z = rounded(summary.coding.times(rows, moments.scaling.shift[:size], basis))
        weights = rows.weighted(np.ones(rows.size))
        leverage = weights[:, None] * (np.square(z) @ gains + centred / moments.weight)
        total = 0.0
        for k, zty in enumerate(gram[size:, 1:size] @ vectors):
            y = rows.response(k) - moments.scaling.shift[size + k] - drift[size + k]
            residuals = y[:, None] - z @ (gains * zty[:, None])
            total += weights @ np.square(residuals / (1 - leverage))
        return total

    step = CHUNK_CELLS // size + 256
    return summary.source.reduce(lambda rows: sum(map(errors, rows.chunks(step))))


def _from_rows(source: Source, penalties: Array) -> Any:
    columns = gather(source).columns()
    kernel = columns.rows.T @ columns.rows
    kernel = kernel.toarray() if columns.sparse else kernel
    # A basis of the rows' space without the direction that the intercept takes.
    others = np.eye(len(kernel))
    if source.design.intercept:
        others = np.linalg.qr(columns.root[:, None], "complete")[0][:, 1:]
    values, vectors = np.linalg.eigh(others.T @ kernel @ others)
    vectors = others @ vectors
    gains = 1 / np.add.outer(np.maximum(values, 0), penalties)
    room = np.square(vectors) @ gains
    return sum(
        np.square(vectors @ (gains * (y @ vectors)[:, None]) / room).sum(0)
        for y in columns.responses
    )
