"""Fits by group and by window, as users see them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, Unpack

import numpy as np
lazy import polars as pl

from lineal.checks import checked, fraction
from lineal.errors import LinealError
from lineal.estimation import members
from lineal.language import mark, tr
from lineal.model.collection import HEADINGS, Collection, Stacked
from lineal.model.keywords import GroupedRows
from lineal.model.model import Model
from lineal.model.several import Models
from lineal.numerics.double_double import Array
from lineal.prediction.training_rows import by_row
from lineal.presentation import layout, many
from lineal.results.many import ManyResults, Outcomes
from lineal.tables.frames import make_frame


class Fits(Collection[ManyResults, Model]):
    """A `Model` for each group, by its name, or for each window, by the number of its last row.

    Arrays have a row for each fit, and NaN where it has no answer. With several responses they have
    a last axis for those, and each fit is a `Models`.

    >>> fits = lineal.fit("price ~ area + age", "homes.csv", by="district")
    >>> fits.coef.shape, fits["hills"].n
    ((3, 3), 38)
    """

    __slots__ = ()

    rank = Stacked()

    @property
    def _key_name(self) -> str:
        return "group" if self.result.rows is None else "window"

    @property
    def keys(self) -> Any:
        """The groups' names, in order, or the number of the row at which each window ends."""
        return many.keys(self.result)

    def __len__(self) -> int:
        return len(self.result)

    def __getitem__(self, key: str | float | tuple[Any, ...]) -> Model:
        """A whole number is a position, unless the keys are numbers and it is not negative."""
        index = members.index_of(self.result, key)
        if isinstance(index, Integral):
            return self._member(int(index))
        return Fits(members.windows_of(self.result, index), self._source)  # type: ignore[return-value]

    def __contains__(self, key: object) -> bool:
        return str(key) in map(str, self.keys)

    def __iter__(self) -> Iterator[Any]:
        """A model for each key, or None where it has no fit, so that the two line up."""
        df = self.result.estimates[0].solutions.df_resid
        return (None if df[index] < 0 else self._member(index) for index in range(len(self)))

    def _member(self, index: int) -> Any:
        if self.result.estimates[0].solutions.df_resid[index] < 0:
            lack = many.too_few(self.result)
            if self.result.rows is None:
                text = mark("The group {key} has {lack} for a fit.")
            else:
                text = mark("The window {key} has {lack} for a fit.")
            raise LinealError(tr(text, key=self.keys[index], lack=tr(lack)))
        fits, source = members.member(self.result, index, self._source)
        return Models(fits, source) if self._several else Model(fits[0], source)

    def _fitted(self) -> list[int]:
        return np.flatnonzero(self.result.estimates[0].solutions.df_resid >= 0).tolist()

    def items(self) -> Iterator[tuple[Any, Model]]:
        keys = np.asarray(self.keys, dtype=object).tolist()
        return ((keys[index], self._member(index)) for index in self._fitted())

    def stacked(self, get: Callable[[Any], Any], term_axes: int = 0) -> Array:
        stack = None
        for index in self._fitted():
            member = self._member(index)
            value = np.asarray(get(member), dtype=np.float64)
            if stack is None:
                shape = (len(self), *[len(self.terms)] * term_axes, *value.shape[term_axes:])
                stack = np.full(shape, np.nan)
            places = list(map(self.terms.index, member.terms))  # a group may lack a level
            stack[index, ...][np.ix_(*[places] * term_axes)] = value
        return np.full(len(self), np.nan) if stack is None else stack

    def _each(self, get: Callable[[int], Any]) -> Array:
        values = [get(response) for response in range(len(self.result.estimates))]
        return np.stack(values, -1) if self._several else values[0]

    def _by_term(self, name: str, level: float = 0.95) -> Array:
        return self._each(lambda response: many.by_term(self.result, response, name, level))

    @property
    def response(self) -> str:
        return ", ".join(self.result.coding.design.response_names)

    @property
    def coef(self) -> Array:
        return self._by_term("coef")

    @property
    def se(self) -> Array:
        return self._by_term("se")

    @property
    def t(self) -> Array:
        return self._by_term("t")

    @property
    def p(self) -> Array:
        return self._by_term("p")

    @property
    def n(self) -> Array:
        return self.result.estimates[0].solutions.n.copy()

    @property
    def df_resid(self) -> Array:
        df = self._each(lambda k: self.result.estimates[k].solutions.df_resid)
        return np.where(df < 0, np.nan, df)

    @property
    def r2(self) -> Array:
        return self._each(lambda k: self.result.estimates[k].solutions.r2.copy())

    @property
    def sigma(self) -> Array:
        return self._each(lambda k: self.result.estimates[k].solutions.sigma.copy())

    @property
    def converged(self) -> Array:
        return self._each(lambda k: self.result.estimates[k].converged.copy())

    @property
    def status(self) -> list[Any]:
        labels = [many.status(self.result, k) for k in range(len(self.result.estimates))]
        return self._each(lambda k: labels[k].levels[labels[k].codes]).tolist()

    @property
    def aliased(self) -> dict[Any, dict[str, list[str]]]:
        return {key: member.aliased for key, member in self.items()}

    @property
    def digits(self) -> float:
        return many.least_digits(self.result)

    @property
    def notes(self) -> list[str]:
        return many.notes(self.result)

    def confint(self, level: float = 0.95) -> Array:
        level = checked("level", level, fraction)
        return np.stack([self._by_term("lower", level), self._by_term("upper", level)], 2)

    def residuals(
        self,
        data: Any = None,
        y: Any = None,
        *,
        aligned: bool = False,
        **reading: Unpack[GroupedRows],
    ) -> Array:
        return by_row(self.result, self._inputs(data, y, reading), True, aligned)

    def fitted(
        self,
        data: Any = None,
        y: Any = None,
        *,
        aligned: bool = False,
        **reading: Unpack[GroupedRows],
    ) -> Array:
        return by_row(self.result, self._inputs(data, y, reading), False, aligned)

    def table(self, level: float = 0.95) -> pl.DataFrame:
        level = checked("level", level, fraction)
        kind, names, *_ = Outcomes.of(self.result)
        frames = [make_frame(many.table(self.result, k, level)) for k in range(len(names))]
        if not self._several:
            return frames[0]
        pairs = zip(names, frames, strict=True)
        return pl.concat(
            [f.select(pl.lit(name).alias(kind), "*") for name, f in pairs], how="diagonal"
        )

    def to_dict(self) -> dict[str, Any]:
        return many.record(self.result)

    def _sections(self) -> list[layout.Section]:
        return many.sections(self.result)

    def _grid(self) -> layout.Grid:
        outcomes = Outcomes.of(self.result)
        names = enumerate(outcomes.names)
        grids = {name: many.grid(self.result, k, range(len(self))) for k, name in names}
        return (
            layout.keyed(tr(HEADINGS[outcomes.kind]), grids)
            if self._several
            else grids.popitem()[1]
        )

    def __reduce__(self) -> Any:
        result = self.result
        detached = result.members and [[fit.detached() for fit in fits] for fits in result.members]
        options = result.options.without_rows()
        return Fits, (replace(result, options=options, members=detached, input_paths=()),)
