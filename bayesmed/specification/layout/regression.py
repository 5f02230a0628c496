"""Lay out the regression of one variable on its parents, with its default priors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesmed.data.support import LinkKind, Support
from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.families.base import Family, PredictorScale
from bayesmed.formula.design import Column, expand_formula
from bayesmed.formula.factors import make_value_factor
from bayesmed.formula.standardize import (
    compute_contrast_covariance_factor,
    compute_standardization_matrix,
)
from bayesmed.formula.terms import Formula
from bayesmed.priors.base import Prior
from bayesmed.priors.distributions import Flat, Normal
from bayesmed.specification.layout.builder import Layout
from bayesmed.specification.layout.group_effects import add_group_effects
from bayesmed.specification.parameters import ONE, Parameter, ParameterRole
from bayesmed.specification.submodel import Bounds, Coefficient, Predictor, Submodel

_INTERCEPT_WIDTH = 10.0
# Prior SD of a missingness slope, in log-odds per SD of the missing variable.
SELECTION_WIDTH = 2.5
# The prior SD of a term on the causal path, relative to a covariate's, so that it shrinks less.
_PATH_WIDTH_RATIO = 2.0


def add_regression(
    layout: Layout, formula: Formula, family: Family, support: Support | None = None
) -> Submodel:
    """Add a submodel: its coefficients, then its auxiliary parameters, then its group effects."""
    name, roles, support = formula.response, layout.roles, support or Support()
    columns, offsets = _expand_formula(layout, formula)
    if offsets and (family.is_nominal or name in roles.baseline):
        raise SpecificationError(f"offset() has no meaning in the {family.name} family.")
    on_prior_scale = _convert_to_prior_scale(layout.variables[name], family, support)
    scales = layout.scales[name] = family.get_predictor_scales(on_prior_scale)
    mean_offset = sum(layout.compute_mean(offset.factors) for offset in offsets)
    scales[0] = replace(scales[0], centre=scales[0].centre - mean_offset)
    layout.validate_capacity(len(columns) * len(scales))
    level_basis = (
        compute_contrast_covariance_factor(len(scales))
        if family.is_nominal
        else np.eye(len(scales))
    )
    column_basis = compute_standardization_matrix(name, columns, layout.variables)
    layout.set_prior_block(np.kron(np.linalg.inv(level_basis), np.linalg.inv(column_basis)))
    predictors = [tuple(_add_coefficient(layout, s, c) for c in columns) for s in scales]
    predictors[0] += offsets
    if is_group_level := name in layout.group_level and name in roles.downstream:
        predictors = [tuple(_average_in_groups(layout, c) for c in p) for p in predictors]
    if family.has_auxiliary_by_arm and not (
        layout.treatment.levels and roles.treatment in formula.variables
    ):
        raise SpecificationError(
            "A family with a shape for each arm needs a treatment with arms in the formula of "
            f"{name!r}. Use 'flexible'."
        )
    indices = [
        _add_auxiliary_parameter(layout, name, family, parameter, prior, columns)
        for parameter, prior in family.get_auxiliary_priors(on_prior_scale).items()
    ]
    *indices_by_arm, common_indices = zip(*indices, strict=True) if indices else [()]
    layout.submodels[name] = Submodel(
        layout.variables[name],
        family,
        formula,
        tuple(predictors),
        common_indices,
        tuple(indices_by_arm),
        roles.treatment,
        support=support,
        is_group_level=is_group_level,
    )
    # Group effects for every level of a covariate would outnumber the other parameters.
    if roles.groups and not is_group_level and (name in roles.downstream or len(scales) == 1):
        add_group_effects(layout, name, columns)
    return layout.submodels[name]


def add_bound_predictors(layout: Layout, name: str, bounds: Bounds) -> None:
    """Append the two bounds of a bounded family to its predictors."""
    submodel, predictors = layout.submodels[name], []
    for side, bound in zip(("lower", "upper"), bounds, strict=True):
        if isinstance(bound, str):
            predictors.append((Coefficient(ONE, (make_value_factor(layout.variables[bound]),)),))
        else:
            entry = Parameter(f"{name} ~ {side} bound", Flat(), "constant", fixed=bound)
            predictors.append((Coefficient(layout.append_parameter(entry), ()),))
    layout.submodels[name] = replace(submodel, predictors=(*submodel.predictors, *predictors))


def add_centered_predictor(layout: Layout, formula: Formula, scale: PredictorScale) -> Predictor:
    """Add a predictor whose mean over the rows is zero, apart from any offset."""
    columns, offsets = _expand_formula(layout, formula)
    layout.validate_capacity(len(columns))
    layout.set_prior_block(
        np.linalg.inv(compute_standardization_matrix(formula.response, columns, layout.variables))
    )
    # Fixing the standardised intercept at zero centres the columns.
    intercept = Parameter(f"{scale.label} ~ Intercept", Flat(), "constant", fixed=0.0)
    return (
        Coefficient(layout.append_parameter(intercept), ()),
        *(_add_coefficient(layout, scale, column) for column in columns[1:]),
        *offsets,
    )


def _expand_formula(layout: Layout, formula: Formula) -> tuple[tuple[Column, ...], Predictor]:
    """The columns that have free coefficients, and the offsets."""
    columns = expand_formula(formula, layout.variables)
    offsets = tuple(Coefficient(ONE, column.factors) for column in columns if column.is_offset)
    return tuple(column for column in columns if not column.is_offset), offsets


def _add_coefficient(layout: Layout, scale: PredictorScale, column: Column) -> Coefficient:
    is_response_model = scale.label in layout.indicators
    parents = [factor.variable for factor in column.factors]
    is_slope = any(layout.is_selection(scale.label, parent) for parent in parents)
    width = SELECTION_WIDTH if is_slope else scale.slope_prior_sd if parents else _INTERCEPT_WIDTH
    if parents and not is_response_model and set(parents) <= set(layout.roles.path):
        width *= _PATH_WIDTH_RATIO
    label = layout.get_label(scale.label, parents)
    entry = Parameter(
        f"{label} ~ {column.name}",
        Normal(0.0 if parents else scale.centre, width * scale.unit),
        "selection" if is_slope else "coefficient",
        f"{label} ~ {':'.join(map(str, column.term))}" if column.term else "",
        unit=layout.measure_unit(column.factors) if is_response_model else 1.0,
    )
    return Coefficient(layout.append_parameter(entry), column.factors)


def _add_auxiliary_parameter(
    layout: Layout,
    name: str,
    family: Family,
    parameter: str,
    prior: Prior,
    columns: Sequence[Column],
) -> list[int]:
    """Add one parameter of the family of ``name``, labelled distinctly from the ``columns``.

    Returns
    -------
    list of int
        The index for each arm, if the parameter differs by arm; then the index for other rows.
    """
    label = f"({parameter})" if any(column.name == parameter for column in columns) else parameter
    role: ParameterRole = "selection" if name in layout.indicators else "auxiliary"
    role = "profiled" if parameter in family.profiled_parameters else role
    entry = Parameter(
        f"{name} ~ {label}",
        prior,
        role,
        "",
        (prior.lower, prior.upper),
        is_profiled=role == "profiled",
    )
    if not family.has_auxiliary_by_arm:
        return [layout.append_parameter(entry)]
    arms = layout.treatment.levels
    entries = [replace(entry, name=f"{entry.name}[{arm}]", term=entry.name) for arm in arms]
    if layout.treatment.has_missing:
        # Fixing (last − the arms' mean) at zero in ψ makes the last parameter that mean in θ.
        block = np.eye(len(arms) + 1)
        block[-1, :-1] = -1 / len(arms)
        layout.set_prior_block(block)
        entries.append(Parameter(f"{entry.name}[mean of arms]", Flat(), "constant", fixed=0.0))
    indices = [layout.append_parameter(entry) for entry in entries]
    return indices if layout.treatment.has_missing else [*indices, indices[0]]


def _average_in_groups(layout: Layout, coefficient: Coefficient) -> Coefficient:
    factors = (
        f if f.variable in layout.group_level else layout.compute_group_means(f)
        for f in coefficient.factors
    )
    return replace(coefficient, factors=tuple(factors))


def _convert_to_prior_scale(variable: Variable, family: Family, support: Support) -> Variable:
    """The variable with the location and the scale that its default priors should have."""
    if family.is_positive or family.requires_bounds or support.is_identity:
        return variable
    if support.link.kind == LinkKind.LOG:
        return Variable(variable.name, np.log(variable.values))
    if family.is_working_model:  # its link already puts the latent values on the mean's scale
        return variable
    # Censoring multiplies the SD by about the proportion of uncensored values.
    mean, uncensored = (
        variable.observed_values.mean(),
        np.mean(~np.isin(variable.observed_values, support.atoms)),
    )
    return Variable(variable.name, mean + (variable.values - mean) / max(uncensored, 0.01))
