"""Fitting: convergence, methods, priors, and results."""

import subprocess
import sys
from functools import partial
from uuid import uuid4

import arviz as az
import numpy as np
import preliz as pz
import pytest
from numba.core import event
from scipy import stats

import bayesmed as bm
from bayesmed._jit.compiling import Routine
from bayesmed.inference.importance import proposals
from benchmarks.scenarios import make_response_formulas
from studies import make_paper_arguments
from tests.support.oracle import (
    is_consistent_with_truth,
    is_same_posterior,
)

QUICK = {"method": "laplace", "random_seed": 1}


@pytest.mark.parametrize("name", ["A.III", "B.II", "C.III", "D.IV"])
def test_default_fit_converges_and_matches_other_methods(name):
    model = bm.simulate(name, random_seed=3).model(**make_paper_arguments(name))
    fit = model.fit(random_seed=1)
    summary, coefficients = fit.summary(), fit.coefficients()
    assert summary["ess"].min() >= 1000 and coefficients["ess"].min() >= 400
    assert max(summary["r_hat"].max(), coefficients["r_hat"].max()) <= 1.01
    assert is_same_posterior(model.fit(**QUICK).summary(), summary, 0.13)
    latent = model.fit(missing="latent", random_seed=1)
    assert is_same_posterior(latent.summary(), summary, 0.15)
    assert is_same_posterior(
        latent.coefficients(), model.fit(1500, random_seed=1).coefficients(), 0.3
    )
    assert latent.idata.posterior["missing(m)"].shape[-1] == model.data["m"].isna().sum()
    assert latent.loo().elpd == pytest.approx(az.loo(fit.idata).elpd, abs=1.5)


def test_samplers_agree_on_heavy_tailed_slope_by_arm():
    model = bm.simulate("A.III", random_seed=3).model()
    fit, laplace_fit = model.fit(random_seed=1), model.fit(**QUICK)
    assert (fit.method, laplace_fit.method) == ("hmc", "laplace")
    assert "not_converged" not in fit.diagnose().flags | laplace_fit.diagnose().flags
    expected = fit.summary()
    differences = (laplace_fit.summary() - expected)[["mean", "sd"]].div(expected["sd"], axis=0)
    assert differences.abs().max(axis=None) < 0.13


@pytest.mark.parametrize("method", ["hmc", "nuts", "laplace"])
def test_seeded_fit_is_reproducible(model, method):
    first, repeated, other = (model.fit(method=method, random_seed=seed) for seed in (5, 5, 6))
    assert first.effects().equals(repeated.effects()) and str(first) == str(repeated)
    assert not first.effects().equals(other.effects())


def test_posterior_matches_conjugate_solution():
    data = bm.simulate("C.I", 30, random_seed=1).full
    fixed = {"m ~ sigma": 1.0, "m ~ x": 1.0, "m ~ Intercept": 0.0}
    fit = bm.Model(
        data, "t", "m ~ t + x", "y ~ m", fixed=fixed, priors={"m ~ t": pz.Normal(-1, 0.3)}
    ).fit(4000, random_seed=1)
    precision = 1 / 0.09 + data.t.sum()
    mean = (-1 / 0.09 + data.t @ (data.m - data.x)) / precision
    actual = fit.coefficients()
    assert actual.loc["m ~ t", ["mean", "sd"]].tolist() == pytest.approx(
        [mean, precision**-0.5], abs=0.01
    )
    assert actual.loc["m ~ x", ["mean", "sd"]].tolist() == pytest.approx([1.0, 0.0], abs=1e-12)


@pytest.mark.parametrize(
    "prior",
    [
        pz.StudentT(5, 1, 2),
        pz.Laplace(0, 1),
        pz.Gamma(3, 2),
        pz.LogNormal(0, 0.5),
        pz.Uniform(-1, 3),
        pz.HalfNormal(2),
        pz.Beta(2, 5),
    ],
    ids=lambda prior: type(prior).__name__,
)
def test_unidentified_parameter_follows_its_prior(model, prior):
    fit = model.replace(missingness=bm.PatternMixture({"y": prior})).fit(1500, random_seed=1)
    draws = fit.idata.posterior["coefficients"].sel(coefficient="y ~ delta[1]").to_numpy().ravel()
    assert stats.kstest(draws, prior.cdf).statistic < 0.04


def test_laplace_falls_back_to_hmc_on_degenerate_weights(model, fit, monkeypatch):
    assert model.fit(**QUICK).method == "laplace"
    monkeypatch.setattr(
        proposals, "_get_degrees_of_freedom", lambda mode: 0.05
    )  # an inefficient proposal
    monkeypatch.setattr("bayesmed.inference.importance_rounds._CHEAP_MODEL_BUDGET", 12)
    fallback = model.fit(**QUICK)
    assert fallback.method == "hmc"
    assert is_same_posterior(fallback.summary(), fit.summary(), 0.13)


def test_unconverged_fit_warns_once_and_reports_flag_first(model):
    with pytest.warns(bm.DiagnosticWarning, match="not_converged") as caught:
        fit = model.fit(50, random_seed=1)
    assert len(caught) == 1
    assert str(fit).splitlines()[2].startswith("! not_converged")


def test_new_model_triggers_no_compilation():
    bm.simulate("C.III", 300, random_seed=1).model().fit(100, random_seed=1)
    with event.install_recorder("numba:run_pass") as compilations:
        bm.simulate("C.IV", 400, random_seed=2).model(mediator="m ~ t").fit(100, random_seed=1)
    assert not compilations.buffer
    # Positive control. A new source hash is never in the on-disk cache.
    with event.install_recorder("numba:run_pass") as compilations:
        routine = Routine(lambda: None)
        routine.source_hash = uuid4().hex
        routine()
    assert compilations.buffer


def test_report_contains_all_sections(fit):
    report = " ".join(str(fit).split())
    for part in (
        "1 against 0",
        "depends on its own value",
        "[bernoulli]",
        "1,000 of 1,000",
        "m, y missing",
        "R-hat",
    ):
        assert part in report
    spans_zero = fit.summary().loc["ate", "lower"] < 0 < fit.summary().loc["ate", "upper"]
    assert spans_zero and "spans zero" in report
    assert "spans zero" not in str(bm.simulate("C.I", random_seed=1).model().fit(**QUICK))


def test_missing_values_require_compatible_assumption(model):
    with pytest.raises(bm.SpecificationError, match=r"missing values.*'A3'.*complete_case"):
        model.replace(missingness=None)
    with pytest.raises(bm.SpecificationError, match=r"complete outcome.*'A3'"):
        model.replace(missingness="A1")
    assert "incomplete rows are dropped" in str(model.replace(missingness="complete_case"))


def test_preset_without_arm_differences_equals_explicit_formulas(model):
    custom = model.replace(missingness={"m": "m + t + x", "y": "observed(m) + t + x"})
    differences = model.priors().filter(like="by_arm", axis=0).index
    preset = model.replace(fixed=dict.fromkeys(differences, 0))
    expected, actual = (
        variant.fit(**QUICK).effects().to_dataarray() for variant in (custom, preset)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.slow
def test_synthetic_job_corps_ranks_generating_model_first():
    x = "female + age + race + had_child + arrested + education + prior_earnings"
    data = bm.datasets.synthetic_job_corps()
    mechanism = partial(make_response_formulas, t="assigned", m="credential", y="earnings", x=x)
    model = bm.Model(
        data,
        "assigned",
        f"credential ~ assigned + {x}",
        f"earnings ~ credential * assigned + {x}",
        mechanism("A2"),
        family={"earnings": "hurdle_gamma"},
    )
    baseline = model.maximum_likelihood()
    for changes in (
        {"missingness": mechanism("A2") | {"earnings": f"(earnings > 0) + assigned + {x}"}},
        {"missingness": mechanism("A4")},
        {"family": {"earnings": "hurdle_lognormal"}},
    ):
        assert (
            model.replace(**changes).maximum_likelihood().log_likelihood
            < baseline.log_likelihood - 100
        )
    assert is_consistent_with_truth(
        model.fit(300, random_seed=1).summary(), bm.datasets.synthetic_job_corps_effects()
    )


def test_compare_ranks_only_likelihoods_of_the_same_data(model, fit):
    others = {
        name: model.replace(missingness=name).fit(**QUICK) for name in ("complete_case", "A3")
    }
    table = bm.compare(others | {"A2": fit})
    assert list(table.index) == ["A2", "A3", "complete_case"]
    assert table["elpd"].isna().tolist() == [False, False, True] and table["nie"].notna().all()
    assert table.loc["A2", "elpd"] == pytest.approx(az.loo(fit.idata).elpd, abs=0.2)


@pytest.mark.subprocess
def test_command_line_reports_bundled_trial():
    report = subprocess.run(
        [sys.executable, "-m", "bayesmed"], capture_output=True, text=True, check=True
    ).stdout
    for phrase in ("treated against control", "Rows used: 823 of 823", "nie"):
        assert phrase in report


def test_model_without_free_parameters_is_rejected(model):
    with pytest.raises(bm.SpecificationError, match="Every parameter is fixed"):
        model.replace(fixed=dict.fromkeys(model.priors().index, 0.5)).fit()
