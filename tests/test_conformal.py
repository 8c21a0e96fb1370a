"""Conformal intervals outlast the rows, and cover after groups, samples and updates."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.tables.base import Block
from lineal.tables.sampling import Sample


def coverage(model, frame, level=0.9):
    found = model.predict(frame, level)
    return ((found["lower"] <= frame["y"]) & (frame["y"] <= found["upper"])).mean()


def line(rng, n, noise=1.0, slope=1.0):
    x = rng.normal(size=n)
    g = rng.choice(["a", "b", "c"], n)
    return pl.DataFrame({"x": x, "g": g, "y": slope * x + noise * rng.standard_t(5, n)})


@pytest.mark.parametrize("n", [90, 60_000])
@pytest.mark.parametrize(
    "options", [{"lasso": "cv"}, {"loss": "huber"}, {"quantile": 0.5}], ids=str
)
def test_intervals_outlast_the_rows(rng, tmp_path, options, n):
    frame = line(rng, n)
    frame.write_csv(path := tmp_path / "data.csv")
    columns = {name: frame[name].to_numpy().copy() for name in frame.columns}
    models = [lineal.fit("y ~ x + g", data, **options) for data in (path, columns)]
    path.unlink()
    columns["y"][:] = 0
    want = lineal.fit("y ~ x + g", frame, **options).predict(frame[:5], 0.9)["upper"]
    for model in models:
        before = model.to_dict()
        model.save(tmp_path / "m.json")
        for copy in (model, lineal.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
            assert_allclose(copy.predict(frame[:5], 0.9)["upper"], want, 1e-8)
        assert model.to_dict() == before
        assert (tmp_path / "m.json").stat().st_size < 70_000


def test_a_sample_is_bounded_even_and_free_of_the_split(rng):
    def sample(cuts):
        blocks = [
            Block({"x": part}, {}, len(part), int(part[0]))
            for part in np.split(np.arange(100_000), cuts)
        ]
        parts = [Sample.of(block, 5000) for block in blocks]
        return sum(parts[1:], parts[0]).joined()

    whole, split = sample([]), sample(np.unique(rng.integers(1, 100_000, 40)))
    assert np.array_equal(whole.numbers["x"], split.numbers["x"])
    assert np.array_equal(split.positions, split.numbers["x"]) and 2500 < split.size <= 5000
    assert np.ptp(np.bincount(split.positions % 4)) < 0.2 * split.size / 4


def test_a_table_of_mostly_gaps_is_sampled_among_its_usable_rows(rng):
    frame = line(rng, 400_000).with_columns(pl.when(pl.int_range(400_000) % 500 == 0).then("y"))
    assert 0.97 < coverage(lineal.fit("y ~ x", frame, ridge=1), line(rng, 9000), 0.99) < 0.998


@pytest.mark.parametrize("n", [5000, 100_000])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + C(g)"])
def test_folds_of_unlike_groups_cover(rng, n, formula):
    g, x = rng.integers(0, 10, n), rng.normal(size=n)
    frame = pl.DataFrame({"g": g, "x": x, "y": x + rng.normal(size=n) * (1 + g)})
    for seed in range(3):
        model = lineal.fit(formula, frame, ridge=1, fold_group="g", seed=seed)
        assert 0.88 < coverage(model, frame) < 0.92


def test_a_sample_of_a_short_panel_covers(rng):
    firm = np.repeat(np.arange(30_000), 2)
    effects = 5 * rng.normal(size=30_000)[firm]
    old, new = (line(rng, 60_000).with_columns(pl.col("y") + effects, firm=firm) for _ in range(2))
    assert 0.88 < coverage(lineal.fit("y ~ x | firm", old, ridge=1), new) < 0.92


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((400, 0.1), (30_000, 3)),
        ((3000, 3), (3000, 0.1)),
        ((3000, 1, 1), (3000, 1, 9)),
        ((30_000, 1), (1, 1)),
    ],
)
def test_intervals_cover_after_an_update_or_merge(rng, tmp_path, before, after):
    old, new = line(rng, *before), line(rng, *after)
    lineal.fit("y ~ x + g", old, ridge=1).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    fresh = pl.concat([line(rng, *before), line(rng, *after)])
    assert 0.875 < coverage(model.update(new), fresh) < 0.925
    merged = lineal.merge([model, lineal.fit("y ~ x + g", new, ridge=1)])
    assert 0.875 < coverage(merged, fresh) < 0.925


@pytest.mark.parametrize("options", [{}, {"ridge": 1}, {"loss": "huber"}, {"by": "g"}], ids=str)
def test_a_new_row_with_no_weight_has_the_mean_one(rng, options):
    frame = line(rng, 200)
    weighted = lineal.fit("y ~ x", frame.with_columns(w=100), weights="w", **options)
    want = lineal.fit("y ~ x", frame, **options).predict(frame, 0.9)["upper"]
    assert_allclose(weighted.predict(frame, 0.9)["upper"], want, 1e-8)
