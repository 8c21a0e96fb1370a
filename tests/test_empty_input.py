"""Zero new rows give zero predictions, with the usual columns."""

import polars as pl
import pytest

import lineal

MODELS = [
    ("y ~ x * g", {}),
    ("y ~ s(x) + s(g)", {}),
    ("y ~ pooled(s(x) + s(g) + s(x, g))", {}),
    ("y ~ x + g", {"auto": True}),
    ("y ~ x + g", {"missing": "impute"}),
    ("y ~ x + g", {"lasso": 0.1}),
    ("y ~ x | g + h", {"cov": "HC1"}),
    ("log(y) ~ x + g", {"by": "h"}),
    ("y ~ x + g", {"by": "h", "loss": "huber"}),
    ("y + z ~ poly(x, 2) + cut(w, 2)", {}),
    ("y ~ g | x ~ z", {}),
]


@pytest.mark.parametrize(("formula", "options"), MODELS, ids=str)
def test_zero_rows_give_zero_predictions(table, tmp_path, formula, options):
    frame = pl.DataFrame(table)
    model = lineal.fit(formula, frame, **options)
    frame[:0].write_csv(tmp_path / "empty.csv")
    columns = model.predict(frame, 0.9).columns
    for empty in (frame[:0], frame[:0].to_pandas(), frame[:0].lazy(), tmp_path / "empty.csv"):
        assert len(model.predict(empty)) == 0
        intervals = model.predict(empty, 0.9)
        assert (len(intervals), list(intervals.columns)) == (0, columns)
        if isinstance(model, lineal.Model) and "|" not in formula:
            assert len(model.predict(empty, contributions=True)) == 0
