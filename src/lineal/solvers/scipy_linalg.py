"""SciPy's linear algebra, for lazy import. Loading it loads a second OpenBLAS, which must obey any
thread limit that is already active."""

from scipy.linalg import eigvals, lapack
lazy from scipy.sparse.linalg import splu

from lineal.passes.threads import apply_blas_limit

__all__ = ["eigvals", "lapack", "splu"]

apply_blas_limit()
