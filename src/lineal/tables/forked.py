"""Using polars in a forked process.

polars' threads do not survive a fork, and its next query waits for them for ever. A child whose
parent had loaded polars therefore leaves its queries to a fresh interpreter, called by pipe.
"""

import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any
lazy import pickle
lazy import signal
lazy import subprocess

from lineal.errors import LinealError
from lineal.language import current, speaking, tr
from lineal.tables.base import Block, Request, Table, View

Call = Callable[..., Any]  # takes a function and its arguments
_FORKED_WITHOUT_EXEC = 0x40  # among Linux's flags of a process


def _born_of_fork() -> bool:
    """Whether this process was forked. A first import inside a worker has missed the event."""
    with suppress(OSError), open("/proc/self/stat", "rb") as status:
        if int(status.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC:
            return True
    module = sys.modules.get("multiprocessing")
    return bool(module and module.parent_process() and module.get_start_method(True) == "fork")


_polars_is_dead = hasattr(os, "fork") and "polars" in sys.modules and _born_of_fork()


def _after_fork() -> None:
    global _polars_is_dead
    _polars_is_dead = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def live_polars() -> Iterator[Call]:
    """Give a way to call a function where polars works, which is here unless it was forked."""
    if _polars_is_dead:
        with closing(_Interpreter()) as interpreter:
            yield interpreter.call
    else:
        yield operator.call


class PerProcessTable(View):
    """A table that each process opens for itself, since a child can use neither its parent's
    queries nor its parent's locks and pipes."""

    def __init__(self, opener: Callable[..., Table], *arguments: Any) -> None:
        self._open = partial(opener, *arguments)
        self._opened: dict[int, Any] = {}
        self.header = self.table.header

    @property
    def table(self) -> Any:  # type: ignore[override]
        process = os.getpid()
        if process not in self._opened:
            self._opened[process] = _RemoteTable(self._open) if _polars_is_dead else self._open()
        return self._opened[process]

    @property
    def size(self) -> int | None:  # type: ignore[override]
        return self.table.size

    def blocks(self, request: Request) -> Iterator[Block]:
        return self.table.blocks(request)


class _RemoteTable:
    """Stands for a table in a fresh interpreter, with all the members of `Table`."""

    def __init__(self, opener: Callable[[], Table]) -> None:
        self._call = _Interpreter().call
        self._handle = self._call(_keep, opener)

    def __getattr__(self, name: str) -> Any:
        if callable(getattr(Table, name, None)):
            return partial(self._call, _invoke, self._handle, name)
        return self._call(_invoke, self._handle, "__getattribute__", name)

    def blocks(self, request: Request) -> Iterator[Block]:
        stream = self._call(_keep, _invoke, self._handle, "blocks", request)
        while (block := self._call(_next, stream)) is not None:
            yield block


class _Interpreter:
    def __init__(self) -> None:
        paths = f"import sys; sys.path[:] = {sys.path!r}"  # untranslated
        program = f"{paths}; import {__name__} as m; m.serve()"
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._server: Any = subprocess.Popen(
            [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        message = pickle.dumps((current(), function, arguments))
        with self._lock:
            try:
                self._server.stdin.write(message)
                self._server.stdin.flush()
                answer = pickle.load(self._server.stdout)
            except BaseException as error:
                self.close()  # or its late answer would be taken for the next call's
                if not isinstance(error, Exception):
                    raise
                raise LinealError(
                    tr("The process that runs polars after a fork has ended.")
                ) from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        if self._owner == os.getpid():
            with suppress(OSError), self._server:
                self._server.kill()

    __del__ = close


# The rest runs in the fresh interpreter.

_kept: list[Any] = []


def _keep(function: Callable[..., Any], *arguments: Any) -> int:
    _kept.append(function(*arguments))
    return len(_kept) - 1


def _invoke(handle: int, method: str, *arguments: Any) -> Any:
    return getattr(_kept[handle], method)(*arguments)


def _next(handle: int) -> Any:
    return next(_kept[handle], None)


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the caller to act on
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        language, function, arguments = pickle.load(sys.stdin.buffer)
        try:
            with speaking(language):
                answer = function(*arguments)
        except Exception as error:
            answer = error
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()
