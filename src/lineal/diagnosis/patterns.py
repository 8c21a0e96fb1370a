"""Curvature and unequal variance, looked for in a sample of the rows that are not outliers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lineal.inference.distributions import chi2_p_value, f_p_value
from lineal.language import mark, tr
from lineal.numerics.double_double import Array
from lineal.numerics.groups import level_sums

_FALSE_ALARMS = 0.005  # in a clean table, from each search
_LEAST_SHARE = 0.02  # of the residual variance, for a curve
_LEAST_RATIO = 1.5  # between spreads
_SWEEPS = 8
_MOST_CURVES = 3
_MOST_RIVALS = 3
_MOST_TURNS = 0.03  # as a share of the rows
FITTED = mark("the fitted values")


def shown_name(variable: str) -> str:
    return tr(FITTED) if variable == FITTED else variable


@dataclass(slots=True)
class Pattern:
    name: str
    size: float
    rivals: tuple[str, ...] = ()  # other columns in which the same curve shows


class Residuals:
    def __init__(
        self,
        z: Array,
        residuals: Array,
        roots: Array,
        variables: dict[str, Array],
        levels: Sequence[Array],
    ) -> None:
        """`z` and `residuals` have been multiplied by `roots`, the square roots of the weights.
        `levels` has each row's code in each absorbed factor."""
        self.roots = roots
        self.variables = variables
        self.levels = [np.unique(codes, return_inverse=True)[1] for codes in levels]
        self.absorbed = sum(int(codes.max(initial=0)) for codes in self.levels)
        self.basis = _orthonormal(self._within(_normalised(z)))
        residuals = self._within(residuals[:, None])[:, 0]
        self.residuals = residuals - self.basis @ (residuals @ self.basis)

    def _within(self, columns: Array) -> Array:
        """Less the absorbed factors' means, by alternating projections."""
        weights = self.roots**2
        for codes in self.levels * (1 if len(self.levels) == 1 else _SWEEPS):
            sums = level_sums(codes, int(codes.max()) + 1, [columns], self.roots)
            means = sums / np.bincount(codes, weights)[:, None]
            columns = columns - means[codes] * self.roots[:, None]
        return columns

    def _axes(self, columns: Array) -> Array:
        """A basis of what these columns add to the model's."""
        columns = _normalised(columns * self.roots[:, None])
        return _orthonormal(self._within(columns), self.basis)

    def curves(self) -> Iterator[Pattern]:
        """Each is the share of the variance that a line with three bends explains. It is taken out
        of the residuals when the next is asked for."""
        bent = {name: bends(x) for name, x in self.variables.items()}
        tries = len(bent)
        for count in range(min(_MOST_CURVES, tries)):
            gains = {name: self._gain(each, tries) for name, each in bent.items()}
            # The fitted values bend with any column, and say less about what to change.
            name = max(gains, key=lambda name: gains[name][0] * (1e-3 if name == FITTED else 1))
            share, axes = gains[name]
            if share < _LEAST_SHARE or (count and name == FITTED):
                return
            ranked = sorted(gains, key=lambda other: -gains[other][0])
            rivals = [n for n in ranked if n not in (name, FITTED) and gains[n][0] > share / 2]
            yield Pattern(name, share, tuple(rivals[:_MOST_RIVALS]))
            del bent[name]
            self.basis = np.hstack([self.basis, axes])
            self.residuals = self.residuals - axes @ (self.residuals @ axes)

    def in_order(self) -> bool:
        """Whether the rows are sorted by a variable, or are so in a few runs."""
        rises = [np.diff(x) for x in self.variables.values()]
        return any(min((rise > 0).mean(), (rise < 0).mean()) < _MOST_TURNS for rise in rises)

    def bend_share(self, name: str) -> float:
        return self._gain(bends(self.variables[name]), 1)[0]

    def promise(self, columns: Array) -> float:
        """The share of the variance that these columns would explain, less what they cost."""
        if not np.isfinite(columns).all():
            return 0.0
        axes = self._axes(columns)
        df = max(len(axes) - self.basis.shape[1] - self.absorbed, 1)
        explained = np.square(self.residuals @ axes).sum() / np.square(self.residuals).sum()
        return float(explained - 2 * axes.shape[1] * (1 - explained) / df)

    def _gain(self, columns: Array, tries: int) -> tuple[float, Array]:
        """Return the adjusted R² of the residuals on these columns, and the axes that they add.
        It is 0 unless an F test, with Bonferroni's correction for the tries, finds it real."""
        e = self.residuals
        axes = self._axes(columns)
        count = axes.shape[1]
        df = len(e) - self.basis.shape[1] - self.absorbed - count
        if not count or df < 3 or not e.any():
            return 0.0, axes
        scores = e @ axes
        left = e - axes @ scores
        f = (scores @ scores / count) / (left @ left / df)
        real = f_p_value(f, count, df) < _FALSE_ALARMS / tries
        if real and len(e) >= 50:  # unequal variance alone can make a curve seem so
            spread = axes * left[:, None] / (1 - np.square(axes).sum(1, keepdims=True))
            wald = scores @ np.linalg.pinv(spread.T @ spread) @ scores
            real = chi2_p_value(wald, count) < 3 * _FALSE_ALARMS / tries
        return real * (1 - left @ left / (e @ e) * (df + count) / df), axes

    def _sizes(self) -> tuple[Array, Array]:
        """Of the residuals, allowing for leverage; and the rows whose leverage is under 1."""
        room = 1 - np.square(self.basis).sum(1)
        for codes in self.levels:
            room -= self.roots**2 / np.bincount(codes, self.roots**2)[codes]
        free = room > 1e-6
        return np.abs(self.residuals[free]) / np.sqrt(room[free]), free

    def spread_grows_with_weight(self) -> bool:
        """Residuals times √weight are level if the weights are precisions, and grow as √weight if
        they say nothing of the variance. This asks which they are nearer to."""
        sizes, free = self._sizes()
        x = np.log(self.roots[free])
        x -= x.mean()
        if len(sizes) < 15 or not np.ptp(x) or not sizes.any():
            return False
        y = np.sqrt(sizes) / np.sqrt(sizes).mean() - 1  # nearly normal
        share = (x @ y) ** 2 / ((x @ x) * (y @ y))
        p = f_p_value(share / (1 - share) * (len(x) - 2), 1, len(x) - 2)
        return bool(p < 2 * _FALSE_ALARMS and 2 * (x @ y) / (x @ x) > 0.5)

    def unequal_spread(self, more: dict[str, Array]) -> Pattern | None:
        """Find the largest ratio of mean |residual| between the thirds of any variable, among
        those that Levene's (1960) test, an analysis of variance of √|residual|, finds real."""
        sizes, free = self._sizes()
        roots = np.sqrt(sizes)  # nearly normal, so that the test holds in small samples
        variables = self.variables | more
        best = None
        for name, x in variables.items() if len(sizes) >= 15 else ():
            x = x[free]
            low, high = np.quantile(x, [1 / 3, 2 / 3])
            thirds = (x >= low).astype(int) + (x > high)
            counts = np.bincount(thirds, minlength=3)
            used = counts >= 5
            if (groups := int(used.sum())) < 2:
                continue
            means = np.bincount(thirds, sizes, 3) / np.maximum(counts, 1)
            centres = np.bincount(thirds, roots, 3) / np.maximum(counts, 1)
            between = counts @ (centres - roots.mean()) ** 2 / (groups - 1)
            within = np.square(roots - centres[thirds]).sum() / (len(x) - groups)
            p = f_p_value(between / within, groups - 1, len(x) - groups)
            ratio = float(means[used].max() / means[used].min())
            if p < _FALSE_ALARMS / len(variables) and ratio > (best.size if best else _LEAST_RATIO):
                best = Pattern(name, ratio)
        return best


def bends(x: Array) -> Array:
    knots = np.unique(np.quantile(x, [0.25, 0.5, 0.75]))
    return np.column_stack([x - knots[0], *(np.maximum(x - knot, 0) for knot in knots)])


def _normalised(columns: Array) -> Array:
    columns = columns / (np.abs(columns).max(0) + 1e-300)
    return columns / (np.linalg.norm(columns, axis=0) + 1e-300)


def _orthonormal(columns: Array, known: Array | None = None) -> Array:
    """A basis of what columns of length 1 or less add to the `known` one."""
    if known is not None:
        columns = columns - known @ (known.T @ columns)
    values, vectors = np.linalg.eigh(columns.T @ columns)
    return columns @ (vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9]))
