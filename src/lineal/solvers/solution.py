"""What a solver returns. Vectors run over the design's columns, with the ones first."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import log10
from typing import Any

import numpy as np

from lineal.numerics.double_double import Array, Real, rounded


@dataclass(slots=True)
class LinearPredictor:
    """The prediction level + [1, x − shift] · slopes, a form in which offsets cost no digits.

    The slopes are in extended precision where the columns all but cancel.
    """

    shift: Array
    level: float
    slopes: Real


@dataclass(slots=True)
class Dependencies:
    """Combinations of [1, x − shift] that are zero in every training row, one per aliased
    column."""

    columns: Array
    vectors: Array  # design columns × aliased columns
    members: Array  # likewise: whether an earlier column takes part


@dataclass(slots=True)
class SmoothTerm:
    """What REML made of a term with a penalty of its own."""

    edf: float
    f: float  # an approximate test that it is zero, on `df` degrees of freedom
    df: float
    spread: float  # the standard deviation of a factor's effects; NaN for a curve


@dataclass(slots=True)
class Solution:
    coef: Array  # NaN where aliased
    se: Array
    predictor: LinearPredictor
    residual_norm: float  # √Σwr². Norms are kept, not squares, so that no unit overflows
    total_norm: float
    explained_norm: float
    parameters: float  # the rank, or the effective degrees of freedom
    digits: float
    se_digits: float = 16.0
    # The slopes' covariance is (σ·root)(σ·root)ᵀ, where the errors are classical.
    root: Real | None = None
    dependencies: Dependencies | None = None
    converged: bool = True
    gap: float | None = None  # the duality gap over the null objective
    smooths: Sequence[SmoothTerm] = ()
    df: Array | None = None  # of each coefficient's t, as a model file of version 5 has them
    variance_components: Any = field(default=None, init=False)  # cached by inference; not saved


def digits_of(error: float) -> float:
    return -log10(error + 1e-15) if error < 0.99 else 0.0


def unshifted_root(solution: Solution) -> Array:
    """The root of the covariance of `coef`, over σ."""
    root = solution.root
    assert root is not None
    unshifted = rounded(root).copy()
    unshifted[0] = rounded(root[0] - root.T.dot(solution.predictor.shift))
    return unshifted


def kept_columns(solution: Solution) -> Array:
    """The columns of the root that are not aliased."""
    assert solution.root is not None
    return np.flatnonzero(rounded(solution.root).any(0))


def predictor_at(solution: Solution, coordinates: Array) -> LinearPredictor:
    """The plane that has these coordinates on the root's kept columns."""
    assert solution.root is not None
    return replace(
        solution.predictor, slopes=solution.root[:, kept_columns(solution)].dot(coordinates)
    )
