"""From a kernel's Python to its machine code: compiled by Numba, kept, and loaded without it."""
