"""Saves a model of every kind, with what it predicts, from the lineal that is installed.

Run `python store.py FOLDER` once, with each release. A release's files are never rewritten.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import lineal

# name: (formula, options). In place of a formula, a word says which arrays to fit.
MODELS = {
    "plain": ("y ~ x + z + g", {}),
    "origin": ("y ~ 0 + g + x", {}),
    "transforms": ("y ~ poly(x, 2) + bs(z, df=4) + cut(w, 3) + scale(t) + C(g, ref='b')", {}),
    "interaction": ("y ~ x * g + I(h == 'u')", {}),
    "timestamps": ("y ~ t + I(t^2)", {}),
    "aliased": ("y ~ x + twin + z", {}),
    "empty_cell": ("y ~ g * h", {}),
    "event_study": ("y ~ C(treated) + C(year) + treated:C(year, ref=2003)", {}),
    "weighted": ("y ~ x + z", {"weights": "w"}),
    "weighted_ridge": ("y ~ x + z", {"weights": "w", "ridge": 2.0}),
    "log": ("log(y) ~ x + g", {}),
    "log10_weighted": ("log10(y) ~ x + z", {"weights": "w"}),
    "log1p_ridge": ("log1p(y) ~ x + z", {"ridge": 1.0}),
    "log_huber": ("log(y) ~ x + z", {"loss": "huber", "weights": "w"}),
    "log_by": ("log(y) ~ x", {"by": "g", "weights": "w"}),
    "impute": ("y ~ x + gappy + label", {"missing": "impute"}),
    "impute_absorbed": ("y ~ gappy | g", {"missing": "impute"}),
    "sentinel": ("y ~ x + year", {"na": "2001"}),
    "several": ("y + log(z) ~ x + g", {}),
    "several_lasso": ("y + z ~ x + g", {"lasso": 0.05}),
    "held_out": ("log(y) ~ x + g", {"test_size": 0.25}),
    "ridge": ("y ~ x + z + g", {"ridge": 3.0}),
    "lasso": ("y ~ x + z + g", {"lasso": 0.1, "penalty_factor": {"x": 0}}),
    "elastic_net": ("y ~ x + z + g", {"lasso": 0.1, "ridge": 2.0, "standardize": False}),
    "bounded": ("y ~ x + z", {"bounds": (0, None)}),
    "tuned": ("y ~ x + z + g", {"lasso": "cv", "rule": "1se"}),
    "tuned_groups": ("y ~ x + z", {"ridge": "cv", "fold_group": "firm"}),
    "tuned_time": ("y ~ x + z", {"ridge": "cv", "fold_time": "t", "folds": 3}),
    "huber": ("y ~ x + z + g", {"loss": "huber"}),
    "huber_lasso": ("y ~ x + z", {"loss": "huber", "lasso": 0.05}),
    "mm": ("y ~ x + z", {"loss": "mm"}),
    "quantile": ("y ~ x + z", {"quantile": 0.7}),
    "hc3": ("y ~ x + g", {"cov": "HC3"}),
    "hac": ("y ~ x + z", {"cov": "HAC"}),
    "clustered": ("y ~ x + z", {"cluster": ["firm", "year"]}),
    "absorbed": ("y ~ x + z | firm", {"cluster": "firm"}),
    "absorbed_hac": ("y ~ x | firm", {"cov": "HAC", "lags": 2}),
    "absorbed_two": ("log(y) ~ x + z | firm + year", {"weights": "w"}),
    "absorbed_crossed": ("y ~ x | g:h", {"ridge": 1.0}),
    "absorbed_fraction": ("y ~ x | rate", {}),
    "by": ("y ~ x + h", {"by": "g"}),
    "window": ("y ~ scale(x)", {"window": 30}),
    "expanding": ("y ~ x", {"window": "expanding"}),
    "smooths": ("y ~ s(x) + ns(z, df=3) + s(C(firm))", {}),
    "automatic": ("y ~ x + gappy + g", {"auto": True}),
    "selected": ("y ~ x + z + g + h", {"select": "cv"}),
    "components": ("y ~ x + z + g", {"pls": "cv"}),
    "instruments": ("y ~ g | firm | x ~ z + w", {"cov": "HC1"}),
    "cr2": ("y ~ x + z", {"cluster": "firm", "cov": "CR2"}),
    "driscoll_kraay": ("y ~ x | firm", {"cov": "DK", "time": "year"}),
    "lags": ("y ~ lag(x) + diff(z)", {"time": "period"}),
    "quantiles": ("y ~ x + z", {"quantile": [0.25, 0.75]}),
    "chosen_rows": ("y ~ x + offset(z)", {"where": "g != 'c'", "freq": "firm"}),
    "arrays": ("dense", {}),
    "arrays_several": ("several", {}),
    "arrays_impute": ("gappy", {"missing": "impute"}),
    "arrays_aliased": ("aliased", {}),
    "arrays_wide": ("wide", {"lasso": 0.2}),
    "arrays_sparse": ("sparse", {"ridge": 1.0}),
}
REFUSED = ("absorbed_hac", "absorbed_fraction", "window")  # which only 0.1.0 fitted


def synthetic(seed, n):
    rng = np.random.default_rng(seed)
    x = rng.normal(5, 2, n).round(3)
    z = rng.uniform(1, 9, n).round(2)
    g = rng.choice(["a", "b", "c"], n)
    firm = rng.integers(0, 12, n)
    y = 25 + 2 * x - z + 3 * (g == "b") + firm / 4 + rng.standard_t(4, n)
    columns = {
        "y": y.round(4),
        "x": x,
        "z": z,
        "g": g,
        "h": np.where(g == "c", "u", rng.choice(["u", "v"], n)),
        "w": rng.uniform(5, 30, n).round(1),
        "t": 1_700_000_000 + rng.integers(0, 3600, n),
        "twin": 2 * x,
        "firm": firm,
        "year": rng.integers(2001, 2006, n),
        "treated": firm % 2,
        "rate": firm / 4,
        "period": np.arange(n),
        "gappy": np.where(rng.random(n) < 0.15, np.nan, z),
        "label": [rng.choice(["p", "q", "q", None]) for _ in range(n)],
    }
    return pl.DataFrame(columns, nan_to_null=True)


def awkward(table):
    """With an unseen level, an empty cell, a broken dependency and a far value."""
    table[0, "g"] = table[0, "label"] = "new"
    table[1, "g"] = "c"
    table[1, "h"] = "v"
    table[2, "twin"] = 1.0
    table[3, "x"] = 40.0
    table[4, "firm"] = 99
    return table


def inputs(formula, path):
    """What `update` takes. The first of them is what `predict` takes."""
    if "~" in formula:
        return (path,)
    table = pl.read_csv(path)
    names = {"gappy": ["x", "gappy"], "aliased": ["x", "twin"]}.get(formula, ["x", "z"])
    x = table[names].to_numpy()
    if formula == "wide":
        x = np.cos(np.outer(x[:, 0], np.arange(1, 211) / 30) + x[:, 1:])
    y = table["y", "w"].to_numpy() if formula == "several" else table["y"].to_numpy()
    return sparse.csr_array(x) if formula == "sparse" else x, y


def answers(model, formula, folder):
    """What a loaded model must go on giving. What the release refused is left out."""
    new = inputs(formula, folder / "new.csv")[0]
    unweighted = pl.read_csv(new).drop("w") if "~" in formula else new
    questions = {
        "coef": lambda: model.coef,
        "se": lambda: model.se,
        "r2": lambda: model.r2,
        "sigma": lambda: model.sigma,
        "prediction": lambda: model.predict(new),
        "interval": lambda: model.predict(new, 0.9).drop("status"),
        "unweighted interval": lambda: model.predict(unweighted, 0.9).drop("status"),
        "mean interval": lambda: model.predict(new, 0.9, "mean").drop("status"),
    }
    if hasattr(model, "update"):
        questions["updated coef"] = lambda: model.update(*inputs(formula, folder / "more.csv")).coef
    found = {}
    for name, ask in questions.items():
        try:
            with warnings.catch_warnings(action="ignore", category=lineal.LinealWarning):
                found[name] = np.asarray(ask(), dtype=float).tolist()
        except lineal.LinealError:
            continue
    return found


def store(folder):
    synthetic(1, 80).write_csv(folder / "train.csv")
    synthetic(2, 40).write_csv(folder / "more.csv")
    awkward(synthetic(3, 12)).write_csv(folder / "new.csv")
    lines = []
    for name, (formula, options) in MODELS.items():
        if name in REFUSED:
            continue
        data = inputs(formula, folder / "train.csv")
        model = lineal.fit(*([formula, *data] if "~" in formula else data), **options)
        model.save(path := folder / f"{name}.json")
        found = answers(lineal.load(path), formula, folder)
        lines.append(json.dumps({"model": name, "formula": formula, "answers": found}) + "\n")
    (folder / "answers.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    store(Path(sys.argv[1]))
