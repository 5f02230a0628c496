"""The odds of non-response, exp(−g − offset − γᵀs): g is a penalised spline and γ solves moments.

Given γ, exp(−g) = P(R = 0) / E[R exp(−offset − γᵀs)] at each value of g's inputs. That is the
logistic regression of R in which each respondent has the weight exp(−offset − γᵀs), so it needs s
only where it is observed. Unlike the calibration loss with the same minimiser, it is bounded below.

References
----------
Kim and Yu (2011). A semiparametric estimation of mean functionals with nonignorable missing data.
Journal of the American Statistical Association 106, 157-165.
"""

import numpy as np
from scipy.special import expit

from bayesmed.estimators.one_step.basis import SplineBasis
from bayesmed.estimators.one_step.cross_fitting import CrossFitter
from bayesmed.estimators.one_step.penalized import (
    PenalizedSolver,
    compute_gram,
)
from bayesmed.estimators.one_step.sample import Features
from bayesmed.estimators.one_step.weights import compute_weight_bound
from bayesmed.specification.layout.regression import SELECTION_WIDTH

# The precision of the slopes' default prior, per SD. It bounds a slope that no moment identifies.
SLOPE_PENALTY = SELECTION_WIDTH**-2
_MAX_LOG_TILT = 20.0
_MAX_SLOPE_ITERATIONS, _MAX_SLOPE_STEP, _SLOPE_TOLERANCE = 20, 1.0, 0.02


def _bound_odds(log_odds: np.ndarray, row_count: int) -> np.ndarray:
    return np.exp(np.minimum(log_odds, np.log(compute_weight_bound(row_count))))


def _tilt_weights(weights: np.ndarray, is_observed: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return weights * np.exp(np.clip(-offset * is_observed, -_MAX_LOG_TILT, _MAX_LOG_TILT))


def fit_odds(
    fitter: CrossFitter,
    features: Features,
    is_observed: np.ndarray,
    offset: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return each respondent's held-out odds of non-response, and 0 for the other rows."""
    is_used = weights > 0
    if not (is_used & is_observed).any():
        return np.zeros(len(weights))
    offset = offset - offset[is_used & is_observed].mean()
    tasks = [(features, is_observed, offset, weights, is_test) for is_test in fitter.is_held_out]
    log_odds = -offset - fitter.merge_folds(fitter.run_folds(_fit_fold, tasks))
    return (is_used & is_observed) * _bound_odds(log_odds, len(weights))


def _fit_fold(
    features: Features,
    is_observed: np.ndarray,
    offset: np.ndarray,
    weights: np.ndarray,
    is_test: np.ndarray,
) -> np.ndarray:
    rows = (weights > 0) & ~is_test
    if is_observed[rows].all() or not is_observed[rows].any():
        return np.full(is_test.sum(), np.inf)
    basis = SplineBasis(features.matrix[rows], features.treatment_count, features.path_count)
    coefficients = PenalizedSolver(basis.groups).minimize_logistic(
        basis.evaluate_functions(features.matrix[rows]),
        is_observed[rows],
        _tilt_weights(weights / weights[rows].mean(), is_observed, offset)[rows],
    )
    return basis.evaluate_functions(features.matrix[is_test]) @ coefficients


def compute_slope_gain(jacobian: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linearise penalised GMM: a Gauss-Newton step is −``gain`` times the sum of ``moments``.

    Parameters
    ----------
    jacobian : ndarray of shape (moments, slopes)
    moments : ndarray of shape (rows, moments)

    Returns
    -------
    gain : ndarray of shape (slopes, moments)
    covariance : ndarray of shape (slopes, slopes)
        The inverse of the penalised information.

    References
    ----------
    Hansen (1982). Large sample properties of generalized method of moments estimators.
    Econometrica 50, 1029-1054.
    """
    weighted = jacobian.T @ np.linalg.pinv(moments.T @ moments, rcond=1e-10, hermitian=True)
    covariance = np.linalg.inv(weighted @ jacobian + SLOPE_PENALTY * np.eye(jacobian.shape[1]))
    return covariance @ weighted, covariance


def solve_slopes(
    features: Features,
    is_observed: np.ndarray,
    offset: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    instruments: np.ndarray,
) -> np.ndarray:
    """Solve Σ (w − 1) h = 0 for the coefficients γ of ``columns``, with g profiled out.

    w is the inverse response probability, or 0 for a non-respondent, and h is ``instruments``.
    """
    rows = weights > 0
    is_observed, offset, columns, instruments = (
        values[rows] for values in (is_observed, offset, columns, instruments)
    )
    weights = weights[rows] / weights[rows].mean()
    basis = SplineBasis(features.matrix[rows], features.treatment_count, features.path_count)
    functions, solver = (
        basis.evaluate_functions(features.matrix[rows]),
        PenalizedSolver(basis.groups),
    )
    offset = offset - offset[is_observed].mean()
    slopes, previous_step = np.zeros((2, columns.shape[1]))
    max_steps = np.full(len(slopes), _MAX_SLOPE_STEP)
    for _ in range(_MAX_SLOPE_ITERATIONS):
        shift = offset + columns @ slopes
        tilted = _tilt_weights(weights, is_observed, shift)
        eta = functions @ solver.minimize_logistic(functions, is_observed, tilted)
        odds = is_observed * _bound_odds(-eta - shift, len(rows))
        # The derivative of g's coefficients in γ is −projection, by the implicit function theorem.
        hessian = compute_gram(functions, tilted * expit(eta) * expit(-eta))
        cross = functions.T @ (columns * (is_observed * tilted * expit(-eta))[:, None])
        projection = np.linalg.solve(hessian + np.diag(solver.penalties), cross)
        jacobian = -instruments.T * (weights * odds) @ (columns - functions @ projection)
        moments = (weights * (odds - ~is_observed))[:, None] * instruments
        gain, covariance = compute_slope_gain(jacobian, moments)
        step = -gain @ moments.sum(axis=0) - SLOPE_PENALTY * covariance @ slopes
        max_steps[step * previous_step < 0] /= 2  # Gauss-Newton oscillates if there is no root
        previous_step = step = np.clip(step, -max_steps, max_steps)
        slopes = slopes + step
        solver.coefficients = solver.coefficients - projection @ step
        if np.abs(step).max() < _SLOPE_TOLERANCE:
            break
    return slopes
