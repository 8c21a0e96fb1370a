"""The function by which Python enters a kernel. It checks and unpacks the arguments, and lets go
of the GIL while the kernel runs."""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.np.arrayobj import populate_array

from lineal.kernels.machine.signatures import Field

_BYTE = ir.IntType(8)
_INT = ir.IntType(32)
_INDEX = ir.IntType(64)
_DOUBLE = ir.DoubleType()
_POINTER = _BYTE.as_pointer()
_CONTIGUOUS = 0x1
_WRITEABLE = 0x400


def entry_point(name: str, compiled: Any) -> ir.Module:
    """A function of Python's METH_FASTCALL convention, whose `self` is the type of arrays."""
    context = compiled.target_context
    module = context.create_module(name)
    kind = ir.FunctionType(_POINTER, [_POINTER, _POINTER.as_pointer(), _INDEX])
    function = ir.Function(module, kind, name)
    array_type, objects, count = function.args
    b = _Entry(function.append_basic_block(), context, array_type)
    signature = compiled.signature
    b.require(b.equals(count, len(signature.args)), f"{name} takes other arguments.")
    values = []
    for k, expected in enumerate(signature.args):
        given = b.load(b.gep(objects, [_INDEX(k)]))
        if isinstance(expected, types.Array):
            values.append(b.array(given, expected, f"Argument {k} of {name} must be {expected}."))
        else:
            values.append(b.scalar(given, expected))
    thread = b.call_named("PyEval_SaveThread", _POINTER)
    kernel = context.declare_function(module, compiled.fndesc)
    call = context.call_conv.call_function
    status, result = call(b, kernel, signature.return_type, signature.args, values)
    b.call_named("PyEval_RestoreThread", ir.VoidType(), thread)
    with b.if_then(status.is_error, likely=False):  # a kernel can fail only to allocate
        b.ret(b.call_named("PyErr_NoMemory", _POINTER))
    b.ret(b.boxed(result, signature.return_type))
    return module


class _Entry(ir.IRBuilder):
    def __init__(self, block: Any, context: Any, array_type: Any) -> None:
        super().__init__(block)
        self.context = context
        self.array_type = array_type

    def call_named(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(cgutils.get_or_insert_function(self.module, kind, name), arguments)

    def field(self, pointer: Any, offset: int, kind: Any) -> Any:
        place = self.gep(pointer, [_INDEX(int(offset))])
        return self.load(self.bitcast(place, kind.as_pointer()))

    def equals(self, value: Any, number: int) -> Any:
        return self.icmp_signed("==", value, value.type(number))

    def text(self, words: str) -> Any:
        return self.context.insert_const_string(self.module, words)

    def require(self, condition: Any, message: str) -> None:
        with self.if_then(self.not_(condition), likely=False):
            name = "lineal_TypeError"
            error = self.module.globals.get(name) or ir.GlobalVariable(self.module, _BYTE, name)
            self.call_named("PyErr_SetString", ir.VoidType(), error, self.text(message))
            self.ret(_POINTER(None))

    def scalar(self, given: Any, expected: Any) -> Any:
        name, kind = {
            types.float64: ("PyFloat_AsDouble", _DOUBLE),
            types.int64: ("PyLong_AsLongLong", _INDEX),
            types.boolean: ("PyObject_IsTrue", _INT),
        }[expected]
        value = self.call_named(name, kind, given)
        error = self.call_named("PyErr_Occurred", _POINTER)
        with self.if_then(cgutils.is_not_null(self, error), likely=False):
            self.ret(_POINTER(None))
        return self.equals(value, 1) if expected == types.boolean else value

    def array(self, given: Any, expected: Any, message: str) -> Any:
        own_type = self.field(given, Field.TYPE, _POINTER)
        is_array = self.call_named("PyType_IsSubtype", _INT, own_type, self.array_type)
        self.require(self.equals(is_array, 1), message)
        dtype = np.dtype(str(expected.dtype))
        own_dtype = self.field(given, Field.DTYPE, _POINTER)
        flags = _CONTIGUOUS * (expected.layout == "C") | _WRITEABLE * expected.mutable
        conditions = (
            self.equals(self.field(given, Field.NDIM, _INT), expected.ndim),
            self.equals(self.and_(self.field(given, Field.FLAGS, _INT), _INT(flags)), flags),
            self.equals(self.field(own_dtype, Field.KIND, _BYTE), ord(dtype.kind)),
            self.equals(self.field(own_dtype, Field.ITEM_SIZE, _INDEX), dtype.itemsize),
            self.not_(self.equals(self.field(own_dtype, Field.BYTE_ORDER, _BYTE), ord(">"))),
        )
        self.require(reduce(self.and_, conditions), message)

        def numbers(offset: int) -> list[Any]:
            first = self.field(given, offset, _INDEX.as_pointer())
            return [self.load(self.gep(first, [_INDEX(k)])) for k in range(expected.ndim)]

        array = self.context.make_array(expected)(self.context, self)
        populate_array(
            array,
            data=self.field(given, Field.DATA, array.data.type),
            shape=numbers(Field.SHAPE),
            strides=numbers(Field.STRIDES),
            itemsize=dtype.itemsize,
            meminfo=None,
        )
        return array._getvalue()  # noqa: SLF001

    def boxed(self, result: Any, kind: Any) -> Any:
        """None, a truth value, a number, or a tuple of numbers."""
        if kind == types.boolean:
            return self.call_named("PyBool_FromLong", _POINTER, self.zext(result, _INDEX))
        values = [] if kind == types.none else [result]
        if isinstance(kind, types.BaseTuple):
            values = cgutils.unpack_tuple(self, result)
        codes = "".join("d" if value.type == _DOUBLE else "L" for value in values)
        varying = ir.FunctionType(_POINTER, [_POINTER], var_arg=True)
        build = cgutils.get_or_insert_function(self.module, varying, "Py_BuildValue")
        return self.call(build, [self.text(codes), *values])
