"""What to write in the formula for a curve in the residuals."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from lineal.diagnosis.findings import Finding
from lineal.diagnosis.patterns import FITTED, Residuals, bends, shown_name
from lineal.diagnosis.revision import Revision
from lineal.diagnosis.trial import Gain, Trial
from lineal.language import tr
from lineal.numerics.double_double import Array

_MOST_LEVELS = 12  # of a column of whole numbers that may be a factor
_MOST_TRIED = 5
_CROSSED_COLUMNS = 12
Candidate = tuple[float, Revision]  # with the share of the variance that it promises


def curvature(trial: Trial, residuals: Residuals, dilution: float) -> Iterator[Finding]:
    """A curve counts only if some formula with it predicts better. `dilution` is the share of the
    model's residual variance that least squares has too."""
    advised = set()
    for curve in residuals.curves():
        candidates = [
            (promise, revision, name)
            for name in (curve.name, *curve.rivals)
            if name not in advised
            for promise, revision in _candidates(trial, residuals, name)
        ]
        tried: list[tuple[Gain, Revision, str]] = []
        for promise, revision, name in sorted(candidates, key=lambda each: -each[0])[:_MOST_TRIED]:
            if gain := trial.gain(revision):
                tried.append((gain, revision, name))
                if 1 - (1 - gain.share) ** 2 > 0.6 * promise * dilution:
                    break
        if tried:
            gain, revision, name = max(tried, key=lambda each: each[0].share)
            advised.add(name)
            share = dilution * residuals.bend_share(name)
            text = tr(
                "The residuals curve with {name}: a curve there explains {share:.0%} of their "
                "variance.",
                name=shown_name(name),
                share=share,
            )
            yield Finding(
                kind="curvature",
                text=text,
                remedy=gain.remedy(trial.advice(revision)),
                importance=0.3 + 0.65 * share,
                formula=revision.text,
            )


def _candidates(trial: Trial, residuals: Residuals, name: str) -> Iterator[Candidate]:
    if name == FITTED:
        return _for_the_whole(trial, residuals)
    return _for_column(trial, residuals, name)


def _for_column(trial: Trial, residuals: Residuals, column: str) -> Iterator[Candidate]:
    """A form with fewer columns is easier to read, so it goes first if it does nearly as well."""
    x = residuals.variables[column]
    name = trial.current.spelling(column)
    current = trial.current
    distinct = np.unique(x)

    def promise(columns: Array) -> float:
        return residuals.promise(columns.reshape(len(x), -1))

    least = trial.least(column)
    if least >= 0 and current.base.kinds[column] != "date":
        function, values = ("log", np.log(x)) if least > 0 else ("log1p", np.log1p(x))
        if x.max() > 1.5 * least:  # else it is all but a straight line
            yield 1.5 * promise(values), current.replacing(column, f"{function}({name})")
    if len(distinct) <= _MOST_LEVELS and not (distinct % 1).any():
        yield 1.2 * promise(x[:, None] == distinct), current.replacing(column, f"C({name})")
    unit = (x - x.mean()) / x.std()
    if not current.base.intercept:  # centred forms would move the origin that the fit goes through
        yield promise(x**2), current.replacing(column, f"poly({name}, 2, raw=True)")
        return
    yield 1.1 * promise(np.c_[unit, unit**2]), current.replacing(column, f"poly({name}, 2)")
    if len(distinct) > 5:
        knots = np.quantile(unit, [1 / 3, 2 / 3])
        cubic = np.c_[unit, unit**2, unit**3, np.maximum(unit[:, None] - knots, 0) ** 3]
        yield promise(cubic), current.replacing(column, f"bs({name}, df=5)")
    # Straight pieces do not fly off beyond the data, as a cubic does at one wild value.
    yield promise(bends(x)), current.replacing(column, f"bs({name}, df=4, degree=1)")


def _for_the_whole(trial: Trial, residuals: Residuals) -> Iterator[Candidate]:
    if logged := logged_response(trial):
        yield 1.0, logged
    columns = {name: x - x.mean() for name, x in residuals.variables.items() if name != FITTED}
    for (first, a), (second, b) in combinations(list(columns.items())[:_CROSSED_COLUMNS], 2):
        promise = residuals.promise((a * b)[:, None])
        yield promise, trial.current.adding(*map(trial.current.spelling, (first, second)))


def logged_response(trial: Trial) -> Revision | None:
    response = trial.current.response
    positive = response.kind == "column" and trial.least(response.value) > 0
    return trial.current.logged() if positive else None
