"""Tuning, hold-out, comparison, conformal intervals, logarithms and imputation."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import correlated, real
from scipy import sparse

import lineal
from lineal.design.splits import Folds, held_out
from lineal.tables.base import Block
from lineal.tables.frames import FrameTable


def naive_errors(formula, frame, parts, forward, weights, **options):
    total = weight = 0.0
    for k in np.unique(parts)[int(forward) :]:
        train, test = frame.filter(parts < k if forward else parts != k), frame.filter(parts == k)
        misses = test["y"].to_numpy() - lineal.fit(
            formula, train, weights=weights, **options
        ).predict(test)
        w = test["w"].to_numpy() if weights else np.ones(len(test))
        total, weight = total + w @ misses**2, weight + w.sum()
    return total / weight


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + g", {}),
        ("y ~ 0 + x + z", {"weights": "w"}),
        ("y ~ scale(x) + minmax(z)", {"weights": "w"}),
        ("y ~ scale(x) + minmax(z)", {"standardize": False}),
        ("y ~ center(x) * z", {}),
        ("y ~ poly(x, 3) + bs(z, df=5) + g", {}),
        ("y ~ x + gappy", {"missing": "impute"}),
        ("y ~ x + z | g", {"weights": "w"}),
        ("y ~ x + z | g + h", {}),
        ("y ~ x + z", {"fold_time": "t"}),
    ],
)
def test_tuning_equals_naive_refitting(table, small_blocks, kind, formula, options):
    gappy = np.where(np.arange(90) % 7 == 0, np.nan, table["z"])
    frame = pl.DataFrame(table | {"gappy": gappy, "t": np.arange(90)[::-1]})
    model = lineal.fit(formula, frame, folds=5, seed=3, **{kind: "cv"}, **options)
    forward, curve = "fold_time" in options, model.tuning()
    parts = (
        frame["t"].to_numpy() // 15 if forward else Folds.at_random(5, 3).part(Block({}, {}, 90))
    )
    given = {"weights": None} | {k: v for k, v in options.items() if k != "fold_time"}
    for k in (10, 55, 90):
        assert curve["mse"][k] == pytest.approx(
            naive_errors(formula, frame, parts, forward, **given, **{kind: curve[kind][k]}), 1e-8
        )
    assert getattr(model, kind) == curve[kind][curve["mse"].arg_min()]
    assert_allclose(
        model.coef, lineal.fit(formula, frame, **given, **{kind: getattr(model, kind)}).coef, 1e-9
    )


def test_wide_tuning_equals_naive_refitting(rng):
    x, y = correlated(rng, 40, 250)
    frame = pl.DataFrame(x).with_columns(y=y)
    parts = Folds.at_random(10, 0).part(Block({}, {}, 40))
    for kind in ("lasso", "ridge"):
        curve = lineal.fit(x, y, **{kind: "cv"}).tuning()
        assert curve["mse"][40] == pytest.approx(
            naive_errors("y ~ .", frame, parts, False, None, **{kind: curve[kind][40]}), 1e-7
        )


def test_affine_designs_tune_in_one_pass(rng, monkeypatch):
    x, y = correlated(rng, 5000, 3)
    passes, blocks = [], FrameTable.blocks
    monkeypatch.setattr(FrameTable, "blocks", lambda *given: passes.append(1) or blocks(*given))
    lineal.fit("y ~ a + b", {"y": y, "a": x[:, 0], "b": x[:, 1]}, lasso="cv")
    assert len(passes) == 1


def test_rules_groups_and_both_penalties(rng):
    x, y = correlated(rng, 120, 15)
    best, sparing = (lineal.fit(x, y, lasso="cv", rule=rule) for rule in ("min", "1se"))
    curve = best.tuning()
    bar = (curve["mse"] + curve["se"])[curve["mse"].arg_min()]
    assert sparing.lasso == curve.filter(curve["mse"] <= bar)["lasso"].max() > best.lasso
    assert lineal.fit(x, y, lasso="cv", ridge="cv").tuning()["ridge"].n_unique() > 1
    # Copies of a row flatter a fit unless they stay in one fold.
    copies = np.repeat(np.arange(20), 6)
    leaky, honest = (
        lineal.fit(x[copies], y[copies], ridge="cv", fold_group=g) for g in (None, copies)
    )
    assert honest.to_dict()["cv"]["rmse"] > 1.5 * leaky.to_dict()["cv"]["rmse"]


@pytest.mark.parametrize("share", [0.1, 0.3, 1 / 3, 0.75])
def test_held_out_rows_are_counted_right_and_seeded(share):
    masks = np.array([held_out(share, seed)(Block({}, {}, 600)) for seed in range(200)])
    assert set(masks.sum(1)) == {round(600 * share)}
    assert np.abs(masks.mean(0) - share).max() < 0.16 and len(np.unique(masks, axis=0)) == 200


def test_hold_out_scores_and_split_files(table, tmp_path):
    frame, test = pl.DataFrame(table), held_out(0.3, 5)(Block({}, {}, 90))
    model, want = (
        lineal.fit("y ~ scale(x) + g", frame, test_size=0.3, seed=5),
        lineal.fit("y ~ scale(x) + g", frame.filter(~test)),
    )
    assert_allclose(model.coef, want.coef, 1e-12)
    misses, naive = (
        table["y"][test] - want.predict(frame.filter(test)),
        table["y"][test] - table["y"][~test].mean(),
    )
    assert model.holdout["test"] == pytest.approx(
        {
            "n": 27,
            "rmse": np.sqrt(np.mean(misses**2)),
            "mae": np.abs(misses).mean(),
            "r2": 1 - np.mean(misses**2) / table["y"][test].var(),
        }
    )
    assert model.holdout["baseline"]["mae"] == pytest.approx(np.abs(naive).mean())
    assert "fitted on the 63 training rows only" in str(model)
    frame[:31].write_csv(tmp_path / "a.csv")
    frame[31:].write_parquet(tmp_path / "b.parquet")
    assert_allclose(
        lineal.fit("y ~ scale(x) + g", tmp_path, test_size=0.3, seed=5).coef, want.coef, 1e-12
    )


@pytest.mark.parametrize(
    "options", [{"ridge": 5}, {"lasso": 0.1}, {"loss": "huber"}, {"quantile": 0.8}]
)
def test_conformal_intervals_cover(rng, options):
    covered = []
    for _ in range(25):
        x, _ = correlated(rng, 1100, 6)
        y = x[:, 0] + rng.exponential(size=1100) ** 1.5
        bounds = lineal.fit(x[:100], y[:100], folds=4, **options).predict(x[100:], interval=0.9)
        covered.append(((bounds["lower"] <= y[100:]) & (bounds["upper"] >= y[100:])).mean())
    assert 0.88 < np.mean(covered) < 0.935


def test_conformal_intervals_are_refused_rather_than_wrong(rng):
    x, y = correlated(rng, 30, 2)
    with pytest.raises(lineal.LinealError, match="needs 99 out-of-fold"):
        lineal.fit(x, y, ridge=1).predict(x, interval=0.99)


@pytest.mark.parametrize("response", ["log(y)", "log10(y)", "log1p(y)"])
def test_logarithms_are_undone_with_the_mean_corrected(rng, response):
    x = rng.uniform(0, 1, 40_000)
    data = {"x": x, "y": np.exp(6 + x + rng.gamma(2, 0.2, 40_000))}
    model = lineal.fit(f"{response} ~ x", data)
    assert model.predict({"x": [0.5]})[0] == pytest.approx(np.exp(6.5) / 0.8**2, 0.008)
    bounds = model.predict(data, interval=0.9)
    assert 0.88 < ((bounds["lower"] < data["y"]) & (bounds["upper"] > data["y"])).mean() < 0.95
    assert model.score(data)["mae"] == pytest.approx(np.abs(model.predict(data) - data["y"]).mean())


def test_imputation(table, tmp_path, small_blocks):
    data = table | {"x": table["x"].copy(), "y": table["y"].copy(), "g": table["g"].astype(object)}
    data["x"][:9], data["g"][20:23], data["y"][50] = np.nan, None, np.nan
    used = np.arange(90) != 50
    mean = np.nanmean(data["x"][used])
    filled = data | {"x": np.nan_to_num(data["x"], nan=mean), "g": [g or "z" for g in data["g"]]}
    lineal.fit("y ~ x + g", data, missing="impute").save(tmp_path / "m.json")
    model, want = lineal.load(tmp_path / "m.json"), lineal.fit("y ~ x + g", filled)
    assert_allclose(model.coef, want.coef, 1e-12)
    assert model.to_dict()["imputed"] == {"x": 9, "g": 3} and model.n == 89
    found = model.predict(data, interval=0.9)
    assert_allclose(found["prediction"], want.predict(filled), 1e-12)
    assert found["status"][[0, 21]].to_list() == ["imputed x", "imputed g"]
    x = np.column_stack([data["x"], data["z"]])
    assert_allclose(
        lineal.fit(x, data["y"], missing="impute").coef, lineal.fit("y ~ x + z", filled).coef, 1e-12
    )


def test_compare_uses_the_same_rows_folds_and_scale(table, cli):
    frame = pl.DataFrame(table).with_columns(z=pl.when(pl.int_range(90) % 9 > 0).then("z"))
    models = [
        "y ~ x",
        lineal.fit("log(y) ~ x + z + g", frame),
        lineal.fit("y ~ x + z + g", frame, ridge="cv"),
    ]
    ranking = lineal.compare(models, frame)
    assert ranking["n"].to_list() == [80] * 3 and ranking["model"][2] == "y ~ x"
    parts = Folds.at_random(10, 0).part(Block({}, {}, 90))[np.arange(90) % 9 > 0]
    for formula in ("y ~ x", "log(y) ~ x + z + g"):
        rmse = ranking.filter(pl.col("model").str.ends_with(formula))["rmse"].item()
        assert rmse**2 == pytest.approx(
            naive_errors(formula, frame.drop_nulls(), parts, False, None)
        )
    with pytest.raises(lineal.LinealError, match="same column"):
        lineal.compare(["y ~ x", "z ~ x"], frame)
    frame.write_csv("t.csv")
    models[2].save("m.json")
    assert [
        m["model"] for m in cli("compare", "y ~ x", "m.json", "t.csv", "--json").json["models"]
    ] == ["m.json", "y ~ x"]
    assert "Behind the best" in cli("compare", "y ~ x", "m.json", "t.csv").out


def test_compare_scores_every_row_of_a_factor_with_rare_levels():
    ranking = lineal.compare(["mpg ~ .", "mpg ~ . - name"], real("ISLR/Auto"))
    assert ranking["n"].to_list() == [392, 392]
    assert ranking.filter(model="mpg ~ . - name")["rmse"].item() == pytest.approx(3.37, abs=0.03)


def test_compare_counts_the_rows_that_it_leaves_out(table, cli):
    table["z"][:7] = np.nan
    pl.DataFrame(table).write_csv("t.csv")
    assert "Left out 7 rows" in cli("compare", "y ~ x", "y ~ z", "t.csv").out
    imputing = lineal.fit("z ~ x", table, missing="impute")
    assert lineal.compare([imputing], table)["n", "n_dropped"].row(0) == (83, 7)
    with pytest.raises(lineal.LinealError, match="fold_group with fold_time"):
        lineal.compare(["y ~ x"], table, fold_group="g", fold_time="w")


@pytest.mark.parametrize(
    "options", [{}, {"ridge": 1.0}, {"lasso": "cv"}, {"loss": "huber"}], ids=str
)
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
def test_gaps_in_a_sparse_x_are_imputed_as_in_a_dense_one(rng, options, kind):
    x = rng.normal(size=(200, 4)) * (rng.random((200, 4)) < 0.3)
    y = x.sum(1) + rng.normal(size=200)
    x[rng.random(x.shape) < 0.05] = np.nan
    given = kind(x)
    got, want = (lineal.fit(each, y, missing="impute", **options) for each in (given, x))
    assert got.n == 200 and np.isnan(given.data).sum() == np.isnan(x).sum()
    assert_allclose(got.coef, want.coef, 1e-6)
    assert_allclose(want.predict(given), want.predict(x), 1e-9)
