"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from boldsmith.errors import InputError

if TYPE_CHECKING:
    from boldsmith.cohort import Cohort

CohortPath = Annotated[Path, Argument(metavar="COHORT", help="A cohort table, or a folder with cohort.tsv.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace this command's earlier output.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Tr = Annotated[float | None, Option(help="Seconds per frame; overrides the table and the sidecars.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=VALUE", help="Keep matching scans. Repeat a column to allow several values."),
]


def assignments(texts: list[str] | None) -> list[tuple[str, str]]:
    """Split each COLUMN=VALUE."""
    if malformed := [text for text in texts or [] if "=" not in text]:
        raise InputError(f"Expected COLUMN=VALUE, got {malformed[0]!r}.")
    return [(name.strip(), value.strip()) for name, _, value in (text.partition("=") for text in texts or [])]


def selection(where: list[str] | None) -> dict[str, list[str]]:
    pairs = assignments(where)
    return {name: [value for other, value in pairs if other == name] for name, _ in pairs}


def read_cohort(path: Path, tr: float | None, where: list[str] | None) -> "Cohort":
    from boldsmith.cohort import Cohort

    return Cohort.read(path, tr=tr, where=selection(where))
