"""What each command does."""

import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

from lineal import api
from lineal.cli import sections, streams
from lineal.errors import LinealError, listing, printable
from lineal.language import current, tr
from lineal.model.base import Fitted
from lineal.model.many import Fits
from lineal.model.model import Model
from lineal.options import SPECS, Options
from lineal.persistence.file import is_model_file
from lineal.prediction.delivery import write
from lineal.prediction.predictor import Question, predictor_of
from lineal.presentation.layout import as_text
from lineal.presentation.record import strict
from lineal.presentation.summary import scores
from lineal.spelling import spelt
from lineal.tables.drafts import atomic, refuse_to_replace
from lineal.tables.folders import expand
from lineal.tables.names import quoted
lazy from lineal.report.style import write_figure

# NAME=LABEL, where the name may have an = of its own within brackets.
_RENAMING = re.compile(r"((?:[^=(\[]|\([^()]*(?:\([^()]*\)[^()]*)*\)|\[[^\]]*\])+)=(.*)", re.DOTALL)


def _options(arguments: Namespace) -> dict[str, Any]:
    values = vars(arguments).items()
    return Options.of({k: v for k, v in values if k in SPECS and v is not None}).given()


def _tell(notes: Iterable[str]) -> None:
    for note in notes:
        streams.tell(printable(spelt(note)))


def _print_json(record: dict[str, Any]) -> None:
    print(json.dumps(strict(record), ensure_ascii=False, allow_nan=False, indent=2))


def _protect(inputs: list[str], *outputs: str | None) -> None:
    """Refuse outputs that would overwrite an input or one another."""
    named = [os.path.realpath(os.path.expanduser(output)) for output in outputs if output]
    if len(set(named)) < len(named):
        raise LinealError(tr("Two outputs have the same name."))
    for output in filter(None, outputs):
        paths = ["/dev/stdin" if path == "-" else path for path in expand(inputs)]
        refuse_to_replace(output, paths)


def _formula_and_files(arguments: Namespace) -> tuple[str, list[str]]:
    if arguments.y:
        terms = " + ".join(map(quoted, arguments.x)) if arguments.x else "."
        return f"{' + '.join(map(quoted, arguments.y))} ~ {terms}", arguments.inputs
    if arguments.x or len(arguments.inputs) < 2:
        raise LinealError(
            tr(
                'Give a formula and a file, as in lineal fit "y ~ x" data.csv, or name the '
                "response with -y."
            )
        )
    return arguments.inputs[0], arguments.inputs[1:]


def _further(model: Fitted[Any], arguments: Namespace) -> dict[str, dict[str, Any]]:
    """The results that flags ask for beside the summary, by kind and then by model."""
    asked = sections.requests(arguments)
    members = dict(_members(model)) if asked else {}
    return {kind: {key: ask(each) for key, each in members.items()} for kind, ask in asked.items()}


def _members(model: Any) -> Iterator[tuple[str, Model]]:
    if isinstance(model, Model):
        yield "", model
        return
    for key, member in model.items():
        yield from ((f"{key}, {inner}" if inner else str(key), m) for inner, m in _members(member))


def _show(model: Any, as_json: bool, more: dict[str, dict[str, Any]]) -> None:
    if as_json:
        _tell(model.notes)
        record = model.to_dict()
        for kind, results in more.items():
            data = {key: sections.data(result) for key, result in results.items()}
            record[kind] = data[""] if isinstance(model, Model) else data
        return _print_json(record)
    print(model)
    for key in next(iter(more.values()), ()):
        print(
            "\n"
            + as_text([[key] * bool(key), *chain(*(sections.text(k, more[k][key]) for k in more))])
        )


def _one_figure(drawn: Any) -> Any:
    if isinstance(drawn, dict):
        raise LinealError(tr("Several fits share only the plot of their coefficients."))
    return drawn


def fit(arguments: Namespace) -> None:
    formula, paths = _formula_and_files(arguments)
    _protect(paths, arguments.output, arguments.report, arguments.plot, arguments.table)
    model = api.fit(formula, paths, **_options(arguments))
    with ExitStack() as drafts:  # all the outputs appear, or none
        if arguments.report:
            model.report(drafts.enter_context(atomic(arguments.report)))
        more = _further(model, arguments)
        if arguments.plot:
            write_figure(
                _one_figure(model.plot(arguments.plot_kind)),
                drafts.enter_context(atomic(arguments.plot)),
            )
        if arguments.table:
            model.export(drafts.enter_context(atomic(arguments.table)))
        if arguments.output:
            model.save(arguments.output)
    _show(model, arguments.json, more)


def predict(arguments: Namespace) -> None:
    if sys.__stdout__ is None and not arguments.output:
        raise LinealError(tr("Standard output is closed. Name a file for the predictions with -o."))
    _protect([arguments.model, *arguments.files], arguments.output)
    model = api.load(arguments.model)
    question = Question.of(
        arguments.interval, arguments.kind, arguments.scale, arguments.contributions
    )
    predictor = predictor_of(model.result, question)
    options = _options(arguments)
    _tell(write(predictor, arguments.files, options, arguments.columns, arguments.output))


def score(arguments: Namespace) -> None:
    model = api.load(arguments.model)
    result = model.score(arguments.files, scale=arguments.scale, **_options(arguments))
    if arguments.json:
        return _print_json(result)
    named = result if isinstance(next(iter(result.values())), dict) else {model.response: result}
    named = {sections.scored(str(name), each): each for name, each in named.items()}
    dropped = next(iter(named.values()))["n_dropped"]
    facts = [tr("Rows that could not be scored: {n:,}.", n=dropped)] * bool(dropped)
    print(as_text([scores(tr("Response"), named), facts]))


def report(arguments: Namespace) -> None:
    output = arguments.output or os.path.splitext(arguments.model)[0] + ".html"
    _protect([arguments.model, *arguments.files], output)
    model = api.load(arguments.model)
    model.report(output, arguments.files or None, **_options(arguments))
    _tell([tr("Wrote {files}.", files=output)])


def _is_formula(text: str) -> bool:
    return "~" in text[1:] and not os.path.exists(text)


def compare(arguments: Namespace) -> None:
    names = [name for name in arguments.inputs if is_model_file(name) or _is_formula(name)]
    paths = [name for name in arguments.inputs if name not in names]
    if not names or not paths:
        raise LinealError(
            tr("Give saved models or formulas, and then the data to compare them on.")
        )
    models = [api.load(name) if is_model_file(name) else name for name in names]
    table = api.compare(models, paths, labels=names, scale=arguments.scale, **_options(arguments))
    if arguments.json:
        return _print_json({"models": table.to_dicts()})
    print(as_text(sections.ranking(table)))


def table(arguments: Namespace) -> None:
    _protect(arguments.models, arguments.output, arguments.plot)
    pairs = [_RENAMING.fullmatch(each) for each in arguments.labels]
    titles = [each for each, pair in zip(arguments.labels, pairs, strict=True) if not pair]
    models: Any = list(map(api.load, arguments.models))
    if titles and len(titles) != len(models):
        raise LinealError(tr("Give --labels NAME=LABEL, or a title for each of the models."))
    stars = arguments.stars
    result = api.table(
        [{title: model} for title, model in zip(titles, models, strict=False)] or models,
        labels={pair[1]: pair[2] for pair in pairs if pair},
        order=arguments.order,
        omit=arguments.omit,
        digits=arguments.digits,
        stars=stars is None or (stars != "none" and stars.split(",")),
        title=arguments.title,
    )
    with ExitStack() as drafts:
        if arguments.plot:
            write_figure(result.plot(), drafts.enter_context(atomic(arguments.plot)))
        if arguments.output:
            return result.export(arguments.output)
    print(result)


def update(arguments: Namespace) -> None:
    _protect([arguments.model, *arguments.files], arguments.output)
    saved = [name for name in arguments.files if is_model_file(name)]
    model = api.load(arguments.model)
    if isinstance(model, Fits):
        raise LinealError(
            tr("Fits by group or window cannot be updated. Fit all the rows together.")
        )
    if saved:
        model = api.merge([model, *map(api.load, saved)])
    if paths := [name for name in arguments.files if name not in saved]:
        model = model.update(paths, **_options(arguments))
    if arguments.output:
        model.save(arguments.output)
    _show(model, arguments.json, {})


def example(arguments: Namespace) -> None:
    data = files("lineal") / "data"
    suffix = "" if current() == "en" else f".{current()}"
    if arguments.save:
        names = {tr("homes-sold.csv"): "homes-sold", tr("homes-new.csv"): "homes-new"}
        contents = {
            name: (data / f"{stem}{suffix}.csv").read_bytes() for name, stem in names.items()
        }
        for name, content in contents.items():
            if os.path.exists(name) and Path(name).read_bytes() != content:
                raise LinealError(
                    tr("{file} is here already. Move it, or use another folder.", file=name)
                )
        for name, content in contents.items():
            with atomic(name) as draft:
                Path(draft).write_bytes(content)
        return print(tr("Wrote {files}.", files=listing(list(map(str, names)))))
    formula = tr("price ~ area + log(age) + district")
    path = str(data / (f"homes-sold{suffix}.csv" if suffix else "homes.csv"))
    print(f'$ lineal fit "{formula}" {path}\n')  # untranslated
    print(api.fit(formula, path))
    print("\n" + tr("The homes are synthetic. For your own table, see lineal fit --help."))
