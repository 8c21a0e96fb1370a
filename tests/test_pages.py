"""The README, the manual and the examples show what the code prints."""

import re
import runpy
import tomllib

import polars as pl
import pytest
from oracles import CASES, needs_cases
from pages import BLOCK, COMMAND, ROOT, rendered, shell

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])
NUMBER = re.compile(r"-?\d+\.\d+(?:e[-+]\d+)?")


def words_and_numbers(text):
    text = re.sub(r"(correct digits|可靠有效数字) \d+", "", text)  # which depends on the processor
    return NUMBER.sub("#", text).split(), list(map(float, NUMBER.findall(text)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_current(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    (words, numbers), (shown_words, shown) = map(words_and_numbers, (rendered(page), text))
    assert words == shown_words and numbers == pytest.approx(shown, rel=1e-4)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda page: page.name)
def test_the_manuals_commands_mean_the_same_in_powershell(page):
    for kind, _, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        for command, _ in COMMAND.findall(text) if kind == "console" else ():
            assert re.fullmatch(r'lineal( [\w./=-]+| "[^"`$\\]+")+', command)


def test_the_site_lists_every_page():
    project = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))["project"]
    assert {ROOT / name for name in re.findall(r"'(\S+\.md)'", str(project["nav"]))} == set(PAGES)


def test_the_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs/reference.py"))
    shown = generator["PAGE"].read_text(encoding="utf-8")
    assert generator["rendered"]() == shown, "Run python docs/reference.py"


@needs_cases
def test_admissions_on_the_real_table_sees_nothing_of_the_year_it_predicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path, script = CASES / "exercises/admissions.csv", ROOT / "examples/admissions.py"
    forecast, table = runpy.run_path(str(script))["forecast"], pl.read_csv(path)
    hidden = table.with_columns(最低分=pl.when(pl.col("年份") < 2024).then("最低分").otherwise(0))
    assert forecast(table, 2024)[1].equals(forecast(hidden, 2024)[1])
    errors = re.findall(r"MAE of .*: (\S+)", shell(f"python '{script}' '{path}'"))
    page = (ROOT / "examples/admissions.md").read_text(encoding="utf-8")
    assert errors == re.findall(r"(?<=\| )\d+\.\d(?= \|)", page)


@needs_cases
def test_footballers_on_the_real_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "examples/footballers.md").read_text(encoding="utf-8")
    real = f"ln -s '{CASES / 'exercises/fifa19.csv'}' footballers.csv"
    (tmp_path / "page.md").write_text(page.replace("python data.py", real), encoding="utf-8")
    found = rendered(tmp_path / "page.md")
    plain, *_, automatic = map(float, re.findall(r"^Test rows  +\S+ +(\S+)", found, re.MULTILINE))
    assert f"RMSE of {automatic:.0f}, against {plain:.0f} for" in " ".join(page.split())
