"""BrainWorld's frame-wise 3D VAE (section 3.2). Tensors are frames × channels × x × y × z."""

import math
from itertools import pairwise, product

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from boldsmith.nn.repeated import Repeated
from boldsmith.settings import Settings

BANDS = 8


class Stages(Settings):
    widths: tuple[PositiveInt, ...] = Field(min_length=1)  # each stage halves the grid
    channels: PositiveInt  # of the latent
    kernel: PositiveInt
    blocks: int = Field(ge=0)  # residual blocks in a stage
    finest_blocks: int = Field(ge=0)  # those at full resolution, which cost the most


def haar(volumes: Tensor) -> Tensor:
    """One orthonormal 3D Haar level: one channel becomes eight bands at half the size."""
    step = volumes.new_tensor([[1, 1], [1, -1]])
    filters = torch.einsum("ai,bj,ck->abcijk", step, step, step).reshape(BANDS, 1, 2, 2, 2) / BANDS**0.5
    padding = [side for size in volumes.shape[:1:-1] for side in (0, size % 2)]
    return F.conv3d(F.pad(volumes, padding), filters, stride=2)


class SameConv(nn.Conv3d):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__(inputs, outputs, kernel, padding="same")

    def forward(self, x: Tensor) -> Tensor:
        # On a CPU, bf16 gives a wrong and changing gradient where the grid is thinner than the kernel.
        if x.is_cpu and x.shape[2] < self.kernel_size[0] and self.training:
            with torch.autocast("cpu", enabled=False):
                return super().forward(x.float())
        return super().forward(x)


def _activated(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    norm = nn.GroupNorm(math.gcd(inputs, 8), inputs)
    return nn.Sequential(norm, nn.SiLU(inplace=True), SameConv(inputs, outputs, kernel))


class Residual(Repeated):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(_activated(width, width, kernel), _activated(width, width, kernel))

    def compute(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class NarrowConv(nn.Conv3d):
    """A convolution with few outputs, on a grid of even sides.

    Kernels work on 16 or more channels at once. So each 2³ box of outputs is computed as channels.
    """

    def forward(self, x: Tensor) -> Tensor:
        assert self.bias is not None
        corners = product([(0, 1), (1, 0)], repeat=3)
        weight = torch.cat([F.pad(self.weight, (*k, *j, *i)) for i, j, k in corners])
        boxes = F.conv3d(x, weight, self.bias.repeat(8), 2, self.kernel_size[0] // 2)
        boxes = boxes.unflatten(1, (2, 2, 2, -1)).permute(0, 5, 1, 6, 2, 7, 3, 4)
        return boxes.reshape(len(x), *x.shape[2:], -1).movedim(-1, 1)


class WaveletFusion(nn.Module):
    """Add the features' Haar bands back to them, through a gate that starts shut."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.squeeze, self.gate = nn.Conv3d(width, 1, 1), nn.Conv3d(width, width, 1)
        self.mix = nn.Sequential(nn.Conv3d(BANDS, BANDS, 1), nn.SiLU(), nn.Conv3d(BANDS, width, 1))
        self.weight = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        bands = F.interpolate(haar(self.squeeze(x)), x.shape[2:], mode="trilinear")
        return x + self.weight.tanh() * self.gate(x).sigmoid() * self.mix(bands)


class VAE(nn.Module):
    def __init__(self, stages: Stages) -> None:
        super().__init__()
        widths, kernel = stages.widths, stages.kernel

        def blocks(width: int, count: int) -> list[nn.Module]:
            return [Residual(width, kernel) for _ in range(count)]

        down: list[nn.Module] = []
        for index, (inputs, outputs) in enumerate(pairwise((1, *widths))):
            down += [nn.Conv3d(inputs, outputs, 4, 2, 1), *blocks(outputs, stages.blocks if index else 0)]
        self.encoder = nn.Sequential(*down, WaveletFusion(widths[-1]))
        self.moments = nn.Conv3d(widths[-1], 2 * stages.channels, 1)
        up: list[nn.Module] = [SameConv(stages.channels, widths[-1], kernel)]
        finest = max(widths[0] // 2, 1)
        for index, (inputs, outputs) in enumerate(pairwise((*widths[::-1], finest)), 1):
            count = stages.finest_blocks if index == len(widths) else stages.blocks
            up += [nn.ConvTranspose3d(inputs, outputs, 2, 2), *blocks(outputs, count)]
            up += [WaveletFusion(outputs)] if index == 1 else []
        self.decoder = nn.Sequential(*up, nn.SiLU(inplace=True))
        self.output = NarrowConv(finest, 1, kernel)

    @torch.no_grad()
    def silence(self) -> None:
        """Start with no output and little noise, for use beside another path."""
        for parameter in (*self.moments.parameters(), *self.output.parameters()):
            parameter.zero_()
        list(self.moments.parameters())[1].chunk(2)[1].fill_(-5)

    def encode(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's mean and log variance."""
        mean, log_variance = self.moments(self.encoder(frames)).float().chunk(2, 1)
        return mean, log_variance.clamp(-6, 4)

    def decode(self, latents: Tensor) -> Tensor:
        latents = latents.contiguous(memory_format=torch.channels_last_3d)  # or each layer reorders them
        return self.output(self.decoder(latents)).float()
