"""Stage II: a latent window, given the one before it and the conditions."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from boldsmith.flow.matching import guided
from boldsmith.flow.paths import CosinePath
from boldsmith.gaussian.stationary import seen
from boldsmith.nn.anatomy import T1Encoder
from boldsmith.nn.dit import DiT, Slot
from boldsmith.stimuli import KINDS
from boldsmith.training.hardware import mixed_precision
from boldsmith.training.loop import Batch
from boldsmith.volumes.prior import Prior
from boldsmith.volumes.settings import VolumeSettings

PATH = CosinePath()
TRAINING_TIMES = PATH.times(1000)[:-1].numpy()
TOKENS = 8  # for connectivity, and for anatomy


class Past(NamedTuple):
    """What is known when a window starts. At the start of a sampled scan, there are no frames yet."""

    prior: Prior
    latents: np.ndarray  # frames × entries
    conditions: Mapping[str, np.ndarray]  # those that are given


class Denoiser(nn.Module):
    live: Tensor

    def __init__(
        self,
        settings: VolumeSettings,
        live: Tensor,
        connectivity: int,
        covariates: int,
        columns: Sequence[str],
    ) -> None:
        """`connectivity` and `covariates` count features, and `columns` names the anatomy and stimuli."""
        super().__init__()
        self.settings, self.shape = settings, (settings.window, live.shape[0], live.shape[1])
        self.register_buffer("live", live.float().cpu(), persistent=False)
        stimulus = Slot(2 + settings.stimuli.features, items=settings.stimuli.clips)
        slots = {"connectivity": Slot(settings.connectivity_features, TOKENS)}
        slots |= {"covariates": Slot(covariates)} if covariates else {}
        slots |= {name: stimulus if name in KINDS else Slot(settings.t1_features, TOKENS) for name in columns}
        self.inputs = {name: (slot.items, slot.features) for name, slot in slots.items()}
        self.inputs["connectivity"] = (1, connectivity)
        self.encoders = nn.ModuleDict(
            {"connectivity": nn.Linear(connectivity, settings.connectivity_features)}
        )
        if "t1" in columns:
            self.inputs["t1"] = (1, settings.t1_side**3)
            self.encoders["t1"] = T1Encoder(settings.t1_side, settings.t1_features)
        self.network = DiT(settings.network, self.shape, slots)

    def forward(self, z: Tensor, t: Tensor, past: Tensor, *values: Tensor) -> Tensor:
        """The v of Eq. 4."""
        return self.network(z, t, past, self.encoded(values)).float() * self.live

    def encoded(self, values: Sequence[Tensor]) -> dict[str, tuple[Tensor, Tensor]]:
        """The conditions as the DiT takes them, from those that `given` returns. All zeros is not given."""
        conditions = {}
        for name, value in zip(self.inputs, values, strict=True):
            given = value.flatten(1).any(1)
            if name in self.encoders:
                gain = 8 / math.sqrt(value.shape[2]) if name == "connectivity" else 1
                value = gain * self.encoders[name](value[:, 0])[:, None]
            conditions[name] = (value, given)
        return conditions

    def given(self, past: Past) -> list[np.ndarray]:
        """The last window, and then each condition, padded with zeros."""
        latents = past.latents[-self.settings.window :]
        parts = [np.pad(latents, [(self.settings.window - len(latents), 0), (0, 0)]).reshape(self.shape)]
        for name, shape in self.inputs.items():
            value = np.atleast_2d(past.conditions.get(name, 0))
            parts.append(np.zeros(shape, np.float32))
            parts[-1][:, : value.shape[1]] = value
        return parts

    def example(self, past: Past, target: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """What `loss` takes, for up to a window of `target` frames. Those that are zero were censored."""
        window, latents = self.settings.window, past.latents[-self.settings.window :]
        departure = -past.prior.expected(latents, window)
        departure[: len(target)] += target
        noise = past.prior.noise(latents, window, rng)
        weight = np.pad(seen(target), (0, window - len(target)))
        if not weight.all():
            departure[~weight] = past.prior.noise(latents, window, rng)[~weight]
        shaped = (part.reshape(self.shape) for part in (departure, noise))
        return [*shaped, rng.choice(TRAINING_TIMES), weight[:, None, None], *self.given(past)]

    def loss(
        self, network: nn.Module, data: Tensor, noise: Tensor, t: Tensor, weight: Tensor, *given: Tensor
    ) -> Tensor:
        """Eq. 5: v-prediction, and the clean latent that it implies."""
        z, velocity = PATH.point(data, noise, t)
        predicted = PATH.RATE * network(z, t, *given)
        errors = ((predicted - velocity) / PATH.RATE) ** 2
        clean = F.smooth_l1_loss(PATH.ends(z, predicted, t)[0], data, reduction="none")
        return ((errors + self.settings.clean_weight * clean) * weight).mean() / weight.mean().clamp(min=1e-6)

    @torch.no_grad()
    def next_window(self, past: Past, rng: np.random.Generator) -> np.ndarray:
        """Guidance is against a pass that keeps the past and its connectivity, and drops the rest."""
        settings, device, latents = self.settings, self.live.device, past.latents[-self.settings.window :]
        before, edges, *others = (tensor.to(device) for tensor in stacked([self.given(past)]))

        def noise() -> Tensor:
            drawn = past.prior.noise(latents, settings.window, rng)
            return torch.from_numpy(drawn).view(1, *self.shape).to(device)

        velocity = guided(
            lambda z, t: PATH.RATE * self(z, t, before, edges, *others),
            lambda z, t: PATH.RATE * self(z, t, before, edges, *map(torch.zeros_like, others)),
            settings.guidance if any(map(torch.any, others)) else 1,
        )
        with mixed_precision(device, settings.solver.method != "dopri5"):
            departure = settings.solver.solve(velocity, PATH, noise(), noise)
        return past.prior.expected(latents, settings.window) + departure[0].flatten(1).cpu().numpy()

    def adopt(self, other: Denoiser) -> None:
        """Take its weights, except those for covariates and stimuli, which a new cohort codes anew."""
        recoded = tuple(f"network.conditions.{name}." for name in ("covariates", *KINDS))
        weights = {key: value for key, value in other.state_dict().items() if not key.startswith(recoded)}
        self.load_state_dict(weights, strict=False)


def stacked(examples: Sequence[Sequence[np.ndarray]]) -> Batch:
    return [torch.from_numpy(np.array(column, np.float32)) for column in zip(*examples, strict=True)]
