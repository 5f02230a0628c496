"""Kernel: reverse-mode differentiation of the linear predictors."""

from bayesmed._jit.compiling import helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vectors import compute_dot_product, fill_vector
from bayesmed.likelihood.kernel.buffers import add_products, get_buffer, sum_states
from bayesmed.likelihood.kernel.factors import differentiate_factor, multiply_factors
from bayesmed.likelihood.kernel.predictors import get_column
from bayesmed.likelihood.kernel.records import Block, SubmodelRecord, TermRecord


@helper
def backpropagate_predictors(
    block: Block, submodel: SubmodelRecord, depth: int, state_count: int
) -> None:
    """Propagate ``submodel.grad`` to the coefficients and to the adjoints of unknown parents."""
    row_count, grad_slope = block.row_count, block.temporary
    for term_index in range(submodel.term_count):
        term = submodel.terms[term_index]
        grad_eta = get_buffer(block, submodel.grad)[term.grad_index * state_count * row_count :]
        if term.factor_count == 0:
            sum_states(grad_eta, state_count, grad_slope, 1, row_count)
        else:
            fill_vector(grad_slope, row_count, 0.0)
            product = get_buffer(block, term.product)
            add_products(grad_eta, product, state_count, row_count, grad_slope)
        _add_coefficient_gradient(block, term, grad_slope)
        for factor_index in range(term.factor_count):
            _add_parent_adjoint(block, term, factor_index, depth, state_count, grad_eta)


@helper
def _add_coefficient_gradient(block: Block, term: TermRecord, grad_slope: Floats) -> None:
    theta, gradient, groups, row_count = block.theta, block.gradient, block.groups, block.row_count
    for j in range(0, term.simple_count - 3, 4):  # unrolled, for fewer passes over `grad_slope`
        (i0, x0), (i1, x1) = get_column(block, term, j), get_column(block, term, j + 1)
        (i2, x2), (i3, x3) = get_column(block, term, j + 2), get_column(block, term, j + 3)
        s0 = s1 = s2 = s3 = 0.0
        for i in range(row_count):
            s0, s1 = s0 + grad_slope[i] * x0[i], s1 + grad_slope[i] * x1[i]
            s2, s3 = s2 + grad_slope[i] * x2[i], s3 + grad_slope[i] * x3[i]
        gradient[i0] += s0
        gradient[i1] += s1
        gradient[i2] += s2
        gradient[i3] += s3
    for j in range(term.simple_count // 4 * 4, term.coefficient_count):
        index, column = get_column(block, term, j)
        multiplier_index, grad_multiplier = term.coefficients[j].multiplier_index, 0.0
        multiplier = theta[multiplier_index] if multiplier_index else 1.0
        if term.coefficients[j].is_grouped:
            for i in range(row_count):
                gradient[index + groups[i]] += multiplier * grad_slope[i] * column[i]
                grad_multiplier += theta[index + groups[i]] * grad_slope[i] * column[i]
        else:
            total = compute_dot_product(grad_slope, column, row_count)
            gradient[index] += multiplier * total
            grad_multiplier = theta[index] * total
        if multiplier_index:
            gradient[multiplier_index] += grad_multiplier


@helper
def _add_parent_adjoint(
    block: Block,
    term: TermRecord,
    factor_index: int,
    depth: int,
    state_count: int,
    grad_eta: Floats,
) -> None:
    """Add to the adjoint of one factor's axis. This overwrites ``term.product``."""
    factor, row_count = term.factors[factor_index], block.row_count
    axis = block.axes[factor.depth]
    if not axis.adjoint:
        return
    derivative, slope = get_buffer(block, term.product), get_buffer(block, term.slope)
    if term.factor_count == 1:
        value = get_buffer(block, axis.value)
        differentiate_factor(factor, value, axis.state_count * row_count, derivative)
    else:
        multiply_factors(block, term, depth, state_count, factor_index)
    repeat_count = state_count // axis.state_count
    for ancestor in range(axis.state_count):
        adjoint = get_buffer(block, axis.adjoint)[ancestor * row_count :]
        for state in range(ancestor * repeat_count, (ancestor + 1) * repeat_count):
            grad = grad_eta[state * row_count :]
            grad_value = derivative[(ancestor if term.factor_count == 1 else state) * row_count :]
            for i in range(row_count):
                adjoint[i] += grad[i] * slope[i] * grad_value[i]
