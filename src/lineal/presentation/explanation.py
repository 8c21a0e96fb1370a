"""What a model says, in plain sentences. They describe the data, and claim no causes."""

from collections.abc import Iterator
from itertools import chain, groupby
from math import isnan
from operator import attrgetter
from typing import Any

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.syntax import own_column
from lineal.errors import figure, listing, printable
from lineal.inference import statistics
from lineal.inference.concurvity import find_collinear_columns
from lineal.inference.differences import MOST_TERMS, YEAR, Difference, differences, interactions
from lineal.inference.instruments import has_weak_instruments
from lineal.language import mark, sentences, tr
from lineal.presentation.layout import as_html
from lineal.results.result import FitResult
from lineal.tables.base import CLOCK_UNIT, UNSTATED
from lineal.tables.names import level_name
lazy from lineal.tables.text.units import unit_in_name, unit_label

# By whether there are other terms, whether it depends on some, and then its direction.
_ALONE = (
    mark("In these rows, {change} goes with {response} being {amount} higher."),
    mark("In these rows, {change} goes with {response} being {amount} lower."),
    mark("In these rows, {change} goes with no difference in {response}."),
)
_OTHERS_EQUAL = (
    mark("With the other terms equal, {change} goes with {response} being {amount} higher."),
    mark("With the other terms equal, {change} goes with {response} being {amount} lower."),
    mark("With the other terms equal, {change} goes with no difference in {response}."),
)
_WHERE = (
    mark("Where {held}, and all else equal, {change} goes with {response} being {amount} higher."),
    mark("Where {held}, and all else equal, {change} goes with {response} being {amount} lower."),
    mark("Where {held}, and all else equal, {change} goes with no difference in {response}."),
)
_BEFORE = ("", "$", "¥", "€", "£")  # units that are written before their numbers


class Prose(str):
    """Text that a prompt or a notebook shows as it is."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return as_html([[line] for line in self.splitlines()])


def explain(fit: FitResult) -> list[str]:
    lines = chain(_opening(fit), _describe_terms(fit), _of_interactions(fit), _closing(fit))
    return list(dict.fromkeys(map(printable, lines)))


def _describe_terms(fit: FitResult) -> Iterator[str]:
    """The figures of a nearly collinear column are given only with intervals, which show it."""
    teller = _Teller(fit)
    collinear = find_collinear_columns(fit)
    for name, group in groupby(differences(fit), attrgetter("name")):
        if name not in collinear or not fit.untested:
            yield from map(teller.sentence, group)
        if name in collinear:
            yield tr(
                "{name} is nearly collinear with {others}. Few rows differ in it alone, so read "
                "them together.",
                name=name,
                others=listing(collinear[name]),
            )


def _of_interactions(fit: FitResult) -> Iterator[str]:
    for term, p in () if has_weak_instruments(fit) else interactions(fit):
        if p < 0.05:
            text = mark("The interaction {term} is unlikely to be chance (p {p}).")
        else:
            text = mark("The interaction {term} may be no more than chance (p {p}).")
        yield tr(text, term=term, p="< 0.001" if p < 0.001 else f"= {p:.3f}")


def _opening(fit: FitResult) -> Iterator[str]:
    parts = [tr("These are patterns in the data. They do not show that one thing causes another.")]
    if absorbed := [":".join(columns) for columns in fit.coding.design.absorbed]:
        parts.append(
            tr("Each compares rows after allowing for {factors}.", factors=listing(absorbed))
        )
    if fit.instrumented:
        parts.append(tr("They use only the variation that goes with the instruments."))
    if has_weak_instruments(fit):
        parts.append(tr("Those are weak, so these figures may be far out. See check()."))
    if fit.errors and fit.errors.clusters:
        parts.append(tr("The intervals need enough clusters to bear on each term; check() tells."))
    yield sentences(*parts)


def _closing(fit: FitResult) -> Iterator[str]:
    design = fit.coding.design
    if (more := len(design.term_names) - MOST_TERMS) > 0:
        yield tr("The smallest terms ({n:,}) are not described.", n=more)
    if not fit.shown.start and _zero_means_zero(fit):
        yield tr(
            "The intercept, {value}, is the prediction of {response} where every term is 0, or at "
            "its reference level. There may be no such row.",
            value=figure(fit.solution.coef[0], 4),
            response=fit.response_name,
        )
    if not (fit.robust or fit.instrumented or isnan(r2 := statistics.r2(fit))) and fit.intercept:
        yield tr(
            "The model accounts for {share:.1%} of the variation in {response} among these rows.",
            share=r2,
            response=fit.response_name,
        )
        if fit.effects:
            yield tr(
                "Of the variation that the absorbed factors leave, the terms account for "
                "{share:.1%}.",
                share=statistics.within_r2(fit),
            )
    if fit.untested:
        yield tr("The estimates are shrunk to predict well, so these figures have no intervals.")
    elif fit.choice:
        yield tr("The terms were chosen on these same rows, so they are less sure than they look.")


def _zero_means_zero(fit: FitResult) -> bool:
    """Whether the terms are 0 where the columns are, unlike poly(), scale() or log()."""
    design = fit.coding.design
    if not isinstance(design, FormulaDesign):
        return True
    dated = "date" in design.kinds.values()
    return not (design.smooths or dated) and all(map(own_column, design.variables))


class _Teller:
    def __init__(self, fit: FitResult) -> None:
        self.fit = fit
        self.design = fit.coding.design

    def sentence(self, difference: Difference) -> str:
        value = difference.figures["estimate"]
        change = self._change(difference)
        held = [
            tr("{name} is {value}", name=self._name(k), value=self._value(k, v, unit=True))
            for k, v in difference.held.items()
        ]
        if difference.averaged:
            held.append(
                tr("each level of {names} counts equally", names=listing(difference.averaged))
            )
        if isnan(value):
            text = mark("The data cannot tell what {change} goes with, apart from the other terms.")
            if held:
                text = mark("Where {held}, the data cannot tell what {change} goes with.")
            return tr(text, change=change, held=held)
        alone = len(self.design.term_names) < 2
        forms = _WHERE if held else _ALONE if alone else _OTHERS_EQUAL
        text = tr(
            forms[0 if value > 0 else 1 if value else 2],
            change=change,
            held=held,
            response=self._response,
            amount=self._amount(value).lstrip("+-"),
        )
        return sentences(text, self._certainty(difference))

    def _unit(self, name: str) -> str:
        dated = isinstance(self.design, FormulaDesign) and self.design.kinds.get(name) == "date"
        unit = self.design.units.get(name, "")
        if dated:
            return tr("day")
        return unit_in_name(name)[1] if unit in ("", UNSTATED, CLOCK_UNIT) else unit_label(unit)

    def _name(self, name: str) -> str:
        """Without a unit that the sentence gives beside the figure."""
        return unit_in_name(name)[0]

    def _value(self, name: str, value: Any, unit: bool = False) -> str:
        if isinstance(self.design, FormulaDesign) and self.design.kinds.get(name) == "date":
            return value if isinstance(value, str) else str(np.datetime64(round(value), "D"))
        if isinstance(value, str):
            return value
        number = level_name(float(f"{value:.12g}"))
        return self._in_unit(number, name) if unit else number

    def _change(self, difference: Difference) -> str:
        name = difference.name
        first, second = (self._value(name, end) for end in difference.ends)
        match difference.kind:
            case "percent":
                return tr("1% more {name}", name=name)
            case "span":
                return tr(
                    "a rise in {name} from {low} to {high}",
                    name=self._name(name),
                    low=first,
                    high=self._value(name, difference.ends[1], unit=True),
                )
            case "level":
                return tr(
                    "having {name} {level} rather than the reference {reference}",
                    name=name,
                    level=second,
                    reference=first,
                )
            case "extremes":
                return tr(
                    "having {name} {top}, which predicts the most, rather than {bottom}, which "
                    "predicts the least,",
                    name=name,
                    top=second,
                    bottom=first,
                )
            case "together":
                return tr("the interaction {name}, over and above its separate parts,", name=name)
            case "step" if difference.ends[1] == YEAR:
                return tr("{name} being a year later", name=name)
            case "true":
                return tr("meeting the condition {condition}", condition=name)
        step = _plain(difference.ends[1])
        if self._unit(name):
            return tr(
                "{amount} more {name}", amount=self._difference(step, name), name=self._name(name)
            )
        if step == "1":
            return tr("one more unit of {name}", name=name)
        return tr("{step} more {name}", step=step, name=name)

    @property
    def _measured(self) -> str:
        """The response, in the terms that its differences are given in."""
        name = self.design.scale_name(self.fit.response)
        plus_one = self.fit.logarithm and self.fit.logarithm.function is np.log1p
        return f"{name} + 1" if plus_one else name

    @property
    def _response(self) -> str:
        quantile = self.fit.options.quantile
        name = self._name(self._measured)
        if quantile == 0.5:
            return tr("the median {name}", name=name)
        if quantile:
            return tr("the {quantile:g} quantile of {name}", quantile=quantile, name=name)
        if self.fit.robust or self.fit.logarithm:
            return tr("the typical {name}", name=name)
        return tr("the average {name}", name=name)

    def _amount(self, value: float) -> str:
        """With its sign. Under a logarithm it is a percentage."""
        sign = "+" if value > 0 else "-" if value else ""
        if logarithm := self.fit.logarithm:
            with np.errstate(over="ignore"):
                return f"{sign}{_plain(abs(100 * np.expm1(logarithm.nats * value)))}%"
        return sign + self._difference(_plain(abs(value)), self._measured)

    def _in_unit(self, number: str, name: str) -> str:
        unit = self._unit(name)
        return unit + number if unit in _BEFORE else f"{number} {unit}".replace(" %", "%")

    def _difference(self, number: str, name: str) -> str:
        if self._unit(name) != "%":
            return self._in_unit(number, name)
        if number == "1":
            return tr("1 percentage point")
        return tr("{number} percentage points", number=number)

    def _certainty(self, difference: Difference) -> str:
        figures = difference.figures
        picked = difference.kind == "extremes"
        if isnan(figures["p"]) or picked or has_weak_instruments(self.fit):
            return ""
        low = self._amount(figures["lower"])
        high = self._amount(figures["upper"])
        if figures["p"] < 0.001:
            return tr(
                "The 95% interval is {low} to {high}, so the direction is clear.",
                low=low,
                high=high,
            )
        if figures["p"] < 0.05:
            text = mark(
                "The 95% interval is {low} to {high}, so chance is an unlikely explanation "
                "(p = {p:.3f})."
            )
        else:
            text = mark(
                "The 95% interval is {low} to {high}, so this may be no more than chance "
                "(p = {p:.2f})."
            )
        return tr(text, low=low, high=high, p=figures["p"])


def _plain(value: float) -> str:
    """Three digits, and no exponent where a reader would not expect one."""
    rounded = float(f"{value:.3g}")
    if 1000 <= abs(rounded) < 1e15:
        return f"{rounded:,.0f}"
    return (
        np.format_float_positional(rounded, trim="-")
        if 1e-12 < abs(rounded) < 1000
        else figure(rounded)
    )
