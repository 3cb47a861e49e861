"""A finished fit's pieces, which every analysis starts from."""

from typing import NamedTuple

import numpy as np

from jaxmix.estimate.estimator import Estimate, estimate
from jaxmix.formula.specification import Source, Specification
from jaxmix.model.design import Design


class Fitted(NamedTuple):
    specification: Specification
    design: Design
    source: Source
    estimate: Estimate

    def refit(self, design: Design) -> Estimate:
        """The same family and method, on another design."""
        return estimate(
            self.specification.family, design, by_quadrature=self.estimate.nodes is not None
        )

    def was_fitted_to(self, design: Design) -> bool:
        """Whether it has the fitted rows, in any order."""
        return np.allclose(design.fingerprint(), self.design.fingerprint(), rtol=1e-9, atol=0)

    @property
    def nobs(self) -> int:
        return int(self.design.weight.sum())

    @property
    def parameters(self) -> int:
        """How many were estimated. One that ended on a boundary counts; an aliased one does not."""
        coefficients = sum(part.identified.whole.rank for part in self.estimate.parts.values())
        return coefficients + sum(len(group.factor.entries) for group in self.estimate.groups)

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.estimate.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self.parameters - 2 * self.estimate.loglik
