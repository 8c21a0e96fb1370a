from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import digits, exact, exact_fit, with_ones

import lineal
from lineal.moments import sufficient
from lineal.numerics.double_double import DoubleDouble, cross_products


def awkward(rng):
    """Mixed units and offsets, columns up to nearly collinear, noise from none to much."""
    n, p = int(rng.integers(8, 70)), int(rng.integers(1, 5))
    x = rng.normal(size=(n, 1)) + 10 ** rng.uniform(-7, 0.5) * rng.normal(size=(n, p))
    x = (x + rng.choice([0, 10, 1e5], p)) * 10.0 ** rng.integers(-9, 9, p)
    slopes = rng.normal(size=p) * rng.integers(0, 2, p) / x.std(0)
    y = x @ slopes + rng.choice([0, 1e6]) + 10 ** rng.uniform(-7, 1) * rng.normal(size=n)
    return x, y, rng.lognormal(size=n) if rng.random() < 0.4 else None


@pytest.mark.parametrize("one_pass", [False, True])
def test_digits_never_overstate(rng, monkeypatch, one_pass):
    if one_pass:  # judges the float64 estimate also where it would not be accepted
        monkeypatch.setattr("lineal.losses.precision._accepted", lambda _, s: s and s[0].digits > 2)
    for _ in range(150):
        x, y, w = awkward(rng)
        model, (coef, se) = lineal.fit(x, y, weights=w), exact_fit(with_ones(x), y, w)
        assert digits(model.coef, coef, se) >= model.digits
        assert one_pass or (digits(model.coef, coef, se) >= 12 and digits(model.se, se) >= 11)


def test_digits_cover_the_rounding_of_derived_columns(rng, monkeypatch):
    monkeypatch.setattr("lineal.losses.precision._accepted", lambda _, s: s and s[0].digits > 2)
    for offset in (0, 1e2, 1e4, 1e7):
        t, z = offset + rng.normal(size=40), rng.normal(size=40)
        y = t + rng.normal(size=40)
        model = lineal.fit("y ~ I(t^2) + t:z", {"y": y, "t": t, "z": z})
        coef, se = exact_fit(with_ones(exact(t) ** 2, exact(t) * exact(z)), y)
        assert digits(model.coef, coef, se) >= model.digits


@pytest.mark.parametrize("offset", [0.0, 1.7e9])
def test_merged_moments_equal_exact_ones(table, small_blocks, offset):
    table["x"] = table["x"] + offset
    x, g, z = exact(table["x"]), table["g"], exact(table["z"])
    columns = with_ones(x, 1 * (g == "b"), 1 * (g == "c"), z, x * (g == "b"), x * (g == "c"))
    coef, se = exact_fit(columns, table["y"], table["w"])
    model = lineal.fit("y ~ x * g + z", table, weights="w")
    assert digits(model.coef, coef, se) >= 12
    assert digits(model.se, se) >= 11


def test_thread_count_changes_nothing(table, small_blocks):
    fits = [lineal.fit("y ~ x + g * h", table, threads=threads).coef for threads in (1, 2, 5)]
    assert fits[0].tobytes() == fits[1].tobytes() == fits[2].tobytes()


def test_well_conditioned_rows_take_one_pass(rng, monkeypatch):
    monkeypatch.setattr(sufficient.SufficientStatistics, "extended", None)
    x = rng.normal(size=(300_000, 8)) + rng.normal(size=(300_000, 1)) + np.eye(8)[0] * 1.7e9
    assert lineal.fit(x, x[:, 1] + rng.normal(size=len(x))).digits >= 10


def test_long_sums_keep_thirty_digits(rng):
    values = DoubleDouble(rng.normal(size=(2, 5000)) + 3) * rng.normal(size=5000) / 3.0
    got, rows = cross_products(values, values), exact(values.hi) + exact(values.lo)
    want = rows @ rows.T
    assert np.abs((exact(got.hi) + exact(got.lo) - want) / want[0, 0]).max() < Fraction(1, 10**31)


def test_large_arrays_with_gaps_match_their_complete_rows(rng):
    x = rng.normal(size=(250_000, 9))
    y = x.sum(1) + rng.normal(size=len(x))
    x[200_000, 3] = y[77] = np.nan
    keep = np.isfinite(x.sum(1) + y)
    model = lineal.fit(x, y)
    assert model.n_dropped == 2
    assert_allclose(model.coef, np.linalg.lstsq(with_ones(x[keep]), y[keep])[0], 1e-9, 1e-12)


def test_a_square_of_unix_seconds_is_kept_and_predicts_precisely(rng):
    t = 1.7e9 + np.arange(0.0, 3600, 30)
    u = t - t[60]
    y = 1e-6 * u**2 + rng.normal(size=len(t))
    model, centred = lineal.fit("y ~ t + I(t^2)", {"y": y, "t": t}), lineal.fit(np.c_[u, u**2], y)
    assert digits(model.coef, exact_fit(with_ones(exact(t), exact(t) ** 2), y)[0]) >= 13
    got, want = model.predict({"t": t}, 0.9), centred.predict(np.c_[u, u**2], 0.9)
    assert_allclose(got[:, :3].to_numpy(), want[:, :3].to_numpy(), atol=1e-11)


def test_a_duration_is_aliased_after_its_timestamps(rng):
    start, duration = 1.7e9 + rng.uniform(0, 3e7, 200), rng.uniform(1, 90, 200)
    data = {
        "start": start,
        "end": start + duration,
        "duration": duration,
        "z": rng.normal(size=200),
    }
    model = lineal.fit("y ~ z + start + end + duration", data | {"y": rng.normal(size=200)})
    assert model.aliased == {"duration": ["start", "end"]}


def test_many_columns_in_extended_precision(rng):
    x = rng.normal(size=(400, 150))
    x[:, 100] = x[:, 3] - 2 * x[:, 70]
    y = rng.normal(size=400)
    model = lineal.fit(x, y)
    assert model.aliased == {"x101": ["x4", "x71"]}
    assert_allclose(
        np.delete(model.coef, 101), np.linalg.lstsq(with_ones(np.delete(x, 100, 1)), y)[0], 1e-9
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_the_extended_pass_is_exact_over_several_batches(rng, weighted):
    t, y = 1.7e9 + rng.uniform(0, 3600, 1001), rng.normal(size=1001)
    data = {"y": y, "t": t, "start": t / 7, "end": t / 7 + y * y, "w": rng.uniform(1, 2, 1001)}
    data["duration"] = data["end"] - data["start"]
    weights = "w" if weighted else None
    model = lineal.fit("y ~ t + I(t^2)", data, weights=weights)
    want, se = exact_fit(
        np.column_stack([exact(t) ** 0, exact(t), exact(t) ** 2]), y, data.get(weights)
    )
    assert digits(model.coef, want, se) >= model.digits >= 12
    assert list(lineal.fit("y ~ start + end + duration", data, weights=weights).aliased) == [
        "duration"
    ]


def test_digits_are_not_overstated_with_many_levels(rng, monkeypatch):
    g = (300 * rng.random(40_000) ** 3).astype(int)
    x = g + rng.normal(size=40_000)
    data = {"y": x + rng.normal(size=300)[g] + 20 * rng.normal(size=40_000), "x": x, "g": g}
    found = []
    for enough in (True, False):
        monkeypatch.setattr("lineal.losses.precision._accepted", lambda *_, e=enough: e)
        found.append(lineal.fit("y ~ x + C(g)", data))
    assert found[0].digits <= digits(found[0].coef, found[1].coef, found[1].se) < 15


@pytest.mark.parametrize("one_pass", [False, True])
@pytest.mark.parametrize("factors", ["g", "g + h", "g + h, iterated"])
def test_digits_with_absorbed_factors(rng, monkeypatch, one_pass, factors):
    if one_pass:
        monkeypatch.setattr("lineal.losses.precision._accepted", lambda _, s: s and s[0].digits > 2)
    if "iterated" in factors:
        monkeypatch.setattr("lineal.solvers.crossed._DENSE_LEVELS", 0)
    for trial in range(40):
        x, y, w = awkward(rng)
        while len(y) < 25:
            x, y, w = awkward(rng)
        g, h = rng.permutation(len(y)) % 4, rng.permutation(len(y)) % 3
        x += rng.choice([0, 1e4]) * x.std(0) * g[:, None]
        data = {"y": y + rng.choice([0, 1e5]) * g, "g": g, "h": h}
        data |= {f"x{j}": column for j, column in enumerate(x.T)}
        terms, columns = list(data)[3:], [*exact(x).T]
        if trial % 2:
            data["t"] = 1.7e9 + rng.integers(0, 3600, len(y))
            terms += ["t", "I(t^2)"]
            columns += [exact(data["t"]), exact(data["t"]) ** 2]
        dummies = [g == k for k in range(4)] + [h == k for k in (1, 2) if "h" in factors]
        coef, se = exact_fit(np.column_stack([*columns, *dummies]), data["y"], w)
        formula = f"y ~ {' + '.join(terms)} | {factors.split(',')[0]}"
        model = lineal.fit(formula, data, weights=w)
        if model.aliased:  # the offsets have rounded the columns' differences away
            continue
        coef, se = coef[: len(terms)], se[: len(terms)]
        assert digits(model.coef, coef, se) >= model.digits
        assert one_pass or (model.digits >= 10 and digits(model.se, se) >= 9)


def test_absorbed_timestamps_predict_as_their_dummies_do(rng, tmp_path):
    g = rng.integers(0, 5, 300)
    t = 1.7e7 + rng.integers(0, 3600, 300)
    data = {"t": t, "g": g, "k": rng.choice(["p", "q"], 300), "c": g / 3}
    data["y"] = ((t - 1.7e7) / 1000) ** 2 + g + rng.normal(size=300)
    lineal.fit("y ~ (t + I(t^2)) * k + I(c / 7) | g", data, cov="HC1").save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    want = lineal.fit("y ~ (t + I(t^2)) * k + C(g)", data | {"t": t - 1.7e7}, cov="HC1")
    assert list(model.aliased) == ["I(c / 7)"]
    assert_allclose([model.coef[-1], model.se[-1]], [want.coef[-1], want.se[-1]], 1e-10)
    assert_allclose(model.predict(data), want.predict(data | {"t": t - 1.7e7}), atol=1e-9)


@pytest.mark.parametrize("options", [{"lasso": 0.01}, {"bounds": (0, 1e9)}], ids=str)
def test_a_close_penalised_fit_keeps_the_digits_of_its_residuals(rng, options):
    x = rng.random(500)
    y = 2e5 + 1e5 * x + 0.01 * rng.normal(size=500)
    model = lineal.fit(x, y, **options)
    want = np.linalg.norm(y - model.coef[0] - model.coef[1] * x) / model.df_resid**0.5
    assert model.sigma == pytest.approx(want, 1e-7)
    assert len(model.residuals()) == 500
