"""Unsupported requests and invalid priors raise errors that include the remedy."""

import numpy as np
import preliz as pz
import pytest

import bayesmed as bm
from bayesmed.priors.parsing import parse_prior
from bayesmed.sensitivity.priors import scale_priors
from tests.support.trial import build_model, make_trial_data

CLEAN = make_trial_data()


@pytest.mark.parametrize("name", ["MNAR", "nmar", "missing not at random", "non-ignorable"])
def test_mnar_error_lists_mnar_mechanisms(name):
    with pytest.raises(bm.SpecificationError, match=r"'A1'.*'A4'.*Heckman") as error:
        build_model(CLEAN, missingness=name)
    assert "'MAR'" not in str(error.value)


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"missingness": "MCAR"}, "'MAR'.*includes MCAR"),
        ({"outcome": "Surv(z, y) ~ t + m"}, "Survival outcomes are not supported. Use a binary"),
        ({"outcome": "y ~ t + sqrt(m / 2)"}, "transformed column as the mediator"),
        ({"outcome": "y ~ t + np.log10(m)"}, r"log\(m \+ 1\), poly\(m, 2\) or ns"),
        ({"outcome": "y ~ t + poly(m, 7)"}, "degree from 1 to 6"),
        ({"outcome": "y ~ t + rcs(m, 3)"}, r"Write ns\(x, df=3\)"),
        ({"outcome": "y ~ m + factor(g)"}, r"Write C\(x\)"),
    ],
)
def test_unsupported_request_error_includes_remedy(changes, remedy):
    with pytest.raises(bm.SpecificationError, match=remedy):
        build_model(CLEAN, **changes)


def test_shifted_log_error_names_invalid_value():
    with pytest.raises(bm.DataError, match=r"log\(x \+ 0.5\) is undefined where 'x' is -"):
        build_model(CLEAN, outcome="y ~ m + log(x + 0.5)")


def test_pattern_mixture_treatment_error_suggests_valid_sweep():
    data = CLEAN.assign(t=CLEAN.t.mask(CLEAN.index < 40))
    with pytest.raises(bm.SpecificationError, match=r"fit.sensitivity\({'observed\(t\) ~ t'"):
        build_model(data, missingness=bm.PatternMixture({"t": 1}))
    fit = build_model(data, missingness="MAR").fit(method="laplace", random_seed=1)
    assert fit.sensitivity({"observed(t) ~ t": [-1, 1]}).table["mean"].notna().all()


@pytest.mark.parametrize(
    ("prior", "requirement"),
    [
        (pz.StudentT(-3, 0, 1), "degrees of freedom, not nu=-3"),
        (pz.HalfStudentT(0, 1), "degrees of freedom, not nu=0"),
        (pz.StudentT(np.inf, 0, 1), "degrees of freedom"),
        (pz.Gamma(-1, 1), "positive, finite parameters"),
        (pz.Beta(0, 2), "positive, finite parameters"),
        (pz.LogNormal(5000, 1), "log scale"),
        (pz.Uniform(0, np.inf), "finite bounds"),
        (pz.Uniform(2, 1), "lower < upper"),
        (pz.TruncatedNormal(0, 1, np.nan, 1), "lower < upper"),
        ((0, -1), "positive scale"),
        ("01", "pair"),
        ({1, 2}, "pair"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_invalid_prior_raises(prior, requirement):
    with pytest.raises(bm.SpecificationError, match=f"prior for 'y ~ m'.*{requirement}"):
        build_model(CLEAN, priors={"y ~ m": prior})


@pytest.mark.parametrize(("factor", "bounds"), [(0.5, (0, 2)), (2, (-3, 5))])
def test_scaled_uniform_prior_is_uniform(factor, bounds):
    assert parse_prior(pz.Uniform(-1, 3), "").scale_dispersion(factor) == parse_prior(
        pz.Uniform(*bounds), ""
    )


def test_uniform_prior_sweep_matches_refit():
    def fit_with_bounds(lower, upper):
        priors = {"y ~ m": pz.Uniform(lower, upper)}
        return build_model(CLEAN, priors=priors).fit(method="laplace", random_seed=1)

    table = fit_with_bounds(0, 1).prior_sweep([3], names="y ~ m").table.set_index("effect")
    expected = fit_with_bounds(-1, 2).summary().loc["nie"]
    assert table.loc["nie", "mean"] == pytest.approx(expected["mean"], abs=0.25 * expected["sd"])


def test_scaled_uniform_prior_is_truncated_to_support():
    model = build_model(CLEAN, outcome="z ~ t + m", priors={"z ~ sigma": pz.Uniform(0, 4)})
    parameters = scale_priors(model.spec.parameters, ["z ~ sigma"], 2)
    assert parameters.entries[parameters.find_indices("z ~ sigma")[0]].prior == parse_prior(
        pz.Uniform(0, 6), ""
    )
