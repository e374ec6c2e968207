"""What a training step costs, for `fit --dry-run`."""

import time

import numpy as np
import torch
from torch import Tensor, nn

from boldsmith.training.hardware import mixed_precision
from boldsmith.training.loop import Draw, Loss, train
from boldsmith.training.settings import Training

COPIES = 6  # of each weight: itself, its gradient, two moments, its average, and the best so far


def measure_step(
    network: nn.Module, draw: Draw, loss: Loss, settings: Training, device: torch.device
) -> tuple[float, float]:
    """Seconds and bytes per step. A large network is tried on a smaller batch, and the result scaled up."""
    weights = sum(parameter.nbytes for parameter in network.parameters())
    large = weights > 1e8 and device.type == "cpu"
    batch, steps = (min(settings.batch, 2), 2) if large else (settings.batch, 12)
    clock: list[float] = []
    trial = settings.updated({"steps": steps, "batch": batch, "minutes": None})
    train(
        network, draw, loss, trial, device=device, seed=0, progress=lambda *_: clock.append(time.monotonic())
    )
    seconds = float(np.median(np.diff(clock[:-1]))) * settings.batch / batch
    one, two = (_activations(network, draw, loss, settings, device, size) for size in (1, 2))
    return seconds, COPIES * weights + one + (two - one) * (settings.batch - 1)


def _activations(
    network: nn.Module, draw: Draw, loss: Loss, settings: Training, device: torch.device, size: int
) -> int:
    """The bytes that a forward pass keeps for the backward one."""
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.detach()

    with (
        torch.autograd.graph.saved_tensors_hooks(keep, lambda _: torch.empty(0)),
        mixed_precision(device, settings.mixed_precision),
    ):
        loss(network, *(tensor.to(device) for tensor in draw(np.random.default_rng(0), size)))
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())
