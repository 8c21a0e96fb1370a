"""`python docs/reference.py` rewrites the generated part of reference.md from the code."""

# ruff: noqa: SLF001
import ast
import inspect
import re
from annotationlib import Format
from itertools import groupby
from pathlib import Path
from typing import get_overloads, is_typeddict

import lineal
from lineal import api
from lineal.cli import arguments
from lineal.cli.grammar import Parser
from lineal.language import speaking
from lineal.model import keywords
from lineal.model.path import Path as PenaltyPath
from lineal.model.table import Table
from lineal.options import SPECS, Options, help_for

PAGE = Path(__file__).with_suffix(".md")
MARKER = "<!-- `python docs/reference.py` writes everything below from the code. -->\n"
GUIDES = {
    "Rows": "[choosing rows](formulas.md#choosing-and-counting-rows), [gaps](missing.md), "
    "[time](time.md) and [test rows](comparing.md#holding-out-test-rows)",
    "Penalty": "[penalties](penalties.md) and [folds](comparing.md#folds)",
    "Choice of model": "[the automatic model](automatic.md) and [subsets](selection.md)",
    "Loss": "[outliers](robust.md)",
    "Errors": "[standard errors](inference.md)",
    "Groups": "[groups and windows](by-group.md)",
    "Reading": "[files](files.md)",
    "Running": "[big data](scale.md)",
    "Output": "[languages](language.md)",
}
HIDDEN = ("records",)  # not a stable interface


def table(header, rows):
    lines = [f"| {' | '.join(cell.replace('|', r'\|') for cell in row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])


def code(text):
    return f"`{text}`"


def listed(names):
    return ", ".join(map(code, names))


def prose(text):
    """On one line, and safe from being read as Markdown's emphasis or a tag."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    parts[::2] = [part.replace("*", r"\*").replace("<", "&lt;") for part in parts[::2]]
    return "".join(parts)


def signature(function):
    return inspect.signature(function, annotation_format=Format.STRING)


def option_types():
    nodes = ast.walk(ast.parse(inspect.getsource(keywords)))
    types = {n.target.id: ast.unparse(n.annotation) for n in nodes if type(n) is ast.AnnAssign}
    window = signature(get_overloads(api.fit)[-1]).parameters["window"].annotation
    return types | {"window": window.replace("Window", "int | Literal['expanding']")}


def option_row(name, kind):
    spec = SPECS[name]
    default = getattr(Options, name)
    flag = spec.get("flag", name.replace("_", "-"))
    flag = f"--no-{flag}" if default is True else f"--{flag} {spec['metavar']}".strip()
    text = prose(help_for(name))
    text = f"`False`: {text}" if default is True else text
    if needs := spec.get("needs"):
        text += f". Needs {'one of ' * (len(needs) > 1)}{listed(needs)}"
    kinds = re.split(r" \| (?![^\[]*\])", kind.removesuffix(" | None"))
    kinds = [re.sub(r"Literal\[(.*)\]", r"\1", each) for each in kinds]
    return f"{code(name)}<br>{code(flag)}", listed(kinds), code(repr(default)), text


def options():
    yield "## Options"
    yield (
        "Each option is shown as Python takes it, and as the command line does. `None` always "
        "stands for the default. A `Column` is a column's name or, in Python with arrays or a "
        "frame, its values. `Columns` is one of those or a list of them, and a `Bound` is a pair "
        "such as `(0, None)`. An option that would have no effect is an error."
    )
    types = option_types()
    for group, names in groupby(SPECS, lambda name: SPECS[name]["group"]):
        yield f"### {group}"
        yield f"See {GUIDES[group]}."
        rows = [option_row(name, types[name]) for name in names]
        yield table(["Option", "Type", "Default", "Meaning"], rows)


def docstring(text):
    """Its sections become lists. Its example is not a `pycon` block: other tests run it."""
    text, prompt, example = text.partition(">>> ")
    for paragraph in filter(str.strip, text.split("\n\n")):
        title, _, body = paragraph.partition("\n")
        if title == "Args:":
            entries = re.findall(r"^    (\w[\w, ]*): (.*(?:\n {8}.*)*)", body, re.MULTILINE)
            yield "\n".join(f"- {listed(n.split(', '))}: {prose(does)}" for n, does in entries)
        else:
            yield prose(f"Returns: {body}" if title == "Returns:" else paragraph)
    if prompt:
        yield f"```python\n{prompt}{example}\n```"


def callable_entry(title, function):
    whole = signature(function)
    whole = whole.replace(parameters=[p for n, p in whole.parameters.items() if n != "self"])
    yield f"### {code(title)}"
    yield f"```python\n{title}{whole.format(max_width=80, quote_annotation_strings=False)}\n```"
    yield from docstring(inspect.getdoc(function) or "")


def members(kind, chosen):
    found = inspect.getmembers(kind, chosen)
    return [(name, each) for name, each in found if name[0] != "_" and name not in HIDDEN]


def attribute_row(name, member):
    text = inspect.getdoc(member) or ""
    assert text.strip(), f"{name} needs a docstring"
    return code(name), code(signature(member.fget).return_annotation), prose(text)


def class_entry(kind, instance):
    yield f"## {kind.__name__}"
    yield from docstring(inspect.getdoc(kind))
    if attributes := members(kind, lambda member: isinstance(member, property)):
        yield table(["Attribute", "Type", "Holds"], [attribute_row(*each) for each in attributes])
    for name, method in members(kind, inspect.isfunction):
        yield from callable_entry(f"{instance}.{name}", method)


def functions():
    yield "## Functions"
    yield (
        'In the examples, `model` is `lineal.fit("price ~ area + age", "homes.csv")`. An '
        "`Array` is a NumPy array, and `pl` is polars. `Unpack[Name]` stands for one of the "
        "[sets of options](#sets-of-options). An argument of the type `Path` is a file's name. "
        "Every function and method also takes [`lang`](language.md)."
    )
    for name in ("fit", "load", "compare", "table", "path", "merge"):
        yield from callable_entry(f"lineal.{name}", getattr(lineal, name))


def option_sets(text):
    """Those that the signatures in `text` name."""
    rows = []
    for name in sorted(set(re.findall(r"Unpack\[(\w+)\]", text))):
        if is_typeddict(kind := getattr(keywords, name, None)):
            rows.append((code(name), grouped(kind.__optional_keys__)))
    yield "## Sets of options"
    yield table(["Name", "Options"], rows)


def grouped(names):
    """A whole group of options is named by a link to it."""
    parts = []
    for group, each in groupby(SPECS, lambda name: SPECS[name]["group"]):
        each = list(each)
        if set(each) <= set(names):
            parts.append(f"[{group}](#{group.lower().replace(' ', '-')})")
        else:
            parts += [code(name) for name in each if name in names]
    return ", ".join(parts)


def commands():
    yield "## Commands"
    yield "`lineal COMMAND --help` lists these too, and `lineal --version` prints the release."
    for name, (configure, purpose) in arguments._COMMANDS.items():
        parser = Parser(prog=f"lineal {name}", add_help=False)
        configure(parser)
        shared = [action.dest for action in parser._actions if action.dest in SPECS]
        rows = [
            (code(f"{', '.join(a.option_strings)} {a.metavar or ''}".strip()), prose(a.help))
            for a in parser._actions
            if a.dest not in SPECS
        ]
        yield f"### `lineal {name}`"
        yield f"{purpose[0].upper()}{purpose[1:]}."
        if parser.usage:
            yield f"```text\n{re.sub(r'\n +', '\n', parser.usage)}\n```"
        yield table(["Argument", "Meaning"], rows)
        yield f"It also takes these options: {grouped(shared)}."


def rendered():
    """The page as it should be now."""
    with speaking("en"):
        python = [
            *functions(),
            *class_entry(lineal.Model, "model"),
            *class_entry(Table, "table"),
            *class_entry(PenaltyPath, "path"),
        ]
        parts = [*options(), *commands(), *python, *option_sets("".join(python))]
    written = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    return written + MARKER + "\n" + "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(rendered(), encoding="utf-8", newline="\n")
