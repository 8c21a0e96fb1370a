"""Several factors as one."""

import re
from collections.abc import Sequence

import numpy as np

from lineal.numerics.double_double import Array
from lineal.tables.base import Block, Labels
lazy from lineal.numerics.groups import compact


def cross(factors: Sequence[Labels]) -> tuple[Array, list[tuple[str, ...]]]:
    """Each row's code among the combinations of levels that occur, and those combinations."""
    codes: Array = np.zeros(1, dtype=np.intp)
    combined: list[tuple[str, ...]] = [()]
    for labels in factors:
        levels = labels.levels if len(labels.levels) else np.array([""], object)
        pairs = np.maximum(labels.codes, 0) + codes * len(levels)
        present, codes = compact(pairs, len(combined) * len(levels))
        before, own = np.divmod(present, len(levels))
        names = Labels(own, levels[own]).names
        combined = [(*combined[k], name) for k, name in zip(before.tolist(), names, strict=True)]
    return codes, combined


def crossed(factors: Sequence[Labels]) -> Labels:
    """Several columns' labels as one."""
    if len(factors) == 1:
        return factors[0]
    codes, combined = cross(factors)
    missing = np.minimum.reduce([labels.codes for labels in factors]) < 0
    names = [
        ":".join(n.replace("\\", "\\\\").replace(":", "\\:") for n in each) for each in combined
    ]
    return Labels(np.where(missing, -1, codes), np.array(names, dtype=object))


def crossed_labels(block: Block, columns: Sequence[str]) -> Labels:
    return crossed([block.labels[name] for name in columns])


def uncrossed(names: Sequence[str], count: int) -> list[Sequence[str]]:
    """The levels of each of the columns that `crossed` made these names of."""
    if count == 1:
        return [names]
    parts = (re.findall(r"(?:[^:\\]|\\.)+", name) for name in names)
    return [[re.sub(r"\\(.)", r"\1", n) for n in set(each)] for each in zip(*parts, strict=True)]
