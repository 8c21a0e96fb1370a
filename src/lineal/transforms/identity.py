"""The rows as they are, and what every row transform offers."""

from collections.abc import Callable

from lineal.design.coding import Coding
from lineal.design.rows import Rows
from lineal.design.source import Source
from lineal.moments.moments import Scaling
from lineal.moments.sufficient import Partition, SufficientStatistics, sufficient_statistics
from lineal.numerics.double_double import Array
from lineal.parts import Part


class Transform(Part):
    def summarise(
        self,
        source: Source,
        coding: Coding | None = None,
        scaling: Scaling | None = None,
        partition: Partition | None = None,
    ) -> SufficientStatistics:
        """Learn a `Transformation` from the rows, and take the moments of what it makes of them.
        The degrees of freedom that it uses up are counted in `Moments.removed`.

        `coding` fixes the levels of the factors. `scaling` and `partition` are offers that save
        passes, which a transform may decline.
        """
        return sufficient_statistics(source, partition, scaling, coding)

    def leverage(self, summary: SufficientStatistics) -> Callable[[Rows], Array | float]:
        """`Transformation.leverage` of the training rows, exactly, which may take a pass."""
        learned = summary.transformation
        return lambda rows: learned.leverage(learned.locate(rows))
