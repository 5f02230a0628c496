"""Adaptive multiple importance sampling of one mode."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from bayesmed.inference.deadline import is_expired
from bayesmed.inference.density import Density
from bayesmed.inference.importance.proposals import (
    compute_log_proposal,
    fit_proposal,
    sample_proposal,
)
from bayesmed.inference.importance.weights import ImportanceWeights
from bayesmed.inference.modes.mode import Mode, compute_log_responsibilities
from bayesmed.inference.settings import MAX_PARETO_K, MIN_DRAWS, SAFE_PARETO_K

_MAX_DIMENSION = 120
# The global proposal stops adapting, and gradients are no longer evaluated, at either ESS.
_ADAPTED_ESS_PER_DRAW, _ADAPTED_ESS_PER_COORDINATE = 0.5, 12
_CHECKED_DRAW_COUNT, _MAX_QUADRATURE_ERROR = 4, 0.5  # the error is in nats


def is_low_dimensional(density: Density) -> bool:
    """Whether ``density`` has few enough coordinates for importance sampling."""
    return density.free_count <= _MAX_DIMENSION


class AdaptiveImportanceSampler:
    """Draws from a sequence of Student t proposals, each fitted to the draws so far.

    The target is ``density`` times the responsibility of ``modes[mode_index]``. Every draw is
    weighted against the mixture of all the proposals, so none is discarded.

    References
    ----------
    Cornuet, Marin, Mira and Robert (2012), Adaptive multiple importance sampling.
    """

    def __init__(self, density: Density, modes: Sequence[Mode], mode_index: int) -> None:
        self.density, self.modes, self.mode_index = density, modes, mode_index
        self.global_proposal, self.is_adapting = modes[mode_index], True
        self.points = self.gradients = np.empty((0, density.free_count))
        self.log_targets = self.log_mixture = np.empty(0)
        self.components: list[tuple[Mode, int]] = []  # each proposal and its draw count
        self.weights = ImportanceWeights(np.ones(1), np.inf)

    @property
    def log_ratios(self) -> np.ndarray:
        """The log of each unsmoothed importance weight over the number of draws."""
        return self.log_targets - self.log_mixture

    @property
    def log_mass(self) -> float:
        """The log of the target's normalising constant."""
        return float(logsumexp(self.log_ratios))

    def extend_sample(self, target_ess: float, budget: float, rng: np.random.Generator) -> bool:
        """Draw until the weights reach ``target_ess``, and return whether they are reliable.

        It stops at ``budget * target_ess`` draws, or earlier if that is clearly insufficient.
        """
        try:
            return self._extend_sample(target_ess, budget, rng)
        except np.linalg.LinAlgError:  # a proposal collapsed onto a few draws
            return False

    def set_density(self, density: Density) -> None:
        """Reweight the draws against the same posterior on other quadrature rules."""
        is_changed, self.density = density is not self.density, density
        if is_changed and len(self.points):
            self.log_targets = self._compute_log_targets(self.points)[0]
            self.weights = ImportanceWeights.from_log_ratios(self.log_ratios)

    def resample_points(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return ``size`` equally weighted points in random order, with duplicates adjacent."""
        order = rng.permutation(len(self.points))
        shuffled = ImportanceWeights(self.weights.values[order], self.weights.pareto_k)
        return self.points[order[shuffled.resample_indices(size, rng)]]

    def _extend_sample(self, target_ess: float, budget: float, rng: np.random.Generator) -> bool:
        if not len(self.points):
            self._sample_globally(int(target_ess / 3), rng)
        while True:
            draw_count, ess, pareto_k = len(self.points), self.weights.ess, self.weights.pareto_k
            if is_expired():
                return pareto_k <= MAX_PARETO_K and ess >= MIN_DRAWS
            if pareto_k > SAFE_PARETO_K and self._refine_at_largest_weights():
                continue
            cost = draw_count / target_ess
            is_infeasible = cost > 2 and ess * budget < 0.7 * draw_count
            is_infeasible |= ess > 1.25 * target_ess and pareto_k > MAX_PARETO_K and cost > 4
            max_pareto_k = SAFE_PARETO_K if cost < 2.5 else MAX_PARETO_K
            if (ess >= target_ess and pareto_k < max_pareto_k) or is_infeasible or cost > budget:
                return pareto_k <= MAX_PARETO_K and ess >= 0.75 * target_ess
            growth, max_growth = 1.05 * target_ess / ess - 1, 0.6 if self.is_adapting else 2
            self._sample_globally(int(draw_count * np.clip(growth, 0.15, max_growth)), rng)

    def _refine_at_largest_weights(self) -> bool:
        """Refine the quadrature if its error explains the largest weights; return True if so."""
        points = self.points[np.argsort(-self.log_ratios)[:_CHECKED_DRAW_COUNT]]
        finer, _ = self.density.refine_quadrature(points, tolerance_multiplier=2, max_steps=2)
        if finer is self.density:
            return False
        errors = self.density(points).log_posterior - finer(points).log_posterior
        if is_inaccurate := bool(np.any(errors > _MAX_QUADRATURE_ERROR)):
            self.set_density(finer)
        return is_inaccurate

    def _compute_log_targets(
        self, points: np.ndarray, *, gradient: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log target at each point, and the gradients of the whole log posterior."""
        evaluation = self.density(points, gradient=gradient)
        log_targets = evaluation.log_posterior
        if len(self.modes) > 1:
            log_targets += compute_log_responsibilities(self.modes, points)[self.mode_index]
        return log_targets, evaluation.gradient

    def _add_draws(
        self, proposal: Mode, size: int, rng: np.random.Generator, *, gradient: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add ``proposal`` to the mixture, and return its ``size`` draws and their gradients."""
        points = sample_proposal(proposal, size, rng)
        log_targets, gradients = self._compute_log_targets(points, gradient=gradient)
        self.components.append((proposal, size))
        at_old = compute_log_proposal(proposal, self.points) + np.log(size)
        at_new = [compute_log_proposal(p, points) + np.log(count) for p, count in self.components]
        self.log_mixture = np.append(
            np.logaddexp(self.log_mixture, at_old), np.logaddexp.reduce(at_new, axis=0)
        )
        self.points = np.vstack([self.points, points])
        self.log_targets = np.append(self.log_targets, log_targets)
        return points, gradients

    def _sample_globally(self, size: int, rng: np.random.Generator) -> None:
        """Add ``size`` draws from the global proposal, then adapt it."""
        _, gradients = self._add_draws(self.global_proposal, size, rng, gradient=self.is_adapting)
        self.weights = ImportanceWeights.from_log_ratios(self.log_ratios)
        if self.is_adapting:
            self.gradients = np.vstack([self.gradients, gradients])
            self.global_proposal = fit_proposal(
                self.global_proposal, self.points, self.gradients, self.log_ratios
            )
            self.is_adapting = self.weights.ess < min(
                _ADAPTED_ESS_PER_DRAW * len(self.points),
                _ADAPTED_ESS_PER_COORDINATE * self.density.free_count,
            )
