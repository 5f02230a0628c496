"""The negative binomial family."""

import numpy as np

from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import log, log_expit, log_gamma
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Kernels, Tensor, Tensors
from bayesmed.families.poisson import Poisson
from bayesmed.families.shared_kernels import EXP_MEAN, fill_log_gamma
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
    fill_log_gamma(n, aux, logp, grad[n:])
    for i in range(n):
        numerator, derivative = log_gamma(value[i] + aux[i])
        logp[i], grad[n + i] = numerator - logp[i], derivative - grad[n + i]
    for i in range(n):
        logp[i] -= log_gamma(value[i] + 1.0)[0]
    for i in range(n):
        shape = aux[i]
        log_odds = eta[i] - log(shape)
        log_success, failure = log_expit(-log_odds)
        logp[i] += (shape + value[i]) * log_success + value[i] * log_odds
        grad[2 * n + i] = value[i] - (shape + value[i]) * failure
        grad[n + i] = shape * (grad[n + i] + log_success) - grad[2 * n + i]


class NegativeBinomial(Poisson):
    """A gamma-Poisson mixture with a log link, whose variance is mean + mean² / ``shape``."""

    name = "negative_binomial"
    kernels = Kernels(log_density=Routine(_compute_log_density), mean=EXP_MEAN)
    row_parameters = ("shape",)

    def get_auxiliary_priors(self, variable: Variable) -> dict[str, Prior]:
        return {"shape": distributions.LogNormal(1.0, 1.5, lower=0.0)}

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        frailty = rng.standard_gamma(aux[0], eta[0].shape) / aux[0]
        return super().draw_values(rng, [eta[0] + np.log(frailty + 1e-300)], [])

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        return pm.NegativeBinomial.dist(mu=pm.math.exp(eta[0]), alpha=aux[0])
