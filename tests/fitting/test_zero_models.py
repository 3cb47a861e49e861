"""Zero models and dispersion formulas, at their limits above all."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose

import jaxmix as jm
import oracles

SPREAD, EVEN = [0, 0, 1, 9, 2, 14, 5, 30], [2, 3] * 4
ZERO_HEAVY = [0] * 5 + [4, 5, 6]


def two_levels(a, b):
    return pd.DataFrame({"y": [*a, *b], "g": ["a"] * len(a) + ["b"] * len(b)})


def test_a_hurdle_is_a_binomial_and_a_truncated_fit(dozen):
    hurdle = jm.fit("y ~ x", dozen, hurdle="~ 1")
    truncated = jm.fit("y ~ x", dozen[dozen.y > 0], truncated=True)
    assert_allclose(
        [*hurdle.zero_coef, *hurdle.zero_se], [np.log(2 / 10), np.sqrt(1 / 2 + 1 / 10)], 1e-6
    )
    assert_allclose(hurdle.loglik, truncated.loglik + 2 * np.log(2 / 12) + 10 * np.log(10 / 12))
    assert_allclose(hurdle.predict(dozen), truncated.predict(dozen) * 10 / 12, rtol=1e-6)
    assert isinstance(hurdle.law(), jm.Hurdle)
    assert "Logit of a zero" in hurdle.summary()


def test_no_extra_zeros_is_a_boundary():
    fit = jm.fit("y ~ 1", {"y": [0, *EVEN * 3]}, family="poisson", zero_inflation="~ 1")
    assert (fit.converged, fit.boundary) == (True, ("zero:Intercept",))
    assert_allclose(
        [*fit.coef, *fit.se, *fit.zero_coef], [np.log(60 / 25), 60**-0.5, -np.inf], 1e-6
    )


def test_a_level_with_no_extra_zeros_has_an_infinite_coefficient():
    with pytest.warns(jm.DataWarning, match=r"`zero:g\[T.b\]` is infinite"):
        fit = jm.fit("y ~ g", two_levels(ZERO_HEAVY, EVEN), family="poisson", zero_inflation="~ g")
    mean = scipy.optimize.brentq(lambda m: m / -np.expm1(-m) - 5, 1, 9)
    assert (fit.converged, fit.boundary) == (True, ("zero:g[T.b]",))
    assert_allclose(fit.coef, np.log([mean, 2.5 / mean]), rtol=1e-6)
    assert_allclose(fit.zero_coef, [np.log(mean * 8 / 15 - 1), -np.inf], rtol=1e-6)


def test_a_level_with_no_overdispersion_has_an_infinite_coefficient():
    with pytest.warns(jm.DataWarning, match=r"`dispersion:g\[T.b\]` is infinite"):
        fit = jm.fit("y ~ g", two_levels(SPREAD, EVEN), dispersion_formula="~ g")
    alone = jm.fit("y ~ 1", {"y": SPREAD})
    assert (fit.converged, fit.dispersion) == (True, None)
    assert_allclose(fit.dispersion_coef, [np.log(alone.dispersion), -np.inf], rtol=1e-5)
    assert_allclose(fit.loglik, alone.loglik - 11.613812, atol=1e-6)
    assert_allclose(fit.law().dispersion[::8], [alone.dispersion, 0], rtol=1e-5, atol=1e-8)


def test_a_truncated_level_of_ones_has_an_infinite_coefficient():
    with pytest.warns(jm.DataWarning, match="all 1 .*g = b"):
        fit = jm.fit("y ~ g", two_levels(SPREAD[2:], [1, 1, 1]), truncated=True)
    assert_allclose(fit.loglik, jm.fit("y ~ 1", {"y": SPREAD[2:]}, truncated=True).loglik)
    assert_allclose(fit.predict()[-1], 1)


def test_a_truncated_fit_can_end_at_the_logarithmic_series():
    y = np.array([1] * 30 + [2] * 3 + [40, 300])
    with pytest.warns(jm.DataWarning) as caught:
        fit = jm.fit("y ~ 1", {"y": y}, truncated=True)
    assert len(caught) == 2
    assert (fit.coef["Intercept"], fit.dispersion) == (-np.inf, np.inf)
    limit = scipy.optimize.minimize_scalar(
        lambda p: -scipy.stats.logser.logpmf(y, p).sum(), bounds=(0.5, 1), options={"xatol": 1e-10}
    )
    assert_allclose(fit.loglik, -limit.fun, atol=1e-6)
    assert_allclose(fit.predict(), y.mean(), rtol=1e-5)


def test_a_row_with_no_exposure_adds_nothing_to_a_hurdle(dozen):
    data = pd.concat([dozen, pd.DataFrame({"y": [0], "x": 1, "e": 0})])
    fit, want = (jm.fit("y ~ x + offset(log(e))", frame, hurdle="~ 1") for frame in (data, dozen))
    assert_allclose([fit.loglik, *fit.predict()], [want.loglik, *want.predict(), 0])


def test_the_inverse_gaussian_by_name_or_class_is_at_the_maximum(dozen):
    fit = jm.fit("y ~ 1", dozen, family="pig")
    loglik = lambda d: float(
        sum(oracles.poisson_inverse_gaussian_logpmf(k, 74 / 12, d) for k in dozen.y)
    )
    best = scipy.optimize.minimize_scalar(lambda d: -loglik(d), bounds=(0.1, 20))
    assert_allclose(
        [*np.exp(fit.coef), fit.dispersion, fit.loglik], [74 / 12, best.x, -best.fun], 1e-5
    )
    assert jm.fit("y ~ 1", dozen, family=jm.PoissonInverseGaussian).summary() == fit.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truncated": True}, "`y` is 0 in row 0"),
        ({"hurdle": "~ 1", "zero_inflation": "~ 1"}, "at most one"),
        ({"hurdle": "y ~ x"}, "`~ terms`"),
        ({"dispersion_formula": "~ xx"}, "no column `xx`"),
        ({"dispersion_formula": "~ x", "family": "poisson"}, "no dispersion"),
    ],
)
def test_bad_options_are_explained(dozen, options, message):
    with pytest.raises(ValueError, match=message):
        jm.fit("y ~ x", dozen, **options)


@pytest.mark.parametrize("option", ["hurdle", "zero_inflation"])
def test_a_level_of_zeros_in_both_parts_predicts_zero(option):
    data = two_levels([0] * 6, ZERO_HEAVY)
    with pytest.warns(jm.DataWarning):
        fit = jm.fit("y ~ g", data, family="poisson", **{option: "~ g"})
    assert_allclose(fit.predict(data), [0] * 6 + [15 / 8] * 8, atol=1e-6)
