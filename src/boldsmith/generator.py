"""What every generator shares: conditions, and turning "200 patients" into a list of scans to make."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boldsmith.cohort import Cohort, CohortLike
from boldsmith.cohort.covariates import Covariates
from boldsmith.cohort.reading import read_template
from boldsmith.cohort.series import MIN_FRAMES
from boldsmith.cohort.table import PERSON, tidy
from boldsmith.errors import InputError, listing
from boldsmith.progress import Reporter, silent


class Request(NamedTuple):
    """One scan to make. Its random streams depend on nothing else that was asked for."""

    seed: int
    person: int
    run: int
    tr: float
    frames: int
    values: dict[str, Any]  # every condition
    design: np.ndarray  # the same, as `Covariates.encode` gives them

    def person_rng(self) -> np.random.Generator:
        """The same for every run of one person."""
        return np.random.default_rng([self.seed, self.person, 1])

    def scan_rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.person, 2 + self.run])


class Generator(ABC):
    """Fit on a cohort, then sample new ones. A subclass supplies `fit` and `_generate`."""

    covariates: Covariates
    regions: list[str]
    absent: list[int]

    def __init__(self, conditions: Sequence[str] = (), *, seed: int = 0) -> None:
        self.conditions = [conditions] if isinstance(conditions, str) else list(dict.fromkeys(conditions))
        self.seed = _checked_seed(seed)

    @abstractmethod
    def _generate(self, requests: list[Request]) -> Iterable[np.ndarray]:
        """One frames × regions scan for each request, in order."""

    def _meet(self, cohort: Cohort) -> Cohort:
        """Take note of a training cohort's regions and conditions, and return what there is to learn from.

        A region that no scan has is set aside, and is missing in the samples too.
        """
        self.covariates, self.regions = Covariates.fit(cohort, self.conditions), cohort.regions
        seen = np.any([np.isfinite(scan).any(0) for scan in cohort.scans], 0)
        self.absent = np.flatnonzero(~seen).tolist()
        if not self.absent:
            return cohort
        names = np.array(cohort.regions)[seen].tolist()
        return replace(cohort, scans=[scan[:, seen] for scan in cohort.scans], regions=names)

    def _check_fitted(self) -> None:
        if not hasattr(self, "covariates"):
            raise InputError("This generator has not been fitted. Call fit first.")

    def _check_effects(self, effects: Mapping[str, float]) -> None:
        if effects:
            raise InputError(
                "Only a generator with a population model can resize effects. Use the fast preset."
            )

    def sample(
        self,
        n: int | None = None,
        *,
        like: CohortLike | pd.DataFrame | None = None,
        repeat: int = 1,
        where: Mapping[str, object] | None = None,
        frames: int | None = None,
        effects: Mapping[str, float] | None = None,
        seed: int | None = None,
        progress: Reporter = silent,
    ) -> Cohort:
        """Make `n` new people, or one scan for each row of `like`, `repeat` times over.

        `where` fixes covariates or `tr`. Those that neither it nor `like` gives are drawn to suit the rest.
        `effects` multiplies a covariate's effect: 0 keeps the label and removes its effect.
        """
        self._check_fitted()
        seed, where, effects = (
            self.seed if seed is None else _checked_seed(seed),
            dict(where or {}),
            dict(effects or {}),
        )
        rows = _rows(n, like, repeat)
        self._check_request(rows, where, effects)
        rows = tidy(rows.assign(**where, **({} if frames is None else {"frames": frames})))
        # Groups that are sampled one at a time must not be each other's twins.
        fixed = self.covariates.parse(where)
        group = (
            zlib.crc32(repr([(name, str(value)) for name, value in fixed.items()]).encode()) if fixed else 0
        )
        requests = [self._request(row, seed + (group << 64), effects) for row in rows.to_dict("records")]
        scans, gaps = [], [column - count for count, column in enumerate(self.absent)]
        for scan in self._generate(requests):
            if not np.isfinite(scan).all():
                raise InputError("The model made values that are not finite. Fit it again.")
            scans.append(np.insert(scan.astype(np.float32), gaps, np.nan, axis=1))
            progress("Sampling", len(scans) / len(requests))
        prefix = f"sub-syn{seed}g{group:08x}" if group else f"sub-syn{seed}"
        people = [f"{prefix}n{request.person + 1:05}" for request in requests]
        table = pd.DataFrame(
            [{PERSON: id_, "tr": r.tr, **r.values} for id_, r in zip(people, requests, strict=True)]
        )
        if like is not None:  # a label that the row lacked stays unknown
            table[self.conditions] = table[self.conditions].where(
                rows.reindex(columns=self.conditions).notna()
            )
        return Cohort(scans, tidy(table), self.regions, synthetic=True)

    def _check_request(
        self, rows: pd.DataFrame, where: Mapping[str, object], effects: Mapping[str, float]
    ) -> None:
        known = listing(self.conditions) or "none"
        if unknown := (where.keys() - {"tr"} | effects.keys()) - set(self.conditions):
            raise InputError(f"The model is not conditioned on {listing(unknown)}. Its conditions: {known}.")
        lacking = {name.lower() for name in self.conditions if name not in rows and name not in where}
        if miscased := [name for name in rows.columns if name.lower() in lacking]:
            raise InputError(
                f"The table has {listing(miscased)}, and the model has {known}. Match their case."
            )
        if not all(map(np.isscalar, where.values())):
            raise InputError("`where` takes one value for each column. For a mixture, use a `like` table.")
        if not np.isfinite(list(effects.values())).all():
            raise InputError("The scale of an effect must be a finite number.")
        self._check_effects(effects)

    def _request(self, row: Mapping[str, Any], seed: int, effects: Mapping[str, float]) -> Request:
        known = self.covariates.parse(row) | {k: row[k] for k in ("tr", "frames") if pd.notna(row.get(k))}
        drawn = self.covariates.complete(known, np.random.default_rng([seed, row[".person"], 0]))
        if not pd.to_numeric(drawn["frames"], errors="coerce") >= MIN_FRAMES:
            raise InputError(f"A scan needs at least {MIN_FRAMES} frames, not {drawn['frames']}.")
        values = {name: drawn[name] for name in self.conditions}
        design = self.covariates.encode(values, effects)
        return Request(seed, row[".person"], row[".run"], drawn["tr"], int(drawn["frames"]), values, design)


def _checked_seed(seed: int) -> int:
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    return int(seed)


def _rows(n: int | None, like: CohortLike | pd.DataFrame | None, repeat: int) -> pd.DataFrame:
    """A row for each scan, with its synthetic person and run numbered from 0."""
    if (n is None) == (like is None):
        raise InputError(
            "Say what to sample: give either a number of people (-n) or a cohort to mirror (--like)."
        )
    if like is None:
        table = pd.DataFrame(index=range(n or 0))
    elif isinstance(like, Cohort):
        table = like.table.assign(frames=like.frames)
    else:
        table = tidy(like) if isinstance(like, pd.DataFrame) else read_template(like)
    if len(table) < 1 or repeat < 1:
        raise InputError("There is nothing to sample. Ask for at least one scan.")
    people = pd.Series(pd.factorize(table[PERSON])[0] if PERSON in table else table.index)
    table = table.assign(**{".run": people.groupby(people).cumcount()})
    return pd.concat([table.assign(**{".person": people + k * people.nunique()}) for k in range(repeat)])
