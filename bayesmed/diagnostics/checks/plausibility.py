"""The ``implausible`` flag: effects that exceed the outcome's range, or that are infinite."""

import numpy as np
import pandas as pd

from bayesmed.diagnostics.checks.base import CheckContext
from bayesmed.diagnostics.result import CheckResult
from bayesmed.formula.factors import Operation
from bayesmed.specification.graph import Specification
from bayesmed.specification.submodel import Submodel

# The proportion of draws that may exceed the range, or have an infinite mean.
_MAX_IMPLAUSIBLE_PROPORTION = 0.005
_REMEDY = "Remove family= to use 'flexible', whose mean is linear."


def run_check(context: CheckContext) -> CheckResult:
    """Compare the main effects with the outcome's range, unless they are ratios."""
    spec, (effects, draws) = context.spec, context.main_effects
    outcome = spec.variables[spec.roles.outcome]
    limit = float(np.ptp(outcome.scores if outcome.levels else outcome.observed_values))
    proportions = np.mean(~(np.abs(draws) <= limit), axis=0) * (
        context.request.scale == "difference"
    )
    table = pd.DataFrame({"share_beyond_range": proportions}, index=list(map(str, effects)))
    if cause := _find_infinite_mean(spec, context.posterior.flat_theta):
        return CheckResult(
            True, f"The effects are infinite under this model: {cause} {_REMEDY}", table
        )
    if cause := _find_all_zero_arm(spec):
        return CheckResult(True, f"Only the prior determines the effects: {cause} {_REMEDY}", table)
    if proportions.max() <= _MAX_IMPLAUSIBLE_PROPORTION:
        return CheckResult(False, f"The effects lie within the range of {outcome.name!r}.", table)
    sentence = (
        f"In {proportions.max():.1%} of draws, {table.index[proportions.argmax()]} exceeds the "
        f"observed range of {outcome.name!r} ({limit:.3g}). {_describe_large_effect(spec)}"
    )
    return CheckResult(True, sentence, table)


def _list_exponentiated_parents(spec: Specification) -> list[tuple[Submodel, Submodel, int]]:
    """Return each (child, parent, coefficient index) in which a log link exponentiates a parent."""
    downstream = {name: spec.submodels[name] for name in spec.roles.downstream}
    return [
        (child, downstream[factor.variable], coefficient.index)
        for child in downstream.values()
        for coefficient in (child.predictors[0] if child.family.is_nonnegative else ())
        for factor in coefficient.factors
        if factor.variable in downstream and factor.operation == Operation.LINEAR
        if not coefficient.multiplier
        if len(coefficient.factors) == 1 and not downstream[factor.variable].family.has_levels
    ]


def _find_infinite_mean(spec: Specification, thetas: np.ndarray) -> str | None:
    for child, parent, index in _list_exponentiated_parents(spec):
        slopes, name = thetas[:, index], parent.family.name
        is_infinite = slopes != 0 if name == "student_t" else (slopes > 0) & ("lognormal" in name)
        if is_infinite.mean() > _MAX_IMPLAUSIBLE_PROPORTION and np.isinf(parent.support.bounds[1]):
            return (
                f"the log link of {child.name!r} exponentiates {parent.name!r}, and the "
                f"exponential of a {name} variable has no mean."
            )
    return None


def _find_all_zero_arm(spec: Specification) -> str | None:
    for name in spec.roles.downstream:
        submodel = spec.submodels[name]
        for arm, rows in spec.arms.items():
            if submodel.family.is_nonnegative and not np.any(spec.values[name][rows] > 0):
                return (
                    f"{name!r} is 0 throughout arm {arm!r}, so only the prior informs its positive "
                    f"values there, which its log link exponentiates."
                )
    return None


def _describe_large_effect(spec: Specification) -> str:
    for child, parent, _ in _list_exponentiated_parents(spec):
        return (
            f"The log link of {child.name!r} exponentiates the tail of {parent.name!r}. {_REMEDY}"
        )
    return (
        "The data are uninformative about them, or the contrast lies outside the data. Use fewer "
        "terms, informative priors, or a contrast between observed treatments."
    )
