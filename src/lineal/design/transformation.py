"""What a row transform has learned, such as the means of absorbed levels."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from lineal.design.coding import Coding
from lineal.design.crossing import crossed_labels
from lineal.design.rows import Rows
from lineal.design.rules import Rules
from lineal.numerics.double_double import Array
lazy from lineal.design.new_rows import Status
lazy from lineal.tables.levels import Levels

Codes = Sequence[Array]  # each row's level in each of a transformation's groupings; −1 if unseen


class Transformation:
    """This one changes nothing, and is false. Others override what they affect.

    A fit to transformed rows predicts a row as its plane does the transformed row, plus `offset`.
    """

    hides_intercept = False

    def __bool__(self) -> bool:
        return type(self) is not Transformation

    @property
    def groupings(self) -> list[tuple[Sequence[str], Levels]]:
        """The columns that it groups rows by, with their levels."""
        return []

    def locate(self, rows: Rows) -> Codes:
        return [levels.find(crossed_labels(rows.block, names)) for names, levels in self.groupings]

    def coding(self, coding: Coding) -> Coding:
        """Of the transformed rows."""
        return coding

    def apply(self, coding: Coding, rows: Rows, codes: Codes | None = None) -> Rows:
        return rows

    def offset(self, column: int, codes: Codes) -> Array | float:
        """What `apply` takes from one of the columns [X y]."""
        return 0.0

    def leverage(self, codes: Codes) -> Array | float:
        """What learning it adds to each row's leverage, for a weight of 1."""
        return 0.0

    @property
    def has_leverages(self) -> bool:
        """Whether `leverage` is exact, or within 5%. If not, it serves only to screen rows."""
        return True

    def flag(self, codes: Codes, status: Status, rules: Rules) -> None:
        """Mark the new rows that it cannot vouch for."""

    def unseen_variance(self, slopes: Array, response: int, codes: Codes) -> Array | float:
        """Of the offsets that a row with an unseen level might have."""
        return 0.0

    @property
    def offsets(self) -> Array:
        """The parameters that it adds to a fit of one response, beside the slopes."""
        return np.empty(0)

    @property
    def offset_weights(self) -> Array:
        """Of the rows that each applies to."""
        return np.empty(0)

    def with_offsets(self, offsets: Array) -> Self:
        return self

    def rebased(self, other: Any, slopes: Array) -> Self:
        """One that transforms X as `other` does, and with which these slopes predict the same."""
        return self

    def of_columns(self, columns: Array) -> Self:
        """For some of [1 X y], with the ones first."""
        return self

    def rounded(self) -> Self:
        """In float64, where it was learned in extended precision."""
        return self

    def heading(self) -> list[str]:
        """Its lines at the top of a summary."""
        return []

    def notes(self) -> list[str]:
        return []


IDENTITY = Transformation()
