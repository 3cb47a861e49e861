"""Figures and axes in one style."""

from typing import Any

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
GREY, ALARM = "0.75", COLOURS[1]
PANEL = 4.6, 3.4  # inches
AS_TEXT: dict[str, Any] = {"parse_math": False}  # for users' labels, in which `$` starts no formula


def new_figure(
    rows: int, columns: int, *, height: float = PANEL[1], **options: Any
) -> tuple[Any, list]:
    """The figure, and its axes in reading order."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            'Plots need matplotlib: `pip install matplotlib`, or the extra "plot".'
        ) from error
    size = PANEL[0] * columns, height * rows
    figure, axes = plt.subplots(
        rows, columns, figsize=size, layout="constrained", squeeze=False, **options
    )
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, list(axes.flat)


def given_or_new(ax: Any) -> Any:
    return new_figure(1, 1)[1][0] if ax is None else ax


def legend(ax: Any, handles: list, labels: list[str], **options: Any) -> None:
    for text in ax.legend(handles, labels, frameon=False, **options).get_texts():
        text.set(**AS_TEXT)
