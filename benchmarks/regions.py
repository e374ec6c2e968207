"""Reproduce the figures in docs/benchmarks.md: `python benchmarks/regions.py DATA SCORER [NAME]...`

SCORER is the independent scorer's file. Each benchmark prints one JSON line for each row of its table.
"""

import argparse
import json
import multiprocessing
import os
import resource
import runpy
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from surrogates import Spatiotemporal
from threadpoolctl import threadpool_limits

import boldsmith
from boldsmith import Cohort, RegionGenerator, simulate
from boldsmith.evaluation.assessment import assess
from boldsmith.evaluation.baselines import GaussianBaseline, PhaseBaseline

LABELS = ["diagnosis", "site"]
SEEDS = (0, 1, 2)
# The published design, shrunk to train in minutes on two cores.
SMALL_PAPER = {
    "network": {"width": 192, "depth": 1, "heads": 3, "mlp_ratio": 2},
    "training": {"steps": 3000, "batch": 4, "learning_rate": 1e-3, "warmup": 100, "validate_every": 500},
    "sampling": {"solver": {"calls": 20}},
}
VARIANTS = {
    "default": {},
    "flow untrained": {"training": {"steps": 0}},
    "no population model": {"population": False, "network": {"width": 192}},
    "ECS": {"image": {"scaling": "ecs"}},
    "min-max": {"image": {"scaling": "minmax"}},
    "block 1": {"image": {"block": 1}},
    "block 4": {"image": {"block": 4}},
    "db4": {"image": {"wavelet": "db4"}},
    "4 calls": {"sampling": {"solver": {"calls": 4}}},
    "20 calls": {"sampling": {"solver": {"calls": 20}}},
    "SNR 2": {"path": {"snr": 2}},
    "sigma_max 20": {"path": {"sigma_max": 20}},
    "straight path": {"path": {"kind": "straight"}},
}


class Bench:
    def __init__(self, data, scorer, cohort):
        self.data, self.scorer_file, self.cohort = data, scorer, cohort

    @property
    def scorer(self):
        return runpy.run_path(str(self.scorer_file))

    def split(self, name=None):
        return [
            Cohort.read(self.data / (name or self.cohort) / f"{part}.tsv") for part in ("train", "holdout")
        ]

    def score(self, model, train, holdout):
        """The scorer's figures and the report's own detectors, as means over the sampling seeds."""
        rows = []
        for seed in SEEDS:
            made = model.sample(like=holdout, seed=seed)
            report = assess(made, train, holdout).metrics["measures"]
            own = {f"report_{name}": pair["synthetic"] for name, pair in report["detection"].items()}
            own["membership"] = report["copying"]["membership"]["synthetic"]
            rows.append(self.scorer["score"](arrays(train), arrays(holdout), arrays(made)) | own)
        return {name: np.mean([row[name] for row in rows]) for name in rows[0]}

    def utility(self, model, train, holdout, target="diagnosis", seeds=SEEDS):
        def auc(cohort):
            return self.scorer["utility"](
                (cohort.table, arrays(cohort)), (holdout.table, arrays(holdout)), target
            )

        made = [auc(model.sample(like=train, repeat=4, seed=seed)) for seed in seeds]
        return {"utility_real": auc(train), "utility_synthetic": np.mean(made)}

    def headline(self):
        """Through the command line: run it alone, on a quiet machine."""
        train, holdout = self.split()
        with tempfile.TemporaryDirectory() as folder:
            conditions = [f"--condition={label}" for label in LABELS]
            cost = {"fit_seconds": command("fit", train.source, *conditions, "-o", f"{folder}/model")}
            cost["fit_gigabytes"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
            cost["seconds_per_1000"] = command(
                "sample", f"{folder}/model", "-n", 1000, "-o", f"{folder}/made"
            )
            model = boldsmith.load(f"{folder}/model")
        return cost | self.score(model, train, holdout) | self.utility(model, train, holdout)

    def generator(self, name):
        train, holdout = self.split()
        others = {
            "paper's design": partial(RegionGenerator, preset="paper", settings=SMALL_PAPER),
            "Gaussian": GaussianBaseline,
            "phase": PhaseBaseline,
            "spatiotemporal": partial(Spatiotemporal, atlas=self.data / self.cohort / "atlas.nii.gz"),
        }
        model = others.get(name, partial(RegionGenerator, settings=VARIANTS.get(name)))(LABELS).fit(train)
        return self.score(model, train, holdout) | self.utility(model, train, holdout, seeds=[0])

    def splits(self, seed):
        train, holdout = Cohort.read(self.data / self.cohort).split(0.29, seed=seed)
        return self.utility(RegionGenerator(LABELS).fit(train), train, holdout, seeds=[0])

    def small(self, seed):
        """Forty people drawn from the whole training set, conditioned on diagnosis."""
        train, holdout = self.split()
        few = train.take(np.random.default_rng(seed).permutation(len(train))[:40])
        return self.score(RegionGenerator(["diagnosis"]).fit(few), few, holdout)

    def adapt(self, site):
        """Forty people of a site that the large model never saw, tested on the site's other people."""
        whole = Cohort.read(self.data / self.cohort)
        local = whole.where({"site": site})
        few, others = local.split(1 - 40 / len(local))
        large = RegionGenerator(LABELS).fit(whole.take(whole.table["site"] != site))
        return {
            name: self.score(RegionGenerator(["diagnosis"]).fit(few, init=init), few, others)
            for name, init in (("alone", None), ("adapted", large))
        }

    def null(self):
        """How often a t-test per edge rejects at 0.05, over 20 samples of 100 + 100 people at one site."""
        model, rates = RegionGenerator(LABELS).fit(self.split()[0]), {}
        for scale in (0, 1):
            request = {"n": 2000, "effects": {"diagnosis": scale}}
            groups = [
                model.sample(where={"diagnosis": label, "site": "NYU"}, seed=seed, **request)
                for seed, label in enumerate(("autism", "control"))
            ]
            edges = (
                np.array(list(map(self.scorer["edges"], group.scans))).reshape(20, 100, -1)
                for group in groups
            )
            rates[f"scale {scale}"] = (stats.ttest_ind(*edges, axis=1).pvalue < 0.05).mean()
        return rates

    def qtab(self):
        train, holdout = self.split("qtab_movie")
        model = RegionGenerator(["sex", "age"]).fit(train)
        return self.score(model, train, holdout) | self.utility(model, train, holdout, "sex", [0])

    def simulated(self):
        def likeness(cohort):
            edges = np.array(list(map(self.scorer["edges"], cohort.scans)))
            edges -= edges.mean(0)
            return np.corrcoef(edges[::2].ravel(), edges[1::2].ravel())[0, 1]

        train, holdout = simulate(100, regions=400, runs=2), simulate(100, regions=400, seed=1)
        model = RegionGenerator(LABELS).fit(train)
        repeats = {"repeats_real": likeness(train), "repeats_synthetic": likeness(model.sample(like=train))}
        return self.score(model, train, holdout) | repeats

    def netsim(self):
        from boldsmith.evaluation.published import FRAMES, WindowScorer

        real = Cohort.read(self.data / "netsim_sim4")
        scorer = WindowScorer(real, device="cpu")
        windows = RegionGenerator().fit(real).sample(len(scorer.windows), frames=FRAMES).scans
        return scorer.score(windows)


ROWS = {
    "generator": [*VARIANTS, "paper's design", "Gaussian", "phase", "spatiotemporal"],
    "splits": range(1, 6),
    "small": SEEDS,
    "adapt": ["NYU", "UM_1"],
    **dict.fromkeys(("headline", "null", "qtab", "simulated", "netsim"), (None,)),
}


def arrays(cohort):
    """Scans as the scorer expects them, with zeros for missing regions."""
    return [np.nan_to_num(scan).astype(float) for scan in cohort.scans]


def command(*arguments):
    started = time.perf_counter()
    program = [sys.executable, "-c", "from boldsmith.cli import main; main()"]
    subprocess.run([*program, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def run(bench, name, row, threads):
    torch.set_num_threads(threads)
    started = time.perf_counter()
    with threadpool_limits(threads):
        result = getattr(bench, name)(*([] if row is None else [row]))
    line = {"benchmark": name, "row": row, "seconds": time.perf_counter() - started, **result}
    return json.dumps(
        json.loads(json.dumps(line, default=float), parse_float=lambda text: round(float(text), 3))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument(
        "names", nargs="*", default=list(ROWS), help=f"NAME or NAME:ROW, from {', '.join(ROWS)}"
    )
    parser.add_argument("--cohort", default="abide_aal")
    parser.add_argument("--jobs", type=int, default=1, help="rows to run at once")
    options = parser.parse_args()
    bench, threads = (
        Bench(options.data, options.scorer, options.cohort),
        max(os.cpu_count() // options.jobs, 1),
    )
    wanted = [text.partition(":") for text in options.names]
    rows = [(name, row) for name, _, only in wanted for row in ROWS[name] if only in ("", str(row))]
    with ProcessPoolExecutor(
        options.jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        jobs = {pool.submit(run, bench, *row, threads): row for row in rows}
        for job in as_completed(jobs):
            print(f"{jobs[job]} failed: {job.exception()!r}" if job.exception() else job.result(), flush=True)
