"""Adjusted means where some combinations of levels cannot occur."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal

# The cell means are 31, 42; and 21, 26, 34.
DRUGS = pl.DataFrame(
    {
        "route": ["injection"] * 4 + ["oral"] * 6,
        "drug": np.repeat(list("ABCDE"), 2),
        "site": ["north", "south"] * 5,
        "y": [30, 32, 40, 44, 20, 22, 25, 27, 33, 35],
    }
)


@pytest.mark.parametrize(
    "terms",
    ["route + drug", "drug + route", "route + route:drug", "route * drug", "route + drug | site"],
)
def test_means_average_within_the_parent_level(terms):
    model = lineal.fit(f"y ~ {terms}", DRUGS)
    means = model.means("route")
    assert_allclose(means["mean"], [36.5, 27.0])
    assert_allclose(means["se"], model.sigma / np.sqrt([4, 6]))
    assert_allclose(model.means("drug")["mean"], [31, 42, 21, 26, 34])
    assert_allclose(model.contrasts("route")["estimate"], [9.5])
    assert model.contrasts("drug", within="route")["estimate"].drop_nulls().len() == 1 + 3


def test_parent_levels_count_equally_in_other_means(tmp_path):
    lineal.fit("y ~ route + drug + site", DRUGS).save(tmp_path / "model.json")
    model = lineal.load(tmp_path / "model.json")
    assert_allclose(model.means("site")["mean"], (36.5 + 27) / 2 + np.array([-1.2, 1.2]))
    assert_allclose(model.means("site", at={"route": "oral"})["mean"], [25.8, 28.2])
    assert_allclose(model.means("site", at={"drug": "B"})["mean"], [40.8, 43.2])


def test_random_levels_keep_their_own_parent():
    model = lineal.fit("y ~ route + s(drug)", DRUGS)
    assert_allclose(model.means("drug")["mean"], model.predict(DRUGS)[::2])


@pytest.mark.parametrize("absent", ["a", "c"])
def test_group_without_a_level_matches_its_separate_fit(table, absent):
    frame = pl.DataFrame(table | {"k": np.arange(90) % 2})
    frame = frame.filter((pl.col("k") == 0) | (pl.col("g") != absent))
    actual = lineal.fit("y ~ x + g + h", frame, by="k")[1]
    expected = lineal.fit("y ~ x + g + h", frame.filter(k=1))
    for method, column in (("means", "h"), ("means", "g"), ("contrasts", "g"), ("slopes", "g")):
        results = (getattr(model, method)(column) for model in (actual, expected))
        assert_allclose(*(each.select(pl.selectors.float()).to_numpy() for each in results), 1e-8)


def test_nested_random_level_has_its_parents_effect(rng):
    wafer = np.repeat(np.arange(24), 3)
    y = 9 * rng.normal(size=8)[wafer // 3] + 4 * rng.normal(size=24)[wafer] + rng.normal(size=72)
    table = {"y": y, "wafer": wafer, "lot": wafer // 3, "source": wafer // 12}
    model = lineal.fit("y ~ C(source) + s(C(lot)) + s(C(wafer))", table)
    assert_allclose(model.means("wafer")["mean"], model.fitted()[::3])
