"""`check()` advises clusters for grouped rows, and HAC only for a series."""

import numpy as np
import polars as pl
import pytest
from oracles import real
from scipy.signal import lfilter

import lineal


def list_remedies(model):
    return [finding.options for finding in model.check() if finding.options]


def simulate_groups(rng, group_count=60, group_size=8):
    group = np.repeat(rng.permutation(group_count), group_size)
    x, noise = rng.normal(size=(2, group_count))[:, group] + rng.normal(size=(2, len(group)))
    age = rng.integers(20, 40, len(group))
    return pl.DataFrame({"age": age, "school": group, "x": x, "y": x + noise})


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC1"}, {"cov": "HAC"}, {"loss": "huber"}], ids=str
)
def test_groups_outside_the_formula_are_found(rng, tmp_path, options, shuffle):
    simulate_groups(rng).sample(fraction=1, shuffle=shuffle, seed=0).write_csv(tmp_path / "t.csv")
    remedies = list_remedies(lineal.fit("y ~ x", tmp_path / "t.csv", **options))
    assert remedies == [{"cluster": "school"} | ({"cov": None} if "cov" in options else {})]
    assert not lineal.fit("y ~ x", tmp_path / "t.csv", **options | remedies[0]).check()


def test_omitted_covariate_is_no_grouping(rng):
    frame = simulate_groups(rng, 480, 1).with_columns(pl.col("y") + 0.3 * pl.col("age"))
    assert list_remedies(lineal.fit("y ~ x", frame)) == []


@pytest.mark.parametrize("name", ["year", "block"])
def test_stretches_of_a_series_are_no_groups(rng, name):
    x, noise = lfilter([1], [1, -0.8], rng.normal(size=(2, 480)))
    data = {name: np.arange(480) // 12, "x": x, "y": x + noise}
    assert list_remedies(lineal.fit("y ~ x", data)) == [{"cov": "HAC"}]


def test_alternating_residuals_are_reported(rng):
    x, noise = rng.normal(size=(2, 300))
    assert list_remedies(lineal.fit(x[1:], x[1:] + np.diff(noise))) == [{"cov": "HAC"}]


def test_independent_rows_raise_nothing(rng):
    def has_findings(formula):
        x, noise = rng.normal(size=(2, 300))
        columns = {
            name: rng.integers(0, count, 300)
            for name, count in zip("abc", (12, 40, 100), strict=True)
        }
        return bool(lineal.fit(formula, columns | {"x": x, "y": x + noise}).check())

    assert np.mean([has_findings(each) for each in ["y ~ x", "y ~ x | C(b)"] * 40]) <= 0.05


def test_unequal_variance_in_a_panel_is_sent_to_clusters(rng):
    x, noise = rng.normal(size=(2, 600))
    data = {"firm": np.arange(600) // 10, "x": x, "y": x + noise * np.exp(x / 2)}
    findings = lineal.fit("y ~ x | C(firm)", data).check()
    assert [each.options for each in findings if each.kind == "variance"] == [{"cluster": "firm"}]


@pytest.mark.parametrize(
    ("name", "formula", "expected"),
    [
        ("lme4/sleepstudy", "Reaction ~ Days", {"cluster": "Subject", "cov": "CR2"}),
        ("causaldata/castle", "l_homicide ~ post | sid + year", {"cluster": "sid"}),
        ("wooldridge/barium", "lchnimp ~ lchempi + lgas + lrtwex + afdec6", {"cov": "HAC"}),
    ],
)
def test_real_tables(name, formula, expected):
    remedies = list_remedies(lineal.fit(formula, real(name)))
    assert expected in remedies
    assert all(each == expected for each in remedies if each.keys() & {"cov", "cluster"})


def test_clean_result_says_what_was_checked():
    x, z, noise = np.random.default_rng(1).normal(size=(3, 90))
    table = {"y": x - z + noise, "x": x, "z": z}
    assert str(lineal.fit("y ~ x + z", table).check()).splitlines() == [
        "No problems found.",
        "Checked for outliers, curvature, unequal variance, autocorrelation, grouped rows and "
        "collinearity.",
    ]


def test_weak_instruments_are_reported_where_the_clustered_f_is_undefined(rng):
    d, noise = rng.normal(size=(2, 60))
    data = {"state": np.arange(60) // 15, "judge": np.arange(60) % 6, "d": d, "y": d + noise}
    model = lineal.fit("y ~ 1 | d ~ C(judge)", data, cluster="state")
    assert np.isnan(model.diagnostics()["first_stage"]["d"]["f"])
    assert "classical first-stage F" in model.check()[0].text and "are weak" in model.explain()


def test_random_effects_get_no_advice_on_curves():
    findings = lineal.fit("score ~ Machine + s(C(Worker))", real("nlme/Machines")).check()
    (finding,) = (each for each in findings if each.kind == "autocorrelation")
    assert "s(g):h" in finding.remedy
