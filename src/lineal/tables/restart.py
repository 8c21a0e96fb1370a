"""Starting again when the pass contradicts what the head of the input suggested."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import wraps
from typing import Any

from lineal.errors import LinealError

# The inputs of the job in hand. They outlast a restart, with all that has been learnt of them.
_OPENED: ContextVar[dict[Hashable, Any] | None] = ContextVar("opened", default=None)


class Contradicted(LinealError):
    """Rows that have been given out were misread. The message is for jobs that cannot restart."""

    def __init__(self, message: str, column: str = "", as_labels: bool = False) -> None:
        super().__init__(message)
        self.column = column
        self.as_labels = as_labels


def can_restart() -> bool:
    return _OPENED.get() is not None


def is_remembered(key: Hashable) -> bool:
    return key in (_OPENED.get() or ())


def remembered[Result](key: Hashable, opener: Callable[[], Result]) -> Result:
    opened = _OPENED.get()
    if opened is None:
        return opener()
    if key not in opened:
        opened[key] = opener()
    return opened[key]


def restarting[**Arguments, Result](
    job: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Each contradiction settles one column, so there are few restarts, and seldom any."""

    @wraps(job)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        opened: dict[Hashable, Any] = {}
        token = _OPENED.set(opened)
        settled = []
        try:
            while True:
                try:
                    return job(*arguments, **options)
                except Contradicted as error:
                    doubt = (error.column, error.as_labels)
                    if doubt in settled:
                        raise
                    settled.append(doubt)
                for table in opened.values():  # a worker of a cluster has seen only its part
                    table.settle(*doubt)
        finally:
            _OPENED.reset(token)

    return run
