"""Each kind of plot."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.syntax import own_column
from lineal.diagnosis.examination import examine
from lineal.diagnosis.plotted_rows import PlottedRows, rows_to_plot
from lineal.errors import LinealError, listing
from lineal.estimation.paths import Traced, trace
from lineal.estimation.training import Inputs, rows_of
from lineal.estimation.validation import Estimate
from lineal.inference import statistics
from lineal.language import mark, sentences, tr
from lineal.numerics.double_double import Array
from lineal.options import CV
from lineal.presentation import summary
from lineal.presentation.record import tuning_curve
from lineal.report import residuals
from lineal.report.coefficients import EventStudy, draw_events
from lineal.report.curves import along, by_importance, grid_of, name_of
from lineal.report.smooths import draw_importance, draw_smooth, ranked_smooths
from lineal.report.style import BLUE, MUTED, PALETTE, RED, cloud, finish, new_figure, short
from lineal.results.result import FitResult

PANELS = 6
_BARS = 20
_LINES = 60
_PENALTIES = {"lasso": mark("Lasso penalty"), "ridge": mark("Ridge penalty")}
_OF_RESIDUALS = {
    "residuals": residuals.draw_residuals,
    "qq": residuals.draw_qq,
    "influence": residuals.draw_influence,
    "scale_location": residuals.draw_scale_location,
}


class Plotter:
    def __init__(self, fit: FitResult, inputs: Inputs) -> None:
        self.fit = fit
        self.inputs = inputs
        self.has_rows = inputs.available
        self.variables = by_importance(fit)

    @cached_property
    def rows(self) -> tuple[Estimate, bool]:
        """The fit with the rows to plot, and whether those are its training rows."""
        return rows_of(self.fit, self.inputs)

    @cached_property
    def plotted(self) -> PlottedRows:
        estimate, training = self.rows
        fit = self.fit
        used = fit.parameters if fit.solution.smooths else fit.moments.size
        examinable = training and fit.moments.complete and fit.n > used + 1 and not fit.instrumented
        examined = examine(estimate) if examinable else None
        plotted = rows_to_plot(estimate, examined, self.variables[:PANELS])
        if not plotted.n:
            raise LinealError(tr("None of the rows has both a prediction and a true value."))
        return plotted

    @property
    def _strongest(self) -> list[int]:
        """The design's columns with the largest standardised slopes, in their own order."""
        sizes = np.abs(statistics.standardized(self.fit))
        known = np.flatnonzero(np.isfinite(sizes))
        return np.sort(known[np.argsort(-sizes[known], kind="stable")[:PANELS]]).tolist()

    def kinds(self) -> list[str]:
        """Those that can be drawn for this model."""
        fit = self.fit
        rows = self.has_rows
        studentized = self.plotted.measures.get("studentized", ()) if rows else ()
        shrunk = fit.penalty and (fit.penalty.ridge or fit.penalty.lasso)
        possible = {
            "fit": rows and self._line_and_factor(),
            "actual": rows,
            "residuals": rows,
            "qq": rows,
            "influence": np.isfinite(studentized).any(),
            "scale_location": rows and fit.sigma > 0,
            "added_variable": rows
            and "least_squares" in self.plotted.measures
            and not fit.solution.smooths
            and len(self._strongest),
            "coefficients": not fit.coding.shrunk[1:].all(),
            "importance": fit.solution.smooths,
            "smooths": fit.solution.smooths,
            "effects": rows and self.variables,
            "tuning": fit.tuning,
            "path": rows and shrunk and not fit.robust,
        }
        return [kind for kind, drawable in possible.items() if drawable]

    @np.errstate(all="ignore")
    def figure(self, kind: str | None, ax: Any = None, managed: bool = True) -> Any:
        possible = self.kinds()
        preferred = (each for each in ("tuning", "fit", "smooths", "actual") if each in possible)
        kind = str(kind or next(preferred, "coefficients")).replace("-", "_")
        if kind not in possible:
            raise LinealError(self._refusal(kind, possible))
        if kind == "effects":
            return _panels(self.effect, self.variables, ax, managed)
        if kind == "added_variable":
            estimate = self.rows[0]
            examined = examine(estimate)
            columns = [j for j in self._strongest if np.isfinite(examined.fit.solution.coef[j])]
            plotted = rows_to_plot(estimate, examined, (), columns)
            return _panels(
                lambda ax, j: residuals.draw_added_variable(ax, examined.fit, plotted, j),
                columns,
                ax,
                managed,
            )
        if kind == "smooths":
            return _panels(self.smooth, ranked_smooths(self.fit), ax, managed)
        ax = ax or new_figure(managed=managed).add_subplot()
        if kind in _OF_RESIDUALS:
            _OF_RESIDUALS[kind](ax, self.fit, self.plotted)
        else:
            getattr(self, f"_draw_{kind}")(ax)
        return ax.figure

    def _refusal(self, kind: str, possible: list[str]) -> str:
        if possible:
            message = tr(
                "There is no plot {kind!r} of this model; there is {others}.",
                kind=kind,
                others=listing(possible, 20),
            )
        else:
            message = tr("There is no plot {kind!r} of this model; there is none.", kind=kind)
        if self.has_rows:
            return message
        return sentences(message, tr("Most need the data, which a saved model does not keep."))

    @property
    def _column(self) -> str:
        """The response in the units of its predictions."""
        return short(self.fit.coding.design.scale_name(self.fit.response))

    def _grid(self, variable: Any) -> Array:
        declared = self.fit.coding.design.declared.get(variable, ())
        return grid_of(self.plotted.variables[variable], declared)

    def _mark_dates(self, ax: Any, variable: Any) -> None:
        """A date is a number of days since 1970, here as in matplotlib."""
        design = self.fit.coding.design
        dated = isinstance(design, FormulaDesign) and design.kinds.get(variable) == "date"
        if dated and self.plotted.variables[variable].dtype != object:
            ax.xaxis_date()

    def _line_and_factor(self) -> tuple[Any, Any] | None:
        """The one numeric predictor, and at most one small factor."""
        if not 0 < len(self.variables) <= 2 or self.fit.transformation:
            return None
        values = self.plotted.variables
        factors = [name for name in self.variables if values[name].dtype == object]
        lines = [name for name in self.variables if name not in factors]
        if len(lines) != 1 or any(len(set(values[name])) > len(PALETTE) for name in factors):
            return None
        return lines[0], factors[0] if factors else None

    def _draw_fit(self, ax: Any) -> None:
        fit = self.fit
        plotted = self.plotted
        line, factor = self._line_and_factor() or ("", None)
        x = grid_of(plotted.variables[line])
        levels = [None] if factor is None else list(self._grid(factor))
        colours: Any = BLUE
        if factor is not None:
            colours = np.array([PALETTE[levels.index(each)] for each in plotted.variables[factor]])
        cloud(ax, plotted.variables[line], plotted["actual"], plotted.sampled, colours)
        legend = {}
        for level, colour in zip(levels, PALETTE if factor else [RED], strict=False):
            held = {factor: np.full(len(x), level, object)} if factor else {}
            curve = along(fit, plotted, {line: x} | held)
            (drawn,) = ax.plot(x, curve.prediction, color=colour, lw=1.8)
            legend[drawn] = short(level) if factor else tr("Fit")
            if not fit.penalty:
                low, high = curve.interval(0.95, True)
                band = ax.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
                if not factor:
                    legend[band] = tr("95% for the mean")
            if not factor and fit.options.weights is None and not fit.robust:
                with suppress(LinealError):  # too few rows for a conformal band
                    low, high = curve.interval(0.95, False)
                    band = ax.fill_between(x, low, high, color=MUTED, alpha=0.14, lw=0, zorder=0)
                    legend[band] = tr("95% for a new row")
        ax.legend(list(legend), list(legend.values()), frameon=False, fontsize=8.5)
        self._mark_dates(ax, line)
        finish(ax, short(name_of(fit, line)), self._column)

    def _draw_actual(self, ax: Any) -> None:
        predicted = self.plotted["prediction"]
        cloud(ax, predicted, self.plotted["actual"], self.plotted.sampled)
        ax.plot(*[[predicted.min(), predicted.max()]] * 2, color=RED, lw=1.2)
        finish(
            ax, tr("Predicted {name}", name=self._column), tr("Actual {name}", name=self._column)
        )

    def _draw_coefficients(self, ax: Any) -> None:
        fit = self.fit
        if study := EventStudy.of(fit):
            return draw_events(ax, [fit], [study])
        sizes = statistics.standardized(fit)[1:]
        order = np.argsort(-np.nan_to_num(np.abs(sizes)), kind="stable")
        shown = np.sort(order[~fit.coding.shrunk[1:][order]][:_BARS])
        widths = np.diff(statistics.confidence_intervals(fit, 0.95))[:, 0]
        half_widths = (widths / 2 * statistics.spread_ratios(fit))[1:]
        bars = None if fit.penalty else np.nan_to_num(half_widths[shown])
        places = np.arange(len(shown))
        ax.axvline(0, color=MUTED, lw=0.8)
        ax.errorbar(sizes[shown], places, xerr=bars, fmt="o", color=BLUE, ms=4.5, lw=1.4)
        ax.set_yticks(places, [short(fit.coding.names[j + 1]) for j in shown])
        ax.set_ylim(len(shown) - 0.4, -0.6)
        if fit.penalty:
            finish(ax, tr("Standardised coefficient"), "")
        else:
            finish(ax, tr("Standardised coefficient, with 95% interval"), "")

    @np.errstate(all="ignore")
    def effect(self, ax: Any, variable: Any) -> None:
        """The prediction along a variable, and about it each row's residual."""
        fit = self.fit
        plotted = self.plotted
        x = plotted.variables[variable]
        grid = self._grid(variable)
        name = short(name_of(fit, variable))
        curve = along(fit, plotted, {variable: grid})
        has_band = not fit.penalty and fit.transformation.has_leverages
        half_width = curve.half_width(0.95, True, 1.0) if has_band else 0.0
        if x.dtype == object:
            places = np.arange(len(grid))
            index = {level: k for k, level in enumerate(grid)}
            codes = np.array([index.get(level, -1) for level in x])
            jittered = np.where(codes < 0, np.nan, codes + 0.5 * (plotted["draw"] * 7919 % 1 - 0.5))
            cloud(ax, jittered, curve.centre[codes] + plotted["residual"], plotted.sampled)
            ax.errorbar(places, curve.centre, np.nan_to_num(half_width), fmt="o", color=RED, ms=5)
            ax.set_xticks(places, [short(level, 14) for level in grid])
            if (count := self._level_count(variable)) > len(grid):
                name = tr(
                    "{name}: the {shown} commonest of {count:,} levels",
                    name=name,
                    shown=len(grid),
                    count=count,
                )
        else:
            cloud(ax, x, np.interp(x, grid, curve.centre) + plotted["residual"], plotted.sampled)
            ax.plot(grid, curve.centre, color=RED, lw=1.6)
            band = (curve.centre - half_width, curve.centre + half_width)
            ax.fill_between(grid, *band, color=RED, alpha=0.2, lw=0)
        self._mark_dates(ax, variable)
        finish(ax, name, short(fit.response_name))

    def smooth(self, ax: Any, term: int) -> None:
        draw_smooth(ax, self.fit, term)

    def _draw_importance(self, ax: Any) -> None:
        draw_importance(ax, self.fit)

    def _level_count(self, variable: str) -> int:
        """The sample may lack a rare level that the model has."""
        coding = self.fit.coding
        factors = (node for node in coding.design.factors if own_column(node) == variable)
        counts = [len(coding.levels[node.key]) for node in factors]
        return max([len(set(self.plotted.variables[variable])), *counts])

    def _draw_tuning(self, ax: Any) -> None:
        tuning = self.fit.tuning
        assert tuning is not None
        lasso = self.fit.options.lasso == CV
        penalties = tuning.lassos if lasso else tuning.ridges
        name = tr(_PENALTIES["lasso" if lasso else "ridge"])
        if tuning.counts is not None:
            penalties = tuning.counts
            name = tr("Columns kept") if self.fit.options.select else tr("Components")
        shown = tuning.ridges == tuning.ridges[tuning.chosen] if lasso else slice(None)
        low, middle, high = (tuning_curve(self.fit, errors)[1][shown] for errors in (-1, 0, 1))
        ax.fill_between(penalties[shown], low, high, color=BLUE, alpha=0.18, lw=0)
        ax.plot(penalties[shown], middle, color=BLUE, lw=1.6)
        ax.set_xscale("log" if tuning.counts is None else "linear")
        ax.axvline(penalties[tuning.chosen], color=RED, lw=1.2, ls="--")
        measure = tuning_curve(self.fit)[0] + summary.of_scale(self.fit)
        error = tr("Cross-validated {measure}", measure=measure)
        finish(ax, name, short(error, 60))

    def _draw_path(self, ax: Any) -> None:
        fit = self.fit
        assert fit.penalty is not None
        kind = "lasso" if fit.penalty.lasso else "ridge"
        options = fit.options.changed(ridge=fit.penalty.ridge, lasso=fit.penalty.lasso)
        path_figure(trace(self.rows[0].source, options, kind, None, fit.response), ax)
        ax.axvline(getattr(fit.penalty, kind), color=RED, lw=1.2, ls="--")


def _panels(
    draw: Callable[[Any, Any], None], items: Sequence[Any], axes: Any, managed: bool
) -> Any:
    if axes is None:
        count = min(len(items), PANELS)
        across = 2 if count in (2, 4) else min(count, 3)
        down = -(-count // across)
        size = (3.4 * across, 2.9 * down)
        figure = new_figure(size, managed) if count > 1 else new_figure(managed=managed)
        axes = [figure.add_subplot(down, across, k + 1) for k in range(count)]
    for ax, item in zip(np.ravel(axes), items[:PANELS], strict=False):
        draw(ax, item)
    return np.ravel(axes)[0].figure


def path_figure(path: Traced, ax: Any = None) -> Any:
    ax = ax or new_figure().add_subplot()
    order = np.argsort(path.penalties)
    penalties = path.penalties[order]
    sizes = np.nan_to_num(path.standardized[order])
    names = path.terms[-sizes.shape[1] :]
    shown = np.argsort(-np.abs(sizes).mean(0), kind="stable")[:_LINES]
    ax.axhline(0, color=MUTED, lw=0.8)
    if len(shown) > PANELS:
        ax.plot(penalties, sizes[:, shown[PANELS:]], color="#c3cad2", lw=0.8)
    lines = []
    for j, colour in zip(shown[:PANELS], PALETTE, strict=False):
        lines += ax.plot(penalties, sizes[:, j], color=colour, lw=1.6)
    ax.set_xscale("log" if penalties.all() else "linear")
    labels = [short(names[j], 18) for j in shown[:PANELS]]
    beside = {"loc": "upper left", "bbox_to_anchor": (0.97, 1)}  # untranslated
    ax.legend(lines, labels, frameon=False, fontsize=8.5, handlelength=1, **beside)
    finish(ax, tr(_PENALTIES[path.kind]), tr("Standardised coefficient"))
    return ax.figure
