"""Each sentence of `explain` gives the difference that the model's own predictions show."""

import re

import numpy as np
import polars as pl
import pytest

import lineal


@pytest.fixture
def frame(table):
    return pl.DataFrame(table)


def sentence(model, *words):
    (line,) = (line for line in model.explain().splitlines() if all(w in line for w in words))
    return line


def amount(line):
    size, direction = re.search(r"being ([\d,.]+)\D*? (higher|lower)", line).groups()
    return pytest.approx(float(size.replace(",", "")) * (1 if direction == "higher" else -1), 6e-3)


def rise(model, before, after, percent=False):
    rows = {"x": [5.0] * 2, "z": [5.0] * 2, "g": ["a"] * 2, "h": ["u"] * 2}
    rows |= {name: [before[name], after.get(name, before[name])] for name in before}
    first, second = model.predict(rows)
    return 100 * (second / first - 1) if percent else second - first


@pytest.mark.parametrize("terms", ["x + z + g", "scale(x) + z + g", "I(2 * x + 1) + z + g"])
@pytest.mark.parametrize("response", ["y", "log(y)", "log10(y)"])
def test_a_unit_and_a_level(frame, terms, response):
    model = lineal.fit(f"{response} ~ {terms}", frame)
    percent = response != "y"
    line = sentence(model, "one more unit of x")
    assert rise(model, {"x": 5}, {"x": 6}, percent) == amount(line)
    assert ("% higher" in line) == percent
    line = sentence(model, "g b rather than the reference a")
    assert rise(model, {"g": "a"}, {"g": "b"}, percent) == amount(line)


@pytest.mark.parametrize("formula", ["y ~ log(z)", "log(y) ~ log(z)", "log(y) ~ log2(z)"])
def test_a_logged_term_rises_by_one_percent(frame, formula):
    model = lineal.fit(formula, frame)
    change = rise(model, {"z": 4}, {"z": 4.04}, formula.startswith("log"))
    assert change == amount(sentence(model, "1% more z"))


def test_an_interaction_is_told_at_each_level(frame):
    model = lineal.fit("y ~ x * h", frame)
    for level in "uv":
        line = sentence(model, f"h is {level}", "one more unit of x")
        assert rise(model, {"x": 5, "h": level}, {"x": 6}) == amount(line)
    line = sentence(model, "h v rather than")
    x = float(re.search(r"x is ([\d.]+),", line)[1])
    assert rise(model, {"x": x, "h": "u"}, {"h": "v"}) == amount(line)


@pytest.mark.parametrize("terms", ["x + I(x^2)", "poly(x, 3)", "s(x)", "s(x) + I(x > 5)"])
def test_a_curve_is_told_in_stretches(frame, terms):
    model = lineal.fit(f"y ~ {terms}", frame)
    lines = [line for line in model.explain().splitlines() if "a rise in x" in line]
    assert len(lines) == 2
    for line in lines:
        low, high = map(float, re.search(r"from ([\d.]+) to ([\d.]+) goes", line).groups())
        assert rise(model, {"x": low}, {"x": high}) == amount(line)


def test_how_sure_it_is_follows_the_models_errors(frame):
    model = lineal.fit("y ~ x + w", frame, cov="HC3")
    ends = re.search(r"interval is (\S+) to (\S+),", sentence(model, "unit of x")).groups()
    assert list(map(float, ends)) == pytest.approx(list(model.confint()[1]), 6e-3)
    assert "direction is clear" in sentence(model, "unit of x")
    assert ("no more than chance" in sentence(model, "unit of w")) == (model.p[2] >= 0.05)
    assert "interval is" not in lineal.fit("y ~ x + w", frame, lasso=0.1).explain()


def test_it_uses_the_files_units_and_claims_no_cause(frame, cli, tmp_path):
    frame.with_columns(pl.format("{}㎡", "x").alias("x")).write_csv(tmp_path / "t.csv")
    text = lineal.fit("y ~ x", tmp_path / "t.csv").explain()
    assert "1 m² more x" in text
    assert "do not show that one thing causes another" in text
    assert text in cli("fit", "y ~ x", "t.csv", "--explain").out


def test_an_aliased_term_has_no_figure(frame):
    model = lineal.fit("y ~ x + twin", frame.with_columns(twin=2 * pl.col("x")))
    assert "cannot tell" in sentence(model, "twin")


def test_a_wide_model_is_told_by_its_largest_terms(rng):
    x = rng.normal(size=(300, 60))
    text = lineal.fit(x, 9 * x[:, 57] + rng.normal(size=300)).explain()
    assert "x58" in text and "The smallest terms (20)" in text
    assert np.char.count(text, "goes with") == 40


@pytest.fixture
def panel(rng):
    unit, period = np.divmod(np.arange(240), 6)
    treated, after = 1.0 * (unit < 20), 1.0 * (period >= 3)
    y = unit / 3 + period + 2 * treated * after + rng.normal(size=240)
    return pl.DataFrame(
        {"y": y, "unit": unit, "period": period, "treated": treated, "after": after}
    ).with_columns(x=rng.normal(size=240))


@pytest.mark.parametrize("terms", ["treated * after", "treated:after", "treated:C(period, ref=2)"])
def test_beside_absorbed_factors_an_interaction_is_a_difference_in_differences(panel, terms):
    model = lineal.fit(f"y ~ {terms} | unit + period", panel)
    assert model.coef[-1] == amount(sentence(model, f"interaction {model.terms[-1]}, over"))
    assert "no difference" not in model.explain() and "rather than" not in model.explain()
    assert f"account for {model.within_r2:.1%}" in model.explain()


def test_beside_absorbed_factors_each_level_keeps_its_slope(panel):
    model = lineal.fit("y ~ x:C(period) | unit + period", panel)
    assert model.coef[-1] == amount(sentence(model, "period is 5", "unit of x"))
    assert "rather than" not in model.explain()


def test_an_interaction_has_its_own_test(frame):
    model = lineal.fit("y ~ x * g", frame)
    assert f"p = {model.wald('x:g')['p']:.3f}" in sentence(model, "The interaction x:g")


@pytest.mark.parametrize("terms", ["poly(x, 3)", "s(x)", "ns(x, df=3)", "log(x) + I(x^2)"])
def test_a_skewed_column_is_told_where_its_rows_are(rng, terms):
    x = rng.lognormal(0, 1, 2000)
    model = lineal.fit(f"y ~ {terms}", {"x": x, "y": np.log(x) + rng.normal(size=2000)})
    (low, middle), (_, high) = re.findall(r"from ([\d.]+) to ([\d.]+) goes", model.explain())
    below = [(x < float(point)).mean() for point in (low, middle, high)]
    assert below[0] < 0.25 < below[1] < 0.75 and 0.6 < below[2] < 0.97


def test_the_logarithm_of_a_ratio_is_an_elasticity(frame):
    model = lineal.fit("log(y) ~ log(x / z)", frame.filter(pl.col("x") > 0))
    assert 100 * (1.01 ** model.coef[1] - 1) == amount(sentence(model, "1% more x / z"))


def test_units_come_from_names_and_steps_from_the_range(frame):
    frame = frame.select(
        pl.col("y").alias("Share (%)"), pl.col("x").alias("Mass (kg)"), people=pl.col("z") * 1e6
    )
    model = lineal.fit("`Share (%)` ~ .", frame)
    assert "percentage points higher" in sentence(model, "1 kg more Mass goes")
    assert 1e4 * model.coef[2] == amount(sentence(model, "10,000 more people"))


def test_weak_instruments_get_no_verdict(frame):
    text = lineal.fit("y ~ z | x ~ w", frame).explain()
    assert "Those are weak" in text and "interval is" not in text


def test_the_intercept_is_told_only_where_it_is_the_prediction_at_zero(frame):
    assert "The intercept" in lineal.fit("y ~ x + g", frame).explain()
    assert "The intercept" not in lineal.fit("y ~ poly(x, 2)", frame).explain()


def test_a_collection_tells_each_fit_under_its_key(frame):
    fits = lineal.fit("y ~ x", frame, by="g")
    assert f"b\n{fits['b'].explain()}" in fits.explain()


@pytest.mark.parametrize("terms", ["x + twin + z", "s(x) + s(twin) + z"])
def test_nearly_collinear_columns_are_flagged(table, rng, terms):
    data = table | {"twin": table["x"] + 0.1 * rng.normal(size=90)}
    text = lineal.fit(f"y ~ {terms}", data).explain()
    assert "x is nearly collinear with twin." in text and "twin is nearly collinear with x." in text
    assert "z is nearly" not in text
    shrunk = lineal.fit("y ~ x + twin + z", data, ridge=1).explain()
    assert "unit of twin" not in shrunk and "unit of z" in shrunk


@pytest.mark.parametrize(
    ("with_offset", "without_offset"),
    [
        ("y ~ x + z + offset(5 * x)", "y ~ x + z"),
        ("log(y) ~ log(z) + offset(log(z))", "log(y) ~ log(z)"),
    ],
)
def test_effect_includes_an_offset_of_the_same_column(table, with_offset, without_offset):
    def list_effects(formula):
        lines = lineal.fit(formula, table).explain().splitlines()
        return [line for line in lines if "goes with" in line]

    assert list_effects(with_offset) == list_effects(without_offset) != []
