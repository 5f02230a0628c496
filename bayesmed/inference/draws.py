"""Posterior draws as plain arrays, and their thinning and resampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmed.inference.convergence import ConvergenceStatistics

MCMC_METHODS = ("hmc", "nuts")


@dataclass(frozen=True)
class ModeDraws:
    """One mode's posterior probability, its log likelihood, and its draws of θ."""

    weight: float
    log_likelihood: float
    theta: np.ndarray


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws pooled over the modes in proportion to their mass.

    Attributes
    ----------
    theta : ndarray, shape (chain, draw, parameter)
    statistics : dict of str to ndarray, shape (chain, draw)
        The sampler's statistics, and under ``"mode"`` each draw's index in ``modes``.
    modes : sequence of ModeDraws
        In order of decreasing mass.
    method : {"hmc", "nuts", "laplace", "reweighted", "transported"}
        The last two occur only in a sweep.
    pareto_k : float
        The maximum over the modes; NaN for MCMC.
    quadrature_error_ratio : float
        The quadrature error at the draws divided by its tolerance.
    latent_values : ndarray, shape (chain, draw, latent), optional
    unadjusted_theta : ndarray, optional
        ``theta`` before the sandwich adjustment, if there was one.
    has_chain_diagnostics : bool
        If False, skip R-hat and the parameters' ESS; Pareto k is the convergence diagnostic.
    interruptions : tuple of str
        Why sampling stopped early, as clauses of a message.
    """

    theta: np.ndarray
    statistics: dict[str, np.ndarray]
    modes: Sequence[ModeDraws]
    method: str
    pareto_k: float = np.nan
    quadrature_error_ratio: float = 0.0
    latent_values: np.ndarray | None = None
    unadjusted_theta: np.ndarray | None = None
    has_chain_diagnostics: bool = True
    interruptions: tuple[str, ...] = ()

    @property
    def flat_theta(self) -> np.ndarray:
        """``theta`` with shape (chain × draw, parameter)."""
        return self.theta.reshape(-1, self.theta.shape[-1])

    @property
    def flat_unadjusted_theta(self) -> np.ndarray:
        """``flat_theta`` before any sandwich adjustment, so distributed as the density."""
        return (
            self.flat_theta
            if self.unadjusted_theta is None
            else self.unadjusted_theta.reshape(self.flat_theta.shape)
        )

    @cached_property
    def convergence(self) -> ConvergenceStatistics:
        """The ESS and R-hat of each parameter."""
        if self.has_chain_diagnostics:
            return self.compute_convergence(self.theta)
        return ConvergenceStatistics(*np.full((2, self.theta.shape[-1]), np.nan))

    def compute_convergence(self, draws: np.ndarray) -> ConvergenceStatistics:
        """Compute the ESS and R-hat of functions of θ, with shape (chain, draw, quantity)."""
        return ConvergenceStatistics.from_draws(
            draws,
            compare_chains=self.has_chain_diagnostics,
            is_resampled=self.method not in MCMC_METHODS,
        )

    @property
    def divergence_count(self) -> int:
        return int(np.sum(self.statistics.get("diverging", 0)))


def thin_draws(draws: np.ndarray, size: int) -> np.ndarray:
    """Return at most ``size`` evenly spaced rows."""
    return draws[np.linspace(0, len(draws) - 1, min(size, len(draws))).astype(int)]


def resample_systematically(
    weights: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Draw indices of ``weights``, sorted and stratified along the last axis of ``shape``.

    References
    ----------
    Kitagawa (1996), Monte Carlo filter and smoother for non-Gaussian nonlinear state space models.
    """
    quantiles = (rng.random((*shape[:-1], 1)) + np.arange(shape[-1])) / shape[-1]
    return np.minimum(np.searchsorted(np.cumsum(weights), quantiles), len(weights) - 1)
