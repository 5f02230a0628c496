"""Loops over vectors, for compiled code."""

from bayesmed._jit.compiling import helper
from bayesmed._jit.memory import Floats


@helper
def fill_vector(out: Floats, n: int, value: float) -> None:
    for i in range(n):
        out[i] = value


@helper
def sum_vector(values: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += values[i]
    return total


@helper
def compute_dot_product(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@helper
def copy_vector(source: Floats, n: int, out: Floats) -> None:
    for i in range(n):
        out[i] = source[i]
