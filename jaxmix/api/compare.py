"""Comparing fits."""

from collections.abc import Sequence
from typing import Any

from jaxmix.analysis.comparison.comparison import Comparison
from jaxmix.api.result import Fit
from jaxmix.api.settings import computing


def compare(
    *fits: Fit,
    names: Sequence[str] | None = None,
    data: Any = None,
    draws: int = 200,
    seed: int = 0,
) -> Comparison:
    """Compare fits to the same rows: by AIC, by tests, and by what they conclude.

    Args:
        fits: Two or more.
        names: One for each fit. By default, its family.
        data: The data that were fitted, which only loaded fits need.
        draws: Of the bootstrap, for each pair that is not nested and each of the two as the null.
        seed: Of the simulations.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise TypeError("`compare` takes two or more fits, each as an argument of its own.")
    fitted = [fit._fitted for fit in fits]
    if names is None:
        labels = [one.specification.family.label for one in fitted]
        names = [
            f"{label} {i}" if labels.count(label) > 1 else label
            for i, label in enumerate(labels, 1)
        ]
    names = [str(name) for name in names]
    if len({*names} - {"data"}) != len(fits) or len(names) != len(fits):
        raise ValueError(
            f"`names` must be {len(fits)} different names, none of them `data`, but got {names}."
        )
    if data is not None:
        fitted = [one.with_rows_from(data) for one in fitted]
    with computing():
        return Comparison(dict(zip(names, fitted, strict=True)), draws, seed)
