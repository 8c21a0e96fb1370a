"""The fitted model, as users see it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from math import log
from typing import Any, Unpack

import numpy as np
lazy import polars as pl
lazy from matplotlib.figure import Figure

from lineal.checks import checked, fraction, whole
from lineal.design.design import MatrixDesign
from lineal.design.source import Source
from lineal.errors import LinealError
from lineal.language import tr
from lineal.model.base import Fitted
from lineal.numerics.double_double import Array
from lineal.results.result import FitResult
lazy from lineal.covariance.wild import wild_hypothesis, wild_test
lazy from lineal.diagnosis.check import check
lazy from lineal.diagnosis.diagnostics import influence, overview
lazy from lineal.diagnosis.examination import examine
lazy from lineal.diagnosis.findings import Findings
lazy from lineal.estimation.pooling import updated
lazy from lineal.estimation.training import by_row, get_weighted_residuals, training
lazy from lineal.inference import hypotheses, instruments, statistics
lazy from lineal.inference.anova import anova
lazy from lineal.inference.means import contrasts, means
lazy from lineal.inference.nested_models import run_f_test
lazy from lineal.inference.slopes import slopes
lazy from lineal.inference.terms import smooth_terms
lazy from lineal.model.keywords import NewRows
lazy from lineal.prediction.shortcut import with_intervals
lazy from lineal.presentation import layout, notes, record, summary
lazy from lineal.presentation.explanation import Prose, explain
lazy from lineal.report.plots import Plotter
lazy from lineal.results.residuals import fitted_matrix
lazy from lineal.tables.frames import make_frame


class Model(Fitted[FitResult]):
    """One response's fit. Arrays have an entry for each of its `terms`, NaN where undefined.

    Methods that take `data`, `y` and `reading` read the training rows again. A loaded model must be
    given them: a table or arrays X and y, with any options for reading them.

    >>> model = lineal.fit("price ~ area + age", "homes.csv")
    >>> dict(zip(model.terms, model.coef.round(2).tolist()))
    {'Intercept': -15.34, 'area': 3.16, 'age': -0.46}
    """

    __slots__ = ()

    def _shown(self, values: Array) -> Array:
        return values[self.result.shown].copy()

    @property
    def response(self) -> str:
        """The response's name."""
        return self.result.response_name

    @property
    def coef(self) -> Array:
        """The coefficients. NaN for an aliased term."""
        return self._shown(self.result.solution.coef)

    @property
    def se(self) -> Array:
        """The standard errors. NaN where undefined, as in a penalised fit."""
        return self._shown(self.result.se)

    @property
    def vcov(self) -> Array:
        """The covariance matrix of the coefficients, by the model's own kind of error."""
        return self._shown(statistics.vcov(self.result)[:, self.result.shown])

    @property
    def t(self) -> Array:
        """Each coefficient over its standard error."""
        return self._shown(statistics.t_values(self.result))

    @property
    def p(self) -> Array:
        """Each coefficient's two-sided p-value."""
        return self._shown(statistics.p_values(self.result))

    @property
    def standardized(self) -> Array:
        """The slopes with every column, and the response, in standard deviations."""
        return self._shown(statistics.standardized(self.result))

    @property
    def n(self) -> int:
        """The number of rows fitted."""
        return self.result.n

    @property
    def rank(self) -> int | None:
        """The number of independent columns."""
        return record.rank(self.result)

    @property
    def edf(self) -> float:
        """The effective degrees of freedom, the intercept included."""
        return self.result.parameters

    @property
    def df_resid(self) -> float:
        """`n` less `edf`. Tests with clustered errors have fewer: see `df_test` in `to_dict`."""
        return self.result.df_resid

    @property
    def r2(self) -> float:
        """R². Uncentred if there is no intercept."""
        return statistics.r2(self.result)

    @property
    def adj_r2(self) -> float:
        """R² with a charge for each coefficient."""
        return statistics.adjusted_r2(self.result)

    @property
    def within_r2(self) -> float:
        """The within R². Of what absorbed factors leave."""
        return statistics.within_r2(self.result)

    @property
    def sigma(self) -> float:
        """The standard deviation of the errors."""
        return self.result.sigma

    @property
    def f(self) -> float:
        """The F statistic for all the slopes together."""
        return statistics.overall_test(self.result).f

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return statistics.information_criterion(self.result, 2.0)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return statistics.information_criterion(self.result, log(self.n))

    @property
    def ridge(self) -> float:
        """The penalty that was given or chosen."""
        return self.result.penalty.ridge if self.result.penalty else 0.0

    @property
    def lasso(self) -> float:
        """The lasso penalty that was given or chosen."""
        return self.result.penalty.lasso if self.result.penalty else 0.0

    @property
    def components(self) -> int | None:
        """How many `pcr` or `pls` was given or chose."""
        return self.result.penalty.components if self.result.penalty else None

    @property
    def converged(self) -> bool:
        """Whether the solver reached its minimum."""
        return bool(self.result.solution.converged)

    @property
    def holdout(self) -> dict[str, Any] | None:
        """With `test_size`, the scores on the train and test rows, and of the baseline."""
        return asdict(self.result.holdout) if self.result.holdout else None

    @property
    def digits(self) -> float:
        """A cautious count of the coefficients' correct digits, each judged against the larger of
        its size and its standard error."""
        return record.digits(self.result.digits)

    @property
    def aliased(self) -> dict[str, list[str]]:
        """Each aliased term, and the earlier terms that it is a combination of."""
        return notes.aliased(self.result)

    @property
    def notes(self) -> list[str]:
        """What lineal inferred, left out or doubts."""
        return notes.notes(self.result)

    def confint(self, level: float = 0.95) -> Array:
        """Terms × (lower, upper), at `level`.

        >>> model.confint(0.9)[1].round(2)
        array([3.04, 3.28])
        """
        level = checked("level", level, fraction)
        return self._shown(statistics.confidence_intervals(self.result, level))

    def table(self, level: float = 0.95) -> pl.DataFrame:
        columns = record.columns_of(self.result, checked("level", level, fraction))
        return make_frame({"term": self.terms, **columns})

    def to_dict(self) -> dict[str, Any]:
        return record.record(self.result)

    def explain(self, *, lang: str | None = None) -> str:
        """What each term says, in plain sentences and in the data's units, in the language `lang`.

        >>> model.explain().splitlines()[0]
        'These are patterns in the data. They do not show that one thing causes another.'
        """
        return Prose("\n".join(explain(self.result)))

    def tuning(self) -> pl.DataFrame:
        """Each candidate's cross-validated mean squared error, or a robust fit's mean loss.

        >>> lineal.fit("price ~ area + age", "homes.csv", ridge="cv").tuning().columns
        ['lasso', 'ridge', 'mse', 'se']
        """
        if not (tuning := self.result.tuning):
            raise LinealError(tr("This model was not tuned; fit it with ridge='cv' or lasso='cv'."))
        errors = {"loss" if self.result.robust else "mse": tuning.errors, "se": tuning.se}
        errors = {name: values * tuning.scale**2 for name, values in errors.items()}
        if tuning.counts is not None:
            counted = "columns" if self.result.options.select else "components"
            return make_frame({counted: tuning.counts, **errors})
        return make_frame({"lasso": tuning.lassos, "ridge": tuning.ridges, **errors})

    def smooths(self) -> pl.DataFrame:
        """Each term with s(): its effective degrees of freedom, the standard deviation of its
        effect and of a factor's levels, and an approximate test.

        >>> lineal.fit("price ~ s(area) + s(C(district))", "homes.csv").smooths().columns
        ['term', 'edf', 'effect', 'level_sd', 'f', 'df', 'p']
        """
        if not self.result.solution.smooths:
            raise LinealError(tr("This model has no term with s()."))
        return make_frame(smooth_terms(self.result))

    def effects(self) -> pl.DataFrame:
        """Each level of each absorbed factor, with its effect.

        >>> lineal.fit("price ~ area | district", "homes.csv").effects()["level"].to_list()
        ['centre', 'harbour', 'hills']
        """
        fit = self.result
        if not fit.effects:
            raise LinealError(tr("This model absorbs no factors, as y ~ x | g would."))
        return make_frame(fit.effects.table(fit.solution, fit.response, fit.coding.design.declared))

    def first_stages(self, level: float = 0.95) -> pl.DataFrame:
        """The regression of each endogenous column on the instruments and the other terms, with
        intervals at `level`.

        >>> lineal.fit("price ~ 1 | area ~ age", "homes.csv").first_stages()["term"].to_list()
        ['Intercept', 'age']
        """
        return make_frame(instruments.first_stages(self.result, checked("level", level, fraction)))

    def anderson_rubin(self, level: float = 0.95) -> list[tuple[float, float]]:
        """The pieces of an interval at `level` for the endogenous coefficient, which is valid
        however weak the instruments are.

        >>> weak = lineal.fit("price ~ 1 | area ~ age", "homes.csv")
        >>> np.round(weak.anderson_rubin(0.99), 2).tolist()
        [[-inf, 1.31], [3.41, inf]]
        """
        return instruments.anderson_rubin(self.result, checked("level", level, fraction))

    def wald(self, hypothesis: str) -> dict[str, float]:
        """The F test, with the model's errors, of a `hypothesis` such as "a = b, 2*c = 1".

        >>> round(model.wald("area = 3")["p"], 3)
        0.024
        """
        return hypotheses.wald(self.result, hypothesis)

    def estimate(self, combination: str, level: float = 0.95) -> dict[str, float]:
        """A `combination` of the coefficients, such as "2*a - b" or "a / b", with its error, its
        test against 0 and its interval at `level`.

        >>> round(model.estimate("10 * area + 5 * age")["se"], 3)
        1.075
        """
        return hypotheses.estimate(self.result, combination, checked("level", level, fraction))

    def wild(
        self,
        hypothesis: str,
        data: Any = None,
        y: Any = None,
        *,
        level: float = 0.95,
        draws: int = 9999,
        seed: int | None = None,
        **reading: Unpack[NewRows],
    ) -> dict[str, Any]:
        """The p of a `hypothesis` by the wild cluster bootstrap, from so many `draws`. One
        restriction also gets an interval at `level`. The `seed` is by default the fit's.

        >>> round(model.wild("area = 3")["p"], 2)
        0.03
        """
        fit = self.result
        read = wild_hypothesis(fit, hypothesis)
        level = checked("level", level, fraction)
        draws = checked("draws", draws, whole(19, 1_000_000))
        seed = fit.options.changed(seed=seed).seed if seed is not None else fit.options.seed
        scores = examine(training(fit, self._inputs(data, y, reading))).scores()
        return wild_test(fit, scores, read, level, draws, seed)

    def means(
        self,
        factors: str | Sequence[str],
        data: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        **reading: Unpack[NewRows],
    ) -> pl.DataFrame:
        """The mean at each level of the `factors`, with an interval at `level`. Other factors'
        levels count equally and numbers are at their means, unless `at` states their values.

        >>> lineal.fit("price ~ area + district", "homes.csv").means("district").columns
        ['district', 'mean', 'se', 'lower', 'upper']
        """
        rows = self._training(data, reading)
        return make_frame(means(self.result, factors, rows, at, checked("level", level, fraction)))

    def contrasts(
        self,
        factors: str | Sequence[str],
        data: Any = None,
        *,
        within: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        **reading: Unpack[NewRows],
    ) -> pl.DataFrame:
        """The difference between each pair of the `means` of the `factors`, with Tukey's p, at each
        level of any `within`. `at` is as in `means`.

        >>> lineal.fit("price ~ area + district", "homes.csv").contrasts("district")["contrast"][0]
        'centre - harbour'
        """
        rows = self._training(data, reading)
        return make_frame(contrasts(self.result, factors, within, rows, at))

    def slopes(
        self,
        column: str,
        data: Any = None,
        *,
        within: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        **reading: Unpack[NewRows],
    ) -> pl.DataFrame:
        """The average marginal effect of a `column`, through all the terms that it is in, with an
        interval at `level`. With `within`, there is one for each level of that factor. With `at`,
        there is one for each of its values, which every row is given in turn.

        >>> lineal.fit("price ~ log(age) * area", "homes.csv").slopes("age").columns
        ['term', 'estimate', 'se', 't', 'p', 'lower', 'upper']
        """
        rows = self._training(data, reading)
        return make_frame(
            slopes(self.result, column, within, rows, at, checked("level", level, fraction))
        )

    def _training(self, data: Any, reading: Any) -> Callable[[], Source]:
        """The training rows on demand. Any `data` is verified even if the rows are not needed."""
        inputs = self._inputs(data, None, reading)
        get_source = cache(lambda: training(self.result, inputs).source)
        if data is not None:
            get_source()
        return get_source

    def anova(self, type: int = 1) -> pl.DataFrame:
        """A row for each term: after those before it (`type` 1), after all that do not contain it
        (2), or after all the others (3). With robust errors these are Wald tests.

        >>> model.anova()["term"].to_list()
        ['area', 'age', 'Residuals']
        """
        return make_frame(anova(self.result, type))

    def f_test(self, other: Model) -> dict[str, float]:
        """Against an `other` model of the same rows, where one is nested in the other.

        >>> round(model.f_test(lineal.fit("price ~ area", "homes.csv"))["f"], 1)
        10.2
        """
        if not isinstance(other, Model):
            raise LinealError(
                tr("Give f_test another fitted model, not {other!r:.40}.", other=other)
            )

        def get_residuals(fit: FitResult) -> Array | None:
            inputs = (self if fit is self.result else other)._inputs(None, None, {})  # noqa: SLF001
            return get_weighted_residuals(training(fit, inputs)) if inputs.available else None

        return run_f_test(self.result, other.result, get_residuals)

    def residuals(
        self, data: Any = None, y: Any = None, *, aligned: bool = False, **reading: Unpack[NewRows]
    ) -> Array:
        """One for each row that was fitted, on the scale of the formula's response. If `aligned`,
        one for each row of the input, and NaN where it was left out or held out.

        >>> model.residuals(aligned=True).shape
        (120,)
        """
        return by_row(training(self.result, self._inputs(data, y, reading)), True, aligned)

    def fitted(
        self, data: Any = None, y: Any = None, *, aligned: bool = False, **reading: Unpack[NewRows]
    ) -> Array:
        """The formula's response less its `residuals`, with the same rows if `aligned` or not.

        >>> model.fitted()[:2].round(1)
        array([351.8, 505.6])
        """
        return by_row(training(self.result, self._inputs(data, y, reading)), False, aligned)

    def influence(
        self, data: Any = None, y: Any = None, **reading: Unpack[NewRows]
    ) -> pl.DataFrame:
        """Each row's residuals, leverage and Cook's distance.

        >>> round(model.influence()["leverage"].sum())
        3
        """
        return make_frame(influence(training(self.result, self._inputs(data, y, reading))))

    def diagnostics(
        self, data: Any = None, y: Any = None, **reading: Unpack[NewRows]
    ) -> dict[str, Any]:
        """VIF and GVIF, the condition number, the leave-one-out RMSE and tests on the residuals.
        With instruments, it gives their tests instead.

        >>> round(model.diagnostics()["vif"]["age"], 1)
        1.0
        """
        inputs = self._inputs(data, y, reading)
        if not self.result.instruments:
            return overview(training(self.result, inputs))
        if data is not None:
            training(self.result, inputs)  # verifies that these are the fit's rows
        return instruments.instrument_tests(self.result)

    def check(self, data: Any = None, y: Any = None, **reading: Unpack[NewRows]) -> Findings:
        """What is wrong with the fit, most important first, each with its remedy.

        >>> lineal.fit("log(price) ~ area", "homes.csv").check()[0].kind
        'curvature'
        """
        return check(training(self.result, self._inputs(data, y, reading)))

    def plot(
        self,
        kind: str | None = None,
        data: Any = None,
        y: Any = None,
        ax: Any = None,
        **reading: Unpack[NewRows],
    ) -> Figure:
        """A matplotlib figure, drawn on the axes `ax` if given. `kind` is fit, actual, residuals,
        qq, influence, scale_location, added_variable, coefficients, effects, smooths, importance,
        path or tuning; by default, what suits the model.

        >>> model.plot("residuals").savefig("residuals.png")
        """
        return Plotter(self.result, self._inputs(data, y, reading)).figure(kind, ax)

    def update(self, data: Any, y: Any = None, **options: Unpack[NewRows]) -> Model:
        """A new model, as if fitted on the earlier rows and on `data`, or on X and `y`, together.
        `options` say how to read them.

        >>> model.update({"price": [250], "area": [80], "age": [5]}).n
        121
        """
        return Model(updated([self.result], data, y, options)[0])

    def records(self) -> Iterator[FitResult]:
        yield self.result

    def _sections(self) -> list[layout.Section]:
        return summary.sections(self.result)

    def _grid(self) -> layout.Grid:
        return summary.exported(self.result)

    @property
    def _several(self) -> bool:
        return False

    def _predict_matrix(self, data: Any, interval: float | None) -> Any:
        """The short way, where there is nothing to read and every row has a prediction."""
        fit = self.result
        plain = type(data) is np.ndarray and type(fit.coding.design) is MatrixDesign
        if not plain or fit.solution.dependencies is not None or fit.options.na:
            return None
        if interval is None:
            return fitted_matrix(fit.solution.predictor, data)
        return with_intervals(fit, data, checked("interval", interval, fraction))

    def __reduce__(self) -> Any:
        return Model, (self.result.detached(),)
