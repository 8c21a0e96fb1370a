"""A design: a parsed formula and what it has learned. Plain data, never code."""

from __future__ import annotations  # or the dataclass would load what its fields name

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain
from math import prod
from operator import add
from typing import ClassVar

import numpy as np

from lineal.design.function import State
from lineal.design.rows import Rows, Tally
from lineal.design.smooths import is_smooth, margins_of
from lineal.design.syntax import Node, Term, lags_in
from lineal.design.transforms import FUNCTIONS, Elementwise, Logarithm, suffixes
from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array, Real, rounded
from lineal.tables.base import Block, Kind
lazy from lineal.design.contrasts import Piece, pieces_of
lazy from lineal.design.evaluation import (
    Complaint,
    Evaluator,
    as_days,
    numbered_column,
    text_comparison,
)
lazy from lineal.design.products import columns_of
lazy from lineal.passes.memory import require_memory
lazy from lineal.tables.calendar import Calendar
lazy from lineal.tables.lagged import Lag


@dataclass(frozen=True, eq=False)
class FormulaDesign:
    formula: str
    responses: tuple[Node, ...]
    terms: tuple[Term, ...]
    intercept: bool
    kinds: Mapping[str, Kind]  # of every column that is used
    state: Mapping[str, State] = field(default_factory=dict)  # by the key of a call
    fill: Mapping[str, float | str] = field(default_factory=dict)  # in place of missing values
    absorbed: tuple[tuple[str, ...], ...] = ()  # the columns of each factor after the |
    declared: Mapping[str, Sequence[str]] = field(default_factory=dict)  # orders of levels
    units: Mapping[str, str] = field(default_factory=dict)  # or time zones, where there are any
    absorbed_numbers: tuple[str, ...] = ()  # columns of numbers that are absorbed with no C()
    reference_goes: bool = True  # is the one aliased, of a factor's dependent columns
    parent: FormulaDesign | None = None  # which has all the responses, if these are a `batch`
    batch: range | None = None
    pooled: tuple[Term, ...] = ()  # the terms whose penalties are drawn together
    candidates: FormulaDesign | None = None  # the design that its terms were chosen from
    offsets: tuple[Node, ...] = ()  # variables whose coefficient is 1
    calendar: Calendar | None = None  # of any lags
    endogenous: int = 0  # how many of the terms, from the end
    instruments: tuple[Term, ...] = ()  # which a fit reads, and a prediction does not
    structural: FormulaDesign | None = None  # the design that this is `with_instruments` of

    @property
    def whole(self) -> FormulaDesign:
        return self.parent or self

    @property
    def several(self) -> bool:
        """Whether users get a collection, with a model for each response."""
        return len(self.whole.responses) > 1

    def of_responses(self, batch: range) -> FormulaDesign:
        """With some of the responses. A row must still be complete in all of them."""
        responses = self.responses[batch.start : batch.stop]
        return replace(self, responses=responses, parent=self, batch=batch)

    @cached_property
    def with_instruments(self) -> FormulaDesign:
        """With those as its last terms, so that one pass takes the moments of both stages."""
        if not self.instruments:
            return self
        terms = self.terms + self.instruments
        return replace(self, terms=terms, endogenous=0, instruments=(), structural=self)

    @cached_property
    def instrument_columns(self) -> tuple[list[str], list[str]]:
        return self._columns(chain(*self.instruments))

    def logarithm(self, response: int) -> Logarithm | None:
        """The one that stands around a response."""
        node = self.responses[response]
        function = FUNCTIONS[node.value] if node.kind == "call" else None
        return function if isinstance(function, Logarithm) else None

    def scale_name(self, response: int, formula_scale: bool = False) -> str:
        """What predictions, and their errors, are in the units of."""
        return self.scale(response, formula_scale).label

    def scale(self, response: int, formula_scale: bool) -> Node:
        logged = formula_scale and self.logarithm(response)
        return self.responses[response] if logged else self.measured(response)

    def measured(self, response: int) -> Node:
        """What is predicted: the response without any logarithm and clip() around it."""
        node = self._unlogged(response)
        return node.operands[0] if self.is_clipped(response) else node

    def is_clipped(self, response: int) -> bool:
        node = self._unlogged(response)
        return node.kind == "call" and node.value == "clip"

    def _unlogged(self, response: int) -> Node:
        node = self.responses[response]
        return node.operands[0] if self.logarithm(response) else node

    def is_factor(self, node: Node) -> bool:
        if node.kind == "column":
            return self.kinds[node.value] == "text"
        return node.kind == "call" and FUNCTIONS[node.value].makes_factor

    @cached_property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(chain(*self.margins, self.offsets)))

    @cached_property
    def smooths(self) -> list[int]:
        """The indexes of the terms with s()."""
        return [k for k, term in enumerate(self.terms) if any(map(is_smooth, term))]

    @cached_property
    def margins(self) -> list[Term]:
        """Each term's variables, with each s() opened."""
        margins = list(self.terms)
        pooled = set(self.pooled)
        for k in self.smooths:
            margins[k] = margins_of(self.terms[k], self.is_factor, self.terms[k] in pooled)
        return margins

    @cached_property
    def width(self) -> int:
        """The number of numeric columns."""
        numeric = (piece.numeric for piece in self.pieces if piece.dense)
        return sum(prod(len(suffixes(node)) for node in variables) for variables in numeric)

    @cached_property
    def least_width(self) -> int:
        """The number of columns if each factor had one, which the formula alone tells."""
        return sum(prod(len(suffixes(node)) for node in piece.numeric) for piece in self.pieces)

    @cached_property
    def factors(self) -> list[Node]:
        return [node for node in self.variables if self.is_factor(node)]

    @cached_property
    def pieces(self) -> list[Piece]:
        return pieces_of(self.margins, self.intercept, self.is_factor, set(self.smooths))

    @cached_property
    def learners(self) -> list[Node]:
        """The calls that have state, inner ones first."""
        variables = chain(self.responses, self.variables, *self.instruments)
        calls = (n for v in variables for n in v.walk() if n.kind == "call")
        return [n for n in dict.fromkeys(calls) if FUNCTIONS[n.value].state_size(n.settings)]

    @cached_property
    def predictor_columns(self) -> tuple[list[str], list[str]]:
        """The columns that the terms read as numbers, and those that they read as labels."""
        return self._columns(self.variables)

    @cached_property
    def response_columns(self) -> tuple[list[str], list[str]]:
        """Those that a row must be complete in, which in a batch are all the responses'."""
        return self.parent.response_columns if self.parent else self.own_response_columns

    @cached_property
    def own_response_columns(self) -> tuple[list[str], list[str]]:
        for node in self.responses:
            if self._is_number(node):
                continue
            if node.kind == "column":
                raise LinealError(
                    tr(
                        "The response must be one column of numbers, but {name} holds text. For "
                        "the number in each cell, write number({source}).",
                        name=node.label,
                        source=node.source,
                    )
                )
            raise LinealError(
                tr(
                    "The response must be one column of numbers, but {name} is not.",
                    name=node.label,
                )
            )
        return self._columns(self.responses)

    def _is_number(self, node: Node) -> bool:
        return not (self.is_factor(node) or is_smooth(node) or len(suffixes(node)) > 1)

    def _columns(self, variables: Iterable[Node]) -> tuple[list[str], list[str]]:
        uses = dict.fromkeys(use for node in variables for use in self._uses(node, node))
        return [name for name, text in uses if not text], [name for name, text in uses if text]

    def _uses(self, node: Node, variable: Node) -> Iterator[tuple[str, bool]]:
        """Each column under `node` and whether it is read as labels; refuses ill-typed uses."""
        if node is not variable and not self._is_number(node):
            if node.kind == "column":
                raise LinealError(
                    tr(
                        "{term} needs numbers, but {name} holds text.",
                        term=variable.label,
                        name=node.label,
                    )
                )
            raise LinealError(
                tr(
                    "{term} needs numbers, but {name} is not one column of numbers.",
                    term=variable.label,
                    name=node.label,
                )
            )
        constant = node.kind == "call" and not node.columns
        if constant and (node is variable or not isinstance(FUNCTIONS[node.value], Elementwise)):
            raise LinealError(tr("{name} uses no column.", name=node.label))
        if node.kind == "column":
            yield node.value, self.is_factor(node)
        elif node.kind == "text":
            as_days(node.value)
        elif compared := text_comparison(node):
            yield compared[0].value, True
        elif (name := numbered_column(node)) is not None:
            yield name, True
        elif node.kind == "call" and node.value == "C" and node.operands[0].kind == "column":
            yield node.operands[0].value, True
        else:
            for operand in node.operands:
                yield from self._uses(operand, variable)

    @cached_property
    def lags(self) -> dict[str, Lag]:
        return lags_in([*self.whole.responses, *self.variables, *chain(*self.instruments)])

    @cached_property
    def numbered(self) -> list[str]:
        """The columns within number()."""
        nodes = (node for variable in self.variables for node in variable.walk())
        return [name for node in nodes if (name := numbered_column(node)) is not None]

    @cached_property
    def response_names(self) -> list[str]:
        return [node.label for node in self.responses]

    @cached_property
    def term_names(self) -> list[str]:
        return [":".join(node.label for node in term) for term in self.terms]

    @cached_property
    def plain(self) -> bool:
        """Whether a missing number is sure to show in the moments, so need not be looked for."""
        bare = all(node.kind == "column" for node in (*self.responses, *self.variables))
        return bare and not self.fill and not self.parent

    @cached_property
    def derived(self) -> Array | None:
        """Which of [1, numeric columns, responses] are computed, and so rounded."""
        flags = [False]
        for variables in (*(p.numeric for p in self.pieces if p.dense), *zip(self.responses)):
            computed = len(variables) > 1 or variables[0].kind != "column"
            flags += [computed] * prod(len(suffixes(node)) for node in variables)
        if self.offsets:
            flags[-len(self.responses) :] = [True] * len(self.responses)
        in_slots = (p.numeric for p in self.pieces if p.factors and p.numeric and not p.shrunk)
        hidden = any(len(numeric) > 1 or numeric[0].kind != "column" for numeric in in_slots)
        return np.array(flags) if any(flags) or hidden else None

    @cached_property
    def inner_columns(self) -> list[str]:
        """Numeric columns that are not design columns themselves, so have no range there."""
        own = {
            p.variables[0].value
            for p in self.pieces
            if len(p.variables) == 1 and p.variables[0].kind == "column"
        }
        return [name for name in self.predictor_columns[0] if name not in own]

    def rows(
        self,
        block: Block,
        weights: Array | None,
        tally: Tally,
        extended: bool = False,
        responses: bool = True,
        complain: Complaint | None = None,
    ) -> Rows:
        computed = self.least_width - len(self.pieces)  # beyond one for each term
        if computed > 0:
            job = tr("A formula with so many columns")
            require_memory(8.0 * block.size * computed, job, tr("Use fewer."))
        evaluate = Evaluator(block, self.state, extended, complain)
        dense, slots = columns_of(evaluate, self.pieces)
        y = [evaluate.columns(node)[0] for node in self.responses] if responses else []
        if not self.offsets:
            return Rows(dense, slots, y, weights, block, tally)
        offset = reduce(add, map(evaluate.value, self.offsets))
        y = [evaluate.number(each) - offset for each in y]
        return Rows(dense, slots, y, weights, block, tally, rounded(offset))


@dataclass(eq=False)
class MatrixDesign:
    """The columns of a matrix X as they are, with responses y. It answers what a `FormulaDesign`
    does."""

    width: int
    responses: int | None  # None for a vector y
    intercept: bool
    fill: Mapping[str, Array] = field(default_factory=dict)
    names: list[str] | None = None  # of the columns, if they have any
    batch: range | None = None

    derived: ClassVar[None] = None
    candidates: ClassVar[None] = None
    smooths: ClassVar[Sequence[int]] = ()
    offsets: ClassVar[Sequence[Node]] = ()
    instruments: ClassVar[Sequence[Term]] = ()
    instrument_columns: ClassVar[tuple[list[str], list[str]]] = ([], [])
    pooled: ClassVar[Sequence[Term]] = ()
    absorbed: ClassVar[tuple[tuple[str, ...], ...]] = ()
    absorbed_numbers: ClassVar[tuple[str, ...]] = ()
    declared: ClassVar[Mapping[str, Sequence[str]]] = {}
    lags: ClassVar[Mapping[str, Lag]] = {}
    units: ClassVar[Mapping[str, str]] = {}
    state: ClassVar[Mapping[str, State]] = {}
    factors: ClassVar[Sequence[Node]] = ()
    learners: ClassVar[Sequence[Node]] = ()
    numbered: ClassVar[Sequence[str]] = ()
    inner_columns: ClassVar[Sequence[str]] = ()
    predictor_columns: ClassVar[tuple[list[str], list[str]]] = (["X"], [])
    response_columns: ClassVar[tuple[list[str], list[str]]] = (["y"], [])
    own_response_columns = response_columns

    @property
    def least_width(self) -> int:
        return self.width

    @property
    def with_instruments(self) -> MatrixDesign:
        return self

    @property
    def plain(self) -> bool:
        return not self.fill and not self.batch

    @property
    def whole(self) -> MatrixDesign:
        return replace(self, batch=None) if self.batch else self

    @property
    def several(self) -> bool:
        return self.responses is not None

    def of_responses(self, batch: range) -> MatrixDesign:
        return replace(self, batch=batch)

    def logarithm(self, response: int) -> None:
        return None

    def scale_name(self, response: int, formula_scale: bool = False) -> str:
        return self.response_names[response]

    @property
    def term_names(self) -> list[str]:
        return self.names or [f"x{j + 1}" for j in range(self.width)]

    @property
    def response_names(self) -> list[str]:
        if self.responses is None:
            return ["y"]
        return [f"y{j + 1}" for j in self.batch or range(self.responses)]

    @property
    def formula(self) -> str:
        def summed(names: list[str]) -> str:
            return " + ".join(names if len(names) < 5 else [names[0], "…", names[-1]]) or "1"

        origin = "" if self.intercept else "0 + "
        return f"{summed(self.whole.response_names)} ~ {origin}{summed(self.term_names)}"

    def rows(
        self,
        block: Block,
        weights: Array | None,
        tally: Tally,
        extended: bool = False,
        responses: bool = True,
        complain: Complaint | None = None,
    ) -> Rows:
        y: list[Real] = [block.numbers["y"]] if responses else []
        if responses and self.batch:
            y = [y[0][:, self.batch.start : self.batch.stop]]
        return Rows([block.numbers["X"]], (), y, weights, block, tally)


Design = FormulaDesign | MatrixDesign
