import numpy as np
import pandas as pd
import pytest

from boldsmith import Cohort, InputError
from boldsmith.cohort.covariates import Covariates


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    school = np.arange(400) < 100
    age = np.where(school, rng.normal(10, 2, 400), rng.normal(40, 8, 400)).round(1)
    table = {
        "site": np.where(school, "school", "clinic"),
        "tr": np.where(school, 1.0, 2.0),
        "age": age,
        "score": np.where(rng.random(400) < 0.1, np.nan, age + rng.normal(0, 3, 400)),
        "code": rng.choice([0, 10], 400),
        "name": [f"n{row}" for row in range(400)],
        "typed": ["unknown", *map(str, age[1:])],
    }
    return Cohort.from_arrays(rng.normal(size=(400, 10, 2)), table)


def draws(cohort, known):
    covariates, rng = Covariates.fit(cohort, ["site", "age", "score", "code"]), np.random.default_rng(1)
    return pd.DataFrame([covariates.complete(known, rng) for _ in range(600)])


def test_covariates_are_drawn_jointly(cohort):
    table = draws(cohort, {})
    assert (table["site"] == "school").mean() == pytest.approx(0.25, abs=0.05)
    assert (table["tr"] == 1).equals(table["site"] == "school")
    assert table.groupby("site")["age"].median().tolist() == pytest.approx([40, 10], abs=3)
    assert table["age"].corr(table["score"]) > 0.85
    assert set(table["code"]) == {0, 10}


def test_what_is_known_informs_the_rest(cohort):
    table = draws(cohort, {"age": 8.0})
    assert set(table["age"]) == {8}
    assert (table["site"] == "school").mean() > 0.9
    assert table["score"].median() < 15


def test_a_missing_covariate_encodes_as_the_average(cohort):
    covariates = Covariates.fit(cohort, ["site", "age"])
    assert covariates.encode({"site": np.nan}).tolist() == [0, 0, 0]
    assert covariates.encode({"site": "school"}, {"site": 2}).tolist() == [-1.5, 1.5, 0]
    with pytest.raises(InputError, match="clinic, school"):
        covariates.encode({"site": "home"})


@pytest.mark.parametrize(
    ("name", "message"), [("name", "identify"), ("typed", "holds unknown"), ("sex", "site, age")]
)
def test_unusable_conditions_are_refused(cohort, name, message):
    with pytest.raises(InputError, match=message):
        Covariates.fit(cohort, [name])


def test_a_rare_numeric_code_keeps_its_share_in_draws_and_splits():
    cohort = Cohort.from_arrays(
        np.random.default_rng(0).normal(size=(50, 10, 2)), {"case": [1] * 5 + [0] * 45}, tr=2
    )
    covariates, rng = Covariates.fit(cohort, ["case"]), np.random.default_rng(0)
    assert np.mean([covariates.complete({}, rng)["case"] for _ in range(1000)]) == pytest.approx(
        0.1, abs=0.03
    )
    assert {cohort.split(0.2, seed=seed)[1].table["case"].sum() for seed in range(10)} == {1}
