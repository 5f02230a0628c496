"""The strength of shadow variables and exclusion restrictions.

References
----------
Staiger and Stock (1997), Instrumental variables regression with weak instruments.
"""

from collections.abc import Sequence

import numpy as np

from bayesmed.data.names import format_indicator_name
from bayesmed.diagnostics.response_models import Instrument
from bayesmed.specification.graph import Specification

MIN_F_STATISTIC = 10.0


def measure_instruments(
    spec: Specification, instruments: Sequence[Instrument], thetas: np.ndarray
) -> dict[Instrument, float]:
    """Return each instrument's first-stage F statistic, from ``thetas`` (draw, parameter)."""
    strengths = {}
    for name, instrument in instruments:
        if spec.mechanism.has_correlated_errors:
            child, parent = format_indicator_name(name), instrument
        elif instrument in spec.submodels[name].parents:
            child, parent = name, instrument
        else:
            child, parent = instrument, name
        submodel = spec.submodels[child]
        # A Heckman model's later predictors belong to the variable, not to its response.
        predictors = submodel.predictors[: 1 if child == format_indicator_name(name) else None]
        indices = {
            c.multiplier or c.index
            for predictor in predictors
            for c in predictor
            if not c.is_grouped and any(factor.variable == parent for factor in c.factors)
        }
        strengths[name, instrument] = _compute_f_statistic(thetas[:, sorted(indices)])
    return strengths


def _compute_f_statistic(draws: np.ndarray) -> float:
    """Return the Wald statistic per free coefficient of ``draws`` (draw, coefficient)."""
    is_free = np.ptp(draws, axis=0) > 0
    if draws[0, ~is_free].any():  # fixed at a value other than zero
        return np.inf
    if not is_free.any():
        return 0.0
    scaled = draws[:, is_free] / draws[:, is_free].std(axis=0)
    mean, covariance = scaled.mean(axis=0), np.atleast_2d(np.cov(scaled.T))
    return float(mean @ np.linalg.pinv(covariance) @ mean / len(mean))
