"""Queries that give their rows in a different order on each run."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.tables.queries import has_stable_order

UNORDERED = {
    "unique": lambda frame: frame.lazy().unique(),
    "group_by": lambda frame: frame.lazy().group_by("firm", "year").agg(pl.col("x", "y").mean()),
    "join": lambda frame: frame.lazy().join(frame.lazy().select("firm").unique(), "firm"),
    "shuffle": lambda frame: frame.lazy().select(pl.all().gather(pl.int_range(600).shuffle(1))),
    "dask": lambda frame: dd.from_pandas(frame.to_pandas(), 3).shuffle("firm"),
}


@pytest.fixture
def panel(rng):
    x = rng.normal(size=600)
    columns = {"firm": np.repeat(np.arange(60), 10), "year": np.tile(np.arange(2000, 2010), 60)}
    return pl.DataFrame(columns | {"x": x, "y": 2 * x + 3 * np.roll(x, 1) + rng.normal(size=600)})


@pytest.mark.parametrize("name", UNORDERED)
@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + lag(x)", {"time": "year", "unit": "firm"}), ("y ~ x", {"by": "year", "cov": "HC1"})],
    ids=["lags", "groups"],
)
def test_unordered_query_matches_its_frame(panel, name, formula, options):
    query = UNORDERED[name](panel)
    assert not has_stable_order(query)
    actual, expected = (lineal.fit(formula, data, **options) for data in (query, panel))
    assert_allclose([actual.coef, actual.se], [expected.coef, expected.se], 1e-10)
    assert_allclose(np.sort(actual.residuals()), np.sort(expected.residuals()), atol=1e-10)


def test_holdout_rows_of_an_unordered_query_are_the_same_in_each_pass(panel):
    model = lineal.fit("y ~ x", panel.lazy().unique(), test_size=0.5)
    assert np.isclose(np.sqrt(np.mean(model.residuals() ** 2)), model.holdout["train"]["rmse"])


def test_scans_and_filters_are_streamed(panel, tmp_path):
    panel.write_parquet(tmp_path / "panel.parquet")
    scan = pl.scan_parquet(tmp_path / "panel.parquet")
    derived = scan.with_columns(z=pl.col("x") * 2).filter(pl.col("z") > 0).select("y", "z").head(9)
    partitioned = dd.read_parquet(tmp_path / "panel.parquet").dropna().assign(z=1)
    assert all(map(has_stable_order, [scan, derived, pl.concat([scan, scan]), partitioned]))


def test_changed_file_behind_a_query_is_refused(panel, tmp_path):
    panel.write_csv(tmp_path / "panel.csv")
    model = lineal.fit("y ~ x", pl.scan_csv(tmp_path / "panel.csv"))
    panel.with_columns(y=pl.col("x")).write_csv(tmp_path / "panel.csv")
    with pytest.raises(lineal.LinealError, match="have changed"):
        model.residuals()
