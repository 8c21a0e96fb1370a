"""Terms that the others nearly, or wholly, determine."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lineal.diagnosis.diagnostics import standard_root
from lineal.diagnosis.examination import Examination
from lineal.diagnosis.findings import Finding
from lineal.diagnosis.revision import Revision
from lineal.diagnosis.trial import Trial
from lineal.errors import listing
from lineal.inference.statistics import t_values
from lineal.language import tr

_SEARCHED_COLUMNS = 50


def collinearity(trial: Trial, examined: Examination) -> Iterator[Finding]:
    """Report the worst variance inflation factor, 1 / (1 − R²) of a column on the others.
    Columns made from the same variable are meant to be related, and are passed over."""
    coding = examined.coding
    root = standard_root(examined.fit)
    inflation = np.square(root).sum(1)
    t = np.abs(t_values(trial.fit)[1:])
    terms = trial.current.terms

    def made_of(j: int) -> set[str]:
        return {name for node in terms[coding.terms[j + 1]] for name in node.columns}

    for j in np.argsort(-inflation)[:_SEARCHED_COLUMNS]:
        shares = np.nan_to_num(np.abs(root @ root[j]) / np.sqrt(inflation * inflation[j]))
        shares[j] = 0.0
        partners = [k for k in np.argsort(-shares)[:3] if shares[k] > 0.7 * shares.max()]
        if inflation[j] > max(10, t[j]) and partners and not made_of(j) & made_of(partners[0]):
            others = listing([coding.names[k + 1] for k in partners])
            text = tr(
                "{term} is nearly determined by {others} (VIF {vif:.3g}), which makes its "
                "standard error {ratio:.3g} times as large.",
                term=coding.names[j + 1],
                others=others,
                vif=inflation[j],
                ratio=np.sqrt(inflation[j]),
            )
            weakest = sorted([j, *partners], key=lambda k: t[k])
            yield _remedied(trial, text, [k + 1 for k in weakest], inflation[j])
            return
    aliased = np.isnan(examined.fit.solution.coef)
    # A term that has lost only some columns, such as an empty cell, has nothing to mend.
    touched = np.unique(coding.terms[aliased])
    whole = [term for term in touched if aliased[coding.terms == term].all()]
    revision = trial.current.dropping(whole)
    if whole and all(_stands_alone(trial.current, term) for term in whole):
        names = listing([coding.design.term_names[term] for term in whole])
        yield Finding(
            kind="collinearity",
            text=tr("The other terms leave nothing for {terms} to explain.", terms=names),
            remedy=tr("The same fit comes from {formula}.", formula=trial.advice(revision)),
            importance=0.1,
            formula=revision.text,
        )


def _stands_alone(formula: Revision, term: int) -> bool:
    """Whether no interaction contains it."""
    return not any(set(formula.terms[term]) < set(other) for other in formula.terms)


def _remedied(trial: Trial, text: str, columns: list[int], inflation: float) -> Finding:
    """By dropping the first of the columns that is a whole term, or else by a penalty."""
    coding = trial.estimate.coding
    importance = min(0.15 * np.log10(inflation), 0.55)
    finding = partial(Finding, kind="collinearity", text=text, importance=importance)
    for term in coding.terms[columns]:
        revision = trial.current.dropping([term])
        if (coding.terms == term).sum() == 1 and _stands_alone(trial.current, term):
            name = coding.design.term_names[term]
            remedy = tr(
                "If {term} is not needed for its own sake, try {formula}.",
                term=name,
                formula=trial.advice(revision),
            )
            return finding(remedy=remedy, formula=revision.text)
    if trial.refit(ridge="cv"):
        remedy = tr("For predictions, try {setting}.", setting=trial.setting(ridge="cv"))
        return finding(remedy=remedy, options={"ridge": "cv"})
    return finding(remedy=tr("Test them together, not one by one."))
