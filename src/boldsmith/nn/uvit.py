"""U-ViT (Bao et al. 2023): a transformer whose late blocks also see its early blocks' outputs."""

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from boldsmith.nn.blocks import Block, distance_bias, time_embedding, zero_linear
from boldsmith.settings import Settings


class Size(Settings):
    width: int = Field(gt=0, multiple_of=2)
    depth: int = Field(ge=0)  # blocks on each side of the middle one
    heads: int = Field(gt=0)
    mlp_ratio: int = Field(gt=0)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> "Size":
        if self.width % self.heads:
            raise ValueError("heads must divide width")
        return self


class Trunk(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            Block(size.width, size.heads, size.mlp_ratio) for _ in range(2 * size.depth + 1)
        )
        self.merges = nn.ModuleList(nn.Linear(2 * size.width, size.width) for _ in range(size.depth))
        self.norm = nn.LayerNorm(size.width)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        depth, skips = len(self.merges), list[Tensor]()
        for index, block in enumerate(self.blocks):
            if index > depth:
                x = self.merges[index - depth - 1](torch.cat([x, skips.pop()], -1))
            x = block(x, bias)
            if index < depth:
                skips.append(x)
        return self.norm(x)


class UViT(nn.Module):
    """The published network: a condition token, a time token, and learned positions for one length."""

    def __init__(self, size: Size, features: int, conditions: int, length: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features, size.width)
        self.condition = nn.Linear(conditions, size.width)
        self.positions = nn.Parameter(0.02 * torch.randn(2 + length, size.width))
        self.trunk = Trunk(size)
        self.head = zero_linear(size.width, features)

    def forward(self, z: Tensor, t: Tensor, condition: Tensor) -> Tensor:
        extras = torch.stack([self.condition(condition), time_embedding(t, self.embed.out_features)], 1)
        return self.head(self.trunk(torch.cat([extras, self.embed(z)], 1) + self.positions)[:, 2:])


class LocalUViT(nn.Module):
    """A U-ViT for any length: it knows distances but no positions, and attends only nearby.

    Bursts are changes of variance, which a network learns slowly by addition alone. So this one also reads
    each coefficient's energy, and writes a gain on each coefficient. Untrained, its output is zero.
    """

    def __init__(self, size: Size, features: int, conditions: int) -> None:
        super().__init__()
        self.size = size
        self.embed = nn.Linear(2 * features, size.width)
        self.condition = nn.Sequential(
            nn.Linear(size.width + conditions, size.width), nn.SiLU(), nn.Linear(size.width, size.width)
        )
        self.trunk = Trunk(size)
        self.head = zero_linear(size.width, 2 * features)

    def forward(self, z: Tensor, t: Tensor, condition: Tensor) -> Tensor:
        context = self.condition(torch.cat([time_embedding(t / 100, self.size.width), condition], -1))
        x = self.embed(torch.cat([z, 2 * z.abs() - 1.6], -1)) + context[:, None]
        gain, shift = self.head(self.trunk(x, distance_bias(z.shape[1], self.size.heads, z.device))).chunk(
            2, -1
        )
        return gain * z + shift
