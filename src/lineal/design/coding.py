"""The design's columns once the levels of its factors are known: their order and their names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import product
from math import prod
from typing import Any
lazy from copy import copy

import numpy as np

from lineal import limits
from lineal.design.design import Design, FormulaDesign, MatrixDesign
from lineal.design.rows import Rows, Slot, stack, vectors
from lineal.design.rules import LENIENT, STRICT, Rules
from lineal.design.screening import GAP
from lineal.design.smooths import is_smooth
from lineal.design.source import Source
from lineal.design.syntax import Node, own_column
from lineal.design.transforms import FUNCTIONS, Cut, suffixes
from lineal.errors import LinealError, listing, suggestion
from lineal.kernels.columns import combination, shifted
from lineal.language import tr
from lineal.numerics.double_double import (
    Array,
    DoubleDouble,
    Real,
    extend,
    power_of_two_above,
    rounded,
    zeros_like,
)
lazy from lineal.design.curves import Curve
lazy from lineal.tables.names import level_key, sorted_levels

_CACHE_CELLS = 1 << 15


class Coding:
    """Column 0 is always the column of ones, whether or not the model uses it."""

    def __init__(
        self,
        design: Design,
        levels: Mapping[str, Sequence[str]],
        level_weights: Mapping[str, Sequence[float]] | None = None,
        rules: Rules | None = None,
    ) -> None:
        self.design = design
        self.levels = levels  # the reference level comes first
        self.level_weights = level_weights or {}  # of the training rows; equal where absent
        self.rules = rules or (LENIENT if design.fill else STRICT)
        self.position: dict[Any, int] = {}  # of the columns that slots fill
        self.dense: Any = slice(None)  # the positions of the ones and the numeric columns
        if isinstance(design, MatrixDesign):
            self.size = design.width + 1
        else:
            self._lay_out(design)

    @classmethod
    @lru_cache(64)
    def plain(cls, design: Design) -> Coding:
        """Of a design with no factors."""
        return cls(design, {})

    @classmethod
    def discovered(cls, design: Design, sums: Mapping[Any, float], strict: bool = True) -> Coding:
        """From the keys of the slots that the training rows filled, each with its weighted sum. A
        fold may lack a stated reference level, so there `strict` is off."""
        if isinstance(design, MatrixDesign) or not design.factors:
            return cls(design, {})
        seen: dict[Node, dict[str, float]] = {node: {} for node in design.factors}
        for (index, _, names), total in sums.items():
            piece = design.pieces[index]
            weighs = len(piece.numeric) == len(piece.curves)  # splines add up to 1
            for node, name in zip(piece.factors, names, strict=True):
                seen[node][name] = seen[node].get(name, 0.0) + (total if weighs else 0.0)
        for node, totals in seen.items():
            if len(totals) > limits.FACTOR_LEVELS:
                raise LinealError(
                    tr(
                        "{name} has {n:,} levels, and the limit is {limit:,}. Leave it out, or "
                        "absorb it: y ~ x | {source}.",
                        name=node.label,
                        n=len(totals),
                        limit=limits.FACTOR_LEVELS,
                        source=node.source,
                    )
                )
        levels = {node.key: _ordered(design, node, set(seen[node]), strict) for node in seen}
        weights = {
            node.key: [totals[name] for name in levels[node.key]]
            for node, totals in seen.items()
            if all(totals.values())
        }
        return cls(design, levels, weights)

    @property
    def column_levels(self) -> dict[str, Sequence[str]]:
        """The levels of the factors that are columns, by which a reader spells new rows."""
        factors = self.design.factors
        return {name: self.levels[node.key] for node in factors if (name := own_column(node))}

    def under(self, rules: Rules) -> Coding:
        if rules == self.rules:
            return self
        other = copy(self)
        other.rules = rules
        vars(other).pop("flat", None)
        return other

    def _lay_out(self, design: FormulaDesign) -> None:
        names = ["Intercept"]
        terms = [-1]
        dense = [0]
        for index, piece in enumerate(design.pieces):
            if len(piece.variables) == 1 and piece.numeric and piece.numeric[0].kind == "column":
                dense.append(len(names))
                names.append(piece.numeric[0].label)
                terms.append(piece.term)
                continue
            choices = {
                node: self._choices(node, node in piece.factors, node in piece.full)
                for node in piece.variables
            }
            count = len(names) + prod(map(len, choices.values()))
            if count > limits.DESIGN_COLUMNS + len(design.terms):
                raise too_many_columns(design.term_names[piece.term])
            if piece.shrunk:
                names += self._lay_out_shrunk(index, choices, len(names))
                terms += [piece.term] * (len(names) - len(terms))
                continue
            # Numeric columns keep the order in which they are computed; levels follow R's.
            order = piece.variables[::-1] if piece.factors else piece.variables
            for picks in product(*(choices[node] for node in order)):
                pick = dict(zip(order, picks, strict=True))
                if piece.factors:
                    part = 0
                    for node in piece.numeric:
                        part = part * len(choices[node]) + pick[node][0]
                    cell = tuple(pick[node][0] for node in piece.factors)
                    self.position[index, part, cell] = len(names)
                else:
                    dense.append(len(names))
                names.append(":".join(node.label + pick[node][1] for node in piece.variables))
                terms.append(piece.term)
        self.size = len(names)
        self.names = names
        self.terms = np.array(terms)
        if self.position:
            self.dense = np.array(dense)

    def _lay_out_shrunk(self, index: int, choices: dict[Node, Any], start: int) -> list[str]:
        """The levels change fastest, and of the rest the last variable. Returns the names."""
        assert isinstance(self.design, FormulaDesign)
        piece = self.design.pieces[index]
        name = self.design.term_names[piece.term]
        numeric = product(*([s[1:-1] for _, s in choices[n]] for n in piece.numeric))
        cells = list(product(*(self.levels[node.key] for node in piece.factors)))
        names: list[str] = []
        for part, picks in enumerate(numeric):
            for cell in cells:
                self.position[index, part, cell] = start + len(names)
                names.append(f"{name}[{', '.join(filter(None, picks + cell))}]")
        return names

    def _choices(self, node: Node, factor: bool, full: bool) -> list[tuple[Any, str]]:
        if is_smooth(node):
            curve = Curve.of(self.design.state[node.key])
            return [(j, f"[{j + 1 if j < curve.splines else GAP}]") for j in range(curve.size)]
        if not factor:
            return list(enumerate(suffixes(node)))
        levels = self.levels[node.key]
        return [(name, f"[{name}]" if full else f"[T.{name}]") for name in levels[not full :]]

    @cached_property
    def names(self) -> list[str]:
        return ["Intercept", *self.design.term_names]

    @cached_property
    def terms(self) -> Array:
        """The term that each column belongs to; -1 for the intercept."""
        return np.arange(-1, self.size - 1)

    @cached_property
    def shrunk(self) -> Array:
        """Whether each column belongs to a term with s()."""
        return np.isin(self.terms, self.design.smooths)

    @cached_property
    def order(self) -> Array | None:
        """The columns in the order in which they claim a coefficient, where that is not their own.
        Within a term a reference level comes last, so that it is the one aliased."""
        design = self.design
        if isinstance(design, MatrixDesign) or not design.reference_goes:
            return None
        references = np.zeros(self.size)
        for (piece, _, names), column in self.position.items():
            for node, name in zip(design.pieces[piece].factors, names, strict=True):
                references[column] += name == self.levels[node.key][0]
        return np.lexsort([references, self.terms]) if references.any() else None

    @cached_property
    def flat(self) -> Coding:
        """For rows in which every column is written out, as `columns` gives them."""
        flat = copy(self)
        flat.order = self.order
        flat.position = {}
        flat.dense = slice(None)
        return flat

    def columns(self, rows: Rows) -> list[Array]:
        """All but the ones, as vectors."""
        if rows.slots:
            return list(self.matrix(rows).T[1:])
        return vectors(rows.dense)

    def exact_columns(self, rows: Rows) -> list[DoubleDouble]:
        """`columns` of a formula, in the precision that they were computed in."""
        if not rows.slots:
            return list(map(extend, rows.dense))
        zeros = np.zeros(rows.size)
        low = replace(
            rows,
            dense=[getattr(part, "lo", zeros) for part in rows.dense],
            slots=[replace(slot, values=getattr(slot.values, "lo", zeros)) for slot in rows.slots],
        )
        return list(map(DoubleDouble, self.columns(rows), self.columns(low), strict=True))

    def positions(self, keys: Sequence[Any]) -> Array:
        """The column that each key fills; `size` where it fills none."""
        return np.array([self.position.get(key, self.size) for key in keys], np.intp)

    @cached_property
    def shares(self) -> dict[str, dict[str, float]]:
        """Each level's share of the training rows, by factor."""
        shares = {}
        for key, names in self.levels.items():
            weights = np.array(self.level_weights.get(key) or np.ones(len(names)))
            shares[key] = dict(zip(names, (weights / weights.sum()).tolist(), strict=True))
        return shares

    def mixtures(self, keys: Sequence[Any]) -> dict[int, Array]:
        """For each key with an unseen level, by its index, the row that averages over the levels
        that were seen, and so gives it their mean effect."""
        assert isinstance(self.design, FormulaDesign)
        mixtures: dict[int, Array] = {}
        made: dict[Any, Array] = {}
        for index, key in enumerate(keys):
            if key in self.position:
                continue
            piece, part, names = key
            shares = [self.shares[node.key] for node in self.design.pieces[piece].factors]
            if self.design.pieces[piece].shrunk and not self.design.pieces[piece].curves:
                # Random effects are drawn about the plain mean of the levels.
                shares = [dict.fromkeys(each, 1 / len(each)) for each in shares]
            known = tuple(n if n in s else None for n, s in zip(names, shares, strict=True))
            if None not in known:
                continue
            if (piece, part, known) not in made:
                choices = [s if n is None else {n: 1.0} for n, s in zip(known, shares, strict=True)]
                row = np.zeros(self.size + 1)
                columns = self.positions([(piece, part, cell) for cell in product(*choices)])
                row[columns] = [prod(each) for each in product(*(c.values() for c in choices))]
                made[piece, part, known] = row[:-1]
            mixtures[index] = made[piece, part, known]
        return mixtures

    def times(self, rows: Rows, shift: Array, matrix: Real) -> Real:
        """[1, x − shift] @ matrix for each row x, in the precision of `matrix`."""
        slopes = matrix[self.dense]
        origin = shift[self.dense]
        dense = rows.dense
        result: Real
        if dense and hasattr(dense[0], "toarray") and isinstance(slopes, np.ndarray):
            result = dense[0] @ slopes[1:] + (slopes[0] - origin @ slopes)  # a shift would fill it
        elif isinstance(slopes, DoubleDouble):
            result = _exact_product(rows, origin, slopes)
        else:
            result = _product(list(map(rounded, dense)), rows.size, origin, slopes)
        return self.add_slots(result, rows.slots, matrix) if rows.slots else result

    def of_term(self, rows: Rows, term: int) -> Rows:
        """Without the slots of the other terms."""
        if not isinstance(self.design, FormulaDesign):
            return rows
        pieces = self.design.pieces
        slots = [s for s in rows.slots if s.keys and pieces[s.keys[0][0]].term == term]
        return replace(rows, slots=slots)

    def drop_terms(self, rows: Rows, terms: Sequence[int]) -> Rows:
        """The `rows` with zeros in the factor columns of the terms at these indices."""
        assert isinstance(self.design, FormulaDesign)
        pieces = self.design.pieces
        slots = [s for s in rows.slots if s.keys and pieces[s.keys[0][0]].term not in terms]
        return replace(rows, slots=slots)

    def add_slots(self, total: Real, slots: Sequence[Slot], matrix: Real) -> Real:
        """`total` plus the factors' part of each row's product with `matrix`."""
        padded = zeros_like(matrix, (self.size + 1, *matrix.shape[1:]))
        padded[:-1] = matrix
        for slot in slots:
            by_key = padded[self.positions(slot.keys)]
            for index, mixture in self.mixtures(slot.keys).items():
                by_key[index] = matrix.T.dot(mixture)
            picked = by_key[slot.codes]
            if slot.values is not None:
                values = slot.values if isinstance(matrix, DoubleDouble) else rounded(slot.values)
                picked = picked * (values[:, None] if matrix.ndim == 2 else values)
            total += picked
        return total

    def matrix(self, rows: Rows) -> Array:
        """The rows written out in full, ones first."""
        columns = np.zeros((self.size + 1, rows.size))
        numeric = columns[: self.size][self.dense]
        columns[: self.size][self.dense] = stack(list(map(rounded, rows.dense)), numeric)
        for slot in rows.slots:
            values = np.ones(rows.size) if slot.values is None else rounded(slot.values)
            columns[self.positions(slot.keys)[slot.codes], np.arange(rows.size)] = values
            for index, mixture in self.mixtures(slot.keys).items():
                unseen = np.flatnonzero(slot.codes == index)
                columns[:-1, unseen] += np.outer(mixture, values[unseen])
        return columns[:-1].T


def _product(parts: list[Array], size: int, origin: Array, matrix: Array) -> Array:
    origin = np.ascontiguousarray(origin)
    result = np.empty((size, *matrix.shape[1:]))
    if not parts:
        result[:] = matrix[0]
    elif matrix.ndim == 1:
        combination(parts, origin, np.ascontiguousarray(matrix), 0.0, result)
    else:
        step = max(_CACHE_CELLS // len(matrix), 256)
        for start in range(0, size, step):
            columns = np.empty((len(matrix), min(step, size - start)))
            shifted(parts, start, origin, columns)
            np.dot(columns.T, matrix, out=result[start : start + step])
    return result


def _exact_product(rows: Rows, origin: Array, matrix: DoubleDouble) -> Real:
    result = zeros_like(matrix, (rows.size, *matrix.shape[1:]))
    if matrix.ndim == 1 and all(part.ndim == 1 for part in rows.dense):
        result += matrix[0]
        for j, values in enumerate(rows.dense, 1):
            result += (extend(values) - origin[j]) * matrix[j]
        return result
    unit: Any = 1.0
    if matrix.ndim == 2:  # balanced, so that no column's unit costs digits
        unit = power_of_two_above(np.abs(matrix.hi).max(1, initial=0))[:, None]
        matrix = matrix.scaled(1 / unit)
    step = max(_CACHE_CELLS // len(matrix), 256)
    for start in range(0, rows.size, step):
        parts = [part[start : start + step] for part in rows.dense]
        shape = (len(matrix), min(step, rows.size - start))
        exact = (stack(parts, extend(np.zeros(shape))) - origin[:, None]).scaled(unit)
        result[start : start + step] = exact.T.dot(matrix)
    return result


def discover(source: Source) -> Coding:
    """By a pass of its own, if there are factors."""
    if not source.design.factors:
        return Coding(source.design, {})

    def weigh(rows: Rows) -> Counter[Any]:
        weights: Counter[Any] = Counter()
        for slot in rows.slots if rows.size else ():
            totals = np.bincount(slot.codes, rows.weights, len(slot.keys))
            weights.update(dict(zip(slot.keys, totals.tolist(), strict=True)))
        return weights

    return Coding.discovered(source.design, source.reduce(weigh), strict=not source.partial)


def _ordered(design: FormulaDesign, node: Node, seen: set[str], strict: bool) -> list[str]:
    function = FUNCTIONS[node.value] if node.kind == "call" else None
    if isinstance(function, Cut):
        bins = function.levels(node.settings, design.state.get(node.key, []))
        return [name for name in bins if name in seen]
    levels = sorted_levels(seen - {GAP}, design.declared.get(own_column(node) or "", ()))
    levels += [GAP] if GAP in seen else []
    wanted = node.settings.get("ref")
    if wanted is None:
        return levels
    alike = [name for name in levels if level_key(name) == level_key(wanted)]
    matches = [wanted] if wanted in seen else alike
    if not matches and not strict:
        return levels
    if not matches:
        raise LinealError(
            tr(
                "{name}: no row in use has the level {wanted!r}.{hint} The levels are {levels}.",
                name=node.label,
                wanted=wanted,
                hint=suggestion(wanted, levels),
                levels=listing(levels),
            )
        )
    return [matches[0], *(name for name in levels if name != matches[0])]


def too_many_columns(cause: str) -> LinealError:
    return LinealError(
        tr(
            "With {cause} the design passes the limit of {limit:,} columns. Leave it out, absorb a "
            "factor as in y ~ x | g, or give least squares a ridge or lasso.",
            cause=cause,
            limit=limits.DESIGN_COLUMNS,
        )
    )
