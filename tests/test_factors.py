"""The order of levels, gaps, unseen levels, and what the data cannot estimate."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.design.splits import Folds
from lineal.tables.base import Block

ORDER = ["unused", "low", "mid", "high"]
DOSES = pd.DataFrame(
    {
        "dose": pd.Categorical(["high", "mid", "low"] * 2, ORDER, ordered=True),
        "y": [4.9, 2.9, 0.9, 5.1, 3.1, 1.1],
    }
)


def written(write, path):
    write(path)
    return path


@pytest.mark.parametrize(
    "holder",
    [
        lambda _: DOSES,
        lambda _: DOSES.assign(dose=DOSES.dose.cat.as_unordered()),
        lambda _: pa.table(DOSES),
        lambda _: pl.from_pandas(DOSES).cast({"dose": pl.Enum(ORDER)}).lazy(),
        lambda _: iter([DOSES[:2], DOSES[2:]]),
        lambda path: written(DOSES.to_parquet, path),
        lambda path: written(DOSES.to_feather, path),
        lambda path: written(DOSES.assign(dose=DOSES.dose.cat.as_unordered()).to_parquet, path),
    ],
)
def test_a_declared_order_is_kept(holder, tmp_path):
    def fit(formula, **options):
        return lineal.fit(formula, holder(tmp_path / "t"), **options)

    model = fit("y ~ dose")
    assert model.terms == ["Intercept", "dose[T.mid]", "dose[T.high]"]
    assert_allclose(model.coef, [1, 2, 4])
    assert fit("y ~ C(dose, ref='mid')").terms[1].endswith("[T.low]")
    assert fit("y ~ 1", by="dose").keys == ORDER[1:]
    assert fit("y ~ 1 | dose").effects()["level"].to_list() == ORDER[1:]


def test_a_declared_order_outlasts_a_save_and_an_update(tmp_path):
    lineal.fit("y ~ dose", DOSES[DOSES.dose != "low"]).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    assert model.update(DOSES[DOSES.dose == "low"]).terms[1:] == ["dose[T.mid]", "dose[T.high]"]
    extended = model.update({"dose": ["extra"], "y": [9]})
    assert extended.terms[1:] == ["dose[T.high]", "dose[T.extra]"]


def test_bands_keep_their_order_and_an_accident_is_no_order():
    age = np.arange(1.0, 40)
    bands = pd.DataFrame({"band": pd.cut(age, [0, 5, 10, 40]), "y": np.sqrt(age)})
    assert lineal.fit("y ~ band", bands).terms[1:] == ["band[T.(5, 10]]", "band[T.(10, 40]]"]
    codes = ["10", "2", "9"] * 2
    for column in (
        pd.Series(codes, dtype="category"),
        pl.Series(codes, dtype=pl.Categorical),
        pa.array(codes).dictionary_encode(),
    ):
        assert lineal.fit("y ~ g", {"g": column, "y": age[:6]}).terms[1:] == ["g[T.9]", "g[T.10]"]


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"cov": "HC1"}, {"by": "k"}], ids=str)
def test_what_the_data_cannot_estimate_is_null(table, options, tmp_path):
    table["h"][table["g"] == "c"] = "u"
    data = table | {"k": np.arange(90) % 2, "t": table["x"] + 1.7e9, "same": np.full(90, 3.0)}
    data["twin"] = 2 * data["t"]
    lineal.fit("y ~ g * h + t + twin + same", data, **options).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    t = np.array([1.7e9, 1.7e9, 1.7e9, 1.7e9, 1.23456789e20])
    new = {"g": ["c"] * 5, "h": [*"uvuuu"], "t": t, "twin": 2 * t + [0, 0, 0.5, 0, 0]}
    found = model.predict(new | {"same": [3, 3, 3, 4, 3], "k": [1] * 5}, 0.9)
    assert found["prediction"].is_null().to_list() == [False, True, True, True, False]
    assert set(found["status"][1:4]) == {"not estimable"}
    assert np.isfinite(model.predict(data)).all()


def test_arrays_too_are_not_predicted_off_a_dependency(table):
    model = lineal.fit(np.outer(table["x"], [1, 2]), table["y"])
    with pytest.warns(lineal.LinealWarning, match="not estimable"):
        assert np.isnan(model.predict(np.array([[1.0, 2], [1, 3]]))).tolist() == [False, True]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "terms", ["x + g", "x * g + h", "g * h", "x | g", "x + g | h", "x | g + h"]
)
def test_an_unseen_level_gets_the_mean_effect(table, tmp_path, terms, weights):
    lineal.fit(f"y ~ {terms}", table, weights=weights, missing="impute").save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    new = {"x": [4.0] * 5, "g": ["a", "b", "c", "new", None], "h": ["v"] * 5}
    found = model.predict(new, 0.9)
    w = table["w"] if weights else np.ones(90)
    mean = np.average(found["prediction"][:3], weights=[w[table["g"] == g].sum() for g in "abc"])
    assert_allclose(found["prediction"][3:], mean, 1e-12)
    assert found["status"][3] == "unseen level of g" and "imputed g" in found["status"][4]
    widths = found["upper"] - found["lower"]
    assert widths[3] > widths[:3].min()


def test_intervals_for_unseen_levels_cover(rng):
    g = np.repeat(np.arange(120), 15)
    y = 3 * rng.normal(size=120)[g] + rng.normal(size=1800)
    for formula in ("y ~ C(g)", "y ~ 1 | g"):
        model = lineal.fit(formula, {"g": g[:900], "y": y[:900]}, missing="impute")
        found = model.predict({"g": g[900:]}, 0.9)
        assert 0.8 < ((found["lower"] < y[900:]) & (found["upper"] > y[900:])).mean() < 0.97


def test_gaps_are_a_level_and_every_cause_is_listed(table, cli):
    frame = pl.DataFrame(table).with_columns(g=pl.col("g").replace("a", None))
    model = lineal.fit("y ~ x + z + g", frame, missing="impute")
    assert model.terms[3:] == ["g[T.c]", "g[T.(missing)]"]
    assert_allclose(model.predict(frame), lineal.fit("y ~ x + z + g", table).predict(table))
    absorbed = lineal.fit("y ~ x + z | g", frame, missing="impute")
    assert_allclose(absorbed.coef, model.coef[1:3])
    model.save("m.json")
    pl.DataFrame(
        {"id": [1, 2, 3], "x": [None, None, 5], "z": [None, 99, 5], "g": [None, "q", "b"]}
    ).write_csv("n.csv")
    done = cli("predict", "m.json", "n.csv")
    assert [line.split(",")[-1] for line in done.out.splitlines()[1:]] == [
        "imputed g; imputed x; imputed z",
        "imputed x; unseen level of g; extrapolation",
        "ok",
    ]
    assert "Flagged 2 rows: imputed x (2)" in done.err


@pytest.mark.parametrize(
    "terms", ["x + g", "x * g", "x + C(g, ref='A')", "poly(x, 2) + g", "x | g"]
)
def test_folds_score_unseen_levels_at_the_mean_effect(table, small_blocks, terms):
    frame = pl.DataFrame(table | {"g": np.append(["A", "rare"], table["g"][2:])})
    curve = lineal.fit(f"y ~ {terms}", frame, ridge="cv", folds=5).tuning()
    parts = Folds.at_random(5, 0).part(Block({}, {}, 90))
    formula = f"y ~ {terms}".replace("C(g, ref='A')", "g")
    squares = 0.0
    for k in range(5):
        train, test = frame.filter(parts != k), frame.filter(parts == k)
        model = lineal.fit(formula, train, ridge=curve["ridge"][60], missing="impute")
        squares += np.square(test["y"] - model.predict(test)).sum()
    assert curve["mse"][60] == pytest.approx(squares / 90, 1e-9)


def test_hold_out_scores_every_test_row(table):
    data = table | {"g": np.arange(90) // 2}
    for formula in ("y ~ x + C(g)", "y ~ x | g"):
        assert lineal.fit(formula, data, test_size=0.7).holdout["test"]["n"] == 63


def test_folds_within_an_absorbed_factor_are_refused_by_name(table):
    with pytest.raises(lineal.LinealError, match="absorbed g with no effect for any test row"):
        lineal.fit("y ~ x | g", table, lasso="cv", fold_group="g")
