"""The free variables of the PyMC models, each an affine function of some entries of ψ."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesmed.data.names import sanitize_name
from bayesmed.priors.base import Prior
from bayesmed.priors.distributions import Beta, GroupNormal, Normal
from bayesmed.specification.parameters import Parameter, Parameters

# With this SD, PyMC's jitter of ±1 initialises a chain near the centre of the prior.
_STANDARDIZED_SD = 5.0
# These roles have normal default priors too, so they are in the vector of their predictor.
_DERIVED_ROLES = ("adjustment", "association", "residual", "shape")


@dataclass(frozen=True, eq=False)
class FreeVariable:
    """A variable v, with ψ[indices] = location + scale · v.

    Attributes
    ----------
    prior : Prior
        The distribution of each entry of v.
    is_vector : bool
        If False, v is a scalar, and ``indices`` has one entry.
    sd_index : int or None
        For non-centred group effects, the entry of ψ that replaces ``scale``.
    """

    name: str
    indices: list[int]
    prior: Prior
    location: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0
    is_vector: bool = False
    sd_index: int | None = None

    @property
    def dims(self) -> tuple[str, ...]:
        return (f"{self.name}_term",) if self.is_vector else ()

    def get_coords(self, parameters: Parameters) -> Mapping[str, list[str]]:
        """Return the names of the parameters, by dimension."""
        return {dim: [parameters.names[i] for i in self.indices] for dim in self.dims}

    def compute_values(self, psi: np.ndarray) -> np.ndarray:
        """Return v at ``psi``, whose last axis is the parameter."""
        scale = self.scale if self.sd_index is None else psi[..., [self.sd_index]]
        values = (psi[..., self.indices] - self.location) / scale
        return values if self.is_vector else values[..., 0]


def list_free_variables(parameters: Parameters) -> list[FreeVariable]:
    """Group the free parameters into variables. A group's SD precedes its effects.

    The standardised coefficients of a predictor form one vector, as do the group effects that have
    the same SD.
    """
    entries, variables = parameters.entries, []
    indices_by_name: dict[str, list[int]] = {}
    for i in parameters.free_indices.tolist():
        entry, name = entries[i], entries[i].name
        if isinstance(entry.prior, GroupNormal):
            name = entries[entry.prior.sd_index].name.replace("~ sd(", "~ standardized(")
        elif _has_default_normal_prior(entry):
            name = f"{name.rsplit(' ~ ', 1)[0]} ~ standardized"
        indices_by_name.setdefault(sanitize_name(name), []).append(i)
    for name, indices in indices_by_name.items():
        prior = entries[indices[0]].prior
        if isinstance(prior, GroupNormal):
            unit = Normal(0.0, 1.0)
            variable = FreeVariable(name, indices, unit, is_vector=True, sd_index=prior.sd_index)
        elif _has_default_normal_prior(entries[indices[0]]):
            location, sd = np.array([[*entries[i].prior.parameters.values()] for i in indices]).T
            wide = Normal(0.0, _STANDARDIZED_SD)
            variable = FreeVariable(name, indices, wide, location, sd / _STANDARDIZED_SD, True)
        elif isinstance(prior, Beta):
            beta, width = Beta(prior.alpha, prior.beta, lower=0, upper=1), prior.upper - prior.lower
            variable = FreeVariable(f"{name} (unit interval)", indices, beta, prior.lower, width)
        else:
            variable = FreeVariable(name, indices, prior)
        variables.append(variable)
    return variables


def draw_prior_thetas(parameters: Parameters, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw θ from the prior, with shape (count, parameter)."""
    psi = np.tile([entry.fixed or 0.0 for entry in parameters.entries], (count, 1))
    for variable in list_free_variables(parameters):
        values = variable.prior.to_scipy().ppf(rng.random((count, len(variable.indices))))
        scale = variable.scale if variable.sd_index is None else psi[:, [variable.sd_index]]
        psi[:, variable.indices] = variable.location + scale * values
    return psi @ parameters.inverse_prior_transform.T


def _has_default_normal_prior(entry: Parameter) -> bool:
    return entry.is_standardised or (entry.role in _DERIVED_ROLES and not entry.is_overridden)
