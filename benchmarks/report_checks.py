"""Reproduce the figures in docs/report.md: `python benchmarks/report_checks.py DATA [CHECK]...`"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from boldsmith import Cohort, simulate
from boldsmith.cohort.signals import standardise
from boldsmith.evaluation.assessment import assess
from boldsmith.evaluation.baselines import GaussianBaseline, PhaseBaseline
from boldsmith.evaluation.connectivity import edge_betweenness, ledoit_wolf, strongest
from boldsmith.evaluation.copying import find_copies, fingerprints
from boldsmith.evaluation.verdicts import CONFIDENCE


def three_ways(cohort, holdout, unseen, seed):
    rest, held = cohort.split(holdout / len(cohort), seed=seed)
    train, others = rest.split(unseen / len(rest), seed=seed)
    return others, train, held


def cases(data):
    """The verdicts on cohorts whose nature is known."""
    unseen, train, holdout = three_ways(Cohort.read(data / "abide_aal"), 300, 300, 0)
    rng = np.random.default_rng(0)
    noise = [rng.standard_normal(scan.shape, np.float32) for scan in holdout.scans]
    for name, synthetic in {
        "unseen real people": unseen,
        "training scans": train,
        "Gaussian baseline": GaussianBaseline(["diagnosis", "site"]).fit(train).sample(like=holdout),
        "phase baseline": PhaseBaseline(["diagnosis", "site"]).fit(train).sample(like=holdout),
        "white noise": replace(holdout, scans=noise),
    }.items():
        result = assess(synthetic, train, holdout)
        print(name, [verdict.answer for verdict in result.verdicts.values()])
        for section in ("detection", "variety", "copying", "labels"):
            pairs = result.metrics["measures"][section].items()
            print("   ", ", ".join(f"{key} {p['synthetic']:.2f} ({p['real']:.2f})" for key, p in pairs))


def disguises(data):
    """The share of disguised training scans that the copy check catches."""
    train, holdout = (Cohort.read(data / "abide_aal" / name) for name in ("train.tsv", "holdout.tsv"))
    known, rng = (fingerprints(train), fingerprints(holdout)), np.random.default_rng(0)
    source = train.take(rng.permutation(len(train))[:200])
    for name, disguise in {
        "shifted in time": lambda x: np.roll(x, 17, axis=0),
        "second half only": lambda x: x[len(x) // 2 :],
        "sign-flipped": lambda x: -x,
        "random regions flipped": lambda x: x * rng.choice([-1, 1], x.shape[1]),
        "noise of 0.5 SD added": lambda x: x + rng.normal(0, 0.5, x.shape),
        "new noise, same connectome": lambda x: rng.normal(size=(len(x), len(x))) @ x,
    }.items():
        made = replace(source, scans=[disguise(standardise(scan)) for scan in source.scans])
        print(f"{name}: {find_copies(fingerprints(made), *known, CONFIDENCE).rate:.3f}")


def calibration(data, draws=50):
    """How often unseen people get each verdict in small cohorts."""
    abide = Cohort.read(data / "abide_aal")
    for name, train, held in [("simulated", 90, 30), ("simulated", 32, 8), ("ABIDE", 40, 40)]:
        tally = Counter()
        for seed in range(draws):
            people, rng = train + 2 * held, np.random.default_rng(seed)
            cohort = (
                abide.take(rng.permutation(len(abide))[:people])
                if name == "ABIDE"
                else simulate(people, seed=seed)
            )
            verdicts = assess(*three_ways(cohort, held, held, seed), seed=seed).verdicts
            tally.update(f"{question} {verdict.status}" for question, verdict in verdicts.items())
        print(f"{name}, {train} + {held}:", dict(sorted(tally.items())))


def netsim(data, repeats=5):
    """A stationary Gaussian by the published protocol."""
    from boldsmith.evaluation.published import FRAMES, SCORES, WindowScorer

    real = Cohort.read(data / "netsim_sim4")
    scorer = WindowScorer(real, repeats=repeats)
    gaussian = GaussianBaseline().fit(real)
    windows = gaussian.sample(len(scorer.windows), frames=FRAMES).scans
    for name in SCORES:
        started = time.perf_counter()
        mean, sd = scorer.score(windows, [name])[name]
        print(f"{name}: {mean:.3f} ± {sd:.3f} in {time.perf_counter() - started:.0f} s", flush=True)
    print("real against real:", scorer.score(scorer.windows, ["correlational"]))
    # With the Gaussian's own scans as the real ones, the Gaussian is a perfect model.
    perfect = WindowScorer(gaussian.sample(like=real, seed=1), repeats=repeats)
    print("perfect model:", perfect.score(windows, ["discriminative", "discriminative_disjoint"]))


def peers(data):
    """Seconds for the same result from boldsmith and from a library."""
    import networkx
    import torch
    from nilearn.connectome import ConnectivityMeasure

    from boldsmith.evaluation.recurrent import Recurrent

    scans = Cohort.read(data / "abide_aal" / "holdout.tsv").scans
    matrix = strongest(ledoit_wolf(standardise(scans[0])))
    graph = networkx.from_numpy_array(np.divide(1, abs(matrix), out=np.zeros_like(matrix), where=matrix != 0))
    network, batch = Recurrent(50, 25), torch.rand(256, 24, 50)
    for name, pair in {
        "Ledoit-Wolf, nilearn": (
            lambda: [ledoit_wolf(standardise(scan)) for scan in scans],
            lambda: ConnectivityMeasure(kind="correlation").fit_transform(scans),
        ),
        "edge betweenness, networkx": (
            lambda: edge_betweenness(matrix),
            lambda: networkx.edge_betweenness_centrality(graph, weight="weight"),
        ),
        "GRU forward and backward, torch": (
            lambda: network(batch)[:, -1].sum().backward(),
            lambda: network.head(network.gru(batch)[1]).sum().backward(),
        ),
    }.items():
        ours, theirs = (min(timeit.repeat(call, number=1, repeat=10)) for call in pair)
        print(f"{name}: {ours:.4f} against {theirs:.4f}, {theirs / ours:.1f} times as fast")


def cost(data):
    """Time and peak memory of the default command on 735 + 300 + 300 scans."""
    train, holdout = data / "abide_aal" / "train.tsv", data / "abide_aal" / "holdout.tsv"
    with tempfile.TemporaryDirectory() as folder:
        GaussianBaseline(["diagnosis", "site"]).fit(train).sample(like=holdout).write(f"{folder}/made")
        command = [
            sys.executable,
            "-c",
            "from boldsmith.cli import main; main()",
            "evaluate",
            f"{folder}/made",
        ]
        started = time.perf_counter()
        subprocess.run(
            [*command, "--train", train, "--holdout", holdout, "-o", f"{folder}/report"], check=True
        )
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        print(f"{time.perf_counter() - started:.0f} s, {peak:.2f} GB")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (cost, cases, disguises, calibration, peers, netsim)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds abide_aal and netsim_sim4")
    parser.add_argument("checks", nargs="*", default=list(checks), help=f"some of: {', '.join(checks)}")
    arguments = parser.parse_args()
    for name in arguments.checks:
        print(f"\n{name}: {checks[name].__doc__}", flush=True)
        checks[name](arguments.data)
