"""The effects of a native model, against the kernel's g-formula and closed forms."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayesmed as bm
from bayesmed.backends import posterior_effects
from bayesmed.effects.compute import compute_effects
from bayesmed.effects.request import Request
from tests.support.native import DESIGNS, PARALLEL, draw_thetas, make_model, make_trace
from tests.support.oracle import FAMILY_NAMES, ReferenceModel, make_theta


@pytest.fixture(autouse=True)
def _disable_bootstrap(monkeypatch):
    """Weight the rows equally, so that the effects are a function of the draw."""
    simulate_means = posterior_effects._simulate_counterfactual_means
    monkeypatch.setattr(
        posterior_effects,
        "_simulate_counterfactual_means",
        lambda *arguments, bootstrap: simulate_means(*arguments, bootstrap=False),
    )


def assert_effects_match_kernel(model, thetas, tolerance, **options):
    graph = model.to_pymc("latent")
    actual = model.compute_effects(make_trace(model, thetas), pymc_model=graph, **options)
    expected = compute_effects(model.spec, thetas[None], Request(**options), 0, bootstrap=False)
    assert list(actual.data_vars) == list(expected.data_vars)
    for name, array in expected.data_vars.items():
        assert actual[name].dims == array.dims
        np.testing.assert_allclose(actual[name], array, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("index", range(len(FAMILY_NAMES)), ids=FAMILY_NAMES.__getitem__)
def test_family_effects_match_kernel(index):
    reference = ReferenceModel(FAMILY_NAMES[index], FAMILY_NAMES[index - 5], "A2")
    model = reference.make_model(reference.simulate_data(100, seed=2))
    standard_error = model.data["y"].std() / 10
    theta = make_theta(model, reference.expand_coefficients())
    assert_effects_match_kernel(model, np.tile(theta, (2, 1)), 0.05 * standard_error)


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ("formula terms", {"kind": "four_way", "at": [0, 1], "by": "label"}),
        ("censored and tied", {}),
        ("sites", {"by": "site"}),
        ("group-level mediator", {}),
        ("correlated mediators", {"by": {"x": [-1, 1]}}),
        ("associated mediators", {}),
        ("weights", {}),
        ("heckman", {"scale": "odds_ratio"}),
        ("pattern mixture", {}),
    ],
)
def test_design_effects_match_kernel(design, options):
    model = make_model(**DESIGNS[design])
    tolerance = 0.02 if "by" in options else 0.005  # a subgroup has few rows
    assert_effects_match_kernel(model, draw_thetas(model, 2), tolerance, **options)


@pytest.mark.parametrize("kind", ["interventional", "recanting_twin"])
def test_post_treatment_effects_match_kernel(kind):
    model = make_model(**DESIGNS["confounder and incomplete baseline"])
    assert_effects_match_kernel(model, draw_thetas(model, 2), 0.01, kind=kind)


def test_added_terms_enter_the_effects_without_noise():
    model = make_model(outcome="y ~ t + m + x")
    terms = {
        "m": lambda values: pm.Normal("a") * values["t"] * values["x"] ** 2,
        "y": lambda values: pm.Normal("b") * pt.square(values["m"]),
    }
    graph, theta = model.to_pymc("latent", terms=terms), draw_thetas(model)
    a, b = np.array([0.3, 0.3, -0.2]), np.array([0.4, 0.4, 0.1])
    trace = make_trace(model, np.tile(theta, (3, 1)))
    trace = trace.assign(a=(("chain", "draw"), [a]), b=(("chain", "draw"), [b]))
    nie = model.compute_effects(trace, pymc_model=graph)["nie"].to_numpy()[0]
    named, x = dict(zip(model.spec.parameters.names, theta[0], strict=True)), model.data["x"].values
    control = named["m ~ Intercept"] + named["m ~ x"] * x
    treated = control + named["m ~ t"] + a[:, None] * x**2
    expected = named["y ~ m"] * (treated - control) + b[:, None] * (treated**2 - control**2)
    np.testing.assert_allclose(nie, expected.mean(axis=1), atol=0.01)
    assert nie[0] == pytest.approx(nie[1], abs=1e-12)


def test_term_of_a_mediator_is_subtracted_from_its_residual():
    model = make_model(**PARALLEL | {"outcome": "y ~ t + m + k"}, missingness="A2")
    theta = draw_thetas(model)
    named = dict(zip(model.spec.parameters.names, theta[0], strict=True))
    graph = model.to_pymc("latent", terms={"m": lambda values: 5 * values["t"]})
    effects = model.compute_effects(make_trace(model, theta), pymc_model=graph)
    assert abs(named["k ~ residual(m)"] * named["y ~ k"]) > 1e-5
    assert effects["nie[m]"].item() == pytest.approx((named["m ~ t"] + 5) * named["y ~ m"])
    assert effects["nie[k]"].item() == pytest.approx(named["k ~ t"] * named["y ~ k"])


def test_invalid_graph_or_trace_is_rejected():
    model = make_model()
    graph, trace = model.to_pymc("latent"), make_trace(model, draw_thetas(model))
    uses_indicator = {"y": lambda values: values["observed(m)"]}
    combines_rows = {"y": lambda values: values["m"] - values["m"].mean()}
    for other, draws, message in [
        (graph, trace.drop_vars("m ~ sigma"), "no draws of 'm ~ sigma'"),
        (graph, {}, "trace must be the result of pm.sample"),
        (model, trace, "must be a pm.Model"),
        (make_model(outcome="y ~ t + m").to_pymc("latent"), trace, "other coefficients or rows"),
        (pm.do(graph, {"m": np.zeros(120)}), trace, "distribution of 'm'"),
        (model.to_pymc("latent", terms=uses_indicator), trace, "response indicator"),
        (model.to_pymc("latent", terms=combines_rows), trace, "combines rows"),
    ]:
        with pytest.raises(bm.SpecificationError, match=message):
            model.compute_effects(draws, pymc_model=other)


@pytest.mark.parametrize(
    ("design", "message"), [("censored and tied", "least squares"), ("weights", "unadjusted")]
)
def test_corrections_that_only_fit_applies_are_reported(design, message):
    model = make_model(**DESIGNS[design])
    assert message in posterior_effects.describe_omitted_corrections(model.spec)
    assert not posterior_effects.describe_omitted_corrections(make_model().spec)
