"""A module of kernels as one piece of object code, which needs nothing of Numba to run."""

from collections.abc import Collection
from types import ModuleType

import llvmlite.binding as llvm

from lineal.kernels.machine.entry import entry_point
from lineal.kernels.machine.processors import Processor
from lineal.kernels.machine.translation import argument_types, translated

# What an array that is made in a kernel needs of Numba's runtime. Its header holds a count of
# references, and in its fourth word the address of the numbers, which are aligned to 64 bytes. No
# other thread sees it, so the count need not be atomic.
_RUNTIME = """
declare ptr @PyMem_RawMalloc(i64)
declare void @PyMem_RawFree(ptr)

define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) {
  %total = add i64 %size, 128
  %header = call ptr @PyMem_RawMalloc(i64 %total)
  %failed = icmp eq ptr %header, null
  br i1 %failed, label %done, label %fill
fill:
  store i64 1, ptr %header
  %start = ptrtoint ptr %header to i64
  %beyond = add i64 %start, 127
  %data = and i64 %beyond, -64
  %field = getelementptr i64, ptr %header, i64 3
  store i64 %data, ptr %field
  br label %done
done:
  ret ptr %header
}

define void @NRT_incref(ptr %header) alwaysinline {
  %borrowed = icmp eq ptr %header, null
  br i1 %borrowed, label %done, label %count
count:
  %before = load i64, ptr %header
  %after = add i64 %before, 1
  store i64 %after, ptr %header
  br label %done
done:
  ret void
}

define void @NRT_decref(ptr %header) alwaysinline {
  %borrowed = icmp eq ptr %header, null
  br i1 %borrowed, label %done, label %count
count:
  %before = load i64, ptr %header
  %after = sub i64 %before, 1
  store i64 %after, ptr %header
  %last = icmp eq i64 %after, 0
  br i1 %last, label %free, label %done
free:
  call void @PyMem_RawFree(ptr %header)
  br label %done
done:
  ret void
}
"""


def object_code(
    module: ModuleType, names: list[str], kind: Processor, symbols: Collection[str]
) -> bytes:
    """It has a function lineal_NAME for each kernel, and calls nothing but `symbols`."""
    machine = kind.machine()
    whole = llvm.parse_assembly(_RUNTIME)
    whole.triple = llvm.get_process_triple()
    whole.data_layout = str(machine.target_data)
    for name in names:
        function = getattr(module, name)
        dispatcher = translated(function, kind.lanes)
        signature = argument_types(function)
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature]
        piece = llvm.parse_assembly(compiled.library.get_llvm_str())
        piece.link_in(llvm.parse_assembly(str(entry_point(f"lineal_{name}", compiled))))
        _hide(piece, spared=("lineal_", "NRT_"))
        whole.link_in(piece)
    _hide(whole, spared=("lineal_",))
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(whole, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    for value in (*whole.functions, *whole.global_variables):
        if value.is_declaration and not (value.name in symbols or value.name.startswith("llvm.")):
            raise TypeError(f"A kernel of {module.__name__} needs {value.name}.")
    return machine.emit_object(whole)


def _hide(module: llvm.ModuleRef, spared: tuple[str, ...]) -> None:
    """So that what nothing uses can go."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith(spared):
            value.linkage = "internal"
