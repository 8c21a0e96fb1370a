"""The automatic model as an estimator."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from lineal import api
from lineal.numerics.double_double import Array
from lineal.sklearn.base import row_weights, threads_for, with_parameters
from lineal.tables.frames import FrameTable
from lineal.tables.opening import is_frame


@with_parameters
class AutoRegressor(RegressorMixin, BaseEstimator):
    """Minimises the error of prediction by a choice of curves, shrinkage and interactions, as
    `lineal.fit(X, y, auto=True)` does. X may hold text, categoricals, dates and gaps.

    `model_` is the lineal model, and `formula_` the formula that was chosen. The held-out error
    and the intervals take about five fits, so they wait for `summary()`, an interval or a pickle.
    `random_state` draws their folds, and has no bearing on the predictions.

    >>> import polars as pl
    >>> homes = pl.read_csv("homes.csv")
    >>> lineal.sklearn.AutoRegressor().fit(homes.drop("price"), homes["price"]).formula_
    'price ~ pooled(s(area) + s(age) + s(C(district)))'
    """

    n_jobs: int | None = None
    random_state: Any = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table = self._two_dimensional(X)
        validate_data(self, table, y, skip_check_array=True)
        name = getattr(y, "name", None) or "y"
        response = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", estimator=self)
        response = column_or_1d(response, warn=True)
        check_consistent_length(table, response)
        self.model_ = api.fit(
            self._named(table),
            {str(name): response},
            auto=True,
            weights=row_weights(sample_weight, len(response)),
            seed=_seed(self.random_state),
            threads=threads_for(self.n_jobs),
        )
        self.formula_ = self.model_.formula
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        table = self._two_dimensional(X)
        validate_data(self, table, reset=False, skip_check_array=True)
        return self.model_.predict(self._named(table), threads=threads_for(self.n_jobs))

    def summary(self) -> str:
        """lineal's summary. The first call works out the held-out error."""
        check_is_fitted(self, "model_")
        return self.model_.summary()

    def _get_fitted_attr_html(self, doc_link: str = "") -> Any:
        """A notebook displays what `fit` returns, and printing `model_` would run the folds."""
        attributes = super()._get_fitted_attr_html(doc_link)
        attributes.pop("model_", None)
        return attributes

    def _two_dimensional(self, x: Any) -> Any:
        """A frame stays as it is, since an array would lose the types of its columns."""
        if is_frame(x) and not isinstance(x, Mapping):
            return x
        if isinstance(x, list | tuple) and np.asarray(x).dtype.kind == "U":
            x = np.array(x, object)  # or the numbers beside text would become text
        return check_array(x, dtype=None, ensure_all_finite=False, input_name="X", estimator=self)

    def _named(self, table: Any) -> dict[str, Any]:
        """Columns go by position, as in scikit-learn, under the names that they had in the fit."""
        if isinstance(table, np.ndarray):
            columns = list(table.T)
        else:
            frame = FrameTable.of(table)
            columns = [frame.data(name) for name in frame.header.names]
        numbered = [f"x{j + 1}" for j in range(len(columns))]
        names = getattr(self, "feature_names_in_", numbered)
        return dict(zip(names, columns, strict=True))


def _seed(random_state: Any) -> int:
    """A whole number stays as it is, so that the folds are those of lineal's `seed`."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
