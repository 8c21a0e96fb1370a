"""Titles, comments, totals and other rows that are no data."""

import datetime

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError

X = [1, 2, 3, 5, 8, 9]
Y = [2.5, 3.9, 6.2, 9.8, 17.1, 18.4]
LINE = np.polyfit(X, Y, 1)[::-1]


@pytest.fixture
def write(tmp_path):
    def write(text, name="t.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def rows(pattern, start=0, stop=6):
    return "".join(pattern.format(k=k, x=X[k], y=Y[k]) + "\n" for k in range(start, stop))


NAMED = "n{k},{x},{y}"
LAYOUTS = {
    "comment names": "# readings\n# x y\n" + rows("{x} {y}"),
    "comment with commas": "#x,y\n" + rows("{x},{y}"),
    "many comments": "# y against x\n" * 150 + "k x y\n" + rows("{k} {x} {y}"),
    "inner comment": "x,y\n" + rows("{x},{y}", 0, 3) + "# moved, later\n" + rows("{x},{y}", 3),
    "spare note": "x,y\n" + rows("{x},{y},", 0, 5) + rows("{x},{y},check", 5),
    "trailing words": "x y\n" + rows("{x} {y}", 0, 1) + rows("{x} {y} Provisional", 1),
    "row names": '"x" "y"\n' + rows('"{k}" {x} {y}'),
    "bare row names": "x y g\n" + rows("r{k} {x} {y} a"),
    "ditto marks": "x,y,t\n" + rows('{x},{y},"'),
    "open quote": "x,y,t\n" + rows('{x},{y},"so', 0, 1) + rows("{x},{y},a", 1),
    "repeated header": "x,y\n" + rows("{x},{y}", 0, 3) + "Site B,\nx,y\n" + rows("{x},{y}", 3),
    "second table": "x,y\n" + rows("{x},{y}") + "\nCosts\na,b,c\n" + "1,2,3\n" * 30,
    "first table": "a,b,c\n" + "1,2,3\n" * 30 + "\nx,y\n" + rows("{x},{y}"),
    "other periods": "t,x,y\n"
    + rows("19260{x},{x},{y}")
    + "\nAnnual\nt,x,y\n1927,4,40\n1928,5,9\n",
    "marks": "x y sun\n" + rows("{x} {y} ---", 0, 5) + rows("{x} {y}* 5.3# Provisional", 5),
    "descriptions": "t,x,y\n地区,全国,全国\n频度,月,月\n单位,万吨,万人\n" + rows(NAMED),
    "year row": "t,x,y,z\n,2012,2012,2012\n" + rows(NAMED + ",1"),
    "long footnote": "n,x,y\n" + rows(NAMED) + "注:1.初步数,,\n2.按不变价计算,,\n",
    "notes": "x,y,z\n" + rows("{x},{y},1") + ",an estimate,gauge moved\n",
    "total on top": "n,x,y\n全国,28,57.9\n" + rows(NAMED),
    "total and mean": "n,x,y\n" + rows(NAMED) + "合  计,28,57.9\n平均,4.67,9.65\n",
    "blank total": "n,x,y\n" + rows(NAMED) + ",28,57.9\n",
    "total among years": "year,x,y\n" + rows("202{k},{x},{y}") + "Total,28,57.9\n",
    "total with a rate": "n,x,y,rate\n" + rows(NAMED + ",0.{x}") + "Total,28,57.9,0.55\n",
    "subtotals": (
        f"n,x,y\n{rows(NAMED, 0, 3)}North total,6,12.6\n{rows(NAMED, 3)}South total,22,45.3\n"
        "Grand Total,28,57.9\n"
    ),
    "subtotals above": f"n,x,y\n小计,6,12.6\n{rows(NAMED, 0, 3)}小计,22,45.3\n{rows(NAMED, 3)}",
    "in rows": f"数据库:年度\n指标,a,b,c,d,e,f\nx,{str(X)[1:-1]}\ny,{str(Y)[1:-1]}\n注:初步\n",
    "World Bank": (
        '"Data Source","WDI",\n\n"Country","Indicator","1990","1991","1992","1993","1994","1995",\n'
        f'"Chad","x",{str(X)[1:-1]},\n"Chad","y",{str(Y)[1:-1]},\n"Chad","z",,,,,,,\n'
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_clean_line(layout, write):
    model = lineal.fit("y ~ x", write(LAYOUTS[layout]))
    assert (model.n, model.n_dropped) == (6, 0)
    assert_allclose(model.coef, LINE)


@pytest.mark.parametrize(
    "text",
    [
        "n,x,y\nShell,1,2\nBP,2,3\nEni,4,4\nTotal,5,8\n",
        "n,x,y\na,1,1\nb,2,4\nc,3,4\ncentre,2,3\n",
        "x,y\n1,1\n2,4\n3,4\n6,9\n",
        "n,x,y\na,1,1\nb,2,4\nc,3,4\n,5,2\n",
    ],
)
def test_a_label_or_a_sum_alone_loses_no_row(text, write):
    assert lineal.fit("y ~ x", write(text)).n == 4


@pytest.mark.parametrize("level", ["Total", "Average", ""])
def test_a_level_that_adds_up_by_chance_is_kept(level, write):
    rng = np.random.default_rng(0)
    cells = zip(["Shell", "BP", level] * 60, *rng.integers(1, 4, (2, 180)), strict=True)
    text = "firm,x,y\n" + "".join(f"{firm},{x},{y}\n" for firm, x, y in cells)
    assert lineal.fit("y ~ x", write(text)).n == 180


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        ("# x y of tank\n" + rows("{k} {x} {y} 7 7"), "option names", {"names": "k,x,y,a,b"}),
        ("y,x\n1,1\n2,3\n\nx,y\n" + rows("{x},{y}"), "skip=4", {"skip": 4}),
        ("a title\n" * 300 + "x,y\n" + rows("{x},{y}"), "no column", {"skip": 300}),
    ],
    ids=["comment", "two tables", "long title"],
)
def test_a_doubtful_layout_is_refused_and_an_option_reads_it(text, message, options, write):
    with pytest.raises(LinealError, match=message):
        lineal.fit("y ~ x", write(text))
    assert_allclose(lineal.fit("y ~ x", write(text), **options).coef, LINE)


def test_commas_within_numbers_are_no_row_names(write):
    with pytest.raises(LinealError, match="3 fields"):
        lineal.fit("y ~ x", write("x,y\n" + "".join(f"{k},{k},{k}00\n" for k in range(1, 9))))


def test_transpose_from_the_command_line(write, cli):
    path = write(f"x,{str(X)[1:-1]}\ny,{str(Y)[1:-1]}\n")
    assert f"{LINE[1]:.4f}"[:-1] in cli("fit", "y ~ .", path, "--transpose").out


def test_a_sheet_is_read_as_it_shows(tmp_path, write):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range(0, 0, 1, 0, "class")
        sheet.merge_range(0, 1, 0, 2, "first")
        sheet.merge_range(0, 3, 0, 4, "final")
        sheet.write_row(1, 1, ["mark", "time", "mark", "time"])
        sheet.merge_range(2, 0, 4, 0, "1班")
        sheet.merge_range(5, 0, 7, 0, "2班")
        sheet.write_column(2, 1, np.divide(X, 100), book.add_format({"num_format": "0%"}))
        times = [datetime.time(0, 1, k * k) for k in range(6)]
        sheet.write_column(2, 2, times, book.add_format({"num_format": "mm:ss"}))
        sheet.write_column(2, 3, Y)
    model = lineal.fit("final_mark ~ first_mark + first_time + class", tmp_path / "t.xlsx")
    columns = np.column_stack([np.ones(6), X, 60 + np.arange(6) ** 2, np.arange(6) > 2])
    assert_allclose(model.coef, np.linalg.lstsq(columns, Y)[0])
    new = write("class,first_mark,first_time\n2班,5%,01:09\n")
    assert model.predict(new) == pytest.approx(columns[3] @ model.coef)


def test_predict_has_a_row_for_each_record(write):
    model = lineal.fit("y ~ x", {"x": X, "y": 2 * np.array(X)})
    path = write("n,x\nq,<0.5\n,\na,1\n\nb,2\nTotal,3\n,\n")
    assert model.predict(path, 0.9)["prediction"].round(9).to_list() == [None, None, 2, 4, 6, None]


def test_a_sum_under_another_label_is_fitted_with_a_note(write):
    text = "n,x,y\nChad,2800,5790\n" + "".join(
        f"n,{100 * x},{100 * y}\n" for x, y in zip(X, Y, strict=True)
    )
    model = lineal.fit("y ~ x", write(text))
    assert model.n == 7 and "'Chad'" in model.notes[0]


def test_rows_to_predict_are_transposed_for_one_predictor(write):
    path = write(LAYOUTS["in rows"])
    assert_allclose(lineal.fit("y ~ x", path).predict(path), np.polyval(LINE[::-1], X))


def test_measurements_in_the_first_row_are_no_header(write):
    assert lineal.fit("y ~ x", write(rows("{x}平米,{y}万元/套")), names="x,y").n == 6
