"""Fit a region model: prepare the cohort, train the flow, then fit the population around it."""

import timeit
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from boldsmith import ranks
from boldsmith.cohort import Cohort
from boldsmith.cohort.covariates import Covariates
from boldsmith.cohort.splitting import held_out_rows
from boldsmith.errors import InputError, listing
from boldsmith.gaussian.variation import Design
from boldsmith.progress import Reporter
from boldsmith.regions.examples import Examples
from boldsmith.regions.filling import filled_scans
from boldsmith.regions.model import RegionModel, flow_condition
from boldsmith.regions.population.components import burstiness, component_series, normal_scores
from boldsmith.regions.population.fitting import Evidence, fit_population, simulations
from boldsmith.regions.population.spectrum import Spectrum
from boldsmith.regions.population.traits import read_scan
from boldsmith.regions.settings import RegionSettings
from boldsmith.regions.spectral_flow import SpectralFlow
from boldsmith.regions.units import Units
from boldsmith.trained import Estimate
from boldsmith.training.checkpoint import Checkpoint, fingerprint
from boldsmith.training.gradients import by_weight
from boldsmith.training.loop import History


class Fit:
    """One fit of one cohort. Making it prepares the data and the flow that training starts from."""

    def __init__(
        self,
        cohort: Cohort,
        covariates: Covariates,
        settings: RegionSettings,
        init: RegionModel | None,
        seed: int,
        device: torch.device,
    ) -> None:
        self.cohort, self.covariates, self.seed, self.device = cohort, covariates, seed, device
        self.settings = settings.updated(
            {"image": {"window": settings.image.window or int(cohort.frames.min())}}
        )
        self.design = Design.of(cohort, covariates)
        series, observed = filled_scans(cohort.scans, seed), [np.isfinite(scan) for scan in cohort.scans]
        self.evidence: Evidence | None = None
        if settings.population:
            spectrum = Spectrum.fit(
                [z[:, seen.any(0)] for z, seen in zip(series, observed, strict=True)], cohort.tr
            )
            rng = np.random.default_rng(seed)
            courses = [
                component_series(*pair, spectrum, settings.components, rng)
                for pair in zip(series, cohort.tr, strict=True)
            ]
            bursts = normal_scores(np.array([burstiness(part) for part in courses]))
            owners = np.r_[-2, covariates.owners, np.full(len(covariates.trs), -1)]
            self.evidence = Evidence(series, cohort.tr, self.design, owners, spectrum, bursts)
            self.examples = Examples.of_components(courses, bursts, cohort.weights)
        else:
            conditions = np.array([flow_condition(design) for design in covariates.designs(cohort)])
            self.examples = Examples(
                series, observed, conditions, np.r_[0, covariates.owners + 1], cohort.weights
            )
        self.flow = SpectralFlow.untrained(self.settings, self.examples, seed)
        self.flow.settings = self.settings = self.settings.for_tokens(
            self.flow.tokenizer.shape(self.flow.window)[0]
        )
        self.prior = init.population if init else None
        if init:
            self._inherit(init)

    def run(self, checkpoint: str | Path | None, progress: Reporter) -> tuple[RegionModel, History]:
        held = np.zeros(len(self.cohort), bool)
        if self.settings.validation:
            held = held_out_rows(
                self.cohort.groups, self.cohort.covariates, self.settings.validation, self.seed
            )
        history = self.flow.fit(
            self.examples.take(~held),
            self.examples.take(held) if held.any() else None,
            seed=self.seed,
            device=self.device,
            weigh=by_weight,
            checkpoint=Checkpoint(Path(checkpoint), self._fingerprint(held)) if checkpoint else None,
            progress=progress,
        )
        population = None
        if self.evidence:
            rounds, prior = self.settings.calibration, self.prior
            population = ranks.once(
                partial(fit_population, self.evidence, self._courses, rounds, prior, self.seed, progress)
            )
        return RegionModel(
            self.covariates, self.flow, population, Units.fit(self.design, self.cohort.scans)
        ), history

    def estimate(self) -> Estimate:
        """Time a few real steps of each stage, in place of the fit."""
        cohort = self.cohort
        seconds, memory = self.flow.cost(self.examples, self.device)
        memory += 5e8 + 3 * sum(scan.nbytes for scan in cohort.scans)  # the libraries, and the scans' copies
        if self.evidence:
            z = self.evidence.series[np.argsort(cohort.frames)[len(cohort) // 2]]
            band = self.evidence.spectrum.band(cohort.tr[0], len(z))
            reading = min(timeit.repeat(lambda: read_scan(z, band), number=1, repeat=10))
            scans, rounds = simulations(len(cohort), len(cohort.regions), self.settings.calibration)
            seconds += 3 * reading * scans * rounds / torch.get_num_threads()  # making one costs two readings
            memory += 16 * scans * len(cohort.regions) ** 2  # eight float32 triangles a scan
        parameters = sum(parameter.numel() for parameter in self.flow.network.parameters())
        tokens, features = self.flow.tokenizer.shape(self.flow.window)
        return Estimate(self.settings, parameters, tokens, features, seconds / 60, memory / 1e9)

    def _courses(self, lengths: Sequence[int], bursts: np.ndarray) -> list[np.ndarray]:
        return self.flow.generate(
            lengths, bursts, np.random.default_rng(self.seed).spawn(len(lengths)), self.device
        )

    def _inherit(self, init: RegionModel) -> None:
        parts = ("population", "components", "image", "network")
        other = [part for part in parts if getattr(init.flow.settings, part) != getattr(self.settings, part)]
        if not self.settings.population and init.covariates.levels != self.covariates.levels:
            other.append("conditions")
        if other:
            raise InputError(f"The model to start from differs in {listing(other)}. Fit with its settings.")
        self.flow.tokenizer = init.flow.tokenizer
        self.flow.network.load_state_dict(init.flow.network.state_dict())

    def _fingerprint(self, held: np.ndarray) -> str:
        weights = (tensor.numpy() for tensor in self.flow.network.state_dict().values())
        data = (*self.cohort.scans, self.cohort.tr, held, *self.design, *weights)
        return fingerprint(self.seed, self.settings, data)
