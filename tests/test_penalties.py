import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import correlated, digits, exact, exact_fit, exact_inverse, violation, with_ones
from scipy import sparse
from scipy.optimize import nnls

import lineal
from lineal.kernels import active_set
from lineal.solvers import wide


@pytest.mark.parametrize("seed", range(60))
def test_solutions_are_optimal(seed):
    rng = np.random.default_rng(seed)
    n, p = [(80, 6), (60, 30), (25, 60), (40, 400)][seed % 4]
    x, y = correlated(rng, n, p, rng.choice([0.1, 0.9, 0.9999]))
    x[:, 1] = x[:, 0] if seed % 5 == 0 else x[:, 1]
    x *= 10.0 ** rng.uniform(-2, 2, p)
    factors = (
        np.where(np.arange(p) == 2, 0, rng.uniform(0.5, 2, p)) if seed % 3 == 0 else np.ones(p)
    )
    given = {
        "lasso": 10 ** rng.uniform(-3, 0),
        "ridge": rng.choice([0, 0, 0.3, 30]),
        "weights": rng.uniform(0.2, 3, n) if seed % 2 else None,
        "bounds": [None, None, None, (0, np.inf), (-0.1, 0.5), (0.001, 1)][rng.integers(6)],
        "standardize": bool(rng.integers(2)),
    }
    model = lineal.fit(x, y, penalty_factor=factors, **given)
    assert model.converged and np.isnan(model.se).all()
    assert violation(x, y, model.coef, factors=factors, **given) < 1e-9


def test_non_negative_least_squares(rng):
    x, y = rng.normal(size=(60, 12)), rng.normal(size=60)
    assert_allclose(lineal.fit(x, y, bounds=(0, None), intercept=False).coef, nnls(x, y)[0], 1e-11)


@pytest.mark.parametrize("closeness", [1e-1, 1e-3, 1e-5])
def test_lasso_digits_against_exact_arithmetic(rng, closeness):
    x = rng.normal(size=(50, 1)) + closeness * rng.normal(size=(50, 4))
    y, lasso = x @ [3, -2, 1, 0] + closeness * 0.1 * rng.normal(size=50), closeness**2 / 100
    model = lineal.fit(x, y, lasso=lasso, standardize=False)
    active = np.flatnonzero(model.coef)
    columns, signs = exact(with_ones(*x.T)[:, active]), np.sign(model.coef[active]) * (active > 0)
    want = exact_inverse(columns.T @ columns) @ (columns.T @ exact(y) - 50 * exact(lasso * signs))
    assert digits(model.coef[active], want.astype(float), 0.05) >= model.digits >= 10


@pytest.mark.parametrize("p", [8, 300])
def test_units_and_origins_do_not_matter(rng, p):
    x, y = correlated(rng, 64, p)
    x, units = np.round(x * 1024) / 1024, 2.0 ** rng.integers(-30, 30, p)
    want = lineal.fit(x, y, lasso=0.05).coef[1:]
    got = lineal.fit((x + 1.7e9) * units, y * 1e-7, lasso=0.05e-7).coef[1:]
    assert_allclose(got * units * 1e7, want, 1e-9)


@pytest.mark.parametrize("p", [12, 1500])
@pytest.mark.parametrize(
    "options",
    [{"lasso": 0.004}, {"ridge": 2}, {"lasso": 0.002, "ridge": 5}, {"lasso": "cv", "folds": 3}],
)
def test_sparse_gives_the_dense_answer(rng, p, options):
    x = sparse.random_array((300, p), density=0.03, rng=rng).tolil()
    x[:, 3], x[:, 4] = 1e6 + rng.normal(size=(300, 1)), 0
    y, w = x[:, :3] @ np.array([5, -4, 3]) + 0.3 * rng.normal(size=300), rng.uniform(1, 2, 300)
    want = lineal.fit(x.toarray(), y, weights=w, **options)
    for stored in (x.tocsr(), x.tocsc()):
        got = lineal.fit(stored, y, weights=w, **options)
        assert got.converged
        assert_allclose(got.coef[1:], want.coef[1:], 1e-6, 1e-7)
        assert_allclose(got.predict(stored), want.predict(x.toarray()), atol=1e-6)


def test_large_sparse_least_squares(rng):
    x = sparse.random_array((30_000, 4500), density=0.003, rng=rng, format="csr")
    y = x @ rng.normal(size=4500) + rng.normal(size=30_000)
    model = lineal.fit(x, y)
    residuals = y - model.predict(x)
    assert (
        model.converged and np.abs(x.T @ residuals).max() < 1e-8 and abs(residuals.mean()) < 1e-12
    )


@pytest.mark.parametrize(
    "given",
    [{"lasso": 0.01, "ridge": 20}, {"lasso": 1e-4}, {"ridge": 1e-3, "bounds": (0, np.inf)}],
    ids=str,
)
@pytest.mark.parametrize("newton", [False, True])
def test_large_dense_working_sets(rng, monkeypatch, given, newton):
    monkeypatch.setattr(wide, "_NEWTON_COLUMNS", 0 if newton else 10_000)
    x, y = correlated(rng, 50, 600, 0.9)
    model = lineal.fit(x, y, **given)
    assert model.converged and violation(x, y, model.coef, **given) < 1e-8


def test_wide_ridge_is_exact_and_forms_no_square(rng):
    x, y = correlated(rng, 20, 30_000)
    centred = x - x.mean(0)
    want = centred.T @ np.linalg.solve(centred @ centred.T + 3 * np.eye(20), y - y.mean())
    assert_allclose(lineal.fit(x, y, ridge=3, standardize=False).coef[1:], want, 1e-8, 1e-14)


@pytest.mark.parametrize("shape", [(100, 7), (30, 500)])
def test_paths_equal_single_fits_in_the_order_given(rng, shape):
    x, y = correlated(rng, *shape)
    for kind, penalties in [("lasso", [0.02, 2.0, 0.2, 0.5]), ("ridge", [1e-2, 1e4, 3.0])]:
        path = lineal.path(x, y, **{kind: penalties})
        assert path.penalties.tolist() == penalties and path.terms[0] == "Intercept"
        assert_allclose(
            path.coef, [lineal.fit(x, y, **{kind: c}).coef for c in penalties], 1e-8, 1e-11
        )
    path = lineal.path(x, y)
    assert len(path.penalties) == 100 and not path.coef[0, 1:].any() and path.coef[1, 1:].any()
    assert path.penalties[-1] / path.penalties[0] == pytest.approx(
        1e-4 if shape[0] > shape[1] else 1e-2
    )
    assert (
        max(violation(x, y, c, lasso) for lasso, c in zip(path.penalties, path.coef, strict=True))
        < 1e-9
    )


def test_a_ridge_path_keeps_its_digits_down_to_zero(rng):
    t = rng.uniform(0, 1, 40)
    x, y = np.vander(t, 9, increasing=True)[:, 1:], rng.normal(size=40)
    path = lineal.path(x, y, ridge=[1.0, 1e-9, 0.0], standardize=False)
    for penalty, coef in zip(path.penalties, path.coef, strict=True):
        assert digits(coef, exact_fit(with_ones(*x.T), y, penalty=[0, *[penalty] * 8])[0]) > 11


def test_machine_code_gives_the_bits_that_python_does(rng):
    x, y = correlated(rng, 50, 20, 0.95)
    shape, lassos = np.repeat([[1.0], [1.0], [-0.4], [np.inf]], 20, 1), np.geomspace(50, 0.01, 20)
    given = x.T @ x, x.T @ y, np.zeros(20), shape, lassos, np.zeros(20)
    compiled, interpreted = np.empty((2, 20, 20))
    active_set.follow(*given, np.zeros(20), compiled)
    active_set.follow.__wrapped__(*given, np.zeros(20), interpreted)
    assert np.array_equal(compiled, interpreted)


def test_terms_are_named_in_factors_and_bounds(table, cli):
    model = lineal.fit(
        "y ~ x + z + g", table, lasso=50, penalty_factor={"g": 0}, bounds={"z": (1, 2)}
    )
    assert model.coef[1:3].tolist() == [0, 1] and model.coef[3:].all()
    with pytest.raises(lineal.LinealError, match="Did you mean 'x'"):
        lineal.fit("y ~ x", table, lasso=1, penalty_factor={"xx": 0})


def test_failure_to_converge_leads_the_summary(rng, monkeypatch):
    monkeypatch.setattr("lineal.solvers.tall.follow", lambda *given: given[-1].fill(0))
    model = lineal.fit(*correlated(rng, 50, 5), lasso=0.01)
    assert not model.converged and str(model).startswith("DID NOT CONVERGE")


@pytest.mark.parametrize(
    "options",
    [
        {"ridge": "cv"},
        {"lasso": "cv"},
        {"ridge": "cv", "lasso": "cv"},
        {"ridge": "cv", "loss": "huber"},
    ],
    ids=str,
)
def test_grid_extends_while_the_error_falls(rng, options):
    """The signal is in a small difference between two columns, which any usual penalty removes."""
    common, signal, noise = rng.normal(size=(3, 120))
    x, y = np.column_stack([common, common + 1e-3 * signal]), signal + 0.05 * noise + common
    model = lineal.fit(x, y, folds=4, **options)
    assert model.score(x, y)["rmse"] < 1.05 * lineal.fit(x, y).score(x, y)["rmse"]
    assert not any("still falling" in note for note in model.notes)


def test_minimum_past_the_extended_grid_has_a_note(rng):
    common, signal, noise = rng.normal(size=(3, 120))
    x = np.column_stack([common, common + 1e-3 * signal])
    model = lineal.fit(x, signal + 1e-5 * noise, ridge="cv")
    assert any("still falling" in note for note in model.notes)


def test_column_with_zero_coefficients_does_not_prevent_a_prediction(table):
    model = lineal.fit("y ~ x + log(w) + h", table, lasso=1.5)
    assert model.coef[1] and not model.coef[2:].any()
    rows = {"x": [5, 5, 5, None], "w": [1, None, 1, 1], "h": ["u", None, "unseen", "u"]}
    actual = model.predict(rows, 0.9)
    assert actual["status"].to_list() == ["ok", "ok", "ok", "missing x"]
    assert actual[:3].n_unique() == 1
    matrix_model = lineal.fit(np.column_stack([table["x"], table["w"]]), table["y"], lasso=1.5)
    assert_allclose(matrix_model.predict(np.array([[5, np.nan]])), actual["prediction"][0])
