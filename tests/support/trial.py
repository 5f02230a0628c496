"""A small, valid trial that the tests of input and storage transform."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest

import bayesmed as bm

_ARGUMENTS = {
    "treatment": "t",
    "mediator": "m ~ t + x + g",
    "outcome": "y ~ t * m + x",
    "missingness": "A2",
}


def make_trial_data(row_count=300, seed=0):
    """Draw binary t, m and y (the last two incomplete), numeric x, nominal g and extra columns."""
    rng = np.random.default_rng(seed)
    t, x = rng.integers(0, 2, row_count), rng.normal(size=row_count).round(3)
    m = (t + x + rng.logistic(size=row_count) > 0.5).astype(float)
    y = (0.5 * t + 2 * m + rng.logistic(size=row_count) > 1).astype(float)
    z = (t + m + x + rng.normal(size=row_count)).round(3)
    is_m_observed = rng.random(row_count) < 0.7 + 0.2 * m
    is_y_observed = rng.random(row_count) < 0.85
    columns = {
        "t": t,
        "x": x,
        "g": rng.choice(["east", "north", "west"], row_count),
        "m": np.where(is_m_observed, m, np.nan),
        "y": np.where(is_y_observed, y, np.nan),
        "z": np.where(is_y_observed, z, np.nan),
        "k": np.where(is_y_observed, rng.poisson(2 + m), np.nan),
        "w": rng.uniform(1, 3, row_count).round(2),
        "site": rng.choice(["a/1", "b:2", "c 3", "d"], row_count),
        "person": [f"secret-{i}" for i in range(row_count)],
    }
    return pd.DataFrame(columns)


def build_model(data, **changes):
    return bm.Model(data, **_ARGUMENTS | changes)


def label_binary_values(column, no="No", yes="Yes"):
    return column.map({0: no, 1: yes})


def assert_same_model(model, expected_model):
    """Compare data, priors, fixed values and weights, which determine the posterior."""
    actual_spec, expected_spec = model.spec, expected_model.spec
    assert list(model.families.values()) == list(expected_model.families.values())
    np.testing.assert_allclose(
        list(actual_spec.values.values()), list(expected_spec.values.values())
    )
    np.testing.assert_allclose(
        actual_spec.parameters.prior_transform.toarray(),
        expected_spec.parameters.prior_transform.toarray(),
        atol=1e-9,
    )
    for entry, expected in zip(
        actual_spec.parameters.entries, expected_spec.parameters.entries, strict=True
    ):
        assert astuple(entry.prior) == pytest.approx(astuple(expected.prior)), entry.name
        assert entry.fixed == pytest.approx(expected.fixed), entry.name
    assert actual_spec.weights == pytest.approx(expected_spec.weights)
    for regime, expected in zip(actual_spec.contrast, expected_spec.contrast, strict=True):
        np.testing.assert_array_equal(regime.values, expected.values)
