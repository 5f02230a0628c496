"""Extend an importance sample of each mode until the convergence targets hold."""

from dataclasses import replace

import numpy as np

from bayesmed.inference.chains import Chains
from bayesmed.inference.deadline import get_remaining_seconds, is_expired, limit_time
from bayesmed.inference.draws import Posterior
from bayesmed.inference.importance.adaptive import AdaptiveImportanceSampler
from bayesmed.inference.pooling import compute_draw_proportions, pool_modes
from bayesmed.inference.state import SamplingState
from bayesmed.specification.mean_model import select_least_squares_submodels

# The number of proposal draws per effective draw above which HMC is cheaper.
_BUDGET, _CHEAP_MODEL_BUDGET = 12, 30
# The weights' target ESS per returned draw, if least squares refits all or some of the means.
_ESS_RATIO_ALL_REFITTED, _ESS_RATIO_SOME_REFITTED = 0.375, 0.75


def sample_by_importance(state: SamplingState) -> Posterior | None:
    """Run adaptive importance sampling about each mode. Return None if it is unreliable."""
    settings, rng, modes = state.settings, state.rng, state.modes
    budget = _BUDGET if state.has_working_model else _CHEAP_MODEL_BUDGET
    shape = settings.chains, settings.initial_draw_count, -1
    draw_count = target_ess = settings.chains * settings.initial_draw_count
    # Least squares redraws most of an effect's variance, so its ESS exceeds that of the weights.
    if (refit_count := len(select_least_squares_submodels(state.spec))) and not settings.draws:
        is_all = refit_count == len(state.spec.roles.downstream)
        target_ess = int(
            draw_count * (_ESS_RATIO_ALL_REFITTED if is_all else _ESS_RATIO_SOME_REFITTED)
        )
    samplers = [AdaptiveImportanceSampler(state.density, modes, k) for k in range(len(modes))]
    log_masses = np.array([mode.log_mass for mode in modes])
    while True:
        proportions = compute_draw_proportions(log_masses)
        for k, sampler in enumerate(samplers):
            sampler.set_density(state.density)
            with limit_time(get_remaining_seconds() / (len(samplers) - k)):
                is_reliable = sampler.extend_sample(
                    proportions[k] * target_ess, budget / proportions[k] ** 0.5, rng
                )
            state.density = sampler.density
            if not is_reliable:
                return None
            state.progress_callback((k + 1) / len(samplers))
        runs = [Chains(s.resample_points(draw_count, rng).reshape(shape), {}) for s in samplers]
        if not state.verify_quadrature(runs) or samplers[0].density is not state.density:
            continue
        if not state.density.transport_maps and state.add_visited_modes(state.density, runs):
            return sample_by_importance(state)
        log_masses = np.array([sampler.log_mass for sampler in samplers])
        posterior = replace(
            pool_modes(state, runs, log_masses, "laplace"),
            pareto_k=max(sampler.weights.pareto_k for sampler in samplers),
        )
        if settings.draws or state.estimate_required_draw_ratio(posterior) <= 1 or is_expired():
            return posterior
        if target_ess > 2 * draw_count:
            return None
        target_ess = int(1.4 * max(target_ess, samplers[np.argmax(log_masses)].weights.ess))
