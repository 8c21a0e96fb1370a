"""What is wrong with a fit's instruments."""

from collections.abc import Iterator

import numpy as np

from lineal.diagnosis.dependence import choose_robust_errors
from lineal.diagnosis.findings import Finding
from lineal.diagnosis.trial import Trial
from lineal.inference.instruments import WEAK, instrument_tests, measure_strength
from lineal.language import mark, tr

_MISLEADING = 1.2  # times the classical error


def instruments(trial: Trial) -> Iterator[Finding]:
    fit = trial.fit
    tests = instrument_tests(fit)
    assert fit.instruments is not None
    stages = fit.instruments.first_stages
    for name, stage in zip(tests["first_stage"], stages, strict=True):
        if not (f := measure_strength(stage)) < WEAK:
            continue
        own_f = (stage.conditional or stage.test)[0]
        if own_f < WEAK:
            text = mark(
                "The instruments for {term} are weak: its first-stage F is {f:.3g}, under "
                "{least}. The estimate leans towards least squares, and its interval is too short."
            )
        else:
            text = mark(
                "The instruments for {term} are weak: its classical first-stage F is {f:.3g}, "
                "under {least}. The estimate leans towards least squares."
            )
        text = tr(text, term=name, f=own_f if own_f < WEAK else f, least=WEAK)
        if len(stages) == 1 and not np.isnan(own_f):
            remedy = tr("Report the Anderson-Rubin interval, which allows for that.")
        else:
            remedy = tr("Find stronger ones, or instrument fewer terms.")
        yield Finding("instruments", text, remedy, 0.95 - 0.02 * f)
    if (p := tests["sargan_hansen"]["p"]) < 0.01:
        text = tr(
            "The instruments disagree about the estimates (p {p:.2g}), so some may be invalid.", p=p
        )
        yield Finding("instruments", text, tr("Fit with each in turn, and compare."), 0.6)
    if fit.errors is None and (robust := trial.refit(cov="HC1")):
        classical = trial.refit()
        ratios = np.nan_to_num(robust.se / (classical or robust).se)[fit.shown]
        if ratios.max() > _MISLEADING:
            text = tr(
                "The residuals' spread is unequal, so the error of {term} is {share:.0%} too "
                "small.",
                term=fit.terms[ratios.argmax()],
                share=1 - 1 / ratios.max(),
            )
            changes = choose_robust_errors(trial, "HC1")
            remedy = tr("Try {setting} for the errors.", setting=trial.setting(**changes))
            yield Finding("variance", text, remedy, 0.4, options=changes)
