"""Which levels of the factors occur in the training rows, and which factors are nested."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.source import Source
from lineal.design.syntax import own_column
from lineal.errors import LinealError
from lineal.numerics.double_double import Array, rounded
from lineal.results.result import FitResult
from lineal.tables.base import Block
from lineal.tables.levels import Levels

# For each nested factor and each of its parents, the parent's level at each of its own.
Nesting = Mapping[str, Mapping[str, Mapping[str, str]]]
Codes = dict[str, Array]  # indices into each factor's levels, or −1


def find_present_levels(fit: FitResult) -> dict[str, Sequence[str]]:
    """The levels of each factor that is a column, without those that only other groups of `by`
    have. The reference comes first."""
    coding = fit.coding
    levels = coding.column_levels
    if not fit.group or fit.moments.uncoded or not isinstance(coding.design, FormulaDesign):
        return levels
    for index, piece in enumerate(coding.design.pieces):
        name = own_column(piece.factors[0]) if piece.factors else None
        if name and len(piece.variables) == 1 and not fit.transformation:
            columns = coding.positions([(index, 0, (level,)) for level in levels[name]])
            shares = np.append(fit.moments.means[: coding.size], 0.0)[columns]
            shares[columns == coding.size] = 1 - shares.sum()
            levels[name] = [
                k for k, share in zip(levels[name], shares, strict=True) if share > 1e-12
            ]
    return levels


def find_nesting(
    fit: FitResult, names: Collection[str], get_source: Callable[[], Source]
) -> Nesting:
    """Among the factors `names`. One is nested in another if each of its levels occurs with only
    one of the other's. Of two that determine each other, the later is the nested one."""
    levels = {k: v for k, v in find_present_levels(fit).items() if k in names and len(v) > 1}
    nesting: dict[str, dict[str, dict[str, str]]] = {}
    for child, own, others in (
        _list_cooccurrences(fit, levels, get_source) if len(levels) > 1 else ()
    ):
        for parent, codes in others.items():
            known = codes >= 0
            parent_codes = np.full(len(levels[child]), -1)
            parent_codes[own[known]] = codes[known]
            is_nested = parent_codes.min() >= 0 and (parent_codes[own] == codes)[known].all()
            if is_nested and parent != child and parent not in _list_children(nesting, child):
                mapping = zip(levels[child], parent_codes.tolist(), strict=True)
                nesting.setdefault(child, {})[parent] = {k: levels[parent][j] for k, j in mapping}
    return nesting


def _list_children(nesting: Nesting, parent: str) -> list[str]:
    return [child for child, parents in nesting.items() if parent in parents]


def _list_cooccurrences(
    fit: FitResult, levels: Mapping[str, Sequence[str]], get_source: Callable[[], Source]
) -> Iterator[tuple[str, Array, Codes]]:
    """For each factor, from the last: its codes, and those of every factor that occur with them."""
    design = fit.coding.design
    crosstab = fit.moments.uncoded and fit.moments.uncoded.cells
    if crosstab and isinstance(design, FormulaDesign):
        key_codes = {name: np.full(len(crosstab.keys), -1) for name in levels}
        positions = {name: Levels.named(each).positions for name, each in levels.items()}
        for index, (piece, _, cell) in enumerate(crosstab.keys):
            for node, level in zip(design.pieces[piece].factors, cell, strict=True):
                if (name := own_column(node) or "") in levels and not design.pieces[piece].numeric:
                    key_codes[name][index] = positions[name].get(level, -1)
        pairs = crosstab.pairs[rounded(crosstab.products) != 0]
        ends = [pairs >> 32, pairs & 0xFFFFFFFF]
        first, second = np.concatenate(ends), np.concatenate(ends[::-1])
        for name in reversed(list(levels)):
            known = key_codes[name][first] >= 0
            others = {other: codes[second[known]] for other, codes in key_codes.items()}
            yield name, key_codes[name][first[known]], others
    elif fit.solution.dependencies is not None:  # which nested factors always cause
        with suppress(LinealError):  # without the rows, means that need the nesting stay null
            codes = _read_distinct_cells(get_source(), levels)
            yield from ((name, codes[name], codes) for name in reversed(list(levels)))


def _read_distinct_cells(source: Source, levels: Mapping[str, Sequence[str]]) -> Codes:
    known = {name: Levels.named(each) for name, each in levels.items()}

    def find_cells(block: Block) -> Array:
        labels = source.screen(block)[0].labels
        return np.unique([each.find(labels[name]) for name, each in known.items()], axis=1)

    cells = source.reduce_blocks(find_cells, lambda a, b: np.unique(np.hstack([a, b]), axis=1))
    return dict(zip(levels, cells, strict=True))


def add_related_factors(nesting: Nesting, names: Collection[str]) -> set[str]:
    """The `names`, with every factor that a chain of nestings links to one of them."""
    related = set(names)
    for _ in nesting:
        for child, parents in nesting.items():
            if related & {child, *parents}:
                related |= {child, *parents}
    return related


def compute_cell_weights(
    nesting: Nesting, values: Mapping[str, list[Any]], names: Sequence[str]
) -> Array:
    """Over the grid of the `values` of these columns, with an axis for each. The levels of a nested
    factor share their parents' weight evenly, and have none under other parents."""
    grid = dict(zip(names, np.indices([len(values[n]) for n in names], sparse=True), strict=True))
    weights = np.ones([len(values[name]) for name in names])
    for child in nesting.keys() & grid.keys():
        mappings = nesting[child]
        parents = [tuple(each[level] for each in mappings.values()) for level in values[child]]
        sibling_counts = Counter(parents)
        weights /= np.array([sibling_counts[each] for each in parents])[grid[child]]
        for parent, expected in zip(mappings, np.array(parents, object).T, strict=True):
            weights *= expected[grid[child]] == np.array(values[parent], object)[grid[parent]]
    return weights
