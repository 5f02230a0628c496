"""Kernel: the gradient of the log likelihood, by reverse-mode differentiation over the axes.

Each state's derivatives are averaged by its posterior weight. A quadrature node depends on its
generator's predictor, so the axis's adjoint is propagated back to that predictor.
"""

from bayesmed._jit.compiling import helper
from bayesmed._jit.vectors import compute_dot_product, fill_vector, sum_vector
from bayesmed.data.support import LinkKind
from bayesmed.likelihood.kernel.buffers import add_products, get_buffer, sum_states
from bayesmed.likelihood.kernel.censoring import add_threshold_gradient
from bayesmed.likelihood.kernel.links import differentiate_link
from bayesmed.likelihood.kernel.nodes import has_shared_errors
from bayesmed.likelihood.kernel.predictor_gradient import backpropagate_predictors
from bayesmed.likelihood.kernel.records import AxisKind, Block, IntegrationAxis, SubmodelRecord


@helper
def add_gradient(block: Block) -> None:
    """Add to ``block.gradient``. ``block.normalizer`` must include the row weights."""
    row_count, last, normalizer = block.row_count, block.axes[block.last_depth], block.normalizer
    for state in range(last.state_count):
        weight = get_buffer(block, last.weight)[state * row_count :]
        for i in range(row_count):
            weight[i] *= normalizer[i]
    for depth in range(block.last_depth + 1):
        axis = block.axes[depth]
        if axis.adjoint:
            fill_vector(get_buffer(block, axis.adjoint), axis.state_count * row_count, 0.0)
    for depth in range(block.last_depth, -1, -1):
        axis = block.axes[depth]
        # The generator is last, after every child has added to the adjoint.
        for j in range(axis.submodel_count - 1, -1, -1):
            submodel, state_count = axis.submodels[j], axis.state_count
            if j >= axis.first_evaluated:
                _apply_state_weights(block, axis, submodel)
            if j == 0 and axis.kind == AxisKind.INTEGRATE:
                state_count = _backpropagate_nodes(block, axis)
            backpropagate_predictors(block, submodel, depth, state_count)
        if axis.kind == AxisKind.LATENT and axis.adjoint:
            _add_latent_gradient(block, axis)
        if depth > 0:
            weight, out = (
                get_buffer(block, axis.weight),
                get_buffer(block, block.axes[depth - 1].weight),
            )
            sum_states(weight, axis.state_count, out, axis.parent_state_count, row_count)


@helper
def _add_latent_gradient(block: Block, axis: IntegrationAxis) -> None:
    value, adjoint = get_buffer(block, axis.value), get_buffer(block, axis.adjoint)
    weight, out = get_buffer(block, axis.weight), block.gradient[axis.theta_index + block.start :]
    for i in range(block.row_count if axis.link else 0):
        jacobian, log_jacobian_grad = differentiate_link(axis.link[0], value[i])
        adjoint[i] = adjoint[i] * jacobian + weight[i] * log_jacobian_grad
    for i in range(block.row_count):
        out[i] += adjoint[i]


@helper
def _add_aux_gradient(block: Block, submodel: SubmodelRecord, j: int, derivative: float) -> None:
    index = submodel.aux_indices[j]
    is_log_scale = j == 0 and submodel.row_aux_count > 0
    block.gradient[index] += derivative / (block.theta[index] if is_log_scale else 1.0)


@helper
def _apply_state_weights(block: Block, axis: IntegrationAxis, submodel: SubmodelRecord) -> None:
    """Multiply ``submodel.grad`` by the posterior weights, and add the parts that are complete."""
    n, aux_count = axis.state_count * block.row_count, submodel.aux_count
    grad, weight = get_buffer(block, submodel.grad), get_buffer(block, axis.weight)
    for j in range(aux_count + submodel.predictor_count):
        derivative = grad[(1 + j) * n :]
        if j < aux_count:
            _add_aux_gradient(block, submodel, j, compute_dot_product(weight, derivative, n))
        for i in range(0 if submodel.modifier_count <= j < aux_count else n):
            derivative[i] *= weight[i]
    value_axis = block.axes[submodel.depth]
    if value_axis.kind == AxisKind.LATENT:
        adjoint = get_buffer(block, value_axis.adjoint)
        add_products(weight, grad, axis.state_count, block.row_count, adjoint)


@helper
def _backpropagate_nodes(block: Block, axis: IntegrationAxis) -> int:
    """Propagate ``axis.adjoint`` to the generator's ``grad``, and return that one's state count."""
    generator, row_count, size = axis.submodels[0], block.row_count, axis.size
    n, is_exact = axis.state_count * row_count, axis.first_evaluated
    adjoint, value = get_buffer(block, axis.adjoint), get_buffer(block, axis.value)
    for i in range(n if axis.link else 0):
        adjoint[i] *= differentiate_link(axis.link[0], value[i])[0]
    if not is_exact and axis.link and axis.link[0].kind == LinkKind.LOGIT:
        _add_generator_adjoint(block, axis)
    for parent in range(axis.parent_state_count):  # atoms are constant
        fill_vector(adjoint[parent * size * row_count :], axis.atom_count * row_count, 0.0)
    state_count = axis.parent_state_count if is_exact else axis.state_count
    grad, lane_count = get_buffer(block, generator.grad), state_count * row_count
    grad_eta = grad[(1 + generator.aux_count) * lane_count :]
    sum_states(adjoint, axis.state_count, grad_eta, state_count, row_count)
    if not is_exact:
        return state_count
    quantile_grad = get_buffer(block, axis.quantile_grad)
    if has_shared_errors(axis):  # the lane vectors of `quantile_grad` have `size` entries
        node_adjoint = block.temporary
        fill_vector(node_adjoint, size, 0.0)
        for state in range(axis.state_count):
            node_adjoint[state % size] += sum_vector(adjoint[state * row_count :], row_count)
        for j in range(generator.aux_count):
            total = compute_dot_product(node_adjoint, quantile_grad[(1 + j) * size :], size)
            _add_aux_gradient(block, generator, j, total)
        return state_count
    for j in range(0 if axis.thresholds else 1, 1 + generator.aux_count):
        derivative = quantile_grad[j * n :]
        for i in range(n):
            derivative[i] *= adjoint[i]
        sum_states(derivative, axis.state_count, grad[j * lane_count :], state_count, row_count)
    if axis.thresholds:
        add_threshold_gradient(block, axis)
    for j in range(generator.aux_count):
        _add_aux_gradient(block, generator, j, sum_vector(grad[(1 + j) * lane_count :], lane_count))
    return state_count


@helper
def _add_generator_adjoint(block: Block, axis: IntegrationAxis) -> None:
    """Add the terms that cancel in a location family but not in the beta family."""
    generator, n = axis.submodels[0], axis.state_count * block.row_count
    adjoint, value = get_buffer(block, axis.adjoint), get_buffer(block, axis.value)
    weight, grad = get_buffer(block, axis.weight), get_buffer(block, generator.grad)
    grad_eta = grad[(1 + generator.aux_count) * n :]
    for i in range(n):
        jacobian, log_jacobian_grad = differentiate_link(axis.link[0], value[i])
        adjoint[i] += grad_eta[i] + weight[i] * (grad[i] * jacobian + log_jacobian_grad)
