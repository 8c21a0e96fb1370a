"""The model file: versioned JSON with no rows and no code."""

import hashlib
import json
import os
from dataclasses import replace
from typing import Any

import numpy as np

from lineal import limits
from lineal.design.design import Design, FormulaDesign
from lineal.errors import LinealError, cause_of
from lineal.language import mark, tr
from lineal.options import Options
from lineal.persistence.fields import File, list_of, read_matrix, require
from lineal.persistence.migrations import VERSION, migrated
from lineal.persistence.schema.design import CODING, DESIGN, XY, X, read_coding
from lineal.persistence.schema.fit import FIT
from lineal.persistence.schema.many import MANY
from lineal.persistence.schema.notes import NOTE
from lineal.results.many import ManyResults, Results, first_of, options_of
from lineal.results.result import FitResult
from lineal.tables.drafts import write_text
from lineal.version import __version__

FORMAT = "lineal model"  # untranslated
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(results: Results, path: str | os.PathLike[str]) -> None:
    first = first_of(results)
    many = results if isinstance(results, ManyResults) else None
    fits = [] if many is not None else results if isinstance(results, list) else [results]
    file = File(context={"coding": None if first.coding.design.batch else first.coding})
    body = {
        "options": _plain(options_of(results).portable()),
        "design": DESIGN.write(_remove_unfitted_levels(results), file),
        **CODING.write(first.coding, file),
        "notes": list_of(NOTE).write(first.notes, file),
        "several": isinstance(results, list),
        "fits": list_of(FIT).write(fits, file),
        "many": None if many is None else MANY.write(many, file),
        "matrices": file.matrices,
    }
    head = {"format": FORMAT, "version": VERSION, "lineal": __version__, "sha256": checksum(body)}
    pairs = (head | body).items()
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in pairs)
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def _remove_unfitted_levels(results: Results) -> Design:
    """The design, whose declared orders may name levels that no fitted row has."""
    coding = first_of(results).coding
    design = coding.design.whole
    if not isinstance(design, FormulaDesign) or not (design.declared or design.candidates):
        return design
    fitted = {name: set(levels) for name, levels in coding.column_levels.items()}
    if isinstance(results, ManyResults):
        fits = [fit for group in results.members or () for fit in group]
    else:
        fits = results if isinstance(results, list) else [results]
    for columns, levels in (each for fit in fits for each in fit.transformation.groupings):
        fitted.setdefault(":".join(columns), set()).update(levels.names)
    declared = {
        name: [level for level in order if level in fitted[name]]
        for name, order in design.declared.items()
        if name in fitted
    }
    candidates = design.candidates and replace(design.candidates, declared=declared)
    return replace(design, declared=declared, candidates=candidates)


def _plain(options: dict[str, Any]) -> Any:
    """With an infinite bound as text, since strict JSON has no such number."""
    return json.loads(json.dumps(options), parse_constant=lambda name: str(float(name)))


def checksum(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def is_model_file(path: str) -> bool:
    path = os.path.expanduser(path)
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(100)


@np.errstate(all="ignore")
def load(path: str | os.PathLike[str], language: str | None = None) -> Results:
    name = os.fspath(path)
    body = _parsed(name)
    if not isinstance(body, dict) or body.pop("format", None) != FORMAT:
        raise LinealError(
            tr("{file} is not a lineal model file. Make one with lineal fit -o.", file=name)
        )
    version = body.pop("version", None)
    body.pop("lineal", None)
    if type(version) is int and version > VERSION:
        raise LinealError(
            tr(
                "{file} has format version {version}, which needs a newer lineal.",
                file=name,
                version=version,
            )
        )
    try:
        if version not in range(1, VERSION + 1) or body.pop("sha256") != checksum(body):
            raise ValueError(tr("its content does not match its checksum"))
        file = File(list(map(read_matrix, body["matrices"])))
        return _restored(migrated(body, version, file), file, language)
    except _DAMAGE as error:
        cause = (
            tr("it lacks {key}", key=error)
            if isinstance(error, KeyError)
            else str(error).splitlines()[0]
        )
        raise LinealError(
            tr("The model file {file} is damaged: {cause}.", file=name, cause=cause.rstrip(".。"))
        ) from None


def _parsed(name: str) -> Any:
    path = os.path.expanduser(name)
    try:
        if os.path.getsize(path) > limits.MODEL_BYTES:
            limit = limits.MODEL_BYTES >> 30
            raise LinealError(
                tr("{file} is over {limit} GB, the limit for a model file.", file=name, limit=limit)
            )
        with open(path, "rb") as file:
            return json.load(file) if b"{" in file.peek(16)[:64] else None
    except OSError as error:
        raise LinealError(
            tr("Cannot read {file}: {reason}.", file=name, reason=cause_of(error))
        ) from None
    except json.JSONDecodeError, UnicodeError, RecursionError:
        message = tr("{file} is not a lineal model file, or is damaged or cut short.", file=name)
        raise LinealError(message) from None


def _restored(body: dict[str, Any], file: File, language: str | None) -> Results:
    options = Options.of(body["options"] | {"lang": language})
    notes = list_of(NOTE).read(body["notes"], file)
    coding = read_coding(body, file, DESIGN.read(body["design"], file))
    file = replace(file, context={"coding": coding, "notes": notes, "options": options})
    outcomes = len(options.quantiles or coding.design.response_names)
    if body["many"] is None:
        fits: list[FitResult] = list_of(FIT).read(body["fits"], file)
        require(len(fits) == (outcomes if body["several"] else 1), mark("fits"))
        return fits if body["several"] else fits[0]
    file.context["options"] = options.changed(by=None)
    size = coding.size
    sizes = {X: size, XY: size + 1, "packed": (size + 1) * (size + 2) // 2}
    parts = MANY.read(body["many"], file.scope(**sizes))
    many = ManyResults(coding=coding, options=options, notes=notes, **parts)
    require(len(many.estimates) == outcomes and len(many), mark("responses"))
    require(
        (many.groups is None, many.rows is None) == (not many.by, not options.window),
        mark("options"),
    )
    if options.window:
        owners = many.owners if many.owners is not None else np.zeros(1)
        require(owners.min() == 0 and owners.max() + 1 == len(many.groups or [0]), mark("groups"))
    else:
        require(
            len(many.groups or ()) == len(many) and (many.swept or many.members), mark("groups")
        )
        require(not many.members or len(many.members) == len(many), mark("groups"))
        require(all(len(fits) in (0, outcomes) for fits in many.members or ()), mark("groups"))
    return many
