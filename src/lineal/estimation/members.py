"""One of the fits by group or by window, as a result of its own."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from lineal.design.crossing import crossed
from lineal.design.source import Source
from lineal.errors import LinealError, listing, suggestion
from lineal.estimation.groups import group_rows
from lineal.estimation.many import for_parts, part_of
from lineal.estimation.responses import estimate
from lineal.estimation.training import CHANGED
from lineal.estimation.windows import span
from lineal.inference.swept import result_of
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.results.many import ManyResults
from lineal.results.result import FitResult
from lineal.specification import Specification
from lineal.tables.base import Labels
from lineal.tables.levels import Levels
from lineal.tables.names import level_name
from lineal.tables.subsets import Subset


def index_of(many: ManyResults, key: Any) -> int | Array:
    """A fit's position or, for a group that has windows, those of all its fits."""
    whole = isinstance(key, Integral) and not isinstance(key, bool)
    if many.groups is not None and not (whole and many.rows is not None):
        parts = key if isinstance(key, tuple) else [key]
        names = [part if isinstance(part, str) else level_name(part) for part in parts]
        label = crossed([Labels.of_text(np.zeros(1), [name]) for name in names])
        if (group := int(Levels.named(many.groups.names).find(label)[0])) >= 0:
            return group if many.owners is None else np.flatnonzero(many.owners == group)
    if whole and many.rows is not None and len(ends := np.flatnonzero(many.rows == key)) == 1:
        return int(ends[0])
    numbered = many.groups is None or all(name.lstrip("-").isdigit() for name in many.groups.names)
    if whole and -len(many) <= key < (0 if numbered or many.rows is not None else len(many)):
        return int(key) % len(many)
    if many.groups is None or (whole and many.rows is not None):
        raise LinealError(tr("No one window ends at row {key!r}. The rows are in keys.", key=key))
    names = many.groups.names
    hint = suggestion(str(key), names[:1000])
    raise LinealError(
        tr(
            "There is no group {key!r}.{hint} The groups are {groups}.",
            key=key,
            hint=hint,
            groups=listing(names),
        )
    )


def windows_of(many: ManyResults, index: Any) -> ManyResults:
    """Those of one group."""
    assert many.groups is not None and many.rows is not None and many.owners is not None
    return replace(
        many,
        estimates=[each.take(index) for each in many.estimates],
        groups=Levels(many.groups.values[many.owners[index[:1]]]),
        rows=many.rows[index],
        owners=np.zeros(len(index), np.int64),
    )


@np.errstate(all="ignore")
def member(
    many: ManyResults, index: int, source: Source | None
) -> tuple[list[FitResult], Source | None]:
    """Its result for each response, and the source that its rows can be found in."""
    if many.rows is None:
        fits = many.members[index] if many.members else [result_of(many, index)]
        return [replace(f, notes=many.notes, input_paths=many.input_paths) for f in fits], source
    if source is None:
        raise LinealError(
            tr(
                "A window's model is fitted again from its rows, which saved fits do not keep. "
                "They have only what table() shows."
            )
        )
    table = source.table
    end = index
    if many.groups is not None and many.owners is not None:
        table = group_rows(table, many.by, many.groups.names[many.owners[index]])
        end -= int(np.searchsorted(many.owners, many.owners[index]))
    rows = part_of(source, many.coding, Subset(table, span(end, many.options.window)))
    fits = estimate(rows, for_parts(Specification.of(many.options, source.design), many.coding))
    solutions = many.estimates[0].solutions
    same = np.isclose(fits[0].sigma, solutions.sigma[index], 1e-6, 0, equal_nan=True)
    if fits[0].n != solutions.n[index] or not (same or fits[0].exact):
        raise LinealError(tr(CHANGED))
    return [replace(fit, input_paths=many.input_paths) for fit in fits], rows
