"""`fit` and `demo`."""

import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from boldsmith import ranks
from boldsmith.cli.options import (
    Atlas,
    CohortPath,
    Device,
    Names,
    Output,
    Overwrite,
    Reading,
    Seed,
    checkpoint_for,
    read_config,
    reads_cohorts,
)
from boldsmith.cli.terminal import progress_bars, say, show
from boldsmith.errors import InputError, listing
from boldsmith.output import check_output

FEW_PEOPLE = 20


@reads_cohorts
def fit(
    cohort: CohortPath,
    output: Output,
    reading: Reading,
    condition: Annotated[Names, Option(metavar="COLUMN", help="A covariate to condition on.")] = None,
    preset: Annotated[str, Option(help="fast, or paper for the published model.")] = "fast",
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Changes to the preset.")] = None,
    steps: Annotated[int | None, Option(min=0, help="Train for at most this many steps.")] = None,
    minutes: Annotated[float | None, Option(help="Train for at most this long.")] = None,
    init: Annotated[Path | None, Option(metavar="MODEL", help="Adapt this model to the cohort.")] = None,
    atlas: Atlas = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the settings and costs, and stop.")] = False,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Fit a generator to a cohort. If it is interrupted, the same command resumes it."""
    if not dry_run:
        check_output(output, "model", overwrite, filter(None, (cohort, init)))
    scans = reading.read(cohort)
    if atlas and not scans.holds_volumes:
        raise InputError("--atlas does not apply to regions. Leave it out.")
    from boldsmith import RegionGenerator, VolumeGenerator
    from boldsmith.training.loop import DIVERGED, DivergenceWarning
    from boldsmith.volumes.fitting import stages

    own: dict[str, Any] = {"init": init} | ({"atlas": atlas} if scans.holds_volumes else {})
    model = (VolumeGenerator if scans.holds_volumes else RegionGenerator)(
        condition or (),
        preset=preset,
        settings=read_config(config),
        steps=steps,
        minutes=minutes,
        seed=seed,
        device=device,
    )
    show(scans.summary())
    if dry_run:
        cost = model.estimate(scans, **own)
        say(cost.settings.model_dump_json(indent=2))
        say(f"Network: {cost.parameters:,} parameters, on {cost.tokens} tokens of {cost.features} features")
        say(f"Estimated on {model.device}: {cost.minutes:,.1f} minutes and {cost.gigabytes:.1f} GB of memory")
        if cost.disk_gigabytes:
            say(f"Temporary files: {cost.disk_gigabytes:.1f} GB")
        return
    checkpoint = checkpoint_for(output)
    with progress_bars() as progress, warnings.catch_warnings(action="ignore", category=DivergenceWarning):
        model.fit(scans, **own, checkpoint=checkpoint, progress=progress)
    model.save(output, overwrite=overwrite)
    for file in stages(checkpoint)[::-1]:
        ranks.once(partial(file.unlink, missing_ok=True))
    if model.history.stopped == DIVERGED:
        raise InputError(
            f"The loss diverged, so the fit stopped. {output} has the last good weights, from step "
            f"{model.history.kept_step}. Lower the learning_rate with --config, and fit again."
        )
    say(f"Wrote {output} after {model.history.steps} steps ({model.history.stopped})")
    if isinstance(model, VolumeGenerator) and model.steered_by:
        say(f"It is steered by these columns, where a row has them: {listing(model.steered_by)}")
    if model.provenance["people"] < FEW_PEOPLE:
        say("With so few people, synthetic scans resemble the real ones. Do not treat them as new people.")


def demo(
    output: Output = Path("demo"),
    volumes: Annotated[bool, Option("--volumes", help="Use 4D scans of a phantom.")] = False,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Simulate a cohort, fit a generator, sample from it, and report on the result."""
    import boldsmith

    with progress_bars() as progress:
        report = boldsmith.demo(
            output, volumes=volumes, seed=seed, device=device, overwrite=overwrite, progress=progress
        )
    show(report.summary())
    say(f"Synthetic scans are in {output / 'synthetic'}. Open {output / 'report' / 'report.html'}")
