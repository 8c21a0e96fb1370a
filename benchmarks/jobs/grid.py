"""Least squares through every interface, and the other features, on shapes drawn from the seed.

Each cell shows its fastest peer, with a target of 2×, or a floor, with a target of 1/1.3.
For parsing that is 0.85×.
"""

import json
import pickle
import sys
import tempfile
from functools import partial
from importlib import import_module

import numpy as np
from harness import Job, close, in_r, process, regression, script, stored

FLOOR = 0.77


def lineal():
    return import_module("lineal")


def linear_model(package="sklearn"):
    return import_module(f"{package}.linear_model" if package != "lineal" else "lineal.sklearn")


def table(x, y, library="polars"):
    columns = {f"x{j}": column for j, column in enumerate(x.T.copy())} | {"y": y}
    return (
        import_module("pyarrow").table(columns)
        if library == "pyarrow"
        else import_module(library).DataFrame(columns)
    )


def ols(x, y):
    api = import_module("statsmodels.api")
    return api.OLS(y, api.add_constant(x, has_constant="add"))


def cell(name, data, ours, tolerance=1e-6, target=2, **peers):
    peers = {
        name.replace("_", "-").replace("floor-", "floor: "): peer for name, peer in peers.items()
    }
    floors = {"floor: parsing": 0.85}
    targets = {n: floors.get(n, FLOOR) if n.startswith("floor") else target for n in peers}
    Job(f"Grid: {name}", data, {"lineal": ours, **peers}, targets, close(tolerance), fastest=True)


def estimator(package, name="LinearRegression", answer="coef_", **settings):
    def contender(x, y):
        made = getattr(linear_model(package), name)
        return lambda: getattr(made(**settings).fit(x, y), answer)

    return contender


def ours(**options):
    def contender(x, y):
        module = lineal()
        return lambda: module.fit(x, y, **options).coef[1:]

    return contender


def polars_ds(x, y):
    model = import_module("polars_ds.linear_models").LR
    return lambda: model(has_bias=True).fit(x, y[:, None]).coeffs()


def arrays(shapes):
    peers = {"intelex": estimator("sklearnex"), "polars_ds": polars_ds}
    for n, p in shapes:
        for layout in ("row-major", "column-major", "float32") if n < 5_000_000 else ["row-major"]:

            def data(rng, n=n, p=p, layout=layout):
                x, y = regression(rng, n, p, "F" if layout == "column-major" else "C")
                return (x.astype("f4"), y.astype("f4")) if layout == "float32" else (x, y)

            cell(
                f"fit {n:,} × {p}, {layout}",
                data,
                ours(),
                1e-3 if layout == "float32" else 1e-6,
                target=1 if n < 1000 else 2,
                **peers,
            )
    for n, p in shapes[:3]:
        data = partial(regression, n=n, p=p)
        cell(
            f"fit {n:,} × {p}, lineal.sklearn",
            data,
            estimator("lineal"),
            intelex=peers["intelex"],
            scikit_learn=estimator("sklearn"),
        )
        for kind, closeness in (("ill-conditioned", 1e-6), ("collinear", 0.0)):

            def awkward(rng, n=n, p=p, closeness=closeness):
                x, y = regression(rng, n, p)
                x[:, -1] = 2 * x[:, 0] + closeness * rng.standard_normal(n)
                return x, y

            def theirs(x, y):
                """Its coefficients have few digits here, or are another of the solutions."""
                return estimator("sklearn")(x, y), lambda _: None

            cell(
                f"fit {n:,} × {p}, {kind}",
                awkward,
                ours(),
                target=2 if n < 1000 else 1,
                scikit_learn=theirs,
            )
    cell("fit 10,000 × 20", partial(regression, n=10_000, p=20), ours(), polars_ds=polars_ds)
    cell(
        "fit 50,000 × 1000",
        partial(regression, n=50_000, p=1000),
        ours(),
        target=1.2,
        intelex=peers["intelex"],
    )


def by_polars_ds(frame):
    fit = import_module("polars_ds").lin_reg(*frame.columns[:-1], target="y", add_bias=True)
    return frame.select(fit).to_series().explode().to_numpy()[:-1]


def by_intelex(frame):
    return linear_model("sklearnex").LinearRegression().fit(frame.drop("y"), frame["y"]).coef_


def frames(shapes):
    for n, p in shapes:
        for library in ("pandas", "polars", "pyarrow"):

            def mine(x, y, library=library):
                frame = table(x, y, library)
                return lambda: lineal().fit("y ~ .", frame).coef[1:]

            def through(fit, x, y, library=library):
                frame = table(x, y, library)
                return lambda: fit(
                    frame if library == "polars" else import_module("polars").DataFrame(frame)
                )

            peers = {
                "polars_ds": partial(through, by_polars_ds),
                "intelex": partial(through, by_intelex),
            }
            cell(f"fit {n:,} × {p}, {library}", partial(regression, n=n, p=p), mine, **peers)


def files(shapes):
    def written(rng, n, p, ending):
        def write(path):
            frame = table(*regression(rng, n, p)).select(import_module("polars").all().round(5))
            with open(path, "wb") as file:
                getattr(frame, f"write_{ending.replace('xlsx', 'excel')}")(file)

        return [stored(f"grid-{n}-{p}.{ending}", write)]

    def cells(path):
        workbook = import_module("python_calamine").CalamineWorkbook.from_path(path)
        return workbook.get_sheet_by_index(0).to_python()

    def parsing(path, read):
        return partial(read, path), lambda _: None

    for n, p in shapes:
        for ending in ("csv", "parquet", "xlsx")[: 3 if n < 100_000 else 2]:

            def read(path, ending=ending):
                return getattr(import_module("polars"), f"read_{ending.replace('xlsx', 'excel')}")(
                    path
                )

            cell(
                f"fit {n:,} × {p}, {ending}",
                partial(written, n=n, p=p, ending=ending),
                lambda path: lambda: lineal().fit("y ~ .", path).coef[1:],
                polars_ds=lambda path, read=read: lambda: by_polars_ds(read(path)),
                floor_parsing=partial(parsing, read=cells if ending == "xlsx" else read),
            )
        code = (
            "import polars as pl, polars_ds as ds; d = pl.read_csv({!r}); "
            "print(d.select(ds.lin_reg_report(*d.columns[:-1], target='y', "
            "add_bias=True)).to_series().struct['beta'].to_list()[:-1])"
        )
        cell(
            f"fit {n:,} × {p}, command line",
            partial(written, n=n, p=p, ending="csv"),
            lambda path: process(
                [sys.executable, "-m", "lineal", "fit", "y ~ .", path, "--json"],
                lambda out: list(json.loads(out)["coef"].values())[1:],
            ),
            polars_ds=lambda path, code=code: script(code.format(path)),
            floor_imports_and_parsing=lambda path: script(
                f"import numpy, polars, scipy.special; polars.read_csv({path!r}); print('null')"
            ),
        )


def after_fitting(fit, use, rows=None):
    """A contender that fits first, and is timed on `use(model, x, y)`."""

    def contender(x, y):
        model = fit(x, y)
        return partial(use, model, x[:rows], y[:rows])

    return contender


def uses(shapes):
    def mine(x, y):
        return lineal().fit(x, y)

    def sklearn(package):
        return lambda x, y: linear_model(package).LinearRegression().fit(x, y)

    def statsmodels(x, y):
        return ols(x, y).fit()

    def predict(model, x, _):
        return model.predict(x)

    def their_bounds(fit, x, _):
        return fit.get_prediction(np.column_stack([np.ones(len(x)), x])).conf_int(obs=True)[:, 1]

    def one_reading(x, _):
        return partial(x.dot, np.ones(x.shape[1])), lambda _: None

    for rows, (n, p) in [(1, shapes[1]), *((None, shape) for shape in shapes[1:])]:
        data, size = partial(regression, n=n, p=p), f"{rows or n:,} × {p}"
        peers = {
            name: after_fitting(sklearn(package), predict, rows)
            for name, package in (("scikit_learn", "sklearn"), ("intelex", "sklearnex"))
        }
        floor = {"floor_memory_bandwidth": one_reading} if n > 100_000 else {}
        cell(
            f"predict {size}",
            data,
            after_fitting(mine, predict, rows),
            target=3 if rows else 2,
            **floor,
            **peers,
        )
        cell(
            f"predict {size}, lineal.sklearn",
            data,
            after_fitting(sklearn("lineal"), predict, rows),
            **floor,
            **peers,
        )
        cell(
            f"predict {size} with intervals",
            data,
            after_fitting(mine, lambda m, x, _: m.predict(x, 0.95)["upper"], rows),
            statsmodels=after_fitting(statsmodels, their_bounds, rows),
        )

        def framed(fit, x, y, rows=rows):
            frame = table(x, y, "pandas")
            model, new = fit(frame.drop(columns="y"), frame["y"]), frame.drop(columns="y")[:rows]
            return partial(model.predict, new)

        cell(
            f"predict {size}, pandas",
            data,
            partial(framed, mine),
            scikit_learn=partial(framed, sklearn("sklearn")),
            **floor,
        )
    for n, p in shapes:
        data, size = partial(regression, n=n, p=p), f"{n:,} × {p}"
        cell(
            f"score {size}",
            data,
            after_fitting(mine, lambda m, x, y: m.score(x, y)["r2"]),
            scikit_learn=after_fitting(sklearn("sklearn"), lambda m, x, y: m.score(x, y)),
        )
        cell(
            f"fit and summary {size}",
            data,
            lambda x, y: (lambda: str(mine(x, y)), lambda _: 0),
            statsmodels=lambda x, y: (lambda: str(statsmodels(x, y).summary()), lambda _: None),
        )
        cell(
            f"influence {size}",
            data,
            lambda x, y: lambda: mine(x, y).influence()["cook"],
            statsmodels=lambda x, y: lambda: statsmodels(x, y).get_influence().cooks_distance[0],
        )


def options(shapes):
    def statsmodels(x, y, name, **settings):
        api = import_module("statsmodels.api")
        return lambda: getattr(api, name)(y, api.add_constant(x)).fit(**settings).params[1:]

    def in_base_r(package, call):
        setup = f"suppressMessages(library({package}))"
        return lambda x, y: in_r(setup, call, "fit$coef[-1]", x=x, y=y)

    def lasso_loss(x, y, slopes):
        """In units that make its agreement that of a duality gap."""
        return [(y - x @ slopes).var() + 2 * 0.02 * np.abs(slopes).sum(), y.var()]

    lasso = estimator("sklearn", "Lasso", alpha=0.02, tol=1e-6, precompute=True)

    def grouped(x, y, peer):
        frame = table(x, y).with_columns(g=np.arange(len(y)) % max(len(y) // (4 * x.shape[1]), 1))
        if not peer:
            return lambda: lineal().fit("y ~ .", frame, by="g"), lambda _: 0
        fit = import_module("polars_ds").lin_reg(*frame.columns[:-2], target="y", add_bias=True)
        return lambda: frame.group_by("g").agg(fit), lambda _: None

    for n, p in shapes:
        data, size = partial(regression, n=n, p=p), f"{n:,} × {p}"
        cell(
            f"ridge {size}",
            data,
            ours(ridge=1, standardize=False),
            scikit_learn=estimator("sklearn", "Ridge"),
            intelex=estimator("sklearnex", "Ridge"),
        )
        cell(
            f"lasso {size}",
            data,
            lambda x, y: (ours(lasso=0.02, standardize=False)(x, y), partial(lasso_loss, x, y)),
            scikit_learn=lambda x, y: (lasso(x, y), partial(lasso_loss, x, y)),
        )
        grids = {
            "LassoCV": {"cv": 10, "tol": 1e-6, "max_iter": 100_000},
            "RidgeCV": {"alphas": np.geomspace(1e-3, 1e3 * n, 100)},
        }
        for name, settings in grids.items():
            mine, theirs = (estimator(each, name, **settings) for each in ("lineal", "sklearn"))
            cell(f"{name} {size}", data, mine, 1e-3, scikit_learn=theirs)
        cell(
            f"Huber {size}",
            data,
            ours(loss="huber"),
            1e-4,
            scikit_learn=lambda x, y: (
                estimator("sklearn", "HuberRegressor")(x, y),
                lambda _: None,
            ),
            statsmodels=partial(statsmodels, name="RLM"),
            rlm=in_base_r("MASS", "rlm(cbind(1, x), y, acc = 1e-6, maxit = 100)"),
        )
        method = "br" if n < 1000 else "pfn"
        cell(
            f"median {size}",
            data,
            ours(quantile=0.5),
            quantreg=in_base_r("quantreg", f'rq.fit(cbind(1, x), y, method = "{method}")'),
        )
        cell(
            f"HC3 {size}",
            data,
            lambda x, y: lambda: lineal().fit(x, y, cov="HC3").se,
            statsmodels=lambda x, y: lambda: ols(x, y).fit(cov_type="HC3").bse,
        )
        cell(
            f"by group {size}",
            data,
            partial(grouped, peer=False),
            polars_ds=partial(grouped, peer=True),
        )


def keeping(n, p):
    def round_trip(model, *_):
        with tempfile.TemporaryDirectory() as folder:
            model.save(f"{folder}/m.json")
            return lineal().load(f"{folder}/m.json").coef

    def pickled(fit, *_):
        with tempfile.TemporaryDirectory() as folder:
            fit.save(f"{folder}/m.pickle")
            with open(f"{folder}/m.pickle", "rb") as file:
                return pickle.load(file).params

    def report(model, *_):
        with tempfile.TemporaryDirectory() as folder:
            return model.report(f"{folder}/r.html") or 0

    def blank_plots(*_):
        def draw():
            for _ in range(5 + min(p, 6)):
                figure = import_module("matplotlib.figure").Figure((5, 3.5), layout="constrained")
                figure.add_subplot().plot([0, 1])
                figure.savefig(import_module("io").BytesIO(), format="svg")

        return draw

    data, size, fit = partial(regression, n=n, p=p), f"{n:,} × {p}", lambda x, y: lineal().fit(x, y)
    cell(
        f"save and load {size}",
        data,
        after_fitting(fit, round_trip),
        statsmodels=after_fitting(lambda x, y: ols(x, y).fit(), pickled),
    )
    cell(f"report {size}", data, after_fitting(fit, report), floor_as_many_blank_plots=blank_plots)


def levels(n, count):
    def data(rng):
        return [
            table(*regression(rng, n, 5), "pandas").assign(g=rng.integers(0, count, n).astype(str))
        ]

    def fereg(frame):
        fit = partial(import_module("fereg").feols, copy_data=False, store_data=False, lean=True)
        return lambda: np.array(fit("y ~ x0 + x1 + x2 + x3 + x4 | g", frame, "iid").coef())

    for sign, how in (("|", "absorbed"), ("+", "as terms")):

        def mine(frame, sign=sign):
            return lambda: (
                lineal().fit(f"y ~ x0 + x1 + x2 + x3 + x4 {sign} g", frame).coef[sign == "+" :][:5]
            )

        cell(f"fit {n:,} rows with {count:,} levels, {how}", data, mine, fereg=fereg)


def define(rng):
    bands = [
        (40, 200, 2, 8),
        (5000, 40_000, 10, 40),
        (500_000, 2_000_000, 8, 30),
        (9_000_000, 10_000_001, 3, 8),
    ]
    shapes = [(int(rng.integers(a, b)), int(rng.integers(c, d))) for a, b, c, d in bands]
    arrays(shapes)
    frames(shapes[:3])
    files(shapes[:3])
    uses(shapes[:3])
    options(shapes[:2])
    for shape in shapes[:3]:
        keeping(*shape)
    levels(shapes[2][0], int(rng.integers(2000, 4000)))
