"""Fits to real data, against glmmTMB and converged integrals."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxmix as jm
import oracles

OPTIONS = "dispersion_formula", "zero_inflation", "hurdle", "truncated"
PARTS = [
    ("coef", "se", "se"),
    ("zero_coef", "zero_se", "zero_coef_se"),
    ("dispersion_coef", "dispersion_se", "dispersion_coef_se"),
]
CASES = oracles.reference_fits()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_matches_the_reference(case):
    method = "laplace" if case["method"] == "laplace" else "quadrature"
    options = {name: case[name] for name in ("family", *OPTIONS) if name in case}
    fit = jm.fit(case["formula"], oracles.reference_data(case["data"]), method=method, **options)
    assert fit.converged
    assert bool(fit.boundary) == case["boundary"]
    assert fit.nobs == case["n"]
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-5 if case["group_sd"] else 1e-7)
    for coef, se, their_se in PARTS:
        if coef not in case:
            assert getattr(fit, coef) is None
            continue
        scale = pd.Series(case[their_se])
        assert_allclose((getattr(fit, coef) - pd.Series(case[coef])) / scale, 0, atol=1e-4)
        assert_allclose(getattr(fit, se) / scale, 1, rtol=1e-4)
    assert fit.group_sd.keys() == case["group_sd"].keys()
    for grouping, sd in case["group_sd"].items():
        assert fit.group_sd[grouping].to_dict() == pytest.approx(sd, rel=1e-4)
    for grouping, correlation in case.get("group_corr", {}).items():
        assert fit.group_corr[grouping].iloc[0, 1] == pytest.approx(correlation, abs=1e-4)
    assert (fit.dispersion or 0) == pytest.approx(case.get("dispersion") or 0, rel=1e-4)


@pytest.mark.parametrize(
    ("load", "name"), [(jm.datasets.epilepsy, "epil"), (jm.datasets.grouse_ticks, "grouseticks")]
)
def test_the_shipped_data_are_the_reference_data_renamed(load, name):
    shipped, reference = load(), oracles.reference_data(name).replace(r"^y9", "199", regex=True)
    pd.testing.assert_frame_equal(shipped.set_axis(reference.columns, axis=1), reference)
