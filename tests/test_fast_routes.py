"""Each route that exists for speed, against a plain computation of the same thing."""

import csv
import io
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import correlated, with_ones
from scipy import linalg, optimize, sparse

import lineal
from lineal.kernels.simplex import unique_vertex
from lineal.losses import held
from lineal.numerics.groups import level_sums, unique
from lineal.solvers.arrowhead import diagonal_block
from lineal.solvers.whitening import inverse_from, whiten
from lineal.tables.base import Labels
from lineal.tables.columns import factorize
from lineal.tables.levels import Levels
from lineal.tables.text.dialect import odd_lines


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "huber"},
        {"loss": "huber", "intercept": False},
        {"loss": "huber", "lasso": 0.05},
        {"loss": "huber", "lasso": 0.02, "ridge": 20, "standardize": False, "intercept": False},
        {"loss": "huber", "ridge": 30, "bounds": (0, None)},
        {"loss": "mm"},
        {"loss": "mm", "lasso": 0.05},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_held_rows_reach_the_fit_of_the_passes(rng, monkeypatch, options, weighted):
    x, y = correlated(rng, 301, 5)
    x[:, 0] = 50 * x[:, 0] + 300
    y += 30 * (rng.random(301) < 0.1)
    options = options | ({"weights": rng.uniform(0.5, 2, 301)} if weighted else {})
    lengths, descend = [], held.descend
    monkeypatch.setattr(held, "descend", lambda *a: lengths.append(r := descend(*a)) or r)
    passes, reweighted = [], held.Regression.reweighted
    monkeypatch.setattr(
        held.Regression, "reweighted", lambda *a: passes.append(1) or reweighted(*a)
    )
    fast = lineal.fit(x, y, **options)
    assert lengths and len(passes) <= 2 * len(lengths)  # which have only to confirm it
    monkeypatch.setattr(held, "MOST_CELLS", 0)
    slow = lineal.fit(x, y, **options)
    tolerance = 1e-5 if options["loss"] == "mm" else 1e-8  # the S-estimate stops at 1e-6
    assert_allclose([*fast.coef, fast.sigma], [*slow.coef, slow.sigma], tolerance, 1e-10)


@pytest.mark.parametrize("formula", ["y ~ x + a + b + c + d", "y ~ x * a + b + c:x + d"])
@pytest.mark.parametrize("twin", [False, True])
def test_many_factors_give_the_fit_of_their_dummies(rng, formula, twin):
    """A twin of one factor takes the fit into extended precision."""
    n = 3000
    data = {name: rng.choice(list("pqrst"), n) for name in "abcd"}
    data |= {"x": rng.normal(size=n), "y": rng.normal(size=n)} | ({"d": data["b"]} if twin else {})
    w = rng.uniform(1, 2, n)
    dummies = {name: data[name][:, None] == np.array(list("pqrst")) for name in "abcd"}
    if "*" in formula:
        dummies |= {name + "x": dummies[name] * data["x"][:, None] for name in "ac"}
        del dummies["c"]
    columns = np.column_stack([data["x"], *dummies.values()])
    coef = np.linalg.lstsq(columns * np.sqrt(w)[:, None], data["y"] * np.sqrt(w), 1e-10)[0]
    assert_allclose(lineal.fit(formula, data, weights=w).fitted(), columns @ coef, 0, 1e-11)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, "csv", "parquet"])
def test_text_keys_give_the_fit_of_numbers(rng, frame, monkeypatch, tmp_path):
    """In several blocks and pieces, with singletons, and with levels that gaps leave empty."""
    monkeypatch.setattr("lineal.solvers.crossed._DENSE_LEVELS", 0)
    monkeypatch.setattr("lineal.tables.text.stream.CHUNK_BYTES", 1 << 18)
    n = 30_000
    g, h = rng.integers(0, 6000, n), rng.integers(0, 40, n)
    x = np.where(g % 97 == 0, np.nan, rng.normal(size=n) + h / 9)
    data = {"y": rng.normal(size=n) + g % 7, "x": x, "g": g, "h": h}
    complete = {name: values[~np.isnan(x)] for name, values in data.items()}
    want = lineal.fit("y ~ x | g + h", complete, cluster=["g", "h"])
    monkeypatch.setattr("lineal.solvers.crossed._PIECE_CELLS", 5000)
    data |= {name: np.char.add("id", data[name].astype(str)) for name in "gh"}
    if isinstance(frame, str):
        getattr(pl.DataFrame(data).fill_nan(None), f"write_{frame}")(path := tmp_path / "t")
    got = lineal.fit("y ~ x | g + h", frame(data) if callable(frame) else path, cluster=["g", "h"])
    assert_allclose(
        [*got.coef, *got.se, got.df_resid], [*want.coef, *want.se, want.df_resid], 1e-10
    )


def test_levels_whose_hashes_collide_stay_apart(monkeypatch):
    monkeypatch.setattr("lineal.tables.levels.hash", lambda name: int(name) % 1500, raising=False)
    first, second = (Levels.named(list(map(str, range(k, k + 2000)))) for k in (0, 1000))
    both, _, places = first.union(second)
    assert both.names == list(map(str, range(3000))) and places.tolist() == [*range(1000, 3000)]
    found = first.find(Labels(np.arange(2000), second.values))
    assert found.tolist() == [*range(1000, 2000), *[-1] * 1000]


def test_strings_whose_hashes_collide_stay_apart(monkeypatch):
    honest = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda s, seed: honest(s, seed) * (seed > 0))
    codes, names = factorize(pl.Series(["b", None, "a", "b"]))
    assert codes.tolist() == [0, -1, 1, 0] and names.to_list() == ["b", "a"]


@pytest.mark.parametrize("dtype", ["i8", "u8", "f8", "f4", "i2", ">i8", "?"])
def test_distinct_numbers_are_numpys(rng, dtype):
    values = (rng.integers(0, 3000, 20_000) * 7**15 % 2**62).astype(dtype)
    if values.dtype.kind == "f":
        values[:6] = 0.0, -0.0, np.nan, -np.nan, np.inf, -1.5
    for got, want in zip(
        unique(values[::2]), np.unique(values[::2], return_inverse=True), strict=True
    ):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("width", [0, 1, 2, 7])
def test_level_sums_are_products_with_the_dummies(rng, width):
    codes, x, w = rng.integers(0, 9, 300), rng.normal(size=(300, width)), rng.random(300)
    assert_allclose(level_sums(codes, 9, [x], w), (np.eye(9)[codes].T * w) @ x, 1e-12, 1e-13)


def test_a_line_is_plain_if_it_is_one_standard_record(rng):
    fields = ["1", "", "ab c", '"a,b"', '"a""b"', '""', "x" * 70, '"' + "y," * 40 + '"']
    broken = ["5'10\"", '"open', 'a"b"', '"a"b']
    rows = [rng.choice(fields, rng.choice([2, 3, 3, 3, 4])).tolist() for _ in range(2000)]
    for row in rows[::9]:
        row[1] = rng.choice(broken)
    lines = [",".join(row) + rng.choice(["\n", "\r\n"]) for row in rows]
    counts = [len(next(csv.reader(io.StringIO(line)))) for line in lines]
    ends, odd, _ = odd_lines("".join(lines).encode(), ",", 3, False)
    assert (ends + 1 == np.cumsum(list(map(len, lines)))).all()
    assert odd.tolist() == [k for k, count in enumerate(counts) if count != 3 or k % 9 == 0]


def test_a_sparse_lasso_that_nearly_interpolates_is_optimal(rng):
    n = 3500
    x = sparse.random_array((n, 8000), density=0.003, format="csc", rng=rng)
    y = rng.normal(size=n)
    model = lineal.fit(x, y, lasso=1e-6, standardize=False)
    slopes, gradient = model.coef[1:], (y - model.predict(x)) @ x / n / 1e-6
    assert model.converged and np.count_nonzero(slopes) > 0.95 * n
    assert np.abs(gradient).max() < 1 + 1e-4
    assert_allclose(gradient[slopes != 0], np.sign(slopes[slopes != 0]), 1e-4)


@pytest.mark.parametrize("width", [1, 7, 20, 70])
@pytest.mark.parametrize("kind", ["prediction", "mean"])
def test_intervals_of_arrays_are_those_of_the_formula(rng, width, kind):
    from scipy.stats import t

    x, y = correlated(rng, 200, width)
    new = 1.5 * x[:97]
    new[3, 0] = np.nan if kind == "mean" else 0.0
    model = lineal.fit(x, y)
    leverage = np.square(with_ones(new) @ np.linalg.pinv(with_ones(x))).sum(1)
    half = t.ppf(0.95, model.df_resid) * model.sigma * np.sqrt(leverage + (kind != "mean"))
    got = model.predict(new, 0.9, kind)
    assert_allclose(got["upper"].to_numpy(), with_ones(new) @ model.coef + half, 1e-9)
    beyond = ((new < x.min(0)) | (new > x.max(0))).any(1) & ~np.isnan(half)
    assert (got["status"] == "extrapolation").to_list() == beyond.tolist()


def test_a_closure_takes_its_lazy_imports_to_a_worker():
    import lineal.tables.cluster  # noqa: F401

    names = {}
    exec("lazy from fractions import Fraction\nhalf = lambda: Fraction(1, 2)", names)
    assert pickle.loads(cloudpickle.dumps(names["half"]))() == 0.5


@pytest.mark.parametrize("options", [{}, {"lasso": "cv"}, {"loss": "huber"}], ids=str)
def test_a_first_fit_loads_no_heavy_library(options):
    code = f"""
import sys, lineal, numpy as np
lineal.fit(np.random.rand(200_000, 6), np.random.rand(200_000), **{options})
heavy = {{"scipy", "polars", "pandas", "matplotlib"}}
if sys.modules["lineal.kernels.machine.processors"].usable():
    assert not sys.modules.keys() & {{"numba", *heavy}}
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_line_breaks_in_quotes_need_no_mending(rng, tmp_path, monkeypatch, place, ending):
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["y", "a", "b"])
    notes = rng.choice(["one\ntwo", 'say "so",\n\nthen', "plain", "end\n"], 3000)
    frame.insert(place, "note", notes)
    frame.to_csv(path := tmp_path / "t.csv", index=False, lineterminator=ending)
    monkeypatch.setattr("lineal.tables.text.mending.Mender._fitted", None)
    model = lineal.fit("y ~ a + b", path)
    assert_allclose(model.coef, lineal.fit("y ~ a + b", frame).coef, 1e-12)
    lines = 2 + np.cumsum([0, *(1 + note.count("\n") for note in notes[:-1])])
    assert model.influence()["row"].to_list() == lines.tolist()


def test_a_mark_of_a_gap_is_learned_from_the_first_chunk_that_has_it(rng, tmp_path, monkeypatch):
    frame = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["y", "x"])
    frame.loc[5000::300, "x"] = np.nan
    frame.to_csv(path := tmp_path / "t.csv", index=False, na_rep="NA")
    monkeypatch.setattr("lineal.tables.text.stream.CHUNK_BYTES", 1 << 16)
    as_text, read = [], pl.read_csv
    monkeypatch.setattr(
        pl,
        "read_csv",
        lambda *a, **k: as_text.append(k["schema"]["1"] == pl.String) or read(*a, **k),
    )
    model = lineal.fit("y ~ x", path, threads=1)
    assert sum(as_text) == 1 and len(as_text) > 10 and model.n_dropped == 50
    assert_allclose(model.coef, lineal.fit("y ~ x", frame).coef, 1e-12)


@pytest.mark.parametrize("q", [0.03, 0.37, 0.5])
@pytest.mark.parametrize("shape", [(9, 1), (61, 3), (401, 12)], ids=str)
def test_the_simplex_method_solves_the_linear_programme(rng, shape, q):
    z = with_ones(rng.normal(size=shape))
    y = z.sum(1) + rng.standard_t(2, len(z))
    beta = np.zeros(z.shape[1])
    assert unique_vertex(z.T.copy(), y, q, beta)
    dual = optimize.linprog(-y, A_eq=z.T, b_eq=np.zeros(len(beta)), bounds=(q - 1, q))
    assert_allclose(beta, -dual.eqlin.marginals, 1e-8)


def test_the_simplex_method_declines_a_minimum_that_is_not_unique():
    assert not unique_vertex(np.ones((1, 4)), np.arange(4.0), 0.5, np.zeros(1))


@pytest.mark.parametrize("before, after", [(0, 0), (4, 0), (2, 3)])
def test_a_factors_block_is_eliminated_as_lapack_does_it(rng, before, after):
    dummies = np.eye(400)[np.arange(3000) % 400, 1:]
    numbers = [rng.normal(size=(3000, count)) for count in (before, after)]
    x = with_ones(np.hstack([numbers[0], dummies, numbers[1]]))
    gram = (x.T * rng.uniform(1, 3, 3000)) @ x
    assert diagonal_block(gram) == slice(1 + before, 400 + before)
    root = whiten(gram)
    assert_allclose(root, linalg.inv(linalg.cholesky(gram)), atol=1e-11)
    assert_allclose(inverse_from(root, gram), linalg.inv(gram), atol=1e-11)
