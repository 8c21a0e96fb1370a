"""Absorbed factors, fits by group and rolling windows, from polars frames."""

from functools import partial

import numpy as np
from harness import Job, close, in_r, regression


def frame(rng, n, p, **factors):
    import polars as pl

    x, y = regression(rng, n, p)
    for codes in factors.values():
        effects = rng.standard_normal(codes.max() + 1)[codes]
        x[:, 0], y = x[:, 0] + effects, y + effects
    names = [f"x{j}" for j in range(p)]
    return pl.DataFrame({"y": y, **dict(zip(names, x.T.copy(), strict=True)), **factors}), names


def panel(rng, kind, text, n=2_000_000, p=5):
    """A pandas frame, with levels drawn at random or poorly connected."""
    if kind == "chain":
        factors = {"f": np.arange(n) // 10, "g": np.arange(n) // 250 + (rng.random(n) < 0.05)}
    else:
        factors = {
            name: rng.integers(0, count, n) for name, count in zip("fgh", kind, strict=False)
        }
    data, names = frame(rng, n, p, **factors)
    return data.to_pandas(), names, list(factors), text


def keyed(data, names, factors, text):
    """The formula, and the frame with its keys as text if they are to be."""
    keys = {name: "id" + data[name].astype("str") for name in factors if text}
    return f"y ~ {' + '.join(names)} | {' + '.join(factors)}", data.assign(**keys)


def clustered(*panel):
    import lineal

    return partial(lineal.fit, *keyed(*panel), cluster="f"), lambda model: model.se


def fereg(*panel):
    import fereg

    settings = {"vcov": {"CRV1": "f"}, "copy_data": False, "store_data": False, "lean": True}
    return partial(fereg.feols, *keyed(*panel), **settings), lambda fit: np.array(fit.se())


def fixest(data, names, factors, text):
    columns = ", ".join(
        f'{c} = paste0("id", as.integer({c}))' if text else f"{c} = as.integer({c})"
        for c in factors
    )
    return in_r(
        f"library(fixest); d <- data.frame(y, {', '.join(names)}, {columns})",
        f"feols({keyed(data, names, factors, False)[0]}, d, cluster = ~f, lean = TRUE, "
        "nthreads = 2, notes = FALSE)",
        "se(fit)",
        **{name: data[name].to_numpy() for name in data},
    )


def grouped(rng, shuffled):
    groups = np.arange(5_000_000) // 50
    return frame(rng, len(groups), 5, g=rng.permutation(groups) if shuffled else groups)


def many(**options):
    def contender(data, names):
        import lineal

        return partial(
            lineal.fit, f"y ~ {' + '.join(names)}", data, **options
        ), lambda fits: fits.coef[-999:, 1:]

    return contender


def ds_groups(data, names):
    import polars_ds as pds

    fit = pds.lin_reg(*names, target="y", add_bias=True).alias("b")
    return lambda: data.group_by("g").agg(fit), lambda out: np.array(
        out.sort("g")["b"][-999:].to_list()
    ).reshape(999, -1)[:, :-1]


def ols_groups(data, names):
    import polars as pl
    import polars_ols  # noqa: F401

    fit = pl.col("y").least_squares.ols(*names, add_intercept=True, mode="coefficients").alias("b")
    return lambda: data.group_by("g").agg(
        fit
    ), lambda out: out.sort("g")["b"].struct.unnest()[names][-999:].to_numpy()


def ds_rolling(data, names):
    import polars_ds as pds

    fit = pds.rolling_lin_reg(*names, target="y", window_size=250, add_bias=True).alias("b")
    return lambda: data.select(fit), lambda out: np.array(
        out["b"].struct.field("coeffs")[-999:].to_list()
    )[:, :-1]


def ols_rolling(data, names):
    import polars as pl
    import polars_ols  # noqa: F401

    fit = (
        pl.col("y")
        .least_squares.rolling_ols(*names, window_size=250, add_intercept=True, mode="coefficients")
        .alias("b")
    )
    return lambda: data.select(fit), lambda out: out["b"].struct.unnest()[names][-999:].to_numpy()


def define(rng):
    for name, kind in [
        ("200,000 levels", [200_000]),
        ("200,000 and 3,000 levels", [200_000, 3000]),
        ("100,000, 1,400 and 100 levels", [100_000, 1400, 100]),
        ("two poorly connected factors", "chain"),
    ]:
        for text in (False, True)[: 1 if kind == "chain" else 2]:
            Job(
                f"Absorbed and clustered, 2M × 5, {name}" + ", text keys" * text,
                partial(panel, kind=kind, text=text),
                {"lineal": clustered, "fereg": fereg, "fixest": fixest},
                {"fereg": 2, "fixest": 2},
                close(1e-5),
            )
    Job(
        "Absorbed and clustered, 5M × 10, 100,000 and 50 levels",
        partial(panel, kind=[100_000, 50], text=False, n=5_000_000, p=10),
        {"lineal": clustered, "fereg": fereg},
        {"fereg": 2},
        close(1e-5),
    )
    targets = {"polars-ds": 2, "polars-ols": 2}
    for order in ("sorted", "shuffled"):
        contenders = {"lineal": many(by="g"), "polars-ds": ds_groups, "polars-ols": ols_groups}
        Job(
            f"100,000 groups of 50 × 5, {order}",
            partial(grouped, shuffled=order == "shuffled"),
            contenders,
            targets,
        )
    contenders = {"lineal": many(window=250), "polars-ds": ds_rolling, "polars-ols": ols_rolling}
    Job("Rolling windows of 250, 1M × 5", partial(frame, n=1_000_000, p=5), contenders, targets)
    contenders = {
        "lineal": many(window=500_000),
        "lineal, windows of 250": lambda *data: (many(window=250)(*data)[0], lambda _: None),
    }
    Job(
        "Rolling windows of 500,000, 1M × 5",
        partial(frame, n=1_000_000, p=5),
        contenders,
        {"lineal, windows of 250": 0.5},
    )
