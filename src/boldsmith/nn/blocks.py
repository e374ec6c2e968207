"""The pieces that every transformer here is made of. Tokens are batch × length × width."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def time_embedding(t: Tensor, width: int) -> Tensor:
    """Sinusoids of a time in [0, 1], at rates from 1000 down to 0.1."""
    rates = 1000 * torch.exp(-math.log(10_000) * torch.arange(width // 2, device=t.device) / (width // 2))
    return torch.cat([(t[:, None] * rates).cos(), (t[:, None] * rates).sin()], -1)


def distance_bias(length: int, heads: int, device: torch.device) -> Tensor:
    """Attention logits that fall with distance: heads reach from 1 to 16 tokens, back and ahead by turns."""
    offset = torch.arange(length, device=device) - torch.arange(length, device=device)[:, None]
    reach = torch.logspace(0, 4, heads, base=2, device=device)[:, None, None]
    side = (-1) ** torch.arange(heads, device=device)[:, None, None]
    return (-(offset.abs() + side * offset / 2) / reach)[None]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # On a CPU, the bf16 kernel's backward pass is several times slower than fp32's for short sequences.
        if x.is_cpu and x.shape[1] < 256:
            with torch.autocast("cpu", enabled=False):
                mixed = F.scaled_dot_product_attention(q.float(), k.float(), v.float(), bias)
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, bias)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Pre-norm self-attention and MLP."""

    def __init__(self, width: int, heads: int, mlp_ratio: int) -> None:
        super().__init__()
        hidden = mlp_ratio * width
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)
        )

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        x = x + self.attention(self.norm(x), bias)
        return x + self.mlp(x)


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
