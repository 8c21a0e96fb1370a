"""Models that past releases saved give the answers that they gave then."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from released.store import answers

import lineal

CASES = [
    pytest.param(path.parent, case, id=f"{path.parent.name}-{case['model']}")
    for path in sorted(Path(__file__).parent.glob("released/*/answers.jsonl"))
    for case in map(json.loads, path.read_text().splitlines())
]


@pytest.mark.parametrize(("folder", "case"), CASES)
def test_a_released_model_answers_as_it_did(folder, case, tmp_path):
    loaded = lineal.load(folder / f"{case['model']}.json")
    loaded.save(tmp_path / "again.json")
    for model in (loaded, lineal.load(tmp_path / "again.json")):
        assert str(model) and model.to_dict()
        found = answers(model, case["formula"], folder)
        for name, want in case["answers"].items():
            assert_allclose(found[name], want, 1e-10, err_msg=name)


def test_names_with_what_is_now_full_width_grammar_stay_names(tmp_path):
    loaded = lineal.load(Path(__file__).parent / "released/0.1.0/punctuation.json")
    loaded.save(tmp_path / "again.json")
    new = {"单价：元": [1, 2], "长／宽": [2, 1], "区，街": ["a", "b"]}
    for model in (loaded, lineal.load(tmp_path / "again.json")):
        assert model.terms == ["Intercept", "单价：元", "log(长／宽)", "区，街[T.b]"]
        assert_allclose(model.predict(new), [2.8836733391866622, 5.168706879154725], 1e-10)
