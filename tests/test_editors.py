"""What an editor can tell a user: types, misspelt names, and docstrings that run."""

import doctest
import importlib
import inspect
import json
import re
import shutil
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest

import lineal
from lineal.model.keywords import Fitting
from lineal.options import SPECS

PROGRAM = """\
from typing import Any, assert_type

import numpy as np
import polars as pl
from numpy.typing import NDArray

import lineal

model = lineal.fit("y ~ x", "t.csv", ridge="cv", weights=np.ones(3), bounds=(0, None), na=-9)
fits = lineal.fit("y ~ x", "t.csv", by=["a", "b"], cov="HC1", penalty_factor={"x": 0})
assert_type(model, lineal.Model)
assert_type(fits, lineal.Fits)
assert_type(lineal.fit(np.eye(3), np.ones(3), window=2), lineal.Fits)
assert_type(fits["north"], lineal.Model)
assert_type(fits.vcov, NDArray[Any])
assert_type(lineal.load("m.json").df_resid, float)
assert_type(model.predict("new.csv", sheet=2), NDArray[Any])
assert_type(model.predict("new.csv", 0.95), pl.DataFrame)
assert_type(model.predict("new.csv", columns="id,prediction"), pl.DataFrame)
assert_type(model.predict("new.csv", interval=0.9, output="p.csv"), list[str])
assert_type(lineal.merge([model, model.update("more.csv")]), lineal.Model)
lineal.fit("y ~ x", "t.csv", rigde=1)  # wrong
lineal.fit("y ~ x", "t.csv", folds="ten")  # wrong
print(model.coeff)  # wrong
print(fits.coeff)  # wrong
print(lineal.fitt)  # wrong
model.predict("new.csv", intervall=0.9)  # wrong
lineal.compare([model], "t.csv", fold=3)  # wrong
lineal.path("y ~ x", "t.csv", laso=[1.0])  # wrong
"""
MODULES = ["api", "sklearn.automatic", "sklearn.fixed", "sklearn.tuned"] + [
    f"model.{name}" for name in ("base", "model", "collection", "several", "many", "path")
]


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_type_checker_rejects_just_the_mistakes(tmp_path, checker):
    pytest.importorskip(checker)
    (tmp_path / "use.py").write_text(PROGRAM)
    flags = ["--outputjson", "--pythonpath", sys.executable] if checker == "pyright" else []
    command = [sys.executable, "-m", checker, *flags, "use.py"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    if checker == "pyright":
        errors = json.loads(out[out.index("{") :])["generalDiagnostics"]
        lines = {each["range"]["start"]["line"] + 1 for each in errors}
    else:
        lines = set(map(int, re.findall(r"^use.py:(\d+): error", out, re.MULTILINE)))
    assert lines == {k for k, line in enumerate(PROGRAM.splitlines(), 1) if "# wrong" in line}, out


def test_the_typed_keywords_are_the_options():
    assert {*Fitting.__annotations__, "by", "window"} == set(SPECS)


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_in_docstrings_hold(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(files("lineal") / "data" / "homes.csv", ".")
    model, fits = (
        lineal.fit("price ~ area + age", "homes.csv", by=by) for by in (None, "district")
    )
    names = {"lineal": lineal, "np": np, "model": model, "fits": fits}
    outcome = doctest.testmod(importlib.import_module(f"lineal.{name}"), extraglobs=names)
    assert outcome.attempted and not outcome.failed


def test_public_functions_give_their_parameters_and_an_example():
    functions = {name: getattr(lineal, name) for name in lineal.__all__ if name.islower()}
    functions |= dict(inspect.getmembers(lineal.Model, inspect.isfunction))
    shared = inspect.getdoc(lineal.Model)  # which explains data, y and reading once for all
    for name, function in functions.items():
        if not name.startswith("_") and name != "records":
            text = inspect.getdoc(
                function if name in lineal.__all__ else getattr(lineal.Model, name)
            )
            assert ">>>" in text, name
            for parameter in inspect.signature(function).parameters.keys() - {"self"}:
                assert re.search(rf"\b{parameter}\b", text) or f"`{parameter}`" in shared, name
