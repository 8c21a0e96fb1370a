import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError
from lineal.persistence.file import checksum

FORMULAS = [
    "y ~ x * g + bs(z, df=4) + cut(w, 3)",
    "y + z ~ poly(x, 2) + h",
    "y ~ t + I(t^2) + I(2 * t)",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_loaded_model_is_the_saved_one_bit_for_bit(table, tmp_path, formula):
    table["t"] = 1.7e9 + 100 * table["x"]
    model = lineal.fit(formula, table, weights="w")
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert loaded.predict(table, 0.9).equals(model.predict(table, 0.9))
    assert (loaded.to_dict(), str(loaded)) == (model.to_dict(), str(model))


def test_the_file_does_not_grow_with_the_rows(rng, tmp_path):
    x = rng.normal(size=(50_000, 3))
    model = lineal.fit(x[:, :2], x[:, 2], weights=np.abs(x[:, 0]))
    model.save(tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_size < 4000
    assert (
        lineal.load(tmp_path / "m.json").predict(x[:, :2]).tobytes()
        == model.predict(x[:, :2]).tobytes()
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "not a lineal model"),
        (lambda text: text[:900], "cut short"),
        (lambda text: "{" + '"a":{' * 100_000, "not a lineal model"),
        (lambda text: text.replace('"version": 6', '"version": 99'), "newer"),
        (lambda text: text.replace('"n": 90', '"n": 91'), "checksum"),
    ],
)
def test_damage_is_named(table, tmp_path, damage, message):
    path = tmp_path / "m.json"
    lineal.fit("y ~ x", table).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(LinealError, match=message):
        lineal.load(path)


def places(value):
    for key in value if isinstance(value, dict) else range(min(len(value), 2)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ scale(x) + g + z + I(2 * z)", {}),
        ("log(y) ~ x + z | g + h", {"cluster": "g", "test_size": 0.2}),
        ("y ~ x + g", {"lasso": "cv", "missing": "impute"}),
        ("y ~ x", {"by": "g"}),
        ("y + z ~ x + h", {"by": "g", "cov": "HC1"}),
    ],
)
def test_a_forged_file_is_refused_or_usable(table, tmp_path, rng, formula, options):
    """With the checksum made right again, so that validation itself is on trial."""
    path = tmp_path / "m.json"
    lineal.fit(formula, table, **options).save(path)
    original, refused = path.read_text(), 0
    junk = [None, -1, 0, 10**9, 1.5, "nan", "x", "exec('1')", [], {}, [[1]], True, {"matrix": 0}]
    for _ in range(600):
        body = json.loads(original)
        head = {key: body.pop(key) for key in ("format", "version", "lineal", "sha256")}
        spots = list(places(body))
        holder, key = spots[rng.integers(len(spots))]
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = junk[rng.integers(len(junk))]
        path.write_text(json.dumps(head | body | {"sha256": checksum(body)}))
        try:
            model = lineal.load(path)
            assert len(model.predict(table, 0.9)) == 90 and str(model) and model.to_dict()
        except LinealError:
            refused += 1
    assert refused > 300


@pytest.mark.parametrize("options", [{}, {"ridge": 1.0}, {"cov": "HC1"}], ids=str)
def test_the_file_grows_as_the_responses_do(rng, tmp_path, options):
    x, sizes = rng.normal(size=(30, 3)), []
    for count in (10, 60, 240):
        lineal.fit(x, rng.normal(size=(30, count)), **options).save(tmp_path / "m.json")
        sizes.append((tmp_path / "m.json").stat().st_size / count)
    assert max(sizes) < 1.1 * sizes[0]


@pytest.mark.parametrize("source", ["arrays", "frame", "file"])
def test_responses_in_batches_share_their_rows(rng, tmp_path, source):
    x, y = rng.normal(size=(50, 2)), rng.normal(size=(50, 150))
    y[3, 149] = y[7, 0] = np.nan
    names = [f"y{k + 1}" for k in range(150)]
    frame = pl.DataFrame(np.hstack([x, y]), ["x1", "x2", *names], nan_to_null=True)
    frame.write_csv(tmp_path / "t.csv")
    data = {"arrays": (x, y), "frame": (frame,), "file": (tmp_path / "t.csv",)}[source]
    formula = [] if source == "arrays" else [" + ".join(names) + " ~ x1 + x2"]
    lineal.fit(*formula, *data).save(tmp_path / "m.json")
    models = lineal.load(tmp_path / "m.json")
    used = np.isfinite(y).all(1)
    columns = np.column_stack([np.ones(50), x])
    want = np.linalg.lstsq(columns[used], y[used])[0]
    assert (models.n, models[70].n_dropped, models[149].response) == (48, 2, "y150")
    assert_allclose(models.coef, want, 1e-10)
    assert_allclose(models.predict(data[0]), columns @ want, 1e-9)
    assert_allclose(models[100].residuals(*data), (y - columns @ want)[used, 100], 1e-8)
    assert models.score(*data)["y100"]["rmse"] == pytest.approx(models[99].sigma * (45 / 48) ** 0.5)
    for twice in (models.update(*data), lineal.merge([models, models])):
        assert twice.n == 96
        assert_allclose(twice.coef, want, 1e-10)


def test_the_keys_are_the_schemas_and_not_the_programs(table, tmp_path):
    """These fields have other names in the program."""
    lineal.fit("log(y) ~ x", table, loss="huber").save(tmp_path / "m.json")
    (fit,) = json.loads((tmp_path / "m.json").read_text())["fits"]
    assert "freedom" in fit["errors"] and "reaches" in fit["calibration"] and fit["residuals"]
