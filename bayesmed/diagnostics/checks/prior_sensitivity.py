"""The ``prior_driven`` flag: power-scaling sensitivity of the main effects to the prior.

References
----------
Kallioinen, Paananen, Bürkner and Vehtari (2024), Detecting and diagnosing prior and likelihood
sensitivity with power-scaling.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import softmax

from bayesmed.diagnostics.checks.base import CheckContext
from bayesmed.diagnostics.result import CheckResult
from bayesmed.effects.summary import format_effect_label
from bayesmed.priors.distributions import Flat

_MAX_SENSITIVITY = 0.1
_POWERS = (0.99, 1.01)


def run_check(context: CheckContext) -> CheckResult:
    """Flag a main effect whose posterior changes when the prior is raised to a power."""
    index, draws = context.main_effects
    sensitivity = compute_power_scaling_sensitivity(draws, _compute_log_prior(context))
    table = pd.DataFrame({"prior_sensitivity": sensitivity}, list(map(format_effect_label, index)))
    worst = int(np.argmax(sensitivity))
    finding = (
        f"power-scaling sensitivity {sensitivity[worst]:.3f} for {table.index[worst]}; "
        f"the limit is {_MAX_SENSITIVITY}"
    )
    if sensitivity[worst] <= _MAX_SENSITIVITY:
        return CheckResult(False, f"The effects are insensitive to the priors ({finding}).", table)
    sentence = f"The effects are sensitive to the priors ({finding}). See fit.prior_sweep()."
    return CheckResult(True, sentence, table)


def compute_power_scaling_sensitivity(draws: np.ndarray, log_component: np.ndarray) -> np.ndarray:
    """Return the power-scaling sensitivity of each quantity.

    Parameters
    ----------
    draws : ndarray of shape (draw, quantity)
    log_component : ndarray of shape (draw,)
        The log prior or the log likelihood.
    """
    if np.ptp(log_component) == 0:
        return np.zeros(draws.shape[1])
    # With powers this close to 1 the weights are nearly uniform, and need no Pareto smoothing.
    lower, upper = (softmax((power - 1) * log_component)[None] for power in _POWERS)
    return np.array(
        [
            array_stats.power_scale_sense(column[None], lower, upper, *_POWERS)
            if np.ptp(column)
            else 0.0
            for column in (draws - draws.mean(axis=0)).T
        ]
    )


def _compute_log_prior(context: CheckContext) -> np.ndarray:
    """Evaluate the log prior at the reported coefficients, without the shape terms' shrinkage."""
    density, posterior = context.inference.density, context.posterior
    parameters, reported = (
        density.parameters,
        context.coefficients.reshape(posterior.flat_theta.shape),
    )
    flat = {
        i: Flat.from_prior(parameters.entries[i].prior) for i in parameters.find_by_role("shape")
    }
    density = replace(density, parameters=parameters.replace_priors(flat)) if flat else density
    thetas = np.where(reported == posterior.flat_theta, posterior.flat_unadjusted_theta, reported)
    return density.compute_stated_log_prior(thetas)
