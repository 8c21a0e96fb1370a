"""The functions that a formula may call. A new one is a class here and a line in FUNCTIONS."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar
lazy import unicodedata

import numpy as np

from lineal import limits
from lineal.design.function import Function, Settings, State, Values, ascending, whole
from lineal.design.smooths import Smooth
from lineal.design.splines import BSpline, Natural
from lineal.design.syntax import Node
from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array, DoubleDouble, Real, rounded
from lineal.tables.base import Labels, as_dates
lazy from lineal.tables.names import level_name

# A hyphen after a letter is no sign, and the 2 of m2 is no number.
_NUMBER = re.compile(
    r"(?:(?<!\w)-)?(?<![0-9]m)(?<![0-9 ][ck ]m)"
    r"[0-9]+(?:(?:,[0-9]{2,3})*,[0-9]{3})?(?:\.[0-9]+)?(?:e[-+][0-9]+)?"
)


@dataclass(eq=False)
class Elementwise(Function):
    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]

    def apply(self, x: Real, settings: Settings, state: State) -> Array:
        return self.function(rounded(x))

    def slopes(self, x: Array, settings: Settings, state: State) -> list[Array]:
        return [self.derivative(x)]


@dataclass(eq=False)
class Logarithm(Elementwise):
    """A logarithm of the response is undone in predictions."""

    inverse: Callable[[Array], Array]
    nats: float  # in one unit of the result

    def factor(self, correction: Any) -> Any:
        """The factor on a prediction of adding `correction` before the logarithm is undone."""
        with np.errstate(over="ignore"):
            return np.exp(self.nats * correction)


class Absolute(Function):
    def apply(self, x: Real, settings: Settings, state: State) -> Real:
        return abs(x) if isinstance(x, DoubleDouble) else np.abs(x)

    def slopes(self, x: Array, settings: Settings, state: State) -> list[Array]:
        return [np.sign(x)]


class Clip(Function):
    defaults: ClassVar[Settings] = {"lower": -math.inf, "upper": math.inf}

    def checked(self, settings: Settings) -> Settings:
        numeric = all(isinstance(end, float) for end in settings.values())
        if not numeric or not settings["lower"] < settings["upper"]:
            raise LinealError(tr("lower and upper must be numbers, with lower the smaller."))
        return settings

    def apply(self, x: Real, settings: Settings, state: State) -> Real:
        return np.clip(rounded(x), settings["lower"], settings["upper"])

    def slopes(self, x: Array, settings: Settings, state: State) -> list[Array]:
        return [1.0 * ((settings["lower"] <= x) & (x <= settings["upper"]))]


class Center(Function):
    affine = True

    def state_size(self, settings: Settings) -> int:
        return 2

    def learn(self, values: Values, settings: Settings) -> State:
        return [values.mean, 1.0]

    def apply(self, x: Real, settings: Settings, state: State) -> Real:
        return x - state[0] if state[1] == 1 else (x - state[0]) / state[1]

    def slopes(self, x: Array, settings: Settings, state: State) -> list[Array]:
        return [np.full(len(x), 1 / state[1])]


class Scale(Center):
    """Scales to mean 0 and sample standard deviation 1, as R's does."""

    def learn(self, values: Values, settings: Settings) -> State:
        mean = values.mean
        if not (span := values.high - values.low):
            return [mean, 1.0]
        square = values.average(lambda x: ((x - mean) / span) ** 2)  # scaled, so as not to overflow
        return [mean, span * math.sqrt(square * values.count / (values.count - 1))]


class MinMax(Center):
    def learn(self, values: Values, settings: Settings) -> State:
        return [values.low, values.high - values.low or 1.0]


class Poly(Function):
    """R's orthonormal polynomials, by their three-term recurrence, or raw powers."""

    defaults: ClassVar[Settings] = {"degree": 1.0, "raw": 0.0}
    width_setting = "degree"

    def checked(self, settings: Settings) -> Settings:
        if settings["raw"] not in (0.0, 1.0):
            raise LinealError(tr("raw must be True or False."))
        return {**settings, "degree": whole(settings, "degree", 1, limits.POLYNOMIAL_DEGREE)}

    def state_size(self, settings: Settings) -> int:
        return 0 if settings["raw"] else 3 + 2 * settings["degree"]

    def learn(self, values: Values, settings: Settings) -> State:
        values.require_variation()
        centre = values.mean
        span = values.high - values.low
        state = [centre, span, math.sqrt(values.count)]

        def last_squared(x: Array, *more: float) -> Array:
            return rounded(self._recur(x, [*state, *more])[-1]) ** 2

        for degree in range(settings["degree"]):
            offset = values.average(lambda x: (x - centre) / span * last_squared(x))
            norm = math.sqrt(values.average(lambda x, a=offset: last_squared(x, a, 1.0)))
            if norm < 1e-10:
                raise LinealError(
                    tr(
                        "{name} needs more distinct values than its degree; there are {n}.",
                        name=values.label,
                        n=degree + 1,
                    )
                )
            state.extend([offset, norm])
        return state

    def _recur(self, x: Real, state: State) -> list[Real]:
        """The polynomials from degree 0, each with mean square 1 over the training rows."""
        t = (x - state[0]) / state[1]
        polynomials: list[Real] = [np.zeros(()), np.ones(len(x))]
        norms = pairwise([0.0, *state[4::2]])
        for offset, (before, norm) in zip(state[3::2], norms, strict=True):
            polynomials.append(((t - offset) * polynomials[-1] - before * polynomials[-2]) / norm)
        return polynomials[1:]

    def apply(self, x: Real, settings: Settings, state: State) -> list[Real]:
        if settings["raw"]:
            return [power(x, float(k + 1)) for k in range(settings["degree"])]
        return [polynomial / state[2] for polynomial in self._recur(x, state)[1:]]

    def slopes(self, x: Array, settings: Settings, state: State) -> list[Array]:
        if settings["raw"]:
            return [(k + 1) * x**k for k in range(settings["degree"])]
        return self.differenced(x, state[1], settings, state)


class Cut(Function):
    """Bands between the given breaks, or a given number of equally wide ones."""

    defaults: ClassVar[Settings] = {"breaks": None, "right": 1.0}
    makes_factor = True

    def checked(self, settings: Settings) -> Settings:
        if settings["right"] not in (0.0, 1.0):
            raise LinealError(tr("right must be True or False."))
        if isinstance(settings["breaks"], list):
            return {**settings, "breaks": ascending(settings, "breaks", 2)}
        return {**settings, "breaks": whole(settings, "breaks", 2, limits.SPLINE_COLUMNS)}

    def state_size(self, settings: Settings) -> int:
        return 0 if isinstance(settings["breaks"], list) else settings["breaks"] + 1

    def learn(self, values: Values, settings: Settings) -> State:
        values.require_variation()
        span = values.high - values.low
        return np.linspace(values.low, values.low + span, settings["breaks"] + 1).tolist()

    def levels(self, settings: Settings, state: State) -> list[str]:
        """The outer bands include their outer ends."""
        breaks = state or settings["breaks"]
        spelt = ([level_name(float(f"{b:.{digits}g}")) for b in breaks] for digits in (6, 10, 17))
        ends = next((e for e in spelt if len(set(e)) == len(e)), list(map(str, range(len(breaks)))))
        names = [f"({a}, {b}]" if settings["right"] else f"[{a}, {b})" for a, b in pairwise(ends)]
        names[0] = "[" + names[0][1:]
        names[-1] = names[-1][:-1] + "]"
        return names

    def apply(self, x: Real, settings: Settings, state: State) -> Labels:
        breaks = state or settings["breaks"]
        at = rounded(x)
        codes = np.searchsorted(breaks[1:-1], at, side="left" if settings["right"] else "right")
        if not state:
            codes[(at < breaks[0]) | (at > breaks[-1])] = -1
        return Labels(codes, np.array(self.levels(settings, state), dtype=object))


class Categorical(Function):
    defaults: ClassVar[Settings] = {"ref": None}
    makes_factor = True

    def checked(self, settings: Settings) -> Settings:
        if isinstance(settings["ref"], list):
            raise LinealError(tr("ref must be one level."))
        return {"ref": None if settings["ref"] is None else level_name(settings["ref"])}

    def apply(self, x: Real, settings: Settings, state: State) -> Labels:
        return Labels.of_numbers(rounded(x))


class Number(Function):
    """The one number in each cell of a column, whatever text is around it."""

    def apply(self, x: Real | Labels, settings: Settings, state: State) -> Real:
        if not isinstance(x, Labels):
            return x
        matches = (_NUMBER.findall(unicodedata.normalize("NFKC", name)) for name in x.names)
        values = [float(each[0].replace(",", "")) if len(each) == 1 else np.nan for each in matches]
        return np.array([*values, np.nan])[x.codes]


def power(base: Real, exponent: Real | float) -> Real:
    """Whole powers are products, and so keep the precision of their base."""
    exponent = exponent.hi if isinstance(exponent, DoubleDouble) else exponent
    whole = 0.0 if np.ndim(exponent) else float(exponent)
    if not whole or whole % 1 or abs(whole) > 64:
        return np.power(rounded(base), exponent)
    result = base
    for _ in range(int(abs(whole)) - 1):
        result = result * base
    return result if whole > 0 else 1.0 / result


def _month(days: Array) -> Array:
    return as_dates(days).astype("datetime64[M]").astype(np.int64) % 12 + 1 + 0 * days


def _day_of_year(days: Array) -> Array:
    dates = as_dates(days)
    return (dates - dates.astype("datetime64[Y]")).astype(np.int64) + 1 + 0 * days


def _weekday(days: Array) -> Array:
    return (np.floor(days) + 3) % 7 + 1  # 1970 began on a Thursday


def _hour(days: Array) -> Array:
    return np.round(days % 1 * 86_400) / 3600


FUNCTIONS: dict[str, Function] = {
    "I": Function(),
    "offset": Function(),
    "log": Logarithm(np.log, np.reciprocal, np.exp, nats=1.0),
    "log2": Logarithm(np.log2, lambda x: 1 / (x * math.log(2)), np.exp2, nats=math.log(2)),
    "log10": Logarithm(
        np.log10, lambda x: 1 / (x * math.log(10)), lambda x: 10.0**x, nats=math.log(10)
    ),
    "log1p": Logarithm(np.log1p, lambda x: 1 / (1 + x), np.expm1, nats=1.0),
    "exp": Elementwise(np.exp, np.exp),
    "sqrt": Elementwise(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "sin": Elementwise(np.sin, np.cos),
    "cos": Elementwise(np.cos, lambda x: -np.sin(x)),
    "asinh": Elementwise(np.arcsinh, lambda x: 1 / np.hypot(x, 1)),
    "abs": Absolute(),
    "center": Center(),
    "scale": Scale(),
    "minmax": MinMax(),
    "poly": Poly(),
    "bs": BSpline(),
    "ns": Natural(),
    "s": Smooth(),
    "clip": Clip(),
    "month": Elementwise(_month, np.zeros_like),
    "yearday": Elementwise(_day_of_year, np.ones_like),
    "weekday": Elementwise(_weekday, np.zeros_like),
    "hour": Elementwise(_hour, lambda days: np.full(len(days), 24.0)),
    "cut": Cut(),
    "C": Categorical(),
    "number": Number(),
}
SHIFTS = ("lag", "diff")  # which the parser turns into lagged columns


def suffixes(node: Node) -> list[str]:
    return FUNCTIONS[node.value].suffixes(node.settings) if node.kind == "call" else [""]
