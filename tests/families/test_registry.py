"""Each registered family implements the interface, and agrees with its reference."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import expit

import bayesmed as bm
from bayesmed import families
from bayesmed.families.heckman import BinaryHeckman
from bayesmed.families.registry import FAMILIES, resolve_family
from bayesmed.families.validation import find_interface_violations
from tests.support.references import REFERENCES, compute_second_predictor


def make_parameters(name, row_count):
    """Return a family's ``eta`` and ``aux``, and the reference distribution at those values."""
    family, reference, predictor = FAMILIES[name], REFERENCES[name], 0.4
    auxiliary = {key: np.ravel(value)[-1] for key, value in reference.auxiliary.items()}
    eta = [predictor, *(reference.bounds or ())]
    if family.is_two_part or family.is_nominal:
        eta.append(compute_second_predictor(predictor))
    return (
        [np.full(row_count, float(value)) for value in eta],
        [np.array([value]) for value in auxiliary.values()],
        reference.make_distribution(np.asarray(predictor), **auxiliary),
    )


def test_registry_has_a_reference_for_each_family():
    assert set(FAMILIES) == set(REFERENCES)


def test_registry_contains_each_named_family_class():
    modules = pkgutil.iter_modules(families.__path__, "bayesmed.families.")
    names = {
        cls.name
        for module in modules
        for _, cls in inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
        if issubclass(cls, bm.Family) and hasattr(cls, "name")
    }
    assert names == {*FAMILIES, BinaryHeckman.name}


@pytest.mark.parametrize("name", FAMILIES)
def test_family_is_valid_and_documented(name):
    family = FAMILIES[name]
    assert not list(find_interface_violations(family))
    assert all(resolve_family("y", value) is family for value in (name, family, type(family)))
    page = Path(__file__).parents[2] / "docs" / "families.md"
    assert f"`{name}`" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", FAMILIES)
def test_draws_follow_the_reference_distribution(name):
    eta, aux, distribution = make_parameters(name, 40_000)
    draws = FAMILIES[name].draw_values(np.random.default_rng(0), eta, aux)
    draws = expit(draws) if name == "beta" else draws
    values, weights = REFERENCES[name].make_grid(20_001)
    actual = np.searchsorted(np.sort(draws), values, side="right") / len(draws)
    np.testing.assert_allclose(actual, np.cumsum(distribution.pdf(values) * weights), atol=0.01)


@pytest.mark.parametrize("name", FAMILIES)
def test_pymc_distribution_matches_the_reference_density(name):
    values = REFERENCES[name].make_grid(41)[0]
    values = values[np.abs(values) < 20]
    eta, aux, distribution = make_parameters(name, len(values))
    tensors = [[pt.as_tensor(array) for array in arrays] for arrays in (eta, aux)]
    variable = FAMILIES[name].make_pymc_distribution(*tensors)
    logp = pytensor.function([], pm.logp(variable, values), mode="FAST_COMPILE")()
    np.testing.assert_allclose(np.exp(logp), distribution.pdf(values), rtol=1e-5, atol=1e-12)
    assert (distribution.pdf(pm.draw(variable, random_seed=0, mode="FAST_COMPILE")) > 0).all()


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("gamma", [0.0, 0.5, 2.5], "contains 0.0, but the gamma family requires positive values"),
        ("hurdle_gamma", [-0.5, 0.0, 2.5], "contains -0.5, .* non-negative values"),
        ("hurdle_lognormal", [0.0, 2.5], "two distinct positive values"),
        ("poisson", [0.0, 0.5, 2.0], "contains 0.5, .* non-negative integers"),
        ("binomial", [0.0, 0.5, 2.0], "contains 0.5, .* integers"),
        ("bernoulli", ["a", "b", "c"], "requires two values"),
        ("ordinal", ["a", "b", "c"], "order is not known"),
    ],
)
def test_values_outside_the_support_raise_data_error(name, values, message):
    rng = np.random.default_rng(0)
    columns = {"t": rng.integers(2, size=60), "m": rng.normal(size=60), "y": rng.choice(values, 60)}
    with pytest.raises(bm.DataError, match=message):
        bm.Model(pd.DataFrame(columns), "t", "m ~ t", "y ~ t + m", family={"y": name})
