"""The random variables of one submodel: its data column, and its missing values."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval

from bayesmed.backends.column_distribution import ColumnDistribution
from bayesmed.backends.tensors import map_from_latent
from bayesmed.data.names import sanitize_name
from bayesmed.data.support import Link, Support
from bayesmed.errors import SpecificationError
from bayesmed.families.base import Tensor, Tensors
from bayesmed.likelihood.latent import validate_latent_support
from bayesmed.specification.graph import Specification
from bayesmed.specification.submodel import Submodel


def add_observed_variable(
    spec: Specification, name: str, eta: Tensors, aux: Tensors, data: Tensor | None
) -> Tensor:
    """Add a variable over all rows, whose observed value is NaN where it is missing.

    Parameters
    ----------
    spec : Specification
    name : str
    eta, aux : sequence of tensor
    data : tensor or None
        For an incomplete covariate or treatment, the ``pm.Data`` that has its name.
    """
    submodel, weights, source_rows = spec.submodels[name], spec.likelihood_weights, None
    support, variable, interior_value = _get_support(submodel), submodel.variable, None
    if variable.has_missing or support.ties or not support.is_identity:
        exact = np.setdiff1d(variable.observed_values, support.atoms)
        interior_value = float(exact[0 if submodel.family.requires_bounds else len(exact) // 2])
    if submodel.is_group_level:
        weights = spec.is_first_in_group * (1.0 if weights is None else weights)
        _, first_rows, inverse = np.unique(spec.groups, return_index=True, return_inverse=True)
        source_rows = first_rows[inverse]
    column = ColumnDistribution(submodel.family, support, interior_value, weights, source_rows)
    random_variable = column.make_variable(eta, aux)
    # PyMC would split an array that contains NaN into two variables, but accepts a tensor.
    observed = pt.constant(variable.values.astype(random_variable.dtype)) if data is None else data
    label = name if data is None else f"{name}_observed"
    return pm.modelcontext(None).register_rv(
        random_variable, sanitize_name(label), observed=observed, dims=("row",)
    )


def add_missing_values(spec: Specification, name: str, eta: Tensors, aux: Tensors) -> Tensor:
    """Add the free variables of the missing values, and return their values, NaN in other rows.

    NUTS cannot sample a point mass. So a censored variable is ``latent(name)``, before its link
    and its censoring, and a two-part variable is ``missing(name > 0)`` times ``latent(name)``.
    """
    validate_latent_support(spec)
    model, submodel = pm.modelcontext(None), spec.submodels[name]
    family, support = submodel.family, _get_support(submodel)
    missing_rows, dim = np.flatnonzero(submodel.variable.missing_mask), f"missing({name})_row"
    model.add_coord(sanitize_name(dim), spec.rows[missing_rows])
    row_count = eta[0].shape[0]
    rows = pt.minimum(missing_rows, row_count - 1)  # pm.set_data may shorten the columns
    eta, aux = ([x[rows] if x.ndim else x for x in parameters] for parameters in (eta, aux))

    def register_variable(variable: Tensor, label: str, **options: Interval) -> Tensor:
        return model.register_rv(
            variable, sanitize_name(label), dims=(sanitize_name(dim),), **options
        )

    if family.is_two_part:
        if not hasattr(family, "make_pymc_positive_part"):
            raise SpecificationError(
                f"to_pymc('latent') cannot impute {name!r}, whose two-part {family.name} family "
                "lacks make_pymc_positive_part(eta, aux). Use to_pymc('marginalize')."
            )
        is_positive = register_variable(pm.Bernoulli.dist(logit_p=eta[1]), f"missing({name} > 0)")
        positive_part = family.make_pymc_positive_part(eta, aux)
        values = is_positive * register_variable(positive_part, f"latent({name})")
    else:
        variable, options = ColumnDistribution(family).make_variable(eta, aux), {}
        if family.requires_bounds and family.kernels.quantile:
            options = {"default_transform": Interval(*submodel.support.bounds)}
        label = f"missing({name})" if support.is_identity else f"latent({name})"
        values = map_from_latent(support, register_variable(variable, label, **options))
    return pt.full((row_count,), np.float64("nan"))[rows].set(values)


def _get_support(submodel: Submodel) -> Support:
    """Return the support, without a link that the family's PyMC distribution already applies."""
    family, support = submodel.family, submodel.support
    return (
        replace(support, link=Link()) if family.is_positive or family.requires_bounds else support
    )
