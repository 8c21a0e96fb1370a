"""Running the code in a Markdown page. `python tests/pages.py PAGE...` rewrites what it prints.

`pycon` and `console` blocks show input and output; `python` and `sh` blocks are not run. A block
that opens with `csv title="NAME"` is saved as that file. A command's output may start or end with a
line of `...`, and then keeps as many of its last or first paragraphs as the page shows.
"""

import contextlib
import doctest
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r'^```(pycon|console|csv title="(.+?)")\n(.*?)^```', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
ELLIPSIS = "...\n"


def shell(command):
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        ["bash", "-c", command], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert done.returncode == 0 and "lineal: " not in done.stderr, done.stderr
    return done.stdout


def abridged(output, shown):
    """As much of the output as the page shows of it."""
    paragraphs = output.strip("\n").split("\n\n")
    count = shown.count("\n\n") + 1
    if shown == ELLIPSIS:
        return shown
    if shown.startswith(ELLIPSIS):
        return ELLIPSIS + "\n\n".join(paragraphs[-count:]) + "\n"
    if shown.endswith("\n" + ELLIPSIS):
        return "\n\n".join(paragraphs[:count]) + "\n" + ELLIPSIS
    return output


def console(text):
    for command, shown in COMMAND.findall(text):
        yield f"$ {command}\n{abridged(shell(command), shown)}"


def pycon(text, page, names):
    for example in doctest.DocTestParser().get_examples(text):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(example.source, page.name, "single"), names)
        yield ">>> " + example.source.rstrip().replace("\n", "\n... ") + "\n" + output.getvalue()


def rendered(page):
    """The page with each block's output as it is now. Works in the current folder."""
    if not page.name.startswith("tutorial"):  # whose reader has only a new install
        for path in (ROOT / "src/lineal/data/homes.csv", *ROOT.glob("examples/*.py")):
            shutil.copy(path, ".")
        for folder in ("src", "examples"):
            os.symlink(ROOT / folder, folder)
    names = {}

    def run(block):
        kind, file, text = block.groups()
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text, encoding="utf-8")
            return block[0]
        lines = console(text) if kind == "console" else pycon(text, page, names)
        return f"```{kind}\n{''.join(lines)}```"

    return BLOCK.sub(run, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    os.environ["LINEAL_LANG"] = "en"
    for page in [Path(name).resolve() for name in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            page.write_text(text := rendered(page), encoding="utf-8")
            for picture in filter(os.path.exists, re.findall(r"\]\(([\w-]+\.png)\)", text)):
                shutil.copy(picture, page.parent)
