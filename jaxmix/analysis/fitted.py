"""A finished fit's pieces, which every analysis starts from."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxmix.estimate.estimator import Estimate
from jaxmix.formula.specification import Specification
from jaxmix.model.design import Design


class Fitted(NamedTuple):
    specification: Specification
    design: Design
    labels: pd.DataFrame  # the fitted rows' label columns, under the index that names those rows
    estimate: Estimate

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
