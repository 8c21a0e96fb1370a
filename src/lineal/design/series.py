"""Values of a fit's rows, with where each row stands along `time` within `unit`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lineal.design.rows import Rows
from lineal.design.source import Source
from lineal.numerics.double_double import Array
from lineal.tables.base import Labels, Request
from lineal.tables.calendar import FILLED_NUMBERS
from lineal.tables.subsets import stacked
from lineal.tables.timeline import Timeline


def along_time(
    source: Source, reduce: Callable[..., list[Any]], values: Callable[[Rows], Array]
) -> tuple[Array, Timeline]:
    """`reduce` makes a pass over the source's rows, and joins the lists that they give."""
    time = source.roles["time"][0]
    unit = source.roles.get("unit", [None])[0]

    def collect(rows: Rows) -> list[Any]:
        units = rows.block.labels[unit] if unit else None
        return [(values(rows), rows.block.numbers[time], units)]

    parts, times, labels = zip(*reduce(collect), strict=True)
    units = Labels.pooled(labels) if unit else None
    fitted_times = np.concatenate(times)
    build = partial(
        Timeline, dates=time in source.dates, period=source.period, filled=FILLED_NUMBERS
    )
    timeline = build(fitted_times, units)
    if timeline.calendar.kind in ("listed", "rows") and source.table.size != len(fitted_times):
        # The rows that were dropped may be all that is missing from an even grid.
        request = Request([time], [unit] if unit else [])
        whole = stacked(list(source.table.blocks(request)))
        calendar = build(whole.numbers[time], whole.labels.get(unit or "")).calendar
        timeline = build(fitted_times, units, calendar=calendar)
    return np.concatenate(parts), timeline
