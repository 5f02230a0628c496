"""Partially pooled intercepts and slopes by group."""

from collections.abc import Sequence

import numpy as np

from bayesmed.families.base import PredictorScale
from bayesmed.formula.design import Column
from bayesmed.formula.terms import Atom
from bayesmed.priors.distributions import GroupNormal, Normal
from bayesmed.specification.layout.builder import GroupEffect, Layout
from bayesmed.specification.parameters import Parameter
from bayesmed.specification.submodel import Coefficient


def add_group_effects(layout: Layout, name: str, columns: Sequence[Column]) -> None:
    """Add group effects to each predictor of ``name``. ``columns`` start with the intercept."""
    layout.group_effects[name] = [
        _add_group_effect(layout, name, index, column)
        for index, scale in enumerate(layout.scales[name])
        for column in _select_varying_columns(layout, name, scale, columns)
    ]


def _select_varying_columns(
    layout: Layout, name: str, scale: PredictorScale, columns: Sequence[Column]
) -> list[Column]:
    """The intercept and, with ``group_slopes``, the first term of each earlier cause."""
    varying, roles = [columns[0]], layout.roles
    for cause in roles.path if layout.group_slopes and name in roles.downstream else ():
        candidates = [c for c in columns if [atom.variable for atom in c.term] == [cause]]
        if candidates and cause not in layout.group_level:
            term = (Atom(cause),) if cause == roles.treatment else candidates[0].term
            varying += [
                c
                for c in candidates
                if c.term == term
                and layout.is_included(f"{scale.label} ~ sd({c.name} | {roles.groups})")
            ]
    return varying


def _add_group_effect(
    layout: Layout, name: str, predictor_index: int, column: Column
) -> GroupEffect:
    groups, scale = layout.variables[str(layout.roles.groups)], layout.scales[name][predictor_index]
    layout.validate_capacity(len(groups.levels) + 1)
    unit = scale.unit / layout.measure_unit(column.factors)
    label = f"{column.name} | {groups.name}" if column.factors else groups.name
    prior = Normal(0.0, unit, lower=0.0)
    sd_index = layout.append_parameter(
        Parameter(f"{scale.label} ~ sd({label})", prior, "spread", support=(0.0, np.inf))
    )
    for level in groups.levels:
        effect_name = f"{scale.label} ~ {label}[{level}]"
        layout.append_parameter(Parameter(effect_name, GroupNormal(sd_index, unit), "group"))
    coefficients: tuple[Coefficient, ...] = (Coefficient(sd_index + 1, column.factors, True),)
    if column.factors:  # centred, so that the group's intercept describes an average row
        coefficients += (Coefficient(sd_index + 1, (), True, -layout.compute_mean(column.factors)),)
    layout.extend_predictor(name, coefficients, predictor_index)
    return GroupEffect(predictor_index, column, coefficients, unit)
