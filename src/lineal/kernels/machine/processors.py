"""The kinds of processor that machine code is made for."""

import os
import sys
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

SETTING = "LINEAL_KERNELS"


class Processor(NamedTuple):
    name: str  # as LLVM knows it
    lanes: int
    features: str  # those that it needs beyond the next kind's

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        return target.create_target_machine(cpu=self.name, opt=3, jit=True)


# The levels of the x86-64 psABI, best first.
KINDS = (
    Processor("x86-64-v4", 8, "avx512f avx512bw avx512cd avx512dq avx512vl"),
    Processor("x86-64-v3", 4, "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"),
    Processor("x86-64", 4, ""),
)


@cache
def usable() -> list[Processor]:
    """The kinds whose code runs here, best first. There are none where the loader is untested, or
    where the environment asks for Numba's. It may also name the best kind to use."""
    tested = sys.platform in ("linux", "win32") and llvm.get_process_triple().startswith("x86_64")
    asked = os.environ.get(SETTING)
    if not tested or asked == "numba":
        return []
    has = llvm.get_host_cpu_features()
    kinds: list[Processor] = []
    for kind in reversed(KINDS):
        if not all(has.get(feature) for feature in kind.features.split()):
            break
        kinds.insert(0, kind)
        if kind.name == asked:
            break
    return kinds
