"""A finished fit's pieces, which every analysis starts from."""

from typing import Any, NamedTuple, Self

import numpy as np

from jaxmix.analysis.digest import Digest, LazyDigest
from jaxmix.analysis.provenance import has_modes, has_signature
from jaxmix.estimate.estimator import estimate
from jaxmix.estimate.integration import Integration
from jaxmix.estimate.results import Estimate
from jaxmix.formula.observed import read_rows, with_own_groups
from jaxmix.formula.specification import Source, Specification
from jaxmix.formula.tables.frames import row_index, snapshot
from jaxmix.model.design import Design


class Fitted(NamedTuple):
    specification: Specification
    estimate: Estimate
    digest: Digest | LazyDigest
    rows: tuple[Design, Source] | None  # a file does not hold them

    @classmethod
    def of(
        cls, specification: Specification, design: Design, source: Source, estimate: Estimate
    ) -> Self:
        return cls(specification, estimate, LazyDigest(design, source, estimate), (design, source))

    @property
    def design(self) -> Design:
        return self._required_rows()[0]

    @property
    def source(self) -> Source:
        return self._required_rows()[1]

    def repeated(self) -> Self:
        """With each row as often as its weight says."""
        return self._replace(rows=(self.design.repeated(), self.source))

    def with_rows_from(self, data: Any) -> Self:
        """The data must be those that were fitted."""
        specification = self.specification
        design, new, positions = read_rows(specification, data)
        if not self.was_fitted_to(design):
            raise ValueError("`data` has other rows than those that were fitted.")
        for encoder, term in zip(specification.groups, new.terms, strict=True):
            if not np.array_equal(np.unique(term.codes), np.arange(len(encoder.levels))):
                raise ValueError(f"`data` has other groups in `{encoder.name}` than were fitted.")
        design, known = with_own_groups(specification, design, new), self.digest.signature
        if not (
            has_modes(design, self.estimate) if known is None else has_signature(design, known)
        ):
            raise ValueError(
                "`data` has other rows than those that were fitted: its groups, or the values of "
                "another column, are not in the rows that they were in."
            )
        source = Source(snapshot(data), positions, row_index(data)[positions], {})
        return self if self.rows else self._replace(rows=(design, source))

    def refit(self, design: Design, **changes: Any) -> Estimate:
        """The same family and method, but for these arguments of `estimate`."""
        own: dict = {"integration": self.integration, "is_restricted": self.estimate.is_restricted}
        return estimate(self.specification.family, design, **own | changes)

    def again(self, **changes: Any) -> Self:
        return self.of(
            self.specification, self.design, self.source, self.refit(self.design, **changes)
        )

    def was_fitted_to(self, design: Design) -> bool:
        """Whether it has the fitted rows, in any order."""
        return np.allclose(design.fingerprint(), self.digest.fingerprint, rtol=1e-9, atol=0)

    @property
    def integration(self) -> Integration:
        if self.estimate.nodes:
            return Integration.IMPROVED
        # Under REML, Laplace's method takes another form when it is asked for by name.
        was_tried = self.estimate.is_restricted and self.estimate.error is not None
        return Integration.AS_NEEDED if was_tried else Integration.LAPLACE

    @property
    def nobs(self) -> int:
        return self.digest.nobs

    @property
    def parameters(self) -> int:
        """How many were estimated. One that ended on a boundary counts; an aliased one does not."""
        coefficients = sum(part.basis.rank for part in self.estimate.parts.values())
        return coefficients + sum(len(group.covariance.entries) for group in self.estimate.groups)

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.estimate.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self.parameters - 2 * self.estimate.loglik

    def _required_rows(self) -> tuple[Design, Source]:
        if self.rows is None:
            raise ValueError(
                "This needs rows, and a saved fit holds none. Pass `data` where the call takes it, "
                "or give the fitted data to `jm.load(path, data=data)`."
            )
        return self.rows
