"""What the table says, apart from how it is set."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import floor, isnan, log10, nan
from typing import NamedTuple

from lineal.design.design import FormulaDesign
from lineal.design.syntax import own_column
from lineal.errors import LinealError, listing, printable, suggestion
from lineal.inference import statistics
from lineal.inference.instruments import weakest_first_stage
from lineal.inference.restrictions import loosely
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.presentation.summary import method, r2_name
from lineal.results.result import FitResult
from lineal.specification import Specification

_DECIMALS = 3
_MOST_DECIMALS = 8
_ERRORS = {"HAC": "Newey-West", "DK": "Driscoll-Kraay"}


class Cell(NamedTuple):
    text: str = ""
    stars: str = ""
    value: float | None = None  # of a figure, so that a workbook can hold it unrounded


Row = list[Cell]


class Sheet(NamedTuple):
    title: str
    head: list[Row]
    body: list[Row]
    foot: list[Row]
    note: str


@dataclass(frozen=True)
class Contents:
    fits: Sequence[FitResult]
    titles: Sequence[str]
    labels: Mapping[str, str]  # of terms, responses and other columns
    order: Sequence[str]
    omit: Sequence[str]
    digits: int | None
    stars: Sequence[float]  # descending
    title: str

    def label(self, name: str) -> str:
        label = self.labels.get(name, self._loose_labels.get(loosely(name)))
        return self._relabel_levels(name) if label is None else label

    def _relabel_levels(self, name: str) -> str:
        """A coefficient's `name`, with each level of a labelled factor as "label (level)"."""
        for key, (label, levels) in self._factor_labels.items():
            for level in levels if f"{key}[" in name else ():
                pattern = rf"(?<![^:]){re.escape(key)}\[(?:T\.)?{re.escape(level)}\]"
                name = f"{label} ({level})".join(re.split(pattern, name))
        return name

    @cached_property
    def _factor_labels(self) -> dict[str, tuple[str, set[str]]]:
        """The label and the levels of each labelled factor, by its name in coefficients."""
        labels = {loosely(name): label for name, label in self.labels.items()}
        factors: dict[str, tuple[str, set[str]]] = {}
        for fit in self.fits:
            for node in fit.coding.design.factors:
                label = labels.get(loosely(node.label), labels.get(loosely(own_column(node) or "")))
                if label is not None:
                    levels = factors.setdefault(node.label, (label, set()))[1]
                    levels.update(fit.coding.levels[node.key])
        return factors

    @cached_property
    def _loose_labels(self) -> dict[tuple[str, ...], str]:
        known = self._names
        for name in self.labels:
            _require_known(name, known, "labels")
        return {loosely(name): label for name, label in self.labels.items() if name not in known}

    @cached_property
    def _names(self) -> list[str]:
        """All that can have a label."""
        others = (
            [
                fit.response_name,
                *fit.options.columns("cluster"),
                *fit.options.columns("weights"),
                *_absorbed(fit),
                *_instruments(fit),
                *(node.label for node in fit.coding.design.factors),
                *fit.coding.column_levels,
            ]
            for fit in self.fits
        )
        return [*self._columns, *(name for names in others for name in names)]

    @cached_property
    def _columns(self) -> dict[str, list[int | None]]:
        """Each coefficient's place in each fit. Spellings of one quantity share a row, a smooth
        term has one row, and the intercept comes last."""
        rows: dict[str, list[int | None]] = {}
        names: dict[_Quantity, str] = {}
        for k, fit in enumerate(self.fits):
            for name, column in _named_columns(fit).items():
                quantity = _quantity(fit, column, name)
                row = names.get(quantity)
                if row is None or rows[row][k] is not None:
                    row = names[quantity] = _free_name(name, quantity, rows)
                rows.setdefault(row, [None] * len(self.fits))[k] = column
        return dict(sorted(rows.items(), key=lambda row: 0 in row[1]))

    def _chosen(self, names: Sequence[str], option: str) -> Iterator[str]:
        """A term stands for all of its coefficients."""
        for name in names:
            owners = {
                row: [
                    row,
                    *(_term_of(fit, j) for fit, j in zip(self.fits, columns, strict=True) if j),
                ]
                for row, columns in self._columns.items()
            }
            _require_known(name, [each for names in owners.values() for each in names], option)
            exact = [row for row in owners if name in owners[row]]
            yield from exact or (
                row for row in owners if loosely(name) in map(loosely, owners[row])
            )

    @cached_property
    def rows(self) -> dict[str, list[int | None]]:
        omitted = set(self._chosen(self.omit, "omit"))
        names = dict.fromkeys([*self._chosen(self.order, "order"), *self._columns])
        return {name: self._columns[name] for name in names if name not in omitted}

    def sheet(self) -> Sheet:
        responses = [self.label(fit.response_name) for fit in self.fits]
        head = [_texts("", self.titles), _texts("", responses)]
        return Sheet(
            printable(self.title), head, list(self._body()), list(self._foot()), self._note()
        )

    def _body(self) -> Iterator[Row]:
        p = list(map(statistics.p_values, self.fits))
        for name, columns in self.rows.items():
            pairs = [self._estimate(*each) for each in zip(self.fits, columns, p, strict=True)]
            estimates, errors = zip(*pairs, strict=True)
            yield [Cell(printable(self.label(name))), *estimates]
            if any(cell.text for cell in errors):
                yield [Cell(), *errors]

    def _estimate(self, fit: FitResult, column: int | None, p: Array) -> tuple[Cell, Cell]:
        if column is None:
            return Cell(), Cell()
        if fit.coding.shrunk[column]:
            smooth = fit.solution.smooths[fit.coding.design.smooths.index(fit.coding.terms[column])]
            return Cell(tr("edf {edf:.1f}", edf=smooth.edf)), Cell()
        if isnan(coef := float(fit.solution.coef[column])):
            return Cell(tr("aliased")), Cell()
        se = float(fit.se[column])
        decimals = self._decimals(abs(coef) if isnan(se) or fit.exact else se)
        stars = "*" * sum(p[column] < limit for limit in self.stars)
        error = Cell() if isnan(se) else Cell(f"({_fixed(se, decimals)})", value=se)
        return Cell(_fixed(coef, decimals), stars, coef), error

    def _decimals(self, size: float) -> int:
        """By default enough for two digits of the error, so that no estimate shows as 0.000."""
        if self.digits is not None:
            return self.digits
        return max(_DECIMALS, 1 - floor(log10(size))) if size else _DECIMALS

    def _figures(self, title: str, values: Sequence[float], decimals: int | None = None) -> Row:
        decimals = self._decimals(0) if decimals is None else decimals
        return [
            Cell(title),
            *(Cell() if isnan(x) else Cell(_fixed(x, decimals), value=x) for x in values),
        ]

    def _listed(self, names: Sequence[str]) -> str:
        return tr(", ").join(map(self.label, names))

    def _foot(self) -> Iterator[Row]:
        fits = self.fits
        rows = []
        for name in dict.fromkeys(name for fit in fits for name in _absorbed(fit)):
            marks = [tr("Yes") if name in _absorbed(fit) else tr("No") for fit in fits]
            rows.append(_texts(tr("{name} effects", name=self.label(name)), marks))
        if any(fit.instrumented or not fit.classical or fit.solution.smooths for fit in fits):
            rows.append(_texts(tr("Method"), list(map(_method, fits))))
        rows += [
            _texts(tr("Instruments"), [self._listed(_instruments(fit)) for fit in fits]),
            _texts(
                tr("Weights"), [self._listed(list(fit.options.columns("weights"))) for fit in fits]
            ),
            _texts(tr("Errors"), list(map(self._errors, fits))),
            [Cell(tr("N")), *(Cell(f"{fit.n:,}", value=fit.n) for fit in fits)],
        ]
        qualities = list(map(_quality, fits))
        for name in dict.fromkeys(name for each in qualities for name in each):
            rows.append(self._figures(name, [each.get(name, nan) for each in qualities]))
        rows.append(self._figures(tr("First-stage F"), list(map(weakest_first_stage, fits)), 1))
        return (row for row in rows if any(cell.text for cell in row[1:]))

    def _errors(self, fit: FitResult) -> str:
        cov = fit.options.cov
        if fit.untested:
            return ""
        kind = tr("Bootstrap") if cov == "bootstrap" else _ERRORS.get(cov, cov)
        if clusters := self._listed(list(fit.options.columns("cluster"))):
            kind = kind if cov in ("CR2", "bootstrap") else tr("Clustered")
            return tr("{kind} ({clusters})", kind=kind, clusters=clusters)
        if cov == "classical":
            return tr("Asymptotic") if fit.robust else tr("Classical")
        return kind

    def _note(self) -> str:
        if all(fit.untested for fit in self.fits):
            return ""
        limits = ", ".join(f"{'*' * k} p < {limit:g}" for k, limit in enumerate(self.stars, 1))
        if limits:
            return tr("Standard errors in parentheses. {limits}.", limits=limits)
        return tr("Standard errors in parentheses.")


def _require_known(name: str, known: Sequence[str], option: str) -> None:
    if name not in known and loosely(name) not in map(loosely, known):
        raise LinealError(
            tr(
                "In {option}, no model has {name!r}.{hint} They have {known}.",
                option=option,
                name=name,
                hint=suggestion(name, known),
                known=listing(list(dict.fromkeys(known)), 12),
            )
        )


def _term_of(fit: FitResult, column: int) -> str:
    return fit.coding.design.term_names[fit.coding.terms[column]]


def _named_columns(fit: FitResult) -> dict[str, int]:
    coding = fit.coding
    named: dict[str, int] = {}
    for j in range(coding.size)[fit.shown]:
        name = _term_of(fit, j) if coding.shrunk[j] else coding.names[j]
        named.setdefault(f"`{name}`" if name in named and not coding.shrunk[j] else name, j)
    return named


class _Quantity(NamedTuple):
    name: tuple[str, ...]  # however it was spelt
    references: tuple[str, ...]  # the levels that it is a difference from


def _quantity(fit: FitResult, column: int, name: str) -> _Quantity:
    coding = fit.coding
    design = coding.design
    if not column or not isinstance(design, FormulaDesign):
        return _Quantity(loosely(name), ())
    nodes = design.terms[coding.terms[column]]
    references = [coding.levels[node.key][0] for node in nodes if f"{node.label}[T." in name]
    for node in nodes:
        name = name.replace(node.label, own_column(node) or node.key)
    return _Quantity(loosely(name), tuple(sorted(references)))


def _free_name(name: str, quantity: _Quantity, taken: Container[str]) -> str:
    if name in taken and quantity.references:
        name = tr("{name} (against {levels})", name=name, levels=list(quantity.references))
    while name in taken:
        name = f"`{name}`"
    return name


def _absorbed(fit: FitResult) -> list[str]:
    return [":".join(columns) for columns in fit.coding.design.absorbed]


def _instruments(fit: FitResult) -> list[str]:
    design = fit.coding.design
    if not isinstance(design, FormulaDesign):
        return []
    return design.with_instruments.term_names[len(design.terms) :]


def _method(fit: FitResult) -> str:
    spec = Specification.of_result(fit)
    if fit.instrumented:
        return "2SLS"
    if spec.loss.title or spec.penalty.title or spec.options.bounds is not None:
        return method(spec)
    return "OLS" if fit.options.weights is None else "WLS"


def _quality(fit: FitResult) -> dict[str, float]:
    figures = {r2_name(fit): statistics.r2(fit)}
    if not fit.robust:
        figures[tr("Adjusted R²")] = statistics.adjusted_r2(fit)
        figures[tr("Within R²")] = statistics.within_r2(fit) if fit.effects else nan
    return figures


def _texts(title: str, texts: Sequence[str]) -> Row:
    return [Cell(printable(text)) for text in (title, *texts)]


def _fixed(value: float, decimals: int) -> str:
    if (decimals > _MOST_DECIMALS and 0 < abs(value) < 1e-4) or abs(value) >= 1e15:
        return f"{value:.2e}"
    return f"{value:z,.{decimals}f}"
