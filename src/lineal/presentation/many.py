"""Fits by group or by window, as arrays, a table, JSON data and a summary."""

from itertools import compress, islice
from typing import Any

import numpy as np

from lineal.errors import figure
from lineal.inference.distributions import t_p_value, t_quantile
from lineal.language import mark, restated, tr, tr_count
from lineal.numerics.double_double import Array
from lineal.options import EXPANDING
from lineal.presentation import notes as remarks
from lineal.presentation.layout import Section
from lineal.presentation.record import digits, side_by_side, strict
from lineal.presentation.summary import method
from lineal.results.many import ManyResults, Outcomes
from lineal.solvers.solution import digits_of
from lineal.specification import Specification
from lineal.spelling import spelt
from lineal.tables.base import Labels

_SHOWN = 20  # fits in the summary
_MOST_NOTES = 10
_TITLES = {
    "r2": mark("R²"),
    "correction": mark("Correction"),
    "ridge": mark("Ridge"),
    "lasso": mark("Lasso"),
    "components": mark("Components"),
    "edf": mark("edf"),
    "test_rmse": mark("Test RMSE"),
}


def keys(many: ManyResults) -> Any:
    return list(many.groups.names) if many.rows is None and many.groups else np.array(many.rows)


@np.errstate(all="ignore")
def by_term(many: ManyResults, response: int, name: str, level: float = 0.95) -> Array:
    """Fits × terms, of coef, se, t, p, lower or upper."""
    estimates = many.estimates[response]
    coef = estimates.solutions.coef[many.shown].T
    se = estimates.solutions.se[many.shown].T
    if name in ("coef", "se"):
        values = (coef if name == "coef" else se).view()
        values.flags.writeable = False
        return values
    exact = np.isnan(estimates.df_test)
    df = np.where(exact, estimates.solutions.df_resid, estimates.df_test)[:, None]
    df = df if estimates.df_each is None else estimates.df_each[many.shown].T
    if name in ("t", "p"):
        t = np.where(many.coding.shrunk[many.shown] | exact[:, None], np.nan, coef / se)
        return t if name == "t" else t_p_value(t, df)
    return coef + se * t_quantile(level, df) * (-1 if name == "lower" else 1)


def by_fit(many: ManyResults, response: int) -> dict[str, Array]:
    """R², σ, and what else the options give each fit a figure for."""
    solutions = many.estimates[response].solutions
    figures = {"r2": solutions.r2, "sigma": solutions.sigma}
    fits = [fits[response] if fits else None for fits in many.members or ()]

    def each(get: Any) -> Array:
        return np.array([np.nan if fit is None else get(fit) for fit in fits])

    logarithm = many.coding.design.logarithm(Outcomes.of(many).responses[response])
    if logarithm and many.rows is None and not many.options.quantile:
        logs = many.swept.corrections if many.swept else each(lambda fit: fit.correction)
        figures["correction"] = logarithm.factor(logs)
    if fits and many.options.ridge:
        figures["ridge"] = each(lambda fit: fit.penalty.ridge)
    if fits and many.options.lasso:
        figures["lasso"] = each(lambda fit: fit.penalty.lasso)
    if fits and (many.options.pcr or many.options.pls):
        figures["components"] = each(lambda fit: fit.penalty.components)
    if fits and many.coding.design.smooths:
        figures["edf"] = each(lambda fit: fit.parameters)
    if fits and many.options.test_size:
        figures["test_rmse"] = each(lambda fit: fit.holdout.test["rmse"])
    return figures


def too_few(many: ManyResults) -> str:
    """A status, so it is in English. A message that quotes it translates it."""
    clustered = many.options.cluster is not None
    return mark("too few rows or clusters") if clustered else mark("too few rows")


def status(many: ManyResults, response: int = 0) -> Labels:
    estimates = many.estimates[response]
    df = estimates.solutions.df_resid
    lost = np.isnan(by_term(many, response, "coef"))
    causes = {  # untranslated
        too_few(many): df < 0,
        mark("did not converge"): ~estimates.converged,
        **{f"aliased {term}": rows for term, rows in zip(many.terms, lost.T, strict=True)},
        mark("no residual degrees of freedom"): df == 0,
    }
    codes = np.select(list(causes.values()), list(range(1, len(causes) + 1)))
    return Labels(codes, np.array(["ok", *causes], dtype=object))


def least_digits(many: ManyResults) -> float:
    return digits(digits_of(max(each.solutions.error.max() for each in many.estimates)))


def _fault(many: ManyResults, count: int, status: str) -> str:
    term = status.removeprefix("aliased ")
    status = tr(status) if term == status else tr("aliased {term}", term=term)
    if many.rows is None:
        return tr_count("{n:,} group: {status}.", "{n:,} groups: {status}.", count, status=status)
    return tr_count("{n:,} window: {status}.", "{n:,} windows: {status}.", count, status=status)


def notes(many: ManyResults) -> list[str]:
    design = many.coding.design
    faults = []
    logged = []
    for response, index in enumerate(Outcomes.of(many).responses):
        name = design.response_names[index]
        labels = status(many, response)
        counts = np.bincount(labels.codes)
        faults += [_fault(many, int(counts[k]), labels.levels[k]) for k in counts.nonzero()[0] if k]
        if "correction" in by_fit(many, response):
            logged.append(
                tr(
                    "Predictions undo the logarithm in {name}, and multiply by each group's "
                    "correction to give a mean.",
                    name=name,
                )
            )
    members = (fit for fits in many.members or () for fit in fits if fit.group)
    own = (
        tr("In {group}: {note}", group=fit.group[1], note=note)
        for fit in members
        for note in remarks.doubts(fit)
        if fit.group
    )
    remarked = [*faults[:_MOST_NOTES], *islice(own, _MOST_NOTES), *logged]
    stored = map(spelt, map(restated, many.notes))
    return [*stored, *remarks.rows_left_out(many.tally), *dict.fromkeys(remarked)]


def table(many: ManyResults, response: int, level: float) -> dict[str, Any]:
    """Columns with a row for each fit and term."""
    terms = many.terms
    each = np.repeat(np.arange(len(many)), len(terms))
    columns: dict[str, Any] = {}
    if many.groups is not None:
        columns["group"] = many.groups.labels[each if many.owners is None else many.owners[each]]
    if many.rows is not None:
        columns["row"] = many.rows[each]
    columns["term"] = Labels(np.tile(np.arange(len(terms)), len(many)), np.array(terms, object))
    for name in ("coef", "se", "t", "p", "lower", "upper"):
        columns[name] = by_term(many, response, name, level).ravel()
    columns["n"] = many.estimates[response].solutions.n[each]
    columns |= {name: values[each] for name, values in by_fit(many, response).items()}
    return columns | {"status": status(many, response)[each]}


def record(many: ManyResults) -> dict[str, Any]:
    """Each figure is keyed by group, or by the window's last row."""
    names = list(map(str, keys(many)))
    options = many.options.portable()
    records = []
    outcomes = Outcomes.of(many)
    for response, name in enumerate(outcomes.keys):
        labels = status(many, response)
        figures: dict[str, Any] = {
            kind: [dict(zip(many.terms, row, strict=True)) for row in by_term(many, response, kind)]
            for kind in ("coef", "se", "p")
        }
        figures["rows"] = many.estimates[response].solutions.n
        figures |= by_fit(many, response) | {"status": labels.levels[labels.codes]}
        if many.groups and many.owners is not None:
            figures["group"] = np.array(many.groups.names, object)[many.owners]
        keyed = {kind: dict(zip(names, each, strict=True)) for kind, each in figures.items()}
        records.append({outcomes.kind: name, **keyed})
    figures = side_by_side(records, outcomes)
    if not outcomes.several:
        figures = {kind: values for kind, values in records[0].items() if kind != "response"}
    settings = ("by", "window", "loss", "quantile", "cov", "cluster")
    head = {"formula": many.coding.design.formula}
    head |= {name: options[name] for name in settings if name in options}
    counts = {"n": many.tally.used, "n_dropped": many.tally.dropped}
    return strict(head | counts | figures | {"digits": least_digits(many), "notes": notes(many)})


def grid(many: ManyResults, response: int, shown: range) -> list[list[str]]:
    plain = ~many.coding.shrunk[many.shown]
    coef, se = (by_term(many, response, name)[:, plain] for name in ("coef", "se"))
    labels = status(many, response)
    figures = {name: x for name, x in by_fit(many, response).items() if name != "sigma"}
    titles = [tr(_TITLES[name]) for name in figures]
    heads = [":".join(many.by)] * bool(many.by) + [tr("Row")] * (many.rows is not None)
    rows = [[*heads, tr("Rows"), *compress(many.terms, plain), *titles, tr("Status")]]
    for k in shown:
        cells = (
            [many.groups.names[k if many.owners is None else many.owners[k]]] if many.groups else []
        )
        cells += [] if many.rows is None else [str(many.rows[k])]
        cells.append(f"{many.estimates[response].solutions.n[k]:,}")
        for value, error in zip(coef[k], se[k], strict=True):
            cells.append(figure(value, 5) + ("" if np.isnan(error) else f" ± {figure(error, 2)}"))
        cells += [figure(values[k], 3 if name == "r2" else 4) for name, values in figures.items()]
        rows.append([*cells, labels.levels[labels.codes[k]]])
    return rows


def _parts(many: ManyResults) -> str:
    """What the rows were divided into."""
    groups = ""
    if many.groups:
        groups = tr_count(
            "{n:,} group of {name}",
            "{n:,} groups of {name}",
            len(many.groups),
            name=":".join(many.by),
        )
    if not (window := many.options.window):
        return groups
    if window == EXPANDING:
        windows = tr("expanding windows")
    else:
        windows = tr("rolling windows of {rows:,} rows", rows=window)
    return tr("{windows} within {groups}", windows=windows, groups=groups) if groups else windows


def sections(many: ManyResults) -> list[Section]:
    design = many.coding.design
    spec = Specification.of(many.options, design)
    window = many.options.window
    count = len(many)
    shown = range(max(count - _SHOWN, 0), count) if window else range(min(count, _SHOWN))
    facts = [tr_count("{n:,} row", "{n:,} rows", many.tally.used)]
    if not spec.penalised:
        facts.append(tr("estimate ± standard error"))
    if many.options.cov != "classical":
        facts.append(tr("errors {kind}", kind=many.options.cov))
    facts += [tr("clustered by {name}", name=name) for name in many.options.columns("cluster")]
    title = tr(
        "{method} in {parts}: {formula}",
        method=method(spec),
        parts=_parts(many),
        formula=design.formula,
    )
    result: list[Section] = [[title, tr("; ").join(facts)]]
    outcomes = Outcomes.of(many)
    label = mark("Quantile {name}") if outcomes.kind == "quantile" else mark("Response {name}")
    for response, name in enumerate(outcomes.names):
        result += [
            [tr(label, name=name)] * outcomes.several,
            grid(many, response, shown),
        ]
    more = tr(
        "{shown} of {count:,} fits are shown; table() or --table gives all.",
        shown=len(shown),
        count=count,
    )
    return [*result, [more] * (len(shown) < count) + notes(many)]
