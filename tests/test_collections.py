"""A group's or a response's fit is a model, and a collection has what a model has."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError, Model

FIGURES = ("coef", "se", "vcov", "t", "p", "standardized", "r2", "adj_r2", "sigma", "f", "aic")


@pytest.fixture
def frame(table):
    frame = pl.DataFrame(table).with_columns(t=1.7e9 + 100 * pl.col("x"), twin=2 * pl.col("x"))
    return frame.with_columns(z=pl.when(pl.int_range(90) % 13 > 0).then("z"))


def assert_alike(got, want):
    assert (got.terms, got.n, got.n_dropped) == (want.terms, want.n, want.n_dropped)
    assert (got.df_resid, got.aliased) == (want.df_resid, want.aliased)
    for name in FIGURES:
        assert_allclose(getattr(got, name), getattr(want, name), 1e-8, err_msg=name)


@pytest.mark.parametrize(
    "formula",
    ["y ~ x + z", "log(y) ~ x * h + z", "y ~ 0 + h + z", "y ~ x + twin + z", "y ~ t + I(t^2)"],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_swept_group_is_the_fit_to_its_rows(frame, tmp_path, formula, weights):
    fits = lineal.fit(formula, frame, by="g", weights=weights)
    fits.save(tmp_path / "m.json")
    for key, model in [*fits.items(), ("b", lineal.load(tmp_path / "m.json")["b"])]:
        rows = frame.filter(g=key)
        want = lineal.fit(formula, rows, weights=weights)
        assert type(model) is Model and f"g {key}" in str(model)
        assert_alike(model, want)
        got, wanted = (m.predict(rows, 0.9).drop("status") for m in (model, want))
        assert_allclose(got, wanted, 1e-8)
        assert_allclose(model.residuals(frame), want.residuals(), atol=1e-8)
        assert_allclose(model.influence(frame)["cook"], want.influence()["cook"], 1e-6)
        assert_allclose(model.anova()["sum_sq"], want.anova()["sum_sq"], 1e-7)
        assert_allclose(model.update(frame).se, want.update(rows).se, 1e-8)
        model.save(tmp_path / "one.json")
        assert_alike(lineal.load(tmp_path / "one.json"), want)


@pytest.mark.parametrize("more", [{"by": "g"}, {"window": 12}, {"window": "expanding", "by": "g"}])
def test_the_sweep_equals_the_general_route(frame, more):
    """Several responses take the latter. One group lacks the reference, and one is a row."""
    k = pl.int_range(90) % 3
    frame = frame.with_columns(
        k=pl.when((pl.col("g") == "b") & (k == 0)).then(1).otherwise(k).cast(str),
        g=pl.when(pl.int_range(90) == 5).then(pl.lit("d")).otherwise("g"),
    )
    swept = lineal.fit("y ~ x + z + k", frame, weights="w", **more)
    general = lineal.fit("y + t ~ x + z + k", frame, weights="w", **more)
    assert np.array_equal(swept.keys, general.keys) and np.array_equal(swept.n, general.n)
    enough = (swept.n < 3) | (swept.n > 4)  # between, the sweep also counts an aliased level
    for name in ("coef", "se", "p", "r2", "sigma", "df_resid"):
        got, want = getattr(swept, name)[enough], getattr(general, name)[enough, ..., 0]
        assert_allclose(got, want, 1e-8, err_msg=name)
    assert np.array_equal(np.array(swept.status)[enough], np.array(general.status)[enough, 0])


@pytest.mark.parametrize("options", [{}, {"loss": "huber", "test_size": 0.2}])
def test_groups_predict_and_score_as_their_models_do(frame, options):
    fits = lineal.fit("log(y) ~ x + h", frame, by="g", **options)
    new = frame.with_columns(g=pl.Series([None, "zz", *frame["g"][2:]]))
    got = fits.predict(new, 0.8)
    assert got["status"][:2].to_list() == ["missing g", "unseen level of g"]
    for key, model in fits.items():
        want = model.predict(new.filter(g=key), 0.8)
        assert_allclose(got.filter(new["g"] == key).drop("status"), want.drop("status"), 1e-9)
    errors = (got["prediction"] - new["y"]).drop_nulls()
    assert fits.score(new)["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ x + z", {}),
        ("y ~ x + z | h", {"quantile": 0.3, "test_size": 0.2}),
        ("y + t ~ z", {"ridge": 1.0}),
        ("y ~ x + z", {"by": "g"}),
        ("y + t ~ z", {"by": "g", "test_size": 0.2}),
    ],
)
@pytest.mark.parametrize("in_file", [False, True])
def test_aligned_values_have_the_rows_of_predict(frame, tmp_path, formula, options, in_file):
    data = frame
    if in_file:  # with a total in the middle, which a fit passes over
        total = frame[:40].sum().with_columns(g=pl.lit("Total"))
        pl.concat([frame[:40], total, frame[40:]]).select("g", pl.exclude("g")).write_csv(
            data := tmp_path / "t.csv"
        )
    model = lineal.fit(formula, data, **options)
    fitted, residuals = model.fitted(aligned=True), model.residuals(aligned=True)
    predicted = model.predict(data, 0.5, scale="formula").select("^prediction.*$").to_numpy()
    used = ~np.isnan(fitted)
    assert len(fitted) == 90 + in_file and used.reshape(len(used), -1)[:, 0].sum() == np.sum(
        model.n
    )
    assert_allclose(fitted[used], predicted.reshape(fitted.shape)[used], 1e-9)
    assert np.array_equal(residuals[used], model.residuals().ravel())
    y = np.insert(frame["y"].to_numpy(), 40, np.nan) if in_file else frame["y"].to_numpy()
    total = (fitted + residuals).reshape(len(y), -1)[:, 0]
    assert np.nanmax(np.abs(total - (np.log(y) if "log" in formula else y))) < 1e-9
    if "by" in options:
        own = model["b"].residuals(aligned=True)
        assert_allclose(own[~np.isnan(own)], residuals[~np.isnan(own)], atol=1e-9)


def test_other_rows_are_not_taken_for_the_training_rows(frame):
    with pytest.raises(LinealError, match="not the rows"):
        lineal.fit("y ~ x", frame, by="g").residuals(frame.with_columns(y=pl.col("y").reverse()))


@pytest.mark.parametrize(
    ("formula", "by"), [("y + t ~ z", None), ("y ~ z", "g"), ("y + t ~ z", "g")]
)
def test_a_collection_has_what_a_model_has(frame, tmp_path, formula, by):
    fits = lineal.fit(formula, frame, by=by)
    lacking = {name for name in dir(Model) if name[0] != "_" and not hasattr(type(fits), name)}
    assert lacking == ({"update"} if by else {"response"})
    key, member = next(fits.items())
    column = "group" if by else "response"
    place = (0,) if by else (..., 0)
    for name in (*FIGURES, "bic", "edf", "within_r2", "ridge", "lasso", "df_resid", "converged"):
        assert_allclose(getattr(fits, name)[place], getattr(member, name), 1e-9, err_msg=name)
    assert_allclose(fits.confint(0.8)[place], member.confint(0.8), 1e-9)
    for method in ("anova", "influence"):
        rows = getattr(fits, method)().filter(pl.col(column) == key).drop(column)
        assert rows.equals(getattr(member, method)())
    assert fits.wald("z = 1")[key] == member.wald("z = 1")
    smaller = lineal.fit(formula.replace("z", "1"), frame.drop_nulls(), by=by)
    assert fits.f_test(smaller)[key] == member.f_test(smaller[key])
    assert list(fits.check()) == list(fits.diagnostics()) == list(fits.keys)
    assert len(fits.plot().axes) == 2 * (1 + (bool(by) and "+" in formula))
    for name in ("t.md", "t.tex", "t.csv"):
        fits.export(tmp_path / name)
        assert key in (tmp_path / name).read_text(encoding="utf-8")


def test_keys(frame):
    years = frame.with_columns(year=2000 + pl.int_range(90) % 3)
    fits = lineal.fit("y ~ x", years, by="year")
    assert fits[2001].n == fits["2001"].n == 30 and fits[-1].to_dict()["group"] == "2002"
    with pytest.raises(LinealError, match="no group 1"):
        fits[1]
    crossed = lineal.fit("y ~ x", frame, by=["g", "h"])
    assert (
        crossed["a", "v"].n == crossed["a:v"].n == crossed[1].n == len(frame.filter(g="a", h="v"))
    )
    windows = lineal.fit("y ~ x", frame, by="g", window=10)
    assert_alike(windows["b"][-1], lineal.fit("y ~ x", frame.filter(g="b")[-10:]))
    with pytest.raises(LinealError, match="too few rows"):
        windows["b"][int(windows["b"].keys[0])]


def test_a_group_that_cannot_be_fitted_spoils_no_other(frame):
    frame = frame.with_columns(k=pl.when(g="a").then(0).otherwise(pl.int_range(90) % 5))
    fits = lineal.fit("y ~ x", frame, by="g", cluster="k")
    assert fits.status == ["too few rows or clusters", "ok", "ok"]
    assert [model and model.n for model in fits] == [None, fits["b"].n, fits["c"].n]
    assert [key for key, _ in fits.items()] == ["b", "c"]


def test_a_group_too_small_for_intervals_stops_no_other(frame):
    frame = frame.with_columns(g=pl.when(pl.int_range(90) < 6).then(1).otherwise(2))
    fits = lineal.fit("y ~ x", frame, by="g", loss="huber")
    got = fits.predict(frame, interval=0.95)
    assert got["status"][0] == "too few rows in its group for an interval"
    assert got["lower"].is_null().to_list() == [True] * 6 + [False] * 84
    assert_allclose(got["prediction"], fits.predict(frame))
    assert_allclose(got["upper"][6:], fits[2].predict(frame[6:], interval=0.95)["upper"])


def test_the_command_line_takes_collections(frame, cli, tmp_path):
    frame.write_csv("t.csv")
    outputs = ("--report", "r.html", "--plot", "p.png", "--table", "t.md")
    done = cli(
        "fit", "y ~ x", "t.csv", "--by", "g", "--cov", "HC1", "--wald", "x = 2", "--json", *outputs
    )
    want = lineal.fit("y ~ x", frame, by="g", cov="HC1").wald("x = 2")
    assert done.json["wald"] == {key: pytest.approx(test) for key, test in want.items()}
    assert (tmp_path / "r.html").read_text(encoding="utf-8").count("<article>") == 3


@pytest.mark.parametrize("window", [4, 40, 300, "expanding"])
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x + k", {"cov": "HC3", "weights": "w"}),
        ("x + t", {"cov": "HC1"}),
        ("0 + x + t", {"cov": "HC2"}),
        ("x + k", {"cov": "HC0"}),
        ("x + k + t", {"ridge": 3.0, "weights": "w"}),
        ("0 + x + t", {"ridge": 0.5}),
        ("x * C(k, ref='c')", {"ridge": 0.5}),
        ("x + I(2 * x)", {"ridge": 2.0, "standardize": False, "weights": "w"}),
    ],
    ids=str,
)
def test_swept_ridge_and_hc_windows_equal_the_general_route(rng, window, terms, options):
    n = 600 if window in (300, "expanding") else 100
    x, noise, t = rng.normal(size=(3, n))
    table = {"y": x + noise * x, "v": noise, "t": 1e6 + t, "w": rng.uniform(1, 3, n)}
    table |= {"x": np.where(t > 2, np.nan, x), "k": rng.choice(list("abc"), n, p=[0.5, 0.45, 0.05])}
    swept = lineal.fit(f"y ~ {terms}", table, window=window, **options)
    general = lineal.fit(f"y + v ~ {terms}", table, window=window, **options)
    enough = (swept.n > 4) | ("ridge" in options) | ("k" not in terms)
    for name in ("coef", "se", "p", "r2", "sigma", "df_resid"):
        got, want = getattr(swept, name)[enough], getattr(general, name)[enough, ..., 0]
        assert_allclose(got, want, 1e-8, 1e-12, err_msg=name)
    assert np.array_equal(np.array(swept.status)[enough], np.array(general.status)[enough, 0])


@pytest.mark.parametrize("options", [{"by": "g", "quantile": 0.9}, {"by": "g"}, {}], ids=str)
@pytest.mark.parametrize("formula", ["y ~ poly(x, 2)", "y ~ x | h"])
def test_an_exact_fit_knows_its_own_rows(frame, formula, options):
    fits = lineal.fit(formula, frame.with_columns(y=1e3 + pl.col("x") / 3), **options)
    assert np.abs(fits.residuals()).max() < 1e-8
