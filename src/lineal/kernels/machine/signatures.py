"""The types that kernels take. Each call checks them, but the caller answers for the shapes."""

from enum import IntEnum
from typing import Annotated, Any, NamedTuple

import numpy as np


class Layout(NamedTuple):
    dtype: str
    ndim: int
    contiguous: bool = True


class Emitted(NamedTuple):
    """Stands for the function of this name in `vector_code.py`, which only a compiler imports."""

    name: str

    def __call__(self, arguments: tuple[Any, ...]) -> Any:
        raise TypeError(f"{self.name} exists only in kernels.")


class Lanes(int):
    """The compiler puts the number of float64 in the processor's vectors in its place."""


class Packing(IntEnum):
    """How the columns of a panel lie in memory. `SINGLE` is added if they are all float32."""

    ADJACENT = 0
    TWO_RUNS = 1
    UPRIGHT = 2
    APART = 3
    SINGLE = 4
    MIXED = 8


type Array = np.ndarray[Any, Any]


class Field(IntEnum):
    """Offsets in an array, and then in its dtype, as NumPy 2's C API lays them out."""

    TYPE = object.__basicsize__ - 8
    DATA = TYPE + 8
    NDIM = DATA + 8
    SHAPE = DATA + 16
    STRIDES = DATA + 24
    DTYPE = DATA + 40
    FLAGS = DATA + 48
    KIND = DATA + 8
    BYTE_ORDER = DATA + 10
    ITEM_SIZE = DATA + 24


LANES: int = Lanes()
OCTET = 8  # see octets.py
BATCH = 128  # rows that are worked on while they stay in cache

type Out[Held] = Held  # which the kernel writes to
type Vector = Annotated[Array, Layout("float64", 1)]
type Matrix = Annotated[Array, Layout("float64", 2)]
type Cube = Annotated[Array, Layout("float64", 3)]
type Indexes = Annotated[Array, Layout("int64", 1)]
type IndexMatrix = Annotated[Array, Layout("int64", 2)]
type ShortIndexes = Annotated[Array, Layout("uint32", 1)]
type ShortIndexMatrix = Annotated[Array, Layout("uint32", 2)]
type Bytes = Annotated[Array, Layout("uint8", 1)]
type Flags = Annotated[Array, Layout("bool", 1)]
type StridedVector = Annotated[Array, Layout("float64", 1, contiguous=False)]
type StridedMatrix = Annotated[Array, Layout("float64", 2, contiguous=False)]
# A list of vectors and matrices of one length, of any layout and any kind of number. It must come
# first. The kernel gets their places in memory, which `columns.py` reads.
type Parts = Annotated[Any, Layout("int64", 2)]
