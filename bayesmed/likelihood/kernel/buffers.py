"""Kernel: access to scratch buffers, and operations on lane vectors."""

from bayesmed._jit.compiling import helper, inline
from bayesmed._jit.memory import Floats
from bayesmed._jit.vectors import fill_vector
from bayesmed.likelihood.kernel.records import Block, Buffer, PatternRecord


@inline
def get_buffer(block: Block, buffer: Buffer) -> Floats:
    return block.scratch[buffer:]


@helper
def bind_workspace(block: Block, pattern: PatternRecord) -> None:
    """Point the block's workspace fields at the buffers that ``pattern`` reserves."""
    stride = pattern.workspace_stride
    block.temporary = get_buffer(block, pattern.workspace)
    block.second_temporary = block.temporary[stride:]
    block.center = block.second_temporary[stride:]
    block.scale = block.center[stride:]
    block.log_scale = block.scale[stride:]
    block.saved_scale = block.log_scale[stride:]
    block.node_log_density = block.saved_scale[stride:]
    block.probe_log_density = block.node_log_density[stride:]
    block.row_log_density = block.probe_log_density[stride:]
    block.normalizer = block.row_log_density[stride:]


@helper
def broadcast_states(
    source: Floats, source_count: int, out: Floats, state_count: int, row_count: int
) -> None:
    """Copy each of ``source_count`` states to its descendants among ``state_count`` states."""
    repeat_count = state_count // source_count
    for state in range(source_count):
        ancestor = source[state * row_count :]
        for repeat in range(repeat_count):
            descendant = out[(state * repeat_count + repeat) * row_count :]
            for i in range(row_count):
                descendant[i] = ancestor[i]


@helper
def sum_states(
    source: Floats, source_count: int, out: Floats, state_count: int, row_count: int
) -> None:
    """Sum ``source_count`` states into their ``state_count`` ancestors."""
    fill_vector(out, state_count * row_count, 0.0)
    repeat_count = source_count // state_count
    for state in range(state_count):
        ancestor = out[state * row_count :]
        for repeat in range(repeat_count):
            descendant = source[(state * repeat_count + repeat) * row_count :]
            for i in range(row_count):
                ancestor[i] += descendant[i]


@helper
def add_products(a: Floats, b: Floats, state_count: int, row_count: int, out: Floats) -> None:
    """Add ``(a * b).sum(axis=0)`` of two lane vectors to ``out``."""
    for state in range(state_count):
        left, right = a[state * row_count :], b[state * row_count :]
        for i in range(row_count):
            out[i] += left[i] * right[i]
