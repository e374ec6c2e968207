import math

import pytest
import torch
from torch import nn

from boldsmith import InputError
from boldsmith.training.checkpoint import Checkpoint
from boldsmith.training.loop import DivergenceWarning, seeded, train
from boldsmith.training.settings import Training

SETTINGS = Training(
    steps=200, batch=32, learning_rate=0.1, anneal=True, ema=0.9, validate_every=10, mixed_precision=False
)
X = torch.linspace(-1, 1, 20)[:, None]


def draw(rng, size):
    x = torch.from_numpy(rng.normal(size=(size, 1))).float()
    return x, 3 * x + 1 + 0.1 * torch.randn(size, 1)


def squared_error(network, x, y):
    return ((network(x) - y) ** 2).mean()


def run(changes=None, loss=squared_error, **options):
    with seeded(0):
        network = nn.Linear(1, 1)
    history = train(
        network, draw, loss, SETTINGS.updated(changes or {}), device=torch.device("cpu"), seed=1, **options
    )
    return [network.weight.item(), network.bias.item()], history


def interrupt_halfway(stage, done, note=""):
    if done > 0.5:
        raise KeyboardInterrupt


def test_it_learns_a_line_and_leaves_torchs_seed_alone():
    before = torch.get_rng_state()
    line, history = run()
    assert line == pytest.approx([3, 1], abs=0.02)
    assert (history.steps, history.stopped) == (200, "finished")
    assert torch.equal(before, torch.get_rng_state())


def test_it_stops_early_and_keeps_the_best_weights():
    line, history = run({"patience": 3, "validate_every": 2}, validation=[(X, 1.5 * X + 1)])
    assert history.stopped == "no further gain"
    assert line[0] == pytest.approx(1.5, abs=0.2)
    assert history.checks_since_best == 3


def test_it_stops_on_time():
    _, history = run({"steps": 10**9, "minutes": 0.002})
    assert history.stopped == "out of time"


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    options = {"validation": [(X, 3 * X + 1)], "checkpoint": Checkpoint(tmp_path / "state", "same", every=0)}
    with pytest.raises(KeyboardInterrupt):
        run(progress=interrupt_halfway, **options)
    reported = []
    resumed, history = run(progress=lambda stage, done, note="": reported.append(done), **options)
    unbroken, whole = run(validation=options["validation"])
    assert reported[0] > 0.5
    assert resumed == unbroken
    assert [loss for _, loss in history.validation] == [loss for _, loss in whole.validation]
    with pytest.raises(InputError, match="other data or settings"):
        run(checkpoint=Checkpoint(tmp_path / "state", "other"))


@pytest.mark.parametrize("factor", [math.nan, 1e9])
@pytest.mark.parametrize("validation", [[], [(X, 3 * X + 1)]])
def test_a_diverging_loss_goes_back_to_the_last_good_weights(factor, validation):
    steps = []

    def loss(*arguments):
        return squared_error(*arguments) * (factor if len(steps) >= 155 else 1)

    with pytest.warns(DivergenceWarning, match="after 155 steps"):
        line, history = run(loss=loss, validation=validation, progress=lambda *_: steps.append(0))
    assert (history.steps, history.stopped) == (155, "diverged")
    assert line == pytest.approx([3, 1], abs=0.05)


def test_weights_that_the_last_step_ruins_are_not_kept():
    with pytest.warns(DivergenceWarning):
        line, history = run({"steps": 1, "learning_rate": 1e9})
    assert (line, history.kept_step) == (run({"steps": 0})[0], 0)


def test_a_loss_that_cannot_be_split_is_not():
    with pytest.raises(InputError, match="micro_batch"):
        run({"micro_batch": 4})
