"""Cohorts and generators that are small enough to be fitted many times over."""

from dataclasses import replace

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from boldsmith import RegionGenerator, VolumeGenerator, simulate, simulate_volumes
from boldsmith.cohort import Volume

NETWORK = {"width": 16, "depth": 1, "heads": 2}


def regions():
    """With gaps, so that examples differ in weight."""
    cohort = simulate(6, regions=6, frames=32)
    for row, scan in enumerate(cohort.scans):
        scan[: 2 * row, :3] = np.nan
    return cohort


def volumes():
    lazy = simulate_volumes(3, voxel_size=24, frames=20)
    scans = [Volume.from_array(lazy.grid, scan.read()) for scan in lazy.scans]
    return replace(lazy, scans=[replace(scan, gaps=frozenset([3, 4, 5, 11])) for scan in scans])


def region_generator(device="cpu", **training):
    settings = {"network": NETWORK, "image": {"levels": 2}, "sampling": {"solver": {"calls": 2}}}
    settings["training"] = {"steps": 3, "batch": 5, "warmup": 0, "mixed_precision": False} | training
    return RegionGenerator(["diagnosis"], preset="paper", settings=settings, device=device)


def volume_generator(device="cpu", **training):
    training = {"steps": 3, "batch": 3, "mixed_precision": False} | training
    stages = {"widths": (8, 16, 16), "finest_blocks": 1}  # `fast` would widen them on a GPU
    autoencoder = {"training": training, "network": stages}
    settings = {"network": NETWORK, "training": training, "autoencoder": autoencoder, "parcels": 4}
    return VolumeGenerator(settings=settings, device=device)


def gradients(generator, cohort):
    """Fit, and return what the optimiser is given at each step of each stage."""
    steps = []

    def note(optimizer, *_):
        steps.append(torch.cat([each.grad.flatten() for each in optimizer.param_groups[0]["params"]]).cpu())

    with register_optimizer_step_pre_hook(note):
        generator.fit(cohort)
    return steps


def worst_gap(found, expected):
    """The largest difference between two runs' gradients, relative to their size."""
    return max(float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True))
