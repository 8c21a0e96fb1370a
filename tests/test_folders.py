"""Partitioned folders, here and in a store."""

import datetime as dt
import io
from pathlib import Path

import fsspec
import numpy as np
import polars as pl
import pytest
from distributed import Client
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError
from lineal.tables.base import Reading, Request
from lineal.tables.formats import open_file

WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "csv": pl.DataFrame.write_csv,
    "arrow": pl.DataFrame.write_ipc,
    "arrows": pl.DataFrame.write_ipc_stream,
}


@pytest.fixture
def frame(table):
    keys = {"year": np.resize([9, 10], 90), "g": np.char.add(table["g"], "/北")}
    return pl.DataFrame({"y": table["y"], "x": table["x"]} | keys)


@pytest.fixture
def store(monkeypatch):
    """Stands for S3, and is reached through fsspec alone."""

    class Store(MemoryFileSystem):
        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("s3://"))

        def _open(self, path, mode="rb", **options):
            return io.BytesIO(self.store[self._strip_protocol(path)].getvalue())

        def pipe_file(self, path, value):
            self.store[self._strip_protocol(path)] = MemoryFile(self, path, value)

    store = Store(skip_instance_cache=True)
    store.store = {}
    monkeypatch.setattr(fsspec, "filesystem", lambda *_, **__: store)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return store


def partitioned(frame, root, format="parquet"):
    for (year, g), part in frame.partition_by("year", "g", as_dict=True).items():
        folder = root / f"year={year}" / f"g={g.replace('/', '%2F')}"
        folder.mkdir(parents=True)
        WRITERS[format](part.drop("year", "g"), folder / f"part.{format}")
    for litter in ("_temporary/0/part", ".trash/part", "_SUCCESS", "year=9/~$part.xlsx"):
        (root / litter).parent.mkdir(parents=True, exist_ok=True)
        WRITERS[format](frame, root / litter)
    return root


def assert_same_fit(data, frame, formula="y ~ ."):
    model = lineal.fit(formula, data)
    expected = lineal.fit(formula, frame)
    assert (model.terms, model.n) == (expected.terms, expected.n)
    assert_allclose(model.coef, expected.coef, 1e-9)


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_partitions_are_columns_and_litter_is_not_read(frame, tmp_path, format):
    root = partitioned(frame, tmp_path / "_run=1" / "sales", format)
    for data in (root, f"{root}/**/part*", f"{root}/*", sorted(root.glob("[!.]*"))):
        assert_same_fit(data, frame)
    assert_same_fit(root, frame, "year ~ g")


def test_one_partition_has_its_key_if_that_is_named(frame, tmp_path):
    root = partitioned(frame, tmp_path)
    part = frame.filter(year=9)
    assert_same_fit(root / "year=9", part.drop("year"))
    model = lineal.fit("y ~ .", frame)
    assert_allclose(np.sort(model.predict(root / "year=9")), np.sort(model.predict(part)))


@pytest.mark.parametrize(
    "values",
    [
        [None, 10**18, 10**18 + 1],
        [0.5, 1.5, None],
        [dt.date(2024, 1, 1), dt.date(2024, 3, 1), None],
        ["250.1", "250.10", "3"],
        [True, False, None],
    ],
    ids=str,
)
def test_the_type_of_a_partition_column(frame, tmp_path, values):
    frame = frame.select("y", key=pl.Series(values * 30))
    for (key,), part in frame.partition_by("key", as_dict=True).items():
        folder = tmp_path / f"key={'__HIVE_DEFAULT_PARTITION__' if key is None else key}"
        folder.mkdir()
        part.drop("key").write_parquet(folder / "0.parquet")
    assert_same_fit(tmp_path, frame, "y ~ C(key)")
    assert lineal.fit("y ~ key", tmp_path).terms == lineal.fit("y ~ key", frame).terms


def test_keys_that_the_files_hold_too(frame, tmp_path):
    frame.write_parquet(tmp_path / "t", partition_by="g")
    assert_same_fit(tmp_path / "t", frame)


def test_predictions_repeat_the_partition_columns(frame, tmp_path, cli):
    root = partitioned(frame, tmp_path / "sales")
    lineal.fit("y ~ x", frame).save("m.json")
    assert cli("predict", "m.json", root, "-o", "p.parquet").status == 0
    assert pl.read_parquet("p.parquet")[frame.columns].sort("y").equals(frame.sort("y"))


def test_a_hidden_file_is_read_when_it_is_asked_for(frame, tmp_path):
    frame.write_csv(tmp_path / "_a.csv")
    assert lineal.fit("y ~ x", tmp_path / "_a.csv").n == 90
    assert lineal.fit("y ~ x", tmp_path / "_*.csv").n == 90
    with pytest.raises(LinealError, match="No file matches"):
        lineal.fit("y ~ x", tmp_path / "*.csv")


@pytest.mark.parametrize("format", WRITERS)
def test_every_format_is_read_through_the_one_client(frame, tmp_path, store, format):
    for path in filter(Path.is_file, partitioned(frame, tmp_path, format).rglob("*")):
        store.pipe_file(f"b/t/{path.relative_to(tmp_path).as_posix()}", path.read_bytes())
    for url in ("s3://b/t", "s3://b/t/", "s3://b/t/*/*/*"):
        assert_same_fit(url, frame)


def test_a_span_of_a_remote_file_and_damage_to_it(frame, tmp_path, store):
    frame.write_parquet(tmp_path / "t", row_group_size=20)
    store.pipe_file("b/t", (tmp_path / "t").read_bytes())
    table = open_file("s3://b/t", "t", Reading(span=(25, 70)))
    read = np.concatenate([block.numbers["x"] for block in table.blocks(Request(["x"]))])
    assert read.tolist() == frame["x"][25:70].to_list()
    store.pipe_file("b/t", (tmp_path / "t").read_bytes()[:-9])
    with pytest.raises(LinealError, match="damaged"):
        lineal.fit("y ~ x", "s3://b/t")


def test_workers_get_the_partition_columns(frame, tmp_path):
    root = partitioned(frame, tmp_path)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=1, processes=False, protocol="tcp://", **settings) as client:
        model = lineal.fit("y ~ .", root, client=client)
    assert_allclose(model.coef, lineal.fit("y ~ .", frame).coef, 1e-9)
