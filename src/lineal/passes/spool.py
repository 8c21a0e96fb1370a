"""Results kept for further passes: in memory while they are few, then in a temporary file."""

from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any
lazy import mmap
lazy import pickle
lazy import tempfile

from lineal.errors import LinealError, cause_of
from lineal.language import tr
from lineal.passes.threads import merge_pairwise

MEMORY_BYTES = 96 << 20


class Spool:
    """A replayable sequence. The file has no name, so only this process can have written it."""

    gathered = 4_000_000  # values that may be sorted at once

    def __init__(self, arrays: Iterable[Any] = (), memory: float | None = None) -> None:
        self._held: list[Any] = []
        self._spans: list[tuple[int, int]] = []
        self._file: IO[bytes] | None = None
        self._room = MEMORY_BYTES if memory is None else memory
        for array in arrays:
            self.append(array, array.nbytes)

    def append(self, item: Any, size: int) -> None:
        self._room -= size
        if self._room >= 0:
            self._held.append(item)
            return
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            start = self._file.seek(0, 2)
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            self._spans.append((start, self._file.tell()))
        except OSError as error:
            raise LinealError(
                tr(
                    "Cannot keep rows for further passes in a temporary file: {cause}. Set TMPDIR "
                    "to a folder with room.",
                    cause=cause_of(error),
                )
            ) from None

    def __iter__(self) -> Iterator[Any]:
        yield from self._held
        for start, stop in self._spans:
            yield self._load(start, stop)

    def _load(self, start: int, stop: int) -> Any:
        """Reads through a memory map, since threads and forks would share the file's position."""
        assert self._file is not None
        page = start - start % mmap.ALLOCATIONGRANULARITY
        with mmap.mmap(self._file.fileno(), stop - page, access=mmap.ACCESS_READ, offset=page) as m:
            m.seek(start - page)
            return pickle.load(m)

    def reduce(self, function: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return merge_pairwise(map(function, self), merge)

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()
