"""The sinh-arcsinh family, with the predictor as its median.

At normal score z the error is σ c (sinh(τ asinh(z / c) + ε) − sinh ε) / (τ cosh ε).

References
----------
Jones and Pewsey (2009), Sinh-arcsinh distributions, Biometrika 96(4).
"""

import math

import numpy as np

from bayesmed._jit.compiling import Routine, helper, inline
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import HALF_LOG_2PI, asinh, exp, log, sinh_cosh
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Kernels, Tensor, Tensors
from bayesmed.families.continuous_base import Continuous
from bayesmed.priors import distributions
from bayesmed.priors.base import Prior

# c² at tail = 1. The transformation is nearly polynomial for |z| < c.
_C_SQUARED = 25.0

# ε, τ and c; their derivatives with respect to `skew`; and those with respect to `tail`.
type _Shape = tuple[float, float, float, float, float, float, float, float, float]


@helper
def _differentiate_shape(skew: float, tail: float) -> _Shape:
    """Return the result of ``_compute_shape``, followed by its derivatives."""
    scaled_log_tail = _C_SQUARED * math.log(tail)
    weight = math.exp(math.asinh(scaled_log_tail))
    c, root = math.sqrt(2 * _C_SQUARED * weight / (1 + weight)), math.sqrt(weight)
    sinh = skew * c / root
    cosh = math.sqrt(1 + sinh * sinh)
    d_log_root = 0.5 * _C_SQUARED / (tail * math.sqrt(1 + scaled_log_tail * scaled_log_tail))
    d_eps_d_skew, d_eps_d_tail = c / root / cosh, -sinh / cosh * d_log_root * weight / (1 + weight)
    return (
        math.asinh(sinh),
        root * cosh,
        c,
        d_eps_d_skew,
        root * sinh * d_eps_d_skew,
        0.0,
        d_eps_d_tail,
        root * (cosh * d_log_root + sinh * d_eps_d_tail),
        c * d_log_root / (1 + weight),
    )


@inline
def _backpropagate_shape(
    shape: _Shape, grad_eps: float, grad_tau: float, grad_c: float
) -> tuple[float, ...]:
    """Apply the chain rule from ε, τ and c to ``skew`` and ``tail``."""
    return (
        grad_eps * shape[3] + grad_tau * shape[4],
        grad_eps * shape[6] + grad_tau * shape[7] + grad_c * shape[8],
    )


@helper
def _evaluate_errors(
    n: int, aux: Floats, value: Floats, eta: Floats, out: Floats, grad: Floats, is_density: bool
) -> None:
    """Write the log density to ``out`` if ``is_density``, else the normal score."""
    shape = _differentiate_shape(aux[n], aux[2 * n])
    eps, tau, c = shape[0], shape[1], shape[2]
    sinh, cosh, jacobian = math.sinh(eps), math.cosh(eps), 1.0 if is_density else 0.0
    # The loops are split to shorten dependency chains, so that iterations pipeline.
    for i in range(n):
        grad[i] = tau * cosh / (c * aux[i])
        angle, grad[n + i] = asinh((value[i] - eta[i]) * grad[i] + sinh)
        grad[2 * n + i] = (angle - eps) * (1.0 / tau)
    for i in range(n):
        grad[3 * n + i], grad[4 * n + i] = sinh_cosh(grad[2 * n + i])
    for i in range(n):
        z = c * grad[3 * n + i]
        log_jacobian = log(c / tau * grad[i] * grad[4 * n + i] / grad[n + i])
        out[i] = log_jacobian - 0.5 * z * z - HALF_LOG_2PI if is_density else z
    for i in range(n):
        multiplier = grad[i]
        scaled_error = (value[i] - eta[i]) * multiplier
        root, w, s, cosh_w = grad[n + i], grad[2 * n + i], grad[3 * n + i], grad[4 * n + i]
        grad_angle = (
            s * (1.0 - c * c * cosh_w * cosh_w) / cosh_w if is_density else c * cosh_w
        ) / tau
        grad_y = (grad_angle * root - jacobian * (scaled_error + sinh)) / (root * root)
        grad_log_multiplier = grad_y * scaled_error
        grad[i], grad[4 * n + i] = grad_y * multiplier, -grad_y * multiplier
        grad[n + i] = -(grad_log_multiplier + jacobian)
        grad[2 * n + i], grad[3 * n + i] = _backpropagate_shape(
            shape,
            (grad_log_multiplier + jacobian) * sinh / cosh + grad_y * cosh - grad_angle,
            grad_log_multiplier / tau - grad_angle * w,
            -grad_log_multiplier / c + (-c * s * s if is_density else s),
        )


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
    _evaluate_errors(n, aux, value, eta, logp, grad, True)


@helper
def compute_sinh_arcsinh_score(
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
    _evaluate_errors(n, aux, value, eta, z, grad, False)


def _compute_quantile(
    n: int, aux: Floats, z: Floats, error: Floats, grad: Floats, needs_grad: int
) -> None:
    shape = _differentiate_shape(aux[n], aux[2 * n])
    tanh_eps, tau, c = math.tanh(shape[0]), shape[1], shape[2]
    for i in range(n):
        grad[3 * n + i], grad[i] = asinh(z[i] / c)
    for i in range(n):
        grad[n + i], grad[2 * n + i] = sinh_cosh(tau * grad[3 * n + i])
    for i in range(n):
        sigma, sinh, cosh, angle = aux[i], grad[n + i], grad[2 * n + i], grad[3 * n + i]
        unit_error = (sinh + tanh_eps * (cosh - 1.0)) * (c / tau)
        derivative = cosh + tanh_eps * sinh
        grad_z = sigma * derivative / grad[i]
        grad[2 * n + i], grad[3 * n + i] = _backpropagate_shape(
            shape,
            sigma * (1.0 - tanh_eps * tanh_eps) * (cosh - 1.0) * (c / tau),
            sigma * (c * angle * derivative - unit_error) / tau,
            (sigma * unit_error - z[i] * grad_z) / c,
        )
        error[i], grad[i], grad[n + i] = sigma * unit_error, grad_z, sigma * unit_error


def _compute_mean(n: int, aux: Floats, eta: Floats, mean: Floats) -> None:
    shape = _differentiate_shape(aux[n], aux[2 * n])
    # The trapezoid rule in asinh(z) converges faster than exponentially.
    tau, c, integral = shape[1], shape[2], 0.0
    for node in range(1, 25):
        z, jacobian = sinh_cosh(0.14 * node)
        integral += (sinh_cosh(tau * asinh(z / c)[0])[1] - 1.0) * jacobian * exp(-0.5 * z * z)
    shift = c * math.tanh(shape[0]) * 0.28 * integral / (tau * math.sqrt(2 * math.pi))
    for i in range(n):
        mean[i] = eta[i] + aux[i] * shift


def _compute_shape(skew: np.ndarray, tail: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return ε, τ and c."""
    weight = np.exp(np.arcsinh(_C_SQUARED * np.log(tail)))
    c = np.sqrt(2 * _C_SQUARED * weight / (1 + weight))
    return np.arcsinh(skew * c / np.sqrt(weight)), np.sqrt(weight + (skew * c) ** 2), c


class SinhArcsinh(Continuous):
    """Near z = 0 the error is σ (z + skew z² / 2 + (skew² + log tail) z³ / 6).

    At ``tail`` = 1 it approximates a shifted lognormal, and is normal if ``skew`` = 0. A smaller
    ``tail`` approximates a gamma distribution, and a larger one a t distribution.
    """

    name = "sinh_arcsinh"
    kernels = Kernels(
        log_density=Routine(_compute_log_density),
        mean=Routine(_compute_mean),
        quantile=Routine(_compute_quantile),
        normal_score=Routine(compute_sinh_arcsinh_score),
        is_quantile_exact=True,
    )
    has_linear_mean = True

    def get_auxiliary_priors(self, variable: Variable) -> dict[str, Prior]:
        return super().get_auxiliary_priors(variable) | {
            "skew": distributions.Normal(0.0, 0.5),
            "tail": distributions.LogNormal(0.0, 0.3, lower=0.0),
        }

    def compute_error(self, z: np.ndarray, aux: Arrays) -> np.ndarray:
        eps, tau, c = _compute_shape(*aux[1:])
        angle = tau * np.arcsinh(z / c)
        return aux[0] * c / tau * (np.sinh(angle) + np.tanh(eps) * (np.cosh(angle) - 1))

    def compute_normal_score(self, error: np.ndarray, aux: Arrays) -> np.ndarray:
        eps, tau, c = _compute_shape(*aux[1:])
        sinh = error * (tau * np.cosh(eps) / (aux[0] * c)) + np.sinh(eps)
        return c * np.sinh((np.arcsinh(sinh) - eps) / tau)

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        from bayesmed.families.pymc_distributions import make_normal_transform

        return make_normal_transform(self, eta, aux)


class SinhArcsinhByArm(SinhArcsinh):
    """Each treatment arm has a separate ``sigma``, ``skew`` and ``tail``."""

    name = "sinh_arcsinh_by_arm"
    has_auxiliary_by_arm = True
