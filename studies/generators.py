"""Synthetic data whose distributions are none of the package's families.

Each generator takes a random generator and a row count, and returns complete columns t, x, m and y
for the formulas ``m ~ t + x`` and ``y ~ t * m + x``.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

Array, Rng = np.ndarray, np.random.Generator


def _draw_arms(rng: Rng, x: Array) -> Array:
    return rng.integers(2, size=len(x))


@dataclass(frozen=True)
class Generator:
    """A mediator given (t, x), and an outcome given (t, x, m)."""

    draw_mediator: Callable[[Rng, Array, Array], Array]
    draw_outcome: Callable[[Rng, Array, Array, Array], Array]
    draw_treatment: Callable[[Rng, Array], Array] = _draw_arms
    draw_covariate: Callable[[Rng, int], Array] = np.random.Generator.standard_normal
    contrast: tuple[float, float] = (0, 1)
    row_count: int = 1000

    def draw_data(self, rng: Rng, row_count: int | None = None) -> pd.DataFrame:
        x = self.draw_covariate(rng, row_count or self.row_count)
        t = self.draw_treatment(rng, x)
        m = self.draw_mediator(rng, t, x)
        return pd.DataFrame({"t": t, "x": x, "m": m, "y": self.draw_outcome(rng, t, x, m)}) * 1.0


def make_normal_mediator(t_slope: float, x_slope: float) -> Callable[[Rng, Array, Array], Array]:
    """Return the sampler of a linear mediator with standard normal errors."""
    return lambda rng, t, x: rng.normal(t_slope * t + x_slope * x)


def compute_linear_mean(t: Array, x: Array, m: Array) -> Array:
    return 0.3 * t + 0.5 * m + 0.5 * x


def _draw_gamma(rng: Rng, mean: Array, shape: float) -> Array:
    return mean * rng.gamma(shape, 1 / shape, len(mean))


def draw_skewed(rng: Rng, template: Array, shape: float) -> Array:
    """Draw ``len(template)`` gamma errors with mean 0 and SD 1."""
    return (rng.gamma(shape, size=len(template)) - shape) / np.sqrt(shape)


def draw_bernoulli(rng: Rng, template: Array, probability: Array | float) -> Array:
    return rng.random(len(template)) < probability


def _draw_beta(rng: Rng, mean: Array, precision: float) -> Array:
    return rng.beta(precision * mean, precision * (1 - mean))


def draw_score(rng: Rng, item_count: int, logit: Array, sd: float) -> Array:
    return rng.binomial(item_count, expit(rng.normal(logit, sd)))


def _round_to_step(
    values: Array, step: Array | float, lower: float, upper: float = np.inf
) -> Array:
    return np.clip(step * np.round(values / step), lower, upper)


def _draw_baseline_count(rng: Rng, t: Array, x: Array, m: Array) -> Array:
    """Draw a count whose rate is drawn from its posterior, given the baseline count x."""
    rates = np.exp(1.2 + 0.9 * np.linspace(-5, 6, 221))
    counts, count_indices = np.unique(x, return_inverse=True)
    log_weights = np.outer(counts, np.log(rates)) - rates - (np.log(rates) - 1.2) ** 2 / 1.62
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    cumulative = weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True)
    offset_cdf = (cumulative + np.arange(len(counts))[:, None]).ravel()
    rate_indices = np.searchsorted(offset_cdf, count_indices + rng.random(len(x))) % len(rates)
    return rng.poisson(rates[rate_indices] * np.exp(-0.2 * t - 0.2 * m))


# The mean formulas are correctly specified; only the error distribution varies.
_ERROR_SHAPES = {
    "normal": Generator(
        make_normal_mediator(0.5, 0.5), lambda r, t, x, m: r.normal(compute_linear_mean(t, x, m))
    ),
    "scale by covariate": Generator(
        lambda r, t, x: r.normal(0.5 * t + 0.5 * x, np.exp(0.4 * x)),
        lambda r, t, x, m: r.normal(compute_linear_mean(t, x, m), np.exp(0.4 * x)),
    ),
    "scale by mediator": Generator(
        make_normal_mediator(1, 0.5),
        lambda r, t, x, m: r.normal(0.3 * t + 0.3 * m + 0.5 * x, np.exp(0.4 * m)),
    ),
    "gamma cost": Generator(
        make_normal_mediator(1, 0.3), lambda r, t, x, m: _draw_gamma(r, 10 + t + 2 * m + 0.5 * x, 2)
    ),
    "lognormal cost": Generator(
        make_normal_mediator(1, 0.3),
        lambda r, t, x, m: (10 + t + 2 * m + 0.5 * x) * r.lognormal(-0.245, 0.7, len(t)),
    ),
    "binary mediator, cost": Generator(
        lambda r, t, x: draw_bernoulli(r, t, expit(-1 + 1.5 * t + 0.3 * x)),
        lambda r, t, x, m: _draw_gamma(r, 10 + 10 * m + x, 2),
    ),
    "mediator moves only the scale": Generator(
        make_normal_mediator(0.8, 0.3),
        lambda r, t, x, m: 0.3 * t + 0.5 * x + draw_skewed(r, t, 2) * np.exp(0.2 * m),
    ),
    "confounded null cost": Generator(
        make_normal_mediator(0.5, 0.3),
        lambda r, t, x, m: _draw_gamma(r, 10 + 2.5 * x, 2),
        draw_treatment=lambda r, x: draw_bernoulli(r, x, expit(x)),
    ),
    "dose, cost": Generator(
        make_normal_mediator(0.5, 0.3),
        lambda r, t, x, m: _draw_gamma(r, 6 + 2 * t + m + 0.5 * x, 2),
        draw_treatment=lambda r, x: r.uniform(0, 4, len(x)),
        contrast=(1.0, 3.0),
    ),
    "bimodal": Generator(
        make_normal_mediator(0.5, 0.5),
        lambda r, t, x, m: (
            r.normal(compute_linear_mean(t, x, m), 0.5) + 3 * (draw_bernoulli(r, t, 0.35) - 0.35)
        ),
    ),
    "partial responders": Generator(
        lambda r, t, x: r.normal(3 * t * draw_bernoulli(r, t, 0.15) + 0.5 * x),
        lambda r, t, x, m: r.normal(compute_linear_mean(t, x, m)),
    ),
    "heavy-tailed responders": Generator(
        make_normal_mediator(0.5, 0.5),
        lambda r, t, x, m: r.laplace(3 * t * draw_bernoulli(r, t, 0.1) + 0.5 * m + 0.5 * x),
    ),
    "small cost trial": Generator(
        make_normal_mediator(0.5, 0.3),
        lambda r, t, x, m: _draw_gamma(r, 10 + 2.5 * t, 1.2),
        row_count=300,
    ),
    "unbalanced variances": Generator(
        lambda r, t, x: r.normal(0.5 * t + 0.5 * x, 1 + 1.5 * t),
        lambda r, t, x, m: r.normal(compute_linear_mean(t, x, m), 1 + 1.5 * t),
        draw_treatment=lambda r, x: draw_bernoulli(r, x, 0.15),
    ),
}

# Bounded, discrete and censored measurements.
_MEASUREMENTS = {
    "sum scores": Generator(
        lambda r, t, x: draw_score(r, 21, -2 - 0.6 * t + 0.13 * x, 0.8),
        lambda r, t, x, m: draw_score(r, 27, -2.6 - 0.2 * t + 0.15 * m + 0.06 * x, 0.6),
        draw_covariate=lambda r, n: draw_score(r, 27, np.full(n, -0.8), 0.8),
    ),
    "linear counts": Generator(
        lambda r, t, x: r.poisson(_draw_gamma(r, 3 + 1.5 * t + x, 1.5)),
        lambda r, t, x, m: r.poisson(_draw_gamma(r, 1.5 + 0.5 * t + 0.8 * m + 0.5 * x, 4)),
        draw_covariate=lambda r, n: r.uniform(-1, 1, n),
    ),
    "baseline count": Generator(
        make_normal_mediator(0.5, 0),
        _draw_baseline_count,
        draw_covariate=lambda r, n: r.poisson(r.lognormal(1.2, 0.9, n)),
    ),
    "hurdle cost": Generator(
        lambda r, t, x: r.lognormal(1 + 0.4 * t, 0.7),
        lambda r, t, x, m: _draw_gamma(r, 3 + t + 2 * m + 0.3 * x, 3) * draw_bernoulli(r, t, 0.85),
    ),
    "ceiling scores": Generator(
        lambda r, t, x: _round_to_step(r.normal(70 + 10 * t + 8 * x, 18), 5, 0, 100),
        lambda r, t, x, m: _round_to_step(r.normal(40 + 4 * t + 0.5 * m + 6 * x, 18), 5, 0, 100),
    ),
    "utility spike": Generator(
        make_normal_mediator(0.6, 0.4),
        lambda r, t, x, m: np.where(
            draw_bernoulli(r, t, expit(-1.1 + 0.2 * t + 0.7 * m + 0.4 * x)),
            1,
            0.88 - r.lognormal(-1.6 - 0.05 * t - 0.2 * m - 0.1 * x, 0.6),
        ),
    ),
    "proportion": Generator(
        make_normal_mediator(0.6, 0.4),
        lambda r, t, x, m: _draw_beta(r, expit(1 + 0.2 * t + 0.5 * m + 0.3 * x), 6),
    ),
    "detection limit": Generator(
        lambda r, t, x: np.maximum(r.normal(2.5 - 0.6 * t + 0.4 * x), 1.3),
        lambda r, t, x, m: r.normal(compute_linear_mean(t, x, m)),
    ),
    "heaped minutes": Generator(
        lambda r, t, x: _round_to_step(
            r.lognormal(4 + 0.3 * t + 0.2 * x, 0.5), step := r.choice([10, 30], len(t)), step
        ),
        lambda r, t, x, m: r.normal(0.3 * t + 0.015 * m + 0.5 * x),
    ),
    "drinking days": Generator(
        make_normal_mediator(-0.6, 0.4),
        lambda r, t, x, m: (
            draw_bernoulli(r, t, expit(0.8 - 0.3 * t + 0.8 * m))
            * draw_score(r, 30, -0.3 + 0.6 * m + 0.4 * x, 1)
        ),
    ),
    "outliers": Generator(
        make_normal_mediator(0.5, 0.5),
        lambda r, t, x, m: r.normal(
            compute_linear_mean(t, x, m), np.where(draw_bernoulli(r, t, 0.02), 8, 1)
        ),
    ),
}


def _draw_item_mean(rng: Rng, latent: Array) -> Array:
    """Draw the mean of five Likert items, each from 1 to 5."""
    return _round_to_step(rng.normal(latent[:, None], 0.7, (len(latent), 5)), 1, 1, 5).mean(axis=1)


# Written after the flexible family's form and priors were fixed.
_HELD_OUT = {
    "skew reverses": Generator(
        lambda r, t, x: 0.6 * t + 0.4 * x + (2 * t - 1) * draw_skewed(r, t, 3),
        lambda r, t, x, m: (
            compute_linear_mean(t, x, m) + np.tanh(m) * draw_skewed(r, t, 2) + r.normal(0 * t, 0.5)
        ),
    ),
    "uniform and t": Generator(
        lambda r, t, x: 0.7 * t + 0.5 * x + r.uniform(-1.7, 1.7, len(t)),
        lambda r, t, x, m: (
            compute_linear_mean(t, x, m) + (0.6 + 0.3 * t) * r.standard_t(3.5, len(t))
        ),
    ),
    "waiting times": Generator(
        lambda r, t, x: (6 - 1.5 * t + np.tanh(x)) * r.weibull(1.4, len(t)),
        lambda r, t, x, m: r.wald(4 - t + 0.8 * m, 30),
    ),
    "work hours": Generator(
        lambda r, t, x: np.where(
            draw_bernoulli(r, t, 0.3 + 0.1 * t),
            40,
            _round_to_step(r.normal(30 + 4 * t + 3 * x, 11), 1, 0),
        ),
        lambda r, t, x, m: r.normal(0.2 * t + 0.05 * m + 0.4 * x),
    ),
    "item means": Generator(
        lambda r, t, x: _draw_item_mean(r, r.normal(3.8 + 0.5 * t + 0.3 * x, 0.9)),
        lambda r, t, x, m: _draw_item_mean(r, r.normal(4.2 - 0.2 * t - 0.6 * m + 0.2 * x, 0.7)),
    ),
    "percent adherence": Generator(
        lambda r, t, x: np.round(100 * _draw_beta(r, expit(0.3 + 0.7 * t + 0.4 * x), 2)),
        lambda r, t, x, m: r.poisson(_draw_gamma(r, 12 - t - 0.07 * m + 0.5 * np.tanh(x), 5)),
    ),
}

GENERATORS = _ERROR_SHAPES | _MEASUREMENTS | _HELD_OUT
