"""The option `threads` bounds every thread pool, including libraries that are loaded late."""

import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import lineal
from lineal.passes import threads

LATE_IMPORT = """
import sys, numpy as np, lineal, threadpoolctl
from lineal.solvers import reml
rng = np.random.default_rng(0)
data = {name: rng.normal(size=500) for name in "yabcdefghij"}
assert "scipy.linalg" not in sys.modules
counts, factorize = set(), reml._whiten_wide
def record_thread_counts(matrix):
    root = factorize(matrix)
    counts.update(library["num_threads"] for library in threadpoolctl.threadpool_info())
    return root
reml._whiten_wide = record_thread_counts
lineal.fit("y ~ " + " + ".join(f"s({name})" for name in "abcdefghij"), data)
assert counts == {1}, counts
assert len({library["num_threads"] for library in threadpoolctl.threadpool_info()}) == 1
"""


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_blas_loaded_during_a_fit_is_limited_and_restored():
    subprocess.run([sys.executable, "-c", LATE_IMPORT], check=True)


def test_smallest_active_limit_applies():
    with threadpool_limits(4, "blas"):
        with threads.limit_threads(2):
            with threads.serial_blas():
                assert get_blas_thread_counts() == {1}
            assert get_blas_thread_counts() == {2}
        assert get_blas_thread_counts() == {4}


@pytest.mark.parametrize("options", [{"where": "x > 2"}, {"by": "g", "cov": "HC1"}], ids=str)
def test_one_thread_starts_no_pool(table, small_blocks, monkeypatch, options):
    monkeypatch.setattr(threads._Shared, "idle", {})
    monkeypatch.setattr(threads, "cores", lambda: 4)
    model = lineal.fit("y ~ x + z", table, threads=1, **options)
    model.residuals(aligned=True), model.check(), model.predict(table, 0.9)
    assert threads._Shared.idle == {}
