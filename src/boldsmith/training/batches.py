"""Each step's batch. It depends on the seed and the step alone, on every rank and in a resumed run."""

from collections.abc import Callable, Generator, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor

from boldsmith.parallel import ahead

Batch = Sequence[Tensor]
Draw = Callable[[np.random.Generator, int], Batch]  # it may also use torch's generator for the CPU


def batches(draw: Draw, size: int, seed: int, first: int, device: torch.device) -> Generator[Batch]:
    """From step `first` on. For a GPU, a thread draws and pins the next batch while this one is in use."""

    def drawn(step: int) -> tuple[int, Batch]:
        rng = np.random.default_rng([seed, step, 0])
        torch.default_generator.manual_seed(own_seed := int(rng.integers(2**63)))
        return own_seed, draw(rng, size)

    def pinned(step: int) -> tuple[int, Batch]:
        own_seed, batch = drawn(step)
        with torch.cuda.device(device):  # a new thread starts on the first GPU
            return own_seed, [tensor.contiguous().pin_memory() for tensor in batch]

    if device.type == "cuda":
        for own_seed, batch in ahead(pinned, count(first)):
            torch.cuda.manual_seed_all(own_seed)
            yield batch
    else:
        yield from (drawn(step)[1] for step in count(first))
