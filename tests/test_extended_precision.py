"""A small file is always fitted in extended precision, and a frame usually is not."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal


@pytest.fixture
def frame_and_path(rng, tmp_path):
    k, h, x = rng.integers(0, 12, 300), rng.integers(0, 7, 300), rng.normal(0, 40, 300)
    y = x * (1 + 0.1 * rng.normal(size=12)[k]) + 9 * rng.normal(size=12)[k] + h
    frame = pl.DataFrame({"y": y + rng.normal(size=300), "x": x, "k": k, "h": h})
    frame.write_csv(tmp_path / "data.csv")
    return frame, tmp_path / "data.csv"


@pytest.mark.parametrize("terms", ["x + s(C(k))", "x + s(C(k)):x", "s(x)"])
def test_smooth_terms_beside_absorbed_factor_match_dummies(frame_and_path, terms):
    frame, path = frame_and_path
    expected = lineal.fit(f"y ~ {terms} + C(h)", frame)
    actual = lineal.fit(f"y ~ {terms} | C(h)", path)
    assert actual.result.moments.extended
    assert_allclose(actual.predict(frame), expected.predict(frame), atol=1e-4)
    assert_allclose(actual.smooths()["edf"], expected.smooths()["edf"], 1e-4)
    if "s(x)" not in terms:
        assert_allclose(actual.smooths()["level_sd"], expected.smooths()["level_sd"], 1e-4)


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"quantile": 0.5}], ids=str)
def test_diagnostics_of_robust_absorbed_fit_match_least_squares(frame_and_path, options):
    frame, path = frame_and_path
    expected = lineal.fit("y ~ x | C(k)", frame).diagnostics()["breusch_pagan"]
    actual = lineal.fit("y ~ x | C(k)", path, **options).diagnostics()["breusch_pagan"]
    assert np.isclose(actual["statistic"], expected["statistic"], 1e-8)
