"""Each is a way in which a regression can be silently wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracles import digits, exact_fit, with_ones

import lineal
from lineal import LinealError, LinealWarning


def xy(table):
    return np.column_stack([table["x"], table["z"]]), table["y"]


def test_textbook_ridge_penalises_a_column_of_ones(table):
    x, y = xy(table)
    model = lineal.fit(with_ones(x), y, ridge=0.2, standardize=False, intercept=False)
    assert digits(model.coef, exact_fit(with_ones(x), y, penalty=[0.2] * 3)[0]) >= 12
    assert "0.2·‖β‖²" in str(model)


@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_acts_on_scaled_columns_with_weights_of_mean_one(table, intercept):
    (x, y), w = xy(table), table["w"] / table["w"].mean()
    scale = np.average((x - intercept * np.average(x, 0, w)) ** 2, 0, w)
    columns, penalty = (with_ones(x), [0, *7 * scale]) if intercept else (x, 7 * scale)
    model = lineal.fit(x, y, weights=1000 * w, ridge=7, intercept=intercept)
    assert digits(model.coef, exact_fit(columns, y, w, penalty)[0]) >= 12
    gram = columns.T @ (columns * w[:, None])
    assert model.edf == pytest.approx(np.trace(np.linalg.solve(gram + np.diag(penalty), gram)))
    assert np.isnan(model.p).all()


def test_ridge_of_zero_is_least_squares(table):
    assert lineal.fit(*xy(table), ridge=0).to_dict() == lineal.fit(*xy(table)).to_dict()


def test_ridge_aliases_nothing(rng):
    x, y = rng.normal(size=(6, 12)), rng.normal(size=6)
    x[:, 1], x[:, 2] = x[:, 0], 0.1
    model = lineal.fit(x, y, ridge=1e-9, standardize=False)
    assert digits(model.coef, exact_fit(with_ones(x), y, penalty=[0] + [1e-9] * 12)[0], 1e-3) >= 11
    assert lineal.fit(x, y, ridge=1).coef[3] == 0


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e12, 1e200])
@pytest.mark.parametrize("ridge", [0, 3])
def test_units_change_nothing(table, unit, ridge):
    x, y = xy(table)
    plain, scaled = lineal.fit(x, y, ridge=ridge), lineal.fit(x * [unit, 1], y, ridge=ridge)
    assert_allclose(scaled.coef * [1, unit, 1], plain.coef, 1e-12)
    assert_allclose(scaled.t, plain.t, 1e-11)
    assert_allclose(scaled.predict(x * [unit, 1]), plain.predict(x), 1e-12)
    assert lineal.fit(x, y * unit, ridge=ridge).r2 == pytest.approx(plain.r2, 1e-12)


def test_storage_changes_nothing(rng):
    x, y = rng.integers(0, 120, (60, 3)), rng.integers(0, 100, 60)
    want = exact_fit(with_ones(x), y)[0]
    stored = [x.astype(kind) for kind in ("i1", "u8", "f2", "f4", ">f8", "g", object)]
    frame = pd.DataFrame(x, columns=list("abc"))
    others = [x.tolist(), np.asfortranarray(x), scipy.sparse.csc_array(x), frame.astype("Int8")]
    for each in [
        *stored,
        *others,
        pl.from_pandas(frame),
        pa.table(frame),
        frame.astype("int8[pyarrow]"),
    ]:
        assert digits(lineal.fit(each, y.astype("i1")).coef, want) >= 12
    product = lineal.fit("y ~ a:b + I(c^2)", frame.assign(y=y).astype("i1"))
    assert digits(product.coef, exact_fit(with_ones(x[:, 2] ** 2, x[:, 0] * x[:, 1]), y)[0]) >= 12


def test_inputs_are_never_written_to(table):
    table["x"][3] = np.nan
    for values in table.values():
        values.flags.writeable = False
    assert lineal.fit("y ~ scale(x) + z + g", table, weights="w").n == 89


def test_dependencies_are_named(table):
    x, z = table["x"], table["z"]
    more = {"total": x + z, "dose": np.full(90, 0.1), "off": 0 * x, "nearly": 0.3 + (x > 5) * 5e-17}
    model = lineal.fit("y ~ x + z + w + total + dose + off + nearly", table | more)
    assert model.aliased == {
        "total": ["x", "z"],
        "dose": ["Intercept"],
        "off": [],
        "nearly": ["Intercept"],
    }
    assert np.isnan(model.coef[4:]).all() and model.rank == 4
    assert "total is aliased: it is a combination of x and z." in model.notes


def test_constant_response_and_no_freedom(table):
    flat = lineal.fit(table["x"], np.full(90, 0.1))
    assert flat.coef.tolist() == [0.1, 0] and np.isnan([flat.r2, *flat.t, *flat.p]).all()
    assert lineal.fit(table["x"], 1e6 + 1e-9 * table["x"]).r2 > 0.9
    line = lineal.fit([1, 2], [3, 5])
    assert line.coef.tolist() == [1, 2] and np.isnan(line.se).all()


def test_zero_weights_delete_rows_and_negative_ones_are_refused(table):
    (x, y), w = xy(table), table["w"] * (np.arange(90) >= 30)
    y[:30] = np.inf
    model = lineal.fit(x, y, weights=w)
    assert model.n == 60 and digits(model.se, exact_fit(with_ones(x[30:]), y[30:], w[30:])[1]) >= 12
    with pytest.raises(LinealError, match=r"negative.*row 30"):
        lineal.fit(x, y, weights=-w)


def test_one_mask_covers_the_columns_used(table):
    frame = pd.DataFrame(table)
    frame.loc[[1, 2], "x"] = frame.loc[2, "g"] = frame.loc[3, "w"] = frame.loc[4, "z"] = np.nan
    model = lineal.fit("y ~ center(x) + g", frame, weights="w")
    assert (model.n, model.to_dict()["missing"]) == (87, {"x": 2, "g": 1, "w": 1})
    assert_allclose(
        model.coef, lineal.fit("y ~ center(x) + g", frame.drop([1, 2, 3]), weights="w").coef
    )
    with pytest.raises(LinealError, match=r"'x'.*row 1"):
        lineal.fit("y ~ x", frame, missing="error")


@pytest.mark.parametrize(
    ("formula", "value"),
    [("y ~ z", np.inf), ("y ~ log(z)", 0), ("y ~ I(sqrt(z) > 1)", -1), ("y ~ z:g", np.inf)],
)
def test_impossible_values_name_row_and_column(table, formula, value):
    table["z"][41] = value
    with pytest.raises(LinealError, match=r"z.*row 41"):
        lineal.fit(formula, table)


def test_levels_are_sorted_and_come_from_the_rows_used(table):
    table["k"] = np.resize([10, 2, 7, 1], 90)
    table["x"][3::4] = np.nan
    model = lineal.fit("y ~ x + C(k)", table)
    assert model.terms[2:] == ["C(k)[T.7]", "C(k)[T.10]"]
    assert len({model.predict({"x": 1, "k": level})[0] for level in (7, 7.0, "7", "7.0")}) == 1


def test_transforms_keep_their_training_state(table):
    model = lineal.fit("y ~ poly(x, 2) + bs(z, df=5) + scale(w) + cut(w, 3)", table)
    assert_allclose(model.predict({k: v[:2] for k, v in table.items()}), model.predict(table)[:2])


def test_r2_without_an_intercept_is_uncentred_and_says_so(table):
    model, y = lineal.fit("y ~ 0 + x", table), table["y"]
    assert model.r2 == pytest.approx(1 - np.sum((y - model.coef * table["x"]) ** 2) / (y @ y))
    assert "Uncentred R²" in str(model)


def test_pandas_indexes_must_agree(table):
    frame = pd.DataFrame(table)
    with pytest.raises(LinealError, match="indexes"):
        lineal.fit(frame[["x"]], frame["y"][::-1])
    with pytest.raises(LinealError, match="indexes"):
        lineal.fit("y ~ x", frame, weights=frame["w"][::-1])


def test_every_row_is_predicted_or_says_why_not(table):
    model = lineal.fit("y ~ x + log(z) + g", table)
    new = {"g": ["a", "q", None, "b", "b", "a"], "x": [5, 5, 5, 99, np.nan, 5], "z": [4] * 5 + [0]}
    frame = model.predict(new, interval=0.95)
    assert frame["status"].to_list() == [
        "ok",
        "unseen level of g",
        "missing g",
        "extrapolation",
        "missing x",
        "undefined log(z)",
    ]
    assert frame["prediction"].is_null().to_list() == [False, True, True, False, True, True]
    with pytest.warns(LinealWarning, match="No prediction for 4 rows"):
        assert len(model.predict(new)) == 6


def test_an_empty_cell_is_not_estimable(table):
    table["h"][table["g"] == "c"] = "u"
    status = lineal.fit("y ~ g * h", table).predict({"g": ["c", "c"], "h": ["u", "v"]}, 0.9)[
        "status"
    ]
    assert status.to_list() == ["ok", "not estimable"]


def test_the_split_into_files_changes_nothing(table, tmp_path):
    frame = pl.DataFrame(table).sort("g", descending=True)
    frame[:25].write_csv(tmp_path / "a[1].csv")
    frame[25:].select(frame.columns[::-1]).write_parquet(tmp_path / "b.parquet")
    want = lineal.fit("y ~ x + g", frame.lazy()).coef
    for data in (tmp_path, str(tmp_path / "*.*"), sorted(tmp_path.iterdir())):
        assert_allclose(lineal.fit("y ~ x + g", data).coef, want, 1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rige": 1}, "ridge"),
        ({"ridge": -1}, "0 or more"),
        ({"sheet": "a"}, "does not apply"),
        ({"weights": [1]}, "rows"),
    ],
)
def test_bad_options_are_named(table, options, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(*xy(table), **options)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ g + x:g", "y ~ 0 + x:g", "y ~ x | g"])
@pytest.mark.parametrize("options", [{}, {"cluster": "h"}, {"ridge": "cv"}, {"weights": "w"}])
@pytest.mark.parametrize("column", ["x", "y"])
def test_a_gap_among_numbers_beside_complete_factors(table, formula, options, column):
    table[column][7] = np.nan
    model = lineal.fit(formula, table, **options)
    assert (model.n, model.n_dropped) == (89, 1) and np.isfinite(model.coef).all()
    table[column][7] = np.inf
    with pytest.raises(lineal.LinealError, match="infinite in row 7"):
        lineal.fit(formula, table, **options)
