"""Two-part families: a logistic model for ``value > 0``, and a family for the positive values.

References
----------
Cragg (1971), Some statistical models for limited dependent variables with application to the
demand for durable goods, Econometrica 39(5).
"""

import numpy as np

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log, log_expit
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Kernels, PredictorScale, Tensor, Tensors, compute_expit
from bayesmed.families.continuous_base import Continuous
from bayesmed.families.gamma import Gamma, compute_gamma_log_density
from bayesmed.families.lognormal import (
    Lognormal,
    compute_lognormal_log_density,
    compute_lognormal_mean,
)
from bayesmed.families.shared_kernels import compute_exp_mean

# Sentinel for a positive value whose magnitude is marginalised, because no child depends on it.
_ANY_POSITIVE = 1e100


@helper
def _add_hurdle(n: int, value: Floats, eta: Floats, logp: Floats, grad: Floats) -> None:
    for i in range(n):
        sign = 1.0 if value[i] > 0.0 else -1.0
        has_magnitude = (value[i] > 0.0) & (value[i] < _ANY_POSITIVE)
        log_probability, derivative = log_expit(sign * eta[n + i])
        logp[i] = log_probability + (logp[i] if has_magnitude else 0.0)
        grad[3 * n + i] = sign * derivative
    for j in range(3):
        for i in range(n):
            has_magnitude = (value[i] > 0.0) & (value[i] < _ANY_POSITIVE)
            grad[j * n + i] = grad[j * n + i] if has_magnitude else 0.0


@helper
def _scale_by_hurdle(n: int, eta: Floats, mean: Floats) -> None:
    for i in range(n):
        mean[i] /= 1.0 + exp(-eta[n + i])


def _compute_hurdle_gamma_log_density(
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
    compute_gamma_log_density(n, k, aux_count, aux, value, eta, logp, grad, needs_grad)
    _add_hurdle(n, value, eta, logp, grad)


def _compute_hurdle_gamma_mean(n: int, aux: Floats, eta: Floats, mean: Floats) -> None:
    compute_exp_mean(n, aux, eta, mean)
    _scale_by_hurdle(n, eta, mean)


def _compute_hurdle_lognormal_log_density(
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
    compute_lognormal_log_density(n, k, aux_count, aux, value, eta, logp, grad, needs_grad)
    _add_hurdle(n, value, eta, logp, grad)


def _compute_hurdle_lognormal_mean(n: int, aux: Floats, eta: Floats, mean: Floats) -> None:
    compute_lognormal_mean(n, aux, eta, mean)
    _scale_by_hurdle(n, eta, mean)


# Exact, but declared approximate so that `log_density` weights the nodes by P(value > 0).
def _compute_lognormal_quantile(
    n: int, aux: Floats, z: Floats, error: Floats, log_jacobian: Floats, needs_grad: int
) -> None:
    for i in range(n):
        error[i], log_jacobian[i] = aux[i] * z[i], log(aux[i])


class _Hurdle(Continuous):
    """A mixin that appends a predictor for the log-odds of a positive value."""

    is_two_part = True

    def validate_support(self, variable: Variable) -> None:
        values = variable.observed_values
        self.raise_if_outside_support(
            variable, values < 0, "non-negative values", "Use 'flexible'."
        )
        if len(np.unique(values[values > 0])) < 2:
            self.raise_if_outside_support(
                variable, values >= 0, "two distinct positive values", "Use 'bernoulli'."
            )

    def get_predictor_scales(self, variable: Variable) -> list[PredictorScale]:
        return [*super().get_predictor_scales(variable), PredictorScale(f"{variable.name} > 0")]

    def make_summation_rule(self, variable: Variable, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.array([0.0, _ANY_POSITIVE]), np.ones(2)

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        return super().draw_values(rng, eta, aux) * (
            rng.random(eta[1].shape) < compute_expit(eta[1])
        )

    def make_pymc_positive_part(self, eta: Tensors, aux: Tensors) -> Tensor:
        """Return the distribution of the positive values."""
        return super().make_pymc_distribution(eta, aux)


class HurdleGamma(_Hurdle, Gamma):
    """Zero, or a gamma distribution with a log link for its mean."""

    name = "hurdle_gamma"
    kernels = Kernels(
        log_density=Routine(_compute_hurdle_gamma_log_density),
        mean=Routine(_compute_hurdle_gamma_mean),
        quantile=Gamma.kernels.quantile,
    )

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        rate = aux[0] * pm.math.exp(-eta[0])
        return pm.HurdleGamma.dist(psi=pm.math.sigmoid(eta[1]), alpha=aux[0], beta=rate)


class HurdleLognormal(_Hurdle, Lognormal):
    """Zero, or a lognormal distribution."""

    name = "hurdle_lognormal"
    kernels = Kernels(
        log_density=Routine(_compute_hurdle_lognormal_log_density),
        mean=Routine(_compute_hurdle_lognormal_mean),
        quantile=Routine(_compute_lognormal_quantile),
    )

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        return pm.HurdleLogNormal.dist(psi=pm.math.sigmoid(eta[1]), mu=eta[0], sigma=aux[0])
