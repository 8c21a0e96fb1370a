"""Rows that `freq` says were seen several times."""

import numpy as np

from lineal import limits
from lineal.errors import LinealError, NoRows
from lineal.language import tr, tr_count
from lineal.numerics.double_double import Array
from lineal.tables.base import Block, Request, Table
from lineal.tables.recounted import Recounted

_MOST = 1e15  # in one count, so that sums stay exact


def read_counts(block: Block, column: str) -> Array:
    """A missing count is zero."""
    values = np.asarray(block.numbers[column], np.float64)
    values = np.where(np.isnan(values), 0.0, values)
    if not (whole := (values >= 0) & (values < _MOST) & (values == values.round())).all():
        row = int(np.argmin(whole))
        raise LinealError(
            tr(
                "A count must be a whole number that is 0 or more, but {column!r} is "
                "{value:g} in {row}. For other weights, see the option weights.",
                column=column,
                value=values[row],
                row=block.where(row),
            )
        )
    return values.astype(np.int64)


class Repeated(Recounted):
    def __init__(self, table: Table, column: str) -> None:
        super().__init__(table, Request([column]))
        self.column = column

    def counts(self, block: Block) -> Array:
        return read_counts(block, self.column)

    def check(self, repeats: int) -> None:
        if repeats > limits.REPEATED_ROWS:
            raise LinealError(
                tr(
                    "This writes each row out as often as {column!r} says, and the limit is "
                    "{limit:,} repeats. Least squares with classical, HC or clustered errors has "
                    "no limit, if its formula learns nothing.",
                    column=self.column,
                    limit=limits.REPEATED_ROWS,
                )
            )

    def none_left(self) -> LinealError:
        return NoRows(tr("Every count in {column!r} is zero or missing.", column=self.column))

    def notes(self) -> list[str]:
        if not self.left_out:
            return self.table.notes()
        lost = tr_count(
            "Left out {n:,} row whose count is zero or missing.",
            "Left out {n:,} rows whose count is zero or missing.",
            self.left_out,
        )
        return [*self.table.notes(), lost]
