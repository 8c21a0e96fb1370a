import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from oracles import check_loss, correlated, quantile_optimum, real, violation, with_ones
from real_tables import Problem

import lineal
from lineal.design.splits import Folds
from lineal.tables.base import Block

LOSSES = pytest.mark.parametrize(
    "options", [{"loss": "huber"}, {"loss": "mm"}, {"quantile": 0.5}], ids=str
)


@LOSSES
def test_units_and_origins_do_not_matter(rng, options):
    x, y = correlated(rng, 201, 3)
    x, y = np.round(x * 256), y + 30 * (rng.random(201) < 0.1)
    want, got = (
        lineal.fit(x, y, **options),
        lineal.fit(x * [1, 2.0**-40, 1] + [1.7e9, 0, 2020], y * 1e-7, **options),
    )
    assert got.converged
    for name in ("coef", "se"):
        assert_allclose(
            getattr(got, name)[1:] * [1e7, 1e7 * 2.0**-40, 1e7], getattr(want, name)[1:], 1e-6
        )


@LOSSES
@pytest.mark.parametrize("outliers", [0, 1, 3])
@pytest.mark.parametrize(("origin", "slope"), [(0, 4), (1.7e9, 0.1), (0, 0)])
def test_an_exact_fit_returns_the_line(options, outliers, origin, slope):
    x = np.arange(21.0)
    y = 3 + slope * x
    y[[5, 11, 14][:outliers]] += 40
    model = lineal.fit(x + origin, y, **options)
    assert model.converged and model.coef[1] == pytest.approx(slope, abs=1e-11)
    assert model.predict([origin]) == pytest.approx(3, 1e-10)
    assert "exact" in str(model) or "constant" in str(model)


@LOSSES
def test_the_size_of_an_outlier_does_not_matter(rng, options):
    x, y = correlated(rng, 101, 2)
    want, got = (lineal.fit(x, np.append(size, y[1:]), **options) for size in (1e3, 1e13))
    assert got.converged
    assert_allclose(got.coef, want.coef, 1e-6)


@LOSSES
def test_nearly_and_exactly_dependent_columns(rng, options):
    t = rng.integers(0, 3600, 151).astype(float)
    data = {
        "t": t + 1.7e9,
        "u": t,
        "twin": 2 * t,
        "y": 1e-3 * t + 1e-6 * t * t + rng.standard_t(3, 151),
    }
    got, want = (
        lineal.fit("y ~ t + I(t^2) + twin", data, **options),
        lineal.fit("y ~ u + I(u^2)", data, **options),
    )
    assert got.converged and list(got.aliased) == ["twin"]
    assert_allclose([got.coef[2], got.se[2]], [want.coef[2], want.se[2]], 1e-6)
    assert_allclose(
        got.predict(data, 0.9, "mean")["upper"], want.predict(data, 0.9, "mean")["upper"], 1e-6
    )


@pytest.mark.parametrize(("n", "p"), [(100, 1), (400, 6), (6000, 20), (3000, 40)])
def test_mm_survives_bad_leverage_points(rng, n, p):
    x, bad = rng.normal(size=(n, p)), np.arange(n) < 0.3 * n
    g = np.where(np.arange(n) >= n - 4, "rare", rng.choice(list("abc"), n))
    y = x.sum(1) + 2 * (g == "b") + 5 * (g == "rare") + 0.3 * rng.normal(size=n)
    x[bad, 0], y[bad] = rng.normal(10, 0.5, bad.sum()), rng.normal(-20, 0.5, bad.sum())
    data = {"y": y, "g": g} | {f"x{j}": x[:, j] for j in range(p)}
    assert_allclose(lineal.fit("y ~ .", data, loss="mm").coef, [0, 2, 0, 5, *[1] * p], atol=0.5)


@pytest.mark.parametrize("seed", range(16))
def test_quantile_fits_are_optimal(seed):
    rng = np.random.default_rng(seed)
    n, q = [12, 150, 151, 6000][seed % 4], rng.choice([0.02, 0.25, 0.5, 0.9])
    x = np.column_stack([rng.integers(0, 4, n), rng.standard_t(2, n), np.arange(n) < 3])
    y = x[:, 0] + (1 + x[:, 0]) * rng.standard_t(2, n)
    if seed % 3 == 0:  # many ties
        x, y = np.round(x), np.round(y)
    w, lasso = rng.uniform(0.5, 2, n) if seed % 5 < 2 else np.ones(n), 0.02 * (seed > 9)
    model = lineal.fit(x, y, quantile=q, weights=w, lasso=lasso, standardize=False)
    costs = lasso * w.sum() * np.array([0, 1, 1, 1])
    loss = check_loss(y - model.predict(x), q, w) + costs @ np.abs(model.coef)
    assert model.converged and loss == pytest.approx(
        quantile_optimum(with_ones(*x.T), y, q, w, costs), 1e-10
    )


@pytest.mark.parametrize("penalty", [{"ridge": 20}, {"lasso": 0.2}, {"lasso": 0.05, "ridge": 9}])
def test_penalised_huber_is_optimal(rng, penalty):
    x, y = correlated(rng, 150, 8)
    x, y = x * rng.uniform(0.1, 10, 8), y + 30 * (rng.random(150) < 0.1)
    model = lineal.fit(x, y, loss="huber", **penalty)
    corner = 1.345 * np.median(np.abs(y - model.predict(x))) / 0.6745
    assert (
        violation(x, y, model.coef, influence=lambda r: r.clip(-corner, corner), **penalty) < 1e-9
    )


def test_huber_streams_through_a_temporary_file(table, tmp_path, small_blocks, monkeypatch):
    import polars as pl

    want = lineal.fit("y ~ x + g", table, loss="huber")
    for name in (
        "tables.opening._HELD_BYTES",
        "passes.spool.MEMORY_BYTES",
        "passes.spool.Spool.gathered",
    ):
        monkeypatch.setattr(f"lineal.{name}", 10)
    pl.DataFrame(table).write_csv(tmp_path / "t.csv")
    assert_allclose(
        lineal.fit("y ~ x + g", tmp_path / "t.csv", loss="huber", folds=2).coef, want.coef, 1e-10
    )


def test_a_quantile_fit_says_when_memory_is_short(table, monkeypatch):
    monkeypatch.setattr("lineal.passes.memory._UNQUESTIONED", 0)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 100}))
    with pytest.raises(lineal.LinealError, match="holds the rows in memory"):
        lineal.fit("y ~ x", table, quantile=0.5)


def test_at_leverage_one_only_its_terms_lose_their_errors(table):
    data = table | {"g": np.append("z", table["g"][1:])}
    model, rest = (
        lineal.fit("y ~ x + g", data, cov="HC3"),
        lineal.fit("y ~ x + g", {k: v[1:] for k, v in data.items()}, cov="HC3"),
    )
    assert np.isnan(model.se[-1]) and "g[T.z]: a row has leverage 1" in str(model)
    assert_allclose(model.se[:-1], rest.se, 1e-10)


@pytest.mark.parametrize(
    "options", [{"cov": "HC3"}, {"cov": "HAC", "lags": 25}, {"cluster": ["g", "k"]}], ids=str
)
def test_robust_errors_keep_their_digits_on_timestamps(table, small_blocks, options):
    data = table | {"u": np.round(table["x"] * 300), "k": np.arange(90) % 30}
    got, want = (
        lineal.fit("y ~ u + I(u^2)", d, **options) for d in (data | {"u": data["u"] + 1.7e9}, data)
    )
    assert got.se[2] == pytest.approx(want.se[2], 1e-9) and got.f == pytest.approx(
        want.f, 1e-6, nan_ok=True
    )


def test_the_median_of_engel_has_the_errors_of_quantreg():
    model = lineal.fit("foodexp ~ income", real("quantreg/engel"), quantile=0.5)
    assert_allclose(model.se, [19.25066, 0.02828], 2e-4)


def test_r2_means_something_on_stars_and_wages():
    stars = real("robustbase/starsCYG")
    assert lineal.fit("log.light ~ log.Te", stars, loss="mm").r2 == pytest.approx(0.374, abs=5e-4)
    assert 0 <= lineal.fit("log.light ~ log.Te", stars, loss="huber").r2 < 0.374
    low = lineal.fit("wage ~ education + experience", real("AER/CPS1988"), quantile=0.05)
    assert 0 < low.r2 < 0.1 and "Pseudo R²" in str(low)


@pytest.mark.parametrize("loss", ["huber", "mm"])
def test_a_robust_r2_is_that_of_the_rows_that_belong(rng, loss):
    x, y = correlated(rng, 3000, 3)
    spoilt = np.where(np.arange(3000) < 30, 1e6, y)
    assert lineal.fit(x, spoilt, loss=loss).r2 == pytest.approx(lineal.fit(x, y).r2, abs=0.02)


@LOSSES
@pytest.mark.parametrize("size", [1e15, 1e20, -9.97e36])
@pytest.mark.parametrize("count", [1, 60])
def test_fill_values_change_nothing(rng, small_blocks, options, size, count):
    x, y = correlated(rng, 401, 2)
    want, got = (
        lineal.fit(x, np.where(np.arange(401) < count, value, y), **options)
        for value in (1e3 * np.sign(size), size)
    )
    assert got.converged and got.digits >= 8
    assert_allclose([got.coef, got.se], [want.coef, want.se], 1e-6)
    assert_allclose(got.predict(x, 0.7)["upper"], want.predict(x, 0.7)["upper"], 1e-5)
    assert_allclose(got.residuals()[count:], want.residuals()[count:], atol=1e-6)


def test_mm_sets_aside_a_fill_value_among_the_predictors(table):
    want, got = (
        lineal.fit("y ~ x + z + g", table | {"x": np.append(value, table["x"][1:])}, loss="mm")
        for value in (1e3, 9.97e36)
    )
    assert_allclose([got.coef, got.se], [want.coef, want.se], 1e-5)


@LOSSES
def test_a_fill_value_that_the_fit_must_go_through_is_refused(table, options):
    data = table | {"g": np.append("lone", table["g"][1:]), "y": np.append(1e37, table["y"][1:])}
    with pytest.raises(lineal.LinealError, match="goes through row 0"):
        lineal.fit("y ~ x + g", data, **options)


@LOSSES
@pytest.mark.parametrize("tie", [0.0, 5.3])
@pytest.mark.parametrize("holder", ["arrays", "file"])
def test_tied_responses_give_slopes_of_zero_and_no_tests(rng, tmp_path, options, tie, holder):
    x = rng.uniform(0, 5, (200, 2)).round(2)
    y = tie + (rng.random(200) < 0.15) * rng.exponential(3, 200).round(1)
    np.savetxt(tmp_path / "t.csv", np.c_[x, y], "%.17g", ",", header="a,b,y", comments="")
    data = (x, y) if holder == "arrays" else ("y ~ a + b", tmp_path / "t.csv")
    model = lineal.fit(*data, **options)
    assert model.converged and model.coef.tolist() == [pytest.approx(tie, 1e-10, 0), 0, 0]
    assert np.isnan([*model.se, *model.t, *model.p, model.f]).all() and "undefined" in str(model)


def test_the_median_of_arrests_is_zero():
    model = lineal.fit("narr86 ~ pcnv + ptime86 + qemp86", real("wooldridge/crime1"), quantile=0.5)
    assert not model.coef.any() and np.isnan([*model.t, model.f]).all()


@pytest.mark.parametrize("term", ["scale(x)", "bs(x, df=4)", "x"])
def test_mm_refuses_a_fill_value_that_every_row_would_inherit(term):
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    y = x + rng.normal(size=80)
    x[:2] = 9.97e36, np.nan
    with pytest.raises(lineal.LinealError, match="so large that it spoils"):
        lineal.fit(f"y ~ {term}", {"x": x, "y": y}, loss="mm", missing="impute")


def test_a_start_that_creeps_along_a_valley_converges():
    frame = real("causaldata/gapminder")
    assert lineal.fit("gdpPercap ~ lifeExp + year + pop + continent", frame, loss="mm").converged


def test_a_scale_that_stalls_at_rounding_is_an_exact_fit():
    model = lineal.fit("t1 ~ ta + d1 + z4 + z3", real("mstate/bmt"), loss="huber")
    assert np.isnan(model.t).all() and model.coef[1] == pytest.approx(1)


def test_mm_with_barely_half_of_the_rows_tied_is_exact_and_can_be_saved(tmp_path):
    problem = Problem.of("vcd/VonBort")
    formula, options = problem.model("mm")
    lineal.fit(formula, problem.frame, **options).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    assert model.sigma == 0 and "exact" in str(model)


@pytest.mark.parametrize("factors", ["g", "g + h"])
@pytest.mark.parametrize("options", [{"loss": "huber"}, {"quantile": 0.3}])
@pytest.mark.parametrize("penalty", [{}, {"lasso": 0.1}])
def test_absorbed_factors_give_the_fit_of_their_dummies(rng, factors, options, penalty):
    n = 200
    data = {"g": rng.integers(0, 30, n), "h": rng.integers(0, 5, n), "w": rng.uniform(1, 3, n)}
    data |= {"x": 1e6 + rng.normal(size=n), "z": rng.normal(size=n)}
    data["y"] = data["x"] + data["g"] + rng.standard_t(2, n)
    data["y"][np.flatnonzero(data["g"] == np.bincount(data["g"]).argmax())[0]] = 9.97e36
    dummies = [f"C({name})" for name in factors.split(" + ")]
    free = {"penalty_factor": dict.fromkeys(dummies, 0)} if penalty else {}
    options = options | penalty | {"weights": "w"}
    model = lineal.fit(f"y ~ x + z | {factors}", data, **options)
    want = lineal.fit(f"y ~ x + z + {' + '.join(dummies)}", data, **options, **free)
    assert model.converged
    assert_allclose(model.coef, want.coef[1:3], 1e-7, 1e-9)
    if "loss" in options:  # a quantile's effects need not be unique
        assert_allclose(model.fitted(), want.fitted(), rtol=0, atol=1e-6)
    effects = {row[:2]: row[2] for row in model.effects().rows()}
    by_hand = data["x"] * model.coef[0] + data["z"] * model.coef[1]
    for name in factors.split(" + "):
        by_hand += [effects[name, str(level)] for level in data[name]]
    assert_allclose(model.predict(data), by_hand, rtol=0, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_a_quantile_with_a_ridge_or_bounds_is_optimal(seed):
    """Against a general solver of the same quadratic programme."""
    from scipy.optimize import minimize

    rng = np.random.default_rng(seed)
    n, q = 40, rng.choice([0.2, 0.5, 0.7])
    x = rng.normal(size=(n, 3)) * [1, 10, 0.1]
    y = x @ [1, -0.1, 3] + rng.standard_t(3, n)
    w = rng.uniform(1, 3, n)
    w /= w.mean()
    ridge, lasso = [5.0, 0.0, 20.0][seed % 3], [0.0, 0.05][seed % 2]
    bounds = (-0.05, 0.5) if seed % 4 < 2 or not ridge else None
    spread = np.sqrt(np.cov(x.T, aweights=w, ddof=0).diagonal())

    def objective(coef):
        beta = coef[1:] * spread
        loss = check_loss(y - coef[0] - x @ coef[1:], q, w) + ridge * beta @ beta / 2
        return loss / n + lasso * np.abs(beta).sum()

    model = lineal.fit(x, y, weights=w, quantile=q, ridge=ridge, lasso=lasso, bounds=bounds)
    low, high = bounds or (-100, 100)
    # The variables are the intercept, the two signs of each slope, and those of each residual.
    costs = np.r_[0, np.tile(lasso * spread, 2), q * w / n, (1 - q) * w / n]
    rows = np.hstack([np.ones((n, 1)), x, -x, np.eye(n), -np.eye(n)])
    curve = np.r_[0, np.tile(ridge * spread**2 / n, 2), np.zeros(2 * n)]
    best = minimize(
        lambda v: (costs @ v + curve @ v**2 / 2, costs + curve * v),
        np.r_[np.zeros(7), y.clip(0), (-y).clip(0)],
        jac=True,
        method="SLSQP",
        bounds=[(None, None)] + [(0, high)] * 3 + [(0, -low)] * 3 + [(0, None)] * 2 * n,
        constraints={"type": "eq", "fun": lambda v: rows @ v - y, "jac": lambda v: rows},
        options={"ftol": 1e-14, "maxiter": 2000},
    )
    assert model.converged and ((low <= model.coef[1:]) & (model.coef[1:] <= high)).all()
    assert objective(model.coef) == pytest.approx(best.fun, 1e-8)
    assert np.array_equal(model.coef[1:] == high, best.x[1:4] > high - 1e-9)


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"loss": "mm"}, {"quantile": 0.7}])
@pytest.mark.parametrize("kind", ["lasso", "ridge"])
def test_tuning_goes_by_the_fits_own_loss(rng, options, kind):
    x = rng.normal(size=(120, 8))
    y = 3 * x[:, 0] - 2 * x[:, 1] + rng.normal(size=120)
    y[:10] += 1e4 * rng.normal(size=10)  # which would make squared errors choose no slopes at all
    model = lineal.fit(x, y, folds=4, **options, **{kind: "cv"})
    assert_allclose(model.coef[1:3], [3, -2], atol=0.6)
    curve = model.tuning()
    assert getattr(model, kind) == curve[kind][curve["loss"].arg_min()]
    assert_allclose(model.coef, lineal.fit(x, y, **options, **{kind: getattr(model, kind)}).coef)
    assert " loss is " in str(model) and model.to_dict()["cv"]["loss"] == curve["loss"].min()
    if "quantile" in options:
        fold = Folds.at_random(4, 0).part(Block({}, {}, 120))
        for row in curve[::13].to_dicts():
            errors = np.empty(120)
            for k in range(4):
                fit = lineal.fit(x[fold != k], y[fold != k], **options, **{kind: row[kind]})
                errors[fold == k] = y[fold == k] - fit.predict(x[fold == k])
            assert row["loss"] == pytest.approx(check_loss(errors, 0.7) / 120, 1e-7)


@pytest.mark.parametrize(
    "options",
    [{"loss": "huber"}, {"loss": "huber", "cov": "HC1"}, {"quantile": 0.5}, {"quantile": 0.9}],
    ids=str,
)
def test_singletons_change_no_robust_fit(rng, options):
    firm = np.r_[np.repeat(np.arange(15), 7), 15 + np.arange(120)]
    x, noise = rng.normal(size=(2, len(firm)))
    table = {"y": x + noise, "x": x, "firm": firm}
    shared = {name: values[:105] for name, values in table.items()}
    got, want = (lineal.fit("y ~ x | C(firm)", rows, **options) for rows in (table, shared))
    assert_allclose([*got.coef, *got.se, got.sigma], [*want.coef, *want.se, want.sigma], 1e-6)


def test_quantiles_that_give_one_estimate_give_like_errors(rng):
    """With three rows to a level, every quantile above 2/3 goes through each level's top row."""
    x, noise = rng.normal(size=(2, 1500))
    table = {"y": x + noise, "x": x, "firm": np.arange(1500) // 3}
    high, higher = (lineal.fit("y ~ x | C(firm)", table, quantile=q) for q in (0.9, 0.99))
    assert_allclose(high.coef, higher.coef, 1e-6)
    assert_allclose(high.se, higher.se, 0.25)
