"""The preset response models, auxiliary variables, dropout, and the checks on identification."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bayesmed as bm
from bayesmed.inference.modes import search as modes
from tests.support.oracle import (
    ReferenceModel,
    assert_gradient_matches,
    compute_row_log_likelihoods,
    is_consistent_with_truth,
    select_rows_by_pattern,
)
from tests.support.synthetic import (
    EFFECTS,
    FORMULAS,
    GAUSSIAN_FAMILIES,
    QUICK_FIT_OPTIONS,
    delete_values,
    draw_trial,
)


def list_free_names(model):
    priors = model.priors()["prior"]
    return list(priors.index[~priors.str.startswith("fixed")])


def test_arm_specific_slope_does_not_bias_null_effect():
    rng = np.random.default_rng(0)
    t, m = rng.integers(2, size=3000), rng.normal(size=3000)
    data = pd.DataFrame({"t": t, "m": m, "y": rng.normal(0.7 * m)})
    data = delete_values(data, rng, y=expit(1.2 + data.y * (1 - t)))
    model = bm.Model(data, "t", "m ~ t", "y ~ t * m", "A3")
    fit = model.fit(**QUICK_FIT_OPTIONS)
    assert is_consistent_with_truth(fit.summary(), {"ate": 0}, sds=2)
    assert is_consistent_with_truth(
        fit.coefficients(), {"observed(y) ~ y": 0.5, "observed(y) ~ by_arm(y)": -1}
    )
    one_slope = (
        model.replace(missingness={"y": "y + t"}).fit(**QUICK_FIT_OPTIONS).summary().loc["ate"]
    )
    assert one_slope["upper"] < 0


def test_arm_specific_covariate_effect_does_not_bias_slope():
    rng, data = draw_trial(3000)
    data = delete_values(data, rng, y=expit(1 + data.x * (1 - 2 * data.t)))
    fit = bm.Model(data, *FORMULAS, "A3", family=GAUSSIAN_FAMILIES).fit(**QUICK_FIT_OPTIONS)
    assert is_consistent_with_truth(
        fit.coefficients(), {"observed(y) ~ y": 0, "observed(y) ~ by_arm(x)": -2}, 2.5
    )
    assert is_consistent_with_truth(fit.summary(), EFFECTS, 2.5)


def test_arm_differences_match_brute_force():
    truth = ReferenceModel("gaussian", "bernoulli", "A3")
    data = truth.simulate_data(150, seed=2)
    named = truth.coefficients | {"observed(m) ~ by_arm(m)": 0.9, "observed(y) ~ by_arm(x)": -0.6}
    rows = compute_row_log_likelihoods(truth.make_model(data), named)
    for response, name, value in (("observed(m)", "m", 0.9), ("observed(y)", "x", -0.6)):
        mean, treated_proportion = data[name].mean(), data.t.mean()
        expanded = {
            f"t:{name}": 1,
            name: -treated_proportion,
            "t": -mean,
            "Intercept": treated_proportion * mean,
        }
        for term, factor in expanded.items():
            key = f"{response} ~ {term}"
            truth.coefficients[key] = truth.coefficients.get(key, 0) + factor * value
    subset = select_rows_by_pattern(data, 3)
    np.testing.assert_allclose(
        rows[subset.index], truth.integrate_row_log_likelihoods(subset, 601), atol=1e-6
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"fixed": {"observed(y) ~ y": 0}},
        {"priors": {"observed(y) ~ y": (0, 0.1)}},
        {"fixed": {"observed(y) ~ y:t": 0.5}},
        {"missingness": {"m": "m + t + x", "y": "y + t + x"}},
    ],
)
def test_overridden_or_written_slope_disables_arm_difference(changes):
    model = bm.simulate("C.III", 200, random_seed=1).model()
    assert "observed(y) ~ by_arm(y)" in list_free_names(model)
    assert "observed(y) ~ by_arm(y)" not in list_free_names(model.replace(**changes))


def test_zero_slopes_match_mar():
    model = bm.simulate("C.III", 400, random_seed=1).model(family=GAUSSIAN_FAMILIES)
    fixed = model.replace(fixed={"observed(m) ~ m": 0, "observed(y) ~ y": 0})
    expected = model.replace(missingness="MAR").maximum_likelihood().coefficients
    actual = fixed.maximum_likelihood().coefficients
    names = [name for name in expected.index if not name.startswith("observed")]
    np.testing.assert_allclose(actual.loc[names, "estimate"], expected.loc[names, "estimate"], 1e-3)
    assert fixed.identification().nde.status == "identified"


@pytest.mark.parametrize("case", ["y by a complete m", "m by a complete y", "y by an observed m"])
def test_model_comparison_prefers_mar_on_mar_data(case):
    rng, data = draw_trial(2000)
    if case == "m by a complete y":
        data = delete_values(data, rng, m=expit(0.6 + data.y))
    else:
        data = delete_values(data, rng, m=0.8 if case == "y by an observed m" else 1)
        data = delete_values(data, rng, y=expit(0.8 + data.m.fillna(0)))
    model = bm.Model(data, *FORMULAS, "MAR", family=GAUSSIAN_FAMILIES)
    fits = {
        name: model.replace(missingness=name).fit(**QUICK_FIT_OPTIONS) for name in ("MAR", "A3")
    }
    assert bm.compare(fits).index[0] == "MAR"
    assert "misfit" not in fits["MAR"].diagnose().flags
    assert fits["MAR"].model.identification().nde.status == "identified"
    assert is_consistent_with_truth(fits["MAR"].summary(), EFFECTS)


@pytest.mark.parametrize("missingness", ["MAR", "A3"])
@pytest.mark.parametrize("proxy_pattern", ["none", "random", "dropouts"])
def test_auxiliary_variable_removes_bias(missingness, proxy_pattern):
    rng, data = draw_trial(2500, seed=7)
    full = data.assign(proxy=rng.normal(data.y, 0.5))
    # Dropouts leave before the proxy is measured, and so lack the outcome too.
    has_proxy = rng.random(2500) < (1 if proxy_pattern == "none" else 0.75)
    probability = expit(1.5 - 1.5 * full.proxy) * (has_proxy if proxy_pattern == "dropouts" else 1)
    data = delete_values(full, rng, y=probability).assign(proxy=full.proxy.where(has_proxy))
    model = bm.Model(data, *FORMULAS, missingness, auxiliary="proxy")
    fit = model.fit(**QUICK_FIT_OPTIONS)
    assert is_consistent_with_truth(fit.summary(), EFFECTS, 2.5)
    assert not fit.impute(1)[0].isna().any(axis=None)
    if (missingness, proxy_pattern) == ("MAR", "none"):
        assert (
            model.replace(auxiliary=None).fit(**QUICK_FIT_OPTIONS).summary().loc["ate", "upper"]
            < 1.25
        )
        assert model.plot_graph() and bm.simulate(fit, 50).model().families == model.families


def test_auxiliary_variable_with_pattern_mixture_raises():
    rng, data = draw_trial(100)
    data = delete_values(data.assign(z=rng.normal(size=100)), rng, y=0.8)
    with pytest.raises(bm.SpecificationError, match=r"auxiliary='z'.*PatternMixture"):
        bm.Model(data, *FORMULAS, bm.PatternMixture(), auxiliary="z")


def draw_dropout(row_count, outcome_probability):
    rng, data = draw_trial(row_count)
    data = delete_values(data, rng, m=expit(1.2 + 0.5 * data.x))
    return delete_values(data, rng, y=outcome_probability * data.m.notna())


@pytest.mark.parametrize("missingness", ["MAR", "A2", "A3", "A4"])
def test_monotone_dropout_causes_no_separation_or_positivity_flag(missingness):
    model = bm.Model(draw_dropout(800, 0.8), *FORMULAS, missingness, family=GAUSSIAN_FAMILIES)
    fit = model.fit(**QUICK_FIT_OPTIONS)
    assert not fit.diagnose().flags & {"positivity", "misfit"}
    assert fit.coefficients()["sd"].filter(like="observed(y)").max() < 1
    assert is_consistent_with_truth(fit.summary(), EFFECTS)
    simulated = bm.simulate(fit, random_seed=1).data
    assert not (simulated.m.isna() & simulated.y.notna()).any()


def test_monotone_dropout_likelihood_matches_closed_form():
    data = draw_dropout(60, 0.8)
    model = bm.Model(data, *FORMULAS, "MAR", family=GAUSSIAN_FAMILIES)
    named = {"m ~ sigma": 1, "y ~ sigma": 2, "observed(m) ~ x": 0.7, "observed(y) ~ t": 0.4}
    has_m, has_y = expit(0.7 * data.x), expit(0.4 * data.t)
    outcome = np.where(data.y.isna(), 1 - has_y, has_y * stats.norm.pdf(data.y, 0, 2))
    expected = np.where(data.m.isna(), 1 - has_m, has_m * stats.norm.pdf(data.m) * outcome)
    zeros = dict.fromkeys(list_free_names(model), 0)
    np.testing.assert_allclose(
        compute_row_log_likelihoods(model, zeros | named), np.log(expected), atol=1e-9
    )


def test_nearly_monotone_dropout_has_no_positivity_flag():
    data = draw_dropout(1500, 0.8)
    data.loc[data.m.isna().idxmax(), "y"] = 0.0
    assert (
        "positivity"
        not in bm.Model(data, *FORMULAS, "MAR").fit(**QUICK_FIT_OPTIONS).diagnose().flags
    )


def test_variables_with_identical_indicators_support_separate_sweeps(tmp_path):
    model = bm.Model(draw_dropout(500, 1), *FORMULAS, "MAR", family=GAUSSIAN_FAMILIES)
    assert not [name for name in list_free_names(model) if name.startswith("observed(y)")]
    model.fit(**QUICK_FIT_OPTIONS).save(tmp_path / "fit.nc")
    table = bm.load(tmp_path / "fit.nc").sensitivity({"observed(y) ~ y": [0, 1]}).table
    assert np.diff(table.query("effect == 'nie'")["y_nonrespondents"]).item() < -1
    assert "observed(y) ~ y" in list_free_names(model.replace(missingness="A3"))
    assert_gradient_matches(model.replace(missingness="A3"))


@pytest.mark.parametrize(("shadow", "is_flagged"), [("noise", True), ("x", False)])
def test_weak_shadow_variable_is_flagged(shadow, is_flagged):
    data = bm.simulate("D.I", 500, random_seed=1).data
    data["noise"] = np.random.default_rng(0).normal(size=500)
    model = bm.Model(
        data, "t", "m ~ t + x + noise", "y ~ t * m + x", "A1", family={"m": "gaussian"}
    )
    check = model.replace(shadow=shadow).fit(**QUICK_FIT_OPTIONS).diagnose()["incomplete"]
    assert check.flagged == is_flagged
    assert f"{shadow!r} is {'too weak' if is_flagged else 'strong enough'}" in check.sentence


@pytest.mark.parametrize("strength", [0, 1])
def test_weak_exclusion_restriction_is_flagged(strength):
    rng, data = draw_trial(600)
    data["calls"] = rng.normal(size=600)
    data = delete_values(data, rng, y=expit(1 + strength * data.calls))
    model = bm.Model(data, *FORMULAS, bm.Heckman("y", exclusion="calls"), family=GAUSSIAN_FAMILIES)
    assert model.fit(**QUICK_FIT_OPTIONS).diagnose()["incomplete"].flagged == (strength == 0)


def test_unidentified_mechanism_is_flagged_without_shadow_variable():
    rng, data = draw_trial(500)
    data = delete_values(data, rng, y=expit(1 + 0.5 * data.y - 0.5 * data.m))
    make_model = partial(
        bm.Model, data.assign(y=data.y + data.x), *FORMULAS, family=GAUSSIAN_FAMILIES
    )
    check = make_model({"y": "y + m + t + x"}).fit(**QUICK_FIT_OPTIONS).diagnose()["incomplete"]
    assert check.flagged and "not established" in check.sentence
    assert (
        "incomplete" not in make_model({"y": "y + m + t"}).fit(**QUICK_FIT_OPTIONS).diagnose().flags
    )


@pytest.mark.parametrize("effect_on_zeros", [0, 2])
def test_two_part_outcome_completeness_uses_positivity_indicator(effect_on_zeros):
    rng = np.random.default_rng(2)
    t = rng.integers(2, size=1500)
    m = 1.0 * (rng.random(1500) < expit(t - 0.5))
    is_positive = rng.random(1500) < expit(0.3 * t + effect_on_zeros * (m - 0.5))
    data = pd.DataFrame({"t": t, "m": m, "y": is_positive * rng.lognormal(1 + m, 0.5)})
    data = delete_values(data, rng, m=expit(1 + m), y=expit(0.3 + 1.5 * is_positive))
    model = bm.Model(data, "t", "m ~ t", "y ~ t * m", "A3", family={"y": "hurdle_lognormal"})
    assert model.fit(**QUICK_FIT_OPTIONS).diagnose()["incomplete"].flagged == (effect_on_zeros == 0)


def test_misfit_check_names_omitted_quadratic_response_term():
    rng, data = draw_trial(1500)
    data = delete_values(data, rng, y=expit(2 - 0.6 * data.x**2))
    check = (
        bm.Model(data, *FORMULAS, "A3", family=GAUSSIAN_FAMILIES)
        .fit(**QUICK_FIT_OPTIONS)
        .diagnose()["misfit"]
    )
    assert check.flagged and "observed(y), omitted term I(x**2)" in check.sentence


@pytest.mark.slow
def test_mode_found_by_chains_is_sampled_and_weighted(monkeypatch):
    missingness = {"m": "m + t + x", "y": "y + t"}
    model = bm.simulate("two_modes", 1000, random_seed=1).model(
        missingness=missingness, family={"y": "gaussian"}
    )
    expected = model.fit(method="laplace", random_seed=1).diagnose().modes["weight"]
    monkeypatch.setattr(modes, "_compute_probe_values", lambda *arguments: [])
    assert len(modes.find_modes(model.fit(**QUICK_FIT_OPTIONS)._result.density)[1]) == 1
    actual = model.fit(300, method="nuts", random_seed=1).diagnose().modes["weight"]
    assert len(actual) == len(expected) == 2
    np.testing.assert_allclose(actual, expected, atol=0.05)


def test_misfit_check_names_omitted_quadratic_outcome_term():
    rng, data = draw_trial(1000)
    data["y"] += 0.3 * data.x**2
    data = delete_values(data, rng, m=0.85, y=expit(1.2 + data.x - 0.8 * data.t))
    check = bm.Model(data, *FORMULAS, "A3").fit(**QUICK_FIT_OPTIONS).diagnose()["misfit"]
    assert check.flagged and "Add I(x**2) to the formula of 'y'" in check.sentence


def test_incomplete_covariate_model_allows_nonlinear_dependence():
    rng = np.random.default_rng(0)
    z = rng.normal(size=4000)
    x = rng.normal(0.7 * z**2, 0.5)
    t = 1 * (rng.random(4000) < expit(x - 0.7))
    m = rng.normal(0.5 * t + 0.6 * x)
    full = pd.DataFrame({"t": t, "x": x, "z": z, "m": m, "y": rng.normal(0.3 * m + 0.8 * x)})
    model = bm.Model(full, "t", "m ~ t + x + z", "y ~ t + m + x + z", "MAR")
    expected = model.fit(**QUICK_FIT_OPTIONS).summary()["mean"]
    assert is_consistent_with_truth(
        model.replace(data=delete_values(full, rng, x=0.65)).fit(**QUICK_FIT_OPTIONS).summary(),
        expected,
        1,
    )


def test_mode_search_finds_reflected_mode_in_one_arm():
    fit = bm.simulate("two_modes", 2000, random_seed=1).model().fit(**QUICK_FIT_OPTIONS)
    assert fit.diagnose().modes["nde"].min() < -0.5 < 0.5 < fit.diagnose().modes["nde"].max()
