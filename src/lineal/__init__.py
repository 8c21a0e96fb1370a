"""Linear regression from a table to a report to predictions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lineal.errors import LinealError, LinealWarning
from lineal.version import __version__ as __version__

__all__ = [
    "Fits", "LinealError", "LinealWarning", "Model", "Models",
    "compare", "fit", "load", "merge", "path", "table",
]  # fmt: skip

if TYPE_CHECKING:
    from lineal import sklearn as sklearn
    from lineal.api import compare, fit, load, merge, path, table
    from lineal.model.many import Fits
    from lineal.model.model import Model
    from lineal.model.several import Models
else:
    # Loaded on first use, so that `lineal --help` waits for no numerical library. Type checkers do
    # not see this function, and so reject a name that is misspelt.
    def __getattr__(name: str) -> Any:
        if name == "sklearn":
            return import_module("lineal.sklearn")
        if name not in __all__:
            raise AttributeError(f"module 'lineal' has no attribute {name!r}")  # untranslated
        globals()[name] = getattr(import_module("lineal.api"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
