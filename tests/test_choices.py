"""Subsets against leaps and against trying them all, and components against scikit-learn."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import correlated
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_smooths import ANSWERS, DATA

import lineal
from lineal import LinealError
from lineal.solvers import subsets
from lineal.solvers.problem import Constraints
from lineal.solvers.tall import Tall

SPARSE = "sparse ~ " + " + ".join(f"a{j}" for j in range(1, 13))


def test_the_best_of_each_size_is_that_of_leaps():
    problem = Tall(lineal.fit(SPARSE, DATA).result.moments, 0, Constraints(True))
    found, exhaustive = subsets.Search.of(problem, np.arange(12), [frozenset()] * 12).by_size()
    names = [[f"a{term + 1}" for term in sorted(found[size])] for size in range(1, 13)]
    assert exhaustive and names == ANSWERS["leaps"]["subsets"]


@pytest.mark.parametrize("rule, cost", [("aic", 2), ("bic", np.log(400))])
def test_criteria_choose_among_the_subsets_of_leaps(rule, cost):
    best = np.argmin(400 * np.log(ANSWERS["leaps"]["rss"]) + cost * np.arange(12))
    model = lineal.fit(SPARSE, DATA, select=rule)
    assert model.terms[1:] == ANSWERS["leaps"]["subsets"][best]
    assert_allclose(model.se, lineal.fit(model.formula, DATA).se)
    assert "optimistic" in model.notes[-1]


@pytest.mark.parametrize("seed", range(8))
def test_whole_terms_keep_their_hierarchy(seed):
    rng = np.random.default_rng(seed)
    x, _ = correlated(rng, 80, 3)
    g = rng.choice(list("pqrs"), 80)
    data = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "d": x[:, 0] + x[:, 2], "g": g}
    data["y"] = 0.5 * x[:, 0] * (g == "p") + 0.3 * data["d"] + rng.normal(size=80)
    terms = ["a", "b", "c", "d", "g", "a:g", "a:b"]
    every = (some for size in range(8) for some in combinations(terms, size))
    allowed = [some for some in every if {v for t in some for v in t.split(":")} <= set(some)]
    best = min(lineal.fit(f"y ~ {' + '.join(('1', *some))}", data).aic for some in allowed)
    model = lineal.fit(f"y ~ {' + '.join(terms)}", data, select="aic")
    assert model.aic == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize("rows", [50, 400])
@pytest.mark.parametrize("rule", ["bic", "cv"])
def test_many_terms_are_taken_stepwise(rng, rows, rule):
    x = rng.normal(size=(rows, 60))
    y = 3 * x[:, [3, 30, 59]].sum(1) + rng.normal(size=rows)
    model = lineal.fit(x, y, select=rule)
    assert {"x4", "x31", "x60"} <= set(model.terms) and "stepwise" in str(model)
    assert rows < 100 or len(model.terms) < 9
    assert_allclose(model.predict(x), model.fitted())


def test_each_fold_searches_afresh(rng):
    """On noise, the best subsets of all the rows would seem to beat the mean."""
    data = pl.DataFrame(rng.normal(size=(60, 21))).rename({"column_0": "y"})
    errors = lineal.fit("y ~ .", data, select="cv").tuning()["mse"]
    assert errors[3:8].min() > 0.95 * errors[0]
    chosen = lineal.fit("y ~ .", data, select="aic")
    assert chosen.r2 > 0.1 and lineal.compare([chosen], data)["r2"][0] < 0.05


@pytest.mark.parametrize("shape", [(90, 6), (25, 250)], ids=str)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("count", [1, 4])
def test_components_are_scikit_learns(rng, shape, standardize, count):
    x, y = correlated(rng, *shape)
    x = x * rng.uniform(1, 9, shape[1])
    scaler = StandardScaler(with_std=standardize)
    peers = {
        "pcr": make_pipeline(scaler, PCA(count, svd_solver="full"), LinearRegression()),
        "pls": PLSRegression(count, scale=standardize),
    }
    for option, peer in peers.items():
        model = lineal.fit(x, y, standardize=standardize, **{option: count})
        assert_allclose(model.predict(x + 1), peer.fit(x, y).predict(x + 1), 1e-8, 1e-8)


@pytest.mark.parametrize("option", ["pcr", "pls"])
def test_all_the_components_are_least_squares(option):
    formula = "sparse ~ a1 + a2 + g"
    got = lineal.fit(formula, DATA, weights="w", **{option: 4})
    assert_allclose(got.coef, lineal.fit(formula, DATA, weights="w").coef, 1e-9)


@pytest.mark.parametrize("option", ["pcr", "pls"])
def test_the_number_of_components_is_tuned_on_the_folds_of_compare(option, tmp_path):
    model = lineal.fit(SPARSE, DATA, **{option: "cv"})
    curve = model.tuning()
    assert model.components == curve["components"][curve["mse"].arg_min()]
    third = lineal.compare([lineal.fit(SPARSE, DATA, **{option: 3})], DATA)["rmse"][0]
    assert curve["mse"][3] == pytest.approx(third**2, 1e-8)
    model.save(tmp_path / "m.json")
    assert lineal.load(tmp_path / "m.json").predict(DATA, 0.9).equals(model.predict(DATA, 0.9))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"pcr": 13}, "13 components of 12"),
        ({"pcr": 2, "pls": 2}, "Cannot combine"),
        ({"select": "aic", "lasso": 1}, "no penalty"),
        ({"select": "aic", "by": "g"}, "one at a time"),
        ({"select": "aic", "auto": True}, "Cannot combine"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(SPARSE, DATA, **options)
