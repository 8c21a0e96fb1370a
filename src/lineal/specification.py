"""The options of a fit, resolved once into its parts. Whatever is not refused here works."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from importlib import import_module
from itertools import permutations
from typing import Any, NamedTuple

from lineal.covariance.classical import Covariance
from lineal.design.design import Design
from lineal.errors import LinealError, no_effect_error
from lineal.language import mark, tr
from lineal.losses.squared import Loss
from lineal.options import SPECS, Options
from lineal.parts import Condition, Outline, Part
from lineal.penalties.none import Penalty
from lineal.registry import PARTS, Entry
from lineal.results.result import FitResult
from lineal.transforms.identity import Transform

_PLAIN = frozenset([str, float, int, bool])


@dataclass(frozen=True)
class Specification:
    options: Options
    loss: Loss
    penalty: Penalty
    covariance: Covariance
    transform: Transform

    @classmethod
    def of(cls, options: Options, design: Design, check: bool = False) -> Specification:
        """Only with `check` is anything refused, since a saved model stands whatever was allowed
        when it was fitted."""
        settings = tuple(vars(options).items())
        if _PLAIN.issuperset([type(value) for _, value in settings]):
            return _remembered(settings, Outline.of(design), check)
        return _resolved(options, Outline.of(design), check)

    @classmethod
    def of_result(cls, fit: FitResult) -> Specification:
        """With the penalty that it was given or chose."""
        spec = cls.of(fit.options, fit.coding.design)
        return replace(spec, penalty=spec.penalty.at(fit.penalty))

    @cached_property
    def penalised(self) -> bool:
        return self.penalty.tuned or self.penalty.strength is not None

    @property
    def adaptive(self) -> bool:
        """Whether the rows decide its terms, or how smooth they are."""
        return self.penalty.chooses_terms or self.penalty.design.smooths

    @property
    def at_most_elastic_net(self) -> bool:
        """Whether it has no smooths, components or choice of terms, which need all the moments."""
        return not (self.adaptive or self.options.pcr or self.options.pls)

    @cached_property
    def ordinary(self) -> bool:
        """Whether it is least squares on all the rows, with classical errors."""
        return not (self.penalised or self.needs_rows or self.options.test_size or self.adaptive)

    @cached_property
    def conformal(self) -> bool:
        """Whether its intervals come from a sample of errors, for want of a theory."""
        return self.penalised or self.loss.resistant

    @property
    def takes_counts(self) -> bool:
        """Whether it only sums over the rows, so that counts can serve as weights."""
        options = self.options
        return self.covariance.takes_counts and not (
            self.conformal or self.adaptive or options.test_size or options.missing == "impute"
        )

    @cached_property
    def by_response(self) -> bool:
        """Whether each response is fitted on its own."""
        return self.loss.needs_rows or self.covariance.needs_rows

    @property
    def needs_rows(self) -> bool:
        return self.by_response or self.transform.needs_rows

    @property
    def iterates(self) -> bool:
        return any(p.iterates for p in (self.loss, self.penalty, self.covariance, self.transform))

    def by_quantile(self) -> list[Specification]:
        """One for each of a list of quantiles, or else itself."""
        each = (self.options.changed(quantile=q) for q in self.options.quantiles)
        return [_resolved(options, self.loss.design, False) for options in each] or [self]

    def reading_rows(self) -> list[str]:
        """The settings whose parts need more than moments."""
        asked = _asked(self.options, self.loss.design)
        return [_name(entry) for entry, part in asked if part.needs_rows]


@lru_cache(256)
def _remembered(settings: tuple[Any, ...], design: Outline, check: bool) -> Specification:
    """Resolving would take a fifth of a small fit's time."""
    return _resolved(Options.of(dict(settings)), design, check)


def _resolved(options: Options, design: Outline, check: bool) -> Specification:
    if check:
        refuse_clashes(options, design)
        _refuse_idle(options, design)
        if options.quantiles and design.several:
            raise LinealError(tr("Give several quantiles or several responses, not both."))
    if options.client is not None:  # results travel to its workers, where it cannot
        options = options.changed(client=None)
    asked = {_family(entry): part for entry, part in reversed(_asked(options, design))}
    return Specification(
        options=options,
        loss=asked["losses"],
        penalty=asked["penalties"],
        covariance=asked["covariance"],
        transform=asked["transforms"],
    )


def _family(entry: Entry) -> str:
    return entry.part.partition(".")[0]


def _name(entry: Entry) -> str:
    if entry.option == "absorbed":
        return tr("absorbed factors")
    if entry.option == "instruments":
        return tr("instruments")
    if entry.option not in SPECS:
        return "s()" if entry.option == "smooths" else entry.option
    return f"{entry.option}={entry.value!r}" if entry.value else entry.option


@cache
def _class_of(entry: Entry) -> type[Part]:
    module, _, name = entry.part.rpartition(".")
    return getattr(import_module(f"lineal.{module}"), name)


def _asked(options: Options, design: Outline) -> list[tuple[Entry, Any]]:
    """A penalty of 0 asks for nothing."""
    parts = []
    for entry in PARTS:
        setting = not entry.option or getattr(
            options if entry.option in SPECS else design, entry.option
        )
        if setting == entry.value if entry.value else setting:
            parts.append((entry, _class_of(entry)(options, design)))
    return parts


class _Claim(NamedTuple):
    """What a setting needs and denies, under the name that a message gives it."""

    name: str
    needs: Mapping[Condition, str]
    denies: Collection[Condition] = ()


def _claims(options: Options, design: Outline) -> Iterator[_Claim]:
    for entry, part in _asked(options, design):
        if entry.option:
            yield _Claim(_name(entry), part.needs, part.denies)
    if len(options.cluster or ()) > 1:
        yield _Claim(tr("two ways of clusters"), {}, [Condition.ONE_WAY])
    if options.client is not None:
        yield _Claim("client", {}, [Condition.ONE_MACHINE])
    if options.fold_group is not None:
        reason = mark("folds keep either groups together or times in order")
        yield _Claim("fold_group", {Condition.RANDOM_FOLDS: reason})
    if options.fold_time is not None:
        yield _Claim("fold_time", {}, [Condition.RANDOM_FOLDS])
    if options.window:
        needs = {
            Condition.ONE_MACHINE: mark("windows take the rows in order, in one machine's memory"),
            Condition.NO_HINDSIGHT: mark(
                "each window is fitted to all of its own rows and no others"
            ),
        }
        yield _Claim("window", needs)
    if options.by is not None:
        yield _Claim("by", {}, [Condition.ONE_SET_OF_TERMS])
    if options.window:
        yield _Claim("window", {}, [Condition.ONE_SET_OF_TERMS])
    if design.several:
        yield _Claim(tr("several responses"), {}, [Condition.ONE_SET_OF_TERMS])
    if not design.intercept:
        yield _Claim(tr("a fit through the origin"), {}, [Condition.INTERCEPT])
    if design.offsets:
        yield _Claim("offset()", {}, [Condition.NO_OFFSET])
    if options.test_size:
        yield _Claim("test_size", {}, [Condition.NO_HINDSIGHT])
    if options.missing == "impute":
        yield _Claim("missing='impute'", {}, [Condition.NO_HINDSIGHT])


def refuse_clashes(options: Options, design: Outline) -> None:
    for first, second in permutations(_claims(options, design), 2):
        for condition, reason in first.needs.items():
            if condition in second.denies:
                raise condition.refusal(first.name, second.name, reason)


def _refuse_idle(options: Options, design: Outline) -> None:
    for entry, part in _asked(options, design):
        if part.requires and getattr(options, part.requires) is None:
            raise LinealError(
                tr(
                    "With {setting}, name a column with the option {option}.",
                    setting=_name(entry),
                    option=part.requires,
                )
            )
    given = {name: v for name, v in options.given().items() if not isinstance(v, float) or v}
    present = {*given, *(f"{name}={v!r}" for name, v in given.items() if isinstance(v, str))}
    if design.lags:
        present.add("lag()")
    for name in given:
        needed = SPECS[name].get("needs")
        # A sweep of penalties that passes through 0 may keep its choice of scale.
        satisfied = present.union(vars(options)) if name == "standardize" else present
        if needed and not satisfied.intersection(needed):
            raise no_effect_error(name, tr(" or ").join(needed))
