"""Kernels and kernel helpers that several families use."""

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log_gamma


@helper
def fill_log_gamma(n: int, shape: Floats, out: Floats, derivative: Floats) -> None:
    """Log-gamma and digamma of a row parameter, evaluated once if it is constant."""
    mismatch_count = 0
    for i in range(n):
        mismatch_count += shape[i] != shape[0]
    first, first_derivative = log_gamma(shape[0])
    for i in range(n):
        out[i], derivative[i] = first, first_derivative
    for i in range(n if mismatch_count else 0):
        out[i], derivative[i] = log_gamma(shape[i])


def _compute_identity_mean(n: int, aux: Floats, eta: Floats, mean: Floats) -> None:
    for i in range(n):
        mean[i] = eta[i]


@helper
def compute_exp_mean(n: int, aux: Floats, eta: Floats, mean: Floats) -> None:
    for i in range(n):
        mean[i] = exp(eta[i])


IDENTITY_MEAN = Routine(_compute_identity_mean)
EXP_MEAN = Routine(compute_exp_mean)
