"""How long jobs tell their caller where they are. Library code never prints."""

from typing import Protocol


class Reporter(Protocol):
    def __call__(self, stage: str, done: float, note: str = "") -> None:
        """`done` runs from 0 to 1 within each stage."""


def silent(stage: str, done: float, note: str = "") -> None:
    """The default reporter."""
