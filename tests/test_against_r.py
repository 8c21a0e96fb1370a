"""Against the answers that r/answers.R stored."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal

FOLDER = Path(__file__).parent / "r"
ROW = pl.int_range(pl.len()) + 1
DATA = pl.read_csv(FOLDER / "table.csv").with_columns(
    region=pl.col("firm") % 7, job=ROW * ROW % 389 // 3, plant=ROW // 4
)
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
TERMS = "a + b + c + g"


@pytest.fixture(params=["plain", "weighted", "weighted, in blocks"])
def r(request):
    """R's answers, with a function that fits as it did."""
    if "blocks" in request.param:
        request.getfixturevalue("small_blocks")
    weights = None if request.param == "plain" else "w"

    def fit(formula=f"y ~ {TERMS}", **options):
        return lineal.fit(formula, DATA, weights=weights, **options)

    return ANSWERS[request.param.split(",")[0]] | {"fit": fit}


def test_least_squares(r):
    model = r["fit"]()
    for name, want in r["ols"].items():
        assert_allclose(
            model.confint(0.9) if name == "confint" else getattr(model, name), want, 1e-10
        )
    for kind in ("prediction", "mean"):
        assert_allclose(model.predict(DATA[:5], 0.95, kind).drop("status"), r[kind], 1e-11)


def test_robust_errors(r):
    clusters = {"firm": "firm", "both": ["firm", "year"]}
    for kind, want in r["errors"].items():
        options = {"cluster": clusters[kind]} if kind in clusters else {"cov": kind}
        assert_allclose(r["fit"](**options).se, want, 1e-10, err_msg=kind)
    assert r["fit"](cluster=["firm", "year"]).to_dict()["df_test"] == 11


def test_hypotheses(r):
    model = r["fit"]()
    for test, key in [
        (model.wald("a = 2, b + c = -1"), "wald"),
        (model.wald("2*a - 1 = 3, -b = c + 1, a/2 = 1"), "wald"),
        (r["fit"](cov="HC3").wald("g = 0"), "wald_hc3"),
        (r["fit"](cov="HC3").wald("g[T.q] = `g[T.r]` = 0"), "wald_hc3"),
        (model.f_test(r["fit"]("y ~ a + b")), "nested"),
    ]:
        assert_allclose([test["f"], test["p"]], r[key], 1e-9)
    for kind, want in enumerate(r["anova"], 1):
        assert_allclose(r["fit"]("y ~ a * g + b").anova(kind)["sum_sq"], want, 1e-10)


def test_diagnostics(r):
    model = r["fit"]()
    for name, want in r["influence"].items():
        assert_allclose(model.influence()[name], want, 1e-9)
    assert_allclose(list(r["fit"]("y ~ a + b + c").diagnostics()["vif"].values()), r["vif"], 1e-10)
    for name, want in (r["tests"] or {}).items():
        got = model.diagnostics()[name]
        assert_allclose([got["statistic"], got["p"]] if isinstance(got, dict) else got, want, 1e-9)


@pytest.mark.parametrize(
    ("key", "options"),
    [("huber", {"loss": "huber"}), ("mm", {"loss": "mm"}), ("quantile", {"quantile": 0.3})],
)
def test_robust_fits(r, key, options):
    model = r["fit"](f"v ~ {TERMS}", **options)
    assert model.converged
    for name, want in r[key].items():
        assert_allclose(getattr(model, name), want, 1e-6 if key == "mm" else 1e-9, err_msg=name)


def test_huber_with_robust_errors():
    clusters = {"firm": "firm", "both": ["firm", "year"]}
    for kind, want in ANSWERS["plain"]["huber_errors"].items():
        options = {"cluster": clusters[kind]} if kind in clusters else {"cov": kind}
        model = lineal.fit(f"v ~ {TERMS}", DATA, loss="huber", **options)
        assert_allclose(model.se, want, 1e-9, err_msg=kind)


def test_huber_with_absorbed_factors(r):
    model = r["fit"]("v ~ a + b | firm + year", loss="huber")
    for name in ("coef", "se", "sigma"):
        assert_allclose(getattr(model, name), r["huber_absorbed"][name], 1e-8, err_msg=name)
    if want := r["huber_absorbed"]["HC3"]:
        assert_allclose(r["fit"](model.formula, loss="huber", cov="HC3").se, want, 1e-7)


def test_mm_errors_allow_for_unequal_variance_already(r):
    """lmrob's differ from HC0 only in a term of the scale's, of the order of 1/n."""
    assert_allclose(r["fit"](f"v ~ {TERMS}", loss="mm", cov="HC0").se, r["mm"]["se"], 1e-3)


def test_lasso(r):
    for key, options in {
        "lasso": {},
        "raw_lasso": {"standardize": False},
        "bounded": {"bounds": (-0.5, 1.5)},
        "free": {"penalty_factor": {"a": 0, "b": 2}},
    }.items():
        coef = r["fit"](lasso=0.1, **options).coef
        assert_allclose(coef, r[key], 1e-9, err_msg=key)
        assert np.array_equal(coef == 0, np.equal(r[key], 0))


def test_absorbed_factors(r):
    want, formula = r["absorbed"], "y ~ a + b | firm + year"
    for key, options in {
        "classical": {},
        **{kind: {"cov": kind} for kind in ("HC1", "HC2", "HC3")},
        "firm": {"cluster": "firm"},
    }.items():
        model = r["fit"](formula, **options)
        assert model.terms == ["a", "b"]
        assert_allclose([model.coef, model.se], [want["coef"], want[key]], 1e-10)
        assert_allclose([model.r2, model.aic], [want["r2"], want["aic"]], 1e-10)


def test_nested_factors_and_singletons_as_fixest(r):
    for case in r["panels"]:
        clusters = case["errors"].lstrip("~").split(" + ")
        options = {"cov": "HC1"} if clusters == ["hetero"] else {"cluster": clusters}
        model = r["fit"](case["formula"].replace("^", ":"), **options)
        assert_allclose(model.se, case["se"], 1e-8, err_msg=str(case))
        singletons = len(DATA) - case["rows"]
        assert (model.n, model.to_dict()["singletons"]) == (len(DATA), singletons)
        assert (f"Singletons: {singletons} row" in str(model)) == bool(singletons)
