"""Distances between a group and the reference people, which inform but do not decide a verdict."""

import numpy as np
import pandas as pd
from scipy.spatial import distance

from boldsmith.cohort.signals import mean_present, pearson
from boldsmith.evaluation.connectivity import edge_betweenness, edges, node_strength, strongest
from boldsmith.evaluation.frechet import BANDS, frechet_distance
from boldsmith.evaluation.inputs import FEWEST_PEOPLE, is_class
from boldsmith.evaluation.physiology import curve_distance
from boldsmith.evaluation.profile import Profile


def connectivity(group: Profile, reference: Profile) -> dict[str, float]:
    """Correlations between the two groups' mean networks."""
    own, wanted = group.connectivity, reference.connectivity
    return {
        "edges": pearson(edges(own), edges(wanted)),
        "node_strength": pearson(node_strength(own), node_strength(wanted)),
        "edge_betweenness": pearson(*(edges(edge_betweenness(strongest(m))) for m in (own, wanted))),
        **{
            f"band_{name}": pearson(edges(a), edges(b))
            for name, a, b in zip(BANDS, group.bands, reference.bands, strict=True)
        },
    }


def by_region(group: Profile, reference: Profile) -> dict[str, np.ndarray]:
    return {
        "spectrum": curve_distance(group.spectrum, reference.spectrum),
        "response": curve_distance(group.response, reference.response),
    }


def signal(group: Profile, reference: Profile) -> dict[str, float]:
    return {
        **{name: float(mean_present(each)) for name, each in by_region(group, reference).items()},
        "jensen_shannon": distance.jensenshannon(group.density, reference.density, base=2) ** 2,
        "scale": np.median(group.scale / reference.scale),
    }


def class_rows(groups: list[Profile], target: str | None) -> dict[str, list[np.ndarray]]:
    """For each class that every group has enough people in, equally many rows of each group."""
    if target is None or not is_class(groups[0].table[target]):
        return {}
    found = {}
    for level in groups[0].table[target].value_counts().index:
        rows = [np.flatnonzero(group.table[target] == level) for group in groups]
        if (people := min(map(len, rows))) >= FEWEST_PEOPLE:
            found[f"{target}={level}"] = [each[:people] for each in rows]
    return found


def image_distances(
    group: Profile, reference: Profile, rows: np.ndarray, reference_rows: np.ndarray
) -> dict[str, float]:
    return {
        kind: frechet_distance(features[rows], reference.images[kind][reference_rows])
        for kind, features in group.images.items()
    }


def _contrast(labels: pd.Series, reference: pd.Series) -> np.ndarray:
    """What the group difference is taken along: a number, or being in the reference's commonest class."""
    values = labels == reference.mode()[0] if is_class(reference) and reference.notna().any() else labels
    return values.astype(float).where(labels.notna()).to_numpy()


def group_difference(group: Profile, reference: Profile, target: str) -> np.ndarray:
    """Each edge's slope on the target. For two classes, that is the difference of their means."""
    x = _contrast(group.table[target], reference.table[target])[:, None] + 0 * group.edges
    x -= mean_present(x)
    variance = mean_present(x * x)
    return mean_present(x * group.edges) / np.where(variance > 0, variance, np.nan)
