"""Sweeps against direct fits, other factorisations, and unmeasured confounding."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import preliz as pz
import pytest
from scipy import stats

import bayesmed as bm
from bayesmed.sensitivity.grid import GridEvaluator
from studies import make_paper_arguments
from tests.support.oracle import is_consistent_with_truth, is_same_posterior
from tests.support.reference_models import fit_jobs_model

FIT_OPTIONS = {"method": "laplace", "random_seed": 1}


def select_rows(sweep, values):
    row_mask = np.all([sweep.table[name] == value for name, value in values.items()], axis=0)
    return sweep.table[row_mask].set_index("effect")


@pytest.mark.parametrize("name", ["A.II", "C.III"])
@pytest.mark.slow
def test_extreme_grid_points_match_direct_fits(name):
    model = bm.simulate(name, random_seed=2).model(**make_paper_arguments(name))
    grid = {"observed(y) ~ y": [-2.0, 0.0, 2.0], "observed(y) ~ m": [-2.0, 2.0]}
    sweep = model.fit(random_seed=1).sensitivity(grid)
    assert list(sweep.table.columns[:7]) == [*grid, "effect", "mean", "sd", "lower", "upper"]
    for corner in ((-2.0, -2.0), (2.0, 2.0), (-2.0, 2.0)):
        fixed = dict(zip(grid, corner, strict=True))
        assert is_same_posterior(
            select_rows(sweep, fixed),
            model.replace(fixed=fixed).fit(750, method="laplace", random_seed=2).summary(),
            0.2,
        )


def test_per_sd_rescales_priors_and_grid_values():
    model = bm.simulate("C.II", random_seed=1).model(family={"m": "gaussian", "y": "gaussian"})
    fit, name, sd = model.fit(**FIT_OPTIONS), "observed(y) ~ y", model.data["y"].std(ddof=0)
    averaged = fit.sensitivity({name: pz.Normal(1, 0.2)}, per="sd").table.set_index("effect")
    direct = model.replace(priors={name: (1 / sd, 0.2 / sd)}).fit(random_seed=2)
    assert is_same_posterior(averaged, direct.summary(), 0.2)
    per_sd, per_unit = fit.sensitivity({name: [2]}, per="sd"), fit.sensitivity({name: [2 / sd]})
    np.testing.assert_allclose(per_sd.table["mean"], per_unit.table["mean"], atol=1e-6)


@pytest.mark.slow
def test_tipping_point_matches_a_refit_and_the_nonrespondent_mean():
    simulation = bm.simulate("A.III", 3000, random_seed=1)
    sweep = (
        simulation.model().fit(**FIT_OPTIONS).sensitivity({"observed(y) ~ y": np.arange(-3, 3.0)})
    )
    points = sweep.tipping_points().set_index("effect")
    assert points.loc["nie", "status"] == "never" and np.isnan(points.loc["nie", "value"])
    refit_summary = (
        simulation.model(fixed={"observed(y) ~ y": points.loc["nde", "value"]})
        .fit(**FIT_OPTIONS)
        .summary()
    )
    assert abs(refit_summary.loc["nde", "lower"]) < 0.5 * refit_summary.loc["nde", "sd"]
    assert "among non-respondents" in points.loc["nde", "statement"]
    assert sweep.tipping_points("nde", threshold=0.03)["value"].iloc[0] > points.loc["nde", "value"]
    nonrespondent_mean = simulation.full["y"][simulation.data["y"].isna()].mean()
    assert select_rows(sweep, {"observed(y) ~ y": 2})["y_nonrespondents"].iloc[0] == pytest.approx(
        nonrespondent_mean, abs=0.04
    )


def test_failed_grid_point_is_marked_without_aborting_the_sweep(fit, monkeypatch):
    fit_point = GridEvaluator._fit_point

    def raise_if_slope_is_one(self, analysis):
        parameters = analysis.spec.parameters
        if parameters.entries[parameters.find_indices("observed(y) ~ y")[0]].fixed == 1:
            raise np.linalg.LinAlgError("singular")
        return fit_point(self, analysis)

    monkeypatch.setattr(GridEvaluator, "_fit_point", raise_if_slope_is_one)
    with pytest.warns(bm.DiagnosticWarning, match="1 of 3 grid points failed"):
        table = fit.sensitivity({"observed(y) ~ y": [0, 1, 2]}).table.query("effect == 'nie'")
    assert table["mean"].isna().tolist() == [False, True, False]
    assert table["method"].iloc[1] == "failed"


def test_sweep_is_independent_of_the_executor(fit):
    grid = {"observed(y) ~ y": [-1, 0, 1]}
    with ThreadPoolExecutor(2) as executor:
        pd.testing.assert_frame_equal(
            fit.sensitivity(grid, executor=executor).table, fit.sensitivity(grid).table
        )


def test_prior_sweeps_match_direct_fits(model, fit):
    name = "observed(m) ~ m"
    alternatives = {
        "narrow": {name: (0, 0.2)},
        "positive": {name: pz.Gamma(2, 1)},
        "wide": {name: (0, 6)},
    }
    sweep = fit.prior_sweep(priors=alternatives)
    for label, priors in alternatives.items():
        assert is_same_posterior(
            select_rows(sweep, {"prior": label}),
            model.replace(priors=priors).fit(random_seed=2).summary(),
            0.2,
        )
    scaled = fit.prior_sweep([0.05, 1.1])
    assert is_same_posterior(
        select_rows(scaled, {"scale": 0.05}), select_rows(sweep, {"prior": "narrow"}), 0.2
    )
    assert select_rows(scaled, {"scale": 1.1})["method"].iloc[0] == "reweighted"
    assert (scaled.power_scaling["likelihood"] > scaled.power_scaling["prior"]).all()


@pytest.mark.parametrize("name", ["A.II", "C.II"])
def test_zero_shift_and_zero_correlation_equal_mar(name):
    families = {"m": "probit", "y": "probit"} if name == "A.II" else {}
    model = bm.simulate(name, random_seed=1).model(missingness="MAR", family=families)
    mar = model.fit(random_seed=1).summary()
    assert is_same_posterior(
        model.replace(missingness=bm.PatternMixture()).fit(**FIT_OPTIONS).summary(), mar, 0.13
    )
    heckman = model.replace(
        missingness=bm.Heckman(), fixed={"observed(m) ~ rho": 0, "observed(y) ~ rho": 0}
    )
    assert is_same_posterior(heckman.fit(**FIT_OPTIONS).summary(), mar, 0.13)


def test_shift_changes_the_direct_effect_by_the_missing_proportion():
    model = bm.simulate("C.II", 3000, random_seed=1).model(missingness=bm.PatternMixture())
    sweep = model.fit(**FIT_OPTIONS).sensitivity({"y ~ delta[1]": [0, -2]})
    change = (
        select_rows(sweep, {"y ~ delta[1]": -2})["mean"]
        - select_rows(sweep, {"y ~ delta[1]": 0})["mean"]
    )
    assert change["nde"] == pytest.approx(
        -2 * model.data.query("t == 1")["y"].isna().mean(), abs=0.025
    )
    assert change["nie"] == pytest.approx(0, abs=0.02)
    assert sweep.plot("nde") is not None


@pytest.mark.parametrize("is_binary", [False, True])
def test_heckman_recovers_rho_and_requires_an_exclusion_restriction(is_binary):
    rng, row_count = np.random.default_rng(0), 4000
    t, w, errors = (
        rng.integers(2, size=row_count),
        rng.standard_normal(row_count),
        rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], row_count),
    )
    m = t + rng.standard_normal(row_count)
    y = 0.5 * m + 0.3 * t + errors[:, 0]
    data = pd.DataFrame(
        {
            "t": t,
            "w": w,
            "m": m,
            "y": np.where(0.5 * t + w + errors[:, 1] > 0, y > 0 if is_binary else y, np.nan),
        }
    )
    model = bm.Model(data, "t", "m ~ t", "y ~ t + m", bm.Heckman("y", exclusion="w"))
    fit = model.fit(**FIT_OPTIONS)
    assert is_consistent_with_truth(
        fit.coefficients(), {"observed(y) ~ rho": 0.6, "y ~ t": 0.3, "y ~ m": 0.5}
    )
    assert not fit.diagnose().flags & {"incomplete", "misfit"}
    assert (
        "no exclusion restriction"
        in model.replace(missingness=bm.Heckman("y")).identification().nde.reason
    )
    nde = fit.sensitivity({"observed(y) ~ rho": [0, 0.6]}).table.query("effect == 'nde'")["mean"]
    assert nde.iloc[0] < nde.iloc[1]


def test_jobs_zero_crossing_matches_medsens():
    sweep = fit_jobs_model("job_seek", "depress2 ~ treat + job_seek").confounding_sensitivity()
    assert sweep.tipping_points("nie")["mean_crosses"].iloc[0] == pytest.approx(-0.273, abs=0.005)


@pytest.mark.parametrize(
    ("is_binary_m", "is_binary_y"), [(False, False), (False, True), (True, False), (True, True)]
)
def test_true_rho_removes_confounding_bias(is_binary_m, is_binary_y):
    rng, row_count = np.random.default_rng(0), 400_000
    x, errors = (
        rng.standard_normal(row_count),
        rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], row_count),
    )

    def compute_mediator(t):
        latent = -0.3 + 0.8 * t + 0.3 * x + errors[:, 0]
        return 1.0 * (latent > 0) if is_binary_m else latent

    def compute_outcome(t, m):
        latent = -0.3 + 0.3 * t + 0.3 * m + 0.2 * x + errors[:, 1]
        return 1.0 * (latent > 0) if is_binary_y else latent

    truth = {
        "nie": np.mean(
            compute_outcome(1, compute_mediator(1)) - compute_outcome(1, compute_mediator(0))
        ),
        "nde": np.mean(
            compute_outcome(1, compute_mediator(0)) - compute_outcome(0, compute_mediator(0))
        ),
    }
    t = rng.integers(2, size=row_count)
    data = pd.DataFrame(
        {"t": t, "x": x, "m": compute_mediator(t), "y": compute_outcome(t, compute_mediator(t))}
    )[:5000]
    data["m"] = data["m"].where(rng.random(5000) < stats.logistic.cdf(1.5 + data["m"]))
    family = {
        name: "probit" for name, is_binary in (("m", is_binary_m), ("y", is_binary_y)) if is_binary
    }
    fit = bm.Model(data, "t", "m ~ t + x", "y ~ t * m + x", "A1", family=family).fit(
        100, **FIT_OPTIONS
    )
    sweep = fit.confounding_sensitivity([0, 0.5])
    assert is_same_posterior(select_rows(sweep, {"rho": 0}), fit.summary(), 1e-6)
    assert is_consistent_with_truth(select_rows(sweep, {"rho": 0.5}), truth)
    assert fit.summary().loc["nie", "lower"] > 1.5 * truth["nie"]
