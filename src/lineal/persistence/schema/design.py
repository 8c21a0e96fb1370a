"""The keys of a design, its coding, and the count of its rows."""

from collections import Counter
from typing import Any

import numpy as np

from lineal.design.coding import Coding
from lineal.design.design import Design, FormulaDesign, MatrixDesign
from lineal.design.parser import parse_variable
from lineal.design.rows import Tally
from lineal.design.rules import Rules
from lineal.design.transforms import FUNCTIONS
from lineal.language import mark
from lineal.persistence.fields import (
    COUNT,
    FINITE,
    FLAG,
    NUMBER,
    SIZE,
    TEXT,
    Field,
    File,
    array,
    converted,
    either,
    list_of,
    map_of,
    optional,
    record,
    require,
    shared,
    such_that,
)
from lineal.tables.calendar import Calendar
from lineal.tables.levels import Levels

# Axes that the coding sets: the columns [1 X], [1 X y], [X y], and those that the moments have
# before factors are coded. Names in lower case take the length that they first have.
X = "COLUMNS"
XY = "ALL"
SHARES = "SHARES"
NUMERIC = "NUMERIC"

NAMES = list_of(TEXT)


def _is_whole(design: FormulaDesign) -> bool:
    used = {name for names in design.predictor_columns + design.response_columns for name in names}
    learned = all(
        FUNCTIONS[n.value].accepts(design.state[n.key], n.settings) for n in design.learners
    )
    instrumented = bool(design.instruments) == bool(design.endogenous)
    return learned and instrumented and all(design.terms) and design.kinds.keys() >= used


_NODES = list_of(converted(TEXT, lambda node: node.source, parse_variable), tuple)
_CALENDAR = record(
    Calendar,
    kind=such_that(TEXT, lambda kind: kind in ("even", "months", "parts", "listed", "rows")),
    origin=FINITE,
    step=such_that(SIZE, bool),
    digits=such_that(COUNT, lambda digits: digits <= 8),
    decimals=such_that(COUNT, lambda decimals: decimals <= 2),
    stride=such_that(COUNT, bool),
)
_FORMULA_KEYS: dict[str, Any] = dict(  # noqa: C408
    formula=TEXT,
    responses=_NODES,
    terms=list_of(_NODES, tuple),
    intercept=FLAG,
    kinds=map_of(such_that(TEXT, lambda kind: kind in ("number", "date", "text"))),
    state=map_of(list_of(FINITE)),
    fill=map_of(Field(lambda x, _: x, lambda x, f: x if type(x) is str else FINITE.read(x, f))),
    absorbed=list_of(list_of(TEXT, tuple), tuple),
    declared=map_of(NAMES),
    reference_goes=FLAG,
    units=map_of(TEXT),
    pooled=list_of(_NODES, tuple),
    offsets=_NODES,
    endogenous=COUNT,
    instruments=list_of(_NODES, tuple),
    calendar=optional(_CALENDAR),
)
_FORMULA = record(
    FormulaDesign, **_FORMULA_KEYS, candidates=optional(record(FormulaDesign, **_FORMULA_KEYS))
)
_MATRIX = record(
    MatrixDesign, width=COUNT, responses=optional(COUNT), intercept=FLAG, fill=map_of(array(""))
)
DESIGN = either(
    "formula",
    such_that(_FORMULA, _is_whole, mark("terms")),
    such_that(_MATRIX, lambda design: all(len(x) == design.width for x in design.fill.values())),
    lambda design: isinstance(design, FormulaDesign),
)
CODING = record(
    dict,
    levels=map_of(
        such_that(NAMES, lambda names: 0 < len(set(names)) == len(names), mark("levels"))
    ),
    level_weights=map_of(list_of(such_that(SIZE, bool))),
    rules=record(
        Rules, average_unseen=FLAG, predict_inestimable=FLAG, mean_weight=FLAG, row_df=FLAG
    ),
)


def read_coding(data: Any, file: File, design: Design) -> Coding:
    coding = Coding(design, **CODING.read(data, file))
    weights = coding.level_weights
    require(all(len(weights[key]) == len(coding.levels[key]) for key in weights), mark("levels"))
    return coding


def _read_own_coding(data: Any, file: File) -> Coding:
    design = file.context["coding"].design
    if data["responses"] is not None:
        batch = range(*list_of(COUNT).read(data["responses"], file))
        require(
            design.several and batch and batch.stop <= len(design.response_names), mark("responses")
        )
        design = design.of_responses(batch)
    return read_coding(data, file, design)


def _write_own_coding(coding: Coding, file: File) -> Any:
    batch = coding.design.batch
    return {"responses": batch and [batch.start, batch.stop], **CODING.write(coding, file)}


OWN_CODING = optional(shared(Field(_write_own_coding, _read_own_coding)))
_NUMBERS = array("levels", kinds="fi")
_WORDS = Field(
    lambda values, _: {"names": Levels(values).names},
    lambda data, file: np.array(NAMES.read(data["names"], file), dtype=object),
)
_VALUES = either("names", _WORDS, _NUMBERS, lambda x: x.dtype not in (np.int64, np.float64))
LEVELS = record(Levels, values=_VALUES)
_COUNTS = optional(map_of(COUNT, Counter))
TALLY = record(
    Tally,
    read=COUNT,
    dropped=COUNT,
    weightless=COUNT,
    missing=_COUNTS,
    imputed=_COUNTS,
    ranges=optional(map_of(such_that(list_of(NUMBER, tuple), lambda ends: len(ends) == 2))),
)
