"""Extend Markov chains in each mode, in rounds, until the convergence targets hold."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from bayesmed.inference.chains import Chains
from bayesmed.inference.deadline import get_remaining_seconds, is_expired, limit_time
from bayesmed.inference.draws import Posterior
from bayesmed.inference.hmc.sampler import HmcSampler
from bayesmed.inference.importance.bridge import estimate_log_mass
from bayesmed.inference.nuts.sampler import NutsSampler
from bayesmed.inference.pooling import compute_draw_proportions, pool_modes
from bayesmed.inference.settings import MIN_DRAWS, Settings
from bayesmed.inference.state import SamplingState

_MAX_RESTARTS = 4
_PILOT_LENGTH = 100
_MAX_DRAW_MULTIPLIER = 16  # relative to `Settings.initial_draw_count`
_MIN_ESS_GROWTH = 1.5


def sample_by_mcmc(
    state: SamplingState, is_restart_required: Callable[[Sequence[Chains]], bool]
) -> Posterior | None:
    """Run rounds of HMC or NUTS, each adapted to the earlier draws and appended to them.

    A round is repeated if its quadrature is inaccurate, and all are if the sampler requires it.

    Returns None if ``is_restart_required`` returns True for a round's draws, or if the deadline
    passes before there are any draws.
    """
    settings, is_latent = state.settings, bool(state.latent_values.keys)
    # Latent values need the adaptive trajectories of NUTS.
    is_nuts = is_latent or settings.method == "nuts" or settings.missing == "latent"
    samplers = [(NutsSampler if is_nuts else HmcSampler)(state, k) for k in range(len(state.modes))]
    length = settings.draws or int(
        samplers[0].initial_draw_proportion * settings.initial_draw_count
    )
    # HMC's chains continue at no cost, so a short first round can find a reason to restart.
    pilot_length = _PILOT_LENGTH if not is_nuts and length >= 2 * _PILOT_LENGTH else 0
    log_masses = np.array([mode.log_mass for mode in state.modes])
    retained, previous, restart_count = list[Chains](), list[Chains](), 0
    ess_by_length: dict[int, float] = {}
    while True:
        snapshots = [copy(sampler) for sampler in samplers]
        runs = _extend_chains(state, samplers, retained, pilot_length or length, log_masses)
        if not runs:
            return _pool_runs(state, previous, samplers[0].name)[0] if previous else None
        previous, can_restart = runs, restart_count < _MAX_RESTARTS
        if not (is_latent or state.verify_quadrature(runs)) and can_restart:
            samplers = snapshots if state.is_error_large else samplers
            restart_count += 1
            continue
        if is_restart_required(runs):
            return None
        retained, pairs = runs, list(zip(samplers, runs, strict=True))
        if pilot_length:
            pilot_length = 0
        elif can_restart and sum(sampler.requires_restart(run) for sampler, run in pairs):
            retained, restart_count, ess_by_length = [], restart_count + 1, {}
        else:
            posterior, log_masses = _pool_runs(state, runs, samplers[0].name)
            ess_by_length[length] = posterior.convergence.min_ess
            if _is_stalled(ess_by_length, settings):
                name = state.density.parameters.names[np.nanargmin(posterior.convergence.ess)]
                reason = f"it stopped because more draws did not raise the ESS of {name!r}"
                return replace(posterior, interruptions=(reason,))
            if not (length := _choose_next_length(state, posterior, length)):
                return posterior
        for sampler, run in pairs:
            sampler.adapt_to_draws(run)


def _is_stalled(ess_by_length: Mapping[int, float], settings: Settings) -> bool:
    """Whether the lowest ESS is too low, and has barely grown since a quarter of the length."""
    length, ess = max(ess_by_length.items())
    earlier = [value for key, value in ess_by_length.items() if 4 * key <= length]
    return bool(earlier) and ess < min(settings.parameter_ess, _MIN_ESS_GROWTH * earlier[-1])


def _choose_next_length(state: SamplingState, posterior: Posterior, length: int) -> int:
    """Return the chains' length after the next round, or 0 to stop."""
    settings = state.settings
    max_length = _MAX_DRAW_MULTIPLIER * settings.initial_draw_count
    if settings.draws or is_expired() or length >= max_length:
        return 0
    if (ratio := state.estimate_required_draw_ratio(posterior)) <= 1:
        return 0
    # The ratio is noisy and adaptation often lowers it, so the growth is gradual.
    return min(int(length * np.clip(1.1 * ratio, 1.2, 1.5)), max_length)


def _extend_chains(
    state: SamplingState,
    samplers: Sequence[HmcSampler | NutsSampler],
    retained: Sequence[Chains],
    length: int,
    log_masses: np.ndarray,
) -> list[Chains]:
    """Extend the chains, the main mode's to ``length``. Return none if a mode has too few draws."""
    runs: list[Chains] = []
    # The total is unknown, so each round advances the progress bar by a part of the remainder.
    lengths = np.array([max((run.length for run in retained), default=0), length])
    start, stop = lengths / (
        state.settings.draws or lengths + state.settings.initial_draw_count / 2
    )

    def report_progress(fraction: float) -> None:
        state.progress_callback(start + (stop - start) * (len(runs) + fraction) / len(samplers))

    for k, proportion in enumerate(compute_draw_proportions(log_masses)):
        count = max(int(proportion * length) - (retained[k].length if retained else 0), MIN_DRAWS)
        with limit_time(get_remaining_seconds() / (len(samplers) - k)):
            run = samplers[k].sample_chains(count, report_progress)
        if run is None:
            return []
        runs.append(retained[k].append_draws(run) if retained else run)
    return runs


def _pool_runs(
    state: SamplingState, runs: Sequence[Chains], method: str
) -> tuple[Posterior, np.ndarray]:
    """Pool the modes, with log masses from bridge sampling if there are several."""
    density, log_masses = state.density, np.zeros(len(runs))
    for k, run in enumerate(runs if len(runs) > 1 else ()):
        draws = run.flat_points[:, : density.free_count]
        log_masses[k] = estimate_log_mass(density, state.modes, k, draws, state.rng)
    return pool_modes(state, runs, log_masses, method), log_masses
