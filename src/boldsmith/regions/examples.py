"""Random windows of series, as the flow trains on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Examples:
    series: list[np.ndarray]  # frames × channels, with no NaN
    observed: list[np.ndarray]  # False where a value was filled in
    conditions: np.ndarray  # one row per series, in which zero means "not given"
    owners: np.ndarray  # entries of a condition row with one owner are dropped together
    weights: np.ndarray
    components: bool = False  # the channels are components, whose sign and near order mean nothing

    @classmethod
    def of_components(cls, series: list[np.ndarray], conditions: np.ndarray, weights: np.ndarray) -> Self:
        observed = [np.ones(part.shape, bool) for part in series]
        return cls(series, observed, conditions, np.zeros(conditions.shape[1], int), weights, components=True)

    def take(self, rows: np.ndarray) -> Self:
        series, observed = (
            [items[row] for row in np.flatnonzero(rows)] for items in (self.series, self.observed)
        )
        return type(self)(
            series, observed, self.conditions[rows], self.owners, self.weights[rows], self.components
        )

    def draw(
        self, rng: np.random.Generator, count: int, frames: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Windows, their `observed` flags and their conditions. Short series are mirrored to fit."""
        rows = rng.choice(len(self.series), count, p=self.weights / self.weights.sum())
        windows, flags = [], []
        for row in rows:
            length = len(self.series[row])
            times = rng.integers(max(length - frames, 0) + 1) + np.arange(frames)
            mirrored = np.minimum(times % (2 * length), ~times % (2 * length))
            windows.append(self.series[row][mirrored])
            flags.append(self.observed[row][mirrored] & (times < length)[:, None])
        stacked = np.stack(windows)
        if self.components:
            stacked = _vary(stacked, rng)
        return stacked, np.stack(flags), self.conditions[rows]


def _vary(windows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Flip signs and swap components of similar rank, so that the flow cannot learn a scan by heart."""
    count, _, channels = windows.shape
    order = np.argsort(np.log1p(np.arange(channels)) + rng.uniform(0, 0.6, (count, channels)))
    signs = rng.choice(np.array([-1, 1], np.float32), (count, 1, channels))
    signs[..., 0] = 1  # the first is often the global signal, whose direction does matter
    return np.take_along_axis(windows, order[:, None], -1) * signs
