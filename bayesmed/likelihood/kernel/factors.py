"""Kernel: the compiled equivalent of ``formula.design.Factor``, and its derivative."""

import math

from bayesmed._jit.compiling import helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log
from bayesmed._jit.vectors import fill_vector
from bayesmed.formula.factors import Operation
from bayesmed.likelihood.kernel.buffers import broadcast_states, get_buffer
from bayesmed.likelihood.kernel.records import Block, FactorRecord, TermRecord


@helper
def _find_spline_piece(factor: FactorRecord, value: float) -> tuple[Floats, float]:
    """Return a spline's four coefficients at ``value``, and the distance from their knot."""
    knots, knot_count, piece = factor.table, int(factor.a), 0
    while piece < knot_count and value >= knots[piece]:
        piece += 1
    return factor.table[knot_count + 4 * piece :], value - knots[max(piece - 1, 0)]


@helper
def apply_factor(factor: FactorRecord, value: Floats, n: int, out: Floats) -> None:
    """Write the factor at each of ``n`` values."""
    a, b = factor.a, factor.b
    if factor.operation == Operation.LINEAR:
        for i in range(n):
            out[i] = (value[i] - a) * b
    elif factor.operation == Operation.TABLE:
        table = factor.table
        for i in range(n):
            out[i] = table[int(value[i])]
    elif factor.operation == Operation.GREATER:
        for i in range(n):
            out[i] = 1.0 if value[i] > a else 0.0
    elif factor.operation == Operation.SOFTSIGN:
        for i in range(n):
            out[i] = (value[i] - a) * b
            out[i] /= math.sqrt(1.0 + out[i] * out[i])
    elif factor.operation == Operation.SPLINE:
        for i in range(n):
            piece, u = _find_spline_piece(factor, value[i])
            out[i] = ((piece[0] * u + piece[1]) * u + piece[2]) * u + piece[3]
    else:
        origin = a if factor.operation == Operation.LOG else 0.0
        for i in range(n):
            out[i] = log(abs(value[i] - origin)) if value[i] != origin else 0.0
        if factor.operation == Operation.POWER:
            negative_sign = -1.0 if a % 2.0 == 1.0 else 1.0
            for i in range(n):
                sign = negative_sign if value[i] < 0.0 else (1.0 if value[i] > 0.0 else 0.0)
                out[i] = sign * exp(a * out[i])


@helper
def differentiate_factor(factor: FactorRecord, value: Floats, n: int, out: Floats) -> None:
    """Write the factor's derivative at each of ``n`` values."""
    if factor.operation == Operation.LOG:
        for i in range(n):
            out[i] = 1.0 / (value[i] - factor.a) if value[i] != factor.a else 0.0
    elif factor.operation == Operation.POWER:
        apply_factor(factor, value, n, out)
        for i in range(n):
            out[i] = factor.a * out[i] / value[i] if value[i] != 0.0 else 0.0
    elif factor.operation == Operation.SPLINE:
        for i in range(n):
            piece, u = _find_spline_piece(factor, value[i])
            out[i] = (3.0 * piece[0] * u + 2.0 * piece[1]) * u + piece[2]
    elif factor.operation == Operation.SOFTSIGN:
        a, b = factor.a, factor.b
        for i in range(n):
            square = 1.0 + (value[i] - a) * b * (value[i] - a) * b
            out[i] = b / (square * math.sqrt(square))
    else:
        fill_vector(out, n, factor.b if factor.operation == Operation.LINEAR else 0.0)


@helper
def multiply_factors(
    block: Block, term: TermRecord, depth: int, state_count: int, derivative_index: int
) -> None:
    """Fill ``term.product`` over the ``state_count`` states at ``depth``.

    Factor ``derivative_index`` is replaced by its derivative; −1 replaces none.
    """
    row_count, product = block.row_count, get_buffer(block, term.product)
    for index in range(term.factor_count):
        factor = term.factors[index]
        axis = block.axes[factor.depth]
        source_count = state_count if factor.depth == depth else axis.state_count
        value = get_buffer(block, axis.value)
        out = product if index == 0 else block.second_temporary
        result = out if source_count == state_count else block.temporary
        if index == derivative_index:
            differentiate_factor(factor, value, source_count * row_count, result)
        else:
            apply_factor(factor, value, source_count * row_count, result)
        if source_count != state_count:
            broadcast_states(result, source_count, out, state_count, row_count)
        if index > 0:
            for i in range(state_count * row_count):
                product[i] *= out[i]
