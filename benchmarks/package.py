"""bayesmed's side of each measurement, through its public interface only."""

import itertools
import time
from pathlib import Path
from typing import Any

import pandas as pd

import bayesmed as bm
from benchmarks import scaling, scenarios
from benchmarks.analyses import ANALYSES
from benchmarks.worker import record_duration
from models.job_corps import COVARIATES

_FIT_OPTIONS = {"random_seed": 1, "progressbar": False}
_GRID = {"observed(m) ~ m": [0, 0.5, 1, 1.5, 2], "observed(y) ~ y": [0, 1, 2, 3, 4]}
_PRIOR_SCALES = [0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4]


def _build_model(
    data: pd.DataFrame, scenario: str, flexible: bool = False, **options: Any
) -> "bm.Model":
    if scenario == "job_corps":
        x = " + ".join(COVARIATES)
        return bm.Model(
            data,
            treatment="assigned",
            mediator=f"credential ~ assigned + {x}",
            outcome=f"earnings ~ credential * assigned + {x}",
            missingness=scenarios.make_response_formulas(
                "A2", "assigned", "credential", "earnings", x
            ),
            family={"earnings": "hurdle_gamma"},
        )
    x = " + ".join(name for name in data.columns if name.startswith("x"))
    missingness: Any = scenarios.get_assumption(scenario)
    if not flexible:  # the same likelihood as the baseline's
        options["family"] = dict(zip("my", scenarios.get_families(scenario), strict=True))
        missingness = scenarios.make_response_formulas(missingness, x=x)
    return bm.Model(
        data,
        treatment="t",
        mediator=f"m ~ t + {x}",
        outcome=f"y ~ t * m + {x}",
        missingness=missingness,
        **options,
    )


def time_fit(path: str, scenario: str, method: str = "auto", flexible: bool = False) -> dict:
    data, result = pd.read_pickle(path), {}
    cpu_start = time.process_time()
    with record_duration(result, "fit_s"):
        fitted = _build_model(data, scenario, flexible).fit(method=method, **_FIT_OPTIONS)
        summary = fitted.summary()
    cpu_s = time.process_time() - cpu_start
    with record_duration(result, "report_s"):
        str(fitted)
    postprocessing_s = (
        fitted.timings["effects"] + fitted.timings["diagnostics"] + result["report_s"]
    )
    return result | {
        "cpu_s": cpu_s,
        "postprocessing_fraction": postprocessing_s / (result["fit_s"] + result["report_s"]),
        **_summarize_fit(fitted, summary),
    }


def time_real_analysis(name: str, directory: str, timeout: float) -> dict:
    analysis, result = ANALYSES[name], {}
    data = analysis.load_data(Path(directory))
    with record_duration(result, "fit_s"):
        fitted = analysis.build_model(data).fit(timeout=timeout, **_FIT_OPTIONS)
        summary = fitted.summary()
    if name == "NHEFS, MAR":
        with record_duration(result, "confounding_s"):
            fitted.confounding_sensitivity()
    return result | _summarize_fit(fitted, summary)


def time_synthetic_study(**arguments: Any) -> dict:
    result: dict = {}
    with record_duration(result, "fit_s"):
        fitted = scaling.build_model(**arguments).fit(**_FIT_OPTIONS)
        summary = fitted.summary()
    return result | _summarize_fit(fitted, summary)


def _summarize_fit(fitted: "bm.Fit", summary: pd.DataFrame) -> dict:
    return {
        "nie": summary.loc["nie", "mean"],
        "nie_sd": summary.loc["nie", "sd"],
        "nie_ess": summary.loc["nie", "ess"],
        "min_ess": fitted.diagnose()["not_converged"].table["ess"].min(),
        "max_r_hat": fitted.diagnose()["not_converged"].table["r_hat"].max(),
        "is_converged": "not_converged" not in fitted.diagnose().flags,
    }


def time_two_fits(path: str, further_path: str, scenario: str, **options: Any) -> dict:
    """Time a process's first fit, then a further fit on other data."""
    first = time_fit(path, scenario, **options)
    further = time_fit(further_path, scenario, **options)
    return first | {f"further_{name}": value for name, value in further.items()}


def time_sweeps(path: str, scenario: str) -> dict:
    data, result = pd.read_pickle(path), {}
    grid_points = [
        dict(zip(_GRID, point, strict=True)) for point in itertools.product(*_GRID.values())
    ]
    # Exclude loading and compilation from all timings.
    _build_model(data, scenario, fixed=grid_points[0]).fit(**_FIT_OPTIONS)
    _build_model(data, scenario).fit(**_FIT_OPTIONS)
    with record_duration(result, "fit_s"):
        fitted = _build_model(data, scenario).fit(**_FIT_OPTIONS)
        fitted.summary()
    with record_duration(result, "grid_s"):
        fitted.sensitivity(_GRID, progressbar=False)
    with record_duration(result, "direct_s"):
        for point in grid_points:
            _build_model(data, scenario, fixed=point).fit(**_FIT_OPTIONS).summary()
    with record_duration(result, "prior_sweep_s"):
        fitted.prior_sweep(scale=_PRIOR_SCALES, progressbar=False)
    return result
