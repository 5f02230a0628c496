"""The state that the samplers have in common, and update as their draws reveal inaccuracies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bayesmed.inference.chains import Chains
from bayesmed.inference.convergence import ConvergenceStatistics
from bayesmed.inference.deadline import is_expired
from bayesmed.inference.density import Density
from bayesmed.inference.draws import MCMC_METHODS, Posterior, thin_draws
from bayesmed.inference.importance.adaptive import is_low_dimensional
from bayesmed.inference.latent import LatentValues
from bayesmed.inference.modes.clusters import find_cluster_endpoints
from bayesmed.inference.modes.mode import Mode
from bayesmed.inference.modes.search import add_modes
from bayesmed.inference.settings import Settings
from bayesmed.likelihood.program import Program
from bayesmed.specification.graph import Specification

_MAX_MODES = 6
_SPURIOUS_ERROR_RATIO = 10
_MAX_MARGINAL_COST = 5_000_000  # row-states × parameters
# The quadrature is verified at the draws against a looser tolerance than the one that selected it.
_VERIFICATION_TOLERANCE_MULTIPLIER = 2.5


@dataclass
class SamplingState:
    """A posterior that is being sampled. ``density`` and ``modes`` change during sampling.

    Attributes
    ----------
    compute_effect_convergence : callable
        Returns the convergence statistics of the effects that derive from a ``Posterior``.
    progress_callback : callable
        Receives the fraction completed.
    quadrature_error_ratio : float
        From the last call of ``verify_quadrature``.
    """

    spec: Specification
    density: Density
    modes: Sequence[Mode]
    settings: Settings
    rng: np.random.Generator
    compute_effect_convergence: Callable[[Posterior], ConvergenceStatistics]
    progress_callback: Callable[[float], None] = lambda fraction: None
    quadrature_error_ratio: float = field(default=0.0, init=False)

    @property
    def has_working_model(self) -> bool:
        return len(self.density.find_coordinates("shape")) > 0

    @property
    def latent_values(self) -> LatentValues:
        """The missing values that NUTS would sample instead of marginalising them."""
        return LatentValues.from_strategy(self.spec, self.density, self.settings.missing)

    @property
    def is_error_large(self) -> bool:
        """Whether the draws last verified may lie in a spurious mode of a coarse rule."""
        return self.quadrature_error_ratio > _SPURIOUS_ERROR_RATIO

    @property
    def is_marginalization_slow(self) -> bool:
        """Whether to avoid the thousands of marginal gradients of a proposal or a transport map."""
        cost = self.density.program.cost * self.density.free_count
        return cost > _MAX_MARGINAL_COST and bool(self.latent_values.keys)

    @property
    def is_importance_preferred(self) -> bool:
        """Whether to try importance sampling before MCMC; by default only for costly gradients."""
        settings = self.settings
        if settings.method in MCMC_METHODS or self.density.parameters.group_indices.size:
            return False
        if settings.method == "laplace":
            return True
        if settings.draws or settings.tune or settings.missing == "latent":
            return False
        is_suitable = self.has_working_model and is_low_dimensional(self.density)
        return is_suitable and not self.latent_values.keys

    def select_quadrature(self, *, for_mcmc: bool = False) -> None:
        """Restart from the coarsest rules, as the search may have refined them far from a mode."""
        if self.is_marginalization_slow:  # the rules then only initialise the chains
            return
        if (program := self.density.program).refinement_levels:
            coarsest = Program.create_coarse(
                program.patterns, program.theta_size, program.row_count
            )
            self.density = replace(
                self.density, program=replace(program, refinement_levels=coarsest.refinement_levels)
            )
        self._refine_near_modes(for_mcmc=for_mcmc)

    def _refine_near_modes(self, *, for_mcmc: bool = False) -> None:
        """Refine at draws from each Laplace approximation. MCMC also needs accurate gradients."""
        check_gradient = for_mcmc or not self.is_importance_preferred
        for mode in self.modes:
            points = mode.unwhiten_draws(self.rng.standard_normal((8, len(mode.center))))
            # These points may have little mass; `verify_quadrature` refines further if necessary.
            factor = mode.covariance_factor if check_gradient else None
            self.density, _ = self.density.refine_quadrature(
                points, factor, is_provisional=True, is_total=True
            )

    def verify_quadrature(self, runs: Sequence[Chains]) -> bool:
        """Return True if the quadrature is accurate at the draws; otherwise refine it there."""
        points = np.vstack([thin_draws(run.flat_points, 32) for run in runs])
        refine = partial(Density.refine_quadrature, points=points, max_steps=2, is_total=True)
        # An error that differs between modes changes their weights.
        multiplier = _VERIFICATION_TOLERANCE_MULTIPLIER if len(runs) == 1 else 1
        finer, self.quadrature_error_ratio = refine(self.density, tolerance_multiplier=multiplier)
        if not (is_accurate := finer is self.density):
            self.density, _ = refine(self.density)
        elif len(diverging := np.vstack([run.diverging_points for run in runs])):
            # An inaccurate gradient causes divergences, but does not invalidate the draws.
            self.density, _ = finer.refine_quadrature(
                thin_draws(diverging, 8),
                self.modes[0].covariance_factor,
                max_steps=2,
                is_provisional=True,
            )
        return is_accurate

    def add_visited_modes(self, sampled_density: Density, runs: Sequence[Chains]) -> bool:
        """Search from clusters in draws of ``sampled_density``; return True if that adds a mode."""
        if len(self.modes) >= _MAX_MODES:
            return False
        thetas, is_separated = find_cluster_endpoints(sampled_density, runs)
        if not thetas or is_expired():
            return False
        candidates = [
            (self.density, x) for pair in thetas for x in self.density.unconstrain_thetas(pair)
        ]
        # Bimodal draws are evidence of a barrier that the profile path may not show.
        density, modes = add_modes(
            self.density, self.modes, candidates, require_barrier=not is_separated
        )
        if is_extended := len(modes) > len(self.modes):
            self.density, self.modes = density, modes
            self._refine_near_modes()
        return is_extended

    def estimate_required_draw_ratio(self, posterior: Posterior) -> float:
        """Estimate the draws required over the draws available; at most 1 if the targets hold."""
        settings, max_r_hat = self.settings, self.settings.max_r_hat
        ratio = posterior.convergence.estimate_required_draw_ratio(
            settings.parameter_ess, max_r_hat
        )
        if ratio > 1:  # computing the effects is costly, so the parameters must converge first
            return ratio
        effects = self.compute_effect_convergence(posterior)
        return effects.estimate_required_draw_ratio(settings.effect_ess, max_r_hat)
