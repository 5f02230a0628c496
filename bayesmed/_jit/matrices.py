"""Products of row-major matrices with vectors, for compiled code."""

from bayesmed._jit.compiling import helper
from bayesmed._jit.memory import Floats


@helper
def multiply_matrix_vector(
    matrix: Floats, vector: Floats, row_count: int, column_count: int, out: Floats
) -> None:
    """Write ``matrix @ vector`` to ``out``."""
    for i in range(row_count):
        row, total = matrix[i * column_count :], 0.0
        for j in range(column_count):
            total += row[j] * vector[j]
        out[i] = total


@helper
def add_transposed_product(
    matrix: Floats, vector: Floats, row_count: int, column_count: int, out: Floats
) -> None:
    """Add ``vector @ matrix`` to ``out``."""
    for i in range(row_count):
        row, factor = matrix[i * column_count :], vector[i]
        for j in range(column_count):
            out[j] += row[j] * factor
