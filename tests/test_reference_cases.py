import json

import numpy as np
import pytest
from oracles import CASES, digits, needs_cases

import lineal

pytestmark = needs_cases
LISTED = [
    pytest.param(listing.parent, case, id=case["name"])
    for listing in sorted(CASES.glob("*/cases.json"))
    for case in json.loads(listing.read_text(encoding="utf-8"))
]


def flat(field):
    return np.array(list(field.values()) if isinstance(field, dict) else [field], dtype=float)


def check(record, case):
    assert record["n"] == case["expect"]["n"]
    for key, needed in case["digits"].items():
        got, want = flat(record[key]), flat(case["expect"][key])
        known = ~np.isnan(want)
        assert np.array_equal(np.isnan(got), ~known)
        assert not known.any() or digits(got[known], want[known], want[known] == 0) >= needed


@pytest.mark.parametrize(("folder", "case"), LISTED)
def test_command_line(cli, folder, case):
    check(cli("fit", *case["args"], folder / case["file"], "--json").json, case)


@pytest.mark.parametrize(
    ("folder", "case"), [c for c in LISTED if c.values[0].name in ("nist", "hard")]
)
def test_frames_reach_the_same_digits(folder, case):
    import polars as pl

    frame = pl.read_csv(folder / case["file"], infer_schema_length=None)
    weights = case["args"][2] if len(case["args"]) > 1 else None
    check(lineal.fit(case["args"][0], frame, weights=weights).to_dict(), case)
