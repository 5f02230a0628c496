"""Normal quantiles and interval probabilities for vectorised loops."""

import math

import numpy as np

from bayesmed._jit.compiling import inline
from bayesmed._jit.vector_math import exp, log, log_normal_cdf

# The normal score that represents an infinite limit. Its square is still finite.
UNBOUNDED = 1e100

# With d = −2 log p, the quantile over √d is a smooth function of log d. The coefficients are
# those of its Chebyshev interpolant; test_vector_math.py derives them.
_MIN_LOG_DEVIANCE, _MAX_LOG_DEVIANCE = math.log(2 * math.log(2)), math.log(620.0)
_CENTER, _RADIUS = (
    (_MAX_LOG_DEVIANCE + _MIN_LOG_DEVIANCE) / 2,
    (_MAX_LOG_DEVIANCE - _MIN_LOG_DEVIANCE) / 2,
)
_QUANTILE_COEFFICIENTS = np.array(
    [
        -0.9088614841143652,
        -0.22992899822917937,
        0.28021594111349285,
        -0.21731447845409793,
        0.11834856701256342,
        -0.04671834892313216,
        0.013140545701780939,
        -0.002494646548225887,
        0.00041290041214381274,
        -0.00020454076055358427,
        0.00010472467685076483,
        -2.881069616478271e-06,
        -2.5911329021255367e-05,
        7.640510443707172e-06,
        6.5617523432592844e-06,
        -3.970031139033382e-06,
        -1.1835869372589506e-06,
        1.160946703748778e-06,
        1.1393858585506678e-07,
        -1.6186386346817018e-07,
    ]
)


@inline
def lower_normal_quantile(probability: float) -> float:
    """The standard normal quantile of a probability in (1e-134, 0.5], accurate to 1e-10."""
    deviance = -2.0 * log(probability)
    u, even, odd = (log(deviance) - _CENTER) * (1.0 / _RADIUS), 0.0, 0.0
    for k in range(len(_QUANTILE_COEFFICIENTS) - 2, -1, -2):
        even, odd = (
            even * (u * u) + _QUANTILE_COEFFICIENTS[k],
            odd * (u * u) + _QUANTILE_COEFFICIENTS[k + 1],
        )
    return (even + u * odd) * math.sqrt(deviance)


@inline
def log_normal_interval(lower: float, upper: float) -> tuple[float, float, float]:
    """log(Φ(upper) − Φ(lower)), and its derivatives with respect to both limits."""
    # Reflecting into the left tail keeps the difference from cancelling.
    is_reflected = lower + upper > 0.0
    log_far, grad_far = log_normal_cdf(-upper if is_reflected else lower)
    log_near, grad_near = log_normal_cdf(-lower if is_reflected else upper)
    ratio = exp(log_far - log_near) if log_far - log_near > -299.0 else 0.0
    remainder = 1.0 - ratio if ratio < 1.0 else 1e-16
    grad_far, grad_near = -grad_far * ratio / remainder, grad_near / remainder
    return (
        log_near + log(remainder),
        -grad_near if is_reflected else grad_far,
        -grad_far if is_reflected else grad_near,
    )
