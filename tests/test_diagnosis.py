import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import real
from scipy import stats

import lineal


def test_statistics_by_their_definitions(table, small_blocks):
    frame = pl.DataFrame(table)
    model = lineal.fit("y ~ x + z", frame)
    found = model.diagnostics()
    left_out = [
        table["y"][k]
        - lineal.fit("y ~ x + z", frame.filter(np.arange(90) != k)).predict(frame[k])[0]
        for k in range(90)
    ]
    assert_allclose(model.influence()["loo_residual"], left_out, 1e-9)
    assert found["loo_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(left_out))))
    assert found["jarque_bera"]["p"] == pytest.approx(stats.jarque_bera(model.residuals()).pvalue)
    assert found["condition_number"] == pytest.approx(
        np.linalg.cond(stats.zscore(frame["x", "z"].to_numpy()))
    )
    absorbed, dummies = (
        lineal.fit(f"y ~ x {sign} g + h", frame, weights="w").influence() for sign in "|+"
    )
    assert_allclose(absorbed, dummies, 1e-9)


def test_a_saved_model_needs_its_own_rows(table, tmp_path):
    model = lineal.fit("y ~ x + g", table, test_size=0.2, ridge=1)
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert loaded.diagnostics(table) == model.diagnostics()
    with pytest.raises(lineal.LinealError, match="Give the data"):
        loaded.check()
    with pytest.raises(lineal.LinealError, match="not the rows"):
        loaded.check(table | {"y": table["y"][::-1]})


@pytest.mark.parametrize(
    "hypothesis", ["", "xx = 0", "x = 1, x = 2", "1 = 1", "x * z = 0", "x = ", "x / 0 = 1"]
)
def test_bad_hypotheses(table, hypothesis):
    with pytest.raises(lineal.LinealError):
        lineal.fit("y ~ x + z", table).wald(hypothesis)


def test_only_nested_models_are_tested(table):
    def fit(terms):
        return lineal.fit(f"y ~ {terms}", table)

    assert fit("x").f_test(fit("poly(x, 3)"))["df"] == 2
    with pytest.raises(lineal.LinealError, match="nested"):
        fit("log(z)").f_test(fit("x + z"))


def test_the_command_line_shows_tests(table, cli):
    pl.DataFrame(table).write_csv("t.csv")
    flags = (
        "fit",
        "y + w ~ x + g",
        "t.csv",
        "--anova",
        "--wald",
        "x = 2",
        "--diagnostics",
        "--check",
    )
    assert all(word in cli(*flags).out for word in ("Sum of squares", "Wald test", "Breusch-Pagan"))
    assert cli(*flags, "--json").json["wald"]["y"] == pytest.approx(
        lineal.fit("y ~ x + g", table).wald("x = 2")
    )


def test_type_two_with_an_interaction_confounded_with_blocks():
    """As car's Anova."""
    found = lineal.fit("yield ~ C(block) + N * P * K", real("datasets/npk")).anova(2)
    assert found["df"].to_list() == [4, 1, 1, 1, 1, 1, 1, 0, 12]
    assert_allclose(found["sum_sq"][:3], [306.29333333, 189.28166667, 8.40166667], 1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_type_two_is_the_comparison_of_two_models(seed):
    rng = np.random.default_rng(seed)
    data = {name: rng.choice(list("pqrs"), 26) for name in "ab"}
    data |= {"x": rng.normal(size=26) * 1e6, "y": rng.normal(size=26)}
    data |= {"c": data["a"] == "p", "z": data["x"] / 2**30}
    terms = ["a", "b", "c", "x", "z", "a:b"]
    found = lineal.fit("y ~ " + " + ".join(terms), data).anova(2)
    for term, df, sum_sq, *_ in found.rows()[:-1]:
        others = " + ".join(other for other in terms if term not in other)
        small, large = (lineal.fit(f"y ~ {others}{more}", data) for more in ("", f" + {term}"))
        gain = np.square(small.residuals()).sum() - np.square(large.residuals()).sum()
        assert (df, sum_sq) == (large.rank - small.rank, pytest.approx(gain, abs=1e-9))


def test_studentized_residual_is_null_with_one_residual_df(rng):
    for _ in range(10):
        model = lineal.fit("y ~ x", {"x": rng.normal(size=3), "y": rng.normal(size=3)})
        assert model.influence()["studentized"].is_null().all()


def test_reset_is_the_same_when_a_factor_stands_for_the_intercept(table):
    table["y"] = table["y"] + 1e4
    expected, actual = (
        lineal.fit(formula, table, weights="w").diagnostics()["reset"]
        for formula in ("y ~ g + x", "y ~ 0 + g + x")
    )
    assert actual == pytest.approx(expected, rel=1e-7)
