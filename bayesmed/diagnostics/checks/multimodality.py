"""The ``multimodal`` flag: several posterior modes, or separate clusters in a slope's draws."""

import pandas as pd
import xarray as xr

from bayesmed.diagnostics.checks.base import CheckContext
from bayesmed.diagnostics.result import CheckResult
from bayesmed.effects.summary import (
    find_main_effects,
    format_effect_label,
    stack_effects,
    summarize_draws,
)
from bayesmed.inference.convergence import is_bimodal
from bayesmed.inference.draws import Posterior
from bayesmed.inference.modes.search import LOG_LIKELIHOOD_TOLERANCE

_MIN_REPORTED_MASS = 0.005


def run_check(context: CheckContext) -> CheckResult:
    """Tabulate the main effects in each reported mode."""
    posterior, parameters = context.posterior, context.spec.parameters
    modes = [posterior.modes[index] for index in select_reported_modes(posterior)]
    rows = []
    for mode in modes:
        effects = context.estimate_effects(mode.theta[None]) if len(modes) > 1 else context.effects
        summary = _summarize_main_effects(effects)
        rows.append({"weight": mode.weight, **summary, "log_likelihood": mode.log_likelihood})
    table = pd.DataFrame(rows).rename_axis("mode")
    if len(modes) > 1:
        masses = " and ".join(f"{mode.weight:.1%}" for mode in modes)
        sentence = (
            f"The posterior has {len(modes)} separate modes, with masses {masses}. The data do not "
            "determine which is correct, and the masses can depend on the prior; compare each "
            "mode's effects."
        )
        return CheckResult(True, sentence, table)
    for index in parameters.find_by_role("selection"):
        if len(posterior.modes) == 1 and is_bimodal(posterior.theta[..., index]):
            sentence = (
                f"The draws of {parameters.names[index]!r} form separate clusters that the mode "
                "search did not find, so their proportions are not posterior masses. Fix that "
                "slope in each cluster and compare."
            )
            return CheckResult(True, sentence, table)
    return CheckResult(
        False, "The search from both signs of each missingness slope found one mode.", table
    )


def select_reported_modes(posterior: Posterior) -> list[int]:
    """Return the indices of modes with non-negligible mass or a near-maximal likelihood."""
    threshold = max(mode.log_likelihood for mode in posterior.modes) - LOG_LIKELIHOOD_TOLERANCE
    return [
        index
        for index, mode in enumerate(posterior.modes)
        if mode.weight >= _MIN_REPORTED_MASS or mode.log_likelihood > threshold
    ]


def _summarize_main_effects(effects: xr.Dataset) -> dict[str, float]:
    """Return the posterior means by effect label, followed by the interval limits."""
    summary = summarize_draws(*stack_effects(effects))
    summary = summary[find_main_effects(summary.index)]
    labels = list(map(format_effect_label, summary.index))
    return dict(zip(labels, summary["mean"], strict=True)) | {
        f"{label}_{limit}": summary[limit].iloc[index]
        for index, label in enumerate(labels)
        for limit in ("lower", "upper")
    }
