"""The likelihood of each registered family, against its reference and finite differences."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayesmed as bm
from tests.support.oracle import (
    FAMILY_NAMES,
    ReferenceModel,
    assert_gradient_matches,
    compute_row_log_likelihoods,
    select_rows_by_pattern,
)
from tests.support.references import SinhArcsinh

ASSUMPTIONS = ["A1", "A2", "A3", "A4", "MAR"]


@pytest.mark.parametrize("assumption", ASSUMPTIONS)
@pytest.mark.parametrize("role", ["mediator", "outcome"])
@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_row_likelihoods_match_numerical_integration(family, role, assumption):
    pair = (family, "gaussian") if role == "mediator" else ("gaussian", family)
    truth = ReferenceModel(*pair, assumption)
    data = truth.simulate_data(150, seed=2)
    rows = compute_row_log_likelihoods(truth.make_model(data), truth.expand_coefficients())
    subset = select_rows_by_pattern(data, 1)
    np.testing.assert_allclose(
        rows[subset.index], truth.integrate_row_log_likelihoods(subset, 501), atol=1e-4
    )


@pytest.mark.parametrize("family", ["gaussian", "sinh_arcsinh", "student_t"])
@pytest.mark.parametrize(
    "changes",
    [{"y ~ m": 5.0, "y ~ sigma": 0.2}, {"observed(m) ~ m": 8.0, "observed(y) ~ y": -8.0}],
    ids=["y almost determines m", "steep selection"],
)
def test_peaked_integrands_are_accurate_at_the_default_tolerance(family, changes):
    truth = ReferenceModel(family, family, "A3", changes)
    data = truth.simulate_data(200, seed=3)
    rows = compute_row_log_likelihoods(truth.make_model(data), truth.coefficients, 2e-4)
    subset = select_rows_by_pattern(data)
    np.testing.assert_allclose(
        rows[subset.index], truth.integrate_row_log_likelihoods(subset, 2401), atol=3e-3
    )


def test_large_counts_are_summed_accurately():
    changes = {
        "m ~ Intercept": 3.5,
        "y ~ m": 0.02,
        "y ~ t:m": 0.0,
        "observed(m) ~ m": 0.02,
        "m ~ x": 0.1,
    }
    truth = ReferenceModel("poisson", "gaussian", "A1", changes)
    data = truth.simulate_data(100, seed=1)
    rows = compute_row_log_likelihoods(truth.make_model(data), truth.coefficients, 2e-4)
    np.testing.assert_allclose(rows, truth.integrate_row_log_likelihoods(data), atol=1e-3)


@pytest.mark.parametrize("family", ["flexible", "gaussian", "sinh_arcsinh", "bernoulli_probit"])
def test_heckman_matches_its_definition(family):
    truth = ReferenceModel("bernoulli", family, "A3", {"observed(m) ~ Intercept": 50.0})
    data, rho = truth.simulate_data(40, seed=4), -0.6
    named = {name: value for name, value in truth.coefficients.items() if "observed(m)" not in name}
    named["observed(y) ~ rho"] = rho
    del named["observed(y) ~ y"]
    rows = compute_row_log_likelihoods(truth.make_model(data, missingness=bm.Heckman()), named)

    def compute_log_likelihood(row):
        values = {"t": row.t, "x": row.x, "m": row.m}
        response_eta, eta = 0.3 + 0.2 * row.t - 0.3 * row.x, truth.compute_predictor("y", values)

        def compute_response_probability(z):
            return stats.norm.cdf((response_eta + rho * z) / np.sqrt(1 - rho**2))

        if np.isnan(row.y):
            joint = stats.norm.sf(response_eta)
        elif family == "bernoulli_probit":
            limits = (-eta, np.inf) if row.y else (-np.inf, -eta)
            joint = integrate.quad(
                lambda z: stats.norm.pdf(z) * compute_response_probability(z), *limits
            )[0]
        else:
            y = truth.make_distribution("y", values)
            z = y.compute_score(row.y) if isinstance(y, SinhArcsinh) else (row.y - eta) / y.std()
            joint = y.pdf(row.y) * compute_response_probability(z)
        return np.log(truth.make_distribution("m", values).pdf(row.m) * joint)

    np.testing.assert_allclose(
        rows, [compute_log_likelihood(row) for row in data.itertuples()], atol=1e-6
    )


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_gradients_match_finite_differences(family):
    for pair in ((family, "sinh_arcsinh"), ("lognormal", family)):
        truth = ReferenceModel(*pair, "A3", {"y ~ m": 0.1} if pair[0] != "categorical" else {})
        model = truth.make_model(truth.simulate_data(80, seed=5))
        assert_gradient_matches(model)
        assert_gradient_matches(model, latent=True)
