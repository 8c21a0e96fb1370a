"""The keys of a fit's first stages."""

from lineal.language import mark
from lineal.persistence.fields import (
    COUNT,
    FINITE,
    NUMBER,
    array,
    list_of,
    optional,
    record,
    such_that,
)
from lineal.persistence.schema.design import NAMES
from lineal.results.instruments import FirstStage, Instruments, ReducedForm

_TEST = such_that(list_of(NUMBER, tuple), lambda test: len(test) == 3)
_STAGE = record(
    FirstStage,
    coef=array("instruments"),
    se=array("instruments"),
    df=array("instruments"),
    test=_TEST,
    classical_f=NUMBER,
    partial_r2=NUMBER,
    conditional=optional(_TEST),
)
_REDUCED_FORM = record(
    ReducedForm,
    centre=FINITE,
    unit=FINITE,
    coef=array("", "excluded"),
    covariances=array("", "excluded", "excluded"),
    factor=NUMBER,
    df=NUMBER,
)
INSTRUMENTS = such_that(
    record(
        Instruments,
        names=NAMES,
        first_stages=list_of(_STAGE),
        wu_hausman=_TEST,
        overidentification=NUMBER,
        restrictions=COUNT,
        reduced_form=optional(
            such_that(_REDUCED_FORM, lambda f: (len(f.coef), len(f.covariances)) == (2, 3))
        ),
    ),
    lambda each: len(each.first_stages[0].coef) == len(each.names),
    mark("first stages"),
)
