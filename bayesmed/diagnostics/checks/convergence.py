"""The ``not_converged`` flag: R-hat, ESS, divergences, quadrature error and timeouts.

References
----------
Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Rank-normalization, folding, and
localization: an improved R-hat for assessing convergence of MCMC.
"""

import numpy as np
import pandas as pd

from bayesmed.diagnostics.checks.base import CheckContext
from bayesmed.diagnostics.result import CheckResult
from bayesmed.effects.summary import stack_effects
from bayesmed.inference.draws import MCMC_METHODS
from bayesmed.inference.settings import MAX_DIVERGENT_PROPORTION

_MAX_QUADRATURE_ERROR_RATIO = 10


def run_check(context: CheckContext) -> CheckResult:
    """Compare the statistics of every effect and parameter with the targets in the settings."""
    posterior, settings = context.posterior, context.inference.settings
    effects, parameters = context.effect_convergence, posterior.convergence
    labels = [*map(str, stack_effects(context.effects)[0]), *context.spec.parameters.names]
    required = np.repeat(
        [settings.effect_ess, settings.parameter_ess], [len(effects.ess), len(parameters.ess)]
    )
    ess, r_hat = np.append(effects.ess, parameters.ess), np.append(effects.r_hat, parameters.r_hat)
    table = pd.DataFrame({"ess": ess, "needed": required, "r_hat": r_hat}, labels).dropna()
    ess_index, r_hat_index = int(np.nanargmin(ess / required)), int(np.nanargmax(r_hat))
    problems = list(posterior.interruptions)
    if r_hat[r_hat_index] > settings.max_r_hat:
        problems.append(f"R-hat is {r_hat[r_hat_index]:.3f} for {labels[r_hat_index]!r}")
    if ess[ess_index] < required[ess_index]:
        problems.append(
            f"the ESS of {labels[ess_index]!r} is {ess[ess_index]:.0f}, under {required[ess_index]}"
        )
    if posterior.divergence_count > MAX_DIVERGENT_PROPORTION * len(posterior.flat_theta):
        problems.append(
            f"{posterior.divergence_count} of {len(posterior.flat_theta)} draws diverged"
        )
    if posterior.quadrature_error_ratio > _MAX_QUADRATURE_ERROR_RATIO:
        problems.append("the quadrature over missing values is inaccurate (try missing='latent')")
    if problems:
        advice = (
            "Leave draws= unset" if settings.draws else "Simplify the model, or tighten its priors"
        )
        if context.has_timed_out:
            advice = f"Raise timeout={settings.timeout:g}, or {advice[0].lower()}{advice[1:]}"
        return CheckResult(
            True, f"Sampling has not converged: {'; '.join(problems)}. {advice}.", table
        )
    sentence = (
        f"R-hat is at most {r_hat[r_hat_index]:.3f}; the ESS is at least {effects.min_ess:.0f} "
        f"for effects and {parameters.min_ess:.0f} for parameters"
    )
    if posterior.method in MCMC_METHODS:
        return CheckResult(False, f"{sentence}; {posterior.divergence_count} divergences.", table)
    return CheckResult(False, f"{sentence}; Pareto k is {posterior.pareto_k:.2f}.", table)
