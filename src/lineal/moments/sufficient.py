"""The pass that takes a source to its moments, with factors coded afterwards."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from lineal import limits
from lineal.design.coding import Coding, too_many_columns
from lineal.design.rows import Rows, Tally, stack, width
from lineal.design.source import Source
from lineal.design.transformation import IDENTITY, Transformation
from lineal.errors import LinealError, NoRows, listing
from lineal.kernels.shifts import (
    DRIFT_GROWTH,
    RANDOM_GROWTH,
    SAMPLE_ROWS,
    SMALL_ROWS,
    choose_shifts,
    run_growth,
)
from lineal.language import sentences, tr, tr_count
from lineal.moments.blocks import block_moments
from lineal.moments.moments import Moments, Scaling
from lineal.numerics.double_double import Array, power_of_two_above, rounded, zeros_like
from lineal.passes.threads import add_each, merge_pairwise
from lineal.tables.base import Block, map_blocks
lazy from lineal.passes.memory import require_memory

_FEW_COLUMNS = 1_000  # whose moments fit in any memory
Partition = tuple[Callable[[Block], Array], int]  # each row's part, from 0, and how many there are


@dataclass(slots=True)
class SufficientStatistics:
    """The moments of a source's rows, and what it takes to repeat the pass."""

    source: Source
    coding: Coding
    moments: Moments  # of the transformed rows
    tally: Tally
    scaling: Scaling  # of the numeric columns alone
    partition: Partition | None = None
    parts: list[Moments] | None = None  # by the partition
    transformation: Transformation = IDENTITY
    refined: Callable[[], SufficientStatistics] | None = (
        None  # with that transformation in extended precision
    )

    @property
    def transformed(self) -> Source:
        if not self.transformation:
            return self.source
        return self.source.adjusted(partial(self.transformation.apply, self.coding))

    def summariser(self) -> Callable[[Rows], Moments]:
        """For a pass that sums other things beside moments, which `code` then finishes."""
        return partial(block_moments, scaling=self.scaling)

    def code(self, moments: Moments) -> Moments:
        return moments if moments.cells is None else coded(moments, self.coding)

    def extended(self) -> SufficientStatistics:
        """The same pass again in extended precision, centred and scaled by what this one found."""
        if self.refined:
            return self.refined().extended()
        moments = self.moments
        coding = self.transformation.coding(self.coding)
        columns = numeric_columns(coding, moments.responses)
        low = moments.low[columns]
        high = moments.high[columns]
        shift = self.scaling.shift
        if self.source.design.intercept:
            means = moments.means[columns]
            shift = np.where((low < means) & (means < high), means, shift)
            shift[0] = 0.0
        unit = 1 / power_of_two_above(np.maximum(high - shift, shift - low))
        unit[0] = 1.0
        scaling = Scaling(shift, unit, 1.0, self.scaling.derived)
        again = sufficient_statistics(self.transformed, self.partition, scaling, coding)
        exact = replace(again.moments, removed=moments.removed)
        return replace(self, moments=exact, scaling=scaling, parts=again.parts)


def sufficient_statistics(
    source: Source,
    partition: Partition | None = None,
    scaling: Scaling | None = None,
    coding: Coding | None = None,
) -> SufficientStatistics:
    """Rows in memory are first taken to be complete; the moments show if they were not."""
    design = source.design
    _check_width(design.least_width)
    hopeful = scaling is None and source.table.in_memory and design.plain and not source.adjust
    source = source.changed(trusted=True) if hopeful else source
    total, parts, tally = _pass(source, partition, scaling)
    if hopeful and not total.finite:
        source = source.changed(trusted=False)
        total, parts, tally = _pass(source, partition, scaling)
    scaling = total.scaling
    if total.cells is not None:
        coding = coding or Coding.discovered(design, total.cells.totals, not source.partial)
        _check_width(coding.size - 1)
        total = coded(total, coding)
        parts = parts and [coded(part, coding) for part in parts]
    elif coding is not None and coding.order is not None:
        total = replace(total, order=coding.order)
    return SufficientStatistics(
        source=source,
        coding=coding or Coding(design, {}),
        moments=total,
        tally=tally,
        scaling=scaling,
        partition=partition,
        parts=parts,
    )


def _check_width(columns: int) -> None:
    """Before the columns are computed, or their moments spread into a matrix."""
    if columns > limits.DESIGN_COLUMNS:
        raise too_many_columns(tr_count("{n:,} column", "{n:,} columns", columns))
    if columns > _FEW_COLUMNS:
        job = tr("A fit of {columns:,} columns", columns=columns)
        require_memory(3 * 8.0 * columns**2, job, tr("Use fewer."), tr("their cross-products"))


def _pass(
    source: Source, partition: Partition | None, scaling: Scaling | None
) -> tuple[Moments, list[Moments] | None, Tally]:
    extended = scaling is not None and scaling.unit is not None
    resident = source.trusted and scaling is None and not source.adjust
    request = source.request(resident, positioned=partition is not None)
    blocks = source.table.blocks(request)
    skipped: Tally | None = None
    for block in blocks:
        first = source.rows(block, extended)
        if first.size:
            break
        skipped = first.tally if skipped is None else skipped + first.tally
    else:
        raise no_rows(skipped or Tally())
    whole = source.table.in_memory and block.done == 1.0 and partition is None and skipped is None
    scaling = scaling or choose_scaling(first, source)
    if whole:
        return block_moments(first, scaling), None, first.tally

    def summarise(rows: Rows) -> tuple[list[Moments], Tally]:
        if partition is None:
            return [block_moments(rows, scaling)], rows.tally
        part = partition[0](rows.block)
        chosen = (rows.take(np.flatnonzero(part == k)) for k in range(partition[1]))
        return [block_moments(some, scaling) for some in chosen], rows.tally

    def resume(each: Block) -> tuple[list[Moments], Tally]:
        return summarise(first if each is block else source.rows(each, extended))

    if source.table.distributed:
        del blocks  # which stops this machine from reading ahead
        parts, tally = source.table.reduce(
            request, lambda each: summarise(source.rows(each, extended)), _merge
        )
    else:
        summaries = map_blocks(resume, chain([block], blocks), source.threads)
        parts, tally = merge_pairwise(summaries, _merge)
        tally = tally + skipped if skipped else tally
    # The random errors of separate runs average out.
    runs = max(sum(part.n for part in parts) / 2**15, 1)
    growth = np.where(np.equal(scaling.growth, RANDOM_GROWTH), 2 + 6 / runs**0.5, scaling.growth)
    summed = scaling if extended else replace(scaling, growth=growth)
    parts = [replace(part, scaling=summed) for part in parts]
    return merge_pairwise(parts, Moments.__add__), parts if partition else None, tally


def _merge(
    a: tuple[list[Moments], Tally], b: tuple[list[Moments], Tally]
) -> tuple[list[Moments], Tally]:
    return add_each(a[0], b[0]), a[1] + b[1]


def choose_scaling(rows: Rows, source: Source) -> Scaling:
    size = rows.size
    design = source.design
    parts = rows.dense + rows.responses
    count = width(parts) + 1
    step = size // SAMPLE_ROWS or 1
    _check_width(count - 2)  # responses count too
    sparse = parts[0].shape[1] if hasattr(parts[0], "toarray") else 0
    if {np.ndarray} != set(map(type, parts)):
        sample = [rounded(part[::step]) for part in parts]
        parts = [stack(sample, np.empty((count, -(-size // step))))[1:].T]
    weights = None if rows.weights is None else rows.weights[::step].tolist()
    tied = weights is not None and len(set(weights)) < len(weights)
    shift = np.empty(count)
    growth = np.empty(count)
    drifting = choose_shifts(parts, tied, shift, growth)
    shift[: sparse + 1 if design.intercept else count] = 0.0
    derived = design.derived
    if derived is not None and len(derived) != count:  # a transformation made columns of its own
        derived = np.arange(count) > 0
    if size <= SMALL_ROWS and rows.block.done == 1.0:
        return Scaling(shift, None, run_growth(size), derived)
    if sparse:  # its products are summed in one long run
        return Scaling(shift, None, DRIFT_GROWTH + size / 4, derived)
    return Scaling(shift, None, growth if drifting else RANDOM_GROWTH, derived)


def no_rows(tally: Tally) -> LinealError:
    causes = [
        tr("{name} is missing in {count:,}", name=name, count=count)
        for name, count in (tally.missing or {}).items()
    ]
    causes += (
        [tr("the weight is zero in {count:,}", count=tally.weightless)] if tally.weightless else []
    )
    if not causes:
        return NoRows(tr("There are no rows of data to fit."))
    problem = tr(
        "None of the {n:,} rows can be used: {causes}.", n=tally.read, causes=listing(causes)
    )
    several = len(tally.missing or ()) > 1
    advice = tr("missing='impute' fills the gaps of predictors.") if several else ""
    return NoRows(sentences(problem, advice))


def numeric_columns(coding: Coding, responses: int) -> Array:
    return np.append(np.arange(coding.size)[coding.dense], coding.size + np.arange(responses))


def coded(moments: Moments, coding: Coding) -> Moments:
    """The moments over the coding's columns. Treatment coding only selects among the levels."""
    count = coding.size + moments.responses
    scaling = moments.scaling
    numeric = numeric_columns(coding, moments.responses)
    gram = zeros_like(moments.gram, (count, count))
    gram[np.ix_(numeric, numeric)] = moments.gram
    if moments.cells is not None:
        positions = np.array([coding.position.get(key, -1) for key in moments.cells.keys])
        moments.cells.spread_into(gram, positions, numeric)

    # Products with levels are not rescaled, as the numeric columns are.
    squares = np.delete(rounded(gram).diagonal(), numeric)
    if not ((squares == 0) | ((squares > 1e-250) & (squares < 1e250))).all():
        raise LinealError(
            tr("A column that is multiplied by a factor is beyond 1e±125. Change its unit.")
        )

    def widened(values: Array | float | None, other: float) -> Array:
        full = np.full(count, other)
        full[numeric] = values
        return full

    growth = np.ravel(scaling.growth)
    scaling = Scaling(
        widened(scaling.shift, 0.0),
        None if scaling.unit is None else widened(scaling.unit, 1.0),
        widened(scaling.growth, growth.max() if coding.design.inner_columns else growth[0]),
        None if scaling.derived is None else widened(scaling.derived, True),
    )
    return replace(
        moments,
        gram=gram,
        low=widened(moments.low, -np.inf),
        high=widened(moments.high, np.inf),
        scaling=scaling,
        cells=None,
        uncoded=moments,
        order=coding.order,
    )


def coded_as_new(moments: Moments, coding: Coding) -> Moments:
    """The moments of test rows over the training rows' columns. An unseen level is a mixture of
    those columns, so its sums are shared among them."""
    plain = coded(moments, coding)
    if moments.cells is None or not (mixtures := coding.mixtures(moments.cells.keys)):
        return plain
    count = len(plain.low)
    positions = np.array([coding.position.get(key, -1) for key in moments.cells.keys])
    positions[list(mixtures)] = count + np.arange(len(mixtures))
    wide = zeros_like(plain.gram, (count + len(mixtures),) * 2)
    wide[:count, :count] = plain.gram
    moments.cells.spread_into(wide, positions, numeric_columns(coding, moments.responses))
    shares = np.pad(list(mixtures.values()), ((0, 0), (0, moments.responses)))
    half = rounded(wide)[:count] + shares.T @ rounded(wide)[count:]
    return replace(plain, gram=half[:, :count] + half[:, count:] @ shares)
