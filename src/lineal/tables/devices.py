"""Arrays that live on a GPU, or in any other library that follows the Array API."""

from typing import Any

import numpy as np
lazy import array_api_compat as compat

from lineal.numerics.double_double import Array


def is_foreign(data: object) -> bool:
    library = type(data).__module__.partition(".")[0]
    own = isinstance(data, np.ndarray | np.generic)
    return not own and (library in ("torch", "cupy") or hasattr(type(data), "__array_namespace__"))


def adopt(data: Any) -> OnDevice | Array:
    """Leave an array on its device if that has float64 and is not the CPU. Else copy it."""
    data = data.detach() if hasattr(data, "detach") else data
    held = OnDevice(data)
    if held.xp.isdtype(data.dtype, "complex floating"):  # untranslated
        return np.empty(0, complex)
    dtypes = held.xp.__array_namespace_info__().dtypes(device=held.device)
    return held if "float64" in dtypes and str(held.device) != "cpu" else np.asarray(held)


class OnDevice:
    """Rows are chosen on the device; whatever else is asked of it copies it to main memory."""

    dtype = np.dtype(np.float64)

    def __init__(self, array: Any) -> None:
        self.array = array
        self.xp = compat.array_namespace(array)
        self.device = compat.device(array)
        self.shape = tuple(array.shape)
        self.ndim = array.ndim
        self.size = compat.size(array)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> OnDevice:
        if isinstance(rows, np.ndarray):
            return OnDevice(self.xp.take(self.array, self.put(rows), axis=0))
        if isinstance(rows, slice):
            rows = slice(*rows.indices(len(self))), ...
        return OnDevice(self.array[rows])

    def put(self, values: Any) -> Any:
        """Copy values onto this array's device, unless they are there already."""
        if isinstance(values, OnDevice):
            return values.array
        return self.xp.asarray(np.array(values), device=self.device)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        array = self.array
        if "bfloat" in str(array.dtype):  # which NumPy lacks
            array = self.xp.astype(array, self.xp.float32)
        if hasattr(array, "cpu"):  # PyTorch
            return np.asarray(array.cpu(), dtype)
        return np.asarray(array.get() if hasattr(array, "get") else np.from_dlpack(array), dtype)

    @property
    def T(self) -> Array:
        return np.asarray(self).T
