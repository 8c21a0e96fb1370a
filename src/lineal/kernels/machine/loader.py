"""Machine code as Python's own kind of function, by llvmlite alone. Numba is far slower to load."""

import ctypes
import sys
from functools import cache
from types import ModuleType
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from lineal.kernels.machine import processors, store
from lineal.kernels.machine.processors import Processor
from lineal.runtime import require_executable_memory, require_jit_compiler
lazy from lineal.kernels.machine.compiler import object_code
lazy from lineal.kernels.machine.fallback import jitted

# All that machine code may call. LLVM would end the process at a name that it could not find.
FROM_PYTHON = (
    "PyBool_FromLong", "PyErr_NoMemory", "PyErr_Occurred", "PyErr_SetString",
    "PyEval_RestoreThread", "PyEval_SaveThread", "PyFloat_AsDouble",
    "PyLong_AsLongLong", "PyMem_RawFree", "PyMem_RawMalloc", "PyObject_IsTrue", "PyType_IsSubtype",
    "Py_BuildValue",
)  # fmt: skip
FROM_C = (
    "ceil",
    "exp",
    "floor",
    "fma",
    "fmax",
    "fmin",
    "log",
    "memcpy",
    "memmove",
    "memset",
    "sqrt",
)
# Every user of LLVM in a process shares its names, and Numba has its own meaning for Python's.
_OBJECTS = {"lineal_TypeError": TypeError}
SYMBOLS = {*FROM_PYTHON, *FROM_C, *_OBJECTS}
_FASTCALL = 0x80  # METH_FASTCALL


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def kernels_of(module: ModuleType) -> dict[str, Any]:
    require_executable_memory()
    if not (kinds := processors.usable()):
        require_jit_compiler()
        return jitted(module, declared(module))
    for kind in kinds:
        if code := store.read(file_name(module, kind)):
            return _linked(code, declared(module), kind)
    return _linked(compile_and_store(module, kinds[0]), declared(module), kinds[0])


def compile_and_store(module: ModuleType, kind: Processor) -> bytes:
    require_jit_compiler()
    code = object_code(module, declared(module), kind, SYMBOLS)
    store.write(file_name(module, kind), code)
    return code


def declared(module: ModuleType) -> list[str]:
    """The names of a module's own kernels."""
    marked = {name: v for name, v in vars(module).items() if hasattr(v, "is_kernel")}
    return [name for name, function in marked.items() if function.__module__ == module.__name__]


def file_name(module: ModuleType, kind: Processor) -> str:
    return f"{module.__name__.rpartition('.')[2]}.{kind.name}.bin"


def _linked(code: bytes, names: list[str], kind: Processor) -> dict[str, Any]:
    _name_symbols()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), kind.machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    addresses = {name: engine.get_function_address(f"lineal_{name}") for name in names}
    engine.detach()  # the code stays until the process ends, since a thread may be running it
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)
    new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    functions = {}
    for name in names:
        definition = _MethodDefinition(name.encode(), addresses[name], _FASTCALL)
        # Never freed: at exit, the collector reads it after this module's globals are cleared.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
        # Each is bound to the type of arrays, which it checks its arguments against.
        functions[name] = new_function(ctypes.addressof(definition), np.ndarray, None)
    return functions


@cache
def _name_symbols() -> None:
    windows = sys.platform == "win32"
    libraries = [
        (ctypes.pythonapi, FROM_PYTHON),
        (ctypes.CDLL("ucrtbase" if windows else None), FROM_C),
    ]
    if windows:
        libraries.append((ctypes.CDLL("ntdll"), ("__chkstk",)))
    for library, names in libraries:
        for name in names:
            llvm.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)
    for name, value in _OBJECTS.items():
        llvm.add_symbol(name, id(value))
