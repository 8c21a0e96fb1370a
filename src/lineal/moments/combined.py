"""The moments of other columns that are made from the same ones."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lineal.moments.moments import Moments, Removed, Scaling
from lineal.numerics.double_double import Array, DoubleDouble, Real, concatenate, extend, rounded


@dataclass(frozen=True)
class Columns:
    """Each takes its origin and unit from the column that it is `like`. It is that very column,
    unless its place is in `mixed`, with a weight for every column in the moments' scaling."""

    like: Array
    mixed: dict[int, DoubleDouble] = field(default_factory=dict)
    responses: int = 1

    def moments(self, of: Moments) -> Moments:
        like = self.like
        gram = of.gram[np.ix_(like, like)]
        growth = np.broadcast_to(of.scaling.growth, len(of.low))
        noise = np.sqrt(np.abs(rounded(of.squares)) * growth)
        growth = growth[like].astype(np.float64)
        extended_gram = extend(of.gram)
        for place, weights in self.mixed.items():
            products = self.products(extended_gram.dot(weights))
            gram[place] = gram[:, place] = products if of.extended else products.hi
            # What cancels in a mixture leaves its rounding behind.
            growth[place] = (np.abs(weights.hi) @ noise) ** 2 / max(products.hi[place], 1e-300)
        size = len(like) - self.responses
        scaling = of.scaling
        return Moments(
            gram=gram,
            n=of.n,
            low=of.low[like],
            high=of.high[like],
            scaling=Scaling(
                shift=scaling.shift[like],
                unit=_taken(scaling.unit, like),
                growth=growth.clip(max=1e300),
                derived=_taken(scaling.derived, like),
            ),
            responses=self.responses,
            log_weight=of.log_weight,
            removed=of.removed and _removed(of.removed, like),
            order=None if of.order is None else _order(of.order, like[:size]),
        )

    def products(self, vector: DoubleDouble) -> DoubleDouble:
        """Of each column's weights with a vector over the original columns."""
        products = vector[self.like]
        products[list(self.mixed)] = self._mixed_weights.dot(vector)
        return products

    @cached_property
    def _mixed_weights(self) -> DoubleDouble:
        """Shape (mixed columns, original columns)."""
        return extend(concatenate([weights[None] for weights in self.mixed.values()]))

    def spread(self, matrix: Real, count: int) -> DoubleDouble:
        """Combinations of the first of these columns, as those of the `count` original ones."""
        matrix = extend(matrix)
        result = extend(np.zeros((count, matrix.shape[1])))
        plain = [place for place in range(len(matrix)) if place not in self.mixed]
        result[self.like[plain]] = matrix[plain]
        for place, weights in self.mixed.items():
            if place < len(matrix):
                result += weights[:, None] * matrix[place : place + 1]
        return result


def _taken(values: Array | None, like: Array) -> Array | None:
    return None if values is None else values[like]


def _removed(removed: Removed, like: Array) -> Removed:
    return replace(
        removed,
        between=removed.between[like],
        whole=removed.whole[like],
        rounding=_taken(removed.rounding, like),
        slack=_taken(removed.slack, like),
    )


def _order(order: Array, like: Array) -> Array:
    """A column that comes a second time claims its coefficient after all the others."""
    again = np.ones(len(like), bool)
    again[np.unique(like, return_index=True)[1]] = False
    return np.lexsort([np.argsort(order)[like], again])
