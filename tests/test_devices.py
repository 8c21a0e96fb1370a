"""The path that GPU arrays take: on a stand-in that allows only the Array API, and on any GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import correlated

import lineal
from lineal.tables.devices import OnDevice


@pytest.fixture(params=["array_api_strict", "torch", "cupy"])
def away(request):
    """Puts an array on a device."""
    xp = pytest.importorskip(request.param)
    if request.param == "array_api_strict":
        return lambda values: xp.asarray(values, device=xp.Device("device1"))
    if not xp.cuda.is_available():
        pytest.skip("there is no GPU")
    return xp.asarray if request.param == "cupy" else lambda values: xp.asarray(values).cuda()


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
@pytest.mark.parametrize("options", [{}, {"ridge": "cv"}, {"weights": True}], ids=str)
def test_moments_are_formed_where_the_rows_live(rng, away, monkeypatch, dtype, options):
    x, y = correlated(rng, 9000, 5)
    x, w = (100 * x).astype(dtype), rng.integers(0, 4, 9000)
    copied, copy = [], OnDevice.__array__
    monkeypatch.setattr(
        OnDevice, "__array__", lambda self, *a, **k: copied.append(self.size) or copy(self, *a, **k)
    )
    given = [{"weights": each} if "weights" in options else options for each in (away(w), w)]
    assert_allclose(
        lineal.fit(away(x), away(y), **given[0]).coef, lineal.fit(x, y, **given[1]).coef, 1e-10
    )
    assert sum(copied) < 1000 + 9000 * ("weights" in options)


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"cov": "HC3"}], ids=str)
def test_other_passes_bring_blocks_to_main_memory(rng, away, small_blocks, options):
    x, y = correlated(rng, 100, 3)
    x[:, 2], x[5, 0] = x[:, 1] * 2, np.nan
    got, want = lineal.fit(away(x), y, **options), lineal.fit(x, y, **options)
    assert_allclose([got.coef, got.se], [want.coef, want.se], 1e-10)
    assert_allclose(got.predict(away(x[6:])), want.predict(x[6:]), 1e-10)


def test_intervals_outlast_the_rows_on_a_device(rng, away):
    x, y = correlated(rng, 50_000, 3)
    held = away(y.copy())
    model = lineal.fit(away(x), held, ridge=1)
    held[...] = 0.0
    want = lineal.fit(x, y, ridge=1).predict(x[:3], 0.9)["upper"]
    assert_allclose(model.predict(x[:3], 0.9)["upper"], want, 1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_without_float64_are_copied_silently(dtype):
    jnp = pytest.importorskip("jax.numpy")
    x = np.arange(9.0)[:, None]
    model = lineal.fit(jnp.asarray(x, dtype), x[:, 0] ** 2)
    assert_allclose(model.coef, np.polyfit(x[:, 0], x[:, 0] ** 2, 1)[::-1])
