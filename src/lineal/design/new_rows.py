"""Rows that a fitted design has not seen, with the reasons to doubt any of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from lineal.design.coding import Coding
from lineal.design.design import FormulaDesign
from lineal.design.evaluation import Evaluator
from lineal.design.rows import Rows, Tally
from lineal.design.screening import absences, filled
from lineal.design.syntax import Node, own_column
from lineal.numerics.double_double import Array, Real
from lineal.numerics.groups import compact
from lineal.tables.base import Block, Labels
from lineal.tables.levels import Levels

OK = "ok"
ANY = ""  # counts the rows that have any cause
_UNSEEN = "\0"  # the name of every level that the training rows lacked


class Status:
    """A row with no prediction has the first cause that was found; any other has all of its own."""

    def __init__(self, size: int) -> None:
        self.null = np.zeros(size, dtype=bool)
        self.imputed: dict[str, Array] = {}  # a mask for each column or matrix with missing values
        self._faults: dict[str, Array] = {}
        self._doubts: dict[str, Array] = {}

    def flag(self, rows: Array, cause: str, null: bool = True) -> None:
        if not rows.any():
            return
        causes = self._faults if null else self._doubts
        causes[cause] = causes.get(cause, False) | (rows & ~self.null)
        if null:
            self.null |= rows

    def take_in(self, parts: Iterable[tuple[Array, Status]]) -> None:
        """The causes of parts of the rows, each with the indexes that its rows have here."""
        flagged: dict[tuple[str, bool], Array] = defaultdict(lambda: np.zeros_like(self.null))
        for index, part in parts:
            for cause, rows in part.causes().items():
                flagged[cause][index[rows]] = True
        for (name, null), rows in flagged.items():
            self.flag(rows, name, null)

    def causes(self) -> dict[tuple[str, bool], Array]:
        faults = {(cause, True): rows for cause, rows in self._faults.items()}
        return faults | {(cause, False): rows & ~self.null for cause, rows in self._doubts.items()}

    def counts(self) -> Counter[tuple[str, bool]]:
        """Of each cause, and whether it leaves the row null."""
        if not self._faults and not self._doubts:
            return Counter()
        causes = self.causes()
        causes[ANY, False] = np.logical_or.reduce(list(causes.values())) & ~self.null
        causes[ANY, True] = self.null
        return +Counter({key: int(np.count_nonzero(rows)) for key, rows in causes.items()})

    @property
    def labels(self) -> Labels:
        codes: Array = np.zeros(len(self.null), np.intp)
        lists: list[list[str]] = [[]]
        for (cause, _), rows in self.causes().items():
            present, codes = compact(2 * codes + rows, 2 * len(lists))
            lists = [lists[code // 2] + [cause] * (code % 2) for code in present.tolist()]
        return Labels.of_text(codes, ["; ".join(causes) or OK for causes in lists])


def new_rows(
    coding: Coding, block: Block, extended: bool, responses: bool = False, trusted: bool = False
) -> tuple[Rows, Status]:
    """Every row of the block is kept; those that the status marks as null hold nonsense.
    If they are `trusted`, numbers are taken to be finite."""
    design = coding.design
    status = Status(block.size)
    averaged = coding.rules.average_unseen
    numbers = block.numbers
    block, gaps = filled(block, design.fill) if design.fill else (block, {})
    for name, gap in gaps.items():
        status.flag(gap, f"imputed {name}", null=False)
        is_matrix = name in numbers and numbers[name].ndim == 2
        status.imputed[name] = numbers[name] != numbers[name] if is_matrix else gap
    checked = replace(block, numbers={}) if trusted else block
    for name, gap in absences(checked, infinite_is_absent=True, tolerated=design.fill).items():
        values = block.numbers.get(name)
        if values is not None and values.ndim == 1:
            status.flag(np.isinf(values), f"infinite {name}")
        # An absorbed factor that also named the clusters was not filled in training.
        if averaged and values is None and name in chain(*design.absorbed):
            status.flag(gap, f"imputed {name}", null=False)
        else:
            status.flag(gap, f"missing {name}")

    def complain(node: Node, failed: Array, _: Real) -> None:
        status.flag(failed, f"undefined {node.label}")

    if isinstance(design, FormulaDesign) and design.factors:
        evaluate = Evaluator(block, design.state, extended, complain)
        labels = dict(block.labels)
        unshrunk = {node for piece in design.pieces if not piece.shrunk for node in piece.factors}
        for node in design.factors:
            names = coding.levels[node.key]
            codes = Levels.named(names).find(evaluate.labels(node))
            own = own_column(node)
            unseen = codes < 0
            if own in gaps and averaged:  # a gap where training had none is no new level
                unseen &= ~gaps[own]
            null = node in unshrunk and not averaged
            status.flag(unseen, f"unseen level of {node.label}", null=null)  # untranslated
            if own:
                known = np.array([*names, _UNSEEN], dtype=object)
                labels[own] = Labels(np.where(codes < 0, len(names), codes), known)
        block = replace(block, labels=labels)
    return design.rows(block, None, Tally(), extended, responses, complain), status
