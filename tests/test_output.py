"""What is written holds all that was given, in the columns that were asked for."""

import codecs
import datetime as dt
import io
import os
import warnings
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from python_calamine import CalamineWorkbook

import lineal
from lineal import limits


@pytest.fixture
def model(tmp_path, monkeypatch):
    """y = 2x, saved as m.json beside new.csv."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new.csv").write_text("Id,x,note\n7,1,a\n8,,b\n9,3,c\n")
    fitted = lineal.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1, 1, 3, 7]})
    fitted.save("m.json")
    return fitted


def cells(path="o.xlsx"):
    """Of the second column, below its header."""
    book = CalamineWorkbook.from_path(path)
    return [row[1] for row in book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:]]


NOON = dt.datetime(2024, 5, 1, 12)
KEPT = [
    [0.1 + 0.2, 1e-300, 1.7976931348623157e308],
    [999_999_999_999_999, -3],
    [True, False],
    [NOON, NOON.replace(microsecond=5000)],
    [dt.date(1900, 3, 1), dt.date(9999, 12, 31)],
    [dt.time(12, 30)],
    ["007", "12", "=1", "http://a.invalid", "<r>a</r>", "<r><t>a</t></r>", " a\n", "a&b", "中"],
    ["12", "13"],
    ["a" * 32_767],
]
AS_TEXT = [
    ([110101199001011237, 5], ["110101199001011237", "5"]),
    ([10**17], ["100000000000000000"]),
    ([Decimal("1234567890.1234567")], ["1234567890.1234567"]),
    ([np.inf, -np.inf, np.nan, 1.5], ["inf", "-inf", "NaN", 1.5]),
    ([dt.date(1850, 1, 2), dt.date(2020, 1, 2)], ["1850-01-02", "2020-01-02"]),
    ([NOON.replace(microsecond=7)], ["2024-05-01 12:00:00.000007"]),
    ([NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo"))], ["2024-05-01 12:00:00.000000+09:00"]),
    (pl.Series([Decimal("12.5")], dtype=pl.Decimal(38, 20)), [12.5]),
    (pl.Series([0.1], dtype=pl.Float32), [0.1]),
    (pl.Series(["b"], dtype=pl.Categorical), ["b"]),
    ([[1, 2]], ["[1, 2]"]),
]


@pytest.mark.parametrize(("given", "want"), [*zip(KEPT, KEPT, strict=True), *AS_TEXT])
def test_a_workbook_keeps_every_value(model, given, want):
    model.predict(pl.DataFrame({"x": [1.0] * len(given), "v": given}), output="o.xlsx")
    assert cells() == want
    assert "f" not in {cell.data_type for cell in openpyxl.load_workbook("o.xlsx").active["B"]}


@pytest.mark.parametrize(
    ("spellings", "numbers"),
    [
        (["1", "-20"], True),
        (["12.50", "3.25"], True),
        (["1.0", "2.25", "0.30000000000000004", "1e-05", "1.500000000000000000e+00"], True),
        (["250.1", "250.10"], False),
        (["007", "8"], False),
        (["110101199001011237"], False),
        (["0.12345678901234567891"], False),
        (["12E3", "1"], False),
        (["1e+999"], False),
    ],
)
def test_text_becomes_numbers_only_where_nothing_is_lost(model, tmp_path, spellings, numbers):
    (tmp_path / "t.csv").write_text("x,v\n" + "".join(f"1,{each}\n" for each in spellings))
    want = list(map(float, spellings)) if numbers else spellings
    model.predict("t.csv", output="o.xlsx")
    model.predict("t.csv", output="o.parquet")
    assert cells() == want == pl.read_parquet("o.parquet")["v"].to_list()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"v": ["a" * 32_768]}, "row 2 of column 'v'"),
        ({"v": ["😀" * 16_384]}, "32,768"),
        ({"v" * 32_768: [1]}, "row 1 of column"),
        ({f"c{j}": [1] for j in range(16_382)}, "16,384 columns"),
    ],
    ids=["text", "emoji", "name", "columns"],
)
def test_what_a_sheet_cannot_hold_is_refused(model, more, message):
    data = pl.DataFrame({"x": [1], **more})
    with pytest.raises(lineal.LinealError, match=message):
        model.predict(data, output="o.xlsx")
    assert sorted(os.listdir()) == ["m.json", "new.csv"]
    model.predict(data, output="o.xlsx", columns="x,prediction")
    assert_allclose(cells(), [2])


def test_a_sheet_is_filled_to_its_last_row(model, monkeypatch, small_blocks):
    monkeypatch.setattr(limits, "SHEET_ROWS", 40)
    model.predict({"x": np.ones(40)}, output="o.xlsx")
    with pytest.raises(lineal.LinealError, match="40 rows"):
        model.predict({"x": np.ones(41)}, output="o.xlsx")
    assert len(cells()) == 40


@pytest.mark.parametrize("output", ["o.csv", "o.tsv"])
@pytest.mark.parametrize(("name", "last"), [("v", "a"), ("名", "a"), ("v", "é")])
def test_only_a_file_beyond_ascii_has_a_mark(
    model, cli, tmp_path, small_blocks, output, name, last
):
    text = f"x,{name}\n" + "1,a\n" * 500 + f"2,{last}\n" + "1,a\n" * 500
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    printed = cli("predict", "m.json", "t.csv").out
    cli("predict", "m.json", "t.csv", "-o", output)
    mark = b"" if text.isascii() else codecs.BOM_UTF8
    assert printed.startswith("x,") and printed.count("\n") == 1002
    assert (tmp_path / output).read_bytes().replace(b"\t", b",") == mark + printed.encode()


def test_a_tilde_is_the_home_folder(model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    model.save("~/again.json")
    lineal.load("~/again.json").predict("~/new.csv", output="~/o.csv")
    assert pl.read_csv(tmp_path / "o.csv").height == 3
    with pytest.raises(lineal.LinealError, match="is an input"):
        model.predict("new.csv", output="~/new.csv")


def test_a_submission_has_the_chosen_columns(model, cli):
    printed = cli("predict", "m.json", "new.csv", "--columns", "Id,SalePrice=prediction").out
    frame = pl.read_csv(io.StringIO(printed))
    assert frame.columns == ["Id", "SalePrice"]
    assert_allclose(frame.to_numpy(), [[7, 2], [8, np.nan], [9, 6]])


@pytest.mark.parametrize("read", [str, pl.read_csv, pd.read_csv, pl.scan_csv])
@pytest.mark.parametrize(
    "columns", ["p = prediction, Id", ["p=prediction", "Id"], {"p": "prediction", "Id": "id"}]
)
def test_python_returns_and_writes_the_same_columns(model, read, columns):
    with pytest.warns(lineal.LinealWarning, match="No prediction for 1 row"):
        frame = model.predict(read("new.csv"), columns=columns)
    model.predict(read("new.csv"), columns=columns, output="o.parquet")
    assert isinstance(frame, pd.DataFrame) == (read is pd.read_csv)
    for each in (frame, pl.read_parquet("o.parquet")):
        assert list(each.columns) == ["p", "Id"]
        assert_allclose(each.to_numpy(), [[2, 7], [np.nan, 8], [6, 9]])


def test_awkward_names_can_be_chosen(model):
    data = {"x": [1], "a,b": [2], "c=d": [3], "status": [4], "status (input)": [5]}
    frame = model.predict(data, columns=["a,b", "`e=f`=`c=d`,status", "status (input) (input)"])
    assert frame.to_dicts() == [{"a,b": 2, "e=f": 3, "status": "ok", "status (input) (input)": 4}]


def test_a_lone_column_keeps_its_empty_rows(model):
    model.predict("new.csv", columns="prediction", output="o.csv")
    assert_allclose(pd.read_csv("o.csv")["prediction"], [2, np.nan, 6])


def test_a_model_of_arrays_writes_its_results(model):
    x = np.arange(4.0)
    lineal.fit(x, 2 * x).predict(x, output="o.csv", columns="y=prediction")
    assert_allclose(pl.read_csv("o.csv")["y"], 2 * x, atol=1e-12)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("Id,predicton", "Did you mean 'prediction'"),
        ("Id,lower", "--interval 0.95"),
        ("Id,Id=prediction", "two columns 'Id'"),
        ("Id,,x", "Cannot read"),
        ("a=b=x", "Cannot read"),
        ("", "some names"),
    ],
)
def test_bad_columns_are_refused_before_any_output(model, cli, columns, message):
    done = cli("predict", "m.json", "new.csv", "--columns", columns)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_a_name_is_never_a_pattern(model, tmp_path):
    (tmp_path / "t.csv").write_text("x,*,^.*$,note\n1,2,3.5,a\n")
    model.predict("t.csv", output="o.xlsx")
    assert list(openpyxl.load_workbook("o.xlsx").active.values)[1][:4] == (1, 2, 3.5, "a")


def test_long_ids_with_a_gap_are_written_whole(tmp_path):
    model = lineal.fit("y ~ x", {"x": [1, 2, 3], "y": [1, 2, 4]})
    model.predict({"id": [110101199001011237, None], "x": [1, 2]}, output=tmp_path / "p.csv")
    assert "110101199001011237," in (tmp_path / "p.csv").read_text()


@pytest.mark.parametrize(
    ("column", "written"),
    [
        ([dt.date(2024, 5, 1), None], dt.date(2024, 5, 1)),
        ([NOON, dt.date(2024, 5, 1)], NOON),
        (np.array([NOON, NOON], "datetime64[s]"), NOON),
        (np.array([90, 1], "timedelta64[s]"), dt.timedelta(seconds=90)),
    ],
)
def test_pandas_dates_and_whole_seconds_are_written(model, column, written):
    frame = pd.DataFrame({"x": [1, 2], "when": column})
    model.predict(frame, output="p.csv")
    model.predict(frame, output="p.parquet")
    assert pl.read_csv("p.csv").height == 2
    assert pl.read_parquet("p.parquet")["when"][0] == written


@pytest.mark.parametrize("value", [[1, 2], [1], {"a": 1}, np.array([1, 2])])
def test_an_unused_pandas_column_of_containers_is_written_as_text(model, value):
    frame = pd.DataFrame({"x": [1, 2], "tags": [value, None]})
    model.predict(frame, output="p.csv")
    model.predict(frame, output="p.parquet")
    for written in (pl.read_csv("p.csv"), pl.read_parquet("p.parquet")):
        assert written["tags"].to_list() == [str(value), None]


def test_column_that_is_missing_in_every_row_is_warned_of(table):
    model = lineal.fit(
        "y ~ x + z", table | {"z": np.where(table["x"] > 4, np.nan, table["z"])}, missing="impute"
    )
    with pytest.warns(lineal.LinealWarning, match="Every row lacks x,") as caught:
        model.predict({"x": [np.nan] * 3, "z": [np.nan] * 3})
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        model.predict({"x": [np.nan, 1], "z": [np.nan] * 2})
