"""Stage I: frames to latents and back.

With `linear`, each cell of the grid also has its own principal components, and the VAE only adds to them.
Untrained, the autoencoder is then already the best linear one.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from boldsmith.nn.vae import VAE, haar
from boldsmith.training.hardware import mixed_precision
from boldsmith.volumes.settings import VolumeSettings

SHARED_FRAMES = 200  # a cell's components lean on those of all cells, as if on this many more frames
VOXELS = {"cpu": 2**19, "cuda": 2**23}  # in one network call


def cut(volumes: Tensor, size: Sequence[int]) -> Tensor:
    """Frames × channels × x × y × z, to frames × boxes × values."""
    split = [
        part for whole, side in zip(volumes.shape[2:], size, strict=True) for part in (whole // side, side)
    ]
    return (
        volumes.reshape(*volumes.shape[:2], *split).permute(0, 2, 4, 6, 1, 3, 5, 7).flatten(4).flatten(1, 3)
    )


def paste(boxes: Tensor, kept: Tensor, size: Sequence[int], shape: Sequence[int]) -> Tensor:
    """The inverse of `cut`, from the boxes that are `kept`. The others are zero."""
    every = boxes.new_zeros(len(boxes), len(kept), boxes.shape[2])
    every[:, kept] = boxes
    counts = [whole // side for whole, side in zip(shape, size, strict=True)]
    return (
        every.view(len(boxes), *counts, -1, *size)
        .permute(0, 4, 1, 5, 2, 6, 3, 7)
        .reshape(len(boxes), -1, *shape)
    )


class Autoencoder(nn.Module):
    brain: Tensor  # the mask, padded to whole patches
    cells: Tensor  # which cells have a latent
    patches: Tensor  # which patches hold one of those
    basis: Tensor  # cells × voxels × channels
    scale: Tensor

    def __init__(self, settings: VolumeSettings, mask: np.ndarray) -> None:
        super().__init__()
        self.settings, self.patch, self.shape = settings.autoencoder, settings.patch, mask.shape
        stages, linear = self.settings.network, self.settings.linear
        self.cell = (2 ** len(stages.widths),) * 3
        self.padding = [
            -size % (self.cell[0] * side) for size, side in zip(mask.shape, self.patch, strict=True)
        ]
        brain = self.padded(torch.from_numpy(mask)[None])
        self.coarse = [size // self.cell[0] for size in brain.shape[2:]]
        cells = cut(brain, self.cell)[0].any(1) | (not linear)
        patches = cut(cells.view(1, 1, *self.coarse), self.patch)[0].any(1)
        for name, flags in {"brain": brain, "cells": cells, "patches": patches}.items():
            self.register_buffer(name, flags, persistent=False)
        voxels = math.prod(self.cell) * linear
        self.register_buffer("basis", torch.zeros(int(cells.sum()), voxels, stages.channels))
        self.register_buffer("scale", torch.ones(()))
        self.network = VAE(stages)
        if linear:
            self.network.silence()

    @property
    def live(self) -> Tensor:
        """Patches × features: which entries of a latent belong to a cell."""
        cells = self.cells.view(1, 1, *self.coarse).expand(1, self.basis.shape[2], -1, -1, -1)
        return cut(cells, self.patch)[0, self.patches]

    def padded(self, frames: Tensor) -> Tensor:
        return F.pad(frames[:, None], [side for size in self.padding[::-1] for side in (0, size)])

    def find_components(self, frames: np.ndarray) -> None:
        """Each cell's are turned to match the shared ones, so that a channel means the same everywhere."""
        boxes = cut(self.padded(torch.from_numpy(frames)), self.cell).transpose(0, 1)[self.cells].split(16)
        count, channels = len(frames) * len(self.basis), self.basis.shape[2]
        shared = sum(x.T @ x for x in (part.float().flatten(0, 1) for part in boxes)) / count
        common = torch.linalg.eigh(shared)[1][:, -channels:].flip(1)
        weights = torch.where(cut(self.brain, self.cell)[0, self.cells], 1, self.settings.losses.background)
        for part, basis, root in zip(boxes, self.basis.split(16), weights.sqrt().split(16), strict=True):
            covariance, own = part.float().mT @ part.float() + SHARED_FRAMES * shared, common
            covariance *= root[:, None] * root[..., None]  # or air would take an edge cell's channels
            for _ in range(12):
                own = torch.linalg.qr(covariance @ own)[0]
            left, _, right = torch.linalg.svd(own.mT @ common)
            basis.copy_(own @ left @ right)

    def encode(self, volumes: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.network.encode(volumes)
        if self.settings.linear:
            scores = torch.einsum("fcv,cvk->fck", cut(volumes, self.cell)[:, self.cells], self.basis)
            mean = mean + paste(scores, self.cells, (1, 1, 1), self.coarse)
        return mean * self.cells.view(self.coarse), log_variance

    def decode(self, latents: Tensor) -> Tensor:
        volumes = self.network.decode(latents)
        if not self.settings.linear:
            return volumes
        boxes = torch.einsum("fck,cvk->fcv", cut(latents, (1, 1, 1))[:, self.cells], self.basis)
        return volumes + paste(boxes, self.cells, self.cell, volumes.shape[2:])

    def example(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """What `loss` takes. The posterior's noise is part of the batch, so that a batch can be split."""
        return pairs, torch.randn(len(pairs), 2, self.basis.shape[2], *self.coarse)

    def forward(self, pairs: Tensor, noise: Tensor) -> Tensor:
        """The loss of Eq. 1, on batch × 2 consecutive frames × x × y × z."""
        weights, volumes = self.settings.losses, self.padded(pairs.flatten(0, 1))
        mean, log_variance = self.encode(volumes)
        made = self.decode(mean + (log_variance / 2).exp() * noise.flatten(0, 1) * self.training)
        error = made - volumes
        return (
            (error.abs() * torch.where(self.brain, 1, weights.background)).mean()
            + weights.empty * (made.abs() * ~self.brain).mean()
            + weights.wavelet * haar(error).abs().mean()
            + weights.change * (error[1::2] - error[::2]).abs().mean()
            + weights.kl * (mean**2 + log_variance.exp() - log_variance - 1).mean() / 2
        )

    @staticmethod
    def loss(network: nn.Module, *batch: Tensor) -> Tensor:
        return network(*batch)

    @torch.no_grad()
    def compress(self, frames: np.ndarray) -> np.ndarray:
        """Frames × x × y × z, to frames × latent entries, patch by patch."""
        with mixed_precision(self.scale.device):
            means = [self.encode(self.padded(part))[0] for part in self._parts(frames)]
        return (cut(torch.cat(means), self.patch)[:, self.patches] / self.scale).flatten(1).cpu().numpy()

    @torch.no_grad()
    def expand(self, latents: np.ndarray) -> np.ndarray:
        (x, y, z), frames = self.shape, []
        for part in self._parts(latents):
            boxes = (part * self.scale).unflatten(1, (int(self.patches.sum()), -1))
            with mixed_precision(self.scale.device):
                frames.append(
                    self.decode(paste(boxes, self.patches, self.patch, self.coarse))[:, 0, :x, :y, :z]
                )
        return torch.cat(frames).cpu().numpy()

    def _parts(self, frames: np.ndarray) -> Sequence[Tensor]:
        """Two frames or more where possible: on a CPU, torch convolves a lone one several times slower."""
        size = max(VOXELS[self.scale.device.type] // self.brain.numel(), 2)
        return torch.from_numpy(frames).to(self.scale).tensor_split(max(len(frames) // size, 1))
