"""Several models refitted on the same folds of the same rows, and ranked."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from lineal.design.design import Design, FormulaDesign
from lineal.design.source import Source
from lineal.design.splits import Folds
from lineal.errors import LinealError
from lineal.estimation.direct import fit_rows
from lineal.estimation.preparation import folds_of
from lineal.estimation.validation import error_sums, out_of_fold, refits
from lineal.inference.accuracy import ErrorSums
from lineal.inference.forecast import Forecast
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.options import Options
from lineal.specification import Specification
from lineal.tables.base import Block
from lineal.tables.frames import make_frame
from lineal.tables.names import fold

Entrant = tuple[Source, Options]


def rank(
    names: Sequence[str], entrants: Sequence[Entrant], options: Options, formula_scale: bool
) -> Any:
    _check_scales([source.design for source, _ in entrants], formula_scale)
    if formula_scale and any(own.auto and not each.design.logarithm(0) for each, own in entrants):
        raise LinealError(
            tr("An automatic model chooses its own scale, so leave out scale='formula'.")
        )
    common = _usable_by_all(entrants)
    sources = [source.where(lambda block: common[block.positions]) for source, _ in entrants]
    folds = folds_of(sources[0], options)
    by_fold = [
        _errors_by_fold(source, own, folds, formula_scale)
        for source, (_, own) in zip(sources, entrants, strict=True)
    ]
    if min(map(len, by_fold)) < 2:
        raise LinealError(tr("Too few rows are complete for all of the models."))
    scores = [sum(each, ErrorSums()).scores() for each in by_fold]
    order = np.argsort([each["rmse"] for each in scores], kind="stable")
    errors = np.array([[part.scores()["rmse"] for part in by_fold[k]] for k in order])
    return make_frame(
        {
            "rank": np.arange(1, len(order) + 1),
            "model": [names[k] for k in order],
            **{key: [scores[k][key] for k in order] for key in ("n", "rmse", "mae", "r2")},
            "se_behind": (errors - errors[0]).std(1, ddof=1) / np.sqrt(errors.shape[1]),
            "n_dropped": [len(common) - scores[k]["n"] for k in order],
            "scale": [sources[k].design.scale_name(0, formula_scale) for k in order],
        }
    )


def _usable_by_all(entrants: Sequence[Entrant]) -> Array:
    size = entrants[0][0].reduce_blocks(lambda block: block.size)
    users = np.zeros(size, dtype=np.int32)
    for source, options in entrants:
        users[np.concatenate(source.reduce_blocks(partial(_usable, source, options)))] += 1
    return users == len(entrants)


def _usable(source: Source, options: Options, block: Block) -> list[Array]:
    imputing = options.gaps == "impute"
    return [source.screen(source.unfilled(block) if imputing else block)[0].positions]


def _errors_by_fold(
    source: Source, options: Options, folds: Folds, formula_scale: bool
) -> list[ErrorSums]:
    refit = partial(fit_rows, spec=Specification.of(options, source.design), errors=False)
    fitted = refits(source, folds, lambda rows: refit(rows).lenient)

    def score(forecast: Forecast, known: Array, _: Block) -> ErrorSums:
        if formula_scale:
            forecast.keep_formula_scale()
        return error_sums(forecast, known)

    return [each for (each,) in out_of_fold(source, folds, fitted, score) if each.n]


def _check_scales(designs: Sequence[Design], formula_scale: bool) -> None:
    scales = {_scale(design, formula_scale): design.response_names[0] for design in designs}
    if len(scales) > 1:
        first, second, *_ = scales.values()
        if formula_scale:
            raise LinealError(
                tr(
                    "Cannot compare a model of {first} with one of {second}: with scale='formula' "
                    "they must have the same response.",
                    first=first,
                    second=second,
                )
            )
        raise LinealError(
            tr(
                "Cannot compare a model of {first} with one of {second}: they must predict the "
                "same column, or its logarithm.",
                first=first,
                second=second,
            )
        )


def _scale(design: Design, formula_scale: bool) -> str:
    if len(design.whole.response_names) > 1:
        raise LinealError(tr("Compare models of one response each."))
    if not isinstance(design, FormulaDesign):
        return "y"
    return fold(design.scale(0, formula_scale).key)
