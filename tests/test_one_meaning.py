"""One table gives one model however it is ordered, split or saved, and no row goes uncounted."""

import gzip
import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal

FORMULA = "y ~ x + area + region + sign + C(code) + dose"
ROWS = 120


def tables(seed):
    """The same rows as a typed frame and as people write them."""
    rng = np.random.default_rng(seed)
    clean = pl.DataFrame(
        {
            "y": rng.normal(50, 9, ROWS).round(2),
            "x": rng.normal(size=ROWS).round(3),
            "area": rng.integers(300, 1500, ROWS) / 10,
            "region": rng.choice(["north", "south", "east"], ROWS),
            "sign": rng.choice(["+", "-"], ROWS),
            "code": rng.choice(["250.1", "250.10", "401.9"], ROWS),
            "dose": rng.choice(["1", "2", "high", "low", "trace"], ROWS),
        }
    )
    gaps = {name: pl.Series(rng.random(ROWS) < 0.06) for name in ("x", "area", "region")}
    clean = clean.with_columns(pl.when(~gap).then(name) for name, gap in gaps.items())
    respelt = pl.Series(rng.random(ROWS) < 0.15)
    region = pl.col("region")
    written = clean.cast(pl.String).with_columns(
        pl.col("x").fill_null("暂无数据"),
        pl.col("area") + "平米",
        pl.when(respelt).then(region.str.to_titlecase()).otherwise(region).fill_null("NA"),
    )
    return clean, written


def with_total(clean, written):
    sums = {name: f"{clean[name].sum():.3f}" for name in ("y", "x")}
    return pl.concat([written, pl.DataFrame([sums | {"region": "Total"}])], how="diagonal")


def assert_same(path, clean, rows=ROWS):
    expected = lineal.fit(FORMULA, clean)
    model = lineal.fit(FORMULA, path)
    assert model.terms == expected.terms
    assert_allclose(model.coef, expected.coef, rtol=1e-9)
    counts = re.findall(r"(?:Dropped|Left out) (\d+) row", " ".join(model.notes))
    assert model.n + sum(map(int, counts)) == rows
    assert model.predict(path, 0.9).height == rows


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_rows_changes_nothing(seed, tmp_path, small_blocks):
    clean, written = tables(seed)
    written = with_total(clean, written)
    orders = [written.sample(fraction=1, shuffle=True, seed=seed)]
    orders += [written.sort(name, descending=bool(seed % 2)) for name in written.columns]
    for k, frame in enumerate(orders):
        frame.write_csv(tmp_path / f"{k}.csv")
        assert_same(tmp_path / f"{k}.csv", clean, ROWS + 1)


@pytest.mark.parametrize("column", ["x", "region", "sign", "code", "dose"])
def test_the_split_into_files_changes_nothing(column, tmp_path):
    clean, written = tables(3)
    written = with_total(clean, written).sort(column, nulls_last=True)
    for k, part in enumerate(written.iter_slices(11)):
        part.select(part.columns[:: 1 if k % 2 else -1]).write_csv(tmp_path / f"{k:02}.csv")
    assert_same(tmp_path, clean, ROWS + 1)


def test_partitions_change_nothing(tmp_path):
    clean, _ = tables(4)
    clean.write_parquet(tmp_path / "parts", partition_by="region")
    assert_same(tmp_path / "parts", clean)


def write_stata(frame, path):
    import pyreadstat

    pyreadstat.write_dta(frame.to_pandas().fillna({"region": ""}), str(path))


TEXT = {
    "tabs": lambda f, path: f.write_csv(path, separator="\t"),
    "gbk": lambda f, path: path.write_bytes(f.write_csv(separator=";").encode("gbk")),
    "gzip": lambda f, path: path.write_bytes(gzip.compress(f.write_csv().encode())),
    "xlsx": lambda f, path: f.write_excel(path),
}
TYPED = {
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "json lines": pl.DataFrame.write_ndjson,
    "stata": write_stata,
    "csv": pl.DataFrame.write_csv,
}


@pytest.mark.parametrize("format", [*TEXT, *TYPED])
def test_the_format_changes_nothing(format, tmp_path):
    clean, written = tables(5)
    path = tmp_path / "table.xlsx"  # whose name must not matter
    (TEXT | TYPED)[format](written if format in TEXT else clean, path)
    assert_same(path, clean)


def test_a_stream_is_read_again_when_its_end_contradicts_its_head(tmp_path, small_blocks):
    clean, written = tables(6)
    written.sort("dose").write_csv(tmp_path / "t.csv")
    with open(tmp_path / "t.csv", "rb") as stream:
        assert_allclose(lineal.fit(FORMULA, stream).coef, lineal.fit(FORMULA, clean).coef, 1e-9)


@pytest.mark.parametrize("levels", [[-1.0, -0.0, 0.0, 1.0], [-0.5, -0.0, 0.0], [-0.0, 2.0]])
def test_zero_is_one_level_whatever_its_sign(rng, tmp_path, levels):
    frame = pl.DataFrame({"y": rng.normal(size=60), "k": rng.choice(levels, 60)})
    frame.write_csv(tmp_path / "t.csv")
    assert "-0.0" in (tmp_path / "t.csv").read_text()
    got, want = (lineal.fit("y ~ C(k)", data) for data in (tmp_path / "t.csv", frame))
    assert got.terms == want.terms and len(want.terms) == len(set(levels))
    assert got.predict(tmp_path / "t.csv") == pytest.approx(want.predict(frame))
