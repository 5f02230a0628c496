"""Effects at fixed values, and the flags and errors outside the data's support."""

import numpy as np
import pytest
from scipy.special import expit

import bayesmed as bm
from tests.support.synthetic import (
    FORMULAS,
    GAUSSIAN_FAMILIES,
    QUICK_FIT_OPTIONS,
    delete_values,
    draw_trial,
)


@pytest.fixture(scope="module")
def moderated_fit():
    rng, data = draw_trial(400)
    data = delete_values(data, rng, x=0.9)
    model = bm.Model(data, "t", "m ~ t * x", "y ~ t * m + t * x", "MAR", family=GAUSSIAN_FAMILIES)
    return model.fit(**QUICK_FIT_OPTIONS)


def get_draws(fit, name):
    return fit.idata.posterior["coefficients"].sel(coefficient=name).to_numpy()


def test_effects_at_moderator_values_match_closed_form(moderated_fit):
    effects = moderated_fit.effects(by={"x": [-1, 0.5]})
    for value in (-1, 0.5):
        mediator_slope = get_draws(moderated_fit, "m ~ t") + value * get_draws(
            moderated_fit, "m ~ t:x"
        )
        outcome_slope = get_draws(moderated_fit, "y ~ m") + get_draws(moderated_fit, "y ~ t:m")
        np.testing.assert_allclose(
            effects["nie"].sel(x=value), mediator_slope * outcome_slope, atol=1e-10
        )
    np.testing.assert_allclose(effects["nie_difference"], effects["nie"].diff("x"), atol=1e-10)
    assert effects.equals(moderated_fit.effects(by="x", at={"x": [-1, 0.5]}))
    quartiles = moderated_fit.model.data.x.quantile([0.25, 0.5, 0.75])
    np.testing.assert_allclose(moderated_fit.effects(by="x")["x"], quartiles, atol=0.005)


def test_controlled_effects_on_a_grid_match_closed_form(moderated_fit):
    effects = moderated_fit.effects("controlled", at=[0, 2], by={"x": [0, 1, 2]})
    assert effects["cde"].dims == ("chain", "draw", "m", "x")
    terms = {"y ~ t": 1, "y ~ t:m": 2, "y ~ t:x": 1}
    expected = sum(value * get_draws(moderated_fit, name) for name, value in terms.items())
    np.testing.assert_allclose(effects["cde"].sel(m=2, x=1), expected, atol=1e-10)
    table = moderated_fit.summary("four_way", at=[0, 2])
    np.testing.assert_allclose(table.xs(2, level="m"), moderated_fit.summary("four_way", at=2))
    assert len(moderated_fit.summary("controlled", at=[0, 2], by={"x": [0, 1, 2]})) == 6 + 6 + 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": {"x": []}}, "must be a value or a list"),
        ({"by": {"x": ["old"]}}, "needs a number"),
        ({"by": {"m": [0]}}, "baseline covariate"),
        ({"by": {"x": range(201)}}, "the limit is 200"),
        ({"by": "x", "at": [0, 1]}, "by={name: values}"),
    ],
)
def test_invalid_fixed_values_are_rejected(moderated_fit, options, message):
    with pytest.raises(bm.BayesmedError, match=message):
        moderated_fit.effects(**options)


@pytest.mark.parametrize("options", [{"by": {"x": [9]}}, {"kind": "controlled", "at": [0, -20]}])
def test_out_of_range_fixed_value_warns(moderated_fit, options):
    with pytest.warns(bm.DiagnosticWarning, match="outside its observed range"):
        moderated_fit.effects(**options)


def test_out_of_range_dose_is_flagged():
    rng, data = draw_trial(300)
    model = bm.Model(data.assign(t=rng.uniform(0, 2, 300)), *FORMULAS, contrast=(0, 2))
    fit = model.fit(**QUICK_FIT_OPTIONS)
    assert "extrapolation" not in fit.diagnose().flags
    check = model.replace(contrast=(0, 10)).fit(**QUICK_FIT_OPTIONS).diagnose()["extrapolation"]
    assert check.flagged and "'t' (10) outside its observed range" in check.sentence
    with pytest.warns(bm.DiagnosticWarning, match="outside its observed range"):
        fit.summary(contrast=(lambda d: d.t, lambda d: d.t + 1))


@pytest.mark.parametrize("is_dose", [False, True])
@pytest.mark.parametrize(("confounding", "is_flagged"), [(0.7, False), (4, True)])
def test_poor_overlap_is_flagged_by_covariate(is_dose, confounding, is_flagged):
    rng, data = draw_trial(600)
    dose = confounding * data.x + rng.logistic(size=600)
    data = data.assign(t=dose if is_dose else 1 * (dose > 0), z=rng.normal(size=600))
    model = bm.Model(
        data, "t", "m ~ t + x + z", "y ~ t + m + x", contrast=(0, 1), family=GAUSSIAN_FAMILIES
    )
    check = model.fit(**QUICK_FIT_OPTIONS).diagnose()["extrapolation"]
    assert check.flagged == is_flagged == ("rows, 'x' makes" in check.sentence)


def test_outcome_truncated_by_death_is_rejected():
    rng, data = draw_trial(300)
    data["alive"] = 1 * (rng.random(300) < expit(1 + data.m))
    data["y"] = data.y.where(data.alive == 1)
    arguments = (data, "t", ["m ~ t", "alive ~ t + m"], "y ~ t + m + alive", "MAR")
    with pytest.raises(bm.DataError, match="No row informs 'y ~ alive'"):
        bm.Model(*arguments)
    assert bm.Model(*arguments, fixed={"y ~ alive": 1})


def test_covariate_level_without_outcomes_is_flagged():
    _, data = draw_trial(200)
    data["clinic"] = np.where(data.index < 6, "c", np.where(data.index % 2, "a", "b"))
    data["y"] = data.y.where(data.clinic != "c")
    model = bm.Model(data, "t", "m ~ t", "y ~ t + m + clinic", "MAR", family=GAUSSIAN_FAMILIES)
    check = model.fit(**QUICK_FIT_OPTIONS).diagnose()["extrapolation"]
    assert check.flagged and "No row informs 'y ~ clinic[c]'" in check.sentence
