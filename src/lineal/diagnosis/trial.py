"""A remedy is tried before it is offered: on the model's rows, or on a large sample of them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lineal.design.design import FormulaDesign, MatrixDesign
from lineal.design.scanner import without_needless_backticks
from lineal.design.source import Source
from lineal.design.syntax import column, dot_formula
from lineal.diagnosis.revision import Revision
from lineal.diagnosis.row_groups import RowGroups
from lineal.errors import LinealError, figure, listing
from lineal.estimation.direct import fit_rows
from lineal.estimation.preparation import folds_of
from lineal.estimation.validation import Estimate, out_of_fold, refits
from lineal.inference.forecast import Forecast
from lineal.language import mark, tr
from lineal.numerics.double_double import Array
from lineal.passes.threads import serial_blas
from lineal.penalties.elastic_net import by_name
from lineal.results.records import Strength
from lineal.results.result import FitResult
from lineal.specification import Specification
from lineal.spelling import argument, spelt
from lineal.tables.base import Block
from lineal.tables.sampling import Sample
from lineal.tables.subsets import BlockTable

_MOST_ROWS = 100_000
_MOST_CELLS = 4_000_000
_ROBUST_ROWS = 5000
_ROBUST_COLUMNS = 30  # beyond which least squares on the other rows stands in for a robust fit
_LEAST_GAIN = 0.005


@dataclass(frozen=True)
class Gain:
    """A cross-validated error without a remedy, and with it."""

    measure: str
    before: float
    after: float

    @property
    def share(self) -> float:
        return 1 - self.after / self.before

    def remedy(self, change: str) -> str:
        return tr(
            "Try {change}, which lowers the cross-validated {measure} by {share}, from "
            "{before} to {after}.",
            change=change,
            **self._fields,
        )

    def alternative(self, change: str) -> str:
        return tr(
            "Or try {change}, which lowers the cross-validated {measure} by {share}, from "
            "{before} to {after}.",
            change=change,
            **self._fields,
        )

    def for_predictions(self, change: str) -> str:
        return tr(
            "If predictions are the aim, try {change}, which lowers the cross-validated "
            "{measure} by {share}, from {before} to {after}.",
            change=change,
            **self._fields,
        )

    @property
    def _fields(self) -> dict[str, Any]:
        share = f"{self.share:.0%}" if self.share >= 0.095 else f"{self.share:.1%}"
        figures = {"before": figure(self.before, 4), "after": figure(self.after, 4)}
        return {"measure": self.measure, "share": share, **figures}


class Loss(NamedTuple):
    square: float
    robust: float  # absolute, or a quantile's check loss


class Losses(NamedTuple):
    """Means over rows that the fits have not seen."""

    original: Loss
    formula: Loss
    spread: float  # the variance of the response's column


class _Drawn(NamedTuple):
    source: Source  # with a matrix's columns under their names
    least: dict[str, float]  # of each column, in all the rows
    share: float  # of all the rows


class Trial:
    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self.fit = estimate.fit
        self.options = estimate.fit.options
        self.outliers: Array = np.empty(0, np.int64)  # their positions, once they are known
        self.groups: RowGroups | None = None  # of the rows, where the errors ignore them

    @cached_property
    def _drawn(self) -> _Drawn:
        source = self.estimate.source
        most = _ROBUST_ROWS if self.fit.robust else _MOST_ROWS
        affordable = min(most, _MOST_CELLS // (source.design.width + 1))
        capacity = max(affordable, 4 * self.fit.moments.size)

        def draw(block: Block) -> tuple[Sample, dict[str, Array]]:
            usable = source.changed(selectors=(), trusted=False).screen(block)[0]
            lows = {name: _least(values) for name, values in usable.numbers.items()}
            return Sample.of(block, capacity), lows

        def merge(first: Any, second: Any) -> Any:
            return first[0] + second[0], {k: np.fmin(v, second[1][k]) for k, v in first[1].items()}

        sample, lows = source.reduce_blocks(draw, merge)
        block = sample.joined()
        design = source.design
        if isinstance(design, MatrixDesign):
            block = replace(block, numbers=_named(design.whole, block.numbers))
            lows = _named(design.whole, lows)
            design = _as_formula(design)
        rows = source.changed(table=BlockTable(block, source.dates), design=design, trusted=False)
        least = {name: float(np.ravel(value)[0]) for name, value in lows.items()}
        return _Drawn(rows.changed(learned=False), least, 0.5**sample.rounds)

    @cached_property
    def current(self) -> Revision:
        design = self.estimate.source.design
        named = _as_formula(design) if isinstance(design, MatrixDesign) else design
        return Revision.of(named, self.fit.response)

    def few_rows(self, most: int) -> Source:
        """The usable rows of the sample, evenly thinned."""
        source = self._drawn.source
        block = source.screen(next(source.blocks()))[0]
        block = block.at(np.arange(0, block.size, -(-block.size // most) or 1))
        table = BlockTable(replace(block, kept=None), source.dates)
        return source.changed(table=table, design=self.current.design, selectors=())

    def least(self, name: str) -> float:
        """The column's least value in any row, held-out ones too."""
        return self._drawn.least[name]

    def refit(self, revision: Revision | None = None, **changes: Any) -> FitResult | None:
        """The fit that a user would get with this remedy; None if it would be refused."""
        design = (revision or self.current).design
        try:
            spec = Specification.of(self.options.changed(**changes), design, check=True)
            source = replace(self._drawn.source, design=design)
            if isinstance(cluster := changes.get("cluster"), str):
                source = source.changed(roles={"cluster": [cluster]})
            kept = not changes.keys() & {"ridge", "lasso"}
            with serial_blas():
                fit = fit_rows(source, spec, self._strengths if kept else ()).fit
        except LinealError:
            return None
        return fit if fit.solution.converged else None

    @cached_property
    def _strengths(self) -> list[Strength]:
        """The penalty that was chosen, rescaled for the share of the rows that was drawn."""
        return [self.fit.penalty.for_share(self._drawn.share)] if self.fit.penalty else []

    def gain(self, revision: Revision) -> Gain | None:
        """None unless the formula predicts better than the model's own, and fits as it stands."""
        if revision == self.current or (before := self._baseline) is None:
            return None
        if (errors := self._errors(revision)) is None:
            return None
        design = self.current.design
        quantile = self.options.quantile
        # On a logarithm's own scale no one wild prediction decides, so the gain is measured there.
        same = revision.response == self.current.response
        scale = design.scale_name(0, formula_scale=same)
        old, new = (each.formula if same else each.original for each in (before, errors))
        # But it must show in the column's units too, and leave more than the mean would.
        agreed = errors.original.square < min(before.original.square, before.spread)
        if self.fit.robust:
            measure = mark("check loss of {scale}") if quantile else mark("MAE of {scale}")
            gain = Gain(tr(measure, scale=scale), old.robust, new.robust)
            agreed = agreed or len(self.outliers) > 0 or quantile not in (None, 0.5)
        else:
            gain = Gain(tr("RMSE of {scale}", scale=scale), old.square**0.5, new.square**0.5)
        if not agreed or not gain.share > _LEAST_GAIN:
            return None
        # An option that names terms may not suit the new ones.
        named = self.options.penalty_factor is not None or self.options.bounds is not None
        return gain if not named or self.refit(revision) else None

    @cached_property
    def _baseline(self) -> Losses | None:
        return self._errors(self.current)

    def _errors(self, revision: Revision) -> Losses | None:
        """Cross-validate the formula on the folds that `compare` would take."""
        source = replace(self._drawn.source, design=revision.design)
        options = by_name(self.options, self.estimate.coding)
        q = options.quantile
        if self.fit.robust and self.fit.moments.size > _ROBUST_COLUMNS:
            options = options.changed(loss=None, quantile=None)
            source = source.where(lambda block: ~np.isin(block.positions, self.outliers))

        def summarise(forecast: Forecast, known: Array, block: Block) -> list[Array]:
            truth = forecast.truth
            if self.fit.robust:  # which does not try to predict them
                known = known & ~np.isin(block.positions, self.outliers)
            return [np.array([truth - forecast.prediction, forecast.residuals, truth])[:, known]]

        def loss(errors: Array) -> Loss:
            robust = errors * (q - (errors < 0)) if q else np.abs(errors)
            return Loss(float(np.square(errors).mean()), float(robust.mean()))

        try:
            folds = folds_of(source, options)
            spec = Specification.of(options, source.design)
            refit = partial(fit_rows, spec=spec, strengths=self._strengths, errors=False)
            with serial_blas():
                fitted = refits(source, folds, lambda rows: refit(rows).lenient)
                parts = chain(*out_of_fold(source, folds, fitted, summarise))
        except LinealError:
            return None
        original, formula, truth = np.hstack([np.empty((3, 0)), *chain(*parts)])
        return Losses(loss(original), loss(formula), float(truth.var())) if len(truth) else None

    def advice(self, revision: Revision) -> str:
        text = argument(without_needless_backticks(revision.text))
        if isinstance(self.estimate.source.design, MatrixDesign):
            return tr("the formula {formula}, on a table with the columns so named", formula=text)
        return tr("the formula {formula}", formula=text)

    def setting(self, **changes: Any) -> str:
        """Such as "loss='mm' in place of cov='HC1'"."""
        given = self.options.portable()
        new = [f"{name}={value!r}" for name, value in changes.items() if value is not None]
        old = [f"{name}={given[name]!r}" for name in changes if name in given]
        if not new:
            return spelt(tr("leaving out {old}", old=listing(old)))
        if not old:
            return spelt(listing(new))
        return spelt(tr("{new} in place of {old}", new=listing(new), old=listing(old)))

    def instead_of(self, *names: str) -> dict[str, None]:
        """The changes that remove those of these options that were given."""
        return dict.fromkeys(name for name in names if name in self.options.given())


def _least(values: Any) -> Array:
    if not values.shape[0]:
        return np.full((1, *values.shape[1:]), np.inf)
    least = values.min(axis=0)
    return (least.toarray() if hasattr(least, "toarray") else least).reshape(1, *values.shape[1:])


def _named(design: MatrixDesign, arrays: dict[str, Any]) -> dict[str, Any]:
    x = arrays["X"].toarray() if hasattr(arrays["X"], "toarray") else arrays["X"]
    y = arrays["y"].reshape(len(x), -1)
    names = [*design.term_names, *design.response_names]
    columns = dict(zip(names, [*np.ascontiguousarray(x.T), *y.T], strict=True))
    return {name: values for name, values in arrays.items() if name not in ("X", "y")} | columns


def _as_formula(design: MatrixDesign) -> FormulaDesign:
    responses = tuple(map(column, design.response_names))
    return FormulaDesign(
        formula=dot_formula(responses, design.intercept),
        responses=responses,
        terms=tuple((column(name),) for name in design.term_names),
        intercept=design.intercept,
        kinds=dict.fromkeys([*design.term_names, *design.response_names], "number"),
    )
