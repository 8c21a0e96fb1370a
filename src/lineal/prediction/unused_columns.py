"""Columns whose coefficients a penalty has set to zero. No value of theirs changes a prediction,
so a missing value or an unseen level there must not prevent one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.screening import filled
from lineal.numerics.double_double import Array
from lineal.results.result import FitResult
from lineal.tables.base import Block, Labels
lazy from lineal.inference.reference_grid import own_term, range_of


@dataclass(frozen=True, slots=True)
class UnusedColumns:
    numbers: dict[str, float | Array]  # a valid value of each; for a matrix, NaN in used columns
    levels: dict[str, str]  # a known level of each

    @classmethod
    def from_fits(cls, fits: Sequence[FitResult]) -> UnusedColumns | None:
        """Those that none of the `fits` uses, or None if there are none."""
        fit = fits[0]
        if fit.penalty is None:
            return None
        coding = fit.coding
        design = coding.design
        is_used = np.any([each.solution.coef != 0 for each in fits], axis=0)
        if is_used[1:].all():
            return None
        if not isinstance(design, FormulaDesign):
            return cls({"X": np.where(is_used, np.nan, fit.ranges[0][: coding.size])[1:]}, {})
        terms = [design.terms[k] for k in np.unique(coding.terms[1:][is_used[1:]])]
        used = {name for term in (*terms, design.offsets) for node in term for name in node.columns}
        used.update(*design.absorbed)
        numbers: dict[str, Any] = {}
        for name in set(design.predictor_columns[0]) - used:
            term = own_term(design, name)
            ends = (fit.tally.ranges or {}).get(name) if term is None else range_of(fit, term)
            numbers |= {name: ends[0]} if ends else {}
        return cls(numbers, {k: v[0] for k, v in coding.column_levels.items() if k not in used})

    def fill_block(self, block: Block) -> Block:
        codes = np.zeros(block.size)
        labels = {name: Labels.of_text(codes, [level]) for name, level in self.levels.items()}
        return filled(replace(block, labels=block.labels | labels), self.numbers)[0]
