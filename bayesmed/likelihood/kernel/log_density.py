"""Kernel: one submodel's log density, at points or over intervals."""

import math

from bayesmed._jit.compiling import helper
from bayesmed._jit.memory import Floats, call_routine
from bayesmed._jit.normal import UNBOUNDED, log_normal_interval
from bayesmed._jit.vector_math import log
from bayesmed.likelihood.kernel.buffers import broadcast_states, get_buffer
from bayesmed.likelihood.kernel.links import differentiate_link, map_to_latent
from bayesmed.likelihood.kernel.predictors import compute_eta
from bayesmed.likelihood.kernel.records import Block, SubmodelRecord


@helper
def add_log_density(
    block: Block, submodel: SubmodelRecord, routine: int, depth: int, state_count: int, out: Floats
) -> None:
    """Add a submodel's log density to the lane vector ``out``, and fill ``submodel.grad``.

    Parameters
    ----------
    routine : int
        The address of its ``log_density`` or its ``surrogate_density``.
    depth, state_count : int
        The current axis and its number of states, which differs from the record's while probing.
    """
    row_count, n = block.row_count, state_count * block.row_count
    eta = compute_eta(block, submodel, depth, state_count)
    value, source_count = submodel.column[block.start :], 1
    if not submodel.column:
        axis = block.axes[submodel.depth]
        value = get_buffer(block, axis.value)
        source_count = state_count if submodel.depth == depth else axis.state_count
    if source_count != state_count:
        source, value = value, get_buffer(block, submodel.value)
        broadcast_states(source, source_count, value, state_count, row_count)
    k, grad = submodel.predictor_count, get_buffer(block, submodel.grad)
    aux, logp, latent = eta[k * n :], block.temporary, value
    if submodel.link:
        latent = block.second_temporary
        map_to_latent(submodel.link[0], n, value, latent)
    call_routine(
        routine, (n, k, submodel.aux_count, aux, latent, eta, logp, grad, block.needs_grad)
    )
    for i in range(n if submodel.link else 0):
        jacobian, log_jacobian_grad = differentiate_link(submodel.link[0], value[i])
        logp[i] -= log(jacobian)
        grad[i] = (grad[i] - log_jacobian_grad) / jacobian
    if submodel.lower_column:
        _substitute_interval_probabilities(block, submodel, state_count, logp)
    for i in range(n):
        out[i] += logp[i]


@helper
def _substitute_interval_probabilities(
    block: Block, submodel: SubmodelRecord, state_count: int, logp: Floats
) -> None:
    """Overwrite ``logp`` and ``submodel.grad`` in rows whose value represents an interval."""
    row_count, n = block.row_count, state_count * block.row_count
    lower, upper = get_buffer(block, submodel.lower), get_buffer(block, submodel.upper)
    broadcast_states(submodel.lower_column[block.start :], 1, lower, state_count, row_count)
    broadcast_states(submodel.upper_column[block.start :], 1, upper, state_count, row_count)
    interval_count, two_sided_count = 0, 0
    for i in range(row_count):
        interval_count += lower[i] < upper[i]
        two_sided_count += (lower[i] < upper[i]) & (upper[i] - lower[i] < math.inf)
    if interval_count == 0:
        return
    # If each interval has only one finite limit, one evaluation serves both sides.
    lower_score = get_buffer(block, submodel.lower_score)
    upper_score = get_buffer(block, submodel.upper_score) if two_sided_count else lower_score
    eta, aux_count, limit = (
        get_buffer(block, submodel.eta),
        submodel.aux_count,
        block.second_temporary,
    )
    for side in range(2 if two_sided_count else 1):
        primary, fallback, z = (upper, lower, upper_score) if side else (lower, upper, lower_score)
        for i in range(n):
            limit[i] = primary[i] if abs(primary[i]) < math.inf else fallback[i]
        arguments = n, 1, aux_count, eta[n:], limit, eta, z, z[n:], block.needs_grad
        call_routine(submodel.normal_score, arguments)
    is_interval = limit
    # Each limit is replaced by the derivative with respect to its normal score.
    for i in range(n):
        start = lower_score[i] if lower[i] > -math.inf else -UNBOUNDED
        stop = upper_score[i] if upper[i] < math.inf else UNBOUNDED
        is_interval[i] = 1.0 if lower[i] < upper[i] else 0.0
        log_probability, lower[i], upper[i] = log_normal_interval(start, stop)
        logp[i] = log_probability if is_interval[i] > 0.0 else logp[i]
    for j in range(1, aux_count + 2 if block.needs_grad else 1):
        grad = get_buffer(block, submodel.grad)[j * n :]
        lower_derivative, upper_derivative = lower_score[(1 + j) * n :], upper_score[(1 + j) * n :]
        for i in range(n):
            grad[i] = (
                lower[i] * lower_derivative[i] + upper[i] * upper_derivative[i]
                if is_interval[i] > 0.0
                else grad[i]
            )
