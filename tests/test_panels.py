"""Absorbed factors, clusters and time."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import real, with_ones

import lineal


def test_a_factor_beside_two_absorbed_ones_in_a_small_frame(table):
    data = table | {"firm": [k % 9 for k in range(90)]}
    got = lineal.fit("y ~ x + g | firm + h", data)
    assert_allclose(got.coef, lineal.fit("y ~ x + g + C(firm) + h", data).coef[1:4], 1e-11)


@pytest.mark.parametrize("controls", ["| id + period", "+ C(id) + C(period)"])
@pytest.mark.parametrize("treat", ["treat", "C(treat)"])
def test_the_reference_is_the_base_of_an_event_study(rng, controls, treat):
    unit, period = np.divmod(np.arange(160), 8)
    treated = unit % 2
    y = unit + period + 3 * treated * (period > 5) + rng.normal(size=160)
    data = {"id": unit, "period": period, "treat": treated, "y": y}
    controls = controls.replace("C(period)", "C(period, ref=5)") if treat != "treat" else controls
    model = lineal.fit(f"y ~ {treat}:C(period, ref=5) {controls}", data, cluster="id")
    gaps = [
        y[(period == t) & (treated == 1)].mean() - y[(period == t) & (treated == 0)].mean()
        for t in range(8)
    ]
    coef = dict(zip(model.terms, model.coef, strict=True))
    slopes = {term[-2]: value for term, value in coef.items() if ":" in term}
    assert np.isnan(slopes.get("5", np.nan))
    for t in {*range(8)} - {5}:
        assert slopes[str(t)] == pytest.approx(gaps[t] - gaps[5])


def test_state_effects_cost_clustered_errors_nothing():
    model = lineal.fit(
        "I(fatal/pop*1e4) ~ beertax | state", real("AER/Fatalities"), cluster="state"
    )
    assert model.se[0] == pytest.approx(0.29186, abs=5e-6)


def newey_west(x, residuals, unit, period, lags):
    scores = x * residuals[:, None]
    weights = np.maximum(1 - np.abs(period[:, None] - period) / (lags + 1), 0)
    bread = np.linalg.inv(x.T @ x)
    return np.sqrt(np.diag(bread @ scores.T @ (weights * (unit[:, None] == unit)) @ scores @ bread))


@pytest.mark.parametrize(
    "clock",
    [
        lambda period: 1990 + 5 * period,
        lambda period: 202001 + period // 12 * 100 + period % 12,
        lambda period: (np.datetime64("2020-01") + period).astype("M8[D]"),
        lambda period: np.busday_offset("2020-01-06", period),
        lambda period: np.datetime64("2020-01-06T00:00:00") + 3600 * period,
    ],
)
def test_hac_takes_its_lags_along_time_within_unit(rng, small_blocks, clock):
    unit, period = np.divmod(rng.permutation(240)[:210], 30)
    x, y = rng.normal(size=(2, 210))
    data = {"firm": unit, "when": clock(period), "x": x, "y": y}
    model = lineal.fit("y ~ x | firm", data, cov="HAC", lags=3, unit="firm", time="when")
    columns = np.column_stack([x, unit[:, None] == np.arange(8)])
    assert_allclose(model.se, newey_west(columns, model.residuals(), unit, period, 3)[:1], 1e-10)
    assert "3 lags along when within firm" in str(model)


def test_hac_respects_the_gaps_of_one_series(rng):
    period = rng.permutation(130)[:100]
    x, y = rng.normal(size=(2, 100))
    model = lineal.fit(x, y, cov="HAC", time=period)
    assert_allclose(model.se, newey_west(with_ones(x), model.residuals(), 0 * x, period, 4), 1e-10)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | g", {}, "would depend on the order"),
        ("y ~ x", {"time": "t"}, "Two rows have t 0"),
        ("y ~ x", {"time": "t", "unit": "h"}, "Two rows of h"),
        ("y ~ x", {"unit": "g"}, "no effect without time"),
    ],
)
def test_hac_refuses_what_has_no_order(table, formula, options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(formula, table | {"t": np.arange(90) // 3}, cov="HAC", **options)


@pytest.mark.parametrize("cluster", ["g", ["g", "same"]])
def test_dummies_of_the_clusters_have_no_errors(table, cluster):
    model = lineal.fit("y ~ g", table | {"same": table["g"]}, cluster=cluster)
    assert np.isnan([*model.se, *model.t, model.f, model.wald("g[T.b] = 0")["f"]]).all()
    assert "each cluster's own mean" in str(model) and "negative" not in str(model)
    assert model.predict(table, 0.9, "mean")["lower"].is_null().all()


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"by": "g"}], ids=str)
def test_nothing_is_tested_against_rounding(table, options):
    model = lineal.fit("y ~ x + z", table | {"y": 0.1 * table["x"] + 0.7}, **options)
    assert np.isnan(model.t).all() and np.isnan(model.p).all()


def test_numbers_after_the_bar_are_noted_and_fractions_refused(table, tmp_path):
    frame = pl.DataFrame(table).with_columns(years=pl.col("z").round(), tax=pl.col("z").round() / 4)
    frame.write_csv(tmp_path / "t.csv")
    for data in (frame, tmp_path / "t.csv"):
        assert "the numbers in years are levels" in str(lineal.fit("y ~ x | g + years", data))
        assert not lineal.fit("y ~ x | g + C(tax)", data).notes
        for absorbed in ("tax", "g:tax", "g + tax"):
            with pytest.raises(lineal.LinealError, match=r"write C\(tax\)"):
                lineal.fit(f"y ~ x | {absorbed}", data)


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
@pytest.mark.parametrize("factors", ["g + h", "g + h + k"])
@pytest.mark.parametrize("iterative", [False, True])
def test_leverages_are_those_of_the_dummies(rng, monkeypatch, kind, factors, iterative):
    """With so few rows to a level that many are alone, and no approximation would serve."""
    monkeypatch.setattr("lineal.solvers.crossed._DENSE_LEVELS", 0 if iterative else 1000)
    monkeypatch.setattr("lineal.solvers.crossed._DENSE_CELLS", 500 if iterative else 10**6)
    n = 400
    data = {name: rng.integers(0, count, n) for name, count in (("g", 130), ("h", 90), ("k", 4))}
    x, w = rng.normal(size=n), rng.uniform(1, 3, n)
    y = x + rng.normal(size=n) * np.exp(x / 2)
    dummies = [data[name][:, None] == np.unique(data[name]) for name in factors.split(" + ")]
    columns = np.column_stack([x, *dummies]) * np.sqrt(w)[:, None]
    inverse = np.linalg.pinv(columns, rcond=1e-10)
    room = 1 - np.einsum("ij,ji->i", columns, inverse)
    scores = inverse[0] * (y * np.sqrt(w) - columns @ inverse @ (y * np.sqrt(w)))
    want = np.sqrt(np.sum(scores[room > 1e-9] ** 2 / room[room > 1e-9] ** (int(kind[2]) - 1)))
    model = lineal.fit(f"y ~ x | {factors}", data | {"x": x, "y": y}, weights=w, cov=kind)
    assert model.se[0] == pytest.approx(want, 1e-8)


@pytest.mark.parametrize("factors", ["g + h", "g + h + k", "g + h + nest", "g + h + k + age"])
@pytest.mark.parametrize("weighted", [False, True])
def test_poorly_connected_factors_leave_the_residuals_of_the_dummies(
    rng, monkeypatch, factors, weighted
):
    """A chain that breaks here and there, with factors that depend on one another."""
    monkeypatch.setattr("lineal.solvers.crossed._DENSE_LEVELS", 0)
    n = 1500
    g, k = np.arange(n) // 5, np.arange(n) % 5
    h = g // 3 + (rng.random(n) < 0.15)
    data = {"g": g, "h": h, "k": k, "nest": h // 7, "age": g % 9 + k}
    x, y, w = rng.normal(size=n), rng.normal(size=n) + h, rng.uniform(1, 3, n) ** weighted
    dummies = [data[name][:, None] == np.unique(data[name]) for name in factors.split(" + ")]
    columns = np.column_stack([x, *dummies])
    coef = np.linalg.lstsq(columns * np.sqrt(w)[:, None], y * np.sqrt(w), 1e-10)[0]
    model = lineal.fit(f"y ~ x | {factors}", data | {"x": x, "y": y}, weights=w)
    assert np.abs(model.residuals() - (y - columns @ coef)).max() < 1e-9


def test_a_wald_test_that_two_ways_leave_undefined_has_a_note():
    noted = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        data = {name: rng.normal(size=200) for name in "yabc"}
        data |= {name: rng.integers(0, 5, 200) for name in "gh"}
        model = lineal.fit("y ~ a + b + c", data, cluster=["g", "h"])
        if not np.isnan(model.se).any():
            noted.append("no Wald test" in str(model))
            assert noted[-1] == (np.linalg.eigvalsh(model.vcov[1:, 1:])[0] < 0)
    assert set(noted) == {True, False}


def test_diagnostics_of_a_logged_response_with_factors_on_both_sides_of_the_bar(rng):
    data = {"x": rng.normal(size=200), "g": rng.choice(list("abc"), 200), "k": np.arange(200) % 4}
    data["logged"] = data["x"] + rng.normal(size=200)
    data["y"] = np.exp(data["logged"])
    found = lineal.fit("log(y) ~ x + g | k", data).diagnostics()
    expected = lineal.fit("logged ~ x + g | k", data).diagnostics()
    assert found["breusch_pagan"] == pytest.approx(expected["breusch_pagan"])
