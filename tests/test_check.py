"""What `check()` finds, what it passes over, and whether its advice works."""

import re
import shlex

import numpy as np
import polars as pl
import pytest
from oracles import real
from scipy.signal import lfilter

import lineal
from lineal.design.splits import held_out
from lineal.tables.base import Block


def clean(rng, n, p):
    x = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
    return x, 1 + x @ rng.uniform(1, 2, p) + rng.normal(size=n)


def plant(kind, rng):
    x, y = clean(rng, int(rng.integers(100, 500)), 3)
    if kind == "outliers":
        count = rng.choice([1, 3, len(y) // 5])  # so many hide one another
        x[:count, 0], y[:count] = 6 + 0.1 * x[:count, 0], -8
    elif kind == "curvature":
        y += 0.6 * x[:, 1] ** 2
    elif kind == "variance":
        y += 2 * np.exp(0.6 * x[:, 2]) * rng.normal(size=len(y))
    elif kind == "collinearity":
        x = np.column_stack([x, x[:, 0] + 0.03 * rng.normal(size=len(y))])
    else:
        y += 3 * np.convolve(rng.normal(size=len(y)), np.ones(8) / 4, "same")
    return x, y


@pytest.mark.parametrize(
    "kind", ["outliers", "curvature", "variance", "collinearity", "autocorrelation"]
)
def test_planted_faults_come_first(rng, kind):
    found = [lineal.fit(*plant(kind, rng)).check() for _ in range(30)]
    assert sum(bool(each) and each[0].kind == kind for each in found) >= 27


def test_clean_data_raises_nothing(rng):
    shapes = [(20, 1), (30, 3), (60, 5), (200, 2), (500, 8)] * 50
    assert np.mean([not lineal.fit(*clean(rng, *shape)).check() for shape in shapes]) >= 0.95


def test_a_million_rows_with_faults_too_small_to_matter(rng):
    x, y = clean(rng, 1_000_000, 3)
    y += 0.02 * x[:, 0] ** 2 + 0.2 * np.abs(x[:, 1]) ** 0.5 * rng.normal(size=len(y))
    y[:3] += 10
    model = lineal.fit(x, y)
    assert model.diagnostics()["reset"]["p"] < 1e-6 and not model.check()


def test_a_finding_names_the_row_of_the_file_and_a_remedy_that_works(rng, cli):
    x = np.arange(20.0)
    y = np.append(4 * x + 3 + rng.normal(size=20), 0)[:20] - 150 * (x == 18)
    pl.DataFrame({"x": x, "y": y}).write_csv("t.csv")
    without, slope = np.polyfit(x[x != 18], y[x != 18], 1)[0], np.polyfit(x, y, 1)[0]
    assert (
        f"Row 20 moves the slope of x from {without:.3g} to {slope:.3g}. Try --loss mm."
        in cli("fit", "y ~ x", "t.csv", "--check").out
    )
    assert cli("fit", "y ~ x", "t.csv", "--check", "--json").json["check"][0]["rows"] == [20]
    assert cli("fit", "y ~ x", "t.csv", "--check", "--loss", "mm", "--json").json["check"] == []


@pytest.mark.parametrize(
    ("name", "formula", "rows"),
    [
        ("carData/Duncan", "prestige ~ income + education", [5, 15]),  # minister, conductor
        ("carData/Duncan", "prestige ~ .", [5]),
        ("datasets/stackloss", "stack.loss ~ .", [0, 2, 3, 20]),
        ("robustbase/wood", "y ~ .", [3, 5, 7, 18]),
        ("robustbase/coleman", "Y ~ .", [2, 17]),
        ("robustbase/starsCYG", "log.light ~ .", [10, 19, 29, 33]),
    ],
)
def test_the_classic_outliers_are_named(name, formula, rows):
    first = lineal.fit(formula, real(name)).check()[0]
    assert (first.kind, first.rows) == ("outliers", rows)


@pytest.mark.parametrize("options", [{"ridge": 30}, {"quantile": 0.8}, {"cov": "HC1"}], ids=str)
def test_outliers_are_described_by_the_model_that_was_fitted(rng, options):
    x, y = clean(rng, 120, 1)
    x[:6], y[:6] = 12, -30
    model, without = lineal.fit(x, y, **options), lineal.fit(x[6:], y[6:], **options)
    found = next(each for each in model.check() if each.kind == "outliers")
    assert f"from {without.coef[1]:.3g} to {model.coef[1]:.3g}" in found.text
    assert lineal.fit(x, y, **options | found.options).converged


def test_a_fill_value_hides_nothing_else(rng):
    x, y = clean(rng, 300, 2)
    y += x[:, 1] ** 2
    y[7] = 9.97e36
    assert 7 in lineal.fit(x, y).check()[0].rows
    assert [each.kind for each in lineal.fit(x, y, loss="mm").check()] == ["curvature"]


def curved(rng):
    n = 400
    size, rooms = np.exp(rng.normal(size=n)), rng.integers(1, 7, n)
    noise = rng.normal(size=n)
    columns = {
        "floor area": size,
        "rooms": rooms,
        "x": rng.normal(size=n),
        "firm": np.arange(n) % 40,
    }
    return pl.DataFrame(columns).with_columns(
        logged=20 + 3 * np.log(size) + noise, stepped=20 + 3 * (rooms % 2) + noise
    )


@pytest.mark.parametrize(
    ("formula", "options", "wanted"),
    [
        ("logged ~ `floor area` + x", {}, "logged ~ log(`floor area`) + x"),
        ("log(logged) ~ `floor area` * x", {"ridge": 1}, "log(`floor area`):x"),
        (
            "logged ~ scale(`floor area`) | C(firm)",
            {"cluster": "firm"},
            "log(`floor area`) | C(firm)",
        ),
        ("logged ~ `floor area`", {"loss": "huber"}, "logged ~ log(`floor area`)"),
        ("stepped ~ rooms + x", {"lasso": "cv"}, "stepped ~ C(rooms) + x"),
    ],
)
def test_a_curve_gets_a_formula_that_predicts_better(rng, formula, options, wanted):
    frame = curved(rng)
    model = lineal.fit(formula, frame, **options)
    found = next(each for each in model.check() if each.kind == "curvature")
    assert wanted in found.formula and repr(found.formula) in found.remedy
    better = lineal.fit(found.formula, frame, **options)
    ranking = lineal.compare([model, better], frame, labels=["old", "new"], scale="formula")
    assert ranking["model"][0] == "new"
    if options.keys() <= {"cluster", "ridge"}:
        assert f"from {ranking['rmse'][1]:.4g} to {ranking['rmse'][0]:.4g}" in found.remedy


def test_advice_runs_as_the_command_line_prints_it(rng, cli):
    curved(rng).write_csv("t.csv")
    text = cli("fit", "logged ~ `floor area`", "t.csv", "--check").out
    formula = shlex.split(re.search(r"Try the formula (.*), which lowers", text)[1])
    assert "No problems found." in cli("fit", *formula, "t.csv", "--check").out


def test_no_logarithm_is_advised_that_a_held_out_row_would_refuse(rng):
    frame = curved(rng)
    frame[int(np.argmax(held_out(0.3, 0)(Block({}, {}, 400)))), "floor area"] = -1.0
    for found in lineal.fit("logged ~ `floor area`", frame, test_size=0.3).check():
        assert lineal.fit(found.formula or "logged ~ x", frame, test_size=0.3).converged


def test_advice_on_diamonds_runs_and_helps():
    diamonds = real("ggplot2/diamonds")[::4]
    found = lineal.fit("log(price) ~ .", diamonds).check()
    formulas = [each.formula for each in found if each.kind == "curvature"]
    assert formulas and not any("log(log" in each.remedy for each in found)
    assert lineal.compare(["log(price) ~ .", *formulas], diamonds)["model"][-1] == "log(price) ~ ."


def test_a_spline_is_never_dropped_by_the_column(rng):
    x, y = clean(rng, 200, 1)
    data = {"x": x[:, 0], "twin": x[:, 0] + 0.01 * rng.normal(size=200), "y": y}
    (found,) = lineal.fit("y ~ bs(x, df=4) + twin", data).check()
    assert found.formula == "y ~ bs(x, df=4)"


@pytest.mark.parametrize(
    ("count", "treated", "said"), [(2, 1, "only 2"), (60, 1, "about 1 of"), (60, 30, "")]
)
def test_too_few_clusters_or_too_few_treated(rng, count, treated, said):
    firm, year = np.divmod(np.arange(count * 20), 20)
    data = {"firm": firm, "year": year, "d": (firm < treated) & (year > 9)}
    data["y"] = rng.normal(size=len(firm))
    found = lineal.fit("y ~ d | firm + year", data, cluster="firm").check()
    assert [said in each.text for each in found if each.kind == "clusters"] == [True] * bool(said)


def test_small_samples_behind_large_sample_errors(rng):
    x, y = clean(rng, 150, 1)
    assert "Only 7 rows" in lineal.fit(x, y, quantile=0.95).check()[0].text
    assert lineal.fit(x, y * (rng.random(150) < 0.2), quantile=0.5).check()[0].options == {
        "quantile": None
    }
    y += lfilter([1], [1, -0.8], 2 * rng.normal(size=150))
    assert lineal.fit(x, y, cov="HAC").check()[0].options["lags"] > 6


def test_hac_in_a_short_panel_is_sent_to_clusters(rng):
    firm, year = np.divmod(np.arange(400), 5)
    data = {"firm": firm, "year": year, "x": rng.normal(size=400), "y": rng.normal(size=400)}
    options = {"cov": "HAC", "unit": "firm", "time": "year"}
    (found,) = lineal.fit("y ~ x | firm", data, **options).check()
    assert not lineal.fit("y ~ x | firm", data, **options | found.options).check()


def test_outliers_do_not_hide_the_serial_correlation_of_a_panel():
    found = lineal.fit("log(violent) ~ law | state + year", real("AER/Guns"), cov="HC1").check()
    assert [each.options for each in found if each.kind == "autocorrelation"] == [
        {"cluster": "state", "cov": None}
    ]
