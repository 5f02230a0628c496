"""The priors of a specification as PyMC random variables."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmed.data.names import sanitize_name
from bayesmed.errors import SpecificationError
from bayesmed.estimators.free_variables import list_free_variables
from bayesmed.priors.base import Prior
from bayesmed.priors.distributions import Normal
from bayesmed.specification.parameters import Parameters

# By coefficient or term, a function from its dimension's name to its value in the data's units.
type PriorFunctions = Mapping[str, Callable[[str], Any]]


def build_theta(parameters: Parameters, priors: PriorFunctions) -> pt.TensorVariable:
    """Add the priors and ``coefficients`` to the current model, and return θ."""
    model = pm.modelcontext(None)
    indices_by_key = {key: parameters.require_indices(key) for key in priors}
    # A fixed value marks the parameter as one whose ψ is in the data's units, without a variable.
    placeholders = {
        key: np.clip([-1e9, 1e9], *parameters.entries[indices[0]].support).mean()
        for key, indices in indices_by_key.items()
    }
    parameters = parameters.apply_overrides({}, placeholders)
    replaced = {i for indices in indices_by_key.values() for i in indices}
    entries = parameters.entries
    fixed = [i for i, entry in enumerate(entries) if entry.fixed is not None and i not in replaced]
    model.add_coord("coefficient", parameters.names[2:])
    model.add_coord("constant", [parameters.names[i] for i in fixed])
    # `fit.idata` lacks this container, so PyMC recomputes `coefficients` from the free variables,
    # and does not predict from the least-squares coefficients that it has under that name.
    constants = pm.Data("constants", np.array([entries[i].fixed for i in fixed]), dims="constant")
    psi = pt.zeros(len(entries))[fixed].set(constants)
    for key, indices in indices_by_key.items():
        dim = sanitize_name(f"{key}_term")
        model.add_coord(dim, [parameters.names[i] for i in indices])
        value = call_extension(f"priors[{key!r}]", priors[key], dim)
        if value.type.shape not in ((), (None,), (len(indices),)):
            raise SpecificationError(
                f"priors[{key!r}] returned the shape {value.type.shape}; it needs a scalar or "
                f"({len(indices)},). Pass the function's argument as dims=."
            )
        psi = psi[indices].set(value)
    for variable in list_free_variables(parameters):
        model.add_coords(dict(variable.get_coords(parameters)))
        value = _build_variable(
            variable.name,
            variable.prior,
            dims=variable.dims or None,
            shape=(len(variable.indices),) * variable.is_vector,
        )
        scale = variable.scale if variable.sd_index is None else psi[variable.sd_index]
        psi = psi[variable.indices].set(variable.location + scale * value)
    matrix = parameters.inverse_prior_transform[2:].tocoo()
    theta = pt.zeros(matrix.shape[0])[matrix.row].inc(matrix.data * psi[matrix.col])
    coefficients = pm.Deterministic("coefficients", theta, dims="coefficient")
    return pt.concatenate([np.array([0.0, 1.0]), coefficients])


def call_extension(label: str, function: Callable[[Any], Any], argument: Any) -> pt.TensorVariable:
    """Call a user's function in the current model. ``label`` names it in errors."""
    if not callable(function):
        raise SpecificationError(
            f"{label} must be a function that creates PyMC variables and returns a tensor, not "
            f"{function!r}. A PreliZ distribution belongs in Model(priors=...)."
        )
    result = function(argument)
    if result is None:
        raise SpecificationError(f"{label} returned None; it must return a tensor.")
    return pt.as_tensor_variable(result)


def _build_variable(name: str, prior: Prior, **options: Any) -> pt.TensorVariable:
    class_name, keywords = next(iter(prior.signatures.items()))
    distribution = getattr(pm, class_name)
    arguments = dict(zip(map(str, keywords), prior.parameters.values(), strict=True))
    if (prior.lower, prior.upper) == prior.to_scipy().distribution.support():
        return distribution(name, **arguments, **options)
    if isinstance(prior, Normal) and (prior.location, prior.lower, prior.upper) == (0, 0, np.inf):
        return pm.HalfNormal(name, prior.scale)
    # PyMC starts at the untruncated centre even if it equals a bound, where the transform is
    # infinite. Moving each bound inward by a rounding error makes it start inside instead.
    lower, upper = (
        bound + sign * 1e-15 * (abs(bound) + prior.transform[1]) if np.isfinite(bound) else None
        for bound, sign in ((prior.lower, 1), (prior.upper, -1))
    )
    return pm.Truncated(name, distribution.dist(**arguments), lower=lower, upper=upper)
