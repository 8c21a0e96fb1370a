"""Quick looks at the residuals, for what a fit has missed."""

from collections.abc import Sequence

import numpy as np

from lineal.automatic.candidates import PROBES, Candidate
from lineal.numerics.double_double import Array

_MOST_WORK = 3_000_000_000  # rows times the square of the probes
_MOST_LEVELS = 250  # of a factor in an interaction
_MOST_PROBES = 500


class Screen:
    def __init__(self, candidates: Sequence[Candidate]) -> None:
        """The first candidates are taken, as many as it can afford."""
        width = min(sum(each.levels or PROBES for each in candidates), _MOST_PROBES)
        self._rows = slice(None, None, -(-len(candidates[0].values) * width**2 // _MOST_WORK))
        self.candidates = []
        blocks = [np.empty((len(candidates[0].values[self._rows]), 0))]
        room = _MOST_PROBES
        for each in candidates:
            if each.levels <= min(_MOST_LEVELS, room) and (probes := each.probes(self._rows)).any():
                self.candidates.append(each)
                blocks.append(probes)
                room -= probes.shape[1]
            if room <= 0:
                break
        self._starts = np.cumsum([block.shape[1] for block in blocks])[:-1]
        self._probes = np.hstack(blocks)
        self._squares = self._probes**2

    def interactions(self, residuals: Array, least: float) -> list[tuple[Candidate, Candidate]]:
        """The pairs whose product has a z value over `least`, the likeliest first. The score test
        takes its variance from the rows themselves, so that one large residual proves nothing."""
        if len(self.candidates) < 2:
            return []
        scaled = residuals[self._rows, None]
        scores = (self._probes * scaled).T @ self._probes
        spreads = self._squares * np.abs(scaled)
        variances = spreads.T @ spreads

        def by_pair(cells: Array) -> Array:
            return np.add.reduceat(np.add.reduceat(cells, self._starts, 0), self._starts, 1)

        z = _deviates(*map(by_pair, (scores**2, variances, variances**2)))
        first, second = np.nonzero(np.triu(z > least, 1))
        order = np.argsort(-z[first, second], kind="stable")
        return [(self.candidates[first[k]], self.candidates[second[k]]) for k in order]

    def bearing_on(self, values: Array) -> dict[Candidate, float]:
        """A z value for each candidate's relation to some values."""
        if not self.candidates:
            return {}
        centred = values[self._rows] - values[self._rows].mean()
        variances = centred**2 @ self._squares
        cells = ((centred @ self._probes) ** 2, variances, variances**2)
        z = _deviates(*(np.add.reduceat(each, self._starts) for each in cells))
        return dict(zip(self.candidates, z.tolist(), strict=True))


def level_deviate(factor: Candidate, residuals: Array) -> float:
    """A z value for whether residuals of the same level are alike."""
    variances = np.bincount(factor.values, residuals**2)
    cells = (np.bincount(factor.values, residuals) ** 2, variances, variances**2)
    return float(_deviates(*np.sum(cells, 1, keepdims=True))[0])


def _deviates(squares: Array, variances: Array, squared_variances: Array) -> Array:
    """Sums of squared scores as normal deviates, by Wilson and Hilferty's (1931) cube root."""
    spread = 2 / 9 * squared_variances / variances**2
    return np.nan_to_num((np.cbrt(squares / variances) - 1 + spread) / np.sqrt(spread))
