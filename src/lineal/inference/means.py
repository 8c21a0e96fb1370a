"""Adjusted means, and the differences between them, on the scale of the formula's response."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from lineal import limits
from lineal.errors import LinealError
from lineal.inference.combinations import estimates
from lineal.inference.distributions import tukey_p_value
from lineal.inference.nesting import find_nesting
from lineal.inference.random_effects import find_random_terms, find_zeroed_terms
from lineal.inference.reference_grid import (
    Training,
    Values,
    average_rows,
    columns_named,
    formula_of,
    reference_values,
)
from lineal.language import mark, tr
from lineal.numerics.double_double import Array
from lineal.results.result import FitResult
from lineal.tables.names import level_name

Names = str | Sequence[str]


def _grid(
    fit: FitResult,
    factors: Names,
    within: Names | None,
    training: Training,
    at: Mapping[str, Any] | None,
) -> tuple[dict[str, Values], list[str], list[str]]:
    """The columns are in reverse, so that the first changes fastest, as in R."""
    design = formula_of(fit, mark("Adjusted means"))
    compared = columns_named(design, factors)
    outer = [name for name in columns_named(design, within) if name not in compared]
    if not compared:
        raise LinealError(tr("Name a factor, as in means('g') or means('g', at={'x': 5})."))
    values = reference_values(fit, training, at)
    stated = columns_named(design, list(at or ()))
    for name in compared + outer:
        if len(values[name]) < 2 and name not in (*stated, *design.predictor_columns[1]):
            raise LinealError(
                tr(
                    "{name} is a number, not a factor. For its effect see slopes, or state its "
                    "values as in at={{{name!r}: [1, 2]}}.",
                    name=name,
                )
            )
    # Several values of a number are each wanted, where several levels limit an average.
    numbers = (name for name in stated if name not in design.predictor_columns[1])
    outer += [name for name in numbers if len(values[name]) > 1 and name not in compared + outer]
    return values, compared[::-1], outer[::-1]


def _average_over_population(
    fit: FitResult,
    values: dict[str, Values],
    kept: list[str],
    at: Mapping[str, Any] | None,
    training: Training,
) -> tuple[Array, Array]:
    """`average_rows`, with the random effects at zero unless their levels are asked for, or
    those of a factor nested in them."""
    design = formula_of(fit, mark("Adjusted means"))
    conditioned = {*kept, *columns_named(design, list(at or ()))}
    if groupings := conditioned & set().union(*find_random_terms(design).values()):
        parents = find_nesting(fit, design.predictor_columns[1], training)
        conditioned.update(*(parents.get(name, ()) for name in groupings))
    zeroed = find_zeroed_terms(design, conditioned)
    terms = (term for k, term in enumerate(design.terms) if k not in zeroed)
    columns = {name for term in terms for node in term for name in node.columns}
    return average_rows(fit, values, kept, zeroed, find_nesting(fit, columns, training))


def keyed(keys: dict[str, Any], figures: dict[str, Any]) -> dict[str, Any]:
    """A column that has the name of a figure is put in backticks."""
    return {f"`{name}`" if name in figures else name: each for name, each in keys.items()} | figures


def _cells(values: dict[str, Values], names: list[str], repeats: int = 1) -> dict[str, list[Any]]:
    cells = [cell for cell in product(*(values[name] for name in names)) for _ in range(repeats)]
    return {name: [cell[k] for cell in cells] for k, name in reversed(list(enumerate(names)))}


def means(
    fit: FitResult, factors: Names, training: Training, at: Mapping[str, Any] | None, level: float
) -> dict[str, Any]:
    values, compared, outer = _grid(fit, factors, None, training, at)
    names = outer + compared
    rows, constants = _average_over_population(fit, values, names, at, training)
    figures = estimates(fit, rows, level, constants)
    shown = {"mean": figures["estimate"], **{key: figures[key] for key in ("se", "lower", "upper")}}
    return keyed(_cells(values, names), shown)


def contrasts(
    fit: FitResult,
    factors: Names,
    within: Names | None,
    training: Training,
    at: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """Tukey's adjustment counts the pairs within one level of `within` as a family."""
    values, names, outer = _grid(fit, factors, within, training, at)
    count = prod(len(values[name]) for name in names)
    if not 2 <= count <= limits.COMPARED_LEVELS:
        raise LinealError(
            tr(
                "Contrasts take from 2 to {limit} means, not {count:,}.",
                limit=limits.COMPARED_LEVELS,
                count=count,
            )
        )
    rows, constants = _average_over_population(fit, values, outer + names, at, training)
    cells = zip(*_cells(values, names).values(), strict=True)
    labels = [" ".join(map(level_name, cell)) for cell in cells]
    first, second = np.triu_indices(count, 1)
    families = []
    for own, offsets in zip(
        rows.reshape(-1, count, rows.shape[1]), constants.reshape(-1, count), strict=True
    ):
        figures = estimates(fit, own[first] - own[second], 0.95, offsets[first] - offsets[second])
        known = np.isfinite(figures["estimate"])
        size = len({*first[known], *second[known]})
        p = [tukey_p_value(t, size, df) for t, df in zip(figures["t"], figures["df"], strict=True)]
        families.append(np.array([figures["estimate"], figures["se"], p]))
    pairs = [f"{labels[a]} - {labels[b]}" for a, b in zip(first, second, strict=True)]
    shown = dict(zip(("estimate", "se", "p"), np.hstack(families), strict=True))
    return keyed(_cells(values, outer, len(pairs)), {"contrast": pairs * len(families), **shown})
