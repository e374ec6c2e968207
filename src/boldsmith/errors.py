"""The one exception that stands for a user's mistake rather than a fault in boldsmith."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the remedy."""


def listing(items: Iterable[object], most: int = 25, separator: str = ", ") -> str:
    """Join items for a message, with a count in place of a long tail."""
    texts = [str(item) for item in items]
    tail = [f"and {len(texts) - most} more"] if len(texts) > most else []
    return separator.join(texts[:most] + tail)
