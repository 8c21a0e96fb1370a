"""The expressions that a formula is made of."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

lazy from lineal.tables.lagged import Lag
lazy from lineal.tables.names import KEY, level_name, quoted


@dataclass(frozen=True)
class Node:
    """Two nodes are equal when their keys are, so I(x^2) and I(x**2) are one term."""

    kind: Literal["column", "number", "text", "list", "call", "operator"] = field(compare=False)
    value: Any = field(compare=False)  # the name, literal, function or operator
    key: str
    source: str = field(compare=False)  # parses back to this node
    label: str = field(compare=False)  # as shown to people
    operands: tuple[Node, ...] = field(default=(), compare=False)
    settings: dict[str, Any] = field(default_factory=dict, compare=False)  # of a call, or a lag
    depth: int = field(default=0, compare=False)

    def walk(self) -> Iterator[Node]:
        """Every node below this one, then this one."""
        for operand in self.operands:
            yield from operand.walk()
        yield self

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "column"))


Term = tuple[Node, ...]  # a product of variables; the intercept is the empty one


def lags_in(variables: Iterable[Node]) -> dict[str, Lag]:
    """The lagged columns that they read, by name."""
    nodes = (node for variable in variables for node in variable.walk())
    return {node.value: node.settings["lag"] for node in nodes if "lag" in node.settings}


def is_offset(node: Node) -> bool:
    return node.kind == "call" and node.value == "offset"


def spelt(term: Term) -> str:
    """As a formula would have it."""
    return ":".join(node.source for node in term)


def own_column(factor: Node) -> str | None:
    """The column whose values are the factor's levels, if there is one."""
    inner = factor.operands[0] if factor.kind == "call" and factor.value == "C" else factor
    return inner.value if inner.kind == "column" else None


@lru_cache(4096)
def column(name: str) -> Node:
    return Node("column", name, key=quoted(name, KEY), source=quoted(name), label=name)


def number(value: float, spelling: str | None = None) -> Node:
    spelling = spelling or level_name(value)
    return Node("number", value, key=level_name(value), source=spelling, label=spelling)


def text(value: str) -> Node:
    mark = "'" if '"' in value else '"'
    spelt = mark + value + mark
    return Node("text", value, key=spelt, source=spelt, label=spelt)


def compose(
    kind: Any, value: Any, template: str, parts: list[Node], settings: Any = None, given: int = 0
) -> Node:
    """A node spelt as `template`, with a part in place of each {}. The last parts are the settings
    that a call was `given`."""
    return Node(
        kind=kind,
        value=value,
        key=template.replace("**", "^").format(*(part.key for part in parts)),
        source=template.format(*(part.source for part in parts)),
        label=template.format(*(part.label for part in parts)),
        operands=tuple(parts[: len(parts) - given]),
        settings=settings or {},
        depth=1 + max(part.depth for part in parts),
    )


def dot_formula(responses: Sequence[Node], intercept: bool) -> str:
    """The text that regresses the responses on every other column."""
    left = " + ".join(node.source for node in responses)
    return f"{left} ~ ." if intercept else f"{left} ~ 0 + ."
