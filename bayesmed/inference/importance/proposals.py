"""Multivariate Student t proposals. A ``Mode`` holds the location and the scale matrix's factor."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, softmax

from bayesmed.inference.modes.mode import Mode


def _get_degrees_of_freedom(proposal: Mode) -> float:
    # In many dimensions, heavier tails would leave few draws with any weight.
    return max(8.0, 1.5 * len(proposal.center))


def sample_proposal(proposal: Mode, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return draws with shape (size, free)."""
    nu = _get_degrees_of_freedom(proposal)
    scales = np.sqrt(nu / rng.chisquare(nu, (size, 1)))
    return proposal.unwhiten_draws(rng.standard_normal((size, len(proposal.center))) * scales)


def compute_log_proposal(proposal: Mode, points: np.ndarray) -> np.ndarray:
    """Return the normalised log density at each row of ``points``."""
    nu, dimension = _get_degrees_of_freedom(proposal), len(proposal.center)
    constant = gammaln((nu + dimension) / 2) - gammaln(nu / 2) - dimension / 2 * np.log(nu * np.pi)
    squared_distances = np.sum(proposal.whiten_draws(points) ** 2, axis=1)
    return (
        constant
        - proposal.log_determinant
        - (nu + dimension) / 2 * np.log1p(squared_distances / nu)
    )


def fit_proposal(
    current: Mode, points: np.ndarray, gradients: np.ndarray, log_ratios: np.ndarray
) -> Mode:
    """Fit a normal by weighted linear regression of the target's gradients on the points.

    By Stein's identity it has the target's mean and covariance, and it needs far fewer draws than
    the sample moments do.

    Parameters
    ----------
    current : Mode
        The proposal toward which the fit is regularised.
    points, gradients : ndarray, shape (draw, free)
    log_ratios : ndarray, shape (draw,)
        Unnormalised log importance weights.
    """
    dimension, is_finite = points.shape[1], np.isfinite(log_ratios + gradients.sum(axis=1))
    if is_finite.sum() < 2:
        return current
    whitened, gradients = (
        current.whiten_draws(points[is_finite]),
        gradients[is_finite] @ current.covariance_factor,
    )
    # Clip the residuals, as one gradient near a boundary can dominate the regression.
    residuals = np.clip(gradients + whitened, -1e100, 1e100)  # so that their squares are finite
    norms = np.linalg.norm(residuals, axis=1, keepdims=True)
    gradients = residuals * np.minimum(2 * np.median(norms) / (norms + 1e-300), 1) - whitened
    for power in (*np.geomspace(1, 0.02, 12), 0):  # temper the weights until the ESS suffices
        weights = softmax(power * log_ratios[is_finite])
        if (ess := 1 / np.sum(weights**2)) >= 3 * dimension:
            break
    mean, mean_gradient = weights @ whitened, weights @ gradients
    weighted = (whitened - mean).T * weights
    penalty = max(dimension / ess - 0.3, 0.01) * np.eye(dimension)
    precision = np.linalg.solve(weighted @ whitened + penalty, penalty - weighted @ gradients)
    values, vectors = np.linalg.eigh((precision + precision.T) / 2)
    values = np.clip(values, 0.25, 10) / 1.05  # overdispersion is safer than underdispersion
    step = vectors / values @ vectors.T @ mean_gradient
    center = current.unwhiten_draws(mean + step / max(np.linalg.norm(step) / np.sqrt(dimension), 1))
    return replace(
        current,
        center=center,
        basis=current.basis.transform_columns(vectors / values**0.5 @ vectors.T),
    )
