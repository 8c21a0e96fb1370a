"""Predictions for a whole table: as an array, a frame, a file, or a folder from a cluster."""

import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import polars as pl

from lineal.design.new_rows import ANY, OK, Status
from lineal.errors import LinealError, LinealWarning, listing
from lineal.language import mark, tr, tr_count
from lineal.numerics.double_double import Array
from lineal.prediction.chosen_columns import Columns, chosen_columns
from lineal.prediction.predictor import Predictor
from lineal.tables.arrays import joined
from lineal.tables.base import Block, Labels, Request, Table, map_blocks
from lineal.tables.cluster import write_parts
from lineal.tables.drafts import refuse_to_replace
from lineal.tables.forked import live_polars
from lineal.tables.frames import aligned, make_frame
from lineal.tables.staging import collected
from lineal.tables.writing import write_csv, write_frames

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep
_CHANCE = 1e-3
_CAUSES = (
    mark("missing {name}"),
    mark("imputed {name}"),
    mark("undefined {name}"),
    mark("unseen level of {name}"),
    mark("extrapolation"),
)


@dataclass(slots=True)
class Predicted:
    columns: dict[str, Array]
    status: Status
    echo: Any


class Delivery:
    def __init__(self, predictor: Predictor, chosen: Columns | None, threads: int | None) -> None:
        self.predictor = predictor
        self.chosen = chosen
        self.threads = threads
        self.row_count = 0  # with a prediction
        self.counts: Counter[tuple[str, bool]] = Counter()  # by status, and whether it means null

    def blocks(self, table: Table, request: Request, flags: bool = True) -> Iterator[Predicted]:
        question = self.predictor.question
        weights = self.predictor.options.weights
        weighted = question.level and not question.of_mean and isinstance(weights, str)
        weighted = weighted and bool(table.header.matches(weights))
        if weighted and weights not in request.numbers:
            request = replace(request, numbers=[*request.numbers, weights])

        def predict(block: Block) -> Predicted:
            w = block.numbers[weights] if weighted else None
            weight = None if w is None else np.where(w > 0, w, np.nan)
            return Predicted(*self.predictor.evaluate(block, flags, weight), block.echo)

        for part in map_blocks(predict, table.blocks(request), self.threads):
            self.counts += part.status.counts()
            self.row_count += int(np.count_nonzero(~part.status.null))
            yield part

    def frames(self, table: Table, request: Request) -> tuple[bool, Iterator[Any]]:
        """Whether the input has no types of its own, and the table in pieces: the input's columns
        as they were, each under its first spelling, and then the results."""
        names = table.list_echo_columns()
        parts = self.blocks(table, replace(request, echo=True))
        first = next(parts)
        echo = pl.DataFrame() if first.echo is None else first.echo  # arrays have none
        names = names if echo.width else []
        positions = chosen_columns(self.chosen, names, [*first.columns, "status"])

        def framed(part: Predicted) -> Any:
            results = make_frame({**part.columns, "status": part.status.labels})
            columns = [*(aligned(part.echo, names) if names else ()), *results]
            return pl.DataFrame({name: columns[at] for name, at in positions.items()})

        untyped = not table.in_memory and set(echo.dtypes) == {pl.String}
        return untyped, map(framed, chain([first], parts))

    def notes(self) -> list[str]:
        notes = []
        for wanted in (True, False):
            counts = {why: n for (why, null), n in self.counts.most_common() if null == wanted}
            if total := counts.pop(ANY, 0):
                reasons = listing(
                    [f"{_worded(reason)} ({count:,})" for reason, count in counts.items()]
                )
                if wanted:
                    note = tr_count(
                        "No prediction for {n:,} row: {reasons}.",
                        "No prediction for {n:,} rows: {reasons}.",
                        total,
                        reasons=reasons,
                    )
                else:
                    note = tr_count(
                        "Flagged {n:,} row: {reasons}.",
                        "Flagged {n:,} rows: {reasons}.",
                        total,
                        reasons=reasons,
                    )
                notes.append(note)
        return notes

    def warned(self, result: Any) -> Any:
        """With a warning of rows that have no prediction, or of a column that is missing in all of
        them, since the `result` may show no status."""
        messages = self.notes()[:1] if any(null for _, null in self.counts) else []
        if names := self._find_absent_columns():
            messages.append(
                tr(
                    "Every row lacks {names}, so the predictions rest on imputed values.",
                    names=listing(names),
                )
            )
        for message in messages:
            warnings.warn(message, LinealWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
        return result

    def _find_absent_columns(self) -> list[str]:
        """Those imputed in every row, where the training rows make that unlikely to be chance."""
        tally = self.predictor.tally
        row_count = self.row_count
        return [
            name
            for name in self.predictor.coding.design.fill
            if 0 < row_count == self.counts[f"imputed {name}", False]
            and ((tally.imputed or Counter()).get(name, 0) / tally.used) ** row_count < _CHANCE
        ]


def predict(
    predictor: Predictor, data: Any, reading: Mapping[str, Any], chosen: Columns | None, flat: bool
) -> Any:
    """A bare array has one dimension if it is `flat`, and else a column for each response."""
    delivery = Delivery(predictor, chosen, reading.get("threads"))
    table, request = predictor.open(reading, data)
    if table.distributed and reading.get("client") is not None:
        raise LinealError(tr("On a cluster, give output=, the folder for the predictions."))
    if chosen is not None and not hasattr(data, "iloc"):
        untyped, frames = delivery.frames(table, request)
        with live_polars() as call:
            return delivery.warned(call(collected, list(frames), untyped))
    question = predictor.question
    flags = question.level is not None or question.contributions or chosen is not None
    parts = list(delivery.blocks(table, request, flags))
    columns = {name: joined([part.columns[name] for part in parts]) for name in parts[0].columns}
    if not flags:
        return delivery.warned(
            columns["prediction"] if flat else np.column_stack([*columns.values()])
        )
    results = make_frame({**columns, "status": _joined_status(parts)}, like=data)
    return results if chosen is None else delivery.warned(_beside(data, results, chosen))


def write(
    predictor: Predictor,
    data: Any,
    reading: Mapping[str, Any],
    chosen: Columns | None,
    output: str | os.PathLike[str] | None,
) -> list[str]:
    """To a file, to standard output or, from a cluster, to a folder. Returns notes."""
    delivery = Delivery(predictor, chosen, reading.get("threads"))
    table, request = predictor.open(reading, data)
    if output is not None:
        output = os.fspath(output)
        refuse_to_replace(output, table.get_input_paths())
    if table.distributed:
        delivery.counts = write_parts(table, output, partial(_part, predictor, request, chosen))
    elif output:
        untyped, frames = delivery.frames(table, request)
        write_frames(frames, output, infer=untyped)
    else:
        write_csv(delivery.frames(table, request)[1], sys.stdout.buffer)
    return [*table.notes(), *delivery.notes()]


def _part(
    predictor: Predictor, request: Request, chosen: Columns | None, table: Table, path: str
) -> Counter[tuple[str, bool]]:
    delivery = Delivery(predictor, chosen, threads=1)
    # The parts' types are not inferred, since they must not depend on what each happens to hold.
    write_frames(delivery.frames(table, request)[1], path)
    return delivery.counts


def _beside(data: Any, results: Any, chosen: Columns) -> Any:
    """The chosen columns of two pandas frames, with their types and index."""
    both = pd.concat([data, results], axis=1)
    names = list(map(str, both.columns[: -results.shape[1]]))
    positions = chosen_columns(chosen, names, list(results))
    return both.iloc[:, list(positions.values())].set_axis(list(positions), axis=1)


def _joined_status(parts: list[Predicted]) -> Labels:
    index = {OK: 0}
    codes = []
    for labels in (part.status.labels for part in parts):
        moved = np.array([index.setdefault(name, len(index)) for name in labels.names], np.int32)
        codes.append(moved[labels.codes])
    return Labels(joined(codes), np.array(list(index), dtype=object))


def _worded(status: str) -> str:
    """A status is always in English, but a note about it is not."""
    for cause in _CAUSES:
        if status.startswith(opening := cause.removesuffix("{name}")):
            return tr(cause, name=status.removeprefix(opening))
    return status
