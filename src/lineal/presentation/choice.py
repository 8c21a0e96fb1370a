"""What was chosen for the user, in words."""

from collections import Counter

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.smooths import is_smooth
from lineal.errors import figure, listing
from lineal.inference.terms import term_spreads
from lineal.language import sentences, tr, tr_count
from lineal.results.records import Appraisal
from lineal.results.result import FitResult

_DATE_PARTS = ("hour", "weekday", "yearday")
_GIVEN_AWAY = 0.005  # of the response's spread, left by all the terms
_LONGEST_FORMULA = 300  # that is printed


def heading(fit: FitResult) -> list[str]:
    design = fit.coding.design
    if not fit.choice or not isinstance(design, FormulaDesign) or not design.candidates:
        return []
    lines = []
    if left_out := fit.choice.left_out:
        lines.append(tr("Left out {names}", names=listing(left_out, 12)))
    if not fit.options.auto:
        return [_subset(fit, len(design.terms), len(design.candidates.terms)), *lines]
    lines += [design.formula] * (len(design.formula) <= _LONGEST_FORMULA)
    parts = listing(_ingredients(design)) or tr("the mean alone")
    if (rows := fit.choice.rows) < fit.n:
        return [
            tr_count(
                "Chose {parts}, on a sample of {n:,} row",
                "Chose {parts}, on a sample of {n:,} rows",
                rows,
                parts=parts,
            ),
            *lines,
        ]
    return [tr("Chose {parts}", parts=parts), *lines]


def _subset(fit: FitResult, kept: int, offered: int) -> str:
    assert fit.choice is not None
    search = tr("The best subset") if fit.choice.exhaustive else tr("A stepwise choice")
    criterion = {"aic": "AIC", "bic": "BIC", "cv": tr("cross-validation")}[fit.options.select]
    fields = {"search": search, "criterion": criterion, "kept": kept}
    if fit.choice.rows < fit.n:
        return tr_count(
            "{search} by {criterion}: {kept:,} of {n:,} term, compared on the {rows:,} rows that "
            "have them all",
            "{search} by {criterion}: {kept:,} of {n:,} terms, compared on the {rows:,} rows that "
            "have them all",
            offered,
            rows=fit.choice.rows,
            **fields,
        )
    return tr_count(
        "{search} by {criterion}: {kept:,} of {n:,} term",
        "{search} by {criterion}: {kept:,} of {n:,} terms",
        offered,
        **fields,
    )


def _ingredients(design: FormulaDesign) -> list[str]:
    assert design.candidates is not None
    kinds: Counter[str] = Counter()
    for (node,), margins in zip(design.terms, design.margins, strict=True):
        inner = node.operands[0]
        if len(margins) > 1:
            kinds["interaction"] += 1
        elif inner.kind == "call" and inner.value in _DATE_PARTS:
            kinds["cycle"] += 1
        else:
            kinds["curve" if is_smooth(margins[0]) else "factor"] += 1
    gaps = sum(node.settings["gaps"] for (node,) in design.terms)
    logged = design.logarithm(0) and not design.candidates.logarithm(0)
    parts = [_count_of(kind, count) for kind, count in kinds.items()]
    if logged:
        parts.insert(0, tr("the logarithm of {name}", name=design.measured(0).label))
    if gaps:
        parts.append(
            tr_count(
                "an effect for the gaps of {n:,} column",
                "an effect for the gaps of {n:,} columns",
                int(gaps),
            )
        )
    return parts


def _count_of(kind: str, count: int) -> str:
    match kind:
        case "interaction":
            return tr_count("{n:,} interaction", "{n:,} interactions", count)
        case "cycle":
            return tr_count("{n:,} calendar cycle", "{n:,} calendar cycles", count)
        case "curve":
            return tr_count("{n:,} curve", "{n:,} curves", count)
        case _:
            return tr_count("{n:,} shrunk factor", "{n:,} shrunk factors", count)


def appraisal(fit: FitResult) -> Appraisal | None:
    return fit.choice.appraisal() if fit.choice and fit.choice.appraisal else None


def notes(fit: FitResult) -> list[str]:
    design = fit.coding.design
    if not fit.choice or not isinstance(design, FormulaDesign):
        return []
    if not fit.options.auto:
        return [
            tr(
                "The terms were chosen on these same rows, so their p-values and intervals are "
                "optimistic."
            )
        ]
    response = design.measured(0).label
    notes = []
    solution = fit.solution
    if leaks := fit.choice.leaks:
        leak = tr_count(
            "Possible leak: {names} all but gives {response} away.",
            "Possible leak: {names} each all but give {response} away.",
            len(leaks),
            names=listing(leaks),
            response=response,
        )
        advice = tr("If that will not be known when you predict, leave it out of the formula.")
        notes.append(sentences(leak, advice))
    elif len(design.terms) > 1 and solution.residual_norm < _GIVEN_AWAY * solution.total_norm:
        spreads = term_spreads(fit)
        large = (design.terms[k] for k in np.argsort(-spreads) if spreads[k] > 0.05 * spreads.max())
        columns = list(dict.fromkeys(name for (node,) in large for name in node.columns))
        notes.append(
            tr(
                "Possible leak: {response} is all but computed from {names}. Leave out any column "
                "that will not be known when you predict.",
                response=response,
                names=listing(columns, 5),
            )
        )
    if design.is_clipped(0) and design.candidates and not design.candidates.is_clipped(0):
        clip = next(node for node in design.responses[0].walk() if node.value == "clip")
        low, high = (figure(end) for end in clip.settings.values())
        notes.append(
            tr(
                "{response} has wild values, which were fitted as if at {low} or {high}. Held-out "
                "errors count them as they are.",
                response=response,
                low=low,
                high=high,
            )
        )
    return notes
