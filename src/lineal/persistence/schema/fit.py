"""The keys of one fit."""

from dataclasses import replace
from math import isnan
from types import SimpleNamespace
from typing import Any

import numpy as np

from lineal import limits
from lineal.design.transformation import IDENTITY
from lineal.language import mark
from lineal.moments.crosstab import CrossTab
from lineal.moments.moments import Moments, Removed, Scaling
from lineal.moments.sufficient import coded
from lineal.numerics.double_double import Real, rounded, zeros_like
from lineal.persistence.fields import (
    COUNT,
    FINITE,
    FLAG,
    NUMBER,
    SIZE,
    TEXT,
    Field,
    File,
    array,
    converted,
    either,
    list_of,
    map_of,
    optional,
    record,
    require,
    scoped,
    shared,
    such_that,
)
from lineal.persistence.schema.design import (
    LEVELS,
    NAMES,
    NUMERIC,
    OWN_CODING,
    SHARES,
    TALLY,
    XY,
    X,
)
from lineal.persistence.schema.instruments import INSTRUMENTS
from lineal.results import records
from lineal.results.effects import Effects, Factor
from lineal.results.imputation import ImputationVariance
from lineal.results.result import FitResult
from lineal.results.smearing import Sketch
from lineal.solvers.level_connections import LevelConnections
from lineal.solvers.solution import Dependencies, LinearPredictor, SmoothTerm, Solution

_FINITE_VECTOR = such_that(array(X), lambda x: np.isfinite(x).all())
_SLOPES = such_that(array(X, extended=True), lambda x: np.isfinite(rounded(x)).all())
_ALIASES = record(
    Dependencies,
    columns=array("aliased", kinds="i"),
    vectors=array(X, "aliased"),
    members=array(X, "aliased", kinds="b"),
)
_SOLUTION = record(
    Solution,
    coef=array(X),
    se=array(X),
    plane=(
        "predictor",
        record(LinearPredictor, shift=_FINITE_VECTOR, level=FINITE, slopes=_SLOPES),
    ),
    residual_norm=SIZE,
    total_norm=SIZE,
    explained_norm=SIZE,
    parameters=NUMBER,
    digits=SIZE,
    se_digits=NUMBER,
    root=optional(array(X, X, extended=True)),
    dependencies=optional(
        such_that(_ALIASES, lambda a: ((a.columns >= 0) & (a.columns < len(a.vectors))).all())
    ),
    converged=FLAG,
    gap=optional(NUMBER),
    smooths=list_of(record(SmoothTerm, edf=SIZE, f=NUMBER, df=NUMBER, spread=NUMBER)),
    df=optional(array(X)),
)


def _square(products: Real, squares: Real) -> Real:
    """No fit uses the products of one response with another, which would grow as their square."""
    size = products.shape[1]
    gram = zeros_like(products, (len(products), len(products)))
    gram[:size] = products.T
    gram[:, :size] = products
    responses = np.arange(size, len(products))
    gram[responses, responses] = squares[size:]
    return gram


def _with_margins(moments: Moments) -> Any:
    if moments.responses == 1 or not moments.complete:
        return moments
    margins: Any = SimpleNamespace(
        products=moments.gram[:, : moments.size], squares=moments.squares
    )
    return replace(moments, gram=margins)


_MARGINS = record(
    _square, products=array(NUMERIC, "", extended=True), squares=array(NUMERIC, extended=True)
)
_KEY = Field(
    lambda key, _: [int(key[0]), int(key[1]), list(key[2])],
    lambda x, file: (COUNT.read(x[0], file), COUNT.read(x[1], file), tuple(NAMES.read(x[2], file))),
)
_GROWTH = Field(
    lambda growth, _: np.asarray(growth).tolist(),
    lambda data, file: (array(NUMERIC) if type(data) is list else NUMBER).read(data, file),
)
_SCALING = record(
    Scaling,
    shift=array(NUMERIC),
    unit=optional(array(NUMERIC)),
    growth=_GROWTH,
    derived=optional(array(NUMERIC, kinds="bf")),
)
_MOMENTS = record(
    Moments,
    gram=either(
        "squares", _MARGINS, array("", NUMERIC, extended=True), lambda g: hasattr(g, "squares")
    ),
    n=such_that(COUNT, bool),
    low=array(NUMERIC),
    high=array(NUMERIC),
    frame=("scaling", _SCALING),
    responses=COUNT,
    log_weight=NUMBER,
    cells=optional(
        record(
            CrossTab,
            keys=list_of(_KEY),
            sums=array("keys", NUMERIC, extended=True),
            pairs=array("pairs", kinds="i"),
            products=array("pairs", extended=True),
        )
    ),
    removed=optional(
        record(
            Removed,
            freedom=("rank", COUNT),
            between=array(XY),
            whole=array(XY),
            rounding=optional(array(XY)),
            slack=optional(array(XY)),
        )
    ),
)


def _read_moments(data: Any, file: File) -> Moments:
    coding = file.context["coding"]
    moments = _MOMENTS.read(data, file.scope())
    require(moments.responses == len(coding.design.response_names), mark("responses"))
    moments = (
        replace(moments, order=coding.order) if moments.cells is None else coded(moments, coding)
    )
    file.fit((XY,), moments.low.shape)
    require(len(moments.gram) in (2, len(moments.low)) and moments.weight > 0, mark("moments"))
    return moments


def _is_numbered_densely(codes: Any) -> bool:
    """The kernels that take these codes do not check their indexes."""
    return bool(0 <= codes.min() <= codes.max() < len(codes) and np.bincount(codes).all())


_FACTOR = record(
    Factor,
    columns=NAMES,
    levels=LEVELS,
    weights=array("levels"),
    shares=array(SHARES, "levels"),
    islands=optional(array("levels", kinds="i")),
    emptied=optional(array("levels", kinds="b")),
    remainders=optional(array(SHARES, "levels")),
)
_CELLS = record(
    LevelConnections.from_cells,
    codes=such_that(
        array("", "cells", kinds="i"),
        lambda codes: len(codes) > 1 and all(map(_is_numbered_densely, codes)),
        mark("effects"),
    ),
    weights=such_that(array("cells"), lambda weights: (weights > 0).all(), mark("effects")),
)
_CONNECTIONS = Field(
    lambda deferred, file: {"cells": optional(_CELLS).write(deferred(), file)},
    lambda data, file: records.Deferred.of(optional(scoped(_CELLS)).read(data["cells"], file)),
)
_EFFECTS = record(
    Effects,
    factors=list_of(such_that(scoped(_FACTOR), lambda f: 0 < len(f.levels) == len(f.weights))),
    low=array(SHARES),
    high=array(SHARES),
    exact_rank=FLAG,
    root=optional(array("", "rank")),
    links=optional(array("", "rank")),
    connections=optional(_CONNECTIONS),
    singletons=COUNT,
)


def _effects_agree(effects: Effects) -> bool:
    first, *later = effects.factors
    if any((factor.remainders is None) != (first.remainders is None) for factor in later):
        return False
    if table := effects.connections and effects.connections():
        counts = [len(factor.levels) for factor in effects.factors]
        if (table.codes.max(1) + 1).tolist() != counts or sum(counts[1:]) > limits.LEVERAGE_LEVELS:
            return False
    if effects.root is None or effects.links is None:
        return effects.root is effects.links
    levels = sum(len(factor.levels) for factor in later)
    return (len(effects.links), len(effects.root)) == (len(first.levels), levels)


_SCORES = such_that(
    Field(
        lambda scores, file: map_of(NUMBER).write(scores, file) | {"n": int(scores["n"])},
        lambda data, file: map_of(NUMBER).read(data, file) | {"n": COUNT.read(data["n"], file)},
    ),
    lambda scores: scores.keys() == {"n", "rmse", "mae", "r2"},
)
_ERRORS = record(
    records.Errors,
    meat=such_that(array(X, X), lambda meat: np.isfinite(meat).all(), mark("errors")),
    scale=NUMBER,
    se=array(X),
    freedom=("df", NUMBER),
    clusters=list_of(COUNT),
    lags=optional(COUNT),
    undefined=map_of(list_of(COUNT)),
    df_each=optional(array(X)),
    overlaps=optional(
        record(
            records.Overlaps,
            own=array("clusters", X, X),
            shared=array("clusters", "signs", X),
            signs=array("signs"),
        )
    ),
)
_TUNING = record(
    records.Tuning,
    lassos=array("candidates"),
    ridges=array("candidates"),
    errors=array("candidates"),
    se=array("candidates"),
    scale=NUMBER,
    chosen=COUNT,
    folds=COUNT,
    counts=optional(array("candidates", kinds="i")),
)
_CALIBRATION = such_that(
    record(
        records.Calibration,
        count=COUNT,
        centre=NUMBER,
        reaches=("sizes", array("")),
        spread=optional(record(records.Spread, slopes=_FINITE_VECTOR, low=FINITE, high=FINITE)),
    ),
    lambda calibration: bool(calibration.count) <= len(calibration.sizes) <= calibration.count,
    mark("intervals"),
)
_IMPUTATION = such_that(
    record(
        ImputationVariance,
        columns=such_that(NAMES, bool),
        products=array("", "imputed"),
        residual_products=array("imputed"),
        complete_variance=SIZE,
        overall_variance=SIZE,
    ),
    lambda imputation: len(imputation.products) in (1, len(imputation.residual_products)),
    mark("intervals"),
)
_APPRAISAL = record(records.Appraisal, automatic=_SCORES, plain=optional(_SCORES), folds=COUNT)
_CHOICE = record(
    records.Choice,
    left_out=NAMES,
    rows=COUNT,
    exhaustive=FLAG,
    leaks=NAMES,
    appraisal=optional(converted(optional(_APPRAISAL), lambda later: later(), records.Deferred.of)),
)
_SKETCH = record(Sketch, values=array("points"), counts=array("points"))
_FIT = record(
    dict,
    solution=_SOLUTION,
    moments=shared(
        Field(lambda m, f: _MOMENTS.write(_with_margins(m.uncoded or m), f), _read_moments)
    ),
    response=COUNT,
    tally=shared(TALLY),
    penalty=optional(
        record(
            records.Strength, ridge=SIZE, lasso=SIZE, standardize=FLAG, components=optional(COUNT)
        )
    ),
    effects=optional(shared(such_that(_EFFECTS, _effects_agree, mark("effects")))),
    errors=optional(_ERRORS),
    robust=optional(record(records.Robust, scale=SIZE, outliers=COUNT, r2=optional(NUMBER))),
    tuning=optional(such_that(_TUNING, lambda t: t.chosen < len(t.errors), mark("folds"))),
    holdout=optional(
        record(
            records.Holdout,
            train=_SCORES,
            test=_SCORES,
            baseline=_SCORES,
            unscored=COUNT,
            split=such_that(TEXT, lambda split: split in ("random", "time", "group")),
        )
    ),
    calibration=optional(converted(_CALIBRATION, lambda deferred: deferred(), records.Deferred.of)),
    imputation=optional(converted(_IMPUTATION, lambda deferred: deferred(), records.Deferred.of)),
    choice=optional(_CHOICE),
    instruments=optional(INSTRUMENTS),
    correction=NUMBER,
    correction_se=NUMBER,
    residuals=(
        "sketch",
        optional(such_that(_SKETCH, lambda s: len(s.counts) and s.counts.min() > 0)),
    ),
    group=optional(Field(lambda g, _: [*g[0], g[1]], lambda g, f: (NAMES.read(g, f)[:-1], g[-1]))),
)


def _write_fit(fit: FitResult, file: File) -> Any:
    """It has a coding of its own if it is for a group, or for a batch of the responses."""
    own = None if fit.coding is file.context["coding"] else fit.coding
    return {
        "coding": OWN_CODING.write(own, file),
        "quantile": fit.options.quantile,
        **_FIT.write(fit, file),
    }


def _read_fit(data: Any, file: File) -> FitResult:
    coding = OWN_CODING.read(data["coding"], file) or file.context["coding"]
    design = coding.design
    count = coding.size + len(design.response_names)
    file = file.scope(**{X: coding.size, XY: count, SHARES: count - 1})
    file.context["coding"] = coding
    parts = _FIT.read(data, file)
    effects = parts.pop("effects")
    options = file.context["options"]
    if options.quantiles:
        require(data["quantile"] in options.quantiles, mark("quantiles"))
        options = options.changed(quantile=data["quantile"])
    fit = FitResult(
        coding=coding,
        options=options,
        notes=file.context["notes"],
        transformation=effects or IDENTITY,
        **parts,
    )
    absorbed = sorted(tuple(columns) for columns, _ in fit.transformation.groupings)
    require(absorbed == sorted(design.absorbed), mark("effects"))
    require(bool(effects) == bool(fit.moments.removed), mark("effects"))
    require(fit.response < fit.moments.responses, mark("responses"))
    require(set(fit.tally.ranges or ()) <= set(design.predictor_columns[0]), mark("ranges"))
    require(
        fit.penalty or (fit.solution.root is not None and fit.moments.complete), mark("moments")
    )
    require(len(fit.solution.smooths) == len(design.smooths), mark("terms"))
    require(bool(fit.choice) == bool(design.candidates), mark("terms"))
    require(bool(fit.instruments) == fit.instrumented, mark("instruments"))
    if fit.imputation:
        imputation = fit.imputation()
        count = sum(np.size(design.fill[name]) for name in imputation.columns)
        require(count == len(imputation.residual_products), mark("intervals"))
    parameters = fit.solution.parameters
    require(0 <= parameters <= fit.n + 1 or (fit.penalty and isnan(parameters)), mark("statistics"))
    undefined = fit.errors.undefined.values() if fit.errors else ()
    require(all(j < coding.size for columns in undefined for j in columns), mark("errors"))
    require(not fit.errors or fit.solution.root is not None, mark("errors"))
    return fit


FIT = Field(_write_fit, _read_fit)
