"""The flexible family, which is the default for a numeric variable.

At normal score z the error is σ (sinh(q + ε) − mean) / SD, with q = τ asinh((z − pivot) / c). σ
and ε vary by row. The mean and the variance of sinh(q + ε) are linear and quadratic in (cosh ε,
sinh ε), with moments of q as coefficients, so a kernel call needs only one quadrature. Loops are
split so that each vectorises and its iterations pipeline.

References
----------
Jones and Pewsey (2009), Sinh-arcsinh distributions, Biometrika 96(4).
"""

import math

import numpy as np

from bayesmed._jit.compiling import Routine, helper, inline
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import HALF_LOG_2PI, asinh, log, sinh_cosh
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Kernels, Tensor, Tensors
from bayesmed.families.continuous_base import Continuous
from bayesmed.families.gaussian import Gaussian
from bayesmed.families.shared_kernels import IDENTITY_MEAN
from bayesmed.priors import distributions
from bayesmed.priors.base import Prior

# c² at tail = width = 1. With 1, as in Jones and Pewsey, the short tail decays too slowly, which
# biases the selection coefficient.
_C_SQUARED = 5.0
# A trapezoid rule in asinh(z) for an expectation over a standard normal z.
_ANGLES = 0.25 * (np.arange(24) - 11.5)
_NODES = np.sinh(_ANGLES)
_WEIGHTS = np.exp(-(_NODES**2) / 2) * np.cosh(_ANGLES)
_WEIGHTS /= _WEIGHTS.sum()

# The means of sinh q and cosh q, their variances, and their covariance; or derivatives of these.
type _Moments = tuple[float, float, float, float, float]


@helper
def _compute_shape(n: int, aux: Floats) -> tuple[float, float, float, float]:
    """Return τ and c, and the derivatives of their logs with respect to ``tail``."""
    tail, width = aux[2 * n], aux[4 * n]
    scaled_log_tail = _C_SQUARED * math.log(tail)
    root = math.sqrt(1.0 + scaled_log_tail * scaled_log_tail)
    square = scaled_log_tail + root if scaled_log_tail > 0.0 else 1.0 / (root - scaled_log_tail)
    c, d_tau = math.sqrt(2.0 * _C_SQUARED * square / (1.0 + square)), _C_SQUARED / (tail * root)
    return math.sqrt(square), width * c, 0.5 * d_tau, 0.5 * d_tau / (1.0 + square)


@helper
def _compute_moments(tau: float, c: float, pivot: float) -> _Moments:
    first, second, square, product = 0.0, 0.0, 0.0, 0.0
    for node in range(len(_NODES)):
        sinh, cosh = sinh_cosh(tau * asinh((_NODES[node] - pivot) / c)[0])
        first += _WEIGHTS[node] * sinh
        second += _WEIGHTS[node] * cosh
        square += _WEIGHTS[node] * sinh * sinh
        product += _WEIGHTS[node] * sinh * cosh
    return first, second, square - first**2, square + 1.0 - second**2, product - first * second


@helper
def _differentiate_moments(
    tau: float, c: float, pivot: float, moments: _Moments, d_tau: float, d_c: float, d_pivot: float
) -> _Moments:
    """Return the directional derivative of the moments in (log τ, log c, ``pivot``)."""
    first, second, square, product = 0.0, 0.0, 0.0, 0.0
    for node in range(len(_NODES)):
        scaled = (_NODES[node] - pivot) / c
        angle, root = asinh(scaled)
        sinh, cosh = sinh_cosh(tau * angle)
        d_q = _WEIGHTS[node] * tau * (d_tau * angle - (d_c * scaled + d_pivot / c) / root)
        first += d_q * cosh
        second += d_q * sinh
        square += 2.0 * d_q * sinh * cosh
        product += d_q * (sinh * sinh + cosh * cosh)
    return (
        first,
        second,
        square - 2.0 * moments[0] * first,
        square - 2.0 * moments[1] * second,
        product - moments[0] * second - moments[1] * first,
    )


@inline
def _combine_mean(moments: _Moments, sinh: float, cosh: float) -> float:
    return cosh * moments[0] + sinh * moments[1]


@inline
def _combine_variance(moments: _Moments, sinh: float, cosh: float) -> float:
    return cosh * (cosh * moments[2] + 2.0 * sinh * moments[4]) + sinh * sinh * moments[3]


@inline
def _differentiate_by_skew(moments: _Moments) -> _Moments:
    """Return the coefficients of the mean's and the variance's derivatives with respect to ε."""
    cross_term = 2.0 * moments[4]
    return moments[1], moments[0], cross_term, cross_term, moments[2] + moments[3]


@helper
def _add_moment_derivatives(
    n: int,
    d_moments: _Moments,
    sinhs: Floats,
    grad_mean: Floats,
    grad_variance: Floats,
    out: Floats,
) -> None:
    """Add to ``out`` one parameter's derivative through each row's mean and variance."""
    for i in range(n):
        sinh, cosh = sinhs[i], math.sqrt(1.0 + sinhs[i] * sinhs[i])
        out[i] += grad_mean[i] * _combine_mean(d_moments, sinh, cosh)
        out[i] += grad_variance[i] * _combine_variance(d_moments, sinh, cosh)


@helper
def _backpropagate_moments(
    n: int,
    aux: Floats,
    moments: _Moments,
    grad_mean: Floats,
    grad_variance: Floats,
    sinhs: Floats,
    grad: Floats,
) -> None:
    """Add the moments' terms to ``grad`` for ``skew``, ``tail``, ``pivot`` and ``width``."""
    (tau, c, d_tau, d_c), pivot = _compute_shape(n, aux), aux[3 * n]
    d_width = _differentiate_moments(tau, c, pivot, moments, 0.0, 1.0 / aux[4 * n], 0.0)
    d_tail = _differentiate_moments(tau, c, pivot, moments, d_tau, d_c, 0.0)
    d_pivot = _differentiate_moments(tau, c, pivot, moments, 0.0, 0.0, 1.0)
    d_skew = _differentiate_by_skew(moments)
    _add_moment_derivatives(n, d_skew, sinhs, grad_mean, grad_variance, grad[2 * n :])
    _add_moment_derivatives(n, d_tail, sinhs, grad_mean, grad_variance, grad[3 * n :])
    _add_moment_derivatives(n, d_pivot, sinhs, grad_mean, grad_variance, grad[4 * n :])
    _add_moment_derivatives(n, d_width, sinhs, grad_mean, grad_variance, grad[5 * n :])


@helper
def _evaluate_errors(
    n: int,
    aux: Floats,
    value: Floats,
    eta: Floats,
    out: Floats,
    grad: Floats,
    jacobian: float,
    needs_grad: int,
) -> None:
    """Write the log density if ``jacobian`` is 1, or the normal score if it is 0."""
    (tau, c, d_tau, d_c), pivot, skew = _compute_shape(n, aux), aux[3 * n], aux[n:]
    moments, inverse_tau = _compute_moments(tau, c, pivot), 1.0 / tau
    # The row vectors of `grad` store intermediate results until the derivatives overwrite them.
    multipliers, inputs, roots = grad, grad[n:], grad[2 * n :]
    sinhs, angles, skew_sinhs = grad[3 * n :], grad[4 * n :], grad[6 * n :]
    grad_mean, grad_variance = aux[6 * n :], aux[7 * n :]
    grad_width, inverse_width = grad[5 * n :], 1.0 / aux[4 * n]
    for i in range(n):
        skew_sinhs[i], roots[i] = sinh_cosh(skew[i])
    for i in range(n):
        grad_variance[i] = _combine_variance(moments, skew_sinhs[i], roots[i])
        multipliers[i] = math.sqrt(grad_variance[i]) / aux[i]
    for i in range(n):
        mean = _combine_mean(moments, skew_sinhs[i], roots[i])
        inputs[i] = (value[i] - eta[i]) * multipliers[i] + mean
    for i in range(n):
        angles[i], roots[i] = asinh(inputs[i])
    for i in range(n):
        angles[i] = (angles[i] - skew[i]) * inverse_tau
    for i in range(n):
        sinhs[i], grad_mean[i] = sinh_cosh(angles[i])
    for i in range(n if jacobian else 0):
        out[i] = log(c * inverse_tau * grad_mean[i] * multipliers[i] / roots[i])
    for i in range(n):
        z = pivot + c * sinhs[i]
        out[i] = out[i] - 0.5 * z * z - HALF_LOG_2PI if jacobian else z
    if not needs_grad:
        return
    for i in range(n):
        sinh, cosh, inverse_root = sinhs[i], grad_mean[i], 1.0 / roots[i]
        grad_z = 1.0 - jacobian * (1.0 + pivot + c * sinh)
        grad_angle = grad_z * c * cosh + jacobian * sinh / cosh
        grad_mean[i] = (
            grad_angle * inverse_tau - jacobian * inputs[i] * inverse_root
        ) * inverse_root
        grad_width[i] = grad_z * c * sinh + jacobian
        sinhs[i] = grad_width[i] * d_c - (grad_angle * angles[i] + jacobian) * d_tau
        roots[i], angles[i] = -grad_angle * inverse_tau, grad_z
    for i in range(n):
        grad_width[i] *= inverse_width
    for i in range(n):
        multipliers[i] *= grad_mean[i]
        inputs[i] = -multipliers[i] * (value[i] - eta[i]) - jacobian
        grad_variance[i] = -0.5 * inputs[i] / grad_variance[i]
    _backpropagate_moments(n, aux, moments, grad_mean, grad_variance, skew_sinhs, grad)
    for i in range(n):
        skew_sinhs[i] = -multipliers[i]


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
    _evaluate_errors(n, aux, value, eta, logp, grad, 1.0, needs_grad)


@helper
def compute_flexible_score(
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
    _evaluate_errors(n, aux, value, eta, z, grad, 0.0, needs_grad)


def _compute_quantile(
    n: int, aux: Floats, z: Floats, error: Floats, grad: Floats, needs_grad: int
) -> None:
    (tau, c, d_tau, d_c), pivot, skew = _compute_shape(n, aux), aux[3 * n], aux[n:]
    moments, inverse_c = _compute_moments(tau, c, pivot), 1.0 / c
    roots, grad_log_sigma, coshs = grad, grad[n:], grad[2 * n :]
    angles, means = grad[3 * n :], grad[4 * n :]
    scales, variances, skew_sinhs = aux[6 * n :], aux[7 * n :], aux[8 * n :]
    grad_width, inverse_width = grad[5 * n :], 1.0 / aux[4 * n]
    for i in range(n):
        angles[i], roots[i] = asinh((z[i] - pivot) * inverse_c)
    for i in range(n):
        skew_sinhs[i], coshs[i] = sinh_cosh(skew[i])
    for i in range(n):
        variances[i] = _combine_variance(moments, skew_sinhs[i], coshs[i])
        means[i] = _combine_mean(moments, skew_sinhs[i], coshs[i])
    for i in range(n):
        error[i], coshs[i] = sinh_cosh(tau * angles[i] + skew[i])
    for i in range(n):
        scales[i] = aux[i] / math.sqrt(variances[i])
        error[i] = scales[i] * (error[i] - means[i])
    if not needs_grad:
        return
    for i in range(n):
        coshs[i] *= scales[i]
        roots[i] = coshs[i] * tau * inverse_c / roots[i]
        angles[i] = coshs[i] * tau * angles[i] * d_tau - roots[i] * (z[i] - pivot) * d_c
    for i in range(n):
        grad_width[i] = -roots[i] * (z[i] - pivot) * inverse_width
    for i in range(n):
        grad_log_sigma[i], means[i] = error[i], -roots[i]
        scales[i], variances[i] = -scales[i], -0.5 * error[i] / variances[i]
    _backpropagate_moments(n, aux, moments, scales, variances, skew_sinhs, grad)


def _compute_constants(
    skew: np.ndarray, tail: np.ndarray, pivot: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return τ and c, and the mean and the SD of sinh(τ asinh((Z − pivot) / c) + skew).

    τ and c are coupled so that a symmetric error is approximately z + log(tail) z³ / 6.
    """
    square = np.exp(np.arcsinh(_C_SQUARED * np.log(tail)))
    tau, c = np.sqrt(square), width * np.sqrt(2 * _C_SQUARED * square / (1 + square))
    angles = tau[..., None] * np.arcsinh((_NODES - pivot[..., None]) / c[..., None])
    mgf = {k: np.exp(k * angles) @ _WEIGHTS for k in (1, -1, 2, -2)}
    exp_skew = np.exp(skew)
    mean = (exp_skew * mgf[1] - mgf[-1] / exp_skew) / 2
    return tau, c, mean, np.sqrt((exp_skew**2 * mgf[2] + mgf[-2] / exp_skew**2 - 2) / 4 - mean**2)


class Flexible(Continuous):
    """A sinh-arcsinh error with mean 0 and SD ``sigma``, whose scale and skew vary by row.

    ``pivot`` is the normal score at the transformation's centre, so a sharp edge or an antimode can
    lie off the median. ``width`` multiplies c; below 1 an edge is sharper.

    It is a working model: it imputes the missing values, and the mean's coefficients are then
    estimated by least squares.
    """

    name = "flexible"
    kernels = Kernels(
        log_density=Routine(_compute_log_density),
        surrogate_density=Gaussian.kernels.log_density,
        mean=IDENTITY_MEAN,
        quantile=Routine(_compute_quantile),
        normal_score=Routine(compute_flexible_score),
        is_quantile_exact=True,
    )
    has_linear_mean = True
    is_working_model = True
    row_parameters = ("sigma", "skew")
    # These are unidentified if the error is normal, and sampling that funnel triples the draws.
    profiled_parameters = ("pivot", "width")

    def get_auxiliary_priors(self, variable: Variable) -> dict[str, Prior]:
        return super().get_auxiliary_priors(variable) | {
            "skew": distributions.Normal(0.0, 1.0),
            "tail": distributions.LogNormal(0.0, 0.3, lower=0.0),
            "pivot": distributions.Normal(0.0, 1.25),
            # Bounded, because the likelihood of heaped values diverges as the width tends to 0.
            "width": distributions.Beta(2.0, 2.0, lower=0.35, upper=1.65),
        }

    def compute_error(self, z: np.ndarray, aux: Arrays) -> np.ndarray:
        tau, c, mean, sd = _compute_constants(*aux[1:])
        return aux[0] / sd * (np.sinh(tau * np.arcsinh((z - aux[3]) / c) + aux[1]) - mean)

    def compute_normal_score(self, error: np.ndarray, aux: Arrays) -> np.ndarray:
        tau, c, mean, sd = _compute_constants(*aux[1:])
        return aux[3] + c * np.sinh((np.arcsinh(error * sd / aux[0] + mean) - aux[1]) / tau)

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        from bayesmed.families.pymc_distributions import make_normal_transform

        return make_normal_transform(self, eta, aux)
