"""The record of fits by group or by window."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from lineal.design.coding import Coding
from lineal.design.rows import Tally
from lineal.numerics.double_double import Array, Real
from lineal.options import Options
from lineal.results.result import FitResult
from lineal.solvers.many import Solutions
from lineal.tables.levels import Levels

_LARGEST_T = 1e12


@dataclass(frozen=True, slots=True)
class Estimates:
    """One response's figures. The last axis runs over the fits."""

    solutions: Solutions
    df_test: Array  # NaN where the fit is exact, and so leaves only rounding to test against
    converged: Array
    df_each: Array | None = None  # of each coefficient, where the errors make them differ

    @classmethod
    def blank(cls, size: int, n: Array, df_each: bool = False) -> Estimates:
        """Of fits that all have too few rows."""
        solutions = Solutions.empty(size, len(n))
        for field in fields(solutions):
            getattr(solutions, field.name)[:] = {"n": n, "df_resid": -1, "error": 0}.get(
                field.name, np.nan
            )
        each = np.full((size, len(n)), np.nan) if df_each else None
        return cls(solutions, np.full(len(n), np.nan), np.ones(len(n), dtype=bool), each)

    @classmethod
    @np.errstate(all="ignore")
    def of_least_squares(cls, solutions: Solutions) -> Estimates:
        exact = np.isnan(solutions.r2)
        perfect = np.flatnonzero(solutions.r2 == 1)
        t = solutions.coef[:, perfect] / solutions.se[:, perfect]
        exact[perfect] = (np.abs(t) > _LARGEST_T).any(0)
        return cls(
            solutions, np.where(exact, np.nan, solutions.df_resid), np.ones(len(exact), bool)
        )

    @classmethod
    def joined(cls, parts: Sequence[Estimates]) -> Estimates:
        if len(parts) == 1:
            return parts[0]
        names = [field.name for field in fields(Solutions)]
        arrays = {name: np.hstack([getattr(p.solutions, name) for p in parts]) for name in names}
        df_test = np.hstack([part.df_test for part in parts])
        converged = np.hstack([part.converged for part in parts])
        each = [part.df_each for part in parts if part.df_each is not None]
        return cls(Solutions(**arrays), df_test, converged, np.hstack(each) if each else None)

    def take(self, index: Array) -> Estimates:
        arrays = {f.name: getattr(self.solutions, f.name)[..., index] for f in fields(Solutions)}
        each = None if self.df_each is None else self.df_each[:, index]
        return Estimates(Solutions(**arrays), self.df_test[index], self.converged[index], each)


@dataclass(frozen=True, slots=True)
class Swept:
    """What the sweep solver leaves of each group, from which a `FitResult` can be made. The last
    axis runs over the groups."""

    table: Real
    shift: Array
    low: Array
    high: Array
    unit: Array  # by which each of [1 X y] was multiplied
    order: Array | None  # of the design's columns in all of these, if it is not their own
    sums: Array | None  # of each column, which only a fit with an intercept keeps in its table
    mean_weights: Array | None
    log_weights: Array | None  # Σ log w
    dropped: Array | None  # rows with missing values
    # For a logged response, what turns a prediction into a mean, and its standard error.
    corrections: Array | None = None
    corrections_se: Array | None = None

    def erase_groups(self, indices: Array) -> None:
        """Zero the sums of the groups that are too small to fit, which reveal their rows."""
        weights = (self.mean_weights, self.log_weights)
        for values in (self.table, self.shift, self.low, self.high, self.sums, *weights):
            if values is not None:
                values[..., indices] = 0.0


@dataclass(frozen=True, eq=False)
class ManyResults:
    coding: Coding  # with the levels of all the rows
    options: Options
    tally: Tally
    estimates: list[Estimates]  # for each response or quantile
    groups: Levels | None = None
    rows: Array | None = None  # the number of the row at which each window ends
    owners: Array | None = None  # the group of each window
    # Groups have one of these two. A group with too few rows has no results.
    members: list[list[FitResult]] | None = None
    swept: Swept | None = None
    notes: Sequence[str] = ()  # on how the input was read
    input_paths: Sequence[str] = ()  # as in FitResult

    def __len__(self) -> int:
        return len(self.estimates[0].df_test)

    @property
    def shown(self) -> slice:
        design = self.coding.design
        return slice(not design.intercept or bool(design.absorbed), None)

    @property
    def terms(self) -> list[str]:
        return self.coding.names[self.shown]

    @property
    def by(self) -> list[str]:
        return list(self.options.columns("by"))


Results = FitResult | list[FitResult] | ManyResults  # one, for each outcome, or by parts


def first_of(results: Results) -> FitResult | ManyResults:
    """Something that has the coding, the options and the notes."""
    return results[0] if isinstance(results, list) else results


class Outcomes(NamedTuple):
    """What tells apart several fits of the same rows: their responses, or their quantiles."""

    kind: str
    keys: list[Any]
    responses: Sequence[int]  # of each, among the design's
    several: bool  # whether users get a collection, even of one

    @classmethod
    def of(cls, results: Results) -> Outcomes:
        first = first_of(results)
        design = first.coding.design.whole
        quantiles = options_of(results).quantiles
        if quantiles:
            return cls("quantile", list(quantiles), [0] * len(quantiles), True)
        if isinstance(results, FitResult):
            return cls("response", [results.response_name], [results.position], False)
        names = design.response_names
        return cls("response", list(names), range(len(names)), design.several)

    @property
    def names(self) -> list[str]:
        return list(map(str, self.keys))


def options_of(results: Results) -> Options:
    """As they were given: each fit in a list of quantiles has only its own."""
    options = first_of(results).options
    if isinstance(results, list) and not results[0].coding.design.several:
        return options.changed(quantile=[fit.options.quantile for fit in results])
    return options
