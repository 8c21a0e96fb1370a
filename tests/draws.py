"""Seeded random jobs, drawn from the registered parts, functions and options.

A new part, function or option is drawn with no change here, if it takes a value in
`GENERIC_VALUES`. Otherwise `list_option_values` fails until `OPTION_VALUES` has one.
"""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import polars as pl

import lineal
from lineal import registry
from lineal.design.transforms import FUNCTIONS, SHIFTS
from lineal.options import SPECS, Options

ROW_COUNT = 120
UNIT_COUNT = 12
GENERIC_VALUES = (True, False, "cv", 2, 0.3)
OPTION_VALUES = {
    "weights": ["w"],
    "freq": ["count"],
    "where": ["x1 > 1.2", "h != 'v' | x2 > 3"],
    "missing": ["impute"],
    "unit": ["unit"],
    "time": ["step"],
    "period": [1],
    "penalty_factor": [{"x1": 0}, {"x1": 2.5}],
    "bounds": [(0, None), {"x1": (-1, 0.5)}],
    "rule": ["1se"],
    "fold_group": ["unit"],
    "fold_time": ["step"],
    "select": ["aic", "bic", "cv"],
    "quantile": [0.37, [0.29, 0.61]],
    "cluster": ["unit", "unit", ["unit", "step"]],
    "by": ["site"],
    "window": [70, "expanding"],
}
# For the parts that the formula selects, by the attribute of the design that the registry names.
FORMULA_SUFFIXES = {
    "instruments": [" | x3 ~ z1 + z2", " | x3 ~ z1"],
    "smooths": [" + s(x3)", " + s(C(unit))", " + s(C(unit)) + s(C(unit)):x1"],
    "absorbed": [" | C(unit)", " | C(unit) + C(step)"],
}
FUNCTION_ARGUMENTS = {
    "I": "x2^2",
    "poly": "x2, 2",
    "bs": "x2, df=4",
    "ns": "x2, df=3",
    "clip": "x2, 2, 4",
    "cut": "x2, 3",
    "C": "count",
    "number": "code",
} | dict.fromkeys(("month", "yearday", "weekday", "hour"), "date")
FREE_OPTIONS = [
    name
    for name, spec in SPECS.items()
    if spec["group"] not in ("Reading", "Running", "Output")
    and (name == "cluster" or all(entry.option != name for entry in registry.PARTS))
]
FEATURES = [
    *(entry for entry in registry.PARTS if entry.option),
    *(f"{name}()" for name in (*FUNCTIONS, *SHIFTS)),
    *FREE_OPTIONS,
]


@dataclass
class Job:
    seed: int
    table: pl.DataFrame
    response: str = "y"
    terms: str = "x1"
    absorbed: str = ""
    instruments: str = ""
    options: dict = field(default_factory=dict)

    @property
    def formula(self):
        return f"{self.response} ~ {self.terms}{self.absorbed}{self.instruments}"


def list_option_values(name):
    if name in OPTION_VALUES:
        return OPTION_VALUES[name]
    values = []
    for value in (*SPECS[name].get("choices", ()), *GENERIC_VALUES):
        with suppress(lineal.LinealError):
            values += Options.of({name: value}).given().values()
    assert values, f"OPTION_VALUES needs a value for the option {name}"
    return values


def choose(rng, items):
    return items[rng.integers(len(items))]


def draw_table(rng):
    """A panel with unequal variance, and sometimes with missing values or zero weights."""
    unit, step = np.divmod(np.arange(ROW_COUNT), ROW_COUNT // UNIT_COUNT)
    x1, x2, z1, z2 = rng.uniform(1, 5, (4, ROW_COUNT))
    noise = rng.normal(size=ROW_COUNT) * (0.5 + x1 / 4)
    x3 = z1 + z2 / 2 + 0.3 * noise + rng.normal(size=ROW_COUNT) / 2
    g, h = rng.choice(["a", "b", "c"], ROW_COUNT), rng.choice(["u", "v"], ROW_COUNT)
    unit_effects = rng.normal(size=UNIT_COUNT)[unit]
    y = 25 + x1 - np.square(x2) / 5 + 2 * np.sqrt(abs(x3)) + 2 * (g == "b") + unit_effects + noise
    w = rng.uniform(0.5, 3, ROW_COUNT) * (rng.random(ROW_COUNT) > choose(rng, [0, 0, 0.05]))
    hours = rng.integers(0, 20_000, ROW_COUNT).astype("m8[h]")
    columns = {"y": y, "y2": y * x2 / 3, "x1": x1, "x2": x2, "x3": x3, "z1": z1, "z2": z2}
    for name in choose(rng, [(), (), ("x1",), ("x2", "y")]):
        columns[name] = np.where(rng.random(ROW_COUNT) < 0.06, np.nan, columns[name])
    columns |= {"g": g, "h": h, "w": w, "unit": unit, "step": step}
    columns["site"] = np.where(np.arange(ROW_COUNT) % 20 < 10, "east", "west")
    columns["count"] = rng.integers(1, 4, ROW_COUNT)
    columns["code"] = [f"f{number}" for number in rng.integers(0, 40, ROW_COUNT)]
    columns["date"] = (np.datetime64("2020-01-01T00") + hours).astype("M8[us]")
    return pl.DataFrame(columns, nan_to_null=True)


def add_option(rng, job, name, value=None):
    """Also adds one of the settings that the option needs."""
    job.options[name] = choose(rng, list_option_values(name)) if value is None else value
    if needs := SPECS[name].get("needs"):
        needed, _, literal = choose(rng, needs).partition("=")
        if needed.endswith("()"):
            add_feature(rng, job, needed)
        elif needed not in job.options or literal:
            add_option(rng, job, needed, literal.strip("'") or None)
    if name == "time":
        job.options["unit"] = "unit"
    if job.options[name] == "CR2":
        job.options["cluster"] = "unit"
    if job.options[name] == "DK":
        job.options |= {"unit": "unit", "time": "step"}


def add_feature(rng, job, feature):
    if isinstance(feature, str) and feature.endswith("()"):
        name = feature.removesuffix("()")
        job.terms += f" + {name}({FUNCTION_ARGUMENTS.get(name, 'x2')})"
        if name in SHIFTS:
            job.options |= {"unit": "unit", "time": "step"}
    elif isinstance(feature, str):
        add_option(rng, job, feature)
    elif feature.option in SPECS:
        add_option(rng, job, feature.option, feature.value)
    elif hasattr(job, feature.option):
        setattr(job, feature.option, choose(rng, FORMULA_SUFFIXES[feature.option]))
    else:
        job.terms += choose(rng, FORMULA_SUFFIXES[feature.option])


def draw_job(seed):
    """Consecutive seeds take each of `FEATURES` in turn, beside random others."""
    rng = np.random.default_rng(seed)
    job = Job(seed, draw_table(rng))
    job.response = choose(rng, ["y"] * 6 + ["log(y)", "y + y2"])
    job.terms += choose(rng, [" + x2", " + x2", " + g", " + g", " * g", " + g * h"])
    part_count = sum(isinstance(feature, registry.Entry) for feature in FEATURES)
    for features in (FEATURES[:part_count], ["weights", "freq", "by", "missing"], FEATURES):
        if rng.random() < 0.5:
            add_feature(rng, job, choose(rng, features))
    if rng.random() < 0.15:
        job.absorbed = choose(rng, FORMULA_SUFFIXES["absorbed"])
    add_feature(rng, job, FEATURES[seed % len(FEATURES)])
    if "cv" in job.options.values() and job.options.keys() & {"loss", "quantile"}:
        job.options.setdefault("folds", 3)  # since each penalty on each fold takes many passes
    return job
