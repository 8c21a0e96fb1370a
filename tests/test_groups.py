import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import digits, exact_fit, with_ones

import lineal


@pytest.fixture
def panel(rng):
    n = 400
    firm = rng.integers(0, 60, n)
    # Two sets of firms that share no year, and a singleton.
    year, firm[0] = rng.integers(0, 8, n) + 8 * (firm >= 30), -1
    x = rng.normal(size=n) + firm / 10
    y = 2 * x + np.sin(firm) + year + rng.normal(size=n)
    return pl.DataFrame(
        {
            "y": y,
            "x": x,
            "z": rng.normal(size=n),
            "firm": firm,
            "year": year,
            "g": rng.choice(list("abc"), n),
            "w": rng.uniform(0.5, 2, n),
            "size": firm * 0.1 + 1e6,
        }
    )


@pytest.mark.parametrize("iterative", [False, True])
@pytest.mark.parametrize("factors", ["firm", "year + firm", "firm + year + g", "year:g + firm"])
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w", "cov": "HC1"}, {"cluster": "year"}], ids=str
)
def test_absorbing_equals_the_dummy_regression(
    panel, small_blocks, monkeypatch, tmp_path, iterative, factors, options
):
    monkeypatch.setattr("lineal.solvers.crossed._DENSE_LEVELS", 0 if iterative else 1000)
    dummies = factors.replace("firm", "C(firm)").replace("year", "C(year)")
    model, want = (
        lineal.fit(f, panel, **options)
        for f in (f"y ~ x + size + z | {factors}", f"y ~ {dummies} + x + z")
    )
    slopes = [want.terms.index(name) for name in "xz"]
    assert (
        model.rank == want.rank
        and list(model.aliased) == ["size"]
        and "size is aliased" in str(model)
    )
    assert_allclose(model.coef[::2], want.coef[slopes], 1e-9)
    # Robust errors differ from the dummies' by a small-sample factor, which is tested against R.
    ratios = model.se[::2] / want.se[slopes]
    assert_allclose(ratios, ratios[0] if options else 1, 1e-9)
    assert model.r2 == pytest.approx(want.r2, 1e-10)
    assert model.within_r2 == pytest.approx(
        1
        - (1 - want.r2)
        / (1 - lineal.fit(f"y ~ {dummies}", panel, weights=options.get("weights")).r2)
    )
    model.save(tmp_path / "m.json")
    got, expected = (
        m.predict(panel, interval=0.9) for m in (lineal.load(tmp_path / "m.json"), want)
    )
    assert got.equals(model.predict(panel, interval=0.9))
    assert_allclose(got["prediction"], expected["prediction"], atol=1e-8)
    if not options:
        assert_allclose(got["upper"], expected["upper"], atol=1e-8)


def test_effects_and_rows_that_cannot_be_predicted(panel):
    model = lineal.fit("y ~ x + g | firm", panel)
    want = lineal.fit("y ~ 0 + C(firm) + x + g", panel)
    assert_allclose(model.effects()["effect"], want.coef[:-3], atol=1e-10)
    new = {"x": [1, 1, 1], "firm": [1.0, 999, 1], "year": ["1", "1", "12"]}
    status = lineal.fit("y ~ x | firm + year", panel).predict(new, interval=0.9)["status"]
    assert status.to_list() == [
        "ok",
        "unseen level of firm",
        "levels that no training rows connect",
    ]


def test_a_poorly_connected_pair(rng):
    worker = np.repeat(np.arange(6000), 4)
    firm = (
        worker // 2
        + rng.integers(0, 2, len(worker)) * (np.arange(len(worker)) % 4 > 1)
        + (np.arange(len(worker)) % 4 == 1)
    )
    x = rng.normal(size=len(worker))
    data = {
        "x": x,
        "worker": worker,
        "firm": firm,
        "y": 2 * x + 0.01 * firm + rng.normal(size=len(x)),
    }
    model = lineal.fit("y ~ x | worker + firm", data)
    residuals = model.residuals()
    assert (
        max(
            np.abs(np.bincount(firm, residuals)).max(),
            np.abs(np.bincount(worker, residuals)).max(),
            abs(x @ residuals),
        )
        < 1e-7
    )
    assert model.rank == 1 + 6000 + 3001 - 1


def test_group_offsets_cost_no_digits(rng, small_blocks):
    g = rng.integers(0, 6, 120)
    x = 1e9 * g + rng.normal(size=120)
    y = 3e8 * g * g + x + rng.normal(size=120)
    want, se = exact_fit(np.column_stack([x, np.eye(6)[g]]), y)
    model = lineal.fit("y ~ x | g", {"y": y, "x": x, "g": g})
    assert digits([model.coef[0], model.se[0]], [want[0], se[0]]) > 11


@pytest.mark.parametrize("penalty", [{"ridge": 30}, {"lasso": 0.05}])
def test_absorbed_factors_are_not_penalised(panel, penalty):
    want = lineal.fit(
        "y ~ x + z + C(firm) + g", panel, penalty_factor={"C(firm)": 0, "g": 0}, **penalty
    )
    assert_allclose(lineal.fit("y ~ x + z | firm + g", panel, **penalty).coef, want.coef[1:3], 1e-8)


@pytest.fixture(params=["extended", "float64"])
def tier(request, monkeypatch):
    if request.param == "extended":
        monkeypatch.setattr("lineal.estimation.sweep._TOLERATED", -1)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x + I(z^2)", "y ~ x + g"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_by_equals_separate_fits(panel, small_blocks, tier, tmp_path, formula, weights):
    fits = lineal.fit(formula, panel, by="year", weights=weights)
    fits.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert fits.keys == list(map(str, range(16))) and loaded.table().equals(fits.table())
    for k in range(16):
        rows = panel.filter(year=k)
        want = lineal.fit(formula, rows, weights=weights)
        for name in ("coef", "se", "p", "r2", "sigma", "n"):
            assert_allclose(getattr(fits, name)[k], getattr(want, name), 1e-10, err_msg=name)
        assert_allclose(
            loaded.predict(rows, 0.9).drop("status"), want.predict(rows, 0.9).drop("status"), 1e-10
        )


def test_groups_in_any_order_of_rows(rng, tier):
    x, y, w = rng.normal(size=(9000, 7)), rng.normal(size=9000), rng.uniform(1, 2, 9000)
    keys = rng.integers(0, 12, 9000)
    for order in (np.arange(9000), np.argsort(keys)):
        fits = lineal.fit(x[order], y[order], weights=w[order], by=keys[order])
        for k, coef in enumerate(fits.coef):
            rows = np.column_stack([np.ones(9000), x, y])[keys == k] * np.sqrt(w[keys == k, None])
            assert_allclose(coef, np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0], atol=1e-12)


def test_awkward_groups_never_stop_the_rest(rng, tier, small_blocks, cli):
    t, e = rng.integers(0, 3600, 30).astype(float), rng.normal(size=30)
    groups = {
        "clock": (t + 1.7e9, (t + 1.7e9) ** 2, e),
        "exact": (t, t % 7, 2 * t + 1),
        "flat": (t, t * 0 + 0.1, e),
        "plain": (t, t % 7, e),
        "tiny": (t[:2], e[:2], e[:2]),
        "twin": (t, 3 * t + 1, e),
    }
    frame = pl.concat(
        pl.DataFrame({"a": a, "b": b, "y": y, "k": k}) for k, (a, b, y) in groups.items()
    )
    fits = lineal.fit("y ~ a + b", frame.sample(fraction=1, shuffle=True, seed=1), by="k")
    assert fits.status == ["ok", "ok", "aliased b", "ok", "too few rows", "aliased b"]
    assert np.isnan(fits.coef[4]).all() and fits.sigma[1] == 0
    assert digits(fits.coef[0], exact_fit(with_ones(*groups["clock"][:2]), e)[0]) > 10
    assert_allclose(fits.coef[5], lineal.fit("y ~ a + b", frame.filter(k="twin")).coef, 1e-11)
    frame.write_parquet("t.parquet")
    assert (
        cli(
            "fit",
            "y ~ a + b",
            "t.parquet",
            "--by",
            "k",
            "-o",
            "m.json",
            "--table",
            "c.csv",
            "--json",
        ).json["status"]["tiny"]
        == "too few rows"
    )
    assert (
        pl.read_csv("c.csv").height == 18
        and "too few rows in its group" in cli("predict", "m.json", "t.parquet").out
    )
    assert "6 groups of k" in str(fits) and fits.score(frame)["n_dropped"] == 2


def test_by_with_arrays(rng):
    x, y, g = rng.normal(size=(60, 2)), rng.normal(size=60), np.arange(60) % 3
    assert_allclose(
        lineal.fit(x * 1e200, y, by=g).predict(x * 1e200, by=g)[g == 1],
        lineal.fit(x[g == 1], y[g == 1]).predict(x[g == 1]),
        1e-10,
    )


@pytest.mark.parametrize("window", [7, 50, "expanding"])
@pytest.mark.parametrize("weighted", [False, True])
def test_windows_equal_separate_fits_long_after_an_outlier(
    rng, tier, monkeypatch, window, weighted
):
    monkeypatch.setattr("lineal.estimation.windows.CHUNK_CELLS", 1000)
    x = np.column_stack([1.7e9 + np.arange(610.0), rng.normal(size=610)])
    y, w = x[:, 1] + rng.normal(size=610), rng.uniform(1, 2, 610) if weighted else None
    x[100, 1], y[50] = 1e12, -1e15
    if weighted:
        y[[0, 150, 151]] = np.nan
    fits = lineal.fit(x, y, window=window, weights=w)
    assert np.isnan(fits.coef[: 2 if window == "expanding" else window - 1]).all()
    for end in [*range(49, 610, 13), 100, 150, 609]:
        rows = slice(0 if window == "expanding" else end + 1 - window, end + 1)
        want = lineal.fit(x[rows], y[rows], weights=None if w is None else w[rows])
        assert fits.n[end] == want.n
        assert digits(fits.coef[end], want.coef, want.se) > 10 and digits(fits.se[end], want.se) > 8


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 2)", "bs(x)", "cut(x, 3)", "I(minmax(x))"])
def test_a_window_learns_nothing_from_later_rows(table, term):
    with pytest.raises(lineal.LinealError, match="would use later ones"):
        lineal.fit(f"y ~ {term}", table, window=30)
