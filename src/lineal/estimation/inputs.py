"""The arguments of a fit, as a source."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from lineal.design.design import Design, FormulaDesign, MatrixDesign
from lineal.design.learning import bind, design_of, numeric_columns, other_columns
from lineal.design.source import Source
from lineal.design.syntax import column, dot_formula
from lineal.errors import LinealError
from lineal.language import tr
from lineal.options import COLUMN_OPTIONS, DEFAULTS, SPECS, TIME_COLUMNS, Options
from lineal.tables.arrays import ArrayTable, as_numbers, check_alignment
from lineal.tables.base import Reading, Table
from lineal.tables.devices import is_foreign
lazy from lineal.design.conditions import Chosen, parse_condition
lazy from lineal.design.lags import stored_names, with_lags
lazy from lineal.design.parser import Formula, parse_formula
lazy from lineal.tables.batches import Batches, is_dask, is_iterator, peeked, row_chunks
lazy from lineal.tables.cluster import on_cluster
lazy from lineal.tables.frames import FrameTable
lazy from lineal.tables.frequencies import Repeated
lazy from lineal.tables.opening import is_frame, is_table, open_table


def reading_of(options: Options, wanted: Iterable[str] = ()) -> Reading:
    return Reading(**options.given("Reading"), threads=options.threads, wanted=tuple(wanted))


def source_of(first: Any, second: Any, options: Options) -> tuple[Source, list[str]]:
    """From a formula and its data, or from X and y; with notes on what was left out."""
    if isinstance(first, str):
        return _from_formula(first, second, options)
    if (options.auto or options.select) and not is_table(first) and second is not None:
        return _from_frames(_named(first), second, options)  # a choice needs terms to name
    if type(first) is np.ndarray or not is_table(first) or (second is None and is_iterator(first)):
        return _from_arrays(first, second, options), []
    if not is_frame(first) or isinstance(second, str):
        raise LinealError(tr("Name the columns in a formula, as in lineal.fit('y ~ .', data)."))
    return _from_frames(first, second, options)


def source_for(
    design: Design,
    fitted: Options,
    data: Any,
    y: Any,
    given: Mapping[str, Any],
    every: bool = False,
) -> Source:
    """Other data through a design that exists. Of the options of its fit, those for reading do not
    carry over but for `na`, since the file may be saved in another style. `given` has been
    validated. With `every`, it need not repeat the columns that the fit was given as values."""
    kept = {
        name: v
        for name, v in fitted.given().items()
        if SPECS[name]["group"] not in ("Reading", "Running") or name == "na"
    }
    options = Options.of(kept | dict(given))
    for role in COLUMN_OPTIONS:
        by_value = any(name.startswith(f"({role}") for name in options.columns(role))
        if by_value and not every and role not in given:
            raise LinealError(
                tr(
                    "The fit was given {role} as values, so give {role}= for these rows too.",
                    role=role,
                )
            )
    if isinstance(design, MatrixDesign):
        source = _from_arrays(data, y, options)
        if (
            source.design.formula != replace(design, names=None).formula
            or source.design.width != design.width
        ):
            raise LinealError(
                tr(
                    "The model is {formula}, but these arrays make {made}.",
                    formula=design.formula,
                    made=source.design.formula,
                )
            )
        return source.changed(design=design)
    if (fitted.auto or fitted.select) and not is_table(data):
        data = by_position(design, data)
    beside = dict(
        zip(design.response_columns[0], () if y is None else as_matrix(y).T, strict=False)
    )
    check_alignment(data, y)
    wanted = stored_names([*design.kinds, *chain(*design.absorbed)], design.lags)
    table, names = _opened(data, options, wanted, beside)
    table = with_lags(table, design.lags, options, design.calendar)
    check_kinds(design, table, [*design.predictor_columns[0], *design.response_columns[0]])
    return _source(table, design, options, names)


def check_kinds(design: FormulaDesign, table: Table, numbers: Iterable[str]) -> None:
    for name in numbers:
        kinds = design.kinds[name], table.kind(name)
        if kinds == ("date", "text") and table.in_memory:
            raise LinealError(
                tr(
                    "Column {name!r} held dates in the fit, but holds text here. Convert it to "
                    "dates, or give the file itself.",
                    name=name,
                )
            )
        if set(kinds) == {"date", "number"} and not table.is_empty(name):
            if kinds[0] == "date":
                raise LinealError(
                    tr("Column {name!r} held dates in the fit, but holds numbers here.", name=name)
                )
            raise LinealError(
                tr("Column {name!r} held numbers in the fit, but holds dates here.", name=name)
            )


def _ancillary(options: Options) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """The columns that options name, by role, and the values of those that they give whole."""
    given = {role: options.columns(role) for role in vars(options).keys() & COLUMN_OPTIONS}
    values = {name: v for each in given.values() for name, v in each.items() if v is not None}
    return {role: list(given[role]) for role in sorted(given)}, values


def _source(table: Table, design: Any, options: Options, names: dict[str, list[str]]) -> Source:
    roles = {role: columns for role, columns in names.items() if role not in ("weights", "freq")}
    if options.where is not None:
        table = Chosen(table, options.where)
    if "freq" in names:
        table = Repeated(table, names["freq"][0])
    weights = names["weights"][0] if "weights" in names else None
    return Source(
        table=table,
        design=design,
        weights=weights,
        roles=roles,
        missing=options.gaps,
        untidy=options.auto and options.missing != "error",
        threads=options.threads,
        period=options.period,
    )


def _every(names: dict[str, list[str]]) -> list[str]:
    return [name for columns in names.values() for name in columns]


def _opened(
    data: Any,
    options: Options,
    wanted: Iterable[str],
    extra: dict[str, Any],
    numeric: Iterable[str] = (),
) -> tuple[Table, dict[str, list[str]]]:
    """The table, with the columns that were given by value beside it, and each role's columns."""
    names, values = _ancillary(options)
    extra = extra | values
    if options.where is not None:
        wanted = [*wanted, *parse_condition(options.where).columns]
    reading = reading_of(options, [*wanted, *_every(names)])
    if not extra:
        return open_table(data, replace(reading, numeric=tuple(numeric)), options.client), names
    if not is_frame(data):
        raise LinealError(
            tr(
                "With files, {option} must be the name of a column.",
                option=next(iter(extra)).strip("()"),
            )
        )
    reading.refuse(tr("a data frame"))
    check_alignment(data, *extra.values())
    return on_cluster(FrameTable.of(data).beside(extra), options.client, options.na), names


def _from_formula(text: str, data: Any, options: Options) -> tuple[Source, list[str]]:
    formula = parse_formula(text)
    if not options.intercept and not formula.absorbed:
        formula = parse_formula(text := f"{text} - 1")
    table, names = _opened(data, options, formula.mentioned, {}, numeric_columns(formula))
    table = with_lags(table, formula.lags, options, None) if formula.lags else table
    design, formula, notes = bind(text, formula, table, _every(names))
    return _source(table, design, options, names), notes


def _from_frames(x: Any, y: Any, options: Options) -> tuple[Source, list[str]]:
    if is_frame(y):
        check_alignment(x, y)
        frame = FrameTable.of(y)
        given = {name: frame.data(name) for name in frame.header.names}
    elif np.ndim(y) == 2:
        given = {f"y{j + 1}": values for j, values in enumerate(as_numbers(y, "y").T)}
    elif np.ndim(y) == 1:
        given = {str(getattr(y, "name", None) or "y"): y}
    else:
        raise LinealError(tr("y must have a value for each row of X."))
    taken = set(FrameTable.of(x).header.names)
    responses = {f"({name})" if name in taken else name: values for name, values in given.items()}
    table, names = _opened(x, options, (), responses)
    reserved = set(map(table.header.find, [*responses, *_every(names)]))
    others, notes = other_columns(table, reserved, {})
    formula = Formula(tuple(map(column, responses)), tuple(zip(others)), options.intercept)
    text = dot_formula(formula.responses, options.intercept)
    return _source(table, design_of(text, formula, table), options, names), notes


def _named(x: Any) -> dict[str, Any]:
    matrix = as_matrix(x)
    columns = (matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)).T
    return {f"x{j + 1}": values for j, values in enumerate(columns)}


def by_position(design: FormulaDesign, x: Any) -> dict[str, Any]:
    """A matrix as the columns of a formula, before any were left out by choice."""
    columns = _named(x)
    numbers, labels = (design.candidates or design).predictor_columns
    if labels or len(columns) != len(numbers):
        raise LinealError(
            tr("This model matches columns by name; give it a table or a dictionary.")
        )
    return dict(zip(numbers, columns.values(), strict=True))


def as_matrix(x: Any) -> Any:
    x = as_numbers(x, "X")
    return x[:, None] if x.ndim == 1 else x


def _from_arrays(x: Any, y: Any, options: Options) -> Source:
    if options is DEFAULTS and type(x) is np.ndarray and y is not None:
        table = _arrays({"X": x, "y": y})
        return Source(table, _matrix_design(table, options))
    names, values = _ancillary(options)
    for role, columns in names.items():
        if any(name not in values or np.ndim(values[name]) != 1 for name in columns):
            raise LinealError(tr("With arrays, {role} must be one value for each row.", role=role))
    reading_of(options).refuse(tr("arrays"))
    if options.where is not None:
        raise LinealError(
            tr("The option where needs named columns. Choose the rows of the arrays.")
        )
    whole: Any
    if is_iterator(x) and y is None and not values:
        whole = Batches(peeked(x)[1], _pair)
    elif y is None:
        raise LinealError(
            tr("Give X and y, a formula and its data, or an iterator of (X, y) alone.")
        )
    elif is_dask(x):
        whole = Batches(row_chunks({"X": x, "y": y, **values}), _arrays)
    else:
        check_alignment(x, y, *values.values())
        whole = _arrays({"X": x, "y": y, **values})
    design = _matrix_design(getattr(whole, "first", whole), options)
    return _source(on_cluster(whole, options.client, options.na), design, options, names)


def _pair(batch: Any) -> ArrayTable:
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        raise LinealError(tr("With no formula, each batch must be a pair (X, y)."))
    check_alignment(*batch)
    return _arrays({"X": batch[0], "y": batch[1]})


def _arrays(given: dict[str, Any]) -> ArrayTable:
    arrays = {"X": as_matrix(given["X"]), "y": as_numbers(given["y"], "y")}
    if hasattr(arrays["y"], "toarray"):
        arrays["y"] = arrays["y"].toarray()
    for name in list(given)[2:]:
        numeric = name.strip("()") in ("weights", "freq", *TIME_COLUMNS) or is_foreign(given[name])
        arrays[name] = np.asarray(
            as_numbers(given[name], name.strip("()")) if numeric else given[name]
        )
    return ArrayTable(arrays)


def _matrix_design(table: ArrayTable, options: Options) -> MatrixDesign:
    shape = table.arrays["y"].shape
    design = MatrixDesign(
        table.arrays["X"].shape[1], shape[1] if len(shape) == 2 else None, options.intercept
    )
    if design.responses == 0 or not (design.width or design.intercept):
        raise LinealError(tr("There is nothing to fit: X or y has no columns."))
    return design
