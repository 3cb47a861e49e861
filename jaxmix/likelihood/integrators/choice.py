"""The integrator that a design's structure allows, at a given effort."""

import jax
import numpy as np

from jaxmix.likelihood.integrators import propagation, quadrature
from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.likelihood.integrators.laplace import Laplace
from jaxmix.likelihood.integrators.nothing import Nothing
from jaxmix.likelihood.integrators.propagation import Propagation
from jaxmix.likelihood.integrators.quadrature import Quadrature
from jaxmix.likelihood.integrators.trapezoid import Trapezoid
from jaxmix.model.design import Design

ENOUGH = 10**6  # stands for as many nodes as the trapezoid rule takes
LEVEL_ERROR = 1e-9  # that it is allowed in each level
LAPLACE = Laplace()  # a search asks for it at every step


def takes_quadrature(design: Design) -> bool:
    return bool(quadrature.ladder(design.solver))


def ladder(design: Design) -> tuple[int, ...]:
    """The numbers of nodes to try in turn."""
    if not takes_quadrature(design):
        return propagation.LADDERS[_parts(design)]
    return quadrature.ladder(design.solver) + (ENOUGH,) * (design.solver.line > 1)


def integrator(design: Design, nodes: np.ndarray) -> Integrator:
    """On so many nodes along each axis, for each set or for one.

    With none or one, it is Laplace's method: with one, in the program of quadrature if that applies.
    """
    if not design.terms:
        return Nothing()
    if np.any(nodes) and takes_quadrature(design):
        return Trapezoid(LEVEL_ERROR) if np.max(nodes) == ENOUGH else Quadrature(nodes)
    if np.max(nodes) <= 1:
        return LAPLACE
    own = Propagation.on(int(np.max(nodes)), _parts(design))
    return jax.tree.map(lambda x: np.broadcast_to(x, np.shape(nodes) + x.shape), own)


def _parts(design: Design) -> int:
    return len({term.part for term in design.terms})
