"""Results beyond the summary, as text and as data for `--json`."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import starmap
from typing import Any

lazy import polars as pl

from lineal.errors import LinealError, alternatives, figure
from lineal.language import mark, tr, tr_count
from lineal.model.model import Model
from lineal.presentation.layout import Grid, Section, probability
lazy from lineal.diagnosis.findings import Findings
lazy from lineal.presentation.explanation import Prose


def _anova(table: Any) -> Grid:
    grid = [[tr("Term"), tr("df"), tr("Sum of squares"), tr("Mean square"), "F", "p"]]
    if "df_resid" in table.columns:  # Wald tests have no sums of squares
        grid = [[tr("Term"), tr("df"), "Wald F", "p"]]
        for term, df, _, _, f, p, df_resid in table.rows()[:-1]:
            grid.append([term, f"{df:,}, {figure(df_resid, 4)}", figure(f, 4), probability(p)])
        return grid
    for term, df, total, mean, f, p in table.rows():
        grid.append([term, f"{df:,}", figure(total), figure(mean), figure(f, 4), probability(p)])
    grid[-1][0] = tr("Residuals")
    return grid


def _diagnostics(results: dict[str, Any]) -> Grid:
    grid = [[tr("Diagnostic"), tr("Value"), "p"]]
    tests = {"breusch_pagan": "Breusch-Pagan", "jarque_bera": "Jarque-Bera", "reset": "RESET"}
    for key, name in tests.items():
        grid.append([name, figure(results[key]["statistic"], 4), probability(results[key]["p"])])
    left_out = (
        mark("Leave-one-out RMSE of {scale}") if "scale" in results else mark("Leave-one-out RMSE")
    )
    figures = {
        "Durbin-Watson": results["durbin_watson"],
        tr(left_out, scale=results.get("scale")): results["loo_rmse"],
        tr("Condition number"): results["condition_number"],
        **{tr("VIF of {term}", term=term): value for term, value in results["vif"].items()},
        **{
            tr("GVIF of {term}", term=term): each["gvif"]
            for term, each in results["gvif"].items()
            if each["df"] > 1
        },
    }
    return grid + [[name, figure(value, 4), ""] for name, value in figures.items()]


def _wald(test: dict[str, float]) -> list[str]:
    statistic = f"F({test['df']}, {figure(test['df_resid'])}) {figure(test['f'], 4)}"
    return [tr("Wald test: {statistic}   p {p}", statistic=statistic, p=probability(test["p"]))]


def scored(response: str, scores: dict[str, Any]) -> str:
    scale = scores.get("scale", response)
    return (
        response
        if scale == response
        else tr("{response}, in units of {scale}", response=response, scale=scale)
    )


def ranking(table: Any) -> list[Section]:
    grid = [[tr("Model"), tr("Rows"), "RMSE", "MAE", "R²", tr("Behind the best")]]
    for row in table.to_dicts():
        behind = f"{figure(row['rmse'] - table['rmse'][0], 3)} ± {figure(row['se_behind'], 2)}"
        figures = (figure(row[key], 4) for key in ("rmse", "mae", "r2"))
        grid.append([row["model"], f"{row['n']:,}", *figures, behind * (row["rank"] > 1)])
    facts = [tr("Errors are in units of {scale}.", scale=table["scale"][0])]
    if left_out := table["n_dropped"][0]:
        facts.append(
            tr_count(
                "Left out {n:,} row that some model cannot use, or that no fold tests.",
                "Left out {n:,} rows that some model cannot use, or that no fold tests.",
                left_out,
            )
        )
    return [grid, facts]


_TITLES = {
    "term": mark("Term"),
    "endogenous": mark("Endogenous"),
    "contrast": mark("Contrast"),
    "mean": mark("Mean"),
    "estimate": mark("Estimate"),
    "coef": mark("Estimate"),
    "se": mark("Std. error"),
    "lower": mark("95% from"),
    "upper": mark("to"),
}
_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "p": probability,
    "se": partial(figure, digits=4),
    "t": partial(figure, digits=3),
}


def _frame(table: Any) -> Grid:
    """Columns that are named after the data keep their names."""

    def spelt(name: str, value: Any) -> str:
        return value if isinstance(value, str) else _SPELLINGS.get(name, figure)(value)

    head = [tr(_TITLES[name]) if name in _TITLES else name for name in table.columns]
    return [head, *(list(starmap(spelt, row.items())) for row in table.to_dicts())]


def _estimates(results: dict[str, Any]) -> Grid:
    return _frame(pl.DataFrame([{"term": text, **each} for text, each in results.items()]))


def _wild(hypothesis: str, test: dict[str, Any]) -> list[str]:
    line = tr(
        "Wild bootstrap of {hypothesis}: p {p}, from {draws:,} draws of {clusters:,} clusters",
        hypothesis=hypothesis,
        p=probability(test["p"]),
        draws=test["draws"],
        clusters=test["clusters"],
    )
    if "lower" not in test:
        return [line]
    figures = {name: figure(test[name]) for name in ("estimate", "lower", "upper")}
    return [line, tr("Estimate {estimate}, with the 95% interval {lower} to {upper}", **figures)]


def requests(arguments: Namespace) -> dict[str, Callable[[Model], Any]]:
    """What the flags ask of a model, by the name of the flag, which is also that of its method."""
    at: dict[str, list[str]] = {}
    for name, _, value in (each.partition("=") for each in arguments.at or ()):
        at.setdefault(name, []).append(value)
    settings = {
        "means": {"at": at},
        "contrasts": {"at": at, "within": arguments.within},
        "slopes": {"at": at, "within": arguments.within},
    }
    for name in ("at", "within"):
        users = [kind for kind in settings if name in settings[kind]]
        if getattr(arguments, name) and not any(getattr(arguments, kind) for kind in users):
            raise LinealError(
                tr(
                    "{flag} has no effect without {others}.",
                    flag=f"--{name}",
                    others=alternatives([f"--{kind}" for kind in users]),
                )
            )
    if arguments.plot_kind and not arguments.plot:
        raise LinealError(
            tr("{flag} has no effect without {others}.", flag="--plot-kind", others="--plot")
        )

    def ask(kind: str, model: Model) -> Any:
        given = getattr(arguments, kind)
        method = partial(getattr(model, kind), **settings.get(kind, {}))
        if isinstance(given, list):  # the flag may be repeated
            return {each: method(each) for each in given}
        return method() if given is True else method(given)

    return {kind: partial(ask, kind) for kind in _TEXT if getattr(arguments, kind)}


def _frames(results: dict[str, Any]) -> list[Section]:
    return list(map(_frame, results.values()))


_TEXT: dict[str, Callable[[Any], list[Section]]] = {
    "explain": lambda text: [text.splitlines()],
    "first_stages": lambda table: [_frame(table)],
    "anova": lambda table: [_anova(table)],
    "wald": lambda test: [_wald(test)],
    "wild": lambda tests: list(starmap(_wild, tests.items())),
    "estimate": lambda results: [_estimates(results)],
    "means": _frames,
    "contrasts": _frames,
    "slopes": _frames,
    # The summary of a fit with instruments has its diagnostics already.
    "diagnostics": lambda results: [_diagnostics(results)] if "vif" in results else [],
    "check": lambda findings: [findings.lines()],
}


def text(kind: str, result: Any) -> list[Section]:
    return _TEXT[kind](result)


def data(result: Any) -> Any:
    if isinstance(result, dict):
        return {key: data(each) for key, each in result.items()}
    if isinstance(result, Prose):
        return result.splitlines()
    if isinstance(result, Findings):
        return list(map(asdict, result))
    return result.to_dicts() if hasattr(result, "to_dicts") else result
