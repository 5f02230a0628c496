"""Family inference, and fitting, imputation and simulation with each family."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmed as bm
from bayesmed.likelihood.imputation import Imputer
from benchmarks.scenarios import make_response_formulas
from studies.skew import make_skewed_model
from tests.support.oracle import (
    FAMILY_NAMES,
    ReferenceModel,
    is_consistent_with_truth,
    make_theta,
    select_rows_by_pattern,
)

QUICK = {"method": "laplace", "random_seed": 1}


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_every_family_fits_imputes_and_simulates(family):
    truth = ReferenceModel(
        family, family, "A4", {"y ~ m": 0.25, "y ~ t:m": 0.0} if family != "categorical" else {}
    )
    data = truth.simulate_data(1200, seed=1)
    fit = truth.make_model(data, missingness=make_response_formulas("A4")).fit(250, **QUICK)
    assert is_consistent_with_truth(fit.coefficients(), truth.expand_coefficients(), sds=4)
    assert "misfit" not in fit.diagnose().flags
    completed = fit.impute(1)[0]
    assert completed.notna().all(axis=None) and completed.where(data.notna()).equals(data)
    simulated = bm.simulate(fit, 20_000, random_seed=1).data
    for name in "my":
        assert simulated[name].isna().mean() == pytest.approx(data[name].isna().mean(), abs=0.03)
        upper_proportions = [
            np.mean(frame[name].dropna() > data[name].median()) for frame in (simulated, data)
        ]
        assert upper_proportions[0] == pytest.approx(upper_proportions[1], abs=0.04)


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_imputations_follow_the_exact_conditional_distribution(family):
    truth = ReferenceModel(family, "gaussian", "A3", {"y ~ sigma": 0.5})
    data = truth.simulate_data(100, seed=2)
    model, rows = truth.make_model(data), select_rows_by_pattern(data[data.m.isna()], 1)
    theta = make_theta(model, truth.expand_coefficients())
    imputed = Imputer(model.spec, rows.index.to_numpy(), theta)(
        theta.repeat(8000, axis=0), np.random.default_rng(0)
    )
    for j, row in enumerate(rows.itertuples()):
        density, v = truth.compute_joint_density(row)
        expected = np.cumsum(density.sum(axis=1)) / density.sum()
        actual = np.searchsorted(np.sort(imputed["m"][:, j]), v["m"].ravel(), side="right") / 8000
        assert np.abs(actual - expected).max() < 0.04


def test_default_family_does_not_attribute_skewness_to_missingness():
    model = make_skewed_model("gamma", slope=0, seed=0)
    default, normal = model.fit(**QUICK), model.replace(family={"m": "gaussian"}).fit(**QUICK)
    assert is_consistent_with_truth(default.coefficients(), {"observed(m) ~ m": 0.0})
    assert is_consistent_with_truth(default.summary(), {"nie": 0.15})
    assert normal.coefficients().loc["observed(m) ~ m", "lower"] > 3
    assert "misfit" in normal.diagnose().flags - default.diagnose().flags
    assert list(bm.compare({"normal": normal, "default": default}).index) == ["default", "normal"]


@pytest.mark.parametrize(
    ("draw_values", "has_missing", "family"),
    [
        (lambda rng: rng.normal(size=300), False, "flexible"),
        (lambda rng: rng.normal(size=300), True, "flexible"),
        (lambda rng: rng.gamma(2, size=300) * (rng.random(300) < 0.7), True, "flexible"),
        (lambda rng: rng.poisson(6, 300), True, "flexible"),
        (lambda rng: rng.binomial(4, 0.5, 300) / 4, True, "ordinal"),
        (lambda rng: rng.choice(list("abc"), 300), True, "categorical"),
        (lambda rng: pd.Categorical(rng.choice(list("abc"), 300), ordered=True), True, "ordinal"),
    ],
)
def test_families_are_inferred(draw_values, has_missing, family):
    data = bm.simulate("C.I", 300, random_seed=1).full.assign(
        m=draw_values(np.random.default_rng(1))
    )
    data["m"] = data["m"].where((data.index > 30) | (not has_missing))
    assert bm.Model(data, "t", "m ~ t", "y ~ t + m", "A1").families["m"] == family


def test_few_integer_codes_require_explicit_family():
    with pytest.raises(bm.SpecificationError, match=r"1, 2, 3.*family="):
        bm.simulate("E.I", random_seed=1).model(family=None)


@pytest.mark.parametrize("term", ["y > 0", "y", "log(y)"])
def test_hurdle_outcome_selection_slope_is_recovered(term):
    rng = np.random.default_rng(0)
    data = bm.simulate("C.I", 1500, random_seed=1).full
    data["y"] = rng.gamma(6, np.exp(0.3 * data.m) / 6) * (
        rng.random(1500) < stats.logistic.cdf(1 + data.m)
    )
    selection_term = {
        "y > 0": data.y > 0,
        "y": data.y,
        "log(y)": np.log(data.y.where(data.y > 0, 1)),
    }[term]
    data["y"] = data.y.where(rng.random(1500) < stats.logistic.cdf(0.8 * selection_term))
    missingness = "A3" if term == "y > 0" else {"y": f"{term} + t + x"}
    model = bm.Model(data, "t", "m ~ t + x", "y ~ t + m", missingness, family={"y": "hurdle_gamma"})
    fit = model.fit(100, **QUICK)
    assert is_consistent_with_truth(
        fit.coefficients(), {f"observed(y) ~ {term}": 0.8, "y ~ m": 0.3}
    )


def estimate_slope_with_lognormal_errors(family, seed):
    rng, row_count = np.random.default_rng(seed), 40_000
    t, x = rng.integers(2, size=row_count), rng.standard_normal(row_count)
    m = 0.5 * t + 0.5 * x + 1.66 * rng.lognormal(0, 0.5, row_count)
    y = 0.3 * m + 0.3 * t + rng.standard_normal(row_count)
    is_observed = rng.logistic(size=row_count) < m - 1 + 0.5 * x
    data = pd.DataFrame({"t": t, "x": x, "m": np.where(is_observed, m, np.nan), "y": y})
    model = bm.Model(data, "t", "m ~ t + x", "y ~ t + m + x", "A1")
    model = model.replace(family={"m": family, "y": "gaussian"})
    return model.maximum_likelihood().coefficients.loc["observed(m) ~ m", "estimate"]


@pytest.mark.parametrize(("family", "seeds"), [("sinh_arcsinh", [1]), ("flexible", [1, 2, 3])])
@pytest.mark.slow
def test_skewed_errors_do_not_inflate_a_true_slope(family, seeds):
    """A family that overestimates the short tail compensates with a larger missingness slope."""
    slopes = [estimate_slope_with_lognormal_errors(family, seed) for seed in seeds]
    assert np.mean(slopes) == pytest.approx(1, abs=0.2)
