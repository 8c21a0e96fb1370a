"""`f_test` accepts exactly the pairs of models in which one contains the other."""

import numpy as np
import pytest

import lineal
from lineal import LinealError

PROVEN_BY_TERMS = [
    ("k", "C(k)"),
    ("log(k) + x", "C(k) + x"),
    ("x:k", "x:C(k)"),
    ("x + g", "x | g + h"),
    ("x | g", "x + g * h"),
    ("x | g", "x | g:h"),
    ("x", "poly(x, 2)"),
    ("poly(x, 2)", "bs(x, df=5)"),
    ("1", "0 + g"),
]
PROVEN_BY_ROWS = [
    ("I(x + z)", "x + z"),
    ("x + I(x^2)", "poly(x, 3)"),
    ("z + offset(2 * x)", "x + z"),
    ("I(k > 2)", "cut(k, [0, 2, 3, 5])"),
]
NOT_NESTED = [
    ("z", "0 + z + x + w"),
    ("log(z)", "x + z"),
    ("g:z", "g + x + z + w + k"),
    ("z", "0 + poly(z, 2) + x"),
]


@pytest.fixture
def data(table, rng):
    return table | {"k": rng.integers(1, 6, 90)}


def compute_f(small, large):
    small_rss, large_rss = (model.sigma**2 * model.df_resid for model in (small, large))
    return (small_rss - large_rss) / (small.df_resid - large.df_resid) / large.sigma**2


def reload_model(model, path):
    model.save(path)
    return lineal.load(path)


@pytest.mark.parametrize("pair", PROVEN_BY_TERMS + PROVEN_BY_ROWS, ids=str)
def test_nested_models_are_tested(data, tmp_path, pair):
    small, large = (lineal.fit(f"y ~ {terms}", data, weights="w") for terms in pair)
    assert np.isclose(small.f_test(large)["f"], compute_f(small, large))
    loaded = reload_model(small, tmp_path / "model.json")
    if pair in PROVEN_BY_TERMS:
        assert large.f_test(loaded) == small.f_test(large)
    else:
        with pytest.raises(LinealError, match="no rows to tell by"):
            large.f_test(loaded)


@pytest.mark.parametrize("pair", NOT_NESTED, ids=str)
def test_other_models_are_refused(data, pair):
    first, second = (lineal.fit(f"y ~ {terms}", data) for terms in pair)
    with pytest.raises(LinealError, match="Neither"):
        first.f_test(second)


def test_arrays_are_judged_by_their_columns(rng, tmp_path):
    x = rng.normal(size=(50, 4))
    y = x.sum(1) + rng.normal(size=50)
    large = lineal.fit(x[:, :3], y)
    small = reload_model(lineal.fit(x[:, 1:2], y), tmp_path / "model.json")
    assert np.isclose(small.f_test(large)["f"], compute_f(small, large))
    with pytest.raises(LinealError, match="Neither"):
        lineal.fit(x[:, 3:], y).f_test(large)
