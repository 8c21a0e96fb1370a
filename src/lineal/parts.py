"""What losses, penalties, kinds of error and row transforms share: each says what it needs of the
others, and what it denies them. `specification` makes every refusal from that."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from lineal.design.design import Design
from lineal.errors import LinealError
from lineal.language import mark, tr
from lineal.options import Options


class Condition(Enum):
    ONE_LOSS = auto()
    SQUARED_LOSS = auto()
    ONE_PENALTY = auto()
    ONE_SET_OF_TERMS = auto()  # there is one model, not one for each group or response
    INTERCEPT = auto()
    NO_OFFSET = auto()
    NO_SHRINKAGE = auto()
    INDEPENDENT_ROWS = auto()
    ONE_WAY = auto()  # of clusters
    ONE_SERIES = auto()  # the rows' order is their order in time
    FEW_PARAMETERS = auto()
    ONE_MACHINE = auto()  # the only one that is not a matter of statistics
    NO_HINDSIGHT = auto()  # nothing is learned from later rows
    RANDOM_FOLDS = auto()

    def refusal(self, first: str, second: str, reason: str) -> LinealError:
        if self is Condition.ONE_MACHINE:
            message = mark(
                "Cannot combine {first} with {second}. That cannot be distributed, since {reason}."
            )
        else:
            message = mark(
                "Cannot combine {first} with {second}. That is statistically undefined, since "
                "{reason}."
            )
        return LinealError(tr(message, first=first, second=second, reason=tr(reason)))


class Outline(NamedTuple):
    """All that parts know of the formula before they see its columns."""

    intercept: bool
    absorbed: int  # factors
    several: bool  # responses
    smooths: bool
    offsets: bool
    lags: bool
    instruments: bool

    @classmethod
    def of(cls, design: Design) -> Outline:
        return cls(
            intercept=design.intercept,
            absorbed=len(design.absorbed),
            several=design.several,
            smooths=bool(design.smooths),
            offsets=bool(design.offsets),
            lags=bool(design.lags),
            instruments=bool(design.instruments),
        )


@dataclass(frozen=True)
class Part:
    options: Options
    design: Outline

    # Whether it reads the rows again, one response at a time. If no part does, the moments are all
    # that a fit needs, and it can be updated.
    needs_rows = False
    iterates = False  # whether it reads them so often that a file is better parsed once, and kept

    requires = ""  # an option that must be given with it

    @property
    def needs(self) -> Mapping[Condition, str]:
        """Each with the reason, as a marked clause that can follow "since"."""
        return {}

    @property
    def denies(self) -> Collection[Condition]:
        return ()
