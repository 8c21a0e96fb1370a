"""White's (1980) errors for unequal variance. The meat is Σ sᵢ²zᵢzᵢᵀ / (1 − hᵢ)^d, where h is the
leverage, and d is 1 for HC2 and 2 for HC3. HC1 is HC0 times n/(n − k) (MacKinnon and White, 1985).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.covariance.sandwich import Meat, Sandwich, pinned_directions
from lineal.design.rows import Rows
from lineal.language import mark, tr
from lineal.losses.scores import Scores
from lineal.numerics.double_double import Array, dot, rounded
from lineal.parts import Condition
from lineal.passes.threads import add_each, merge_pairwise
from lineal.results.records import Errors
from lineal.results.residuals import UNIT_LEVERAGE, leverage
from lineal.results.result import FitResult

_POWERS = {"HC2": 1, "HC3": 2}


class White(Sandwich):
    takes_counts = True

    @property
    def needs(self) -> Mapping[Condition, str]:
        if self.options.cov not in _POWERS:
            return super().needs
        reason = mark("the correction for each row's own leverage takes the rows to be independent")
        return {**super().needs, Condition.INDEPENDENT_ROWS: reason}

    @property
    def power(self) -> int:
        return _POWERS.get(self.options.cov, 0)

    @property
    def uses_leverage(self) -> bool:
        return bool(self.power)

    def heading(self, errors: Errors) -> list[str]:
        return [tr("Errors: {kind}", kind=self.options.cov)]

    def meat(self, scores: Scores) -> Meat:
        fit = scores.fit
        regression = scores.regression
        power = self.power
        # As in R, a robust fit's leverage is that of least squares with its last weights.
        last = regression.reweighted(scores.weigh) if power and scores.weigh else regression
        hat = last.start
        absorbed = regression.transform.leverage(last.stats) if power else None
        moments_of = regression.stats.summariser()

        def summarise(given: Rows) -> list[Any]:
            rows = fit.transformed(given)
            factors = rows.per_observation(np.ones(rows.size))
            pinned = np.zeros(())
            if absorbed:
                h = leverage(hat, hat.transformed(given) if scores.weigh else rows, absorbed(given))
                h = rows.per_observation(h) * (scores.weigh(given) if scores.weigh else 1.0)
                factors /= (1 - h) ** power
                factors[h > UNIT_LEVERAGE] = 0.0
                pinned = pinned_directions(fit, rows, h)
            if scores.compound:
                z, _ = scores.of(rows)
                z *= np.sqrt(factors)[:, None]
                return [z.T @ z, pinned]
            return [moments_of(replace(rows, weights=factors * scores.values(rows) ** 2)), pinned]

        def by_chunk(rows: Rows) -> list[Any]:
            return merge_pairwise(map(summarise, scores.chunks(rows)), add_each)

        total, pinned = regression.reduce(by_chunk if scores.compound else summarise, add_each)
        matrix = total if scores.compound else _whitened_gram(scores, total)
        return Meat(matrix, pinned=np.asarray(pinned), factor=self._factor)

    def _factor(self, fit: FitResult) -> float:
        return (fit.n - fit.singletons) / max(fit.df_resid, 1) if self.options.cov == "HC1" else 1.0


def _whitened_gram(scores: Scores, uncoded: Any) -> Array:
    moments = scores.regression.stats.code(uncoded)
    size = moments.size
    assert scores.fit.solution.root is not None
    root = scores.fit.solution.root * (1 / moments.unit[:size, None])
    return rounded(dot(dot(moments.gram[:size, :size], root).T, root))
