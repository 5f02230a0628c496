"""A reference implementation of each family, written with SciPy and independent of bayesmed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from scipy import integrate, stats
from scipy.special import expit, softmax

TRIAL_COUNT = 6


class SinhArcsinh:
    """The ``sinh_arcsinh`` family as docs/families.md defines it."""

    def __init__(self, median, sigma, skew, tail):
        w = 25 * np.log(tail) + np.hypot(1, 25 * np.log(tail))
        self.c, self.pivot = np.sqrt(50 / (1 + 1 / w)), 0.0
        self.tau = np.sqrt(w + (skew * self.c) ** 2)
        self.eps = np.arctanh(skew * self.c / self.tau)
        self.scale = sigma * self.c / (self.tau * np.cosh(self.eps))
        self.origin = median - self.scale * np.sinh(self.eps)

    def compute_score(self, value):
        angle = (np.arcsinh((value - self.origin) / self.scale) - self.eps) / self.tau
        return self.pivot + self.c * np.sinh(angle)

    def pdf(self, value):
        step = 1e-6 * (1 + np.abs(value))
        difference = self.compute_score(value + step) - self.compute_score(value - step)
        return stats.norm.pdf(self.compute_score(value)) * difference / (2 * step)

    def rvs(self, random_state):
        z = random_state.standard_normal(np.shape(self.origin))
        angle = self.tau * np.arcsinh((z - self.pivot) / self.c) + self.eps
        return self.origin + self.scale * np.sinh(angle)


class Flexible(SinhArcsinh):
    """The ``flexible`` family as docs/families.md defines it."""

    def __init__(self, mean, sigma, skew, tail, pivot, width):
        w = 5 * np.log(tail) + np.hypot(1, 5 * np.log(tail))
        self.tau, self.c = w**0.5, width * (10 * w / (1 + w)) ** 0.5
        self.eps, self.pivot = skew, pivot
        mgf = {
            k: _compute_mgf(k * self.tau, self.c, pivot) * np.exp(k * skew) for k in (1, -1, 2, -2)
        }
        first_moment, second_moment = (mgf[1] - mgf[-1]) / 2, (mgf[2] + mgf[-2] - 2) / 4
        self.scale = sigma / np.sqrt(second_moment - first_moment**2)
        self.origin = mean - self.scale * first_moment


@cache
def _compute_mgf(t, c, pivot):
    """E exp(t asinh((Z − pivot) / c)) for a standard normal Z, by adaptive quadrature."""
    integral = integrate.quad(
        lambda z: np.exp(t * np.arcsinh((z - pivot) / c) - z * z / 2), -12, 12
    )
    return integral[0] / np.sqrt(2 * np.pi)


class _Categorical:
    def __init__(self, probabilities):
        self.probabilities = probabilities

    def pdf(self, value):
        return sum((value == level) * p for level, p in enumerate(self.probabilities))

    def rvs(self, random_state):
        cdf = np.cumsum(self.probabilities, axis=0)[:-1]
        return np.sum(random_state.random(cdf.shape[1:]) > cdf, axis=0)


class _Discrete:
    """Adapts a frozen discrete distribution to the continuous interface."""

    def __init__(self, frozen):
        self.pdf, self.rvs = frozen.pmf, frozen.rvs


class _Hurdle:
    def __init__(self, make_positive_part, eta, **aux):
        self.positive_part = make_positive_part(eta, **aux)
        self.probability = expit(compute_second_predictor(eta))

    def pdf(self, value):
        density = self.positive_part.pdf(np.maximum(value, 1e-300))
        return np.where(value > 0, self.probability * density, 1 - self.probability)

    def rvs(self, random_state):
        values = self.positive_part.rvs(random_state=random_state)
        return values * (random_state.random(self.probability.shape) < self.probability)


def compute_second_predictor(eta):
    """The second predictor of a hurdle or categorical family, as a function of the first."""
    return 1 - eta / 2


def _compute_clipped_exp(eta):
    return np.exp(np.clip(eta, -50, 50))


def _make_lognormal(eta, sigma):
    return stats.lognorm(sigma, scale=_compute_clipped_exp(eta))


def _make_gamma(eta, shape):
    return stats.gamma(shape, scale=_compute_clipped_exp(eta) / shape)


def _make_categorical(eta):
    return _Categorical(softmax([0 * eta, eta, compute_second_predictor(eta)], axis=0))


def _make_ordinal(eta, **aux):
    survival = [1 + 0 * eta, expit(eta), expit(eta - aux["gap[1]"]), 0 * eta]
    return _Categorical(-np.diff(survival, axis=0))


def _make_negative_binomial(eta, shape):
    return _Discrete(stats.nbinom(shape, shape / (shape + _compute_clipped_exp(eta))))


def _make_beta(eta, precision):
    return stats.beta(precision * expit(eta), precision * expit(-eta))


def _make_beta_binomial(eta, precision):
    return _Discrete(stats.betabinom(TRIAL_COUNT, *_make_beta(eta, precision).args))


def make_real_grid(size):
    u, step = np.linspace(-4, 4, size, retstep=True)
    return 4 * np.sinh(u), 4 * np.cosh(u) * step


def _make_positive_grid(size):
    u, step = np.linspace(-10, 6, size, retstep=True)
    return np.exp(u), np.exp(u) * step


def _make_hurdle_grid(size):
    values, weights = _make_positive_grid(size)
    return np.append(0.0, values), np.append(1.0, weights)


def _make_unit_grid(size):
    u, step = np.linspace(-30, 30, size, retstep=True)
    return expit(u), expit(u) * expit(-u) * step


def _enumerate_integers(count):
    return lambda size: (np.arange(float(count)), np.ones(count))


@dataclass(frozen=True)
class Reference:
    """What the oracle needs in order to test one family.

    Attributes
    ----------
    make_distribution : (eta, **auxiliary) -> an object with SciPy's ``pdf`` and ``rvs``
    make_grid : (size) -> (values, weights), a quadrature rule over the whole support
    auxiliary : the test value of each auxiliary parameter; a pair has one for each arm
    bounds : the family's entry in ``bounds=``
    priors : priors for parameters that would otherwise be profiled, and so have no posterior SD
    """

    make_distribution: Callable
    make_grid: Callable
    auxiliary: dict = field(default_factory=dict)
    bounds: tuple | None = None
    priors: dict = field(default_factory=dict)


REFERENCES = {
    "flexible": Reference(
        Flexible,
        make_real_grid,
        {"sigma": 0.9, "skew": 0.3, "tail": 1.05, "pivot": -0.2, "width": 1.1},
        priors={"pivot": (0.0, 0.3), "width": (1.0, 0.15)},
    ),
    "gaussian": Reference(
        lambda eta, sigma: stats.norm(eta, sigma), make_real_grid, {"sigma": 0.9}
    ),
    "sinh_arcsinh": Reference(
        SinhArcsinh, make_real_grid, {"sigma": 0.8, "skew": 0.3, "tail": 1.05}
    ),
    "sinh_arcsinh_by_arm": Reference(
        SinhArcsinh,
        make_real_grid,
        {"sigma": (0.8, 1.0), "skew": (0.3, -0.1), "tail": (1.05, 0.95)},
    ),
    "student_t": Reference(
        lambda eta, sigma, nu: stats.t(nu, eta, sigma), make_real_grid, {"sigma": 0.8, "nu": 5.0}
    ),
    "lognormal": Reference(_make_lognormal, _make_positive_grid, {"sigma": 0.5}),
    "gamma": Reference(_make_gamma, _make_positive_grid, {"shape": 2.5}),
    "hurdle_gamma": Reference(partial(_Hurdle, _make_gamma), _make_hurdle_grid, {"shape": 2.5}),
    "hurdle_lognormal": Reference(
        partial(_Hurdle, _make_lognormal), _make_hurdle_grid, {"sigma": 0.5}
    ),
    "bernoulli": Reference(
        lambda eta: _Categorical([expit(-eta), expit(eta)]), _enumerate_integers(2)
    ),
    "bernoulli_probit": Reference(
        lambda eta: _Categorical([stats.norm.sf(eta), stats.norm.cdf(eta)]), _enumerate_integers(2)
    ),
    "categorical": Reference(_make_categorical, _enumerate_integers(3)),
    "ordinal": Reference(_make_ordinal, _enumerate_integers(3), {"gap[1]": 1.1}),
    "poisson": Reference(
        lambda eta: _Discrete(stats.poisson(_compute_clipped_exp(eta))), _enumerate_integers(150)
    ),
    "negative_binomial": Reference(
        _make_negative_binomial, _enumerate_integers(150), {"shape": 3.0}
    ),
    "beta": Reference(_make_beta, _make_unit_grid, {"precision": 9.0}, (0, 1)),
    "binomial": Reference(
        lambda eta: _Discrete(stats.binom(TRIAL_COUNT, expit(eta))),
        _enumerate_integers(TRIAL_COUNT + 1),
        bounds=(0, TRIAL_COUNT),
    ),
    "beta_binomial": Reference(
        _make_beta_binomial,
        _enumerate_integers(TRIAL_COUNT + 1),
        {"precision": 5.0},
        (0, TRIAL_COUNT),
    ),
}
