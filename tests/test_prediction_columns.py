"""Predictions keep every input column, wherever in the input it first appears."""

import json

import polars as pl
import pytest

import lineal

MODEL = lineal.fit("y ~ x", {"y": [1, 2, 3.1], "x": [1, 2, 3]})
FIRST = pl.DataFrame({"id": [1], "x": [2.0]})
SECOND = pl.DataFrame({"late": [7], "X": [3.0], "id": [2]})


def read_output(path):
    return (
        pl.read_csv(path, infer_schema_length=None)
        if path.suffix == ".csv"
        else pl.read_parquet(path)
    )


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("kind", ["csv", "parquet", "ndjson", "batches"])
def test_column_of_a_later_file_is_kept(tmp_path, kind, output):
    data = iter([FIRST, SECOND]) if kind == "batches" else [tmp_path / f"{k}.{kind}" for k in "ab"]
    for frame, path in () if kind == "batches" else zip((FIRST, SECOND), data, strict=True):
        getattr(frame, f"write_{kind}")(path)
    MODEL.predict(data, output=tmp_path / output)
    actual = read_output(tmp_path / output)
    assert actual.columns == ["id", "x", "late", "prediction", "status"]
    assert actual["late"].to_list() == [None, 7] and actual["x"].to_list() == [2, 3]


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_late_json_key_is_kept(tmp_path, output):
    records = ({"x": k} | ({"late": "text"} if k >= 1500 else {}) for k in range(1600))
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    MODEL.predict(tmp_path / "rows.jsonl", output=tmp_path / output)
    assert read_output(tmp_path / output)["late"].to_list() == [None] * 1500 + ["text"] * 100
