"""Maximum-likelihood estimation."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import bayesmed as bm
from benchmarks.scenarios import make_response_formulas
from tests.support.oracle import ReferenceModel


@pytest.mark.parametrize("family", ["gaussian", "flexible"])
def test_complete_data_estimates_match_statsmodels(family):
    data = bm.simulate("B.I", random_seed=1).full
    model = bm.Model(data, "t", "m ~ t + x", "y ~ t * m + x", family={"y": family})
    result = model.maximum_likelihood()
    mediator, outcome = (
        smf.logit("m ~ t + x", data).fit(disp=False),
        smf.ols("y ~ t * m + x", data).fit(),
    )
    log_likelihood_ratio = result.log_likelihood - mediator.llf - outcome.llf
    assert (
        abs(log_likelihood_ratio) < 1e-6 if family == "gaussian" else 0 < log_likelihood_ratio < 12
    )  # 8 more shape parameters
    tolerance = 1e-5 if family == "gaussian" else 1e-3
    for response, expected in (("m", mediator), ("y", outcome)):
        actual = result.coefficients.loc[[f"{response} ~ {term}" for term in expected.params.index]]
        np.testing.assert_allclose(actual["estimate"], expected.params, atol=tolerance)
        np.testing.assert_allclose(actual["se"], expected.bse, rtol=0.1)


def test_incomplete_data_estimates_maximize_brute_force_likelihood():
    truth = ReferenceModel("bernoulli", "bernoulli", "A4", {"y ~ m": 2.0})
    data = truth.simulate_data(400, seed=2)
    result = truth.make_model(data, missingness=make_response_formulas("A4")).maximum_likelihood()
    estimates = result.coefficients["estimate"].to_dict()

    def compute_log_likelihood(changes):
        return (
            ReferenceModel("bernoulli", "bernoulli", "A4", estimates | changes)
            .integrate_row_log_likelihoods(data)
            .sum()
        )

    assert compute_log_likelihood({}) == pytest.approx(result.log_likelihood, abs=1e-6)
    for name in ("observed(m) ~ m", "y ~ m"):
        assert (
            max(compute_log_likelihood({name: estimates[name] + step}) for step in (-0.02, 0.02))
            < result.log_likelihood
        )


def test_bootstrap_errors_match_normal_approximation():
    model = bm.simulate("B.II", random_seed=1).model(family={"y": "gaussian"})
    normal, resampled = model.maximum_likelihood(), model.maximum_likelihood(bootstrap=300)
    np.testing.assert_allclose(resampled.effects["se"], normal.effects["se"], rtol=0.2)


def test_diverging_coefficient_is_reported():
    with pytest.warns(bm.DiagnosticWarning, match="infinity"):
        result = (
            bm.simulate("two_modes", random_seed=1)
            .model(family={"y": "gaussian"})
            .maximum_likelihood()
        )
    assert "observed(y) ~ t" in result.diverging  # every treated outcome is observed
    assert np.isfinite(result.effects).all(axis=None)
