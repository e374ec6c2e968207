"""`inspect` and `prepare`."""

from typing import Annotated

from typer import Option

from boldsmith.cli.options import CohortPath, Output, Overwrite, Seed, Tr, Where, read_cohort
from boldsmith.cli.terminal import say, show


def inspect(cohort: CohortPath, tr: Tr = None, where: Where = None) -> None:
    """Show what was read: scans, shapes, TRs, covariates and problems."""
    show(read_cohort(cohort, tr, where).summary())


def prepare(
    cohort: CohortPath,
    output: Output,
    holdout: Annotated[
        float | None, Option(help="Share of people to hold out; also writes train.tsv and holdout.tsv.")
    ] = None,
    tr: Tr = None,
    where: Where = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a clean copy of a cohort, or of part of it."""
    scans = read_cohort(cohort, tr, where)
    scans.write(output, holdout=holdout, seed=seed, overwrite=overwrite)
    say(f"Wrote {len(scans)} scans to {output}")
    if holdout is not None:
        say(f"Split by {scans.split_unit} into {output / 'train.tsv'} and {output / 'holdout.tsv'}")
