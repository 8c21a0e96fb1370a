import contextlib

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError


@pytest.mark.parametrize(
    "terms",
    [
        *("x + g", "0 + g + h", "g * h", "g:h", "0 + g:h", "g + g:h", "x:g", "x * g * h"),
        *("x + x:g", "x:g + x:h", "(x + z):(g + h)", "x * z - x", "g + h + x:g:h", "x - 1"),
        *("log(z) + exp(w) + sqrt(z)", "center(x) + scale(z)", "poly(x, 3)", "poly(x, 2):g"),
        *("bs(z, df=6)", "bs(z, knots=[3, 5], degree=2)", "poly(x, 2):poly(z, 2)"),
    ],
)
def test_columns_match_formulaic(table, terms):
    matrix = formulaic.model_matrix(terms, pd.DataFrame(table), context={"sqrt": np.sqrt})
    want = dict(zip(matrix.columns, np.linalg.lstsq(matrix, table["y"])[0], strict=True))
    model = lineal.fit(f"y ~ {terms}", table)
    assert sorted(model.terms) == sorted(want)
    assert "poly" in terms or model.terms == list(want)
    assert_allclose(model.coef, [want[term] for term in model.terms], 1e-8)
    assert_allclose(model.predict(table), matrix @ list(want.values()), 1e-9)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(x^2)", lambda x, z, g: x**2),
        ("I(-x**2 / (z + 1) - 2^-z)", lambda x, z, g: -(x**2) / (z + 1) - 2**-z),
        ("I(x > 5 & z <= 4 | x < 3)", lambda x, z, g: (x > 5) & (z <= 4) | (x < 3)),
        ("I((g == 'b') * x)", lambda x, z, g: (g == "b") * x),
        ("abs(x - 5)", lambda x, z, g: abs(x - 5)),
        ("minmax(log(z))", lambda x, z, g: np.log(z / z.min()) / np.log(z.max() / z.min())),
        ("poly(x, 2, raw=True)", lambda x, z, g: np.c_[x, x**2]),
        ("C(g, ref='c')", lambda x, z, g: np.c_[g == "a", g == "b"]),
        ("cut(z, [0, 3, 6, 10])", lambda x, z, g: np.c_[(z > 3) & (z <= 6), z > 6]),
    ],
)
def test_expressions(table, term, column):
    x = np.column_stack([np.ones(90), column(table["x"], table["z"], table["g"])])
    assert_allclose(lineal.fit(f"y ~ {term}", table).coef, np.linalg.lstsq(x, table["y"])[0], 1e-9)


def test_names_of_any_kind(table):
    data = {
        "均績": table["y"],
        "Area (m²)": table["x"],
        "a`b": table["z"],
        "Sepal.Width": table["w"],
    }
    model = lineal.fit("log(均績) ～ `area  (m2)` + `a``b` + Sepal.Width", data)
    assert model.terms == ["Intercept", "area  (m2)", "a`b", "Sepal.Width"]
    assert lineal.fit("均績 ~ . - `A``B`", data).terms == ["Intercept", "Area (m²)", "Sepal.Width"]


def test_a_dot_leaves_out_the_weights(table):
    assert "w" not in lineal.fit("y ~ .", table, weights="w").terms


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ x**3", r"I\(x\*\*3\)"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ x + * z", r"\n    y ~ x \+ \* z\n {12}\^"),
        ("y ~ lg(x)", "Did you mean 'log'"),
        ("y ~ __import__('os')", "no function"),
        ("y ~ log(g)", "holds text"),
        ("g ~ x", "holds text"),
        ("y ~ y + x", "is the response"),
        ("y ~ C(g, ref='q')", "level 'q'"),
        ("y ~ poly(I(x > 5), 2)", "distinct values"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "limit of 40"),
        ("y ~ I(" + "x+" * 5000 + "x)", "150 operations"),
        ("y ~ " + "*".join(f"v{i}" for i in range(40)), "limit"),
        ("y ~ " + "x + " * 60_000, "characters"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_explained(table, formula, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(formula, table)


def test_random_formulas_fit_or_are_refused(table, rng):
    words = [
        *"xzgh+-*:.,()|^01=[]`'~",
        " ",
        "I(",
        "log(",
        "C(",
        "poly(",
        "bs(",
        "cut(",
        "scale(",
        "2",
        "==",
        "df=",
        "'a'",
        "1e999",
    ]
    seeds = [
        "x + g",
        "I(x^2 + 1)",
        "poly(x, 2):g",
        "cut(z, [1, 5, 9])",
        "bs(z, df=4)",
        "C(g, ref='a')",
        "I(g == 'a')",
    ]
    fitted = 0
    for _ in range(6000):
        text = str(rng.choice(seeds))
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(text) + 1)
            text = text[:at] + rng.choice(words) + text[at + rng.integers(3) :]
        with contextlib.suppress(LinealError):
            model = lineal.fit(f"y ~ {text}", table)
            fitted += len(model.predict(table, 0.9)) == 90
    assert fitted > 100


STEPS = np.arange(40.0)


@pytest.mark.parametrize(
    ("x", "r2", "rank"),
    [
        (np.maximum(STEPS - 20, 0), 0.957362667926, 6),
        (np.minimum(STEPS, 20), 0.963557814417, 6),
        (np.maximum(STEPS - 32, 0), 0.958218897056, 4),
        (np.minimum(STEPS, 7), 0.778304589486, 4),
        (STEPS.clip(15, 24), 0.99531000688, 6),
        (np.where((STEPS > 8) & (STEPS < 31), 20, STEPS), 0.96732550852, 6),
    ],
)
def test_a_spline_of_a_tied_column_fits_as_in_r(x, r2, rank):
    model = lineal.fit("y ~ bs(x, df=5)", {"x": x, "y": np.sin(x / 3) + np.cos(7 * STEPS) / 10})
    assert (model.r2, model.rank) == (pytest.approx(r2, 1e-10), rank)
    assert np.isfinite(model.predict({"x": np.linspace(x.min() - 1, x.max() + 1, 50)})).all()


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("价格 ～ log（面积）", "价格 ~ log(面积)"),
        (
            "价格～poly（面积，２）＋C（区，ref＝“b”）－１",
            "价格 ~ poly(面积, 2) + C(区, ref='b') - 1",
        ),
        ("价格～（面积＋单价（元／米）＋区）＾2", "价格 ~ (面积 + `单价（元／米）` + 区)^2"),
        (
            "ｌｏｇ（价格）～面积：区＋I（面积＊０．５＞＝2）｜区",
            "log(价格) ~ 面积:区 + I(面积 * 0.5 >= 2) | 区",
        ),
        ("价格 ～ sqrt（单价（元／米））＊区", "价格 ~ sqrt(`单价（元／米）`) * 区"),
    ],
)
def test_full_width_punctuation(table, typed, plain, tmp_path):
    data = {"价格": table["y"], "面积": table["z"], "单价（元／米）": table["w"], "区": table["g"]}
    lineal.fit(typed, data, where="区！＝‘c’").save(tmp_path / "m")
    ours, theirs = lineal.load(tmp_path / "m"), lineal.fit(plain, data, where="区 != 'c'")
    assert ours.terms == theirs.terms and np.array_equal(ours.coef, theirs.coef)
    term = ours.terms[-1]
    assert ours.wald(f"2＊{term}＝1") == theirs.wald(f"2 * {term} = 1")
