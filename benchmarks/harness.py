"""Jobs, their data, and the timing of one contender. Runs in each of the environments."""

import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
JOBS = {}
# Imported before any clock starts. lineal loads most of itself in its first call, and that counts.
MODULES = {
    "lineal": ["lineal"],
    "intelex": ["sklearnex.linear_model", "polars"],
    "polars-ds": ["polars_ds", "polars_ds.linear_models"],
    "statsmodels": ["statsmodels.api"],
}


def close(tolerance):
    return lambda a, b: a.shape == b.shape and np.abs(a - b).max() <= tolerance * np.abs(b).max()


@dataclass
class Job:
    """`data(rng)` gives the arguments of each contender. A contender returns what to time: a
    function that gives the answer, or that and a second one that turns its result into the answer.
    A contender that times itself returns the finished result. One whose answer is None fits another
    estimator, or none, and is not compared."""

    name: str
    data: Callable
    contenders: dict
    targets: dict = field(default_factory=dict)
    agree: Callable = field(default=close(1e-6))
    megabytes: int | None = None
    fastest: bool = False  # show only the fastest peer

    def __post_init__(self):
        JOBS[self.name] = self


def load_jobs(seed):
    for path in sorted((HERE / "jobs").glob("[!_]*.py")):
        importlib.import_module(f"jobs.{path.stem}").define(np.random.default_rng(seed))


def regression(rng, n, p, order="C", correlation=0.6, nonzero=None):
    """Columns that share one common factor, and a response with an R² of about 0.9."""
    x = rng.standard_normal((n, p)) if order == "C" else rng.standard_normal((p, n)).T
    x += np.sqrt(correlation / (1 - correlation)) * rng.standard_normal((n, 1))
    slopes = rng.standard_normal(p) * (np.arange(p) < (nonzero or p))
    signal = x @ slopes
    return x, signal + signal.std() / 3 * rng.standard_normal(n)


def stored(name, write):
    """The path of a generated file, which is written on first use."""
    path = Path(os.environ.get("LINEAL_DATA", HERE / ".data")) / name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write(path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return str(path)


def process(command, answer, repeats=3):
    """The time and peak memory of a whole process. A small parent starts it, because a child's
    peak includes the size of its parent at the fork."""
    watcher = (
        "import os, sys, time; t = time.perf_counter(); "
        "_, s, u = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0); "
        "print(time.perf_counter() - t, u.ru_maxrss / 1024, file=sys.stderr); sys.exit(s > 0)"
    )
    runs = []
    while len(runs) < repeats and sum(run[0] for run in runs) < 10:
        done = subprocess.run(
            [sys.executable, "-S", "-c", watcher, shutil.which(command[0]), *command[1:]],
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(done.stderr.splitlines()[-2])
        runs.append(tuple(map(float, done.stderr.split()[-2:])))
    return {
        "seconds": min(runs)[0],
        "megabytes": max(r[1] for r in runs),
        "answer": answer(done.stdout),
    }


def script(code, repeats=3):
    """A Python program whose last line of output is the answer, as JSON."""
    return process(
        [sys.executable, "-c", code], lambda out: json.loads(out.splitlines()[-1]), repeats
    )


def r_script(code, repeats=3):
    """An R program whose last line of output is the answer."""
    return process(
        ["Rscript", "-e", code], lambda out: list(map(float, out.splitlines()[-1].split())), repeats
    )


def in_r(setup, timed, answer, settings=None, **arrays):
    """Time an R expression, whose value is `fit`, after `setup`. Arrays arrive as matrices, and
    `settings` as environment variables."""
    with tempfile.TemporaryDirectory() as folder:
        code = []
        for name, values in arrays.items():
            values.T.astype("<f8").tofile(f"{folder}/{name}")
            read = f'readBin("{folder}/{name}", "double", {values.size})'
            code.append(f"{name} <- drop(matrix({read}, {len(values)}))")
        code += [
            setup,
            "times <- c()",
            "while (sum(times) < 3 && length(times) < 200) {",
            "began <- Sys.time()",
            f"fit <- {timed}",
            'times <- c(times, as.numeric(Sys.time() - began, units = "secs")) }',
            f'cat(format(c(times[1], min(times), {answer}), digits = 17), sep = "\\n")',
        ]
        Path(folder, "job.R").write_text("\n".join(code))
        done = subprocess.run(
            ["Rscript", f"{folder}/job.R"],
            capture_output=True,
            text=True,
            env=os.environ | (settings or {}),
        )
    if done.returncode:
        sys.exit(" ".join(done.stderr.split())[-300:])
    first, seconds, *values = map(float, done.stdout.split())
    return {"first": first, "seconds": seconds, "answer": values or None}


def timed(work):
    """The first call, and the best. A call of over 30 s is not repeated."""
    began = time.perf_counter()
    result = work()
    first = time.perf_counter() - began
    best = timeit.timeit(work, number=1) if first < 30 else first
    if best < 3:
        number = max(1, int(0.01 / best))
        repeat = int(np.clip(0.6 / (best * number), 2, 30))
        best = min(timeit.repeat(work, number=number, repeat=repeat)) / number
    return {"first": first, "seconds": min(first, best)}, result


def main(name, contender, seed):
    sys.modules["harness"] = sys.modules[__name__]
    load_jobs(seed)
    job = JOBS[name]
    data = job.data(np.random.default_rng(seed))
    for module in MODULES.get(contender.partition(",")[0], ()):
        importlib.import_module(module)
    outcome = job.contenders[contender](*data)
    if not isinstance(outcome, dict):
        work, answer = outcome if isinstance(outcome, tuple) else (outcome, lambda result: result)
        times, result = timed(work)
        outcome = times | {"answer": answer(result)}
    if outcome["answer"] is not None:
        outcome["answer"] = np.ravel(outcome["answer"])[:50_000].tolist()
    print(json.dumps(outcome))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
