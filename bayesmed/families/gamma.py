"""The gamma family."""

import math

import numpy as np

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import asinh, exp, log
from bayesmed.data.support import compute_bounded_exp
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Kernels, PredictorScale, Tensor, Tensors
from bayesmed.families.continuous_base import Continuous
from bayesmed.families.shared_kernels import EXP_MEAN, fill_log_gamma
from bayesmed.priors import distributions
from bayesmed.priors.base import Prior


@helper
def compute_gamma_log_density(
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
    fill_log_gamma(n, aux, logp, grad[n:])
    for i in range(n):
        shape, log_value = aux[i], log(value[i])
        ratio = value[i] * exp(-eta[i])
        exponent = log_value - eta[i] - ratio + log(shape)
        logp[i] = shape * exponent - logp[i] - log_value
        grad[i] = (shape * (1.0 - ratio) - 1.0) / value[i]
        grad[n + i] = shape * (exponent + 1.0 - grad[n + i])
        grad[2 * n + i] = shape * (ratio - 1.0)


def _approximate_quantile(
    n: int, aux: Floats, z: Floats, error: Floats, log_jacobian: Floats, needs_grad: int
) -> None:
    # A log-gamma quantile falls like −z² on the left and rises like log z on the right.
    for i in range(n):
        scale = 1.0 / math.sqrt(aux[i])
        angle, root = asinh(0.5 * scale * z[i])
        decay = exp(-2.0 * angle)
        error[i] = (4.0 * angle + 1.0 - decay - scale * scale) / 3.0
        log_jacobian[i] = log(scale * (2.0 + decay) / (3.0 * root))


class Gamma(Continuous):
    """A gamma distribution with a log link for its mean."""

    name = "gamma"
    kernels = Kernels(
        log_density=Routine(compute_gamma_log_density),
        mean=EXP_MEAN,
        quantile=Routine(_approximate_quantile),
    )
    row_parameters = ("shape",)
    is_positive = True
    is_nonnegative = True

    def get_predictor_scales(self, variable: Variable) -> list[PredictorScale]:
        values = variable.observed_values[variable.observed_values > 0]
        return [PredictorScale(variable.name, np.log(values.mean()), np.log(values).std())]

    def get_auxiliary_priors(self, variable: Variable) -> dict[str, Prior]:
        values = variable.observed_values[variable.observed_values > 0]
        marginal_shape = values.mean() ** 2 / values.var()
        return {"shape": distributions.LogNormal(np.log(marginal_shape), 2.0, lower=0.0)}

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        return compute_bounded_exp(eta[0]) * rng.standard_gamma(aux[0], eta[0].shape) / aux[0]

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        return pm.Gamma.dist(alpha=aux[0], beta=aux[0] * pm.math.exp(-eta[0]))
