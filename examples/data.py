"""Write the examples' tables into the current folder. All of them are synthetic."""

import numpy as np
import polars as pl

SUBJECTS = ["數學分析", "高等代數", "代數與幾何基礎", "學術英語", "體育"]


def line(rng):
    x = np.linspace(0.5, 10, 20)
    return {"x": x.round(2), "y": (4 * x + 3 + rng.normal(0, 1.5, 20)).round(2)}


def grades(rng, n=300):
    marks = (rng.normal(82, 7, (n, 1)) + rng.normal(0, 7, (n, 5))).clip(60, 100).round().astype(int)
    points = np.array([1.5, 2.3, 3.1, 3.8, 4.3, 4.7, 5.0])[np.digitize(marks, range(65, 95, 5))]
    gpa = np.average(points, 1, [5, 4, 3, 2, 1]) + rng.normal(0, 0.06, n)  # other courses count too
    return {"均績": gpa.clip(0, 5).round(2), **dict(zip(SUBJECTS, marks.T, strict=True))}


def admissions(rng):
    provinces = {
        "浙江": 590,
        "上海": 503,
        "北京": 525,
        "江苏": 512,
        "山东": 518,
        "河南": 511,
        "天津": 563,
        "辽宁": 500,
    }
    majors = dict(
        zip(
            ["计算机", "人工智能", "通信工程", "电子信息", "自动化", "数学", "管理"],
            range(24, -4, -4),
            strict=True,
        )
    )
    rows = []
    for province, usual in provinces.items():
        total, margin = 660 if province == "上海" else 750, 0.4 * (720 - usual) + rng.normal(0, 8)
        for year in (2022, 2023, 2024):
            first_tier = usual + int(rng.integers(-4, 5))
            for major, appeal in majors.items():
                cut_off = first_tier + round((margin + appeal) * total / 750 + rng.normal(0, 3))
                intake = int(rng.poisson(3 + appeal / 3)) + 1
                rows.append((province, year, "理工", "统招", major, intake, cut_off, first_tier))
    names = ["省份", "年份", "科类", "类型", "专业", "录取人数", "最低分", "一本线"]
    return pl.DataFrame(rows, names, orient="row")


def footballers(rng, n=2000):
    overall = rng.normal(66, 7, n).clip(46, 94).round()
    potential = (overall + rng.exponential(5, n)).clip(None, 95).round()
    value = np.exp(0.17 * overall + 0.03 * potential + rng.normal(0.2, 0.3, n))
    skill = (1 + (overall - 40) / 18 + rng.normal(0, 0.7, n)).clip(1, 5).round()
    foot = rng.normal(3, 0.7, n).clip(1, 5).round()

    def money(amounts):
        return [f"€{a / 1e6:.1f}M" if a >= 1e6 else f"€{max(a / 1e3, 1):.0f}K" for a in amounts]

    return {
        "Overall": overall.astype(int),
        "Potential": potential.astype(int),
        "Value": money(value),
        "Wage": money(value * rng.lognormal(-5.5, 0.5, n)),
        "International Reputation": (1 + (overall - 72).clip(0) / 5 + rng.random(n) / 2)
        .clip(1, 5)
        .astype(int),
        "Weak Foot": foot.astype(int),
        "Skill Moves": skill.astype(int),
        "Special": (200 + 12 * overall + 210 * skill + 35 * foot + rng.normal(0, 130, n)).astype(
            int
        ),
    }


if __name__ == "__main__":
    for make in (line, grades, admissions, footballers):
        pl.DataFrame(make(np.random.default_rng(1))).write_csv(f"{make.__name__}.csv")
