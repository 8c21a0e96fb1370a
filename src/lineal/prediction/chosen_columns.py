"""The option `columns`: which of the input's columns and the results a table of predictions has."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from lineal.errors import LinealError
from lineal.language import tr
from lineal.tables.names import Header

_NAME = r"\s*(`(?:[^`]|``)*`|[^`,=]+?)\s*"
_ENTRY = re.compile(rf"{_NAME}(?:={_NAME})?(?:,(?!$)|$)")
_BOUND = re.compile(r"(lower|upper)(_.*)?")

Columns = str | Sequence[str] | Mapping[str, str]


def chosen_columns(
    columns: Columns | None, inputs: list[str], results: list[str]
) -> dict[str, int]:
    """The name of each column to give, and its position among the inputs and then the results."""
    available = list(results)
    taken = {*inputs, *results}
    for position, name in enumerate(inputs):
        if name in results:
            while name in taken:  # the input may be the output of an earlier run, or of two
                name += " (input)"
        available.insert(position, name)
    if columns is None:
        return {name: position for position, name in enumerate(available)}
    header = Header(available, tr("the input or the results"))
    pairs = _pairs(columns, header)
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise LinealError(tr("The option columns names two columns {name!r}.", name=name))
    bounded = any(map(_BOUND.fullmatch, results))
    for _, source in pairs:
        if _BOUND.fullmatch(source) and not (bounded or header.matches(source)):
            raise LinealError(
                tr("There is no column {name!r} without a level: give interval=0.95.", name=source)
            )
    return {name: header.find(source) for name, source in pairs}


def _pairs(columns: Any, header: Header) -> list[tuple[str, str]]:
    pairs: list[Any] = []
    if isinstance(columns, Mapping):
        pairs = list(columns.items())
    elif isinstance(columns, str | list | tuple):
        for text in [columns] if isinstance(columns, str) else map(str, columns):
            pairs += [(text, text)] if header.matches(text) else _parsed(text)
    if not pairs:
        raise LinealError(
            tr("Give the option columns some names, as in columns='id,price=prediction'.")
        )
    return [(str(name), str(source)) for name, source in pairs]


def _parsed(text: str) -> list[tuple[str, str]]:
    entries = list(_ENTRY.finditer(text))
    if "".join(entry[0] for entry in entries) != text:
        raise LinealError(
            tr(
                "Cannot read {text!r} as columns. Write them as in columns='id,price=prediction', "
                "with backticks around a name that has a comma or an equals sign.",
                text=text,
            )
        )
    return [(_bare(entry[1]), _bare(entry[2] or entry[1])) for entry in entries]


def _bare(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name
