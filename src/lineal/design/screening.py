"""Finding the values in a block that a fit cannot use."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from lineal.errors import LinealError
from lineal.kernels.columns import all_finite
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.tables.base import Block, Labels

GAP = "(missing)"  # the level that a factor's gaps become


def absences(
    block: Block, infinite_is_absent: bool = False, tolerated: Mapping[str, Any] = frozendict()
) -> dict[str, Array]:
    """The rows that lack a value, for each column where some do. Those whose fill value is text in
    `tolerated` are left to their curves."""
    gaps: dict[str, Array] = {}
    for name, values in () if _plainly_finite(block) else block.numbers.items():
        stored: Any = values.data if hasattr(values, "toarray") else values
        if (
            stored.dtype.kind != "f"
            or isinstance(tolerated.get(name), str)
            or np.isfinite(stored).all()
        ):
            continue
        for rows, label, entries in _not_finite(name, values):
            if not infinite_is_absent and np.isinf(entries).any():
                first = np.argmax(np.isinf(entries))
                raise LinealError(
                    tr(
                        "Column {label!r} is infinite in {row}. Correct the value or make it "
                        "missing.",
                        label=label,
                        row=block.where(rows[first]),
                    )
                )
            gaps[label] = np.zeros(block.size, dtype=bool)
            gaps[label][rows] = True
    for name, gap in label_gaps(block).items():
        gaps[name] = gap | gaps.get(name, False)
    return gaps


def _plainly_finite(block: Block) -> bool:
    """One call for all the vectors. A matrix is quicker to read in its own order."""
    columns = block.numbers.values()
    if any(type(values) is not np.ndarray or values.ndim > 1 for values in columns):
        return False
    fractional = [values for values in columns if values.dtype.kind == "f"]
    return not fractional or all_finite(fractional)


def label_gaps(block: Block) -> dict[str, Array]:
    return {name: c.codes < 0 for name, c in block.labels.items() if c.codes.min(initial=0) < 0}


def _not_finite(name: str, values: Any) -> list[tuple[Array, str, Array]]:
    """The rows, name and values of each column's entries that are not finite."""
    if values.ndim == 1:
        rows = np.flatnonzero(~np.isfinite(values))
        return [(rows, name, values[rows])]
    if hasattr(values, "toarray"):
        stored = values.tocoo()
        bad = ~np.isfinite(stored.data)
        rows, columns, entries = (each[bad] for each in (stored.row, stored.col, stored.data))
    else:
        rows, columns = np.nonzero(~np.isfinite(values))
        entries = values[rows, columns]
    masks = ((j, columns == j) for j in np.unique(columns))
    return [(rows[mask], f"{name.lower()}{j + 1}", entries[mask]) for j, mask in masks]


def refuse_missing(block: Block, gaps: Mapping[str, Array]) -> NoReturn:
    name = min(gaps, key=lambda name: int(np.argmax(gaps[name])))
    raise LinealError(
        tr(
            "Column {name!r} has a missing value in {row}. With missing='drop' such rows are left "
            "out.",
            name=name,
            row=block.where(int(np.argmax(gaps[name]))),
        )
    )


def check_weights(block: Block, name: str) -> Array:
    """Which rows have a weight other than zero."""
    weights = block.numbers[name]
    if (negative := weights < 0).any():
        row = int(np.argmax(negative))
        raise LinealError(
            tr(
                "Weights cannot be negative, but {name!r} is {value:g} in {row}.",
                name=name,
                value=weights[row],
                row=block.where(row),
            )
        )
    return weights != 0


def filled(block: Block, fill: Mapping[str, Any]) -> tuple[Block, dict[str, Array]]:
    """The block with learned values in its gaps, and the rows that had gaps, by column."""
    numbers: dict[str, Any] = dict(block.numbers)
    labels = dict(block.labels)
    gaps: dict[str, Any] = {}
    for name, value in fill.items():
        if name in labels and (gap := labels[name].codes < 0).any():
            names = [*labels[name].names, value if isinstance(value, str) else GAP]
            labels[name] = Labels.of_text(np.where(gap, len(names) - 1, labels[name].codes), names)
            gaps[name] = gap
        if hasattr(numbers.get(name), "toarray"):
            stored = numbers[name].tocoo()
            if (gap := np.isnan(stored.data)).any():
                stored.data = np.where(gap, np.asarray(value, np.float64)[stored.col], stored.data)
                numbers[name] = stored.asformat(numbers[name].format)
                gaps[name] = np.bincount(stored.row[gap], minlength=block.size) > 0
        elif name in numbers and (gap := np.isnan(numbers[name])).any():
            if not isinstance(value, str):
                numbers[name] = np.where(gap, np.asarray(value, dtype=np.float64), numbers[name])
            gaps[name] = gap.reshape(block.size, -1).any(1)
    return replace(block, numbers=numbers, labels=labels), gaps
