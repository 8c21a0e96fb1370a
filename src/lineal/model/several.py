"""The fits of several responses, or several quantiles, to the same terms and rows."""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, Unpack

import numpy as np
lazy import polars as pl

from lineal.errors import LinealError, listing
from lineal.language import tr
from lineal.model.collection import HEADINGS, Collection, Stacked
from lineal.model.keywords import NewRows
from lineal.model.model import Model
from lineal.numerics.double_double import Array
from lineal.presentation import layout, notes, record, summary
from lineal.results.many import Outcomes
from lineal.results.result import FitResult
lazy from lineal.estimation.pooling import updated


class Models(Collection[list[FitResult], Model]):
    """A `Model` for each response or quantile, by its name or position. Arrays have one more
    axis, the last.

    >>> models = lineal.fit("price + age ~ area", "homes.csv")
    >>> models.coef.shape, models["age"].n
    ((2, 2), 120)
    """

    __slots__ = ()

    coef = Stacked()
    se = Stacked()
    t = Stacked()
    p = Stacked()
    r2 = Stacked()
    sigma = Stacked()
    df_resid = Stacked()
    converged = Stacked()

    @property
    def _key_name(self) -> str:
        return Outcomes.of(self.result).kind

    def __len__(self) -> int:
        return len(self.result)

    def __getitem__(self, key: float | str) -> Model:
        """A whole number is a position."""
        if isinstance(key, Integral):
            return Model(self.result[key], self._source)
        names = Outcomes.of(self.result).names
        if (name := key if isinstance(key, str) else str(float(f"{key:.15g}"))) not in names:
            raise LinealError(
                tr("There is no model {key!r}. The keys are {keys}.", key=key, keys=listing(names))
            )
        return Model(self.result[names.index(name)], self._source)

    def items(self) -> Iterator[tuple[Any, Model]]:
        return zip(self.keys, (Model(fit, self._source) for fit in self.result), strict=True)

    def stacked(self, get: Callable[[Any], Any], term_axes: int = 0) -> Array:
        return np.stack([get(model) for model in self], axis=-1)

    @property
    def responses(self) -> list[str]:
        return list(self.result[0].coding.design.whole.response_names)

    @property
    def keys(self) -> list[Any]:
        return Outcomes.of(self.result).keys

    @property
    def n(self) -> int:
        return self[0].n

    @property
    def rank(self) -> int | None:
        return self[0].rank

    @property
    def aliased(self) -> dict[str, list[str]]:
        return self[0].aliased

    @property
    def digits(self) -> float:
        return min(model.digits for model in self)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for fit in self.result for note in notes.notes(fit)))

    def confint(self, level: float = 0.95) -> Array:
        return self.stacked(lambda model: model.confint(level))

    def residuals(
        self, data: Any = None, y: Any = None, *, aligned: bool = False, **reading: Unpack[NewRows]
    ) -> Array:
        return self.stacked(lambda model: model.residuals(data, y, aligned=aligned, **reading))

    def fitted(
        self, data: Any = None, y: Any = None, *, aligned: bool = False, **reading: Unpack[NewRows]
    ) -> Array:
        return self.stacked(lambda model: model.fitted(data, y, aligned=aligned, **reading))

    def update(self, data: Any, y: Any = None, **options: Unpack[NewRows]) -> Models:
        return Models(updated(self.result, data, y, options))

    def table(self, level: float = 0.95) -> pl.DataFrame:
        return self._joined("table", level)

    def to_dict(self) -> dict[str, Any]:
        records = record.side_by_side(
            list(map(record.record, self.result)), Outcomes.of(self.result)
        )
        return records | {"digits": self.digits, "notes": self.notes}

    def _sections(self) -> list[layout.Section]:
        return [section for fit in self.result for section in summary.sections(fit)]

    def _grid(self) -> layout.Grid:
        grids = [summary.exported(fit) for fit in self.result]
        return layout.keyed(
            tr(HEADINGS[self._key_name]), dict(zip(map(str, self.keys), grids, strict=True))
        )

    def __reduce__(self) -> Any:
        return Models, ([fit.detached() for fit in self.result],)
