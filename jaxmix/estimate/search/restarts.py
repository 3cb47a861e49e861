"""Where to search again, given the first maximum: the places where small samples have others.

The rules and their constants come from the random problems of tests/problems.py.
docs/accuracy.md has the results.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.objectives.base import Chosen, Params
from jaxmix.estimate.search.point import Point
from jaxmix.estimate.start import Starts
from jaxmix.model.families import Zeros

# Restarts from a root this near to 0, or this far from it, find whichever kind the first search missed.
NEAR, FAR, FAR_SD = 1e-4, 2.5, 1.0
# Coefficients of the zeros or the dispersion with a larger standard error than this can have several
# maxima. So many of them are each tried from both sides.
VAGUE, MOST_VAGUE = 0.5, 4
STEEP = 10.0  # a slope, for each SD of its column, that leaves a mean to only a few rows
# With groups a restart is costly, and not made for a root or an SD this many standard errors from 0.
CLEAR, CLEAR_SD = 10.0, 4.0
WIDE_SD = 3.0  # above this, groups of zeros can give Laplace's approximation several maxima


class Restart(NamedTuple):
    chosen: Chosen
    params: Params
    is_probe: Chosen | bool = False  # so near its own maximum that one look may settle it


def restarts(coordinates: Coordinates, starts: Starts, best: Point) -> Iterator[Restart]:
    family, start = coordinates.template.family, starts.first
    if starts.wide is not None:
        yield from _with_wide_groups(coordinates, starts.wide, best)
    yield from _with_wide_others(coordinates, starts, best)
    yield from _across_boundaries(coordinates, start, best)
    yield from _with_other_correlations(coordinates, start, best)
    yield from _either_side_of_vague(coordinates, start, best)
    if family.zeros.truncates and family.power == 1:
        yield from _with_steep_slopes(coordinates, best)


def _with_wide_groups(coordinates: Coordinates, wide: Params, best: Point) -> Iterator[Restart]:
    """A large dispersion, or extra zeros, can stand in for groups that differ by orders of magnitude.

    No small step leads from there to the other maximum: every coefficient must move with the SD.
    """
    places, sizes = coordinates.places.coef, abs(best.params)
    is_open = ~np.any(sizes > CLEAR * np.sqrt(best.variances), axis=1, where=coordinates.is_sd)
    is_inflated = coordinates.template.family.zeros is Zeros.INFLATED
    has_bumps = np.any(sizes > WIDE_SD, axis=1, where=coordinates.is_sd) | is_inflated
    at = places.get("dispersion", np.zeros(0, int))
    is_dispersed = np.any(~coordinates.is_root[at] | (sizes[:, at] > wide[:, at]), axis=1)
    yield Restart(is_open & (has_bumps | is_dispersed), wide)
    # A group of zeros may have a low rate, or extra zeros. Only a start at a low mean finds the first.
    low = wide.copy()
    low[:, places["mean"]] = 0
    yield Restart(is_open & has_bumps, low)


def _with_wide_others(coordinates: Coordinates, starts: Starts, best: Point) -> Iterator[Restart]:
    """Groups of zeros may have a low mean, or a high share of extra zeros: the SDs trade places."""
    if starts.others is not None:
        is_widened = coordinates.is_sd & (starts.others > starts.first)
        is_open = ~np.any(_is_clear(coordinates, best), axis=1, where=is_widened)
        yield Restart(is_open, starts.others)


def _across_boundaries(coordinates: Coordinates, start: Params, best: Point) -> Iterator[Restart]:
    is_root, is_sd = coordinates.is_root & ~np.asarray(coordinates.is_held), coordinates.is_sd
    at_zero, is_clear = best.at_zero, _is_clear(coordinates, best)
    for index in np.flatnonzero(is_root | is_sd):
        is_zero = at_zero[:, index]
        # They compete to explain the same spread, so one may have to leave 0 as another goes there.
        moved = np.where(is_zero, NEAR, FAR_SD)[:, None]
        restart = np.where((is_root | is_sd) & at_zero, moved, best.params)
        far = FAR_SD if is_sd[index] else np.maximum(FAR, start[:, index])
        restart[:, index] = np.where(is_zero, far, NEAR)
        yield Restart(~is_clear[:, index], restart, ~is_zero)
        if is_root[index] and is_sd.any():
            rival = np.where(is_sd, NEAR, restart)
            rival[:, index] = far
            is_open = ~is_clear[:, index] & ~is_clear[:, is_sd].any(axis=1)
            yield Restart(is_zero | is_open, rival)


def _with_other_correlations(
    coordinates: Coordinates, start: Params, best: Point
) -> Iterator[Restart]:
    """In a few groups, a correlation can have a maximum on each side of 0."""
    is_sd = coordinates.is_sd
    for factor in coordinates.places.group_factors:
        for index in factor.entries[~factor.is_sd]:
            first = factor.entries[0]
            found = best.params[:, first] * best.params[:, index]
            mirrored = np.where(is_sd, NEAR, start)
            mirrored[:, first] = start[:, first]
            mirrored[:, index] = -np.copysign(start[:, first], found)
            yield Restart(~_is_clear(coordinates, best)[:, first], mirrored)


def _either_side_of_vague(
    coordinates: Coordinates, start: Params, best: Point
) -> Iterator[Restart]:
    is_other = np.zeros(start.shape[1], bool)
    for part, places in coordinates.places.coef.items():
        is_other[places] = part != "mean"
    is_other &= ~coordinates.is_root & ~np.asarray(coordinates.is_held)
    is_vague = is_other & (best.variances > VAGUE**2)
    is_vague &= is_vague.cumsum(axis=1) <= MOST_VAGUE
    for index in np.flatnonzero(is_vague.any(axis=0)):
        for shift in (-FAR, FAR):
            yield Restart(is_vague[:, index], start + shift * np.eye(len(is_other))[index])


def _with_steep_slopes(coordinates: Coordinates, best: Point) -> Iterator[Restart]:
    """A truncated NB1 has a law even at a mean of 0, so steep slopes can make other maxima."""
    level, *slopes = coordinates.places.coef["mean"]
    is_held = np.asarray(coordinates.is_held)
    is_vague = best.variances[:, slopes].max(axis=1, initial=0) > (VAGUE / 2) ** 2
    for shift in (0, -FAR):
        steep = best.params.copy()
        steep[:, slopes] *= FAR
        steep[:, level] += shift * np.sign(steep[:, level])
        yield Restart(is_vague, steep)
    # Far out along each axis, other rows are the ones that keep a mean.
    for index in [index for index in slopes if not is_held[index]][:MOST_VAGUE]:
        for slope in (-STEEP, STEEP):
            steep = best.params.copy()
            steep[:, slopes], steep[:, level] = 0, -STEEP
            steep[:, index] = slope
            yield Restart(is_vague, steep)


def _is_clear(coordinates: Coordinates, best: Point) -> Bool[np.ndarray, "sets n"]:
    margin = np.where(coordinates.is_sd, CLEAR_SD, CLEAR) * np.sqrt(best.variances)
    is_clear, is_sd = abs(best.params) > margin, coordinates.is_sd
    # One clear SD shows that there are many groups, and then a small one has no rival either.
    has_many = (is_clear & is_sd).any(axis=1, keepdims=True)
    return (is_clear | (has_many & is_sd & ~best.at_zero)) & is_sd.any()
