"""Compiling every kernel ahead of its use, which building the package does:

python -m lineal.kernels.machine.build
"""

import os
import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules

from lineal.kernels.machine import loader, processors, store
from lineal.kernels.machine.processors import KINDS, Processor


def build() -> None:
    """For processors with AVX-512 and with AVX2, and for this one if it is older. Numba tunes its
    code to one processor, so each kind has a process of its own."""
    if not (usable := processors.usable()):
        return
    jobs = []
    for kind in dict.fromkeys([*KINDS[:2], usable[0]]):
        settings = os.environ | {"NUMBA_CPU_NAME": kind.name, "NUMBA_CPU_FEATURES": ""}
        settings.pop("NUMBA_DISABLE_JIT", None)
        jobs.append(
            subprocess.Popen([sys.executable, "-m", __spec__.name, kind.name], env=settings)
        )
    if any([job.wait() for job in jobs]):  # noqa: C419
        sys.exit("The kernels could not be compiled.")


def _build_for(kind: Processor) -> None:
    for found in iter_modules([store.KERNELS]):
        module = import_module(f"lineal.kernels.{found.name}")
        if loader.declared(module) and not store.read(loader.file_name(module, kind)):
            loader.compile_and_store(module, kind)


if __name__ == "__main__":
    if sys.argv[1:]:
        _build_for(next(kind for kind in KINDS if kind.name == sys.argv[1]))
    else:
        build()
