"""Profile paths: the conditional mode and covariance at each value of one linear projection.

References
----------
Bates and Watts (1988), Nonlinear Regression Analysis and Its Applications, on profile traces.
"""

from dataclasses import dataclass

import numpy as np

from bayesmed.inference.deadline import is_expired
from bayesmed.inference.density import Density
from bayesmed.inference.modes.basis import Basis
from bayesmed.inference.modes.curvature import compute_precision
from bayesmed.inference.modes.optimization import maximize_log_posterior

_MAX_DEPTH, _MAX_STEPS = 8.0, 16  # a path ends once its log mass has decreased by `_MAX_DEPTH`
# Curvatures outside these multiples of the mode's are unreliable.
_MIN_CURVATURE, _MAX_CURVATURE = 0.02, 50.0


@dataclass(frozen=True, eq=False)
class ProfilePoint:
    """A conditional mode, and the eigendecomposition of its Laplace covariance."""

    point: np.ndarray
    log_posterior: float  # with any group effects integrated out
    log_variances: np.ndarray
    eigenvectors: np.ndarray

    @property
    def log_mass(self) -> float:
        """The Laplace estimate of the projection's log marginal density, up to a constant."""
        return self.log_posterior + 0.5 * float(self.log_variances.sum())


@dataclass(frozen=True, eq=False)
class ProfilePath:
    """A path to trace from a mode. Every direction is one posterior SD long at the mode.

    Attributes
    ----------
    center, tangent : ndarray, shape (free,)
        The mode, and the path's initial direction.
    optimization_basis : Basis
        The directions that are optimised at each point.
    covariance_basis : ndarray, shape (free, direction)
        The directions in which the conditional covariance is computed.
    """

    center: np.ndarray
    tangent: np.ndarray
    optimization_basis: Basis
    covariance_basis: np.ndarray

    def trace_profile(self, density: Density) -> list[ProfilePoint]:
        """Return the points in order, or none unless there are two on each side of the mode."""
        middle = self._find_point(density, self.center)
        if not np.isfinite(middle.log_mass):
            return []
        lower, upper = (self._trace_side(density, middle, s * self.tangent) for s in (-0.8, 0.8))
        return [*lower[::-1], middle, *upper] if min(len(lower), len(upper)) >= 2 else []

    def _find_point(self, density: Density, start: np.ndarray) -> ProfilePoint:
        point, log_density = maximize_log_posterior(
            density, start, self.optimization_basis, gradient_tolerance=0.1
        )
        basis = Basis(self.covariance_basis, self.optimization_basis.blocks)
        precision, conditional = compute_precision(density, point, basis)
        log_density += conditional.block_log_determinant
        values, vectors = np.linalg.eigh(precision)
        variances = 1 / np.clip(np.abs(values), _MIN_CURVATURE, _MAX_CURVATURE)
        return ProfilePoint(point, log_density, np.log(variances), vectors)

    def _trace_side(
        self, density: Density, previous: ProfilePoint, step: np.ndarray
    ) -> list[ProfilePoint]:
        """Continue from ``previous``, adapting ``step`` to about one unit of the normal score."""
        profile, max_log_mass, score = [], previous.log_mass, 0.0
        for _ in range(_MAX_STEPS):
            if is_expired():
                break
            # A rule selected at the mode can overestimate the density far from it.
            density, _ = density.refine_quadrature(previous.point + step, tolerance_multiplier=10)
            current = self._find_point(density, previous.point + step)
            if not previous.log_mass - current.log_mass < 2 * _MAX_DEPTH:  # or NaN
                step = step / 3
                continue
            profile.append(current)
            max_log_mass = max(max_log_mass, current.log_mass)
            if max_log_mass - current.log_mass > _MAX_DEPTH:
                break
            previous_score, score = score, np.sqrt(2 * (max_log_mass - current.log_mass))
            step = (current.point - previous.point) / np.clip(score - previous_score, 0.7, 2)
            previous = current
        return profile
