"""Figures of scans in time and frequency."""

import numpy as np
import pywt
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from boldsmith.cohort.signals import mean_present
from boldsmith.evaluation.assessment import Assessment
from boldsmith.evaluation.fidelity import by_region
from boldsmith.evaluation.physiology import RESPONSE_TIMES
from boldsmith.report.style import COLOURS, NAMES, PAIR, curve, heatmap, panels, plain


def _shown(found: Assessment, count: int) -> np.ndarray:
    """Evenly spaced regions among those that the example scans have."""
    present = np.flatnonzero(~np.isnan(found.groups["reference"].example).all(0))
    return np.unique(present[(np.arange(count) * 2 + 1) * len(present) // (2 * count)])


def carpets(found: Assessment) -> Figure:
    figure, axes = panels(2, 2, 5, sharex=True, sharey="row", height_ratios=[3, 2])
    regions = _shown(found, 4)
    for (top, bottom), name in zip(axes.T, PAIR, strict=True):
        scan, tr = found.groups[name].example, found.groups[name].example_tr
        image = heatmap(top, scan.T, 3, aspect="auto", extent=(0, len(scan) * tr, scan.shape[1] + 0.5, 0.5))
        top.set_title(NAMES[name])
        offsets = -5 * np.arange(len(regions))
        bottom.plot(np.arange(len(scan)) * tr, scan[:, regions] + offsets, color=COLOURS[name], linewidth=0.8)
        bottom.set_yticks(offsets, [plain(found.regions[region], 18) for region in regions])
        bottom.set_xlabel("Time (s)")
    axes[0, 0].set_ylabel("Region")
    figure.colorbar(image, ax=axes[0], label="Signal (SD)", pad=0.02)
    return figure


def scalograms(found: Assessment) -> Figure:
    figure, axes = panels(1, 2, 2.8, sharey=True)
    region, tr = _shown(found, 1)[0], found.groups["reference"].example_tr
    traces = np.array([found.groups[name].example[:, region] for name in PAIR])
    scales = np.geomspace(2.2, max(traces.shape[1] / 4, 4), 48)  # in frames a cycle
    sizes = np.abs(pywt.cwt(np.nan_to_num(traces), scales, "cmor1.5-1.0", method="fft")[0])
    sizes[:, np.isnan(traces)] = np.nan
    for axis, name, size in zip(axes, PAIR, sizes.swapaxes(0, 1), strict=True):
        times, top = np.arange(size.shape[1]) * tr, np.nanmax(sizes)
        image = axis.pcolormesh(
            times, 1 / (scales * tr), size, cmap="magma", vmin=0, vmax=top, rasterized=True
        )
        axis.set(title=f"{NAMES[name]}: {plain(found.regions[region])}", xlabel="Time (s)", yscale="log")
    axes[0].set_ylabel("Frequency (Hz)")
    axes[0].yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
    figure.colorbar(image, ax=axes, label="Magnitude", pad=0.02)
    return figure


def physiology(found: Assessment) -> Figure:
    figure, axes = panels(2, 3, 5.4)
    reference = found.groups["reference"]
    distances = {name: by_region(found.groups[name], reference) for name in ("synthetic", "real")}
    rows = {
        "spectrum": (reference.frequencies, "Frequency (Hz)", "Power (variance / Hz)"),
        "response": (RESPONSE_TIMES, "Time after event (s)", "Response (SD)"),
    }
    for (overall, single, each), (kind, (x, across, up)) in zip(axes, rows.items(), strict=True):
        worst = np.nan_to_num(distances["synthetic"][kind]).argmax()
        for name, group in found.groups.items():
            curve(overall, name, x, mean_present(getattr(group, kind), axis=1))
            curve(single, name, x, getattr(group, kind)[:, worst])
        for name, distance in distances.items():
            each.plot(
                np.arange(len(found.regions)) + 1, distance[kind], ".", color=COLOURS[name], markersize=4
            )
        overall.set(title=f"Mean {kind}", xlabel=across, ylabel=up)
        single.set(title=f"Worst region: {plain(found.regions[worst], 22)}", xlabel=across)
        each.set(title="Distance from the reference", xlabel="Region", ylabel="Relative L2", ylim=(0, None))
    axes[0, 0].legend()
    return figure
