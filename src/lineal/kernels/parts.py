"""Kernels that take a list of arrays, and get their places in memory. Asking each array for its
place in Python would outlast a small job."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import Array, Emitted, Field, Indexes, IndexMatrix, Out

word_at = Emitted("word_at")
_FIRST_ITEM = tuple.__basicsize__
_DOUBLE = np.dtype(np.float64)
_SINGLE = np.dtype(np.float32)
_KNOWN = np.array([id(np.ndarray), id(_DOUBLE), id(_SINGLE)], np.int64)


@kernel
def find_places(parts: int, known: Indexes, out: Out[IndexMatrix]) -> bool:
    """For each array in the tuple at this address: its address, length and width, its strides down
    and across, and the size of a number. False unless each has the type and one of the dtypes,
    float64 and float32, whose addresses are `known`."""
    for k in range(len(out)):
        part = word_at((parts + _FIRST_ITEM + 8 * k,))
        if word_at((part + Field.TYPE.value,)) != known[0]:
            return False
        dtype = word_at((part + Field.DTYPE.value,))
        last = (word_at((part + Field.NDIM.value,)) & 0xFFFF) - 1
        if (dtype != known[1] and dtype != known[2]) or not 0 <= last <= 1:
            return False
        shape = word_at((part + Field.SHAPE.value,))
        strides = word_at((part + Field.STRIDES.value,))
        out[k, 0] = word_at((part + Field.DATA.value,))
        out[k, 1] = word_at((shape,))
        out[k, 2] = word_at((shape + 8,)) if last else 1
        out[k, 3] = word_at((strides,))
        out[k, 4] = word_at((strides + 8 * last,))
        out[k, 5] = 8 if dtype == known[1] else 4
    return True


def parts_kernel[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """A `kernel` whose first argument is `Parts`."""
    marked: Any = wraps(function)(with_parts(kernel(function)))
    marked.is_kernel = True
    return marked


def with_parts(call: Callable[..., Any]) -> Callable[..., Any]:
    def located(parts: Sequence[Array], *arguments: Any) -> Any:
        held = tuple(parts)
        places = np.empty((len(held), 6), np.int64)
        if not find_places(id(held), _KNOWN, places):
            held = tuple(map(_stored, held))
            if not find_places(id(held), _KNOWN, places):
                raise TypeError("A kernel's parts must be vectors or matrices.")
        return call(places, *arguments)

    return located


def _stored(part: Array) -> Array:
    """A dtype may equal NumPy's own without being it, as after pickling."""
    dtype = _SINGLE if part.dtype == _SINGLE else _DOUBLE
    return np.asarray(part, dtype).view(dtype)
