"""Values that stand for a missing one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.tables.base import Block, Labels, Request, Table, View
from lineal.tables.names import level_key


def with_sentinels(table: Table, na: tuple[str, ...]) -> Table:
    return Sentinels(table, na) if na else table


class Sentinels(View):
    """Values such as -200 made missing, however they are spelt or stored."""

    def __init__(self, table: Table, na: tuple[str, ...]) -> None:
        super().__init__(table)
        self._keys = {level_key(word) for word in na}
        self._values = []
        for word in na:
            with suppress(ValueError):
                self._values.append(float(word.replace(",", ".").replace("−", "-")))

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in self.table.blocks(request):
            numbers = {name: self._numbers(values) for name, values in block.numbers.items()}
            labels = {name: self._labels(labels) for name, labels in block.labels.items()}
            yield replace(block, numbers=numbers, labels=labels)

    def _numbers(self, values: Any) -> Any:
        sentinels = np.array(self._values, values.dtype if values.dtype.kind == "f" else np.float64)
        return np.where(np.isin(values, sentinels), np.nan, values)

    def _labels(self, labels: Labels) -> Labels:
        names = [None if level_key(name) in self._keys else name for name in labels.names]
        return Labels.of_text(labels.codes, names)
