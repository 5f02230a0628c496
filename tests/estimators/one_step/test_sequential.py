"""With complete data, the estimator is exact on discrete populations, and doubly robust."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

from bayesmed.estimators.one_step import estimator
from bayesmed.estimators.one_step.twins import Twins
from tests.support.populations import (
    SATURATED,
    ConstantRiesz,
    compute_true_mean,
    compute_z_mass,
    enumerate_population,
    make_population_model,
)

OUTCOME = "y ~ t + z + m + x"
CONFOUNDED = {"post_treatment": "z ~ t + x", "mediator": "m ~ t + z + x", "outcome": OUTCOME}
ORDERED = {"mediator": ["z ~ t + x", "m ~ t + z + x"], "outcome": OUTCOME}
WRONG_REGRESSIONS = {"learners": DummyRegressor()}
WRONG_REPRESENTERS = {"riesz_learners": ConstantRiesz()}

parametrize_nuisances = pytest.mark.parametrize(
    "changes",
    [{}, WRONG_REGRESSIONS, WRONG_REPRESENTERS],
    ids=["correct", "wrong regressions", "wrong representers"],
)


def compute_expected(cells, control=0, treated=1):
    """Each effect, from its definition in docs/designs.md."""

    def compute_mean(sides):
        return compute_true_mean(cells, *((control, treated)[int(side)] for side in sides))

    definitions = {
        "nie": ("111", "100"),
        "nde": ("100", "000"),
        "pie": ("011", "000"),
        "tde": ("111", "011"),
        "nie[z]": ("111", "110"),
        "nie[m]": ("110", "100"),
        "ate": ("111", "000"),
        "iie": ("1111", "1001"),
        "ide": ("1001", "0000"),
        "oie": ("111", "101"),
        "ode": ("101", "000"),
        "t_y": ("111", "011"),
        "t_z_y": ("0111", "0110"),
        "t_z_m_y": ("0110", "0100"),
        "t_m_y": ("010", "000"),
    }
    effects = {name: compute_mean(a) - compute_mean(b) for name, (a, b) in definitions.items()}
    paths = sum(value for name, value in effects.items() if name.startswith("t_"))
    return effects | {"remainder": effects["ate"] - paths}


def assert_exact(summary, expected):
    np.testing.assert_allclose(summary["estimate"], [expected[n] for n in summary.index], atol=1e-9)


def enumerate_twins(sample, *_):
    """Both values of z with their true probabilities, instead of matched draws."""
    t, x = sample.spec.values["t"], sample.spec.values["x"]
    z = np.repeat([[0.0], [1.0]], sample.row_count, axis=1)
    return Twins(
        np.tile(np.arange(sample.row_count), (2, 1)), compute_z_mass(z, t, x), z[..., None]
    )


@parametrize_nuisances
def test_natural_and_path_specific_effects_are_exact(changes):
    cells = enumerate_population()
    summary = (
        make_population_model(cells, **ORDERED).estimate_one_step(**SATURATED | changes).summary()
    )
    assert list(summary.index) == ["nie", "nde", "ate", "pie", "tde", "nie[z]", "nie[m]"]
    assert_exact(summary, compute_expected(cells))


@parametrize_nuisances
def test_effects_with_post_treatment_confounder_are_exact(changes, monkeypatch):
    monkeypatch.setattr(estimator, "match_twins", enumerate_twins)
    cells = enumerate_population()
    result = make_population_model(cells, **CONFOUNDED).estimate_one_step(**SATURATED | changes)
    assert list(result.summary().index) == ["iie", "ide", "ate"]
    for kind in ("interventional", "organic", "recanting_twin"):
        assert_exact(result.summary(kind), compute_expected(cells))


def test_estimate_is_biased_if_both_nuisances_are_wrong():
    cells, options = enumerate_population(), WRONG_REGRESSIONS | WRONG_REPRESENTERS
    summary = (
        make_population_model(cells, **ORDERED).estimate_one_step(**options, folds=2).summary()
    )
    assert abs(summary["estimate"]["nie"] - compute_expected(cells)["nie"]) > 0.02


@parametrize_nuisances
@pytest.mark.parametrize(
    "contrast",
    [(2, 0), (lambda d: d.t, lambda d: np.where(d.x == 1, np.minimum(d.t + 1, 2), 0))],
    ids=["two of three arms", "regimes"],
)
def test_several_arms_and_regimes_are_exact(contrast, changes):
    cells = enumerate_population(arm_count=3)
    labeled = cells.assign(t=cells["t"].astype("category"))
    functions = [
        (lambda d, side=side: side(d.astype({"t": int}))) if callable(side) else side
        for side in contrast
    ]
    # With more copies, the bound on the weights exceeds the largest true weight.
    model = make_population_model(labeled, 40, **ORDERED, contrast=functions)
    expected = compute_expected(
        cells, *(side(cells) if callable(side) else side for side in contrast)
    )
    assert_exact(model.estimate_one_step(**SATURATED | changes).summary(), expected)


def test_parallel_mediators_have_only_joint_effects():
    cells = enumerate_population()
    model = make_population_model(cells, mediator=["z ~ t + x", "m ~ t + x"], outcome=OUTCOME)
    result = model.estimate_one_step(**SATURATED)
    assert list(result.summary().index) == ["nie", "nde", "ate", "pie", "tde"]
    assert_exact(result.summary(), compute_expected(cells))
    assert "mediators are parallel" in repr(result)


def test_ratios_are_exact():
    cells = enumerate_population()
    result = make_population_model(cells, **ORDERED).estimate_one_step(**SATURATED)
    treated, crossed = compute_true_mean(cells, 1, 1, 1), compute_true_mean(cells, 1, 0, 0)
    assert result.summary(scale="risk_ratio")["estimate"]["nie"] == pytest.approx(treated / crossed)
    odds_ratio = treated / (1 - treated) * (1 - crossed) / crossed
    assert result.summary(scale="odds_ratio")["estimate"]["nie"] == pytest.approx(odds_ratio)
