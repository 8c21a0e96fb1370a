"""Least squares on arrays. lineal's time includes validation and standard errors."""

from functools import partial

import numpy as np
from harness import Job, regression


def ours(x, y):
    import lineal

    def work():
        model = lineal.fit(x, y)
        return model.coef, model.se

    return work, lambda result: result[0]


def coefficients(estimator):
    return np.append(estimator.intercept_, estimator.coef_)


def intel(x, y):
    from sklearnex.linear_model import LinearRegression

    return lambda: LinearRegression().fit(x, y), coefficients


def statsmodels(x, y):
    import statsmodels.api as sm

    def work():
        fit = sm.OLS(y, sm.add_constant(x)).fit()
        return fit.params, fit.bse

    return work, lambda result: result[0]


def define(rng):
    for n, p, order, target in [
        (2_000_000, 10, "C", 3),
        (1_500_000, 13, "C", 3),
        (3_000_000, 7, "C", 3),
        (1_000_000, 100, "C", 2),
        (700_000, 131, "C", 2),
        (1_000_000, 40, "F", 2),
        (50_000, 1000, "C", 1),
    ]:
        name = f"OLS {n:,} × {p}" + ", column-major" * (order == "F")
        data = partial(regression, n=n, p=p, order=order)
        Job(name, data, {"lineal": ours, "intelex": intel}, {"intelex": target})
    for n, p in [(100, 5), (150, 8)]:
        contenders = {"lineal": ours, "statsmodels": statsmodels}
        Job(f"OLS {n} × {p}", partial(regression, n=n, p=p), contenders, {"statsmodels": 2})
