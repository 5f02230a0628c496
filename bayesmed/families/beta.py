"""The beta family, parameterised by its mean and precision.

References
----------
Ferrari and Cribari-Neto (2004), Beta regression for modelling rates and proportions, Journal of
Applied Statistics 31(7).
"""

import math

import numpy as np

from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import asinh, exp, log, log_expit, sinh_cosh
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Kernels, PredictorScale, Tensor, Tensors
from bayesmed.families.bounded_base import BOUNDED_MEAN, Bounded, divide_by_beta_function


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
        alpha = aux[i] / (1.0 + exp(-eta[i]))
        log_proportion, complement = log_expit(value[i])
        logp[i] = aux[i] * (log_proportion - value[i]) + alpha * value[i]
        grad[i] = alpha - aux[i] * (1.0 - complement)
        grad[3 * n + i], grad[4 * n + i] = log_proportion, log_proportion - value[i]
    divide_by_beta_function(n, aux, eta, logp, grad)


def _approximate_quantile(
    n: int, aux: Floats, z: Floats, error: Floats, log_jacobian: Floats, needs_grad: int
) -> None:
    # The logit of a beta variable has exponential tails, so its quantile grows like z².
    for i in range(n):
        scale = 3.0 / math.sqrt(aux[i])
        angle, root = asinh(0.2 * scale * z[i])
        sinh, cosh = sinh_cosh(2.0 * angle)
        error[i], log_jacobian[i] = 2.5 * sinh, log(scale * cosh / root)


class Beta(Bounded):
    """``log_density``, ``quantile`` and ``draw_values`` describe the rescaled value's logit."""

    name = "beta"
    kernels = Kernels(
        log_density=Routine(_compute_log_density),
        mean=BOUNDED_MEAN,
        quantile=Routine(_approximate_quantile),
    )
    row_parameters = ("precision",)

    def get_predictor_scales(self, variable: Variable) -> list[PredictorScale]:
        return [PredictorScale(variable.name, slope_prior_sd=1.5)]

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        proportion = self._draw_proportion(rng, eta, aux)
        return np.log(proportion / (1 - proportion))

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        return eta[1] + (eta[2] - eta[1]) * pm.Beta.dist(mu=pm.math.sigmoid(eta[0]), nu=aux[0])
