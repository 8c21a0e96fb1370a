"""Instruments, and inference with few clusters."""

from functools import partial

import numpy as np
from harness import Job, close, in_r, regression

from jobs.groups import frame

CONTROLS = "x0 + x1 + x2 + x3"


def instrumented(rng, levels, instruments, n=2_000_000):
    factors = {name: rng.integers(0, count, n) for name, count in zip("fg", levels, strict=True)}
    data = frame(rng, n, 4, **factors)[0].to_pandas()
    z = {f"z{j}": rng.standard_normal(n) for j in range(instruments)}
    hidden = rng.standard_normal(n)
    d = sum(z.values()) + data["x0"] / 2 + hidden
    formula = f"y ~ {CONTROLS} | f + g | d ~ {' + '.join(z)}"
    return formula, data.assign(**z, d=d, y=data["y"] + d + hidden)


def two_stages(formula, data):
    import lineal

    return partial(lineal.fit, formula, data, cluster="f"), lambda model: np.sort(model.se)


def fereg(formula, data):
    import fereg

    settings = {"vcov": {"CRV1": "f"}, "copy_data": False, "store_data": False, "lean": True}
    return partial(fereg.feols, formula, data, **settings), lambda fit: np.sort(np.array(fit.se()))


def fixest(formula, data):
    columns = ", ".join(f"{c} = as.integer({c})" if c in "fg" else c for c in data)
    return in_r(
        f"library(fixest); data <- data.frame({columns})",
        f"feols({formula}, data, cluster = ~f, lean = TRUE, nthreads = 2, notes = FALSE)",
        "sort(se(fit))",
        **{name: data[name].to_numpy() for name in data},
    )


def clustered(rng, n, count, p=5):
    x, y = regression(rng, n, p, nonzero=p - 1)
    groups = rng.integers(0, count, n)
    return x, y + rng.standard_normal(count)[groups], groups


def cr2(x, y, groups):
    import lineal

    return lambda: lineal.fit(x, y, cluster=groups, cov="CR2").p


def club_sandwich(x, y, groups):
    timed = 'coef_test(lm(y ~ x), "CR2", cluster = groups)'
    return in_r("library(clubSandwich)", timed, "fit$p_Satt", x=x, y=y, groups=groups)


def wild(x, y, groups):
    import lineal

    return lambda: [lineal.fit(x, y, cluster=groups).wild(f"x{x.shape[1]} = 0")["p"]]


def wildboottest(x, y, groups):
    """Its own class, which spares it a model of statsmodels. It finds no interval."""
    from wildboottest.wildboottest import WildboottestCL

    def test():
        columns = np.column_stack([np.ones(len(y)), x])
        boot = WildboottestCL(columns, y, groups, np.eye(columns.shape[1])[-1], B=9999, seed=0)
        boot.get_scores(bootstrap_type="11", impose_null=True)
        boot.get_weights(weights_type="rademacher")
        for step in ("numer", "denom", "tboot", "vcov", "tstat"):
            getattr(boot, f"get_{step}")()
        boot.get_pvalue(pval_type="two-tailed")
        return [boot.pvalue]

    return test


def define(rng):
    for levels, instruments in ((200_000, 3000), 1), ((200_000, 3000), 2), ((20_000, 50), 3):
        Job(
            f"Instruments ({instruments}), 2M × 5, {levels[0]:,} and {levels[1]:,} levels",
            partial(instrumented, levels=levels, instruments=instruments),
            {"lineal": two_stages, "fereg": fereg, "fixest": fixest},
            {"fereg": 2, "fixest": 2},
            close(1e-5),
        )
    Job(
        "CR2, 50,000 × 5 in 50 clusters",
        partial(clustered, n=50_000, count=50),
        {"lineal": cr2, "clubSandwich": club_sandwich},
        {"clubSandwich": 10},
    )
    for n, count in (50_000, 50), (1000, 20), (200_000, 500):
        Job(
            f"9,999 wild draws, {n:,} × 5 in {count} clusters",
            partial(clustered, n=n, count=count),
            {"lineal": wild, "wildboottest": wildboottest},
            {"wildboottest": 2},
            lambda ours, theirs: abs(ours - theirs).max() < 0.03,  # four standard errors
        )
