"""CR2 and the wild bootstrap, against their definitions in dense matrices."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError

ABSORBED = [[], ["state"], ["county"], ["year"], ["county", "year"]]


@pytest.fixture
def frame(rng):
    state = np.repeat(np.arange(8), rng.integers(9, 60, 8))
    n = len(state)
    x, z, noise = rng.normal(size=(3, 8))[:, state] + rng.normal(size=(3, n))
    factors = {
        "state": state,
        "county": 3 * state + rng.integers(3, size=n),
        "year": rng.integers(4, size=n),
    }
    return pl.DataFrame(
        {"y": x / 3 + noise, "x": x, "z": z, "w": 1e5 * rng.lognormal(size=n)} | factors
    )


def fitted(frame, absorbed, weights, **options):
    """The model, and its columns with the slopes first."""
    formula = "y ~ x + z" + f" | {' + '.join(absorbed)}" * bool(absorbed)
    dummies = [frame[name].cast(str).to_dummies(drop_first=True) for name in absorbed]
    x = np.column_stack([frame["x", "z"], np.ones(len(frame)), *dummies])
    w = frame["w"].to_numpy() if weights else np.ones(len(frame))
    return (
        lineal.fit(formula, frame, weights=weights, **options),
        x,
        np.linalg.solve(x.T * w @ x, x.T * w),
    )


@pytest.mark.parametrize("absorbed", ABSORBED, ids=str)
@pytest.mark.parametrize("weights", [None, "w"])
def test_cr2(frame, absorbed, weights, small_blocks):
    model, x, solver = fitted(frame, absorbed, weights, cov="CR2", cluster="state")
    maker = np.eye(len(x)) - x @ solver
    pulls = []
    for rows in (frame["state"].to_numpy() == k for k in range(8)):
        values, vectors = np.linalg.eigh(maker[rows] @ maker[rows].T)
        root = vectors * np.where(values > 1e-10, values, np.inf) ** -0.5 @ vectors.T
        pulls.append(solver[:2, rows] @ root @ maker[rows])
    pulls = np.swapaxes(pulls, 0, 1)
    gram = pulls @ pulls.mT
    assert_allclose(model.se[-2:], np.linalg.norm(pulls @ frame["y"].to_numpy(), axis=1), 1e-9)
    assert_allclose(
        model.table()["df"][-2:], np.einsum("kii->k", gram) ** 2 / np.square(gram).sum((1, 2)), 1e-8
    )


@pytest.mark.parametrize("absorbed", ABSORBED, ids=str)
@pytest.mark.parametrize("weights", [None, "w"])
def test_the_wild_bootstrap_is_that_of_refitting_with_every_choice_of_signs(
    frame, absorbed, weights, small_blocks
):
    model, x, solver = fitted(frame, absorbed, weights, cluster="state")
    members = frame["state"].to_numpy() == np.arange(8)[:, None]
    signs = np.array(list(product([1, -1], repeat=8))) @ members
    root = np.sqrt(frame["w"].to_numpy()) if weights else np.ones(len(x))

    def p(*values):
        k = len(values)
        y = frame["y"].to_numpy() - x[:, :k] @ values
        drawn = signs * (y - x[:, k:] @ np.linalg.lstsq(x[:, k:] * root[:, None], y * root)[0])
        coef = drawn @ solver.T
        scores = ((drawn - coef @ x.T)[:, None] * solver[:k]) @ members.T
        wald = (coef[:, None, :k] @ np.linalg.solve(scores @ scores.mT, coef[:, :k, None])).ravel()
        return np.mean(wald >= wald[0] * (1 - 1e-9))

    test = model.wild("x = 0.1", level=0.9)
    assert (test["p"], test["draws"]) == (p(0.1), 256)
    assert test["estimate"] == pytest.approx(model.coef[-2])
    assert p(test["lower"] - 1e-6) <= 0.1 < p(test["lower"] + 1e-6)
    assert p(test["upper"] + 1e-6) <= 0.1 < p(test["upper"] - 1e-6)
    assert model.wild("x = 0.1, z = 0")["p"] == p(0.1, 0)


def test_random_draws_depend_on_the_seed_and_not_on_the_order_of_rows(frame, cli):
    frame.reverse().write_csv("t.csv")
    model = lineal.fit("y ~ x + z", frame, cluster="county")
    test = model.wild("z = 0")
    command = cli("fit", "y ~ x + z", "t.csv", "--cluster=county", "--wild", "z = 0", "--json")
    assert command.json["wild"]["z = 0"] == pytest.approx(test)
    assert 0 < abs(model.wild("z = 0", seed=1)["p"] - test["p"]) < 0.03


def test_five_clusters_take_webbs_weights(frame):
    test = lineal.fit("y ~ x", frame, cluster="state", where="state < 5").wild("x = 50")
    assert test["draws"] == 6**5 and test["p"] < 0.05 and np.isfinite(test["lower"])


def test_groups_keep_each_coefficients_degrees_of_freedom(frame, tmp_path):
    lineal.fit("y ~ x + z", frame, cov="CR2", cluster="state", by="year").save(tmp_path / "m")
    alone = lineal.fit("y ~ x + z", frame, cov="CR2", cluster="state", where="year == 2")
    assert_allclose(lineal.load(tmp_path / "m").confint()[2], alone.confint())


def test_check_suggests_cr2_and_is_then_content(frame):
    (finding,) = (
        f for f in lineal.fit("y ~ x", frame, cluster="state").check() if f.kind == "clusters"
    )
    again = lineal.fit("y ~ x", frame, cluster="state", **finding.options)
    assert "clusters" not in [each.kind for each in again.check()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "CR2"}, "the option cluster"),
        ({"cov": "CR2", "cluster": ["state", "year"]}, "two ways"),
        ({"cov": "CR2", "cluster": "state", "loss": "huber"}, "Cannot combine"),
        ({"cov": "DK"}, "the option time"),
        ({"cov": "DK", "time": "year", "cluster": "state"}, "Cannot combine"),
        ({"cluster": ["state", "year"]}, "two ways"),
        ({"loss": "huber"}, "robust loss"),
        ({"cov": "HAC"}, "HAC"),
    ],
)
def test_refusals(frame, options, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit("y ~ x", frame, **options).wild("x = 0")


@pytest.mark.parametrize("options", [{}, {"cov": "CR2"}])
@pytest.mark.parametrize("treated", [1, 2, 4])
def test_nothing_is_said_to_mend_one_treated_cluster(rng, options, treated):
    state = np.arange(1200) % 60
    panel = {"state": state, "d": 1.0 * (state < treated), "y": rng.normal(size=1200)}
    findings = lineal.fit("y ~ d", panel, cluster="state", **options).check()
    hopeless = [finding for finding in findings if "No kind" in finding.remedy]
    assert len(hopeless) == (treated == 1)


@pytest.mark.parametrize("absorbed", ["row", "row + cluster"])
def test_weighted_cr2_with_one_level_per_row_has_null_errors(rng, absorbed):
    y, x, z = rng.normal(size=(3, 7))
    data = {"y": y, "x": x, "z": z, "row": list("abcdefg"), "cluster": list("aaaabbb")}
    weights = [0.5, 0.5, 3, 3, 2, 0.5, 2]
    model = lineal.fit(
        f"y ~ x + z | {absorbed}", data, cluster="cluster", cov="CR2", weights=weights
    )
    assert np.isnan(model.se).all()


def test_small_degrees_of_freedom_do_not_depend_on_the_size_of_the_result(table, monkeypatch):
    def run_tests():
        model = lineal.fit("y ~ x + z + h", table, cluster=np.arange(90) % 9, cov="CR2")
        return model.wald("x = 2, z = -1"), model.estimate("x + z")

    expected = run_tests()
    monkeypatch.setattr("lineal.covariance.reduced_bias._KEPT_CELLS", 0)
    assert run_tests() == expected


@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ x", {"cov": "CR2", "cluster": "k"}), ("y ~ x + s(C(k))", {})]
)
def test_interval_for_mean_has_satterthwaite_df(rng, formula, options):
    k = rng.choice(7, 90, p=[0.4, 0.2, 0.1, 0.1, 0.1, 0.05, 0.05])
    x = rng.normal(size=7)[k] + rng.normal(size=90) / 3
    model = lineal.fit(
        formula,
        {"y": x + 3 * rng.normal(size=7)[k] + rng.normal(size=90), "x": x, "k": k},
        **options,
    )
    actual = model.predict({"x": [2.0, -1.0], "k": [3, 3]}, 0.95, "mean")
    for row, value in zip(actual.iter_rows(named=True), (2, -1), strict=True):
        if options:
            expected = model.estimate(f"Intercept + {value} * x".replace("+ -", "- "))
        else:
            expected = model.means("k", at={"x": value}).row(3, named=True)
        assert (row["lower"], row["upper"]) == pytest.approx((expected["lower"], expected["upper"]))
