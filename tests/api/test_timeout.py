"""``fit(timeout=)`` returns the completed draws, flagged if they are too few."""

import pytest

import bayesmed as bm
from tests.support.oracle import is_same_posterior


def test_unreached_timeout_leaves_the_draws_unchanged(model, fit):
    assert model.fit(timeout=3600, random_seed=1).summary().equals(fit.summary())


@pytest.mark.parametrize("method", ["hmc", "nuts"])
def test_timeout_in_sampling_returns_completed_draws(model, fit, method):
    model.fit(20, method=method)  # compiles the sampler
    partial = model.fit(1_000_000, chains=3, method=method, timeout=1.0, random_seed=2)
    chain_count, draw_count = partial.effects()["nie"].shape
    assert (partial.method, chain_count) == (method, 3) and 20 <= draw_count < 1_000_000
    assert is_same_posterior(partial.summary(), fit.summary())


@pytest.mark.parametrize("method", ["hmc", "nuts", "laplace"])
def test_timeout_before_sampling_is_flagged_after_loading(model, method, tmp_path):
    fit = model.fit(method=method, timeout=1e-6, random_seed=1)
    fit.save(tmp_path / "fit.nc")
    check = bm.load(tmp_path / "fit.nc").diagnose()["not_converged"]
    assert check.flagged
    for phrase in ("mode search did not finish", "normal approximation", "Raise timeout=1e-06"):
        assert phrase in check.sentence


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "60", True])
def test_invalid_timeout_is_rejected(model, timeout):
    with pytest.raises(bm.SpecificationError, match="positive number of seconds"):
        model.fit(timeout=timeout)
