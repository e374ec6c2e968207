"""Figures of connectivity matrices."""

import numpy as np
from matplotlib.figure import Figure

from boldsmith.evaluation.assessment import Assessment
from boldsmith.evaluation.fidelity import group_difference
from boldsmith.evaluation.frechet import BANDS
from boldsmith.report.style import COLOURS, NAMES, PAIR, heatmap, panels, plain, usual_limit

MOST_POINTS = 3000


def matrices(found: Assessment) -> Figure:
    figure, axes = panels(1, 4, 3.6, subplot_kw={"xticks": [], "yticks": []})
    reference, synthetic, real = (group.connectivity for group in found.groups.values())
    halves = [
        ("Mean correlation", {"Reference": reference, "Synthetic": synthetic}),
        (
            "Difference",
            {"Synthetic − reference": synthetic - reference, "Other real − reference": real - reference},
        ),
    ]
    for pair, (label, shown) in zip(axes.reshape(2, 2), halves, strict=True):
        limit = usual_limit(np.array(list(shown.values())))
        for axis, (title, matrix) in zip(pair, shown.items(), strict=True):
            image = heatmap(axis, matrix, limit)
            axis.set_title(title)
        figure.colorbar(image, ax=pair, label=label, location="bottom", shrink=0.6, aspect=30)
    return figure


def bands(found: Assessment) -> Figure:
    figure, axes = panels(2, len(BANDS), 3.4, subplot_kw={"xticks": [], "yticks": []})
    for row, name in zip(axes, PAIR, strict=True):
        for axis, matrix in zip(row, found.groups[name].bands, strict=True):
            image = heatmap(axis, matrix, 0.8)
        row[0].set_ylabel(NAMES[name])
    for axis, band in zip(axes[0], BANDS, strict=True):
        axis.set_title(band)
    figure.colorbar(image, ax=axes, label="Mean correlation", pad=0.02, shrink=0.8)
    return figure


def group_differences(found: Assessment) -> Figure:
    figure, axes = panels(1, 2, 3.4, sharex=True, sharey=True)
    target = found.metrics["target"]
    slopes = {
        name: group_difference(g, found.groups["reference"], target) for name, g in found.groups.items()
    }
    some = slice(None, None, len(slopes["reference"]) // MOST_POINTS + 1)
    for axis, name in zip(axes, ("synthetic", "real"), strict=True):
        axis.scatter(
            slopes["reference"][some], slopes[name][some], 5, COLOURS[name], alpha=0.4, lw=0, rasterized=True
        )
        axis.axline((0, 0), slope=1, color="#999999", linewidth=0.8)
        axis.set(title=NAMES[name], xlabel=f"Effect of {plain(target)} on an edge, in the reference")
    axes[0].set_ylabel("Effect in this group")
    return figure
