"""Performance measures of a simulation study, and their Monte Carlo standard errors.

References
----------
Morris, White and Crowther (2019). Using simulation studies to evaluate statistical methods.
Statistics in Medicine 38.
"""

import numpy as np
import pandas as pd

_FLAGS = (
    "not_converged",
    "incomplete",
    "multimodal",
    "prior_driven",
    "misfit",
    "positivity",
    "implausible",
    "diverging",
)
_ONE_STEP_FLAGS = ("extreme_weights", "poor_overlap")


def summarize_performance(replicates: pd.DataFrame) -> pd.DataFrame:
    """Return one row per scenario, method and effect."""
    keys = ["scenario", "method", "effect", *["level"] * ("level" in replicates)]
    rows = {key: _compute_measures(group) for key, group in replicates.groupby(keys, sort=False)}
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=keys))


def _compute_measures(group: pd.DataFrame) -> dict[str, float]:
    successful = group[group["error"] == ""]
    truth, lower, upper = successful["truth"], successful["lower"], successful["upper"]
    error, width = successful["estimate"] - truth, upper - lower
    is_covered = truth.between(lower, upper).astype(float)
    rmse = np.sqrt((error**2).mean())
    return {
        "truth": group["truth"].mean(),
        "mean": successful["estimate"].mean(),
        "bias": error.mean(),
        "bias_mcse": error.sem(),
        "empirical_sd": error.std(),
        "model_sd": successful["sd"].mean(),
        "rmse": rmse,
        "rmse_mcse": (error**2).sem() / (2 * rmse) if rmse > 0 else np.nan,
        "coverage": is_covered.mean(),
        "coverage_mcse": is_covered.sem(ddof=0),
        "width": width.mean(),
        "width_mcse": width.sem(),
        "unflagged_misses": ((1 - is_covered) * (successful["flags"] == "")).mean(),
        "replicates": len(group),
        "failed": len(group) - len(successful),
    }


def compute_flag_rates(replicates: pd.DataFrame) -> pd.DataFrame:
    """Return the proportion of successful fits that raised each flag."""
    fits = replicates[replicates["error"] == ""].drop_duplicates(
        ["scenario", "method", "replicate"]
    )
    flags = [*_FLAGS, *(_ONE_STEP_FLAGS if "one_step" in set(fits["method"]) else ())]
    flag_columns = fits.assign(**{flag: fits["flags"].str.contains(flag) for flag in flags})
    return flag_columns.groupby(["scenario", "method"], sort=False)[flags].mean()
