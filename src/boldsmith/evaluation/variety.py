"""How much people differ from one another in their connectomes."""

import numpy as np
from scipy.spatial import distance

from boldsmith.cohort.signals import centred, mean_present

COMPONENTS, NEIGHBOURS = 10, 5


def _individuality(edges: np.ndarray) -> np.ndarray:
    return mean_present((edges - mean_present(edges)) ** 2, axis=1)


def spread(edges: np.ndarray, reference: np.ndarray) -> float:
    """The between-person SD of people × edges, over that of as many reference people."""
    return float(np.sqrt(_individuality(edges).mean() / _individuality(reference).mean()))


def spread_error(*real: np.ndarray) -> float:
    """The standard error of log spread between two groups of real people of this size (delta method)."""
    squares = np.concatenate([_individuality(edges) for edges in real])
    return float(squares.std(ddof=1) / squares.mean() / np.sqrt(2 * len(real[0])))


def principal_scores(*groups: np.ndarray) -> list[np.ndarray]:
    """Equally large groups on the leading components of all of them together, which favours none."""
    rows = centred(np.concatenate(groups))
    values, vectors = np.linalg.eigh(rows @ rows.T)
    return np.split(vectors[:, -COMPONENTS:] * np.sqrt(values[-COMPONENTS:].clip(0)), len(groups))


def precision_and_coverage(points: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """The share of points in some reference person's neighbourhood, and of neighbourhoods with a point.

    These are the precision of Kynkäänniemi et al. (2019) and the coverage of Naeem et al. (2020).
    """
    radii = np.sort(distance.cdist(reference, reference))[:, NEIGHBOURS]
    inside = distance.cdist(points, reference) < radii
    return float(inside.any(1).mean()), float(inside.any(0).mean())


def chance_coverage(real: np.ndarray, reference: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """The mean and SD of coverage over random halvings of the real people; the SD is at least one person."""
    pool = np.concatenate([real, reference])
    draws = [precision_and_coverage(*np.split(rng.permutation(pool), 2))[1] for _ in range(100)]
    return float(np.mean(draws)), max(float(np.std(draws)), 1 / len(real))
