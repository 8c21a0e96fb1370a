"""Coefficients along a path of penalties, as users see them."""

from typing import Any

import numpy as np
lazy import polars as pl
lazy from matplotlib.figure import Figure

from lineal.estimation.paths import Traced
from lineal.tables.frames import make_frame
lazy from lineal.report.plots import path_figure


class Path(Traced):
    """`coef` has a row for each of the `penalties`, and a column for each of the `terms`.

    >>> lineal.path("price ~ area + age", "homes.csv", ridge=[10, 1]).table().shape
    (6, 3)
    """

    def table(self) -> pl.DataFrame:
        """A row for each penalty and term."""
        penalties = np.repeat(self.penalties, len(self.terms))
        terms = self.terms * len(self.penalties)
        return make_frame({"penalty": penalties, "term": terms, "coef": self.coef.ravel()})

    def plot(self, ax: Any = None) -> Figure:
        """The standardised coefficients against the penalty, on the axes `ax` if given."""
        return path_figure(self, ax)

    def __repr__(self) -> str:
        return f"<{self.kind} path: {len(self.penalties)} penalties × {len(self.terms)} terms>"
