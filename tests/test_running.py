"""Threads, forks, signals, imports and memory."""

import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import polars as pl
import proclimits
import pytest
from threadpoolctl import threadpool_info

import lineal
from lineal.passes import progress, spool, threads
from lineal.passes.replay import Replay


def python(code, **settings):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=100, **settings
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_small_fit_loads_nothing_heavy():
    code = "import lineal, sys; lineal.fit([1, 2, 4], [1, 3, 4]).se; print(*sys.modules)"
    assert not {"numba", "polars", "scipy", "pandas", "matplotlib"} & set(python(code))


def test_concurrent_fits_agree_and_restore_blas(rng):
    x, y = rng.normal(size=(300_000, 8)), rng.normal(size=300_000)
    want, before = lineal.fit(x, y).coef.tobytes(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: lineal.fit(x, y).coef.tobytes(), range(12))) == {want}
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fits_work_after_a_fork(table, tmp_path):
    pl.DataFrame(table).write_csv(tmp_path / "t.csv")
    code = """
import lineal, multiprocessing, numpy as np, polars as pl
x, frame = np.random.default_rng(0).normal(size=(300_000, 8)), pl.read_csv("t.csv")
def work(_):
    model = lineal.fit("y ~ x + g", "t.csv")
    upper = model.predict("t.csv", 0.9)["upper"][0]
    return [lineal.fit(x[:, 1:], x[:, 0]).r2, lineal.fit("y ~ g", frame).r2, upper]
want = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, range(2)) == [want, want])
"""
    assert python(code, cwd=tmp_path) == ["True"]


def test_ctrl_c_stops_a_pass_that_would_take_hours():
    code = """
import _thread, lineal, numpy as np, threading
row = np.arange(50.0)
lineal.fit(np.broadcast_to(row, (10**5, 50)), np.broadcast_to(1.0, 10**5))
threading.Timer(1, _thread.interrupt_main).start()
try:
    lineal.fit(np.broadcast_to(row, (10**11, 50)), np.broadcast_to(1.0, 10**11))
except KeyboardInterrupt:
    print("stopped")
"""
    assert python(code) == ["stopped"]


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_arrays_are_not_copied_whole(rng, dtype):
    x, y = rng.normal(size=(600_000, 20)).astype(dtype), rng.normal(size=600_000)
    lineal.fit(x, y)
    tracemalloc.start()
    lineal.fit(x, y, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 5


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(table, small_blocks, monkeypatch, capsys, terminal):
    monkeypatch.setattr(progress, "PATIENCE", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    lineal.fit("y ~ x", table)
    assert ("Reading" in capsys.readouterr().err) == terminal


@pytest.mark.parametrize("gathered", [0, 300])
def test_quantiles_are_exact_from_disk(rng, monkeypatch, gathered):
    monkeypatch.setattr(spool.Spool, "gathered", gathered)
    values, shares = np.round(rng.standard_cauchy(1000), 1), [0, 0.1, 0.5, 0.77, 1]
    held = spool.Spool(np.split(values, 10), memory=2000)
    np.testing.assert_allclose(
        Replay.of(held).quantiles(1000, shares), np.quantile(values, shares), 1e-14
    )


posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or sh")


@posix
def test_a_parents_model_reads_and_writes_in_a_child(table, tmp_path):
    pl.DataFrame(table).write_csv(tmp_path / "t.csv")
    code = """
import lineal, multiprocessing, polars as pl
model = lineal.fit("y ~ x + g", "t.csv")
def work(name):
    model.predict("t.csv", output=name + ".csv")
    model.export(name + ".parquet")
    chosen = model.predict(pl.DataFrame({"x": [1], "g": ["a"]}), columns="g,prediction")
    return model.influence().rows(), chosen.rows(), open(name + ".csv").read()
want = work("parent")
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(work, ["child"]) == want, pl.read_parquet("child.parquet").height)
"""
    assert python(code, cwd=tmp_path) == ["True", "4"]


@posix
@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_sigterm_leaves_no_draft_and_still_ends_the_program(tmp_path, ending):
    code = f"""
import os, polars as pl, signal
from lineal.tables.writing import write_frames
def frames():
    yield pl.DataFrame({{"x": [1]}})
    print(*os.listdir(), flush=True)
    signal.raise_signal(signal.SIGTERM)
try:
    write_frames(frames(), "o.{ending}")
except BaseException:
    print("survived")
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.returncode == -signal.SIGTERM and done.stdout.startswith(b".lineal-")
    assert not os.listdir(tmp_path)


@posix
def test_sigterm_removes_the_copy_of_a_piped_input(tmp_path):
    command = [sys.executable, "-m", "lineal", "fit", "y ~ x", "-"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        process.stdin.write(b"1,2\n" * 100_000)  # more than a pipe holds, so the copy has begun
        process.stdin.flush()
        assert os.listdir(tmp_path)
        process.terminate()
    assert process.returncode == 143 and not os.listdir(tmp_path)


@posix
@pytest.mark.parametrize(
    ("command", "status", "lines", "said"),
    [
        ("fit y~x t.csv -o again.json >&- && test -s again.json", 0, 0, ""),
        ("fit y~x - <&-", 2, 0, "standard input"),
        ("predict m.json t.csv >&-", 2, 0, "Standard output is closed"),
        ("predict m.json t.csv 2>&-", 0, 5, ""),
        ("predict m.json t.csv 2</dev/null", 0, 5, ""),
        ("--help 1</dev/null", 2, 0, "Bad file descriptor"),
    ],
)
def test_closed_streams_give_no_traceback(tmp_path, command, status, lines, said):
    (tmp_path / "t.csv").write_text("x,y\n1,2\nNA,4\n3,7\n4,8\n")
    lineal.fit("y ~ x", tmp_path / "t.csv").save(tmp_path / "m.json")
    shell = ["sh", "-c", f'unset PYTHONUNBUFFERED; "$0" -m lineal {command}', sys.executable]
    done = subprocess.run(shell, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("\n")) == (status, lines)
    assert said in done.stderr and done.stderr.count("\n") == bool(said)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ poly(a,30):poly(b,30):poly(c,30)", {}, "27,000 columns"),
        ("y ~ poly(a,30):poly(b,30):poly(c,30):C(a > 0)", {}, "limit of 10,000"),
        ("y ~ poly(a,30):poly(b,30)", {"by": "k"}, "200 columns"),
        ("y ~ poly(a,30):poly(b,30)", {"loss": "mm"}, "300 columns"),
        ("y ~ a + C(k)", {}, "10,001 levels"),
        ("y ~ a + b + C(most)", {}, "10,001 columns"),
    ],
)
def test_limits_are_met_before_memory_is_taken(rng, formula, options, message):
    data = {name: rng.normal(size=10_001) for name in "abcy"}
    data["k"] = np.arange(10_001)
    data["most"] = data["k"] % 10_000
    tracemalloc.start()
    try:
        with pytest.raises(lineal.LinealError, match=message):
            lineal.fit(formula, data, **options)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


def test_a_containers_limits_count(rng, monkeypatch):
    monkeypatch.setattr(threads, "_quota", threads._quota.__wrapped__)
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: 0.5)
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(available=2**28))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert threads.cores() == 1
    with pytest.raises(lineal.LinealError, match=r"5,000 columns .* 0\.2 GB is free"):
        lineal.fit(rng.normal(size=(3, 5000)), [1, 2, 4])
