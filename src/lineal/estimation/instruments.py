"""The first stages of a fit with instruments, and the tests that go with them. Each is an ordinary
regression with the fit's own kind of error."""

from dataclasses import replace
from functools import cached_property
from math import nan

import numpy as np

from lineal.covariance.classical import Covariance
from lineal.covariance.pool import Pool
from lineal.covariance.sandwich import Sandwich
from lineal.inference import statistics
from lineal.inference.combinations import FTest, denominator, orthonormal, wald_test
from lineal.losses.two_stage import Projected
from lineal.numerics.double_double import Array, extend
from lineal.results.instruments import FirstStage, Instruments, ReducedForm
from lineal.results.result import FitResult
from lineal.solvers.two_stage import Equation
from lineal.specification import Specification

_MOST_POOLED = 3  # endogenous columns; the pool's meat grows as their square


def with_first_stages(minimum: Projected, spec: Specification) -> FitResult:
    """The fit, with its errors and all that is said of its instruments."""
    stages = _Stages(minimum, spec)
    system = minimum.system
    firsts = list(map(stages.fitted, system.first_stages))
    names = minimum.regression.stats.coding.names
    statistic, restrictions = stages.overidentification()
    instruments = Instruments(
        names=[names[j] for j in system.instruments],
        first_stages=list(map(stages.described, firsts, system.endogenous, strict=True)),
        wu_hausman=_test_from(stages.fitted(system.control_function), system.size),
        overidentification=statistic,
        restrictions=restrictions,
        reduced_form=stages.reduced_form(firsts[0]),
    )
    if stages.covariance is spec.covariance:
        errors = stages.fitted(system.structural).errors
    else:
        errors = spec.covariance.errors(spec.loss, minimum)
    return replace(minimum.fit, errors=errors, instruments=instruments)


def _from(fit: FitResult, first: int) -> Array:
    """The restrictions that the coefficients from this one on are zero."""
    chosen = np.isfinite(fit.solution.coef) & (np.arange(fit.coding.size) >= first)
    return 1.0 * (np.flatnonzero(chosen)[:, None] == np.arange(fit.coding.size))


def _test_from(fit: FitResult, first: int) -> FTest:
    rows = _from(fit, first)
    return wald_test(fit, rows) if len(rows) else FTest(nan, 0, fit.df_test)


class _Stages:
    def __init__(self, minimum: Projected, spec: Specification) -> None:
        self.minimum = minimum
        self.system = minimum.system
        self.spec = spec
        # Resampling every one of these regressions would take too long.
        self.covariance = self._with("HC1") if spec.options.cov == "bootstrap" else spec.covariance

    def _with(self, cov: str) -> Covariance:
        options = self.spec.options.changed(cov=cov)
        return Specification.of(options, self.minimum.fit.coding.design).covariance

    @cached_property
    def _estimable(self) -> list[int]:
        coef = self.system.structural.solution.coef
        return [j for j in self.system.endogenous if np.isfinite(coef[j])]

    @cached_property
    def _leftovers(self) -> dict[int, Equation]:
        """For each of several endogenous columns, the regression on the instruments of what the
        others cannot explain (Sanderson and Windmeijer, 2016)."""
        system = self.system
        equations = {}
        for column in self._estimable if len(self._estimable) > 1 else ():
            equations[column] = system.on_instruments(column, system.partial_out_others(column))
        return equations

    @cached_property
    def _of_residuals(self) -> Equation | None:
        """Their regression on the instruments, where there is to be an Anderson-Rubin interval."""
        system = self.system
        if len(system.endogenous) > 1 or not self._estimable or self.minimum.fit.exact:
            return None
        return system.on_instruments(system.count - 1, system.structural.residual(system.count))

    @cached_property
    def _pool(self) -> Pool | None:
        system = self.system
        sandwich = self.covariance
        if not isinstance(sandwich, Sandwich) or sandwich.uses_leverage:
            return None
        if len(system.endogenous) > _MOST_POOLED or self.minimum.fit.exact:
            return None
        equations = [system.structural, *system.first_stages, system.control_function]
        equations += filter(None, [*self._leftovers.values(), self._of_residuals])
        return Pool(self.minimum, sandwich, equations)

    def fitted(self, equation: Equation) -> FitResult:
        minimum = Projected.of(self.minimum.regression, self.system, equation)
        if self._pool is None or not isinstance(self.covariance, Sandwich):
            return replace(minimum.fit, errors=self.covariance.errors(self.spec.loss, minimum))
        scores = minimum.scores()
        meat = self._pool.meat(equation, scores.scale)
        return replace(minimum.fit, errors=self.covariance.around(meat, scores, minimum.fit))

    def described(self, fit: FitResult, column: int) -> FirstStage:
        system = self.system
        rows = _from(fit, system.exogenous)
        gain = np.square(orthonormal(fit, rows, 0.0)[1] / fit.solution.residual_norm).sum()
        return FirstStage(
            coef=fit.solution.coef,
            se=fit.se,
            df=statistics.df_of_t(fit) + 0 * fit.se,
            test=wald_test(fit, rows),
            classical_f=wald_test(replace(fit, errors=None), rows).f,
            partial_r2=float(1 - 1 / (1 + gain)),
            conditional=self._conditional(column),
        )

    def _conditional(self, column: int) -> FTest | None:
        if column not in self._leftovers:
            return None
        test = _test_from(self.fitted(self._leftovers[column]), self.system.exogenous)
        df = test.df - len(self._estimable) + 1
        return FTest(test.f * test.df / df, df, test.df_resid)

    def overidentification(self) -> tuple[float, int]:
        """The size of the residuals' part in those directions of the instruments that the
        estimates did not use. With robust errors that is the minimum of two-step GMM."""
        system = self.system
        structural = system.structural
        fit = self.minimum.fit
        count = system.excluded - len(self._estimable)
        if not count or fit.exact:
            return nan, count
        gram = extend(system.moments.gram)
        basis = system.first_stages[0].root(system.count)
        basis = basis[:, np.flatnonzero(basis.hi.any(0))]
        used = basis.T.dot(gram.dot(structural.root(system.count))).hi
        unused = basis.dot(np.linalg.svd(used)[0][:, -count:])
        part = (
            unused.T.dot(gram.dot(structural.residual(system.count))).hi
            / structural.moments.unit[-1]
        )
        if not isinstance(self.covariance, Sandwich):
            shares = part / fit.solution.residual_norm
            removed = fit.moments.removed
            within_df = fit.n - (removed.rank + 1 if removed else 0)
            return float(within_df * (shares @ shares)), count
        plain = self._with("HC0") if self.covariance.uses_leverage else self.covariance
        assert isinstance(plain, Sandwich)
        scale = self.minimum.scores().scale
        meat = (self._pool or Pool(self.minimum, plain, [structural])).meat(
            structural, scale, unused
        )
        groups = min(meat.facts.get("clusters", [np.inf]))
        variances, axes = np.linalg.eigh(meat.matrix * (1 - 1 / groups))
        if not variances[0] > 1e-12 * variances[-1] or count >= groups:
            return nan, count
        return float((np.square(part @ axes / scale) / variances).sum()), count

    def reduced_form(self, first: FitResult) -> ReducedForm | None:
        """The covariance of two regressions follows from each one's and that of their sum."""
        system = self.system
        response = system.count - 1
        if self._of_residuals is None or first.exact:
            return None
        errors = self.fitted(self._of_residuals)
        unit = errors.solution.residual_norm / first.solution.residual_norm
        units = system.moments.unit
        weights = system.structural.residual(system.count)
        weights += system.alone(system.exogenous) * (unit * units[-1] / units[system.exogenous])
        both = self.fitted(system.on_instruments(response, weights))
        rows = _from(first, system.exogenous)
        axes, a = orthonormal(errors, rows, 0.0)
        b = orthonormal(first, rows, 0.0)[1] * unit
        scale = errors.sigma

        def covariance(fit: FitResult, factor: float = 1.0) -> Array:
            if fit.errors is None:
                return np.eye(len(axes)) * (factor * fit.sigma / scale) ** 2
            return axes @ fit.errors.meat @ axes.T * (factor * fit.errors.scale / scale) ** 2

        ends = covariance(errors), covariance(first, unit)
        df, factor = denominator(first, axes, rows.any(0))
        return ReducedForm(
            centre=float(system.structural.solution.coef[system.exogenous]),
            unit=unit,
            coef=np.array([a, b]) / scale,
            covariances=np.array([ends[0], covariance(both) - ends[0] - ends[1], ends[1]]),
            factor=factor / len(axes),
            df=df,
        )
