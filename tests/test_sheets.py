"""A sheet's cells come back as it shows them."""

import re
import zipfile
from datetime import time, timedelta

import openpyxl
import pytest
import xlsxwriter
import xlwt
from odf import opendocument, style, table, text

from lineal.errors import LinealError
from lineal.tables.base import Reading
from lineal.tables.text.sheets import MinutesSeconds, Percent, Uncomputed, read_sheet

LAP = 754 / 86400
FORMATS = [
    ("General", 0.59, 0.59),
    ("0%", 0.59, Percent(0.59)),
    ("0.00%", 1, Percent(1)),
    ("0%", "none", "none"),
    ("0%", True, True),
    ('[Red]0.0%" up"', 0.59, Percent(0.59)),
    ('0.0"%"', 5.9, 5.9),
    (r"0.0\%", 5.9, 5.9),
    ("0.0_%", 5.9, 5.9),
    ("[$%-409]0.0", 5.9, 5.9),
    ('"a;b"0%', -0.5, Percent(-0.5)),
    ('0%;(0%);"-"', -0.5, Percent(-0.5)),
    ("0.0;0%", 0.5, 0.5),
    ("0.0;0%", -0.5, Percent(-0.5)),
    ("[<1]0%;0.0", 0.5, Percent(0.5)),
    ("[<1]0%;0.0", 2.5, 2.5),
    ("[>9]0;[>1]0%;0.0", 2.5, Percent(2.5)),
    ("0%;@", -0.5, Percent(-0.5)),
    ("00000", 501, "00501"),
    ("00000", 1.5, 1.5),
    ("mm:ss", LAP, MinutesSeconds(seconds=754)),
    ("[mm]:ss.0;@", 10 * LAP, MinutesSeconds(seconds=7540)),
    ("h:mm", 0.5, time(12)),
    ("[h]:mm:ss", 1.25, timedelta(hours=30)),
]


def read(path, **options):
    return read_sheet(str(path), path.name, Reading(**options))


def typed(cells):
    return [(type(cell), cell) for cell in cells]


def rewrite(path, part, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    changed = change(parts[part])
    assert changed != parts[part]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (parts | {part: changed}).items():
            archive.writestr(name, content)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book"


def write_formats(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("notes")
        sheet = book.add_worksheet("data")
        for i, (code, value, _) in enumerate(FORMATS):
            sheet.write_row(i, 0, [0.5] * 27)
            sheet.write(i, 27, value, book.add_format({"num_format": code}))
        sheet.write_blank(90, 90, None, book.add_format({"num_format": "0%"}))


def assert_formats(rows):
    assert typed(row[-1] for row in rows) == typed(shown for _, _, shown in FORMATS)
    assert {type(row[0]) for row in rows} == {float}


@pytest.mark.parametrize("piece", [100, 1 << 20])
def test_number_formats_in_xlsx(path, monkeypatch, piece):
    monkeypatch.setattr("lineal.tables.text.books.parts.PIECE_BYTES", piece)
    write_formats(path)
    assert_formats(read(path).rows)


@pytest.mark.parametrize(
    "change",
    [
        lambda xml: re.sub(r' r="\w+"', "", xml),
        lambda xml: re.sub(r'( r="AB1\d")( s="\d+")', r"\2\1", xml),
        lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    ],
    ids=["no addresses", "style first", "prefixes"],
)
def test_xlsx_as_other_programs_write_it(path, change):
    write_formats(path)
    rewrite(path, "xl/worksheets/sheet2.xml", change)
    assert_formats(read(path).rows)


def test_number_formats_in_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for i, (code, value, _) in enumerate(FORMATS):
        sheet.write(i, 0, 0.5)
        sheet.write(i, 1, value, xlwt.easyxf(num_format_str=code))
    book.save(path)
    assert_formats(read(path).rows)


def test_a_cells_own_style_outranks_its_rows_and_columns(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        percent = book.add_format({"num_format": 9})
        sheet.set_column(0, 0, None, percent)
        sheet.set_row(1, None, percent)
        sheet.write_row(0, 0, [0.1, 0.2])
        sheet.write_row(1, 0, [0.3, 0.4])
        sheet.write(1, 0, 0.3, book.add_format({"num_format": "0.0"}))
    assert [list(map(type, row)) for row in read(path).rows] == [[Percent, float], [float, Percent]]


def write_ods(path, sheets, hidden=()):
    """Each row is its repeats and its cells; each cell its text and its attributes."""
    book = opendocument.OpenDocumentSpreadsheet()
    hide = style.Style(name="hide", family="table")
    hide.addElement(style.TableProperties(display="false"))
    book.automaticstyles.addElement(hide)
    for name, rows in sheets.items():
        sheet = table.Table(name=name, **({"stylename": hide} if name in hidden else {}))
        for repeats, cells in rows:
            row = table.TableRow(numberrowsrepeated=repeats)
            for shown, attributes in cells:
                cell = table.TableCell(**attributes)
                if shown:
                    cell.addElement(text.P(text=shown))
                row.addElement(cell)
            sheet.addElement(row)
        book.spreadsheet.addElement(sheet)
    book.save(str(path))


def test_ods(path):
    share = ("59%", {"valuetype": "percentage", "value": 0.59, "numbercolumnsrepeated": 2})
    cells = [
        ("12:34", {"valuetype": "time", "timevalue": "PT00H12M34S"}),
        ("12:34", {"valuetype": "time", "timevalue": "PT12H34M00S"}),
        ("30:00:00", {"valuetype": "time", "timevalue": "PT30H00M00S"}),
        ("#DIV/0!", {"valuetype": "float", "value": 0, "formula": "of:=1/0"}),
        ("", {"formula": "of:=1+1"}),
        ("007", {"valuetype": "float", "value": 7}),
    ]
    group = ("a", {"valuetype": "string", "numberrowsspanned": 3})
    gap = ("", {})
    rows = [(1, [gap]), (1, [group]), (2, [gap, share]), (1, cells), (1000, [gap])]
    write_ods(path, {"old": [(9, [share])], "data": rows}, hidden=["old"])
    sheet = read(path)
    assert sheet.name == "data"
    assert sheet.merged == [(1, 0, 3, 0)]
    assert typed(sheet.rows[3][:4]) == typed(["", Percent(0.59), Percent(0.59), ""])
    times = [MinutesSeconds(seconds=754), timedelta(minutes=754), timedelta(hours=30)]
    assert typed(sheet.rows[4]) == typed([*times, "#DIV/0!", Uncomputed("#N/A"), "007"])


def test_hidden_sheets_are_read_only_by_choice(path):
    with xlsxwriter.Workbook(path) as book:
        for name in ["data", "old", "older"]:
            book.add_worksheet(name).write_row(0, 0, ["x", name])
        book.get_worksheet_by_name("old").hide()
        book.get_worksheet_by_name("older").very_hidden()
    assert read(path).rows == [["x", "data"]]
    assert read(path, sheet="older").rows == [["x", "older"]]


def test_a_hidden_sheet_is_named_when_nothing_else_has_cells(path):
    book = xlwt.Workbook()
    book.add_sheet("front")
    hidden = book.add_sheet("back")
    hidden.write(0, 0, "x")
    hidden.visibility = 1
    book.save(path)
    with pytest.raises(LinealError, match=r"hidden: 'back'.*option sheet"):
        read(path)


def test_merged_ranges_are_cut_to_the_rows_and_not_filled(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:B9", "a")
        sheet.merge_range("F1:G1", "")
        sheet.write_column("C2", [1, 2])
    sheet = read(path)
    assert sheet.merged == [(1, 1, 2, 1)]
    assert [row[1] for row in sheet.rows] == ["", "a", ""]


def test_merged_ranges_in_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    sheet.write_merge(1, 2, 0, 1, "a")
    sheet.write(2, 2, 1)
    book.save(path)
    assert read(path).merged == [(1, 0, 2, 1)]


def test_overlapping_ranges_meet_the_limit(path, monkeypatch):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:B1", "a")
        sheet.write("Z10", 1)
    more = '<mergeCell ref="A1:XFD1048576"/><mergeCell ref="A2:Z10"/></mergeCells>'
    rewrite(path, "xl/worksheets/sheet1.xml", lambda xml: xml.replace("</mergeCells>", more))
    monkeypatch.setattr("lineal.limits.WORKBOOK_CELLS", 300)
    with pytest.raises(LinealError, match="merged ranges"):
        read(path)


def test_errors_and_computed_zeros(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for j, result in enumerate([0, 2, "#DIV/0!", "#N/A"]):
            sheet.write_formula(0, j, "=Z1", None, result)
    assert read(path).rows == [[0, 2, "#DIV/0!", "#N/A"]]


def test_the_zero_that_stands_for_an_uncomputed_formula_is_no_number(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_row(0, 0, [0, "=A1+1", 1])
    assert typed(read(path).rows[0]) == typed([0.0, Uncomputed("#N/A"), 1.0])
    rewrite(path, "xl/workbook.xml", lambda xml: xml.replace('fullCalcOnLoad="1"', ""))
    assert read(path).rows == [[0, 0, 1]]


def test_a_formula_with_no_result(path):
    book = openpyxl.Workbook()
    book.active.append([0, "=A1+1", 1])
    book.save(path)
    assert type(read(path).rows[0][1]) is Uncomputed


@pytest.mark.parametrize("part", ["xl/styles.xml", "xl/workbook.xml"])
def test_damaged_xml(path, part):
    write_formats(path)
    rewrite(path, part, lambda xml: xml[:-30])
    with pytest.raises(LinealError, match="damaged"):
        read(path)


def test_a_cell_far_out_in_an_ods_sheet_meets_the_limit(path):
    gaps = ("", {"numbercolumnsrepeated": 16_000})
    far = [gaps, ("1", {"valuetype": "float", "value": 1})]
    write_ods(path, {"data": [(1_000_000, [gaps]), (1, far)]})
    with pytest.raises(LinealError, match="spans over"):
        read(path)
