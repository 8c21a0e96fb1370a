"""A logged response: its correction to a mean, and the scale of each figure."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import real

import lineal


def capped_smearing(residuals):
    middle = np.median(residuals)
    sigma = np.median(np.abs(residuals - middle)) / 0.6745
    cap = max(middle + 4 * sigma, np.sort(residuals)[-max(3, len(residuals) // 1000)])
    return np.exp(np.minimum(residuals, cap)).mean()


def prices(rng, n, spread=0.4):
    x = rng.uniform(size=n)
    y = np.exp(1 + x + spread * rng.normal(size=n))
    return pl.DataFrame({"x": x, "y": y, "w": rng.uniform(1, 2, n), "g": np.arange(n) % 3})


def mistyped(frame, rows):
    y = frame["y"].to_numpy().copy()
    y[rows] *= 1e6
    return frame.with_columns(y=y)


@pytest.mark.parametrize("n", [9, 200, 5000])
@pytest.mark.parametrize("response", ["log(y)", "log2(y)"])
@pytest.mark.parametrize("options", [{}, {"ridge": 1}, {"loss": "huber"}, {"loss": "mm"}], ids=str)
def test_the_correction_follows_its_definition(rng, n, response, options):
    model = lineal.fit(f"{response} ~ x", mistyped(prices(rng, n), [4, 7]), **options)
    want = capped_smearing(model.residuals() * (1 if response == "log(y)" else np.log(2)))
    assert model.to_dict()["correction"] == pytest.approx(want, 1e-5)
    assert f"multiply by {want:.4g} to give a mean" in str(model)


def test_each_group_has_its_own_correction(rng, small_blocks):
    frame = mistyped(prices(rng, 600), [0, 3])
    fits = lineal.fit("log(y) ~ x", frame, by="g", weights="w")
    for g in range(3):
        rows = frame.filter(g=g)
        alone = lineal.fit("log(y) ~ x", rows, weights="w")
        assert_allclose(
            fits.predict(rows, 0.9, "mean")[:, :3], alone.predict(rows, 0.9, "mean")[:, :3]
        )
    assert "Correction" in str(fits) and "correction" in fits.table().columns


def test_the_order_and_split_of_rows_change_nothing(rng, request):
    frame = prices(rng, 3000, 0.01)
    want = lineal.fit("log(y) ~ x", frame).to_dict()["correction"]
    request.getfixturevalue("small_blocks")
    got = lineal.fit("log(y) ~ x", frame.sort("y")).to_dict()["correction"]
    assert got == pytest.approx(want, 1e-13)


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"loss": "mm"}, {"by": "g"}], ids=str)
def test_the_unit_of_the_weights_changes_no_prediction(rng, options):
    frame = prices(rng, 300)
    want, got = (
        lineal.fit("log(y) ~ x", rows, weights="w", **options).predict(rows[:5])
        for rows in (frame, frame.with_columns(pl.col("w") * 1e4))
    )
    assert_allclose(got, want, 1e-7)


@pytest.mark.parametrize("wild", [[], [10], [900, 901], [1199]])
@pytest.mark.parametrize("drift", [0, 1])
def test_an_update_or_merge_corrects_as_a_fit_on_all_rows(rng, tmp_path, wild, drift):
    later = prices(rng, 600, 0.6).with_columns(pl.col("y") * (drift * pl.col("x")).exp())
    frame = mistyped(pl.concat([prices(rng, 600, 0.2), later]), wild)
    frame = frame.with_columns(pl.col("w") * 1e4)

    def fit(rows):
        return lineal.fit("log(y) ~ x + C(g)", rows, weights="w")

    fit(frame[:600]).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json").update(frame[600:1199]).update(frame[1199:])
    for got in (model, lineal.merge([fit(frame[:600]), fit(frame[600:])])):
        assert_allclose(got.predict(frame[:5]), fit(frame).predict(frame[:5]), 0.01)


def test_one_mistyped_diamond_does_not_double_every_price():
    diamonds = real("ggplot2/diamonds")
    model = lineal.fit("log(price) ~ .", diamonds)
    assert 1 < model.to_dict()["correction"] < 1.02 and model.score(diamonds)["r2"] > 0.92


def test_a_response_that_is_mostly_zero_keeps_its_mean():
    visits = real("AER/DoctorVisits")
    predicted = lineal.fit("log1p(visits) ~ .", visits).predict(visits)
    assert predicted.mean() == pytest.approx(visits.visits.mean(), abs=0.015)


def test_the_formula_scale_is_that_of_a_logged_column(rng, cli):
    frame = prices(rng, 90).with_columns(log_y=pl.col("y").log())
    for options in ({}, {"ridge": 1}, {"by": "g"}):
        model, want = (lineal.fit(f"{y} ~ x", frame, **options) for y in ("log(y)", "log_y"))
        assert_allclose(
            model.predict(frame, 0.9, scale="formula")[:, :3], want.predict(frame, 0.9)[:, :3]
        )
        scores = model.score(frame, scale="formula")
        assert scores.pop("scale") == "log(y)" and scores == pytest.approx(want.score(frame))
    got = lineal.compare(["log(y) ~ x"], frame, scale="formula")
    assert got["rmse"][0] == pytest.approx(lineal.compare(["log_y ~ x"], frame)["rmse"][0])
    with pytest.raises(lineal.LinealError, match="same response"):
        lineal.compare(["log(y) ~ x", "y ~ x"], frame, scale="formula")
    with pytest.raises(lineal.LinealError, match="scale must be"):
        model.predict(frame, scale="log")


def test_every_error_figure_names_its_scale(rng, cli):
    prices(rng, 90).write_csv("t.csv")
    flags = ("--ridge=cv", "--test-size=0.2", "--diagnostics", "-o", "m.json")
    text = cli("fit", "log(y) ~ x", "t.csv", *flags).out
    for label in ("the RMSE of log(y)", "σ of log(y)", "Evaluation of y", "out RMSE of log(y)"):
        assert label in text
    assert "in units of y" in cli("score", "m.json", "t.csv").out
    assert cli("score", "m.json", "t.csv", "--scale=formula", "--json").json["scale"] == "log(y)"
    assert "in units of log(y)" in cli("compare", "m.json", "t.csv", "--scale=formula").out
    row = cli("predict", "m.json", "t.csv", "--scale=formula").out.splitlines()[1]
    assert 1 < float(row.split(",")[-2]) < 2.1


@pytest.mark.parametrize("loss", ["huber", "mm"])
@pytest.mark.parametrize("fill", [9999, 9.97e36])
def test_rows_that_a_robust_fit_sets_aside_do_not_set_the_factor(loss, fill):
    rng = np.random.default_rng(4)
    x = rng.normal(size=200)
    y = np.exp(1 + 0.5 * x + 0.3 * rng.normal(size=200))
    spoilt = np.where(np.arange(200) < 6, fill, y)
    model = lineal.fit("log(y) ~ x", {"x": x, "y": spoilt}, loss=loss)
    assert model.predict({"x": x}).mean() == pytest.approx(y.mean(), rel=0.12)


def test_a_zero_is_scored_in_the_units_of_its_column():
    model = lineal.fit("log(y) ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 4, 9]})
    new = {"x": [1, 2, 3], "y": [0, 2, 5]}
    errors = model.predict(new) - new["y"]
    assert model.score(new)["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert model.score(new, scale="formula")["n_dropped"] == 1
