"""Correlated mediators, sites, and columns that are functions of the mediator."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.interpolate import BSpline, CubicSpline
from scipy.special import expit

import bayesmed as bm
from bayesmed.formula.splines import evaluate_spline, make_spline_tables
from tests.support.oracle import (
    assert_gradient_matches,
    compute_row_log_likelihoods,
    is_consistent_with_truth,
)
from tests.support.synthetic import (
    FORMULAS,
    GAUSSIAN_FAMILIES,
    QUICK_FIT_OPTIONS,
    delete_values,
    draw_trial,
)

NUTS = {"random_seed": 1, "chains": 2, "draws": 150}


def draw_parallel(rng, row_count):
    t = rng.integers(2, size=row_count)
    errors = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], row_count)
    return pd.DataFrame({"t": t, "a": t + errors[:, 0], "b": errors[:, 1]})


@pytest.mark.parametrize("mediators", [["a ~ t", "b ~ t"], ["b ~ t", "a ~ t"]])
@pytest.mark.parametrize("family", ["flexible", "gaussian"])
def test_parallel_mediators_with_correlated_errors_recover_effects(mediators, family):
    rng = np.random.default_rng(7)
    data = draw_parallel(rng, 3000).eval("y = 0.3 * t + 0.5 * a + 0.8 * b")
    data = delete_values(data.assign(y=rng.normal(data.y)), rng, a=expit(0.5 + data.b))
    families = dict.fromkeys("ab", family)
    fit = bm.Model(data, "t", mediators, "y ~ t + a + b", "MAR", family=families).fit(
        **QUICK_FIT_OPTIONS
    )
    assert is_consistent_with_truth(
        fit.summary(), {"nie": 0.5, "nie[a]": 0.5, "nie[b]": 0, "nde": 0.3}, 2.5
    )
    assert is_consistent_with_truth(fit.coefficients(), {"a ~ t": 1, "b ~ t": 0}, 2.5)


def test_pattern_mixture_shift_does_not_affect_parallel_mediator():
    rng = np.random.default_rng(7)
    data = draw_parallel(rng, 2000).eval("y = 0.5 * a + 0.8 * b")
    data = delete_values(data.assign(y=rng.normal(data.y)), rng, a=1 - 0.4 * data.t - 0.1)
    data["y"] += 0.5 * 2 * data.a.isna()
    mixture = bm.PatternMixture({"a": 2.0})
    fit = bm.Model(data, "t", ["a ~ t", "b ~ t"], "y ~ t + a + b", mixture).fit(**QUICK_FIT_OPTIONS)
    assert is_consistent_with_truth(
        fit.summary(), {"nie[a]": 0.5 * (1 + 2 * 0.4), "nie[b]": 0, "nde": 0}, 2.5
    )


def test_correlated_errors_match_bivariate_normal_likelihood():
    rng = np.random.default_rng(0)
    data = draw_parallel(rng, 30).assign(y=rng.normal(size=30))
    families = dict.fromkeys("aby", "gaussian")
    model = bm.Model(data, "t", ["a ~ t", "b ~ t"], "y ~ a + b", family=families)
    named = dict.fromkeys(model.priors().index, 0.0) | {"a ~ t": 1, "b ~ t": -2, "a ~ sigma": 1}
    named |= {"b ~ residual(a)": 0.6, "b ~ sigma": 0.8, "y ~ sigma": 1}
    errors = np.column_stack([data.a - data.t, data.b + 2 * data.t])
    joint = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]]).logpdf(errors)
    np.testing.assert_allclose(
        compute_row_log_likelihoods(model, named), joint + stats.norm.logpdf(data.y)
    )


@pytest.mark.parametrize("binary", ["a", "b", "ab", ""])
def test_unaffected_mediator_has_zero_effect_on_binary_outcome(binary):
    def draw_mediators(treatment):
        drawn = draw_parallel(np.random.default_rng(0), len(treatment))
        drawn = drawn.assign(a=drawn.a - drawn.t + treatment, t=treatment)
        return drawn.assign(**{name: 1.0 * (drawn[name] > 0.3) for name in binary})

    def compute_risk(arm, drawn):
        return expit(-1 + 0.3 * arm + drawn.a + 1.5 * drawn.b)

    rng = np.random.default_rng(3)
    data = draw_mediators(rng.integers(2, size=3000))
    data["y"] = 1 * (rng.random(3000) < compute_risk(data.t, data))
    families = {name: "gaussian" for name in "ab" if name not in binary}
    model = bm.Model(data, "t", ["a ~ t", "b ~ t"], "y ~ t + a + b", family=families)
    treated, crossed = (compute_risk(1, draw_mediators(np.full(10**5, t))).mean() for t in (1, 0))
    expected = {"nie": treated - crossed, "nie[a]": treated - crossed, "nie[b]": 0}
    assert is_consistent_with_truth(model.fit(**QUICK_FIT_OPTIONS).summary(), expected, 2.5)


def test_site_confounding_of_mediator_and_outcome_is_adjusted():
    rng = np.random.default_rng(0)
    site, t = np.arange(400) // 8, rng.integers(2, size=400)
    site_effect = 1.2 * rng.normal(size=50)[site]
    data = pd.DataFrame({"site": site, "t": t, "m": rng.normal(2 * t + site_effect)})
    model = bm.Model(
        data.assign(y=rng.normal(site_effect)), "t", "m ~ t", "y ~ t + m", groups="site"
    )
    fit = model.fit(**NUTS)
    assert is_consistent_with_truth(fit.summary(), {"nie": 0, "nde": 0}, 2)
    assert is_consistent_with_truth(fit.coefficients(), {"y ~ group_intercept(m)": 1})


def test_site_confounding_of_treatment_and_outcome_is_adjusted():
    rng = np.random.default_rng(1)
    site = np.arange(400) // 8
    site_effect = rng.normal(size=50)[site]
    data = pd.DataFrame(
        {"site": site, "t": rng.normal(1.5 * site_effect), "m": rng.normal(size=400)}
    )
    model = bm.Model(
        data.assign(y=rng.normal(site_effect)),
        "t",
        "m ~ t",
        "y ~ t + m",
        contrast=(0, 1),
        groups="site",
    )
    assert is_consistent_with_truth(
        model.replace(family=GAUSSIAN_FAMILIES).fit(**NUTS).summary(), {"ate": 0}, 2
    )


def test_indirect_effect_includes_covariance_of_site_slopes():
    rng, site = np.random.default_rng(7), np.repeat(np.arange(12), 40)
    score = stats.zscore(rng.normal(size=12))
    first, second, t = 0.4 + 0.8 * score, 0.4 + 0.7 * score, rng.integers(2, size=480)
    m = rng.normal(first[site] * t)
    data = pd.DataFrame({"site": site, "t": t, "m": m, "y": rng.normal(second[site] * m)})
    model = bm.Model(data, "t", "m ~ t", "y ~ t + m", groups="site", group_slopes=True)
    summary = model.replace(family=GAUSSIAN_FAMILIES).fit(**NUTS).summary()
    assert is_consistent_with_truth(summary, {"nie": np.mean(first * second), "nde": 0}, 2.5)
    assert summary.loc["nie", "lower"] > 0.4 * 0.4


def draw_subjects():
    rng, subject = np.random.default_rng(7), np.repeat(np.arange(30), 10)
    t = np.arange(30) % 2
    m = rng.normal(t)
    y = rng.normal(rng.normal(0.3 * t + 0.5 * m, 0.5)[subject])
    return pd.DataFrame({"subject": subject, "t": t[subject], "m": m[subject], "y": y})


def test_group_level_mediator_matches_fit_to_group_means(tmp_path):
    data = draw_subjects()
    expected = bm.Model(data.groupby("subject").mean(), "t", "m ~ t", "y ~ t + m").fit(
        **QUICK_FIT_OPTIONS
    )
    model = bm.Model(data, "t", "m ~ t", "y ~ t + m", groups="subject", group_slopes=True)
    assert list(model.priors().filter(like="sd(", axis=0).index) == ["y ~ sd(subject)"]
    model.fit(**NUTS).save(tmp_path / "fit.nc")
    fit = bm.load(tmp_path / "fit.nc")
    ratios = fit.summary()[["mean", "sd"]] / expected.summary()[["mean", "sd"]]
    np.testing.assert_allclose(ratios.loc[["nie", "nde"]], 1, atol=0.25)
    assert "misfit" not in fit.diagnose().flags
    assert bm.simulate(fit, random_seed=1).data.groupby("subject").m.nunique().max() == 1


def test_group_level_treatment_has_no_group_slopes():
    rng, site = np.random.default_rng(7), np.repeat(np.arange(20), 15)
    m = rng.normal(site % 2 + 0.7 * rng.normal(size=20)[site])
    y = rng.normal(0.3 * (site % 2) + 0.5 * m + 0.5 * rng.normal(size=20)[site])
    data = pd.DataFrame({"site": site, "t": site % 2, "m": m, "y": y})
    model = bm.Model(data, "t", "m ~ t", "y ~ t + m", groups="site", group_slopes=True)
    assert list(model.priors().filter(like="|", axis=0).index) == ["y ~ sd(m | site)"]
    assert is_consistent_with_truth(model.fit(**NUTS).summary(), {"nie": 0.5, "nde": 0.3}, 2)


def test_invalid_group_level_mediator_raises():
    data, arguments = draw_subjects(), ("t", "m ~ t", "y ~ t + m", "MAR")
    with pytest.raises(bm.DataError, match="'m' is constant within each level of groups='subject'"):
        bm.Model(data.assign(m=data.m.where(data.subject > 0)), *arguments, groups="subject")
    with pytest.raises(bm.SpecificationError, match="'t', which varies within groups"):
        bm.Model(data.assign(t=data.index % 2), *arguments, groups="subject")


@pytest.mark.parametrize(
    "changes",
    [
        {"groups": "site", "group_slopes": True},
        {"mediator": ["m ~ t + x", "b ~ t"], "outcome": "y ~ t + m + b", "groups": "site"},
        {"outcome": "y ~ t * ns(m, df=3) + x"},
        {"outcome": "y ~ t + bs(m, df=5)"},
        {"outcome": "y ~ t + log(m + 9)"},
        {"auxiliary": "b"},
    ],
    ids=["site slopes", "parallel mediators", "ns", "bs", "shifted log", "auxiliary"],
)
def test_gradient_matches_finite_differences(changes):
    rng, data = draw_trial(80)
    data = data.assign(site=rng.integers(4, size=80), b=rng.normal(data.m))
    data = delete_values(data, rng, m=0.85, y=0.85, b=0.95)
    model = bm.Model(data, *FORMULAS, "MAR", family={"y": "gaussian"})
    assert_gradient_matches(model.replace(**changes))


@pytest.mark.parametrize("term", ["log(m + 1)", "log1p(m)", "poly(m, 3)", "bs(m)", "ns(m, df=4)"])
def test_transformed_mediator_recovers_effects(term):
    rng = np.random.default_rng(1)
    t = rng.integers(2, size=1500)
    m = rng.poisson(np.exp(1 + 0.7 * t))
    data = pd.DataFrame({"t": t, "m": m, "y": rng.normal(0.3 * t + np.log1p(m), 0.5)})
    counts = np.arange(60)
    control, treated = (stats.poisson.pmf(counts, np.exp(1 + 0.7 * arm)) for arm in (0, 1))
    model = bm.Model(delete_values(data, rng, m=0.9), "t", "m ~ t", f"y ~ t + {term}", "MAR")
    expected = {"nie": (treated - control) @ np.log1p(counts), "nde": 0.3}
    assert is_consistent_with_truth(model.fit(**QUICK_FIT_OPTIONS).summary(), expected, 2.5)


@pytest.mark.parametrize("is_natural", [False, True])
def test_spline_tables_match_scipy_with_linear_extrapolation(is_natural):
    observed_values = np.random.default_rng(0).gamma(2, size=50)
    knot_count, tables = make_spline_tables(observed_values, 5, is_natural)
    knots, values = np.array(tables[0][:knot_count]), np.eye(6)[:, 1:]
    if is_natural:
        basis = CubicSpline(knots, values, bc_type="natural")
    else:
        basis = BSpline(np.pad(knots, 3, mode="edge"), values, 3)
    points = np.append(observed_values, [knots[0] - 2, knots[-1] + 3])
    inside = points.clip(knots[0], knots[-1])
    expected = basis(inside) + (points - inside)[:, None] * basis(inside, 1)
    actual = np.transpose([evaluate_spline(table, knot_count, points) for table in tables])
    np.testing.assert_allclose(actual, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("expression", "remedy"),
    [
        ("log1p(count)", r"log\(count \+ 1\)"),
        ("1 * (count > 3)", "count > 3"),
        ("m ** 2", r"I\(m\*\*2\)"),
        ("tanh(m)", r"ns\(m, df=3\)"),
        ("m * t", "for a product"),
        ("m * x", "for a product"),
        ("m - x", "a sum needs only"),
        ("m / exp(x)", None),
        ("t * x", "t:x"),
        ("2 - t", "function of 't'"),
    ],
)
def test_derived_covariate_raises(expression, remedy):
    rng, data = draw_trial(200)
    data = data.assign(count=rng.poisson(4, 200), size=np.exp(data.x))
    data["derived"] = data.eval(expression).round(4)
    data = delete_values(data, rng, m=0.9)
    mediators, outcome = ["m ~ t + x", "count ~ t"], "y ~ m + count + size + derived"
    with pytest.raises(bm.SpecificationError, match=remedy or "function of 'm' and 'size'"):
        bm.Model(data, "t", mediators, outcome, "MAR", family={"count": "poisson"})


def test_correlated_covariate_is_accepted():
    for seed in range(40):
        rng, data = draw_trial(12 + 5 * seed, seed)
        rare = 1 * (data.index == data.m.idxmax())
        data = data.assign(rare=rare, baseline=rng.normal(data.m, 0.1))
        assert bm.Model(data, "t", "m ~ t + x", "y ~ t + m + rare + baseline")
    data = draw_subjects()
    assert bm.Model(
        data.assign(age=data.subject % 7), "t", "m ~ t", "y ~ m + age", groups="subject"
    )
