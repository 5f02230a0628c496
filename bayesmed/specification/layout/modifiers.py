"""Predictors of a family's scale and skew: the user's ``scale=``, or a working model's default."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.families.base import PredictorScale
from bayesmed.formula.design import is_categorical
from bayesmed.formula.factors import Factor, Operation, make_centered_factors
from bayesmed.formula.terms import Formula
from bayesmed.priors.distributions import Normal
from bayesmed.specification.layout.builder import Layout
from bayesmed.specification.layout.regression import add_centered_predictor
from bayesmed.specification.parameters import Parameter
from bayesmed.specification.submodel import Coefficient, Predictor

# Prior SD of the change in log scale, or in skew, over two SDs of a variable or between two levels.
_SHAPE_PRIOR_SD = 0.6
# With more covariates than this, their total prior variance is constant and the skew omits them.
MAX_UNSHRUNK_COVARIATES = 4
MAX_LEVELS = 10  # a covariate with more levels is omitted from optional terms
_WRITTEN_PRIOR_SD = 0.5


def add_modifiers(
    layout: Layout, name: str, written: Formula | None, fixed: Mapping[str, float]
) -> None:
    """Add the row parameters' predictors. ``written`` is the formula in ``scale=``, if any."""
    submodel = layout.submodels[name]
    family, modifiers = submodel.family, []
    if written and not family.row_parameters:
        raise SpecificationError(
            f"scale names {name!r}, whose {family.name} family has no scale or dispersion."
        )
    has_defaults = family.is_working_model and name in layout.roles.downstream
    for index, parameter in enumerate(family.row_parameters):
        label = f"{parameter}({name})"
        if written and index == 0:
            scale = PredictorScale(label, slope_prior_sd=_WRITTEN_PRIOR_SD)
            modifiers.append(add_centered_predictor(layout, written, scale))
        elif has_defaults:
            is_fixed = any(
                submodel.aux_indices[index] in layout.parameters.find_indices(key) for key in fixed
            )
            terms = () if is_fixed else submodel.formula.terms
            if submodel.is_group_level:
                terms = tuple(t for t in terms if all(a.variable in layout.group_level for a in t))
            formula = replace(submodel.formula, terms=terms)
            modifiers.append(_add_default_predictor(layout, label, formula, is_scale=index == 0))
    layout.submodels[name] = replace(submodel, modifiers=tuple(modifiers))


def compute_covariate_shrinkage(covariate_count: int) -> float:
    """The factor on each covariate's prior SD that limits the sum of their prior variances."""
    return min(math.sqrt(MAX_UNSHRUNK_COVARIATES / covariate_count), 1)


def _add_default_predictor(
    layout: Layout, label: str, formula: Formula, *, is_scale: bool
) -> Predictor:
    """One bounded main effect for each variable of the mean's formula, shrunk toward zero."""
    variables = layout.variables
    nominal = {a.variable for a in formula.atoms if is_categorical(a, variables[a.variable])}
    covariates = [name for name in formula.variables if name in layout.roles.covariates]
    coefficients = []
    for name in formula.variables:
        variable, sd = variables[name], _SHAPE_PRIOR_SD
        if name in covariates:
            is_large = name in nominal and len(variable.levels) > MAX_LEVELS
            if is_large or (len(covariates) > MAX_UNSHRUNK_COVARIATES and not is_scale):
                continue
            sd *= compute_covariate_shrinkage(len(covariates))
        factors = _make_factors(variable, name in nominal)
        layout.validate_capacity(len(factors))
        prior = Normal(0.0, sd if len(factors) == 1 else sd / math.sqrt(2))
        for suffix, factor in factors.items():
            entry = Parameter(f"{label} ~ {name}{suffix}", prior, "shape", f"{label} ~ {name}")
            coefficients.append(Coefficient(layout.append_parameter(entry), (factor,)))
    return tuple(coefficients)


def _make_factors(variable: Variable, is_nominal: bool) -> dict[str, Factor]:
    """Centred columns by name suffix."""
    name, levels = variable.name, variable.levels
    if len(levels) == 2 or is_nominal:
        return make_centered_factors(variable, is_nominal)
    # Bounded, because the scale would otherwise grow exponentially in a heavy-tailed variable.
    numbers = variable.to_numeric().observed_values
    factor = Factor(name, Operation.SOFTSIGN, float(numbers.mean()), 0.5 / float(numbers.std()))
    if levels:
        factor = Factor(name, Operation.TABLE, table=tuple(factor(np.array(levels, dtype=float))))
    return {"": factor}
