"""Lasso paths and tuning, on standardised columns so that every contender has one objective.

An answer is the duality gap at each penalty, over the null objective. Both contenders must bring
it under the job's limit, and each peer's tolerance is set so that it only just does.
"""

from functools import partial
from importlib import import_module

import numpy as np
from harness import Job, close, in_r, regression

from jobs import files


def both_under(gap):
    return lambda ours, theirs: max(ours.max(), theirs.max()) <= gap


def problem(rng, n, p, smallest):
    x, y = regression(rng, n, p, "F" if p > n else "C", nonzero=20)
    x -= x.mean(0)
    x /= x.std(0)
    y = (y - y.mean()) / y.std()
    return x, y, np.abs(y @ x).max() / n * np.geomspace(1, smallest, 100)


def gaps(x, y, penalties, slopes):
    """Of the lasso with an intercept, from the residuals shrunk until they are dual feasible."""
    residuals = y[:, None] - x @ np.transpose(slopes)
    residuals -= residuals.mean(0)
    share = np.minimum(penalties * len(y) / np.abs(x.T @ residuals).max(0), 1)
    primal = residuals.var(0) + 2 * penalties * np.abs(slopes).sum(1)
    dual = 2 * share * (y @ residuals) / len(y) - share**2 * residuals.var(0)
    return (primal - dual) / y.var()


def our_path(x, y, penalties):
    import lineal

    work = partial(lineal.path, x, y, lasso=penalties)
    return work, lambda path: gaps(x, y, penalties, path.coef[:, 1:])


def sklearn_path(x, y, penalties):
    from sklearn.linear_model import lasso_path

    work = partial(lasso_path, x, y, alphas=penalties, tol=1e-5)
    return work, lambda path: gaps(x, y, penalties, path[1].T)


def adelie(x, y, penalties):
    import adelie as ad

    settings = {
        "early_exit": False,
        "progress_bar": False,
        "n_threads": 2,
        "tol": 1e-12,
    }
    work = partial(ad.grpnet, x, ad.glm.gaussian(y), lmda_path=penalties, **settings)
    return work, lambda state: gaps(x, y, penalties, state.betas.toarray())


def glmnet(x, y, penalties):
    result = in_r(
        "suppressMessages(library(glmnet)); glmnet.control(devmax = 1, fdev = 0)",
        "glmnet(x, y, lambda = l, standardize = FALSE, thresh = 1e-12, maxit = 1e8)",
        "as.matrix(fit$beta)",
        x=x,
        y=y,
        l=penalties,
    )
    slopes = np.reshape(result["answer"], (len(penalties), -1))
    return result | {"answer": gaps(x, y, penalties, slopes)}


def sparse_problem(rng, divisor=20):
    from scipy import sparse

    n, p = 20_000, 50_000
    # Neighbouring columns share half of their rows and values.
    half = sparse.random_array(
        (n, p + 1), density=0.0005, format="csc", rng=rng, data_sampler=rng.standard_normal
    )
    x = sparse.csc_matrix(half[:, 1:] + half[:, :-1])
    y = x @ (rng.standard_normal(p) * (rng.random(p) < 0.01)) + 0.3 * rng.standard_normal(n)
    y /= y.std()
    return x, y, np.abs((y - y.mean()) @ x).max() / n / divisor


def sparse_lasso(module, **settings):
    def contender(x, y, penalty):
        work = partial(import_module(module).Lasso(alpha=penalty, **settings).fit, x, y)
        return work, lambda fit: gaps(x, y, penalty, fit.coef_[None])

    return contender


def tuned(module, kind):
    """The same folds and grid through either library: ten folds, or for ridge, leave-one-out."""

    def contender(x, y, _):
        settings = {"alphas": np.geomspace(1e-3, 1e3 * len(y), 100)}
        if kind == "Lasso":
            settings = {"cv": 10, "eps": 1e-4, "tol": 1e-6, "max_iter": 100_000, "n_jobs": 2}
        model = getattr(import_module(module), f"{kind}CV")(**settings)
        return partial(model.fit, x, y), lambda fit: fit.predict(x[:999])

    return contender


def define(rng):
    tall, wide = (
        partial(problem, n=100_000, p=200, smallest=1e-4),
        partial(problem, n=500, p=20_000, smallest=1e-2),
    )
    Job(
        "Lasso path, 100,000 × 200",
        tall,
        {"lineal": our_path, "scikit-learn": sklearn_path, "glmnet": glmnet},
        {"scikit-learn": 2, "glmnet": 2},
        both_under(1e-4),
    )
    Job(
        "Lasso path, 500 × 20,000",
        wide,
        {"lineal": our_path, "adelie": adelie, "glmnet": glmnet},
        {"adelie": 3, "glmnet": 5},
        both_under(1e-4),
    )
    peers = {
        "skglm": sparse_lasso("skglm", tol=1e-9),
        "celer": sparse_lasso("celer", tol=1e-6),
        "scikit-learn": sparse_lasso("sklearn.linear_model", tol=1e-6),
    }
    Job(
        "Sparse lasso, 20,000 × 50,000",
        sparse_problem,
        {"lineal": sparse_lasso("lineal.sklearn"), **peers},
        dict.fromkeys(peers, 2),
        both_under(1e-6),
    )
    peers = {
        "skglm": sparse_lasso("skglm", tol=1e-9, max_iter=1000),
    }
    Job(
        "Sparse lasso, 20,000 × 50,000, nearly interpolating",
        partial(sparse_problem, divisor=1000),
        {"lineal": sparse_lasso("lineal.sklearn"), **peers},
        dict.fromkeys(peers, 2),
        both_under(1e-5),
    )
    for kind in ("Lasso", "Ridge"):
        ours, theirs = (tuned(name, kind) for name in ("lineal.sklearn", "sklearn.linear_model"))
        contenders = {"lineal": ours, "scikit-learn": theirs}
        Job(f"{kind}CV, 100,000 × 200", tall, contenders, {"scikit-learn": 20}, close(1e-4))
    Job(
        "Tuned lasso from a CSV of 20M rows",
        lambda _: [files.csv(20_000_000), "--lasso", "cv"],
        {"lineal": files.ours},
        megabytes=600,
    )
