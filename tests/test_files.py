"""A file as people save it gives the clean file's answer, or a message that names the cause."""

import datetime
import gzip
import re
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlwt
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError

FORMULA = "y ~ price + city + day + flag"


@pytest.fixture
def frame(rng):
    return pl.DataFrame(
        {
            "y": rng.normal(0, 5, 60).round(2),
            "price": rng.uniform(500, 90_000, 60).round(2),
            "city": rng.choice(["Oslo", "Zürich", "New York"], 60),
            "day": np.datetime64("2024-01-01") + rng.integers(0, 365, 60),
            "flag": rng.random(60) < 0.5,
        }
    )


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def respelt(frame, column, spell, **style):
    return frame.with_columns(pl.Series(column, [spell(v) for v in frame[column]])).write_csv(
        **style
    )


def dated(pattern):
    return lambda f: respelt(f, "day", lambda day: day.strftime(pattern))


def after_header(frame, line):
    return frame.write_csv().replace("\n", f"\n{line}\n", 1)


def aligned(frame, quote):
    return "".join(
        "".join(f"{quote * (' ' in str(v)) + str(v) + quote * (' ' in str(v)):14}" for v in row)
        + "\n"
        for row in [frame.columns, *frame.rows()]
    )


STYLES = {
    "semicolons": lambda f: f.write_csv(separator=";", decimal_comma=True),
    "quoted commas": lambda f: f.write_csv(decimal_comma=True),
    "tabs": lambda f: f.write_csv(separator="\t"),
    "pipes": lambda f: f.write_csv(separator="|"),
    "aligned": lambda f: aligned(f, ""),
    "aligned and quoted": lambda f: aligned(f, '"'),
    "all quoted": lambda f: f.write_csv(quote_style="always"),
    "padded": lambda f: f.write_csv().replace(",", " , "),
    "gzip": lambda f: gzip.compress(f.write_csv().encode()),
    "json lines": lambda f: f.write_ndjson(),
    "bom": lambda f: f.write_csv().encode("utf-8-sig"),
    "utf-16": lambda f: f.write_csv(separator="\t", line_terminator="\r\n").encode("utf-16"),
    "cp1252": lambda f: f.write_csv().encode("cp1252"),
    "crlf": lambda f: f.write_csv(line_terminator="\r\n"),
    "cr": lambda f: f.write_csv(line_terminator="\r"),
    "no last newline": lambda f: f.write_csv().strip(),
    "blank rows": lambda f: after_header(f, "\n  ") + "\n\n",
    "trailing separators": lambda f: f.write_csv().replace("\n", ",,\n"),
    "title": lambda f: "Sales, by city\nExported,2024-05-01\n\n" + f.write_csv(),
    "sep line": lambda f: "sep=;\n" + f.write_csv(separator=";"),
    "units": lambda f: after_header(f, "kg,EUR,,,"),
    "two headers": lambda f: "Outcome,Inputs,,,\n" + f.write_csv(),
    "footer": lambda f: f.write_csv() + "\nSource: a survey\n",
    "header case": lambda f: f.rename({"price": " ＰＲＩＣＥ ", "y": "Y"}).write_csv(),
    "row names": lambda f: f.with_row_index().write_csv().removeprefix("index,"),
    "multi-line note": lambda f: f.with_columns(note=pl.lit('a,\n"b"')).write_csv(),
    "stray quote": lambda f: f.write_csv().replace("\n", ",5'10\"\n"),
    "dollars": lambda f: respelt(f, "price", lambda v: f"${v:,.2f}"),
    "thousands of euros": lambda f: respelt(f, "price", lambda v: f"€{v / 1000:.5f}K"),
    "万": lambda f: respelt(f, "price", lambda v: f"{v / 10_000:.6f}万"),
    "points for thousands": lambda f: respelt(
        f, "price", lambda v: f"{v:,.2f}".translate(str.maketrans(",.", ".,")), separator=";"
    ),
    "percent": lambda f: respelt(f, "y", lambda v: f"{v}%"),
    "full width": lambda f: respelt(f, "y", lambda v: str(v).replace("-", "−").replace("1", "１")),
    "brackets": lambda f: respelt(f, "y", lambda v: f"({-v})" if v < 0 else str(v)),
    "capitals": lambda f: respelt(f, "flag", lambda v: str(v).upper()),
    **{
        pattern: dated(pattern)
        for pattern in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d %b %Y",
            "%B %d, %Y",
            "%Y年%m月%d日",
            "%Y-%m-%dT00:00+02:30",
        )
    },
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("chunked", [False, True])
def test_every_style_gives_the_clean_answer(frame, write, style, chunked, request):
    clean = lineal.fit(FORMULA, frame)
    if chunked:
        request.getfixturevalue("small_blocks")
    path = write(STYLES[style](frame))
    model = lineal.fit(FORMULA, path)
    assert (model.terms, model.n, model.n_dropped) == (clean.terms, 60, 0)
    assert_allclose(model.coef, clean.coef, 1e-9)
    assert clean.predict(path).tolist() == clean.predict(frame).tolist()


@pytest.mark.parametrize("kind", ["xlsx", "ods", "xls", "parquet", "arrow", "arrows"])
def test_binary_formats(frame, tmp_path, kind):
    path = tmp_path / f"t.{kind}"
    if kind == "xls":
        book = xlwt.Workbook()
        sheet = book.add_sheet("s")
        for i, row in enumerate([frame.columns, *frame.rows()]):
            for j, value in enumerate(row):
                sheet.write(
                    i, j, value, xlwt.easyxf(num_format_str="yyyy-mm-dd" if j == 3 else "general")
                )
        book.save(path)
    elif kind in ("xlsx", "ods"):
        frame.to_pandas().to_excel(path, startrow=2, startcol=1, index=False)
    else:
        {
            "parquet": frame.write_parquet,
            "arrow": frame.write_ipc,
            "arrows": frame.write_ipc_stream,
        }[kind](path)
    assert_allclose(lineal.fit(FORMULA, path).coef, lineal.fit(FORMULA, frame).coef, 1e-9)
    path.write_bytes(path.read_bytes()[:-700])
    with pytest.raises(LinealError, match="damaged"):
        lineal.fit(FORMULA, path)


def test_sheets_and_stored_digits(tmp_path):
    x = np.array([1.234, np.pi, 1e-11 / 3])
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"about": ["notes"]}).to_excel(book, sheet_name="readme")
        for name, slope in (("2023", 2), ("2024", 3)):
            pd.DataFrame({"x": [*x, "1,5"], "y": [*slope * x, slope * 1.5]}).to_excel(
                book, sheet_name=name
            )
    assert_allclose(lineal.fit("y ~ 0 + x", tmp_path / "t.xlsx", sheet=2024).coef, [3], 1e-14)
    with pytest.raises(LinealError, match=r"'2023' and '2024'.*option sheet"):
        lineal.fit("y ~ x", tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", ["最低分", "一本线", "录取人数"]),
        ("gbk", ["成绩", "a", "b"]),
        ("gbk", ["均績", "數學分析", "高等代數"]),
        ("big5", ["均績", "數學分析", "高等代數"]),
        ("shift_jis", ["売上", "気温", "来店者数"]),
        ("cp1252", ["Größe", "Temp (°C)", "Prix (€)"]),
    ],
)
def test_legacy_encodings(write, encoding, names):
    path = write(
        (
            ",".join(names) + "\n" + "".join(f"{i + 2 * i * i},{i},{i * i}\n" for i in range(300))
        ).encode(encoding)
    )
    assert lineal.fit(f"`{names[0]}` ~ .", path).terms[1:] == names[1:]


def test_an_encoding_that_shows_only_late(write, small_blocks):
    path = write(("y,g\n" + "1,a\n2,b\n" * 2000 + "3,黑龙江省哈尔滨\n").encode("gbk"))
    assert lineal.fit("y ~ g", path).terms[-1] == "g[T.黑龙江省哈尔滨]"


def column(write, cells, other="7", separator=",", **options):
    """The numbers read from cells, found by predicting y = x."""
    lines = [f'"{cell}"{separator}"{other}"' for cell in cells]
    path = write("\n".join([f"x{separator}other", *lines, ""]))
    return (
        lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [0, 1, 2]})
        .predict(path, 0.5, **options)["prediction"]
        .to_list()
    )


def test_marks_are_settled_by_column_then_file(write, small_blocks):
    assert column(write, ["8,672", "0,232"]) == pytest.approx([8.672, 0.232])
    assert column(write, ["8,672", "1,000,000"], other="1,5") == [8672, 1e6]
    assert column(write, ["8,672"], other="1.5") == [8672]
    assert column(write, ["8.672"], other="1,5", separator=";") == [8672]
    assert column(write, ["8,672"] * 20_000 + ["1,5"])[0] == 8.672
    assert column(write, ["8,672"], decimal=",") == [8.672]
    assert column(write, ["$1,234", "$110.5M", "-$3"]) == [1234, 110_500_000, -3]
    with pytest.raises(LinealError, match=r"ambiguous.*8,672.*decimal=','"):
        column(write, ["8,672", "1,250"])


def test_missing_spellings(write):
    cells = [
        "1",
        "NA",
        "N/A",
        "?",
        "-",
        "null",
        "#N/A",
        "",
        " ",
        "NaN",
        "-200",
        "-200.0",
        "none yet",
    ]
    assert column(write, cells, na=[-200, "none yet"]) == [1] + [None] * 12


@pytest.mark.parametrize("stray", ["abc", "5M", "1,2,3", "12 kg"])
def test_a_late_stray_is_an_error(write, stray):
    path = write("y,x\n" + "1.5,2.5\n2.5,3\n" * 30_000 + f'4,"{stray}"\n5,6\n')
    with pytest.raises(LinealError, match=rf"'x'.*row 60002.*'{stray}'"):
        lineal.fit("y ~ x", path)


def test_namibia_is_a_level_but_a_gap_is_not(write):
    rows = "y,country,colour\nNA,DE,red\n" + "1,NA,red\n2,DE,NA\n4,FR,blue\n3,FR,None\n" * 3
    model = lineal.fit("y ~ country", write(rows))
    assert (
        model.terms[-1] == "country[T.NA]" and model.predict(write("country\nNA\n", "n.csv")) == 1
    )
    assert lineal.fit("y ~ colour", write(rows)).terms[1:] == ["colour[T.blue]", "colour[T.red]"]


def test_day_and_month_are_never_guessed(write):
    path = write("y,day\n1,01/02/2024\n2,02/02/2024\n3,03/02/2024\n")
    with pytest.raises(LinealError, match="date_order='dmy'"):
        lineal.fit("y ~ day", path)
    model = lineal.fit("y ~ day", path, date_order="dmy")
    assert model.predict({"day": np.array([datetime.date(2024, 2, 10)], "M8[D]")}) == 10
    with pytest.raises(LinealError, match="held dates"):
        model.predict({"day": [45_332]})


def test_no_header(write):
    path = write("1 2 a\n2 4.1 b\n3 6 a\n4 8.3 b\n")
    assert lineal.fit("V2 ~ V1", path).n == lineal.fit("b ~ a", path, names="a,b,c").n == 4


def test_a_dot_leaves_out_identifiers_and_says_so(write):
    model = lineal.fit(
        "y ~ .", write(",name,y,x,\n" + "".join(f"{i},n{i}x,{i % 7},{i % 5},\n" for i in range(30)))
    )
    assert model.terms == ["Intercept", "x"] and re.search(
        "unnamed column 1 and name", model.notes[0]
    )


def test_a_total_is_not_a_row(write):
    model = lineal.fit("y ~ x", write("省,y,x\n甲,1,1\n乙,2,3\n丙,4,4\n合计,7,8\n"))
    assert model.n == 3 and "合计" in model.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("y,x\n", "no rows"),
        ("y,x,x\n1,2,3\n", "duplicate"),
        ("y,x,z\n1,2,3\n2,3,4\n3,4", "row 4.*cut short"),
        ("y,x\n1,2\n2,3,4\n3,5\n4,4\n", "3 fields in row 3"),
        ('y,x,z\n1,2,a\n2,3,"b', "quote opens in row 3"),
        ("y,x\n$1,2\n€2,3\n", "mixes currencies"),
        ("y,x\n" + "".join(f"{i},{i} {'kg' if i else 'g'}\n" for i in range(20)), "mixes units"),
        (gzip.compress(b"y,x\n1,2\n" * 900)[:-9], "cut short"),
        (bytes(range(256)) * 20, "binary"),
        ('{"y": 1, "x": 2}\n{"y": 2, "x"', "row 2"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_broken_files_get_one_clear_message(write, content, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit("y ~ x", write(content))


def far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "y", 1
    book.save(path)


def packed_zeros(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/a.xml", "w") as member,
    ):
        for _ in range(1100):
            member.write(bytes(1 << 20))


OVERSIZED = {
    "line": lambda path: path.write_bytes(gzip.compress(b"y,x\n" + b"1" * (200 << 20), 1)),
    "levels": lambda path: path.write_text(
        "y,x\n" + "".join(f"1,id{i}z\n" for i in range(300_000))
    ),
    "columns": lambda path: pl.DataFrame(
        np.eye(3, 12_000), ["y", "x", *map(str, range(11_998))]
    ).write_parquet(path),
    "cells": far_cell,
    "unpacked": packed_zeros,
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
@pytest.mark.parametrize("excess", OVERSIZED)
def test_limits_refuse_under_a_cap_on_memory_and_time(tmp_path, excess):
    OVERSIZED[excess](tmp_path / "t")
    capped = ["sh", "-c", 'ulimit -d 1500000; ulimit -t 20; exec "$@"', "sh", sys.executable]
    done = subprocess.run(
        [*capped, "-m", "lineal", "fit", "y ~ x + .", tmp_path / "t"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "limit" in done.stderr
