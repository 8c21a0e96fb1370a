"""Predict the last year's cut-offs from the years before it: python admissions.py FILE"""

import sys

import polars as pl

import lineal

KEYS = ["省份", "科类", "专业"]
FORMULA = "线差 ~ 省份 + 科类 + 专业 + 年份"


def majors(table):
    """One row for each year, province, track and major, with its margin over the line."""
    rows = table.filter(类型="统招").group_by("年份", *KEYS).agg(pl.col("最低分", "一本线").min())
    return rows.with_columns(线差=pl.col("最低分") - pl.col("一本线")).sort("年份", *KEYS)


def forecast(table, year):
    """The model of the earlier years, and the cut-offs that it and last year's margin predict. Of
    the year itself they see only the line, which is published before students apply."""
    rows = majors(table).drop_nulls("线差")
    model = lineal.fit(FORMULA, rows.filter(pl.col("年份") < year), auto=True)
    before = rows.filter(年份=year - 1).select(*KEYS, 去年="最低分", 去年线差="线差")
    wanted = rows.filter(年份=year).select("年份", *KEYS, "一本线")
    wanted = wanted.join(before, KEYS, "left").sort(KEYS)
    line = pl.col("一本线")
    return model, wanted.with_columns(
        预测=line + model.predict(wanted), 平移=line + pl.col("去年线差")
    )


def error(rows, column):
    return f"{(rows[column] - rows['最低分']).abs().mean():.1f}"


if __name__ == "__main__":
    table = pl.read_csv(sys.argv[1])
    year = table["年份"].max()
    model, predicted = forecast(table, year)
    both = predicted.join(majors(table).select("年份", *KEYS, "最低分"), ["年份", *KEYS])
    known = both.drop_nulls("去年")
    print(model, end="\n\n")
    rules = {"the model": "预测", "last year's cut-off": "去年", "last year's margin": "平移"}
    for place, rows in (("all provinces", known), ("浙江", known.filter(省份="浙江"))):
        print(f"{year}, {place}: {len(rows)} majors that were also offered the year before")
        for name, column in rules.items():
            print(f"  MAE of {name}: {error(rows, column)}")
    if len(new := both.filter(pl.col("去年").is_null())):
        print(f"MAE of the model on the {len(new)} others: {error(new, '预测')}")
    model.plot("smooths").savefig("admissions.png", dpi=90)
