import io
import os
import re
import subprocess
import sys

import numpy as np
import openpyxl
import oslex
import polars as pl
import pytest
from numpy.testing import assert_allclose
from wcwidth import wcswidth

import lineal


@pytest.fixture
def saved(cli, table):
    pl.DataFrame(table).write_csv("data.csv")
    assert cli("fit", "y ~ x + g", "data.csv", "-o", "m.json").status == 0
    return lineal.load("m.json")


def test_json_is_alone_on_standard_output(cli, saved):
    done = cli("fit", "y ~ x + I(2 * x)", "--json", "data.csv")
    assert done.json["coef"]["I(2 * x)"] is None and "aliased" in done.err
    assert done.json == lineal.fit("y ~ x + I(2 * x)", "data.csv").to_dict()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_or_a_full_disk_gives_no_traceback(saved, table, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    pl.concat([pl.DataFrame(table)] * 200).write_csv("long.csv")
    command = [sys.executable, "-m", "lineal", "predict", "m.json", "long.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10_000)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    with open("/dev/full", "wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 2 and done.stderr.count(b"\n") == 1 and b"space" in done.stderr


def test_columns_may_be_named_by_option(cli, saved):
    assert (
        list(cli("fit", "-y", "y", "-x", "x", "-x", "g", "data.csv", "--json").json["coef"])
        == saved.terms
    )
    assert len(cli("fit", "-y", "y", "data.csv", "--json").json["coef"]) == 7


def test_predictions_stand_beside_the_input(cli, saved, table):
    frame = pl.read_csv(io.StringIO(cli("predict", "m.json", "data.csv", "--interval", "0.95").out))
    assert frame.columns == [*table, "prediction", "lower", "upper", "status"]
    assert frame[:, 6:].equals(saved.predict("data.csv", 0.95))
    cli("predict", "m.json", "data.csv", "--interval", "0.95", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet").equals(frame)


def test_score(cli, saved, table):
    errors, scores = (
        table["y"] - saved.predict(table),
        cli("score", "m.json", "data.csv", "--json").json,
    )
    want = [90, np.sqrt(np.mean(errors**2)), np.abs(errors).mean(), saved.r2]
    assert_allclose([scores[key] for key in ("n", "rmse", "mae", "r2")], want)


def test_text_never_becomes_a_formula(cli, saved):
    notes = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "{=1}", "-5", "plain"]
    pl.DataFrame({"x": -1.5, "g": "a", "=note": notes}).write_csv("new.csv")
    frame = pl.read_csv(io.StringIO(cli("predict", "m.json", "new.csv").out))
    assert frame["'=note"].to_list() == ["'" + note for note in notes[:4]] + notes[4:]
    cli("predict", "m.json", "new.csv", "-o", "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["C"]] == [
        (n, "s") for n in ["=note", *notes]
    ]
    assert sheet["A2"].value == -1.5


def test_an_output_never_replaces_an_input(cli, saved, tmp_path):
    os.symlink("data.csv", "link.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cli("fit", "y ~ x", "d*.csv", "-o", "./data.csv").status == 2
    assert cli("predict", "m.json", "data.csv", "-o", "link.csv").status == 2
    with pytest.raises(lineal.LinealError, match="is an input"):
        lineal.fit("y ~ x", "data.csv").save("data.csv")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_failed_run_leaves_nothing(cli, saved, tmp_path, small_blocks, output):
    (tmp_path / "bad.csv").write_text("x,g\n" + "1.5,a\n" * 3000 + "1,a,3\n")
    (tmp_path / output).write_text("earlier")
    before = set(tmp_path.iterdir())
    assert "row 3002" in cli("predict", "m.json", "bad.csv", "-o", output).err
    assert set(tmp_path.iterdir()) == before and (tmp_path / output).read_text() == "earlier"


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "y ~ x", "absent.csv"],
        ["fit", "data.csv"],
        ["fit", "y ~ x", "data.csv", "--rige", "1"],
        ["predict", "data.csv", "data.csv"],
        ["predict", "m.json", "data.csv", "--interval", "95"],
        ["fit", "y ~ x", "data.csv", "-o", "no/m.json"],
    ],
)
def test_bad_input_exits_2_with_one_message(cli, saved, arguments):
    done = cli(*arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)


def test_chinese_names_line_up(table):
    lines = str(
        lineal.fit(
            "均績 ~ 數學分析 + b", {"均績": table["y"], "數學分析": table["x"], "b": table["z"]}
        )
    ).splitlines()
    assert len({wcswidth(line) for line in (*lines[3:5], *lines[6:8])}) == 1


def test_standard_input_in_an_ascii_locale():
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    text = "y,分\n1,1\n3,2\n5,3\n".encode()
    done = subprocess.run(
        [sys.executable, "-m", "lineal", "fit", "y ~ .", "-"],
        input=text,
        capture_output=True,
        env=environment,
    )
    assert "分 " in done.stdout.decode()


def test_the_bundled_example(cli):
    assert "district[T.hills]" in cli("example").out


def test_advice_is_spelt_for_the_interface_and_runs(cli):
    rows = "".join(f"{k},{k * k % 7}\n" for k in range(12))
    with open("t.csv", "w") as file:
        file.write(f"x,peak flow\n{rows}5,-it's\n")
    with pytest.raises(lineal.LinealError, match=r"""give na="-it's" .* C\(`peak flow`\)"""):
        lineal.fit("`peak flow` ~ x", "t.csv")
    advice = re.search(r"give (.*) if", cli("fit", "`peak flow` ~ x", "t.csv").err)[1]
    assert cli("fit", "`peak flow` ~ x", "t.csv", *oslex.split(advice), "--json").json["n"] == 12
    assert (
        "--lags has no effect without --cov HAC"
        in cli("fit", "y ~ x", "t.csv", "--lags=1", "--names=x,y", "--na=-it's").err
    )


@pytest.mark.parametrize("output", [("-o", "result.xlsx"), ("--report", "report.docx")])
def test_an_output_is_not_written_under_the_name_of_another_format(cli, tmp_path, output):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n2,5\n3,4\n4,9\n")
    assert "so name it" in cli("fit", "y ~ x", "t.csv", *output).err
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
