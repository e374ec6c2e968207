"""Figures of how people and values are distributed."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from boldsmith.evaluation.assessment import Assessment
from boldsmith.evaluation.profile import VALUE_BINS
from boldsmith.report.style import COLOURS, NAMES, PAIR, curve, panels


def distributions(found: Assessment) -> Figure:
    figure, (space, values) = panels(1, 2, 3.8)
    points = np.concatenate([found.points[name] for name in PAIR])
    tsne = TSNE(perplexity=min(30, len(points) / 4), max_iter=500, random_state=found.metrics["seed"] % 2**32)
    for name, places in zip(PAIR, np.split(tsne.fit_transform(points), 2), strict=True):
        space.scatter(*places.T, s=14, color=COLOURS[name], alpha=0.65, linewidths=0, label=NAMES[name])
    space.set(title="t-SNE of each person's connectome", xticks=[], yticks=[])
    for name, group in found.groups.items():
        curve(values, name, (VALUE_BINS[1:] + VALUE_BINS[:-1]) / 2, group.density / np.diff(VALUE_BINS))
    divergence = found.metrics["measures"]["signal"]["jensen_shannon"]
    values.set(
        title="Jensen-Shannon divergence {synthetic:.2g} bits (real: {real:.2g})".format(**divergence),
        xlabel="Signal (SD)",
        ylabel="Density",
        xlim=(-5, 5),
    )
    values.legend()
    return figure


def copying(found: Assessment) -> Figure:
    figure, axis = panels(1, 1, 2.8)
    copies = found.copies
    bins = np.histogram_bin_edges(np.r_[copies.synthetic, copies.strangers], 60)
    for name, label, leads in (
        ("real", "Real strangers", copies.strangers),
        ("synthetic", "Synthetic", copies.synthetic),
    ):
        axis.stairs(
            np.histogram(leads, bins)[0] / len(leads),
            bins,
            fill=True,
            color=COLOURS[name],
            alpha=0.55,
            label=label,
        )
    axis.axvline(copies.threshold, color="#222222", linestyle=":", label="Flagged beyond this")
    axis.set(xlabel="Lead of the closest training person over the next four (SD)", ylabel="Share of scans")
    axis.legend()
    return figure
