import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal


@pytest.fixture
def panel(rng):
    firm = np.repeat(np.arange(60), 8)
    x, noise = rng.normal(size=(2, 60))[:, firm] + rng.normal(size=(2, 480))
    y = 1 + x + noise * np.exp(x / 4)
    return pl.DataFrame({"y": y, "x": x, "t": 1e9 + rng.normal(size=480), "firm": firm})


def test_whole_clusters_are_drawn_as_by_hand(panel):
    rng = np.random.default_rng(7)
    x, y = panel["x"].to_numpy().reshape(60, 8), panel["y"].to_numpy().reshape(60, 8)
    draws = (rng.integers(60, size=60) for _ in range(999))
    coefs = [np.polyfit(x[k].ravel(), y[k].ravel(), 1)[::-1] for k in draws]
    model = lineal.fit(
        "y ~ x", panel.sample(480, shuffle=True), cov="bootstrap", cluster="firm", seed=7
    )
    assert_allclose(model.vcov, np.cov(np.transpose(coefs)), 1e-9)
    assert model.to_dict()["df_test"] == 59 and "whole clusters of firm (60)" in str(model)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + t", {}),
        ("y ~ x + t", {"loss": "huber", "cluster": "firm"}),
        ("y ~ x", {"loss": "mm"}),
        ("y ~ x", {"quantile": 0.5, "cluster": "firm"}),
        ("y ~ x | firm", {"cluster": "firm"}),
    ],
    ids=str,
)
def test_it_agrees_with_the_sandwich(panel, formula, options):
    """The error of 999 resamples is 2%, and a kernel's density is rougher than that."""
    got, want = (lineal.fit(formula, panel, cov=kind, **options) for kind in ("bootstrap", "HC1"))
    assert np.array_equal(got.coef, want.coef)
    assert_allclose(got.se, want.se, 0.25 if "quantile" in options else 0.1)


def test_the_seed_alone_sets_the_resamples(panel, tmp_path, small_blocks):
    panel[:60].write_csv(tmp_path / "t.csv")
    frame, file, other = (
        lineal.fit("y ~ x", data, cov="bootstrap", seed=seed).se
        for data, seed in ((panel[:60], 1), (tmp_path / "t.csv", 1), (tmp_path / "t.csv", 2))
    )
    assert_allclose(frame, file, 1e-10)
    assert 0 < np.abs(other / frame - 1).max() < 0.15


def test_a_rare_level_is_judged_by_the_resamples_that_have_it(panel):
    """The reference has two rows, so one resample in seven lacks it."""
    data = panel.with_columns(
        g=pl.when(pl.int_range(480) < 2).then(0).otherwise(pl.col("firm") % 2 + 1)
    )
    data = data.with_columns(y=pl.col("y") + 1e4 * pl.col("g"))
    got, want = (lineal.fit("y ~ x + C(g)", data, cov=kind).se for kind in ("bootstrap", "HC0"))
    assert_allclose(got, want, 0.3)


@pytest.mark.parametrize("options", [{"ridge": 1.0}, {"cluster": ["firm", "t"]}])
def test_what_is_undefined_is_refused(panel, options):
    with pytest.raises(lineal.LinealError, match="statistically undefined"):
        lineal.fit("y ~ x", panel, cov="bootstrap", **options)


def test_what_rests_on_one_row_has_no_error(panel):
    data = panel.with_columns(
        g=pl.when(pl.int_range(480) > 0).then(pl.col("firm") % 2 + 1).otherwise(0)
    )
    got, want = (lineal.fit("y ~ x + C(g)", data, cov=kind) for kind in ("bootstrap", "HC3"))
    assert np.isnan(got.se).tolist() == np.isnan(want.se).tolist() == [True, False, True, True]
    assert "leverage 1" in str(got)
