"""Dates are held as days since 1970, so a plain number must never be taken for one."""

from collections.abc import Iterable, Mapping

from lineal.design.evaluation import text_comparison
from lineal.design.expressions import COMPARISONS
from lineal.design.syntax import Node
from lineal.errors import LinealError
from lineal.language import tr
from lineal.tables.base import Kind

_PARTS = ("month", "yearday", "weekday", "hour")


def require_dates(variables: Iterable[Node], kinds: Mapping[str, Kind]) -> None:
    """Wherever a part of a date is taken, or a date is written out beside a column."""
    for node in (node for variable in variables for node in variable.walk()):
        part = node.kind == "call" and node.value in _PARTS
        written = node.kind == "operator" and any(each.kind == "text" for each in node.operands)
        numbers = {kinds[name] for name in node.columns} == {"number"}
        if numbers and (part or (written and not text_comparison(node))):
            raise LinealError(
                tr(
                    "{term} needs dates, but {name} holds plain numbers. Convert it to dates, or "
                    "work with its numbers, written without quotes.",
                    term=node.label,
                    name=node.columns[0],
                )
            )


def refuse_numbers_for_dates(condition: Node, kinds: Mapping[str, Kind]) -> None:
    """In day > 2020, the number would be a day in 1975."""
    for node in condition.walk():
        if node.kind == "operator" and node.value in COMPARISONS:
            sides = {kinds[n.value] if n.kind == "column" else f"({n.kind})" for n in node.operands}
            if sides == {"date", "(number)"}:
                raise LinealError(
                    tr(
                        "{name} holds dates, so compare it with a date in quotes, such as "
                        "'2024-01-31'.",
                        name=node.columns[0],
                    )
                )
