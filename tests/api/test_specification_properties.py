"""Every specification produces finite results or a ``BayesmedError``, within a timeout.

``python -m studies.properties`` runs the same check on many more seeds.
"""

import numpy as np
import pandas as pd
import preliz as pz
import pytest
from scipy.special import expit

import bayesmed as bm
from studies.properties import CaseRunner
from studies.specifications import Case, draw_case

# Fast cases that together cover each family, design and mechanism.
SEEDS = (
    *(6, 18, 22, 28, 29, 33, 57, 61, 158, 176, 190, 288, 417),
    *(466, 868, 1079, 1226, 1488, 1577, 1682),
)
REGRESSION_SEEDS = {
    1394: "the sandwich adjustment diverges",
    1511: "bounds= removes the lower bound that log() needs",
    1515: "the gradient is not finite on a profile path",
    1849: "the sandwich adjustment makes a scale parameter underflow",
    10161: "the norm of a gradient overflows in the fit of a proposal",
    10181: "every transition diverges, so no parameter has an ESS",
}

ROW_COUNT = 20
T = np.arange(ROW_COUNT) % 2
X, M_ERROR, Y_ERROR = np.random.default_rng(0).normal(size=(3, ROW_COUNT))
M = T + X + M_ERROR
Y = T + M + Y_ERROR
PERCENTAGES = np.where(np.arange(ROW_COUNT) % 5, np.round(100 * expit(1.2 * M)).clip(1, 99), np.nan)


def make_case(m=M, y=Y, **changes):
    arguments = {"treatment": "t", "mediator": "m ~ t + x", "outcome": "y ~ t + m + x"}
    return Case(
        0,
        pd.DataFrame({"t": T, "x": X, "m": m, "y": y}),
        arguments | {"missingness": "MAR"} | changes,
        {"draws": 30, "tune": 40, "chains": 1, "method": "laplace"},
    )


FITTED_CASES = {
    "no residual variance": make_case(y=T + M),
    "no residual variance, with a prior": make_case(y=T + M, priors={"y ~ t": pz.HalfNormal(1)}),
    "root of a percentage": make_case(
        PERCENTAGES, outcome="y ~ t + sqrt(m)", bounds={"m": (0, 100)}
    ),
}
EXTREME_CASES = {
    "log link": make_case(1e6 * M, np.exp(Y), fixed={"y ~ m": 1.0}, family={"y": "gamma"}),
    "identity link": make_case(1e6 * M, 1e-6 * Y, fixed={"y ~ m": 1.0}),
}


@pytest.fixture(scope="module")
def runner():
    runner = CaseRunner()
    yield runner
    runner.close()


@pytest.mark.parametrize("seed", [*SEEDS, *REGRESSION_SEEDS])
def test_random_specification_is_fitted_or_rejected(runner, seed):
    outcome = runner.run_case(draw_case(seed))
    assert outcome.status != "failed", "\n".join(outcome.messages)
    assert outcome.status != "rejected" or seed in REGRESSION_SEEDS, outcome.messages


@pytest.mark.parametrize("name", FITTED_CASES)
def test_degenerate_data_are_fitted(runner, name):
    outcome = runner.run_case(FITTED_CASES[name])
    assert outcome.status in ("plausible", "implausible"), "\n".join(outcome.messages)


@pytest.mark.parametrize("name", EXTREME_CASES)
def test_slope_fixed_in_wrong_units_is_flagged_or_rejected(runner, name):
    outcome = runner.run_case(EXTREME_CASES[name])
    assert outcome.status in ("implausible", "rejected"), "\n".join(outcome.messages)


def test_prior_centered_on_bound_has_finite_initial_density():
    priors = {"y ~ t": pz.HalfStudentT(3, 1), "y ~ sigma": pz.Laplace(0, 1)}
    case = make_case(priors=priors, family={"m": "gaussian", "y": "gaussian"})
    model = bm.Model(case.data, **case.arguments).to_pymc()
    log_density = model.compile_logp(mode="FAST_COMPILE")
    assert np.isfinite(log_density(model.initial_point()))
