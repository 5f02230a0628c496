"""Kernel: one submodel's linear predictors, over a block of rows."""

from bayesmed._jit.compiling import helper, inline
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp
from bayesmed._jit.vectors import fill_vector
from bayesmed.likelihood.kernel.buffers import broadcast_states, get_buffer
from bayesmed.likelihood.kernel.factors import multiply_factors
from bayesmed.likelihood.kernel.records import Block, SubmodelRecord, TermRecord


@inline
def get_column(block: Block, term: TermRecord, j: int) -> tuple[int, Floats]:
    """Return coefficient ``j``'s index in θ, and its column over the block's rows."""
    coefficient = term.coefficients[j]
    return coefficient.index, coefficient.column[block.start :]


@helper
def compute_slopes(block: Block, submodel: SubmodelRecord) -> None:
    """Fill each term's ``slope``, which depends on the row and not on the state."""
    theta, groups, row_count = block.theta, block.groups, block.row_count
    for term_index in range(submodel.term_count):
        term = submodel.terms[term_index]
        slope = get_buffer(block, term.slope)
        fill_vector(slope, row_count, 0.0)
        for j in range(0, term.simple_count - 3, 4):  # unrolled, for fewer passes over `slope`
            (i0, x0), (i1, x1) = get_column(block, term, j), get_column(block, term, j + 1)
            (i2, x2), (i3, x3) = get_column(block, term, j + 2), get_column(block, term, j + 3)
            b0, b1, b2, b3 = theta[i0], theta[i1], theta[i2], theta[i3]
            for i in range(row_count):
                slope[i] += b0 * x0[i] + b1 * x1[i] + b2 * x2[i] + b3 * x3[i]
        for j in range(term.simple_count // 4 * 4, term.coefficient_count):
            index, column = get_column(block, term, j)
            multiplier_index = term.coefficients[j].multiplier_index
            multiplier = theta[multiplier_index] if multiplier_index else 1.0
            if term.coefficients[j].is_grouped:
                for i in range(row_count):
                    slope[i] += multiplier * theta[index + groups[i]] * column[i]
            else:
                beta = multiplier * theta[index]
                for i in range(row_count):
                    slope[i] += beta * column[i]


@helper
def compute_eta(block: Block, submodel: SubmodelRecord, depth: int, state_count: int) -> Floats:
    """Fill and return ``submodel.eta`` over the ``state_count`` states at ``depth``."""
    row_count, lane_count = block.row_count, state_count * block.row_count
    eta = get_buffer(block, submodel.eta)
    for term_index in range(submodel.term_count):
        term = submodel.terms[term_index]
        slope, out = get_buffer(block, term.slope), eta[term.eta_index * lane_count :]
        if term.factor_count == 0:  # each predictor's first term
            broadcast_states(slope, 1, out, state_count, row_count)
            continue
        multiply_factors(block, term, depth, state_count, -1)
        for state in range(state_count):
            predictor = out[state * row_count :]
            product = get_buffer(block, term.product)[state * row_count :]
            for i in range(row_count):
                predictor[i] += slope[i] * product[i]
    for j in range(submodel.aux_count):
        out = eta[(submodel.predictor_count + j) * lane_count :]
        base = block.theta[submodel.aux_indices[j]]
        if j >= submodel.modifier_count:
            fill_vector(out, lane_count if j < submodel.row_aux_count else 1, base)
        elif j == 0:  # a scale, with a log link
            for i in range(lane_count):
                out[i] = base * exp(out[i])
        else:
            for i in range(lane_count):
                out[i] += base
    return eta
