"""Queries on the structure of the response models."""

import math
from collections.abc import Collection

import numpy as np

from bayesmed.formula.factors import Factor, Operation
from bayesmed.specification.graph import Specification

_MAX_DISCRETE_VALUES = 20

# A variable, and a shadow variable or an exclusion restriction for its missingness.
Instrument = tuple[str, str]


def list_estimated_factors(spec: Specification, name: str) -> list[Factor]:
    """Return the factors with free coefficients in the response model of ``name``."""
    model, entries = spec.get_response_model(name), spec.parameters.entries
    return [
        factor
        for c in (model.predictors[0] if model else ())
        if entries[c.index].fixed is None and entries[c.index].role != "adjustment"
        for factor in c.factors
    ]


def find_self_selection_factors(spec: Specification, name: str) -> set[Factor]:
    """Return the estimated factors through which the response of ``name`` depends on its value."""
    return {factor for factor in list_estimated_factors(spec, name) if factor.variable == name}


def count_levels(spec: Specification, name: str) -> float:
    """Return the size of a variable's support, which may be infinite."""
    variable = spec.variables[name]
    if variable.levels or name in spec.submodels:
        return len(variable.levels) or math.inf
    distinct_count = len(np.unique(variable.observed_values))
    return distinct_count if distinct_count <= _MAX_DISCRETE_VALUES else math.inf


def count_selected_levels(spec: Specification, name: str) -> float:
    """Return the number of a variable's values that its response model distinguishes."""
    factors = find_self_selection_factors(spec, name)
    if all(factor.operation == Operation.GREATER for factor in factors):
        return len(factors) + 1
    return count_levels(spec, name)


def find_shadow_variables(
    spec: Specification, name: str, partner: str, weak_instruments: Collection[Instrument]
) -> list[str]:
    """Return the complete parents and children of ``name`` that its response model excludes.

    ``partner`` and the ``weak_instruments`` are omitted.
    """
    children = [
        s.name
        for s in spec.submodels.values()
        if name in s.parents and s.name not in spec.indicators
    ]
    excluded = {name, partner, spec.roles.groups}
    excluded |= {factor.variable for factor in list_estimated_factors(spec, name)}
    return [
        other
        for other in (*spec.submodels[name].parents, *children)
        if not (other in excluded or (name, other) in weak_instruments)
        and not spec.variables[other].has_missing
    ]
