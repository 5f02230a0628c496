"""The PyMC model has the same posterior as ``Model.fit``."""

import arviz as az
import cloudpickle
import numpy as np
import preliz as pz
import pymc as pm
import pytensor
import pytest
from pytensor.graph import ancestors

import bayesmed as bm
from bayesmed.effects.summary import summarize_draws
from tests.support.oracle import is_same_posterior


def summarize_coefficients(idata):
    draws = idata.posterior["coefficients"]
    return summarize_draws(draws["coefficient"].to_index(), draws.to_numpy())


@pytest.mark.slow
def test_pymc_model_matches_fit_and_supports_pymc_functions():
    priors = {"observed(y) ~ y": pz.StudentT(4, 0, 1), "m ~ sigma": pz.Gamma(4, 4)}
    family = dict.fromkeys("my", "sinh_arcsinh")
    model = bm.simulate("C.III", 300, random_seed=1).model(priors=priors, family=family)
    with model.to_pymc() as pymc_model:
        idata = pm.sample(600, tune=400, chains=2, random_seed=1, progressbar=False)
        pm.compute_log_likelihood(idata, progressbar=False)
        replicated = pm.sample_posterior_predictive(idata.isel(draw=slice(5)), progressbar=False)
    fit = model.fit(random_seed=1)
    free = fit.coefficients().query("sd > 1e-9")
    assert is_same_posterior(summarize_coefficients(idata).loc[free.index], free, 0.3)
    effects = model.compute_effects(idata, pymc_model=pymc_model)
    assert is_same_posterior(model.summarize_effects(effects), fit.summary(), 0.3)
    assert az.loo(idata).elpd == pytest.approx(fit.loo().elpd, abs=2)
    missing_rate = np.isnan(
        replicated.posterior_predictive["observed_data"].sel(variable="y")
    ).mean()
    assert float(missing_rate) == pytest.approx(model.data["y"].isna().mean(), abs=0.06)
    assert "observed_data" in pm.model_to_graphviz(pymc_model).source


@pytest.mark.slow
def test_latent_discrete_model_matches_fit():
    model = bm.simulate("B.I", 80, random_seed=2).model(
        family={"y": "gaussian"}, fixed={"observed(m) ~ m": 1.0}
    )
    with model.to_pymc("latent") as pymc_model:
        idata = pm.sample(700, tune=300, chains=2, cores=1, random_seed=1, progressbar=False)
    assert len(pymc_model.discrete_value_vars) == 1
    fit = model.fit(random_seed=1)
    free = fit.coefficients().query("sd > 1e-9")
    assert is_same_posterior(summarize_coefficients(idata).loc[free.index], free, 0.3)
    effects = model.compute_effects(idata, pymc_model=pymc_model)
    assert is_same_posterior(model.summarize_effects(effects), fit.summary(), 0.3)


def test_marginal_model_shows_missing_values_and_rejects_other_data():
    model = bm.simulate("A.II", 100, random_seed=1).model()
    pymc_model = model.to_pymc()
    observed = pm.to_inference_data(prior={}, model=pymc_model).observed_data["observed_data"]
    np.testing.assert_array_equal(observed.sel(variable="y"), model.data["y"].astype(float))
    other = np.nan_to_num(observed.to_numpy())
    with pytest.raises(bm.SpecificationError, match="observed_data has other values"):
        pm.observe(pymc_model, {"observed_data": other}).logp()
    container = pytensor.shared(observed.to_numpy(), "container")
    changed = pm.observe(pymc_model, {"observed_data": container})
    changed = pm.do(changed, {"coefficients": np.zeros(len(changed.coords["coefficient"]))})
    [logp] = changed.logp(changed.observed_RVs, sum=False)
    assert np.isfinite(logp.eval(mode="FAST_COMPILE")).all()
    [container] = [
        x for x in ancestors([logp]) if x.name == "container" and hasattr(x, "set_value")
    ]
    container.set_value(other)
    with pytest.raises(ValueError, match="observed_data has other values"):
        logp.eval(mode="FAST_COMPILE")


def test_grouped_heckman_model_is_picklable():
    data = bm.simulate("B.III", 200, random_seed=1).data.assign(site=np.arange(200) % 5)
    pymc_model = bm.Model(
        data, "t", "m ~ t + x", "y ~ t + m", bm.Heckman("y"), groups="site"
    ).to_pymc()
    point = pymc_model.initial_point()

    def evaluate_terms(terms, inputs):
        # The terms are not summed, since PyTensor's Python mode adds at most 32 operands.
        function = pytensor.function(inputs, terms, mode="FAST_COMPILE")
        return np.hstack(function(*(point[variable.name] for variable in inputs)))

    graph = pymc_model.logp(sum=False), pymc_model.value_vars
    expected = evaluate_terms(*graph)
    assert np.isfinite(expected).all()
    assert (evaluate_terms(*cloudpickle.loads(cloudpickle.dumps(graph))) == expected).all()
