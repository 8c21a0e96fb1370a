"""A module of kernels as Numba's functions. Importing this loads the compiler."""

from functools import cache
from types import FunctionType
from typing import Any, get_args, get_origin

import numba
import numpy as np
from numba.core import types

from lineal.kernels.machine import vector_code
from lineal.kernels.machine.signatures import Emitted, Lanes, Out

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


@cache
def translated(function: Any, lanes: int, callable: bool = False) -> Any:
    """A copy whose globals are translated too. Only a `callable` one can be called from Python."""
    function = getattr(function, "__wrapped__", function)
    names = dict(function.__globals__)
    for name in names.keys() & function.__code__.co_names:
        value = names[name]
        if isinstance(value, FunctionType):
            names[name] = translated(value, lanes)
        elif isinstance(value, Emitted):
            names[name] = vector_code.intrinsic_named(value.name, lanes)
        elif isinstance(value, Lanes):
            names[name] = lanes
    return numba.njit(
        FunctionType(function.__code__, names),
        nogil=True,
        error_model="numpy",
        fastmath={"reassoc", "contract"} if hasattr(function, "is_reordered") else False,
        no_cpython_wrapper=not callable,
        no_cfunc_wrapper=True,
    )


def argument_types(function: Any) -> tuple[Any, ...]:
    hints = function.__annotations__
    return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    written = get_origin(hint) is Out
    layout = get_args((get_args(hint)[0] if written else hint).__value__)[1]
    order = "C" if layout.contiguous else "A"
    dtype = numba.from_dtype(np.dtype(layout.dtype))
    return types.Array(dtype, layout.ndim, order, readonly=not written)
