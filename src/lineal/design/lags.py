"""lag() and diff(). The lag of an expression is that expression of lagged columns, which the table
supplies. So nothing after the parser needs to know of time."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from lineal.design import syntax
from lineal.design.syntax import Node, compose
from lineal.errors import LinealError
from lineal.language import tr
from lineal.options import Options
from lineal.tables.base import Table
from lineal.tables.calendar import Calendar
from lineal.tables.lagged import Lag, Lagged
from lineal.tables.names import quoted


def lagged(node: Node, periods: int) -> Node:
    if not periods or not node.columns:
        return node
    if node.kind == "column":
        column, before = node.settings.get("lag", (node.value, 0))
        if not before + periods:
            return syntax.column(column)
        name = f"lag({quoted(column)}, {before + periods})"
        lag = Lag(column, before + periods)
        return Node("column", name, key=name, source=name, label=name, settings={"lag": lag})
    spelt = compose("call", "lag", f"lag({{}}, {periods})", [node])
    operands = tuple(lagged(operand, periods) for operand in node.operands)
    return replace(node, key=spelt.key, source=spelt.source, label=spelt.label, operands=operands)


def differenced(node: Node, periods: int) -> Node:
    return compose("operator", "-", "{} - {}", [node, lagged(node, periods)])


def with_lags(
    table: Table, lags: Mapping[str, Lag], options: Options, calendar: Calendar | None
) -> Table:
    if not lags:
        return table
    if not isinstance(options.time, str) or not isinstance(options.unit, str | None):
        raise LinealError(
            tr(
                "lag() and diff() need the order of the rows. Name the column of times with the "
                "option time, and in a panel that of the units with the option unit."
            )
        )
    if table.distributed:
        raise LinealError(
            tr(
                "Cannot combine lag() or diff() with a cluster. That cannot be distributed, since "
                "a row's past may be in any part."
            )
        )
    return Lagged(table, lags, options.time, options.unit, calendar, options.period)


def stored_names(names: Iterable[str], lags: Mapping[str, Lag]) -> list[str]:
    return [lags[name].column if name in lags else name for name in names]
