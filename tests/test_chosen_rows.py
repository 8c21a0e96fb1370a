"""`where`, `freq`, lags and offsets give what a table that was written so would."""

import datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError

FITS = [
    ("log(y) ~ x + g", {}),
    ("y ~ x | g + k", {"cov": "HC3", "weights": "w"}),
    ("y ~ x | k", {"cluster": "g"}),
    ("y ~ x", {"cluster": "k", "cov": "CR2"}),
    ("y ~ x", {"cov": "DK", "time": "k"}),
    ("y ~ g | x ~ z + w", {"cov": "HC1"}),
    ("y ~ poly(x, 2) + z", {"lasso": "cv"}),
    ("y ~ s(x) + g", {}),
    ("y ~ x", {"by": "h", "loss": "huber"}),
    ("y ~ x", {"by": "h"}),
    ("y ~ x + z", {"quantile": 0.3}),
    ("y ~ x", {"test_size": 0.3}),
    ("y ~ x", {"window": 20}),
    ("y + z ~ x", {"missing": "impute"}),
]


@pytest.fixture
def frame(table, rng):
    more = {"f": rng.integers(0, 5, 90), "k": rng.integers(0, 25, 90)}
    return pl.DataFrame(table | more).with_columns(x=pl.when(pl.int_range(90) != 7).then("x"))


def same(ours, theirs):
    assert np.array_equal(ours.n, theirs.n) and ours.n_dropped == theirs.n_dropped
    assert_allclose([ours.coef, ours.se], [theirs.coef, theirs.se], 1e-7, 1e-9)
    assert_allclose([ours.r2, ours.sigma], [theirs.r2, theirs.sigma], 1e-7)


@pytest.mark.parametrize(("formula", "options"), FITS, ids=str)
@pytest.mark.parametrize("reading", ["frame", "blocks", "file"])
def test_where_and_freq(frame, formula, options, reading, request, tmp_path):
    if reading != "frame":
        request.getfixturevalue("small_blocks")
    frame.write_csv(tmp_path / "t.csv")
    data = tmp_path / "t.csv" if reading == "file" else frame
    chosen = frame.filter((pl.col("z") > 2) & (pl.col("g") != "c") | (pl.col("x") > 6))
    written = chosen[np.arange(len(chosen)).repeat(chosen["f"])]
    ours = lineal.fit(formula, data, where="z > 2 & g != 'c' | x > 6", freq="f", **options)
    theirs = lineal.fit(formula, written, **options)
    same(ours, theirs)
    assert f"Left out {90 - len(chosen)} rows by the condition" in " ".join(ours.notes)
    if "window" not in options:
        assert_allclose(ours.residuals(), theirs.residuals(), atol=1e-6)
        assert_allclose(
            ours.predict(written.drop_nulls()), theirs.predict(written.drop_nulls()), 1e-7
        )
        assert_allclose(ours.aic, theirs.aic, 1e-7)


def test_counts_in_the_billions_are_not_written_out(frame):
    model = lineal.fit("y ~ z", frame.with_columns(pl.col("f") * 10**9), freq="f")
    small = lineal.fit("y ~ z", frame, freq="f")
    assert model.n == small.n * 10**9
    assert_allclose(model.se * model.df_resid**0.5, small.se * small.df_resid**0.5)
    with pytest.raises(LinealError, match="limit"):
        lineal.fit("y ~ z", frame.with_columns(pl.col("f") * 10**9), freq="f", loss="huber")


def test_a_saved_condition_chooses_rows_again_but_every_row_is_predicted(frame, cli):
    frame.write_csv("t.csv")
    assert not cli("fit", "y ~ z", "t.csv", "--where", "g == 'a'", "-o", "m.json").status
    model = lineal.load("m.json")
    chosen = (frame["g"] == "a").to_numpy()
    assert np.array_equal(np.isfinite(model.residuals("t.csv", aligned=True)), chosen)
    assert len(model.predict("t.csv")) == 90 and model.update(frame).n == 2 * chosen.sum()
    assert lineal.compare([model, "y ~ w"], frame)["n"].to_list() == [chosen.sum()] * 2


def test_arrays_take_counts(frame):
    x, y, counts = (frame[name].to_numpy() for name in "zyf")
    same(lineal.fit(x, y, freq=counts), lineal.fit(x.repeat(counts), y.repeat(counts)))


@pytest.mark.parametrize(
    ("formula", "options"), [each for each in FITS if each[0].startswith("y ~")], ids=str
)
def test_an_offset_is_taken_from_the_response_and_added_to_predictions(
    frame, formula, options, tmp_path
):
    frame = frame.drop_nulls()
    ours = lineal.fit(formula.replace("~", "~ offset(2 * f) +", 1), frame, **options)
    theirs = lineal.fit(formula.replace("y", "I(y - 2 * f)", 1), frame, **options)
    same(ours, theirs)
    if "window" not in options:
        ours.save(tmp_path / "m")
        assert_allclose(
            lineal.load(tmp_path / "m").predict(frame), theirs.predict(frame) + 2 * frame["f"]
        )
        assert_allclose(ours.residuals(), theirs.residuals(), atol=1e-6)


def day(k):
    return datetime.date(2024, 1, 1) + datetime.timedelta(k)


CLOCKS = {
    "years": lambda k: 1990 + k,
    "every fifth year": lambda k: 1900 + 5 * k,
    "fractions of a year": lambda k: round(1990 + k / 12, 3),
    "days": day,
    "weeks": lambda k: day(7 * k),
    "months": lambda k: datetime.date(2020 + k // 12, k % 12 + 1, 1),
    "ends of quarters": lambda k: (
        datetime.date(2001 + k // 4, k % 4 * 3 + 1, 1) - datetime.timedelta(1)
    ),
    "yyyymm": lambda k: 202001 + k // 12 * 100 + k % 12,
    "yyyymmdd": lambda k: int(day(20 + k).strftime("%Y%m%d")),
    "minutes": lambda k: datetime.datetime(2024, 5, 1, 9, k),
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("reading", ["frame", "file"])
def test_lags_respect_gaps_in_fits_and_predictions(rng, clock, reading, small_blocks, tmp_path):
    period = np.tile(np.arange(30), 3)
    whole = pl.DataFrame(
        {
            "firm": np.repeat(["a", "b", "c"], 30),
            "k": period,
            "t": [CLOCKS[clock](int(k)) for k in period],
        }
    )
    whole = whole.with_columns(
        x=rng.uniform(1, 9, 90), y=rng.normal(size=90), g=rng.choice(["p", "q"], 90)
    )
    frame = whole.filter(pl.col("k") != 11, rng.random(90) > 0.05).sample(
        fraction=1, shuffle=True, seed=1
    )
    for k in (1, 2, -1):
        earlier = frame.select("firm", pl.col("k") + k, pl.col("x", "g").name.suffix(f"_{k % 4}"))
        frame = frame.join(earlier, ["firm", "k"], "left", maintain_order="left")
    frame.write_csv(tmp_path / "t.csv")
    data = tmp_path / "t.csv" if reading == "file" else frame
    formula = "y ~ lag(x, 1:2) + diff(log(x)) + lag(x, -1) + lag(g) + lag(diff(x)^2)"
    lineal.fit(formula, data, unit="firm", time="t", where="k > 4").save(tmp_path / "m")
    ours = lineal.load(tmp_path / "m")
    theirs = lineal.fit(
        "y ~ x_1 + x_2 + I(log(x / x_1)) + x_3 + g_1 + I((x_1 - x_2)^2)", frame, where="k > 4"
    )
    same(ours, theirs)
    assert_allclose(
        ours.predict(data, 0.9).drop("status"), theirs.predict(frame, 0.9).drop("status"), 1e-8
    )
    # Every other period is no series with a longer step.
    assert ours.predict(frame.filter(pl.col("k") % 2 == 0), 0.9)["prediction"].is_null().all()


def test_trading_days_follow_one_another(rng):
    days = [day(k) for k in range(60) if day(k).weekday() < 5 and k != 14]
    model = lineal.fit("y ~ lag(y)", {"t": days, "y": rng.normal(size=len(days))}, time="t")
    assert model.n_dropped == 1 and "not evenly spaced" in model.notes[0]


def test_sampling_weights_are_told_from_precisions(rng):
    def findings(power):
        x, noise = rng.normal(size=(2, 500))
        w = rng.lognormal(0, 0.7, 500)
        return [
            f.options
            for f in lineal.fit(x, x + noise * w**power, weights=w).check()
            if f.kind == "weights"
        ]

    assert sum(findings(0) == [{"cov": "HC1"}] for _ in range(20)) >= 19
    assert not any(findings(-0.5) for _ in range(20))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"where": "z > 99"}, "No row meets"),
        ("y ~ x", {"where": "z = 2"}, "Compare with =="),
        ("y ~ x", {"where": "z > 2 and x < 3"}, "with &"),
        ("y ~ x", {"where": "scale(z) > 0"}, "cannot take"),
        ("y ~ x", {"freq": "w"}, "whole number"),
        ("y ~ x", {"subset": "z > 2"}, "option where"),
        ("y ~ lag(x)", {}, "the option time"),
        ("y ~ lag(x)", {"time": "k"}, "the option unit"),
        ("y ~ lag(x, 0.5)", {"time": "k"}, "whole numbers"),
        ("y ~ log(lag(x, 1:2))", {"time": "k"}, "terms of their own"),
        ("y ~ x:offset(z)", {}, "term of its own"),
        ("y ~ x + offset(z)", {"auto": True}, "Cannot combine"),
        ("y ~ factor(k)", {}, r"C\(g\)"),
        ("y ~ i.k", {}, r"Write C\(k\)"),
        ("y ~ L2.x", {}, r"Write lag\(x, 2\)"),
        ("y ~ x | g^h", {}, "write g:h"),
        ("y ~ c.x#c.z", {}, "a:b"),
        ("y ~ np.log(x)", {}, r"Write log\(x\)"),
        ("y ~ (x)^2", {}, r"I\("),
    ],
)
def test_refusals_and_hints(frame, formula, options, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(formula, frame, **options)


def _numbered(spell, per_year):
    return [spell(2000 + k // per_year, k % per_year + 1) for k in range(3 * per_year)]


@pytest.mark.parametrize(
    "times",
    [
        _numbered(lambda year, part: 10 * year + part, 4),
        _numbered(lambda year, part: 100 * year + part, 4),
        _numbered(lambda year, part: year + part / 10, 4),
        _numbered(lambda year, part: year + part / 100, 12),
        _numbered(lambda year, part: 100 * year + part, 52),
        _numbered(lambda year, part: year + (part - 1) / 4, 4),
        [2000.5 + k for k in range(12)],
    ],
)
def test_numbered_periods_run_on_from_year_to_year(times, rng, tmp_path):
    whole = pl.DataFrame({"t": times, "k": range(len(times)), "y": rng.normal(size=len(times))})
    series = whole.filter(pl.col("k") != 5)
    model = lineal.fit("y ~ lag(y)", series, time="t")
    counted = lineal.fit("y ~ lag(y)", series, time="k")
    assert model.n == len(times) - 3
    assert_allclose(model.coef, counted.coef)
    model.save(tmp_path / "m.json")
    assert_allclose(lineal.load(tmp_path / "m.json").predict(whole), counted.predict(whole))


def test_new_trading_days_have_no_lag_across_a_long_gap(rng):
    days = np.busday_offset("2024-01-01", np.arange(40))
    model = lineal.fit("y ~ lag(y)", {"day": days, "y": rng.normal(size=40)}, time="day")
    later = np.array(["2024-03-01", "2024-03-05", "2024-09-02"], "datetime64[D]")
    predicted = model.predict({"day": later, "y": [0.0, 0.1, 0.2]})
    assert np.isfinite(predicted).tolist() == [False, True, False]


def test_a_lag_is_never_imputed(rng):
    series = {"t": range(20), "x": rng.normal(size=20), "y": rng.normal(size=20)}
    same(*(lineal.fit("y ~ lag(x)", series, time="t", missing=m) for m in ("impute", "drop")))


def test_times_in_text_are_told_what_to_become():
    with pytest.raises(LinealError, match="19673 for 1967Q3"):
        lineal.fit("y ~ lag(y)", {"t": ["1967Q3", "1967Q4"], "y": [1, 2]}, time="t")


@pytest.mark.parametrize(
    ("formula", "where", "message"),
    [
        ("y ~ x", "k >= '2000-01-01'", "k holds plain numbers"),
        ("y ~ I(k < '2000')", None, "k holds plain numbers"),
        ("y ~ month(k)", None, "k holds plain numbers"),
        ("y ~ x", "day > 2020", "date in quotes"),
    ],
)
def test_numbers_are_not_taken_for_dates(frame, formula, where, message):
    frame = frame.with_columns(day=pl.lit(datetime.date(2024, 1, 1)))
    with pytest.raises(LinealError, match=message):
        lineal.fit(formula, frame, where=where)


def test_a_level_that_no_row_has_is_pointed_out(frame):
    frame = frame.with_columns(
        city=pl.when(pl.col("x") > 0).then(pl.lit("Shanghai")).otherwise(pl.lit("Wuhan"))
    )
    notes = lineal.fit("y ~ x", frame, where="city != 'Shangai'").notes
    assert "No row has city 'Shangai'. Did you mean 'Shanghai'?" in notes
    assert not any("No row" in n for n in lineal.fit("y ~ x", frame, where="city != 'Wuhan'").notes)
    with pytest.raises(LinealError, match="Did you mean 'Shanghai'"):
        lineal.fit("y ~ x", frame, where="city == 'Shangai'")


def test_autocorrelation_is_sought_along_time_whatever_the_order_of_the_rows(rng):
    errors = np.zeros(200)
    for t in range(1, 200):
        errors[t] = 0.8 * errors[t - 1] + rng.normal()
    x = rng.normal(size=200)
    series = pl.DataFrame({"t": range(200), "x": x, "y": x + errors})
    shuffled = lineal.fit("y ~ x + lag(x)", series.sample(200, shuffle=True, seed=1), time="t")
    lagged = series.with_columns(before=pl.col("x").shift())
    in_order = lineal.fit("y ~ x + before", lagged).diagnostics()["durbin_watson"]
    assert shuffled.diagnostics()["durbin_watson"] == pytest.approx(in_order)
    assert [f.options for f in shuffled.check() if f.kind == "autocorrelation"] == [{"cov": "HAC"}]
