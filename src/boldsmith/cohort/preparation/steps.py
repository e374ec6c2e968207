"""How a cohort is prepared, as a value that a model keeps and applies to later cohorts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt

from boldsmith.cohort.arguments import CohortLike, as_cohort, as_volumes
from boldsmith.cohort.cohort import Cohort
from boldsmith.cohort.images.grid import Grid
from boldsmith.cohort.images.resampling import resampled
from boldsmith.cohort.images.volume import Volume
from boldsmith.cohort.log import Log
from boldsmith.cohort.preparation.masks import brain_mask, common_mask
from boldsmith.cohort.preparation.parcels import Parcels
from boldsmith.cohort.preparation.temporal import Run, Strategy, denoised, retimed
from boldsmith.cohort.series import MIN_FRAMES, clean
from boldsmith.cohort.table import LONGEST_TR, SHORTEST_TR
from boldsmith.errors import InputError, listing
from boldsmith.parallel import cores, threads
from boldsmith.progress import Reporter, silent
from boldsmith.settings import Settings

Row = Mapping[str, Any]
READERS = 4  # at most, of files that are parcellated at one time


class Preparation(Settings):
    """A step that is left unset is not taken. Region scans can be denoised and retimed only."""

    remedy: ClassVar[str] = "See `boldsmith prepare --help`."

    voxel_size: PositiveFloat | None = None  # mm
    shape: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None  # crop or pad about the brain
    grid: Grid | None = None  # wins over both
    mask: bool = False  # by the `mask` column, or else computed
    atlas: str | None = None  # a label image or `schaefer100`; gives a cohort of regions
    denoise: Strategy | None = None
    global_signal: bool = False  # a further confound for `denoise`
    tr: Annotated[float, Field(ge=SHORTEST_TR, le=LONGEST_TR)] | None = None

    def pinned(self, cohort: Cohort[Volume]) -> Self:
        """With `grid` set to where this cohort's scans go, so that later cohorts go there too."""
        own = cohort.grid  # refuses scans that are still to be registered
        grid = self.grid or own
        if self.voxel_size and not self.grid:
            grid = grid.with_voxel_size(self.voxel_size)
        if self.shape and not self.grid:
            grid = grid.with_shape(self.shape, common_mask(Preparation(grid=grid).apply(cohort)))
        return self.model_copy(update={"grid": grid})

    def apply(self, cohort: CohortLike, progress: Reporter = silent) -> Cohort[Any]:
        """Volumes stay lazy: their voxels are prepared whenever they are read."""
        if self.global_signal and not self.denoise:
            raise InputError("--global-signal adds a confound to --denoise. Give that too.")
        spatial = self.voxel_size or self.shape or self.grid or self.mask or self.atlas
        given: Cohort[Any] = as_volumes(cohort) if spatial else as_cohort(cohort)
        grid = self.pinned(given).grid if given.holds_volumes else None
        parcels = Parcels.from_atlas(self.atlas, grid) if self.atlas and grid else None
        log = Log(given.notes)
        scans: list[Any] = []
        if self.mask and None in given.paths("mask"):
            log.note("Where the table names no mask, one was computed from the scan")
        if parcels and not given.grid.in_template:
            log.note("The scans' headers name no template. The atlas was taken to be in their space")
        if parcels and parcels.lost:
            lost = f"{len(parcels.lost)} of the atlas's labels ({listing(parcels.lost, 5)})"
            log.note(f"No voxel of this grid has {lost}, so their columns are n/a")
        rows = given.table.assign(path=given.names).to_dict("records")

        def prepared(scan: Any, row: Row) -> Any:
            if grid is None:
                return self._series(scan, row)
            scan = resampled(scan, grid, row["path"])
            return self._parcellated(scan, parcels, row) if parcels else self._volume(scan, row)

        # Unpacking files is most of the work. Generated scans have none, and their networks use every core.
        unpacking = parcels and not self.denoise and None not in given.paths("path")
        with threads(min(READERS, cores()) if unpacking else 1) as pool:
            jobs = [pool.submit(prepared, *pair) for pair in zip(given.scans, rows, strict=True)]
            for done, (job, row) in enumerate(zip(jobs, rows, strict=True), 1):
                with log.attempt(row["path"]):
                    scans.append(job.result())
                if parcels:
                    progress("Parcellating", done / len(given))
        log.check()
        table = given.table.assign(tr=self.tr) if self.tr else given.table
        if self.denoise or self.tr or parcels:  # they are spent, or no longer line up with the frames
            table = table.drop(columns="confounds", errors="ignore")
        regions = parcels.names if parcels else given.regions
        return replace(given, scans=scans, table=table, regions=regions, notes=log.notes)

    def _volume(self, scan: Volume, row: Row) -> Volume:
        run = self._in_time(Run(scan.stream, scan.censored, scan.start), row)

        def masked() -> Iterator[np.ndarray]:
            mask = _mask(scan, row)
            return (np.where(mask, block, 0) for block in run.stream())

        gaps = frozenset(np.flatnonzero(run.censored).tolist())
        stream = masked if self.mask else run.stream
        return Volume(scan.grid, len(run.censored), stream, gaps, scan.sidecar, run.start, scan.checksum)

    def _parcellated(self, scan: Volume, parcels: Parcels, row: Row) -> np.ndarray:
        if self.mask:
            parcels = replace(parcels, labels=parcels.labels * _mask(scan, row))
        series = np.concatenate([parcels.means(block) for block in scan.stream()])
        series[scan.censored] = np.nan
        return self._series(clean(series, f"{row['path']}, in this atlas,"), row, scan.start)

    def _series(self, scan: np.ndarray, row: Row, start: int = 0) -> np.ndarray:
        if not (self.denoise or self.tr):
            return scan
        missing = np.isnan(scan)
        censored = missing[:, ~missing.all(0)].any(1)
        run = self._in_time(Run(lambda: [np.where(censored[:, None], 0, scan)], censored, start), row)
        return clean(np.where(run.censored[:, None], np.nan, np.concatenate([*run.stream()])), row["path"])

    def _in_time(self, run: Run, row: Row) -> Run:
        if self.denoise:
            if pd.isna(row.get("confounds")):
                raise InputError(f"{row['path']} has no confounds. Name fMRIPrep's in a confounds column.")
            run = denoised(run, row["confounds"], self.denoise, self.global_signal, row["path"])
        if self.tr and self.tr != row["tr"]:
            run = retimed(run, row["tr"], self.tr)
        if (self.denoise or self.tr) and (~run.censored).sum() < MIN_FRAMES:
            raise InputError(f"{row['path']} would keep fewer than {MIN_FRAMES} frames. Leave it out.")
        return run


def _mask(scan: Volume, row: Row) -> np.ndarray:
    return brain_mask(scan, row["mask"] if pd.notna(row.get("mask")) else None, row["path"])
