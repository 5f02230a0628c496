"""``method="laplace"`` returns a fit whichever sampler produces the draws."""

import numpy as np
import pandas as pd
import pytest

import bayesmed as bm
from bayesmed.inference.importance.weights import ImportanceWeights


def test_nuts_fallback_with_latent_values_round_trips_through_a_file(monkeypatch, tmp_path):
    rng, row_count, names = np.random.default_rng(0), 120, ["x0", "x1", "x2"]
    data = pd.DataFrame(rng.normal(size=(row_count, len(names))), columns=names)
    data["t"] = rng.integers(2, size=row_count)
    data["m"] = data.t + rng.normal(size=row_count)
    data["y"] = data.t + data.m + rng.normal(size=row_count)
    data.loc[:2, names] = np.nan
    data.loc[2:20, "m"] = np.nan
    covariates = " + ".join(names)
    model = bm.Model(data, "t", f"m ~ t + {covariates}", f"y ~ t + m + {covariates}", "A2")
    # Force the fallback, and its choice of latent values, on a model that is quick to fit.
    monkeypatch.setattr("bayesmed.inference.sampler.sample_by_importance", lambda state: None)
    monkeypatch.setattr("bayesmed.inference.latent._MAX_MARGINAL_STATES", 0)
    monkeypatch.setattr("bayesmed.inference.latent._LATENT_SLOWDOWN", 0)
    fit = model.fit(30, chains=1, tune=50, method="laplace", random_seed=1, progressbar=False)
    assert (fit.method, fit.missing) == ("nuts", "latent")
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bm.load(tmp_path / "fit.nc").summary(), fit.summary())


@pytest.mark.parametrize(("draws", "chains"), [(20, 1), (20, 2), (49, 1)])
def test_laplace_accepts_small_draw_counts(model, draws, chains):
    fit = model.fit(draws, chains=chains, method="laplace", random_seed=1, progressbar=False)
    assert fit.effects()["nie"].shape == (chains, draws)
    assert np.isfinite(fit.summary()["mean"]).all()


def test_pareto_k_is_infinite_below_the_minimum_sample_size():
    assert ImportanceWeights.from_log_ratios(np.linspace(0, 1, 24)).pareto_k == np.inf
    assert np.isfinite(ImportanceWeights.from_log_ratios(np.linspace(0, 1, 200)).pareto_k)
