"""``Fit.idata`` in PyMC's predictive functions and in ArviZ's checks."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesmed as bm
from bayesmed.estimators import predictive_groups
from bayesmed.estimators.free_variables import draw_prior_thetas
from tests.support.native import PYTHON_MODE, make_model


@pytest.fixture(scope="module")
def flexible_fit():
    """Synthetic data in which respondents have higher outcomes, with a corrected mediator."""
    model = bm.simulate("C.III", 300, random_seed=1).model(family={"y": "gaussian"})
    return model.fit(100, method="laplace", random_seed=1, progressbar=False)


@pytest.mark.parametrize("missing", ["latent", "marginalize"])
def test_pymc_predicts_from_the_uncorrected_posterior(flexible_fit, missing):
    graph = flexible_fit.model.to_pymc(missing)
    predicted = pm.sample_posterior_predictive(
        flexible_fit.idata.isel(draw=slice(5)),
        graph,
        var_names=["coefficients", *(variable.name for variable in graph.observed_RVs)],
        random_seed=1,
        progressbar=False,
        compile_kwargs={"mode": PYTHON_MODE},
    ).posterior_predictive
    expected = flexible_fit._result.posterior.theta[:, :5, 2:]
    assert not np.allclose(flexible_fit.idata.posterior["coefficients"][:, :5], expected)
    np.testing.assert_allclose(predicted["coefficients"], expected, atol=1e-9)
    if missing == "latent":
        y = predicted["y"].where(predicted["observed(y)"] == 1)
    else:
        y = predicted["observed_data"].sel(variable="y")
    assert float(y.mean()) == pytest.approx(flexible_fit.model.data["y"].mean(), abs=0.15)


def test_predictions_are_computed_only_when_read(flexible_fit, monkeypatch):
    def raise_error(*arguments):
        raise AssertionError("computed")

    monkeypatch.setattr(predictive_groups, "draw_replicates", raise_error)
    monkeypatch.setattr(predictive_groups, "compute_effects", raise_error)
    idata = predictive_groups.make_inference_data(flexible_fit._result)
    assert "posterior_predictive" in repr(idata)
    for array in (idata.posterior_predictive["y"], idata.prior["nie"]):
        with pytest.raises(AssertionError, match="computed"):
            array.to_numpy()


def test_loo_pit_of_respondents_is_uniform(flexible_fit):
    pit = az.loo_pit(flexible_fit.idata)
    assert pit["y"].size == flexible_fit.model.data["y"].count()
    assert min(stats.kstest(pit[name], "uniform").pvalue for name in "my") > 0.1


def test_arviz_plots_have_a_panel_for_each_variable(flexible_fit):
    for plot in (
        az.plot_ppc_dist(flexible_fit.idata, num_samples=3),
        az.plot_loo_pit(flexible_fit.idata),
    ):
        assert set(plot.viz["plot"].data_vars) == {"m", "y"}
    plot = az.plot_prior_posterior(flexible_fit.idata, var_names=["nie", "y ~ sigma"])
    assert set(plot.viz["plot"].data_vars) == {"nie", "y ~ sigma"}


def test_prior_draws_follow_the_priors():
    parameters = make_model(groups="site", priors={"y ~ m": (0.2, 0.1)}).spec.parameters
    thetas = draw_prior_thetas(parameters, 2_000, np.random.default_rng(0))
    draws = dict(zip(parameters.names, thetas.T, strict=True))
    assert stats.kstest(draws["y ~ m"], stats.norm(0.2, 0.1).cdf).pvalue > 0.01
    assert stats.kstest(draws["y ~ site[0]"] / draws["y ~ sd(site)"], "norm").pvalue > 0.01
