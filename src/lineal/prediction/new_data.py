"""Opening the data that a fitted model is applied to."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from lineal.design.coding import Coding
from lineal.design.design import FormulaDesign
from lineal.design.lags import stored_names, with_lags
from lineal.errors import LinealError
from lineal.estimation.inputs import as_matrix, by_position, check_kinds, reading_of
from lineal.language import tr
from lineal.options import Options
from lineal.tables.arrays import ArrayTable, as_numbers, check_alignment
from lineal.tables.base import Purpose, Request, Table
from lineal.tables.frames import FrameTable
from lineal.tables.opening import is_frame, is_table, open_table
from lineal.tables.sentinels import with_sentinels


def open_new(
    coding: Coding,
    fitted: Options,
    given: Mapping[str, Any],
    data: Any,
    y: Any = None,
    responses: bool = False,
) -> tuple[Table, Request]:
    """The table, and what to read from it. Only `na` carries over from the fit, since the new file
    may be saved in another style."""
    design = coding.design
    options = Options.of(
        {"na": fitted.na, **given} if fitted.na else given, ("Reading", "Running", "by")
    )
    groups = [*chain(*design.absorbed), *(fitted.columns("by") if fitted.by is not None else ())]
    values = {} if options.by is None else dict(zip(fitted.columns("by"), options.by, strict=False))
    if any(name.startswith("(by") for name in groups) != bool(values):
        raise LinealError(
            tr("Give by=, the rows' groups, if and only if the fit was given them as values.")
        )
    numbers, labels = design.predictor_columns
    if responses:
        numbers = numbers + design.response_columns[0]
        labels = labels + design.response_columns[1]
    if not isinstance(design, FormulaDesign):
        if options.client is not None:
            raise LinealError(tr("A model of arrays predicts on this machine; leave out client."))
        arrays = _arrays(design.width, data, y, responses) | {
            k: np.asarray(v) for k, v in values.items()
        }
        return with_sentinels(ArrayTable(arrays), options.na), Request(numbers, groups)
    labels = labels + groups
    known = coding.column_levels
    lags = {name: lag for name, lag in design.lags.items() if name in (*numbers, *labels)}
    panel = [*fitted.columns("time"), *fitted.columns("unit")] if lags else []
    reading = reading_of(options, [*stored_names([*numbers, *labels], lags), *panel])
    reading = replace(
        reading,
        likely=tuple(design.response_columns[0]),
        levels=tuple(name for names in known.values() for name in names[:10]),
    )
    if not is_table(data):
        if groups or lags:
            raise LinealError(
                tr("This model matches columns by name; give it a table or a dictionary.")
            )
        data = by_position(design, data)
    if y is None and not values:
        table = open_table(data, reading, options.client)
    else:
        table = with_sentinels(_beside(design, data, y, values), options.na)
    table = with_lags(table, lags, fitted, design.calendar)
    check_kinds(design, table, numbers)
    purpose: Purpose = "score" if responses else "predict"
    return table, Request(numbers, labels, known, units=design.units, purpose=purpose)


def _beside(design: FormulaDesign, data: Any, y: Any, extra: dict[str, Any]) -> Table:
    names = [] if y is None else design.response_columns[0]
    check_alignment(data, y, *extra.values())
    if not is_frame(data) or (y is not None and as_matrix(y).shape[1] != len(names)):
        raise LinealError(tr("Give the true values, and any groups, as columns of the data."))
    table = FrameTable.of(data)
    truths = zip(names, () if y is None else as_matrix(y).T, strict=True)
    return table.beside(extra | {name: v for name, v in truths if name not in table.header.names})


def _arrays(width: int, data: Any, y: Any, responses: bool) -> dict[str, Any]:
    if type(data) is not np.ndarray and is_table(data) and not is_frame(data):
        raise LinealError(tr("This model was fitted on arrays, so it predicts from arrays."))
    x = as_numbers(data, "X")
    x = x if x.ndim == 2 else x[:, None] if width == 1 else x[None]
    if x.shape[1] != width:
        raise LinealError(
            tr(
                "The model was fitted on {fitted} columns, but X has {given}.",
                fitted=width,
                given=x.shape[1],
            )
        )
    if responses and y is None:
        raise LinealError(tr("Give the true values too: score(X, y)."))
    check_alignment(data, y)
    return {"X": x, "y": as_numbers(y, "y")} if responses else {"X": x}
