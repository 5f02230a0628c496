"""Select the sampling algorithm, and fall back to the next one if it fails."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from bayesmed.inference.chains import Chains
from bayesmed.inference.deadline import is_expired
from bayesmed.inference.draws import Posterior
from bayesmed.inference.hmc.sampler import HmcSampler
from bayesmed.inference.importance_rounds import sample_by_importance
from bayesmed.inference.mcmc_rounds import sample_by_mcmc
from bayesmed.inference.pooling import pool_modes
from bayesmed.inference.state import SamplingState
from bayesmed.inference.transport.reparameterization import is_mixing_slowly, reparameterize_density

_MAX_EAGER_TRANSPORT_COST = 500_000  # row-states × parameters
_MAX_STEP_COUNT_RATIO = 2.0


class PosteriorSampler(SamplingState):
    """Samples each mode until the convergence targets hold, and weights the modes by their mass.

    The algorithms are tried in this order:

    1. adaptive importance sampling, if ``is_importance_preferred``;
    2. the same after reparameterisation by transport maps, unless there is a working model;
    3. HMC or NUTS, which restarts if its draws reveal another mode or a curved ridge;
    4. the Laplace approximation, only if the deadline passes first.
    """

    def refine_and_sample(self) -> Posterior:
        """Select the quadrature rules, then sample."""
        self.select_quadrature()
        return self.sample_posterior()

    def sample_posterior(self) -> Posterior:
        """Sample on the current quadrature rules, which are refined if the draws require it."""
        state, can_transport = self, not self.is_marginalization_slow
        if self.is_importance_preferred and can_transport:
            if posterior := sample_by_importance(self):
                return posterior
            self.select_quadrature(for_mcmc=True)
        # A working model has many curved coordinates, so its maps are costly and help less.
        is_cheap = self.density.cost * self.density.free_count < _MAX_EAGER_TRANSPORT_COST
        if (
            can_transport
            and not self.has_working_model
            and (is_cheap or self.is_importance_preferred)
        ):
            state, can_transport = self._add_transport_maps(), False
            is_retried = state is not self and self.is_importance_preferred
            if is_retried and (posterior := sample_by_importance(state)):
                return posterior

        def is_restart_required(runs: Sequence[Chains]) -> bool:
            nonlocal state, can_transport
            sampled_state = state
            if self.add_visited_modes(state.density, runs):
                state = self
                return True
            if can_transport and is_mixing_slowly(state.density, runs[0]):
                state, can_transport = self._add_transport_maps(), False
            return state is not sampled_state

        while not is_expired():
            if posterior := sample_by_mcmc(state, is_restart_required):
                return posterior
        return self._sample_laplace_approximation()

    def _add_transport_maps(self) -> Self:
        """Return a reparameterised copy, or ``self`` if there are several modes or no map helps."""
        if len(self.modes) > 1:
            return self
        density = reparameterize_density(self.density, self.modes[0])
        if not density.transport_maps or is_expired():
            return self
        # A map that fits the profile path can still make the density much more curved around it.
        transported = replace(self, density=density)
        before, after = (HmcSampler(s, 0).measure_step_count() for s in (self, transported))
        return transported if after < _MAX_STEP_COUNT_RATIO * before else self

    def build_posterior(
        self, runs: Sequence[Chains], log_masses: np.ndarray, method: str
    ) -> Posterior:
        """Build a ``Posterior`` from existing draws of each mode; see ``pool_modes``."""
        return pool_modes(self, runs, log_masses, method)

    def _sample_laplace_approximation(self) -> Posterior:
        shape = self.settings.chains, self.settings.initial_draw_count, self.density.free_count
        runs = [
            Chains(mode.unwhiten_draws(self.rng.standard_normal(shape)), {}) for mode in self.modes
        ]
        posterior = self.build_posterior(
            runs, np.array([mode.log_mass for mode in self.modes]), "laplace"
        )
        interruption = "the draws are from an unchecked normal approximation, not the posterior"
        return replace(posterior, interruptions=(interruption,))
