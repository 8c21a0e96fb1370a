"""The keys of fits by group or by window."""

from lineal.persistence.fields import (
    array,
    list_of,
    optional,
    record,
    scoped,
    such_that,
)
from lineal.persistence.schema.design import LEVELS, TALLY, XY, X
from lineal.persistence.schema.fit import FIT
from lineal.results.many import Estimates, Swept
from lineal.solvers.many import Solutions

FITS = "fits"  # the axis of groups or windows
_EACH = array(FITS)
ESTIMATES = record(
    Estimates,
    solutions=record(
        Solutions,
        coef=array(X, FITS),
        se=array(X, FITS),
        n=array(FITS, kinds="i"),
        freedom=("df_resid", _EACH),
        sigma=_EACH,
        r2=_EACH,
        error=_EACH,
    ),
    df_test=_EACH,
    df_each=optional(array(X, FITS)),
    converged=array(FITS, kinds="b"),
)
SWEPT = record(
    Swept,
    table=array("packed", FITS, extended=True),
    shift=array(XY, FITS),
    low=array(XY, FITS),
    high=array(XY, FITS),
    unit=array(XY),
    order=optional(such_that(array(X, kinds="i"), lambda x: sorted(x) == list(range(len(x))))),
    sums=optional(array(XY, FITS)),
    mean_weights=optional(_EACH),
    log_weights=optional(_EACH),
    dropped=optional(array(FITS, kinds="i")),
    corrections=optional(_EACH),
    corrections_se=optional(_EACH),
)
MANY = record(
    dict,
    tally=TALLY,
    estimates=list_of(ESTIMATES),
    groups=optional(scoped(LEVELS)),
    rows=optional(array(FITS, kinds="i")),
    owners=optional(array(FITS, kinds="i")),
    members=optional(list_of(list_of(FIT))),
    swept=optional(SWEPT),
)
