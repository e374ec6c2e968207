import numpy as np
import pytest
import torch
from scipy import stats

from boldsmith import Cohort, RegionGenerator, simulate
from boldsmith.regions.examples import Examples
from boldsmith.regions.settings import PRESETS
from boldsmith.regions.spectral_flow import SpectralFlow

CPU = torch.device("cpu")


def test_the_paper_preset_has_the_published_size_and_trains_and_samples():
    settings = {"training": {"batch": 1, "warmup": 0}, "validation": 0, "sampling": {"solver": {"calls": 2}}}
    model = RegionGenerator(["diagnosis"], preset="paper", settings=settings, steps=1)
    flow = model.fit(simulate(4, regions=116, frames=232)).model.flow
    assert flow.tokenizer.shape(232) == (841, 192)
    # The published count, with a linear map from three numbers in place of a table of two classes.
    assert sum(parameter.numel() for parameter in flow.network.parameters()) == 130_844_352 + 2 * 768
    assert flow.network.head.weight.any()
    assert model.sample(1).scans[0].shape == (232, 116)


def test_the_papers_design_learns_a_planted_group_difference():
    rng = np.random.default_rng(0)
    coupled = np.arange(200) % 2 == 1
    scans = rng.normal(size=(200, 16, 4)) + 2 * rng.normal(size=(200, 16, 1)) * coupled[:, None, None]
    settings = {
        "image": {"levels": 0},
        "path": {"sigma_max": 0.1},
        "network": {"width": 64, "depth": 1, "heads": 2, "mlp_ratio": 2},
        "training": {
            "steps": 2500,
            "batch": 64,
            "learning_rate": 3e-3,
            "betas": (0.9, 0.99),
            "warmup": 30,
            "anneal": True,
        },
        "sampling": {"solver": {"calls": 20}},
    }
    model = RegionGenerator(["coupled"], preset="paper", settings=settings)
    model.fit(Cohort.from_arrays(scans, {"coupled": coupled}, tr=2))
    for level, expected in ((False, 0), (True, 0.8)):
        made = model.sample(100, where={"coupled": level}).scans
        assert np.mean([np.corrcoef(scan.T)[0, 1:] for scan in made]) == pytest.approx(expected, abs=0.15)


def test_the_untrained_flow_is_gaussian_and_training_adds_bursts():
    rng = np.random.default_rng(0)
    loud = (rng.random((100, 32, 1)) < 0.15).repeat(4, 1)
    series = stats.zscore(rng.normal(size=(100, 128, 8)) * (1 + 2 * loud), axis=1).astype(np.float32)
    examples = Examples.of_components(list(series), np.zeros((100, 1)), np.ones(100))
    flow = SpectralFlow.untrained(
        PRESETS["fast"].updated({"training": {"steps": 200, "batch": 32}}), examples, 0
    )

    def kurtosis():
        return stats.kurtosis(flow.generate([400] * 20, np.zeros((20, 1)), rng.spawn(20), CPU), axis=None)

    assert kurtosis() == pytest.approx(0, abs=0.1)
    flow.fit(examples, None, seed=0, device=CPU)
    assert kurtosis() == pytest.approx(stats.kurtosis(series, axis=None), rel=0.4)


def test_a_missing_region_has_no_weight_in_the_loss():
    series = [np.ones((32, 8), np.float32)]
    examples = Examples(
        series, [np.tile(np.arange(8) != 6, (32, 1))], np.ones((1, 1)), np.zeros(1, int), np.ones(1)
    )
    flow = SpectralFlow.untrained(
        PRESETS["paper"].updated({"image": {"window": 32}, "network": {"depth": 0}}), examples, 0
    )
    weight = flow.batch(examples, 0, np.random.default_rng(0), 2)[3]
    assert weight.mean((0, 2)).tolist() == [1, 0] * 4
