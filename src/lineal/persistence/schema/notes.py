"""The keys of a note. One that is a message keeps its parts, and so can change its language."""

from typing import Any

import numpy as np

from lineal.language import Message
from lineal.persistence.fields import TEXT, Field, File, list_of


def _write(value: Any, file: File) -> Any:
    if isinstance(value, Message):
        fields = {name: _write(each, file) for name, each in value.fields.items()}
        return {
            "text": str(value),
            "language": value.language,
            "forms": value.forms,
            "fields": fields,
        }
    if type(value) is list:
        return [_write(each, file) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    return (
        value if type(value) is int or (type(value) is float and np.isfinite(value)) else str(value)
    )


def _read(data: Any, file: File) -> Any:
    if type(data) is list:
        return [_read(each, file) for each in data]
    if type(data) is not dict:
        return data
    first, *plural = list_of(TEXT).read(data["forms"], file)
    fields = {name: _read(each, file) for name, each in data["fields"].items()}
    return Message(TEXT.read(data["text"], file), data["language"], (first, *plural), fields)


NOTE = Field(_write, lambda data, file: (_read if type(data) is dict else TEXT.read)(data, file))
