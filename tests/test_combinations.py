"""Options crossed at random. Each fit is checked against the definitions, written out here with
dense matrices. What is refused is listed apart, with its verdict."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import bisquare, check_loss, quantile_optimum, s_residuals, violation
from scipy.optimize import linprog
from scipy.stats import median_abs_deviation, norm

import lineal
from lineal.design.splits import held_out
from lineal.tables.base import Block

PENALTIES = [{"ridge": 7.0}, {"lasso": 0.1}, {"lasso": "cv"}, {"ridge": "cv"}, {"bounds": "0:"}]
ERRORS = [{}, {"cov": "HC0"}, {"cov": "HC1"}, {"cov": "HC2"}, {"cov": "HC3"}, {"cluster": "k"}]
AXES = [
    [
        *PENALTIES,
        *ERRORS,
        {},
        {"cluster": "k", "cov": "HC0"},
        {"cov": "HAC", "time": "t", "lags": 2},
    ],
    [{}, {}, {"loss": "huber"}, {"loss": "mm"}, {"quantile": 0.4}],
    [{}, {"weights": "w"}],
    [{}, {}, {"absorbed": True}],
    [{}, {}, {}, {"by": "h"}, {"by": "h"}, {"window": 177}, {"by": "h", "window": 88}],
    [{}, {}, {"test_size": 0.25}],
    [{}, {}, {}, {"several": True}],
]


@pytest.fixture
def frame(rng):
    n = 180
    x, z, g = rng.normal(5, 2, n), rng.uniform(1, 9, n), rng.choice(["a", "b", "c"], n)
    y, v = 20 + 2 * x - z + 3 * (g == "b") + rng.normal(size=(2, n))
    rows = np.arange(n)
    columns = {"y": y, "v": v, "x": x, "z": z, "g": g, "w": rng.uniform(0.5, 3, n)}
    return pl.DataFrame(columns | {"h": np.tile(["p", "q"], n // 2), "k": rows % 11, "t": rows})


def drawn(rng):
    options = {k: v for axis in AXES for k, v in axis[rng.integers(len(axis))].items()}
    if "cv" in options.values():
        options["folds"] = 3
    undefined = {"window", "test_size"} <= options.keys() or (
        "absorbed" in options and options.get("loss") == "mm"
    )
    return drawn(rng) if undefined else options


def fitted(interface, frame, options, cli):
    options = dict(options)
    responses = ["y", "v"] if options.pop("several", False) else ["y"]
    formula = f"{' + '.join(responses)} ~ x + z" + " | g" * options.pop("absorbed", False)
    if interface == "arrays" and "|" not in formula:
        columns = {k: frame[v].to_numpy() for k, v in options.items() if v in frame.columns}
        y = frame[responses].to_numpy() if len(responses) > 1 else frame["y"].to_numpy()
        return lineal.fit(frame["x", "z"].to_numpy(), y, **options | columns)
    frame.write_csv("t.csv")
    if interface != "command" or "window" in options:  # saved windows have no models
        data = {"pandas": pd.DataFrame(frame.to_dict()), "file": "t.csv"}.get(interface, frame)
        return lineal.fit(formula, data, **options)
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in options.items())
    assert cli("fit", formula, "t.csv", "-o", "m.json", *flags).status == 0
    return lineal.load("m.json")


class Reference:
    """One response on one set of rows, with the absorbed factor as dummies."""

    def __init__(self, frame, response, options, model):
        self.frame, self.options, self.model = frame, options, model
        self.y, self.n = frame[response].to_numpy(), len(frame)
        self.w = frame["w"].to_numpy() if "weights" in options else np.ones(self.n)
        self.root, self.coef = np.sqrt(self.w), model.coef
        self.columns = np.column_stack([np.ones(self.n), frame["x", "z"]])
        if "absorbed" in options:
            self.columns = np.column_stack([self.columns, frame["g"] == "b", frame["g"] == "c"])
            a, b, c = model.effects()["effect"]
            self.coef = np.r_[a, model.coef, b - a, c - a]
        self.residuals = self.y - self.columns @ self.coef
        self.q, self.loss = options.get("quantile"), options.get("loss", "squared")
        self.scale = np.median(np.abs(self.residuals * self.root)) / 0.6745
        self.scale = model.sigma if self.loss == "mm" else self.scale
        self.u = self.residuals * self.root / self.scale

    def psi(self, u):
        if self.loss == "mm":
            return bisquare(u, 4.685061)[1:]
        corner = 1.345 if self.loss == "huber" else np.inf
        return u.clip(-corner, corner), np.abs(u) <= corner

    def check_optimal(self):
        x, model = self.columns[:, 1:], self.model
        penalised = np.arange(x.shape[1]) < 2
        bounds = (np.where(penalised, 0, -np.inf), np.inf) if "bounds" in self.options else None
        if self.q:
            return self.check_subgradient(np.r_[False, penalised], bounds is not None)

        def influence(r):
            return self.psi(r * self.root / self.scale)[0] * self.scale / self.root

        arguments = model.lasso, model.ridge, self.w, penalised, bounds, True, influence
        assert violation(x, self.y, self.coef, *arguments) < 1e-8

    def check_subgradient(self, penalised, bounded):
        """Some scores of the rows on the plane, within their limits, must balance the others."""
        w, coef, q = self.w / self.w.sum(), self.coef, self.q
        spread = np.sqrt(np.cov(self.columns.T, aweights=w, ddof=0).diagonal().clip(0)) * penalised
        side = np.sign(self.residuals) * (np.abs(self.residuals) > 1e-7)
        rows = [(q - (s <= 0), q - (s < 0)) for s in side]
        friction, ridge = self.model.lasso * spread, self.model.ridge / self.n * spread**2 * coef
        held = [
            (
                -np.inf if bounded and p and not c else f * (1 if c > 0 else -1),
                f * (-1 if c < 0 else 1),
            )
            for f, c, p in zip(friction, coef, penalised, strict=True)
        ]
        eye = np.eye(len(coef))
        costs = np.r_[np.zeros(self.n + len(coef)), np.ones(2 * len(coef))]
        matrix = np.hstack([self.columns.T * w, -eye, eye, -eye])
        limits = [*rows, *held, *[(0, None)] * 2 * len(coef)]
        assert linprog(costs, A_eq=matrix, b_eq=ridge, bounds=limits).fun < 1e-7
        if not (self.model.ridge or bounded):
            loss = check_loss(self.residuals, q, w) + friction @ np.abs(coef)
            assert loss == pytest.approx(
                quantile_optimum(self.columns, self.y, q, w, friction), 1e-9
            )

    def gram(self, weights):
        return self.columns.T * weights @ self.columns

    def bandwidth(self):
        x = norm.ppf(self.q)
        return (1.5 * norm.ppf(0.975) ** 2 * norm.pdf(x) ** 2 / (2 * x * x + 1) / self.n) ** (1 / 3)

    def influences(self):
        """Each row's part in the error of the coefficients, and its weight in a leverage."""
        if self.q:
            h = self.bandwidth()
            off = np.abs(self.residuals) > 1e-8
            near = median_abs_deviation(self.residuals[off])
            near *= np.diff(norm.ppf([self.q - h, self.q + h]))
            scores = self.w * (self.q - (self.residuals < 0)) * off
            for level in "abc" if "absorbed" in self.options else "":
                rows = (self.frame["g"] == level).to_numpy()
                scores[rows & ~off] = -scores[rows].sum() / max((rows & ~off).sum(), 1)
            hessian = self.gram(self.w * (np.abs(self.residuals) < near) / (2 * near))
            return self.columns * scores[:, None] @ np.linalg.inv(hessian), self.w
        psi, slope = self.psi(self.u)
        vectors = self.columns * (psi * self.root)[:, None]
        if self.loss == "mm":
            first, scale = s_residuals(
                self.columns * self.root[:, None], self.y * self.root, self.coef
            )
            if not np.isclose(scale, self.scale, 1e-5):
                assert self.scale < scale  # the search has found a better one than this descent
                return None, None
            rho, first_psi, _ = bisquare(first, 1.54764)
            tilt = (
                (slope * self.u * self.root) @ self.columns / (6 / 1.54764**2 * first_psi @ first)
            )
            vectors -= np.outer(rho - 0.5, tilt)
        weights = self.w * np.divide(psi, self.u, out=np.ones(self.n), where=self.u != 0)
        return self.scale * vectors @ np.linalg.inv(self.gram(self.w * slope)), weights

    def vcov(self):
        n, k = self.columns.shape
        options, kind = self.options, self.options.get("cov")
        if not kind and "cluster" not in options and self.loss != "mm":
            return self.model_based()
        parts, weights = self.influences()
        if parts is None:
            return None
        if "cluster" in options:
            sums = (self.frame["k"].to_numpy() == np.unique(self.frame["k"])[:, None]) @ parts
            factor = len(sums) / (len(sums) - 1) * (1 if kind else (n - 1) / (n - k))
            return sums.T @ sums * factor
        if kind == "HAC":
            apart = np.abs(np.subtract.outer(*[self.frame["t"].to_numpy()] * 2))
            times = np.unique(self.frame["t"])
            step = np.diff(times).min()
            if len(times) <= 0.5 * (np.ptp(times) / step + 1):
                apart, step = np.abs(np.subtract.outer(np.arange(n), np.arange(n))), 1
            return parts.T @ np.maximum(1 - apart / step / 3, 0) @ parts
        hat = weights * (self.columns @ np.linalg.inv(self.gram(weights)) * self.columns).sum(1)
        factors = {"HC1": n / (n - k), "HC2": 1 / (1 - hat), "HC3": (1 - hat) ** -2}.get(kind, 1)
        return parts.T * factors @ parts

    def model_based(self):
        n, k = self.columns.shape
        if not self.q:
            psi, slope = self.psi(self.u)
            share = slope.mean()
            correction = (1 + k * (1 - share) / ((n - 1) * share)) / share
            return (
                (self.scale * correction) ** 2
                * (psi @ psi)
                / (n - k)
                * np.linalg.inv(self.gram(self.w))
            )
        if "absorbed" in self.options:
            parts = self.influences()[0]
            return parts.T @ parts
        h = self.bandwidth()
        low, high = (
            quantile_optimum(self.columns, self.y, self.q + d, self.w, coef=True) for d in (-h, h)
        )
        gaps = self.columns @ (high - low)
        bread = np.linalg.inv(self.gram(np.where(gaps > 1e-9, 2 * h * self.w / gaps.clip(1e-9), 0)))
        return self.q * (1 - self.q) * bread @ self.gram(self.w**2) @ bread

    def check(self):
        model = self.model
        assert model.n == self.n and model.converged
        self.check_optimal()
        if "cv" in self.options.values():
            curve = model.tuning().rows()
            assert (model.lasso, model.ridge) == min(curve, key=lambda row: row[2])[:2]
        if self.options.keys() & {"ridge", "lasso", "bounds"}:
            assert np.isnan(model.vcov).all()
        elif (want := self.vcov()) is not None:
            sizes = np.sqrt(want.diagonal()[1:3])
            # MM's scale is found to 1e-6, and its own errors differ from HC0 at the order of 1/n.
            tolerance = (
                1e-7
                if self.loss != "mm"
                else 1e-4
                if self.options.keys() & {"cov", "cluster"}
                else 0.01
            )
            assert_allclose(model.se[-2:], sizes, tolerance)
            assert (
                np.abs((model.vcov[-2:, -2:] - want[1:3, 1:3]) / np.outer(*[sizes] * 2)).max()
                < 2 * tolerance
            )


def parts_of(result, frame, options):
    """Each fit's place in the result's arrays, its model and its rows."""
    groups = frame.partition_by("h") if "by" in options else [frame]
    for number, rows in enumerate(groups):
        if "window" in options:
            end = rows["t"][-1] + (result.keys.min() > 0) * 2  # a file's rows count from 2
            yield list(result.keys).index(end), result[int(end)], rows[-options["window"] :]
            continue
        if "test_size" in options:
            rows = rows.filter(held_out(0.25, 0, False)(Block({}, {}, len(rows))))
        yield (number, result["pq"[number]], rows) if "by" in options else (..., result, rows)


@pytest.mark.parametrize("seed", range(200))
def test_a_combination_agrees_with_its_definition(frame, cli, seed):
    rng = np.random.default_rng(seed)
    options = drawn(rng)
    result = fitted(
        rng.choice(["arrays", "pandas", "polars", "file", "command"]), frame, options, cli
    )
    for place, part, rows in parts_of(result, frame, options):
        for name in ("coef", "se", "p", "r2", "sigma", "df_resid"):
            assert_allclose(np.asarray(getattr(result, name))[place], getattr(part, name), 1e-8)
        for response, model in zip("yv", part if "several" in options else [part], strict=False):
            Reference(rows, response, options, model).check()
    arrays = "x1" in result.terms
    new = frame["x", "z"].to_numpy() if arrays else frame
    groups = {"by": frame["h"].to_numpy()} if arrays and "by" in options else {}
    result.save("again.json")
    for copy in (lineal.load("again.json"), pickle.loads(pickle.dumps(result))):
        assert copy.to_dict() == result.to_dict() and str(copy) == str(result)
        if "window" not in options:
            assert copy.predict(new, 0.8, **groups).equals(result.predict(new, 0.8, **groups))


UNDEFINED = [
    ("y ~ x", {"loss": "huber", "quantile": 0.5}),
    *(("y ~ x", penalty | errors) for penalty in PENALTIES[::2] for errors in ERRORS[4:]),
    *(("y ~ x", {"cluster": "k", "cov": kind}) for kind in ("HC2", "HC3", "HAC")),
    ("y ~ x | g", {"loss": "mm"}),
    ("y ~ x + C(t)", {"ridge": 1.0, "loss": "mm"}),
    ("y ~ x | g", {"cov": "HAC"}),
    ("y ~ x", {"lasso": "cv", "fold_group": "k", "fold_time": "t"}),
    ("y ~ x", {"window": 50, "test_size": 0.2}),
    ("y ~ x", {"window": 50, "missing": "impute"}),
    ("y ~ scale(x)", {"window": 50}),
]


@pytest.mark.parametrize(("formula", "options"), UNDEFINED, ids=str)
def test_what_is_undefined_is_refused_as_such(frame, formula, options):
    with pytest.raises(lineal.LinealError, match="statistically undefined") as refusal:
        lineal.fit(formula, frame, **options)
    assert list(options)[-1] in str(refusal.value)


@pytest.mark.parametrize(
    "options", [{"lags": 2}, {"rule": "1se"}, {"folds": 5}, {"huber_k": 2}, {"penalty_factor": 2}]
)
def test_no_option_is_silently_ignored(table, options):
    with pytest.raises(lineal.LinealError, match=f"{next(iter(options))} has no effect"):
        lineal.fit("y ~ x", table, **options)
