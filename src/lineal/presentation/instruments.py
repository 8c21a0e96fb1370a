"""The part of a summary that is about instruments."""

from math import isnan

from lineal.design.design import FormulaDesign
from lineal.errors import figure, listing
from lineal.inference.instruments import anderson_rubin, endogenous_names, instrument_tests
from lineal.language import tr
from lineal.presentation.layout import Section, probability
from lineal.results.result import FitResult


def heading(fit: FitResult) -> list[str]:
    design = fit.coding.design
    assert isinstance(design, FormulaDesign)
    instruments = listing(design.with_instruments.term_names[len(design.terms) :])
    names = listing(design.term_names[-design.endogenous :])
    return [tr("Instruments for {names}: {instruments}", names=names, instruments=instruments)]


def sections(fit: FitResult) -> list[Section]:
    tests = instrument_tests(fit)
    grid = [[tr("Test of the instruments"), tr("Statistic"), tr("df"), tr("p")]]

    def add(title: str, test: dict[str, float]) -> None:
        df = f"{test['df']:.0f}, {figure(round(test['df_resid'], 2))}"
        grid.append([title, figure(test["f"], 4), df, probability(test["p"])])

    for name, stage in tests["first_stage"].items():
        add(tr("First-stage F of {name}", name=name), stage)
        if "conditional" in stage:
            add(tr("Conditional F of {name}", name=name), stage["conditional"])
    add(tr("Wu-Hausman F"), tests["wu_hausman"])
    if (test := tests["sargan_hansen"])["df"]:
        title = tr("Hansen's J") if fit.errors else tr("Sargan's χ²")
        grid.append([title, figure(test["statistic"], 4), str(test["df"]), probability(test["p"])])
    return [grid, _interval(fit)]


def _interval(fit: FitResult) -> list[str]:
    name, *others = endogenous_names(fit)
    if others or ((pieces := anderson_rubin(fit, 0.95)) and isnan(pieces[0][0])):
        return []
    if not pieces:
        return [
            tr(
                "The Anderson-Rubin 95% interval for {name} is empty: the instruments disagree.",
                name=name,
            )
        ]
    spans = listing(
        [tr("{low} to {high}", low=figure(low), high=figure(high)) for low, high in pieces]
    )
    return [tr("Anderson-Rubin 95% interval for {name}: {spans}", name=name, spans=spans)]
