"""Every argument of every public function either has its effect or raises."""

import inspect

import numpy as np
import polars as pl
import pytest

import lineal
import lineal.sklearn
from lineal import LinealError

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, (80, 2))
Y = X.sum(1) + RNG.normal(size=80)
DATA = pl.DataFrame(
    {"y": Y, "x": X[:, 0], "z": X[:, 1], "g": list("abcd") * 20, "h": sorted("uv" * 40)}
)
MODEL = lineal.fit("y ~ x + g", DATA)
INSTRUMENTED = lineal.fit("y ~ g | x ~ z", DATA)
# A value for each required parameter, so that the unknown keyword is the only fault of a call.
ARGUMENTS = {
    "formula": "y ~ x",
    "models": [MODEL],
    "data": DATA,
    "path": "output.json",
    "hypothesis": "x = 1",
    "combination": "x",
    "factors": "g",
    "column": "x",
    "other": MODEL,
    "get": lambda model: model.n,
    "X": X,
    "y": Y,
}
OWNERS = {
    "lineal": lineal,
    "Model": MODEL,
    "Models": lineal.fit("y + z ~ x + g", DATA),
    "Fits": lineal.fit("y ~ x + g", DATA, by="h"),
    "Path": lineal.path("y ~ x", DATA),
    "Table": lineal.table([MODEL]),
} | {name: getattr(lineal.sklearn, name)().fit(X, Y) for name in lineal.sklearn.__all__}


def list_public_functions():
    for owner_name, owner in OWNERS.items():
        for name in lineal.__all__ if owner is lineal else dir(type(owner)):
            member = getattr(owner if owner is lineal else type(owner), name, None)
            is_own = inspect.isfunction(member) and member.__module__.startswith("lineal")
            if is_own and not name.startswith("_"):
                yield pytest.param(getattr(owner, name), id=f"{owner_name}.{name}")


@pytest.mark.parametrize("function", list(list_public_functions()))
def test_unknown_keyword_is_named(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    arguments = {name: ARGUMENTS[name] for name in required}
    if function.__name__ == "report":
        arguments["path"] = "output.html"
    with pytest.raises((ValueError, TypeError), match="no_such_option"):
        function(**arguments, no_such_option=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL.residuals(where="x > 2"), "where has no effect without data"),
        (lambda: MODEL.check(y=Y), "y has no effect without data"),
        (lambda: MODEL.means("g", sheet=2), "sheet has no effect without data"),
        (lambda: MODEL.slopes("x", DATA[:40]), "not the rows"),
        (lambda: INSTRUMENTED.diagnostics(DATA[:40]), "not the rows"),
        (lambda: INSTRUMENTED.diagnostics(no_such_option=1), "no_such_option"),
        (lambda: MODEL.influence(DATA, cluster="h"), "fitted without it"),
        (lambda: MODEL.update(DATA, by="h"), "fitted without it"),
        (lambda: MODEL.predict(DATA, kind="mean"), "kind has no effect without interval"),
        (lambda: OWNERS["Fits"].plot(data=DATA), "data has no effect without kind"),
        (lambda: lineal.fit("y ~ x", DATA, standardize=False), "standardize has no effect"),
        (lambda: lineal.path("y ~ x", DATA, time="z"), "time has no effect"),
        (lambda: lineal.compare(["y ~ x"], DATA, time="z"), "time has no effect"),
        (lambda: lineal.compare(["y ~ x"], DATA, Y), "leave out y"),
        (lambda: lineal.compare(["y ~ x"], DATA, labels=["a", "b"]), "a label for each"),
    ],
)
def test_argument_without_effect_is_refused(call, message):
    with pytest.raises(LinealError, match=message):
        call()
