"""Run the stages that turn a data frame and the arguments of ``Model`` into a specification."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import pandas as pd

from bayesmed.data.frame import InputRules
from bayesmed.data.names import format_indicator_name, normalize_name
from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.formula.terms import Formula
from bayesmed.specification.coding.contrast import parse_contrast
from bayesmed.specification.coding.group_level import find_group_level_variables
from bayesmed.specification.coding.supports import assign_supports
from bayesmed.specification.coding.variables import assign_families
from bayesmed.specification.graph import Specification
from bayesmed.specification.implied_formulas import extend_response_formulas, make_baseline_formulas
from bayesmed.specification.inputs.arguments import Arguments
from bayesmed.specification.inputs.parsed_formulas import parse_formulas
from bayesmed.specification.inputs.table import read_table
from bayesmed.specification.layout.associations import (
    add_error_correlations,
    add_group_associations,
)
from bayesmed.specification.layout.builder import Layout
from bayesmed.specification.layout.modifiers import add_modifiers
from bayesmed.specification.layout.regression import add_bound_predictors, add_regression
from bayesmed.specification.layout.response_models import plan_response_models
from bayesmed.specification.mechanisms.base import Mechanism, ResponseContext
from bayesmed.specification.resolved import ResolvedModel
from bayesmed.specification.submodel import Submodel
from bayesmed.specification.validation.causal_structure import validate_arms, validate_formulas
from bayesmed.specification.validation.derived_columns import validate_covariates
from bayesmed.specification.validation.informed_terms import validate_terms_are_informed

_MAX_NEGLIGIBLE_PROPORTION = 0.05


def build_specification(
    frame: pd.DataFrame, arguments: Arguments, resolved: ResolvedModel | None = None
) -> Specification:
    """Validate a model and lay it out. ``resolved`` replaces every default with a stored choice."""
    # Inputs
    mechanism, columns = arguments.mechanism, [normalize_name(column) for column in frame.columns]
    if resolved:
        arguments, parsed = resolved.make_inputs(arguments, columns)
    else:
        parsed = parse_formulas(arguments, columns)
    roles, input_rules = parsed.roles, resolved.input_rules if resolved else InputRules.CURRENT
    table = read_table(frame, arguments, parsed, input_rules)
    validate_formulas(parsed)
    mechanism.validate_data(roles, table.variables)
    incomplete = [name for name in roles.downstream if table.variables[name].has_missing]
    selected = resolved.selection_variables if resolved else mechanism.select_variables(incomplete)
    selected = tuple(name for name in incomplete if name in selected)
    correlated = selected if mechanism.has_correlated_errors else ()

    # Coding
    variables, families = assign_families(table.variables, arguments, parsed, correlated)
    contrast = parse_contrast(arguments.contrast, variables[roles.treatment], frame, table.rows)
    validate_arms(variables, roles)
    baseline = make_baseline_formulas(roles, variables)
    if resolved:
        group_level = resolved.group_level
        baseline = resolved.select_baseline_models(baseline, variables)
        assumed = resolved.select_response_models(variables)
    else:
        group_level = find_group_level_variables(variables, parsed)
        validate_covariates(variables, parsed, table.design)
        terms = parsed.adjustment_terms, parsed.written, parsed.exclusion
        context = ResponseContext(roles, variables, families, *terms, selected)
        assumed = mechanism.make_response_formulas(context)
    responses, added_terms = extend_response_formulas(assumed, parsed, variables)
    variables |= {
        format_indicator_name(n): v.make_response_indicator()
        for n, v in variables.items()
        if v.has_missing
    }
    bounds, supports = assign_supports(variables, families, arguments, parsed, correlated)

    # Layout. The order of these calls is the order of the parameters in saved files.
    stored_names = {entry.name for entry in resolved.parameters} if resolved else None
    layout = Layout(variables, roles, arguments.group_slopes, group_level, stored_names)
    for formula in (*baseline, *parsed.structural.values(), *parsed.auxiliary.values()):
        name = formula.response
        add_regression(layout, formula, families[name], supports[name])
        if families[name].requires_bounds:
            add_bound_predictors(layout, name, bounds[name])
        add_modifiers(layout, name, parsed.scales.get(name), arguments.fixed)
        is_ignorable = name in roles.covariates and name not in (*responses, *layout.group_effects)
        if is_ignorable and _is_nearly_complete(variables[name]):
            layout.profile_submodel(name)
    add_group_associations(layout)
    defaults = [n for n in incomplete if n in assumed and n not in (*parsed.written, *correlated)]
    _add_responses_and_correlations(layout, mechanism, responses, defaults, selected)

    parameters = layout.parameters.apply_overrides({}, added_terms)
    mechanism_overrides = mechanism.make_overrides(layout.treatment)
    for priors, fixed in (mechanism_overrides, (arguments.priors, arguments.fixed)):
        # A resolved model supplies its priors, which the current validation may reject.
        parameters = parameters.apply_overrides({} if resolved else priors, fixed)
    design = table.design
    if design and input_rules != InputRules.LEGACY:
        path = [variables[name] for name in roles.path]
        subgroups = [v.values == code for v in path for code in range(len(v.levels))]
        design = design.scale_for_subgroups(subgroups)
    spec = Specification(
        variables=variables,
        submodels=_sort_topologically(layout.submodels),
        parameters=resolved.restore_parameters(parameters) if resolved else parameters,
        roles=roles,
        contrast=contrast,
        mechanism=mechanism,
        rows=table.rows,
        design=design,
        notes=tuple(table.notes),
        adjustment_terms=parsed.adjustment_terms,
        selection_variables=selected,
        bounds={name: pair for name, pair in bounds.items() if pair != (None, None)},
        input_rules=input_rules,
        group_level=group_level,
    )
    if not resolved:
        validate_terms_are_informed(spec)
    return spec


def _is_nearly_complete(covariate: Variable) -> bool:
    """Whether to ignore the uncertainty of a covariate's model.

    With a proportion f missing, that uncertainty is about f² of an effect's variance.
    """
    return bool(covariate.missing_mask.mean() <= _MAX_NEGLIGIBLE_PROPORTION)


def _add_responses_and_correlations(
    layout: Layout,
    mechanism: Mechanism,
    formulas: Mapping[str, Formula],
    default_names: Sequence[str],
    selection_variables: Sequence[str],
) -> None:
    # A Heckman model copies the complete predictor, so the correlations precede it. A residual
    # must subtract a pattern mixture's δ, so they follow that.
    if mechanism.is_selection_model:
        add_error_correlations(layout)
    for model in plan_response_models(layout, formulas, default_names, selection_variables):
        mechanism.add_response_model(layout, model)
    if not mechanism.is_selection_model:
        add_error_correlations(layout)


def _sort_topologically(submodels: Mapping[str, Submodel]) -> dict[str, Submodel]:
    graph = {name: [p for p in s.parents if p in submodels] for name, s in submodels.items()}
    try:
        return {name: submodels[name] for name in TopologicalSorter(graph).static_order()}
    except CycleError as error:
        raise SpecificationError(
            f"The response models form a cycle: {' → '.join(error.args[1])}. Remove one link."
        ) from error
