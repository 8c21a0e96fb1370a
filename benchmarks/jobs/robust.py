"""Robust fits and robust errors. lineal's time includes standard errors."""

from functools import partial

from harness import Job, close, in_r, regression

from jobs import files


def contaminated(rng, n=200_000, p=20):
    x, y = regression(rng, n, p)
    return (
        x,
        y + 10 * y.std() * rng.standard_normal(n) * (rng.random(n) < 0.05),
        rng.integers(0, n // 100, n),
    )


def ours(answer, **options):
    def contender(x, y, groups):
        import lineal

        given = {name: groups if name == "cluster" else value for name, value in options.items()}
        return lambda: getattr(lineal.fit(x, y, **given), answer)

    return contender


def huber(x, y, _):
    """It estimates the scale in another way, so its answer is not compared."""
    from sklearn.linear_model import HuberRegressor

    return partial(HuberRegressor(epsilon=1.345, alpha=0, max_iter=1000).fit, x, y), lambda _: None


def r(package, call):
    return lambda x, y, _: in_r(
        f"suppressMessages(library({package})); set.seed(1)", call, "fit$coef", x=x, y=y
    )


def fixest(x, y, groups):
    return in_r(
        "library(fixest); d <- data.frame(y, x, g = as.integer(g))",
        'feols(xpd(y ~ ..("^X")), d, cluster = ~g, lean = TRUE, nthreads = 2)',
        "se(fit)",
        x=x,
        y=y,
        g=groups,
    )


def statsmodels(kind):
    def contender(x, y, groups):
        import statsmodels.api as sm

        more = {"groups": groups} if kind == "cluster" else {}
        return lambda: sm.OLS(y, sm.add_constant(x)).fit(cov_type=kind, cov_kwds=more).bse

    return contender


def define(rng):
    rlm = r("MASS", "rlm(cbind(1, x), y, acc = 1e-7, maxit = 100)")
    median = r("quantreg", 'rq.fit(cbind(1, x), y, method = "pfn")')
    mm = r("robustbase", "lmrob(y ~ x)")
    for name, contender, peer, theirs, target, tolerance in [
        ("Huber", ours("coef", loss="huber"), "scikit-learn", huber, 3, None),
        ("Huber as in MASS", ours("coef", loss="huber"), "rlm", rlm, 3, 1e-6),
        ("Median", ours("coef", quantile=0.5), "quantreg pfn", median, 3, 1e-6),
        ("MM", ours("coef", loss="mm"), "lmrob", mm, 10, 1e-5),
        ("HC3", ours("se", cov="HC3"), "statsmodels", statsmodels("HC3"), 10, 1e-9),
        (
            "Clustered errors",
            ours("se", cluster=True),
            "statsmodels",
            statsmodels("cluster"),
            10,
            1e-9,
        ),
        ("Clustered errors as in fixest", ours("se", cluster=True), "fixest", fixest, 2, 1e-9),
    ]:
        Job(
            f"{name}, 200,000 × 20",
            contaminated,
            {"lineal": contender, peer: theirs},
            {peer: target},
            close(tolerance),
        )
    Job(
        "Huber from a CSV of 20M rows",
        lambda _: [files.csv(20_000_000), "--loss", "huber"],
        {"lineal": files.ours},
        megabytes=600,
    )
