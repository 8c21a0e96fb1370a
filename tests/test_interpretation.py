"""Estimates, means, slopes and several quantiles, against predictions and refits."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.stats import studentized_range

import lineal
from lineal import LinealError
from lineal.inference.distributions import tukey_p_value


@pytest.fixture
def frame(table):
    return pl.DataFrame(table).with_columns(
        k=pl.int_range(90) % 7, **{"Area (m²)": pl.col("w") * 30}
    )


def test_a_combination_is_a_coefficient_of_another_parametrisation(frame):
    model = lineal.fit("y ~ x + z", frame, cluster="k", cov="CR2")
    want = (
        lineal.fit("y ~ I(x / 2) + I(z + x / 2)", frame, cluster="k", cov="CR2")
        .table()
        .row(1, named=True)
    )
    want["estimate"] = want["coef"]
    got = model.estimate("2 * x - z")
    assert list(got) == ["estimate", "se", "t", "p", "lower", "upper"]
    assert got == pytest.approx({key: want[key] for key in got})
    assert model.estimate("-(z - x) + x + 1")["estimate"] == pytest.approx(got["estimate"] + 1)


@pytest.mark.parametrize(
    ("spelt", "name"),
    [
        ("I(x**2)", "I(x^2)"),
        ("I(z*w)", "I(z * w)"),
        ("log(`Area (m²)`)", "log(Area (m²))"),
        ("h : x", "x:h"),
        ("g[b]", "g[T.b]"),
        ("poly(z,2)", "poly(z, 2)"),
        ("(Intercept)", "Intercept"),
        ("lag(w,0:1)", "lag(w, 0) = lag(w, 1)"),
    ],
)
def test_a_hypothesis_takes_a_term_as_it_was_spelt(frame, spelt, name):
    formula = "y ~ I(x^2) + I(z*w) + log(`Area (m²)`) + x*h + g + poly(z,2) + lag(w,0:1)"
    model = lineal.fit(formula, frame.with_row_index("t"), time="t")
    assert model.wald(f"{spelt} = 0") == pytest.approx(model.wald(f"{name} = 0"))


@pytest.mark.parametrize("text", ["g", "x * z", "x +", "(x", "x / 0", "nothing", "", "x, z"])
def test_what_is_not_one_combination_is_refused(frame, text):
    with pytest.raises(LinealError):
        lineal.fit("y ~ x + z + g", frame).estimate(text)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ g * h * x + log(z)", {"weights": "w"}),
        ("log(y) ~ 0 + g + h:z + offset(x / 9)", {}),
        ("y ~ g * x + h + s(z)", {}),
        ("y ~ g + h + z | x ~ w", {"cov": "HC1"}),
        ("y ~ g * h + x + z", {"ridge": 3}),
        ("y ~ g + I(h == 'u') + x + z", {"quantile": 0.5}),
    ],
)
def test_a_mean_is_the_average_prediction_over_the_grid(frame, formula, options, small_blocks):
    model = lineal.fit(formula, frame, **options)
    grid = pl.DataFrame(list(product("abc", "uv")), ["g", "h"], orient="row")
    grid = grid.with_columns(x=frame["x"].mean(), z=frame["z"].mean())
    want = model.predict(grid, scale="formula").reshape(3, 2)
    assert_allclose(model.means("g")["mean"], want.mean(1), 1e-10)
    assert_allclose(model.means("g:h")["mean"], want.T.ravel(), 1e-10)
    assert_allclose(model.means("g", at={"h": "v"})["mean"], want[:, 1], 1e-10)
    contrasts = model.contrasts("g")
    assert contrasts["contrast"].to_list() == ["a - b", "a - c", "b - c"]
    assert_allclose(contrasts["estimate"], (want[[0, 0, 1]] - want[[1, 2, 2]]).mean(1), 1e-8)


def test_absorbed_levels_count_by_their_rows_and_a_saved_model_needs_none(frame, tmp_path):
    lineal.fit("y ~ g * x | k", frame).save(tmp_path / "m")
    dummies = lineal.fit("y ~ g * x + C(k)", frame)
    model = lineal.load(tmp_path / "m")
    want = [
        dummies.predict(frame.with_columns(g=pl.lit(g), x=frame["x"].mean())).mean() for g in "abc"
    ]
    assert_allclose(model.means("g")["mean"], want)
    assert_allclose(model.contrasts("g").drop("contrast"), dummies.contrasts("g").drop("contrast"))


def test_an_empty_cell_has_no_mean(frame):
    model = lineal.fit("y ~ g * h + x", frame, where="g != 'c' | h != 'v'")
    assert model.means("g")["mean"].is_null().to_list() == [False, False, True]
    assert model.contrasts("g")["p"].is_null().to_list() == [False, True, True]
    assert model.anova(3)["df"].to_list()[:4] == [1, 0, 1, 1]


def test_type_3_does_not_depend_on_the_coding(frame):
    codings = ("g * h * x", "C(g, ref='c') * C(h, ref='v') * x")
    assert_allclose(*(lineal.fit(f"y ~ {each}", frame).anova(3)["sum_sq"] for each in codings))
    sums = frame.with_columns(a=(pl.col("h") == "u") - 0.5, b=(pl.col("k") < 2) - 0.5)
    model = lineal.fit("y ~ h * C(b) * x", sums, cov="HC3")
    assert_allclose(
        model.anova(3)["f"][:-1], lineal.fit("y ~ a * b * x", sums, cov="HC3").t[1:] ** 2
    )


@pytest.mark.parametrize(
    "terms",
    [
        "x + z",
        "x * g + I(x^2) + z:x",
        "log(x + 3) * sqrt(z) + I(z / (x + 3)) + I(z^x / 1e9)",
        "poly(x, 3) * h + scale(x):z",
        "bs(x, df=5) + ns(z, df=3):x",
        "sin(x) + cos(x) + asinh(x) + exp(x / 9) + abs(x - 5.0005) + offset(x / 2)",
        "x * z | k",
        "s(clip(x, 3.0005, 7.0005)):h + z",
    ],
)
def test_a_slope_is_the_average_change_in_the_predictions(frame, terms, small_blocks):
    model = lineal.fit(f"y ~ {terms}", frame, weights="w")
    up, down = (model.predict(frame.with_columns(pl.col("x") + step)) for step in (1e-5, -1e-5))
    changes = (up - down) / 2e-5
    assert model.slopes("x")["estimate"].item() == pytest.approx(changes.mean(), rel=1e-6)
    if "h" in terms.replace("asinh", ""):
        want = [changes[(frame["h"] == level).to_numpy()].mean() for level in "uv"]
        assert_allclose(model.slopes("x", within="h")["estimate"], want, 1e-6)


def test_slopes_have_the_errors_of_their_combinations(frame, cli):
    model = lineal.fit("y ~ x * z + I(x^2) + h * z", frame, cov="HC1")
    want = model.estimate(f"x + {frame['z'].mean()} * x:z + {2 * frame['x'].mean()} * I(x^2)")
    assert model.slopes("x").drop("term").row(0, named=True) == pytest.approx(want)
    want = model.estimate(f"h + {frame['z'].mean()} * h:z")
    assert model.slopes("h").drop("term").row(0, named=True) == pytest.approx(want)
    frame.write_csv("t.csv")
    flags = [
        "--cov=HC1",
        "--slopes=h",
        "--contrasts=h",
        "--means=h",
        "--estimate=x",
        "--anova",
        "2",
    ]
    shown = cli("fit", model.formula, "t.csv", *flags, "--json").json
    assert shown["slopes"]["h"][0]["se"] == pytest.approx(want["se"])
    assert shown["contrasts"]["h"][0]["estimate"] == pytest.approx(-want["estimate"])
    assert [row["f"] for row in shown["anova"][:-1]] == pytest.approx(
        model.anova(2)["f"][:-1].to_list()
    )
    assert "u - v" in cli("fit", model.formula, "--anova", "t.csv", *flags[:-2]).out


@pytest.mark.parametrize(
    ("t", "means", "df"), [(0.3, 3, 5), (2, 10, 2.5), (4, 40, 30), (3, 4, 5e4)]
)
def test_tukeys_p(t, means, df):
    assert tukey_p_value(t, means, df) == pytest.approx(
        studentized_range.sf(t * 2**0.5, means, df), rel=1e-7
    )


@pytest.mark.parametrize("options", [{}, {"by": "h"}, {"weights": "w", "cluster": "k"}])
def test_several_quantiles_are_each_one_alone(frame, options, cli):
    frame.write_csv("t.csv")
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert not cli(
        "fit", "y ~ x", "t.csv", "--quantile=0.25,0.75", "-o", "m.json", "--plot=q.png", *flags
    ).status
    fits = lineal.load("m.json")
    for k, q in enumerate([0.25, 0.75]):
        alone = lineal.fit("y ~ x", frame, quantile=q, **options)
        assert_allclose([fits.coef[..., k], fits.se[..., k]], [alone.coef, alone.se], 1e-8)
        assert_allclose(fits.predict(frame)[:, k], alone.predict(frame))
        assert fits.score(frame)[q] == pytest.approx(alone.score(frame))
        assert str(fits["u"][q] if "by" in options else fits[q]).startswith(f"Quantile {q}")
    assert fits.table()["quantile"].unique().sort().to_list() == [0.25, 0.75]


def test_an_added_variable_plot_shows_both_residuals(frame):
    model = lineal.fit("y ~ x + z | k", frame, weights="w")
    points = model.plot("added_variable").axes[0].collections[0].get_offsets()
    want = lineal.fit("x + y ~ z | k", frame, weights="w").residuals()
    assert_allclose(points, want, atol=1e-10)


def test_the_scale_location_plot_standardises_as_r_does(frame):
    model = lineal.fit("y ~ x + z", frame)
    points = model.plot("scale_location").axes[0].collections[0].get_offsets()
    room = 1 - model.influence()["leverage"].to_numpy()
    assert_allclose(points[:, 1] ** 2, np.abs(model.residuals()) / model.sigma / room**0.5)


def test_each_stated_value_of_a_number_has_its_own_means(frame):
    model = lineal.fit("y ~ g * x", frame)
    for ask in (model.means, model.contrasts):
        apart = [ask("g", at={"x": x}).with_columns(x=pl.lit(x)) for x in (1.0, 3.0)]
        together = ask("g", at={"x": [1, 3]})
        assert_frame_equal(together, pl.concat(apart).select(together.columns))


def test_slopes_at_stated_values_are_combinations_of_coefficients(table):
    model = lineal.fit("y ~ x * z + x * h + I(x^2)", table)
    slopes = model.slopes("x", at={"z": [2, 5], "h": "v", "x": 3})
    assert slopes.columns[:4] == ["z", "h", "x", "term"] and slopes["z"].to_list() == [2, 5]
    for row in slopes.to_dicts():
        expected = model.estimate(f"x + {row['z']} * x:z + x:h[T.v] + 6 * I(x^2)")
        assert_allclose([row[key] for key in expected], list(expected.values()), 1e-9)
    difference = model.slopes("h", at={"x": 4})["estimate"][0]
    assert np.isclose(difference, model.estimate("h[T.v] + 4 * x:h[T.v]")["estimate"])
    with pytest.raises(LinealError, match="leave it out of at"):
        model.slopes("h", at={"h": "v"})
