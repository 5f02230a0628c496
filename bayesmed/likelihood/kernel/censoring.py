"""Kernel: integrate over a censored variable, which has a point mass at each censored bound.

The rule's nodes are mapped onto the interior by the truncated normal quantile, so the integrand
stays smooth and a few nodes suffice. A *side* is 0 for the lower bound and 1 for the upper.
"""

import math

from bayesmed._jit.compiling import helper, inline
from bayesmed._jit.memory import Floats, call_routine
from bayesmed._jit.normal import UNBOUNDED, log_normal_interval, lower_normal_quantile
from bayesmed._jit.vector_math import exp, normal_cdf
from bayesmed._jit.vectors import fill_vector
from bayesmed.likelihood.kernel.buffers import get_buffer
from bayesmed.likelihood.kernel.records import Block, IntegrationAxis

# The regions of the normal score. The first two equal the side that bounds them.
_BELOW, _ABOVE, _INTERIOR = range(3)


@inline
def _get_threshold_score(block: Block, axis: IntegrationAxis, side: int) -> Floats:
    return get_buffer(block, axis.upper_score if side else axis.lower_score)


@inline
def _get_node_grad(block: Block, axis: IntegrationAxis, side: int) -> Floats:
    return get_buffer(block, axis.grad_upper if side else axis.grad_lower)


@helper
def compute_threshold_scores(block: Block, axis: IntegrationAxis) -> None:
    """Fill the axis's ``lower_score``, ``upper_score`` and ``tail_probabilities``."""
    generator, n = axis.submodels[0], axis.parent_state_count * block.row_count
    eta, value = get_buffer(block, axis.generator_eta), block.temporary
    for side in range(2):
        z, threshold = _get_threshold_score(block, axis, side), axis.thresholds[side]
        if math.isinf(threshold):
            fill_vector(z, n, math.copysign(UNBOUNDED, threshold))
        else:
            fill_vector(value, n, threshold)
            arguments = n, 1, generator.aux_count, eta[n:], value, eta, z, z[n:], block.needs_grad
            call_routine(generator.normal_score, arguments)
        tails = get_buffer(block, axis.tail_probabilities)[2 * side * n :]
        for i in range(n):
            tails[i], tails[n + i] = normal_cdf(z[i]), normal_cdf(-z[i])


@helper
def truncate_scores(block: Block, axis: IntegrationAxis, size: int, z: Floats) -> None:
    """Map ``z``, of shape (parent states, size, rows), between the thresholds in place.

    Also fills the axis's ``grad_lower`` and ``grad_upper``.
    """
    row_count, state_count = block.row_count, axis.parent_state_count * size
    n, survival = axis.parent_state_count * row_count, block.second_temporary
    grad_lower, grad_upper = _get_node_grad(block, axis, 0), _get_node_grad(block, axis, 1)
    for i in range(state_count * row_count):
        tail = normal_cdf(-abs(z[i]))
        grad_upper[i], grad_lower[i] = (tail, 1.0 - tail) if z[i] < 0.0 else (1.0 - tail, tail)
    for state in range(state_count):
        offset = state * row_count
        tails = get_buffer(block, axis.tail_probabilities)[state // size * row_count :]
        for i in range(row_count):
            u, complement = grad_upper[offset + i], grad_lower[offset + i]
            z[offset + i] = tails[i] * complement + tails[2 * n + i] * u
            survival[offset + i] = tails[n + i] * complement + tails[3 * n + i] * u
    for i in range(state_count * row_count):
        quantile = lower_normal_quantile(min(z[i], survival[i]))
        z[i] = quantile if z[i] < survival[i] else -quantile
    for side in range(2):
        is_censored = not math.isinf(axis.thresholds[side])
        for state in range(state_count if is_censored and block.needs_grad else 0):
            limit = _get_threshold_score(block, axis, side)[state // size * row_count :]
            scores = z[state * row_count :]
            grad = _get_node_grad(block, axis, side)[state * row_count :]
            for i in range(row_count):
                grad[i] *= exp(min(0.5 * (scores[i] * scores[i] - limit[i] * limit[i]), 50.0))


@inline
def _get_interval(lower: float, upper: float, region: int) -> tuple[float, float]:
    return (
        -UNBOUNDED if region == _BELOW else (upper if region == _ABOVE else lower),
        lower if region == _BELOW else (UNBOUNDED if region == _ABOVE else upper),
    )


@inline
def _get_region(axis: IntegrationAxis, first: int) -> tuple[int, int]:
    """Return the region that starts at value ``first``, and the index after its last value."""
    first_side = 1 if math.isinf(axis.thresholds[0]) else 0
    return (first_side + first, first + 1) if first < axis.atom_count else (_INTERIOR, axis.size)


@helper
def add_region_masses(block: Block, axis: IntegrationAxis) -> None:
    """Add to each state's log weight the log probability of its region."""
    row_count, log_masses = block.row_count, block.temporary
    lower, upper = get_buffer(block, axis.lower_score), get_buffer(block, axis.upper_score)
    for first in range(axis.atom_count + 1):
        region, end = _get_region(axis, first)
        for i in range(axis.parent_state_count * row_count):
            start, stop = _get_interval(lower[i], upper[i], region)
            log_masses[i] = log_normal_interval(start, stop)[0]
        for parent in range(axis.parent_state_count):
            for k in range(first, end):
                weight = get_buffer(block, axis.weight)[(parent * axis.size + k) * row_count :]
                for i in range(row_count):
                    weight[i] += log_masses[parent * row_count + i]


@helper
def add_threshold_gradient(block: Block, axis: IntegrationAxis) -> None:
    """Add to the generator's ``grad`` the effect of the thresholds on the nodes and masses."""
    generator, row_count = axis.submodels[0], block.row_count
    n, total, grad_mass = (
        axis.parent_state_count * row_count,
        block.temporary,
        block.second_temporary,
    )
    lower, upper = get_buffer(block, axis.lower_score), get_buffer(block, axis.upper_score)
    weight, grad_z = get_buffer(block, axis.weight), get_buffer(block, axis.quantile_grad)
    for side in range(2):
        if math.isinf(axis.thresholds[side]):
            continue
        fill_vector(total, n, 0.0)
        for first in range(axis.atom_count + 1):
            region, end = _get_region(axis, first)
            if region == 1 - side:
                continue
            # A threshold starts the region above it, and ends the region below it.
            is_start = region == (_ABOVE if side else _INTERIOR)
            for i in range(n):
                start, stop = _get_interval(lower[i], upper[i], region)
                _, grad_start, grad_stop = log_normal_interval(start, stop)
                grad_mass[i] = grad_start if is_start else grad_stop
            for parent in range(axis.parent_state_count):
                out, derivative = total[parent * row_count :], grad_mass[parent * row_count :]
                for k in range(first, end):
                    offset = (parent * axis.size + k) * row_count
                    shift = _get_node_grad(block, axis, side)[offset:]
                    for i in range(row_count):
                        out[i] += weight[offset + i] * derivative[i] + grad_z[offset + i] * shift[i]
        for j in range(1, generator.aux_count + 2):
            out = get_buffer(block, generator.grad)[j * n :]
            derivative = _get_threshold_score(block, axis, side)[(1 + j) * n :]
            for i in range(n):
                out[i] += total[i] * derivative[i]
