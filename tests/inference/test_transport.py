"""Transport maps preserve the posterior, and make importance sampling reliable on ridges."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import bayesmed as bm
from bayesmed.estimators.bayesian import Analysis
from bayesmed.inference.settings import Settings
from bayesmed.inference.transport.reparameterization import reparameterize_density
from studies import make_paper_arguments


def build_densities(model):
    """Return the reparameterised density, the original density and its mode."""
    sampler = Analysis(model.spec, Settings(), 1).find_modes()
    sampler.select_quadrature()
    (mode,) = sampler.modes
    return reparameterize_density(sampler.density, mode), sampler.density, mode


@pytest.fixture(scope="module", params=["A.III null", "E.IV"])
def ridge(request):
    transported, original, mode = build_densities(
        bm.simulate(request.param, 200, random_seed=1).model()
    )
    assert len(transported.transport_maps) >= 2
    assert any(len(transport_map.input_basis) for transport_map in transported.transport_maps)
    # The last points lie beyond the knots.
    standard_normal = np.random.default_rng(0).standard_normal((6, transported.free_count))
    return (
        transported,
        original,
        mode.unwhiten_draws(standard_normal * np.array([1, 1, 1, 2, 4, 7])[:, None]),
    )


def test_transported_gradient_matches_finite_differences(ridge):
    transported, _, points = ridge
    steps = 1e-6 * np.eye(transported.free_count)
    for point in points:
        expected = (
            transported(point + steps).log_posterior - transported(point - steps).log_posterior
        ) / 2e-6
        actual = transported(point, gradient=True).gradient[0]
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)


def test_log_jacobian_matches_finite_differences(ridge):
    transported, original, points = ridge
    steps = 1e-6 * np.eye(transported.free_count)
    for point in points:
        mapped, forward, backward = (
            original.unconstrain_thetas(transported.constrain_points(point + s))
            for s in (0, steps, -steps)
        )
        sign, expected = np.linalg.slogdet((forward - backward) / 2e-6)
        actual = transported(point).log_posterior - original(mapped).log_posterior
        assert sign == 1
        assert actual[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", ["hmc", "nuts", "laplace"])
def test_long_tailed_marginal_matches_grid_integration(method):
    """With three free parameters, a grid can integrate the selection coefficient's marginal."""
    data = bm.simulate("A.I", 300, random_seed=2).data
    fixed = {"m ~ t": 1, "m ~ x": 1, "observed(m) ~ t": 1, "observed(m) ~ x": 1}
    fixed |= {"y ~ Intercept": 0, "y ~ t": 1, "y ~ m": -1, "y ~ t:m": -1, "y ~ x": 1}
    free = ["m ~ Intercept", "observed(m) ~ Intercept", "observed(m) ~ m"]
    model = bm.Model(
        data,
        "t",
        "m ~ t + x",
        "y ~ t * m + x",
        "A1",
        fixed=fixed,
        priors=dict.fromkeys(free, (0, 4)),
    )
    assert build_densities(model)[0].transport_maps

    slopes = np.linspace(-2, 16, 73)
    a, r = np.linspace(-1.2, 1.2, 25)[:, None, None], np.linspace(-1, 2.5, 29)[:, None]
    t, x, m, y = data[["t", "x", "m", "y"]].to_numpy(float).T
    log_masses = []
    for slope in slopes:
        likelihoods = 0
        for v in (0, 1):
            p_observed = expit(r + slope * v + t + x)
            joint = expit((2 * v - 1) * (a + t + x)) * expit((2 * y - 1) * (t - v - t * v + x))
            likelihoods = likelihoods + joint * np.where(
                np.isnan(m), 1 - p_observed, p_observed * (m == v)
            )
        prior = stats.norm.logpdf(a[..., 0], 0, 4) + stats.norm.logpdf(r[:, 0], 0, 4)
        log_masses.append(
            logsumexp(np.log(likelihoods).sum(axis=-1) + prior) + stats.norm.logpdf(slope, 0, 4)
        )
    masses = np.exp(log_masses - logsumexp(log_masses))
    probabilities = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    quantiles = np.interp(probabilities, np.cumsum(masses) - masses / 2, slopes)

    fit = model.fit(1500, method=method, random_seed=1, progressbar=False)
    draws = fit.idata.posterior["coefficients"].sel(coefficient=free[-1]).to_numpy().ravel()
    assert fit.method == method
    assert quantiles[-1] - quantiles[2] > 2 * (quantiles[2] - quantiles[0])
    proportions = np.mean(draws[:, None] < quantiles, axis=0)
    np.testing.assert_array_less(
        np.abs(proportions - probabilities), 4 * np.sqrt(probabilities * (1 - probabilities) / 4000)
    )


@pytest.mark.parametrize("name", ["A.III", "A.III null"])
def test_laplace_needs_no_fallback_on_ridge_scenarios(name):
    for seed in (1, 2, 3):
        model = bm.simulate(name, random_seed=seed).model(**make_paper_arguments(name))
        assert model.fit(method="laplace", random_seed=1, progressbar=False).method == "laplace"


def test_default_sampler_converges_with_one_ridge_per_categorical_level():
    for seed in (1, 2, 3, 4):
        model = bm.simulate("E.IV", random_seed=seed).model(**make_paper_arguments("E.IV"))
        fit = model.fit(500, random_seed=1)
        assert int(fit.idata.sample_stats["diverging"].sum()) <= 4
        assert fit.coefficients()["ess"].min() > 400
