"""What users of R, Stata and other libraries write, and what they want in lineal."""

import re

from lineal.language import mark, tr

_LAG = mark("For an earlier value write lag(x, 1), with the option time.")
_LEAD = mark("For a later value write lag(x, -1), with the option time.")
_DIFF = mark("For a change write diff(x), with the option time.")
_FACTOR = mark("For a factor write C(g).")
_REFERENCE = mark('For a factor and its reference level write C(g, ref="b").')
_GAPS = mark(
    "Rows with a missing value are dropped. To drop those of another column, write x == x."
)
_CLUSTER = mark("For clustered errors, name the column with the option cluster.")
_ERRORS = mark(
    "For robust errors give cov='HC1'. For clustered errors, name the column with the option "
    "cluster."
)


def _each(names: str, advice: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), advice)


_FUNCTIONS = {  # untranslated: the keys
    **_each("factor as.factor as_factor ordered as.character Categorical", _FACTOR),
    **_each("relevel fct_relevel Treatment", _REFERENCE),
    **_each("as.numeric as.integer", mark("For the number in each cell write number(x).")),
    **_each("l L shift", _LAG),
    **_each("f F lead", _LEAD),
    **_each("d D", _DIFF),
    **_each("te ti t2", mark("For a surface, write s(x, z).")),
    **_each("cbind c", mark("For several responses write y1 + y2 ~ x.")),
    **_each("ifelse if_else", mark("A comparison is 1 or 0, so write I((x > 0) * z).")),
    "i": mark("For a factor write C(g). For an event study write treat:C(period, ref=0)."),
    **_each("is.na isna notna missing", _GAPS),
    "interaction": mark("For the combinations of two columns, write a:b."),
    "ln": mark("The natural logarithm is log(x)."),
    "arcsinh": mark("Write asinh(x)."),
    "Q": mark("Put a name in backticks: `Area (m²)`."),
}
_OPTIONS = {  # untranslated: the keys
    **_each(
        "subset if query filter", mark("Choose rows with the option where, as in where='x > 0'.")
    ),
    **_each(
        "fweight fweights fw freq_weights", mark("Name a column of counts with the option freq.")
    ),
    **_each(
        "weight aweight aweights aw sample_weight",
        mark("Name their column with the option weights."),
    ),
    **_each(
        "pweight pweights pw",
        mark("Name sampling weights with the option weights, with cov='HC1'."),
    ),
    **_each("vcov vce robust se cov_type se_type", _ERRORS),
    **_each("clusters cov_kwds", _CLUSTER),
    **_each(
        "absorb fe fixef fixed_effects", mark("Absorb factors in the formula: y ~ x | firm + year.")
    ),
    **_each("instruments iv endog", mark("Instruments go in the formula: y ~ x | d ~ z.")),
    **_each(
        "index panel panel_id id",
        mark("Name a panel's columns with the option unit and the option time."),
    ),
    **_each("tau q quantiles", mark("Give one or several with the option quantile.")),
    **_each("na_action", mark("Choose what becomes of gaps with the option missing.")),
    "offset": mark("An offset goes in the formula: y ~ x + offset(e)."),
    **_each("explain check anova report plot", mark("That is a method of the fitted model.")),
    "split": mark("Fit each group with the option by."),
}
_SYMBOLS = {
    ",": mark("Join terms with +."),
    "#": mark("For an interaction write a:b, and with its main effects a * b."),
    "$": mark("Name a column alone, as in x for data$x."),
    "%": mark("For b within a, write a + a:b. For a list of values, write g == 'a' | g == 'b'."),
    "!": mark("To negate a comparison, use != or its opposite. For !is.na(x), write x == x."),
    "[": mark("For instruments, write y ~ x | d ~ z."),
    "=": mark("Compare with ==. For instruments, write y ~ x | d ~ z."),
    "and": mark("Join comparisons with &."),
    "or": mark("Join comparisons with |."),
    "in": mark("For a list of values, write g == 'a' | g == 'b'."),
    "if": mark("Choose rows with the option where."),
}
# What a Chinese input method or a word processor types for an operator.
_MISTYPED = {
    "、": "+",
    "×": "*",
    "÷": "/",
    "……": "^",
    "》": ">",
    "《": "<",
    "≥": ">=",
    "≤": "<=",
    "≠": "!=",
}
_OPERATOR = re.compile(r"(ib\d+|[icldf])(\d*)\.(.+)", re.IGNORECASE)


def for_function(name: str) -> str:
    if name.startswith(("np.", "numpy.", "math.")):
        return tr("Write {function}(x), with no module.", function=name.partition(".")[2])
    return tr(_FUNCTIONS.get(name, ""))


def for_option(name: str) -> str:
    """A sentence to append, or nothing."""
    advice = _OPTIONS.get(re.sub("[-.]", "_", name.lstrip("-").partition("=")[0]))
    return tr(" {advice}", advice=tr(advice)) if advice else ""


def for_value(option: str, value: object) -> str:
    robust = option == "cov" and str(value).lower().startswith(("robust", "hetero", "cluster"))
    return tr(_ERRORS) if robust else ""


def for_symbol(text: str) -> str:
    return tr(_SYMBOLS.get(text, ""))


def for_mistyped(name: str) -> str:
    """For a name that no column has."""
    for typed, meant in _MISTYPED.items():
        if typed in name:
            return tr("For {typed}, type {meant}.", typed=typed, meant=meant)
    return tr("Write a square as I(x^2).") if name.endswith("²") else ""


def for_column(name: str) -> tuple[str, str] | None:
    """If it begins with one of Stata's operators: the column itself, and lineal's spelling."""
    if not (match := _OPERATOR.fullmatch(name)):
        return None
    operator, count, column = match.groups()
    spellings = {
        "i": f"C({column})",
        "c": column,
        "l": f"lag({column}, {count or 1})",
        "f": f"lag({column}, -{count or 1})",
        "d": f"diff({column})",
    }
    return column, spellings.get(operator.lower(), f"C({column}, ref={operator[2:]})")
