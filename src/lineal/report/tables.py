"""The report's tables, marked so that page.css can stack their rows on a narrow screen."""

from html import escape
from itertools import accumulate, zip_longest

from wcwidth import width

from lineal.presentation.layout import Grid

_LINE = 38  # digits across a screen of 360 px
_NAME = 14  # of them for a name, which may wrap


def html_table(grid: Grid) -> str:
    """Stacked, a row has its name on one line, as many columns as fit on the next, and the rest
    after them, each with its heading beside it."""
    head, *body = grid
    name, *widths = (_width(*column) for column in zip_longest(*grid, fillvalue=""))
    leading = [each for each, end in zip(widths, accumulate(widths), strict=True) if end <= _LINE]
    marks = ["", *(f' style="--share:{999 * each // sum(leading) / 10}%"' for each in leading)]
    marks += [f' data-heading="{escape(heading)}"' for heading in head[len(marks) :]]

    def line(row: list[str], tag: str) -> str:
        cells = zip_longest(marks, row, fillvalue="")
        return f"<tr>{''.join(f'<{tag}{at}>{escape(cell)}</{tag}>' for at, cell in cells)}</tr>"

    digits = min(name, _NAME) + sum(widths)
    style = "stacked" if digits > _LINE else "plain"
    opening = f'<table class="{style}" style="--digits:{digits + len(widths)}">'  # untranslated
    rows = "".join(line(row, "td") for row in body)
    return f"{opening}<thead>{line(head, 'th')}</thead><tbody>{rows}</tbody></table>"


def _width(heading: str, *cells: str) -> int:
    """With the gap before the column. A heading may wrap between its words."""
    return 1 + max(map(width, ["", *heading.split(), *cells]))
