"""`test_size` follows `fold_time` and `fold_group`."""

import numpy as np
import polars as pl
import pytest

import lineal


@pytest.fixture
def frame(table, rng):
    return pl.DataFrame(table | {"t": rng.permutation(90) // 3, "firm": rng.permutation(90) % 15})


def find_test_rows(model, frame, tmp_path):
    is_test = np.isnan(model.residuals(aligned=True))
    model.save(tmp_path / "model.json")
    loaded = lineal.load(tmp_path / "model.json")
    assert (np.isnan(loaded.residuals(frame, aligned=True)) == is_test).all()
    return is_test


@pytest.mark.parametrize("options", [{}, {"ridge": "cv", "folds": 3}, {"auto": True}], ids=str)
def test_latest_times_are_held_out(frame, tmp_path, small_blocks, options):
    model = lineal.fit("y ~ x + z", frame, test_size=0.2, fold_time="t", **options)
    assert (find_test_rows(model, frame, tmp_path) == (frame["t"] >= 24).to_numpy()).all()
    assert np.isclose(
        model.holdout["test"]["rmse"], model.score(frame.filter(pl.col("t") >= 24))["rmse"]
    )
    assert "the latest by t" in str(model)


def test_whole_groups_are_held_out(frame, tmp_path):
    model = lineal.fit("y ~ x + z", frame, test_size=0.2, fold_group="firm")
    is_test = find_test_rows(model, frame, tmp_path)
    assert is_test.sum() == 18 and frame.filter(is_test)["firm"].n_unique() == 3


@pytest.mark.parametrize("options", [{"fold_time": "t"}, {"fold_group": "firm"}], ids=str)
def test_each_group_of_by_holds_out_its_own_rows(frame, tmp_path, options):
    fits = lineal.fit("y ~ x", frame, test_size=0.3, by="h", **options)
    is_test = find_test_rows(fits, frame, tmp_path)
    separate = lineal.fit("y ~ x", frame.filter(h="v"), test_size=0.3, **options)
    assert (is_test[frame["h"] == "v"] == np.isnan(separate.residuals(aligned=True))).all()
