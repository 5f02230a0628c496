"""Penalised spline learners of regressions and of Riesz representers."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin, clone

from bayesmed.estimators.one_step.basis import FIXED_GROUP, LINEAR_GROUP, SplineBasis
from bayesmed.estimators.one_step.penalized import (
    PenalizedSolver,
    compute_gram,
)


class SplineRegressor(RegressorMixin, BaseEstimator):
    """A generalised additive model with interactions; ``SplineBasis`` documents the counts.

    It is logistic if ``is_binary``. Otherwise ``y`` may have several columns, which then share
    their penalties, so that the fit of a contrast is the contrast of the fits.
    """

    def __init__(self, treatment_count: int = 0, path_count: int = 0, is_binary: bool = False):  # noqa: ANN204
        self.treatment_count, self.path_count = treatment_count, path_count
        self.is_binary = is_binary

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        weights = np.ones(len(X)) if sample_weight is None else sample_weight
        # On Kish's scale the residual variance is also the dispersion of the weighted gradient.
        weights = weights * weights.sum() / np.sum(weights**2)
        self.basis_ = SplineBasis(X, self.treatment_count, self.path_count)
        functions, solver = self.basis_.evaluate_functions(X), PenalizedSolver(self.basis_.groups)
        self.center_ = 0.0 if self.is_binary else np.average(y, axis=0, weights=weights)
        if self.is_binary:
            self.coef_ = solver.minimize_logistic(functions, y, weights)
            return self
        centered = y - self.center_
        gram, moments = compute_gram(functions, weights), functions.T @ (centered.T * weights).T
        total = np.sum(weights @ centered**2)

        def compute_dispersion(beta: np.ndarray, degrees: float) -> float:
            residual = total + np.sum(beta * (gram @ beta - 2 * moments))
            return max(residual, 1e-9 * total) / max(weights.sum() - degrees, 1.0)

        self.coef_ = solver.minimize_quadratic(gram, moments, compute_dispersion)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        eta = self.center_ + self.basis_.evaluate_functions(X) @ self.coef_
        return expit(eta) if self.is_binary else eta


class _TransformerBasis:
    """An intercept and the output of a scikit-learn transformer, under one penalty."""

    def __init__(self, transformer: Any, matrix: np.ndarray) -> None:
        self._transformer = clone(transformer).fit(matrix)
        columns = self._transform_matrix(matrix)
        self._center = columns.mean(axis=0)
        self._scale = np.sqrt(columns.var(axis=0).mean()) or 1.0
        self.groups = np.repeat([FIXED_GROUP, LINEAR_GROUP], [1, columns.shape[1]])

    def _transform_matrix(self, matrix: np.ndarray) -> np.ndarray:
        columns = self._transformer.transform(matrix)
        return np.asarray(columns.toarray() if hasattr(columns, "toarray") else columns, float)

    def evaluate_functions(self, matrix: np.ndarray) -> np.ndarray:
        columns = (self._transform_matrix(matrix) - self._center) / self._scale
        return np.column_stack([np.ones(len(matrix)), columns])


class RieszRegressor(BaseEstimator):
    """Minimise the penalised Riesz loss over a basis: ``SplineBasis``, or ``transformer``'s output.

    References
    ----------
    Chernozhukov, Newey and Singh (2022). Automatic debiased machine learning of causal and
    structural effects. Econometrica 90, 967-1027.
    """

    def __init__(
        self,
        treatment_count: int = 0,
        path_count: int = 0,
        is_linear: bool = False,
        transformer: Any = None,
    ) -> None:
        self.treatment_count, self.path_count = treatment_count, path_count
        self.is_linear, self.transformer = is_linear, transformer

    def fit(
        self,
        X: np.ndarray,
        sample_weight: np.ndarray,
        X_shifted: np.ndarray,
        shifted_weight: np.ndarray,
    ) -> Self:
        """Minimise Σ ``sample_weight`` α(``X``)² − 2 Σ ``shifted_weight`` α(``X_shifted``)."""
        self.basis_: SplineBasis | _TransformerBasis = (
            SplineBasis(X, self.treatment_count, self.path_count, self.is_linear)
            if self.transformer is None
            else _TransformerBasis(self.transformer, X)
        )
        scale = sample_weight.sum() / np.sum(sample_weight**2)
        gram = compute_gram(self.basis_.evaluate_functions(X), scale * sample_weight)
        moments = scale * shifted_weight @ self.basis_.evaluate_functions(X_shifted)
        self.coef_ = PenalizedSolver(self.basis_.groups).minimize_quadratic(
            gram, moments, lambda beta, _: beta @ gram @ beta / gram[0, 0]
        )
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.basis_.evaluate_functions(X) @ self.coef_
