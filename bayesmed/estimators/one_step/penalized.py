"""Ridge regression with a penalty that is estimated for each group of coefficients.

References
----------
Wood and Fasiolo (2017). A generalized Fellner-Schall method for smoothing parameter optimization.
Biometrics 73, 1071-1081.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from bayesmed.estimators.one_step.basis import FIXED_GROUP

# Penalties are in units of rows, for weights with mean 1 and functions with unit variance.
_INITIAL_PENALTY, _MIN_PENALTY, _MAX_PENALTY = 30.0, 0.05, 1e9
_FIXED_PENALTY, _INTERCEPT_PENALTY = 0.5, 1e-6
# A group of one function is retained if its squared z-score exceeds this, as under AIC.
_SINGLE_FUNCTION_THRESHOLD = 2.0
_PENALTY_UPDATES, _MAX_NEWTON_STEPS, _MAX_HALVINGS = 8, 25, 20
_TOLERANCE = 0.02  # of the root-mean-square change in the linear predictor


def compute_gram(functions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Fᵀ diag(``weights``) F for non-negative weights."""
    scaled = functions * np.sqrt(weights)[:, None]
    return scaled.T @ scaled


class PenalizedSolver:
    """Coefficients and penalties, which each call refines from their current values.

    Parameters
    ----------
    groups : ndarray of int
        ``SplineBasis.groups``.
    """

    def __init__(self, groups: np.ndarray) -> None:
        self._groups = groups
        self._thresholds = np.where(np.bincount(groups) == 1, _SINGLE_FUNCTION_THRESHOLD, 1.0)
        self.coefficients = np.zeros(len(groups))
        self._set_penalties(np.full(len(self._thresholds), _INITIAL_PENALTY))

    def _set_penalties(self, by_group: np.ndarray) -> None:
        by_group[FIXED_GROUP] = _FIXED_PENALTY
        self.penalties = by_group[self._groups]
        self.penalties[0] = _INTERCEPT_PENALTY

    def minimize_quadratic(
        self,
        gram: np.ndarray,
        moments: np.ndarray,
        dispersion: float | Callable[[np.ndarray, float], float],
        update_count: int = _PENALTY_UPDATES,
    ) -> np.ndarray:
        """Minimise βᵀ ``gram`` β − 2 βᵀ ``moments``; the columns of ``moments`` share penalties.

        ``dispersion`` is the ratio of the gradient's variance to ``gram``, or a function that
        computes it from β and its effective degrees of freedom.
        """
        for _ in range(update_count if self._groups.any() else 0):
            inverse = np.linalg.inv(gram + np.diag(self.penalties))
            beta = inverse @ moments
            degrees = np.maximum(np.sum(inverse * gram, axis=1), 1e-12)
            squares = np.bincount(self._groups, np.sum(beta.reshape(len(beta), -1) ** 2, axis=1))
            scale = dispersion(beta, degrees.sum()) if callable(dispersion) else dispersion
            updated = self._thresholds * scale * np.bincount(self._groups, degrees)
            updated /= np.maximum(squares, 1e-100)
            self._set_penalties(np.clip(updated, _MIN_PENALTY, _MAX_PENALTY))
        return np.linalg.solve(gram + np.diag(self.penalties), moments)

    def minimize_logistic(
        self, functions: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Fit a logistic regression by Newton's method, updating the penalties at each step."""

        def compute_objective(beta: np.ndarray) -> float:
            eta = functions @ beta
            return weights @ (np.logaddexp(0, eta) - target * eta) + self.penalties @ beta**2 / 2

        for _ in range(_MAX_NEWTON_STEPS):
            beta = self.coefficients
            probability = expit(functions @ beta)
            scores = weights * (target - probability)
            gram = compute_gram(functions, weights * probability * (1 - probability))
            # In a likelihood the dispersion is 1; a separated sample must not drive it to 0.
            dispersion = max(scores @ scores / max(gram[0, 0], 1e-9), 1.0)
            moments = gram @ beta + functions.T @ scores
            step = self.minimize_quadratic(gram, moments, dispersion, update_count=2) - beta
            objective = compute_objective(beta)
            for _ in range(_MAX_HALVINGS):
                if compute_objective(beta + step) <= objective:
                    break
                step /= 2
            self.coefficients = beta + step
            if step @ gram @ step <= _TOLERANCE**2 * max(gram[0, 0], 1.0):
                break
        return self.coefficients
