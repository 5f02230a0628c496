"""The accuracy of the vectorised elementary functions, against SciPy."""

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special, stats

from bayesmed._jit import normal, vector_math
from bayesmed._jit.arena import Arena
from bayesmed._jit.compiling import Routine, inline
from bayesmed._jit.memory import Floats


def evaluate_compiled(function, xs, output_count):
    """Compile a function from a float to a tuple, and return its results over (outputs, xs)."""
    function = inline(function)

    def fill_outputs(values: Floats, n: int, out: Floats):
        for i in range(n):
            results = function(values[i])
            for j in range(output_count):
                out[j * n + i] = results[j]

    arena, out = Arena(), np.empty((output_count, len(xs)))
    Routine(fill_outputs)(arena.store_floats(xs), len(xs), arena.store_floats(out))
    return out


def test_elementary_functions_match_scipy():
    def compute_values(x):
        log_gamma, digamma = vector_math.log_gamma(x)
        return vector_math.exp(np.log(x) * 10), vector_math.log(x), log_gamma, digamma

    xs = np.exp(np.random.default_rng(0).uniform(-20, 20, 2000))
    references = [np.exp(np.log(xs) * 10), np.log(xs), special.gammaln(xs), special.digamma(xs)]
    for actual, expected, tolerance in zip(
        evaluate_compiled(compute_values, xs, 4), references, (0, 1e-15, 1e-11, 1e-11), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-13, atol=tolerance)


def test_normal_quantiles_and_intervals_match_scipy():
    def compute_values(x):
        quantile = normal.lower_normal_quantile(vector_math.normal_cdf(-abs(x)))
        return quantile, normal.log_normal_interval(x, x + 0.3)[0]

    xs = np.linspace(-22, 22, 999)
    quantiles, intervals = evaluate_compiled(compute_values, xs, 2)
    np.testing.assert_allclose(quantiles, -np.abs(xs), atol=1e-8)
    expected = stats.norm.logpdf(xs) - stats.truncnorm.logpdf(xs, xs, xs + 0.3)
    np.testing.assert_allclose(intervals, expected, rtol=1e-9)


def test_normal_cdf_matches_scipy_in_the_tails():
    def compute_values(x):
        log_cdf, derivative = vector_math.log_normal_cdf(x)
        return vector_math.normal_cdf(x), log_cdf, derivative

    xs = np.append(np.linspace(-22, 9, 999), [-60.0, -900.0])
    cdf, log_cdf, derivative = evaluate_compiled(compute_values, xs, 3)
    np.testing.assert_allclose(cdf, special.ndtr(xs), rtol=1e-12, atol=1e-125)
    np.testing.assert_allclose(log_cdf, special.log_ndtr(xs), rtol=1e-12, atol=1e-15)
    expected = np.exp(stats.norm.logpdf(xs) - special.log_ndtr(xs))
    np.testing.assert_allclose(derivative, expected, rtol=1e-9)


def test_polynomial_coefficients_equal_the_chebyshev_interpolants():
    def compute_scaled_mills_ratio(u):
        x = 5 * (1 + u) / (1 - u)
        return np.sqrt(np.pi / 2) * special.erfcx(x / np.sqrt(2)) * (x + 5) / 5

    def compute_scaled_quantile(u):
        deviance = np.exp(normal._CENTER + normal._RADIUS * u)
        return special.ndtri_exp(-deviance / 2) / np.sqrt(deviance)

    for function, coefficients in (
        (compute_scaled_mills_ratio, vector_math._MILLS_COEFFICIENTS),
        (compute_scaled_quantile, normal._QUANTILE_COEFFICIENTS),
    ):
        expected = chebyshev.cheb2poly(chebyshev.chebinterpolate(function, len(coefficients) - 1))
        np.testing.assert_allclose(coefficients, expected, rtol=0, atol=1e-8)
