"""Bytes become the text that was written."""

import gzip

import pytest

import lineal
from lineal.errors import LinealError
from lineal.tables.text.stream import TextStream


def table(levels, repeats=5):
    return "y,g\n" + "".join(f"{i},{level}\n" for level in levels for i in range(repeats))


@pytest.fixture
def read(tmp_path):
    def read(data, encoding=None, wanted=()):
        path = tmp_path / "t.csv"
        path.write_bytes(data)
        stream = TextStream(str(path), "t.csv", encoding, wanted)
        return "".join(stream.text(chunk.data) for chunk in stream.chunks())

    return read


@pytest.mark.parametrize("words", ["学校 医院", "小学 硕士", "平原 山", "未知 女", "一楼 十楼"])
def test_gbk_that_is_also_valid_utf8(read, words):
    text = table(words.split())
    assert text.encode("gbk").decode("utf-8") != text
    assert read(text.encode("gbk")) == text


@pytest.mark.parametrize(
    "words",
    [
        "café thé",
        "да нет",
        "α β",
        "ŷ",
        "այո",
        "°C m²",
        "£ ½",
        "女士",
        "mưa",
        "باب",
        "bɪg bɪt",
        "é да",
    ],
)
def test_utf8_that_is_also_valid_gbk(read, words):
    text = table(words.split())
    assert text.encode().decode("gbk") != text
    assert read(text.encode()) == text


@pytest.mark.parametrize(("name", "encoding"), [("女", "gbk"), ("ŷ", "utf-8"), ("ѧУ", "utf-8")])
def test_a_name_in_use_settles_it(read, name, encoding):
    text = f"y,{name}\n1,2\n"
    assert read(text.encode(encoding), wanted=[name]) == text


def test_a_sorted_table_is_judged_by_more_than_its_first_level(read):
    text = table(["女", "男"], repeats=3000)
    assert read(text.encode("gbk")) == text


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_later_blocks_are_evidence_when_the_first_words_are_few(read, small_blocks, pack):
    # Alone, 區 in Big5 passes for GBK.
    text = table(["a", "區", "b", "台北市", "高雄市"], repeats=200)
    assert read(pack(text.encode("big5"))) == text


def test_late_text_is_read_and_noted(tmp_path, small_blocks):
    path = tmp_path / "t.csv"
    path.write_bytes(table(["a", "学校", "医院"], repeats=400).encode("gbk"))
    model = lineal.fit("y ~ g", path)
    assert model.terms[1:] == ["g[T.医院]", "g[T.学校]"]
    assert "gb18030" in " ".join(model.notes)


@pytest.mark.parametrize("named", [None, "utf-8", "utf-16-le", "gbk"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "gb18030"])
def test_a_byte_order_mark_decides_and_is_dropped(read, encoding, named):
    text = table(["北", "é"])
    assert read(("\ufeff" + text).encode(encoding), named) == text


@pytest.mark.parametrize("levels", [["北京", "上海"], ["café", "thé"]])
def test_utf8_with_a_damaged_byte_is_refused(read, levels):
    with pytest.raises(LinealError, match="not utf-8 text throughout"):
        read(table(levels).encode() + b"1,\xe9\n")
