"""The engine's log density, against models/, brute force and finite differences."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bayesmed as bm
import models
from bayesmed.inference.density import Density
from bayesmed.likelihood.observed import build_marginal_program
from bayesmed.simulation.scenarios import PAPER_SCENARIOS
from benchmarks.scenarios import make_response_formulas
from tests.support.oracle import (
    ReferenceModel,
    assert_gradient_matches,
    compute_row_log_likelihoods,
    randomize_group_transform,
    select_rows_by_pattern,
)
from tests.support.reference_models import convert_coefficient_names

MAIN = bm.SCENARIOS[:16]


@pytest.mark.parametrize("name", MAIN)
def test_scenarios_match_the_plain_models_and_brute_force(name):
    scenario, data = PAPER_SCENARIOS[name], bm.simulate(name, 200, random_seed=1).data
    truth = ReferenceModel(scenario.mediator, scenario.outcome, scenario.assumption)
    rows = compute_row_log_likelihoods(truth.make_model(data), truth.coefficients)
    plain = models.ASSUMPTIONS[scenario.assumption].marginalized(
        data, *truth.families.values(), nodes=40
    )
    expected = models.row_log_likelihood(plain, convert_coefficient_names(truth.coefficients))
    np.testing.assert_allclose(rows, expected, atol=1e-6)
    some = select_rows_by_pattern(data)
    np.testing.assert_allclose(
        rows[some.index], truth.integrate_row_log_likelihoods(some, 601), atol=1e-6
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"missingness": bm.Heckman()},
        {"missingness": bm.Heckman(), "family": {}},
        {"missingness": bm.Heckman(), "family": {"m": "lognormal"}, "outcome": "up ~ t + m"},
        {"missingness": bm.PatternMixture({"m": (0.2, 0.3), "y": {0: 1.0, 1: (0, 1)}})},
        {
            "missingness": bm.Heckman(),
            "family": {"m": "sinh_arcsinh_by_arm", "y": "sinh_arcsinh_by_arm"},
        },
        {"groups": "site", "group_slopes": True, "weights": "w"},
        {
            "outcome": "y ~ t * log(m) + I(m**2) + m:z + z + sqrt(m)",
            "mediator": "m ~ t + z",
            "missingness": make_response_formulas("A3", x="z"),
        },
    ],
    ids=[
        "heckman",
        "flexible heckman",
        "binary heckman",
        "pattern mixture",
        "shapes by arm",
        "groups and weights",
        "functions of missing values",
    ],
)
def test_gradient_of_other_designs(changes):
    truth, rng = ReferenceModel("lognormal", "sinh_arcsinh", "A3"), np.random.default_rng(1)
    data = truth.simulate_data(120, seed=6).assign(
        site=rng.integers(5, size=120), w=rng.uniform(1, 3, 120)
    )
    data = data.assign(up=(data.y > 1).where(data.y.notna()), z=data.x.where(rng.random(120) < 0.9))
    model = truth.make_model(data).replace(**changes)
    assert_gradient_matches(model)
    assert_gradient_matches(model.replace(weights=None), latent=True)


def test_identical_rows_are_visited_once_with_the_same_sum():
    data = bm.simulate("A.III", 2000, random_seed=1).data.round().assign(w=np.arange(2000) % 7 + 1)
    spec = bm.Model(data, "t", "m ~ t + x", "y ~ t * m + x", "A3", weights="w").spec
    program = build_marginal_program(spec)
    assert program.merge_duplicate_rows(None)[0].cost < program.cost / 5
    at = Density(spec.parameters, program, spec.weights)(
        np.full(len(spec.parameters.free_indices), 0.3)
    )
    assert at.log_likelihood[0] == pytest.approx(program.evaluate_rows(at.theta)[0] @ spec.weights)


def test_threads_that_start_together_share_one_set_of_tables(model):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            for program in (build_marginal_program(model.spec) for _ in range(20)):
                assert len(set(pool.map(lambda p: p.address, [program] * 4))) == 1
    finally:
        sys.setswitchinterval(interval)


def test_points_invert_parameters():
    truth = ReferenceModel("gamma", "student_t", "A3")
    data = truth.simulate_data(100, seed=1).assign(site=np.arange(100) % 4)
    spec = truth.make_model(data, missingness="A3", groups="site", fixed={"y ~ x": 0.3}).spec
    density = Density(spec.parameters, build_marginal_program(spec))
    density = randomize_group_transform(density, np.random.default_rng(1))
    points = np.random.default_rng(0).standard_normal((5, density.free_count))
    np.testing.assert_allclose(
        density.unconstrain_thetas(density.constrain_points(points)), points, atol=1e-9
    )
