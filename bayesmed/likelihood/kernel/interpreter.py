"""Kernel: run a program over blocks of rows."""

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats, Pointer, allocate_words, free_words, get_float_pointer
from bayesmed._jit.records import get_record
from bayesmed._jit.vectors import fill_vector
from bayesmed.likelihood.kernel.axes import set_axis_values
from bayesmed.likelihood.kernel.buffers import bind_workspace, broadcast_states, get_buffer
from bayesmed.likelihood.kernel.gradient import add_gradient
from bayesmed.likelihood.kernel.log_density import add_log_density
from bayesmed.likelihood.kernel.predictors import compute_slopes
from bayesmed.likelihood.kernel.records import AxisKind, Block, IntegrationAxis, ProgramRecord, Task
from bayesmed.likelihood.kernel.reductions import (
    apply_row_weights,
    draw_states,
    normalize_weights,
    write_expectation,
)

_BLOCK_WORD_COUNT = len(Block.field_types)


@Routine
def run_program(
    address: Pointer[ProgramRecord],
    task: Task,
    draw_count: int,
    thetas: Floats,
    row_weights: Floats,
    totals: Floats,
    row_outputs: Floats,
    gradients: Floats,
    uniforms: Floats,
) -> None:
    """Perform ``task`` at each of several parameter vectors. Unused arrays are null.

    Parameters
    ----------
    thetas : (draws, theta_size)
    row_weights : (rows,)
        The weights in ``totals`` and ``gradients``; null means 1.
    totals : (draws,)
        The log likelihood is added to it. GRADIENT requires it.
    row_outputs : (draws, outputs, rows)
        Receives log densities, expectations or drawn values.
    gradients : (draws, theta_size)
        For GRADIENT. The gradient of ``totals`` is added to it.
    uniforms : (draws, outputs + 1, rows)
        For DRAW. They shift each output's lattice, and the last selects a state.
    """
    program = address[0]
    row_count, output_size = program.row_count, program.output_count * program.row_count
    allocation = allocate_words(program.scratch_size + _BLOCK_WORD_COUNT)
    block = get_record(Block, allocation + 8 * program.scratch_size)
    block.scratch, block.needs_grad = get_float_pointer(allocation, 0), task == Task.GRADIENT
    for pattern_index in range(program.pattern_count):
        pattern = program.patterns[pattern_index]
        bind_workspace(block, pattern)
        block.axes, block.last_depth = pattern.axes, pattern.axis_count - 1
        # Draws are the inner loop, so that a block's columns stay in the CPU cache.
        for start in range(0, pattern.row_count, pattern.block_size):
            block.start, block.row_count = start, min(pattern.block_size, pattern.row_count - start)
            indices = pattern.output_indices[start:]
            block.groups, block.output_indices = pattern.groups[start:], indices
            for draw in range(draw_count):
                block.theta = thetas[draw * program.theta_size :]
                block.gradient = gradients[draw * program.theta_size :]
                block.uniforms = uniforms[draw * (output_size + row_count) if uniforms else 0 :]
                for depth in range(pattern.axis_count):
                    _compute_log_weights(block, pattern.axes[depth])
                normalize_weights(block)
                out = row_outputs[draw * output_size :]
                if task == Task.DRAW:
                    draw_states(block, block.uniforms[output_size:], out)
                elif task == Task.EXPECTATION:
                    for j in range(program.output_count):
                        write_expectation(block, pattern.targets[j], out[j * row_count :])
                else:
                    for i in range(block.row_count if row_outputs else 0):
                        out[indices[i]] = block.row_log_density[i]
                    if totals:
                        totals[draw] += apply_row_weights(block, row_weights)
                    if block.needs_grad:
                        add_gradient(block)
    free_words(allocation)


@helper
def _compute_log_weights(block: Block, axis: IntegrationAxis) -> None:
    """Fill ``axis.weight`` with each state's log joint density with the observed values so far."""
    weight, state_count = get_buffer(block, axis.weight), axis.state_count
    for j in range(axis.submodel_count):
        compute_slopes(block, axis.submodels[j])
    if axis.kind == AxisKind.ROOT:
        fill_vector(weight, block.row_count, 0.0)
    else:
        source = get_buffer(block, block.axes[axis.depth - 1].weight)
        broadcast_states(source, axis.parent_state_count, weight, state_count, block.row_count)
        set_axis_values(block, axis)
    for j in range(axis.first_evaluated, axis.submodel_count):
        submodel = axis.submodels[j]
        add_log_density(block, submodel, submodel.log_density, axis.depth, state_count, weight)
