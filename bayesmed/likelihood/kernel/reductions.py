"""Kernel: reduce the last axis's states to one result for each row."""

import numpy as np

from bayesmed._jit.compiling import helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log
from bayesmed._jit.vectors import fill_vector
from bayesmed.likelihood.kernel.buffers import add_products, get_buffer
from bayesmed.likelihood.kernel.factors import apply_factor
from bayesmed.likelihood.kernel.records import AxisKind, Block, FactorRecord


@helper
def normalize_weights(block: Block) -> None:
    """Exponentiate the log weights; fill ``block.row_log_density`` and ``block.normalizer``."""
    last, row_count = block.axes[block.last_depth], block.row_count
    weight, maximum, total = get_buffer(block, last.weight), block.row_log_density, block.normalizer
    if last.state_count == 1:
        for i in range(row_count):
            maximum[i], weight[i], total[i] = weight[i], 1.0, 1.0
        return
    fill_vector(maximum, row_count, -np.inf)
    fill_vector(total, row_count, 0.0)
    for state in range(last.state_count):
        row_vector = weight[state * row_count :]
        for i in range(row_count):
            maximum[i] = row_vector[i] if row_vector[i] > maximum[i] else maximum[i]
    for state in range(last.state_count):
        row_vector = weight[state * row_count :]
        for i in range(row_count):
            row_vector[i] -= maximum[i]
    for i in range(last.state_count * row_count):
        # A negligible state can have a huge derivative, which only an exact zero cancels.
        weight[i] = 0.0 if weight[i] < -100.0 else exp(weight[i])
    for state in range(last.state_count):
        row_vector = weight[state * row_count :]
        for i in range(row_count):
            total[i] += row_vector[i]
    for i in range(row_count):
        maximum[i] += log(total[i]) if total[i] > 0.0 else np.nan
        total[i] = 1.0 / total[i]


@helper
def apply_row_weights(block: Block, row_weights: Floats) -> float:
    """Multiply ``block.normalizer`` by the row weights, and return the weighted log density."""
    weights, indices, total = block.temporary, block.output_indices, 0.0
    log_density, normalizer = block.row_log_density, block.normalizer
    for i in range(block.row_count):
        weights[i] = row_weights[indices[i]] if row_weights else 1.0
    for i in range(block.row_count):
        total += weights[i] * log_density[i]
        normalizer[i] *= weights[i]
    return total


@helper
def write_expectation(block: Block, target: FactorRecord, out: Floats) -> None:
    """Write each row's expectation of ``target``, a function of the last axis."""
    last, row_count = block.axes[block.last_depth], block.row_count
    value, n = get_buffer(block, last.value), last.state_count * row_count
    summand, total = block.temporary, block.second_temporary
    if last.kind == AxisKind.PROBABILITIES:
        fill_vector(summand, n, 0.0)
        for code in range(last.level_count):
            total[0] = code  # this buffer is unused until the sum below
            apply_factor(target, total, 1, total)
            score, probability = total[0], value[code * n :]
            for i in range(n if score != 0.0 else 0):
                summand[i] += score * probability[i]
    else:
        apply_factor(target, value, n, summand)
    fill_vector(total, row_count, 0.0)
    add_products(get_buffer(block, last.weight), summand, last.state_count, row_count, total)
    indices, normalizer = block.output_indices, block.normalizer
    for i in range(row_count):
        out[indices[i]] = total[i] * normalizer[i]


@helper
def draw_states(block: Block, uniforms: Floats, out: Floats) -> None:
    """Select a state for each row by inverse transform sampling, and write its values."""
    last, row_count, indices = block.axes[block.last_depth], block.row_count, block.output_indices
    weight = get_buffer(block, last.weight)
    for i in range(row_count):
        remainder, state = uniforms[indices[i]] / block.normalizer[i] - weight[i], 0
        while remainder > 0.0 and state < last.state_count - 1:
            state += 1
            remainder -= weight[state * row_count + i]
        for depth in range(1, block.last_depth + 1):
            axis = block.axes[depth]
            ancestor = state // (last.state_count // axis.state_count)
            value = get_buffer(block, axis.value)[ancestor * row_count + i]
            if axis.output_offset >= 0:
                out[axis.output_offset + indices[i]] = value
