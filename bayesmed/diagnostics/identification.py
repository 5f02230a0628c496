"""Structural identification of the effects, from the mechanism and the variables' supports.

References
----------
Zuo, Ghosh, Ding and Yang, Mediation analysis with the mediator and outcome missing not at random,
arXiv 2212.05577.
Miao and Tchetgen Tchetgen (2016), On varieties of doubly robust estimators under missingness not at
random with a shadow variable.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from bayesmed._utils.messages import format_items
from bayesmed.data.names import format_indicator_name
from bayesmed.diagnostics.response_models import (
    Instrument,
    count_levels,
    count_selected_levels,
    find_shadow_variables,
    list_estimated_factors,
)
from bayesmed.specification.graph import Specification

IDENTIFIED = "identified"
IF_RANK = "identified if the rank condition holds"
PARAMETRIC = "identified only through the parametric form"
NOT_ESTABLISHED = "not established"

_SWEEP_ADVICE = "fix the missingness slopes over a plausible range with fit.sensitivity()"
_DIAGNOSE_ADVICE = "fit.diagnose() checks this."


@dataclass(frozen=True)
class Verdict:
    """One effect's status, its reason, and a remedy."""

    status: str
    reason: str
    advice: str = ""


@dataclass(frozen=True)
class Identification:
    """Whether the indirect and the direct effect are identified.

    Attributes
    ----------
    nie, nde : Verdict
        Each has a ``status``, a ``reason`` and ``advice``.
    table : DataFrame
        The same, with a row for each effect.
    """

    nie: Verdict
    nde: Verdict
    # Each (variable, partner) whose joint table must have the rank of the variable's levels.
    rank_conditions: tuple[tuple[str, str], ...] = ()
    instruments: tuple[Instrument, ...] = ()

    @property
    def table(self) -> pd.DataFrame:
        index = pd.Index(["nie", "nde"], name="effect")
        return pd.DataFrame([vars(self.nie), vars(self.nde)], index=index)

    def __repr__(self) -> str:
        verdicts = (
            {"NIE and NDE": self.nie}
            if self.nie == self.nde
            else {"NIE": self.nie, "NDE": self.nde}
        )
        return "\n".join(
            f"{n}: {v.status}. {v.reason} {v.advice}".strip() for n, v in verdicts.items()
        )


def _classify_effects(
    status: str, reason: str, advice: str = "", instruments: Collection[Instrument] = ()
) -> Identification:
    """Return an identification with one verdict for both effects."""
    verdict = Verdict(status, reason, advice)
    return Identification(verdict, verdict, instruments=tuple(instruments))


def assess_identification(
    spec: Specification, weak_instruments: Collection[Instrument] = ()
) -> Identification:
    """Classify the mechanism by its graph, so that explicit formulas can match a preset.

    The ``weak_instruments`` are ignored.
    """
    if spec.mechanism.is_complete_case and spec.notes:
        return _classify_effects(
            IDENTIFIED, "Dropping rows is valid if they are missing completely at random."
        )
    if not spec.incomplete:
        return _classify_effects(IDENTIFIED, "No value is missing.")
    if not spec.mechanism.is_selection_model:
        return _classify_effects(
            IDENTIFIED, "δ is assumed, not estimated.", "Vary it with fit.sensitivity()."
        )
    if spec.mechanism.has_correlated_errors:
        return _identify_heckman(spec, weak_instruments)
    roles, outcome = spec.roles, spec.roles.outcome
    parents = {
        name: {f.variable for f in list_estimated_factors(spec, name)} for name in spec.incomplete
    }
    # By variable, the incomplete variables on which its response depends.
    selection_parents = {
        name: parents[name] & {name, *roles.downstream} & set(parents) for name in parents
    }
    if not any(selection_parents.values()):
        return _classify_effects(
            IDENTIFIED, "No estimated response probability depends on a missing value."
        )
    others = sorted(set().union(*selection_parents.values()) - {outcome})
    mediator = others[0] if others else roles.mediators[-1]
    candidate_parents = {mediator, outcome, format_indicator_name(mediator)}
    is_covered = (
        len(others) <= 1
        and mediator in roles.downstream
        and not any(selection_parents[name] for name in parents.keys() - {mediator, outcome})
        and not parents.get(mediator, set()) & {outcome, format_indicator_name(outcome)}
        and len(parents.get(outcome, set()) & candidate_parents) <= 1
    )
    # With a shadow variable, a response may depend on all the other variables.
    (name, sources), *remaining = (item for item in selection_parents.items() if item[1])
    if not is_covered and not remaining and sources == {name}:
        shadows = find_shadow_variables(spec, name, name, weak_instruments)
        if _count_joint_levels(spec, shadows) >= count_selected_levels(spec, name):
            reason = (
                f"The shadow variable {format_items(shadows)} must be informative about {name!r}."
            )
            return _classify_effects(
                IF_RANK, reason, _DIAGNOSE_ADVICE, [(name, s) for s in shadows]
            )
    if not is_covered:
        return _classify_effects(
            NOT_ESTABLISHED,
            "The theorems for A1 to A4 do not cover this mechanism.",
            f"Compare the posterior with its prior, and {_SWEEP_ADVICE}.",
        )
    return _identify_by_completeness(spec, mediator, selection_parents, weak_instruments)


def _identify_by_completeness(
    spec: Specification,
    mediator: str,
    selection_parents: dict[str, set[str]],
    weak_instruments: Collection[Instrument],
) -> Identification:
    """Compare the levels that each response model requires with those that are available."""
    outcome = spec.roles.outcome
    outcome_parents = selection_parents.get(outcome, set())
    has_extra_level = mediator in outcome_parents  # under A4, "missing" is one more level of Y
    requirements = []  # (variable, its partner, the partner's level count)
    if mediator in selection_parents.get(mediator, ()):
        requirements.append((mediator, outcome, count_levels(spec, outcome) + has_extra_level))
    if outcome in outcome_parents:
        requirements.append((outcome, mediator, count_levels(spec, mediator)))
    if not requirements:
        return _classify_effects(
            IDENTIFIED, f"Rows with {mediator!r} observed represent the population."
        )
    reasons, rank_conditions, instruments = [], [], list[Instrument]()
    for name, partner, available_count in requirements:
        required_count = count_selected_levels(spec, name)
        shadows = find_shadow_variables(spec, name, partner, weak_instruments)
        instruments += [(name, shadow) for shadow in shadows]
        shadow_count = _count_joint_levels(spec, shadows)
        advice = (
            f"Name a predictor of {name!r} but not of its response in shadow=, or {_SWEEP_ADVICE}."
        )
        if shadows and shadow_count >= required_count:
            reasons.append(
                f"The shadow variable {format_items(shadows)} must be informative about {name!r}."
            )
            continue
        if required_count > available_count * shadow_count:
            qualifier = ", counting missing as one" if has_extra_level else ""
            return _classify_effects(
                PARAMETRIC,
                f"Response depends on {name!r}, which {_describe_level_count(required_count)}, but "
                f"{partner!r} {_describe_level_count(available_count)}{qualifier}: too few to "
                "distinguish them.",
                advice,
            )
        if (arm := _find_monotone_arm(spec, name, partner)) is not None:
            return _classify_effects(
                PARAMETRIC,
                f"No row in arm {arm!r} has {name!r} missing and {partner!r} observed (monotone "
                f"dropout), so the missing values of {name!r} are not identified.",
                advice,
            )
        rank_conditions += [] if shadows else [(name, partner)]
        reasons.append(f"{partner!r} must be informative about {name!r} in every arm.")
    if (
        has_extra_level
        and count_selected_levels(spec, mediator) == count_levels(spec, outcome) + 1 < math.inf
    ):
        reasons.append(
            f"The extra level requires the response of {outcome!r} to depend on {mediator!r}."
        )
    reason = f"{' '.join(reasons)} If {mediator!r} and {outcome!r} are independent,"
    has_shadow = bool(find_shadow_variables(spec, outcome, mediator, weak_instruments))
    verb = "stays" if outcome not in outcome_parents or has_shadow else "is not"
    return Identification(
        Verdict(IF_RANK, f"{reason} the NIE is zero and stays identified.", _DIAGNOSE_ADVICE),
        Verdict(IF_RANK, f"{reason} the NDE {verb} identified.", _DIAGNOSE_ADVICE),
        tuple(rank_conditions),
        tuple(instruments),
    )


def _identify_heckman(
    spec: Specification, weak_instruments: Collection[Instrument]
) -> Identification:
    instruments: list[Instrument] = []
    for name in spec.incomplete:
        model = spec.get_response_model(name)
        if (
            model is None
            or not model.aux_indices
            or spec.parameters.entries[model.aux_indices[-1]].fixed is not None
        ):
            continue
        predictors = {*spec.submodels[name].parents, *spec.roles.auxiliary}
        excluded = [
            (name, other)
            for other in dict.fromkeys(f.variable for f in list_estimated_factors(spec, name))
            if not (
                other in predictors or other in spec.indicators or (name, other) in weak_instruments
            )
        ]
        instruments += excluded
        if not excluded:
            return _classify_effects(
                PARAMETRIC,
                f"The Heckman model of {name!r} has no exclusion restriction, so only the "
                "normality of its errors identifies ρ.",
                "Name a column that affects response alone with exclusion=, or sweep ρ.",
            )
    reason = "Each ρ is fixed, or has an exclusion restriction, which is assumed."
    return _classify_effects(IDENTIFIED, reason, instruments=instruments)


def _count_joint_levels(spec: Specification, names: list[str]) -> float:
    return math.prod(count_levels(spec, name) for name in names)


def _find_monotone_arm(spec: Specification, name: str, partner: str) -> str | None:
    if name == spec.roles.outcome:
        return None
    missing, is_partner_observed = (
        spec.variables[name].missing_mask,
        ~spec.variables[partner].missing_mask,
    )
    for arm, rows in spec.arms.items():
        if (rows & missing).any() and not (rows & missing & is_partner_observed).any():
            return arm
    return None


def _describe_level_count(levels: float) -> str:
    return "takes infinitely many values" if math.isinf(levels) else f"has {levels:.0f} levels"
