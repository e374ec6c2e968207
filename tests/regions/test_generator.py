import json

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import boldsmith
from boldsmith import Cohort, InputError, RegionGenerator, simulate
from boldsmith.evaluation.assessment import assess
from boldsmith.evaluation.baselines import GaussianBaseline
from boldsmith.gaussian.variation import Noise
from boldsmith.regions.population.traits import START, Traits

QUICK = {"calibration": 1, "training": {"steps": 3, "batch": 8}}
SMALL_PAPER = {"network": {"width": 64, "depth": 1, "heads": 2}, "training": {"steps": 3, "warmup": 0}}


@pytest.fixture(scope="module")
def cohort():
    return simulate(120, regions=16, frames=120, runs=2)


@pytest.fixture(scope="module")
def model(cohort):
    settings = {"calibration": 6, "training": {"steps": 150, "batch": 32}}
    return RegionGenerator(["diagnosis", "site", "age"], settings=settings, device="cpu").fit(cohort)


def edges(cohort):
    return np.array([np.corrcoef(scan.T)[np.triu_indices(scan.shape[1], 1)] for scan in cohort.scans])


def coupling(cohort, first, second):
    a, b = ([name.startswith(network) for name in cohort.regions] for network in (first, second))
    return np.array([np.corrcoef(scan.T)[np.ix_(a, b)].mean() for scan in cohort.scans])


def group_difference(cohort):
    values, patient = coupling(cohort, "default", "control"), cohort.table["diagnosis"] == "patient"
    return values[patient].mean() - values[~patient].mean()


def test_samples_are_varied_new_labelled_and_closer_to_real_than_a_gaussian(model, cohort):
    unseen = simulate(120, regions=16, frames=120, seed=1)
    ours, gaussian = (
        assess(generator.sample(like=unseen), cohort, unseen)
        for generator in (model, GaussianBaseline(model.conditions).fit(cohort))
    )
    assert [ours.verdicts[question].status for question in ("variety", "novelty", "labels")] == ["pass"] * 3
    for detector in ("network", "dynamics"):
        found, baseline = (each.metrics["measures"]["detection"][detector] for each in (ours, gaussian))
        assert found["synthetic"] < baseline["synthetic"] - 0.1


@pytest.mark.parametrize("scale", [0, 1, 2])
def test_a_planted_group_difference_is_reproduced_and_resized(model, cohort, scale):
    assert group_difference(cohort) > 0.15
    made = model.sample(400, effects={"diagnosis": scale})
    assert group_difference(made) == pytest.approx(scale * group_difference(cohort), abs=0.03 + 0.02 * scale)


def test_eigenvalue_gains_leave_the_strongest_network_the_strongest(model):
    population, rng = model.model.population, np.random.default_rng(0)
    traits = Traits.of(START)._replace(eigenvalues=np.array([-1, 1, -1, 1, -1, 1, -1]))
    row = np.eye(len(population.connectome.coefficients))[0]
    assert (np.diff(population._networks(row, traits, Noise(rng, rng))[0]) <= 0).all()


def test_without_its_effect_a_label_gives_five_percent_false_positives(model):
    like = pd.DataFrame({"diagnosis": ["control", "patient"] * 1000})
    values = edges(model.sample(like=like, frames=40, effects={"diagnosis": 0})).reshape(25, 40, 2, -1)
    assert (stats.ttest_ind(values[:, :, 0], values[:, :, 1], axis=1).pvalue < 0.05).mean() == pytest.approx(
        0.05, abs=0.02
    )


def test_an_age_effect_is_recovered_between_the_ages_seen(cohort):
    ends = cohort.take(abs(cohort.table["age"] - 45) > 12)
    model = RegionGenerator(["age"], settings={**QUICK, "calibration": 4}).fit(ends)
    line = np.polyfit(ends.table["age"], coupling(ends, "visual", "motor"), 1)
    assert line[0] * 40 > 0.15
    for age in (25, 45, 65):
        made = model.sample(150, where={"age": age})
        assert coupling(made, "visual", "motor").mean() == pytest.approx(np.polyval(line, age), abs=0.04)


def test_runs_of_one_person_are_as_alike_as_real_repeats(model, cohort):
    def likeness(scans):
        own = edges(scans) - edges(scans).mean(0)
        return np.corrcoef(own[::2].ravel(), own[1::2].ravel())[0, 1]

    made = model.sample(like=cohort, repeat=2)
    assert len(set(made.people)) == 240
    assert likeness(made) == pytest.approx(likeness(cohort), abs=0.07)


def test_long_scans_have_no_seams_and_no_drift(model):
    made = model.sample(150, frames=1200, where={"site": "north"})
    z = stats.zscore(np.array(made.scans), axis=1)
    for signal_or_change in (z, np.diff(z, axis=1)):
        profile = np.median((signal_or_change**2).mean(2), 0)  # a seam is in every scan, and a burst in one
        assert np.abs(profile / profile.mean() - 1).max() < 0.3
        assert profile[:300].mean() == pytest.approx(profile[-300:].mean(), rel=0.05)


def test_like_keeps_rows_units_and_unknown_labels(model, cohort):
    like = pd.DataFrame(
        {"participant_id": list("aba"), "site": ["south", "north", "south"], "frames": [50, 131, 8]}
    )
    made = model.sample(like=like.assign(age=[30, None, 31], other=1))
    assert list(made.table) == ["participant_id", "tr", "diagnosis", "site", "age"]
    assert (made.frames.tolist(), made.tr.tolist()) == ([50, 131, 8], [1.5, 2, 1.5])
    assert made.people[0] == made.people[2] != made.people[1]
    assert made.table["age"].isna().tolist() == [False, True, False]
    ratios = [a.std() / b.std() for a, b in zip(model.sample(like=cohort).scans, cohort.scans, strict=True)]
    assert np.quantile(ratios, [0.1, 0.9]) == pytest.approx([1, 1], abs=0.2)


def test_a_scan_depends_on_the_seed_and_its_place_alone(model):
    few, many = model.sample(3, seed=5), model.sample(300, seed=5)
    pd.testing.assert_frame_equal(few.table, many.table[:3])
    np.testing.assert_allclose(few.scans, many.scans[:3], atol=1e-3)
    assert not np.allclose(few.scans[0], model.sample(1, seed=6).scans[0], atol=0.5)


@pytest.mark.parametrize(("preset", "settings"), [("fast", QUICK), ("paper", SMALL_PAPER)])
def test_a_saved_model_gives_the_same_scans_and_holds_no_ids(preset, settings, tmp_path):
    cohort = simulate(10, regions=6, frames=41)
    model = RegionGenerator(["site", "age"], preset=preset, settings=settings, seed=3).fit(cohort)
    model.save(tmp_path / "model")
    again = boldsmith.load(tmp_path / "model")
    for frames in (20, 100):
        made = model.sample(3, frames=frames)
        assert made.frames.tolist() == [frames] * 3
        np.testing.assert_array_equal(made.scans, again.sample(3, frames=frames).scans)
    assert not any(b"sub-" in path.read_bytes() for path in (tmp_path / "model").iterdir())


def test_damaged_and_newer_models_get_clear_errors(model, tmp_path):
    model.save(tmp_path / "m")
    file = tmp_path / "m" / "model.json"
    saved = json.loads(file.read_text())
    for change, message in (({"format": 99}, "Upgrade"), ({"settings": {}}, "damaged")):
        file.write_text(json.dumps(saved | change))
        with pytest.raises(InputError, match=message):
            boldsmith.load(tmp_path / "m")


def test_missing_data_are_not_learned_as_signal():
    whole, rng = simulate(80, regions=12, frames=120), np.random.default_rng(0)
    scans = [scan + 1000 for scan in whole.scans]
    for row, scan in enumerate(scans):
        scan[rng.random(120) < 0.2] = np.nan
        scan[:, [5, 0] if row % 2 else [5]] = 0
    table = whole.table.assign(site=whole.table["site"].mask(whole.table.index < 8))
    model = RegionGenerator(["site"], settings={**QUICK, "calibration": 4})
    made = model.fit(Cohort.from_arrays(scans, table)).sample(like=whole, repeat=2)

    def summary(cohort):
        z = stats.zscore(np.array(cohort.scans), axis=1)
        return [
            (z[..., 0] * z[..., 1]).mean(),
            (z[:, 1:, 2] * z[:, :-1, 2]).mean(),
            np.log(np.std(cohort.scans, 1))[:, 0].mean(),
        ]

    assert summary(made) == pytest.approx(summary(whole), abs=0.08)
    assert np.mean(made.scans, 1)[:, 0] == pytest.approx(1000, rel=0.01)
    assert np.isnan(made.scans).any((0, 1)).tolist() == [region == 5 for region in range(12)]


def test_a_band_pass_filter_is_kept():
    raw = simulate(40, regions=8, frames=240).where({"site": "north"})
    filtered = signal.sosfiltfilt(signal.butter(8, 0.08, fs=0.5, output="sos"), raw.scans, axis=1)[:, 40:200]
    made = RegionGenerator(settings=QUICK).fit(Cohort.from_arrays(filtered, tr=2)).sample(20)
    hertz, power = signal.periodogram(made.scans, 0.5, "hann", axis=1)
    assert power[:, hertz > 0.13].mean() < 1e-4 * power[:, hertz < 0.07].mean()


def test_adapting_borrows_from_the_larger_cohort(model, cohort):
    small, settings = simulate(8, regions=16, frames=60, seed=2), {**QUICK, "calibration": 4}
    errors = [
        np.linalg.norm(
            edges(RegionGenerator(settings=settings).fit(small, init=init).sample(400)).mean(0)
            - edges(cohort).mean(0)
        )
        for init in (None, model)
    ]
    assert errors[1] < 0.8 * errors[0]
    for call in (RegionGenerator.fit, RegionGenerator.estimate):
        with pytest.raises(InputError, match="other regions"):
            call(RegionGenerator(settings=QUICK), simulate(8, regions=8), init=model)


@pytest.mark.parametrize(
    ("people", "runs", "regions", "frames"), [(2, 1, 4, 8), (1, 3, 5, 30), (5, 1, 70, 20)]
)
def test_tiny_cohorts_fit(people, runs, regions, frames):
    cohort = simulate(people, regions=regions, frames=frames, runs=runs)
    made = (
        RegionGenerator(["diagnosis"], settings={**QUICK, "calibration": 3})
        .fit(cohort)
        .sample(like=cohort, repeat=10)
    )
    assert np.median(np.std(made.scans, 1)) == pytest.approx(np.median(np.std(cohort.scans, 1)), rel=0.7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "-n"),
        ({"n": 2, "where": {"site": "east"}}, "north, south"),
        ({"n": 2, "where": {"sex": "F"}}, "diagnosis, site, age"),
        ({"n": 2, "where": {"age": "old"}}, "number"),
        ({"n": 2, "where": {"site": ["north", "south"]}}, "one value"),
        ({"n": 2, "frames": 2}, "at least 8"),
    ],
)
def test_bad_requests_name_the_remedy(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.sample(**arguments)


def test_groups_sampled_apart_are_different_people(model):
    a, b = (
        model.sample(5, where={"diagnosis": d, "site": "north"}, effects={"diagnosis": 0})
        for d in ("patient", "control")
    )
    assert not set(a.people) & set(b.people)
    assert abs(np.corrcoef(np.ravel(a.scans), np.ravel(b.scans))[0, 1]) < 0.1


def test_mixed_units_stay_within_the_range_seen():
    scans = [
        scan * 50 + 10_000 if row % 2 else scan
        for row, scan in enumerate(simulate(20, regions=6, frames=40).scans)
    ]
    made = RegionGenerator(settings=QUICK).fit(Cohort.from_arrays(scans, tr=2)).sample(100)
    assert np.abs(made.scans).max() < 5 * np.abs(scans).max()


def test_conditions_are_found_in_any_letter_case():
    model = GaussianBaseline(["SITE"]).fit(simulate(20, regions=4, frames=20))
    assert set(model.sample(like=pd.DataFrame({"Site": ["north"] * 9})).table["site"]) == {"north"}
    assert set(model.sample(9, where={"Site": "South"}).table["site"]) == {"south"}


def test_a_pipelines_quiet_first_frame_is_kept_at_any_length():
    cohort = simulate(100, regions=8, frames=60)
    for scan in cohort.scans:
        scan -= scan.mean(0)
        scan[0] = 0
    model = RegionGenerator(steps=0, settings={"calibration": 1}).fit(cohort)
    for frames in (60, 150):
        scans = np.array(model.sample(40, frames=frames).scans)
        power = (((scans - scans.mean(1, keepdims=True)) / scans.std(1, keepdims=True)) ** 2).mean((0, 2))
        assert power[0] < 0.25 and power[3:].min() > 0.6
