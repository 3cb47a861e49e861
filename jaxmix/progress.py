"""A progress bar for long work."""

from collections.abc import Collection, Iterable
from typing import TypeVar

T = TypeVar("T")
DELAY = 3  # seconds before the bar appears


def progress(items: Collection[T], description: str) -> Iterable[T]:
    """It shows on a terminal or in a notebook, and not in a log."""
    from tqdm.auto import tqdm  # in a notebook, importing it looks for widgets

    return tqdm(items, description, delay=DELAY, disable=None, leave=False)
