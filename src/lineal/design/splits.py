"""Which rows are held out, and which fold each is in: a function of the seed and the rows alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal
lazy from fractions import Fraction

import numpy as np

from lineal.design.source import Selector, Source
from lineal.errors import TooFewRows
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.numerics.hashing import FOLDS, HOLD_OUT, uniform
from lineal.options import Options
from lineal.tables.base import Block
lazy from lineal.tables.levels import LevelSums

HoldoutSplit = Literal["random", "time", "group"]


def held_out(share: float, seed: int, wanted: bool = True) -> Selector:
    """One random row from each run of 1/share, so that the count is right to a row."""
    minority = Fraction(min(share, 1 - share)).limit_denominator(10**7)
    top = max(minority.numerator, 1)
    bottom = minority.denominator if minority else 10**7

    def select(block: Block) -> Array:
        run = block.positions * top // bottom
        start = -(-run * bottom // top)
        stop = -(-(run + 1) * bottom // top)
        drawn = start + (uniform(run, seed, HOLD_OUT) * (stop - start)).astype(np.int64)
        return (block.positions == drawn) == (wanted == (share <= 0.5))

    return select


def choose_split(options: Options) -> HoldoutSplit:
    """The test rows are as unlike the training rows as the folds are."""
    if options.fold_time is not None:
        return "time"
    return "random" if options.fold_group is None else "group"


def split_holdout(source: Source, options: Options, split: HoldoutSplit) -> tuple[Source, Source]:
    """The training rows, and the share `test_size` of test rows."""
    if split == "random":
        is_test = held_out(options.test_size, options.seed)
    elif split == "time":
        is_test = _select_latest_rows(source, options.test_size)
    else:
        is_test = _select_whole_groups(source, options.test_size, options.seed)
    return source.where(lambda block: ~is_test(block)), source.where(is_test)


def _select_latest_rows(source: Source, share: float) -> Selector:
    """Equal times stay together, and the earliest is never selected."""
    name = source.roles["fold_time"][0]
    times = source.replay(lambda block: block.numbers[name].astype(float))
    times = times.mapped(lambda values: values[np.isfinite(values)])
    if not (count := times.reduce(len, int.__add__)):
        return lambda block: np.zeros(block.size, bool)
    rank = max(count - max(round(count * share), 1), 0)
    earliest, cut = times.order_statistics(count, sorted({0, rank}))[[0, -1]]
    return lambda block: (block.numbers[name] >= cut) & (block.numbers[name] > earliest)


def _select_whole_groups(source: Source, share: float, seed: int) -> Selector:
    """Random groups, whose rows come nearest to the `share`. At least one is left."""
    name = source.roles["fold_group"][0]
    counts = source.reduce_blocks(
        lambda block: LevelSums.counts((labels := block.labels[name])[labels.codes >= 0])
    )
    levels = counts.levels
    shuffled = levels.order()[np.argsort(uniform(np.arange(len(levels)), seed, HOLD_OUT))]
    excess = counts.sums[shuffled[:-1]].cumsum() - share * counts.sums.sum()
    is_selected = np.zeros(len(levels) + 1, bool)  # the last is for a missing label
    is_selected[shuffled[: np.abs(excess).argmin() + 1 if len(excess) else 0]] = True
    return lambda block: is_selected[levels.find(block.labels[name])]


@dataclass(frozen=True)
class Folds:
    """A partition of the rows. Each part is tested on a fit to the others or, if the folds run
    `forward`, to those before it."""

    part: Callable[[Block], Array]
    parts: int
    forward: bool = False

    @classmethod
    def at_random(cls, count: int, seed: int) -> Folds:
        """Each run of `count` rows gives a random one to each fold."""

        def part(block: Block) -> Array:
            run, place = np.divmod(block.positions, count)
            return (place + (uniform(run, seed, FOLDS) * count).astype(np.int64)) % count

        return cls(part, count)

    @classmethod
    def by_group(cls, source: Source, name: str, count: int, seed: int) -> Folds:
        levels = source.reduce_blocks(
            lambda b: LevelSums.counts(source.screen(b)[0].labels[name])
        ).levels
        if len(levels) < 2:
            raise TooFewRows(
                tr("Folds that keep {name} together need two groups or more.", name=name)
            )
        shuffled = levels.order()[np.argsort(uniform(np.arange(len(levels)), seed, FOLDS))]
        count = min(count, len(levels))
        folds = np.argsort(shuffled) % count
        return cls(lambda block: folds[levels.find(block.labels[name])], count)

    @classmethod
    def in_time(cls, source: Source, name: str, count: int) -> Folds:
        """Equal times stay together."""
        times = source.replay(lambda block: source.screen(block)[0].numbers[name].astype(float))
        size = times.reduce(len, int.__add__)
        ranks = sorted({size * (k + 1) // (count + 1) for k in range(count)})
        cuts = np.unique(times.order_statistics(size, ranks)) if size else np.empty(0)
        return cls(
            lambda block: np.searchsorted(cuts, block.numbers[name], "right"), len(cuts) + 1, True
        )

    @property
    def tested(self) -> range:
        return range(self.forward, self.parts)

    def testing(self, fold: int) -> Selector:
        return lambda block: self.part(block) == fold

    def training(self, fold: int) -> Selector:
        return lambda block: self.part(block) < fold if self.forward else self.part(block) != fold
