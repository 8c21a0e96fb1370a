"""The same kernels through Numba's own loader, for platforms on which lineal's is untested."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import ModuleType
from typing import Any

import llvmlite.binding as llvm
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from lineal.kernels.machine import store
from lineal.kernels.machine.translation import argument_types, translated


class _Cache(FunctionCache):
    """Numba's own watches only a kernel's own file, and raises when it cannot read or write."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), store.key()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle may raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, data)


def jitted(module: ModuleType, names: list[str]) -> dict[str, Callable[..., Any]]:
    """Each kernel is compiled, or read from Numba's cache, at its first call."""
    return {name: partial(_call, getattr(module, name)) for name in names}


def _call(function: Any, *arguments: Any) -> Any:
    return _compiled(function)(*arguments)


@cache
def _compiled(function: Any) -> Any:
    wide = llvm.get_process_triple().startswith("x86") and llvm.get_host_cpu_features()["avx512f"]
    dispatcher = translated(function, 8 if wide else 4, callable=True)
    with global_compiler_lock:  # several threads may make the first call
        if not dispatcher.signatures:
            with suppress(RuntimeError):  # with nowhere to write a cache, each process compiles
                dispatcher._cache = _Cache(dispatcher.py_func)  # noqa: SLF001
            dispatcher.compile(argument_types(function))
            dispatcher.disable_compile()
    return dispatcher
