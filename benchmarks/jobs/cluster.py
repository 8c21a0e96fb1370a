"""Parquet files on a local Dask cluster of single-threaded workers. Starting it is not timed."""

import os
import resource
import time
from pathlib import Path

import numpy as np
from harness import Job, close, regression, stored

NAMES = [f"x{j}" for j in range(20)]


def paths(count):
    """One file of a million rows, so many times over."""
    import polars as pl

    def write(path):
        x, y = regression(np.random.default_rng(0), 1_000_000, 20)
        pl.DataFrame(x, NAMES).with_columns(y=y).write_parquet(path)

    first = stored("million.parquet", write)
    return [stored(f"million-{k}.parquet", lambda path: os.link(first, path)) for k in range(count)]


def pin(core):
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def on_workers(count, fit, pinned=True):
    """Unless it is pinned to a core, a lone worker decodes files on a second one."""

    def contender(files):
        from distributed import Client, LocalCluster

        settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with (
            LocalCluster(n_workers=count, env={"POLARS_MAX_THREADS": "1"}, **settings) as cluster,
            Client(cluster) as client,
        ):
            fit(files[:count], client)  # loads the libraries
            for worker, core in zip(
                client.nthreads() if pinned else (), os.sched_getaffinity(0), strict=False
            ):
                client.run(pin, core, workers=[worker])
            began = time.perf_counter()
            answer = fit(files, client)
            seconds = time.perf_counter() - began
            peaks = client.run(
                lambda: int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
            )
        own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {"seconds": seconds, "answer": answer, "megabytes": max(own, *peaks.values()) / 1024}

    return contender


def ours(files, client):
    import lineal

    return lineal.fit("y ~ .", files, client=client).coef[1:]


def dask_ml(files, client):
    import dask.dataframe as dd
    from dask_ml.linear_model import LinearRegression

    frame = dd.read_parquet(files).persist()
    x, y = (frame[names].to_dask_array(lengths=True) for names in (NAMES, "y"))
    return LinearRegression(solver="newton").fit(x, y).coef_


def define(rng):
    two, one = on_workers(2, ours), "lineal, one worker"
    Job(
        "Dask, 100M × 20 on two workers",
        lambda _: [paths(100)],
        {"lineal": two, one: on_workers(1, ours), f"{one}, not pinned": on_workers(1, ours, False)},
        {one: 1.7},
        megabytes=1000,
    )
    Job(
        "Dask, 10M × 20 on two workers",
        lambda _: [paths(10)],
        {"lineal": two, "dask-ml": on_workers(2, dask_ml)},
        {"dask-ml": 2},
        close(1e-4),
    )
