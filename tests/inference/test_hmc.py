"""Split HMC against posteriors that a grid can integrate."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import bayesmed as bm
from bayesmed.inference.hmc import sampler
from bayesmed.inference.modes.mode import Mode

PROBABILITIES = np.array([0.025, 0.25, 0.5, 0.75, 0.975])


def assert_quantiles_match(draws, grid, log_masses, ess):
    masses, edges = (
        softmax(log_masses),
        np.append(grid[0], grid + grid[1] - grid[0]) - (grid[1] - grid[0]) / 2,
    )
    quantiles = np.interp(PROBABILITIES, np.append(0, np.cumsum(masses)), edges)
    errors = np.mean(draws.reshape(-1, 1) < quantiles, axis=0) - PROBABILITIES
    np.testing.assert_array_less(
        np.abs(errors), 4 * np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / ess)
    )


def widen_metric(mode, draws):
    return replace(mode, basis=mode.basis.transform_columns(1.4 * np.eye(mode.basis.global_count)))


def make_site_model(site_count, site_sd):
    """Return data, and a model whose only free parameters are the sites' effects and their SDs."""
    rng, sites = np.random.default_rng(site_count), np.repeat(np.arange(site_count), 6)
    m_effects, y_effects = site_sd * rng.standard_normal((2, site_count))
    data = pd.DataFrame({"site": sites, "t": np.arange(len(sites)) % 2})
    data["m"] = rng.normal(m_effects[sites])
    data["y"] = rng.normal(data.m + (y_effects - 0.5 * m_effects)[sites])
    fixed = dict.fromkeys(["m ~ Intercept", "m ~ t", "y ~ Intercept", "y ~ t"], 0)
    fixed |= dict.fromkeys(["y ~ m", "m ~ sigma", "y ~ sigma"], 1)
    priors = dict.fromkeys(["m ~ sd(site)", "y ~ sd(site)", "y ~ group_intercept(m)"], (0, 1))
    options = {"family": dict.fromkeys("my", "gaussian"), "fixed": fixed, "priors": priors}
    return data, bm.Model(data, "t", "m ~ t", "y ~ t + m", groups="site", **options)


@pytest.mark.parametrize(
    ("site_count", "site_sd", "step_size"), [(8, 0.0, None), (8, 0.0, 2.0), (60, 0.6, None)]
)
def test_site_parameters_match_grid_integration(monkeypatch, site_count, site_sd, step_size):
    data, model = make_site_model(site_count, site_sd)
    if step_size:  # too large, so that many trajectories halve it
        monkeypatch.setattr(sampler, "_MIN_STEP_SIZE", step_size)
        monkeypatch.setattr(Mode, "match_scores", widen_metric)
    fit = model.fit(3000, random_seed=1, progressbar=False)
    if step_size:
        assert np.mean(fit.idata.sample_stats["acceptance_rate"] == 0) > 0.2

    # The sites' mean errors are bivariate normal once their effects are integrated out.
    a, b = data.assign(y=data.y - data.m).groupby("site")[["m", "y"]].mean().to_numpy().T
    sds, links = np.linspace(0.0125, 1.9875, 80), np.linspace(-4, 4, 129)
    m_sd, y_sd, link = np.meshgrid(sds, sds, links, indexing="ij")
    aa, ab, bb = m_sd**2 + 1 / 6, link * m_sd**2, (link * m_sd) ** 2 + y_sd**2 + 1 / 6
    determinant = aa * bb - ab**2
    log_posterior = (
        -0.5 * site_count * np.log(determinant)
        - 0.5 * (bb * (a @ a) - 2 * ab * (a @ b) + aa * (b @ b)) / determinant
        + stats.norm.logpdf([m_sd, y_sd, link]).sum(axis=0)
    )
    masses, table = softmax(log_posterior), fit.coefficients()
    for name, grid, axes in [
        ("m ~ sd(site)", sds, (1, 2)),
        ("y ~ sd(site)", sds, (0, 2)),
        ("y ~ group_intercept(m)", links, (0, 1)),
    ]:
        draws = fit.idata.posterior["coefficients"].sel(coefficient=name).to_numpy()
        ess = table.loc[name, "ess"]
        assert fit.method == "hmc" and ess > 800
        assert_quantiles_match(draws, grid, np.log(masses.sum(axis=axes) + 1e-300), min(ess, 4000))


def test_parameter_count_is_not_limited_by_dense_matrices():
    _, model = make_site_model(2000, 0.6)
    fit = model.fit(20, chains=2, tune=20, random_seed=1, progressbar=False)
    assert fit.coefficients().loc["m ~ sd(site)", "mean"] == pytest.approx(0.6, abs=0.04)


def test_stalled_sampling_stops_and_names_the_parameter(model, monkeypatch):
    run_batch = sampler.HmcSampler._run_batch

    def run_batch_with_frozen_coordinate(self, *arguments):
        draws, statistics = run_batch(self, *arguments)
        points = self.metric.unwhiten_draws(draws[:, :, 0])
        points[..., 0] += 0.01 * np.arange(len(points))[:, None] - 0.999 * points[..., 0]
        draws[:, :, 0] = self.metric.whiten_draws(points)
        return draws, statistics

    monkeypatch.setattr(sampler.HmcSampler, "_run_batch", run_batch_with_frozen_coordinate)
    monkeypatch.setattr("bayesmed.inference.sampler.is_mixing_slowly", lambda *_: False)
    monkeypatch.setattr(sampler.HmcSampler, "adapt_to_draws", lambda *_: None)
    fit = model.fit(random_seed=1, progressbar=False)
    assert "more draws did not raise the ESS of 'm ~ " in fit.diagnose()["not_converged"].sentence
    assert fit.idata.posterior.sizes["draw"] < 4000  # the limit is 8,000
