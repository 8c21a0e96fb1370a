"""On a cluster of processes, and against an S3 server, both started here on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import s3fs
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import lineal
from lineal.tables.base import Reading
from lineal.tables.cluster import write_parts
from lineal.tables.drafts import atomic
from lineal.tables.opening import open_table

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**settings, silence_logs=50) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def frame(table):
    g = np.where(np.arange(90) >= 85, "A", table["g"])  # a reference level that one worker sees
    return pl.DataFrame(
        table | {"g": g, "t": np.round(table["x"] * 300) + 1.7e9, "k": np.arange(90) % 9}
    )


@pytest.fixture
def folder(frame, tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    frame[:20].write_csv(tmp_path / "parts/0.csv")
    frame[20:70].write_parquet(tmp_path / "parts/1.parquet", row_group_size=10)
    frame[70:].write_csv(tmp_path / "parts/2.csv")
    monkeypatch.setattr("lineal.tables.cluster.PART_BYTES", 2000)
    return tmp_path / "parts"


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {"weights": "w"}),
        ("y ~ t + I(t^2)", {}),
        ("log(y) ~ bs(x, df=5) + scale(z)", {"missing": "impute", "test_size": 0.3}),
        ("y ~ x + z + g", {"lasso": "cv", "folds": 3}),
        ("y ~ s(x) + s(C(g)) + z", {}),
        ("y ~ x + z + g + h", {"auto": True}),
        ("y ~ x + z + g + h", {"select": "cv", "folds": 3}),
        ("y ~ x + z + g", {"pls": "cv", "folds": 3}),
        ("y ~ x + g", {"cov": "HC3"}),
        ("y ~ x + g", {"cov": "HAC"}),
        ("y ~ x | g", {"cluster": ["k", "h"]}),
        ("y ~ x", {"by": "g"}),
        ("y ~ x + g", {"loss": "huber", "folds": 2}),
        ("y ~ x", {"by": "h", "ridge": "cv", "folds": 2, "test_size": 0.2}),
        ("y ~ x | g", {"by": "h", "cov": "HC3"}),
    ],
)
def test_a_cluster_gives_the_same_answer(client, frame, folder, formula, options):
    got, want = (
        lineal.fit(formula, folder, client=client, **options),
        lineal.fit(formula, frame, **options),
    )
    assert got.terms == want.terms
    assert_allclose([got.coef, got.se], [want.coef, want.se], 1e-9)
    assert_allclose(got.predict(frame, 0.8)["upper"], want.predict(frame, 0.8)["upper"], 1e-9)


def test_mm_on_a_cluster(client, frame, folder):
    got = lineal.fit("y ~ x + z", folder, client=client, loss="mm", cluster="k")
    want = lineal.fit("y ~ x + z", frame, loss="mm", cluster="k")
    assert_allclose([got.coef, got.se], [want.coef, want.se], 1e-6)


def test_intervals_of_a_small_fit_outlive_the_client(client, frame, folder, tmp_path):
    with Client(client.scheduler.address, set_as_default=False) as brief:
        model = lineal.fit("y ~ x + z", folder, lasso=0.1, client=brief)
    model.save(tmp_path / "m.json")
    want = lineal.fit("y ~ x + z", frame, lasso=0.1).predict(frame, 0.9)
    assert_allclose(lineal.load(tmp_path / "m.json").predict(frame, 0.9)["upper"], want["upper"])


def test_dask_collections(client, frame):
    want, x = lineal.fit("y ~ x + z", frame, weights="w", test_size=0.2), frame["x", "z"].to_numpy()
    pieces = dd.from_pandas(pd.DataFrame(frame.to_dict(as_series=False)), 4)
    for given in (client, None):
        assert_allclose(
            lineal.fit("y ~ x + z", pieces, weights="w", test_size=0.2, client=given).coef,
            want.coef,
            1e-11,
        )
        arrays = da.from_array(x, (25, 1)), da.from_array(frame["y"].to_numpy(), 40)
        assert_allclose(
            lineal.fit(*arrays, weights=frame["w"].to_numpy(), test_size=0.2, client=given).coef,
            want.coef,
            1e-11,
        )


def test_predictions_are_written_as_partitioned_parquet(client, frame, folder, cli):
    address = "--scheduler", client.scheduler.address
    assert (
        cli("fit", "y ~ x + g", folder, *address, "-o", "m.json", "--report", "r.html").status == 0
    )
    assert address[1] not in open("m.json").read() + open("r.html").read()  # noqa: SIM115
    assert cli("predict", "m.json", folder, *address, "-o", "out").status == 0
    found = pl.concat(
        pl.read_parquet(f"out/{name}")["prediction"] for name in sorted(os.listdir("out"))
    )
    assert len(os.listdir("out")) > 3
    assert_allclose(found, lineal.load("m.json").predict(frame))
    assert "new folder" in cli("predict", "m.json", folder, *address, "-o", "out").err


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"quantile": 0.5}),
        ("y ~ x", {"window": 9}),
        ("y ~ x | g + h", {}),
    ],
)
def test_the_rest_is_refused_by_name(client, folder, formula, options):
    with pytest.raises(lineal.LinealError, match=r"with client\. That cannot be distributed"):
        lineal.fit(formula, folder, client=client, **options)


def test_a_damaged_missing_or_changed_file_is_named(client, folder):
    model = lineal.fit("y ~ x", folder, client=client)
    with open(folder / "2.csv", "a") as file:
        file.write("1,2\n3,4,5,6,7,8,9,10\n")
    with pytest.raises(lineal.LinealError, match=r"2\.csv has changed"):
        model.diagnostics()
    with pytest.raises(lineal.LinealError, match=r"2\.csv"):
        lineal.fit("y ~ x", folder, client=client)
    (folder / "2.csv").unlink()
    with pytest.raises(lineal.LinealError, match=r"Cannot read .*2\.csv"):
        model.diagnostics()


def test_killing_a_worker_in_mid_pass_changes_nothing(client, frame, tmp_path):
    def fatal(part):
        if 60 in part.index and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    pieces = dd.from_pandas(pd.DataFrame(frame.to_dict(as_series=False)), 9)
    got = lineal.fit("y ~ x + g", pieces.map_partitions(fatal, meta=pieces._meta), client=client)
    assert (tmp_path / "died").exists() and got.n == 90
    assert got.coef.tobytes() == lineal.fit("y ~ x + g", pieces, client=client).coef.tobytes()


def test_a_worker_killed_while_writing_leaves_no_draft(client, folder, tmp_path):
    def write(part, path):
        with atomic(path) as draft, open(draft, "w"):
            if not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return 1

    count = write_parts(open_table(folder, Reading(), client), str(tmp_path / "out"), write)
    assert sorted(os.listdir(tmp_path / "out")) == [f"part-{k:05}.parquet" for k in range(count)]
    assert sorted(os.listdir(tmp_path)) == ["died", "out", "parts"]


def test_a_cluster_writes_the_chosen_columns(client, folder, frame, tmp_path):
    model = lineal.fit("y ~ x", frame)
    model.predict(folder, client=client, output=tmp_path / "out", columns="g,y=prediction")
    written = pl.read_parquet(tmp_path / "out")
    assert written.columns == ["g", "y"]
    assert_allclose(written["y"], model.predict(frame))


def test_ctrl_c_cancels_the_waiting_tasks(client, folder, monkeypatch):
    def interrupted(future):
        raise KeyboardInterrupt

    table = open_table([folder] * 20, Reading(), client)
    monkeypatch.setattr("distributed.Future.result", interrupted)
    with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps it
        table.run(lambda part, index: time.sleep(0.5), max)
    deadline = time.monotonic() + 5  # the tasks would take twenty seconds
    while client.futures and time.monotonic() < deadline:
        time.sleep(0.01)
    assert kept.traceback and not client.futures


@pytest.mark.skipif(not shutil.which("minio"), reason="needs the MinIO server")
def test_an_object_store(frame, folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": "testkey",
        "AWS_SECRET_ACCESS_KEY": "testsecret",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def fit(path, **changes):
        command = [
            sys.executable,
            "-m",
            "lineal",
            "fit",
            "y ~ x + g",
            path,
            "-o",
            "m.json",
            "--report",
            "r.html",
        ]
        return subprocess.run(
            command,
            capture_output=True,
            text=True,
            env=environment | changes,
            cwd=tmp_path,
            timeout=100,
        )

    serve = [
        "minio",
        "server",
        "--address",
        f"127.0.0.1:{port}",
        "--certs-dir",
        tmp_path / "certs",
        tmp_path / "store",
    ]
    settings = {
        "MINIO_ROOT_USER": "testkey",
        "MINIO_ROOT_PASSWORD": "testsecret",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    store = s3fs.S3FileSystem(
        key="testkey",
        secret="testsecret",
        endpoint_url=f"http://127.0.0.1:{port}",
        client_kwargs={"region_name": "us-east-1"},
    )
    with subprocess.Popen(serve, env=environment | settings, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(100):
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            store.mkdir("parts")
            for path in folder.iterdir():
                store.pipe(f"parts/{path.name}", path.read_bytes())
            good, denied = (
                fit("s3://parts/*"),
                fit("s3://parts/0.csv", AWS_SECRET_ACCESS_KEY="wrongsecret"),
            )
            absent, inline = fit("s3://parts/9.csv"), fit("s3://testkey:testsecret@parts/0.csv")
        finally:
            server.kill()
    assert [each.returncode for each in (good, denied, absent, inline)] == [0, 2, 2, 2], good.stderr
    assert_allclose(
        lineal.load(tmp_path / "m.json").coef, lineal.fit("y ~ x + g", frame).coef, 1e-11
    )
    said = (
        denied.stderr
        + inline.stderr
        + (tmp_path / "m.json").read_text()
        + (tmp_path / "r.html").read_text()
    )
    assert "9.csv" in absent.stderr and not any(
        word in said for word in ("testkey", "testsecret", "wrongsecret")
    )


def test_workers_share_one_meaning_and_one_count_of_rows(client, tmp_path):
    for k, word in enumerate(["east", "north", "north", "North"]):
        rows = "".join(f"{word},{x},{x * x + k}\n" for x in range(1, 6))
        (tmp_path / f"{k}.csv").write_text(f"g,x,y\n{rows}Total,15,{55 + 5 * k}\n")
    here = lineal.fit("y ~ x + g", tmp_path)
    there = lineal.fit("y ~ x + g", tmp_path, client=client)
    assert there.terms == ["Intercept", "x", "g[T.north]"] and there.notes == here.notes
    assert_allclose(there.coef, here.coef)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ g | k | x ~ z + w", {"cluster": "k"}),
        ("y ~ x * g | h", {"cluster": "k", "cov": "CR2", "weights": "w"}),
        ("y ~ x * g", {"cov": "DK", "time": "k"}),
        ("y ~ log(z) + x * g", {"where": "z > 3", "freq": "k", "cluster": "k"}),
        ("y ~ x + g", {"where": "z > 3", "freq": "k", "test_size": 0.3}),
    ],
    ids=str,
)
def test_a_researchers_fits_are_the_same_on_a_cluster(client, frame, formula, options, tmp_path):
    for k, part in enumerate(frame.iter_slices(25)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    there = lineal.fit(formula, tmp_path / "*.parquet", client=client, **options)
    here = lineal.fit(formula, frame, **options)
    assert there.notes == here.notes
    assert_allclose([there.coef, there.se, there.p], [here.coef, here.se, here.p], 1e-8)
    assert_allclose(there.means("g")["mean"], here.means("g")["mean"])
    assert_allclose(there.slopes("x")["se"], here.slopes("x")["se"])
    if "cluster" in options and "x ~" not in formula:
        assert there.wild("x = 2") == pytest.approx(here.wild("x = 2"))
    with pytest.raises(lineal.LinealError, match="cannot be distributed"):
        lineal.fit("y ~ lag(x)", tmp_path / "*.parquet", client=client, time="t")


def test_shuffled_frame_is_computed_once(client, table):
    frame = dd.from_pandas(pd.DataFrame(table), 4).shuffle("g")
    model = lineal.fit("y ~ x", frame, client=client, test_size=0.5)
    assert np.isclose(np.sqrt(np.mean(model.residuals() ** 2)), model.holdout["train"]["rmse"])
