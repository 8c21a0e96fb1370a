"""Stata, SPSS and SAS files, and formats that are refused by name."""

import datetime as dt
import gzip
import pickle
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.orc
import pyreadstat
import pytest
import scipy.io
import sklearn.datasets
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError

WRITERS = {
    "dta": pyreadstat.write_dta,
    "old dta": partial(pyreadstat.write_dta, version=10),
    "sav": pyreadstat.write_sav,
    "zsav": partial(pyreadstat.write_sav, compress=True),
    "por": pyreadstat.write_por,
    "sas7bdat": pyreadstat.write_sas7bdat,
    "xpt": pyreadstat.write_xport,
    "old xpt": partial(pyreadstat.write_xport, file_format_version=5),
}
GRADES = {1: "low", 2: "mid", 10: "high"}


@pytest.fixture
def frame(table):
    days = [dt.date(2024, 1, 1 + i % 7) for i in range(90)]
    codes = np.resize([10, 1, 2], 90)
    columns = {name: table[name] for name in "yxg"}
    return pd.DataFrame(columns | {"day": days, "grade": codes})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


@pytest.mark.parametrize("format", WRITERS)
def test_a_file_gives_the_fit_of_its_frame(frame, path, format, monkeypatch):
    monkeypatch.setattr("lineal.tables.statistical._CHUNK_CELLS", 117)
    frame.loc[3, "x"] = np.nan
    WRITERS[format](frame, path)
    formula = 'y ~ x + g + I(day >= "2024-01-03")'
    model = lineal.fit(formula, path)
    expected = lineal.fit(formula, frame)
    assert model.n == 89
    assert_allclose(model.coef, expected.coef, 1e-9)
    with pytest.warns(lineal.LinealWarning, match="missing x"):
        assert_allclose(expected.predict(path), expected.predict(frame), 1e-9)


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("share", [0.3, 0.91])
def test_a_file_that_is_cut_short_is_refused(frame, path, format, share):
    WRITERS[format](frame, path)
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * share) | 1])
    with pytest.raises(LinealError, match=r"(Stata|SPSS|SAS).* damaged or cut short"):
        lineal.fit("y ~ x", path)


@pytest.mark.parametrize("format", ["dta", "sav"])
def test_value_labels_are_levels_in_the_order_of_their_codes(frame, path, format):
    WRITERS[format](frame, path, variable_value_labels={"grade": GRADES})
    model = lineal.fit("y ~ grade", path)
    assert model.terms == ["Intercept", "grade[T.mid]", "grade[T.high]"]
    by_code = lineal.fit("y ~ C(grade)", frame)
    assert_allclose(model.coef, by_code.coef)
    assert_allclose(by_code.predict(path), model.predict(path))
    for formula in ("grade ~ x", "y ~ I(grade)", "y ~ x + I(grade > 1)"):
        assert_allclose(lineal.fit(formula, path).coef, lineal.fit(formula, frame).coef)
    high = lineal.fit('y ~ I(grade == "high")', path)
    assert_allclose(high.coef, lineal.fit("y ~ I(grade == 10)", frame).coef)
    assert lineal.fit("y ~ grade", path, na="10").n == 60


def test_codes_with_one_label_stay_apart(frame, path):
    labels = {1: "first", 2: "other", 10: "other"}
    pyreadstat.write_sav(frame, path, variable_value_labels={"grade": labels})
    assert lineal.fit("y ~ grade", path).terms[1:] == ["grade[T.other (2)]", "grade[T.other (10)]"]


def test_a_few_labels_do_not_make_a_factor(frame, path):
    frame["scale"] = np.resize([1, 2, 3, 4, 5], 90)
    frame.loc[:4, "x"] = -9
    labels = {"scale": {1: "never", 5: "always"}, "x": {-9: "refused"}}
    pyreadstat.write_dta(frame, path, variable_value_labels=labels)
    model = lineal.fit("y ~ x + scale", path)
    assert model.terms == ["Intercept", "x", "scale"]
    assert "-9 (refused)" in model.notes[0]
    assert lineal.fit("y ~ x + scale", path, na="-9").n == 85


def test_declared_missing_values(frame, path):
    frame.loc[:4, "x"] = 99
    frame.loc[5, "g"] = "z"
    missing = {"x": [{"lo": 90, "hi": 100}], "g": ["z"], "grade": [10]}
    labels = {"x": {99: "refused"}, "grade": GRADES}
    pyreadstat.write_sav(frame, path, missing_ranges=missing, variable_value_labels=labels)
    assert lineal.fit("y ~ x + g", path).n == 84
    assert lineal.fit("y ~ grade", path).terms == ["Intercept", "grade[T.mid]"]
    tagged = pd.DataFrame({"y": [1, 2, 4, 5.0], "x": [1, "a", 2, 4]})
    pyreadstat.write_dta(
        tagged, path, missing_user_values={"x": ["a"]}, variable_value_labels={"x": {"a": "gone"}}
    )
    assert_allclose(lineal.fit("y ~ x", path).coef, np.polyfit([1, 2, 4], [1, 4, 5], 1)[::-1])


@pytest.mark.parametrize(
    ("format", "shown", "value"),
    [
        ("dta", "%tdDD/NN/CCYY", 23377),
        ("dta", "%tcCCYY-NN-DD_HH:MM", 23377 * 86_400_000),
        ("sav", "SDATE10", (dt.date(2024, 1, 2) - dt.date(1582, 10, 14)).days * 86_400),
        ("xpt", "WORDDATE18.", 23377),
        ("xpt", "DATETIME20.", 23377 * 86_400),
    ],
)
def test_a_display_format_makes_a_date(path, format, shown, value):
    frame = pd.DataFrame({"y": [1, 2, 3, 5.0], "t": [0, 0, float(value), float(value)]})
    WRITERS[format](frame, path, variable_format={"t": shown})
    assert lineal.fit("y ~ C(t)", path).terms[1] == "C(t)[T.2024-01-02]"


def test_the_encoding_of_an_old_file(frame, path):
    pyreadstat.write_dta(frame.replace({"g": {"b": "bbbb"}}), path, version=10)
    path.write_bytes(path.read_bytes().replace(b"bbbb", "北京".encode("gbk")))
    assert "g[T.北京]" in lineal.fit("y ~ g", path, encoding="gbk").terms


def test_predictions_repeat_the_columns(frame, path, cli):
    pyreadstat.write_dta(frame, path, variable_value_labels={"grade": GRADES})
    assert cli("fit", "y ~ .", path, "-o", "m.json").status == 0
    assert cli("predict", "m.json", path, "-o", "p.csv").status == 0
    written = pl.read_csv("p.csv")
    assert written["grade"].to_list() == frame["grade"].tolist()
    assert written["day"][0] == "2024-01-01"
    assert written["prediction"].null_count() == 0


def test_pandas_is_not_needed(frame, path):
    pyreadstat.write_dta(frame, path, variable_value_labels={"grade": GRADES})
    program = (
        "import sys; sys.modules['pandas'] = None; import lineal; "
        "print(lineal.fit('y ~ .', sys.argv[1]).n)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True) == "90\n"


def write_sqlite(frame, path):
    with closing(sqlite3.connect(path)) as connection:
        frame.to_sql("your_table", connection, index=False)


def write_arff(frame, path):
    head = "% a comment\n@RELATION r\n@attribute y numeric\n@attribute x numeric\n@data\n"
    path.write_text(head + frame.to_csv(header=False, index=False))


CONVERTIBLE = {
    "pickle": lambda frame, path: path.write_bytes(pickle.dumps(frame)),
    "SQLite": write_sqlite,
    "ORC": pd.DataFrame.to_orc,
    "Avro": lambda frame, path: pl.from_pandas(frame).write_avro(path),
    "JSON array": lambda frame, path: frame.to_json(path, orient="records"),
    "ARFF": write_arff,
    "libsvm": lambda f, path: sklearn.datasets.dump_svmlight_file(f[["x"]], f["y"], str(path)),
}


@pytest.mark.parametrize("format", CONVERTIBLE)
def test_the_advice_for_another_format_runs(frame, path, format):
    frame = frame[["y", "x"]]
    CONVERTIBLE[format](frame, path)
    with pytest.raises(LinealError, match=format) as refusal:
        lineal.fit("y ~ x", path)
    code = str(refusal.value).split(": ", 1)[1].partition(". Load")[0]
    modules = (lineal, pd, pl, pyarrow, scipy, sklearn, sqlite3)
    result = eval(code, {module.__name__: module for module in modules})
    model = result if format == "libsvm" else lineal.fit("y ~ x", result)
    assert_allclose(model.coef, lineal.fit("y ~ x", frame).coef, 1e-8)


def zipped(*members):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            for member in members:
                archive.writestr(member, "y,x\n")

    return write


def holding(content):
    return lambda path: path.write_bytes(content)


NAMED = {
    "R object": holding(gzip.compress(b"X\n\0\0\0\3\0\4\4\0")),
    "R workspace": holding(gzip.compress(b"RDX3\nX\n\0\0\0\3")),
    "HDF5": holding(b"\x89HDF\r\n\x1a\n\0\0"),
    "MATLAB": lambda path: scipy.io.savemat(path, {"x": [1]}, appendmat=False),
    "NumPy array": holding(b"\x93NUMPY\1\0"),
    "NumPy arrays": zipped("x.npy"),
    "PDF": holding(b"%PDF-1.7\n1 0 obj\n"),
    "word processor": zipped("[Content_Types].xml", "word/document.xml"),
    "zip archive of 'a.csv' and 'b.csv'": zipped("a.csv", "b.csv"),
    "HTML": holding(b"\n<!DOCTYPE html>\n<table>"),
    "XML": holding(b"<data>\n<row><y>1</y></row></data>"),
    "tar archive": lambda path: pd.DataFrame({"y": [1]}).to_csv(path, compression="tar"),
    "bzip2": lambda path: pd.DataFrame({"y": [1]}).to_csv(path, compression="bz2"),
    "gzipped": holding(gzip.compress(b"PAR1\x15\0")),
}


@pytest.mark.parametrize("format", NAMED)
def test_another_format_is_named(path, format):
    NAMED[format](path)
    with pytest.raises(LinealError, match=format):
        lineal.fit("y ~ x", path)


@pytest.mark.parametrize("first", ["ORCID", "PAR1", "BMI", "<DATE>", "FEA1", "[m]", "$FL2"])
def test_a_name_that_looks_like_a_signature(path, first):
    path.write_text(f"{first},y,x\n1,2,3\n2,3,5\n3,5,6\n")
    assert lineal.fit("y ~ x", path).n == 3


def test_times_of_day_are_not_libsvm(path):
    path.write_text("1 9:30\n2 9:30\n4 10:45\n5 10:45\n")
    assert lineal.fit("y ~ t", path, names=["y", "t"]).n == 4


@pytest.mark.parametrize("option", [{"skip": 1}, {"transpose": True}], ids=str)
def test_a_statistical_file_refuses_options_of_layout(option, tmp_path):
    pd.DataFrame({"x": [1, 2, 3], "y": [1, 2, 4]}).to_stata(tmp_path / "t.dta")
    with pytest.raises(lineal.LinealError, match="does not apply"):
        lineal.fit("y ~ x", tmp_path / "t.dta", **option)
