"""What every function in a formula offers, and what it may learn from."""

import math
from collections.abc import Callable
from operator import add
from typing import Any, ClassVar

import numpy as np

from lineal import limits
from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array, Real
lazy from lineal.passes.replay import Replay

Settings = dict[str, Any]
State = list[float]  # what a function has learned from the training rows
STEP = 2e-6  # of a central difference, whose two errors are then about equal


class Values:
    """A function's argument over the training rows, which can be gone through many times."""

    def __init__(self, replay: Replay, label: str) -> None:
        self.replay = replay
        self.label = label
        parts = self.replay.reduce(lambda x: [(len(x), x.min(), x.max())] if len(x) else [], add)
        if not parts:
            raise LinealError(
                tr("No usable rows are left for {name} to learn from.", name=self.label)
            )
        counts, lows, highs = zip(*parts, strict=True)
        self.count = sum(counts)
        self.low = float(min(lows))
        self.high = float(max(highs))

    def average(self, function: Callable[..., Array]) -> float:
        return math.fsum(self.replay.reduce(lambda x: [function(x).sum()], add)) / self.count

    @property
    def mean(self) -> float:
        rough = self.average(lambda x: x)
        return rough + self.average(lambda x: x - rough)

    def require_variation(self) -> None:
        if self.low == self.high:
            raise LinealError(
                tr(
                    "{name} needs a column that varies; all are {value:g}.",
                    name=self.label,
                    value=self.low,
                )
            )


class Function:
    defaults: ClassVar[Settings] = {}
    width_setting = ""  # the setting that gives its number of columns, if it can have several
    makes_factor = False
    most_operands = 1
    affine = False  # learns only an origin and a unit

    def checked(self, settings: Settings) -> Settings:
        """Check the arguments after the first."""
        return settings

    def state_size(self, settings: Settings) -> int:
        return 0

    def accepts(self, state: State, settings: Settings) -> bool:
        """Whether it could have learned this state, which comes from a model file."""
        return len(state) == self.state_size(settings)

    def learn(self, values: Values, settings: Settings) -> State:
        return []

    def suffixes(self, settings: Settings) -> list[str]:
        """What tells the columns of the result apart."""
        count = settings[self.width_setting] if self.width_setting else 0
        return [f"[{k + 1}]" for k in range(count)] or [""]

    def apply(self, x: Real, settings: Settings, state: State) -> Any:
        """Compute one column, a list of them, or labels."""
        return x

    def slopes(self, x: Array, settings: Settings, state: State) -> list[Array]:
        """The derivative of each of its columns."""
        return [np.ones(len(x))]

    def differenced(
        self, x: Array, size: Array | float, settings: Settings, state: State
    ) -> list[Array]:
        """`slopes` of a function that bends little within a small part of `size`."""
        above = x + STEP * size
        below = x - STEP * size
        pairs = zip(
            self.apply(above, settings, state), self.apply(below, settings, state), strict=True
        )
        return [(high - low) / (above - below) for high, low in pairs]


def whole(settings: Settings, name: str, least: int, most: int) -> int:
    value = settings[name]
    if not isinstance(value, float) or not least <= value <= most or value % 1:
        raise LinealError(
            tr(
                "{name} must be a whole number from {least} to {most:,}.",
                name=name,
                least=least,
                most=most,
            )
        )
    return int(value)


def ascending(settings: Settings, name: str, fewest: int) -> list[float]:
    values = settings[name] if isinstance(settings[name], list) else [settings[name]]
    numeric = all(isinstance(value, float) for value in values)
    if not numeric or not fewest <= len(set(values)) == len(values) <= limits.SPLINE_COLUMNS:
        raise LinealError(
            tr(
                "{name} must list from {fewest} to {limit:,} different numbers.",
                name=name,
                fewest=fewest,
                limit=limits.SPLINE_COLUMNS,
            )
        )
    return sorted(values)
