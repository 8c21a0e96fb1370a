"""The functions that users call."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack, overload

import numpy as np
lazy import polars as pl
lazy from numpy.typing import ArrayLike

from lineal.design.source import Source
from lineal.errors import LinealError, no_effect_error
from lineal.estimation import shortcut
from lineal.estimation.inputs import source_for, source_of
from lineal.estimation.responses import batch_size, estimate
from lineal.language import speaking, tr
from lineal.model.base import Fitted
from lineal.model.localised import apply_call_options, asked_for, localised
from lineal.model.model import Model
from lineal.options import DEFAULTS, Options
from lineal.parts import Outline
from lineal.specification import Specification, refuse_clashes
from lineal.tables import forked  # noqa: F401  (it must be loaded to see a fork)
from lineal.tables.restart import restarting
lazy from lineal.estimation import comparison, paths
lazy from lineal.estimation.many import fit_many
lazy from lineal.estimation.pooling import merged
lazy from lineal.inference.forecast import in_formula_scale
lazy from lineal.model.keywords import Columns, Comparing, Fitting, Shaping
lazy from lineal.model.many import Fits
lazy from lineal.model.path import Path
lazy from lineal.model.several import Models
lazy from lineal.model.table import Table
lazy from lineal.penalties.elastic_net import by_name
lazy from lineal.persistence import file
lazy from lineal.presentation.summary import method
lazy from lineal.results.many import ManyResults
lazy from lineal.tables.opening import held

Window = int | Literal["expanding"]
_CHOOSING = ("where", "freq", "unit", "time", "period")
_FOR_PATHS = ("weights", "missing", "intercept", "standardize", "penalty_factor", "bounds")
_FOR_COMPARING = ("folds", "seed", "fold_group", "fold_time")


# fmt: off
@overload
def fit(formula: Any, data: Any = None, *, by: None = None, window: None = None,
    **options: Unpack[Fitting]) -> Model: ...
@overload
def fit(formula: Any, data: Any = None, *, by: Columns | None = None, window: Window | None = None,
    **options: Unpack[Fitting]) -> Fits: ...
# fmt: on
def fit(formula: Any, data: Any = None, **options: Any) -> Model | Models | Fits:
    """Fit a linear regression.

    Args:
        formula: Such as "y ~ a + log(b) + g | firm". Or X: an array, a sparse matrix or a frame.
        data: A path, a glob, a list of paths, a pandas, polars, Arrow or Dask table, a dictionary
            of columns, or an iterator of tables. After X, the response y.
        options: Those of `lineal fit --help`, with underscores for hyphens. The commonest are
            `auto`, `weights`, `ridge`, `lasso`, `loss`, `cov`, `cluster`, `test_size` and `by`.

    Returns:
        A `Model`, or `Fits` with `by` or `window`. Several responses or quantiles give `Models`,
        which a type checker does not tell apart.

    >>> lineal.fit("price ~ area + district", "homes.csv", cov="HC3").terms
    ['Intercept', 'area', 'district[T.harbour]', 'district[T.hills]']
    """
    if not options and (small := shortcut.of_arrays(formula, data)):
        return Model(*small)
    if "lang" not in options and "threads" not in options:
        return _fit(formula, data, Options.of(options))
    with apply_call_options(options.get("lang"), options.get("threads")):
        return _fit(formula, data, Options.of(options))


# Results are checked for what is not finite and refused by name, so NumPy need not warn.
@np.errstate(all="ignore")
@restarting
def _fit(formula: Any, data: Any, options: Options) -> Model | Models | Fits:
    source, notes = source_of(formula, data, options)
    spec = Specification.of(options, source.design, check=True)
    given = source.table
    rows = source
    if not given.in_memory:  # a file that takes many passes is parsed once and kept
        batched = len(source.design.response_names) > batch_size(spec, source.design)
        rows = source.changed(table=held(given, spill=batched or spec.iterates))
    paths = given.get_input_paths()
    if options.by is not None or options.window:
        many = fit_many(rows, spec)
        return Fits(replace(many, notes=notes + given.notes(), input_paths=paths), source)
    fits = estimate(rows, spec)
    if (notes := notes + given.notes()) or paths:
        fits = [replace(each, notes=notes, input_paths=paths) for each in fits]
    several = source.design.several or options.quantiles
    return Models(fits, source) if several else Model(fits[0], source)


def load(path: str | os.PathLike[str], *, lang: str | None = None) -> Model:
    """The model that was saved at `path`. Nothing in the file is ever run. It is a `Models` or a
    `Fits` if one of those was saved, which a type checker cannot tell. It will speak `lang`.

    >>> model.save("model.json")
    >>> lineal.load("model.json").n
    120
    """
    with speaking(asked_for(lang)):
        results = file.load(path, lang)
    kinds: dict[type, Any] = {ManyResults: Fits, list: Models}
    return kinds.get(type(results), Model)(results)


@localised
@np.errstate(all="ignore")
@restarting
def path(
    formula: Any,
    data: Any = None,
    *,
    lasso: ArrayLike | None = None,
    ridge: ArrayLike | None = None,
    **options: Unpack[Shaping],
) -> Path:
    """Coefficients along a path of penalties.

    Args:
        formula, data, options: As in `fit`.
        lasso, ridge: One is a list of penalties, or "auto" for 100 of lineal's choice. The other
            may be a number. With neither, the path is the lasso's automatic one.

    >>> lineal.path("price ~ area + age", "homes.csv", lasso=[100, 1]).coef[:, 2].round(2)
    array([ 0.  , -0.42])
    """
    given: dict[str, Any] = {"lasso": lasso, "ridge": ridge}
    listed = [kind for kind, value in given.items() if np.ndim(value) or isinstance(value, str)]
    if len(listed) > 1:
        raise LinealError(
            tr("A path varies lasso or ridge, not both; give one of them as a number.")
        )
    kind = listed[0] if listed else "ridge" if lasso is None and ridge is not None else "lasso"
    penalties = paths.penalties_of(kind, paths.AUTO if given[kind] is None else given[kind])
    chosen = Options.of(options, ("Reading", "Running", *_CHOOSING, *_FOR_PATHS)).changed(
        **given | {kind: 1.0}
    )
    source = source_of(formula, data, chosen)[0]
    if len(source.design.response_names) > 1:
        raise LinealError(tr("A path is for one response."))
    Specification.of(chosen, source.design, check=True)
    traced = paths.trace(source.changed(table=held(source.table)), chosen, kind, penalties)
    return Path(**vars(traced))


@localised
@np.errstate(all="ignore")
@restarting
def compare(
    models: Sequence[Model | str],
    data: Any,
    y: Any = None,
    *,
    labels: Sequence[str] = (),
    scale: str | None = None,
    **options: Unpack[Comparing],
) -> pl.DataFrame:
    """Rank models by their cross-validated RMSE. Each is refitted with its own options, and tuned
    again if it was tuned, on the same folds of the rows that all of them can use.

    Args:
        models: Models or formulas.
        data, y: The rows: a table, or arrays X and y.
        labels: Names for the models in the result.
        scale: "formula" measures the errors of a logged response on the logarithm's scale.
        options: Those for folds, and for reading.

    >>> lineal.compare(["price ~ age", "price ~ area"], "homes.csv")["model"].to_list()
    ['price ~ area', 'price ~ age']
    """
    shared = Options.of(options, ("Reading", "Running", *_CHOOSING, *_FOR_COMPARING))
    listed = not isinstance(models, str | Model) and len(models)
    if not listed or not all(isinstance(model, str | Model) for model in models):
        raise LinealError(
            tr("Give a list of models or formulas, each of one response and with no by.")
        )
    fitted = [model.result.options for model in models if isinstance(model, Model)]
    given = _same_rows(fitted, shared) | dict(options)
    entrants: list[tuple[Source, Options]] = []
    names = []
    for model in models:
        own = DEFAULTS if isinstance(model, str) else model.result.options
        chosen = own.changed(**dict.fromkeys((*_FOR_COMPARING, "client")) | given)
        if isinstance(model, str):
            source = source_of(model, data, chosen)[0]
            names.append(model)
        else:
            design = model.result.coding.design
            source = source_for(design.candidates or design, chosen, data, y, options, every=True)
            chosen = by_name(chosen, model.result.coding)
            title = method(Specification.of_result(model.result))
            if chosen.select:
                title = tr("Chosen terms")
            names.append(tr("{method}: {formula}", method=title, formula=source.design.formula))
        refuse_clashes(shared, Outline.of(source.design))
        entrants.append((source.changed(table=held(source.table)), chosen))
    _validate_compare_arguments(models, entrants, shared, y, labels)
    return comparison.rank(labels or names, entrants, shared, in_formula_scale(scale))


@localised
def table(
    models: Fitted[Any] | Sequence[Any] | Mapping[str, Any],
    path: str | os.PathLike[str] | None = None,
    *,
    labels: Mapping[str, str] | Sequence[str] | None = None,
    order: str | Sequence[str] = (),
    omit: str | Sequence[str] = (),
    digits: int | None = None,
    stars: Sequence[float] | bool = True,
    title: str = "",
    lang: str | None = None,
) -> Table:
    """Set models side by side, as a paper does.

    Args:
        models: A list, a collection, or a dictionary by the titles of their columns.
        path: Where to write the table too, as .docx, .xlsx, .tex, .html, .md or .txt.
        labels: New names by those of terms, responses and factors. A list titles the models.
        order: Terms to put first.
        omit: Terms to leave out. Here and in `order`, a factor stands for all its coefficients.
        digits: Decimals. By default three, or enough to show two digits of a standard error.
        stars: The p-values that earn one more star each. By default 0.1, 0.05 and 0.01.
        title: A caption.
        lang: The language of its own words, "en" or "zh".

    >>> "Floor area" in str(lineal.table([model], "homes.docx", labels={"area": "Floor area"}))
    True
    """
    if not isinstance(path, str | os.PathLike | None):
        raise LinealError(tr("Give the models in one list, as in lineal.table([first, second])."))
    result = Table(models, labels, order, omit, digits, stars, title)
    if path is not None:
        result.export(path)
    return result


def _validate_compare_arguments(
    models: Sequence[Model | str],
    entrants: Sequence[tuple[Source, Options]],
    shared: Options,
    y: Any,
    labels: Sequence[str],
) -> None:
    """Refuse the arguments of `compare` that none of the models would use."""
    if y is not None and all(isinstance(model, str) for model in models):
        raise LinealError(tr("A formula names its response, so leave out y."))
    if isinstance(labels, str) or len(labels) not in (0, len(models)):
        raise LinealError(tr("Give a label for each of the {n:,} models.", n=len(models)))
    for name in shared.given().keys() & {"time", "unit", "period"}:
        if not any(source.design.lags for source, _ in entrants):
            raise no_effect_error(name, "lag()")


def _same_rows(fitted: Sequence[Options], given: Options) -> dict[str, Any]:
    """The models' own `where` and `freq`, which must agree unless others are given."""
    agreed: dict[str, Any] = {}
    for name in {"where", "freq"} - given.given().keys():
        values = {options.portable().get(name) for options in fitted}
        if len(values) > 1:
            raise LinealError(
                tr("The models differ in {name}. Give the option {name} for all.", name=name)
            )
        agreed |= dict.fromkeys([name] if values else [], *values)
    return agreed


@localised
def merge[Mergeable: (Model, Models)](models: Sequence[Mergeable]) -> Mergeable:
    """The fit to all the rows of several `models` of one formula, such as those of separate sites.

    >>> lineal.merge([model, model]).n
    240
    """
    kind = type(models[0]) if len(models) else None
    if kind not in (Model, Models) or any(type(model) is not kind for model in models):
        raise LinealError(tr("Give a list of models to merge, with no by or window."))
    fits = merged([list(model.records()) for model in models])
    return Models(fits) if isinstance(models[0], Models) else Model(fits[0])
