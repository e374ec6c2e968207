import numpy as np
import pytest
import torch
from torch.nn import functional

from boldsmith import Cohort, InputError, evaluate, simulate
from boldsmith.evaluation import published
from boldsmith.evaluation.baselines import GaussianBaseline
from boldsmith.evaluation.recurrent import Recurrent
from boldsmith.evaluation.ts2vec import DilatedConvolution, hierarchical_loss, overlapping_crops
from boldsmith.training.loop import seeded


def shorten(monkeypatch, **steps):
    for name, count in steps.items():
        brief = published.TRAINING[name].updated(
            {"steps": count, "learning_rate": 0.01 if count > 50 else 0.001}
        )
        monkeypatch.setitem(published.TRAINING, name, brief)


def test_the_unrolled_gru_has_torch_s_values_and_gradients():
    with seeded(0):
        network, x = Recurrent(6, 3).double(), torch.randn(5, 7, 6, dtype=torch.float64)
    found, expected = network(x), network.head(network.gru(x)[0])[..., 0]
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(y.sin().sum(), list(network.parameters())) for y in (found, expected))
    torch.testing.assert_close(*gradients)


def test_the_dilated_convolution_agrees_with_torch():
    with seeded(0):
        layer, x = DilatedConvolution(3, 5, dilation=4, frames=24), torch.randn(2, 10, 3)
    kernel = layer.weight.unflatten(1, (3, 3)).mT
    torch.testing.assert_close(
        layer(x), functional.conv1d(x.mT, kernel, layer.bias, padding=4, dilation=4).mT
    )


def test_crops_overlap_and_blank_features_score_chance():
    rng, series = np.random.default_rng(0), torch.arange(8 * 24.0).reshape(8, 24, 1)
    for _ in range(20):
        first, second, shared = overlapping_crops(series, rng)
        assert torch.equal(first[:, -shared:], second[:, :shared])
    # With two frames: 15 rivals across series at both levels, and 3 across time at the first.
    loss = hierarchical_loss(torch.zeros_like, series, series, torch.tensor(2))
    assert loss == pytest.approx((2 * np.log(15) + np.log(3)) / 4)


def test_every_score_prefers_real_windows_to_noise(monkeypatch):
    shorten(monkeypatch, context_fid=20, discriminative=200, predictive=200)
    real, other = (simulate(16, regions=8, frames=100, seed=seed).where({"site": "north"}) for seed in (0, 1))
    scorer, rng = published.WindowScorer(real, repeats=1), np.random.default_rng(0)
    assert len(scorer.windows) == 100 * len(real) - 23
    good = scorer.score(published.cut_windows(other, rng))
    encoders = dict(scorer._encoders)
    bad = scorer.score(rng.uniform(-1, 6, scorer.windows.shape))
    assert all(good[name].mean < bad[name].mean for name in published.SCORES)
    assert bad["discriminative"].mean > 0.45
    assert scorer._encoders[0] is encoders[0]
    with pytest.raises(InputError, match="windows of shape"):
        scorer.score(scorer.windows[:, :20])


def test_windows_avoid_gaps():
    scan = np.random.default_rng(0).normal(size=(200, 3))
    scan[50] = np.nan
    windows = published.cut_windows(Cohort.from_arrays([scan], tr=1), np.random.default_rng(0))
    assert len(windows) == (50 - 23) + (149 - 23)
    assert np.isfinite(windows).all()


def test_full_adds_the_scores_beside_real_people_s(monkeypatch):
    shorten(monkeypatch, context_fid=1, discriminative=1, predictive=1)
    made, train, holdout = (simulate(6, regions=4, frames=30, seed=seed) for seed in range(3))
    scores = evaluate(made, train, holdout, full=True).metrics["measures"]["published"]
    assert tuple(scores) == published.SCORES
    assert all(pair["synthetic"] >= 0 and pair["real"] >= 0 for pair in scores.values())


def test_a_gaussian_reaches_the_correlational_floor_on_netsim(data):
    real = Cohort.read(data / "netsim_sim4")
    scorer = published.WindowScorer(real)
    assert scorer.windows.shape == (9977, 24, 50)
    windows = GaussianBaseline().fit(real).sample(9977, frames=24).scans
    assert scorer.score(windows, ["correlational"])["correlational"].mean == pytest.approx(0.75, abs=0.06)
