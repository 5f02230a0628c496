"""The pattern-mixture model with a δ adjustment.

References
----------
Little (1993). Pattern-mixture models for multivariate incomplete data. Journal of the American
Statistical Association 88, 125-134.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesmed._utils.messages import format_items
from bayesmed._utils.sequences import to_name_tuple
from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.formula.factors import Factor, make_level_indicator
from bayesmed.priors.distributions import Flat
from bayesmed.specification.layout.builder import Layout
from bayesmed.specification.layout.response_models import ResponseModel
from bayesmed.specification.mechanisms.base import Mechanism, validate_incomplete
from bayesmed.specification.parameters import Parameter
from bayesmed.specification.roles import Roles
from bayesmed.specification.submodel import Coefficient


@dataclass(frozen=True)
class PatternMixture(Mechanism):
    """Non-respondents follow the respondents' model, with the linear predictor shifted by δ.

    Parameters
    ----------
    delta : dict, optional
        For a mediator or the outcome: a number, a prior, or a dict of these by treatment arm.
        An omitted δ is zero, which is MAR.

    Notes
    -----
    δ is the coefficient ``"y ~ delta[arm]"``; ``"y ~ delta"`` means every arm at once.

    Examples
    --------
    >>> PatternMixture({"y": {"control": 0, "treated": -0.5}})
    PatternMixture(delta={'y': {'control': 0, 'treated': -0.5}})
    """

    delta: Mapping[str, Any] = field(default_factory=dict)

    name, is_selection_model = "pattern_mixture", False
    title = "Pattern mixture: non-respondents' predictors are shifted by δ."

    def validate_data(self, roles: Roles, variables: Mapping[str, Variable]) -> None:
        if roles.auxiliary:
            raise SpecificationError(
                f"auxiliary={format_items(roles.auxiliary)} cannot inform a PatternMixture, whose "
                "non-respondents are defined by δ alone. Remove it, or use missingness='MAR' and "
                f"vary 'observed({roles.outcome}) ~ {roles.outcome}' with fit.sensitivity()."
            )

    def select_variables(self, incomplete: Sequence[str]) -> tuple[str, ...]:
        validate_incomplete(self, to_name_tuple(self.delta), incomplete)
        return tuple(incomplete)

    def add_response_model(self, layout: Layout, model: ResponseModel) -> None:
        super().add_response_model(layout, model)
        if model.is_selected:
            _add_shifts(layout, model.name, model.formula.response)

    def make_overrides(self, treatment: Variable) -> tuple[dict[str, Any], dict[str, Any]]:
        shifts = {}
        for name, delta in self.delta.items():
            if not isinstance(delta, Mapping):
                shifts[f"{name} ~ delta"] = delta
                continue
            if not treatment.levels:
                raise SpecificationError(
                    "PatternMixture: a continuous treatment has one δ, not arms."
                )
            for arm, value in delta.items():
                label = treatment.levels[int(treatment.encode_value(arm, "PatternMixture"))]
                shifts[f"{name} ~ delta[{label}]"] = value
        fixed = {name: value for name, value in shifts.items() if np.isscalar(value)}
        return {name: value for name, value in shifts.items() if name not in fixed}, fixed


def _add_shifts(layout: Layout, name: str, indicator: str) -> None:
    """Add a δ for each arm, fixed at zero, to the non-respondents' predictors of ``name``."""
    treatment, is_missing = layout.treatment, make_level_indicator(layout.variables[indicator], 0)
    arms: dict[str, tuple[Factor, ...]] = {
        f"[{arm}]": (is_missing, make_level_indicator(treatment, code))
        for code, arm in enumerate(treatment.levels)
    } or {"": (is_missing,)}
    for predictor_index, scale in enumerate(layout.scales[name]):
        term = f"{scale.label} ~ delta"
        for suffix, factors in arms.items():
            delta = Parameter(term + suffix, Flat(), "shift", term, fixed=0.0, unit=1 / scale.unit)
            shift = Coefficient(layout.append_parameter(delta), factors)
            layout.extend_predictor(name, (shift,), predictor_index)
