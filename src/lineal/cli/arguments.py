"""The command line's grammar and help."""

import argparse
import re
from collections.abc import Sequence
from itertools import pairwise

from lineal.cli.grammar import Parser
from lineal.language import mark, tr
from lineal.version import __version__

_FILES = mark(
    "tables: CSV and its kin, xlsx, xls, ods, Parquet, Arrow or JSON Lines; - for standard input"
)
_EXAMPLES = mark("""examples:
  lineal example
  lineal fit "price ~ area + log(age) + district" homes.csv -o model.json
  lineal fit -y "Sale price" -x "Area (m²)" -x Rooms homes.xlsx
  lineal fit "price ~ ." homes.csv --lasso cv --test-size 0.3 --check --report homes.html
  lineal fit "price ~ ." homes.csv --auto -o model.json
  lineal predict model.json new.csv --interval 0.95 -o predictions.csv
  lineal score model.json sold.csv
  lineal table first.json second.json -o table.docx""")
_FORMULAS = mark("""formulas:
  y ~ a + b          two terms and an intercept; 0 + drops the intercept
  y ~ .              every other column; - id leaves one out
  y ~ a * g          a + g + a:g; text columns are factors
  y ~ I(a^2)         arithmetic and comparisons go inside I()
  y ~ s(a) + s(C(g)) a smooth curve, and levels shrunk to their mean
  y ~ a | firm       absorbs a factor of many levels
  y ~ a | d ~ z      instruments d by z
  y ~ (a + b + c)^2  the terms, and each pair's interaction
  y ~ `Area (m²)`    backticks hold any name
  functions          log exp sqrt abs center scale minmax poly bs ns s cut C number
                     sin cos asinh clip month yearday weekday hour lag diff offset""")

_REPEATED = [
    ("--wild", "HYPOTHESIS", mark("test by the wild cluster bootstrap")),
    (
        "--estimate",
        "COMBINATION",
        mark("a sum or ratio of coefficients with its error, as in '2*a - b'"),
    ),
    ("--means", "FACTOR", mark("the adjusted mean of each level; a:b gives each cell's")),
    ("--contrasts", "FACTOR", mark("the differences between those means, with Tukey's p")),
    ("--slopes", "COLUMN", mark("a column's average marginal effect")),
    ("--within", "FACTOR", mark("give contrasts and slopes at each of its levels")),
    (
        "--at",
        "COLUMN=VALUE",
        mark("take means, contrasts and slopes at this value, in place of the average"),
    ),
]
_ANOVA_TYPE = re.compile(r"[0-9]+|I+", re.IGNORECASE)


def _add_json(parser: Parser) -> None:
    parser.add_flag("--json", mark("print one JSON object, and notes on standard error"))


def _add_scale(parser: Parser) -> None:
    text = mark("original (default) undoes a logarithm around the response; formula leaves it")
    parser.add_value("--scale", "SCALE", text)


def _add_model_and_files(parser: Parser, count: str = "+", text: str = _FILES) -> None:
    parser.add_value("model", "MODEL", mark("a model saved by lineal fit -o"))
    parser.add_value("files", "FILE", text, nargs=count)


def _fit(parser: Parser) -> None:
    parser.usage = tr(
        "lineal fit FORMULA FILE... [options]\n"
        "       lineal fit -y COLUMN [-x COLUMN]... FILE... [options]"
    )
    parser.epilog = tr(_FORMULAS)
    parser.add_value("inputs", "FILE", _FILES, nargs="+")
    parser.add_value("-y", "COLUMN", mark("the response, in place of a formula"), action="append")
    parser.add_value(
        "-x", "COLUMN", mark("a predictor (default: every other column)"), action="append"
    )
    parser.add_value("-o --output", "MODEL", mark("save the model as JSON"))
    _add_json(parser)
    parser.add_flag("--explain", mark("say in plain sentences what each term means"))
    parser.add_flag("--check", mark("say what is wrong with the fit, and what would mend it"))
    parser.add_flag(
        "--diagnostics", mark("VIF, the leave-one-out error and tests on the residuals")
    )
    text = mark("test each term, by type 1 (the default), 2 or 3")
    parser.add_value("--anova", "TYPE", text, nargs="?")
    parser.add_value("--wald", "HYPOTHESIS", mark("test restrictions, as in 'a = b, c = 0'"))
    for name, value, text in _REPEATED:
        parser.add_value(name, value, text, action="append")
    parser.add_flag("--first-stages", mark("the regressions on the instruments"))
    parser.add_value("--report", "HTML", mark("write a page with the findings and plots"))
    text = mark("write the plot that suits the model, as .png, .svg or .pdf")
    parser.add_value("--plot", "IMAGE", text)
    parser.add_value("--plot-kind", "KIND", mark("such as coefficients, qq or added_variable"))
    text = mark("write the coefficients as .csv, .xlsx, .parquet, .md or .tex")
    parser.add_value("--table", "FILE", text)
    parser.add_options()


def _predict(parser: Parser) -> None:
    _add_model_and_files(parser)
    parser.add_value(
        "--interval", "LEVEL", mark("add lower and upper bounds, as in --interval 0.95")
    )
    text = mark("bounds for a new observation (prediction, the default) or the mean")
    parser.add_value("--kind", "KIND", text, default="prediction")
    _add_scale(parser)
    parser.add_flag("--contributions", mark("add a baseline, and what each term adds to it"))
    text = mark(
        "the columns to write, of the input's and the results, as in Id,SalePrice=prediction"
    )
    parser.add_value("--columns", "NAMES", text, action="append")
    text = mark(
        "a .csv, .parquet or .xlsx file, or with --scheduler a new folder "
        "(default: CSV on standard output)"
    )
    parser.add_value("-o --output", "FILE", text)
    parser.add_options("Reading", "Running")


def _score(parser: Parser) -> None:
    _add_model_and_files(parser)
    _add_scale(parser)
    _add_json(parser)
    parser.add_options("Reading", "Running")


def _report(parser: Parser) -> None:
    _add_model_and_files(parser, "*")
    text = mark("the page to write (default: the model's name with .html)")
    parser.add_value("-o --output", "HTML", text)
    parser.add_options("Reading", "Running")


def _compare(parser: Parser) -> None:
    parser.usage = tr("lineal compare MODEL_OR_FORMULA... FILE... [options]")
    parser.add_value(
        "inputs", "INPUT", mark("saved models or formulas, and then the data"), nargs="+"
    )
    _add_scale(parser)
    _add_json(parser)
    folds = ("folds", "seed", "fold_group", "fold_time")
    parser.add_options("Reading", "Running", *folds, "where", "freq", "unit", "time", "period")


def _table(parser: Parser) -> None:
    parser.add_value("models", "MODEL", mark("models saved by lineal fit -o"), nargs="+")
    text = mark("a .docx, .xlsx, .tex, .html, .md or .txt file (default: text on standard output)")
    parser.add_value("-o --output", "FILE", text)
    text = mark("rename a term, response or factor; or with no =, title the next model")
    parser.add_value("--labels", "NAME=LABEL", text, action="append", default=[])
    parser.add_value("--order", "TERM", mark("put a term first"), action="append", default=[])
    parser.add_value("--omit", "TERM", mark("leave a term out"), action="append", default=[])
    parser.add_value("--digits", "N", mark("decimals (default: 3, or more for small errors)"))
    parser.add_value(
        "--stars", "P,...", mark("what earns each star, or none (default: 0.1,0.05,0.01)")
    )
    parser.add_value("--title", "TEXT", mark("a caption"), default="")
    parser.add_value("--plot", "IMAGE", mark("also draw the coefficients, as .png, .svg or .pdf"))
    parser.add_options("Output")


def _update(parser: Parser) -> None:
    _add_model_and_files(parser, text=mark("more rows, or models of other rows to merge"))
    parser.add_value("-o --output", "MODEL", mark("save the result, under a new name"))
    _add_json(parser)
    parser.add_options("Reading", "Running")


def _example(parser: Parser) -> None:
    parser.add_flag("--save", mark("write two raw files to practise on, into this folder"))
    parser.add_options("Output")


_COMMANDS = {
    "fit": (_fit, mark("fit a model and print its summary")),
    "predict": (_predict, mark("predict each row of new data")),
    "score": (_score, mark("measure a model's errors where the truth is known")),
    "report": (_report, mark("write a page about a saved model and its rows")),
    "compare": (_compare, mark("rank models by cross-validation on the same rows")),
    "table": (_table, mark("set saved models side by side, for a paper")),
    "update": (_update, mark("add rows to a saved model")),
    "example": (_example, mark("fit a small bundled table, to see what lineal does")),
}


def _with_anova_type(words: Sequence[str]) -> list[str]:
    """A bare --anova may stand before a file, which is not its type."""
    pairs = pairwise([*words, ""])
    return [f"{a}=1" if a == "--anova" and not _ANOVA_TYPE.fullmatch(b) else a for a, b in pairs]


def parse(argv: Sequence[str]) -> argparse.Namespace:
    top = Parser(
        prog="lineal",
        description=tr("Linear regression from a table to a report to predictions."),
        epilog=tr(_EXAMPLES),
    )
    top.add_argument("--version", action="version", version=f"lineal {__version__}")
    top.add_options("Output")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (configure, purpose) in _COMMANDS.items():
        text = tr(purpose)
        description = tr("{purpose}.", purpose=text[0].upper() + text[1:])
        parser = commands.add_parser(name, help=text, description=description)
        if argv and argv[0] == name:
            configure(parser)
            return parser.parse_intermixed_args(
                _with_anova_type(argv[1:]), argparse.Namespace(command=name)
            )
    return top.parse_args(argv or ["--help"])
