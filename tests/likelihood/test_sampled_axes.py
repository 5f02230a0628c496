"""Quasi-Monte Carlo over many unknown values, against closed forms and enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import bayesmed as bm
from tests.support.oracle import assert_gradient_matches, compute_row_log_likelihoods

INCOMPLETE_COUNT = 40


def make_model(x, rng, **options):
    """Return complete data, and a model in which the first rows lack every covariate."""
    names = [f"x{j}" for j in range(x.shape[1])]
    data = pd.DataFrame(x, columns=names).assign(t=np.arange(len(x)) % 2)
    data["m"] = rng.normal(0.5 * data.t + 0.3 * x.sum(axis=1))
    data["y"] = rng.normal(0.5 * data.m + 0.2 * x.sum(axis=1))
    incomplete = data.assign(**{n: data[n].mask(data.index < INCOMPLETE_COUNT) for n in names})
    terms = " + ".join(["t", *names])
    family = dict.fromkeys("my", "gaussian") | dict.fromkeys(names, options["family"])
    return data, bm.Model(incomplete, "t", f"m ~ {terms}", f"y ~ m + {terms}", "MAR", family=family)


def make_parameters(model):
    """The generating values of m and y, and covariates that each depend on those before."""
    values = {"m ~ t": 0.5, "y ~ m": 0.5}
    for name in model.priors().index:
        response, term = name.split(" ~ ")
        slope = {"m": 0.3, "y": 0.2}.get(response, 0.1) * term.startswith("x")
        values.setdefault(name, 1.0 if term == "sigma" else slope)
    return values


def test_eight_normal_covariates_match_the_multivariate_normal_density():
    rng = np.random.default_rng(0)
    data, model = make_model(rng.standard_normal((400, 8)), rng, family="gaussian")
    actual = compute_row_log_likelihoods(model, make_parameters(model))[:INCOMPLETE_COUNT]
    factor = np.linalg.inv(np.eye(8) - 0.1 * np.tri(8, k=-1))
    loadings = np.array([[0.3, 0.2]] * 8).T @ factor
    errors = np.column_stack([data.m - 0.5 * data.t, data.y - 0.5 * data.m])[:INCOMPLETE_COUNT]
    expected = stats.multivariate_normal(cov=np.eye(2) + loadings @ loadings.T).logpdf(errors)
    assert np.abs(actual - expected).mean() < 0.1 and abs(np.mean(actual - expected)) < 0.04


def test_ten_binary_covariates_match_enumeration():
    rng = np.random.default_rng(0)
    x = (rng.random((400, 10)) < 0.6).astype(float)
    data, model = make_model(x, rng, family="bernoulli")
    actual = compute_row_log_likelihoods(model, make_parameters(model))[:INCOMPLETE_COUNT]
    states, rows = np.array(list(product([0, 1], repeat=10))), data[:INCOMPLETE_COUNT]
    log_prior = stats.bernoulli.logpmf(states, expit(0.1 * (states.cumsum(axis=1) - states)))
    totals = states.sum(axis=1, keepdims=True)
    expected = logsumexp(
        log_prior.sum(axis=1, keepdims=True)
        + stats.norm.logpdf(rows.m - 0.5 * rows.t, 0.3 * totals)
        + stats.norm.logpdf(rows.y - 0.5 * rows.m, 0.2 * totals),
        axis=0,
    )
    assert np.abs(actual - expected).mean() < 0.1 and abs(np.mean(actual - expected)) < 0.04
    assert_gradient_matches(model)


def test_row_that_lacks_many_categorical_covariates_is_fitted_and_imputed():
    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(9)]
    data = pd.DataFrame(rng.choice(list("abcd"), (400, 9)), columns=names)  # 262,144 combinations
    data["t"] = np.arange(400) % 2
    data["m"] = rng.normal(data.t + (data.x0 == "a"))
    data["y"] = rng.normal(data.m)
    terms, options = " + ".join(["t", *names]), {"family": dict.fromkeys("my", "gaussian")}
    model = bm.Model(data, "t", f"m ~ {terms}", f"y ~ m + {terms}", "MAR", **options)
    expected = model.fit(random_seed=1).summary().loc["nie"]
    data.loc[0, names] = None
    fit = model.replace(data=data).fit(random_seed=1)
    assert fit.summary().loc["nie", "mean"] == pytest.approx(
        expected["mean"], abs=0.2 * expected.sd
    )
    assert pd.concat(fit.impute(10))[names].isin(list("abcd")).all(axis=None)


def test_effects_through_six_mediators_on_a_binary_outcome_match_one_integral():
    rng, names = np.random.default_rng(0), [f"m{j}" for j in range(6)]
    data = pd.DataFrame({"t": np.arange(500) % 2, "x": rng.standard_normal(500)})
    data[names] = rng.normal(0.4 * data[["t"]], size=(500, 6))
    data["y"] = rng.random(500) < expit(0.5 * data[names].sum(axis=1) + data.x - 1)
    mediators, outcome = [f"{name} ~ t" for name in names], " + ".join(["y ~ t + x", *names])
    model = bm.Model(data, "t", mediators, outcome, family=dict.fromkeys(names, "gaussian"))
    fixed = {name: 0.0 for name in model.priors().index if name != "y ~ t"}
    fixed |= {"y ~ x": 1, "y ~ Intercept": -1}
    for name in names:
        fixed |= {f"{name} ~ t": 0.4, f"{name} ~ sigma": 1, f"y ~ {name}": 0.5}
    fit = model.replace(fixed=fixed, priors={"y ~ t": (0, 1e-4)}).fit(random_seed=1)
    # The mediators enter through their sum, which is normal.
    z = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)[:, None]
    means = [expit(0.5 * (2.4 * t + 6**0.5 * z) + data.x.to_numpy() - 1).mean() for t in (0, 1)]
    total = fit.summary().loc["ate"]
    assert total["mean"] == pytest.approx(means[1] - means[0], abs=0.001)
    assert total["sd"] < 0.003  # that of the covariate's distribution is 0.002
