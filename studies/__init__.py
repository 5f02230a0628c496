"""Long validation runs on synthetic data, outside CI. docs/validation.md has their results."""

import warnings
from pathlib import Path
from typing import Any

import bayesmed as bm
from benchmarks.scenarios import get_assumption, make_response_formulas

RESULTS_DIRECTORY = Path(__file__).parent / "results"


def make_paper_arguments(scenario: str) -> dict[str, Any]:
    """Return the arguments of ``Model`` that select the paper's response models for a scenario."""
    return {"missingness": make_response_formulas(get_assumption(scenario.removesuffix(" null")))}


def fit_quietly(model: bm.Model, seed: int, method: str = "auto", **options: int) -> bm.Fit:
    """Fit without a progress bar or diagnostic warnings; the studies read the flags instead."""
    with warnings.catch_warnings(action="ignore", category=bm.DiagnosticWarning):
        return model.fit(method=method, random_seed=seed, progressbar=False, **options)
