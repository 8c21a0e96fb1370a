"""The kinds of value in a model file. Each turns a value into JSON data, and checks what it reads.

Vectors of floats are lists. Other arrays are kept once each in a table of base64 bytes, which is
exact, compact and quick to read. The length of an axis has a name, and all the axes of one name
must agree. Reading raises ValueError, TypeError or LookupError for data of another form.
"""

import base64
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from lineal.language import mark, tr
from lineal.numerics.double_double import Array, DoubleDouble

_TYPES = {"f": "<f8", "i": "<i8", "b": "|b1"}
_LONGEST_LIST = 20_000


@dataclass
class File:
    """What the parts of a file share while it is written or read."""

    matrices: list[Any] = field(default_factory=list)
    seen: dict[Any, Any] = field(default_factory=dict)  # the shared records and arrays so far
    sizes: dict[str, int] = field(default_factory=dict)  # of the named axes
    context: dict[str, Any] = field(default_factory=dict)  # what later parts are read against

    def scope(self, **sizes: int) -> File:
        """In which further axes can be named without binding the rest of the file."""
        return replace(self, sizes=self.sizes | sizes, context=dict(self.context))

    def fit(self, axes: tuple[str, ...], shape: tuple[int, ...]) -> None:
        pairs = zip(axes, shape, strict=True)
        require(
            all(not axis or self.sizes.setdefault(axis, n) == n for axis, n in pairs), mark("sizes")
        )


class Field(NamedTuple):
    write: Callable[[Any, File], Any]
    read: Callable[[Any, File], Any]


def require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(tr("its {part} do not fit the rest", part=tr(part)))


def converted(inner: Field, write: Callable[[Any], Any], read: Callable[[Any], Any]) -> Field:
    return Field(
        lambda value, file: inner.write(write(value), file),
        lambda data, file: read(inner.read(data, file)),
    )


def such_that(inner: Field, test: Callable[[Any], Any], part: str = mark("values")) -> Field:
    def read(data: Any, file: File) -> Any:
        value = inner.read(data, file)
        require(test(value), part)
        return value

    return Field(inner.write, read)


def optional(inner: Field) -> Field:
    return Field(
        lambda value, file: None if value is None else inner.write(value, file),
        lambda data, file: None if data is None else inner.read(data, file),
    )


def _typed(data: Any, *kinds: type) -> Any:
    if type(data) not in kinds:
        raise TypeError(tr("expected {kind}", kind=kinds[0].__name__))
    return data


def _plain(kind: type) -> Field:
    return Field(lambda value, _: kind(value), lambda data, _: _typed(data, kind))


def _spelt(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)


def _number(data: Any) -> float:
    return float(data if data in ("nan", "inf", "-inf") else _typed(data, float, int))


TEXT = _plain(str)
FLAG = _plain(bool)
COUNT = such_that(_plain(int), lambda count: count >= 0)
NUMBER = Field(lambda value, _: _spelt(float(value)), lambda data, _: _number(data))
FINITE = such_that(NUMBER, math.isfinite)
SIZE = such_that(FINITE, lambda size: size >= 0)


def list_of(inner: Field, kind: Callable[[Any], Any] = list) -> Field:
    return Field(
        lambda values, file: [inner.write(value, file) for value in values],
        lambda data, file: kind([inner.read(item, file) for item in _typed(data, list)]),
    )


def map_of(inner: Field, kind: Callable[[Any], Any] = dict) -> Field:
    return Field(
        lambda values, file: {key: inner.write(value, file) for key, value in values.items()},
        lambda data, file: kind({k: inner.read(v, file) for k, v in _typed(data, dict).items()}),
    )


def array(*axes: str, kinds: str = "f", extended: bool = False) -> Field:
    """An axis with an empty name may have any length. `kinds` are NumPy's letters."""

    def read(data: Any, file: File) -> Any:
        if extended and isinstance(data, dict) and "hi" in data:
            hi, lo = (array(*axes).read(data[half], file) for half in ("hi", "lo"))
            require(hi.shape == lo.shape, mark("sizes"))
            return DoubleDouble(hi, lo)
        if isinstance(data, dict):
            values = file.matrices[data["matrix"]]
        else:
            values = np.array([_number(item) for item in _typed(data, list)], np.float64)
        require(values.dtype.kind in kinds, mark("types"))
        file.fit(axes, values.shape)
        return values

    return Field(_write_array, read)


def _write_array(values: Any, file: File) -> Any:
    if isinstance(values, DoubleDouble):
        return {"hi": _write_array(values.hi, file), "lo": _write_array(values.lo, file)}
    kind = values.dtype.kind
    if values.ndim == 1 and kind == "f" and len(values) <= _LONGEST_LIST:
        return values.tolist() if np.isfinite(values).all() else list(map(_spelt, values.tolist()))
    if id(values) not in file.seen:
        file.seen[id(values)] = len(file.matrices), values  # held, so that its id stays its own
        # The order in memory is kept, because BLAS rounds differently in each.
        order: Literal["C", "F"] = "F" if np.isfortran(values) else "C"
        data = base64.b64encode(values.astype(_TYPES[kind], copy=False).tobytes(order)).decode()
        file.matrices.append({"type": kind, "shape": values.shape, "order": order, "data": data})
    return {"matrix": file.seen[id(values)][0]}


def read_matrix(data: dict[str, Any]) -> Array:
    flat = np.frombuffer(base64.b64decode(data["data"], validate=True), _TYPES[data["type"]])
    return flat.reshape(data["shape"], order=data["order"]).copy("K")


def record(build: Callable[..., Any], /, **members: Field | tuple[str, Field]) -> Field:
    """An object with these keys. Where the program's name for one differs, it comes first."""
    fields = {key: (key, m) if isinstance(m, Field) else m for key, m in members.items()}

    def write(value: Any, file: File) -> dict[str, Any]:
        return {key: each.write(getattr(value, name), file) for key, (name, each) in fields.items()}

    def read(data: Any, file: File) -> Any:
        return build(**{name: each.read(data[key], file) for key, (name, each) in fields.items()})

    return Field(write, read)


def scoped(inner: Field) -> Field:
    return Field(inner.write, lambda data, file: inner.read(data, file.scope()))


def shared(inner: Field) -> Field:
    """Written where it first occurs, and afterwards as {"same": its number among its kind}."""

    def write(value: Any, file: File) -> Any:
        known = file.seen.setdefault(inner, {})
        if id(value) in known:
            return {"same": known[id(value)][0]}
        known[id(value)] = len(known), value
        return inner.write(value, file)

    def read(data: Any, file: File) -> Any:
        known = file.seen.setdefault(inner, [])
        if "same" not in data:
            known.append((inner.read(data, file), dict(file.sizes)))
        value, sizes = known[data.get("same", -1)]
        outer = {axis: size for axis, size in sizes.items() if axis.isupper()}
        file.fit(tuple(outer), tuple(outer.values()))
        return value

    return Field(write, read)


def either(key: str, first: Field, second: Field, is_first: Any) -> Field:
    """The first, for data that is an object with this key."""
    return Field(
        lambda value, file: (first if is_first(value) else second).write(value, file),
        lambda data, file: (first if type(data) is dict and key in data else second).read(
            data, file
        ),
    )
