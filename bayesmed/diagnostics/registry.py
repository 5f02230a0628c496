"""The checks that run after every fit."""

from bayesmed.diagnostics.checks import (
    completeness,
    convergence,
    extrapolation,
    misfit,
    multimodality,
    plausibility,
    positivity,
    prior_sensitivity,
)
from bayesmed.diagnostics.checks.base import CheckContext, DiagnosticCheck
from bayesmed.diagnostics.result import Diagnosis

# By flag name, in the order of execution and of the report.
CHECKS: dict[str, DiagnosticCheck] = {
    "not_converged": convergence.run_check,
    "incomplete": completeness.run_check,
    "multimodal": multimodality.run_check,
    "prior_driven": prior_sensitivity.run_check,
    "misfit": misfit.run_check,
    "positivity": positivity.run_check,
    "extrapolation": extrapolation.run_check,
    "implausible": plausibility.run_check,
}


def run_checks(context: CheckContext) -> Diagnosis:
    return Diagnosis({flag: check(context) for flag, check in CHECKS.items()})
