"""A local maximum of the posterior, with its Laplace approximation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmed.inference.modes.basis import Basis, multiply_blocks

_MAX_GRADIENT = 30.0


@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum, and the normal distribution of ``center + basis @ N(0, I)``.

    Adapted copies serve as importance proposals and as the metrics of HMC and NUTS.

    Attributes
    ----------
    center : ndarray, shape (free,)
    basis : Basis
        A square factor of the covariance.
    log_posterior, log_likelihood : float
        At the maximum.

    References
    ----------
    Tierney and Kadane (1986), Accurate approximations for posterior moments and marginal densities.
    """

    center: np.ndarray
    basis: Basis
    log_posterior: float
    log_likelihood: float

    @property
    def covariance_factor(self) -> np.ndarray:
        """The dense columns of ``basis``, with shape (free, global)."""
        return self.basis.columns

    @cached_property
    def whitening_matrix(self) -> np.ndarray:
        """The inverse of the global parameters' covariance factor."""
        return np.linalg.inv(self.covariance_factor[: self.basis.global_count])

    @cached_property
    def log_determinant(self) -> float:
        """The log absolute determinant of ``basis``."""
        dense = np.linalg.slogdet(self.covariance_factor[: self.basis.global_count])[1]
        return float(dense + self.basis.block_log_determinant)

    @property
    def log_mass(self) -> float:
        """The Laplace estimate of the mode's log posterior mass, up to a constant."""
        return self.log_posterior + self.log_determinant

    def whiten_globals(self, points: np.ndarray) -> np.ndarray:
        """Return the global coordinates of ``whiten_draws``."""
        count = self.basis.global_count
        return (points[..., :count] - self.center[:count]) @ self.whitening_matrix.T

    def whiten_draws(self, points: np.ndarray) -> np.ndarray:
        """Map points with shape (..., free) to the coordinates of a standard normal."""
        whitened, count = self.whiten_globals(points), self.basis.global_count
        if not self.basis.blocks.size:
            return whitened
        means = self.center[count:] + whitened @ self.covariance_factor[count:].T
        by_group = multiply_blocks(np.linalg.inv(self.basis.blocks), points[..., count:] - means)
        return np.concatenate([whitened, by_group], axis=-1)

    def unwhiten_draws(self, standard_normal: np.ndarray) -> np.ndarray:
        """Invert ``whiten_draws``."""
        return self.center + self.basis.combine_directions(standard_normal)

    def select_coordinates(self, coordinates: Sequence[int] | np.ndarray) -> Self:
        """Return the distribution of ``coordinates``, with the other global ones at the centre."""
        kept = self.whitening_matrix[:, [c for c in coordinates if c < self.basis.global_count]]
        columns = self.covariance_factor[coordinates] @ np.linalg.qr(kept)[0]
        basis = Basis(columns, self.basis.blocks)
        return replace(self, center=self.center[coordinates], basis=basis)

    def match_moments(self, points: np.ndarray, ess: float) -> Self:
        """Adopt the mean and the global covariance of ``points``, shrunk toward the current ones.

        ``points`` has shape (draw, free) and the effective sample size ``ess``.
        """
        whitened, count = self.whiten_draws(points), self.basis.global_count
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(whitened[:, :count].T)))
        # Eigenvalues inside the Marchenko-Pastur interval differ from 1 only by sampling noise.
        noise, mean = np.sqrt(min(count / ess, 1.0)), whitened.mean(axis=0)
        is_signal = (values > (1 + noise) ** 2) | (values < (1 - noise) ** 2)
        values = np.clip(np.where(is_signal | (noise < 0.15), values, 1.0), 0.01, None)
        shift = mean * max(0.0, 1 - len(mean) / (ess * (mean @ mean) + 1e-300))  # James-Stein
        basis = self.basis.transform_columns(vectors * np.sqrt(values) @ vectors.T)
        return replace(self, center=self.unwhiten_draws(shift), basis=basis)

    def match_scores(self, draws: np.ndarray) -> Self:
        """Minimise the Fisher divergence from whitened ``draws`` of shape (..., 2, free).

        Each draw is a point and its gradient. The covariance is the geometric mean of the points'
        covariance and the gradients' precision. Their sampling errors cancel for a normal target.

        References
        ----------
        Seyboldt, Carlson and Carpenter, Preconditioning Hamiltonian Monte Carlo by minimizing
        Fisher divergence.
        """
        u, gradients = np.moveaxis(draws.reshape(-1, *draws.shape[-2:]), 1, 0)
        count, blocks = self.basis.global_count, self.basis.blocks
        # Clipped, as one gradient near a boundary can dominate the covariance.
        gradients = np.clip(np.nan_to_num(gradients), -_MAX_GRADIENT, _MAX_GRADIENT)
        ridge = max(0.5 * count / len(u), 0.02) * np.eye(count)
        root = _compute_matrix_power(np.cov(u[:, :count].T) + ridge, 0.5)
        inner = root @ (np.cov(gradients[:, :count].T) + ridge) @ root
        covariance = root @ _compute_matrix_power(inner, -0.5) @ root
        variances = np.sqrt(
            (u[:, count:].var(axis=0) + 0.1) / (gradients[:, count:].var(axis=0) + 0.1)
        )
        # The mean gradient is zero, so it is a control variate for the mean.
        control = gradients.mean(axis=0)
        shift = u.mean(axis=0) + np.append(
            covariance @ control[:count], variances * control[count:]
        )
        basis = Basis(
            self.covariance_factor @ _compute_matrix_power(covariance, 0.5),
            blocks * np.sqrt(variances).reshape(len(blocks), 1, blocks.shape[1]),
        )
        return replace(self, center=self.unwhiten_draws(shift), basis=basis)


def _compute_matrix_power(matrix: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-12) ** power @ vectors.T


def compute_log_responsibilities(modes: Sequence[Mode], points: np.ndarray) -> np.ndarray:
    """Return the log probability of each mode at each point, with shape (mode, point).

    The probabilities sum to 1 over the modes, so they partition the posterior exactly.
    """
    scores = np.array(
        [
            mode.log_posterior - 0.5 * np.sum(mode.whiten_globals(points) ** 2, axis=1)
            for mode in modes
        ]
    )
    return scores - np.logaddexp.reduce(scores, axis=0)
