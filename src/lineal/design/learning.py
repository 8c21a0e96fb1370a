"""Binding a formula to a table, and learning its state from the training rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

from lineal import limits
from lineal.design.design import FormulaDesign
from lineal.design.function import State, Values
from lineal.design.smooths import is_smooth, knots_for
from lineal.design.source import Source
from lineal.design.syntax import Node, column, lags_in, own_column
from lineal.design.transforms import FUNCTIONS
from lineal.errors import LinealError, NoRows, listing
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.tables.base import Block, Kind, Request, Table
lazy from lineal.design.curves import Curve, telling_ranks
lazy from lineal.design.dates import require_dates
lazy from lineal.design.evaluation import Evaluator, text_comparison
lazy from lineal.design.imputation import learn_fill, tolerating_gaps
lazy from lineal.design.lags import stored_names
lazy from lineal.design.parser import Formula, parse_formula
lazy from lineal.passes.ranks import ranked_rows
lazy from lineal.passes.replay import Replay
lazy from lineal.tables.levels import Levels
lazy from lineal.tables.names import quoted

_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+")
_FEWEST_TO_JUDGE = 8  # rows
_ENOUGH_REPEATS = 1000  # with ten times as many rows, even a factor at its limit has repeats


def bind(
    text: str, formula: Formula, table: Table, reserved: Iterable[str]
) -> tuple[FormulaDesign, Formula, list[str]]:
    """A design that has yet to learn, and notes on what a dot left out."""
    positions = {name: table.header.find(name) for name in formula.mentioned}
    notes: list[str] = []
    if formula.has_dot:
        instrumented = formula.terms[len(formula.terms) - formula.endogenous :]
        exogenous = set(chain(*formula.terms[: len(formula.terms) - formula.endogenous]))
        apart = (set(term) - exogenous for term in (*instrumented, *formula.instruments))
        used = chain(formula.responses, formula.offsets, *formula.absorbed, *apart)
        taken = [*reserved, *stored_names((n for v in used for n in v.columns), formula.lags)]
        spelling = {position: name for name, position in positions.items()}
        others, notes = other_columns(table, set(map(table.header.find, taken)), spelling)
        formula = parse_formula(text, others)
    design = design_of(text, formula, table)
    if numbers := design.absorbed_numbers:
        notes.append(
            tr(
                "After the |, the numbers in {columns} are levels, each with its own effect; they "
                "are not slopes, or instruments as in y ~ x | d ~ z. C({name}) leaves this note "
                "out.",
                columns=listing(numbers),
                name=quoted(numbers[0]),
            )
        )
    return design, formula, notes


def numeric_columns(formula: Formula) -> list[str]:
    """Those that only make sense as numbers: responses, and the operands of arithmetic."""
    computed = [n for n in chain(*formula.terms, *formula.instruments) if n.kind != "column"]
    computed += formula.offsets
    names = [name for node in (*formula.responses, *computed) for name in _operand_columns(node)]
    return stored_names(names, formula.lags) if formula.lags else names


def _operand_columns(node: Node) -> Iterator[str]:
    if node.kind == "column":
        yield node.value
    elif is_smooth(node):  # which takes factors too
        for operand in node.operands:
            yield from () if operand.kind == "column" else _operand_columns(operand)
    elif not own_column(node) and not text_comparison(node):
        for operand in node.operands:
            yield from _operand_columns(operand)


def design_of(text: str, formula: Formula, table: Table) -> FormulaDesign:
    kinds = tuple(map(table.kind, formula.columns))
    design = _design(text, formula, kinds)
    bare = dict.fromkeys(n.value for term in formula.absorbed for n in term if n.kind == "column")
    labelled = [name for name, kind in design.kinds.items() if kind == "text"]
    labelled += [columns[0] for columns in design.absorbed if len(columns) == 1]
    stated: dict[str, Any] = {
        "absorbed_numbers": tuple(name for name in bare if table.kind(name) == "number"),
        "declared": {name: order for name in labelled if (order := table.declared(name))},
        "calendar": getattr(table, "calendar", None),
        "units": {name: unit for name in design.kinds if (unit := table.unit(name))},
    }
    return replace(design, **stated) if any(stated.values()) else design


@lru_cache(64)
def _design(text: str, formula: Formula, kinds: tuple[Kind, ...]) -> FormulaDesign:
    """Fits of one formula share it, and so all that it derives from the terms."""
    for term in (*formula.terms, *formula.instruments):
        if len(term) == 1 and term[0] in formula.responses:
            raise LinealError(
                tr("{name} is the response, so it cannot also be a term.", name=term[0].label)
            )
    if not (formula.terms or formula.intercept or formula.absorbed):
        raise LinealError(tr("The formula has no terms and no intercept."))
    by_name = dict(zip(formula.columns, kinds, strict=True))
    if computed := [node for node in formula.variables if node.operands]:
        require_dates(computed, by_name)
    return FormulaDesign(
        formula=text,
        responses=formula.responses,
        terms=formula.terms,
        intercept=formula.intercept or bool(formula.absorbed),  # their levels add up to one
        kinds=by_name,
        absorbed=tuple(tuple(map(_absorbed_column, term)) for term in formula.absorbed),
        pooled=formula.pooled,
        offsets=formula.offsets,
        endogenous=formula.endogenous,
        instruments=formula.instruments,
    )


def _absorbed_column(node: Node) -> str:
    if (name := own_column(node)) is None or lags_in([node]):
        raise LinealError(
            tr("Only columns can be absorbed after the |, and {name} is not one.", name=node.label)
        )
    return name


def other_columns(
    table: Table, taken: set[int], spelling: dict[int, str]
) -> tuple[list[Node], list[str]]:
    """What a dot stands for: not row numbers, names or identifiers."""
    others: list[Node] = []
    left_out: list[str] = []
    names = table.header.names
    for position, name in enumerate(names):
        if position in taken:
            continue
        if position in spelling:
            others.append(column(spelling[position]))
        elif _UNNAMED.fullmatch(name):
            if any(names[position:]):
                left_out.append(tr("unnamed column {position}", position=position + 1))
        elif table.is_empty(name):
            left_out.append(tr("{name} (empty)", name=name))
        elif table.kind(name) == "text" and _identifies_rows(table, name):
            left_out.append(tr("{name} (different in nearly every row)", name=name))
        else:
            others.append(column(name))
    return others, [
        tr("The dot leaves out {columns}.", columns=listing(left_out))
    ] if left_out else []


def _identifies_rows(table: Table, name: str) -> bool:
    """By the whole column, unless enough of it has been seen to know."""
    seen: set[str] = set()
    count = 0
    for block in table.blocks(Request(labels=[name])):
        labels = block.labels[name]
        levels, codes = Levels.of(labels[labels.codes >= 0])
        seen.update(levels.names)
        count += len(codes)
        if len(seen) > limits.FACTOR_LEVELS or count > 10 * max(len(seen), _ENOUGH_REPEATS):
            break
    return len(seen) >= 0.9 * count if count >= _FEWEST_TO_JUDGE else len(seen) == count > 2


def learn(source: Source) -> Source:
    """Give the design its fill values, and each function its state: one pass for each depth to
    which they are nested."""
    if source.learned:
        return source
    source = learn_fill(source) if source.missing == "impute" else source
    if source.design.smooths:
        source = tolerating_gaps(source)
    return learn_state(source, source.design.learners)


def learn_state(source: Source, calls: Sequence[Node]) -> Source:
    design = source.design
    if not isinstance(design, FormulaDesign):
        return source
    curves = list(filter(is_smooth, calls))
    waiting = [node for node in calls if not is_smooth(node)]
    while waiting:
        ready = [n for n in waiting if not any(inner in waiting for inner in n.operands[0].walk())]
        arguments = _arguments(source, ready)
        state = dict(design.state)
        for index, node in enumerate(ready):
            try:
                state[node.key] = _state(node, arguments.row(index))
            except LinealError:
                if not source.folds:
                    raise
                # A fold may lack the rare values that a polynomial or spline needs.
                whole = _arguments(source.changed(folds=()), [node])
                state[node.key] = _state(node, whole.row(0))
        design = replace(design, state=state)
        source = source.changed(design=design)
        waiting = [node for node in waiting if node not in ready]
    if not curves:
        return source
    return source.changed(design=replace(design, state={**design.state, **_curves(source, curves)}))


def _curves(source: Source, calls: Sequence[Node]) -> dict[str, State]:
    """All in the same passes."""
    by_operand = {call.operands[0]: call for call in calls}
    most = max(call.settings["k"] for call in calls)
    ranks = partial(telling_ranks, knots=most if most > 64 else 0)
    arguments = _arguments(source, list(by_operand.values()), ordered=True)
    rows, counts, ranked = ranked_rows(arguments, ranks)
    if not rows:
        raise NoRows(tr("No usable rows are left for {name} to learn from.", name=calls[0].label))
    places = {operand: place for place, operand in enumerate(by_operand)}
    states = {}
    for call in calls:
        place = places[call.operands[0]]
        knots = call.settings["k"] or knots_for(rows)
        gaps = float(1 - counts[place] / rows)
        shape = call.settings["degree"], call.settings["overhang"]
        states[call.key] = Curve.learned(ranked[place], gaps, knots, *shape).state
    return states


def _state(node: Node, argument: Replay) -> State:
    return FUNCTIONS[node.value].learn(Values(argument, node.label), node.settings)


def _arguments(source: Source, calls: Sequence[Node], ordered: bool = False) -> Replay:
    def evaluate(block: Block) -> Array:
        assert isinstance(source.design, FormulaDesign)
        evaluator = Evaluator(source.screen(block)[0], source.design.state, extended=False)
        values = np.array([evaluator.value(call.operands[0]) for call in calls])
        if ordered:
            values[np.isinf(values)] = np.nan
            values.sort()
        return values

    return source.replay(evaluate)
