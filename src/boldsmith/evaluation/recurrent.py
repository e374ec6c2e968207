"""The small GRU of the discriminative and predictive scores."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Recurrent(nn.Module):
    """batch × frames × features to one logit a frame."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(features, hidden, batch_first=True), nn.Linear(hidden, 1)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda:
            return self.head(self.gru(x)[0])[..., 0]
        states = _Unrolled.apply(x, *self.gru.parameters())
        return (torch.einsum("h,htb->bt", self.head.weight[0], states)) + self.head.bias


class _Unrolled(torch.autograd.Function):
    """`nn.GRU`'s states as hidden × frames × batch, with the backward pass through time written out.

    At this size torch spends most of a CPU step on the bookkeeping of hundreds of tiny operations.
    """

    @staticmethod
    def forward(context: Any, *tensors: Tensor) -> Tensor:
        x, w_in, w_state, b_in, b_state = (tensor.detach().numpy() for tensor in tensors)
        (batch, frames, _), hidden = x.shape, w_state.shape[1]
        x = x.transpose(1, 0, 2)
        gates = w_in @ x.transpose(0, 2, 1) + b_in[:, None]  # becomes reset, update and candidate
        states = np.zeros((frames + 1, hidden, batch), x.dtype)
        recurrent = np.empty_like(gates)
        for t in range(frames):
            np.matmul(w_state, states[t], out=recurrent[t])
            recurrent[t] += b_state[:, None]
            both, candidate = gates[t, : 2 * hidden], gates[t, 2 * hidden :]
            both[:] = 0.5 + 0.5 * np.tanh(0.5 * (both + recurrent[t, : 2 * hidden]))  # the sigmoid
            np.tanh(candidate + both[:hidden] * recurrent[t, 2 * hidden :], out=candidate)
            states[t + 1] = candidate + both[hidden:] * (states[t] - candidate)
        context.kept = x, w_state, gates, recurrent[:, 2 * hidden :], states[:-1]
        return torch.from_numpy(states[1:]).transpose(0, 1)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        x, w_state, gates, recalled, before = context.kept
        hidden, given = w_state.shape[1], outer.transpose(0, 1).contiguous().numpy()
        by_input, by_state, carried = np.empty_like(gates), np.empty_like(gates), np.zeros_like(given[0])
        for t in reversed(range(len(gates))):
            reset, update, candidate = gates[t].reshape(3, hidden, -1)
            total = given[t] + carried
            fresh = total * (1 - update)
            inner = fresh * (1 - candidate * candidate)
            by_state[t, 2 * hidden :] = through = inner * reset
            by_state[t, :hidden] = through * recalled[t] * (1 - reset)
            by_state[t, hidden : 2 * hidden] = fresh * update * (before[t] - candidate)
            by_input[t, : 2 * hidden], by_input[t, 2 * hidden :] = by_state[t, : 2 * hidden], inner
            carried = total * update + w_state.T @ by_state[t]
        weights = (by_input @ x).sum(0), (by_state @ before.transpose(0, 2, 1)).sum(0)
        return None, *map(torch.from_numpy, (*weights, by_input.sum(0).sum(1), by_state.sum(0).sum(1)))
