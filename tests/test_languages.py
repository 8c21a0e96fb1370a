"""Chinese output: the catalogue, how the language is chosen, and what never changes with it."""

import gettext
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import catalogue
import numpy as np
import pytest
from babel.messages.catalog import Catalog
from released.store import MODELS, REFUSED, awkward, synthetic

import lineal
from lineal import LinealError
from lineal.language import Message, restated, speaking

CHINESE = re.compile("[一-鿿]")
ENGLISH = re.compile(r"\b([Tt]he|of|and|is|are|with|for|[Rr]ows?|in|to|not)\b(?![=(])")
STATUS = re.compile("too few rows$|no residual degrees of freedom$", re.MULTILINE)
FORMULAS = {
    name: given for name, given in MODELS.items() if "~" in given[0] and name not in REFUSED
}


def is_chinese(text):
    return bool(CHINESE.search(text)) and not ENGLISH.search(text)


@pytest.fixture
def gappy(table):
    return table | {"x": np.where(np.arange(90) == 3, np.nan, table["x"])}


def test_every_message_is_marked_and_has_a_translation_that_fits_it():
    assert not list(catalogue.unmarked(catalogue.sources()))
    assert not list(catalogue.faults(catalogue.read(), catalogue.messages(catalogue.sources())))


@pytest.mark.parametrize(
    ("chinese", "fault"),
    [
        (None, "missing"),
        ("", "untranslated"),
        ("有 {n} 行。见 predict()。", "other fields"),
        ("有 {n:,} 行。见预测。", "other code"),
    ],
)
def test_the_check_of_the_catalogue_can_fail(chinese, fault):
    english = "There are {n:,} rows. See predict()."
    entries = Catalog()
    if chinese is not None:
        entries.add(english, chinese)
    (found,) = catalogue.faults(entries, {english: ""})
    assert found.startswith(fault)


def test_the_compiled_catalogue_is_current():
    with open(catalogue.CHINESE.with_suffix(".mo"), "rb") as file:
        compiled = gettext.GNUTranslations(file)
    entries = [entry for entry in catalogue.read() if entry.id and not entry.pluralizable]
    assert [compiled.gettext(entry.id) for entry in entries] == [entry.string for entry in entries]


@pytest.mark.parametrize(
    ("environment", "lang", "chinese"),
    [
        ({"LANG": "zh_CN.GBK"}, None, True),
        ({"LANG": "de_DE.UTF-8"}, None, False),
        ({"LANG": "zh_CN.UTF-8", "LC_ALL": "C"}, None, False),
        ({"LINEAL_LANG": "zh", "LC_ALL": "en_GB.UTF-8"}, None, True),
        ({"LINEAL_LANG": "en", "LANG": "zh_CN.UTF-8"}, None, False),
        ({"LINEAL_LANG": "zh"}, "en", False),
        ({"LINEAL_LANG": "en"}, "zh", True),
    ],
)
def test_the_option_comes_first_then_the_variable_then_the_locale(
    table, monkeypatch, environment, lang, chinese
):
    for name in ("LINEAL_LANG", "LC_ALL", "LC_MESSAGES", "LANG"):
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert is_chinese(lineal.fit("y ~ x", table, lang=lang).summary()) == chinese


def test_another_language_is_refused(table, cli):
    with pytest.raises(LinealError, match="'en' or 'zh'"):
        lineal.fit("y ~ x", table, lang="fr")
    assert cli("example", "--lang", "fr").status == 2


@pytest.mark.parametrize("name", FORMULAS)
def test_every_kind_of_model_speaks_chinese_and_keeps_its_keys(name):
    formula, options = FORMULAS[name]
    english, chinese = (
        lineal.fit(formula, synthetic(1, 80), lang=lang, **options) for lang in ("en", "zh")
    )
    assert is_chinese(STATUS.sub("", chinese.summary()))
    assert chinese.summary() == english.summary(lang="zh")
    assert chinese.summary(lang="en") == english.summary()
    assert chinese.terms == english.terms
    assert chinese.to_dict().keys() == english.to_dict().keys()
    if isinstance(chinese, lineal.Model):
        assert is_chinese(chinese.explain())
        assert is_chinese(str(chinese.check()))
        assert [f.kind for f in chinese.check()] == [f.kind for f in english.check()]
        new = awkward(synthetic(3, 12))
        assert chinese.predict(new, 0.9).equals(english.predict(new, 0.9))


def test_notes_are_restated_after_saving_and_pickling(gappy, tmp_path):
    english = lineal.fit("y ~ x", gappy, where="z > 2")
    chinese = lineal.fit("y ~ x", gappy, where="z > 2", lang="zh")
    assert len(chinese.notes) == 2 and all(map(is_chinese, chinese.notes))
    chinese.save(tmp_path / "m.json")
    assert lineal.load(tmp_path / "m.json").notes == english.notes
    assert lineal.load(tmp_path / "m.json", lang="zh").notes == chinese.notes
    assert pickle.loads(pickle.dumps(english)).summary(lang="zh") == chinese.summary()


def test_a_model_file_cannot_bring_a_template_of_its_own():
    note = Message("As it was saved.", "en", ("{n.__class__}",), {"n": 1})
    with speaking("zh"):
        assert restated(note) == "As it was saved."


def test_an_error_on_another_thread_is_in_the_language_of_its_call(table, small_blocks):
    def refusal(lang):
        with pytest.raises(LinealError) as caught:
            lineal.fit("y ~ log(x - 5)", table, lang=lang, threads=2)
        return is_chinese(str(caught.value))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(refusal, ["zh", "en"] * 8)) == [True, False] * 8


@pytest.mark.parametrize(
    "command", ["", "fit", "predict", "score", "report", "compare", "table", "update", "example"]
)
def test_help_is_in_chinese(cli, capfd, command):
    with pytest.raises(SystemExit):
        cli(*command.split(), "--help", "--lang", "zh")
    assert is_chinese(capfd.readouterr().out)


@pytest.mark.parametrize("words", [["fit"], ["fit", "--ridge"], ["fly"], ["fit", "y~x", "no.csv"]])
def test_the_commands_errors_are_in_chinese(cli, words):
    result = cli("--lang", "zh", *words)
    assert result.status and is_chinese(result.err)


def keys(value):
    if isinstance(value, dict):
        return {key: keys(each) for key, each in value.items()}
    return list(map(keys, value)) if isinstance(value, list) else type(value)


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_the_example_is_saved_once_and_gives_one_json(cli, tmp_path, lang):
    assert not cli("example", "--save", "--lang", lang).status
    sold = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    formula = "总价 ～ log（面积）" if lang == "zh" else "price ~ log(area)"
    words = ("fit", formula, sold, "--json", "--check", "--diagnostics", "--explain", "--lang")
    assert keys(cli(*words, "zh").json) == keys(json.loads(cli(*words, "en").out))
    sold.write_text("mine")
    cli("example", "--save", "--lang", lang)
    assert sold.read_text() == "mine"


def test_chinese_words_meet_with_no_space(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y\n" + "1,2\n2,5\n" * 20 + "3,about 4\n")
    with pytest.raises(LinealError, match="第 42 行是"):
        lineal.fit("y ~ x", path, lang="zh")


@pytest.mark.parametrize(
    ("formula", "hint"),
    [
        ("价格～面积，楼层", "Join terms with +"),
        ("价格～面积、楼层", "type +"),
        ("价格～面积……2", "type ^"),
        ("“价格～面积”", "straight ones"),
    ],
)
def test_what_an_input_method_types_gets_a_hint(formula, hint):
    with pytest.raises(LinealError, match=re.escape(hint)):
        lineal.fit(formula, {"价格": [1, 2], "面积": [1, 3], "楼层": [2, 1]})


@pytest.mark.parametrize("name", ["面积(平方米)", "面积（平方米）"])
def test_advice_on_a_name_with_brackets_needs_no_backticks(rng, name):
    x = rng.uniform(1, 9, 200)
    homes = {name: x, "价格": x**2 + rng.normal(size=200)}
    finding = lineal.fit(f"价格 ~ {name}", homes).check()[0]
    advised = re.search("formula '(.*?)'", finding.remedy)[1]
    assert "`" not in advised
    assert lineal.fit(advised, homes).terms == lineal.fit(finding.formula, homes).terms


def test_a_missing_file_and_a_flagged_row_are_told_in_chinese(table, cli):
    lineal.fit("y ~ x + g", table).save("m.json")
    assert "不存在" in cli("predict", "m.json", "none.csv", "--lang", "zh").err
    Path("new.csv").write_text("x,g\n,a\n5,new\n99,a\n")
    result = cli("predict", "m.json", "new.csv", "--lang", "zh")
    assert not re.search("missing|unseen|extrapolation", result.err)
    assert all(
        status in result.out for status in ("missing x", "unseen level of g", "extrapolation")
    )
