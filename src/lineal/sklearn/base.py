"""What the estimators share: their input, their fitted attributes and their predictions."""

import warnings
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted, validate_data

from lineal.checks import amount, checked
from lineal.design.design import MatrixDesign
from lineal.design.source import Source
from lineal.errors import LinealError
from lineal.estimation.inputs import source_of
from lineal.estimation.responses import by_batch, estimate
from lineal.estimation.updating import batch_from, check_updatable, combine
from lineal.language import tr, tr_count
from lineal.model.model import Model
from lineal.model.several import Models
from lineal.numerics.double_double import Array
from lineal.options import Options
from lineal.results.result import FitResult
from lineal.specification import Specification

_NO_RIDGE = 1e-300  # asks for the solver of wide data, whose limit is the shortest solution


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def with_parameters[Estimator](cls: type[Estimator]) -> type[Estimator]:
    """Give an estimator a constructor that stores its annotated parameters, as a dataclass has."""
    dataclass(eq=False, repr=False, kw_only=True, match_args=False)(cls)
    # Dask hashes and copies a dataclass by its fields alone, which would lose what was fitted.
    delattr(cls, "__dataclass_fields__")
    return cls


class Linear(RegressorMixin, BaseEstimator):
    fit_intercept: bool
    positive: bool = False
    n_jobs: int | None = None
    _several_responses = True

    def _penalties(self, n: int, weight: float) -> tuple[Any, float]:
        """Convert alpha to lineal's ridge (perhaps one for each response) and lasso."""
        return 0.0, 0.0

    def _loss(self) -> dict[str, Any]:
        return {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_responses
        return tags

    def _is_plain(self, x: Any) -> bool:
        """Whether X can skip scikit-learn's checks, which take longer than a small fit."""
        floats = type(x) is np.ndarray and x.ndim == 2 and x.dtype.kind == "f"
        return floats and x.size > 0 and not hasattr(self, "feature_names_in_")

    def _checked(
        self, x: Any, y: Any, weights: Any, reset: bool = True
    ) -> tuple[Any, Array, Array | None]:
        plain_y = type(y) is np.ndarray and y.dtype.kind == "f"
        if reset and plain_y and self._is_plain(x) and y.shape == x.shape[:1]:
            self.n_features_in_ = x.shape[1]
        else:
            x, y = validate_data(
                self,
                x,
                y,
                reset=reset,
                accept_sparse=("csr", "csc"),
                y_numeric=True,
                multi_output=self._several_responses,
                ensure_all_finite=False,
            )
        return x, y, row_weights(weights, len(y))

    def _source(
        self, x: Any, y: Array, weights: Array | None, **more: Any
    ) -> tuple[Source, Specification]:
        settings = {
            "weights": weights,
            "intercept": self.fit_intercept,
            "standardize": False,
            "missing": "error",
            "bounds": (0, None) if self.positive else None,
            "threads": threads_for(self.n_jobs),
        }
        options = Options.of(settings | self._loss() | more)
        source = source_of(x, y, options)[0]
        design = source.design
        if hasattr(self, "feature_names_in_") and isinstance(design, MatrixDesign):
            design = replace(design, names=list(self.feature_names_in_))
        return source.changed(design=design, counted=True), Specification.of(options, design)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(*self._checked(X, y, sample_weight))

    @np.errstate(all="ignore")
    def _fit(self, x: Any, y: Array, weights: Array | None) -> Self:
        n = len(y) if weights is None else int(np.count_nonzero(weights))
        ridges, lasso = self._penalties(n, n if weights is None else weights.sum())
        if np.ndim(ridges) and np.size(ridges) not in (1, y.size // len(y)):
            raise ValueError(tr("alpha needs one value, or one for each target."))
        fits: list[FitResult] = []
        wide = x.shape[1] > max(n, 200) and not self._loss()
        for k, ridge in enumerate(np.ravel(ridges).tolist()):
            ridge = ridge or (_NO_RIDGE if wide and not lasso else None)
            source, spec = self._source(x, y, weights, ridge=ridge, lasso=lasso or None)
            try:
                if spec.ordinary:
                    every = estimate(source, spec)
                else:  # without the sample that intervals would need
                    every = [fit for batch in by_batch(source, spec) for fit in batch.fits]
            except LinealError:
                assert_all_finite(x, input_name="X")
                assert_all_finite(y, input_name="y")
                raise
            fits += every[k : k + 1] if np.size(ridges) > 1 else every
        return self._adopt(fits if weights is None else [fit.detached() for fit in fits], y.ndim)

    def _adopt(self, fits: list[FitResult], dimensions: int) -> Self:
        self.model_ = Model(fits[0]) if len(fits) == 1 else Models(fits)
        coef = np.array(list(map(_shortest, fits)))
        # For a y of one column, scikit-learn's penalised models flatten only their slopes.
        penalised = hasattr(self, "alpha") or hasattr(self, "alphas")
        flat = len(fits) == 1 and (dimensions == 1 or penalised)
        self.coef_ = coef[0, 1:] if flat else coef[:, 1:]
        intercepts = coef[0, 0] if dimensions == 1 else coef[:, 0]
        self.intercept_ = intercepts if self.fit_intercept else 0.0
        if hasattr(self, "max_iter") or hasattr(self, "solver"):
            self.n_iter_ = 1
        if not all(fit.solution.converged for fit in fits):
            warnings.warn(tr("The fit did not converge."), ConvergenceWarning, stacklevel=4)
        return self

    def predict(self, X: Any) -> Array:
        if not (self._is_plain(X) and X.shape[1] == getattr(self, "n_features_in_", None)):
            check_is_fitted(self)
            X = validate_data(
                self, X, reset=False, accept_sparse=("csr", "csc", "coo"), ensure_all_finite=False
            )
        with np.errstate(all="ignore"):
            if X.dtype == np.float64 or not isinstance(X, np.ndarray):
                result = X @ self.coef_.T
            else:  # converted a piece at a time
                step = (1 << 16) // X.shape[1] + 1
                pieces = [X[k : k + step] @ self.coef_.T for k in range(0, len(X), step)]
                result = np.concatenate(pieces)
            result += self.intercept_
            if not abs(result.sum()) < np.inf:
                assert_all_finite(X, input_name="X")
        return result

    def summary(self) -> str:
        """lineal's summary. It shows a term that depends on earlier ones as aliased."""
        check_is_fitted(self)
        return self.model_.summary()


class Updatable(Linear):
    @np.errstate(all="ignore")
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """As `fit` on all the rows so far."""
        if not hasattr(self, "model_"):
            return self.fit(X, y, sample_weight)
        x, y, weights = self._checked(X, y, sample_weight, reset=False)
        fits = list(self.model_.records())
        old = fits[0]
        check_updatable(old)
        if y.size // len(y) != len(fits):
            raise ValueError(
                tr_count(
                    "y needs {n} target, as before.", "y needs {n} targets, as before.", len(fits)
                )
            )
        weight = len(y) if weights is None else weights.sum()
        n = len(y) if weights is None else np.count_nonzero(weights)
        ridge, lasso = self._penalties(old.n + int(n), old.moments.weight + weight)
        if np.size(ridge) > 1:
            raise ValueError(tr("partial_fit needs one alpha for all the targets."))
        ridge = float(np.ravel(ridge)[0])
        source, spec = self._source(x, y, weights, ridge=ridge, lasso=lasso)
        options = spec.options.without_rows()
        fits = [replace(fit, options=options, penalty=spec.penalty.strength) for fit in fits]
        updated = []
        for _, same in groupby(fits, lambda fit: fit.coding.design.batch):
            batch = list(same)
            rows = source.changed(design=batch[0].coding.design)
            updated += combine(batch, [batch_from(rows, batch[0].coding)])
        return self._adopt(updated, y.ndim)


def row_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if not weights.ndim:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(tr("sample_weight needs one weight for each row."))
    if not weights.any():  # scikit-learn's checks match these words
        raise ValueError("sample_weight needs a weight that is not zero.")  # untranslated
    if weights.min() < 0:
        raise ValueError(tr("sample_weight cannot be negative."))
    return weights


def threads_for(n_jobs: int | None) -> int | None:
    return n_jobs if n_jobs and n_jobs > 0 else None


def strength(value: Any) -> Any:
    if np.ndim(value):
        return np.array([strength(each) for each in value])
    return checked("alpha", value, amount)


def _shortest(fit: FitResult) -> Array:
    """The intercept and slopes. Where columns are dependent, the slopes of least norm."""
    if fit.solution.dependencies is None:
        return fit.solution.coef
    coef = np.nan_to_num(fit.solution.coef)
    null = fit.solution.dependencies.vectors.copy()
    null[0] -= fit.solution.predictor.shift @ null
    return coef - null @ np.linalg.lstsq(null[1:], coef[1:], rcond=1e-15)[0]
