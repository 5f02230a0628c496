"""With missing values, the estimator recovers discrete populations, and is orthogonal.

The response models are penalised, so the populations are copied until that has little effect.
"""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

from bayesmed.estimators.one_step import augmentation, response
from tests.support.populations import (
    SATURATED,
    ConstantRiesz,
    compute_natural_effects,
    compute_true_mean,
    enumerate_population,
    make_population_model,
    mask_values,
)

TOLERANCE = 0.001
MNAR_LOGIT = "0.1 + 0.3 * t - 0.5 * x + (1.6 - 2.4 * t) * m"
# The log-odds of observing m and y.
MECHANISMS = {
    "MAR": ("0.4 + 0.5 * t - x", "0.3 - 0.4 * t + x + has_m * (2 * m - 0.5)"),
    "A1": (MNAR_LOGIT, None),
    "A2": (MNAR_LOGIT, "0.2 + 0.4 * t - 0.6 * x + has_m * (1 - t)"),
    "A3": (MNAR_LOGIT, "0.2 + 0.4 * t - 0.6 * x + (0.7 + 0.8 * t) * y"),
    "A4": (MNAR_LOGIT, "0.2 + 0.4 * t - 0.6 * x + (0.7 + 0.8 * t) * m"),
}
POPULATION = enumerate_population().groupby(list("txmy"), as_index=False)["w"].sum()


def make_model(assumption, logits=None, **arguments):
    cells = POPULATION
    for name, logit in zip("my", logits or MECHANISMS[assumption], strict=True):
        cells = mask_values(cells, name, cells.eval(logit)) if logit else cells
    return make_population_model(cells, 19_200 // len(cells), missingness=assumption, **arguments)


def compute_error(result):
    return np.abs(result.summary()["estimate"][:2] - compute_natural_effects(POPULATION)).max()


@pytest.mark.parametrize("assumption", MECHANISMS)
def test_effects_are_unbiased_and_doubly_robust(assumption):
    model = make_model(assumption)
    for changes in ({}, {"riesz_learners": ConstantRiesz()}):
        assert compute_error(model.estimate_one_step(**SATURATED | changes)) < TOLERANCE
    # A wrong regression multiplies the shrinkage of the outcome's response model.
    result = model.estimate_one_step(**SATURATED | {"learners": DummyRegressor()})
    assert compute_error(result) < 3 * TOLERANCE
    complete_cases = model.replace(missingness="complete_case").estimate_one_step(**SATURATED)
    assert compute_error(complete_cases) > 4 * TOLERANCE


def test_slopes_are_recovered_by_arm():
    slopes = make_model("A3").estimate_one_step(**SATURATED).slopes["estimate"]
    np.testing.assert_allclose(slopes["observed(m) ~ m"], [1.6, -0.8], atol=0.03)
    np.testing.assert_allclose(slopes["observed(y) ~ y"], [0.7, 1.5], atol=0.03)


@pytest.mark.parametrize("assumption", ["A1", "A2", "A3", "A4"])
def test_error_in_slopes_has_second_order_effect(assumption, monkeypatch):
    model, solve_slopes = make_model(assumption), response.solve_slopes
    monkeypatch.setattr(response, "solve_slopes", lambda *inputs: solve_slopes(*inputs) - 0.2)
    corrected_error = compute_error(model.estimate_one_step(**SATURATED))
    monkeypatch.setattr(augmentation, "compute_slope_gain", lambda jacobian, _: (0 * jacobian.T, 0))
    assert corrected_error < compute_error(model.estimate_one_step(**SATURATED)) / 5


def test_error_in_response_function_has_second_order_effect(monkeypatch):
    model, fit_odds = make_model("MAR", ("0.4 + 0.5 * t - x + 1.5 * y", None)), response.fit_odds
    assert compute_error(model.estimate_one_step(**SATURATED)) < TOLERANCE
    errors = []
    for factor in (2.0, 4.0):
        monkeypatch.setattr(response, "fit_odds", lambda *a, factor=factor: factor * fit_odds(*a))
        errors.append(compute_error(model.estimate_one_step(**SATURATED)))
    assert errors[1] > 3 * errors[0]


@pytest.mark.parametrize(
    ("assumption", "logits", "fixed"),
    [
        ("A1", ("0.2 - x + 1.5 * m", None), {"observed(m) ~ m": 1.5}),
        ("MAR", ("0.5 - x", "0.3 + has_m - 1.2 * y"), {"observed(y) ~ y": -1.2}),
        ("A2", (MNAR_LOGIT, "0.3 + has_m - 1.2 * y"), {"observed(y) ~ y": -1.2}),
    ],
)
def test_fixed_slope_is_held(assumption, logits, fixed):
    result = make_model(assumption, logits, fixed=fixed).estimate_one_step(**SATURATED)
    assert compute_error(result) < TOLERANCE
    assert not set(fixed) & set(result.slopes.index.get_level_values("slope"))
    opposite = make_model(assumption, logits, fixed={name: -v for name, v in fixed.items()})
    assert compute_error(opposite.estimate_one_step(**SATURATED)) > 5 * TOLERANCE


def test_incomplete_confounder_and_mediator_under_mar():
    population = enumerate_population()
    cells = mask_values(population, "z", population.eval("0.5 + t - 1.5 * y"))
    cells = mask_values(cells, "m", cells.eval("0.2 + x + y + has_z * (1 - 1.5 * z)"))
    formulas = {"mediator": "m ~ t + z + x", "outcome": "y ~ t + z + m + x"}
    model = make_population_model(cells, 100, missingness="MAR", post_treatment="z ~ t", **formulas)
    expected = compute_true_mean(population, 1, 1, 1) - compute_true_mean(population, 1, 0, 1)
    summary = model.estimate_one_step(**SATURATED, kind="organic").summary()
    assert summary["estimate"]["oie"] == pytest.approx(expected, abs=TOLERANCE)
