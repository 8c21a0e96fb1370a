"""Calling a kernel. The first call of any in a module loads all of that module's."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

lazy from lineal.kernels.machine import loader

_lock = threading.Lock()


def kernel[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """It runs without the GIL, takes its arguments by position, and divides as NumPy does."""
    code: Any = None

    def load() -> Any:
        nonlocal code
        with _lock:
            code = _kernels_of(function.__module__)[function.__name__]
        return code

    def call(*arguments: Any) -> Any:
        return (code or load())(*arguments)

    marked: Any = wraps(function)(call)
    marked.is_kernel = True
    return marked


def reordered[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Lets the compiler reorder a function's sums and fuse its products, and so vectorise them."""
    function.is_reordered = True  # type: ignore[attr-defined]
    return function


@cache
def _kernels_of(name: str) -> dict[str, Any]:
    return loader.kernels_of(sys.modules[name])


def _forget_lock() -> None:
    """The thread that held it at a fork is not in the child."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_lock)
