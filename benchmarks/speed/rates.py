"""Training and sampling rates of all four presets, beside the same weights in fp32.

The networks are untrained. Layers that start at zero get random weights, so that outputs can be compared.
"""

import copy
import time
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed.clock import best
from boldsmith import RegionGenerator, VolumeGenerator, simulate, simulate_volumes
from boldsmith.training.hardware import has_fast_bf16, mixed_precision, pick_device
from boldsmith.training.loop import History, seeded, train
from boldsmith.volumes.autoencoder import Autoencoder
from boldsmith.volumes.denoiser import Past

PRECISIONS = {
    "default": nullcontext,
    "fp32": partial(mock.patch, "boldsmith.training.hardware.has_fast_bf16", return_value=False),
}
# A CPU would take hours over the published batches and solver calls.
CUTS = {
    "regions": {"training": {"batch": 2}, "sampling": {"solver": {"calls": 8}}},
    "volumes": {"training": {"batch": 1}, "autoencoder": {"training": {"batch": 1}}, "solver": {"calls": 2}},
}
FEWER_CALLS = {"fast": {}, "paper": {"solver": {"calls": 20}}}  # of volumes, on a GPU


def rates(options):
    device = pick_device(options.device)
    kinds = [torch.float32, torch.bfloat16]
    if not has_fast_bf16(device):  # the default is then fp32
        del kinds[1], PRECISIONS["fp32"]
    yield {"matrix_product_gflops": {str(kind): _product_rate(kind, device) for kind in kinds}}
    for preset in options.presets:
        cut = preset == "paper" and device.type == "cpu"
        for kind in options.kinds:
            for row in {"regions": _regions, "volumes": _volumes}[kind](preset, cut, options.device):
                yield {"kind": kind, "preset": preset, **row}


def _product_rate(dtype, device, side=4096):
    matrix = torch.randn(side, side, dtype=dtype, device=device)
    return 2 * side**3 / best(lambda: (matrix @ matrix)[0, 0].item())[1] / 1e9


def _regions(preset, cut, device):
    settings = (CUTS["regions"] if cut else {}) | {"calibration": 1}
    model = RegionGenerator(["diagnosis"], preset=preset, settings=settings, device=device)
    yield from _training(model, simulate(100, regions=116, frames=232), "regions.spectral_flow", cut)
    scans = 1 if cut else {"fast": 200, "paper": 2}[preset]
    task = f"sample {scans} scans in {model.settings.sampling.solver.calls} calls"
    yield _sampling(task, lambda: np.array(model.sample(scans).scans))


def _volumes(preset, cut, device):
    model = VolumeGenerator(
        preset=preset, settings=CUTS["volumes"] if cut else FEWER_CALLS[preset], device=device
    )
    cohort = simulate_volumes(2, voxel_size=4, frames=16 if cut else 48, tr=0.72)
    yield from _training(model, cohort, "volumes.fitting", cut)
    networks, prior, settings = model.model.networks, model.model.typical.at(0)[0], model.settings
    latents = np.random.default_rng(0).standard_normal((settings.window, len(prior.remainder)), np.float32)
    yield _sampling(
        f"denoise {settings.window} frames in {settings.solver.calls} calls",
        lambda: networks.denoiser.next_window(Past(prior, latents, {}), np.random.default_rng(0)),
    )
    yield _sampling("decode 4 frames", lambda: networks.autoencoder.expand(latents[:4]))
    if not cut:
        yield _sampling("sample 40 frames", lambda: model.sample(1, frames=40).scans[0].read())


def _sampling(task, call):
    seconds, made = {}, {}
    for name, precision in PRECISIONS.items():
        with precision():
            made[name], seconds[name] = best(call, 2)
    return {"task": task, "seconds": seconds} | _difference(*made.values())


def _training(model, cohort, module, cut):
    """Fit the model with each network's training replaced by its measurement, on the fit's own batches."""
    rows = []

    def measure(network, draw, loss, settings, *, device, weigh, **_):
        _wake(network)
        batch = [tensor.to(device) for tensor in draw(np.random.default_rng(0), 1)]
        trial = settings.updated({"steps": 3 if cut else 10})
        steps = partial(_steps, network, draw, loss, weigh, device)
        costs, gradients = {}, {}
        for name, precision in PRECISIONS.items():
            with precision():
                costs[name] = steps(trial.updated({"compile": False}))
                gradients[name] = _gradient(network.to(device), loss, batch, device)
        if device.type == "cuda":
            costs["compiled"] = steps(trial.updated({"compile": True}))
        row = {"task": f"train {type(network).__name__} on {settings.batch}", **costs}
        row["gflops"] = _operations(network, loss, batch) * settings.batch / costs["default"]["seconds"] / 1e9
        rows.append(row | _difference(*gradients.values()))
        return History()

    with mock.patch(f"boldsmith.{module}.train", measure):
        model.fit(cohort)
    return rows


def _wake(network):
    with seeded(0), torch.no_grad():
        for parameter in network.parameters():
            if not parameter.any():
                parameter.normal_(std=parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.1)


def _steps(network, draw, loss, weigh, device, settings):
    """The median after the first step, with drawing the batch, the optimiser and the weights' average."""
    clock, on_gpu = [time.perf_counter()], device.type == "cuda"

    def tick(*_):
        clock.append(time.perf_counter())

    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    train(copy.deepcopy(network), draw, loss, settings, device=device, seed=0, weigh=weigh, progress=tick)
    first, *rest = np.diff(clock[:-1])
    memory = {"gigabytes": torch.cuda.max_memory_reserved() / 1e9} if on_gpu else {}
    return {"seconds": np.median(rest), "first": first, **memory}


def _operations(network, loss, batch):
    """In a step's products and convolutions. Unfused attention is too large to run, so shapes stand in."""
    place = batch[0].device if isinstance(network, Autoencoder) else "meta"  # its masks need their values
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        loss(copy.deepcopy(network).to(place), *(tensor.to(place) for tensor in batch)).backward()
    return counter.get_total_flops()


def _gradient(network, loss, batch, device):
    with seeded(0), mixed_precision(device):
        value = loss(network, *batch)
    parts = torch.autograd.grad(value, list(network.parameters()), materialize_grads=True)
    return torch.cat([part.flatten() for part in parts]).cpu().numpy()


def _difference(ours, plain=None):
    """The RMS difference, over the SD of the fp32 values."""
    if plain is None:
        return {}
    return {"difference": np.sqrt(np.mean((ours - plain) ** 2, dtype=float)) / plain.std(dtype=float)}
