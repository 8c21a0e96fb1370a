"""Prediction intervals cover rows with imputed predictors, and complete rows beside them."""

import numpy as np
import pytest
from scipy import sparse

import lineal

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


def simulate_rows(rng, row_count, missing_shares):
    """Two correlated predictors and a factor, each missing at random in its share of the rows."""
    x, other, noise = rng.normal(size=(3, row_count))
    z = 0.6 * x + 0.8 * other
    g = rng.integers(0, 5, row_count)
    data = {"y": 2 * x - z + 0.5 * g + 0.5 * noise, "x": x, "z": z, "g": g * 1.0}
    for name, share in missing_shares.items():
        data[name] = np.where(rng.random(row_count) < share, np.nan, data[name])
    return data | {"h": np.arange(row_count) % 2}


def measure_coverage(fit_rows, predict_rows, training_share, seed_count=12):
    """For new rows that lack nothing, x, both x and z, and g."""
    coverages = []
    for seed in range(seed_count):
        rng = np.random.default_rng(seed)
        model = fit_rows(simulate_rows(rng, 400, dict.fromkeys("xzg", training_share)))
        for names in ("", "x", "xz", "g"):
            rows = simulate_rows(rng, 300, dict.fromkeys(names, 1))
            lower, upper = predict_rows(model, rows).select("lower", "upper").to_numpy().T
            coverages.append(np.mean((lower <= rows["y"]) & (rows["y"] <= upper)))
    return np.reshape(coverages, (-1, 4)).mean(0)


def assert_nominal(coverages):
    assert ((coverages >= 0.92) & (coverages <= 0.98)).all(), coverages


@pytest.mark.parametrize("training_share", [0, 0.15])
@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC1"}, {"ridge": 1}, {"loss": "huber"}, {"by": "h"}], ids=str
)
def test_formula_fits(options, training_share):
    def fit_rows(rows):
        return lineal.fit("y ~ x + z + C(g)", rows, missing="impute", **options)

    assert_nominal(
        measure_coverage(fit_rows, lambda m, rows: m.predict(rows, 0.95), training_share)
    )


@pytest.mark.parametrize("training_share", [0, 0.02])
def test_automatic_fits(training_share):
    def fit_rows(rows):
        return lineal.fit("y ~ x + z + g", rows, auto=True)

    coverages = measure_coverage(fit_rows, lambda m, rows: m.predict(rows, 0.95), training_share, 6)
    assert_nominal(coverages)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_matrix_fits_that_are_updated_and_saved(convert, tmp_path):
    def to_matrix(rows):
        return convert(np.column_stack([rows[name] for name in "xzg"]))

    def fit_rows(rows):
        x, y = to_matrix(rows), rows["y"]
        model = lineal.fit(x[:300], y[:300], missing="impute").update(x[300:], y[300:])
        model.save(tmp_path / "model.json")
        return lineal.load(tmp_path / "model.json")

    assert_nominal(
        measure_coverage(fit_rows, lambda m, rows: m.predict(to_matrix(rows), 0.95), 0.1)
    )


def test_means_do_not_average_over_the_level_of_missing_values(table):
    table["h"] = [None, *table["h"][1:]]
    imputed, dropped = (lineal.fit("y ~ g + h", table, missing=how) for how in ("impute", "drop"))
    for column in ("mean", "se"):
        assert imputed.means("g")[column].to_list() == pytest.approx(
            dropped.means("g")[column].to_list()
        )
