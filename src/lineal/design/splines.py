"""Unpenalised splines, with R's columns."""

from typing import ClassVar

import numpy as np
lazy from scipy import interpolate

from lineal import limits
from lineal.design.function import Function, Settings, State, Values, ascending, whole
from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array, Real, rounded, zeros_like


class BSpline(Function):
    """R's `bs`: knots at quantiles, no constant column, and polynomial beyond the ends."""

    defaults: ClassVar[Settings] = {"df": None, "knots": None, "degree": 3.0}
    width_setting = "df"

    def checked(self, settings: Settings) -> Settings:
        degree = whole(settings, "degree", 1, 10)
        if settings["knots"] is not None:
            knots = ascending(settings, "knots", 1)
            if settings["df"] is not None:
                raise LinealError(tr("Give bs() df or knots, not both."))
            return {"df": len(knots) + degree, "knots": knots, "degree": degree}
        if settings["df"] is None:
            return {"df": degree, "knots": None, "degree": degree}
        df = whole(settings, "df", degree, limits.SPLINE_COLUMNS)
        return {"df": df, "knots": None, "degree": degree}

    def state_size(self, settings: Settings) -> int:
        return settings["df"] - settings["degree"] + 2

    def learn(self, values: Values, settings: Settings) -> State:
        low = values.low
        high = values.high
        values.require_variation()
        if knots := settings["knots"]:
            if not low < knots[0] <= knots[-1] < high:
                raise LinealError(
                    tr(
                        "The knots of {name} must lie strictly between {low:g} and {high:g}, but "
                        "run from {first:g} to {last:g}. Give other knots, or df.",
                        name=values.label,
                        low=low,
                        high=high,
                        first=knots[0],
                        last=knots[-1],
                    )
                )
            return [low, *knots, high]
        shares = np.linspace(0, 1, self.state_size(settings))[1:-1]
        quantiles = values.replay.quantiles(values.count, shares) if len(shares) else shares
        # On a tied column a quantile may be an end. R moves it in, if another knot shows how far.
        for end in (low, high):
            others = quantiles[quantiles != end]
            if len(others):
                nearest = others[np.argmin(np.abs(others - end))]
                quantiles[quantiles == end] += (nearest - end) / 8
        return [low, *quantiles.tolist(), high]

    def apply(self, x: Real, settings: Settings, state: State) -> list[Real]:
        """Runs de Boor's recurrence on the degree + 1 pieces that are not zero at each x."""
        degree = settings["degree"]
        at = rounded(x)
        knots = np.pad(state, degree, mode="edge")
        # Knots that lie on an end bound empty pieces, which no x may use.
        first = np.searchsorted(state[1:-1], at, side="right")
        first = first.clip(state.count(state[0]) - 1, state.index(state[-1]) - 1)
        pieces: list[Real] = [np.ones(len(at))]
        for order in range(1, degree + 1):
            raised: list[Real] = [np.zeros(())]
            for i, piece in enumerate(pieces):
                left = knots[first + degree + 1 + i - order]
                right = knots[first + degree + 1 + i]
                share = piece / (right - left)
                raised[-1] = raised[-1] + (right - x) * share
                raised.append((x - left) * share)
            pieces = raised
        basis = zeros_like(x, (settings["df"] + 1, len(at)))
        for i, piece in enumerate(pieces):
            basis[first + i, np.arange(len(at))] = piece
        return [basis[j + 1] for j in range(settings["df"])]

    def slopes(self, x: Array, settings: Settings, state: State) -> list[Array]:
        return self.differenced(x, state[-1] - state[0], settings, state)


class Natural(BSpline):
    """R's `ns`: a cubic spline that is straight beyond its ends."""

    defaults: ClassVar[Settings] = {"df": None, "knots": None}

    def checked(self, settings: Settings) -> Settings:
        if settings["df"] is not None and settings["knots"] is not None:
            raise LinealError(tr("Give ns() df or knots, not both."))
        return super().checked(settings | {"degree": 1.0})  # which has as many knots and columns

    def apply(self, x: Real, settings: Settings, state: State) -> list[Real]:
        knots = (np.pad(state, 3, mode="edge") - state[0]) / (state[-1] - state[0])
        at = rounded(x - state[0]) / (state[-1] - state[0])
        cubics = np.eye(len(state) + 2)[:, 1:]
        curvatures = interpolate.BSpline(knots, cubics, 3)([0.0, 1.0], 2)
        straight = np.linalg.qr(curvatures.T, "complete")[0][:, 2:]
        spline = interpolate.BSpline(knots, cubics @ straight, 3)
        inside = at.clip(0, 1)
        return list(spline(inside).T + spline(inside, 1).T * (at - inside))
