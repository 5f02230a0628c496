"""The learners, and their stacking."""

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import bayesmed as bm
from bayesmed.estimators.one_step.cross_fitting import minimize_on_simplex
from bayesmed.estimators.one_step.library import fit_regression
from bayesmed.estimators.one_step.spline_models import RieszRegressor, SplineRegressor
from tests.support.synthetic import EFFECTS, FORMULAS, draw_trial


@pytest.mark.parametrize("seed", range(3))
def test_simplex_solution_matches_general_optimizer(seed):
    rng = np.random.default_rng(seed)
    matrix, moments = rng.normal(size=(8, 4)), 2 * rng.normal(size=4)
    gram = matrix.T @ matrix
    expected = optimize.minimize(
        lambda beta: beta @ gram @ beta - 2 * beta @ moments,
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda beta: beta.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(minimize_on_simplex(gram, moments), expected.x, atol=1e-5)


@pytest.mark.parametrize("is_binary", [False, True])
def test_spline_model_learns_curve_and_interaction(is_binary):
    rng = np.random.default_rng(0)
    matrix = np.column_stack([rng.integers(2, size=4000), rng.uniform(-2, 2, (4000, 3))])
    eta = np.sin(2 * matrix[:, 1]) + matrix[:, 0] * matrix[:, 2]
    mean = expit(eta) if is_binary else eta
    target = 1.0 * (rng.random(4000) < mean) if is_binary else rng.normal(eta)
    predicted = SplineRegressor(1, 1, is_binary).fit(matrix, target).predict(matrix)
    assert np.mean((predicted - mean) ** 2) < 0.02 * mean.var()


@pytest.mark.parametrize("transformer", [None, Nystroem(n_components=20, random_state=0)])
def test_riesz_learner_recovers_normal_density_ratio(transformer):
    matrix, ones = np.random.default_rng(0).normal(size=(5000, 1)), np.ones(5000)
    learner = RieszRegressor(transformer=transformer).fit(matrix, ones, matrix + 0.5, ones)
    grid = np.linspace(-1.5, 1.5, 7)
    np.testing.assert_allclose(learner.predict(grid[:, None]), np.exp(grid / 2 - 1 / 8), atol=0.1)


@pytest.mark.parametrize(
    "learner",
    [make_pipeline(StandardScaler(), Ridge()), LogisticRegression(), KNeighborsRegressor(1500)],
    ids=["pipeline", "classifier", "without sample_weight"],
)
def test_any_estimator_learns_weighted_mean(learner):
    rng = np.random.default_rng(0)
    matrix, target = rng.normal(size=(2000, 1)), rng.uniform(3, 7, 2000)
    weights = 1 + 4.0 * (target > 6)
    [predicted] = fit_regression(learner, matrix, target, weights, 0)(np.zeros((1, 1)))
    assert predicted == pytest.approx(np.average(target, weights=weights), abs=0.1)


def test_custom_libraries_are_named_seeded_and_not_modified():
    model, forest = bm.Model(draw_trial(500)[1], *FORMULAS), RandomForestRegressor(3, max_depth=2)
    options = {"folds": 2, "riesz_learners": {"kernel": Nystroem(gamma=0.1, n_components=15)}}
    first, second = (model.estimate_one_step([forest, LinearRegression()], **options) for _ in "12")
    assert first.summary().equals(second.summary())
    assert first.summary()["estimate"]["nie"] == pytest.approx(EFFECTS["nie"], abs=0.25)
    assert list(first.learner_weights) == ["RandomForestRegressor", "LinearRegression", "kernel"]
    assert first.learner_weights.loc["y ~ t + m", "LinearRegression"] > 0.8
    assert not hasattr(forest, "estimators_")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"learners": []}, bm.SpecificationError, "non-empty"),
        ({"learners": Ridge}, bm.SpecificationError, "estimator instance"),
        ({"learners": "glm"}, bm.SpecificationError, "estimator instance"),
        ({"learners": LinearSVC()}, bm.SpecificationError, "'LinearSVC' has no predict_proba"),
        ({"riesz_learners": Ridge()}, bm.SpecificationError, "cannot minimise the Riesz loss"),
        ({"learners": KNeighborsRegressor(999)}, bm.FitError, "'KNeighborsRegressor' raised"),
        ({"folds": 1}, bm.SpecificationError, "folds=1"),
    ],
)
def test_invalid_option_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        bm.Model(draw_trial(100)[1], *FORMULAS).estimate_one_step(**options)
