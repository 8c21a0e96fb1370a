"""Files of earlier formats, brought to today's so that they predict as they did."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from lineal.covariance.serial import default_lags
from lineal.design.parser import parse_variable
from lineal.design.transforms import FUNCTIONS, Logarithm
from lineal.language import mark
from lineal.persistence.fields import File, array
from lineal.tables.base import UNSTATED
from lineal.tables.names import KEY, quoted

Body = dict[str, Any]
_WORDS = re.compile(rf"""`[^`]*`|"[^"]*"|'[^']*'|(?P<name>{KEY})""")


def migrated(body: Body, version: int, file: File) -> Body:
    if version < 5:  # before the steps, some of which parse formulas
        _quote_names(body["design"])
    for step in _STEPS[version - 1 :]:
        step(body, file)
    return body


def _quote_names(design: Body | None) -> None:
    """Full-width punctuation was a part of a name, and is now a part of the grammar."""

    def quote(source: Any) -> Any:
        if isinstance(source, list):
            return list(map(quote, source))
        return _WORDS.sub(
            lambda m: m[0] if not m["name"] or m[0].isascii() else quoted(m[0]), source
        )

    if design and "formula" in design:
        for key in design.keys() & {"responses", "terms", "pooled"}:
            design[key] = quote(design[key])
        _quote_names(design.get("candidates"))


def _from_1(body: Body, file: File) -> None:
    body["level_weights"] = {}
    body["rules"] = {"average_unseen": False, "predict_inestimable": True, "mean_weight": False}
    for fit in body["fits"]:
        fit |= {"correction_se": 0.0, "residuals": None}
        if fit["robust"]:
            fit["robust"]["r2"] = None
        if fit["effects"]:
            fit["effects"]["singletons"] = 0
            for factor in fit["effects"]["factors"]:
                factor |= {"emptied": None, "remainders": None}
        if fit["moments"]["removed"]:
            fit["moments"]["removed"] = {"rounding": None, "slack": None} | fit["moments"][
                "removed"
            ]
        if fit["errors"]:
            _explain_errors(fit, body["options"])
    if "formula" not in body["design"]:
        return
    body["design"] |= {"declared": {}, "reference_goes": False}
    # Version 1 read zoned times in UTC, and a workbook's cells as they are stored.
    body["design"]["units"] = {
        name: "UTC" if kind == "date" else UNSTATED
        for name, kind in body["design"]["kinds"].items()
    }
    if body["many"] and body["many"]["groups"]:
        _correct_groups_as_normal(body, file)


def _explain_errors(fit: Body, options: Body) -> None:
    """Version 1 worked out its lags, and why an error was undefined, each time it showed them."""
    errors = fit["errors"]
    errors |= {"lags": None, "undefined": {}}
    if options.get("cov") == "HAC":
        errors["lags"] = options.get("lags", default_lags(fit["moments"]["n"]))
    pairs = zip(errors["se"], fit["solution"]["coef"], strict=True)
    if lost := [j for j, (se, coef) in enumerate(pairs) if se == "nan" != coef]:
        two_way = mark("the two-way variance is negative")
        cause = two_way if errors["clusters"] else mark("a row has leverage 1")
        errors["undefined"] = {cause: lost}


def _correct_groups_as_normal(body: Body, file: File) -> None:
    """Version 1 undid each group's logarithm with exp(σ²/2), and stored no correction."""
    response = parse_variable(body["design"]["responses"][0])
    function = FUNCTIONS[response.value] if response.kind == "call" else None
    if isinstance(function, Logarithm):
        sigma = array("").read(body["many"]["solutions"]["sigma"], file)
        body["many"]["groups"]["corrections"] = np.nan_to_num(function.nats * sigma**2 / 2).tolist()


def _from_2(body: Body, file: File) -> None:
    """Version 2 had one coding for all fits, and only the sweep solver for groups and windows."""
    for fit in body["fits"]:
        fit |= {"coding": None, "group": None}
    if not (many := body["many"]):
        return
    saved = many.pop("solutions")
    coef, se = (array("", "").read(saved[key], file) for key in ("coef", "se"))
    df, r2 = (array("").read(saved[key], file) for key in ("freedom", "r2"))
    exact = np.isnan(r2) | ((r2 == 1) & (np.abs(coef / se) > 1e12).any(0))
    df_test, converged = ({"matrix": len(file.matrices) + k} for k in range(2))
    file.matrices += [np.where(exact, np.nan, df), np.ones(len(df), dtype=bool)]
    many["estimates"] = [{"solutions": saved, "df_test": df_test, "converged": converged}]
    groups = many["groups"]
    absent = ["order", "sums", "mean_weights", "log_weights", "dropped"]
    absent += ["corrections", "corrections_se"]
    many["swept"] = groups and dict.fromkeys(absent) | groups
    many |= {"groups": groups and groups["levels"], "owners": None, "members": None}


def _from_3(body: Body, file: File) -> None:
    """Version 3 had no smooths, components or choice of terms."""
    if "formula" in body["design"]:
        body["design"] |= {"pooled": [], "candidates": None}
    for fit in _fits(body):
        fit["choice"] = None
        fit["solution"] |= {"smooths": [], "df": None}
        for key, added in (
            ("penalty", "components"),
            ("tuning", "counts"),
            ("calibration", "spread"),
        ):
            if fit[key]:
                fit[key][added] = None


def _from_4(body: Body, file: File) -> None:
    """Version 4 had no offsets, lags, instruments or CR2 errors."""
    for design in filter(None, [body["design"], body["design"].get("candidates")]):
        design |= {"offsets": [], "calendar": None, "endogenous": 0, "instruments": []}
    for fit in _fits(body):
        fit["instruments"] = None
        if fit["errors"]:
            fit["errors"] |= {"df_each": None, "overlaps": None}
    for estimates in (body["many"] or {}).get("estimates", []):
        estimates["df_each"] = None


def _from_5(body: Body, file: File) -> None:
    """Version 5 had one grid of times for all units, and always held out random rows. Its intervals
    took imputed values for real ones, and many absorbed levels to be well connected. Those for
    the mean had one df."""
    body["rules"]["row_df"] = False
    for design in filter(None, [body["design"], body["design"].get("candidates")]):
        if design.get("calendar"):
            design["calendar"]["stride"] = 1
    for fit in _fits(body):
        if fit["coding"] and "rules" in fit["coding"]:
            fit["coding"]["rules"]["row_df"] = False
        fit["imputation"] = None
        if fit["effects"]:
            fit["effects"]["connections"] = {"cells": None}
        if fit["holdout"]:
            fit["holdout"]["split"] = "random"


def _fits(body: Body) -> Iterator[Body]:
    return chain(body["fits"], *((body["many"] or {}).get("members") or []))


_STEPS = [_from_1, _from_2, _from_3, _from_4, _from_5]
VERSION = len(_STEPS) + 1
