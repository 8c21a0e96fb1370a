"""Every route gives the same public numbers, for jobs drawn from all that is registered."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
import routes
from draws import FEATURES, FREE_OPTIONS, Job, draw_job, list_option_values

import lineal

MAX_REFUSED_SHARE = 0.35
ROUNDS = 4  # of draws of each feature, over which refusals are counted
MAX_ROUNDS = 12  # in which each feature must be accepted once


@pytest.fixture(scope="module")
def client():
    with routes.start_client() as client:
        yield client


def describe_feature(index):
    feature = FEATURES[index]
    return feature if isinstance(feature, str) else f"{feature.option}={feature.value}"


def list_accepted_jobs(feature_index, round_count=ROUNDS):
    for round_index in range(round_count):
        job = draw_job(feature_index + round_index * len(FEATURES))
        with suppress(lineal.LinealError):
            routes.fit_job(job)
            yield job


@pytest.mark.parametrize("feature_index", range(len(FEATURES)), ids=describe_feature)
def test_routes_agree(feature_index, tmp_path, client):
    job = next(list_accepted_jobs(feature_index, MAX_ROUNDS), None)
    assert job, "every draw of this feature was refused"
    names = routes.choose_routes(job.seed)
    differences = routes.list_differences(job, tmp_path, client, Counter(), names)
    assert differences == [], (job.formula, job.options)


def test_every_route_is_taken(tmp_path, client):
    counts = Counter()
    for options in ({"freq": "count"}, {"by": "site"}):
        job = Job(1, draw_job(1).table, terms="x1 + x2", options=options)
        assert routes.list_differences(job, tmp_path, client, counts, routes.ROUTE_NAMES) == []
    assert sorted(counts) == routes.ROUTE_NAMES


def test_few_draws_are_refused():
    accepted_count = sum(1 for index in range(len(FEATURES)) for _ in list_accepted_jobs(index))
    assert accepted_count >= (1 - MAX_REFUSED_SHARE) * ROUNDS * len(FEATURES)


@pytest.mark.parametrize("name", FREE_OPTIONS)
def test_every_option_has_values_to_draw(name):
    assert list_option_values(name)


def test_a_route_that_differs_is_reported(tmp_path, monkeypatch):
    job = Job(1, draw_job(1).table, terms="x1 + g")
    jittered = job.table.with_columns(y=job.table["y"] + 1e-3 * np.sin(range(job.table.height)))
    monkeypatch.setattr(type(job.table), "to_pandas", lambda _: jittered)
    differences = routes.list_differences(job, tmp_path, None, Counter(), ["run_pandas"])
    members = {difference.split()[1].partition("[")[0] for difference in differences}
    assert members >= {"coef", "se", "predict", "anova", "means", "diagnostics", "influence"}
