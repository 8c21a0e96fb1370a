"""A table with `freq` gives the results of the table with its rows repeated."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal


@pytest.mark.parametrize(
    ("options", "key"), [({"by": "h"}, "v"), ({"window": 70}, -1), ({"test_size": 0.4}, None)]
)
def test_slopes_and_means_of_a_subset_of_rows(table, rng, options, key):
    counts = rng.integers(1, 6, 90)
    frame = pl.DataFrame(table | {"count": counts})
    repeated = frame[np.repeat(np.arange(90), counts)]
    actual = lineal.fit("y ~ log(z) + g", frame, freq="count", **options)
    expected = lineal.fit("y ~ log(z) + g", repeated, **options)
    if key is not None:
        actual, expected = actual[key], expected[key]
    assert_allclose(actual.slopes("z")["estimate"], expected.slopes("z")["estimate"], 1e-10)
    assert_allclose(actual.means("g")["mean"], expected.means("g")["mean"], 1e-10)


def test_score_repeats_the_rows(table, rng):
    counts = rng.integers(0, 6, 90)
    frame = pl.DataFrame(table | {"count": counts})
    model = lineal.fit("y ~ x + g", frame, freq="count")
    repeated = frame[np.repeat(np.arange(90), counts)].drop("count")
    assert model.score(frame) == pytest.approx(model.score(repeated))
    assert model.score(frame)["r2"] == pytest.approx(model.r2)
