"""The native model in PyMC's functions, and its extension points."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayesmed as bm
from bayesmed.families.gaussian import Gaussian
from bayesmed.inference.density import Density
from tests.support.native import (
    GAUSSIAN,
    PYTHON_MODE,
    draw_thetas,
    make_frame,
    make_model,
    make_trace,
)

OPTIONS = {"random_seed": 1, "compile_kwargs": {"mode": PYTHON_MODE}}


@pytest.fixture(scope="module")
def gaussian_model():
    return make_model(outcome="y ~ t + m + x", missingness="A2")


@pytest.fixture(scope="module")
def graph(gaussian_model):
    return gaussian_model.to_pymc("latent")


@pytest.fixture(scope="module")
def coefficients(gaussian_model):
    named = dict(
        zip(gaussian_model.spec.parameters.names, draw_thetas(gaussian_model)[0], strict=True)
    )
    return named | {"m ~ t": 0.8, "y ~ m": 0.5, "y ~ t": 0.3}


def evaluate_logp(graph, name, coefficients):
    """Return the log density of a variable by row, with every missing value at 0."""
    graph = pm.do(graph, {"coefficients": np.array([*coefficients.values()])[2:]})
    [logp] = graph.logp([graph[name]], sum=False)
    point = {
        x: np.zeros(len(graph.coords["missing(m)_row"]))
        for x in graph.value_vars
        if x.name == "missing(m)"
    }
    return logp.eval(point, mode=PYTHON_MODE, on_unused_input="ignore")


def test_variables_are_named_after_the_columns(gaussian_model, graph):
    assert {"t", "x"} < {variable.name for variable in graph.data_vars}
    for variable in graph.observed_RVs:
        assert graph.named_vars_to_dims[variable.name] == ("row",)
    np.testing.assert_array_equal(graph.rvs_to_values[graph["y"]].data, gaussian_model.data["y"])
    assert graph.coords["missing(m)_row"] == tuple(np.flatnonzero(gaussian_model.data["m"].isna()))
    complete = make_model(incomplete="", missingness=None).to_pymc("latent")
    assert type(complete["y"].owner.op) is type(pm.Normal.dist().owner.op)


@pytest.mark.parametrize(
    ("assumption", "expected"),
    [("A2", {"observed(m)"}), ("A3", {"y", "missing(y)"}), ("A4", {"m", "missing(m)"})],
)
def test_graph_shows_the_assumption(assumption, expected):
    source = pm.model_to_graphviz(make_model(missingness=assumption).to_pymc("latent")).source
    edges = [line.strip().replace('"', "").split(" -> ") for line in source.splitlines()]
    parents = {edge[0] for edge in edges if edge[1:] == ["observed(y)"]}
    assert parents - {"t", "x", "coefficients"} == expected


def test_prior_density_matches_the_kernel():
    priors = {"y ~ m": (0.2, 0.1)}
    model = make_model(groups="site", priors=priors, missingness=bm.Heckman("y", exclusion="w"))
    graph, thetas = model.to_pymc("latent"), draw_thetas(model, 2)
    trace, density = make_trace(model, thetas), Density.from_specification(model.spec)
    logp = np.zeros(2)
    for name, draws in trace.data_vars.items():
        if "standardized(" not in name:  # `log_prior_psi` omits the group effects
            terms = pm.logp(graph[name], draws.values[0]).eval(mode=PYTHON_MODE)
            logp += terms.reshape(2, -1).sum(axis=1)
    expected = density(density.unconstrain_thetas(thetas), likelihood=False).log_prior_psi
    assert np.diff(logp) == pytest.approx(np.diff(expected))


def test_intervention_predicts_the_total_effect(gaussian_model, graph, coefficients):
    trace, means = make_trace(gaussian_model, np.tile([*coefficients.values()], (40, 1))), []
    trace["missing(m)"] = trace["m ~ sigma"].expand_dims(
        {"rows": gaussian_model.data["m"].isna().sum().item()}, -1
    )
    for arm in (0, 1):
        intervened = pm.do(graph, {"t": np.full(120, arm)})
        predicted = pm.sample_posterior_predictive(
            trace, intervened, freeze_vars=["missing(m)"], progressbar=False, **OPTIONS
        )
        means.append(predicted.posterior_predictive["y"].mean(("chain", "draw")))
    np.testing.assert_allclose(means[1] - means[0], 0.3 + 0.8 * 0.5)


def test_observe_replaces_the_data(gaussian_model, graph, coefficients):
    m, y = np.linspace(-1, 1, 120), np.append(np.linspace(0, 2, 119), np.nan)
    actual = evaluate_logp(pm.observe(graph, {"m": m, "y": y}), "y", coefficients)
    mean = coefficients["y ~ Intercept"] + coefficients["y ~ x"] * gaussian_model.data["x"]
    mean += 0.3 * gaussian_model.data["t"] + 0.5 * m
    expected = stats.norm.logpdf(y, mean, coefficients["y ~ sigma"])
    np.testing.assert_allclose(actual, np.nan_to_num(expected))


def test_prediction_for_new_rows(gaussian_model):
    graph = gaussian_model.to_pymc("latent")
    pm.set_data({"t": np.ones(3), "x": np.arange(3.0)}, graph, coords={"row": range(3)})
    trace = make_trace(gaussian_model, draw_thetas(gaussian_model, 4))
    predicted = pm.sample_posterior_predictive(
        trace, graph, predictions=True, progressbar=False, **OPTIONS
    ).predictions
    assert predicted["y"].shape == (1, 4, 3)
    assert np.isfinite(predicted["y"]).all()


def test_jax_backend_matches_python(graph):
    point = graph.initial_point()
    expected = graph.compile_logp(mode=PYTHON_MODE)(point)
    assert graph.compile_logp(mode="JAX")(point) == pytest.approx(expected)


def test_model_is_picklable():
    model = make_model(
        incomplete="y", missingness="MAR", family={"m": "sinh_arcsinh", "y": "gaussian"}
    )
    graph = model.to_pymc("latent")
    coefficients = dict(zip(model.spec.parameters.names, draw_thetas(model)[0], strict=True))
    expected = evaluate_logp(graph, "m", coefficients)
    np.testing.assert_allclose(
        evaluate_logp(pickle.loads(pickle.dumps(graph)), "m", coefficients), expected
    )


def test_terms_extend_the_scale_and_the_response_model(gaussian_model, graph, coefficients):
    terms = {"observed(y)": lambda values: 0.7 * values["t"], "sigma(y)": lambda values: np.log(2)}
    extended = gaussian_model.to_pymc("latent", terms=terms)
    changed = coefficients | {
        "observed(y) ~ t": coefficients["observed(y) ~ t"] + 0.7,
        "y ~ sigma": 2 * coefficients["y ~ sigma"],
    }
    for name in ("observed(y)", "y"):
        expected = evaluate_logp(graph, name, changed)
        np.testing.assert_allclose(evaluate_logp(extended, name, coefficients), expected)


def test_hierarchical_prior_sets_the_coefficients_in_data_units():
    def add_pooled_effects(dim):
        return pm.Normal("label effects", 0, pm.HalfNormal("label sd"), dims=dim)

    model = make_model(outcome="y ~ t + m + label")
    graph = model.to_pymc("latent", priors={"y ~ label": add_pooled_effects})
    prior = pm.sample_prior_predictive(3, graph, ["coefficients", "label effects"], **OPTIONS).prior
    coefficients = prior["coefficients"].sel(coefficient=["y ~ label[b]", "y ~ label[c]"])
    np.testing.assert_allclose(coefficients, prior["label effects"])


class KernelOnly(Gaussian):
    name = "kernel_only"

    def make_pymc_distribution(self, eta, aux):
        return None


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ({"weights": "w"}, {}, "weight applies to its likelihood"),
        ({"family": GAUSSIAN | {"m": KernelOnly}}, {}, "kernel_only family"),
        (
            {"data": make_frame().rename(columns={"z": "row"}), "mediator": "m ~ t + x + row"},
            {},
            "reserves the name 'row'",
        ),
        ({}, {"terms": {"x": pt.sum}}, "'x', which is not a predictor"),
        ({}, {"terms": {"m": lambda values: values["y"]}}, "cycle: m ← y ← m"),
        ({}, {"terms": {"m": lambda values: values["age"]}}, "uses 'age'"),
        ({}, {"terms": {"m": lambda values: values["x"][:, None]}}, "one value for each row"),
        ({}, {"terms": {"m": lambda values: None}}, "returned None"),
        ({}, {"priors": {"y ~ m": (0, 1)}}, "must be a function"),
        ({}, {"priors": {"y ~ age": pt.sum}}, "No coefficient is named"),
        ({}, {"missing": "marginalize", "terms": {"y": pt.sum}}, "cannot extend"),
    ],
)
def test_unsupported_request_is_rejected(arguments, options, message):
    with pytest.raises(bm.SpecificationError, match=message):
        make_model(**arguments).to_pymc(**{"missing": "latent"} | options)
