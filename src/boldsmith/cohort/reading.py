"""Read every scan that a table lists, and report all of the problems at once."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from boldsmith.cohort.series import Series, read_series, sidecar
from boldsmith.cohort.table import read_table, select, tidy
from boldsmith.errors import InputError, listing


def read_scans(table: pd.DataFrame) -> tuple[list[np.ndarray], list[str]]:
    """The table's scans with their regions in one order, and the names of those regions."""
    found: dict[str, Series] = {}
    problems = [f"Row {row + 1} has no path. Fill it in." for row in table.index[table["path"].isna()]]
    for row in table.dropna(subset="path").to_dict("records"):
        censor = Path(row["censor"]) if pd.notna(row.get("censor")) else None
        try:
            if row["path"] in found:
                raise InputError(f"{row['path']} is listed twice. Keep one of its rows.")
            found[row["path"]] = read_series(Path(row["path"]), censor)
        except InputError as error:
            problems.append(str(error))
    return aligned(found, problems)


def aligned(found: dict[str, Series], problems: list[str]) -> tuple[list[np.ndarray], list[str]]:
    """Put regions in the order that most scans have. Raises these and any further `problems` together."""
    regions = _usual_regions(list(found.values())) if found else []
    scans = []
    for path, (scan, names) in found.items():
        if scan.shape[1] != len(regions):
            problems.append(
                f"{path} has {scan.shape[1]} regions where others have {len(regions)}. "
                "Use one atlas, with frames in rows."
            )
        elif names is None or names == regions:
            scans.append(scan)
        elif sorted(names) == sorted(set(regions)):
            scans.append(scan[:, pd.Index(names).get_indexer(regions)])
        else:
            strange = listing(sorted(set(names) ^ set(regions)), 4)
            problems.append(f"{path} names its regions unlike the other scans ({strange}). Use one atlas.")
    if problems:
        raise InputError(listing(problems, separator="\n"))
    return scans, regions


def _usual_regions(series: list[Series]) -> list[str]:
    count = Counter(scan.shape[1] for scan, _ in series).most_common(1)[0][0]
    headers = Counter(tuple(names) for _, names in series if names and len(names) == count)
    return list(headers.most_common(1)[0][0]) if headers else numbered_regions(count)


def numbered_regions(count: int) -> list[str]:
    """The names that regions get when their files give none."""
    return [f"region_{index + 1:03}" for index in range(count)]


def repetition_times(table: pd.DataFrame) -> list[object]:
    """Each scan's TR: from the table, or else from its sidecar."""
    return [
        sidecar(Path(row["path"])).get("RepetitionTime")
        if pd.isna(row.get("tr")) and pd.notna(row.get("path"))
        else row.get("tr")
        for row in table.to_dict("records")
    ]


def read_template(
    source: str | Path, where: Mapping[str, object] | None = None, tr: float | None = None
) -> pd.DataFrame:
    """A table to sample like. Where it has paths, the scans give their length and TR, and no more."""
    table = select(read_table(source, tr), where or {})
    if "path" in table:
        frames = table["path"].map(lambda path: len(read_series(Path(path)).values), na_action="ignore")
        table["frames"] = frames.fillna(table["frames"]) if "frames" in table else frames
    return tidy(table.assign(tr=repetition_times(table)))
