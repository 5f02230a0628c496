"""Logistic response models: deterministic responses, and differences between arms."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmed.data.names import format_indicator_name
from bayesmed.families.registry import FAMILIES
from bayesmed.formula.design import is_categorical
from bayesmed.formula.factors import Factor, Operation, make_centered_factors, make_level_indicator
from bayesmed.formula.terms import Atom, Formula, deduplicate_terms
from bayesmed.priors.distributions import Flat, Normal
from bayesmed.specification.layout.builder import Layout
from bayesmed.specification.layout.modifiers import MAX_LEVELS, compute_covariate_shrinkage
from bayesmed.specification.layout.regression import add_regression
from bayesmed.specification.parameters import Parameter, ParameterRole
from bayesmed.specification.submodel import Coefficient, Submodel

# Prior SDs of the difference between two arms, in log-odds per SD of the variable. Shrinking a
# covariate's difference biases the slope's difference, so the covariate's prior is wide.
_SLOPE_DIFFERENCE_SD, _COVARIATE_DIFFERENCE_SD = 1.25, 2.5
_CERTAIN_LOG_ODDS = 40.0

# Each (variable, response status) that implies the same status of another variable.
_Conditions = Sequence[tuple[str, int]]


@dataclass(frozen=True)
class ResponseModel:
    """The response model of the variable ``name``, before it is laid out."""

    name: str
    formula: Formula
    conditions: _Conditions
    is_selected: bool  # whether it is one of the mechanism's selection variables
    is_default: bool  # whether it is a logistic model with a formula that the user did not write
    earlier: Sequence[str]  # if `is_default`, the preceding variables with default models


def plan_response_models(
    layout: Layout,
    formulas: Mapping[str, Formula],
    default_names: Sequence[str],
    selection_variables: Collection[str],
) -> Iterator[ResponseModel]:
    """Find the deterministic responses, and remove the terms that they would separate.

    The slopes of an indicator that equals an earlier one move to the earlier one's formula.

    Parameters
    ----------
    layout : Layout
        Its ``shared_indicators`` are updated.
    formulas : dict of str to Formula
        The response formulas, by variable.
    default_names : sequence of str
        The variables with default logistic models, in causal order.
    selection_variables : collection of str
    """
    formulas, variables, conditions, earlier = dict(formulas), layout.variables, {}, {}
    auxiliary = [variables[name] for name in layout.roles.auxiliary if variables[name].has_missing]
    for index, name in enumerate(default_names):
        earlier[name] = default_names[:index]
        informative = [
            z.name for z in auxiliary if not z.missing_mask[variables[name].missing_mask].all()
        ]
        conditions[name] = _find_conditions(layout, name, [*earlier[name], *informative])
        separating = {(Atom(format_indicator_name(other)),) for other, _ in conditions[name]}
        terms = tuple(term for term in formulas[name].terms if term not in separating)
        if source := _find_identical_response(conditions[name]):
            layout.shared_indicators[name] = format_indicator_name(source)
            moved = (t for t in terms if not any(a.variable in layout.indicators for a in t))
            merged = deduplicate_terms([*formulas[source].terms, *moved])
            formulas[source], terms = replace(formulas[source], terms=merged), ()
        formulas[name] = replace(formulas[name], terms=terms)
    for name, formula in formulas.items():
        yield ResponseModel(
            name,
            formula,
            conditions.get(name, ()),
            is_selected=name in selection_variables,
            is_default=name in default_names,
            earlier=earlier.get(name, ()),
        )


def add_logistic_response(layout: Layout, model: ResponseModel) -> None:
    """Add a logistic regression for the rows whose response no condition determines."""
    response, family = model.formula.response, FAMILIES["bernoulli"]
    if model.name in layout.shared_indicators:
        submodel = Submodel(layout.variables[response], family, model.formula, ((),), ())
    else:
        submodel = add_regression(layout, model.formula, family)
    certain_if = tuple((format_indicator_name(other), status) for other, status in model.conditions)
    layout.submodels[response] = replace(submodel, implied_by=certain_if)
    for other, status in model.conditions:
        name = _format_condition(model.name, other, status)
        entry = Parameter(name, Flat(), "structural", fixed=(2 * status - 1) * _CERTAIN_LOG_ODDS)
        factor = make_level_indicator(layout.variables[format_indicator_name(other)], status)
        layout.extend_predictor(response, (Coefficient(layout.append_parameter(entry), (factor,)),))


def add_arm_differences(layout: Layout, formula: Formula) -> None:
    """Let each variable's effect on response differ by arm, about its mean over the arms."""
    response, treatment, arms = formula.response, layout.treatment, layout.arm_factors
    # Two SDs of a continuous treatment correspond to the difference between two arms.
    arm_unit = 2 * float(treatment.observed_values.std()) if not treatment.levels else 1.0
    first_atoms = {atom.variable: atom for atom in reversed(formula.atoms)}
    names = [n for n in formula.variables if n not in (treatment.name, *layout.indicators)]
    covariate_count = sum(not layout.is_selection(response, name) for name in names)
    for name in names:
        is_slope, sd = layout.is_selection(response, name), _SLOPE_DIFFERENCE_SD
        if not is_slope:
            sd = _COVARIATE_DIFFERENCE_SD * compute_covariate_shrinkage(covariate_count)
        factors = make_response_factors(layout, first_atoms[name])
        # If every level has a parameter, `sd` applies to the difference between two levels.
        sd /= math.sqrt(min(len(factors), 2) * min(len(arms), 2)) if factors else 1
        term = f"{layout.get_label(response, [name])} ~ by_arm({name})"
        role: ParameterRole = "selection" if is_slope else "coefficient"
        prior, indices = Normal(0.0, sd), layout.find_coefficients(response, name)
        for suffix, factor in factors.items():
            unit, mean = layout.measure_unit((factor,)), layout.compute_mean((factor,))
            for arm_suffix, arm in arms.items():
                label = term + suffix + arm_suffix
                entry = Parameter(label, prior, role, term, unit=unit, disabled_by=indices)
                if index := layout.append_optional(entry, unit * arm_unit):
                    layout.extend_predictor(response, (Coefficient(index, (factor, arm)),))
                    if abs(mean) > 1e-9 * unit:  # centre the factor
                        layout.extend_predictor(
                            response, (Coefficient(index, (arm,), scale=-mean),)
                        )


def make_response_factors(layout: Layout, atom: Atom) -> dict[str, Factor]:
    """The columns of a variable in an optional term, by name suffix; none if it has many levels."""
    variable = layout.variables[atom.variable]
    if atom.function == ">" and not variable.levels:
        return {"": Factor(variable.name, Operation.GREATER, atom.argument)}
    is_nominal = is_categorical(atom, variable)
    if is_nominal and len(variable.levels) > MAX_LEVELS:
        return {}
    return make_centered_factors(variable, is_nominal)


def _find_conditions(layout: Layout, name: str, candidates: Sequence[str]) -> _Conditions:
    """Each (candidate, response status) under which ``name`` always has that status too.

    The usual case is monotone dropout, in which a missing mediator implies a missing outcome.
    """
    is_observed = ~layout.variables[name].missing_mask
    return [
        (other, status)
        for other in candidates
        for status in (0, 1)
        if np.all(is_observed[layout.variables[other].missing_mask != status] == status)
        and layout.is_included(_format_condition(name, other, status))
    ]


def _format_condition(name: str, other: str, status: int) -> str:
    return (
        f"{format_indicator_name(name)} ~ {('if_missing', 'if_observed')[status]}({other}): certain"
    )


def _find_identical_response(conditions: _Conditions) -> str | None:
    """The first variable that appears in ``conditions`` with both statuses."""
    return next((other for other, status in conditions if (other, 1 - status) in conditions), None)
