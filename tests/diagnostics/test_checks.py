"""The flags of fitted models."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmed as bm
from bayesmed.diagnostics.registry import CHECKS
from bayesmed.diagnostics.result import CheckResult
from bayesmed.inference.convergence import is_bimodal
from studies.modes import estimate_slope_sign_probabilities
from tests.support.oracle import ReferenceModel

QUICK = {"method": "laplace", "random_seed": 1}


@pytest.mark.parametrize("name", ["A.I", "A.III", "B.IV", "C.III", "E.IV"])
def test_well_identified_fits_raise_no_flag(name):
    assert bm.simulate(name, random_seed=2).model().fit(**QUICK).diagnose().flags == set()


@pytest.mark.parametrize("name", ["B.III", "D.III", "E.I", "A.I null", "A.III null", "C.II null"])
@pytest.mark.slow
def test_weakly_identified_fits_are_incomplete_but_unimodal(name):
    diagnosis = bm.simulate(name, random_seed=2).model().fit(**QUICK).diagnose()
    assert "incomplete" in diagnosis.flags and "multimodal" not in diagnosis.flags
    if "null" in name:
        assert ("NDE is not identified" in diagnosis["incomplete"].sentence) == ("III" in name)
        assert "NIE is zero and stays identified" in diagnosis["incomplete"].sentence


def test_singular_value_of_two_by_two_table_equals_correlation():
    slopes = {"y ~ m": 1.0, "y ~ t:m": 1.0, "m ~ x": 0.0, "y ~ x": 0.0, "observed(m) ~ x": 0.0}
    data = ReferenceModel("bernoulli", "bernoulli", "A1", slopes).simulate_data(20_000, seed=1)
    saturated = bm.Model(data, "t", "m ~ t", "y ~ t * m", {"m": "m * t"})
    table = saturated.fit(**QUICK).diagnose()["incomplete"].table
    expected = data.dropna().groupby("t").apply(lambda arm: abs(arm.m.corr(arm.y)))
    np.testing.assert_allclose(table["median"], expected, atol=0.005)


@pytest.mark.parametrize("method", ["hmc", "laplace"])
@pytest.mark.slow
def test_bimodal_posterior_reports_mass_and_effects_by_mode(method):
    model = bm.simulate("two_modes", 2000, random_seed=1).model(family={"y": "gaussian"})
    with pytest.warns(bm.DiagnosticWarning, match="multimodal"):
        fit = model.fit(method=method, random_seed=1)
    modes = fit.diagnose().modes.sort_values("nde")
    assert modes["nde"].tolist() == pytest.approx([-1.2, 0.8], abs=0.25)
    assert modes["weight"].iloc[1] == pytest.approx(
        estimate_slope_sign_probabilities(fit)[0], abs=0.04
    )
    assert float((fit.effects()["nde"] > -0.2).mean()) == pytest.approx(
        modes["weight"].iloc[1], abs=0.01
    )
    assert (
        "Effects in each mode" in str(fit)
        and "ess" not in str(fit).split("Missing data")[0].split()
    )


def test_low_mass_mode_with_high_likelihood_is_reported():
    simulation = bm.simulate("two_modes", 2000, random_seed=1)
    model = simulation.model(family={"y": "gaussian"}, priors={"observed(y) ~ y": (2, 1)})
    diagnosis = model.fit(**QUICK).diagnose()
    assert "multimodal" in diagnosis.flags and diagnosis.modes["weight"].min() < 0.005


def test_cluster_detection_ignores_unimodal_draws():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((4, 500))
    assert is_bimodal(noise + 9 * np.eye(4, 1))  # one chain is offset
    assert is_bimodal(noise + 9 * (np.arange(500) > 400))  # every chain switches cluster
    for ridge in (
        noise,
        np.exp(noise),
        noise * rng.standard_normal((4, 500)),
        stats.norm.cdf(noise),
    ):
        assert not is_bimodal(ridge)


def test_dominant_prior_is_flagged(model):
    assert "prior_driven" in model.replace(priors={"m ~ t": (0, 0.1)}).fit(**QUICK).diagnose().flags


def test_positivity_violation_is_flagged():
    truth = ReferenceModel("gaussian", "gaussian", "A1", {"observed(m) ~ x": 5.0})
    assert (
        "positivity"
        in truth.make_model(truth.simulate_data(1000, seed=1)).fit(**QUICK).diagnose().flags
    )


def test_registered_check_is_run_reported_and_saved(model, monkeypatch, tmp_path):
    def run_check(context):
        index, draws = context.main_effects
        return CheckResult(
            True, "Custom finding.", pd.DataFrame({"mean": draws.mean(axis=0)}, index)
        )

    monkeypatch.setitem(CHECKS, "custom", run_check)
    with pytest.warns(bm.DiagnosticWarning, match="custom"):
        fit = model.fit(**QUICK)
    assert "custom: Custom finding." in repr(fit)
    fit.save(tmp_path / "fit.nc")
    table = bm.load(tmp_path / "fit.nc").diagnose()["custom"].table
    np.testing.assert_allclose(table["mean"], fit.summary().loc[["nie", "nde"], "mean"])
