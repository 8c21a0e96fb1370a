"""Typed columns mean the same in every library, and however they are split."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.tables.base import Request
from lineal.tables.frames import FrameTable

Y = np.arange(12.0) ** 3
LIBRARIES = {
    "polars": pl.Series,
    "Arrow": lambda array: array,
    "pandas on Arrow": lambda array: pd.Series(array, dtype=pd.ArrowDtype(array.type)),
    "pandas objects": lambda array: pd.Series(array.to_pylist(), dtype=object),
    "list": pa.Array.to_pylist,
}


def levels(column):
    table = FrameTable.of({"g": column})
    labels = next(table.blocks(Request(labels=["g"]))).labels["g"]
    return [labels.names[code] if code >= 0 else None for code in labels.codes]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("values", "type"),
    [
        ([-(10**18), -(10**18) - 1], pa.int64()),
        ([2**64 - 1, 2**64 - 2], pa.uint64()),
        ([Decimal(10**20), Decimal(10**20) + Decimal("0.5")], pa.decimal128(30, 2)),
        ([True, False], pa.bool_()),
    ],
    ids=["negative", "unsigned", "decimal", "boolean"],
)
def test_a_level_keeps_its_name_beside_a_null(library, values, type):
    names = list(map(str, values))
    assert levels(LIBRARIES[library](pa.array(values, type))) == names
    assert levels(LIBRARIES[library](pa.array([None, *values], type))) == [None, *names]


@pytest.mark.parametrize(
    "column",
    [
        pd.array([10**18, 10**18 + 1, None], "UInt64"),
        pl.Series([10**18, 10**18 + 1, None], dtype=pl.UInt128),
        np.ma.masked_equal([10**18, 10**18 + 1, 0], 0),
        np.array([10**18, 10**18 + 1, pd.NA], object),
        [10**18, 10**18 + 1, np.nan],
    ],
    ids=lambda column: type(column).__name__,
)
def test_other_holders_of_long_ids(column):
    assert levels(column) == [str(10**18), str(10**18 + 1), None]


def test_predictions_repeat_long_ids():
    frame = pd.DataFrame({"y": Y, "id": pd.array([10**18, 10**18 + 1, None] * 4, "Int64")})
    table = FrameTable.of(frame)
    echo = next(table.blocks(Request(echo=True))).echo
    assert echo["id"].to_list()[:3] == [10**18, 10**18 + 1, None]


def test_every_categorical_is_a_factor(tmp_path):
    codes = [10, 2, 3] * 4
    coded = pa.array(codes).dictionary_encode()
    frame = pd.DataFrame({"y": Y, "g": pd.Categorical(codes)})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_feather(tmp_path / "t.arrow")
    columns = (pd.Categorical(codes), pd.CategoricalIndex(codes), coded)
    inputs = [{"y": Y, "g": g} for g in (*columns, LIBRARIES["pandas on Arrow"](coded))]
    for data in (*inputs, *tmp_path.iterdir()):
        assert lineal.fit("y ~ g", data).terms == ["Intercept", "g[T.3]", "g[T.10]"]


@pytest.mark.parametrize("library", [*LIBRARIES, "pandas"])
def test_zoned_times_are_read_on_local_clocks_or_the_models(library):
    zone = ZoneInfo("America/New_York")
    times = [dt.datetime(2024, 1, 1, 23, tzinfo=zone), dt.datetime(2024, 7, 1, tzinfo=zone), None]
    column = LIBRARIES.get(library, pa.Array.to_pandas)(pa.array(times))
    table = FrameTable.of({"t": column})
    assert table.unit("t") == "America/New_York"
    assert levels(column) == ["2024-01-01T23:00", "2024-07-01", None]
    for units, hours in (({}, [23, 0]), ({"t": "UTC"}, [4, 4]), ({"t": "+08:00"}, [12, 12])):
        days = next(table.blocks(Request(["t"], units=units))).numbers["t"]
        assert_allclose(days % 1 * 24, [*hours, np.nan], atol=1e-6)


def test_batches_are_read_in_the_zone_of_the_first():
    times = pd.date_range("2024-01-01", periods=12, tz="Asia/Shanghai")
    frame = pd.DataFrame({"y": Y, "t": times})
    later = frame[6:].assign(t=times[6:].tz_convert("UTC"))
    naive = frame.assign(t=times.tz_localize(None))
    assert_allclose(
        lineal.fit("y ~ t", iter([frame[:6], later])).coef, lineal.fit("y ~ t", naive).coef
    )


@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize("source", ["iterator", "files"])
def test_a_first_piece_without_values_decides_nothing(tmp_path, rows, source):
    frame = pd.DataFrame(
        {
            "y": Y,
            "g": pd.Categorical(["low", "high"] * 6, ["low", "high"], ordered=True),
            "t": pd.date_range("2024-01-01", periods=12),
            "name": list("abcdefghijkl"),
            "blank": np.nan,
        }
    )
    pieces = [pd.DataFrame(np.nan, range(rows), frame.columns), frame]
    for number, piece in enumerate(pieces):
        piece.to_parquet(tmp_path / f"{number}.parquet")
    model = lineal.fit("y ~ .", iter(pieces) if source == "iterator" else tmp_path)
    assert model.terms == ["Intercept", "g[T.high]", "t"]
    assert_allclose(model.coef, lineal.fit("y ~ .", frame).coef)


def test_an_empty_first_partition():
    frame = pd.DataFrame({"y": Y, "x": np.arange(12), "name": list("abcdefghijkl")})
    pieces = dd.from_pandas(frame, 4)
    assert lineal.fit("y ~ .", pieces[pieces.x > 3]).terms == ["Intercept", "x"]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("formula", ["y ~ g", "y ~ C(g)", "y ~ x | g"])
def test_a_column_of_lists_is_refused_as_a_variable(library, formula):
    lists = LIBRARIES[library](pa.array([[1, 2], [3], None] * 4))
    with pytest.raises(lineal.LinealError, match=r"Column 'g' holds [Ll]ist"):
        lineal.fit(formula, {"y": Y, "x": np.arange(12), "g": lists})
