"""The flags of a one-step estimate."""

import numpy as np
import pandas as pd

from bayesmed.diagnostics.checks.extrapolation import check_extrapolation
from bayesmed.diagnostics.identification import NOT_ESTABLISHED, PARAMETRIC, assess_identification
from bayesmed.diagnostics.instruments import MIN_F_STATISTIC
from bayesmed.diagnostics.result import CheckResult
from bayesmed.effects.request import Request
from bayesmed.estimators.one_step.response import ResponseWeights
from bayesmed.estimators.one_step.sequential import SequentialEstimator
from bayesmed.estimators.one_step.weights import compute_weight_bound, describe_weights
from bayesmed.specification.graph import Specification

_MAX_SLOPE_SE = 1.25  # in log-odds per SD: half of the default prior's SD
_MAX_MOMENT_Z = 3.0
_MIN_OVERLAP = 0.1
# A weight is extreme if it exceeds both this proportion of the total and this multiple of the mean.
_MAX_WEIGHT_PROPORTION, _MAX_WEIGHT_RATIO = 0.1, 10.0
_SWEEP_ADVICE = "Hold the slopes over a plausible range with sensitivity()."


def run_checks(
    spec: Specification,
    response: ResponseWeights,
    slopes: pd.DataFrame,
    sequential: SequentialEstimator,
) -> dict[str, CheckResult]:
    """Return each check by flag name."""
    return {
        "incomplete": _check_completeness(spec, slopes),
        "extreme_weights": _check_weights(response, sequential),
        "poor_overlap": _check_overlap(sequential),
        "extrapolation": check_extrapolation(spec, Request()),
    }


def _check_completeness(spec: Specification, slopes: pd.DataFrame) -> CheckResult:
    if slopes.empty:
        return CheckResult(False, "No missingness slope is estimated.", slopes)
    verdict, findings = assess_identification(spec).nde, []
    if verdict.status in (PARAMETRIC, NOT_ESTABLISHED):
        findings.append(f"Identification: {verdict.status}. {verdict.reason}")
    for (name, arm), row in slopes.iterrows():
        subject, se = f"{name!r} in arm {arm!r}", row["se"] * row["unit"]
        if row["f_statistic"] < MIN_F_STATISTIC:
            findings.append(
                f"The instrument of {subject} is weak (F = {row['f_statistic']:.1f}; the limit is "
                f"{MIN_F_STATISTIC:g})."
            )
        elif se > _MAX_SLOPE_SE:
            findings.append(
                f"The standard error of {subject} is {se:.2f} per SD or level; the limit is "
                f"{_MAX_SLOPE_SE:g}."
            )
        elif abs(row["moment_z"]) > _MAX_MOMENT_Z:
            findings.append(
                f"No value of {subject} balances its instrument (z = {row['moment_z']:.1f}), which "
                f"contradicts {spec.assumption}."
            )
    if findings:
        return CheckResult(True, " ".join([*findings, _SWEEP_ADVICE]), slopes)
    sentence = (
        f"The data identify every missingness slope (smallest F = "
        f"{slopes['f_statistic'].min():.0f}; the limit is {MIN_F_STATISTIC:g})."
    )
    return CheckResult(False, sentence, slopes)


def _check_weights(response: ResponseWeights, sequential: SequentialEstimator) -> CheckResult:
    rows = {
        f"observed({model.plan.name})": describe_weights(
            weights,
            np.isclose(weights / response.cumulative[0], 1 + compute_weight_bound(len(weights))),
        )
        for model, weights in zip(response.models, response.cumulative[1:], strict=True)
    }
    table = pd.DataFrame.from_dict(sequential.weight_statistics | rows, orient="index")
    limits = np.maximum(_MAX_WEIGHT_PROPORTION, _MAX_WEIGHT_RATIO / table["rows"])
    name = (table["max_weight"] / limits).idxmax()
    finding = (
        f"one row has {table['max_weight'][name]:.1%} of the weight of {name}; the limit is "
        f"{limits[name]:.1%}"
    )
    if table["max_weight"][name] <= limits[name]:
        return CheckResult(False, f"No weight is extreme (at worst, {finding}).", table)
    sentence = (
        f"A few rows dominate the estimate, so its interval may be too narrow: {finding}. "
        "Compare with Model.fit, which extrapolates by the formulas."
    )
    return CheckResult(True, sentence, table)


def _check_overlap(sequential: SequentialEstimator) -> CheckResult:
    table = pd.DataFrame({"overlap": sequential.overlaps})
    name = table["overlap"].idxmin()
    finding = (
        f"{name} retains {table['overlap'][name]:.1%} of its rows' information; the limit is "
        f"{_MIN_OVERLAP:.0%}"
    )
    if table["overlap"][name] >= _MIN_OVERLAP:
        return CheckResult(False, f"The regimes overlap (at worst, {finding}).", table)
    sentence = (
        f"The covariates or the mediators overlap poorly between the regimes: {finding}. The "
        "estimate relies on extrapolation; restrict the population, or choose a smaller contrast."
    )
    return CheckResult(True, sentence, table)
