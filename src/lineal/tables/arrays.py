"""NumPy arrays and SciPy sparse matrices as a table."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any
lazy from decimal import Decimal

import numpy as np
lazy from scipy.sparse import vstack

from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.tables.base import Block, Kind, Labels, Request, Table, block_bounds
from lineal.tables.devices import OnDevice, adopt, is_foreign
lazy from lineal.tables.names import Header, level_name

_DEVICE_STRETCH = 8  # blocks long enough to keep a GPU busy


def is_sparse(data: object) -> bool:
    return hasattr(data, "tocsr") and "scipy.sparse" in sys.modules


def as_numbers(data: Any, role: str) -> Array:
    """One or two dimensions of numbers, copied only if they are not stored as numbers."""
    if type(data) is not np.ndarray or data.dtype.kind not in "fiub":
        data = _converted(data, role)
    if data.ndim not in (1, 2):
        raise LinealError(
            tr("{role} has {ndim} dimensions; it needs one or two.", role=role, ndim=data.ndim)
        )
    return data


def _converted(data: Any, role: str) -> Any:
    if is_foreign(data) and isinstance(data := adopt(data), OnDevice):
        return data
    if is_sparse(data):
        if data.dtype.kind == "c":
            raise LinealError(tr("{role} holds complex numbers; it needs real ones.", role=role))
        return data if data.format in ("csr", "csc") else data.tocsr()
    try:
        if isinstance(data, np.ma.MaskedArray):
            return np.asarray(np.ma.filled(data.astype(np.float64), np.nan))
        values = np.asarray(data)
        if values.dtype.kind in "mM":
            return days(values)
        if values.dtype == object and hasattr(data, "isna"):
            return data.to_numpy(np.float64, na_value=np.nan)
        if values.dtype == object:
            return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise LinealError(
            tr("{role} is not an array of numbers: {cause}.", role=role, cause=error)
        ) from None
    if values.dtype.kind not in "fiub":
        raise LinealError(
            tr(
                "{role} holds {dtype} values, not real numbers. For text, fit a data frame.",
                role=role,
                dtype=values.dtype,
            )
        )
    return values


def check_alignment(*inputs: Any) -> None:
    indexes = [data.index for data in inputs if hasattr(data, "iloc")]
    if any(not index.equals(indexes[0]) for index in indexes[1:]):
        raise LinealError(
            tr(
                "The pandas inputs have different indexes, so their rows may not correspond. "
                "Align them, or pass .to_numpy() to match rows by position."
            )
        )


def joined(parts: Sequence[Any]) -> Any:
    """Stack dense or sparse arrays one below another. Parts that are None give None."""
    if len(parts) == 1 or parts[0] is None:
        return parts[0]
    if is_sparse(parts[0]):
        return vstack(parts, format="csr")
    return np.concatenate(parts)


def days(times: Array) -> Array:
    """Dates as days since 1970-01-01, and durations as days."""
    if times.dtype.kind == "M":
        times = times - np.datetime64("1970-01-01")
    return times / np.timedelta64(1, "D")


def labels_of(values: Array) -> Labels:
    if values.dtype.kind in "fiub":
        return Labels.of_numbers(values)
    index: dict[Any, int] = {}
    codes = np.array([index.setdefault(value, len(index)) for value in values.tolist()], np.intp)
    return Labels.of_text(codes, [None if is_gap(value) else _exact_name(value) for value in index])


def is_gap(value: object) -> bool:
    """Whether it is None, NaN, NaT or pandas' NA, which has no truth value."""
    unequal = value != value
    is_nan = unequal is True or unequal is np.True_
    return value is None or is_nan or type(value).__name__ == "NAType"


def _exact_name(value: object) -> str:
    """A decimal keeps every digit, but not the zeros that its type's scale pads it with."""
    if not isinstance(value, Decimal):
        return level_name(value)
    digits = format(value, "f")
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


class ArrayTable(Table):
    """Named vectors and matrices with the same number of rows."""

    in_memory = True
    size: int

    def __init__(self, arrays: dict[str, Any]) -> None:
        self.arrays = arrays
        self._labels: dict[str, Labels] = {}
        first = next(iter(arrays))
        self.size = arrays[first].shape[0]
        self.sparse = type(arrays[first]) is not np.ndarray and is_sparse(arrays[first])
        cells = 0
        for name, values in arrays.items():
            if (rows := values.shape[0]) != self.size:
                raise LinealError(
                    tr(
                        "{first} has {size:,} rows but {name} has {rows:,}.",
                        first=first,
                        size=self.size,
                        name=name,
                        rows=rows,
                    )
                )
            cells += values.size  # of a sparse matrix, the entries that it stores
        self._width = cells // (self.size or 1) or 1

    @cached_property
    def header(self) -> Header:  # type: ignore[override]
        return Header(list(self.arrays), tr("the arrays"))

    def form(self, name: str) -> str:
        return str(self.arrays[name].shape[1:])

    def kind(self, name: str) -> Kind:
        return "number" if self.arrays[name].dtype.kind in "fiub" else "text"

    def _whole(self, name: str) -> Labels:
        if name not in self._labels:
            self._labels[name] = labels_of(self.arrays[name])
        return self._labels[name]

    def blocks(self, request: Request) -> Iterator[Block]:
        arrays = self.arrays
        resident = request.resident and type(arrays["X"]) is OnDevice
        stretch = _DEVICE_STRETCH if resident else request.stretch
        whole = {name: self._whole(name) for name in request.labels}
        for start, stop in block_bounds(self.size, self._width, stretch, whole.values()):
            numbers = {}
            for name in request.numbers:  # a slice of a sparse matrix is a copy
                values = arrays[name] if stop - start == self.size else arrays[name][start:stop]
                to_memory = type(values) is OnDevice and not resident
                numbers[name] = np.asarray(values) if to_memory else values
            labels = {name: each[start:stop] for name, each in whole.items()}
            done = stop / (self.size or 1)
            yield Block(numbers, labels, size=stop - start, start=start, rows=start, done=done)
