import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import correlated
from sklearn import clone, config_context
from sklearn import linear_model as theirs
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import lineal
from lineal import sklearn as ours
from lineal.estimation import appraisal

TIGHT = {"tol": 1e-13, "max_iter": 1_000_000}
NAMESAKES = [name for name in ours.__all__ if name != "AutoRegressor"]
CANNOT_HOLD = {
    "AutoRegressor": {
        "check_sample_weight_equivalence_on_dense_data": (
            "A weight is a precision. Repeated rows are more evidence, so they are shrunk less."
        )
    }
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ours.__all__)
def test_check_estimator(name):
    declared = CANNOT_HOLD.get(name, {})
    results = check_estimator(getattr(ours, name)(), expected_failed_checks=declared)
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == set(declared)


@pytest.mark.parametrize("shape", [(80, 6), (30, 45), (25, 230)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LinearRegression", {}),
        ("LinearRegression", {"fit_intercept": False}),
        ("Ridge", {"alpha": 3}),
        ("RidgeCV", {"alphas": np.geomspace(0.01, 100, 9)}),
        ("RidgeCV", {"cv": 3}),
        ("Lasso", {"alpha": 0.1, **TIGHT}),
        ("ElasticNet", {"alpha": 0.1, "positive": True, **TIGHT}),
        ("LassoCV", {"alphas": 8, "eps": 0.02, **TIGHT}),
        (
            "ElasticNetCV",
            {"l1_ratio": [0.3, 0.9], "alphas": 5, "eps": 0.02, "cv": TimeSeriesSplit(3), **TIGHT},
        ),
        ("QuantileRegressor", {"quantile": 0.31, "alpha": 0.05}),
    ],
)
def test_changing_the_import_changes_nothing(rng, shape, weighted, name, parameters):
    x, y = correlated(rng, *shape)
    w = rng.uniform(0.5, 4, len(y)) if weighted else None
    got, want = (getattr(module, name)(**parameters).fit(x, y, w) for module in (ours, theirs))
    for attribute in (
        "coef_",
        "intercept_",
        "alpha_",
        "alphas_",
        "l1_ratio_",
        "mse_path_",
        "best_score_",
        "rank_",
    ):
        if hasattr(want, attribute):
            assert_allclose(
                getattr(got, attribute), getattr(want, attribute), 1e-6, 1e-8, err_msg=attribute
            )
    assert "R²" in got.summary()


def test_dependent_columns_several_targets_and_names(rng):
    x, y = correlated(rng, 50, 3)
    frame, both = (
        pd.DataFrame(x, columns=list("abc")).assign(d=lambda f: 2 * f.a + 1),
        np.column_stack([y, -y]),
    )
    for name, given in [("LinearRegression", {}), ("Ridge", {"alpha": np.array([1.0, 9.0])})]:
        got, want = (getattr(module, name)(**given).fit(frame, both) for module in (ours, theirs))
        assert_allclose(got.coef_, want.coef_, 1e-9)
        assert_allclose(got.predict(frame), want.predict(frame), 1e-9)
    assert "d is aliased" in ours.LinearRegression().fit(frame, y).summary()


@pytest.mark.parametrize(
    "model", [ours.LinearRegression(), ours.Ridge(5), ours.ElasticNet(0.1)], ids=repr
)
def test_partial_fit_equals_fit(rng, model):
    x, y = correlated(rng, 90, 5)
    w = rng.uniform(1, 3, 90)
    for rows in np.split(np.arange(90), [2, 3, 40]):
        model.partial_fit(x[rows], y[rows], w[rows])
    assert_allclose(model.coef_.copy(), model.fit(x, y, w).coef_, 1e-10)


def test_pipelines_searches_and_unknown_parameters(rng):
    x, y = correlated(rng, 60, 4)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), ours.Lasso()), {"lasso__alpha": [0.01, 9]}
    )
    assert search.fit(x, y).best_params_ == {"lasso__alpha": 0.01}
    with pytest.raises(TypeError, match="alpha_per_target"):
        ours.RidgeCV(alpha_per_target=True)


@pytest.mark.parametrize("name", NAMESAKES)
def test_parameters_and_attributes_differ_only_as_the_manual_says(rng, name):
    x, y = correlated(rng, 40, 3)
    got, want = (getattr(module, name)().fit(x, y) for module in (ours, theirs))
    other_parameters = {key for key, _ in got.get_params().items() ^ want.get_params().items()}
    listed = {"HuberRegressor": {"alpha"}, "RidgeCV": {"alpha_per_target", "store_cv_results"}}
    assert other_parameters == listed.get(name, set())
    public = [key for key in dir(want) if not key.startswith("_") and hasattr(want, key)]
    absent = {key for key in public if not hasattr(got, key)}
    assert absent <= other_parameters | {"path", "solver_"}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", NAMESAKES)
def test_a_target_of_one_column_gives_the_same_shapes(rng, name, intercept):
    x, y = correlated(rng, 40, 3)

    def shapes(module):
        model = getattr(module, name)(fit_intercept=intercept).fit(x, y[:, None])
        return [np.shape(each) for each in (model.coef_, model.intercept_, model.predict(x))]

    assert shapes(ours) == shapes(theirs)


@pytest.mark.parametrize(
    "folds",
    [
        [(np.r_[0:40, 0:20, 0:20], np.r_[40:80, 40:50])],
        [(np.arange(60), np.arange(30, 80))],
        [(np.arange(80) < 50, np.arange(80) >= 50), (np.arange(-30, 0), np.arange(50))],
        [(np.r_[0:20, 0:20], np.arange(40, 80)), (np.arange(40, 80), np.arange(40))],
    ],
    ids=["repeats", "overlap", "masks", "nearly a partition"],
)
def test_any_rows_may_make_a_fold(rng, folds):
    x, y = correlated(rng, 80, 4)
    w = rng.uniform(1, 3, 80)
    got = ours.ElasticNetCV(alphas=5, cv=folds).fit(x, y, w)
    want = theirs.ElasticNetCV(alphas=5, cv=folds, **TIGHT).fit(x, y, w)
    assert_allclose(got.mse_path_, want.mse_path_, 1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "parameters", "result"),
    [("LassoCV", {"alphas": 5, **TIGHT}, "mse_path_"), ("RidgeCV", {}, "best_score_")],
)
def test_groups_are_routed_to_the_splitter(rng, name, parameters, result, weighted):
    x, y = correlated(rng, 80, 4)
    metadata = {"groups": np.arange(80) % 8}
    if weighted:
        metadata["sample_weight"] = rng.uniform(1, 3, 80)

    def fitted(module):
        model = getattr(module, name)(cv=GroupKFold(4), **parameters)
        make_pipeline(model.set_fit_request(sample_weight=True)).fit(x, y, **metadata)
        return getattr(model, result)

    with config_context(enable_metadata_routing=True):
        assert_allclose(fitted(ours), fitted(theirs), 1e-6)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        getattr(ours, name)().fit(x, y, **metadata)


def test_dask_tells_apart_estimators_that_differ_only_in_what_they_have_fitted():
    from dask.base import tokenize

    first, second = (ours.Ridge().fit([[0], [1], [2]], [0, 1, y]) for y in (2, 9))
    assert tokenize(first) != tokenize(second)


@pytest.fixture
def untidy(rng):
    n = 300
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "town": rng.choice(["Ayr", "Ely", "Rye"], n),
            "grade": pd.Categorical(rng.choice([3, 1, 2], n)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(n), "D"),
        },
        index=rng.permutation(n),
    )
    y = frame["size"] ** 2 + 2 * (frame.town == "Ely") + 2 * (frame.grade == 2)
    y += frame.day.dt.day_of_year / 50 + rng.normal(0, 0.1, n)
    return frame.mask(rng.random(frame.shape) < 0.02), y.rename("rent")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_automatic_estimator_is_the_automatic_model(rng, untidy, library):
    x, y = untidy
    if library == "polars":
        x = pl.from_pandas(x.assign(grade=x.grade.cat.rename_categories(str)))
        y = pl.from_pandas(y)
    w = rng.uniform(1, 3, len(y))
    got = ours.AutoRegressor(random_state=7).fit(x, y, w)
    want = lineal.fit(x, y, auto=True, weights=w, seed=7)
    assert got.formula_ == want.formula
    assert all(name in got.formula_ for name in ["rent", *got.feature_names_in_])
    assert_allclose(got.predict(x), want.predict(x))
    assert got.summary() == want.summary()


def test_the_automatic_estimator_composes(untidy):
    x, y = untidy
    fewer = FunctionTransformer(lambda frame: frame.drop(columns="town"))
    pipeline = make_pipeline(fewer, ours.AutoRegressor())
    search = GridSearchCV(pipeline, {"functiontransformer": [fewer, "passthrough"]}, cv=3)
    assert search.fit(x, y).best_params_ == {"functiontransformer": "passthrough"}
    model = search.best_estimator_[-1]
    assert cross_val_score(model, x, y, cv=3).min() > 0.85
    assert not hasattr(clone(model), "model_")
    copy = pickle.loads(pickle.dumps(model))
    assert_allclose(copy.predict(x), model.predict(x))
    assert copy.summary() == model.summary()


def test_the_automatic_estimator_takes_columns_by_position(untidy):
    x, y = untidy
    x = x.drop(columns="grade")  # whose levels an array would take for numbers
    named = ours.AutoRegressor().fit(x, y)
    want = named.predict(x)
    for unnamed in (x.set_axis(range(3), axis=1), x.to_numpy()):
        assert_allclose(ours.AutoRegressor().fit(unnamed, y).predict(unnamed), want)
        with pytest.warns(UserWarning, match="feature names"):
            assert_allclose(named.predict(unnamed), want)
    with pytest.raises(ValueError, match="same order"):
        named.predict(x[x.columns[::-1]])
    rows = x[["size", "town"]].fillna({"town": "Ayr"}).to_numpy().tolist()
    assert "s(x1" in ours.AutoRegressor().fit(rows, y).formula_


def test_the_automatic_estimator_predicts_every_row(untidy):
    x, y = untidy
    new = x.head(2).assign(size=[np.nan, 1e9], town=["Looe", None], day=pd.NaT)
    assert np.isfinite(ours.AutoRegressor().fit(x, y).predict(new)).all()


def test_the_held_out_error_waits_for_the_summary(rng, monkeypatch):
    x, y = correlated(rng, 120, 3)
    want = ours.AutoRegressor().fit(x, y).summary()
    with monkeypatch.context() as patch:
        patch.setattr(appraisal, "folds_of", lambda *_: pytest.fail("It was appraised."))
        model = ours.AutoRegressor().fit(x, y)
        model.score(x, y)
        clone(model)
        repr(model)
        model._repr_html_()
    x[:] = 0
    y[:] = 0
    assert "Held-out error" in want
    assert model.summary() == want


@pytest.mark.parametrize("name", ours.__all__)
def test_a_negative_weight_is_refused_by_name(rng, name):
    with pytest.raises(ValueError, match="sample_weight cannot be negative"):
        getattr(ours, name)().fit(*correlated(rng, 20, 2), np.arange(-1, 19))
