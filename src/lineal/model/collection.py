"""Models under keys. A collection has what a model has: figures are stacked into arrays, frames are
joined with a column of keys, and anything else comes in a dictionary by key."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from operator import attrgetter
from typing import Any, Unpack

lazy import polars as pl

from lineal.errors import LinealError, no_effect_error, printable
from lineal.language import mark, tr
from lineal.model.base import Fitted
from lineal.model.keywords import GroupedRows
from lineal.numerics.double_double import Array
from lineal.presentation.explanation import Prose
from lineal.results.result import FitResult
lazy from lineal.report.across import coefficients_across
lazy from lineal.results.many import Results, first_of

HEADINGS = {"response": mark("Response"), "quantile": mark("Quantile")}  # of a column of keys


class Stacked:
    """An attribute of the members, as one array. Its first `term_axes` run over the terms."""

    def __init__(self, term_axes: int = 0) -> None:
        self.term_axes = term_axes

    def __set_name__(self, owner: type, name: str) -> None:
        self.get = attrgetter(name)

    def __get__(self, collection: Collection[Any, Any], owner: type | None = None) -> Array:
        if collection is None:
            return self
        return collection.stacked(self.get, self.term_axes)


class Collection[Held: Results, Member: Fitted[Any]](Fitted[Held]):
    """Each method is as that of `Model`, with the same parameters."""

    __slots__ = ()

    vcov = Stacked(2)
    standardized = Stacked(1)
    edf = Stacked()
    adj_r2 = Stacked()
    within_r2 = Stacked()
    f = Stacked()
    aic = Stacked()
    bic = Stacked()
    ridge = Stacked()
    lasso = Stacked()
    components = Stacked()

    @property
    @abstractmethod
    def _key_name(self) -> str: ...

    @abstractmethod
    def items(self) -> Iterator[tuple[Any, Member]]:
        """Each key with its model. A group or window that has too few rows is passed over.

        >>> {key: model.n for key, model in fits.items()}
        {'centre': 46, 'harbour': 36, 'hills': 38}
        """

    @abstractmethod
    def stacked(self, get: Callable[[Any], Any], term_axes: int = 0) -> Array:
        """What `get` takes from each model, as one array whose first `term_axes` run over terms.

        >>> fits.stacked(lambda model: model.wald("area = 3")["p"]).round(2)
        array([0.03, 0.86, 0.03])
        """

    def __iter__(self) -> Iterator[Member]:
        return (member for _, member in self.items())

    def records(self) -> Iterator[FitResult]:
        return (fit for _, member in self.items() for fit in member.records())

    def _keyed(self, method: str, *given: Any, **reading: Any) -> dict[Any, Any]:
        results = {key: getattr(member, method)(*given, **reading) for key, member in self.items()}
        if not results:
            raise LinealError(tr("None of the fits has enough rows."))
        return results

    def _joined(self, method: str, *given: Any, **reading: Any) -> pl.DataFrame:
        frames = self._keyed(method, *given, **reading).items()
        name = self._key_name
        if any(name in frame.columns for _, frame in frames):  # a factor may have that name
            name = f"({name})"
        keyed = (frame.select(pl.lit(key).alias(name), "*") for key, frame in frames)
        return pl.concat(keyed, how="vertical_relaxed")

    @property
    def holdout(self) -> dict[Any, Any] | None:
        scores = {key: member.holdout for key, member in self.items()}  # type: ignore[attr-defined]
        return scores if any(scores.values()) else None

    def tuning(self) -> pl.DataFrame:
        return self._joined("tuning")

    def smooths(self) -> pl.DataFrame:
        return self._joined("smooths")

    def effects(self) -> pl.DataFrame:
        return self._joined("effects")

    def anova(self, type: int = 1) -> pl.DataFrame:
        return self._joined("anova", type)

    def first_stages(self, level: float = 0.95) -> pl.DataFrame:
        return self._joined("first_stages", level)

    def anderson_rubin(self, level: float = 0.95) -> dict[Any, Any]:
        return self._keyed("anderson_rubin", level)

    def estimate(self, combination: str, level: float = 0.95) -> dict[Any, Any]:
        return self._keyed("estimate", combination, level)

    def wild(self, hypothesis: str, data: Any = None, y: Any = None, **more: Any) -> dict[Any, Any]:
        return self._keyed("wild", hypothesis, data, y, **more)

    def means(self, factors: str | Sequence[str], data: Any = None, **more: Any) -> pl.DataFrame:
        return self._joined("means", factors, data, **more)

    def contrasts(
        self, factors: str | Sequence[str], data: Any = None, **more: Any
    ) -> pl.DataFrame:
        return self._joined("contrasts", factors, data, **more)

    def slopes(self, column: str, data: Any = None, **more: Any) -> pl.DataFrame:
        return self._joined("slopes", column, data, **more)

    def explain(self, *, lang: str | None = None) -> str:
        """Each fit's sentences, under its key."""
        parts = (f"{printable(str(key))}\n{text}" for key, text in self._keyed("explain").items())
        return Prose("\n\n".join(parts))

    def wald(self, hypothesis: str) -> dict[Any, Any]:
        return self._keyed("wald", hypothesis)

    def f_test(self, other: Collection[Any, Any]) -> dict[Any, Any]:
        others = dict(other.items()) if type(other) is type(self) else {}
        pairs = {key: (mine, others[key]) for key, mine in self.items() if key in others}
        if not pairs:
            raise LinealError(tr("Give f_test another collection of the same responses or groups."))
        return {key: mine.f_test(theirs) for key, (mine, theirs) in pairs.items()}  # type: ignore[attr-defined]

    def influence(
        self, data: Any = None, y: Any = None, **reading: Unpack[GroupedRows]
    ) -> pl.DataFrame:
        return self._joined("influence", data, y, **reading)

    def diagnostics(
        self, data: Any = None, y: Any = None, **reading: Unpack[GroupedRows]
    ) -> dict[Any, Any]:
        return self._keyed("diagnostics", data, y, **reading)

    def check(
        self, data: Any = None, y: Any = None, **reading: Unpack[GroupedRows]
    ) -> dict[Any, Any]:
        return self._keyed("check", data, y, **reading)

    def plot(
        self,
        kind: str | None = None,
        data: Any = None,
        y: Any = None,
        **reading: Unpack[GroupedRows],
    ) -> Any:
        """A figure of each coefficient across the fits or, with a `kind`, each model's own.

        >>> fits.plot().savefig("by_district.png")
        """
        if kind not in (None, "coefficients"):
            return self._keyed("plot", kind, data, y, **reading)
        if self._inputs(data, y, reading).data is not None:
            raise no_effect_error("data", "kind")
        coding = first_of(self.result).coding
        shrunk = list(compress(coding.names, coding.shrunk))
        return coefficients_across(self.table().filter(~pl.col("term").cast(str).is_in(shrunk)))
