"""The little that summaries and predictions need to know of the fitted rows."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxmix.analysis.effect_errors import ByLevel, EffectErrors
from jaxmix.analysis.provenance import signature
from jaxmix.effects.terms.base import Information
from jaxmix.estimate.results import Estimate
from jaxmix.formula.specification import Source
from jaxmix.likelihood.sensitivity import effect_covariances, effect_responses
from jaxmix.model.design import Design
from jaxmix.model.padding import grown, own_levels, padded_width, with_padding
from jaxmix.model.regression import CountRegression


class Digest(NamedTuple):
    """As a file holds it."""

    nobs: int
    used_rows: int  # fewer than the observations, under weights
    fingerprint: Float[np.ndarray, " sums"]
    separated_rows: int  # those that an infinite coefficient fits
    separated_levels: list[str]  # a reference level has no coefficient to name it
    effect_covariances: ByLevel
    effect_responses: ByLevel  # of the standard effects, to the errors of the mean's coefficients
    effect_errors: EffectErrors | None = None  # with no groups, or in a file of version 1
    signature: Float[np.ndarray, " 2"] | None = None  # a file of version 1 has none


class LazyDigest:
    """The same attributes, each found from the rows when it is first wanted."""

    def __init__(self, design: Design, source: Source, estimate: Estimate) -> None:
        assert estimate.by_row is not None
        self._design, self._source, self._estimate = design, source, estimate
        self._informative, self._separated, information = estimate.by_row
        self._information = information
        self.nobs, self.used_rows = int(design.times.sum()), int(np.count_nonzero(design.weight))
        self.separated_rows = int(np.count_nonzero(self._separated))

    @functools.cached_property
    def fingerprint(self) -> np.ndarray:
        return self._design.fingerprint()

    @functools.cached_property
    def signature(self) -> np.ndarray:
        return signature(self._design)

    @functools.cached_property
    def separated_levels(self) -> list[str]:
        return [
            f"{name} = {level}"
            for name, labels in self._source.labels.items()
            for level in sorted(set(labels[self._separated]) - set(labels[self._informative]))
        ]

    @functools.cached_property
    def effect_covariances(self) -> ByLevel:
        if not self._design.terms:
            return ()
        return own_levels(effect_covariances(*self._padded_posterior()), self._design)

    @functools.cached_property
    def effect_responses(self) -> ByLevel:
        if not self._design.terms:
            return ()
        shifts = self._estimate.parts["mean"].errors @ self._design.predictors["mean"].columns
        model, design, information = self._padded_posterior()
        padded = grown(shifts.T, len(design.count), padded_width(*shifts.shape))
        responses = own_levels(effect_responses(model, design, information, padded), self._design)
        return tuple(x[..., : len(shifts)] for x in responses)

    @functools.cached_property
    def effect_errors(self) -> EffectErrors | None:
        return EffectErrors.of(self._estimate, self._design) if self._design.terms else None

    def _padded_posterior(self) -> tuple[CountRegression, Design, Information]:
        model, design = with_padding(self._estimate.model, self._design)
        return model, design, jax.tree.map(lambda x: grown(x, len(design.count)), self._information)
