"""Rows' levels as codes: finding them, and how those of two columns relate."""

import numpy as np

from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import Array, Emitted, Indexes, Out, ShortIndexes

fetch = Emitted("fetch")
_AHEAD = 16  # rows


@kernel
def rank_codes(values: Indexes, least: int, present: Out[Indexes], codes: Out[Indexes]) -> int:
    """For values in a range as long as `present`: those that occur, ascending and less `least`, and
    each row's index among them. Returns their number."""
    ranks = np.zeros(len(present), np.uint32)
    for t in range(len(values)):
        ranks[np.uint64(values[t] - least)] = 1
    count = 0
    for k in range(len(ranks)):
        present[count] = k
        occurs = ranks[k]
        ranks[k] = count
        count += occurs
    for t in range(len(values)):
        codes[t] = ranks[np.uint64(values[t] - least)]
    return count


@kernel
def hash_codes(keys: Indexes, first: Out[Indexes], codes: Out[Indexes]) -> int:
    """For any keys: the row in which each first occurs, and each row's index among those. Returns
    their number."""
    slots = np.zeros((256, 2), np.int64)  # a key, and its code plus one
    count = 0
    for t in range(len(keys)):
        if 3 * count > len(slots):
            slots = np.zeros((4 * len(slots), 2), np.int64)
            for code in range(count):
                at = _slot(slots, keys[first[code]])
                slots[at, 0] = keys[first[code]]
                slots[at, 1] = code + 1
        fetch((slots, 2 * _home(keys[min(t + _AHEAD, len(keys) - 1)], len(slots))))
        at = _slot(slots, keys[t])
        if not slots[at, 1]:
            first[count] = t
            count += 1
            slots[at, 0] = keys[t]
            slots[at, 1] = count
        codes[t] = slots[at, 1] - 1
    return count


def _home(key: int, size: int) -> int:
    mixed = (key ^ key >> 32) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D
    return mixed >> 24 & size - 1


def _slot(slots: Array, key: int) -> int:
    at = _home(key, len(slots))
    while slots[at, 0] != key and slots[at, 1]:
        at = at + 1 & len(slots) - 1
    return at


@kernel
def add_counts(codes: Indexes, counts: Out[Indexes]) -> None:
    for t in range(len(codes)):
        if codes[t] >= 0:
            counts[codes[t]] += 1


@kernel
def add_row_numbers(codes: ShortIndexes, totals: Out[Indexes]) -> None:
    for t in range(len(codes)):
        totals[codes[t]] += t


@kernel
def find_homes(codes: Indexes, clusters: Indexes, homes: Out[Indexes]) -> bool:
    """Whether each level lies within one cluster, which goes into `homes` in place of −1. Rows in
    cluster −1 do not count."""
    for t in range(len(codes)):
        if clusters[t] >= 0:
            if 0 <= homes[codes[t]] != clusters[t]:
                return False
            homes[codes[t]] = clusters[t]
    return True
