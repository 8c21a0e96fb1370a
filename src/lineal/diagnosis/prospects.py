"""Whether the automatic model would predict clearly better than this one."""

from collections.abc import Iterator
from functools import partial

from lineal.automatic.search import search
from lineal.design.source import Source
from lineal.diagnosis.findings import Finding
from lineal.diagnosis.trial import Gain, Trial
from lineal.errors import LinealError
from lineal.estimation.direct import fit_rows
from lineal.estimation.preparation import folds_of
from lineal.estimation.validation import error_sums, out_of_fold, refits
from lineal.inference.accuracy import ErrorSums
from lineal.language import tr
from lineal.options import Options
from lineal.passes.threads import serial_blas
from lineal.penalties.elastic_net import by_name
from lineal.results.result import FitResult
from lineal.specification import Specification

_FEWEST_ROWS = 100
_MOST_ROWS = 2000
_MOST_VARIABLES = 100
_FOLDS = 5
_LEAST_GAIN = 0.07
_REPLACED = ("ridge", "lasso", "standardize", "penalty_factor", "pcr", "pls", "rule", "folds")


def prospects(trial: Trial) -> Iterator[Finding]:
    """A fit with errors or a loss of its own is not after predictions alone, and is passed over."""
    fit = trial.fit
    design = fit.coding.design
    wide = len(design.term_names) > _MOST_VARIABLES
    if fit.choice or fit.n < _FEWEST_ROWS or wide or design.several or fit.group:
        return
    if fit.options.freq is not None:  # a row's repeats would fall on both sides of a fold
        return
    changes = {"auto": True, **trial.instead_of(*_REPLACED)}
    try:
        options = fit.options.changed(**changes)
        Specification.of(options, design, check=True)
        source = trial.few_rows(_MOST_ROWS)
        with serial_blas():
            before = _error(source, by_name(fit.options, fit.coding), fit)
            # One search tells whether it is worth repeating on folds.
            if not search(source).error < (1 - _LEAST_GAIN) * before:
                return
            measure = tr("RMSE of {scale}", scale=design.scale_name(0))
            gain = Gain(measure, before, _error(source, options, fit))
    except LinealError:
        return
    if gain.share > _LEAST_GAIN:
        yield Finding(
            kind="prediction",
            text=tr("Curves, interactions or shrinkage would predict better than these terms."),
            remedy=gain.for_predictions(trial.setting(**changes)),
            importance=0.12,
            options=changes,
        )


def _error(source: Source, options: Options, fit: FitResult) -> float:
    folds = folds_of(source, options.changed(folds=_FOLDS))
    spec = Specification.of(options, source.design)
    share = source.count() / fit.n
    strengths = [fit.penalty.for_share(share)] if fit.penalty and not options.auto else []
    refit = partial(fit_rows, spec=spec, strengths=strengths, errors=False)
    fitted = refits(source, folds, lambda rows: refit(rows).lenient)
    sums = (each for (each,) in out_of_fold(source, folds, fitted, error_sums))
    return sum(sums, ErrorSums()).scores()["rmse"]
