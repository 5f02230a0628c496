"""Compare bayesmed's measurements with those of the hand-written baseline."""

import os

from benchmarks.runner import Caches
from benchmarks.scenarios import CHAINS, DRAWS, TUNE

# Short baseline runs use one chain for each core.
_PARALLEL_CHAINS = min(CHAINS, os.cpu_count() or 1)
_SHORT_RUN = {"chains": _PARALLEL_CHAINS, "tune": 20, "draws": 20, "max_treedepth": 4}
COMPILE_ONLY = {"chains": 1, "tune": 2, "draws": 4, "max_treedepth": 2}


def compare_times(baseline: dict, package: dict, baseline_s: float) -> dict:
    return {
        "by_hand_s": baseline_s,
        "bayesmed_s": package["fit_s"],
        "speedup": baseline_s / package["fit_s"],
        "by_hand_import_s": baseline["import_s"],
        "bayesmed_import_s": package["import_s"],
        "speedup_with_imports": (baseline_s + baseline["import_s"])
        / (package["fit_s"] + package["import_s"]),
    }


def select_metrics(baseline: dict, package: dict, *names: str) -> dict:
    sides = {"by_hand": baseline, "bayesmed": package}
    return {f"{side}_{name}": result[name] for name in names for side, result in sides.items()}


def estimate_baseline(caches: Caches, job: dict, smaller: dict) -> dict:
    """Estimate a full hand-written fit: gradients needed times the measured cost of one.

    Early warm-up takes far more gradients a draw than the rest, so scaling a short run by its
    iterations would overstate the baseline. Every iteration is counted at the adapted rate instead.
    """
    tuned = caches.run_task("by_hand.time_fit", **smaller, chains=_PARALLEL_CHAINS, draws=100)
    steps = tuned["steps_per_draw"]
    caches.run_task("by_hand.time_fit", **job, **COMPILE_ONLY)
    short = caches.run_task("by_hand.time_fit", **job, **_SHORT_RUN)
    sampling = short["sampling_s"] / short["steps"] * steps * CHAINS * (TUNE + DRAWS)
    effects = short["effects_s"] * CHAINS * DRAWS / (_SHORT_RUN["chains"] * _SHORT_RUN["draws"])
    fixed = short["fit_s"] - short["sampling_s"] - short["effects_s"]
    return short | {"steps_per_draw": steps, "scaled_s": fixed + sampling + effects}
