"""What the compiled kernels need of the process. Without these checks it would crash."""

import os

import llvmlite.binding as llvm

from lineal.errors import LinealError
from lineal.language import tr


def require_executable_memory() -> None:
    try:
        llvm.check_jit_execution()
    except OSError:
        raise LinealError(
            tr(
                "This process may not make memory executable, which lineal's compiled kernels "
                "need. Under systemd, set MemoryDenyWriteExecute=no; under SELinux, allow execmem."
            )
        ) from None


def require_jit_compiler() -> None:
    if (value := os.environ.get("NUMBA_DISABLE_JIT", "")) not in ("", "0"):
        raise LinealError(
            tr(
                "lineal must compile its kernels here, but NUMBA_DISABLE_JIT is {value}. Unset it.",
                value=value,
            )
        )
