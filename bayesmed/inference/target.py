"""The compiled log posterior at a whitened point u, which HMC and NUTS sample."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bayesmed._jit.arena import Arena
from bayesmed._jit.compiling import helper
from bayesmed._jit.matrices import add_transposed_product, multiply_matrix_vector
from bayesmed._jit.memory import (
    Floats,
    allocate_words,
    call_routine,
    free_words,
    get_float_pointer,
)
from bayesmed._jit.records import Record
from bayesmed._jit.vectors import compute_dot_product
from bayesmed.inference.density import Density
from bayesmed.inference.modes.mode import Mode


class TargetRecord(Record):
    """The posterior, times the responsibility of ``mode_index`` if there are several modes.

    x is ``center + basis @ u`` for parameters, and ``center + latent_sd * u`` for
    latent values.
    """

    density_routine: int
    density_record: int
    free_count: int
    global_count: int
    effect_count: int
    theta_size: int
    center: Floats
    covariance_factor: Floats  # with `blocks`, the basis
    blocks: Floats
    latent_sd: Floats
    modes: Floats  # each row holds a mode's log posterior, global centre and whitening matrix
    mode_count: int
    mode_index: int


def pack_target(
    density: Density,
    modes: Sequence[Mode],
    mode_index: int,
    metric: Mode,
    latent_mean: ArrayLike = (),
    latent_sd: ArrayLike = (),
) -> int:
    """Return the address of a ``TargetRecord`` that is whitened by ``metric``."""
    arena, (density_routine, density_record) = Arena(), density.entry_point
    count, blocks = metric.basis.global_count, metric.basis.blocks
    rows = [np.r_[m.log_posterior, m.center[:count], m.whitening_matrix.ravel()] for m in modes]
    record = TargetRecord(
        density_routine=density_routine,
        density_record=density_record,
        free_count=density.free_count,
        global_count=count,
        effect_count=max(blocks.shape[1], 1),
        theta_size=density.program.theta_size,
        center=arena.store_floats(np.append(metric.center, latent_mean)),
        covariance_factor=arena.store_floats(metric.covariance_factor),
        blocks=arena.store_floats(blocks),
        latent_sd=arena.store_floats(latent_sd),
        modes=arena.store_floats(rows),
        mode_count=len(modes),
        mode_index=mode_index,
    )
    return arena.store_record(record)


@helper
def _evaluate_log_responsibility(
    target: TargetRecord, x: Floats, grad_x: Floats, buffer: Floats
) -> float:
    """Return the log responsibility at ``x``, and add its gradient to ``grad_x``.

    ``buffer`` has space for a score per mode, one temporary vector, and ``x`` whitened per mode.
    """
    n, scores, vector = target.global_count, buffer, buffer[target.mode_count :]
    max_score = -np.inf
    for k in range(target.mode_count):
        mode, whitened = target.modes[k * (1 + n + n * n) :], vector[(k + 1) * n :]
        for i in range(n):
            vector[i] = x[i] - mode[1 + i]
        multiply_matrix_vector(mode[1 + n :], vector, n, n, whitened)
        scores[k] = mode[0]
        for i in range(n):
            scores[k] -= 0.5 * whitened[i] * whitened[i]
        max_score = max(max_score, scores[k])
    normalizer = 0.0
    for k in range(target.mode_count):
        normalizer += math.exp(scores[k] - max_score)
    for k in range(target.mode_count):
        adjoint = math.exp(scores[k] - max_score) / normalizer - (k == target.mode_index)
        whitening_matrix = target.modes[k * (1 + n + n * n) + 1 + n :]
        for i in range(n):
            vector[i] = adjoint * vector[(k + 1) * n + i]
        add_transposed_product(whitening_matrix, vector, n, n, grad_x)
    return scores[target.mode_index] - max_score - math.log(normalizer)


@helper
def evaluate_target(
    target: TargetRecord, size: int, u: Floats, grad_u: Floats, out: Floats
) -> bool:
    """Write the log density to ``out[0]`` and its gradient to ``grad_u``; return True if finite."""
    n, theta_size = target.free_count, target.theta_size
    # One allocation holds two log priors, the log likelihood, x, its gradient, θ and a buffer.
    log_priors = allocate_words(3 + 2 * size + theta_size + (target.mode_count + 1) * (n + 1))
    log_likelihood, point = log_priors + 8 * 2, log_priors + 8 * 3
    gradient, theta = point + 8 * size, point + 8 * 2 * size
    x, grad_x, latent_sd = (
        get_float_pointer(point, 0),
        get_float_pointer(gradient, 0),
        target.latent_sd,
    )
    global_count, k = target.global_count, target.effect_count
    multiply_matrix_vector(target.covariance_factor, u, n, global_count, x)
    for i in range(global_count, n, k):
        for a in range(k):
            x[i + a] += compute_dot_product(target.blocks[(i - global_count + a) * k :], u[i:], k)
    for i in range(size):
        x[i] = target.center[i] + (x[i] if i < n else latent_sd[i - n] * u[i])
    call_routine(
        target.density_routine,
        (target.density_record, 1, point, theta, log_priors, log_likelihood, gradient),
    )
    log_responsibility = 0.0
    if target.mode_count > 1:
        log_responsibility = _evaluate_log_responsibility(
            target, x, grad_x, get_float_pointer(theta, theta_size)
        )
    for i in range(size):
        grad_u[i] = 0.0 if i < n else latent_sd[i - n] * grad_x[i]
    add_transposed_product(target.covariance_factor, grad_x, n, global_count, grad_u)
    for i in range(global_count, n, k):
        add_transposed_product(
            target.blocks[(i - global_count) * k :], grad_x[i:], k, k, grad_u[i:]
        )
    gradient_sum = 0.0
    for i in range(size):
        gradient_sum += grad_u[i]
    out[0] = (
        get_float_pointer(log_priors, 0)[0]
        + get_float_pointer(log_likelihood, 0)[0]
        + log_responsibility
    )
    free_words(log_priors)
    return math.isfinite(gradient_sum + out[0])
