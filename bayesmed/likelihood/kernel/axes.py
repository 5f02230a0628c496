"""Kernel: the values that an unknown variable takes, and their log weights."""

from bayesmed._jit.compiling import helper, inline
from bayesmed._jit.memory import call_routine
from bayesmed._jit.vectors import fill_vector
from bayesmed.likelihood.kernel.buffers import broadcast_states, get_buffer
from bayesmed.likelihood.kernel.censoring import add_region_masses, compute_threshold_scores
from bayesmed.likelihood.kernel.centering import reset_outlier_centers, update_centers
from bayesmed.likelihood.kernel.nodes import apply_link, has_shared_errors, set_node_values
from bayesmed.likelihood.kernel.predictors import compute_eta
from bayesmed.likelihood.kernel.records import AxisKind, Block, IntegrationAxis


@helper
def set_axis_values(block: Block, axis: IntegrationAxis) -> None:
    """Fill ``axis.value``, and add the values' log weights to ``axis.weight``."""
    if axis.kind == AxisKind.SUM and axis.samples:
        _set_sampled_levels(block, axis)
    elif axis.kind == AxisKind.SUM:
        _set_discrete_values(block, axis)
    elif axis.kind == AxisKind.LATENT:
        _set_latent_values(block, axis)
    elif axis.kind == AxisKind.INTEGRATE:
        _set_quadrature_values(block, axis)
    else:
        _set_expected_values(block, axis)


@helper
def _set_discrete_values(block: Block, axis: IntegrationAxis) -> None:
    row_count = block.row_count
    for state in range(axis.state_count):
        k, offset = state % axis.size, state * row_count
        fill_vector(get_buffer(block, axis.value)[offset:], row_count, axis.points[k])
        weight, log_weight = get_buffer(block, axis.weight)[offset:], axis.log_weights[k]
        for i in range(row_count if log_weight != 0.0 else 0):
            weight[i] += log_weight


@inline
def _get_sample(block: Block, axis: IntegrationAxis, parent: int, row: int) -> tuple[float, float]:
    """Return the quasi-Monte Carlo point of a parent state and a row, and its weight."""
    sample, width = parent * axis.sample_count // axis.parent_state_count, axis.sample_column_count
    index = sample * width + ((block.start + row) & (width - 1))
    return axis.samples[index], axis.samples[axis.sample_count * width + index]


@helper
def _set_sampled_levels(block: Block, axis: IntegrationAxis) -> None:
    value, weight = get_buffer(block, axis.value), get_buffer(block, axis.weight)
    for state in range(axis.state_count):
        for i in range(block.row_count):
            code, log_weight = _get_sample(block, axis, state, i)
            value[state * block.row_count + i] = code
            weight[state * block.row_count + i] += log_weight


@helper
def _move_to_samples(block: Block, axis: IntegrationAxis) -> None:
    """Move the rule's single node, which is its center. Its scale is then only its weight."""
    for parent in range(axis.parent_state_count):
        center = block.center[parent * block.row_count :]
        scale = block.scale[parent * block.row_count :]
        for i in range(block.row_count):
            node, weight = _get_sample(block, axis, parent, i)
            center[i], scale[i] = center[i] + scale[i] * node, scale[i] * weight


@helper
def _set_latent_values(block: Block, axis: IntegrationAxis) -> None:
    value, weight = get_buffer(block, axis.value), get_buffer(block, axis.weight)
    broadcast_states(block.theta[axis.theta_index + block.start :], 1, value, 1, block.row_count)
    apply_link(axis, block.row_count, value, weight)


@helper
def _set_expected_values(block: Block, axis: IntegrationAxis) -> None:
    """Write the generator's mean, or the probability of each of its levels."""
    generator, value = axis.submodels[0], get_buffer(block, axis.value)
    eta = compute_eta(block, generator, axis.depth, axis.state_count)
    n, k = axis.state_count * block.row_count, generator.predictor_count
    aux = eta[k * n :]
    if axis.kind == AxisKind.MEAN:
        call_routine(axis.transform, (n, aux, eta, value))
    else:
        call_routine(axis.transform, (n, k, generator.aux_count, aux, eta, value))


@helper
def _set_quadrature_values(block: Block, axis: IntegrationAxis) -> None:
    generator, row_count = axis.submodels[0], block.row_count
    n, center, scale = axis.parent_state_count * row_count, block.center, block.scale
    # Evaluating the generator's density overwrites its `eta`, so the axis keeps a copy.
    eta = compute_eta(block, generator, axis.depth, axis.parent_state_count)
    eta_size = (generator.predictor_count + generator.aux_count) * n
    broadcast_states(eta, 1, get_buffer(block, axis.generator_eta), 1, eta_size)
    if axis.thresholds:
        compute_threshold_scores(block, axis)
    is_shared = has_shared_errors(axis) and not block.uniforms
    if not is_shared:
        fill_vector(center, n, 0.0)
        fill_vector(scale, n, 1.0)
    for _ in range(axis.max_centering_steps):
        if update_centers(block, axis):
            break
    if axis.has_surrogate:
        reset_outlier_centers(block, axis)
    points, atom_count = axis.points, axis.atom_count
    if axis.samples:
        _move_to_samples(block, axis)
    elif block.uniforms:
        # A random shift of the lattice makes a draw among its nodes a continuous one.
        uniforms, indices = block.uniforms[axis.output_offset :], block.output_indices
        step = points[atom_count + 1] - points[atom_count]
        for i in range(n):
            center[i] += scale[i] * step * (uniforms[indices[i % row_count]] - 0.5)
    weight = get_buffer(block, axis.weight)
    set_node_values(block, axis, points, axis.log_weights, axis.size, atom_count, is_shared, weight)
    if axis.thresholds:
        add_region_masses(block, axis)
