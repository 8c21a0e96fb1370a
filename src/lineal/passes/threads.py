"""A pass on this machine's cores."""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, reduce
from itertools import chain, islice
from typing import Any, ClassVar

import numpy as np
lazy import proclimits
lazy from threadpoolctl import ThreadpoolController

from lineal.language import in_this_language

_BLAS_MODULES = ("scipy.special", "scipy.linalg")  # each may load SciPy's own OpenBLAS
_DEFAULT_THREADS: ContextVar[int | None] = ContextVar("threads", default=None)


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    count = len(affinity(0)) if affinity else os.cpu_count() or 1
    if count <= 2:  # one thread too many costs less than reading the quota
        return count
    return min(count, math.ceil(_quota() or count))


@cache
def _quota() -> float | None:
    """The cores' worth of time that a container allows, though it sees all of the machine's."""
    return proclimits.get_cpu_limit()


def ordered_map[Part, Result](
    function: Callable[[Part], Result], parts: Iterable[Part], threads: int | None = None
) -> Iterator[Result]:
    """Like `map`, on threads. Only a few parts are in flight, which bounds memory and lets
    Ctrl-C through."""
    parts = iter(parts)
    head = list(islice(parts, 2))
    several = len(head) > 1
    # Popping keeps the head from holding its parts in memory until the pass ends.
    parts = chain((head.pop(0) for _ in range(len(head))), parts)
    threads = (threads or _DEFAULT_THREADS.get() or cores()) if several else 1
    if threads == 1:
        with serial_blas() if several else nullcontext():
            yield from map(function, parts)
        return
    # The caller's floating-point policy and language are local to its thread.
    function = in_this_language(np.errstate(**np.geterr())(function))
    pending = deque[Future[Result]]()
    try:
        pool = _Shared.idle[threads].pop()
    except LookupError:
        pool = ThreadPoolExecutor(threads, "lineal")
    with serial_blas():
        try:
            for part in parts:
                pending.append(pool.submit(function, part))
                if len(pending) > threads + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([task for task in pending if not task.cancel()])
            _Shared.idle.setdefault(threads, []).append(pool)


def merge_pairwise[Result](
    results: Iterable[Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """Reduce in a binary tree whose shape depends only on the number of results."""
    stack: list[Result] = []
    for count, result in enumerate(results, 1):
        while count % 2 == 0:
            result = merge(stack.pop(), result)
            count //= 2
        stack.append(result)
    return reduce(lambda later, earlier: merge(earlier, later), reversed(stack))


def add_each(first: Iterable[Any], second: Iterable[Any]) -> list[Any]:
    """The merge for results that are lists of mergeable things."""
    return [a + b for a, b in zip(first, second, strict=True)]


class _Shared:
    """Idle thread pools and the active limits on BLAS threads. A BLAS limit applies to the whole
    process, so the smallest active one is in force."""

    idle: ClassVar[dict[int, list[ThreadPoolExecutor]]] = {}
    lock = threading.Lock()
    blas_limits: ClassVar[list[int]] = []
    original_counts: ClassVar[dict[str, int]] = {}  # by library path, while a limit is active

    @classmethod
    def reset_after_fork(cls) -> None:
        """No thread survives a fork."""
        cls.idle = {}
        cls.lock = threading.Lock()
        cls.blas_limits = []
        if cls.original_counts:
            apply_blas_limit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Shared.reset_after_fork)


@cache
def _find_blas_libraries(loaded_modules: tuple[bool, ...]) -> list[Any]:
    """`loaded_modules` is only the cache key: the search is repeated when it changes."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def apply_blas_limit() -> None:
    """Set every loaded BLAS to the smallest active limit, or restore it if none is active."""
    with _Shared.lock:
        limit = min(_Shared.blas_limits, default=None)
        original_counts = _Shared.original_counts
        if limit is None and not original_counts:
            return
        for library in _find_blas_libraries(tuple(m in sys.modules for m in _BLAS_MODULES)):
            if library.filepath not in original_counts:
                original_counts[library.filepath] = library.num_threads
            original = original_counts[library.filepath]
            library.set_num_threads(min(original, limit or original))
        if limit is None:
            original_counts.clear()


@contextmanager
def _limit_blas(thread_count: int) -> Iterator[None]:
    limits = _Shared.blas_limits  # a fork replaces the list
    limits.append(thread_count)
    try:
        apply_blas_limit()
        yield
    finally:
        limits.remove(thread_count)
        apply_blas_limit()


def serial_blas() -> AbstractContextManager[None]:
    """Keep BLAS from starting threads, which spin on the cores that ours need."""
    return _limit_blas(1)


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Run passes on `thread_count` threads by default, and BLAS on at most that many."""
    token = _DEFAULT_THREADS.set(thread_count)
    try:
        with _limit_blas(thread_count):
            yield
    finally:
        _DEFAULT_THREADS.reset(token)
