"""Models side by side, read back from each format."""

import re
from html.parser import HTMLParser

import docx
import numpy as np
import openpyxl
import polars as pl
import pytest

import lineal
from lineal import LinealError

HOSTILE = r"=1+1 <b>&_$% \input{x} | *价*"


@pytest.fixture
def models(table):
    frame = pl.DataFrame(table).with_columns(k=pl.int_range(90) % 9, big=pl.col("z") * 1e5)
    return [
        lineal.fit("y ~ x + I(x^2) + g", frame, cov="HC1"),
        lineal.fit("y ~ x + I(x**2) + big | k + h", frame, cluster="k", weights="w"),
    ]


def rows_of(table):
    lines = table.to_markdown().replace("\\", "").splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:1] == "|"]


def test_it_has_each_estimate_its_error_and_the_facts_of_the_fit(models):
    rows = rows_of(lineal.table(models))
    by_name = {
        row[0]: (row[1:], below[1:]) for row, below in zip(rows, [*rows[1:], []], strict=True)
    }
    for k, model in enumerate(models):
        for term, coef, se, p in model.table()["term", "coef", "se", "p"].rows():
            shown, error = (cells[k] for cells in by_name[term.replace("**", "^")])
            assert shown.count("*") == (p < 0.1) + (p < 0.05) + (p < 0.01)
            assert (
                abs(float(shown.strip("*")) - coef) < se / 20
                and abs(float(error[1:-1]) / se - 1) < 0.05
            )
    assert by_name["k effects"][0] == ["No", "Yes"] and by_name["N"][0] == ["90", "90"]
    assert by_name["Errors"][0] == ["HC1", "Clustered (k)"]
    assert by_name["R²"][0] == [f"{model.r2:.3f}" for model in models]


def test_labels_order_omission_and_digits(models):
    table = lineal.table(
        dict(zip("AB", models, strict=True)),
        labels={"I(x**2)": "Square", "y": "Yield"},
        order=["g", "I(x^2)"],
        omit=["Intercept", "big"],
        digits=1,
        stars=False,
    )
    rows = rows_of(table)
    assert rows[0] == ["", "A", "B"] and rows[2] == ["", "Yield", "Yield"]
    assert [row[0] for row in rows[3:11:2]] == ["g[T.b]", "g[T.c]", "Square", "x"]
    assert rows[3][1] == f"{models[0].coef[3]:.1f}" and "*" not in str(table)
    assert rows_of(lineal.table(models, labels=["A", "B"]))[0] == rows[0]


def test_users_text_stays_text_in_every_format(models, tmp_path):
    table = lineal.table(models, labels={"x": HOSTILE}, title=HOSTILE)
    for suffix in ("docx", "xlsx", "html", "tex", "md", "txt"):
        table.export(tmp_path / f"t.{suffix}")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [(sheet[at].value, sheet[at].data_type) for at in ("A1", "A4")] == [(HOSTILE, "s")] * 2
    assert sheet["B4"].value == pytest.approx(models[0].coef[1], rel=1e-14)
    assert docx.Document(tmp_path / "t.docx").tables[0].cell(2, 0).text == HOSTILE
    texts = []
    parser = HTMLParser()
    parser.handle_data = texts.append
    parser.feed((tmp_path / "t.html").read_text(encoding="utf-8"))
    assert texts.count(HOSTILE) == 3
    latex = (tmp_path / "t.tex").read_text(encoding="utf-8")
    assert r"\input" not in latex and not re.search(r"(?<!\\)[%_]", latex)
    assert {
        len(re.findall(r"(?<!\\)\|", line))
        for line in table.to_markdown().splitlines()
        if line[:1] == "|"
    } == {4}


def test_a_word_table_has_three_lines(models, tmp_path):
    lineal.table(models, tmp_path / "t.docx")
    rows = docx.Document(tmp_path / "t.docx").tables[0].rows
    rules = {
        (k, side)
        for k, row in enumerate(rows)
        for side in re.findall(r"<w:(top|bottom|left|right) ", row._tr.xml)
    }
    assert rules == {(0, "top"), (1, "bottom"), (len(rows) - 1, "bottom")}


def test_the_command_gives_the_same_and_spares_its_inputs(models, cli):
    for name, model in zip(("a.json", "b.json"), models, strict=True):
        model.save(name)
    out = cli(
        "table",
        "a.json",
        "b.json",
        "--labels",
        "x=Size",
        "--order=big",
        "--digits=2",
        "--plot=c.png",
    ).out
    assert out.strip() == str(lineal.table(models, labels={"x": "Size"}, order="big", digits=2))
    assert cli("table", "a.json", "-o", "a.json").status == 2 and lineal.load("a.json").n == 90


def test_collections_and_other_kinds_of_model(table):
    others = [{"lasso": 0.1}, {"loss": "mm"}, {"quantile": [0.25, 0.75]}, {"by": "h"}]
    models = [lineal.fit("y ~ x + z", table, **options) for options in others]
    rows = rows_of(
        lineal.table(
            [*models, lineal.fit("y ~ s(x) + z", table), lineal.fit(table["x"], table["y"])]
        )
    )
    assert rows[0][1:] == ["(1)", "(2)", "0.25", "0.75", "u", "v", "(7)", "(8)"]
    assert rows[4][1] == "" and "*" not in rows[3][1]


def test_an_event_study_is_drawn_in_order_of_time(rng):
    period, firm = np.tile(np.arange(-12, 13), 20), np.arange(500) // 25
    treat = firm % 2
    data = {
        "y": treat * period.clip(0) + rng.normal(size=500),
        "treat": treat,
        "period": period,
        "firm": firm,
    }
    models = [
        lineal.fit(f"y ~ {terms}", data)
        for terms in ("treat:C(period, ref=-1) | firm + period", "C(treat) * C(period, ref=-1)")
    ]
    for figure in (models[0].plot("coefficients"), lineal.table(models).plot()):
        for drawn in figure.axes[0].containers:
            times, coef = drawn[0].get_data()
            assert np.array_equal(np.round(np.array(times, float)), np.arange(-12, 13))
            assert np.allclose(np.array(coef, float), np.insert(models[0].coef[1:], 11, 0))


@pytest.mark.parametrize(
    "settings",
    [
        {"order": "nothing"},
        {"labels": {"xx": "X"}},
        {"labels": ["one"]},
        {"digits": -1},
        {"path": "t.pdf"},
        {"stars": [5]},
    ],
)
def test_refusals(models, settings):
    with pytest.raises(LinealError):
        lineal.table(models, **settings)


def _labels(*models):
    return [line.split("  ")[0] for line in str(lineal.table(models)).splitlines()]


def test_only_one_quantity_shares_a_row(table):
    first, second, last = sorted(set(table["g"]))[:3]
    frame = pl.DataFrame(table).with_columns(t=pl.int_range(pl.len()))
    plain = lineal.fit("y ~ g + lag(x)", frame, time="t")
    respelt = lineal.fit("y ~ C(g) + lag(x, 1)", frame, time="t")
    assert _labels(plain, respelt) == _labels(plain, plain)
    assert {f"g[T.{last}]", f"g[{last}]"} <= set(_labels(plain, lineal.fit("y ~ g - 1", frame)))
    fewer = lineal.fit("y ~ g", frame, where=f"g != '{first}'")
    assert {f"g[T.{last}]", f"g[T.{last}] (against {second})"} <= set(_labels(plain, fewer))


def test_models_go_in_one_list(models):
    with pytest.raises(LinealError, match="in one list"):
        lineal.table(*models[:2])
