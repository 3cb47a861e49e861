"""What the search needs of an objective."""

from typing import Any, Protocol, Self

import numpy as np
from jax.sharding import Mesh
from jax.tree_util import Partial
from jaxtyping import Bool, Float

from jaxmix.likelihood.independent import Quadratic

type Params = Float[np.ndarray, "sets n"]
type Values = Float[np.ndarray, " sets"]
type Chosen = Bool[np.ndarray, " sets"]


class Sets(Protocol):
    """What a step needs to know of the sets."""

    @property
    def nobs(self) -> Any: ...

    @property
    def is_held(self) -> Any: ...

    @property
    def mesh(self) -> Mesh | None: ...


class Objective(Protocol):
    @property
    def batch(self) -> Sets: ...

    def expand(self, params: Params, chosen: Chosen, ceiling: Values) -> tuple[Quadratic, Self]:
        """The chosen sets' values, gradients and Hessians; and the objective with what it has learnt.

        A point whose value is above the ceiling cannot become the best, so its Hessian may be stale.
        """

    def traceable(self) -> Partial:
        """A lone set's value, as a function that can go into `jit`, for an optimizer's line search."""
