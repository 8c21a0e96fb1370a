"""The pass on a Dask cluster. Workers read their own parts, and only summaries travel."""

import copyreg
import os
import pickle
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import add, itemgetter
from types import LazyImportType
from typing import Any

import numpy as np
lazy import cloudpickle
lazy from dask import delayed
lazy from distributed import KilledWorker

from lineal.errors import LinealError
from lineal.language import current, speaking, tr
from lineal.passes.threads import merge_pairwise
from lineal.tables.base import Block, Reading, Request, Table, View
from lineal.tables.batches import Batches, check_kinds, kinds_of
from lineal.tables.sentinels import with_sentinels
lazy from lineal.tables.drafts import atomic
lazy from lineal.tables.files import File, FileSet

PART_BYTES = 256 << 20  # a larger Parquet file is shared among workers

# A closure takes the globals that it names to the workers, and some may be imports yet to be made.
copyreg.pickle(LazyImportType, lambda name: (itemgetter(0), ([name.resolve()],)))


@dataclass(frozen=True, slots=True)
class Part:
    piece: Any  # what the opener takes; a Dask delayed value is computed where it is needed
    origin: str
    rows: int | None = None


def on_cluster(table: Table, client: Any, na: tuple[str, ...]) -> Table:
    """The table, to be read on the cluster if there is one. Dask's collections use its default."""
    if client is None and isinstance(table, Batches) and isinstance(table.pieces, list):
        with suppress(ImportError, ValueError):  # there may be no cluster
            from distributed import default_client

            client = default_client()
    return with_sentinels(table, na) if client is None else ClusterTable(table, client, na)


class ClusterTable(View):
    distributed = True

    def __init__(self, table: Table, client: Any, na: tuple[str, ...]) -> None:
        super().__init__(with_sentinels(table, na))
        self.opener: Callable[[Any], Table]
        self.client = self._connect(client) if isinstance(client, str) else client
        self._meanings = table.reading.shared if isinstance(table, FileSet) else None
        if isinstance(table, FileSet) and not any(file.copied for file in table.files):
            self.parts = [part for file in table.files for part in _parts_of(file, table.reading)]
            self.opener = partial(_open_part, replace(table.reading, threads=1))
        elif isinstance(table, Batches) and isinstance(table.pieces, list):
            if not table.has_stable_order:
                table.persist_on(self.client)
            self.parts = [
                Part(piece, tr("partition {number}", number=k))
                for k, piece in enumerate(table.pieces)
            ]
            self.opener = table.opener
        else:
            raise LinealError(tr("With client, the data must be files or a Dask collection."))
        self.na = na

    def _connect(self, address: str) -> Any:
        try:
            from distributed import Client

            client = Client(address, set_as_default=False, timeout=10)
        except ImportError:
            raise LinealError(
                tr("Running on a cluster needs Dask, which is the extra dask.")
            ) from None
        except OSError, ValueError:
            host = address.rpartition("@")[2]  # without any password
            raise LinealError(tr("Cannot reach a Dask scheduler at {host}.", host=host)) from None
        weakref.finalize(self, client.close)
        return client

    def __reduce__(self) -> Any:
        return _Elsewhere, ()  # a task's function may refer to this table, but never reads it

    def blocks(self, request: Request) -> Iterator[Block]:
        return self.table.blocks(request)

    def reduce(
        self, request: Request, function: Callable[[Block], Any], merge: Callable[[Any, Any], Any],
        threads: int | None = None,
    ) -> Any:  # fmt: skip
        if request.positioned and any(part.rows is None for part in self.parts):
            least = Request(request.numbers[:1], positioned=False)
            counts = self.run(
                lambda table, _: [table.size or table.reduce(least, lambda b: b.size, add, 1)], add
            )
            self.parts = [replace(p, rows=n) for p, n in zip(self.parts, counts, strict=True)]
        starts = [0, *accumulate(part.rows or 0 for part in self.parts)]
        kinds = kinds_of(self.table, request)
        origins = [part.origin for part in self.parts]

        def summarise(table: Table, k: int) -> Any:
            check_kinds(kinds, table, request, origins[k])

            def placed(block: Block) -> Any:
                start = starts[k] + block.start
                rows = block.rows if block.origin else start
                return function(replace(block, start=start, rows=rows))

            return table.reduce(request, placed, merge, 1)

        return self.run(summarise, merge)

    def run(self, function: Callable[[Table, int], Any], merge: Callable[[Any, Any], Any]) -> Any:
        """`function` of each part, merged in a tree that depends only on their number. Dask runs a
        lost task again, and each result enters the tree once."""
        if self.client.status != "running":
            raise LinealError(
                tr("This needs another pass over the rows, but the Dask client is closed.")
            )
        given = (current(), self.opener, self.na, function, merge)
        job = delayed(cloudpickle.dumps(given), pure=False)
        pieces = (delayed(part.piece, traverse=False) for part in self.parts)
        leaves = (delayed(_run, pure=False)(job, piece, k) for k, piece in enumerate(pieces))
        tree = merge_pairwise(leaves, partial(delayed(_merge, pure=False), job))
        future = self.client.compute(tree)
        try:
            result, findings = future.result()
        except KilledWorker:
            message = tr("Workers keep dying on the same part. Have they enough memory?")
            raise LinealError(message) from None
        finally:
            # After Ctrl-C or an error, a traceback would keep the future, and so its tasks, alive.
            future.release()
        if self._meanings:
            self._meanings.take_in(findings)
        return result


class _Elsewhere:
    """What a worker gets in place of the whole table."""

    in_memory = False
    distributed = True
    size = None


def _parts_of(file: File, reading: Reading) -> list[Part]:
    rows = FileSet([file], reading).size if file.stamp[0] > PART_BYTES else None
    if not rows:
        return [Part((file, None), file.origin)]
    count = min(-(-file.stamp[0] // PART_BYTES), rows)
    spans = [(rows * k // count, rows * (k + 1) // count) for k in range(count)]
    return [Part((file, span), file.origin, span[1] - span[0]) for span in spans]


def _open_part(reading: Reading, piece: tuple[File, tuple[int, int] | None]) -> Table:
    return FileSet([piece[0]], replace(reading, span=piece[1]))


@np.errstate(all="ignore")
def _run(job: bytes, piece: Any, index: int) -> Any:
    language, opener, na, function, _ = pickle.loads(job)
    with speaking(language):
        table = opener(piece)
        result = function(with_sentinels(table, na), index)
    return result, table.reading.shared.findings() if isinstance(table, FileSet) else set()


@np.errstate(all="ignore")
def _merge(job: bytes, first: Any, second: Any) -> Any:
    return pickle.loads(job)[-1](first[0], second[0]), first[1] | second[1]


def write_parts(table: Any, folder: str | None, write: Callable[[Table, str], Any]) -> Any:
    """Write a new folder with a file from each part. It appears only when it is whole."""
    if not folder or os.path.exists(os.path.expanduser(folder)):
        raise LinealError(
            tr("A cluster writes its predictions to a new folder; name one as the output.")
        )
    with atomic(folder.rstrip("/")) as draft:
        os.mkdir(draft)
        digits = max(len(str(len(table.parts))), 5)

        def write_one(part: Table, index: int) -> Any:
            # Written beside the folder, so that what a killed worker leaves is never published.
            name = f"part-{index:0{digits}}.parquet"
            result = write(part, f"{draft}.{name}")
            os.replace(f"{draft}.{name}", os.path.join(draft, name))
            return result

        return table.run(write_one, add)
