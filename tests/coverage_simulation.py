"""How often each default 95% interval holds the truth, by seeded simulation.

`python tests/coverage_simulation.py` prints the table of docs/inference.md.
"""

from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.stats import norm

import lineal


def holds(bounds, truth):
    return np.mean((bounds[..., 0] <= truth) & (truth <= bounds[..., 1]))


def slope(x, y, truth=1.0, **options):
    return holds(lineal.fit(x, y, **options).confint()[1], truth)


def classical(rng, n):
    x = rng.normal(size=n)
    return slope(x, x + rng.normal(size=n))


def weighted(rng, n):
    x, w = rng.normal(size=n), rng.uniform(1, 50, n)
    return slope(x, x + rng.normal(size=n) / np.sqrt(w), weights=w)


def unequal_variance(**options):
    def simulate(rng, n):
        x = rng.normal(size=n)
        return slope(x, x + rng.normal(size=n) * np.exp(x / 2), **options)

    return simulate


def heavy_tails(**options):
    def simulate(rng, n):
        x = rng.normal(size=n)
        return slope(x, x + rng.standard_t(3, n), **options)

    return simulate


def quantile(q):
    def simulate(rng, n):
        x = rng.uniform(0, 2, n)
        return slope(x, x + rng.normal(size=n) * (1 + x / 2), 1 + norm.ppf(q) / 2, quantile=q)

    return simulate


def series(correlation):
    def simulate(rng, n):
        x, noise = lfilter([1], [1, -correlation], rng.normal(size=(2, n)))
        return slope(x, x + noise, cov="HAC")

    return simulate


def clusters(rng, count, **options):
    x, noise = rng.normal(size=(2, count, 1)) + rng.normal(size=(2, count, 20))
    firm = np.repeat(np.arange(count), 20)
    return slope(x.ravel(), (x + noise).ravel(), cluster=firm, **options)


def two_ways(rng, count):
    shapes = [(2, count, 1), (2, 1, count), (2, count, count)]
    x, noise = sum(rng.normal(size=shape) for shape in shapes)
    return slope(x.ravel(), (x + noise).ravel(), cluster=np.divmod(np.arange(count**2), count))


def panel(periods, absorbed="firm + year", **options):
    def simulate(rng, firms):
        x, noise = lfilter([1], [1, -0.5], rng.normal(size=(2, firms, periods)))
        firm, year = np.divmod(np.arange(firms * periods), periods)
        data = {"x": x.ravel(), "y": (x + noise).ravel() + firm % 7, "firm": firm, "year": year}
        return holds(lineal.fit(f"y ~ x | {absorbed}", data, **options).confint()[0], 1.0)

    return simulate


def prediction(formula="y ~ x", kind="prediction", **options):
    def simulate(rng, n):
        x, g = rng.normal(size=n + 20), np.arange(n + 20) % 10
        mean = x + g * ("| g" in formula or "by" in options)
        y = mean + rng.normal(size=n + 20)
        if "log" in formula:
            y, mean = np.exp(y), np.exp(mean + 0.5)
        model = lineal.fit(formula, {"x": x[:n], "g": g[:n], "y": y[:n]}, **options)
        bounds = model.predict({"x": x[n:], "g": g[n:]}, 0.95, kind)["lower", "upper"].to_numpy()
        return holds(bounds, (mean if kind == "mean" else y)[n:])

    return simulate


def instrumented(strength, interval):
    def simulate(rng, n):
        z, u, v = rng.normal(size=(3, n))
        d = strength * z + u + v / 3
        model = lineal.fit("y ~ 1 | d ~ z", {"y": d + u, "d": d, "z": z}, cov="HC1")
        return holds(np.array(interval(model)), 1.0) * len(interval(model))

    return simulate


def wild(rng, count):
    x, noise = rng.normal(size=(2, count, 1)) + rng.normal(size=(2, count, 20))
    model = lineal.fit(x.ravel(), (x + noise).ravel(), cluster=np.repeat(np.arange(count), 20))
    return model.wild("x1 = 1", draws=399)["p"] > 0.05


def common_shocks(rng, periods):
    shocks = lfilter([1], [1, -0.5], rng.normal(size=(2, periods)))
    x, noise = (shocks[..., None] + rng.normal(size=(2, periods, 5))).reshape(2, -1)
    return slope(x, x + noise, cov="DK", time=np.repeat(np.arange(periods), 5))


ALONG_TIME = {"cov": "HAC", "unit": "firm", "time": "year"}
# Where the assumptions hold: the simulation and its size.
PROMISED = {
    "classical, 20 rows": (classical, 20),
    "weighted, 20 rows": (weighted, 20),
    **{f"HC{k}, 1,000 rows": (unequal_variance(cov=f"HC{k}"), 1000) for k in range(4)},
    "HAC, 1,000 rows, autocorrelation 0.5": (series(0.5), 1000),
    "HAC, 10 absorbed units of 200 periods": (panel(200, "firm", **ALONG_TIME), 10),
    "50 clusters": (clusters, 50),
    "CR2, 6 clusters": (partial(clusters, cov="CR2"), 6),
    "the wild bootstrap, 10 clusters": (wild, 10),
    "DK, 1,000 periods, autocorrelation 0.5": (common_shocks, 1000),
    "a strong instrument, 1,000 rows": (instrumented(0.5, lambda m: m.confint()[1:]), 1000),
    "Anderson-Rubin, a weak instrument": (instrumented(0.03, lineal.Model.anderson_rubin), 1000),
    "50 × 50 clusters": (two_ways, 50),
    "500 absorbed clusters of 2 periods": (panel(2, cluster="firm"), 500),
    "Huber, 1,000 rows": (heavy_tails(loss="huber"), 1000),
    "MM, 1,000 rows": (unequal_variance(loss="mm"), 1000),
    "Huber, HC3, 1,000 rows": (unequal_variance(loss="huber", cov="HC3"), 1000),
    "Huber, 50 clusters": (partial(clusters, loss="huber"), 50),
    "MM, 50 clusters": (partial(clusters, loss="mm"), 50),
    "median, HC1, 1,000 rows": (unequal_variance(quantile=0.5, cov="HC1"), 1000),
    "median, 50 clusters": (partial(clusters, quantile=0.5), 50),
    "Huber, 100 absorbed clusters of 10 periods": (
        panel(10, "firm", loss="huber", cluster="firm"),
        100,
    ),
    "median, 100 absorbed units of 5 periods": (panel(5, "firm", quantile=0.5), 100),
    "median, 1,000 rows": (quantile(0.5), 1000),
    "quantile 0.9, 1,000 rows": (quantile(0.9), 1000),
    "quantile 0.99, 1,000 rows": (quantile(0.99), 1000),
    "a new row, 20 rows": (prediction(), 20),
    "the mean, 20 rows": (prediction(kind="mean"), 20),
    "a new row, absorbed": (prediction("y ~ x | g"), 40),
    "a new row, by group": (prediction(by="g"), 80),
    "a new row, logged": (prediction("log(y) ~ x"), 40),
    "the mean, logged": (prediction("log(y) ~ x", "mean"), 1000),
    "the mean, HC3": (prediction(kind="mean", cov="HC3"), 1000),
    "a new row, ridge": (prediction(ridge=1), 100),
    "a new row, Huber": (prediction(loss="huber", folds=3), 100),
    "a new row, quantile 0.8": (prediction(quantile=0.8, folds=3), 100),
}
SMALLER = {
    "HC1, 30 rows": (unequal_variance(cov="HC1"), 30),
    "HC3, 30 rows": (unequal_variance(cov="HC3"), 30),
    "HAC, 100 rows, autocorrelation 0.5": (series(0.5), 100),
    "HAC, 1,000 rows, autocorrelation 0.8": (series(0.8), 1000),
    "HAC, 25 units and 60 periods, both absorbed": (panel(60, **ALONG_TIME), 25),
    "HAC, 200 units and 5 periods, both absorbed": (panel(5, **ALONG_TIME), 200),
    "DK, 20 periods, autocorrelation 0.5": (common_shocks, 20),
    "a weak instrument, 1,000 rows": (instrumented(0.03, lambda m: m.confint()[1:]), 1000),
    "5 clusters": (clusters, 5),
    "20 clusters": (clusters, 20),
    "Huber, 30 rows": (heavy_tails(loss="huber"), 30),
    "MM, 30 rows": (unequal_variance(loss="mm"), 30),
    "median, 30 rows": (quantile(0.5), 30),
    "quantile 0.95, 60 rows": (quantile(0.95), 60),
}


def coverage(simulate, size, repeats):
    rng = np.random.default_rng(0)
    return np.mean([simulate(rng, size) for _ in range(repeats)])


if __name__ == "__main__":
    for name, case in (PROMISED | SMALLER).items():
        print(f"| {name} | {coverage(*case, 2000):.1%} |", flush=True)
