"""A model file holds nothing of the rows that were not fitted."""

import base64
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal

LEVELS = ["Withdrawn", "c", "b", "a"]
EXCLUSIONS = {"where": {"where": "consent == 1"}, "weights": {"weights": "consent"}, "missing": {}}


@pytest.fixture
def frame(table):
    consent = np.arange(90) % 9 > 0
    g = pd.Categorical(np.where(consent, table["g"], "Withdrawn"), LEVELS, ordered=True)
    return pd.DataFrame(table | {"g": g, "consent": 1 * consent})


@pytest.mark.parametrize("exclusion", EXCLUSIONS)
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x + g", {}),
        ("x | g", {}),
        ("x | g", {"by": "h"}),
        ("x + s(g)", {}),
        ("x + g", {"auto": True}),
        ("x + g", {"select": "bic"}),
        ("x", {"by": "g"}),
        ("1 | x ~ g", {}),
    ],
    ids=str,
)
def test_unfitted_level_is_not_named(frame, tmp_path, terms, options, exclusion):
    if exclusion == "missing":
        frame["y"] = frame["y"].where(frame["consent"] == 1)
    model = lineal.fit(f"y ~ {terms}", frame, **options, **EXCLUSIONS[exclusion])
    model.save(tmp_path / "model.json")
    assert "Withdrawn" not in (tmp_path / "model.json").read_text()
    assert lineal.load(tmp_path / "model.json").to_dict() == model.to_dict()


def test_update_restores_the_declared_order(frame, tmp_path):
    lineal.fit("y ~ x + g", frame[frame["consent"] == 1]).save(tmp_path / "model.json")
    updated = lineal.load(tmp_path / "model.json").update(frame[frame["consent"] == 0])
    assert_allclose(updated.coef, lineal.fit("y ~ x + g", frame).coef)


@pytest.mark.parametrize("formula", ["y ~ x + z", "log(y) ~ 0 + x + z"])
def test_group_with_too_few_rows_leaves_no_values(table, tmp_path, formula):
    def list_saved_numbers(value):
        data = table | {name: np.append(value, table[name][1:]) for name in "yxzw"}
        data["h"] = np.append("alone", table["h"][1:])
        lineal.fit(formula, data, by="h", weights="w").save(tmp_path / "model.json")
        body = json.loads((tmp_path / "model.json").read_text())
        matrices = [base64.b64decode(matrix["data"]) for matrix in body["matrices"]]
        return body["many"], matrices

    assert list_saved_numbers(7.0) == list_saved_numbers(1234.5)
