"""Average marginal effects: how the prediction changes with one column, on average over the rows
that were fitted. Every row counts alike, whatever its weight."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product
from math import prod
from typing import Any

import numpy as np

from lineal import limits
from lineal.design.crossing import cross
from lineal.design.derivatives import derivatives
from lineal.design.design import FormulaDesign, MatrixDesign
from lineal.design.new_rows import new_rows
from lineal.design.source import Source
from lineal.errors import LinealError
from lineal.inference.combinations import estimates
from lineal.inference.means import keyed
from lineal.inference.nesting import find_present_levels
from lineal.inference.random_effects import find_zeroed_terms
from lineal.inference.reference_grid import (
    Training,
    columns_named,
    formula_of,
    own_term,
    parse_stated_values,
)
from lineal.language import mark, tr
from lineal.numerics.double_double import Array
from lineal.numerics.groups import level_sums
from lineal.results.result import FitResult
from lineal.tables.base import Block, Labels
from lineal.tables.names import level_name, sorted_levels

_CHUNK_CELLS = 1 << 19
Change = Callable[[Block], Array]  # of each row of the design, and last of the offset
Sums = dict[tuple[str, ...], Array]  # by the levels of `within`, with the count last


@np.errstate(all="ignore")
def slopes(
    fit: FitResult,
    column: str,
    within: str | Sequence[str] | None,
    training: Training,
    at: Mapping[str, Any] | None,
    level: float,
) -> dict[str, Any]:
    """A factor has the average difference of each level from its reference. With `at`, there is a
    result for each combination of its values, which stand in for those of every row."""
    coding = fit.coding
    if isinstance(coding.design, MatrixDesign) and column in fit.terms and not (within or at):
        return _described(fit, {}, [column], _own(fit, coding.names.index(column) - 1), level)
    design = formula_of(fit, mark("Slopes of anything but a coefficient"))
    if len(names := columns_named(design, column)) != 1:
        raise LinealError(tr("Name one column, as in slopes('x') or slopes('x', within='g')."))
    name = names[0]
    groups = columns_named(design, within)
    stated = parse_stated_values(fit, at)
    if compared := stated.keys() & {*groups, *[name] * (name in coding.column_levels)}:
        raise LinealError(
            tr(
                "The slopes compare the levels of {name}, so leave it out of at.",
                name=min(compared),
            )
        )
    zeroed = find_zeroed_terms(design, [name, *groups, *stated])
    if not (groups or stated) and (term := _lone_term(design, name, zeroed)) is not None:
        return _described(fit, {}, [name], _own(fit, term), level)  # which needs no rows
    changes = _changes(fit, name)
    settings = _list_settings(stated)
    steps = [partial(_apply_at, change, each) for each in settings for change in changes.values()]
    sums = _summed(training().changed(collapsed=True), steps, groups, coding.size)
    orders = [
        sorted_levels({cell[k] for cell in sums}, design.declared.get(g, ()))
        for k, g in enumerate(groups)
    ]
    cells = sorted(sums, key=lambda cell: list(map(list.index, orders, cell, strict=True))[::-1])
    rows = np.vstack([(sums[cell][:-1] / sums[cell][-1]).reshape(len(steps), -1) for cell in cells])
    if not rows.any() and not stated:
        raise LinealError(
            tr("{name} enters the formula only in steps, so it has no slope. See means.", name=name)
        )
    rows[:, np.flatnonzero(np.isin(coding.terms, zeroed))] = 0.0
    if not np.isfinite(rows).all():
        raise LinealError(
            tr("The slope of {name} is infinite in some rows, as that of sqrt is at 0.", name=name)
        )
    labels = list(product(cells, settings, changes))
    keys = {other: [setting[other] for _, setting, _ in labels] for other in stated}
    keys |= {group: [cell[k] for cell, _, _ in labels] for k, group in enumerate(groups)}
    return _described(fit, keys, [label for _, _, label in labels], rows, level)


def _lone_term(design: FormulaDesign, name: str, zeroed: Sequence[int]) -> int | None:
    """The term that is this column of numbers, if no other but the `zeroed` is made of it."""
    term = own_term(design, name)
    terms = enumerate([*design.terms, design.offsets])
    others = [each for k, each in terms if k != term and k not in zeroed]
    return None if any(name in node.columns for node in chain(*others)) else term


def _list_settings(stated: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """Each combination of the `stated` values. The first column changes fastest, as in means."""
    if (count := prod(map(len, stated.values()))) > limits.STATED_COMBINATIONS:
        raise LinealError(
            tr(
                "at gives {count:,} combinations of values, and the limit is {limit:,}.",
                count=count,
                limit=limits.STATED_COMBINATIONS,
            )
        )
    combinations = product(*reversed(list(stated.values())))
    return [dict(zip(stated, reversed(values), strict=True)) for values in combinations]


def _apply_at(change: Change, setting: Mapping[str, Any], block: Block) -> Array:
    return change(_set_constant_columns(block, setting))


def _set_constant_columns(block: Block, setting: Mapping[str, Any]) -> Block:
    """The `block` with each column in `setting` at its value in every row."""
    numbers = dict(block.numbers)
    labels = dict(block.labels)
    for name, value in setting.items():
        if name in numbers:
            numbers[name] = np.full(block.size, float(value))
        if name in labels:
            labels[name] = Labels.of_text(np.zeros(block.size), [level_name(value)])
    return replace(block, numbers=numbers, labels=labels)


def _own(fit: FitResult, term: int) -> Array:
    return np.append(fit.coding.terms == term, 0.0)[None]


def _described(
    fit: FitResult, keys: dict[str, Any], names: list[str], rows: Array, level: float
) -> dict[str, Any]:
    figures = estimates(fit, rows[:, :-1], level, rows[:, -1])
    del figures["df"]
    return keyed(keys, {"term": names, **figures})


def _changes(fit: FitResult, name: str) -> dict[str, Change]:
    coding = fit.coding
    if name not in coding.column_levels:
        return {name: partial(derivatives, coding, name=name)}
    reference, *levels = find_present_levels(fit)[name]
    if not 0 < len(levels) < limits.COMPARED_LEVELS:
        raise LinealError(
            tr("Slopes take a factor of 2 to {limit} levels.", limit=limits.COMPARED_LEVELS)
        )

    def rows_at(block: Block, level: str) -> Array:
        rows = new_rows(coding, _set_constant_columns(block, {name: level}), False)[0]
        return np.column_stack([coding.matrix(rows), rows.with_offset(np.zeros(block.size))])

    def change(block: Block, level: str) -> Array:
        return rows_at(block, level) - rows_at(block, reference)

    return {f"{name}: {level} - {reference}": partial(change, level=level) for level in levels}


def _summed(source: Source, changes: Sequence[Change], groups: list[str], width: int) -> Sums:
    def merge(first: Sums, second: Sums) -> Sums:
        if len(first.keys() | second.keys()) > 100 * limits.COMPARED_LEVELS:
            raise LinealError(tr("There are too many levels in within. Name a factor."))
        return first | {cell: first.get(cell, 0) + sums for cell, sums in second.items()}

    def summarise(whole: Block) -> Sums:
        usable = source.screen(whole)[0]
        sums: Sums = {}
        for start in range(0, usable.size, step := max(_CHUNK_CELLS // width, 256)):
            block = usable.at(np.arange(start, min(start + step, usable.size)))
            labels = [block.labels.get(g) or Labels.of_numbers(block.numbers[g]) for g in groups]
            codes, cells = cross(labels)
            codes = np.broadcast_to(codes, block.size)
            parts = (*changes, lambda block: np.ones(block.size))
            totals = np.hstack(
                [level_sums(codes, len(cells), [f(block)], block.counts) for f in parts]
            )
            sums = merge(sums, dict(zip(cells, totals, strict=True)))
        return sums

    return source.reduce_blocks(summarise, merge)
