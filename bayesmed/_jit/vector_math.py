"""Elementary functions without branches or library calls.

A loop that calls the C library's ``exp`` or ``log`` runs one value at a time. These are inlined, so
the loops around them use SIMD instructions. ``exp`` and ``log`` are accurate to 1e-14.
Each function is named after the mathematical function that it computes.

References
----------
Cody, W. J. and Waite, W. (1980). Software Manual for the Elementary Functions. Prentice-Hall.
"""

import math

import numpy as np

from bayesmed._jit.compiling import inline

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDING_SHIFT = 1.5 * 2.0**52
_ROUNDING_SHIFT_BITS = int(np.float64(_ROUNDING_SHIFT).view(np.int64))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# The Mills ratio times (x + 5) / 5 is a smooth function of u = (x − 5) / (x + 5). These are the
# coefficients of its Chebyshev interpolant, in powers of u; test_vector_math.py derives them.
_MILLS_SCALE = 5.0
_MILLS_COEFFICIENTS = np.array(
    [
        0.38561620943062624,
        -0.33357331903779286,
        0.24830941231582188,
        -0.15718221510921832,
        0.08272894311186257,
        -0.034650946820478354,
        0.01042510092900173,
        -0.001500656523104382,
        -0.00039999532760859324,
        0.0002731715503784926,
        -2.975548007952966e-05,
        -2.494601427542875e-05,
        8.336946734743833e-06,
        1.9922381397918802e-06,
        -1.3508692063624032e-06,
        -1.6306548786815247e-07,
        1.8378232198301702e-07,
        1.5404657460749148e-08,
        -1.618172973394394e-08,
        -1.280568540096283e-09,
    ]
)


@inline
def exp(x: float) -> float:
    """Exponential, saturating at ±300 so that squares of it stay finite."""
    x = 300.0 if x > 300.0 else x
    x = -300.0 if x < -300.0 else x
    shifted = x * 1.4426950408889634 + _ROUNDING_SHIFT
    k = shifted - _ROUNDING_SHIFT
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    low = 1.0 + r + r2 * (1 / 2 + r * (1 / 6))
    middle = 1 / 24 + r * (1 / 120) + r2 * (1 / 720 + r * (1 / 5040))
    high = 1 / 40320 + r * (1 / 362880) + r2 * (1 / 3628800 + r * (1 / 39916800))
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return (low + r4 * (middle + r4 * high)) * power


@inline
def log(x: float) -> float:
    """Logarithm of a positive number."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    k = np.int64(exponent + _ROUNDING_SHIFT_BITS).view(np.float64) - _ROUNDING_SHIFT
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    low = 2.0 + s2 * (2 / 3) + s4 * (2 / 5 + s2 * (2 / 7))
    high = 2 / 9 + s2 * (2 / 11) + s4 * (2 / 13 + s2 * (2 / 15) + s4 * (2 / 17))
    return k * 0.6931471805599453 + s * (low + s4 * s4 * high)


@inline
def log_expit(x: float) -> tuple[float, float]:
    """Log of the logistic function, and its derivative."""
    e = exp(-abs(x))
    return (x if x < 0.0 else 0.0) - log(1.0 + e), (1.0 if x < 0.0 else e) / (1.0 + e)


@inline
def asinh(x: float) -> tuple[float, float]:
    """Inverse hyperbolic sine, and the reciprocal of its derivative."""
    root = math.sqrt(1.0 + x * x)
    magnitude = log(abs(x) + root)
    return (-magnitude if x < 0.0 else magnitude), root


@inline
def sinh_cosh(x: float) -> tuple[float, float]:
    """Hyperbolic sine and cosine."""
    e = exp(x)
    inverse = 1.0 / e
    return 0.5 * (e - inverse), 0.5 * (e + inverse)


@inline
def log_gamma(x: float) -> tuple[float, float]:
    """Log-gamma and digamma of a positive number: Stirling's series at x + 8, and recurrence."""
    a, b, c, d = x * (x + 7), (x + 1) * (x + 6), (x + 2) * (x + 5), (x + 3) * (x + 4)
    product = a * b * c * d
    recurrence_sum = (2 * x + 7) * ((a + b) * c * d + a * b * (c + d)) / product
    y = x + 8.0
    log_y, r = log(y), 1.0 / y
    r2 = r * r
    series = r * (1 / 12 - r2 * (1 / 360 - r2 * (1 / 1260 - r2 * (1 / 1680 - r2 / 1188))))
    digamma_series = r2 * (1 / 12 - r2 * (1 / 120 - r2 * (1 / 252 - r2 * (1 / 240 - r2 / 132))))
    value = (y - 0.5) * log_y - y + HALF_LOG_2PI + series - log(product)
    return value, log_y - 0.5 * r - digamma_series - recurrence_sum


@inline
def _compute_mills_ratio(x: float) -> float:
    """The normal survival function divided by the density, for x ≥ 0."""
    factor = _MILLS_SCALE / (x + _MILLS_SCALE)
    u, even, odd = 1.0 - 2.0 * factor, 0.0, 0.0
    for k in range(len(_MILLS_COEFFICIENTS) - 2, -1, -2):
        even, odd = (
            even * (u * u) + _MILLS_COEFFICIENTS[k],
            odd * (u * u) + _MILLS_COEFFICIENTS[k + 1],
        )
    return (even + u * odd) * factor


@inline
def normal_cdf(x: float) -> float:
    """Standard normal distribution function."""
    tail = _compute_mills_ratio(abs(x)) * exp(-0.5 * x * x - HALF_LOG_2PI)
    return tail if x < 0.0 else 1.0 - tail


@inline
def log_normal_cdf(x: float) -> tuple[float, float]:
    """Log of the standard normal distribution function, and its derivative."""
    log_density, ratio = -0.5 * x * x - HALF_LOG_2PI, _compute_mills_ratio(abs(x))
    density = exp(log_density)
    # Below zero the density is factored out, so that nothing underflows.
    cofactor = ratio if x < 0.0 else 1.0 - ratio * density
    return log(cofactor) + (log_density if x < 0.0 else 0.0), (
        1.0 if x < 0.0 else density
    ) / cofactor
