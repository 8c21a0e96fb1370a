"""The residuals of neighbouring periods, where the fit names its column of times."""

from functools import partial

from lineal.design.series import along_time
from lineal.diagnosis.examination import Examination
from lineal.numerics.double_double import Array

_MOST_ROWS = 20_000_000  # whose residuals are held at once


def steps_in_time(examined: Examination) -> tuple[Array, Array] | None:
    """The scaled residuals, and their changes since the period before in the same unit. None if
    the order of the rows must serve."""
    source = examined.source
    if "time" not in source.roles or examined.fit.n > _MOST_ROWS:
        return None
    reduce = partial(source.reduce, extended=examined.extended)
    residuals, timeline = along_time(source, reduce, lambda rows: examined.influence(rows).scaled)
    earlier = timeline.earlier(1)
    steps = (residuals - residuals[earlier])[earlier >= 0]
    return (residuals, steps) if len(steps) else None
