"""The lognormal family."""

from dataclasses import replace

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import HALF_LOG_2PI, exp, log
from bayesmed.families.base import Tensor, Tensors
from bayesmed.families.gaussian import Gaussian, NormalError


@helper
def compute_lognormal_log_density(
    n: int,
    k: int,
    aux_count: int,
    aux: Floats,
    value: Floats,
    eta: Floats,
    logp: Floats,
    grad: Floats,
    needs_grad: int,
) -> None:
    for i in range(n):
        inverse_sigma, log_value = 1.0 / aux[i], log(value[i])
        r = (log_value - eta[i]) * inverse_sigma
        logp[i] = log(inverse_sigma) - HALF_LOG_2PI - 0.5 * r * r - log_value
        grad[i] = -(r * inverse_sigma + 1.0) / value[i]
        grad[n + i] = r * r - 1.0
        grad[2 * n + i] = r * inverse_sigma


@helper
def compute_lognormal_mean(n: int, aux: Floats, eta: Floats, mean: Floats) -> None:
    for i in range(n):
        mean[i] = exp(eta[i] + 0.5 * aux[i] * aux[i])


class Lognormal(NormalError):
    """The predictor is the mean of the log, to which the quantile and the normal score apply."""

    name = "lognormal"
    kernels = replace(
        Gaussian.kernels,
        log_density=Routine(compute_lognormal_log_density),
        mean=Routine(compute_lognormal_mean),
    )
    is_positive = True
    is_nonnegative = True

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        return pm.LogNormal.dist(mu=eta[0], sigma=aux[0])
