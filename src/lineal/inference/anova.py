"""A test for each term. Each is of some orthonormal axes in the fit's whitened coordinates: with
classical errors their squares are sums of squares, and with others they get a Wald test."""

from itertools import product
from math import nan, prod
from typing import Any

import numpy as np

from lineal.design.coding import Coding
from lineal.design.design import FormulaDesign
from lineal.design.syntax import Node
from lineal.design.transforms import suffixes
from lineal.errors import LinealError
from lineal.inference.combinations import axes_of, joint_test
from lineal.language import tr
from lineal.numerics.double_double import Array, dot, rounded
from lineal.results.result import FitResult
from lineal.solvers.solution import kept_columns

_TYPES = {"1": 1, "2": 2, "3": 3, "I": 1, "II": 2, "III": 3}


@np.errstate(all="ignore")
def anova(fit: FitResult, given: Any) -> dict[str, Any]:
    if fit.solution.smooths or fit.options.auto:
        raise LinealError(tr("ANOVA is for unpenalised terms. For a curve to test so, use ns()."))
    if fit.penalty:
        raise LinealError(tr("A penalised fit has no standard errors, and so no ANOVA."))
    if (kind := _TYPES.get(str(given).upper())) is None:
        raise LinealError(tr("type must be 1, 2 or 3, not {given!r}.", given=given))
    coding = fit.coding
    names = coding.design.term_names
    squared = fit.classical and not (fit.errors or fit.instrumented)
    coordinates = _coordinates(fit, squared)
    axes_for = (_sequential, _marginal, _balanced)[kind - 1]
    axes = [axes_for(fit, term) for term in range(len(names))]
    tests = [joint_test(fit, a, a @ coordinates, coding.terms == k) for k, a in enumerate(axes)]
    df = np.array([*(test.df for test in tests), fit.df_resid])
    sums = np.array(
        [*(np.square(a @ coordinates).sum() for a in axes), fit.solution.residual_norm**2]
    )
    columns = {
        "term": [*names, "Residuals"],
        "df": df.astype(int),
        "sum_sq": sums if squared else sums * nan,
        "mean_sq": sums / df if squared else sums * nan,
        "f": np.array([*(test.f for test in tests), nan]),
        "p": np.array([*(test.p for test in tests), nan]),
    }
    return (
        columns
        if squared
        else columns | {"df_resid": np.array([*(t.df_resid for t in tests), nan])}
    )


def _coordinates(fit: FitResult, squared: bool) -> Array:
    """Of the fit's plane. The root is triangular, so each is what its column adds to those before
    it. Least squares has them more accurately in its moments."""
    moments = fit.moments
    root = fit.solution.root
    assert root is not None
    if squared:
        column = moments.size + fit.response
        scaled = root * (1 / moments.unit[: moments.size, None])
        return rounded(dot(moments.gram[column, : moments.size], scaled)) / moments.unit[column]
    kept = kept_columns(fit.solution)
    square = rounded(root)[np.ix_(kept, kept)]
    sizes = np.abs(square).max(1)
    coordinates = np.zeros(moments.size)
    coordinates[kept] = np.linalg.solve(
        square / sizes[:, None], rounded(fit.solution.predictor.slopes)[kept] / sizes
    )
    return coordinates


def _selection(columns: Array) -> Array:
    return 1.0 * (np.flatnonzero(columns)[:, None] == np.arange(len(columns)))


def _sequential(fit: FitResult, term: int) -> Array:
    """Type 1: what the term adds to those before it."""
    return _selection((fit.coding.terms == term) & ~np.isnan(fit.solution.coef))


def _marginal(fit: FitResult, term: int) -> Array:
    """Type 2: what it adds to all that do not contain it. As in R's car, the axes are uncorrelated
    with those of the containing terms by the fit's own errors."""
    coding = fit.coding
    containing = np.isin(coding.terms, _containing(coding, term))
    outer = _estimable_axes(fit, _selection(containing))
    both = _estimable_axes(fit, _selection(containing | (coding.terms == term)))
    covarying = outer @ fit.errors.meat if fit.errors else outer
    return np.linalg.svd(both @ covarying.T)[0][:, len(outer) :].T @ both


def _containing(coding: Coding, term: int) -> list[int]:
    """The interactions that a term is part of."""
    if not isinstance(coding.design, FormulaDesign):
        return []
    terms = coding.design.terms
    return [index for index, other in enumerate(terms) if set(terms[term]) < set(other)]


def _balanced(fit: FitResult, term: int) -> Array:
    """Type 3: its effects, averaged evenly over the levels of the other factors. That is what its
    coefficients would be under contrasts that sum to zero."""
    coding = fit.coding
    design = coding.design
    rows = _selection(coding.terms == term)
    if isinstance(design, FormulaDesign) and coding.position:
        columns = _described(coding, design)
        for row, own in zip(rows, np.flatnonzero(coding.terms == term), strict=True):
            numbers, levels, full = columns[own]
            for j, (other_numbers, others, _) in enumerate(columns):
                if other_numbers == numbers:
                    row[j] = _share(coding, levels, full, others)
    return _estimable_axes(fit, rows)


_Column = tuple[dict[Node, int], dict[Node, str], frozenset[Node]]


def _described(coding: Coding, design: FormulaDesign) -> list[_Column]:
    """Each column's numeric parts, its levels, and the factors that it codes in full."""
    blank: _Column = ({}, {}, frozenset())
    columns = [blank] * coding.size
    parts = [
        [
            dict(zip(p.numeric, picks, strict=True))
            for picks in product(*(range(len(suffixes(n))) for n in p.numeric))
        ]
        for p in design.pieces
    ]
    dense = (
        each for piece, own in zip(design.pieces, parts, strict=True) if piece.dense for each in own
    )
    for j, numbers in zip(coding.dense[1:], dense, strict=True):
        columns[j] = numbers, {}, frozenset()
    for (index, part, cell), j in coding.position.items():
        piece = design.pieces[index]
        columns[j] = parts[index][part], dict(zip(piece.factors, cell, strict=True)), piece.full
    return columns


def _share(
    coding: Coding, levels: dict[Node, str], full: frozenset[Node], others: dict[Node, str]
) -> float:
    """Of the column with the `others` levels, in the effect of the one with these."""
    share = 1 / prod(len(coding.levels[node.key]) for node in others if node not in levels)
    for node, level in levels.items():
        if node in full:
            share *= others.get(node, level) == level
        else:
            share *= (others.get(node) == level) - (others.get(node) == coding.levels[node.key][0])
    return share


def _estimable_axes(fit: FitResult, rows: Array) -> Array:
    """Orthonormal axes of the combinations of these rows that can be estimated. An aliased column
    takes the place of one that it depends on."""
    moments = fit.moments
    if (aliases := fit.solution.dependencies) is not None and len(rows):
        spreads = (moments.spreads(centred=False) / moments.unit)[: moments.size]
        spreads = np.where(spreads > 0, spreads, 1.0)
        members = aliases.members.copy()
        members[aliases.columns, np.arange(len(aliases.columns))] = True
        rows = rows / np.abs(rows / spreads).max(1, keepdims=True)
        null = np.where(members, aliases.vectors, 0.0)
        null /= np.linalg.norm(null * (rows.any(0) * spreads)[:, None], axis=0).clip(1e-300)
        combinations, sizes, _ = np.linalg.svd(np.nan_to_num(rows @ null))
        rows = combinations[:, np.count_nonzero(sizes > 1e-9) :].T @ rows
    return np.linalg.qr(axes_of(fit, rows).T)[0].T
