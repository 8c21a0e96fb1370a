import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import warnings
from functools import cache, partial
from html import unescape
from itertools import combinations
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import mslex
import numpy as np
import polars as pl
import pytest
from fontTools import subset
from fontTools.ttLib import TTFont
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from oracles import correlated

import lineal
from lineal.language import LANGUAGES, speaking
from lineal.report import style
from lineal.report.shells import command_lines

NASTY = "<script>document.title='run'</script> $\\frac{ & _"


def pictures(page):
    return [base64.b64decode(each).decode() for each in re.findall(r"base64,([^\"]+)", page)]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {}),
        ("log(y) ~ bs(x, df=4) * h", {"weights": "w"}),
        ("y ~ x + z + g", {"lasso": "cv", "test_size": 0.3, "bounds": {"x": (0, 9)}}),
        ("y ~ x + C(g) | h", {"cluster": "g"}),
        ("y ~ x + I(2 * x)", {"quantile": 0.5}),
    ],
)
def test_a_report_has_its_parts_and_a_command_that_reproduces_it(table, cli, formula, options):
    pl.DataFrame(table).write_csv("my table.csv")
    model = lineal.fit(formula, "my table.csv", **options)
    model.report("r.html")
    page = Path("r.html").read_text()
    assert len(pictures(page)) >= 5 and "http" not in page.replace("http-equiv", "")
    assert re.search(
        "equation.*Findings.*Coefficients.*Plots.*What was read",
        page.partition("<body>")[2],
        re.DOTALL,
    )
    command = shlex.split(unescape(re.search("<pre>(.*)</pre>", page)[1]))
    assert cli(*command[1:], "--json").json == model.to_dict()


def test_reports_of_saved_wide_and_degenerate_models(table, cli, rng):
    pl.DataFrame(table).write_csv("t.csv")
    pl.DataFrame(table)[:40].write_csv("other.csv")
    cli("fit", "y ~ x + g", "t.csv", "-o", "m.json")
    for files, words, count in [
        ([], "need the rows", 1),
        (["t.csv"], "Influence", 6),
        (["other.csv"], "other rows", 5),
    ]:
        assert cli("report", "m.json", *files).status == 0
        assert words in (page := Path("m.html").read_text()) and len(pictures(page)) == count
    for model in (
        lineal.fit(*correlated(rng, 30, 400), lasso=0.2),
        lineal.fit([1, 2], [3, 5]),
        lineal.fit([1, 2, 3, 4], [1, 1, 1, 1]),
        lineal.fit("y + z ~ 1", table),
    ):
        model.report("r.html")
        assert len(pictures(Path("r.html").read_text())) >= 3


def test_many_rows_keep_their_extremes_in_a_small_page(rng, tmp_path):
    x, y = correlated(rng, 1_000_000, 7)
    y[765_432] += 50
    model = lineal.fit(x, y)
    model.report(tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 2_000_000
    for kind in ("residuals", "influence"):
        ax = model.plot(kind).axes[0]
        assert "row 765432" in [text.get_text() for text in ax.texts] and ax.get_ylim()[1] > 45


def test_plots_draw_the_model_on_given_axes(table, cli):
    model, ax = lineal.fit("y ~ x", table), Figure().add_subplot()
    assert model.plot(ax=ax) is ax.figure
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, model.predict(x))
    with pytest.raises(lineal.LinealError, match="no plot 'tuning'"):
        model.plot("tuning")
    assert len(lineal.path("y ~ x + g", table).plot().axes[0].get_legend().texts) == 3
    pl.DataFrame(table).write_csv("t.csv")
    assert (
        cli("fit", "y ~ x", "t.csv", "--plot", "p.png").status == 0
        and Path("p.png").read_bytes()[1:4] == b"PNG"
    )
    assert (
        cli("fit", "y ~ x", "t.csv", "--plot", "p.svg", "--table", "c.doc").status == 2
        and not Path("p.svg").exists()
    )


@pytest.mark.skipif(not style._font_with("數"), reason="needs a CJK font")
def test_chinese_labels_have_their_glyphs(table, tmp_path):
    model = lineal.fit(
        "均績 ~ 數學 + 省",
        {"均績": table["y"], "數學": table["x"], "省": np.char.add("浙", table["g"])},
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for kind in ("fit", "effects", "coefficients"):
            model.plot(kind).savefig(tmp_path / "p.png")


def test_exported_tables_keep_names_as_text(table, tmp_path):
    model = lineal.fit("y ~ .", {"y": table["y"], "a_b|50%": table["x"], "=cmd()": table["z"]})
    assert r"| a\_b\|50% |" in model.to_markdown() and r"a\_b\textbar{}50\% &" in model.to_latex()
    model.export(tmp_path / "c.csv")
    assert pl.read_csv(tmp_path / "c.csv")["term"][2] == "'=cmd()"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_names_stay_text_and_nothing_is_fetched(table, tmp_path):
    from playwright.sync_api import sync_playwright

    data = {"y": table["y"], NASTY: table["x"], "g": np.char.add('"><img src=x>', table["g"])}
    lineal.fit("y ~ .", data).report(tmp_path / "r.html")
    with sync_playwright() as playwright:
        page, asked = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
            [],
        )
        page.on("request", lambda request: asked.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        assert page.title() == "y ~ ." and NASTY in page.inner_text("table") and len(asked) == 1
        assert page.evaluate(
            "document.images.length == 6 && [...document.images].every(i => i.naturalWidth)"
        )
        for width in (360, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.pdf().startswith(b"%PDF")


@pytest.mark.parametrize(("count", "label"), [(16, "g"), (50, "g: the 40 commonest of 50 levels")])
def test_an_effects_plot_shows_every_level_or_says_so(rng, count, label):
    data = {"g": [f"p{k % count}" for k in range(500)], "y": rng.normal(size=500)}
    (ax,) = lineal.fit("y ~ g", data).plot("effects").axes
    assert (len(ax.get_xticks()), ax.get_xlabel()) == (min(count, 40), label)


LONG = {
    "en": ("Household_disposable_income_per_head_after_tax", "NORTH WESTERN METROPOLITAN AREA "),
    "zh": ("城镇居民家庭人均可支配收入扣除价格因素后的实际值", "内蒙古自治区呼和浩特市新城区"),
}


@pytest.fixture(params=LANGUAGES)
def language(request, monkeypatch):
    monkeypatch.setenv("LINEAL_LANG", request.param)
    return request.param


def awkward(rng, language, scale=1.0):
    """A table with long names, many levels and dates, and its columns' names."""
    n = 300
    name, level = LONG[language]
    y, x, z, g, h, day = names = [name + letter for letter in "yxzghd"]
    steps = np.arange(n)
    wave = rng.uniform(1, 9, n)
    data = {
        y: scale * (20 + np.sin(wave) + steps % 3 + np.cos(steps / 30) + rng.normal(size=n)),
        x: wave / scale,
        z: 123_456 + rng.normal(size=n) / 100,
        g: [f"{level}{k % 50}" for k in steps],
        h: [f"{level}{k % 7}" for k in steps],
        day: np.datetime64("2021-03-01") + steps,
    }
    return pl.DataFrame(data), names


def faults(figure):
    """The texts that were drawn over one another, or beyond the figure's edge."""
    boxes = {}
    draw = Text.draw

    def noted(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            boxes[text] = text.get_window_extent(renderer)

    FigureCanvasAgg(figure)
    with patch.object(Text, "draw", noted), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        if not style._font_with("数"):
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.canvas.draw()
    assert boxes
    edge = figure.bbox.padded(0.5)
    outside = [text for text, box in boxes.items() if edge.count_contains(box.corners()) < 4]
    pairs = combinations(boxes, 2)
    return outside + [(a, b) for a, b in pairs if boxes[a].fully_overlaps(boxes[b])]


@pytest.mark.parametrize(
    ("formula", "scale", "options", "kinds"),
    [
        ("{0} ~ {1} + {2} + {3} + {5}", 1e9, {}, "effects coefficients residuals added_variable"),
        ("{0} ~ {1} + {4}", 1e-4, {}, "fit actual influence scale_location"),
        ("log({0}) ~ {1} + {3}", 1e4, {"lasso": "cv"}, "tuning path"),
        ("{0} ~ s({1}):{4} + s({5}) + s({3})", 1e-9, {}, "smooths importance"),
    ],
)
def test_no_label_is_clipped_or_collides(rng, language, formula, scale, options, kinds):
    data, names = awkward(rng, language, scale)
    model = lineal.fit(formula.format(*names), data, **options)
    for kind in kinds.split():
        assert not faults(model.plot(kind)), kind


def test_nor_in_plots_of_several_fits(rng, language):
    data, (y, x, z, _, h, _) = awkward(rng, language, 1e5)
    formula = f"{y} ~ {x} + {z}"
    models = {f"{y}{k}": lineal.fit(formula, data[k:]) for k in range(4)}
    assert not faults(lineal.table(models).plot())
    assert not faults(lineal.fit(formula, data, by=h).plot())
    assert not faults(lineal.path(formula, data).plot())


def test_a_short_logarithmic_axis_has_fewer_labels():
    ax = style.new_figure((2.6, 2), managed=False).add_subplot(xscale="log", xlim=(0.0011, 0.0029))
    style.finish(ax, "x", "y")
    assert not faults(ax.figure)


@pytest.mark.parametrize(
    ("ticks", "labels"),
    [
        ([-2.5e8, 0, 2.5e8], "−2.5e8 0 2.5e8"),
        ([1e-10, 2e-10], "1e−10 2e−10"),
        ([2019, 2019.5], "2019.0 2019.5"),
        ([-0.1, -1e-17, 0.1], "−0.1 0.0 0.1"),
    ],
)
def test_each_tick_is_a_whole_number_with_no_factor_apart(ticks, labels):
    assert style._Numbers().format_ticks(ticks) == labels.split()


def test_dates_are_shown_as_dates_and_names_are_turned_on_given_axes(rng):
    data, (y, _, _, _, h, day) = awkward(rng, "en")
    (ax,) = lineal.fit(f"{y} ~ {day}", data).plot("fit").axes
    assert not faults(ax.figure) and ax.get_xticklabels()[1].get_text().startswith("2021-")
    ax = Figure((4, 3)).add_subplot()
    lineal.fit(f"{y} ~ {h}", data).plot("effects", ax=ax)
    assert {label.get_rotation() for label in ax.get_xticklabels()} == {90}
    assert len({label.get_text() for label in ax.get_xticklabels()}) == 7


@pytest.mark.skipif(not style._font_with("数"), reason="needs a CJK font")
@pytest.mark.parametrize(
    ("file", "family"), [("msyh.ttc", "Microsoft YaHei"), ("simhei.ttf", "SimHei")]
)
def test_windows_fonts_are_found_and_preferred(table, tmp_path, monkeypatch, file, family):
    """The stand-ins are this machine's glyphs under Windows' names, with no minus sign."""
    source = font_manager.findfont(style._font_with("数"))
    paths = []
    for name, title in {"malgun.ttf": "Malgun Gothic", file: family}.items():
        font = TTFont(source, fontNumber=0)
        cutter = subset.Subsetter(subset.Options(layout_features=[]))
        cutter.populate(text="成绩数学的拟合值残差第行、")
        cutter.subset(font)
        for record in font["name"].names:
            record.string = title if record.nameID in (1, 4, 16) else record.string
        font.save(tmp_path / name)
        paths.append(str(tmp_path / name))
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", font_manager.fontManager.ttflist[:])
    monkeypatch.setattr(style, "_chosen", [])
    for name in ("_font_with", "_installed"):
        monkeypatch.setattr(style, name, cache(getattr(style, name).__wrapped__))
    monkeypatch.setenv("LINEAL_LANG", "zh")
    figure = lineal.fit("成绩 ~ 数学", {"成绩": table["y"], "数学": table["x"]}).plot("residuals")
    assert figure.axes[0].xaxis.label.get_fontfamily() == ["DejaVu Sans", family, "sans-serif"]
    assert not faults(figure)


# Cells that are off the screen, hidden, spilling from their boxes, or with a figure in two lines.
UNREADABLE = """[...document.querySelectorAll('td')].filter(cell => {
    const box = cell.getBoundingClientRect(), text = document.createRange();
    text.selectNodeContents(cell);
    const broken = cell.cellIndex && text.getClientRects().length > 1;
    const outside = box.left < 0 || box.right > innerWidth || !box.width;
    return cell.textContent && (outside || broken || cell.scrollWidth > cell.clientWidth + 1);
}).map(cell => cell.textContent)"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_every_column_is_on_a_phone_s_screen(rng, language, tmp_path, monkeypatch):
    from playwright.sync_api import sync_playwright

    monkeypatch.setattr("lineal.report.page._pictures", lambda *_: ())
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for scale, formula, options in [
            (1, "{0} ~ {1} * {4}", {"test_size": 0.2}),
            (1e9, "{0} ~ {1} + {2}", {"cluster": LONG[language][0] + "g", "cov": "CR2"}),
            (1e-7, "{0} ~ {2} + s({1})", {}),
        ]:
            data, names = awkward(rng, language, scale)
            lineal.fit(formula.format(*names), data, **options).report(tmp_path / "r.html")
            page.goto((tmp_path / "r.html").as_uri())
            for width in (360, 390, 700, 880, 1200):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.evaluate(UNREADABLE) == [], (formula, width)
            page.set_viewport_size({"width": 360, "height": 800})
            headings = page.locator("table").first.locator("th").all_text_contents()
            column = [heading.split()[0] for heading in headings].index("p")
            box = page.locator("td").nth(column).bounding_box()
            assert 0 <= box["x"] < box["x"] + box["width"] <= 360


def test_a_report_and_its_findings_keep_their_language(table, tmp_path, monkeypatch):
    monkeypatch.setattr("lineal.report.page.explain", lambda _: [f"<{k}>" for k in range(43)])
    model = lineal.fit("y ~ x + z + g", table)
    with speaking("zh"):
        findings = model.check()
        model.report(tmp_path / "zh.html")
    model.report(tmp_path / "en.html")
    assert repr(findings).startswith("没有发现问题。\n已检查：")
    chinese, english = ((tmp_path / f"{k}.html").read_text("utf-8") for k in ("zh", "en"))
    assert re.search('<html lang="zh-Hans".*诊断结论.*模型解读.*语言模型', chinese, re.DOTALL)
    assert re.search("Findings.*What the model says.*&lt;39&gt;</li></ul>.* 3 more", english)
    assert '<html lang="en"' in english and "language model" not in english


PLAIN = ["y ~ a + I(b^2) | g", "--where=g == 'a' & x < 3", r"C:\my data\成绩.csv", "-a.b", "1,2;@#"]
ACTIVE = ["`a b` ~ $x", "%PATH% 5%", "g != 'it‘s'", "“甲” „", "--sep=\t", r"\\server\a"]
QUOTED = ['--where=g=="a b" | h == "c"', '"', "my folder\\", 'a\\" b', "$(exit) `x` 'y'"]
# Its check would refuse a quoted !, which the prompt leaves alone.
split_as_cmd = partial(mslex.split, ucrt=True, check=False)
SHELLS = {"sh": ["sh", "-c"], "bash": ["bash", "-c"], "PowerShell": ["pwsh", "-NoProfile", "-c"]}


@pytest.mark.parametrize("shell", [*SHELLS, "cmd.exe"])
@pytest.mark.parametrize(("words", "count"), [(PLAIN, 1), (ACTIVE, 3), (QUOTED, 3)])
def test_each_shell_reads_its_line_as_the_same_words(shell, words, count):
    echo = "import json, sys; print(json.dumps(sys.argv[1:]))"
    words = [Path(sys.executable).name, "-c", echo, *words]
    lines = command_lines(words)
    line = lines.get("") or lines["sh" if shell == "bash" else shell]
    assert len(lines) == count
    if shell == "cmd.exe":
        assert split_as_cmd(line) == words
    elif not shutil.which(SHELLS[shell][0]):
        pytest.skip(f"needs {shell}")
    else:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        printed = subprocess.check_output([*SHELLS[shell], line], env=os.environ | {"PATH": path})
        assert json.loads(printed) == words[3:]


def test_a_report_labels_a_line_for_each_shell_where_they_differ(table, cli, monkeypatch):
    monkeypatch.setattr("lineal.report.page._pictures", lambda *_: ())
    pl.DataFrame(table).rename({"x": "x in $"}).write_csv("t.csv")
    model = lineal.fit("y ~ `x in $`", "t.csv", where='g != "a"')
    model.report("r.html")
    lines = dict(re.findall('"shell">(.*?)</p><pre>(.*?)</pre>', Path("r.html").read_text("utf-8")))
    assert list(lines) == ["sh", "PowerShell", "cmd.exe"]
    for shell, split in {"sh": shlex.split, "cmd.exe": split_as_cmd}.items():
        assert cli(*split(unescape(lines[shell]))[1:], "--json").json == model.to_dict()


def test_effects_are_drawn_at_a_middling_absorbed_level(rng):
    firm = np.arange(210) % 21
    x = rng.normal(size=210)
    panel = {"firm": firm, "x": x, "y": x + 100.0 * firm + rng.normal(size=210)}
    (curve, *_) = lineal.fit("y ~ x | firm", panel).plot("effects").axes[0].lines
    assert np.mean(curve.get_ydata()) == pytest.approx(1000, abs=5)


def test_command_reads_a_file_whose_name_starts_with_a_dash(table, cli, tmp_path):
    pl.DataFrame(table).write_csv(tmp_path / "-d.csv")
    lineal.fit("y ~ x", "-d.csv").report("r.html")
    command = unescape(re.search("<pre>(.*?)</pre>", (tmp_path / "r.html").read_text())[1])
    assert cli(*shlex.split(command)[1:]).status == 0


def test_pictures_hold_positions_to_a_quarter_of_a_point(table, tmp_path):
    lineal.fit("y ~ x + g", table).report(tmp_path / "r.html")
    pictures = re.findall(r'svg\+xml;base64,([^"]+)', (tmp_path / "r.html").read_text())
    positions = []
    for picture in pictures:
        root = ElementTree.fromstring(base64.b64decode(picture))
        for element in root.iter():
            attributes = " ".join(element.get(name, "") for name in ("x", "y", "d"))
            positions += map(float, re.findall(r"[-\d.]+", attributes))
    positions = np.array([value for value in positions if abs(value) > 8])  # not markers' shapes
    assert len(positions) > 1000 and not np.any(positions % 0.25)
