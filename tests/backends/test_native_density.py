"""The native model's log density and its automatic gradient, against the compiled kernel."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

from bayesmed.likelihood.observed import build_marginal_program
from bayesmed.likelihood.refinement import Tolerance, refine_quadrature
from tests.support.native import DESIGNS, PYTHON_MODE, draw_thetas, make_model
from tests.support.oracle import FAMILY_NAMES, ReferenceModel


def fix_coefficients(model, theta):
    """Return the native model at ``theta``, without transforms, and its missing values."""
    graph = pm.do(model.to_pymc("latent"), {"coefficients": theta[0, 2:]})
    latent = [x for x in graph.free_RVs if x.name.startswith(("missing(", "latent("))]
    for variable in latent:
        graph.rvs_to_transforms[variable] = None
    return graph, latent


def assert_density_matches_kernel(model):
    """Compare with the kernel on the data that the native model's missing values complete."""
    spec, theta, rng = model.spec, draw_thetas(model), np.random.default_rng(0)
    graph, latent = fix_coefficients(model, theta)
    variables, point, log_jacobian = dict(spec.variables), {}, 0.0
    for free in latent:
        name = free.name[free.name.index("(") + 1 : -1].removesuffix(" > 0")
        variable, submodel = spec.variables[name], spec.submodels[name]
        excluded = [*submodel.point_masses, *(tie[0] for tie in submodel.support.ties)]
        values = np.ones(variable.missing_mask.sum())
        if not free.name.endswith("> 0)"):
            values = rng.choice(np.setdiff1d(variable.observed_values, excluded), len(values))
            completed = variable.values.copy()
            completed[variable.missing_mask] = values
            variables[name] = replace(variable, values=completed)
        if free.name.startswith("latent") and not submodel.family.is_positive:
            to_latent = submodel.support.link.to_latent
            log_jacobian += np.log(
                (to_latent(values + 1e-6) - to_latent(values - 1e-6)) / 2e-6
            ).sum()
            values = to_latent(values)
        point[graph.rvs_to_values[free]] = values.astype(free.dtype)
    logp = sum(x.sum() for x in graph.logp([*graph.observed_RVs, *latent], sum=False))
    continuous = [x for x in point if x.dtype == "float64"]
    outputs = [logp, *pt.grad(logp, [graph["coefficients"], *continuous])]
    function = pytensor.function(list(point), outputs, mode=PYTHON_MODE)
    actual, gradient, *latent_gradients = function(*point.values())

    program = build_marginal_program(replace(spec, variables=variables))
    weights = np.ones(spec.row_count) if spec.weights is None else spec.likelihood_weights
    rows, expected = program.compute_gradient(theta, weights)
    assert actual + log_jacobian == pytest.approx(rows[0] @ weights, rel=1e-8)
    is_free = [
        entry.role not in ("constant", "structural") for entry in spec.parameters.entries[2:]
    ]
    np.testing.assert_allclose(gradient[is_free], expected[0, 2:][is_free], rtol=1e-5, atol=1e-5)
    assert all(np.isfinite(x).all() for x in latent_gradients)


@pytest.mark.parametrize(
    "families",
    list(zip(FAMILY_NAMES[::2], [*FAMILY_NAMES[1::2], "gaussian"], strict=False)),
    ids="-".join,
)
def test_family_matches_kernel(families):
    reference = ReferenceModel(*families, "A3")
    assert_density_matches_kernel(reference.make_model(reference.simulate_data(60, seed=2)))


@pytest.mark.parametrize("design", DESIGNS)
def test_design_matches_kernel(design):
    assert_density_matches_kernel(make_model(**DESIGNS[design]))


def test_censored_missing_values_integrate_to_the_marginal_likelihood():
    model = make_model(
        "score ~ t + x",
        "y ~ t + score",
        ["score"],
        missingness="A1",
        family={"score": "gaussian", "y": "gaussian"},
        bounds={"score": (0, 10)},
    )
    theta, is_missing = draw_thetas(model), model.data["score"].isna().to_numpy()
    graph, [latent] = fix_coefficients(model, theta)
    *observed, imputed = graph.logp([*graph.observed_RVs, latent], sum=False)
    value = graph.rvs_to_values[latent]
    grid, step = np.linspace(-40, 50, 901, retstep=True)
    joint = pt.exp(sum(observed)[is_missing] + imputed)
    nodes = pt.as_tensor(np.repeat(grid[:, None], is_missing.sum(), axis=1))
    integral = step * pytensor.graph.vectorize_graph(joint, {value: nodes}).sum(axis=0)
    program = refine_quadrature(build_marginal_program(model.spec), theta, Tolerance(1e-8))[0]
    expected = program.evaluate_rows(theta)[0, is_missing]
    np.testing.assert_allclose(np.log(integral.eval(mode=PYTHON_MODE)), expected, atol=1e-3)
