"""The automatic model, on tables whose truth is known."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError
from lineal.automatic import sample


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def made(rng, n):
    x, z, noise = rng.random((3, n))
    g = rng.choice(list("abcd"), n)
    mean = np.sin(6 * x) + 2 * z * (g == "a")
    columns = {"x": x, "z": z, "g": g, "noise": noise, "y": mean + rng.normal(0, 0.2, n)}
    return pl.DataFrame(columns), mean


@pytest.fixture
def data(rng):
    return made(rng, 600)[0]


def test_it_finds_curves_and_interactions(rng, data):
    model = lineal.fit("y ~ .", data, auto=True)
    assert model.formula.startswith("y ~ pooled(s(x) + s(z) + s(C(g))")
    assert "s(z, C(g))" in model.formula
    new, mean = made(rng, 2000)
    assert rms(model.predict(new) - mean) < 0.08
    assert np.isnan([model.se, model.p]).all()


def test_most_columns_of_noise_go(rng):
    x = rng.normal(size=(1000, 20))
    model = lineal.fit(x, x[:, 0] ** 2 + x[:, 1] + rng.normal(size=1000), auto=True)
    left_out = model.to_dict()["left_out"]
    assert len(left_out) >= 15 and not {"x1", "x2"} & set(left_out)
    assert_allclose(model.predict(x), model.fitted(x, model.fitted() + model.residuals()))


@pytest.mark.parametrize("logged", [False, True])
def test_it_chooses_the_scale(rng, logged):
    x = rng.normal(size=(800, 4))
    y = 12 + 2 * x.sum(1) / (1 + 3 * logged) + rng.normal(0, 0.2, 800)
    model = lineal.fit(x[y > 0], np.exp(y[y > 0]) if logged else y[y > 0], auto=True)
    assert model.response == ("log(y)" if logged else "y")


def test_its_formula_gives_the_same_model(rng, data):
    gaps = pl.Series(rng.random(600) < 0.1)
    data = data.with_columns(
        pl.when(~gaps).then("x").alias("x"),
        pl.when(~gaps.reverse()).then("g").alias("g"),
        y=pl.col("y").exp(),
    )
    model = lineal.fit("y ~ .", data, auto=True)
    again = lineal.fit(model.formula, data)
    assert again.n == model.n == 600 and "s(x, gaps=True)" in model.formula
    assert_allclose(again.predict(data), model.predict(data), 1e-12)


def test_units_order_and_blocks_change_nothing(request, data, tmp_path):
    model = lineal.fit("y ~ .", data, auto=True)
    moved = data.with_columns(x=1e3 * pl.col("x") - 1e5, y=pl.col("y") * 1e-60)
    assert_allclose(
        lineal.fit("y ~ .", moved, auto=True).predict(moved) * 1e60, model.predict(data), atol=1e-7
    )
    request.getfixturevalue("small_blocks")
    data.reverse().write_csv(tmp_path / "t.csv")
    assert_allclose(lineal.fit("y ~ .", tmp_path / "t.csv", auto=True).coef, model.coef, atol=1e-7)


def test_every_new_row_gets_a_tame_number(data):
    model = lineal.fit("y ~ .", data, auto=True)
    new = {
        "x": [None, 1e300, -np.inf, 0.5],
        "z": [0.5, -1e9, np.inf, None],
        "g": ["new", None, "a", "b"],
        "noise": [None, 0.0, 0.0, 0.0],
    }
    bounds = model.predict(pl.DataFrame(new), 0.9).drop("status").to_numpy()
    assert (np.abs(bounds) < 4).all()


def test_wild_training_values_spoil_nothing(rng, data):
    wild = data.clone()
    wild[0, "y"], wild[1, "x"], wild[2, "z"], wild[3, "x"] = 1e12, -9e36, np.inf, 99999.0
    model = lineal.fit("y ~ .", wild, auto=True)
    new, mean = made(rng, 1000)
    assert model.n == 600 and rms(model.predict(new) - mean) < 0.13
    assert "wild values" in model.notes[-1]
    assert model.score(wild)["rmse"] > 1e10  # the truth is not clipped


def test_parts_of_dates_and_numeric_codes(rng):
    hours = rng.integers(0, 24 * 1000, 3000)
    shop = rng.integers(100, 200, 3000)
    when = np.datetime64("2024-01-01T00", "h") + hours
    mean = (hours // 24 % 7 == 5) + np.sin(hours % 24 / 4) + rng.normal(size=200)[shop]
    data = {
        "when": when.astype("datetime64[ms]"),
        "shop": shop,
        "y": mean + rng.normal(0, 0.3, 3000),
    }
    model = lineal.fit("y ~ .", data, auto=True, test_size=0.2)
    assert all(term in model.formula for term in ("weekday(when)", "hour(when)", "C(shop)"))
    assert model.holdout["test"]["rmse"] < 0.34 and model.holdout["unscored"] == 0


def test_the_held_out_error_is_honest_on_noise(rng):
    x = rng.normal(size=(80, 31))
    model = lineal.fit(x[:, 1:], x[:, 0], auto=True)
    held = model.to_dict()["held_out"]
    assert held["automatic"]["n"] == 80 and held["plain"]["r2"] < held["automatic"]["r2"] < 0.05
    assert lineal.compare([model], x[:, 1:], x[:, 0], folds=5)["rmse"][0] == pytest.approx(
        held["automatic"]["rmse"]
    )


@pytest.mark.parametrize("sampled", [False, True])
def test_intervals_widen_where_the_errors_do(rng, monkeypatch, sampled):
    def drawn(n):
        x, z = rng.random((2, n))
        return pl.DataFrame({"x": x, "z": z, "y": np.sin(6 * x) + (0.1 + z) * rng.normal(size=n)})

    if sampled:
        monkeypatch.setattr(sample, "_MOST_ROWS", 2000)
    model = lineal.fit("y ~ .", drawn(4000 if sampled else 2000), auto=True)
    assert ("on a sample" in str(model)) == sampled
    new = drawn(6000)
    both = new.hstack(model.predict(new, 0.9)).group_by((pl.col("z") * 3).floor())
    thirds = both.agg(
        covered=pl.col("y").is_between("lower", "upper").mean(),
        width=(pl.col("upper") - pl.col("lower")).mean(),
    ).sort("z")
    assert thirds["covered"].is_between(0.86, 0.94).all()
    assert thirds["width"][2] > 2.5 * thirds["width"][0]


@pytest.mark.parametrize("formula, options", [("y ~ .", {"auto": True}), ("y ~ x * g + z", {})])
def test_contributions_add_up_to_the_prediction(data, formula, options):
    model = lineal.fit(formula, data, **options)
    parts = model.predict(data, contributions=True).drop("status")
    assert_allclose(parts.drop("prediction").sum_horizontal(), parts["prediction"], atol=1e-10)
    assert_allclose(parts.drop("prediction").mean().row(0)[:2], [data["y"].mean(), 0], atol=1e-9)
    moved = model.predict(data.with_columns(z=0.3), contributions=True)
    assert [moved[name].equals(parts[name]) for name in parts.columns[2:]] == [
        "z" not in name for name in parts.columns[2:]
    ]


def test_a_leak_is_pointed_out(rng, data):
    assert not any("leak" in note for note in lineal.fit("y ~ .", data, auto=True).notes)
    copied = data.with_columns(copy=(pl.col("y") + rng.normal(0, 0.02, 600)).exp())
    assert "Possible leak: copy" in lineal.fit("y ~ .", copied, auto=True).notes[-1]
    part = rng.normal(size=600)
    split = data.with_columns(a=part, b=pl.col("y") - part)
    assert "Possible leak" in lineal.fit("y ~ .", split, auto=True).notes[-1]


def test_check_suggests_it_only_where_it_helps(rng, data):
    (finding,) = (f for f in lineal.fit("y ~ .", data).check() if f.kind == "prediction")
    assert finding.options == {"auto": True} and "auto=True" in finding.remedy
    straight = data.with_columns(y=pl.col("x") + rng.normal(0, 0.2, 600))
    assert "prediction" not in [f.kind for f in lineal.fit("y ~ .", straight).check()]


@pytest.mark.parametrize("rows", [1, 2, 3, 8])
def test_a_few_rows_still_give_a_model(data, rows):
    model = lineal.fit("y ~ x + g", data[:rows], auto=True)
    assert np.isfinite(model.predict(data)).all() and str(model)


def test_from_the_command_line_to_predictions(cli, data):
    data.write_csv("t.csv")
    fitted = cli("fit", "y ~ .", "t.csv", "--auto", "--report", "r.html", "-o", "m.json", "--check")
    assert "Held-out error" in fitted.out and "s(z, C(g))" in fitted.out
    with open("r.html", encoding="utf-8") as page:
        assert "Effect of s(z, C(g))" in page.read()
    assert (
        cli(
            "predict", "m.json", "t.csv", "--interval", 0.9, "--contributions", "-o", "p.csv"
        ).status
        == 0
    )
    model = pickle.loads(pickle.dumps(lineal.fit("y ~ .", data, auto=True)))
    assert_allclose(pl.read_csv("p.csv")["upper"], model.predict(data, 0.9)["upper"], 1e-6)
    assert "--auto" in cli("fit", "y ~ .", "t.csv", "--check").out


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ x | g", {}),
        ("y ~ 0 + x", {}),
        ("y + z ~ x", {}),
        ("y ~ x", {"by": "g"}),
        ("y ~ x", {"lasso": 1}),
        ("y ~ x", {"quantile": 0.5}),
    ],
)
def test_refusals(data, formula, options):
    with pytest.raises(LinealError, match="Cannot combine auto with"):
        lineal.fit(formula, data, auto=True, **options)


@pytest.mark.parametrize("options", [{}, {"fold_group": "g"}], ids=str)
def test_intervals_cover_new_groups(rng, options):
    def drawn(first, groups, rows):
        g = np.arange(groups * rows) // rows
        x = rng.normal(size=len(g))
        y = x + 2 * rng.normal(size=groups)[g] + rng.normal(size=len(g))
        return pl.DataFrame({"x": x, "g": (first + g).astype(str), "y": y})

    new = drawn(1000, 3000, 1)
    bounds = lineal.fit("y ~ x + g", drawn(0, 200, 10), auto=True, **options).predict(new, 0.9)
    assert 0.86 < new["y"].is_between(bounds["lower"], bounds["upper"]).mean() < 0.94


def test_a_response_that_was_never_negative_stays_so(rng):
    x = rng.normal(size=(500, 3))
    model = lineal.fit(x, np.maximum(x.sum(1), 0), auto=True)
    parts = model.predict(3 * x, 0.9, contributions=True)
    assert parts["lower"].min() == parts["prediction"].min() == 0 < parts["[floor]"].max()
    total = parts.drop("prediction", "lower", "upper", "status").sum_horizontal()
    assert_allclose(total, parts["prediction"], atol=1e-10)


def test_twins_stay_if_their_difference_is_the_response(rng):
    a, b = 9 * rng.normal(size=500) + rng.normal(size=(2, 500))
    model = lineal.fit("y ~ .", {"a": a, "b": b, "y": a - b + rng.normal(0, 0.1, 500)}, auto=True)
    assert model.r2 > 0.98


def test_stray_text_and_dotted_times_need_no_cleaning(data, tmp_path):
    times = pl.Series([f"{hour % 24:02}.00.00" for hour in range(600)])
    path = tmp_path / "t.csv"
    data.with_columns(pl.col("x").cast(str), time=times).with_columns(
        x=pl.when(pl.int_range(600) == 7).then(pl.lit("rotary")).otherwise("x")
    ).write_csv(path)
    model = lineal.fit("y ~ .", path, auto=True)
    assert model.n == 600 and "stray text in x" in model.notes[0]
    assert_allclose(lineal.fit(model.formula, path).coef, model.coef)
    assert len(lineal.fit("y ~ C(time)", path).terms) == 24


def test_it_says_when_least_squares_predicts_better(rng):
    t = np.arange(200.0)
    model = lineal.fit("y ~ t", {"t": t, "y": t + rng.normal(size=200)}, auto=True, fold_time="t")
    assert "Least squares predicts better" in str(model)


def test_check_finds_rows_that_follow_one_another(rng, data):
    drifting = data.with_columns(y=pl.col("y") + np.repeat(rng.normal(size=30), 20))
    assert "autocorrelation" in [f.kind for f in lineal.fit("y ~ .", drifting, auto=True).check()]


def test_few_usable_rows_among_many_are_all_drawn(rng, monkeypatch, small_blocks):
    monkeypatch.setattr(sample, "_MOST_ROWS", 200)
    data = made(rng, 3000)[0].with_columns(pl.when(pl.int_range(3000) % 20 == 0).then("y"))
    model = lineal.fit("y ~ .", data, auto=True)
    assert model.result.choice.rows == model.n == 150
    assert_allclose(model.coef, lineal.fit("y ~ .", data.drop_nulls(), auto=True).coef, atol=1e-8)
