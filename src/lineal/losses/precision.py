"""Deciding whether one float64 pass was enough."""

from collections.abc import Callable
from math import log10

from lineal.moments.moments import Moments
from lineal.moments.sufficient import SufficientStatistics
from lineal.passes.threads import serial_blas
from lineal.solvers.solution import Solution

Solver = Callable[[Moments], list[Solution] | None]
_THREADS_PAY = range(32, 700)  # columns for which BLAS would start threads but gain nothing


def accurately(
    stats: SufficientStatistics, solve: Solver
) -> tuple[SufficientStatistics, list[Solution]]:
    """Solve, and repeat the pass in extended precision if the estimated digits fall short."""
    moments = stats.moments
    if moments.n > 1000 and len(moments.low) in _THREADS_PAY:
        with serial_blas():
            solutions = solve(moments)
    else:
        solutions = solve(moments)
    if not moments.extended and not _accepted(stats, solutions):
        stats = stats.extended()
        solutions = solve(stats.moments)
    assert solutions is not None
    return stats, solutions


def _accepted(stats: SufficientStatistics, solutions: list[Solution] | None) -> bool:
    columns = len(stats.moments.low)
    if not stats.source.table.in_memory and stats.moments.n * columns <= 50_000 and columns <= 40:
        return False  # beside the reading of a small file, the second pass costs nothing
    n = stats.moments.n
    return solutions is not None and all(enough(n, s.digits, s.se_digits) for s in solutions)


def enough(n: int, digits: float, se_digits: float) -> bool:
    # The estimates run over a digit below the truth, so small inputs get about 13.
    relief = min(log10(n / 100), 2.0) if n > 100 else 0.0
    return digits >= max(11.6 - relief, 10) and se_digits >= 11 - 1.5 * relief
