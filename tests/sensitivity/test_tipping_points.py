"""Reuse of the reference fit in a sweep, and the columns of a tipping point."""

import numpy as np
import pytest
from scipy.special import expit

import bayesmed as bm
from tests.support.synthetic import GAUSSIAN_FAMILIES, delete_values, draw_trial

SLOPES = {"observed(y) ~ y": [0], "observed(y) ~ y:t": [0, 1, 2, 3]}


@pytest.fixture(scope="module")
def trial_model():
    rng, data = draw_trial(300)
    data = delete_values(data.assign(sex=rng.choice(["f", "m"], 300)), rng, y=expit(1 - data.t))
    return bm.Model(data, "t", "m ~ t + x", "y ~ t * sex + m + x", "MAR", family=GAUSSIAN_FAMILIES)


@pytest.fixture(scope="module")
def trial_fit(trial_model):
    return trial_model.fit(method="laplace", random_seed=1)


@pytest.fixture(scope="module")
def sweep(trial_fit):
    return trial_fit.sensitivity(SLOPES)


def test_grid_point_equal_to_the_fit_reuses_its_draws(trial_fit, sweep):
    for table in (sweep.table, trial_fit.prior_sweep(scale=[1, 2]).table):
        reference_rows = table[table["method"] == "fit"].set_index("effect")
        columns = ["mean", "sd", "lower", "upper", "ess"]
        np.testing.assert_array_equal(reference_rows[columns], trial_fit.summary()[columns])


def test_tipping_point_reports_units_fixed_values_and_means(trial_model, sweep):
    point = sweep.tipping_points("nde").iloc[0]
    assert (point["status"], point["observed(y) ~ y"]) == ("tips", 0)
    assert point["units"] == "log-odds of observing y per unit of y:t"
    observed = trial_model.data.groupby("t").y.mean()
    assert [point["y_respondents[0]"], point["y_respondents[1]"]] == pytest.approx(list(observed))
    # Only the treated arm's slope varies.
    assert point["y_nonrespondents[1]"] < observed[1] - 0.1
    assert point["y_nonrespondents[0]"] == pytest.approx(observed[0], abs=0.3)
    for phrase in (point["units"], "Monte Carlo error", "with observed(y) ~ y = 0", "in arm 1, "):
        assert phrase in point["statement"]


def test_mcse_matches_the_sd_over_seeds(trial_model):
    grid = {"observed(y) ~ y:t": [0, 1.5]}
    fits = (trial_model.fit(method="laplace", random_seed=seed) for seed in range(8))
    points = [trial_fit.sensitivity(grid).tipping_points("nde").iloc[0] for trial_fit in fits]
    ratio = np.std([point["value"] for point in points], ddof=1) / np.mean(
        [point["mcse"] for point in points]
    )
    assert 0.3 < ratio < 1.7


def test_subgroup_sweep_reports_the_direct_effect(trial_fit):
    sweep = trial_fit.sensitivity({"observed(y) ~ y": [0, 1]}, by="sex")
    assert list(sweep.table["effect"].unique()[:2]) == ["nie", "nde"]
    assert "nde" in repr(sweep) and "nie_difference" not in repr(sweep)
    assert "nde [f]" in sweep.tipping_points("nde")["statement"][0]
