"""The g-formula, against closed forms, simulated counterfactuals and R's mediation."""

import numpy as np
import pandas as pd
import pytest

import bayesmed as bm
import models
from bayesmed.effects import g_formula, row_evaluator
from bayesmed.effects.compute import compute_effects
from bayesmed.effects.request import Request
from bayesmed.effects.summary import find_main_effects, stack_effects, summarize_draws
from studies import make_paper_arguments
from tests.support.oracle import (
    FAMILY_NAMES,
    ReferenceModel,
    is_consistent_with_truth,
    is_same_posterior,
    make_theta,
)
from tests.support.reference_models import convert_coefficient_names, fit_jobs_model

# R mediation 4.5.1, mediate(sims = 1000) on mediation::jobs: estimate, lower, upper.
R_MEDIATION = {
    ("job_seek", "depress2 ~ treat + job_seek"): {
        "pie": (-0.0155, -0.0402, 0.0076),
        "nie": (-0.0155, -0.0402, 0.0076),
        "nde": (-0.0419, -0.1283, 0.0445),
        "tde": (-0.0419, -0.1283, 0.0445),
        "ate": (-0.0574, -0.1419, 0.0337),
    },
    ("job_seek", "depress2 ~ treat * job_seek"): {
        "pie": (-0.0195, -0.0520, 0.0095),
        "nie": (-0.0138, -0.0365, 0.0071),
        "nde": (-0.0424, -0.1304, 0.0457),
        "tde": (-0.0367, -0.1206, 0.0529),
        "ate": (-0.0562, -0.1483, 0.0344),
    },
    ("job_seek", "work ~ treat + job_seek"): {
        "pie": (0.0026, -0.0014, 0.0086),
        "nie": (0.0028, -0.0015, 0.0093),
        "nde": (0.0507, -0.0134, 0.1138),
        "tde": (0.0509, -0.0134, 0.1140),
        "ate": (0.0535, -0.0082, 0.1156),
    },
    ("job_dich", "depress2 ~ treat + job_dich"): {
        "pie": (-0.0254, -0.0542, -0.0008),
        "nie": (-0.0254, -0.0542, -0.0008),
        "nde": (-0.0322, -0.1153, 0.0560),
        "tde": (-0.0322, -0.1153, 0.0560),
        "ate": (-0.0576, -0.1433, 0.0348),
    },
}


def compute_point_effects(model, coefficients, **request):
    theta = make_theta(model, coefficients)[None]
    return compute_effects(model.spec, theta, Request(**request), 0, bootstrap=False).squeeze(
        ["chain", "draw"]
    )


@pytest.mark.parametrize("case", R_MEDIATION, ids=["J1", "J2", "J3", "J4"])
def test_jobs_agrees_with_r_mediation(case):
    expected = pd.DataFrame(R_MEDIATION[case], index=["mean", "lower", "upper"]).T
    fit = fit_jobs_model(*case)
    effects = fit.effects()
    if case[0] == "job_dich":
        # R draws each row's binary mediator in each arm, so its intervals include that noise.
        prevalence, slope = fit.model.data["job_dich"].mean(), fit.coefficients()["mean"]
        sd = slope["depress2 ~ job_dich"] * np.sqrt(
            2 * prevalence * (1 - prevalence) / len(fit.model.data)
        )
        noise = sd * np.random.default_rng(0).standard_normal(effects["nie"].shape)
        effects = effects.assign({name: effects[name] + noise for name in ("nie", "pie", "ate")})
    summary = summarize_draws(*stack_effects(effects)).loc[expected.index]
    assert is_same_posterior(expected, summary, tolerance=0.13)


def test_linear_effects_equal_closed_form_in_each_draw():
    fit = bm.simulate("C.II", random_seed=1).model(outcome="y ~ t + m + x").fit(random_seed=1)
    draws = fit.idata.posterior["coefficients"]
    product = draws.sel(coefficient="m ~ t") * draws.sel(coefficient="y ~ m")
    np.testing.assert_allclose(fit.effects()["nie"], product, rtol=1e-10)
    np.testing.assert_allclose(fit.effects()["nde"], draws.sel(coefficient="y ~ t"), rtol=1e-10)


@pytest.mark.parametrize("mediator", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("outcome", ["bernoulli", "gaussian"])
def test_effects_match_reference_pymc_models(mediator, outcome):
    truth = ReferenceModel(mediator, outcome, "A2")
    data = truth.simulate_data(300, seed=1)
    expected = models.effects(
        convert_coefficient_names(truth.coefficients), data, mediator, outcome
    )
    effects = compute_point_effects(truth.make_model(data), truth.coefficients)
    for name in ("nie", "nde"):
        assert effects[name] == pytest.approx(float(np.squeeze(expected[name])), abs=2e-4)


@pytest.mark.parametrize("role", ["mediator", "outcome"])
@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_every_family_matches_simulated_counterfactuals(family, role):
    truth = ReferenceModel(
        *((family, "bernoulli") if role == "mediator" else ("sinh_arcsinh", family)), "A3"
    )
    truth.coefficients |= {"m ~ skew": -0.4, "m ~ tail": 0.9} if role == "outcome" else {}
    data = truth.simulate_data(100, seed=1)
    effects = compute_point_effects(truth.make_model(data), truth.expand_coefficients())
    effects = effects.sel(level=2) if "level" in effects.dims else effects
    tolerance = 0.003 if data.y.std() < 0.6 else 0.006 * data.y.std()
    for name, value in truth.simulate_effects(data.x.to_numpy()).items():
        assert float(effects[name]) == pytest.approx(value, abs=tolerance)


@pytest.mark.parametrize("max_buffers", [0, row_evaluator._MAX_MIXTURE_BUFFERS])
@pytest.mark.parametrize("outcome", ["categorical", "ordinal"])
@pytest.mark.parametrize("mediator", ["categorical", "ordinal"])
def test_labelled_pairs_match_simulated_counterfactuals(
    mediator, outcome, max_buffers, monkeypatch
):
    monkeypatch.setattr(row_evaluator, "_MAX_MIXTURE_BUFFERS", max_buffers)
    truth = ReferenceModel(mediator, outcome, "A2")
    data = truth.simulate_data(100, seed=1)
    effects = compute_point_effects(truth.make_model(data), truth.expand_coefficients())
    effects = effects.sel(level=2) if "level" in effects.dims else effects
    for name, value in truth.simulate_effects(data.x.to_numpy()).items():
        assert float(effects[name]) == pytest.approx(value, abs=0.005)


@pytest.mark.parametrize("family", ["categorical", "ordinal"])
def test_two_level_families_match_bernoulli_effects(family):
    binary = bm.simulate("A.II", random_seed=1).model()
    labelled = binary.replace(family={"m": family, "y": family})
    expected, actual = (model.maximum_likelihood().effects for model in (binary, labelled))
    # A nominal outcome has a row for each level, and the binary effects are the last level's.
    actual = actual["estimate"].groupby(level=0).last()
    assert actual.to_dict() == pytest.approx(expected["estimate"].to_dict(), abs=1e-4)


@pytest.mark.parametrize("name", ["A.I", "A.III", "B.II", "B.IV", "C.III", "D.IV"])
def test_correct_mechanism_removes_complete_case_bias(name):
    simulation = bm.simulate(name, 30_000, random_seed=1)
    correct, complete_case = (
        simulation.model(**changes).fit(100, method="laplace", random_seed=1).summary()
        for changes in (make_paper_arguments(name), {"missingness": "complete_case"})
    )
    assert is_consistent_with_truth(correct, simulation.truth)
    assert ((complete_case["mean"] - simulation.truth).abs() / complete_case["sd"]).max() > 5


def test_row_subsampling_preserves_posterior(monkeypatch):
    model = bm.simulate("A.II", 20_000, random_seed=2).model()
    fit = model.fit(method="laplace", random_seed=1)
    monkeypatch.setattr(g_formula, "_SUBSAMPLE_SIZE", 10**6)
    assert is_same_posterior(fit.summary(), fit.summary("natural"), tolerance=0.05)


def test_bayesian_bootstrap_adds_covariate_uncertainty():
    rng = np.random.default_rng(0)
    x, t = rng.standard_normal(400), rng.integers(2, size=400)
    data = pd.DataFrame({"t": t, "x": x, "m": t + rng.standard_normal(400)})
    data["y"] = t * x + 0.01 * rng.standard_normal(400)
    summary = bm.Model(data, "t", "m ~ t", "y ~ t * x + m").fit(random_seed=1).summary()
    assert summary.loc["nde", "sd"] == pytest.approx(x.std() / 20, rel=0.08)


def test_ratio_and_four_way_components_compose_to_total_effect(fit):
    difference, ratio = fit.effects(), fit.effects(scale="risk_ratio")
    np.testing.assert_allclose(ratio["nie"] * ratio["nde"], ratio["ate"])
    four_way = fit.effects("four_way", at=0)
    np.testing.assert_allclose(
        sum(four_way[n] for n in ("cde", "int_ref", "int_med", "pie")),
        difference["ate"],
        atol=1e-12,
    )


def test_estimands_match_closed_forms():
    truth = ReferenceModel("gaussian", "gaussian", "A2")
    data = truth.simulate_data(200, seed=1)
    four_way = compute_point_effects(
        truth.make_model(data), truth.coefficients, kind="four_way", at=2.0
    )
    untreated_m = 0.2 + 0.3 * data.x.mean()
    expected = {
        "cde": 0.3 - 0.1 * 2,
        "int_ref": -0.1 * (untreated_m - 2),
        "int_med": -0.1 * 0.5,
        "pie": 0.4 * 0.5,
    }
    assert {name: float(four_way[name]) for name in expected} == pytest.approx(expected)

    truth = ReferenceModel("gaussian", "poisson", "A2", {"y ~ t:m": 0.0})
    ratio = compute_point_effects(
        truth.make_model(truth.simulate_data(200, seed=1)), truth.coefficients, scale="mean_ratio"
    )
    assert [float(ratio["nie"]), float(ratio["nde"])] == pytest.approx(
        np.exp([0.4 * 0.5, 0.3]), rel=1e-4
    )

    truth = ReferenceModel("bernoulli", "bernoulli", "A2", {"y ~ x": 0.0})
    model = truth.make_model(truth.simulate_data(200, seed=1))
    odds = compute_point_effects(
        model, truth.coefficients, kind="controlled", at=1, scale="odds_ratio"
    )
    assert float(odds["cde"]) == pytest.approx(np.exp(0.3 - 0.1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "naturel"}, "Did you mean 'natural'"),
        ({"kind": "controlled"}, "at="),
        ({"at": 1}, "applies only"),
        ({"by": "m"}, "baseline covariate"),
        ({"contrast": (0, 2)}, "not a value"),
    ],
)
def test_invalid_request_is_rejected(fit, options, message):
    with pytest.raises(bm.SpecificationError, match=message):
        fit.effects(**options)


def test_main_effects_include_every_level_of_a_multi_index():
    index = pd.MultiIndex.from_product([["nie", "nde", "ate"], ["a", "b"]])
    assert find_main_effects(index).tolist() == [True] * 4 + [False] * 2
