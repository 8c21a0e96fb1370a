"""Smooth terms and subsets. The automatic model has `prediction.py`."""

from functools import partial
from importlib import import_module

import numpy as np
from harness import Job, close, in_r, regression, stored

COLUMNS = 20
SHOWN = 200  # rows whose predictions are compared


def curved(rng):
    """lineal reads the table from Parquet, while R has it in memory before its clock starts."""
    x = rng.standard_normal((COLUMNS, 1_000_000))
    y = np.sin(x * np.linspace(0.2, 2, COLUMNS)[:, None]).sum(0) + rng.standard_normal(x.shape[1])

    def write(path):
        columns = {f"X{j + 1}": values for j, values in enumerate(x)} | {"y": y}
        import_module("polars").DataFrame(columns).write_parquet(path)

    return stored("curved.parquet", write), x.T, y


def our_curves(path, x, _):
    formula = "y ~ " + " + ".join(f"s(X{j + 1})" for j in range(COLUMNS))
    fit = partial(import_module("lineal").fit, formula, path)
    return fit, lambda model: model.predict(x[:SHOWN])


def bam(_, x, y, knots=20):
    terms = f"sprintf(\"s(X%d, bs = 'cr', k = {knots})\", 1:{COLUMNS})"
    return in_r(
        "suppressMessages(library(mgcv)); d <- data.frame(x, y)",
        f"bam(reformulate({terms}, 'y'), data = d, discrete = TRUE, nthreads = 2)",
        f"fitted(fit)[1:{SHOWN}]",
        {"OPENBLAS_NUM_THREADS": "1"},  # as mgcv advises, beside threads of its own
        x=x,
        y=y,
    )


def our_subset(x, y):
    fit = partial(import_module("lineal").fit, x, y, select="bic")
    return fit, lambda model: [f"x{j + 1}" in model.terms for j in range(x.shape[1])]


def leaps(x, y):
    return in_r(
        "library(leaps); colnames(x) <- 1:ncol(x)",
        "summary(regsubsets(x, y, nvmax = ncol(x), really.big = TRUE))",
        "fit$which[which.min(fit$bic), -1]",
        x=x,
        y=y,
    )


def define(_):
    Job(
        "Smooths of 1M × 20, from Parquet",
        curved,
        {"lineal": our_curves, "bam": bam, "bam, 10 knots": partial(bam, knots=10)},
        {"bam": 5},
        lambda a, b: np.std(a - b) < 0.05 * np.std(b),
    )
    for nonzero in (3, 15, 30):
        Job(
            f"Best subsets of 30 terms, {nonzero} of them real",
            partial(regression, n=1000, p=30, nonzero=nonzero),
            {"lineal": our_subset, "leaps": leaps},
            {"leaps": 2},
            close(0),
        )
