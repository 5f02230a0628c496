"""Each flag of the one-step estimator is raised by its cause, and not by a regular trial."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import bayesmed as bm
from tests.support.synthetic import FORMULAS, delete_values, draw_trial


def estimate_effects(data, assumption=None, **arguments):
    return bm.Model(data, *FORMULAS, assumption, **arguments).estimate_one_step(
        LinearRegression(), 3
    )


def test_regular_trial_has_no_flag():
    rng, data = draw_trial(2000)
    result = estimate_effects(delete_values(data, rng, m=expit(1 + 0.5 * data.m), y=0.8), "A2")
    assert not result.diagnose().flags
    assert 100 < result.effective_sample_size < 1000


def test_outcome_independent_of_mediator_is_flagged_and_slope_is_uncertain():
    rng, data = draw_trial(2000)
    data = delete_values(data.assign(y=data.y - 0.8 * data.m), rng, m=expit(1 + 0.5 * data.m))
    with pytest.warns(bm.DiagnosticWarning, match="incomplete: The instrument .* is weak"):
        result = estimate_effects(data, "A1")
    assert (result.slopes["se"] > 0.5).all()


def test_monotone_dropout_gives_flag_and_wide_interval_unless_there_is_a_shadow_variable():
    rng, data = draw_trial(4000)
    data = data.assign(m=data.m + data.x, y=data.y + 0.8 * data.x)
    data = delete_values(data, rng, m=expit(1 + 0.5 * data.m))
    data["y"] = data["y"].where(data["m"].notna() & (rng.random(4000) < 0.9))
    result, shadowed = estimate_effects(data, "A2"), estimate_effects(data, "A2", shadow="x")
    assert "monotone" in result.diagnose()["incomplete"].sentence
    assert result.diagnose().flags == {"incomplete"}
    assert result.summary()["se"]["nie"] > 3 * shadowed.summary()["se"]["nie"]
    assert not shadowed.diagnose().flags
    np.testing.assert_allclose(shadowed.slopes["estimate"], 0.5, atol=0.15)


def test_too_few_outcome_levels_are_flagged():
    result = (
        bm.simulate("E.I", 3000, random_seed=1).model().estimate_one_step(LinearRegression(), 2)
    )
    assert "too few to distinguish" in result.diagnose()["incomplete"].sentence
    assert (result.slopes["f_statistic"] < 10).any()


def test_separated_mediator_is_flagged():
    data = draw_trial(1000)[1]
    assert "poor_overlap" in estimate_effects(data.assign(m=data.m + 3 * data.t)).diagnose().flags


def test_subgroup_without_controls_is_flagged():
    data = draw_trial(1000)[1]
    data = data.assign(x=1 * ((data.x > 0.5) & (data.t == 1)))
    assert "poor_overlap" in estimate_effects(data).diagnose().flags


def test_dominant_row_is_flagged_and_reduces_effective_sample_size():
    data = draw_trial(1000)[1].assign(w=[100.0] + [1.0] * 999)
    result = estimate_effects(data, weights="w")
    assert "extreme_weights" in result.diagnose().flags
    assert result.effective_sample_size < 60
