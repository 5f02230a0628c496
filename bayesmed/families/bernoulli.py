"""The Bernoulli family, with a logit or a probit link."""

import numpy as np

from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log_expit, log_normal_cdf, normal_cdf
from bayesmed._utils.messages import format_items
from bayesmed.data.variables import Variable
from bayesmed.errors import DataError
from bayesmed.families.base import Arrays, Kernels, PredictorScale, Tensor, Tensors, compute_expit
from bayesmed.families.discrete_base import LevelFamily


def _compute_logit_log_density(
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
        sign = 2.0 * value[i] - 1.0
        logp[i], derivative = log_expit(sign * eta[i])
        grad[n + i] = sign * derivative


def _compute_logit_mean(n: int, aux: Floats, eta: Floats, mean: Floats) -> None:
    for i in range(n):
        mean[i] = 1.0 / (1.0 + exp(-eta[i]))


def _compute_probit_log_density(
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
        sign = 2.0 * value[i] - 1.0
        logp[i], derivative = log_normal_cdf(sign * eta[i])
        grad[n + i] = sign * derivative


def _compute_probit_mean(n: int, aux: Floats, eta: Floats, mean: Floats) -> None:
    for i in range(n):
        mean[i] = normal_cdf(eta[i])


class Bernoulli(LevelFamily):
    """The predictor is the log-odds of the event."""

    name = "bernoulli"
    kernels = Kernels(
        log_density=Routine(_compute_logit_log_density), mean=Routine(_compute_logit_mean)
    )

    def validate_support(self, variable: Variable) -> None:
        if len(variable.levels) != 2:
            raise DataError(
                f"Column {variable.name!r} contains {format_items(variable.levels)}, but the "
                f"{self.name} family requires two values. Recode it, or use 'categorical' or "
                "'ordinal'."
            )

    def compute_probability(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        """Return the event's probability. A subclass may draw a latent error from ``rng``."""
        return compute_expit(eta[0])

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        return (rng.random(eta[0].shape) < self.compute_probability(rng, eta, aux)).astype(float)

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        return pm.Bernoulli.dist(logit_p=eta[0])


class Probit(Bernoulli):
    """The event's probability is Φ(predictor)."""

    name = "bernoulli_probit"
    kernels = Kernels(
        log_density=Routine(_compute_probit_log_density), mean=Routine(_compute_probit_mean)
    )

    def get_predictor_scales(self, variable: Variable) -> list[PredictorScale]:
        return [PredictorScale(variable.name, unit=0.6)]

    def compute_probability(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        from scipy.special import ndtr

        return ndtr(eta[0])

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        from bayesmed.families.pymc_distributions import make_probit_distribution

        return make_probit_distribution(eta[0])
