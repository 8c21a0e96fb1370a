"""Random numbers that depend on a seed and a position alone, so on no split into blocks."""

import numpy as np

from lineal.numerics.double_double import Array

# These keep the uses of one seed apart.
FOLDS = 1
HOLD_OUT = 2
SAMPLE = 3


def uniform(positions: Array, seed: int, use: int) -> Array:
    """A number in [0, 1) for each position, by the mixing function of SplitMix64."""
    state = positions.astype(np.uint64) + np.uint64((seed * 4 + use) * 0xD1342543DE82EF95 % 2**64)
    state *= np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> shift
        state *= np.uint64(multiplier)
    return (state >> 11) * 2.0**-53
