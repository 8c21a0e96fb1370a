"""scikit-learn estimators, with scikit-learn's parameters and conventions."""

from lineal.sklearn.automatic import AutoRegressor
from lineal.sklearn.fixed import (
    ElasticNet,
    HuberRegressor,
    Lasso,
    LinearRegression,
    QuantileRegressor,
    Ridge,
)
from lineal.sklearn.tuned import ElasticNetCV, LassoCV, RidgeCV

__all__ = [
    "AutoRegressor", "ElasticNet", "ElasticNetCV", "HuberRegressor", "Lasso", "LassoCV",
    "LinearRegression", "QuantileRegressor", "Ridge", "RidgeCV",
]  # fmt: skip
