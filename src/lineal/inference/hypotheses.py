"""Tests and estimates of combinations of the coefficients that users write."""

import numpy as np

from lineal.errors import LinealError
from lineal.inference.combinations import estimates, wald_test
from lineal.inference.restrictions import Restrictions
from lineal.language import tr
from lineal.results.result import FitResult


@np.errstate(all="ignore")
def testable(fit: FitResult, hypothesis: str) -> Restrictions:
    if fit.penalty:
        raise LinealError(tr("A penalised fit has no standard errors to test with."))
    if fit.options.auto:
        raise LinealError(
            tr("An automatic model chose its terms on these rows, so it has no tests.")
        )
    read = Restrictions(fit, hypothesis)
    if (read.rows.any(0) & fit.coding.shrunk).any():
        raise LinealError(
            tr("A term with s() is shrunk, so its only test is the one in the summary.")
        )
    both = (np.column_stack([read.rows, read.constants]), read.rows)
    ranks = [np.linalg.matrix_rank(m / np.abs(m).max(0).clip(1e-300)) for m in both]
    if not read.rows.any(1).all() or ranks[0] > ranks[1]:
        raise LinealError(
            tr(
                "The hypothesis {hypothesis!r} is empty or contradicts itself.",
                hypothesis=hypothesis,
            )
        )
    return read


def wald(fit: FitResult, hypothesis: str) -> dict[str, float]:
    read = testable(fit, hypothesis)
    return wald_test(fit, read.rows, -read.constants).as_dict()


def estimate(fit: FitResult, combination: str, level: float) -> dict[str, float]:
    read = testable(fit, combination)
    if len(read.rows) > 1:
        raise LinealError(
            tr(
                "{combination!r} stands for {n:,} values. Estimate one at a time, or test them "
                "together with wald().",
                combination=combination,
                n=len(read.rows),
            )
        )
    columns = estimates(fit, read.rows, level, read.constants)
    return {name: float(values[0]) for name, values in columns.items() if name != "df"}
