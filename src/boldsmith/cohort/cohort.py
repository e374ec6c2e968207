"""The cohort: scans, and a table that says whose they are."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from boldsmith.cohort import splitting
from boldsmith.cohort.reading import aligned, read_scans, repetition_times
from boldsmith.cohort.series import MIN_FRAMES, Series, clean, is_synthetic
from boldsmith.cohort.summary import summarise
from boldsmith.cohort.table import PERSON, RESERVED, read_table, select, table_path, tidy, write_table
from boldsmith.cohort.writing import write_cohort
from boldsmith.errors import InputError, listing
from boldsmith.output import output_folder


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Region time series with one table row each. Make one with `read` or `from_arrays`.

    Each scan is float32, frames × regions, in its own units, with NaN where data are missing.
    The table has `participant_id`, `tr` in seconds, any file columns, and the covariates.
    """

    scans: list[np.ndarray]
    table: pd.DataFrame
    regions: list[str]
    synthetic: bool = False
    source: Path | None = None

    @classmethod
    def read(
        cls, source: str | Path, *, tr: float | None = None, where: Mapping[str, object] | None = None
    ) -> Self:
        """Read a cohort table, or a folder that holds `cohort.tsv`. `tr` overrides the files' own."""
        path, table = table_path(source), read_table(source, tr)
        if absent := [name for name in (PERSON, "path") if name not in table]:
            raise InputError(f"{path} needs a column {listing(absent)}. It has: {listing(table.columns)}.")
        table = select(table, where or {})
        scans, regions = read_scans(table)
        table = tidy(table.assign(tr=repetition_times(table)))
        if unknown := table["tr"].isna().sum():
            raise InputError(f"{path} gives no TR for {unknown} scans. Fill a tr column, or pass --tr.")
        synthetic = all(map(is_synthetic, table["path"]))
        return cls(scans, table, regions, synthetic, path)

    @classmethod
    def from_arrays(
        cls,
        scans: Iterable[ArrayLike],
        covariates: pd.DataFrame | Mapping[str, ArrayLike] | None = None,
        *,
        tr: ArrayLike | None = None,
        regions: Sequence[str] | None = None,
    ) -> Self:
        """Wrap frames × regions arrays. Without a `participant_id` covariate, each scan is one person."""
        found = {}
        for index, scan in enumerate(scans):
            header = [str(name) for name in scan.columns] if isinstance(scan, pd.DataFrame) else None
            found[f"Scan {index}"] = Series(clean(scan, f"Scan {index}"), header)
        arrays, names = aligned(found, [] if found else ["There are no scans. Give at least one."])
        if regions is not None and len(regions) != len(names):
            raise InputError(f"There are {len(regions)} names for {len(names)} regions. Frames go in rows.")
        if np.ndim(0 if tr is None else tr) and np.shape(np.asarray(tr)) != (len(arrays),):
            raise InputError(f"Give one TR, or one for each of the {len(arrays)} scans.")
        table = tidy(
            pd.DataFrame(index=range(len(arrays))) if covariates is None else pd.DataFrame(covariates)
        )
        if len(table) != len(arrays):
            raise InputError(f"There are {len(arrays)} scans but {len(table)} rows of covariates.")
        table = tidy(table if tr is None else table.assign(tr=np.asarray(tr).tolist()))
        if "tr" not in table or table["tr"].isna().any():
            raise InputError("Every scan needs a TR. Pass tr=, in seconds.")
        people = table.pop(PERSON) if PERSON in table else [f"sub-{row + 1:04}" for row in table.index]
        table.insert(0, PERSON, pd.Series(people, dtype=object))
        return cls(arrays, table, names if regions is None else [str(name) for name in regions])

    @property
    def covariates(self) -> pd.DataFrame:
        return self.table.drop(columns=list(RESERVED), errors="ignore")

    @property
    def people(self) -> np.ndarray:
        """The `participant_id` of each scan."""
        return self.table[PERSON].to_numpy()

    @property
    def tr(self) -> np.ndarray:
        return self.table["tr"].to_numpy()

    @property
    def frames(self) -> np.ndarray:
        return np.array([len(scan) for scan in self.scans])

    @property
    def weights(self) -> np.ndarray:
        """A weight for each scan, such that each person's add up to 1."""
        return 1 / self.table.groupby(PERSON)[PERSON].transform("size").to_numpy()

    @property
    def split_unit(self) -> splitting.Unit:
        """What `split` holds out: people, or one person's runs, or the end of a single run."""
        return splitting.split_unit(self.table)

    def take(self, rows: ArrayLike) -> Self:
        """The scans at these positions, or under this mask."""
        picked = np.arange(len(self))[np.asarray(rows)]
        if not len(picked):
            raise InputError("That selection leaves no scans. Widen it.")
        table = self.table.iloc[picked].reset_index(drop=True)
        return replace(self, scans=[self.scans[row] for row in picked], table=table)

    def where(self, where: Mapping[str, object]) -> Self:
        """The scans that match every column; a list of values matches any of them."""
        return self.take(select(self.table, where).index)

    def split(self, holdout: float = 0.2, *, seed: int = 0) -> tuple[Self, Self]:
        """(train, holdout), with no person in both, and balanced over the categorical covariates."""
        if not 0 < holdout < 1:
            raise InputError(f"The share to hold out must lie between 0 and 1, not {holdout}.")
        if self.split_unit != "time":
            held = splitting.held_out_rows(self.table, self.covariates, holdout, seed)
            return self.take(~held), self.take(held)
        scan = self.scans[0]
        if len(scan) < 2 * MIN_FRAMES:
            raise InputError(f"One scan of {len(scan)} frames is too short to split. Add scans.")
        cut = np.clip(round(len(scan) * (1 - holdout)), MIN_FRAMES, len(scan) - MIN_FRAMES)
        return replace(self, scans=[scan[:cut]]), replace(self, scans=[scan[cut:]])

    def write(
        self, folder: str | Path, *, holdout: float | None = None, seed: int = 0, overwrite: bool = False
    ) -> None:
        """Write `cohort.tsv` and the scans. With `holdout`, also `train.tsv` and `holdout.tsv`."""
        whole, held = self, np.zeros(len(self), bool)
        if holdout is not None:
            train, test = self.split(holdout, seed=seed)
            table = pd.concat([train.table, test.table], ignore_index=True)
            whole = replace(self, scans=train.scans + test.scans, table=table)
            held = table.index >= len(train)
        with output_folder(
            folder, "synthetic cohort" if self.synthetic else "cohort", overwrite, self.files
        ) as staged:
            table = write_cohort(whole, staged)
            if held.any():
                write_table(table[~held], staged / "train.tsv")
                write_table(table[held], staged / "holdout.tsv")

    @property
    def files(self) -> list[Path]:
        """The table and scans that this cohort was read from."""
        return [] if self.source is None else [self.source, *map(Path, self.table["path"])]

    def summary(self) -> list[tuple[str, str]]:
        """What was read, as rows of (heading, text)."""
        return summarise(self)

    def __len__(self) -> int:
        return len(self.scans)

    def __repr__(self) -> str:
        return "\n".join(f"{heading}: {text}" for heading, text in self.summary())

    def _repr_html_(self) -> str:
        return pd.DataFrame(self.summary()).to_html(header=False, index=False)


CohortLike = Cohort | str | Path


def as_cohort(cohort: CohortLike) -> Cohort:
    if not isinstance(cohort, CohortLike):
        raise InputError(f"Expected a Cohort or a path, not {type(cohort).__name__}. See Cohort.from_arrays.")
    return cohort if isinstance(cohort, Cohort) else Cohort.read(cohort)
