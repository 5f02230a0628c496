"""Kernel: map a quadrature rule's standard normal nodes onto a variable's values."""

from bayesmed._jit.compiling import helper, inline
from bayesmed._jit.memory import Floats, call_routine
from bayesmed._jit.vector_math import HALF_LOG_2PI, log
from bayesmed._jit.vectors import fill_vector
from bayesmed.likelihood.kernel.buffers import broadcast_states, get_buffer
from bayesmed.likelihood.kernel.censoring import truncate_scores
from bayesmed.likelihood.kernel.links import differentiate_link, map_from_latent
from bayesmed.likelihood.kernel.records import Block, IntegrationAxis


@inline
def has_shared_errors(axis: IntegrationAxis) -> bool:
    """Return whether the nodes have the same errors about the predictor in every row."""
    is_homoscedastic = axis.submodels[0].modifier_count == 0
    is_relocated = axis.max_centering_steps + axis.sample_count > 0
    return is_homoscedastic and not is_relocated and not axis.thresholds


@helper
def apply_link(axis: IntegrationAxis, n: int, value: Floats, log_weight: Floats) -> None:
    """Map ``n`` latent values in place; add the log Jacobian if their density is evaluated."""
    if axis.link:
        link = axis.link[0]
        map_from_latent(link, n, value)
        for i in range(0 if axis.first_evaluated else n):
            log_weight[i] += log(differentiate_link(link, value[i])[0])


@helper
def _broadcast_aux(block: Block, axis: IntegrationAxis, state_count: int, row_count: int) -> Floats:
    """Return the generator's auxiliary parameters over (``state_count``, ``row_count``)."""
    generator, parent_count = axis.submodels[0], axis.parent_state_count
    aux, lane_count = get_buffer(block, generator.eta), state_count * row_count
    for j in range(generator.aux_count):
        offset = (generator.predictor_count + j) * parent_count * block.row_count
        source, out = get_buffer(block, axis.generator_eta)[offset:], aux[j * lane_count :]
        if j < generator.modifier_count:
            broadcast_states(source, parent_count, out, state_count, row_count)
        else:
            fill_vector(out, lane_count if j < generator.row_aux_count else 1, source[0])
    return aux


@helper
def set_node_values(
    block: Block,
    axis: IntegrationAxis,
    nodes: Floats,
    log_weights: Floats,
    size: int,
    atom_count: int,
    is_shared: bool,
    out: Floats,
) -> None:
    """Fill ``axis.value`` from a rule, located by ``block.center`` and ``block.scale``.

    Parameters
    ----------
    nodes, log_weights : (size,)
        The rule. Its first ``atom_count`` entries are placeholders for ``axis.atoms``.
    is_shared : bool
        If True, the rule is not relocated and the quantile is evaluated once for all rows.
    out : (parent states, size, rows)
        The log weights are added to it.
    """
    row_count, parent_count = block.row_count, axis.parent_state_count
    n, is_exact = parent_count * size * row_count, axis.first_evaluated
    z, error, grad = block.temporary, block.second_temporary, get_buffer(block, axis.quantile_grad)
    center, scale, log_scale = block.center, block.scale, block.log_scale
    normal_log_density = block.node_log_density
    if is_shared:
        aux = _broadcast_aux(block, axis, size, 1)
        call_routine(axis.transform, (size, aux, nodes, error, grad, block.needs_grad))
    else:
        for state in range(parent_count * size):
            offset, scores = state // size * row_count, z[state * row_count :]
            node = nodes[state % size]
            for i in range(row_count):
                scores[i] = center[offset + i] + scale[offset + i] * node
        for i in range(n):
            normal_log_density[i] = -0.5 * z[i] * z[i] - HALF_LOG_2PI
        if axis.thresholds:
            truncate_scores(block, axis, size, z)
        aux = _broadcast_aux(block, axis, parent_count * size, row_count)
        call_routine(axis.transform, (n, aux, z, error, grad, block.needs_grad))
        for i in range(parent_count * row_count):
            log_scale[i] = log(scale[i])
    # An inexact quantile writes its log Jacobian to `grad`, and the density is added later.
    value, log_factor = get_buffer(block, axis.value), normal_log_density if is_exact else grad
    for parent in range(parent_count):
        location = get_buffer(block, axis.generator_eta)[parent * row_count :]
        log_scales = log_scale[parent * row_count :]
        for k in range(atom_count, size):
            offset = (parent * size + k) * row_count
            values, weights = value[offset:], out[offset:]
            if is_shared:
                log_term = -0.5 * nodes[k] * nodes[k] - HALF_LOG_2PI if is_exact else grad[k]
                shift, log_weight = error[k], log_weights[k] + log_term
                for i in range(row_count):
                    values[i] = location[i] + shift
                    weights[i] += log_weight
            else:
                log_weight, errors, log_terms = log_weights[k], error[offset:], log_factor[offset:]
                for i in range(row_count):
                    values[i] = location[i] + errors[i]
                    weights[i] += log_weight + log_terms[i] + log_scales[i]
        offset = (parent * size + atom_count) * row_count
        apply_link(axis, (size - atom_count) * row_count, value[offset:], out[offset:])
        for k in range(atom_count):
            fill_vector(value[(parent * size + k) * row_count :], row_count, axis.atoms[k])
