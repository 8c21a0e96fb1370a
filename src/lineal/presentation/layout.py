"""Numbers and tables as text for people."""

import re
from collections.abc import Sequence
from html import escape
from math import isnan
from typing import Any

lazy from wcwidth import wcswidth

from lineal.errors import printable

Grid = list[list[str]]  # with its heading first
Section = list[str] | Grid  # lines, or a table
_WORDS = {
    "\\": "backslash",
    "~": "asciitilde",
    "^": "asciicircum",
    "<": "less",
    ">": "greater",
    "|": "bar",
}
_MARKDOWN = re.compile(r"([\\`*_\[\]<>|$&~])")
_LATEX = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    | {c: rf"\text{word}{{}}" for c, word in _WORDS.items()}
    | {"–": "--", "∞": r"$\infty$", "²": "$^2$"}
)


def probability(p: float | None) -> str:
    if p is None or isnan(p):
        return "–"
    return "<0.0001" if p < 1e-4 else f"{p:.4f}"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return wcswidth(text)


def text_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first row is the heading. Names go to the left and figures to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            row[0] + gaps[0],
            *(gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)),
        ]
        lines.append("  ".join(cells).rstrip())
    return [lines[0], "─" * (sum(widths) + 2 * len(widths) - 2), *lines[1:]]


def html_table(rows: Sequence[Sequence[str]]) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        sides = ["left", *["right"] * (len(row) - 1)]
        cells = (
            f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>'
            for s, c in zip(sides, row, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    return f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def as_text(sections: Sequence[Any]) -> str:
    def lines(section: Any) -> list[str]:
        return list(map(printable, section)) if isinstance(section[0], str) else text_table(section)

    return "\n\n".join("\n".join(lines(section)) for section in sections if section)


def as_html(sections: Sequence[Any]) -> str:
    def markup(section: Any) -> str:
        return (
            f"<p>{'<br>'.join(map(escape, section))}</p>"
            if isinstance(section[0], str)
            else html_table(section)
        )

    # The class keeps MathJax from reading dollar signs in names as mathematics.
    return (  # untranslated
        '<div class="tex2jax_ignore '
        f'mathjax_ignore">{"".join(map(markup, filter(None, sections)))}</div>'
    )


def keyed(title: str, grids: dict[str, Grid]) -> Grid:
    """Tables with the same heading as one, with a first column that tells them apart."""
    head = [title, *next(iter(grids.values()))[0]]
    return [head, *([key, *row] for key, grid in grids.items() for row in grid[1:])]


def in_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\1", printable(text))


def in_latex(text: str) -> str:
    """After a line break, LaTeX would read a bracket or a star as an option of the break."""
    return "{}" * text.lstrip().startswith(("[", "*")) + printable(text).translate(_LATEX)


def markdown_table(rows: Grid, alignment: str = "--:") -> str:
    cells = [list(map(in_markdown, row)) for row in rows]
    cells.insert(1, [":--", *[alignment] * (len(rows[0]) - 1)])
    return "".join(f"| {' | '.join(row)} |\n" for row in cells)


def latex_table(rows: Grid) -> str:
    head, *body = (" & ".join(map(in_latex, row)) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([opening, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])
