"""What a fit with instruments keeps of its first stages and their tests."""

from dataclasses import dataclass

from lineal.numerics.double_double import Array

Test = tuple[float, float, float]  # F, and its two degrees of freedom


@dataclass(frozen=True, slots=True)
class FirstStage:
    """Of one endogenous column. The tests are of the excluded instruments."""

    coef: Array
    se: Array
    df: Array
    test: Test  # by the model's own kind of error
    classical_f: float
    partial_r2: float
    conditional: Test | None  # Sanderson and Windmeijer's, where other columns need them too


@dataclass(frozen=True, slots=True)
class ReducedForm:
    """The excluded instruments' coefficients for y − (centre + unit·θ)·d are a − θb, with the
    covariance V₀ − θV₁ + θ²V₂. Their Wald statistic times `factor` is an F."""

    centre: float
    unit: float
    coef: Array  # a and b
    covariances: Array  # V₀, V₁ and V₂
    factor: float
    df: float


@dataclass(frozen=True, slots=True)
class Instruments:
    names: list[str]  # of the first stages' coefficients
    first_stages: list[FirstStage]
    wu_hausman: Test
    overidentification: float  # Sargan's statistic or, with robust errors, Hansen's J
    restrictions: int  # its degrees of freedom
    reduced_form: ReducedForm | None  # if one column is endogenous
