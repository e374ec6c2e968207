"""A person's traits: the few numbers that shape their scans, and how each is read off a scan.

A reading is not the trait itself, since it includes the scan's sampling noise. Calibration finds the traits
whose simulated readings are distributed like the real ones.
"""

from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy import fft

from boldsmith.regions.linalg import eigh, to_vector
from boldsmith.regions.population.spectrum import SHAPES, Band

RIDGE = 0.1  # keeps the logarithm finite for scans with fewer degrees of freedom than regions
KNOTS = 7


class Traits(NamedTuple):
    individuality: np.ndarray  # log size of the connectome's own departure from the group's
    eigenvalues: np.ndarray  # log gain on its eigenvalues, at knots spaced by log rank
    locality: np.ndarray  # how much strong links stand out, as they do where networks are compact
    spectrum: np.ndarray  # log gain on the cohort's spectrum, in the band's shapes
    trend: np.ndarray  # log gain on the slowest changes, which pipelines remove from each scan to some degree
    slope: np.ndarray  # how much slower strong components are than weak ones
    thermal: np.ndarray  # logit of how much of the fastest power is noise that regions do not share
    rhythms: np.ndarray  # log SD of spectral slope across regions
    delays: np.ndarray  # log SD of delay across regions
    drift: np.ndarray  # log size of slow changes in connectivity
    contrast: np.ndarray  # exponent that deepens the swings of overall amplitude
    tails: np.ndarray  # the same for each region's own amplitude
    start: np.ndarray  # log amplitude of the first seconds, when people lie stillest or scanners settle
    ends: np.ndarray  # log amplitude just outside the scan: low where a filter padded with zeros

    @classmethod
    def of(cls, vector: np.ndarray) -> "Traits":
        vector, ends = vector.clip(START - 15 * STEP, START + 15 * STEP), accumulate(SIZES)
        return cls(
            *(vector[end - size : end].astype(np.float32) for size, end in zip(SIZES, ends, strict=True))
        )


SIZES = (1, KNOTS, 1, SHAPES, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)
# Where calibration starts, and the size of a moderate change in each trait.
START = np.repeat([0, 0, 0.3, 0, 0, 0.06, -0.5, -2.8, -1.8, -1.2, 0, 0, 0, 0], SIZES)
START[1 : 1 + KNOTS] = np.linspace(0.3, -0.3, KNOTS)
STEP = np.repeat([0.2, 0.2, 0.1, 0.1, 0.2, 0.05, 0.8, 0.5, 0.5, 0.4, 0.15, 0.03, 0.2, 0.6], SIZES)


@cache
def rank_basis(regions: int) -> np.ndarray:
    """Ranks × KNOTS: piecewise-linear in log rank."""
    knots = np.log(regions) * np.r_[np.linspace(0, 0.75, KNOTS - 1), 1]
    ranks = np.log(np.arange(1, regions + 1))
    return np.stack([np.interp(ranks, knots, hat) for hat in np.eye(KNOTS)], 1).astype(np.float32)


class Reading(NamedTuple):
    correlation: np.ndarray  # as a vector
    logarithm: np.ndarray  # of the correlation matrix, as a vector
    traits: np.ndarray  # all but individuality, which needs the group
    lagged: np.ndarray  # 2 × regions × regions: covariance weighted by slope, and in quadrature


def read_scan(z: np.ndarray, band: Band) -> Reading:
    """From a standardised scan, and the band at its length."""
    frames, regions = z.shape
    quarters = np.array([part.T @ part for part in np.array_split(z, 4)]) / frames
    matrix = quarters.sum(0)
    values, vectors = eigh(matrix)
    logs = np.log(values.clip(0) + RIDGE)
    modes = fft.rfft(z, axis=0)
    power = (modes.real**2 + modes.imag**2).sum(1)
    top = modes[band.fast > 0] * np.sqrt(band.fast[band.fast > 0, None])
    fast = ((np.concatenate([top.real, top.imag]) @ vectors) ** 2).sum(0) + 1e-9
    filters = np.stack([band.shapes[:, 0], band.quadrature])[..., None]
    slow, leading = lagged = z.T @ fft.irfft(modes * filters, frames, axis=1) / frames
    edges = matrix[np.tri(regions, k=-1, dtype=bool)]
    edges = (edges - edges.mean()) / (edges.std() + 1e-6)
    energy, jumps = z * z, (np.diff(z, axis=0) ** 2).mean(1)
    changes = quarters - matrix / 4
    changes -= changes.mean((1, 2), keepdims=True)
    weights = rank_basis(regions) / np.arange(1, regions + 1)[:, None]
    traits = [
        *logs @ weights / weights.sum(0).clip(1e-6),
        (edges * edges * edges).mean(),
        *power @ band.shapes / power.sum(),
        np.log(((band.trends @ z) ** 2).mean() + 1e-6),
        (slow * matrix).sum() / (matrix * matrix).sum() - np.diag(slow).mean(),
        -np.log(fast @ values / fast.sum() / (values @ values / regions) + 1e-6),
        *np.log(np.array([np.diag(slow).std(), leading.std(), changes.std()]) + 1e-6),
        -1 / (energy.mean(1).std() + 1e-3),  # reciprocals, which tame the few scans with huge bursts
        -1 / (energy * energy).mean() * 10,
        np.log(energy[:8].mean()),
        np.log(jumps[[0, -1]].mean() / jumps.mean() + 1e-6),
    ]
    return Reading(to_vector(matrix), to_vector((vectors * logs) @ vectors.T), np.array(traits), lagged)
