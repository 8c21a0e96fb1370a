"""What a reader of the fit should know that the numbers do not say."""

from math import isnan
from typing import Any

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.rows import Tally
from lineal.design.smooths import is_smooth
from lineal.errors import figure, listing
from lineal.inference.statistics import df_model, overall_test
from lineal.language import restated, sentences, template, tr, tr_count
from lineal.presentation import choice
from lineal.results.result import FitResult
from lineal.spelling import spelt
lazy from lineal.design.curves import Curve
lazy from lineal.inference.random_effects import find_unidentified_terms

_MOST_ALIASED = 10  # named one by one


def notes(fit: FitResult) -> list[str]:
    remarks = [*rows_left_out(fit.tally), *_on_terms(fit), *doubts(fit), *_on_logarithm(fit)]
    remarks += choice.notes(fit) or _on_curves(fit)
    return [*map(spelt, map(restated, fit.notes)), *remarks]


def aliased(fit: FitResult) -> dict[str, list[str]]:
    dependencies = fit.solution.dependencies
    if dependencies is None:
        return {}
    names = fit.coding.names
    hidden = fit.transformation.hides_intercept
    return {
        names[column]: [names[k] for k in np.flatnonzero(members) if k or not hidden]
        for column, members in zip(dependencies.columns, dependencies.members.T, strict=True)
    }


def rows_left_out(tally: Tally) -> list[str]:
    def costs(counts: Any) -> str:
        return listing([f"{name} ({count:,})" for name, count in counts.most_common()], 20)

    notes = []
    if tally.dropped and tally.missing:
        notes.append(
            tr_count(
                "Dropped {n:,} row with missing values: {columns}.",
                "Dropped {n:,} rows with missing values: {columns}.",
                tally.dropped,
                columns=costs(tally.missing),
            )
        )
    elif tally.dropped:
        notes.append(
            tr_count(
                "Dropped {n:,} row with missing values.",
                "Dropped {n:,} rows with missing values.",
                tally.dropped,
            )
        )
    if tally.imputed:
        notes.append(tr("Imputed missing values of {columns}.", columns=costs(tally.imputed)))
    if tally.weightless:
        notes.append(
            tr_count(
                "Left out {n:,} row of weight zero.",
                "Left out {n:,} rows of weight zero.",
                tally.weightless,
            )
        )
    return notes


def _on_terms(fit: FitResult) -> list[str]:
    coding = fit.coding
    notes = [
        tr(
            "{name} has one level, {level!r}, so there is nothing to contrast.",
            name=node.label,
            level=coding.levels[node.key][0],
        )
        for node in coding.design.factors
        if len(coding.levels[node.key]) == 1
    ]
    absorbed = [":".join(columns) for columns, _ in fit.transformation.groupings]
    dependent = list(aliased(fit).items())
    notes += [_on_aliased(name, others, absorbed) for name, others in dependent[:_MOST_ALIASED]]
    if (more := len(dependent) - _MOST_ALIASED) > 0:
        notes.append(
            tr_count(
                "{n:,} more term aliased; model.aliased lists all.",
                "{n:,} more terms aliased; model.aliased lists all.",
                more,
            )
        )
    return notes


def _on_aliased(name: str, others: list[str], absorbed: list[str]) -> str:
    if others not in ([], ["Intercept"]):
        terms = listing([*others, *absorbed])
        return tr("{name} is aliased: it is a combination of {terms}.", name=name, terms=terms)
    if len(absorbed) == 1:
        return tr(
            "{name} is aliased: it is constant within {factor}.", name=name, factor=absorbed[0]
        )
    if absorbed:
        return tr(
            "{name} is aliased: it is accounted for by {factors}.",
            name=name,
            factors=listing(absorbed),
        )
    if others:
        return tr("{name} is aliased: it is constant.", name=name)
    return tr("{name} is aliased: it is zero in every row.", name=name)


def _on_curves(fit: FitResult) -> list[str]:
    """Rows lie beyond the knots if they are wild, or came with an update."""
    design = fit.coding.design
    if not isinstance(design, FormulaDesign) or fit.options.auto:
        return []
    notes = {}
    for node in filter(is_smooth, design.learners):
        inner = node.operands[0]
        ends = (fit.tally.ranges or {}).get(inner.value) if inner.kind == "column" else None
        low, high = Curve.of(design.state[node.key]).knots[[0, -1]]
        if ends and (ends[0] < low or ends[1] > high):
            notes[inner] = tr(
                "Curves of {name} are level outside {low} to {high}, though the rows run from "
                "{least} to {most}.",
                name=inner.label,
                low=figure(low),
                high=figure(high),
                least=figure(ends[0]),
                most=figure(ends[1]),
            )
    return list(notes.values())


def doubts(fit: FitResult) -> list[str]:
    """What is undefined or approximate, and why."""
    notes = []
    solution = fit.solution
    shown = range(fit.coding.size)[fit.shown]
    for cause, columns in fit.errors.undefined.items() if fit.errors and fit.df_resid > 0 else ():
        if lost := [fit.coding.names[j] for j in columns if j in shown]:
            reason = template(cause)  # not filled, since a model file may hold any text
            notes.append(
                tr("No standard error for {terms}: {reason}.", terms=listing(lost), reason=reason)
            )
    two_way = fit.errors and len(fit.errors.clusters) == 2 and not fit.errors.undefined
    if two_way and not fit.exact and df_model(fit) and isnan(overall_test(fit).f):
        notes.append(
            tr("There is no Wald test, since the two-way covariance is not positive definite.")
        )
    if not solution.total_norm and fit.transformation:
        notes.append(
            tr("The response is constant within groups, so the within R², t and p are undefined.")
        )
    elif not solution.total_norm:
        notes.append(tr("The response is constant, so R², t and p are undefined."))
    elif fit.df_resid <= 1e-9 and not fit.penalty:
        notes.append(
            tr("No residual degrees of freedom are left, so there are no standard errors.")
        )
    elif fit.exact:
        notes.append(_on_exact(fit))
    elif fit.robust and fit.robust.outliers > 0.01 * fit.n:
        notes.append(
            tr_count(
                "Residuals beyond 3 robust σ: {n:,} row.",
                "Residuals beyond 3 robust σ: {n:,} rows.",
                fit.robust.outliers,
            )
        )
    notes += [*fit.transformation.notes(), *_on_tuning(fit)]
    if solution.smooths and (unidentified := find_unidentified_terms(fit)):
        notes.append(
            tr(
                "The variance of {terms} is undefined, since other terms group the rows in the "
                "same way.",
                terms=listing([fit.coding.design.term_names[k] for k in unidentified]),
            )
        )
    if not fit.moments.complete and fit.penalty and not (fit.penalty.ridge or fit.penalty.lasso):
        notes.append(
            tr("With so many columns there are no standard errors, and no term is aliased.")
        )
    if solution.digits < 10 and fit.classical and not solution.smooths:
        notes.append(
            tr_count(
                "The columns are so nearly dependent that only {n:,} digit can be promised.",
                "The columns are so nearly dependent that only {n:,} digits can be promised.",
                int(solution.digits),
            )
        )
    return notes


def _on_tuning(fit: FitResult) -> list[str]:
    if not (tuning := fit.tuning):
        return []
    is_capped = (
        (fit.options.pcr or fit.options.pls)
        and tuning.counts is not None
        and tuning.errors.argmin() == len(tuning.errors) - 1
        and tuning.counts[-1] < min(fit.coding.size - 1, fit.n - 2)
    )
    if not (is_capped or tuning.is_falling_at_edge):
        return []
    return [
        tr(
            "The cross-validated error was still falling at the last candidate, so less shrinkage "
            "may predict better."
        )
    ]


def _on_exact(fit: FitResult) -> str:
    off = fit.robust.outliers if fit.robust else 0
    if off and fit.penalty:
        return tr_count(
            "The fit is exact for all but {n:,} row.",
            "The fit is exact for all but {n:,} rows.",
            off,
        )
    if off:
        return tr_count(
            "The fit is exact for all but {n:,} row, so the errors, t, p and F are undefined.",
            "The fit is exact for all but {n:,} rows, so the errors, t, p and F are undefined.",
            off,
        )
    if fit.penalty:
        return tr("The fit is exact but for rounding.")
    return tr("The fit is exact but for rounding, so t, p and F are undefined.")


def _on_logarithm(fit: FitResult) -> list[str]:
    design = fit.coding.design
    if not fit.logarithm or not isinstance(design, FormulaDesign):
        return []
    name = fit.response_name
    if fit.correction:
        factor = figure(fit.logarithm.factor(fit.correction), 4)
        undone = tr(
            "Predictions undo the logarithm in {name}, and multiply by {factor} to give a mean.",
            name=name,
            factor=factor,
        )
    else:
        undone = tr("Predictions undo the logarithm in {name}.", name=name)
    inner = design.measured(fit.response)
    unit = "" if inner.kind == "column" else tr("They are of {name}.", name=inner.label)
    return [sentences(undone, unit)]
