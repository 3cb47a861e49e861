"""The integrator that a design's structure allows, at a given effort."""

from typing import Any

import numpy as np

from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.likelihood.integrators.laplace import Laplace
from jaxmix.likelihood.integrators.nothing import Nothing
from jaxmix.likelihood.integrators.quadrature import Quadrature
from jaxmix.model.design import Design


def integrator(design: Design, nodes: Any) -> Integrator:
    """On so many nodes along each axis. With none it is Laplace's method."""
    if not design.terms:
        return Nothing()
    return Quadrature(nodes) if np.any(nodes) else Laplace()
