"""Heckman selection: a probit response model whose error is correlated with the variable's.

``eta`` is the response model's predictor, the variable's predictor, and the variable's value on its
latent scale. ``aux`` is the variable's auxiliary parameters, then ρ.

References
----------
Heckman (1979), Sample selection bias as a specification error, Econometrica 47(1).
Plackett (1954), A reduction formula for normal multivariate integrals, Biometrika 41(3/4).
"""

import math
from dataclasses import replace

import numpy as np

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import HALF_LOG_2PI, exp, log, log_normal_cdf, normal_cdf
from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.families.base import Arrays, Kernels, Tensor, Tensors
from bayesmed.families.bernoulli import Probit
from bayesmed.families.continuous_base import Continuous
from bayesmed.families.flexible import Flexible, compute_flexible_score
from bayesmed.families.gaussian import Gaussian, compute_gaussian_score
from bayesmed.families.sinh_arcsinh import SinhArcsinh, compute_sinh_arcsinh_score
from bayesmed.priors import distributions
from bayesmed.priors.base import Prior

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)


@helper
def _correlate_response(
    n: int, aux_count: int, aux: Floats, value: Floats, eta: Floats, logp: Floats, grad: Floats
) -> None:
    """Replace the variable's normal score in ``logp`` by the response's log probability."""
    rho = aux[(aux_count - 1) * n]
    grad_rho, grad_eta = grad[aux_count * n :], grad[(aux_count + 1) * n :]
    inverse_sd = 1.0 / math.sqrt(1.0 - rho * rho)
    for i in range(n):
        sign, z = 2.0 * value[i] - 1.0, logp[i]
        logp[i], mills_ratio = log_normal_cdf(sign * (eta[i] + rho * z) * inverse_sd)
        grad_eta[i] = sign * mills_ratio * inverse_sd
        grad_rho[i] = grad_eta[i] * (z + rho * eta[i]) * inverse_sd * inverse_sd
    for j in range(aux_count):
        derivative = grad[j * n :]
        for i in range(n):
            derivative[i] *= rho * grad_eta[i]
    for i in range(n):
        grad_eta[n + i], grad_eta[2 * n + i] = -grad[i], grad[i]


def _compute_gaussian_log_density(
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
    compute_gaussian_score(n, k, aux_count, aux, eta[2 * n :], eta[n:], logp, grad, needs_grad)
    _correlate_response(n, aux_count, aux, value, eta, logp, grad)


def _compute_sinh_arcsinh_log_density(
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
    compute_sinh_arcsinh_score(n, k, aux_count, aux, eta[2 * n :], eta[n:], logp, grad, needs_grad)
    _correlate_response(n, aux_count, aux, value, eta, logp, grad)


def _compute_flexible_log_density(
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
    compute_flexible_score(n, k, aux_count, aux, eta[2 * n :], eta[n:], logp, grad, needs_grad)
    _correlate_response(n, aux_count, aux, value, eta, logp, grad)


def _compute_binary_log_density(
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
    # P(R | Y) is a bivariate normal orthant probability over Φ. By Plackett's identity, that is an
    # integral over the correlation, which `logp` accumulates.
    rho = aux[0]
    angle = math.asin(rho)
    for i in range(n):
        logp[i] = 0.0
    for node in range(len(_NODES)):
        r = math.sin(0.5 * angle * (_NODES[node] + 1.0))
        weight = _WEIGHTS[node] * angle / (4.0 * math.pi)
        for i in range(n):
            a, b = eta[i], eta[n + i]
            logp[i] += weight * exp((r * a * b - 0.5 * (a * a + b * b)) / (1.0 - r * r))
    inverse_sd = 1.0 / math.sqrt(1.0 - rho * rho)
    for i in range(n):
        response_sign, event_sign = 2.0 * value[i] - 1.0, 2.0 * eta[2 * n + i] - 1.0
        a, b, r = response_sign * eta[i], event_sign * eta[n + i], response_sign * event_sign * rho
        orthant = max(normal_cdf(a) * normal_cdf(b) + response_sign * event_sign * logp[i], 1e-15)
        log_margin, mills_ratio = log_normal_cdf(b)
        ratio_a = exp(-0.5 * a * a - HALF_LOG_2PI) / orthant
        ratio_b = exp(-0.5 * b * b - HALF_LOG_2PI) / orthant
        conditional_z = (b - r * a) * inverse_sd
        logp[i] = min(log(orthant) - log_margin, 0.0)
        grad_r = ratio_a * exp(-0.5 * conditional_z * conditional_z - HALF_LOG_2PI) * inverse_sd
        grad[n + i] = response_sign * event_sign * grad_r
        grad[2 * n + i] = response_sign * ratio_a * normal_cdf(conditional_z)
        grad[3 * n + i] = event_sign * (
            ratio_b * normal_cdf((a - r * b) * inverse_sd) - mills_ratio
        )
        grad[4 * n + i] = 0.0


# Keyed by the `normal_score` kernel of the variable's family, which the log density links in.
_CONTINUOUS_KERNELS = {
    family.kernels.normal_score: replace(Probit.kernels, log_density=Routine(log_density))
    for family, log_density in (
        (Gaussian, _compute_gaussian_log_density),
        (SinhArcsinh, _compute_sinh_arcsinh_log_density),
        (Flexible, _compute_flexible_log_density),
    )
}


class _CorrelatedProbit(Probit):
    """A probit model conditional on the normal score of the variable's error."""

    name = "heckman"

    def get_auxiliary_priors(self, variable: Variable) -> dict[str, Prior]:
        return {"rho": distributions.Beta(2.0, 2.0, lower=-1.0, upper=1.0)}

    def _draw_normal_score(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        """Draw the error's normal score given the value, which determines it if continuous."""
        raise NotImplementedError

    def compute_probability(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        rho = aux[-1]
        predictor = (eta[0] + rho * self._draw_normal_score(rng, eta, aux)) / np.sqrt(1 - rho**2)
        return super().compute_probability(rng, [predictor], [])


class ContinuousHeckman(_CorrelatedProbit):
    """The response model of a variable of the continuous family ``source``."""

    def __init__(self, source: Continuous) -> None:
        if source.kernels.normal_score not in _CONTINUOUS_KERNELS:
            raise SpecificationError(
                f"Heckman selection has no kernel for the {source.name} family. Use 'flexible', "
                "'gaussian', 'sinh_arcsinh' or 'lognormal', or another missingness model."
            )
        self.source, self.row_parameters = source, source.row_parameters

    @property
    def kernels(self) -> Kernels:  # type: ignore[override]
        return _CONTINUOUS_KERNELS[self.source.kernels.normal_score]

    def _draw_normal_score(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        return self.source.compute_normal_score(eta[2] - eta[1], aux[:-1])

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        from bayesmed.families.pymc_distributions import make_probit_distribution

        rho, z = aux[-1], self.source.compute_normal_score(eta[2] - eta[1], aux[:-1])
        return make_probit_distribution((eta[0] + rho * z) / (1 - rho**2) ** 0.5)


class BinaryHeckman(_CorrelatedProbit):
    """The response model of a probit variable: bivariate probit with sample selection."""

    kernels = replace(Probit.kernels, log_density=Routine(_compute_binary_log_density))

    def _draw_normal_score(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        from scipy.special import ndtr, ndtri

        sign = 2 * eta[2] - 1
        return -sign * ndtri(rng.random(sign.shape) * ndtr(sign * eta[1]))

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        # PyMC has no bivariate normal CDF, so this is Plackett's integral, as in the kernel.
        angle, sign, a, b = pt.arcsin(aux[0]), 2 * eta[2] - 1, eta[0][:, None], eta[1][:, None]
        r = pt.sin(0.5 * angle * (_NODES + 1))
        integrand = pt.exp((r * a * b - 0.5 * (a * a + b * b)) / (1 - r * r))
        covariance = sign * angle / (4 * math.pi) * (integrand @ _WEIGHTS)
        margin = pm.math.invprobit(sign * eta[1])
        observed, missing = (
            pt.maximum(margin * pm.math.invprobit(side * eta[0]) + side * covariance, 1e-15)
            for side in (1, -1)
        )
        return pm.Bernoulli.dist(logit_p=pt.log(observed) - pt.log(missing))
