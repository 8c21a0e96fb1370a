"""A trial of some terms on the sample, for each scale of the response that is left."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.learning import learn, learn_state
from lineal.design.parser import parse_formula
from lineal.design.rows import Rows
from lineal.design.smooths import POOLED
from lineal.design.source import Source
from lineal.inference.terms import spreads_over
from lineal.moments.sufficient import sufficient_statistics
from lineal.numerics.double_double import Array, rounded
from lineal.penalties.priors import priors_of
from lineal.results.smearing import Histogram
from lineal.solvers.mixed import Mixed
from lineal.solvers.reml import POOLED_STEPS, Posterior, estimated

_WARM_STEPS = 4
_WIDEST_TO_DROP = 400  # columns of a term
Ratios = Mapping[tuple[str, str], float]  # by term and kind of component


def formula_of(responses: Sequence[str], terms: Sequence[str]) -> str:
    right = f"{POOLED}({' + '.join(terms)})" if terms else "1"
    return f"{' + '.join(responses)} ~ {right}"


def with_formula(design: FormulaDesign, text: str) -> FormulaDesign:
    """What it knows of its columns stays."""
    formula = parse_formula(text)
    return replace(
        design,
        formula=text,
        responses=formula.responses,
        terms=formula.terms,
        pooled=formula.pooled,
    )


@dataclass(frozen=True)
class Outcome:
    """On one scale."""

    mixed: Mixed
    posterior: Posterior
    ratios: Ratios
    residuals: Array  # times √weight, with a mean square of 1
    effects: Array  # each term's standard deviation, over the response's
    error: float  # the generalised cross-validation error, in the column's own units

    def needless(self, containing: Sequence[set[int]], spared: set[int]) -> Iterator[int]:
        """The terms that the rows are likelier without, by their Bayes factors, unless `spared`.
        Each is judged once those before it have gone, so that one of two twins stays. None goes
        before the terms `containing` it."""
        posterior = self.posterior
        places = {
            term: np.arange(place.start, place.stop)
            for term, place in self.mixed.places.items()
            if term not in spared and place.stop - place.start <= _WIDEST_TO_DROP
        }
        if not places:
            return
        every = np.concatenate(list(places.values()))
        local = {term: np.searchsorted(every, own) for term, own in places.items()}
        covariance = posterior.covariance(every)
        mean = posterior.mean[every] / np.sqrt(posterior.noise)
        taken = np.empty((0, len(every)))  # the root of what the dropped terms take from it

        def evidence(term: int) -> float:
            own = local[term]
            block = covariance[np.ix_(own, own)] - taken[:, own].T @ taken[:, own]
            return mean[own] @ np.linalg.solve(block, mean[own]) + np.linalg.slogdet(block)[1]

        gone: set[int] = set()
        # Products go first, so that the terms they contain may follow.
        for term in sorted(local, key=lambda term: (bool(containing[term]), evidence(term))):
            if containing[term] <= gone and evidence(term) < 0:
                own = local[term]
                rows = covariance[own] - taken[:, own].T @ taken
                variances, axes = np.linalg.eigh(rows[:, own])
                root = axes / np.sqrt(np.maximum(variances, 1e-300))
                mean = mean - (mean[own] @ root) @ (root.T @ rows)
                taken = np.vstack([taken, root.T @ rows])
                gone.add(term)
                yield term


def attempt(
    source: Source, scales: Sequence[str], terms: Sequence[str], before: Mapping[str, Outcome]
) -> tuple[Source, dict[str, Outcome]]:
    """The source with all that it has learned, and the outcome on each scale."""
    assert isinstance(source.design, FormulaDesign)
    design = with_formula(source.design, formula_of(scales, terms))
    source = source.changed(design=design)
    unknown = [node for node in design.learners if node.key not in design.state]
    source = learn_state(source, unknown) if before else learn(source)
    rows = source.rows(next(source.blocks()))
    stats = sufficient_statistics(source)
    priors = priors_of(stats.coding)
    if (mixed := Mixed.of(stats.moments, True, priors)) is None:
        mixed = Mixed.of(stats.extended().moments, True, priors)
    assert mixed is not None
    keys = [(terms[term], component.kind) for term, component in mixed.parts]
    outcomes = {}
    for response, scale in enumerate(scales):
        known = before[scale].ratios if before else {}
        start = np.array([known.get(key, np.nan) for key in keys])
        posterior = estimated(
            mixed.system(response), start, _WARM_STEPS if before else POOLED_STEPS // 2
        )
        plane = mixed.predictor(response, posterior)
        fitted = rounded(stats.coding.times(rows, plane.shift, rounded(plane.slopes))) + plane.level
        residuals = rows.root_weighted(rows.response(response) - fitted)
        residuals /= np.abs(residuals).max() or 1.0
        free = max(1 - posterior.edf.sum() / rows.size, 1e-3)
        total = mixed.fits[response].total_norm or 1.0
        effects = spreads_over(
            stats.moments, plane.slopes, [each.columns for each in priors], total
        )
        outcomes[scale] = Outcome(
            mixed=mixed,
            posterior=posterior,
            ratios=dict(zip(keys, posterior.ratios.tolist(), strict=True)),
            residuals=residuals / (np.sqrt(np.mean(residuals**2)) or 1.0),
            effects=effects * np.sqrt(stats.moments.weight) / total,
            error=_error(design, rows, response, fitted) / free,
        )
    return source, outcomes


def _error(design: FormulaDesign, rows: Rows, response: int, fitted: Array) -> float:
    """The root mean square, as the finished model would predict."""
    y = rows.response(response)
    if logarithm := design.logarithm(response):
        correction = Histogram.of(logarithm.nats * (y - fitted)).sketch().correction()[0]
        fitted = logarithm.inverse(np.minimum(fitted + correction / logarithm.nats, y.max()))
        y = logarithm.inverse(y)
    errors = rows.root_weighted(y - fitted)
    size = np.abs(errors).max() or 1.0
    return float(size * np.sqrt(np.mean((errors / size) ** 2)))
