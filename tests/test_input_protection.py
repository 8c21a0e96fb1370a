"""No output replaces a file that the model or the call has read."""

from pathlib import Path

import dask.dataframe as dd
import polars as pl
import pytest

import lineal

INPUTS = {
    "path": lambda name: name,
    "generator": lambda name: Path().glob(name),
    "open file": lambda name: Path(name).open("rb"),  # noqa: SIM115
    "scan": lambda name: pl.scan_csv("*.csv").filter(pl.col("x") > 0).sort("x"),
    "dask": lambda name: dd.read_csv(name).dropna(),
}
WRITERS = {
    "predict new rows": lambda model, data, name: model.predict(data(), output=name),
    "predict training rows": lambda model, data, name: lineal.fit("y ~ x", data()).predict(
        {"x": [1.0]}, output=name
    ),
    "export update": lambda model, data, name: model.update(data()).export(name),
    "export merge": lambda model, data, name: lineal.merge(
        [model, lineal.fit("y ~ x", data())]
    ).export(name),
    "export group": lambda model, data, name: lineal.fit("y ~ x", data(), by="h")["u"].export(name),
    "export window": lambda model, data, name: lineal.fit("y ~ x", data(), window=9)[-1].export(
        name
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("kind", INPUTS)
def test_input_is_not_replaced(table, tmp_path, monkeypatch, kind, writer):
    monkeypatch.chdir(tmp_path)
    for name in ("first.csv", "input.csv"):
        pl.DataFrame(table).write_csv(name)
    original = Path("input.csv").read_bytes()
    with pytest.raises(lineal.LinealError, match="is an input"):
        WRITERS[writer](lineal.fit("y ~ x", table), lambda: INPUTS[kind]("input.csv"), "input.csv")
    assert Path("input.csv").read_bytes() == original


def test_parquet_behind_dask_is_not_replaced(table, tmp_path):
    pl.DataFrame(table).write_parquet(path := tmp_path / "input.parquet")
    with pytest.raises(lineal.LinealError, match="is an input"):
        lineal.fit("y ~ x", dd.read_parquet(tmp_path / "*.parquet")).export(path)


def test_report_does_not_replace_its_data(table, tmp_path):
    pl.DataFrame(table).write_csv(path := tmp_path / "input.txt")
    with pytest.raises(lineal.LinealError, match="is an input"):
        lineal.fit("y ~ x", table).report(path, pl.scan_csv(path))
