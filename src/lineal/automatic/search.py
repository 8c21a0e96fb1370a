"""The search as a whole: from a formula and its rows to the formula that is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lineal.automatic.attempt import formula_of, with_formula
from lineal.automatic.candidates import Candidate, affordable, candidates_in, within_budget
from lineal.automatic.rounds import Rounds
from lineal.automatic.sample import Drawn, draw
from lineal.design.design import FormulaDesign
from lineal.design.evaluation import Evaluator
from lineal.design.learning import learn_state
from lineal.design.source import Source
from lineal.numerics.double_double import Array
from lineal.results.records import Choice

_MOST_VARIABLES = 150  # of more, those that do best alone are taken
_LEAK = 0.025  # of the response's variance, left by one column
_COPY = 0.002


@dataclass(frozen=True)
class Found:
    design: FormulaDesign  # which has yet to learn
    choice: Choice
    drawn: Drawn
    error: float  # a rough estimate of the RMSE on new rows


def search(source: Source) -> Found:
    given = source.design
    assert isinstance(given, FormulaDesign)
    drawn = draw(source.changed(design=replace(given, state={}, fill={})))
    scales = drawn.scales()
    responses = _standardised(drawn, scales)
    every = candidates_in(given, drawn.block)
    alone = {each: each.unexplained(responses) for each in every}
    ranked: list[Candidate] = []
    for each in sorted(every, key=alone.__getitem__):
        if len(ranked) < _MOST_VARIABLES and affordable([*ranked, each]):
            ranked.append(each)
    variables = within_budget([each for each in every if each in ranked], drawn.block.size)
    if variables and responses.any():
        by_node = {each.node: each for each in variables}
        rounds = Rounds(drawn.source, scales, variables, [by_node[each.node] for each in ranked])
        scale, terms, error = rounds.run()
    else:
        scale, terms, error = scales[0], [], np.inf
    design = replace(
        with_formula(given, formula_of([scale], terms)), state={}, fill={}, candidates=given
    )
    used = {name for names in design.predictor_columns for name in names}
    offered = dict.fromkeys(name for node in given.variables for name in node.columns)
    choice = Choice(
        left_out=[name for name in offered if name not in used],
        rows=drawn.block.size,
        leaks=_leaks(ranked, [alone[each] for each in ranked]),
    )
    return Found(design, choice, drawn, error)


def _standardised(drawn: Drawn, scales: Sequence[str]) -> Array:
    design = drawn.source.design
    assert isinstance(design, FormulaDesign)
    bare = with_formula(design, formula_of(scales, []))
    source = drawn.source.changed(design=bare)
    evaluate = Evaluator(drawn.block, learn_state(source, bare.learners).design.state, False)
    values = np.array([evaluate.value(node) for node in bare.responses])
    values -= values[:, :1]
    values /= np.abs(values).max(1, keepdims=True).clip(1e-300)
    values -= values.mean(1, keepdims=True)
    return values / values.std(1, keepdims=True).clip(1e-300)


def _leaks(ranked: Sequence[Candidate], unexplained: Sequence[float]) -> list[str]:
    """The columns that alone all but give the response, where others were thought to be needed."""
    count = sum(share < _LEAK for share in unexplained)
    if count == len(ranked) or (len(ranked) < 3 and unexplained[0] > _COPY):
        return []
    return list(dict.fromkeys(name for each in ranked[:count] for name in each.node.columns))
