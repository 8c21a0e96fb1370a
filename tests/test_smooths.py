"""Terms with s(), against mgcv and lme4 (r/smooths.R stored their answers) and by simulation."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError
from lineal.passes.ranks import ranked_rows
from lineal.passes.replay import Replay
from lineal.passes.spool import Spool

FOLDER = Path(__file__).parent / "r"
DATA = pl.read_csv(FOLDER / "smooths.csv")
ANSWERS = json.loads((FOLDER / "smooths.json").read_text())
SHOWN = DATA[::5]
MIXED = "curves ~ s(x) + s(t) + z + s(C(school)) + s(z):g"


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("formula", ANSWERS["mgcv"])
def test_curves_are_near_mgcvs(formula):
    """The bases differ, so they can agree only to within a part of their errors."""
    want, model = ANSWERS["mgcv"][formula], lineal.fit(formula, DATA)
    got = model.predict(SHOWN, 0.95, "mean")
    assert rms(got["prediction"].to_numpy() - want["fitted"]) < 0.5 * rms(want["se"])
    assert rms((got["upper"] - got["lower"]).to_numpy() / 3.93) == pytest.approx(
        rms(want["se"]), 0.3
    )
    assert model.sigma == pytest.approx(want["sigma"], 0.02)


def test_a_skewed_column_is_followed_as_closely_as_by_mgcv():
    truth = np.log(SHOWN["t"].to_numpy())
    errors = lineal.fit("skewed ~ s(t)", DATA).predict(SHOWN) - truth
    assert rms(errors) < rms(ANSWERS["skewed"]["fitted"] - truth)


@pytest.mark.parametrize("formula", ANSWERS["lme4"])
def test_shrunk_levels_are_lme4s_random_effects(formula):
    want, model = ANSWERS["lme4"][formula], lineal.fit(formula, DATA)
    fixed = [k for k, term in enumerate(model.terms) if "s(" not in term]
    assert_allclose(model.coef[fixed], want["coef"], 1e-5)
    assert_allclose(model.se[fixed], want["se"], 1e-5)
    assert_allclose(model.sigma, want["sigma"], 1e-6)
    assert_allclose(sorted(model.smooths()["level_sd"]), sorted(want["spreads"]), 1e-5)
    assert_allclose(model.predict(SHOWN), want["fitted"], atol=1e-5)


def test_weights_are_lme4s():
    model = lineal.fit("mixed ~ x + s(C(school))", DATA, weights="w")
    assert_allclose(model.se[:2], ANSWERS["weighted"]["se"], 1e-5)
    assert_allclose(model.predict(SHOWN), ANSWERS["weighted"]["fitted"], atol=1e-5)


def test_many_balanced_levels_give_the_analysis_of_variance(rng):
    y = rng.normal(size=(300, 1)) + rng.normal(size=(300, 4))
    model = lineal.fit("y ~ s(C(g))", {"y": y.ravel(), "g": np.arange(1200) // 4})
    within, between = y.var(1, ddof=1).mean(), 4 * y.mean(1).var(ddof=1)
    term = model.smooths().row(0, named=True)
    assert_allclose([model.sigma**2, term["level_sd"] ** 2], [within, (between - within) / 4], 1e-7)
    assert_allclose([term["f"], term["df"]], [between / within, 299], 1e-7)


def test_an_unseen_level_gets_the_mean_and_a_wider_interval():
    model = lineal.fit("mixed ~ x + s(C(school))", DATA)
    new = model.predict({"x": [0.5], "school": [99]}, 0.95)
    assert new["prediction"][0] == pytest.approx(model.coef[:2] @ [1, 0.5], abs=1e-9)
    assert new["status"][0] == "unseen level of C(school)"
    spread = np.hypot(model.sigma, model.smooths()["level_sd"][0])
    assert new["upper"][0] - new["prediction"][0] == pytest.approx(1.97 * spread, 0.03)


def test_natural_splines_are_rs():
    model = lineal.fit("curves ~ ns(x, df=4) + ns(t, knots=[1, 2])", DATA)
    assert_allclose(model.coef, ANSWERS["natural"]["coef"], 1e-9)
    assert_allclose(model.predict({"x": [-1, 3], "t": [90, 0]}), ANSWERS["natural"]["beyond"], 1e-9)


def test_a_straight_line_takes_one_degree_of_freedom(rng):
    x = rng.lognormal(size=200)
    model = lineal.fit("y ~ s(x)", {"x": x, "y": 3 + 2 * x})
    assert_allclose(model.predict({"x": [0.5, 2.0]}), [4, 7], 1e-6)
    assert model.edf < 2.1


@pytest.mark.parametrize("kind", ["ties", "zeros", "skewed", "wild", "two", "constant"])
def test_a_curve_stays_sane(rng, kind):
    x = {
        "ties": rng.integers(0, 5, 600) * 1.0,
        "zeros": rng.exponential(size=600) * (rng.random(600) < 0.1),
        "skewed": np.exp(4 * rng.normal(size=600)),
        "wild": np.append(rng.normal(size=598), [1e30, -1e12]),
        "two": rng.integers(0, 2, 600) * 1.0,
        "constant": np.full(600, 7.0),
    }[kind]
    truth = np.tanh(np.log(x) / 4 if kind == "skewed" else x)
    model = lineal.fit("y ~ s(x)", {"x": x, "y": truth + 0.1 * rng.normal(size=600)})
    assert rms(model.predict({"x": x}) - truth) < 0.03
    assert np.abs(model.predict({"x": [-1e300, -1e6, 1e6, 1e300]})).max() < 1.4


def test_units_order_and_blocks_change_nothing(request, tmp_path):
    want = lineal.fit(MIXED, DATA, weights="w").predict(DATA)
    moved = DATA.with_columns(
        x=1e6 + 1e3 * pl.col("x"),
        t=pl.col("t") * 1e-90,
        w=pl.col("w") * 1e7,
        curves=pl.col("curves") * 1e50,
    )
    assert_allclose(lineal.fit(MIXED, moved, weights="w").predict(moved) / 1e50, want, atol=1e-6)
    request.getfixturevalue("small_blocks")
    DATA.reverse().write_csv(tmp_path / "t.csv")
    assert_allclose(
        lineal.fit(MIXED, tmp_path / "t.csv", weights="w").predict(DATA), want, atol=1e-6
    )


@pytest.mark.parametrize("gathered", [0, 300, 10**6])
def test_order_statistics_are_exact(rng, gathered):
    columns = np.array(
        [
            rng.normal(size=3000),
            rng.integers(-2, 3, 3000) * rng.choice([1.0, -1.0], 3000),
            np.exp(99 * rng.normal(size=3000)),
            np.full(3000, np.nan),
        ]
    )
    columns[0, ::7] = np.nan
    spool = Spool(np.sort(part) for part in np.array_split(columns, 7, 1))

    def ranks(count):
        return np.linspace(0, count - 1, min(count, 40)).astype(int)

    _, counts, found = ranked_rows(Replay(spool.reduce, gathered), ranks)
    assert counts.tolist() == [2571, 3000, 3000, 0]
    for column, count, values in zip(columns, counts, found, strict=True):
        assert np.array_equal(values, np.sort(column)[ranks(count)])


def test_bands_cover_and_tests_keep_their_size(rng):
    covered, rejected = [], []
    for _ in range(200):
        x, z = rng.random((2, 200))
        truth = np.sin(6 * x)
        data = {"x": x, "z": z, "g": rng.integers(0, 8, 200), "y": truth + rng.normal(0, 0.5, 200)}
        model = lineal.fit("y ~ s(x) + s(z) + s(C(g))", data)
        band = model.predict(data, 0.95, "mean")
        covered.append(
            np.mean((band["lower"].to_numpy() < truth) & (truth < band["upper"].to_numpy()))
        )
        rejected.append(model.smooths()["p"].to_numpy() < 0.05)
    assert 0.92 < np.mean(covered) < 0.98
    curve, *null = np.mean(rejected, 0)
    assert curve == 1 and 0.01 < min(null) <= max(null) < 0.11


def test_gaps_get_an_effect_of_their_own(rng):
    x = np.where(rng.random(500) < 0.2, np.nan, rng.random(500))
    data = {"x": x, "y": np.nan_to_num(x, nan=5) + rng.normal(0, 0.1, 500)}
    assert lineal.fit("y ~ s(x)", data).n == np.isfinite(x).sum()
    for model in (
        lineal.fit("y ~ s(x, gaps=True)", data),
        lineal.fit("y ~ s(x)", data, missing="impute"),
    ):
        assert model.n == 500
        assert_allclose(model.predict({"x": [np.nan, 0.5]}), [5, 0.5], atol=0.05)


def test_other_terms_are_aliased_as_ever():
    data = DATA.with_columns(twice=2 * pl.col("z"))
    model = lineal.fit("curves ~ s(x) + z + twice", data)
    assert model.aliased == {"twice": ["z"]}
    assert_allclose(model.predict(data), lineal.fit("curves ~ s(x) + z", data).predict(data), 1e-7)


def test_absorbed_factors_groups_and_responses_give_the_same_curves():
    plain = lineal.fit("curves ~ s(x) + g", DATA)
    assert_allclose(
        lineal.fit("curves ~ s(x) | g", DATA).predict(DATA), plain.predict(DATA), atol=1e-6
    )
    both = lineal.fit("curves + surface ~ s(x) + g", DATA)
    assert_allclose(both["curves"].coef, plain.coef, atol=1e-8)
    groups = lineal.fit("mixed ~ x + s(C(school))", DATA, by="g")
    alone = lineal.fit("mixed ~ x + s(C(school))", DATA.filter(g="q"))
    assert_allclose(groups["q"].coef, alone.coef, atol=1e-8)
    assert "edf" in str(groups)


def test_an_update_gives_the_fit_to_all_the_rows():
    formula = "mixed ~ x + s(C(school))"
    updated = lineal.fit(formula, DATA[:100]).update(DATA[100:])
    assert_allclose(updated.coef, lineal.fit(formula, DATA).coef, atol=1e-7)


def test_a_saved_model_predicts_and_draws_the_same(tmp_path):
    model = lineal.fit(MIXED, DATA)
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert str(loaded) == str(model)
    assert loaded.predict(DATA, 0.9).equals(model.predict(DATA, 0.9))
    assert [len(ax.collections) > 0 for ax in loaded.plot().axes] == [True] * 4


def test_parts_of_dates():
    days = np.array(["1969-12-28T06:30", "2024-12-31T23:00"], "datetime64[s]")
    expected = {"month": [12, 12], "yearday": [362, 366], "weekday": [7, 2], "hour": [6.5, 23]}
    for part, values in expected.items():
        assert_allclose(lineal.fit(f"y ~ 0 + {part}(d)", {"d": days, "y": values}).fitted(), values)


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("curves ~ s(x)", {"ridge": 1}, "REML already"),
        ("curves ~ s(x)", {"loss": "huber"}, "Try ns"),
        ("curves ~ s(x)", {"cov": "HC1"}, "Cannot combine"),
        ("curves ~ s(x, by=g)", {}, r"s\(x\):g"),
        ("curves ~ x + (1 | g)", {}, "random intercept"),
        ("curves ~ te(x, z)", {}, "surface"),
        ("curves ~ s(x, k=1)", {}, "k must be"),
        ("curves ~ log(s(x))", {}, "needs numbers"),
        ("s(x) ~ z", {}, "response"),
        ("curves ~ pooled(x + s(z))", {}, "must have an s"),
        ("curves ~ x + s(x, gaps=True)", {}, "used outside"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(formula, DATA, **options)


def test_leverages_from_sparse_rows_are_those_from_the_root(monkeypatch):
    model = lineal.fit(MIXED, DATA, weights="w")
    new = DATA.with_columns(school=pl.col("school") + 3, g=pl.col("g").replace("q", "new"))
    assert model.influence()["leverage"].sum() == pytest.approx(model.edf, 1e-8)
    got = model.predict(new, 0.9, "mean")["upper"]
    monkeypatch.setattr("lineal.results.residuals._FEW_SLOTS", 99)
    assert_allclose(got, model.predict(new, 0.9, "mean")["upper"], 1e-9)


def test_a_contrast_between_levels_has_the_t_test_of_their_means(rng):
    y = 2 * rng.normal(size=(6, 1)) + rng.normal(size=(6, 20))
    g = np.arange(120) // 20
    model = lineal.fit("y ~ t + s(C(g))", {"y": y.ravel(), "g": g, "t": g % 2})
    means = lineal.fit(np.arange(6) % 2, y.mean(1))
    assert_allclose(model.p[:2], means.p, 1e-5)
    assert_allclose(model.confint()[:2], means.confint(), 1e-5)


def test_an_update_beyond_the_knots_is_noted():
    ordered = DATA.sort("x")
    first = lineal.fit("curves ~ s(x)", ordered[:200])
    assert not first.notes and "level outside" in first.update(ordered[200:]).notes[0]


def test_exports_have_a_row_for_each_smooth_term():
    rows = lineal.fit("curves ~ z + s(x)", DATA).to_markdown().splitlines()
    assert len(rows) == 5 and rows[-1].startswith("| s(x) | edf ")


def test_surface_past_the_column_limit_names_the_knots(rng):
    data = dict(zip("yab", rng.normal(size=(3, 2000)), strict=True))
    with pytest.raises(LinealError, match="fewer knots"):
        lineal.fit("y ~ s(a, b, k=200)", data)
