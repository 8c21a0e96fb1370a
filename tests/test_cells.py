"""Units, codes, spellings and times in the cells of a text file."""

import pytest

import lineal
from lineal import LinealError


@pytest.fixture
def file(tmp_path):
    def file(cells, name="t.csv"):
        lines = "".join(f"{k * k % 7},{cell}\n" for k, cell in enumerate(cells * 2))
        (tmp_path / name).write_text("y,x\n" + lines, encoding="utf-8")
        return tmp_path / name

    return file


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["91.4平米", "60平米", "75㎡"], [91.4, 60, 75]),
        (["单价54705元/平米", "单价31000元/平米"], [54705, 31000]),
        (["1248 CC", "998 CC", "1500 cc"], [1248, 998, 1500]),
        (["1 year", "2 years", "5 years"], [1, 2, 5]),
        (["1.2万公里", "3万公里"], [12000, 30000]),
        (["12", "34 p", "5.5 be"], [12, 34, 5.5]),
        (["3:07", "59:30", "1:02:03"], [187, 3570, 3723]),
        (["2024-01-01T23:00+08:00", "2024-01-02T05:00+08:00"], [19723 + 23 / 24, 19724 + 5 / 24]),
    ],
)
def test_cells_that_are_numbers(cells, values, file):
    expected = lineal.fit(
        "y ~ x", {"x": values * 2, "y": [k * k % 7 for k in range(2 * len(cells))]}
    )
    assert lineal.fit("y ~ x", file(cells)).coef == pytest.approx(expected.coef)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["f15", "f16", "f22"], 3),
        ([f"{k}班" for k in range(1, 15)], 14),
        (["1 year", "2 years", "10+ years"], 3),
        (["north", "North", "ｎｏｒｔｈ", "south"], 2),
        (["AA", "Aa", "aa"], 3),
        (["ab12", "AB12", "cd3"], 3),
        (["NA", "EU", "SA"], 3),
        (["NA", "M", "F"], 2),
        (["NA", "red", "blue"], 2),
        (['"NA"', '"red"', '"blue"'], 3),
        (["NA", '"EU"', '"SA"'], 2),
        (["有", "无", "暂无数据"], 2),
    ],
)
def test_cells_that_are_levels(cells, levels, file):
    path = file(cells)
    model = lineal.fit("y ~ x", path)
    assert len(model.terms) == levels and model.terms[1].startswith("x[T.")
    assert model.score(path)["n"] == model.n


def test_keep_makes_any_spelling_a_level(file):
    path = file(["NA", "north", "North", "south"])
    assert len(lineal.fit("y ~ x", path, keep=["NA", "North"]).terms) == 4


def test_number_and_c_settle_it_either_way(file):
    assert len(lineal.fit("y ~ C(x)", file(["5 kg", "6 kg", "9 kg"])).terms) == 3
    expected = lineal.fit("y ~ x", file([15, 16, 22])).coef
    assert lineal.fit("y ~ number(x)", file(["f15", "f-16", "22班"])).coef == pytest.approx(
        expected
    )
    with pytest.raises(LinealError, match=r"row 3 .*'3室2厅'"):
        lineal.fit("y ~ number(x)", file(["1室", "3室2厅"]))


def test_a_saved_model_keeps_its_units(file, tmp_path):
    lineal.fit("y ~ x", file(["5 kg", "6 kg", "9 kg"])).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    assert model.predict(file(["7公斤"]))[0] == model.predict({"x": [7]})[0]
    with pytest.raises(LinealError, match=r"has x in kg, but .* in lb"):
        model.predict(file(["7 lb"]))


def test_times_are_converted_to_the_zone_of_the_model(file):
    model = lineal.fit("y ~ x", file(["2024-01-01T23:00+08:00", "2024-01-02T05:00+08:00"]))
    local = model.predict(file(["2024-01-03T08:00+08:00"]))
    assert model.predict(file(["2024-01-03T00:00Z"])) == pytest.approx(local)


@pytest.mark.parametrize("formula", ["y ~ C(x)", "y ~ 1 | C(x)"])
def test_new_cells_are_read_by_the_levels_of_the_model(formula, file):
    for cells, new in ((["250.1", "250.10"], "250.10"), (["east", "north"], "NORTH")):
        model = lineal.fit(formula, file(cells))
        assert model.predict(file([new], "new.csv"))[0] == pytest.approx(1.5)
