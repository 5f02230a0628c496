"""Sweeps of the one-step estimator over fixed missingness slopes."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmed._utils.executors import run_tasks
from bayesmed._utils.progress import show_progress
from bayesmed.effects.request import Request
from bayesmed.errors import FitError, SpecificationError
from bayesmed.estimators.one_step.estimator import estimate_effects
from bayesmed.estimators.one_step.response import DOSE_MODIFIER
from bayesmed.estimators.one_step.result import OneStepResult
from bayesmed.estimators.one_step.settings import OneStepSettings
from bayesmed.sensitivity.missingness import extend_specification, find_swept_parameters, parse_grid
from bayesmed.sensitivity.result import (
    SweepResult,
    assemble_sweep,
)
from bayesmed.specification.graph import Specification
from bayesmed.specification.parameters import Parameter


def sweep_slopes(
    result: OneStepResult,
    values: Mapping[str, object],
    per: str,
    request: Request,
    executor: Executor | None,
    progressbar: bool,
) -> SweepResult:
    """Estimate the effects at each grid point, with the same folds; see ``OneStep.sensitivity``."""
    priors, points = parse_grid(values, per)
    if priors:
        raise SpecificationError(
            f"{min(priors)!r} has a prior, but the one-step estimator sweeps only lists of numbers."
        )
    spec = extend_specification(result.model, values)
    entries, units = find_swept_parameters(spec, values, per)
    tasks = []
    for point in points:
        parameters = spec.parameters.apply_overrides({}, {n: point[n] / units[n] for n in point})
        tasks.append((replace(spec, parameters=parameters), result.settings, request))
    tables = {}
    with show_progress("Sweeping", progressbar) as progress:
        for index, table in run_tasks(_estimate_point, tasks, executor):
            tables[index] = table
            progress.advance_to(len(tables) / len(tasks))
    ordered = [tables[i] for i in range(len(tasks))]
    reference = {name: _find_slope(result, entry) * units[name] for name, entry in entries.items()}
    return assemble_sweep(
        result.description, "missingness", points, ordered, request, reference, per
    )


def _estimate_point(
    spec: Specification, settings: OneStepSettings, request: Request
) -> pd.DataFrame:
    """Return one grid point's effects, or one row with an ``error`` column if it fails."""
    try:
        estimates = estimate_effects(spec, request.kind or "natural", settings)
    except (FitError, np.linalg.LinAlgError) as error:
        return pd.DataFrame({"method": ["failed"], "flags": ["failed"], "error": [str(error)]})
    table = estimates.summarize_effects(request.scale).rename(
        columns={"estimate": "mean", "se": "sd"}
    )
    flags = ", ".join(sorted(name for name, check in estimates.checks.items() if check.flagged))
    return table.assign(**estimates.respondent_means, method="one_step", flags=flags).reset_index()


def _find_slope(result: OneStepResult, entry: Parameter) -> float:
    """The slope's fixed value in ``result``, or its estimate averaged over the arms."""
    slopes = result.estimates[result.kind].checks["incomplete"].table
    estimates = [
        estimate
        for (name, arm), estimate in slopes["estimate"].items()
        if name == entry.name and arm != DOSE_MODIFIER
    ]
    return float(np.mean(estimates)) if estimates else entry.fixed or 0.0
