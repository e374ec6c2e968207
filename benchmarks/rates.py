"""Rates of both presets on 116 regions × 232 frames: `python benchmarks/rates.py DEVICE`"""

import sys
import time

import numpy as np
import torch

from boldsmith import RegionGenerator, simulate

device = sys.argv[1]
cohort = simulate(200, regions=116, frames=232)
on_gpu = device != "cpu"
for preset, steps, scans in (("fast", 300, 1000), ("paper", 60 if on_gpu else 3, 48 if on_gpu else 1)):
    clock = []
    model = RegionGenerator(
        ["diagnosis"], preset=preset, steps=steps, settings={"calibration": 1}, device=device
    )
    model.fit(
        cohort,
        progress=lambda stage, *_, clock=clock: stage == "Training" and clock.append(time.perf_counter()),
    )
    memory = f", {torch.cuda.max_memory_allocated() / 1e9:.1f} GB on the GPU" if on_gpu else ""
    started = time.perf_counter()
    model.sample(scans)
    seconds = (time.perf_counter() - started) / scans
    print(
        f"{preset}: {np.median(np.diff(clock[:-1])):.3f} s a step{memory}; {seconds:.4f} s a scan", flush=True
    )
