"""The best maximum so far, and when a further climb is not worth finishing."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from jaxmix.estimate.objectives.base import Chosen, Values
from jaxmix.estimate.search.loop import Search, Status
from jaxmix.estimate.search.point import Point

# A climb is returning if it has a decrement below the first of these, and its next step ends within
# the second of the rival: in each coordinate's standard error, or in its unit if that is less.
NEARLY_THERE, SAME_PLACE = 2.0, 0.1
STALLED = Status.STEP_LIMIT, Status.NOT_FINITE, Status.NOT_A_MAXIMUM


class Rival(NamedTuple):
    point: Point
    is_even: Bool[np.ndarray, " n"]  # the coordinates whose sign is of no account
    heights: Float[np.ndarray, "climbs sets"]  # each earlier climb's `height`
    error: Values | float = 0  # of those heights
    has_stalled: Chosen | bool = False  # an earlier climb ended at no maximum
    is_probe: Chosen | bool = False  # it starts so near its maximum that one look may settle it

    @classmethod
    def first(cls, found: Search, is_even: np.ndarray) -> Self:
        return cls(found.best, is_even, np.empty((0, len(found.status)))).knowing(found)

    def knowing(self, other: Search) -> Self:
        if other.height is None:
            return self
        error = np.fmax(self.error, abs(other.best.value - other.height))
        stalled = self.has_stalled | np.isin(other.status, STALLED)
        heights = np.vstack([self.heights, other.height])
        return self._replace(heights=heights, error=error, has_stalled=stalled)

    def outdoes(self, other: Point) -> Chosen:
        """Whether the climb that is at `other` is bound for a lower maximum, or for this one."""
        # A quadratic would gain half the decrement; four times that leaves room for other shapes.
        is_lower = other.value - 2 * other.decrement > self.point.value + 2 * self.error
        reach = SAME_PLACE * np.minimum(np.sqrt(self.point.variances), 1)
        bound, best = (
            np.where(self.is_even, abs(x), x)
            for x in (other.params + other.step, self.point.params)
        )
        returns = (abs(bound - best) < reach).all(axis=1)
        returns &= (other.decrement < NEARLY_THERE) & (other.value > self.point.value - self.error)
        return (is_lower & self.is_probe) | returns
