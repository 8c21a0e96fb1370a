import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import digits, exact_fit, with_ones

import lineal


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"ridge": 3}, {"lasso": 0.05}], ids=str)
@pytest.mark.parametrize(
    "formula", ["y ~ x * g + h", "y + z ~ 0 + g:h + I(x^2)", "y ~ x + C(g, ref='c')"]
)
def test_an_update_with_new_levels_equals_a_fit_on_all_rows(table, tmp_path, formula, options):
    frame = pl.DataFrame(table).sort("g", descending=True)  # the reference level comes last
    model = lineal.fit(formula, frame[:20], **options)
    for part in (frame[20:21], frame[21:50], frame[50:]):
        model.save(tmp_path / "m.json")
        model = lineal.load(tmp_path / "m.json").update(part)
    want = lineal.fit(formula, frame, **options)
    assert model.terms == want.terms and model.n == 90
    for name in ("coef", "se", "r2", "aic"):
        assert_allclose(getattr(model, name), getattr(want, name), 1e-9, err_msg=name)
    assert_allclose(model.predict(frame), want.predict(frame), 1e-11)


@pytest.mark.parametrize("seed", range(12))
def test_updates_keep_their_digits_as_the_rows_drift(seed):
    rng = np.random.default_rng(seed)
    t = 1.7e9 + np.sort(rng.uniform(0, 10 ** rng.uniform(2, 7), 900))
    x = np.column_stack([t, rng.normal(size=900), t * (seed % 2) + rng.normal(size=900)])
    y = 1e-3 * t + x[:, 1] + 10.0 ** -rng.integers(4) * rng.normal(size=900)
    model = lineal.fit(x[:300], y[:300]).update(x[300:302], y[300:302]).update(x[302:], y[302:])
    coef, se = exact_fit(with_ones(*x.T), y)
    assert digits(model.coef, coef, se) >= model.digits >= 10 and digits(model.se, se) >= 8


def test_transforms_stay_and_sites_merge(table, cli):
    frame = pl.DataFrame(table)
    updated = lineal.fit("y ~ center(x)", frame[:40]).update(frame[40:])
    assert updated.coef[0] == pytest.approx(
        lineal.fit("y ~ x", frame).predict({"x": [table["x"][:40].mean()]})[0]
    )
    for k, part in enumerate(frame.iter_slices(30)):
        part.write_csv(f"{k}.csv")
        cli("fit", "y ~ x + g", f"{k}.csv", "-o", f"{k}.json")
    found = cli("update", "0.json", "1.json", "2.csv", "-o", "all.json", "--json").json
    assert_allclose(list(found["coef"].values()), lineal.fit("y ~ x + g", frame).coef, 1e-12)
    assert (
        lineal.load("all.json").n == 90
        and cli("update", "0.json", "1.csv", "-o", "0.json").status == 2
    )
    with pytest.raises(lineal.LinealError, match="learned transforms"):
        lineal.merge([lineal.fit("y ~ scale(x)", part) for part in frame.iter_slices(45)])


@pytest.mark.parametrize(
    "options", [{"loss": "huber"}, {"cov": "HC1"}, {"lasso": "cv"}, {"test_size": 0.2}], ids=str
)
def test_what_needs_the_old_rows_is_refused(table, options):
    with pytest.raises(lineal.LinealError, match=next(iter(options))):
        lineal.fit("y ~ x", table, **options).update(table)


def test_one_shot_iterators(table):
    frame, x = pl.DataFrame(table), np.column_stack([table["x"] + 1.7e9, table["z"]])
    want = lineal.fit("y ~ bs(x, df=5) + g", frame, ridge="cv")
    assert_allclose(
        lineal.fit("y ~ bs(x, df=5) + g", frame.iter_slices(20), ridge="cv").coef, want.coef, 1e-9
    )

    def pairs():
        buffer = np.empty((30, 2))  # as a reader would reuse it
        for rows in np.split(np.arange(90), 3):
            buffer[:] = x[rows]
            yield buffer, table["y"][rows]

    assert_allclose(lineal.fit(pairs()).coef, lineal.fit(x, table["y"]).coef, 1e-11)
    with pytest.raises(lineal.LinealError, match="used up"):
        lineal.fit("y ~ x", iter([]))
    with pytest.raises(lineal.LinealError, match="batch 1"):
        lineal.fit(iter([(x, table["y"]), (x[:, :1], table["y"])]))
