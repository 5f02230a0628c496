"""Compiled log priors, and the transform from unconstrained coordinates x to the prior space ψ.

No other module of ``priors`` imports this one, or Numba. The priors are independent in ψ, except
that a group effect is its SD times a standard normal.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri_exp

from bayesmed._jit.compiling import helper
from bayesmed._jit.memory import Floats, Pointer
from bayesmed._jit.normal import log_normal_cdf
from bayesmed._jit.records import Record
from bayesmed._jit.vector_math import HALF_LOG_2PI
from bayesmed.priors.base import Prior
from bayesmed.priors.distributions import DISTRIBUTIONS


class PriorRecord(Record):
    """The prior of ``ψ[index]``."""

    kind: int
    index: int
    parameter_0: float  # the distribution's fields, in order
    parameter_1: float
    parameter_2: float
    lower: float
    upper: float
    shift: float  # with `scale`, `Prior.transform`
    scale: float
    rayleigh_scale: (
        float  # if positive, a group SD is transformed on this scale instead of by a log
    )


_SQRT_2 = math.sqrt(2.0)
_FLAT, _NORMAL, _STUDENT_T, _LAPLACE, _LOGNORMAL, _GAMMA, _BETA, _GROUP = range(len(DISTRIBUTIONS))


def pack_priors(priors: Mapping[int, Prior], rayleigh_scales: Mapping[int, float]) -> np.ndarray:
    """Return the ``PriorRecord`` of each prior. Both arguments are keyed by the index in ψ."""
    kinds, records = list(DISTRIBUTIONS), []
    for index, prior in priors.items():
        parameters, bounds = (*prior.parameters.values(), 0.0)[:3], (prior.lower, prior.upper)
        scale = rayleigh_scales.get(index, 0.0) if prior.upper == np.inf else 0.0
        records.append(
            (kinds.index(prior.kind), index, *parameters, *bounds, *prior.transform, scale)
        )
    return np.array(records, PriorRecord.dtype)


def unconstrain_psi(priors: np.ndarray, psi: np.ndarray) -> np.ndarray:
    """Map ψ to x. A value outside its prior's support maps to NaN.

    Parameters
    ----------
    priors : ndarray of ``PriorRecord.dtype``, shape (free,)
    psi : ndarray, shape (draw, parameter)

    Returns
    -------
    ndarray, shape (draw, free)
    """
    values, is_group = psi[:, priors["index"]], priors["kind"] == _GROUP
    has_lower, has_upper = np.isfinite(priors["lower"]), np.isfinite(priors["upper"])
    sd_indices = np.where(is_group, priors["parameter_0"], 0).astype(int)
    with np.errstate(all="ignore"):
        from_lower, from_upper = np.log(values - priors["lower"]), np.log(priors["upper"] - values)
        ratios = (values - priors["lower"]) / priors["rayleigh_scale"]
        return np.select(
            [is_group, priors["rayleigh_scale"] > 0, has_lower & has_upper, has_lower | has_upper],
            [
                values / psi[:, sd_indices],
                np.where(ratios > 0, -ndtri_exp(-0.5 * ratios**2), np.nan),
                from_lower - from_upper,
                np.where(has_lower, from_lower, from_upper) - np.log(priors["scale"]),
            ],
            (values - priors["shift"]) / priors["scale"],
        )


@helper
def _constrain_value(prior: PriorRecord, x: float) -> tuple[float, float, float, float]:
    """Return ψ, dψ/dx, the log Jacobian up to a constant, and the log Jacobian's derivative."""
    if prior.lower > -np.inf and prior.upper < np.inf:
        width, proportion = prior.upper - prior.lower, 1.0 / (1.0 + math.exp(-x))
        jacobian = width * proportion * (1.0 - proportion)
        return prior.lower + width * proportion, jacobian, math.log(jacobian), 1 - 2 * proportion
    if prior.rayleigh_scale > 0.0:
        # The Rayleigh quantile of the normal score x, which makes both tails of an SD normal.
        log_survival = (
            math.log1p(-0.5 * math.erfc(-x / _SQRT_2)) if x < 0 else log_normal_cdf(-x)[0]
        )
        root, log_hazard = (
            math.sqrt(-2.0 * log_survival),
            -0.5 * x * x - HALF_LOG_2PI - log_survival,
        )
        hazard, scale = math.exp(log_hazard), prior.rayleigh_scale
        grad_log_jacobian = hazard - x - hazard / (root * root)
        return (
            prior.lower + scale * root,
            scale * hazard / root,
            log_hazard - math.log(root),
            grad_log_jacobian,
        )
    if prior.lower > -np.inf:
        distance = prior.scale * math.exp(x)
        return prior.lower + distance, distance, x, 1.0
    if prior.upper < np.inf:
        distance = prior.scale * math.exp(x)
        return prior.upper - distance, -distance, x, 1.0
    return prior.shift + prior.scale * x, prior.scale, 0.0, 0.0


@helper
def _compute_log_density(prior: PriorRecord, psi: float) -> tuple[float, float]:
    """Return the log density of ψ up to a constant, and its derivative."""
    if prior.kind == _GAMMA:
        shape, rate = prior.parameter_0, prior.parameter_1
        return (shape - 1) * math.log(psi) - rate * psi, (shape - 1) / psi - rate
    if prior.kind == _BETA:
        alpha, beta = prior.parameter_0, prior.parameter_1
        from_lower, from_upper = psi - prior.lower, prior.upper - psi
        return (
            (alpha - 1) * math.log(from_lower) + (beta - 1) * math.log(from_upper),
            (alpha - 1) / from_lower - (beta - 1) / from_upper,
        )
    location, scale, nu = prior.parameter_0, prior.parameter_1, prior.parameter_2
    z = (psi - location) / scale
    if prior.kind == _NORMAL:
        return -0.5 * z * z, -z / scale
    if prior.kind == _STUDENT_T:
        return -0.5 * (nu + 1) * math.log(1 + z * z / nu), -(nu + 1) * z / (nu + z * z) / scale
    if prior.kind == _LAPLACE:
        return -abs(z), -math.copysign(1.0, z) / scale
    if prior.kind == _LOGNORMAL:
        z = (math.log(psi) - location) / scale
        return -0.5 * z * z - math.log(psi), -(z / scale + 1) / psi
    return 0.0, 0.0


@helper
def evaluate_priors(
    priors: Pointer[PriorRecord], free_count: int, x: Floats, psi: Floats
) -> tuple[float, float]:
    """Write the free entries of ``psi``, and return the log priors of x and of ψ.

    The log prior of ψ omits the Jacobians and the group effects.
    """
    log_prior_psi, remainder = 0.0, 0.0
    for i in range(free_count):
        prior = priors[i]
        if prior.kind == _GROUP:
            psi[prior.index] = psi[int(prior.parameter_0)] * x[i]
            remainder -= 0.5 * x[i] * x[i]
        else:
            psi[prior.index], _, log_jacobian, _ = _constrain_value(prior, x[i])
            log_prior_psi += _compute_log_density(prior, psi[prior.index])[0]
            remainder += 0.0 if prior.kind == _FLAT else log_jacobian
    return log_prior_psi + remainder, log_prior_psi


@helper
def backpropagate_priors(
    priors: Pointer[PriorRecord],
    free_count: int,
    x: Floats,
    psi: Floats,
    grad_psi: Floats,
    grad_x: Floats,
) -> None:
    """Write the log posterior's gradient to ``grad_x``.

    ``grad_psi`` holds the log likelihood's gradient on entry, and is modified.
    """
    for i in range(free_count - 1, -1, -1):  # in reverse, as group effects follow their SD
        prior = priors[i]
        value, adjoint = psi[prior.index], grad_psi[prior.index]
        if prior.kind == _GROUP:
            grad_x[i] = adjoint * psi[int(prior.parameter_0)] - x[i]
            grad_psi[int(prior.parameter_0)] += adjoint * x[i]
        else:
            _, jacobian, _, grad_log_jacobian = _constrain_value(prior, x[i])
            grad_x[i] = (adjoint + _compute_log_density(prior, value)[1]) * jacobian
            grad_x[i] += 0.0 if prior.kind == _FLAT else grad_log_jacobian
