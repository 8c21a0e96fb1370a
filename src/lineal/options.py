"""Every option, with its one name, its check and its help, for Python and the command line."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from lineal import checks, registry
from lineal.checks import (
    CV,
    Check,
    amount,
    checked,
    flag,
    fraction,
    one_column,
    one_of,
    or_word,
    whole,
)
from lineal.errors import LinealError, suggestion
from lineal.language import mark, tr
lazy from lineal import dialects

__all__ = ["CV", "Options"]
SEVERAL_COLUMNS = ("cluster", "by")
TIME_COLUMNS = ("fold_time", "time")
COLUMN_OPTIONS = ("weights", "freq", "fold_group", "unit", *TIME_COLUMNS, *SEVERAL_COLUMNS)
_CHOICE = "Choice of model"  # untranslated
GROUPS = {
    "Rows": mark("rows and weights"),
    "Penalty": mark("penalties"),
    _CHOICE: mark("choice of model"),
    "Loss": mark("robust and quantile losses"),
    "Errors": mark("standard errors"),
    "Groups": mark("groups and windows"),
    "Reading": mark("reading files"),
    "Running": mark("running"),
    "Output": mark("output"),
}
EXPANDING = "expanding"
# These are tuned on folds, or take their intervals from them.
_FOLDED = ("ridge", "lasso", "bounds", "loss", "quantile", "pcr", "pls", "select='cv'")
_COMPONENTS = or_word(CV, whole(1, 10_000))
_POSITIVE = checks.number(mark("a positive number"), lambda x: 0 < x < 1e300)
_FACTORS = checks.per_term(
    amount, mark("numbers that are 0 or more, by term or one for each slope")
)
_BOUNDS = checks.per_term(
    checks.interval, mark("(lower, upper), for all slopes, by term or for each")
)


def _option(
    group: str, check: Check, value: str, text: str, default: Any = None, **more: Any
) -> Any:
    """`needs` lists the settings of which one must be given for the option to have an effect."""
    return field(
        default=default,
        metadata={"group": group, "check": check, "metavar": value, "help": text, **more},
    )


def _part(group: str, option: str, value: str, default: str) -> Any:
    """An option that names one of the registered parts."""
    choices = {default: mark("default")} | registry.choices(option)
    return _option(group, one_of(*choices), value, "", default, choices=choices)


def help_for(name: str) -> str:
    spec = SPECS[name]
    choices = spec.get("choices", {}).items()
    listed = [
        tr("{name} ({why})", name=each, why=tr(why)) if why else each for each, why in choices
    ]
    return tr(", ").join(listed) or tr(spec["help"])


@dataclass(frozen=True)
class Options:
    # fmt: off
    weights: Any = _option("Rows", one_column, "COLUMN",
        mark("analytic weights; a zero deletes the row"))
    freq: Any = _option("Rows", one_column, "COLUMN", mark("counts: how often each row was seen"))
    where: str | None = _option("Rows", checks.condition, "CONDITION",
        mark("fit only some rows, as in \"year > 2000 & city != 'Oslo'\""))
    missing: str = _option("Rows", one_of("drop", "error", "impute"), "HOW",
        mark("for rows with gaps: drop (default), error or impute"), "drop")
    intercept: bool = _option("Rows", flag, "", mark("fit through the origin, as '0 +' does"), True)
    unit: Any = _option("Rows", one_column, "COLUMN",
        mark("a panel's units, each with its own series"),
        needs=("time",))
    time: Any = _option("Rows", one_column, "COLUMN", mark("the times along which lags are taken"),
        needs=("cov='HAC'", "cov='DK'", "lag()"))
    period: Any = _option("Rows", checks.period, "LENGTH",
        mark("the step of one lag: a number, a length such as month or '2 weeks', or row"),
        needs=("time",))
    test_size: Any = _option("Rows", fraction, "SHARE",
        mark("hold out this share of the rows and score on them"))
    seed: int = _option("Rows", whole(0, 2**63), "N", mark("draws held-out rows and folds"), 0)

    ridge: Any = _option("Penalty", or_word(CV, amount), "C",
        mark("the ridge penalty, or cv to tune it"))
    lasso: Any = _option("Penalty", or_word(CV, amount), "L",
        mark("the lasso penalty, or cv to tune it"))
    standardize: bool = _option("Penalty", flag, "",
        mark("penalise slopes in the data's units"), True,
        needs=("ridge", "lasso", "pcr", "pls"))
    penalty_factor: Any = _option("Penalty", _FACTORS, "TERM=F",
        mark("multiplies a term's penalty; 0 leaves it free"), action="append",
        needs=("ridge", "lasso"))
    bounds: Any = _option("Penalty", _BOUNDS, "[TERM=]LO:HI",
        mark("limits slopes; --bounds 0: keeps all of them non-negative"), action="append")
    folds: int = _option("Penalty", whole(2, 1000), "K",
        mark("for cross-validation (default: 10)"), 10,
        needs=_FOLDED)
    rule: str = _option("Penalty", one_of("min", "1se"), "RULE",
        mark("min (default), or 1se for the largest penalty within a standard error of it"), "min",
        needs=("ridge='cv'", "lasso='cv'", "select='cv'", "pcr='cv'", "pls='cv'"))
    fold_group: Any = _option("Penalty", one_column, "COLUMN", mark("keep each group in one fold"),
        needs=(*_FOLDED, "auto", "test_size"))
    fold_time: Any = _option("Penalty", one_column, "COLUMN", mark("test only on later times"),
        needs=(*_FOLDED, "auto", "test_size"))

    auto: bool = _option(_CHOICE, flag, "",
        mark("choose curves, shrinkage and interactions so as to predict well"), False)
    select: Any = _option(_CHOICE, one_of("aic", "bic", CV), "RULE",
        mark("keep the best subset of the terms, by aic, bic or cv"))
    pcr: Any = _option(_CHOICE, _COMPONENTS, "K",
        mark("regress on so many principal components, or cv to tune their number"))
    pls: Any = _option(_CHOICE, _COMPONENTS, "K",
        mark("partial least squares with so many components, or cv"))

    loss: str = _part("Loss", "loss", "LOSS", "squared")
    huber_k: float = _option("Loss", _POSITIVE, "K", mark("where Huber's loss turns linear"), 1.345,
        needs=("loss='huber'",))
    quantile: Any = _option("Loss", checks.quantiles, "Q",
        mark("fit a quantile, such as 0.5 for the median, or several, as in 0.1,0.5,0.9"),
        action="append")

    cov: str = _part("Errors", "cov", "KIND", "classical")
    cluster: Any = _option("Errors", checks.columns(2), "COLUMN",
        mark("cluster the errors; give it twice for two ways"), action="append")
    lags: Any = _option("Errors", whole(0, 100_000), "L",
        mark("for HAC and DK (default: 4(n/100)^(2/9))"), needs=("cov='HAC'", "cov='DK'"))

    by: Any = _option("Groups", checks.columns(8), "COLUMN",
        mark("one fit per group"), action="append")
    window: Any = _option("Groups", or_word(EXPANDING, whole(2, 10**7)), "ROWS",
        mark("one fit per row, on the last so many rows, or expanding for all so far"))

    sheet: Any = _option("Reading", str, "NAME",
        mark("a workbook's sheet, by name or counted from 1"))
    na: tuple[str, ...] = _option("Reading", checks.words, "VALUE",
        mark("one more value that means missing, as in --na=-200"), (), action="append")
    keep: tuple[str, ...] = _option("Reading", checks.words, "VALUE",
        mark("a spelling that is a level as it stands, such as NA"), (), action="append")
    skip: int | None = _option("Reading", whole(0, 10**7), "LINES", mark("lines above the header"))
    transpose: bool = _option("Reading", flag, "", mark("the variables are in rows"), False)
    sep: str | None = _option("Reading", checks.separator, "CHAR",
        mark("what separates fields: a character, tab or space"))
    decimal: str | None = _option("Reading", one_of(".", ","), "MARK",
        mark("the decimal mark: . or ,"))
    encoding: str | None = _option("Reading", checks.encoding, "NAME",
        mark("of a text file, such as gbk"))
    names: Any = _option("Reading", checks.names, "A,B,...", mark("names for the columns"))
    date_order: str | None = _option("Reading", one_of("dmy", "mdy"), "ORDER",
        mark("dmy or mdy, for dates such as 01/02/2024"))

    threads: int | None = _option("Running", whole(1, 4096), "N",
        mark("how many to run at once (default: one per core)"))
    client: Any = _option("Running", checks.client, "ADDRESS",
        mark("run on the Dask cluster with this scheduler"), flag="scheduler")

    lang: str | None = _option("Output", checks.language, "LANGUAGE",
        mark("en or zh (default: from LINEAL_LANG, and then the system's locale)"))
    # fmt: on

    @staticmethod
    def of(given: Mapping[str, Any], groups: tuple[str, ...] | None = None) -> Options:
        """Checked options. None stands for the default. `groups` lists the groups and names
        allowed."""
        values = {}
        for name, value in given.items():
            if name not in SPECS or (
                groups and not {name, SPECS[name]["group"]}.intersection(groups)
            ):
                known = [
                    n for n in SPECS if not groups or {n, SPECS[n]["group"]}.intersection(groups)
                ]
                hint = dialects.for_option(name) or suggestion(name, known)
                raise LinealError(
                    tr("There is no option {name!r} here.{hint}", name=name, hint=hint)
                )
            if value is not None:
                value = checked(name, value, SPECS[name]["check"])
                default = getattr(Options, name)
                if type(value) is not type(default) or value != default:
                    values[name] = value
        if not values:
            return DEFAULTS
        # Fields that are not given fall back on the class, which saves setting them all.
        options = object.__new__(Options)
        options.__dict__.update(values)
        return options

    def given(self, group: str | None = None) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {name: v for name, v in vars(self).items() if group in (None, SPECS[name]["group"])}

    @property
    def gaps(self) -> str:
        """What `missing` comes to: the automatic model drops no row for a predictor's gap."""
        return "impute" if self.auto and self.missing == "drop" else self.missing

    @property
    def quantiles(self) -> tuple[float, ...]:
        """Those of a list, each of which is fitted on its own."""
        return self.quantile if isinstance(self.quantile, tuple) else ()

    def changed(self, **changes: Any) -> Options:
        """None removes an option."""
        return Options.of(self.given() | changes)

    def portable(self) -> dict[str, Any]:
        """What a model file keeps: no rows, and nothing about this machine."""
        kept = {
            name: v
            for name, v in self.given().items()
            if SPECS[name]["group"] not in ("Running", "Output")
        }
        for name in kept.keys() & COLUMN_OPTIONS:
            names = list(self.columns(name))
            kept[name] = names if name in SEVERAL_COLUMNS else names[0]
        return kept

    def without_rows(self) -> Options:
        """With names in place of the columns that were given by value."""
        kept = self.portable() if vars(self).keys() & COLUMN_OPTIONS or self.client else None
        return self if kept is None else Options.of(kept | {"lang": self.lang})

    def as_flags(self) -> list[str]:
        """As the command line would give them."""
        flags = []
        for name, value in self.portable().items():
            if isinstance(value, dict):
                spelt = {
                    k: ":".join(map(str, v)) if isinstance(v, list) else v for k, v in value.items()
                }
                value = [f"{term}={v}".lstrip("=") for term, v in spelt.items()]
            values = (
                value
                if "action" in SPECS[name] and not isinstance(value, float)
                else [",".join(value) if name == "names" else value]
            )
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                flags.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                flags += [f"--{flag}={each}" for each in values]
        return flags

    def columns(self, option: str) -> dict[str, Any]:
        """The columns that an option names, with the values of those that it gives whole."""
        given = getattr(self, option)
        each = () if given is None else given if option in SEVERAL_COLUMNS else [given]
        return {
            v if isinstance(v, str) else f"({option}{k + 1 if len(each) > 1 else ''})": None
            if isinstance(v, str)
            else v
            for k, v in enumerate(each)
        }


SPECS = {option.name: option.metadata for option in fields(Options)}
DEFAULTS: Options = object.__new__(Options)
