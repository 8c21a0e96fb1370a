"""Each coefficient across the fits of a collection."""

from typing import Any

import numpy as np

from lineal.errors import LinealError
from lineal.language import mark, tr
from lineal.report.style import BLUE, finish, new_figure, short

_AXES = {
    "response": mark("Response"),
    "group": mark("Group"),
    "quantile": mark("Quantile"),
    "row": mark("Row"),
}
_PANELS = 9
_NAMED = 40  # fits whose names fit along an axis


def coefficients_across(table: Any) -> Any:
    """From a collection's table: a curve over windows or quantiles, and points over groups or
    responses."""
    *outer, along = (name for name in _AXES if name in table.columns)
    table = table.sort(along, maintain_order=True) if along == "quantile" else table
    panels = list(table.partition_by([*outer, "term"], as_dict=True).items())[:_PANELS]
    if not panels:
        raise LinealError(tr("These fits have only smooth terms. Ask for plot('smooths')."))
    across = min(len(panels), 3)
    down = -(-len(panels) // across)
    figure = new_figure((max(3.6 * across, 6), 3.0 * down))
    for place, (names, rows) in enumerate(panels, 1):
        ax = figure.add_subplot(down, across, place)
        coef, lower, upper = (rows[name].to_numpy() for name in ("coef", "lower", "upper"))
        if along in ("quantile", "row"):
            ax.plot(rows[along], coef, color=BLUE, lw=1.4, marker="." * (along == "quantile"))
            ax.fill_between(rows[along], lower, upper, color=BLUE, alpha=0.2, lw=0)
        else:
            places = np.arange(len(rows))
            ax.errorbar(places, coef, np.nan_to_num(upper - coef), fmt="o", color=BLUE, ms=4)
            if len(rows) <= _NAMED:
                labels = [short(name, 12) for name in rows[along]]
                ax.set_xticks(places, labels)
        finish(ax, tr(_AXES[along]), short(", ".join(map(str, names))))
    return figure
