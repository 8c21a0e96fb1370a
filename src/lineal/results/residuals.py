"""What a result says of each row. The rows have been transformed, where there is a transform."""

import numpy as np

from lineal import limits
from lineal.design.coding import Coding
from lineal.design.rows import Rows, stack
from lineal.errors import LinealError
from lineal.kernels.columns import combination
from lineal.kernels.columns import squared_lengths as narrow_lengths
from lineal.language import tr
from lineal.numerics.double_double import Array, Real, rounded
from lineal.results.result import FitResult
from lineal.solvers.solution import LinearPredictor
lazy from lineal.kernels.splines import quadratic_forms

UNIT_LEVERAGE = 1 - 1e-10  # a row above this is fitted exactly, whatever its response
CHUNK_CELLS = 1 << 17
_FEW_SLOTS = 8
_SPARSE_ROWS = 2048
NARROW = 64  # columns, beyond which BLAS is faster


def fitted(fit: FitResult, rows: Rows) -> Array:
    predictor = fit.solution.predictor
    return rounded(fit.columns.times(rows, predictor.shift, predictor.slopes) + predictor.level)


def fitted_matrix(predictor: LinearPredictor, x: Array) -> Array | None:
    """The short way for a matrix; None if it does not apply, or a value is not finite."""
    slopes = predictor.slopes
    fits = x.shape[1:] == (len(slopes) - 1,) and x.dtype.kind == "f" and x.size
    if type(slopes) is not np.ndarray or not fits:
        return None
    values = np.empty(len(x))
    return values if combination([x], predictor.shift, slopes, predictor.level, values) else None


def residuals(fit: FitResult, rows: Rows) -> Array:
    predictor = fit.solution.predictor
    centred = rows.response(fit.response) - predictor.level
    return rounded(centred - fit.columns.times(rows, predictor.shift, predictor.slopes))


def whitened(fit: FitResult, rows: Rows) -> Array:
    """The rows in coordinates where the training columns are orthonormal."""
    assert fit.solution.root is not None
    return rounded(fit.columns.times(rows, fit.solution.predictor.shift, fit.solution.root))


def squared_lengths(coding: Coding, shift: Array, root: Real | None, rows: Rows) -> Array:
    """‖[1, x − shift]·root‖² for each row."""
    assert root is not None
    if type(root) is np.ndarray and len(root) <= NARROW and not rows.slots:
        parts = list(map(rounded, rows.dense))
        if parts and type(parts[0]) is np.ndarray:
            lengths = np.empty(rows.size)
            narrow_lengths(parts, np.ascontiguousarray(shift), np.ascontiguousarray(root), lengths)
            return lengths
    if coding.design.smooths and type(root) is np.ndarray and len(rows.slots) > _FEW_SLOTS:
        return _sparse_lengths(coding, shift, root, rows)
    chunks = rows.chunks(max(256, CHUNK_CELLS // coding.size))
    products = (rounded(coding.times(chunk, shift, root)) for chunk in chunks)
    return np.concatenate([np.einsum("ij,ij->i", each, each) for each in products])


def _sparse_lengths(coding: Coding, shift: Array, root: Array, rows: Rows) -> Array:
    """From the few columns that each row fills. An unseen level gets a column for its mixture."""
    extended = [root, np.zeros((1, root.shape[1]))]
    places = []
    for slot in rows.slots:
        places.append(own := coding.positions(slot.keys))
        for index, mixture in coding.mixtures(slot.keys).items():
            own[index] = coding.size + len(extended) - 1
            extended.append(mixture @ root)
    roots = np.vstack(extended)
    table = roots @ roots.T
    dense = np.arange(coding.size)[coding.dense]

    def lengths(chunk: Rows) -> Array:
        numbers = stack(list(map(rounded, chunk.dense)), np.empty((len(dense), chunk.size)))
        keys = np.empty((chunk.size, len(dense) + len(places)), np.int64)
        values = np.empty(keys.shape)
        keys[:, : len(dense)] = dense
        values[:, : len(dense)] = numbers.T - shift[dense]
        for k, (slot, own) in enumerate(zip(chunk.slots, places, strict=True), len(dense)):
            keys[:, k] = own[slot.codes]
            values[:, k] = 1.0 if slot.values is None else rounded(slot.values)
        out = np.empty(chunk.size)
        quadratic_forms(keys, values, table, out)
        return out

    return np.concatenate([lengths(chunk) for chunk in rows.chunks(_SPARSE_ROWS)])


def require_leverages(fit: FitResult) -> None:
    if not fit.transformation.has_leverages:
        raise LinealError(
            tr(
                "Intervals and influence() take {limit:,} levels at most in the absorbed factors "
                "after the largest. For the size of a new row's error, fit with test_size.",
                limit=limits.LEVERAGE_LEVELS,
            )
        )


def leverage(fit: FitResult, rows: Rows, transform: Array | float | None = None) -> Array:
    """The diagonal of the hat matrix of least squares, w·xᵀ(XᵀWX)⁻¹x. `transform` stands in for the
    part that is due to the transformation."""
    if transform is None:
        transform = fit.transformation.leverage(fit.transformation.locate(rows))
    lengths = squared_lengths(fit.columns, fit.solution.predictor.shift, fit.solution.root, rows)
    return rows.weighted(lengths + transform)
