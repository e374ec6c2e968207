"""Connectomes of standardised scans, and graph measures. Missing regions give NaN rows and columns."""

from collections.abc import Callable
from functools import cache, wraps

import numpy as np
from scipy.sparse import csgraph

from boldsmith.cohort.signals import observed

KEPT = 0.4  # the share of connections that DSFM keeps
MOST_EDGES = 20_000
Estimator = Callable[[np.ndarray], np.ndarray]


def _skipping_gaps(estimator: Estimator) -> Estimator:
    @wraps(estimator)
    def estimate(scan: np.ndarray) -> np.ndarray:
        values, regions = observed(scan)
        if regions.all():
            return estimator(values)
        matrix = np.full((len(regions),) * 2, np.nan, np.float32)
        matrix[np.ix_(regions, regions)] = estimator(values)
        return matrix

    return estimate


@_skipping_gaps
def correlation(scan: np.ndarray) -> np.ndarray:
    return scan.T @ scan / len(scan)


@_skipping_gaps
def ledoit_wolf(scan: np.ndarray) -> np.ndarray:
    """The correlation matrix, shrunk towards the identity as in Ledoit and Wolf (2004)."""
    frames, regions = scan.shape
    sample = scan.T @ scan / frames
    target = np.eye(regions, dtype=scan.dtype) * sample.trace() / regions
    noise = (((scan**2).sum(1) ** 2).mean() - (sample**2).sum()) / frames
    return sample + noise / max(((sample - target) ** 2).sum(), noise, 1e-12) * (target - sample)


@_skipping_gaps
def log_correlation(scan: np.ndarray) -> np.ndarray:
    """The matrix logarithm, which damps the few strong modes that everybody shares."""
    values, vectors = np.linalg.eigh(scan.T @ scan / len(scan))
    return vectors * np.log(values.clip(0) + 0.3) @ vectors.T


@cache
def _pairs(regions: int, most: int | None) -> np.ndarray:
    pairs = np.flatnonzero(np.triu(np.ones((regions, regions), bool), 1))
    return np.sort(np.random.default_rng(0).permutation(pairs)[:most])


def edges(matrix: np.ndarray, most: int | None = None) -> np.ndarray:
    """The upper triangle, or a fixed random `most` of its entries."""
    return matrix.ravel()[_pairs(len(matrix), most)]


def edge_table(scans: list[np.ndarray], estimator: Estimator) -> np.ndarray:
    """scans × edges, on few enough edges that a fine atlas still fits in memory."""
    return np.array([edges(estimator(scan), MOST_EDGES) for scan in scans])


def strongest(matrix: np.ndarray) -> np.ndarray:
    """Zero the diagonal and all but the largest 40% of the connections, by magnitude."""
    sizes = np.abs(edges(matrix))
    weak = np.abs(matrix) < np.quantile(sizes[~np.isnan(sizes)], 1 - KEPT)
    return np.where(weak | np.eye(len(matrix), dtype=bool), 0, matrix)


def node_strength(matrix: np.ndarray) -> np.ndarray:
    return np.nansum(np.abs(matrix), axis=1)


def edge_betweenness(matrix: np.ndarray) -> np.ndarray:
    """The share of shortest paths that use each edge, where an edge is 1 / |weight| long."""
    weights = np.abs(np.nan_to_num(matrix), dtype=float)
    lengths = np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)
    _, previous = csgraph.dijkstra(lengths, directed=False, return_predecessors=True)
    counts = np.zeros_like(weights)
    start, node = np.nonzero(previous >= 0)
    while len(node):  # walk every path back to its start at once
        before = previous[start, node]
        np.add.at(counts, (before, node), 1)
        start, node = start[before != start], before[before != start]
    return (counts + counts.T) / (len(matrix) * (len(matrix) - 1))
