"""The Gaussian family."""

import numpy as np

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import HALF_LOG_2PI, log
from bayesmed.families.base import Arrays, Kernels, Tensor, Tensors
from bayesmed.families.continuous_base import Continuous
from bayesmed.families.shared_kernels import IDENTITY_MEAN


def _compute_log_density(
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
        logp[i] = -log(aux[i]) - HALF_LOG_2PI
    for i in range(n):
        inverse_sigma = 1.0 / aux[i]
        r = (value[i] - eta[i]) * inverse_sigma
        logp[i] -= 0.5 * r * r
        grad[i] = -r * inverse_sigma
        grad[n + i] = r * r - 1.0
        grad[2 * n + i] = r * inverse_sigma


@helper
def compute_gaussian_score(
    n: int,
    k: int,
    aux_count: int,
    aux: Floats,
    value: Floats,
    eta: Floats,
    z: Floats,
    grad: Floats,
    needs_grad: int,
) -> None:
    for i in range(n):
        inverse_sigma = 1.0 / aux[i]
        z[i] = (value[i] - eta[i]) * inverse_sigma
        grad[i], grad[n + i], grad[2 * n + i] = inverse_sigma, -z[i], -inverse_sigma


def _compute_quantile(
    n: int, aux: Floats, z: Floats, error: Floats, grad: Floats, needs_grad: int
) -> None:
    for i in range(n):
        error[i] = aux[i] * z[i]
        grad[i], grad[n + i] = aux[i], error[i]


class NormalError(Continuous):
    """The base of the families whose error is normal on the predictor's scale."""

    def compute_error(self, z: np.ndarray, aux: Arrays) -> np.ndarray:
        return aux[0] * z

    def compute_normal_score(self, error: np.ndarray, aux: Arrays) -> np.ndarray:
        return error / aux[0]


class Gaussian(NormalError):
    """A normal distribution with the predictor as its mean."""

    name = "gaussian"
    kernels = Kernels(
        log_density=Routine(_compute_log_density),
        mean=IDENTITY_MEAN,
        quantile=Routine(_compute_quantile),
        normal_score=Routine(compute_gaussian_score),
        is_quantile_exact=True,
    )
    has_linear_mean = True

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        return pm.Normal.dist(mu=eta[0], sigma=aux[0])
