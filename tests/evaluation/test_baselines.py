from dataclasses import replace

import numpy as np
import pytest

from boldsmith.cohort.signals import autocorrelation, standardise
from boldsmith.evaluation.baselines import GaussianBaseline, PhaseBaseline


def summary(cohort):
    scans = cohort.scans
    lagged = np.mean([autocorrelation(standardise(scan), 4).mean(1) for scan in scans], axis=0)
    return np.mean([np.corrcoef(x.T) for x in scans], axis=0), lagged, np.median([x.std() for x in scans])


@pytest.mark.parametrize("where", [{"diagnosis": "patient"}, {"diagnosis": "control"}, {"site": "south"}])
def test_the_gaussian_keeps_each_class_s_connectome_spectrum_and_units(where, train):
    real = train.where(where)
    made = GaussianBaseline(list(where)).fit(train).sample(like=real, repeat=4)
    (matrix, lagged, scale), expected = summary(made), summary(real)
    np.testing.assert_allclose(matrix, expected[0], atol=0.05)
    np.testing.assert_allclose(lagged, expected[1], atol=0.04)
    if "site" in where:
        assert scale == pytest.approx(expected[2], rel=0.05)


def test_a_surrogate_has_the_connectome_and_spectra_of_one_donor_of_its_class(train):
    made = PhaseBaseline(["diagnosis"]).fit(train).sample(5, where={"diagnosis": "patient"})
    donors = train.where({"diagnosis": "patient"}).scans
    for scan in made.scans:
        donor = min(donors, key=lambda x: np.abs(np.cov(x.T) - np.cov(scan.T)).sum())
        np.testing.assert_allclose(np.cov(scan.T), np.cov(donor.T), atol=1e-3)
        np.testing.assert_allclose(*(np.abs(np.fft.rfft(x, axis=0)) for x in (scan, donor)), atol=1e-2)
        assert abs(np.corrcoef(scan.ravel(), donor.ravel())[0, 1]) < 0.5


@pytest.mark.parametrize("kind", [GaussianBaseline, PhaseBaseline])
def test_baselines_fill_gaps_at_any_length_and_are_seeded_per_scan(kind, train):
    scans = [scan.copy() for scan in train.scans]
    scans[0][:, 3], scans[1][10:30] = np.nan, np.nan
    model = kind(["diagnosis", "age"]).fit(replace(train, scans=scans))
    few, many = model.sample(2, frames=401), model.sample(30, frames=401)
    np.testing.assert_array_equal(few.scans, many.scans[:2])
    assert np.shape(many.scans) == (30, 401, 32)
    assert np.std(many.scans, axis=1).min() > 0.1
