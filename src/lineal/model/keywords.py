"""The keywords of the public functions, as editors and type checkers see them. `options` defines
and checks them, and a test keeps the two in step."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

Column = str | ArrayLike  # a name, or a value for each row
Columns = Column | Sequence[Column]
Bound = Sequence[float | None] | str


class Reading(TypedDict, total=False):
    sheet: str | int | None
    na: str | float | Sequence[str | float] | None
    keep: str | Sequence[str] | None
    skip: int | None
    transpose: bool
    sep: str | None
    decimal: str | None
    encoding: str | None
    names: str | Sequence[str] | None
    date_order: str | None
    threads: int | None
    client: Any
    lang: str | None


class Folding(TypedDict, total=False):
    fold_group: Column | None
    fold_time: Column | None


class Choosing(Reading, total=False):
    """Which rows count, and how they follow one another."""

    where: str | None
    freq: Column | None
    unit: Column | None
    time: Column | None


class NewRows(Choosing, Folding, total=False):
    """With the columns that a fit was given as values."""

    weights: Column | None
    cluster: Columns | None


class GroupedRows(NewRows, total=False):
    by: Columns | None


class Predicting(Reading, total=False):
    by: Columns | None


class Comparing(Choosing, Folding, total=False):
    period: float | str | None
    folds: int
    seed: int


class Shaping(Choosing, total=False):
    period: float | str | None
    weights: Column | None
    missing: str
    intercept: bool
    standardize: bool
    penalty_factor: Mapping[str, float] | ArrayLike | None
    bounds: Mapping[str, Bound] | Bound | Sequence[Bound] | None


class Fitting(Shaping, NewRows, Comparing, total=False):
    """All but `by` and `window`, which change the type of the result."""

    test_size: float | None
    ridge: float | Literal["cv"] | None
    lasso: float | Literal["cv"] | None
    rule: str
    auto: bool
    select: Literal["aic", "bic", "cv"] | None
    pcr: int | Literal["cv"] | None
    pls: int | Literal["cv"] | None
    loss: str
    huber_k: float
    quantile: float | Sequence[float] | None
    cov: str
    lags: int | None
