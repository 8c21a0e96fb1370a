"""The table as text, Markdown, HTML and LaTeX. Users' words are escaped, and stay words."""

from html import escape

from lineal.language import tr
from lineal.presentation.layout import in_latex, in_markdown, markdown_table, text_table
from lineal.presentation.paper.content import Cell, Row, Sheet

_RULE = "1.5px solid"  # untranslated


def as_text(sheet: Sheet) -> str:
    """Stars and closing brackets hang to the right, so that the last digits line up."""
    rows = [*sheet.head, *sheet.body, *sheet.foot]
    room = max(1, *(len(cell.stars) for row in rows for cell in row))

    def padded(cell: Cell) -> str:
        bracket = cell.value is not None and cell.text.endswith(")")
        return cell.text + cell.stars.ljust(room - bracket)

    first, rule, *lines = text_table([[row[0].text, *map(padded, row[1:])] for row in rows])
    body = len(sheet.head) - 1
    foot = body + len(sheet.body)
    parts = [sheet.title, rule, first, *lines[:body], rule, *lines[body:foot], rule, *lines[foot:]]
    return "\n".join(filter(None, [*parts, rule, sheet.note]))


def as_markdown(sheet: Sheet) -> str:
    rows = [[c.text + c.stars for c in row] for row in (*sheet.head, *sheet.body, *sheet.foot)]
    title = f"Table: {in_markdown(sheet.title)}\n\n" * bool(sheet.title)
    note = f"\n{in_markdown(sheet.note)}\n" * bool(sheet.note)
    return title + markdown_table(rows, ":-:") + note


def as_html(sheet: Sheet) -> str:
    def cell(each: Cell, tag: str, side: str) -> str:
        stars = f"<sup>{each.stars}</sup>" * bool(each.stars)
        style = f"text-align:{side};padding:0.1em 0.7em;font-weight:normal"
        return f'<{tag} style="{style}">{escape(_typeset(each, "−"))}{stars}</{tag}>'

    def section(name: str, rows: list[Row], tag: str, style: str) -> str:
        lines = (
            cell(first, tag, "left") + "".join(cell(c, tag, "center") for c in rest)
            for first, *rest in rows
        )
        return f'<{name} style="{style}">{"".join(f"<tr>{line}</tr>" for line in lines)}</{name}>'

    parts = [  # untranslated
        f"<caption>{escape(sheet.title)}</caption>" * bool(sheet.title),
        section("thead", sheet.head, "th", f"border-top:{_RULE};border-bottom:1px solid"),
        section("tbody", [*sheet.body, *sheet.foot], "td", f"border-bottom:{_RULE}"),
    ]
    # The class keeps MathJax from reading dollar signs in names as mathematics.
    return (  # untranslated
        '<div class="tex2jax_ignore mathjax_ignore"><table style="border-collapse:collapse">'
        f"{''.join(parts)}</table><p><small>{escape(sheet.note)}</small></p></div>"
    )


def as_page(sheet: Sheet) -> str:
    title = escape(sheet.title or tr("Regression table"))
    head = f'<meta charset="utf-8"><title>{title}</title>'  # untranslated
    body = f"<body>{as_html(sheet)}</body>"
    return f"<!doctype html>\n<html><head>{head}</head>{body}</html>\n"  # untranslated


def as_latex(sheet: Sheet) -> str:
    """It needs no package. With a title, it is a float with a caption."""

    def cell(each: Cell) -> str:
        text = in_latex(each.text) if each.value is None else _typeset(each, "$-$")
        return text + f"$^{{{each.stars}}}$" * bool(each.stars)

    count = len(sheet.head[0])
    lines = [rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
    for rows in filter(None, [sheet.head, sheet.body, sheet.foot]):
        lines += [*(" & ".join(map(cell, row)) + r" \\" for row in rows), r"\hline"]
    if sheet.note:
        lines.append(rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {in_latex(sheet.note)}}}")
    lines.append(r"\end{tabular}")
    if sheet.title:
        caption = rf"\caption{{{in_latex(sheet.title)}}}"
        lines = [r"\begin{table}[htbp]", r"\centering", caption, *lines, r"\end{table}"]
    return "\n".join([*lines, ""])


def _typeset(cell: Cell, minus: str) -> str:
    return cell.text if cell.value is None else cell.text.replace("-", minus)
