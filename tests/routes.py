"""Runs a job by each route, and lists the public numbers on which two routes differ.

`python tests/routes.py START STOP` runs that range of seeds, each by the routes that its options
call for and by two others, and prints each difference.
"""

import inspect
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from dask.distributed import Client
from draws import draw_job

import lineal
from lineal.diagnosis.findings import Findings
from lineal.options import COLUMN_OPTIONS

RELATIVE_TOLERANCE = 1e-6
ITERATIVE_TOLERANCE = 1e-3  # where a solver stops at a tolerance of its own
SKIPPED_MEMBERS = {
    *("summary", "explain", "to_markdown", "to_latex"),  # which round the other members' numbers
    *("export", "save", "report", "plot", "result", "records", "items", "stacked"),
    *("digits", "notes", "row", "group", "freq", "missing"),  # which describe the route itself
}
LAST_WINDOW = " of the last window"
LOW_THRESHOLDS = {
    "covariance.bootstrap._HELD_CELLS": 0,
    "covariance.reduced_bias._BATCH_CELLS": 300,
    "covariance.wild._CHUNK_CELLS": 3000,
    "design.coding._CACHE_CELLS": 60,
    "estimation.sweep.CHUNK_CELLS": 300,
    "estimation.windows._TILE": 16,
    "inference.slopes._CHUNK_CELLS": 200,
    "losses.held.MOST_CELLS": 0,
    "losses.scores._CHUNK_CELLS": 200,
    "moments.blocks._CACHE_CELLS": 60,
    "moments.crosstab._MOST_TABLED": 2,
    "moments.within._CACHE_CELLS": 60,
    "passes.spool.MEMORY_BYTES": 1000,
    "results.residuals.CHUNK_CELLS": 200,
    "solvers.crossed._DENSE_CELLS": 0,
    "solvers.crossed._DENSE_LEVELS": 0,
    "solvers.mixed._MANY_LEVELS": 3,
    "solvers.quantile._DIRECT_ROWS": 40,
    "tables.opening._HELD_BYTES": 1000,
    "tables.text.stream.CHUNK_BYTES": 4000,
    "transforms.absorption._CACHE_CELLS": 60,
}


def list_calls(job, rows):
    """The arguments of the methods that need some. `rows` stands for the table."""
    return {
        "predict": [rows[:1], (rows[0], 0.9), (rows[0], 0.9, "mean")],
        "score": [rows],
        "update": [rows],
        "anova": [(1,), (2,), (3,)],
        "wald": [("x1 = 0.5",)],
        "estimate": [("2 * x1",)],
        "means": [("g",)],
        "contrasts": [("g",)],
        "slopes": [("x1",)],
        "wild": [("x1 = 1",)] if job.options.get("cluster") else [],
        "f_test": [],
        "check": [()] if job.seed % 11 == 0 else [],  # which refits many times
    }


def flatten(value, path):
    """Pairs of a path and an array of numbers, or a list of anything else."""
    if isinstance(value, lineal.Model | lineal.Models | lineal.Fits):
        value = {"coef": value.coef, "se": value.se}
    elif isinstance(value, Findings):
        value = sorted(finding.kind for finding in value)
    elif isinstance(value, pl.DataFrame):
        value = {name: column.to_list() for name, column in value.to_dict().items()}
    if isinstance(value, list | tuple) and any(isinstance(item, dict | list) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in SKIPPED_MEMBERS:
                yield from flatten(item, f"{path}.{key}")
        return
    try:
        yield path, np.array(value, float)
    except TypeError, ValueError:
        yield path, np.ravel(value).tolist()


def collect_numbers(model, job, rows, data=None):
    """Every public member's result, by path. `data` goes to the methods that take it."""
    calls = list_calls(job, rows)
    results = {}
    names = [name for name in dir(model) if name[0] != "_" and name not in SKIPPED_MEMBERS]
    if "window" in job.options and isinstance(model, lineal.Fits):  # whose members are many
        names = ["coef", "se", "p", "n", "r2", "sigma", "status", "df_resid"]
        last = collect_numbers(model[-1], job, rows) if data is None else {}  # not once loaded
        results = {f"{path}{LAST_WINDOW}": value for path, value in last.items()}
    for name in names:
        for index, arguments in enumerate(calls.get(name, [()])):
            try:
                value = getattr(model, name)
                if callable(value):
                    parameter = inspect.signature(value).parameters.get("data")
                    is_optional = data is not None and parameter and parameter.default is None
                    value = value(*arguments, **({"data": data} if is_optional else {}))
            except lineal.LinealError as error:
                results[f"{name}[{index}]"] = error
            else:
                results.update(flatten(value, f"{name}[{index}]"))
    return results


def fit_job(job, data=None, **options):
    return lineal.fit(job.formula, job.table if data is None else data, **job.options, **options)


def run_job(job, data=None, **options):
    return collect_numbers(fit_job(job, data, **options), job, (job.table,))


@contextmanager
def patched(values):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            patch.setattr(f"lineal.{name}", value)
        yield


def split_rows(row_count, *_):
    return [(start, min(start + 47, row_count)) for start in range(0, row_count or 1, 47)]


def omit(results, *members):
    return {k: v for k, v in results.items() if k.partition("[")[0] not in members}


class Routes:
    """Each `run_…` gives the expected and the actual numbers, or None if it does not apply."""

    def __init__(self, job, directory, client):
        self.job = job
        self.directory = directory
        self.client = client
        self.model = fit_job(job)
        self.expected = collect_numbers(self.model, job, (job.table,))

    def run_arrays(self):
        columns = {column.name: column.to_numpy() for column in self.job.table}
        return self.expected, run_job(self.job, columns)

    def run_matrix(self):
        job = self.job
        if job.formula != "y ~ x1 + x2" or job.options.keys() & {"where", "auto", "select", "by"}:
            return None
        options = dict(job.options)
        for name in options.keys() & COLUMN_OPTIONS:
            values = [job.table[column].to_numpy() for column in np.ravel(options[name])]
            options[name] = values if len(values) > 1 else values[0]
        x, y = job.table["x1", "x2"].to_numpy(), job.table["y"].to_numpy()
        actual = collect_numbers(lineal.fit(x, y, **options), job, (x, y))
        if options.keys() & {"weights", "freq"}:  # which new rows of a matrix cannot carry
            actual = omit(actual, "predict", "score", "update")
        # A matrix has no means or slopes, and no other columns for check() to search.
        shared = [k for k in omit(self.expected, "check") if isinstance(actual.get(k), np.ndarray)]
        return {k: self.expected[k] for k in shared}, {k: actual[k] for k in shared}

    def run_pandas(self):
        return self.expected, run_job(self.job, self.job.table.to_pandas())

    def run_csv(self):
        self.job.table.write_csv(self.directory / "table.csv")
        return self.expected, run_job(self.job, self.directory / "table.csv")

    def run_iterator(self):
        return self.expected, run_job(self.job, self.job.table.iter_slices(50))

    def run_dask(self):
        paths = [self.directory / f"part{index}.parquet" for index in range(2)]
        for path, part in zip(paths, self.job.table.iter_slices(70), strict=True):
            part.write_parquet(path)
        return self.expected, run_job(self.job, paths, client=self.client)

    def run_extended_precision(self):
        never = dict.fromkeys(("losses.precision.enough", "estimation.shortcut.enough"), reject)
        with patched(never):
            return self.expected, run_job(self.job)

    def run_general_path(self):
        with patched({"estimation.shortcut._suits": reject, "estimation.windows.sweeps": reject}):
            return self.expected, run_job(self.job)

    def run_low_thresholds(self):
        blocks = {f"tables.{module}.block_bounds": split_rows for module in ("arrays", "frames")}
        with patched(LOW_THRESHOLDS | blocks):
            return self.expected, run_job(self.job)

    def run_repeated_rows(self):
        job = self.job
        if "freq" not in job.options or "time" in job.options:  # a repeat has the same time
            return None
        table = job.table[np.repeat(np.arange(job.table.height), job.table["count"])]
        model = fit_job(replace(job, options=omit(job.options, "freq")), table)
        # These take the table of counts as new rows, or advise by folds that would split repeats.
        skipped = ("update", "score", "check")
        return omit(collect_numbers(model, job, (job.table,)), *skipped), omit(
            self.expected, *skipped
        )

    def run_separate_fits(self):
        job = self.job
        learns = any(f"{name}(" in job.terms for name in LEARNING_FUNCTIONS)
        if "by" not in job.options or learns or job.options.keys() & {"missing", "auto", "window"}:
            return None
        key, member = next(self.model.items())
        rows = job.table.filter(pl.col(job.options["by"]) == key)
        alone = replace(job, table=rows, options=omit(job.options, "by"))
        return run_job(alone), collect_numbers(member, job, (rows,))

    def run_loaded(self):
        self.model.save(self.directory / "model.json")
        model = lineal.load(self.directory / "model.json")
        expected = {k: v for k, v in self.expected.items() if not k.endswith(LAST_WINDOW)}
        return expected, collect_numbers(model, self.job, (self.job.table,), self.job.table)


ROUTE_NAMES = [name for name in dir(Routes) if name.startswith("run_")]
OCCASIONAL_ROUTES = ["run_matrix", "run_repeated_rows", "run_separate_fits"]
LEARNING_FUNCTIONS = ("center", "scale", "minmax", "poly", "s", "cut", "lag", "diff")


def reject(*_):
    return False


def is_close(expected, actual, tolerance):
    if isinstance(expected, Exception) or isinstance(actual, Exception):
        return type(expected) is type(actual)
    if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
        return type(expected) is type(actual) and expected == actual
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    return expected.shape == actual.shape and np.allclose(
        actual, expected, rtol=0, atol=tolerance * scale, equal_nan=True
    )


def choose_routes(seed):
    """Those that few jobs can take, and two of the others."""
    others = [name for name in ROUTE_NAMES if name not in OCCASIONAL_ROUTES]
    return [*OCCASIONAL_ROUTES, *np.random.default_rng(seed).choice(others, 2, False).tolist()]


def choose_tolerance(job):
    is_iterative = job.options.keys() & {"lasso", "bounds", "loss", "quantile", "auto"}
    return ITERATIVE_TOLERANCE if is_iterative or " s(" in job.terms else RELATIVE_TOLERANCE


@patched({"covariance.bootstrap.RESAMPLES": 39})
def list_differences(job, directory, client, counts, names):
    """Raises `LinealError` if the job is refused for a frame. `counts` tallies the comparisons."""
    warnings.simplefilter("ignore", lineal.LinealWarning)
    routes = Routes(job, directory, client)
    tolerance = choose_tolerance(job)
    differences = []
    for name in names:
        try:
            pair = getattr(routes, name)()
        except lineal.LinealError as error:
            if "cannot be distributed" not in str(error):
                differences.append(f"{name} alone was refused: {error}")
            continue
        if pair is None:
            continue
        expected, actual = pair
        counts[name] += 1
        for path in expected.keys() | actual.keys():
            if not is_close(expected.get(path), actual.get(path), tolerance):
                differences.append(
                    f"{name} {path}: {describe(expected.get(path), actual.get(path))}"
                )
    return sorted(differences)


def describe(expected, actual):
    if isinstance(expected, np.ndarray) and expected.shape == np.shape(actual) and expected.ndim:
        index = np.nan_to_num(abs(expected - actual), nan=0.0).argmax()
        if np.array_equal(np.isnan(expected), np.isnan(actual)):
            return f"{expected.flat[index]} != {actual.flat[index]}"
    return f"{str(expected)[:110]} != {str(actual)[:110]}".replace("\n", "")


def start_client():
    return Client(
        processes=False,
        protocol="tcp",
        n_workers=1,
        host="127.0.0.1",
        dashboard_address=None,
        set_as_default=False,
    )


def main(start, stop):
    counts = Counter()
    with start_client() as client, tempfile.TemporaryDirectory() as directory:
        for seed in range(start, stop):
            job = draw_job(seed)
            try:
                differences = list_differences(
                    job, Path(directory), client, counts, choose_routes(seed)
                )
            except lineal.LinealError:
                counts["refused"] += 1
                continue
            except Exception:
                differences = [traceback.format_exc(-2)]
            counts["disagreed"] += bool(differences)
            for difference in differences:
                print(seed, job.formula, job.options, difference, sep=" ¦ ", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
