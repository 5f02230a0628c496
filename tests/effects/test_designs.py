"""Study designs with missing values, against effects known in closed form or by simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesmed as bm
from tests.support.oracle import is_consistent_with_truth, is_same_posterior

QUICK = {"method": "laplace", "random_seed": 1}


def draw_baseline(row_count, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(
        {"t": rng.integers(2, size=row_count), "x": rng.standard_normal(row_count)}
    )


def delete_not_at_random(data, rng, *names, slope=0.7):
    """Delete values with a probability that depends on the value itself."""
    centred = {name: data[name] - data[name].mean() for name in names}
    return data.assign(
        **{n: data[n].where(rng.random(len(data)) < expit(1.5 + slope * centred[n])) for n in names}
    )


def assert_post_fit_methods_run(fit):
    """Imputation, sensitivity analysis and the plots accept the design."""
    assert not fit.impute(1)[0].isna().any(axis=None)
    outcome = fit.model.spec.roles.outcome
    sweep = fit.sensitivity({f"observed({outcome}) ~ {outcome}": [0, 0.5]})
    assert sweep.table["mean"].notna().all()
    assert all([sweep.plot(), fit.plot(), fit.model.plot_graph(), len(fit.plot_predictive())])


def test_mixed_family_mediators_recover_path_specific_effects():
    rng, data = draw_baseline(3000)
    data["m1"] = 1.0 * (rng.random(3000) < expit(data.t))
    data["m2"] = 0.5 * data.t + data.m1 + data.x + rng.standard_normal(3000)
    data["y"] = 0.3 * data.t + data.m1 + 0.8 * data.m2 + rng.standard_normal(3000)
    mediators = ["m1 ~ t", "m2 ~ t + m1 + x"]
    fit = bm.Model(
        delete_not_at_random(data, rng, "m1", "m2", "y"),
        "t",
        mediators,
        "y ~ t + m1 + m2 + x",
        "A3",
    ).fit(**QUICK)
    first_nie = (expit(1) - 0.5) * (1 + 0.8)
    assert is_consistent_with_truth(
        fit.summary(), {"nie[m1]": first_nie, "nie[m2]": 0.4, "nie": first_nie + 0.4, "nde": 0.3}
    )
    assert_post_fit_methods_run(fit)


@pytest.mark.slow
def test_many_incomplete_mediators_match_latent_sampling():
    rng, data = draw_baseline(400)
    names = ["a", "b", "c", "d"]
    for name in names:
        data[name] = 0.5 * data.t + rng.standard_normal(400)
    data["y"] = data[names].sum(axis=1) * 0.5 + rng.standard_normal(400)
    data.loc[:29, names] = np.nan
    model = bm.Model(data, "t", [f"{n} ~ t" for n in names], "y ~ t + a + b + c + d", "MAR")
    fit = model.fit(random_seed=1)
    assert fit.missing == "marginalize"
    assert is_same_posterior(fit.summary(), model.fit(missing="latent", random_seed=1).summary())
    assert is_consistent_with_truth(fit.summary(), {"nie": 1.0, "nde": 0.0, "nie[c]": 0.25})


@pytest.mark.slow
def test_post_treatment_estimands_match_simulated_counterfactuals():
    def draw_z(rng, t):
        return 1.0 * (rng.random(len(t)) < expit(-0.5 + 1.5 * t))

    def draw_m(rng, t, z):
        return 0.5 * t + 1.5 * z + rng.standard_normal(len(z))

    def compute_mean_y(t, z, m):
        return 0.4 * t + 0.5 * z + 0.3 * m + 1.5 * z * m

    rng, data = draw_baseline(6000)
    data["z"] = draw_z(rng, data.t)
    data["m"] = draw_m(rng, data.t, data.z)
    data["y"] = compute_mean_y(data.t, data.z, data.m) + rng.standard_normal(6000)
    model = bm.Model(
        delete_not_at_random(data, rng, "z", "m", "y", slope=0.4),
        "t",
        "m ~ t + z",
        "y ~ t + z * m",
        {name: f"{name} + t" for name in "zmy"},
        post_treatment="z ~ t",
    )
    fit = model.fit(100, **QUICK)

    def simulate_mean(a, b, z_for_m, z_for_y=None):
        ones = np.ones(1_000_000)
        z = draw_z(rng, z_for_m * ones)
        return compute_mean_y(
            a, z if z_for_y is None else draw_z(rng, z_for_y * ones), draw_m(rng, b, z)
        ).mean()

    ate = simulate_mean(1, 1, 1) - simulate_mean(0, 0, 0)
    assert is_consistent_with_truth(
        fit.summary(),
        {
            "ide": simulate_mean(1, 0, 0, 1) - simulate_mean(0, 0, 0, 0),
            "iie": simulate_mean(1, 1, 1, 1) - simulate_mean(1, 0, 0, 1),
            "ate": ate,
        },
    )
    organic = {
        "ode": simulate_mean(1, 0, 1) - simulate_mean(0, 0, 0),
        "oie": simulate_mean(1, 1, 1) - simulate_mean(1, 0, 1),
    }
    assert is_consistent_with_truth(fit.summary("organic"), organic)
    paths = {
        "t_y": 0.4,
        "t_z_y": simulate_mean(0, 1, 1, 1) - simulate_mean(0, 1, 1, 0),
        "t_z_m_y": simulate_mean(0, 1, 1, 0) - simulate_mean(0, 1, 0, 0),
        "t_m_y": simulate_mean(0, 1, 0) - simulate_mean(0, 0, 0),
    }
    assert is_consistent_with_truth(
        fit.summary("recanting_twin"), paths | {"remainder": ate - sum(paths.values())}
    )
    assert is_consistent_with_truth(
        fit.summary("controlled", at=1.0), {"cde": 0.4 + 2 * (expit(1) - expit(-0.5))}
    )
    with pytest.raises(bm.SpecificationError, match=r"not identified.*'z'"):
        fit.effects("natural")
    with pytest.raises(bm.SpecificationError, match="post_treatment"):
        fit.confounding_sensitivity()
    assert_post_fit_methods_run(fit)


def test_multi_arm_treatment_supports_any_contrast():
    rng, data = draw_baseline(3000)
    data["arm"] = rng.choice(["placebo", "low", "high"], 3000)
    dose = data.arm.map({"placebo": 0, "low": 1, "high": 3})
    data["m"] = 0.5 * dose + data.x + rng.standard_normal(3000)
    data["y"] = data.m - 0.2 * dose + rng.standard_normal(3000)
    model = bm.Model(
        delete_not_at_random(data, rng, "m", "y"),
        "arm",
        "m ~ arm + x",
        "y ~ arm + m + x",
        "A3",
        contrast=("placebo", "high"),
    )
    fit = model.fit(**QUICK)
    assert is_consistent_with_truth(fit.summary(), {"nie": 1.5, "nde": -0.6})
    assert is_consistent_with_truth(
        fit.summary(contrast=("high", "low")), {"nie": -1.0, "nde": 0.4}
    )
    assert_post_fit_methods_run(fit)


def test_continuous_treatment_supports_static_and_dynamic_regimes():
    rng, data = draw_baseline(3000)
    data["dose"] = rng.uniform(0, 4, 3000)
    data["m"] = 0.3 * data.dose**2 + rng.standard_normal(3000)
    data["y"] = data.m + 0.2 * data.dose + rng.standard_normal(3000)
    model = bm.Model(
        delete_not_at_random(data, rng, "m", "y"),
        "dose",
        "m ~ dose + I(dose**2)",
        "y ~ dose + m",
        "A3",
        contrast=(1, 3),
    )
    fit = model.replace(auxiliary="x").fit(**QUICK)
    assert is_consistent_with_truth(fit.summary(), {"nie": 0.3 * 8, "nde": 0.4})
    assert is_consistent_with_truth(
        fit.summary(contrast=(lambda frame: frame.dose, lambda frame: frame.dose + 1)),
        {"nie": 0.3 * 5, "nde": 0.2},
    )
    assert "observed(m) ~ x" in fit.coefficients().index
    assert_post_fit_methods_run(fit)


def test_incomplete_moderator_recovers_subgroup_effects():
    rng, data = draw_baseline(4000)
    female = rng.random(4000) < 0.5
    data["m"] = data.t * (1 + female) + rng.standard_normal(4000)
    data["y"] = data.m + rng.standard_normal(4000)
    data["sex"] = pd.Series(np.where(female, "f", "m")).where(rng.random(4000) < 0.8)
    fit = bm.Model(
        delete_not_at_random(data, rng, "m"), "t", "m ~ t * sex", "y ~ t + m + sex", "A1"
    ).fit(**QUICK)
    truth = {("nie", "f"): 2.0, ("nie", "m"): 1.0, ("nie_difference", "m vs f"): -1.0}
    assert is_consistent_with_truth(fit.summary(by="sex"), truth)


@pytest.mark.parametrize("is_mnar", [False, True])
def test_incomplete_covariate_and_treatment_are_modelled_jointly(is_mnar):
    rng, data = draw_baseline(4000)
    data["x"] += 1
    data["t"] = 1.0 * (rng.random(4000) < expit(data.x - 1))
    data["m"] = data.t + data.x + rng.standard_normal(4000)
    data["y"] = data.m + data.t * data.x + data.x + rng.standard_normal(4000)
    data["x"] = data.x.where(
        rng.random(4000) < expit(2.5 - 1.5 * data.x if is_mnar else 3 - 0.6 * data.y)
    )
    data["t"] = data.t.where(rng.random(4000) < 0.9)
    model = bm.Model(data, "t", "m ~ t + x", "y ~ t * x + m", {"x": "x"} if is_mnar else "MAR")
    fit = model.fit(**QUICK)
    assert is_consistent_with_truth(fit.summary(), {"nie": 1.0, "nde": 1.0})
    assert is_consistent_with_truth(fit.coefficients(), {"y ~ x": 1.0, "m ~ x": 1.0})
    assert "Rows used: 4,000 of 4,000" in str(fit)
    assert ("Missing values in t, x are modelled jointly" in str(fit)) != is_mnar
    complete_case = model.replace(missingness="complete_case").fit(**QUICK).summary()
    assert abs(complete_case.loc["nde", "mean"] - 1) > 4 * complete_case.loc["nde", "sd"]


def test_shadow_variable_identifies_missingness_slope():
    rng, data = draw_baseline(4000)
    data["m"] = data.t + data.x + rng.standard_normal(4000)
    data["y"] = 1.0 * (rng.random(4000) < expit(0.5 * data.m))
    model = bm.Model(
        delete_not_at_random(data, rng, "m", slope=1.0),
        "t",
        "m ~ t + x",
        "y ~ t + m",
        "A1",
        shadow="x",
    )
    assert "parametric" in model.replace(shadow=None).identification().nie.status
    assert "shadow variable 'x'" in model.identification().nie.reason
    coefficients = model.fit(**QUICK).coefficients()
    assert "observed(m) ~ x" not in coefficients.index
    assert is_consistent_with_truth(coefficients, {"observed(m) ~ m": 1.0, "m ~ t": 1.0})


def test_group_intercepts_and_slopes_are_recovered():
    rng, data = draw_baseline(2000)
    data["site"] = rng.integers(25, size=2000)
    intercepts, slopes = rng.normal(0, 0.8, (2, 25)), rng.normal(1, 0.5, 25)
    data["m"] = intercepts[0, data.site] + slopes[data.site] * data.t + rng.standard_normal(2000)
    data["y"] = intercepts[1, data.site] + data.m + rng.standard_normal(2000)
    family = {"m": "gaussian", "y": "gaussian"}
    model = bm.Model(
        delete_not_at_random(data, rng, "m", "y"),
        "t",
        "m ~ t",
        "y ~ t + m",
        {"m": "m + t", "y": "y + t"},
        groups="site",
        group_slopes=True,
        family=family,
    )
    fit = model.fit(random_seed=1)
    assert "not_converged" not in fit.diagnose().flags
    assert is_consistent_with_truth(fit.summary(), {"nie": slopes[data.site].mean(), "nde": 0.0})
    group_sds = {
        "m ~ sd(site)": 0.8,
        "y ~ sd(site)": 0.8,
        "m ~ sd(t | site)": 0.5,
        "observed(m) ~ sd(site)": 0.0,
    }
    assert is_consistent_with_truth(fit.coefficients(), group_sds)
    by_site = fit.summary(by="site")
    assert np.corrcoef(by_site.loc["nie", "mean"], slopes)[0, 1] > 0.75
    assert is_consistent_with_truth(by_site, {("nie_spread", ""): slopes.std(ddof=1)})
    assert "these sites" in str(fit).replace("\n", " ")
    assert_post_fit_methods_run(fit)


@pytest.mark.parametrize("family", ["flexible", "sinh_arcsinh_by_arm"])
@pytest.mark.parametrize("incomplete_names", [["m", "y"], ["m", "t", "x"]])
def test_treatment_effect_on_skewness_enters_direct_effect(incomplete_names, family):
    rng, data = draw_baseline(3000)
    data["m"] = data.t + rng.standard_normal(3000)
    data["y"] = 0.5 * data.m + data.x + np.exp((0.4 + 0.4 * data.t) * rng.standard_normal(3000))
    for name in incomplete_names:
        data[name] = data[name].where(rng.random(3000) < 0.97)
    model = bm.Model(data, "t", "m ~ t", "y ~ t + m + x", "MAR")
    model = model.replace(family={"y": family})
    fit, truth = model.fit(100, **QUICK), {"nie": 0.5, "nde": np.exp(0.32) - np.exp(0.08)}
    assert is_consistent_with_truth(fit.summary(), truth)
    common_shape = model.replace(family={"y": "sinh_arcsinh"}).fit(100, **QUICK).summary()
    assert common_shape.loc["nde", "upper"] < truth["nde"] - 0.05
    half_treated = fit.summary(
        contrast=(lambda frame: 0 * frame.index, lambda frame: frame.index % 2)
    )
    assert is_consistent_with_truth(
        half_treated, {name: value / 2 for name, value in truth.items()}
    )
    assert fit.confounding_sensitivity([0, 0.3]).table["mean"].notna().all()
    assert bm.simulate(fit, random_seed=1).truth["nde"] == pytest.approx(
        fit.summary()["mean"]["nde"], abs=0.02
    )
    assert not fit.impute(1)[0].isna().any(axis=None)


def make_survey_model(seed, row_count=3000):
    """Return the model of a sample in which high outcomes are over-represented."""
    rng, data = draw_baseline(row_count, seed)
    data["m"] = data.t + rng.standard_normal(row_count)
    data["y"] = data.m + 0.5 * data.t + rng.standard_normal(row_count)
    inclusion_probability = 0.05 + 0.5 * expit(2 * (data.y - 1))
    sample = delete_not_at_random(data.assign(w=1 / inclusion_probability), rng, "m")[
        rng.random(row_count) < inclusion_probability
    ]
    return bm.Model(
        sample,
        "t",
        "m ~ t",
        "y ~ t + m",
        "A1",
        weights="w",
        family={"m": "gaussian", "y": "gaussian"},
    )


@pytest.mark.slow
def test_survey_weighted_intervals_are_calibrated():
    summaries = [make_survey_model(seed).fit(**QUICK).summary() for seed in range(40)]
    z = np.array([(s["mean"][:2] - [1.0, 0.5]) / s["sd"][:2] for s in summaries])
    assert np.all(np.abs(z.mean(axis=0)) < 0.5)
    assert np.all((z.std(axis=0) > 0.75) & (z.std(axis=0) < 1.3))


def test_weighted_sweeps_match_direct_fits():
    model, name = make_survey_model(0), "observed(m) ~ m"
    fit = model.fit(**QUICK)
    for sweep, direct in (
        (fit.sensitivity({name: [1.0]}), model.replace(fixed={name: 1.0}).fit(**QUICK)),
        (fit.prior_sweep([1.01]), fit),
    ):
        assert is_same_posterior(sweep.table.set_index("effect"), direct.summary(), 0.2)
        assert sweep.plot()
    assert not fit.impute(1)[0].isna().any(axis=None)


def test_weights_with_latent_values_are_rejected():
    with pytest.raises(bm.SpecificationError, match=r"latent.*weight"):
        make_survey_model(0).fit(missing="latent")


def test_posterior_is_invariant_to_weight_scale():
    model = make_survey_model(0)
    rescaled = model.replace(data=model.data.assign(w=lambda frame: 1e4 * frame.w))
    assert is_same_posterior(model.fit(**QUICK).summary(), rescaled.fit(**QUICK).summary(), 0.1)


@pytest.mark.slow
def test_nonlinear_terms_recover_effects():
    rng, data = draw_baseline(4000)
    data["m"] = np.exp(0.4 * data.t + 0.5 * rng.standard_normal(4000))
    data["y"] = np.log(data.m) + 0.2 * data.m**2 + np.sin(data.x) + 0.5 * rng.standard_normal(4000)
    model = bm.Model(
        delete_not_at_random(data, rng, "m", "y"),
        "t",
        "m ~ t",
        "y ~ t + log(m) + I(m**2) + bs(x, df=6)",
        {"m": "m + t", "y": "y + t"},
    )
    nie = 0.4 + 0.2 * np.exp(0.5) * (np.exp(0.8) - 1)
    fit = model.fit(100, **QUICK)
    assert is_consistent_with_truth(fit.summary(), {"nie": nie, "nde": 0.0})
    assert_post_fit_methods_run(fit)
