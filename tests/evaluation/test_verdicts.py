"""Cohorts whose nature is known get the right answers."""

from dataclasses import replace

import numpy as np
import pytest

from boldsmith import Cohort, evaluate, simulate
from boldsmith.evaluation.baselines import GaussianBaseline


def statuses(report):
    return [verdict.status for verdict in report.verdicts.values()]


def altered(cohort, change):
    return replace(cohort, scans=[change(scan.copy()).astype(np.float32) for scan in cohort.scans])


def test_unseen_people_pass(unseen, train, holdout):
    report = evaluate(unseen, train, holdout)
    assert statuses(report) == ["pass"] * 4
    assert report.metrics["target"] == "diagnosis"
    assert report.metrics["copy_rate"] < 0.05
    assert report.metrics["measures"]["copying"]["membership"]["synthetic"] == pytest.approx(0.5, abs=0.12)


def test_training_scans_are_copies(train, holdout):
    report = evaluate(train, train, holdout)
    assert statuses(report) == ["pass", "pass", "fail", "pass"]
    assert report.metrics["copy_rate"] == 1
    assert report.metrics["measures"]["copying"]["membership"]["synthetic"] > 0.95
    assert report.metrics["flagged_rows"]["singled_out"][:2] == [1, 2]


def test_the_gaussian_baseline_is_detectable_and_too_uniform(train, holdout):
    report = evaluate(GaussianBaseline(["diagnosis", "site"]).fit(train).sample(like=holdout), train, holdout)
    assert [v.answer for v in report.verdicts.values()] == ["No: detectable", "No: too uniform", "Yes", "Yes"]
    assert report.metrics["flagged_rows"]["singled_out"] == []


def test_white_noise_fails(unseen, train, holdout):
    rng = np.random.default_rng(0)
    found = statuses(evaluate(altered(unseen, lambda x: rng.normal(size=x.shape)), train, holdout))
    assert found[:3] == ["fail", "fail", "pass"]
    assert found[3] != "pass"


@pytest.mark.parametrize(
    "disguise",
    [
        lambda x, rng: np.roll(x, 17, axis=0)[20:],
        lambda x, rng: -x,
        lambda x, rng: x * rng.choice([-1, 1], x.shape[1]),
        lambda x, rng: x + 0.3 * x.std(0) * rng.normal(size=x.shape),
        lambda x, rng: rng.multivariate_normal(x.mean(0), np.cov(x.T), len(x)),
    ],
    ids=["shifted", "flipped", "regions flipped", "noised", "same connectome"],
)
def test_disguised_copies_are_caught(disguise, train, holdout):
    rng = np.random.default_rng(0)
    report = evaluate(altered(train.take(range(30)), lambda x: disguise(x, rng)), train, holdout)
    assert report.metrics["copy_rate"] > 0.95
    assert report.verdicts["novelty"].status == "fail"


def test_one_copy_among_new_people_is_enough(unseen, train, holdout):
    report = evaluate(replace(unseen, scans=[train.scans[5], *unseen.scans[1:]]), train, holdout)
    assert report.verdicts["novelty"].status == "fail"
    assert report.metrics["flagged_rows"]["copies"][0] == 1


def test_a_few_people_repeated_are_not_varied(unseen, train, holdout):
    assert (
        evaluate(replace(unseen, scans=unseen.scans[:5] * 16), train, holdout).verdicts["variety"].status
        == "fail"
    )


@pytest.mark.parametrize("target", ["diagnosis", "age"])
def test_labels_pass_until_they_are_shuffled(target):
    made, train, holdout = (simulate(120, effect=0.7, age_effect=0.6, frames=120, seed=s) for s in (4, 5, 6))
    assert evaluate(made, train, holdout, target=target).verdicts["labels"].status == "pass"
    shuffled = made.table.assign(**{target: np.random.default_rng(0).permutation(made.table[target])})
    assert (
        evaluate(replace(made, table=shuffled), train, holdout, target=target).verdicts["labels"].status
        == "fail"
    )


def test_too_few_people_do_not_pass(unseen, train, holdout):
    report = evaluate(unseen.take(range(8)), train.take(range(32)), holdout.take(range(8)))
    assert statuses(report) == ["inconclusive"] * 4


def test_without_a_holdout_only_variety_can_pass(unseen, train):
    report = evaluate(unseen, train)
    assert statuses(report) == ["unanswered", "pass", "unanswered", "unanswered"]
    assert "copy_rate" not in report.metrics
    assert evaluate(train, train).verdicts["novelty"].status == "fail"


def test_gaps_lengths_and_units_are_not_taken_for_signal(unseen, train, holdout):
    rng = np.random.default_rng(0)

    def damage(scan):
        scan[rng.random(len(scan)) < 0.15], scan[:, rng.integers(32)] = np.nan, np.nan
        return scan

    report = evaluate(
        altered(unseen, lambda x: 50 * x[:120] + 900), altered(train, damage), altered(holdout, damage)
    )
    assert statuses(report)[:3] == ["pass"] * 3
    assert report.metrics["measures"]["signal"]["scale"]["synthetic"] == pytest.approx(50, rel=0.1)


def test_another_tr_is_resampled():
    def sines(people, tr, seed):
        phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, (people, 1, 8))
        scans = np.sin(2 * np.pi * 0.05 * np.arange(0, 300, tr)[:, None] + phases)
        return Cohort.from_arrays(scans, {"participant_id": [f"{seed}-{i}" for i in range(people)]}, tr=tr)

    metrics = evaluate(sines(7, 0.5, 0), sines(12, 2.0, 1), sines(9, 2.0, 2)).metrics
    assert metrics["matched"] == {"people": 7, "resampled": 7}
    assert metrics["measures"]["signal"]["spectrum"]["synthetic"] < 0.02


def test_the_person_is_the_unit():
    made, train, holdout = (simulate(30, runs=3, frames=100, seed=seed) for seed in (4, 5, 6))
    report = evaluate(made, train, holdout)
    assert report.metrics["matched"]["people"] == 30
    assert "on 30 synthetic people" in report.verdicts["labels"].reason
    assert report.metrics["copy_rate"] < 0.1
    # Another run of a training person is no new person.
    runs = np.arange(len(train)) % 3
    assert evaluate(train.take(runs == 0), train.take(runs > 0), holdout).verdicts["novelty"].status == "fail"


def test_real_people_pass_and_their_copies_do_not(data):
    rest, holdout = Cohort.read(data / "abide_aal").split(0.29)
    train, unseen = rest.split(0.41)
    assert statuses(evaluate(unseen, train, holdout)) == ["pass"] * 4
    assert (
        evaluate(train.take(range(30)), train.take(range(60)), holdout.take(range(30))).metrics["copy_rate"]
        == 1
    )
