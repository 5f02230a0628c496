"""Compiled transitions of split Hamiltonian Monte Carlo (HMC) at a whitened point u.

The integrator solves the dynamics of a standard normal exactly, by a rotation, and applies only
the remaining force in steps. A nearly normal posterior then needs one or two gradients for an
independent draw, whatever its dimension.

A trajectory whose energy varies too much is repeated with half the step size. The proposal is
accepted only if the reverse trajectory selects the same step size, which preserves detailed
balance.

References
----------
Shahbaba, Lan, Johnson and Neal (2014), Split Hamiltonian Monte Carlo.
Casas, Sanz-Serna and Shaw (2022), Split Hamiltonian Monte Carlo revisited.
Biron-Lattes, Surjanovic, Syed, Campbell and Bouchard-Côté (2024), autoMALA: locally adaptive
Metropolis-adjusted Langevin algorithm.
"""

import math

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats, Pointer, allocate_words, free_words, get_float_pointer
from bayesmed._jit.vectors import compute_dot_product, copy_vector
from bayesmed.inference.target import TargetRecord, evaluate_target

# The columns of `statistics`. The acceptance rate is that of the first, largest step size.
STATISTICS = ("acceptance_rate", "n_steps", "step_size", "energy", "diverging")
_STATISTIC_COUNT = len(STATISTICS)
_MAX_ENERGY_RANGE = 2.5
_MAX_STEP_COUNT = 256


@helper
def _compute_energy(state: Floats, n: int) -> float:
    """A state holds u, its gradient and the momentum, of length ``n``; then the log density."""
    return 0.5 * compute_dot_product(state[2 * n :], state[2 * n :], n) - state[3 * n]


@helper
def _integrate_trajectory(
    target: TargetRecord, start: Floats, end: Floats, duration: float, step_count: int, work: Floats
) -> bool:
    """Write the final state to ``end``, or return False once the energy has varied too much.

    The number of gradient evaluations is added to ``work[0]``.
    """
    n, step = target.free_count, duration / step_count
    copy_vector(start, 3 * n + 1, end)
    u, gradient, momentum, cos, sin = end, end[n:], end[2 * n :], math.cos(step), math.sin(step)
    lowest = highest = _compute_energy(end, n)
    for _ in range(step_count):
        for i in range(n):
            kicked = momentum[i] + 0.5 * step * (gradient[i] + u[i])
            u[i], momentum[i] = cos * u[i] + sin * kicked, cos * kicked - sin * u[i]
        work[0] += 1.0
        if not evaluate_target(target, n, u, gradient, end[3 * n :]):
            return False
        for i in range(n):
            momentum[i] += 0.5 * step * (gradient[i] + u[i])
        energy = _compute_energy(end, n)
        lowest, highest = min(lowest, energy), max(highest, energy)
        if not (math.isfinite(energy) and highest - lowest < _MAX_ENERGY_RANGE):
            return False
    return True


@Routine
def run_transitions(
    address: Pointer[TargetRecord],
    draw_count: int,
    step_sizes: Floats,
    start: Floats,
    momenta: Floats,
    durations: Floats,
    uniforms: Floats,
    draws: Floats,
    statistics: Floats,
) -> None:
    """Advance one chain.

    Parameters
    ----------
    start : (free,)
    momenta : (draws, free)
    step_sizes, durations, uniforms : (draws,)
        The initial step sizes, the integration times, and the thresholds of the Metropolis tests.
    draws : output, (draws, 2, free)
        Each u and its gradient.
    statistics : output, (draws, STATISTICS), initially zero
    """
    target = address[0]
    n, size = target.free_count, 3 * target.free_count + 1
    allocation = allocate_words(3 * size)
    current = get_float_pointer(allocation, 0)
    proposal, reverse = current[size:], current[2 * size :]
    copy_vector(start, n, current)
    evaluate_target(target, n, current, current[n:], current[3 * n :])
    for draw in range(draw_count):
        copy_vector(momenta[draw * n :], n, current[2 * n :])
        row, duration, halvings = statistics[draw * _STATISTIC_COUNT :], durations[draw], 0
        step_count, energy = math.ceil(duration / step_sizes[draw]), _compute_energy(current, n)
        while step_count << halvings <= _MAX_STEP_COUNT and not _integrate_trajectory(
            target, current, proposal, duration, step_count << halvings, row[1:]
        ):
            halvings += 1
        is_diverging, new_energy = (
            step_count << halvings > _MAX_STEP_COUNT,
            _compute_energy(proposal, n),
        )
        probability = 0.0 if is_diverging else math.exp(min(energy - new_energy, 0.0))
        is_accepted = uniforms[draw] < probability
        for k in range(halvings):
            is_accepted = is_accepted and not _integrate_trajectory(
                target, proposal, reverse, -duration, step_count << k, row[1:]
            )
        if is_accepted:
            copy_vector(proposal, size, current)
        copy_vector(current, 2 * n, draws[2 * n * draw :])
        row[0], row[2] = 0.0 if halvings else probability, duration / (step_count << halvings)
        row[3], row[4] = new_energy if is_accepted else energy, 1.0 if is_diverging else 0.0
    free_words(allocation)
