"""The table for Word and for Excel, with three rules: above and below it, and below its head."""

import re

lazy import docx
lazy import xlsxwriter
lazy from docx.enum.table import WD_TABLE_ALIGNMENT
lazy from docx.enum.text import WD_ALIGN_PARAGRAPH
lazy from docx.oxml import OxmlElement
lazy from docx.oxml.ns import qn
lazy from docx.shared import Pt
lazy from wcwidth import wcswidth

from lineal.presentation.paper.content import Cell, Row, Sheet

_HEAVY = 12  # eighths of a point
_LIGHT = 6
_TEXT_WIDTH = 432  # points, between the margins of a page


def _ruled(sheet: Sheet) -> list[tuple[Row, dict[str, int]]]:
    rows = [*sheet.head, *sheet.body, *sheet.foot]
    rules: list[dict[str, int]] = [{} for _ in rows]
    rules[0]["top"] = _HEAVY
    rules[len(sheet.head) - 1]["bottom"] = _LIGHT
    rules[-1]["bottom"] = _HEAVY
    return list(zip(rows, rules, strict=True))


def _widths(sheet: Sheet) -> list[int]:
    columns = zip(*sheet.head, *sheet.body, *sheet.foot, strict=True)
    return [min(max(wcswidth(c.text + c.stars) for c in column), 40) + 3 for column in columns]


def write_docx(sheet: Sheet, path: str) -> None:
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    style = document.styles["Normal"]
    style.font.name = "Times New Roman"
    style.font.size = Pt(10 if len(sheet.head[0]) < 7 else 8)
    style.paragraph_format.space_after = Pt(0)
    if sheet.title:
        document.add_paragraph(sheet.title).alignment = WD_ALIGN_PARAGRAPH.CENTER
    table = document.add_table(0, len(sheet.head[0]))
    table.alignment = WD_TABLE_ALIGNMENT.CENTER
    widths = _widths(sheet)
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(_TEXT_WIDTH * width / sum(widths))
    for row, rules in _ruled(sheet):
        for k, (cell, place) in enumerate(zip(row, table.add_row().cells, strict=True)):
            paragraph = place.paragraphs[0]
            paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if k else WD_ALIGN_PARAGRAPH.LEFT
            paragraph.add_run(cell.text)
            if cell.stars:
                paragraph.add_run(cell.stars).font.superscript = True
            if rules:
                borders = OxmlElement("w:tcBorders")
                for side, size in rules.items():
                    borders.append(
                        OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): str(size)})
                    )
                place._tc.get_or_add_tcPr().append(borders)  # noqa: SLF001  (it has no interface)
    document.add_paragraph().add_run(sheet.note).font.size = Pt(8)
    document.save(path)


def write_xlsx(sheet: Sheet, path: str) -> None:
    """Figures are numbers, unrounded, whose formats show the stars and the brackets. All else is
    written as text, since left to itself xlsxwriter turns '=…' into a formula."""
    book = xlsxwriter.Workbook(path, {"in_memory": True})
    cells = book.add_worksheet()
    cells.hide_gridlines(2)
    cells.fit_to_pages(1, 0)
    for column, width in enumerate(_widths(sheet)):
        cells.set_column(column, column, width)
    top = int(bool(sheet.title))
    if sheet.title:
        cells.write_string(0, 0, sheet.title)
    ruled = _ruled(sheet)
    for line, (row, rules) in enumerate(ruled, top):
        borders = {side: size // _LIGHT for side, size in rules.items()}
        for column, cell in enumerate(row):
            look = borders | {"align": "center" if column else "left", "num_format": _picture(cell)}
            if cell.value is not None:
                cells.write_number(line, column, cell.value, book.add_format(look))
            elif cell.text:
                cells.write_string(line, column, cell.text, book.add_format(look))
            else:
                cells.write_blank(line, column, None, book.add_format(look))
    cells.write_string(top + len(ruled), 0, sheet.note)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError behind it


def _picture(cell: Cell) -> str:
    if cell.value is None:
        return "@"
    decimals = re.search(r"\.([0-9]+)", cell.text)
    number = "#,##0" + ("." + "0" * len(decimals[1]) if decimals else "")
    number = "0.00E+00" if "e" in cell.text else number
    return (
        f'"("{number}")"' if cell.text[0] == "(" else number + f'"{cell.stars}"' * bool(cell.stars)
    )
