"""Lay a cohort out on disk as BIDS derivatives."""

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from boldsmith import __version__
from boldsmith.cohort.series import is_synthetic, write_series
from boldsmith.cohort.table import PERSON, write_table
from boldsmith.output import write_json

if TYPE_CHECKING:
    from boldsmith.cohort.cohort import Cohort


def write_cohort(cohort: "Cohort", folder: Path) -> pd.DataFrame:
    """Fill an existing folder, and return the table that was written."""
    # A table may pool real and synthetic scans, and each keeps its own mark.
    marks = (
        list(map(is_synthetic, cohort.table["path"])) if cohort.source else [cohort.synthetic] * len(cohort)
    )
    paths = _scan_paths(cohort.table[PERSON], marks)
    for path, scan, tr, synthetic in zip(paths, cohort.scans, cohort.tr, marks, strict=True):
        file = folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        write_series(file, scan, cohort.regions)
        write_json(file.with_suffix(".json"), {"RepetitionTime": tr, "Synthetic": synthetic})
    table = cohort.table.drop(columns=["path", "censor"], errors="ignore")  # censored frames are n/a now
    table.insert(1, "path", paths)
    write_table(table, folder / "cohort.tsv")
    description = {
        "Name": "Synthetic fMRI" if cohort.synthetic else "Prepared fMRI",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "boldsmith", "Version": __version__}],
    }
    write_json(folder / "dataset_description.json", description)
    return table


def _scan_paths(people: pd.Series, marks: list[bool]) -> list[str]:
    """Ids keep only what a BIDS label allows; run numbers keep apart the ids that then look alike."""
    runs: Counter[str] = Counter()
    paths = []
    for person, synthetic in zip(people, marks, strict=True):
        description = "_desc-synthetic" if synthetic else ""
        label = re.sub("[^A-Za-z0-9]", "", person.removeprefix("sub-"))[:64] or "x"
        runs[label.lower()] += 1
        name = f"sub-{label}_task-unknown_run-{runs[label.lower()]}{description}_timeseries.tsv"
        paths.append(f"sub-{label}/func/{name}")
    return paths
