"""The messages in the source, beside those in a catalogue.

`python tests/catalogue.py` adds new messages to the Chinese catalogue, untranslated, drops those
that have gone, compiles it, and lists its faults.
"""

import ast
import re
from pathlib import Path
from string import Formatter

from babel.messages.catalog import Message
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po

SOURCE = Path(__file__).resolve().parents[1] / "src/lineal"
CHINESE = SOURCE / "locale/zh/LC_MESSAGES/lineal.po"
MARKERS = {"tr": 1, "mark": 1, "tr_count": 2}
PROSE = re.compile(r"[A-Za-z]{2,},? [a-z]{2,}")
# What a reader may have to type, and so must find unchanged in a translation.
CODE = re.compile(r"""\w+='[^']*'|(?<![\w-])--[a-z-]+|\b[a-z_]+\(\)|%\(\w+\)[sr]""", re.ASCII)


def _marked(node):
    return isinstance(node, ast.Call) and MARKERS.get(getattr(node.func, "id", None), 0)


def messages(paths):
    """Each message's English, or its singular and plural, with the file that it is first in."""
    found = {}
    for path in paths:
        nodes = filter(_marked, ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        for node in sorted(nodes, key=lambda node: node.lineno):
            texts = node.args[: _marked(node)]
            if all(isinstance(text, ast.Constant) for text in texts):
                forms = tuple(text.value for text in texts)
                found.setdefault(
                    forms if forms[1:] else forms[0], path.relative_to(SOURCE).as_posix()
                )
    return found


def unmarked(paths):
    """Prose that no catalogue would get, unless its line ends with `# untranslated`."""
    for path in paths:
        text = path.read_text(encoding="utf-8")
        lines = text.splitlines()
        tree = ast.parse(text)
        spared = set()
        for node in ast.walk(tree):
            spared.update(node.args[: _marked(node)] if _marked(node) else ())
            if isinstance(node, ast.Expr):
                spared.add(node.value)
            elif isinstance(node, ast.stmt) and "# untranslated" in lines[node.lineno - 1]:
                spared.update(ast.walk(node))
        for node in ast.walk(tree):
            prose = isinstance(node, ast.Constant) and PROSE.search(str(node.value))
            if prose and node not in spared and "# untranslated" not in lines[node.end_lineno - 1]:
                yield f"{path.relative_to(SOURCE)}:{node.lineno}: unmarked {node.value[:50]!r}"


def read(path=CHINESE):
    with open(path, "rb") as file:
        return read_po(file, abort_invalid=True)


def _fields(text):
    return {part[1:] for part in Formatter().parse(text) if part[1] is not None}


def faults(catalogue, wanted):
    entries = {entry.id: entry for entry in catalogue if entry.id}
    yield from (f"missing: {key!r}" for key in wanted if key not in entries)
    yield from (f"not in the source: {key!r}" for key in entries if key not in wanted)
    for key, entry in entries.items():
        english, chinese = (key[1], entry.string[0]) if entry.pluralizable else (key, entry.string)
        if not chinese or entry.fuzzy:
            yield f"untranslated: {key!r}"
        elif _fields(english) != _fields(chinese):
            yield f"other fields: {key!r}"
        elif set(CODE.findall(english)) - set(CODE.findall(chinese)):
            yield f"other code: {key!r}"
        elif english.count("he option ") > chinese.count("选项"):
            yield f"an option is not called 选项: {key!r}"


def updated(catalogue, wanted):
    known = {entry.id: entry.string for entry in catalogue if entry.id}
    for key in known:
        del catalogue[key]
    for key, path in wanted.items():
        blank = ("",) if isinstance(key, tuple) else ""
        catalogue[key] = entry = Message(key, known.get(key, blank), [(path, None)])
        entry.flags.clear()
    return catalogue


def sources():
    return sorted(path for path in SOURCE.rglob("*.py") if "kernels" not in path.parts)


if __name__ == "__main__":
    wanted = messages(sources())
    catalogue = updated(read(), wanted)
    with open(CHINESE, "wb") as file:
        write_po(file, catalogue, width=100)
    with open(CHINESE.with_suffix(".mo"), "wb") as file:
        write_mo(file, catalogue)
    print(*faults(catalogue, wanted), *unmarked(sources()), sep="\n")
