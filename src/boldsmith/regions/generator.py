"""The region generator, as users call it."""

from collections.abc import Iterator, Mapping
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np

from boldsmith.cohort import CohortLike, as_regions
from boldsmith.errors import InputError, listing
from boldsmith.generator import Request
from boldsmith.parallel import serial_numpy
from boldsmith.progress import Reporter, silent
from boldsmith.regions.base import SeriesGenerator
from boldsmith.regions.fitting import Fit
from boldsmith.regions.model import RegionModel
from boldsmith.regions.settings import PRESETS, RegionSettings
from boldsmith.trained import Estimate, TrainedGenerator
from boldsmith.training.checkpoint import Tensors

CHUNK = 256  # scans in the making at one time


class RegionGenerator(SeriesGenerator, TrainedGenerator[RegionSettings]):
    """Makes frames × regions scans.

    `settings` holds nested changes to the preset, such as `{"image": {"wavelet": "db4"}}`.
    `steps` and `minutes` cap the flow's training.
    """

    kind, presets = "regions", PRESETS
    model: RegionModel

    def fit(
        self,
        cohort: CohortLike,
        *,
        init: Self | str | Path | None = None,
        checkpoint: str | Path | None = None,
        progress: Reporter = silent,
    ) -> Self:
        """Fit to a cohort, adapting the fitted model `init` if there is one.

        With a `checkpoint` file, an interrupted fit resumes when it is called again.
        """
        fitted, init = copy(self), self._opened(init)
        with serial_numpy():
            job = fitted._prepare(cohort, init)
            fitted.model, fitted.history = job.run(checkpoint, progress)
        return self._become(fitted, job.cohort, init)

    def estimate(self, cohort: CohortLike, *, init: Self | str | Path | None = None) -> Estimate:
        """The resolved settings, the network's size, and the time and memory that `fit` would take."""
        with serial_numpy():
            return copy(self)._prepare(cohort, self._opened(init)).estimate()

    def _store(self) -> tuple[dict[str, Any], dict[str, Tensors]]:
        own = {"regions": self.regions, "absent_regions": self.absent}
        return {"settings": self.model.flow.settings.model_dump(), **own}, self.model.tensors()

    def _restore(self, saved: Mapping[str, Any], groups: dict[str, Tensors]) -> None:
        self.regions, self.absent = saved["regions"], saved["absent_regions"]
        self.model = RegionModel.from_tensors(groups, self.settings, self.covariates)

    def _prepare(self, cohort: CohortLike, init: Self | None) -> Fit:
        given = as_regions(cohort)
        if len(given) < 2:
            raise InputError("One scan cannot show how scans differ. Give at least two.")
        met = self._meet(given)
        if init:
            self._check_regions(init)
        return Fit(met, self.covariates, self.settings, init.model if init else None, self.seed, self.device)

    def _check_regions(self, init: Self) -> None:
        if init.regions != self.regions:
            raise InputError(f"The model to start from has other regions ({listing(init.regions, 3)}).")
        if uneven := [init.regions[index] for index in set(init.absent) ^ set(self.absent)]:
            raise InputError(f"Only one of the two cohorts has {listing(uneven)}. Fit without --init.")

    def _check_effects(self, effects: Mapping[str, float]) -> None:
        if not self.settings.population:
            super()._check_effects(effects)

    def _generate(self, requests: list[Request]) -> Iterator[np.ndarray]:
        for start in range(0, len(requests), CHUNK):
            with serial_numpy():
                scans = self.model.generate(requests[start : start + CHUNK], self.device)
            yield from scans
