"""Two-stage least squares, against its definitions in dense matrices."""

import mpmath
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lineal
from lineal import LinealError

FORMULA = "y ~ x | d ~ z1 + z2 + z3"


def drawn(rng, n=240, strength=0.6):
    x, z1, z2, z3, u = rng.normal(size=(5, n))
    d = strength * (z1 - z2 + z3) + x / 2 + u + rng.normal(size=n)
    y = 1 + x + 2 * d + 2 * u * np.exp(z1 / 3)
    rows = np.arange(n)
    others = {
        "w": rng.uniform(0.5, 3, n),
        "firm": rows % 20,
        "t": rows // 20,
        "g": np.array(["a", "b", "c"])[rows % 3],
    }
    return pl.DataFrame({"y": y, "x": x, "d": d, "z1": z1, "z2": z2, "z3": z3} | others)


@pytest.fixture
def frame(rng):
    return drawn(rng)


def matrix(frame, *names):
    return np.column_stack([np.ones(len(frame)), frame[names]])


KINDS = [
    {},
    *({"cov": f"HC{k}"} for k in range(4)),
    {"cluster": "firm"},
    {"cluster": ["firm", "t"]},
    {"cluster": "firm", "cov": "CR2"},
    {"cov": "HAC", "unit": "firm", "time": "t"},
    {"cov": "DK", "time": "t"},
]


@pytest.mark.parametrize("options", KINDS, ids=str)
@pytest.mark.parametrize(
    ("absorbed", "weights"), [("", None), ("", "w"), ("| g", "w"), ("| firm + t", None)]
)
def test_every_kind_of_error_is_that_of_the_projected_regression(
    frame, options, absorbed, weights, small_blocks
):
    options = options | {"weights": weights}
    model = lineal.fit(f"y ~ x {absorbed} | d ~ z1 + z2 + z3", frame, **options)
    first = lineal.fit(f"d ~ x + z1 + z2 + z3 {absorbed}", frame, **options)
    left = first.residuals()
    rest = frame.with_columns(
        left=left, fitted=frame["d"] - left, moved=frame["y"] - model.coef[-1] * left
    )
    second = lineal.fit(f"moved ~ x + fitted {absorbed}", rest, **options)
    assert model.terms[-2:] == ["x", "d"]
    assert_allclose(model.coef, second.coef, 1e-10)
    assert_allclose(model.vcov, second.vcov, 1e-8, 1e-14)
    assert_allclose(model.residuals(), second.residuals(), atol=1e-10)
    assert_allclose(model.first_stages()["se"], first.se, 1e-9)
    tests = model.diagnostics()
    stage = tests["first_stage"]["d"]
    assert {key: stage[key] for key in ("f", "df", "df_resid", "p")} == pytest.approx(
        first.wald("z1 = z2 = z3 = 0"), nan_ok=True
    )
    control = lineal.fit(f"y ~ x + d + left {absorbed}", rest, **options)
    assert tests["wu_hausman"] == pytest.approx(control.wald("left = 0"))
    if np.ndim(options.get("cluster")):  # whose covariance need not be positive
        return
    for end in filter(np.isfinite, np.ravel(model.anderson_rubin(0.9))):
        reduced = lineal.fit(f"I(y - {end} * d) ~ x + z1 + z2 + z3 {absorbed}", frame, **options)
        assert reduced.wald("z1 = z2 = z3 = 0")["p"] == pytest.approx(0.1, rel=1e-7)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_hansens_j_is_the_minimum_of_two_step_gmm(frame, cluster):
    model = lineal.fit(FORMULA, frame, cov="HC1", cluster=cluster)
    x, z, y = matrix(frame, "x", "d"), matrix(frame, "x", "z1", "z2", "z3"), frame["y"].to_numpy()
    scores = z * model.residuals()[:, None]
    scores = scores.reshape(-1, 20, 5).sum(0) if cluster else scores
    weight = np.linalg.inv(scores.T @ scores)
    moments = z.T @ (
        y - x @ np.linalg.solve(x.T @ z @ weight @ z.T @ x, x.T @ z @ weight @ z.T @ y)
    )
    j = moments @ weight @ moments
    assert model.diagnostics()["sargan_hansen"] == pytest.approx(
        {"statistic": j, "df": 2, "p": stats.chi2.sf(j, 2)}
    )


def test_the_conditional_f_sees_instruments_that_cannot_tell_two_terms_apart(rng):
    frame = drawn(rng, 2000).with_columns(
        e=pl.col("z1") - pl.col("z2") + pl.col("z3") + rng.normal(size=2000)
    )
    model = lineal.fit("y ~ x | d + e ~ z1 + z2 + z3", frame)
    stage = model.diagnostics()["first_stage"]["d"]
    rest = frame.with_columns(r=lineal.fit("d ~ x | e ~ z1 + z2 + z3", frame).residuals())
    f = lineal.fit("r ~ x + z1 + z2 + z3", rest).wald("z1 = z2 = z3 = 0")["f"]
    assert stage["f"] > 100 and stage["conditional"]["f"] == pytest.approx(f * 3 / 2)
    assert model.check()[0].kind == "instruments"


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("strength", [1, 1e-4])
def test_ten_digits_with_weak_instruments_and_far_origins(rng, offset, strength):
    frame = drawn(rng, 60, strength).with_columns(
        pl.col("x", "d", "z1") + offset, pl.col("z2") * 1e-90
    )
    with mpmath.workdps(300):
        x, z = (mpmath.matrix(matrix(frame, "x", *names)) for names in (["d"], ["z1", "z2", "z3"]))
        fitted = z * ((z.T * z) ** -1 * (z.T * x))
        inverse = (fitted.T * fitted) ** -1
        coef = inverse * fitted.T * (y := mpmath.matrix(frame["y"].to_list()))
        se = [mpmath.sqrt(inverse[j, j] / 57) * mpmath.norm(y - x * coef) for j in range(3)]
    model = lineal.fit(FORMULA, frame)
    assert_allclose(model.coef, list(map(float, coef)), 1e-10)
    assert_allclose(model.se, list(map(float, se)), 1e-9)


def test_weak_instruments_are_found_and_their_interval_is_unbounded(rng):
    assert "instruments" not in [each.kind for each in lineal.fit(FORMULA, drawn(rng)).check()]
    frame = drawn(rng, strength=0)
    model = lineal.fit("y ~ x | d ~ z2", frame)
    assert "weak" in model.check()[0].text
    assert model.anderson_rubin(0.9999)[0][0] == -np.inf


def test_factors_interactions_and_transforms(frame):
    frame = frame.with_columns(
        high=(pl.col("d") > 0).cast(pl.String),
        **{f"is_{k}": 1.0 * (pl.col("g") == k) for k in "bc"},
    )
    for formula, plain in {
        "y ~ g | high ~ poly(z1, 2)": "y ~ is_b + is_c | I(d > 0) ~ z1 + I(z1^2)",
        "y ~ g | d + d:g ~ z1 * g": "y ~ g | d + d:(is_b + is_c) ~ z1 + z1:(is_b + is_c)",
        "y ~ . - w - firm - t - g - high - is_b - is_c | d ~ z1 + z2 + z3": FORMULA,
        "y ~ x | 0 | d ~ x + z1 + z2 + z3 + I(z1 + z2)": FORMULA,
    }.items():
        ours, theirs = (lineal.fit(each, frame, cov="HC1") for each in (formula, plain))
        assert_allclose([ours.coef, ours.se], [theirs.coef, theirs.se], 1e-9)


def test_it_saves_predicts_without_instruments_and_goes_by_group(frame, cli):
    frame = frame.with_columns(z1=pl.when(pl.int_range(240) > 2).then("z1"))
    frame.write_csv("t.csv")
    out = cli("fit", FORMULA, "t.csv", "--cluster=firm", "--first-stages", "-o", "m.json").out
    model = lineal.load("m.json")
    assert str(model) in out and model.n == 237 and len(model.first_stages()) == 5
    assert_allclose(model.predict(frame["x", "d"]), matrix(frame, "x", "d") @ model.coef)
    fits = lineal.fit(FORMULA, frame, by="g", cov="HC1")
    alone = lineal.fit(FORMULA, frame, where="g == 'b'", cov="HC1")
    assert_allclose(fits.se[1], alone.se)
    assert_allclose(fits.anderson_rubin()["b"], alone.anderson_rubin())
    both = lineal.fit("y + w ~ x | d ~ z1 + z2 + z3", frame)
    assert_allclose(both.coef[:, 0], model.coef)


def test_the_bootstrap_refits_both_stages(rng):
    frame = drawn(rng, 1000)
    assert_allclose(
        lineal.fit(FORMULA, frame, cov="bootstrap").se,
        lineal.fit(FORMULA, frame, cov="HC1").se,
        0.1,
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 1 | d + x ~ z1", {}, "there is 1 for 2 columns"),
        ("y ~ x | d ~ I(2 * x)", {}, "there are 0 for 1 column"),
        ("y ~ x | firm | d ~ I(firm * 2)", {}, "there are 0"),
        ("y ~ d | d ~ z1", {}, "leave it out"),
        ("y ~ x | d ~ d", {}, "own instrument"),
        ("y ~ x | d ~ x", {}, "must be left out"),
        ("y ~ x | firm | t", {}, "Instruments come last"),
        ("y ~ x + d | x + z1", {}, r"y ~ x \| d ~ z"),
        ("y ~ s(x) | d ~ z1", {}, "Cannot combine"),
        *(
            (FORMULA, each, "Cannot combine")
            for each in (
                {"lasso": 1},
                {"quantile": 0.5},
                {"auto": True},
                {"select": "aic"},
                {"pcr": 1},
            )
        ),
    ],
)
def test_refusals(frame, formula, options, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(formula, frame, **options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + d:x | d ~ z", "d:x is made from d"),
        ("y ~ I(d^2) | log(d) ~ z", "needs instruments too"),
        ("y ~ x | d ~ z | g", "Instruments come last"),
        ("y ~ x | g | (d ~ z)", "Instruments come last"),
        ("y ~ x + [d ~ z]", "For instruments, write"),
    ],
)
def test_instruments_that_are_written_wrongly(formula, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(formula, {name: [1.0, 2.0] for name in "yxdzg"})


def test_sargans_statistic_discounts_absorbed_effects(frame):
    """With two rows to a level, the fit is that of their differences, which are independent."""
    pairs = frame.with_columns(pair=np.arange(240) // 2)
    absorbed = lineal.fit("y ~ x | pair | d ~ z1 + z2 + z3", pairs)
    numbers = frame["y", "x", "d", "z1", "z2", "z3"]
    differenced = lineal.fit("y ~ 0 + x | d ~ z1 + z2 + z3", numbers[::2] - numbers[1::2])
    actual, expected = (each.diagnostics()["sargan_hansen"] for each in (absorbed, differenced))
    assert actual == pytest.approx(expected)
