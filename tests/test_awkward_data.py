"""Degenerate tables through every feature: each call works or raises a `LinealError`."""

import contextlib
import warnings

import numpy as np
import pytest

import lineal

SEED_COUNT = 400
FORMULAS = [
    "y ~ x",
    "y ~ 1",
    "y ~ 0 + x + z",
    "y ~ x * g",
    "log(w) ~ x + z",
    "y + z ~ x",
    "y ~ x + z | g",
    "y ~ x | g + h",
    "y ~ 1 | g",
    "y ~ poly(x, 2) + g",
]
OPTIONS = [
    {},
    {"ridge": 1},
    {"lasso": 0.1},
    {"lasso": "cv", "folds": 3},
    {"ridge": "cv", "fold_group": "h"},
    {"lasso": "cv", "fold_time": "z"},
    {"bounds": (0.1, 1)},
    {"loss": "huber"},
    {"loss": "huber", "lasso": 0.1},
    {"loss": "mm"},
    {"quantile": 0.3},
    {"quantile": 0.5, "lasso": 0.1},
    {"cov": "HC3"},
    {"cov": "HAC"},
    {"cluster": ["g", "h"]},
    {"by": "h"},
    {"window": 4},
    {"window": "expanding"},
    {"test_size": 0.4},
    {"missing": "impute"},
]


def awkward(rng):
    n = rng.choice([1, 2, 3, 5, 12, 40, 40])
    data = {name: rng.normal(size=n) for name in "yxz"} | {"w": rng.uniform(1, 2, n)}
    data |= {"g": rng.choice(list("abc"), n), "h": rng.integers(0, 4, n)}
    x, y, name = data["x"], data["y"], rng.choice(list("yxz"))
    changes = [
        {},
        {name: 0 * x},
        {name: 0 * x + 0.1},
        {"z": 2 * x},
        {"y": 3 * x + 1},
        {"y": np.sign(y)},
        {"g": data["g"][[0] * n]},
        {name: x * 1e150},
        {name: y * 1e-150},
        {name: np.where(y > 0.5, np.nan, x)},
        {"h": np.arange(n)},
        {"w": data["w"] * (x > 0)},
    ]
    return data | changes[rng.integers(len(changes))]


def fit_drawn_job(seed):
    rng = np.random.default_rng(seed)
    data = awkward(rng)
    options = OPTIONS[seed % len(OPTIONS)] | ({"weights": "w"} if rng.random() < 0.3 else {})
    return data, lineal.fit(FORMULAS[rng.integers(len(FORMULAS))], data, **options)


@pytest.mark.parametrize("option_index", range(len(OPTIONS)), ids=map(str, OPTIONS))
def test_many_draws_of_each_option_are_fitted(option_index):
    seeds = range(option_index, SEED_COUNT, len(OPTIONS))
    fitted_count = 0
    for seed in seeds:
        with contextlib.suppress(lineal.LinealError):
            fit_drawn_job(seed)
            fitted_count += 1
    assert fitted_count >= len(seeds) / 5


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_nothing_else_is_raised(seed, tmp_path, request):
    if seed % 3 == 0:
        request.getfixturevalue("small_blocks")
    try:
        data, model = fit_drawn_job(seed)
    except lineal.LinealError:
        return
    warnings.simplefilter("ignore", lineal.LinealWarning)
    model.save(tmp_path / "m.json")
    assert (
        lineal.load(tmp_path / "m.json").to_dict() == model.to_dict()
        and str(model)
        and model.table().height + 1
    )
    one = model[0] if isinstance(model, lineal.Models) else model
    calls = {
        "predict": (data, 0.5),
        "score": (data,),
        "check": (),
        "diagnostics": (),
        "influence": (),
        "anova": (2,),
        "wald": ("x = 1",),
        "update": (data,),
        "effects": (),
    }
    for name, arguments in (
        calls | ({"report": (tmp_path / "r.html",)} if seed % 23 == 0 else {})
    ).items():
        with contextlib.suppress(lineal.LinealError):
            getattr(one, name, lambda *_: None)(*arguments)
