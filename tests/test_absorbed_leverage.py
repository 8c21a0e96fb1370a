"""Intervals and leverages with several absorbed factors do not depend on the number of levels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lineal

NEW_ROWS = {"x": [0, 1, 0], "worker": [0, 3, 39], "firm": [30, 4, 0], "year": [0, 1, 2]}


@pytest.fixture
def chain(rng, monkeypatch):
    """Worker k is at firms k and k + 1, so distant levels are barely connected."""
    monkeypatch.setattr("lineal.solvers.crossed._DENSE_LEVELS", 0)
    worker = np.repeat(np.arange(40), 6)
    x, noise = rng.normal(size=(2, 240))
    levels = {"worker": worker, "firm": worker + np.arange(240) % 2, "year": np.arange(240) % 3}
    return levels | {"x": x, "y": x + noise, "w": rng.uniform(1, 3, 240)}


@pytest.mark.parametrize("factors", ["C(worker) + C(firm)", "C(worker) + C(firm) + C(year)"])
def test_intervals_and_leverages_match_dummies(chain, tmp_path, factors):
    expected = lineal.fit(f"y ~ x + {factors}", chain, weights="w")
    fresh = lineal.fit(f"y ~ x | {factors}", chain, weights="w")
    fresh.save(tmp_path / "model.json")
    for model in (fresh, lineal.load(tmp_path / "model.json")):
        for kind in ("prediction", "mean"):
            bounds = (each.predict(NEW_ROWS, 0.95, kind)["upper"] for each in (model, expected))
            assert_allclose(*bounds, 1e-7)
        assert_allclose(model.influence(chain)["leverage"], expected.influence()["leverage"], 1e-7)


def test_negligible_connections_are_not_saved(rng, monkeypatch, tmp_path):
    worker, year = np.divmod(np.arange(9000), 3)
    data = {"worker": worker, "year": year, "y": rng.normal(size=9000)}
    expected = lineal.fit("y ~ 1 | C(worker) + C(year)", data).influence()["leverage"]
    monkeypatch.setattr("lineal.solvers.crossed._DENSE_CELLS", 0)
    model = lineal.fit("y ~ 1 | C(worker) + C(year)", data)
    model.save(tmp_path / "model.json")
    assert '"connections": {"cells": null}' in (tmp_path / "model.json").read_text()
    assert_allclose(model.influence()["leverage"], expected, 0.05)


def test_rank_is_exact_where_it_could_matter(rng, monkeypatch):
    origin, destination, year = np.indices((6, 6, 4)).reshape(3, -1)
    data = {"i": origin, "j": destination, "t": year, "y": rng.normal(size=144)}
    formula = "y ~ 1 | C(i):C(j) + C(i):C(t) + C(j):C(t)"
    monkeypatch.setattr("lineal.solvers.crossed._DENSE_LEVELS", 0)
    assert lineal.fit(formula, data).df_resid == 5 * 5 * 3


def test_intervals_past_the_limit_are_refused(chain, monkeypatch, tmp_path):
    monkeypatch.setattr("lineal.limits.LEVERAGE_LEVELS", 10)
    model = lineal.fit("y ~ x | C(worker) + C(firm)", chain)
    for call in (model.influence, lambda: model.predict(NEW_ROWS, 0.95)):
        with pytest.raises(lineal.LinealError, match="10 levels at most"):
            call()
    assert np.isnan(model.diagnostics()["loo_rmse"])
    model.report(tmp_path / "report.html")
