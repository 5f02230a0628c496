"""Fit transport maps to a profile path."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.special import ndtri

from bayesmed.inference.modes.mode import Mode
from bayesmed.inference.transport.profile import ProfilePath, ProfilePoint
from bayesmed.inference.transport_map import TransportMap

_KNOT_COUNT = 33
# A scale map acts in the directions where the log variance changes by at least this much.
_MAX_RANK, _MIN_LOG_VARIANCE_CHANGE = 16, 0.3
# An overestimated variance makes NUTS diverge, and an underestimated one only slows it.
_LOG_VARIANCE_DAMPING = 0.7


def fit_transport_maps(
    mode: Mode, projection_vector: np.ndarray, path: ProfilePath, profile: list[ProfilePoint]
) -> list[TransportMap]:
    """Return a shift map, followed by a scale map if the conditional covariance varies.

    The shift map takes the line through ``mode`` along ``path.tangent`` onto ``profile``, and the
    normal marginal of ``projection_vector @ x`` to the profile's marginal. The scale map takes the
    mode's conditional covariance to that of each profile point.
    """
    points = np.array([p.point for p in profile])
    projections, log_masses = points @ projection_vector, np.array([p.log_mass for p in profile])
    log_masses -= log_masses.max()
    scores, quantiles, rates = _compute_quantile_function(projections, log_masses)
    spline, sd = CubicSpline(projections, points), path.tangent @ projection_vector
    shift_map = TransportMap(
        projection_vector,
        mode.center,
        input_basis=points[:0],
        output_basis=points[:0],
        knots=mode.center @ projection_vector + sd * scores,
        values=spline(quantiles) - mode.center - np.outer(scores, path.tangent),
        derivatives=(spline(quantiles, 1) * rates[:, None] - path.tangent) / sd,
    )
    if not len(directions := _find_scale_directions(profile, np.exp(log_masses / 2))):
        return [shift_map]
    factors = PchipInterpolator(
        projections, [_compute_log_cholesky(directions, p) for p in profile]
    )
    derivatives = factors(quantiles, 1) * rates[:, None] / sd
    derivatives[[0, -1]] = 0  # scales are constant beyond the outer knots
    whitening_matrix = mode.whitening_matrix @ np.eye(mode.basis.global_count, len(mode.center))
    scale_map = replace(
        shift_map,
        input_basis=directions @ (whitening_matrix @ path.covariance_basis).T @ whitening_matrix,
        output_basis=directions @ path.covariance_basis.T,
        values=np.hstack([0 * shift_map.values, factors(quantiles)]),
        derivatives=np.hstack([0 * shift_map.derivatives, derivatives]),
    )
    return [shift_map, scale_map]


def _compute_quantile_function(
    values: np.ndarray, log_masses: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tabulate the quantiles of the marginal that has log density ``log_masses`` at ``values``.

    Returns evenly spaced normal scores, the quantiles at them, and the quantiles' derivatives with
    respect to the score. Those are limited so that the cubic interpolant is monotone.

    References
    ----------
    Fritsch and Carlson (1980), Monotone piecewise cubic interpolation.
    """
    grid = np.interp(np.linspace(0, len(values) - 1, 800), np.arange(len(values)), values)
    grid_densities = np.exp(np.clip(CubicSpline(values, log_masses)(grid), -300.0, 1.0))
    masses = grid_densities * np.gradient(grid)
    # Each endpoint has the mass of a normal tail that starts at its density.
    masses[[0, -1]] = grid_densities[[0, -1]] * np.diff(values)[[0, -1]] / 4
    grid_scores = ndtri(np.clip(np.cumsum(masses)[:-1] / masses.sum(), 1e-12, 1 - 1e-12))
    scores = np.linspace(max(grid_scores[0], -4.5), min(grid_scores[-1], 4.5), _KNOT_COUNT)
    quantiles = np.interp(scores, grid_scores, (grid[1:] + grid[:-1]) / 2)
    densities = np.interp(quantiles, grid, grid_densities) / masses.sum()
    derivatives = np.exp(-0.5 * scores**2) / np.sqrt(2 * np.pi) / densities
    secants = np.pad(np.diff(quantiles) / np.diff(scores), 1, mode="edge")
    return scores, quantiles, np.minimum(derivatives, 2.5 * np.minimum(secants[1:], secants[:-1]))


def _find_scale_directions(profile: list[ProfilePoint], weights: np.ndarray) -> np.ndarray:
    """Return, as rows, the directions with the largest weighted change in log variance."""
    changes = [p.eigenvectors * p.log_variances**2 @ p.eigenvectors.T for p in profile]
    values, vectors = np.linalg.eigh(np.tensordot(weights / weights.sum(), changes, 1))
    return vectors.T[values > _MIN_LOG_VARIANCE_CHANGE**2][::-1][:_MAX_RANK]


def _compute_log_cholesky(directions: np.ndarray, point: ProfilePoint) -> np.ndarray:
    """Return the flattened log-Cholesky factor of the covariance in ``directions``."""
    log_variances = np.minimum(point.log_variances, _LOG_VARIANCE_DAMPING * point.log_variances)
    factor = directions @ point.eigenvectors * np.exp(log_variances / 2)
    lower = np.linalg.cholesky(factor @ factor.T)
    np.fill_diagonal(lower, np.log(np.diag(lower)))
    return lower.ravel()
