"""Rows that do not belong with the rest, and what the model would say without them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.design.rows import Rows
from lineal.diagnosis.examination import Examination
from lineal.diagnosis.findings import Finding
from lineal.diagnosis.subsets import MOST_ROWS, influential_set
from lineal.diagnosis.trial import Trial
from lineal.errors import LinealError, figure, listing
from lineal.estimation.direct import fit_rows
from lineal.inference.distributions import t_quantile
from lineal.language import tr, tr_count
from lineal.losses.mm import sample
from lineal.numerics.double_double import Array
from lineal.passes.threads import add_each, serial_blas
from lineal.results.residuals import residuals, squared_lengths, whitened
from lineal.results.result import FitResult
from lineal.solvers.resistant import resistant_fit
from lineal.solvers.solution import kept_columns, predictor_at
from lineal.specification import Specification
from lineal.tables.opening import files_of

_FALSE_ALARMS = 0.002  # in a clean table, from each of the two rules
_FURTHER_ALARMS = 0.03  # in a table that has outliers
_SEARCHED_COLUMNS = 40
_SEARCHED_ROWS = 800
_NAMED = 5


class Detector:
    """A row is flagged if it lies far from the fit to the others, or from a fit that resists
    outliers, which finds those that hide one another."""

    def __init__(self, examined: Examination) -> None:
        self.examined = examined
        fit = examined.fit
        self.level = 1 - _FALSE_ALARMS / fit.n
        self.resistant: FitResult | None = None
        narrow = fit.parameters <= _SEARCHED_COLUMNS and not fit.solution.smooths
        if narrow and fit.df_resid >= 2 * fit.parameters + 6:
            with serial_blas():
                self._resist()

    def relax(self) -> None:
        self.level = 1 - _FURTHER_ALARMS / self.examined.fit.n

    def _resist(self) -> None:
        fit = self.examined.fit
        solution = fit.solution
        z, y = sample(self.examined.regression, 0, _SEARCHED_ROWS)
        unit = np.abs(y).max() or 1.0
        width = z.shape[1]
        y = y / unit
        coordinates = resistant_fit(z, y, np.random.default_rng(0), len(y) - width)
        scale = np.quantile(np.abs(y - z @ coordinates), (1 + width / len(y)) / 2) / 0.6745
        for _ in range(3):
            errors = y - z @ coordinates
            near = np.abs(errors) <= (3 + 20 * width / len(y)) * scale
            coordinates = coordinates + np.linalg.lstsq(z[near], errors[near], rcond=1e-10)[0]
            df = max(near.sum() - width, 1)
            scale = np.linalg.norm((y - z @ coordinates)[near]) / np.sqrt(df)
        if scale * unit < 1e-9 * fit.sigma and len(np.unique(y)) < len(y) / 4:
            return  # a response with few values, most of them alike
        assert solution.root is not None
        root = solution.root[:, kept_columns(solution)]
        self.resistant = fit.with_predictor(predictor_at(solution, coordinates * unit))
        values, vectors = np.linalg.eigh(z[near].T @ z[near] * fit.n / len(y))
        self.root = root.dot(vectors / np.sqrt(np.maximum(values, 1e-14)))
        self.df = 0.6 * (near.sum() - width) + 1
        self.scale = max(scale * unit, 100 * self.examined.regression.rounding(self.resistant))

    def distances(self, rows: Rows) -> tuple[Array, Array]:
        """Return each studentised residual over its Bonferroni limit, so that a row above 1 is
        flagged, and the least-squares residuals over σ."""
        influence = self.examined.influence(rows)
        critical = t_quantile(self.level, self.examined.fit.df_resid - 1)
        distances = np.nan_to_num(np.abs(influence.studentized) / critical, posinf=1e300)
        if (fit := self.resistant) is not None:
            limit = t_quantile(self.level, self.df) * self.scale
            resisted = np.abs(rows.root_weighted(residuals(fit, rows))) / limit
            if len(far := np.flatnonzero(resisted > 1)):
                some = rows.take(far)
                lengths = squared_lengths(
                    fit.columns, fit.solution.predictor.shift, self.root, some
                )
                resisted[far] /= np.sqrt(1 + some.weighted(lengths))
            # A row near the resistant plane is far from least squares since others pull that away.
            distances = np.where(resisted < 0.3, resisted, np.maximum(distances, resisted))
        return distances, influence.scaled


@dataclass(slots=True)
class Flagged:
    positions: Array
    numbers: Array  # of the rows, as their owner counts
    worst: list[tuple[float, int, str]]  # how far out, row number and file

    @classmethod
    def of(cls, rows: Rows, distances: Array) -> Flagged:
        far = np.flatnonzero(distances > 1)
        block = rows.block
        worst = far[np.argsort(-distances[far])[:_NAMED]]
        numbers = block.row_numbers
        named = [(float(distances[k]), int(numbers[k]), block.origin) for k in worst]
        return cls(block.positions[far], numbers[far], named)

    def __add__(self, other: Flagged) -> Flagged:
        worst = sorted(self.worst + other.worst, reverse=True)[:_NAMED]
        positions = np.append(self.positions, other.positions)
        return Flagged(positions, np.append(self.numbers, other.numbers), worst)


def in_small_table(examined: Examination) -> Flagged | None:
    fit = examined.fit
    if fit.n > MOST_ROWS or fit.transformation or fit.solution.smooths:
        return None
    kept = kept_columns(fit.solution)

    def collect(rows: Rows) -> list[Any]:
        z = whitened(fit, rows)[:, kept]
        z *= 1.0 if rows.weights is None else np.sqrt(rows.weights)[:, None]
        block = rows.block
        names = [(1.0, int(number), block.origin) for number in block.row_numbers]
        return [[z], [examined.influence(rows).scaled], [block.positions], names]

    *arrays, names = examined.source.reduce(collect, add_each, examined.extended)
    basis, scaled, positions = map(np.concatenate, arrays)
    with serial_blas():
        rows_out = influential_set(basis, scaled)
    worst = [names[k] for k in rows_out]
    numbers = np.array([number for _, number, _ in worst])
    return Flagged(positions[rows_out], numbers, worst) if worst else None


def outliers(trial: Trial, flagged: Flagged, explained: bool) -> Iterator[Finding]:
    """The model is fitted again without the rows. If another pattern has `explained` large
    residuals, they count only when they move a slope."""
    full = trial.fit
    if trial.options.loss == "mm" or not (without := _without(trial, flagged)):
        return
    coef, se, sigma = without
    change = np.abs(full.solution.coef - coef)
    moved = np.where(change > (2 if full.robust else 1) * se, change / (np.abs(coef) + 4 * se), 0.0)
    moved[0] *= len(coef) == 1 and not full.transformation
    j = int(np.argmax(np.nan_to_num(moved)))
    count = len(flagged.positions)
    who = _naming(flagged, len(files_of(trial.estimate.source.table)) > 1)
    if moves := moved[j] > 0.05:
        term = trial.estimate.coding.names[j] if j else None
        text = _movement(count, who, term, coef[j], full.solution.coef[j])
        importance = 0.6 + 0.4 * min(moved[j], 1)
    elif full.sigma > 1.1 * sigma and not full.robust and not explained:
        text = tr_count(
            "{rows} raises σ from {before} to {after}.",
            "{rows} raise σ from {before} to {after}.",
            count,
            rows=who,
            before=figure(sigma, 3),
            after=figure(full.sigma, 3),
        )
        importance = 0.8 - 0.6 * sigma / full.sigma
    else:
        return

    def helps(fit: FitResult) -> bool:
        new = fit.solution.coef
        return not moves or (len(new) == len(coef) and abs(new[j] - coef[j]) < 0.8 * change[j])

    if changes := _resisting(trial, helps):
        remedy = tr("Try {setting}.", setting=trial.setting(**changes))
    else:
        remedy = tr_count("Check it in the data.", "Check them in the data.", count)
    yield Finding(
        kind="outliers",
        text=text,
        remedy=remedy,
        importance=importance * (0.45 if explained else 1),
        rows=sorted(flagged.numbers.tolist()),
        options=changes,
    )


def _movement(count: int, rows: str, term: str | None, before: float, after: float) -> str:
    """Of a term's slope, or else of the mean."""
    if term is None:
        return tr_count(
            "{rows} moves the mean from {before} to {after}.",
            "{rows} move the mean from {before} to {after}.",
            count,
            rows=rows,
            before=figure(before, 3),
            after=figure(after, 3),
        )
    return tr_count(
        "{rows} moves the slope of {term} from {before} to {after}.",
        "{rows} move the slope of {term} from {before} to {after}.",
        count,
        rows=rows,
        term=term,
        before=figure(before, 3),
        after=figure(after, 3),
    )


def _without(trial: Trial, flagged: Flagged) -> tuple[Array, Array, float] | None:
    """The model's coefficients on the other rows, their errors, and σ."""
    full = trial.fit
    coding = trial.estimate.coding
    source = trial.estimate.source.where(lambda block: ~np.isin(block.positions, flagged.positions))
    spec = Specification.of(trial.options.changed(cov=None, cluster=None), source.design)
    strengths = [full.penalty] * full.moments.responses
    try:
        refit = fit_rows(source.changed(trusted=False), spec, strengths)
    except LinealError:
        return None
    fit = refit.fits[full.response]
    moments = fit.moments
    spreads = (moments.spreads(True) / moments.unit)[: moments.size]
    # Where there is no standard error, that of a lone column serves as the yardstick.
    se = fit.sigma / np.sqrt(fit.n) / np.append(1, spreads[1:]) if fit.penalty else fit.se
    # A level may have gone with its rows; if it was the reference, the others' terms are new ones.
    changed = {
        index
        for index, term in enumerate(getattr(coding.design, "terms", ()))
        for node in term
        if coding.levels.get(node.key, [""])[0] != refit.coding.levels.get(node.key, [""])[0]
        or node in coding.design.learners
        or index in coding.design.smooths
    }
    place = {name: j for j, name in enumerate(refit.coding.names)}
    columns = [
        -1 if term in changed else place.get(name, -1)
        for name, term in zip(coding.names, coding.terms, strict=True)
    ]
    return np.append(fit.solution.coef, np.nan)[columns], np.append(se, np.nan)[columns], fit.sigma


def _naming(flagged: Flagged, several_files: bool) -> str:
    count = len(flagged.positions)
    rows = listing(sorted(row for row, _ in {each[1:] for each in flagged.worst}))
    origins = sorted({origin for *_, origin in flagged.worst})
    examples = count > len(flagged.worst)
    if origins == [""]:
        if examples:
            return tr("{n:,} rows, such as {rows} (counting from 0),", n=count, rows=rows)
        return tr_count(
            "Row {rows} (counting from 0)", "Rows {rows} (counting from 0)", count, rows=rows
        )
    if several_files:
        files = listing(origins)
        if examples:
            return tr("{n:,} rows, such as {rows} (in {files}),", n=count, rows=rows, files=files)
        return tr_count(
            "Row {rows} (in {files})", "Rows {rows} (in {files})", count, rows=rows, files=files
        )
    if examples:
        return tr("{n:,} rows, such as {rows},", n=count, rows=rows)
    return tr_count("Row {rows}", "Rows {rows}", count, rows=rows)


def _resisting(trial: Trial, helps: Callable[[FitResult], bool]) -> dict[str, Any]:
    """The first robust loss that the other options allow, and that undoes the harm."""
    if trial.options.quantile not in (None, 0.5):
        return {}
    for loss in ("mm", "huber") if trial.fit.parameters <= _SEARCHED_COLUMNS else ("huber",):
        changes: dict[str, Any] = {"loss": loss, **trial.instead_of("quantile", "huber_k")}
        fit = trial.refit(**changes) if loss != trial.options.loss else None
        if fit and not fit.exact and helps(fit):
            return changes
    return {}
