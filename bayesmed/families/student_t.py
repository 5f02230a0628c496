"""The Student t family."""

import math

import numpy as np

from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log, log_gamma
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Kernels, Tensor, Tensors
from bayesmed.families.continuous_base import Continuous
from bayesmed.families.gaussian import Gaussian
from bayesmed.families.shared_kernels import IDENTITY_MEAN
from bayesmed.priors import distributions
from bayesmed.priors.base import Prior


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
    nu = aux[n]
    upper, upper_digamma = log_gamma(0.5 * (nu + 1.0))
    lower, lower_digamma = log_gamma(0.5 * nu)
    constant = upper - lower - 0.5 * math.log(nu * math.pi)
    for i in range(n):
        inverse_sigma = 1.0 / aux[i]
        r = (value[i] - eta[i]) * inverse_sigma
        log_term = log(1.0 + r * r / nu)
        influence = (nu + 1.0) * r / (nu + r * r)
        logp[i] = constant - 0.5 * (nu + 1.0) * log_term + log(inverse_sigma)
        grad[i] = -influence * inverse_sigma
        grad[n + i] = influence * r - 1.0
        grad[2 * n + i] = 0.5 * (
            upper_digamma - lower_digamma - log_term + (influence * r - 1.0) / nu
        )
        grad[3 * n + i] = influence * inverse_sigma


def _approximate_quantile(
    n: int, aux: Floats, z: Floats, error: Floats, log_jacobian: Floats, needs_grad: int
) -> None:
    # Matches the t quantile's cubic term at the centre and its exp(z² / 2ν) growth in the tails.
    nu = aux[n]
    for i in range(n):
        scale, q = aux[i] * (1.0 + 0.25 / nu), z[i] * z[i] / nu
        growth = exp(0.5 * q) / math.sqrt(1.0 + 0.5 * q)
        error[i] = scale * z[i] * growth
        log_jacobian[i] = log(scale * growth * (1.0 + q - 0.5 * q / (1.0 + 0.5 * q)))


class StudentT(Continuous):
    """A t error with scale ``sigma`` and ``nu`` degrees of freedom."""

    name = "student_t"
    kernels = Kernels(
        log_density=Routine(_compute_log_density),
        surrogate_density=Gaussian.kernels.log_density,
        mean=IDENTITY_MEAN,
        quantile=Routine(_approximate_quantile),
    )
    has_linear_mean = True

    def get_auxiliary_priors(self, variable: Variable) -> dict[str, Prior]:
        # Effects are means, so the variance must be finite.
        return super().get_auxiliary_priors(variable) | {
            "nu": distributions.Gamma(2.0, 0.1, lower=2.0)
        }

    def compute_error(self, z: np.ndarray, aux: Arrays) -> np.ndarray:
        from scipy.special import ndtr, stdtrit

        return aux[0] * stdtrit(aux[1], ndtr(z))

    def compute_normal_score(self, error: np.ndarray, aux: Arrays) -> np.ndarray:
        from scipy.special import ndtri, stdtr

        return -np.sign(error) * ndtri(stdtr(aux[1], -np.abs(error) / aux[0]))

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        return eta[0] + aux[0] * rng.standard_t(aux[1], eta[0].shape)

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        return pm.StudentT.dist(nu=aux[1], mu=eta[0], sigma=aux[0])
