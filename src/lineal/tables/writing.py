"""Writing a table in the format that its name asks for. No text becomes a formula."""

import codecs
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from operator import methodcaller
from typing import IO

lazy import polars as pl

from lineal.errors import LinealError
from lineal.language import tr
from lineal.tables.drafts import atomic
from lineal.tables.forked import live_polars
from lineal.tables.staging import flat, typed
lazy from lineal.tables.workbook_output import within_a_sheet, write_workbook

Writer = Callable[["pl.LazyFrame", str], object]
_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_FORMULA = r"^\s*[-=+@＝＋－＠]|^[\t\r]"
_HARMLESS = r"^\s*(?:[-+]?[$€£]?[0-9.,]+(?:[eE][-+]?[0-9]+)?[%KMB]?|-+)\s*$"


def write_frames(frames: Iterable[pl.DataFrame], path: str, infer: bool = False) -> None:
    """Write consecutive frames as one table. With `infer`, their text came from a file without
    types, and may be numbers."""
    ending = os.path.splitext(path)[1].lower()
    if ending not in ("", *_SEPARATORS, ".parquet", ".xlsx"):
        raise LinealError(
            tr(
                "Cannot write {ending} files; name the output .csv, .parquet or .xlsx.",
                ending=ending,
            )
        )
    with atomic(path) as draft:
        if ending in _SEPARATORS:
            _write_marked(_csv_blocks(frames, _SEPARATORS[ending]), draft)
        elif ending == ".xlsx":
            _write_typed(within_a_sheet(frames), draft, write_workbook, infer)
        elif ending:
            _write_typed(frames, draft, pl.LazyFrame.sink_parquet, infer)
        else:  # such as /dev/stdout
            with open(draft, "wb") as file:
                write_csv(frames, file)


def write_csv(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write to a stream. polars is not given it, as it hides a closed pipe or a full disk."""
    for block in _csv_blocks(frames, ","):
        rest = memoryview(block)
        while rest:  # an unbuffered stream may take only a part
            rest = rest[file.write(rest) :]


def _write_marked(blocks: Iterator[bytes], path: str) -> None:
    """Write a byte order mark only if some text is not ASCII. Excel needs it to read UTF-8,
    but other programs trip on it."""
    with open(path, "wb") as file:
        for block in blocks:
            if not block.isascii():
                break
            file.write(block)
        else:
            return
    os.replace(path, path + ".head")
    with open(path + ".head", "rb") as head, open(path, "wb") as file:
        file.write(codecs.BOM_UTF8)
        shutil.copyfileobj(head, file)
        file.write(block)
        file.writelines(blocks)


def _csv_blocks(frames: Iterable[pl.DataFrame], separator: str) -> Iterator[bytes]:
    with live_polars() as call:
        for index, frame in enumerate(frames):
            if not index:
                yield call(_csv_header, frame.columns, separator)
            yield call(_csv_rows, frame, separator)


def _csv_header(names: list[str], separator: str) -> bytes:
    return _csv_rows(pl.DataFrame([names], orient="row"), separator)


def _csv_rows(frame: pl.DataFrame, separator: str) -> bytes:
    words = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    text = pl.col(pl.String)
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    frame = flat(frame).with_columns(words.cast(pl.String))
    frame = frame.with_columns(pl.when(risky).then("'" + text).otherwise(text).name.keep())
    null = '""' if frame.width == 1 else ""  # readers skip an empty line, and later rows shift
    return frame.write_csv(include_header=False, separator=separator, null_value=null).encode()


def _write_typed(frames: Iterable[pl.DataFrame], path: str, write: Writer, infer: bool) -> None:
    """Stage the frames on disk, since a column's type is known only after its last row."""
    parts = []
    with live_polars() as call:
        for index, frame in enumerate(frames):
            parts.append(f"{path}.{index}")
            call(methodcaller("write_ipc", parts[-1]), frame)
        call(_write_staged, parts, path, write, infer)


def _write_staged(parts: list[str], path: str, write: Writer, infer: bool) -> None:
    write(typed([pl.scan_ipc(part, glob=False) for part in parts], infer), path)
