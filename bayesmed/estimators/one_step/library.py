"""The candidate learners, and one way to fit any scikit-learn estimator to weighted rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from bayesmed.estimators.one_step.sample import Features
from bayesmed.estimators.one_step.spline_models import RieszRegressor, SplineRegressor

type Predictor = Callable[[np.ndarray], np.ndarray]

_LARGE_ROW_COUNT = 10_000


def make_regression_library(features: Features, is_binary: bool) -> dict[str, Any]:
    """The default candidates. Boosting's capacity grows with the number of rows."""
    row_count = len(features.matrix)
    boosting = HistGradientBoostingClassifier if is_binary else HistGradientBoostingRegressor
    return {
        "mean": DummyRegressor(),
        "glm": LogisticRegression(max_iter=500) if is_binary else LinearRegression(),
        "spline": SplineRegressor(features.treatment_count, features.path_count, is_binary),
        "boosting": boosting(
            learning_rate=0.25,
            max_iter=int(np.clip(np.sqrt(row_count) / 2, 20, 100)),
            max_leaf_nodes=6 if row_count < _LARGE_ROW_COUNT else 16,
            max_bins=32 if row_count < _LARGE_ROW_COUNT else 128,
            early_stopping=False,
        ),
    }


def make_riesz_library(features: Features, learners: Mapping[str, Any] | None) -> dict[str, Any]:
    """The default candidates, or ``learners`` with each transformer used as a basis."""
    if learners is None:
        counts = features.treatment_count, features.path_count
        return {"glm": RieszRegressor(*counts, is_linear=True), "spline": RieszRegressor(*counts)}
    return {
        name: RieszRegressor(transformer=learner) if hasattr(learner, "transform") else learner
        for name, learner in learners.items()
    }


def clone_with_seed(learner: Any, seed: int) -> Any:
    """Copy ``learner``, and set each ``random_state`` that is None to ``seed``."""
    copy = clone(learner, safe=False)
    parameters = copy.get_params() if hasattr(copy, "get_params") else {}
    if names := [n for n, v in parameters.items() if n.endswith("random_state") and v is None]:
        copy.set_params(**dict.fromkeys(names, seed))
    return copy


def fit_regression(
    learner: Any, matrix: np.ndarray, target: np.ndarray, weights: np.ndarray, seed: int
) -> Predictor:
    """Fit a copy of ``learner`` to the conditional mean of ``target``, and return its predictor.

    A classifier learns the target as a proportion of its range, from weighted rows of each class.
    """
    lower, upper = target.min(), target.max()
    if lower == upper:
        return lambda rows: np.full(len(rows), lower)
    learner = clone_with_seed(learner, seed)
    if not (hasattr(learner, "__sklearn_tags__") and is_classifier(learner)):
        _fit_weighted(learner, matrix, target, weights, seed)
        return lambda rows: np.ravel(learner.predict(rows))
    proportions = (target - lower) / (upper - lower)
    class_weights = np.stack([1 - proportions, proportions]) * weights
    labels, indices = np.nonzero(class_weights)
    _fit_weighted(learner, matrix[indices], labels, class_weights[labels, indices], seed)
    return lambda rows: lower + (upper - lower) * learner.predict_proba(rows)[:, 1]


def _fit_weighted(
    learner: Any, matrix: np.ndarray, target: np.ndarray, weights: np.ndarray, seed: int
) -> None:
    final_step, prefix = learner, ""
    while isinstance(final_step, Pipeline):
        name, final_step = final_step.steps[-1]
        prefix += f"{name}__"
    if np.ptp(weights) == 0:
        learner.fit(matrix, target)
    elif has_fit_parameter(final_step, "sample_weight"):
        learner.fit(matrix, target, **{f"{prefix}sample_weight": weights / weights.mean()})
    else:
        rows = np.random.default_rng(seed).choice(
            len(target), len(target), p=weights / weights.sum()
        )
        learner.fit(matrix[rows], target[rows])
