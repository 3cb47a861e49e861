"""Plots of fits and laws. Each with one panel takes `ax=` and returns its axes; the others a figure."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxmix.analysis.figures import diagnostics
from jaxmix.analysis.figures.canvas import AS_TEXT, COLOURS, given_or_new, legend, new_figure
from jaxmix.api.result import Fit
from jaxmix.laws.base import CountLaw, check_law
from jaxmix.messages import suggestion

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = [
    "group_effects",
    "laws",
    "residual_quantiles",
    "residuals",
    "residuals_against_mean",
    "rootogram",
]

MOST_NAMED_LEVELS, MOST_COUNTS = 25, 400
SCALES = {"mean": "log mean", "dispersion": "log dispersion", "zero": "logit of a zero"}
BODY, TAIL = 0.98, 1e-6  # the mass in the body's panel, and what is left beyond the tail's


def rootogram(fit: Fit, *, draws: int = 1000, seed: int = 0, ax: "Axes | None" = None) -> "Axes":
    """The observed frequencies hung from the expected, with a band from simulations."""
    ax = given_or_new(ax)
    diagnostics.rootogram(ax, fit.check(draws=draws, seed=seed).frequencies)
    return ax


def residual_quantiles(fit: Fit, *, seed: int = 0, ax: "Axes | None" = None) -> "Axes":
    """The randomized-quantile residuals against a normal law's quantiles."""
    ax = given_or_new(ax)
    diagnostics.residual_quantiles(ax, _unweighted(fit).residuals(seed=seed))
    return ax


def residuals_against_mean(fit: Fit, *, seed: int = 0, ax: "Axes | None" = None) -> "Axes":
    """The randomized-quantile residuals against the fitted mean, with their running quartiles."""
    ax, fit = given_or_new(ax), _unweighted(fit)
    diagnostics.residuals_against_mean(ax, fit.residuals(seed=seed), fit.predict())
    return ax


def residuals(fit: Fit, *, seed: int = 0) -> "Figure":
    """Both plots of the residuals, side by side."""
    figure, (left, right) = new_figure(1, 2)
    residual_quantiles(fit, seed=seed, ax=left)
    residuals_against_mean(fit, seed=seed, ax=right)
    return figure


def group_effects(
    fit: Fit, *, grouping: str | None = None, effect: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """One effect of one grouping, by default the first, in each level: sorted, with 95 % intervals."""
    if not fit.group_sd:
        raise ValueError("This fit has no group effects to plot.")
    grouping = _chosen("grouping", grouping, list(fit.group_sd))
    effect = _chosen("effect", effect, list(fit.group_sd[grouping].index))
    table = pd.DataFrame(
        {
            "mode": fit.group_effects[grouping][effect],
            "margin": 1.96 * fit.group_effects_sd[grouping][effect],
        }
    ).sort_values("mode")
    ax, y, is_few = given_or_new(ax), np.arange(len(table)), len(table) <= MOST_NAMED_LEVELS
    ax.hlines(
        y,
        table["mode"] - table["margin"],
        table["mode"] + table["margin"],
        color=COLOURS[5],
        linewidth=1,
    )
    ax.plot(table["mode"], y, "o", color=COLOURS[0], markersize=4 if is_few else 2)
    ax.axvline(0, color="black", linewidth=0.6)
    if is_few:
        labels = [":".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in table.index]
        ax.set_yticks(y, labels, fontsize="small", **AS_TEXT)
    part = next(x.part for x in fit._fitted.specification.groups if x.name == grouping)
    ax.set_xlabel(f"effect on the {SCALES[part]}: {effect}", **AS_TEXT)
    ax.set_ylabel(grouping if is_few else f"{grouping}, by rank", **AS_TEXT)
    return ax


def laws(*laws: CountLaw, names: list[str] | None = None) -> "Figure":
    """The laws' probabilities overlaid: the body, and the tail on a log scale."""
    if not laws:
        raise TypeError("`laws` takes one or more laws, each as an argument of its own.")
    for law in laws:
        check_law(law)
        if law.batch_shape:
            raise ValueError(
                f"Each law must be a single one, not a batch of shape {law.batch_shape}."
            )
    figure, axes = new_figure(1, 2)
    for ax, level, title in zip(axes, (BODY, 1 - TAIL), ("Body", "Tail"), strict=True):
        low, high = min(law.icdf(1 - BODY) for law in laws), max(law.icdf(level) for law in laws)
        count = np.unique(np.linspace(0 if low < high / 4 else low, high, MOST_COUNTS).round())
        style = ".-" if len(count) < 60 else "-"
        lines = [
            ax.plot(count, np.exp(law.log_prob(count)), style, color=COLOURS[i % len(COLOURS)])[0]
            for i, law in enumerate(laws)
        ]
        ax.set(xlabel="count", ylabel="probability")
        ax.set_title(title, loc="left", fontsize="medium")
    axes[0].set_ylim(bottom=0)
    axes[1].set_yscale("log")
    axes[1].set_ylim(bottom=max(axes[1].get_ylim()[0], TAIL**2))
    legend(axes[1], lines, names or [type(law).__name__ for law in laws])
    return figure


def _unweighted(fit: Fit) -> Fit:
    """With each row as often as it stands, so that each observation is a point."""
    return Fit(fit._fitted.repeated())


def _chosen(what: str, name: str | None, choices: list[str]) -> str:
    if name is not None and name not in choices:
        raise ValueError(f"The fit has no {what} `{name}`. {suggestion(name, choices)}")
    return name or choices[0]
