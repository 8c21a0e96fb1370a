"""Which row a lag comes from, for each kind of calendar."""

import numpy as np
import polars as pl
import pytest

import lineal


def make_dates(start, offsets, unit="D"):
    return (np.datetime64(start, unit) + np.array(offsets)).astype("datetime64[ms]")


def find_lag_sources(series, tmp_path, **options):
    """For each row of these units' times, the index of the row that its lag comes from, or None."""
    times = np.concatenate(series)
    indices = np.arange(len(times), dtype=float)
    units = np.repeat(np.arange(len(series)), list(map(len, series)))
    frame = pl.DataFrame({"t": times, "u": units, "x": indices, "y": 0 * indices})
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    model = lineal.fit("y ~ offset(lag(x))", shuffled, time="t", unit="u", **options)
    model.save(tmp_path / "model.json")
    predictions = lineal.load(tmp_path / "model.json").predict(frame, 0.9)["prediction"]
    assert model.n == predictions.count()
    return (predictions - model.coef[0]).round().cast(int).to_list(), model.notes


def list_previous(*lengths):
    starts = np.cumsum([0, *lengths])
    return [None if k in starts else k - 1 for k in range(starts[-1])]


UNBROKEN = {
    "42 days": [make_dates("2015-01-03", 42 * np.arange(12))],
    "91 days": [make_dates("2015-01-03", 91 * np.arange(40))],
    "364 days": [make_dates("2015-01-03", 364 * np.arange(12))],
    "1 year": [make_dates("2013", range(3), "Y")],
    "3 months": [make_dates("2015-04", range(0, 24, 3), "M") - np.timedelta64(1, "D")],
    "not evenly": [[2011, 2013, 2015, 2018]] * 3,
    "not evenly spaced": [make_dates("2011-06-01", [0, 700, 1490, 2600])] * 3,
    "7 days": [make_dates("2020-01-06", start + 7 * np.arange(6)) for start in (0, 2, 3)],
    "is 1 year": [make_dates(start, range(0, 60, 12), "M") for start in ("2010-03", "2010-12")],
    "is 2.": [range(2000, 2010, 2), range(2001, 2011, 2)],
    "6 hours": [make_dates("2020-01-06", start + 360 * np.arange(6), "m") for start in (0, 25)],
    "previous row": [make_dates("2020-01-01", k) for k in ([0, 30, 47, 99], [5, 21, 60, 180])],
}


@pytest.mark.parametrize("note", UNBROKEN)
def test_only_each_first_row_has_no_lag(tmp_path, note):
    series = UNBROKEN[note]
    sources, notes = find_lag_sources(series, tmp_path)
    assert sources == list_previous(*map(len, series)) and note in notes[0]


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        ([make_dates("2015-01-03", [0, 42, 126, 168])], [None, 0, None, 2]),
        ([[2011, 2013, 2015, 2018], [2011, 2015, 2018]], [None, 0, 1, 2, None, None, 5]),
        ([[0, 7, 21, 28], [2, 9, 16]], [None, 0, None, 2, None, 4, 5]),
    ],
)
def test_a_missing_period_has_no_lag(tmp_path, series, expected):
    assert find_lag_sources(series, tmp_path)[0] == expected


@pytest.mark.parametrize(
    ("times", "period", "expected"),
    [
        ([2000, 2001, 2002, 2003, 2004], 2, [None, None, 0, 1, 2]),
        ([2000, 2001, 2003, 2004], "row", [None, 0, 1, 2]),
        ([2000, 2001, 2003, 2005, 2007, 2009], "year", [None, 0, None, None, None, None]),
        (2000 + np.arange(6) / 4, 1, [None] * 4 + [0, 1]),
        ([20231, 20232, 20233, 20234, 20241], "2 quarters", [None, None, 0, 1, 2]),
        (make_dates("2020-01-01", range(9)), "week", [None] * 7 + [0, 1]),
        (make_dates("2020-01", range(0, 18, 3), "M"), "Year", [None] * 4 + [0, 1]),
        (make_dates("2020-01-01", range(0, 32, 8), "h"), "1", [None] * 3 + [0]),
    ],
)
def test_period_overrides_the_inferred_one(tmp_path, times, period, expected):
    assert find_lag_sources([times], tmp_path, period=period)[0] == expected


@pytest.mark.parametrize(
    ("period", "message"), [("month", "no grid"), (0.3, "no grid"), ("soon", "positive number")]
)
def test_period_that_does_not_suit_the_times_is_refused(tmp_path, period, message):
    with pytest.raises(lineal.LinealError, match=message):
        find_lag_sources([range(2000, 2009)], tmp_path, period=period)


def test_hac_counts_lags_in_the_stated_period(table):
    data = table | {"t": np.arange(90) ** 2}
    expected = lineal.fit("y ~ x", data, cov="HAC").se
    np.testing.assert_allclose(
        lineal.fit("y ~ x", data, cov="HAC", time="t", period="row").se, expected
    )
    independent = lineal.fit("y ~ x", data, cov="HAC", time="t", period=1, lags=0).se
    np.testing.assert_allclose(independent, lineal.fit("y ~ x", data, cov="HC0").se)


def test_dropped_rows_leave_gaps_for_hac(rng):
    x, y = rng.normal(size=(2, 150)).cumsum(1)
    y[rng.random(150) < 0.4] = np.nan
    frame = pl.DataFrame({"x": x, "y": y, "t": make_dates("1973-05-01", range(150))})
    inferred, stated = (
        lineal.fit("y ~ x", frame, cov="HAC", time="t", period=period).se
        for period in (None, "day")
    )
    assert inferred == pytest.approx(stated, rel=1e-12)
