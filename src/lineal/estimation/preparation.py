"""From training rows to the summary that their shape calls for: moments, or the columns whole."""

from lineal import limits
from lineal.design.learning import learn
from lineal.design.source import Source
from lineal.moments.gathered import Gathered, gather
from lineal.moments.sufficient import SufficientStatistics
from lineal.options import Options
from lineal.specification import Specification
lazy from lineal.design.splits import Folds

_NARROW = 200  # columns for which moments always serve
_SPARSE_PENALISED = 1000
_SPARSE_PLAIN = 4000


def prepare(
    source: Source, spec: Specification, folds: Folds | None = None
) -> SufficientStatistics | Gathered:
    """Learn the design's state, then summarise, for each of the folds too if there are any."""
    spec.loss.check_width(source.design.width + source.design.intercept)
    source = learn(source)
    source = source.changed(design=source.design.with_instruments)
    partition = (folds.part, folds.parts) if folds else None
    if source.design.width >= _NARROW and _is_wide(source, spec):
        return gather(source, partition)
    return spec.transform.summarise(source, partition=partition)


def _is_wide(source: Source, spec: Specification) -> bool:
    """The solvers of wide data take squared errors, on one machine."""
    width = source.design.width
    table = source.table
    if spec.needs_rows or table.distributed or not spec.at_most_elastic_net:
        return False
    if not spec.penalised:
        return table.sparse and width > _SPARSE_PLAIN
    if width > (_SPARSE_PENALISED if table.sparse else limits.DESIGN_COLUMNS):
        return True
    if table.size is None and width < _SPARSE_PENALISED:
        return False
    return width > (table.size or source.changed(selectors=()).count())


def folds_of(source: Source, options: Options) -> Folds:
    if options.fold_group is not None:
        return Folds.by_group(source, source.roles["fold_group"][0], options.folds, options.seed)
    if options.fold_time is not None:
        return Folds.in_time(source, source.roles["fold_time"][0], options.folds)
    return Folds.at_random(options.folds, options.seed)
