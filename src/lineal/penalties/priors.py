"""What each term with s() is expected to look like, which is the inverse of its penalty.

A curve is a line plus a random wiggle. The wiggle runs over the knots' order rather than their
values, so a skewed column is as flexible in its crowded part as in its tail. A product has a part
for each subset of its margins that no other term provides, as a table has margins and cells.
"""

from collections.abc import Iterator
from functools import lru_cache, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lineal.design.coding import Coding
from lineal.design.contrasts import Piece
from lineal.design.curves import Curve
from lineal.design.design import FormulaDesign
from lineal.design.smooths import is_smooth
from lineal.design.syntax import Node, own_column
from lineal.design.transforms import suffixes
from lineal.numerics.double_double import Array
from lineal.solvers.mixed import Component, Prior

# The variance of a wiggle's change goes as this power of the distance. A power of 1 is a random
# walk's, and 3 stands for a cubic smoothing spline. Real tables are predicted best by rough curves.
_SMOOTH = 3.0
_ROUGH = 1.1
_RANK_TREND = 4.0  # the variance of a line in the knots' order, over that of the first bend


class Margin(NamedTuple):
    """The ways in which one variable's effect can vary, each with a mean of zero."""

    basis: Array  # the variable's columns × directions
    weights: Array  # the directions' variances, in proportion
    straight: Array  # whether each is a line
    shares: Array  # of the rows, in each column


def priors_of(coding: Coding) -> list[Prior]:
    design = coding.design
    assert isinstance(design, FormulaDesign)
    shrunk = set(design.smooths)
    lines = {_subject(term) for k, term in enumerate(design.terms) if k not in shrunk}
    whole = {_subject(design.margins[k]) for k in shrunk}
    pooled = set(design.pooled)
    priors = []
    for piece in design.pieces:
        if piece.shrunk:
            own = np.flatnonzero(coding.terms == piece.term)
            in_pool = design.terms[piece.term] in pooled
            components = [Component("levels", None, np.ones(len(own)))]
            if piece.curves:  # of which a constant column leaves none
                components = list(_components(coding, piece, in_pool, lines, whole))
                components = components or [Component("curve", np.zeros((len(own), 1)), np.ones(1))]
            prior = Prior(
                columns=slice(own[0], own[-1] + 1),
                components=components,
                pooled=in_pool,
                has_units=len(piece.numeric) > len(piece.curves),
                name=design.term_names[piece.term],
            )
            priors.append(prior)
    return priors


def _subject(variables: tuple[Node, ...]) -> frozenset[str]:
    """What a term is a function of."""
    inner = (node.operands[0] if is_smooth(node) else node for node in variables)
    return frozenset(own_column(node) or node.key for node in inner)


def _components(
    coding: Coding,
    piece: Piece,
    pooled: bool,
    lines: set[frozenset[str]],
    whole: set[frozenset[str]],
) -> Iterator[Component]:
    """`lines` are the subjects of plain terms, and `whole` those that some s() provides."""
    nodes = piece.numeric + piece.factors
    margins = {node: margin_of(coding, node, pooled) for node in nodes}
    optional = piece.curves + piece.factors
    multipliers = tuple(node for node in nodes if node not in optional)
    # With no intercept, a curve has a level too.
    fewest = 0 if multipliers or not coding.design.intercept else 1
    for count in range(fewest, len(optional) + 1):
        for subset in combinations(optional, count):
            subject = _subject(subset + multipliers)
            curved = any(map(is_smooth, subset))
            if count < len(optional) and (subject in whole or (subject in lines and not curved)):
                continue
            whole.add(subject)
            varying = subset + multipliers
            parts = [margins[n] if n in varying else _constant(margins[n]) for n in nodes]
            basis, weights, straight, shares = (
                reduce(_kron, each) for each in zip(*parts, strict=True)
            )
            alone = count < 2
            kinds = ("line", "curve" if curved else "levels") if alone else ("twist", "interaction")
            for kind, chosen in zip(kinds, (straight, ~straight), strict=True):
                variance = shares @ basis[:, chosen] ** 2 @ weights[chosen]
                if variance > 1e-20 and not (chosen is straight and subject in lines):
                    diffuse = kind == "line" and not pooled
                    yield Component(kind, basis[:, chosen], weights[chosen] / variance, diffuse)
            if count == 1 and curved and Curve.of(coding.design.state[subset[0].key]).has_gaps:
                ends = [
                    _last(margins[n]) if n in subset else parts[k].basis
                    for k, n in enumerate(nodes)
                ]
                gaps = reduce(_kron, ends)
                yield Component("gaps", gaps, np.ones(gaps.shape[1]))


def _kron(a: Array, b: Array) -> Array:
    """NumPy's own takes several times as long on small arrays."""
    if a.ndim == 1:
        return (a[:, None] * b).ravel()
    return (a[:, None, :, None] * b[:, None]).reshape(len(a) * len(b), -1)


def _constant(margin: Margin) -> Margin:
    return Margin(np.ones((len(margin.shares), 1)), np.ones(1), np.ones(1, bool), margin.shares)


def _last(margin: Margin) -> Array:
    """The rows with gaps against the others."""
    return np.eye(len(margin.shares))[:, -1:] - margin.shares[-1]


def margin_of(coding: Coding, node: Node, pooled: bool) -> Margin:
    if is_smooth(node):
        return curve_margin(Curve.of(coding.design.state[node.key]), pooled)
    if node.key in coding.levels:
        return factor_margin(np.array(list(coding.shares[node.key].values())))
    size = len(suffixes(node))
    return Margin(np.eye(size), np.ones(size), np.ones(size, bool), np.full(size, 1 / size))


def factor_margin(shares: Array) -> Margin:
    size = len(shares)
    if size == 2:
        return Margin(np.array([[shares[1]], [-shares[0]]]), np.ones(1), np.ones(1, bool), shares)
    return Margin(np.eye(size) - shares, np.ones(size), np.zeros(size, bool), shares)


def curve_margin(curve: Curve, pooled: bool) -> Margin:
    shares = curve.shares[: curve.splines] / (curve.shares[: curve.splines].sum() or 1.0)
    knots = (curve.knots - curve.knots[0]) / (curve.knots[-1] - curve.knots[0])
    line = _abscissae(knots, curve.degree)
    wiggles, weights = _wiggles(len(knots), curve.degree, _ROUGH if pooled else _SMOOTH)
    basis = np.zeros((curve.size, 1 + len(weights)))
    inner = basis[: curve.splines]
    inner[:, 0] = line
    inner[:, 1:] = wiggles
    inner -= shares @ inner
    inner[:, 0] /= np.sqrt(shares @ inner[:, 0] ** 2) or 1.0
    return Margin(basis, np.append(1.0, weights), np.arange(basis.shape[1]) == 0, curve.shares)


def _abscissae(knots: Array, degree: int) -> Array:
    """Greville's: the coefficients with which the splines make a line."""
    if degree == 1:
        return knots
    return np.concatenate([knots[:1], (knots[1:] + knots[:-1]) / 2, knots[-1:]])


@lru_cache(128)
def _wiggles(knots: int, degree: int, power: float) -> tuple[Array, Array]:
    """The principal directions of a random curve, each with a mean square of 1, and their
    variances."""
    places = _abscissae(np.linspace(-1, 1, knots), degree)
    size = len(places)
    if size < 3:
        return np.empty((size, 0)), np.empty(0)
    trend = np.linalg.qr(np.vander(places, 1 + (power > 2), increasing=True))[0]
    rest = np.eye(size) - trend @ trend.T
    sign = 1 if power > 2 else -1
    variances, directions = np.linalg.eigh(
        sign * rest @ np.abs(places[:, None] - places) ** power @ rest
    )
    variances = variances[trend.shape[1] :] / variances[-1]
    directions = directions[:, trend.shape[1] :]
    if power > 2:
        variances = np.append(variances, _RANK_TREND)
        directions = np.column_stack([directions, trend[:, 1]])
    return directions * np.sqrt(size), variances
