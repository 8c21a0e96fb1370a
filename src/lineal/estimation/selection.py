"""The subset of a formula's terms that `select` keeps."""

from dataclasses import replace
from math import log

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.parser import sides_of
from lineal.design.source import Source
from lineal.design.syntax import spelt
from lineal.estimation.preparation import folds_of, prepare
from lineal.estimation.tuning import Split, choose, no_penalties, problems_of, shares_state, splits
from lineal.numerics.double_double import Array
from lineal.options import CV
from lineal.passes.threads import ordered_map
from lineal.results.records import Choice, Tuning
from lineal.solvers.subsets import Search, Subset
from lineal.specification import Specification


def selected(source: Source, spec: Specification) -> tuple[FormulaDesign, Choice, Tuning | None]:
    """Subsets are compared on the rows that are complete in all of the terms."""
    design = source.design
    assert isinstance(design, FormulaDesign)
    options = spec.options
    folds = folds_of(source, options) if options.select == CV else None
    summary = prepare(source, spec, folds if folds and shares_state(source, spec) else None)
    problem = problems_of(summary, spec.penalty.constraints)(0)
    sets = list(map(set, design.terms))
    parents = [frozenset(k for k, other in enumerate(sets) if other < own) for own in sets]
    search = Search.of(problem, summary.coding.terms[1:], parents)
    n = problem.moments.n
    tuning = None
    if folds is None:
        subset, exhaustive = search.best((2.0 if options.select == "aic" else log(n)) / n)
    else:
        subsets, exhaustive = search.by_size()
        sizes = np.array(sorted(subsets))
        scale = float(problem.spreads[-1] / problem.moments.unit[problem.column])

        def validate(split: Split) -> tuple[Array, float]:
            """Each fold searches afresh, or the errors would flatter the search."""
            own = split.problem(0)
            again = Search.of(own, split.coding.terms[1:], parents)
            found = again.by_size(exhaustive)[0]
            nearest = (found[max(size for size in found if size <= most)] for most in sizes)
            return split.errors(own, own.slopes(np.array(list(map(again.beta, nearest)))), scale)

        errors = list(ordered_map(validate, splits(summary, source, spec, folds), options.threads))
        tuning = choose(no_penalties(sizes), errors, scale, options.rule, sizes)
        subset = subsets[sizes[tuning.chosen]]
    # A term with no column of its own stays only for the sake of one that contains it.
    filled = {term for term in subset if len(search.columns[term])}
    subset = frozenset(filled.union(*(parents[term] for term in filled)))
    left_out = [name for term, name in enumerate(design.term_names) if term not in subset]
    return _with_terms(design, subset), Choice(left_out, n, exhaustive), tuning


def _with_terms(design: FormulaDesign, subset: Subset) -> FormulaDesign:
    terms = tuple(design.terms[term] for term in sorted(subset))
    parts = ["0"] * (not design.intercept) + list(map(spelt, [*terms, *zip(design.offsets)]))
    right = (" + ".join(parts) or "1") + (sides_of(design.formula)[1] if design.absorbed else "")
    formula = f"{design.responses[0].source} ~ {right}"
    return replace(design, formula=formula, terms=terms, state={}, fill={}, candidates=design)
