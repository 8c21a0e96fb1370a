"""From a file to a summary, as whole processes."""

import json
import sys

import numpy as np
from harness import Job, close, process, r_script, regression, script, stored

NUMBERS = [f"x{j}" for j in range(10)]
FORMULA = f"y ~ {' + '.join(NUMBERS)} + g"


def frames(rows):
    """Ten numbers and a factor of 50 levels, a million rows at a time."""
    import polars as pl

    rng, slopes = np.random.default_rng(1), np.linspace(-1, 1, 10)
    for start in range(0, rows, 1_000_000):
        size = min(1_000_000, rows - start)
        x, level = regression(rng, size, 10)[0], rng.integers(0, 50, size)
        y = x @ slopes + level / 50 + rng.standard_normal(size)
        names = pl.Series("g", [f"省{k:02}" for k in range(50)]).gather(level)
        yield pl.DataFrame(np.column_stack([y, x]).round(6), ["y", *NUMBERS]).with_columns(names)


def csv(rows, untidy=False):
    def write(path):
        style = {"separator": ";", "decimal_comma": True} if untidy else {}
        with open(path, "wb") as file:
            for index, frame in enumerate(frames(rows)):
                text = frame.write_csv(include_header=not index, **style)
                file.write(text.encode("gbk" if untidy else "utf-8"))

    return stored(f"{rows}{'-gbk' * untidy}.csv", write)


def odd_csv(rows):
    """After each 100,000 rows, one that has no values and a quoted line break."""

    def write(path):
        odd = b"NA," * (len(NUMBERS) + 1) + b'"see\nnote"\n'
        with open(csv(rows), "rb") as clean, open(path, "wb") as file:
            file.writelines(line + odd * (k % 100_000 == 50_000) for k, line in enumerate(clean))

    return stored(f"{rows}-odd.csv", write)


def parquet(rows):
    import polars as pl

    return stored(
        f"{rows}.parquet", lambda path: pl.concat(frames(rows), rechunk=False).write_parquet(path)
    )


def ours(path, *options):
    def slopes(output):
        return [json.loads(output)["coef"][name] for name in NUMBERS]

    return process(
        [sys.executable, "-m", "lineal", "fit", FORMULA, path, "--json", *options], slopes
    )


def our_summary(path):
    def slopes(output):
        return [float(line.split()[1]) for line in output.splitlines() if line.startswith("x")]

    return process([sys.executable, "-m", "lineal", "fit", "y ~ x0 + x1 + x2", path], slopes, 7)


def statsmodels(path):
    return script(
        "import pandas as pd, statsmodels.formula.api as smf;"
        f"fit = smf.ols('y ~ x0 + x1 + x2', pd.read_csv({path!r})).fit();"
        "print(fit.summary()); print(fit.params.tolist()[1:])",
        7,
    )


def base_r(path):
    return r_script(
        f"fit <- lm(y ~ x0 + x1 + x2, read.csv('{path}')); print(summary(fit)); "
        "cat(format(coef(fit)[-1], digits = 17))",
        7,
    )


def fixest(path):
    return r_script(
        f"library(fixest); d <- data.table::fread('{path}', nThread = 2); "
        f"fit <- feols({FORMULA.replace('+ g', '| g')}, d, 'iid', lean = TRUE, nthreads = 2); "
        "print(fit); cat(format(coef(fit), digits = 17))"
    )


def define(rng):
    peer = "pandas + statsmodels"
    contenders = {"lineal": our_summary, peer: statsmodels, "R's lm": base_r}
    Job("CSV of 200 rows to a summary", lambda _: [csv(200)], contenders, {peer: 2.5}, close(1e-5))
    peer = "data.table + fixest"
    Job(
        "CSV of 3M rows, 10 numbers and a factor",
        lambda _: [csv(3_000_000)],
        {"lineal": ours, peer: fixest},
        {peer: 2},
        megabytes=600,
    )
    Job(
        "CSV of 3M rows in GBK, with semicolons and decimal commas",
        lambda _: [],
        {
            "lineal": lambda: ours(csv(3_000_000, True)),
            "lineal, clean file": lambda: ours(csv(3_000_000)),
        },
        {"lineal, clean file": 0.5},
        close(1e-12),
        megabytes=600,
    )
    Job(
        "CSV of 3M rows, one in 100,000 of them odd",
        lambda _: [],
        {
            "lineal": lambda: ours(odd_csv(3_000_000)),
            "lineal, clean file": lambda: ours(csv(3_000_000)),
        },
        {"lineal, clean file": 0.67},
        close(1e-12),
    )
    for name, file in (("CSV", csv), ("Parquet", parquet)):
        for rows in (2_000_000, 20_000_000):
            data = lambda _, file=file, rows=rows: [file(rows)]  # noqa: E731
            Job(f"Streaming {name} of {rows // 10**6}M rows", data, {"lineal": ours}, megabytes=600)
