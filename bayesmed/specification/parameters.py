"""Named parameters, their priors, and the user's overrides.

Kernels read θ, the parameters in data units. Priors are independent on ψ = A·θ: a
standardised coefficient by default, and the coefficient itself where the user names it.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from bayesmed._utils.messages import suggest_choices
from bayesmed.errors import SpecificationError
from bayesmed.priors.base import Prior
from bayesmed.priors.distributions import GroupNormal, Normal
from bayesmed.priors.parsing import parse_prior

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# θ starts with the constants 0 and 1. Offsets and residuals use the second as their coefficient.
ONE = 1

ParameterRole = Literal[
    "constant",  # fixed by the layout
    "structural",  # fixed by the layout, to make a response deterministic
    "coefficient",  # of a regression
    "selection",  # a missingness slope
    "shift",  # a pattern mixture's δ
    "adjustment",  # of an incomplete variable's observed values, in a MAR response model
    "association",  # of another variable's group effect
    "residual",  # of another variable's error
    "auxiliary",  # of a family
    "shape",  # a coefficient of a family's scale or skew
    "profiled",  # an auxiliary parameter that is unidentified in some data
    "spread",  # the SD of group effects
    "group",  # one group effect
]


@dataclass(frozen=True)
class Parameter:
    """One entry of θ. ``prior`` applies to the matching entry of ψ."""

    name: str
    prior: Prior
    role: ParameterRole
    term: str = ""  # the name common to all columns of its term
    support: tuple[float, float] = (-math.inf, math.inf)
    fixed: float | None = None
    is_overridden: bool = False
    is_profiled: bool = False  # if True, sampling fixes it at its mode unless it is overridden
    unit: float = 1.0  # the standard deviation of its column, or 1 for an indicator
    # Overriding any of these parameters fixes this one at zero, unless it is overridden too.
    disabled_by: tuple[int, ...] = ()
    # If it multiplies one group effect to add it to another: the indices of the target's SD, then
    # of the source's.
    linked_sds: tuple[int, ...] = ()

    @property
    def is_standardised(self) -> bool:
        """Whether its prior applies to a standardised coefficient, not to the parameter itself."""
        is_regression = self.role in ("coefficient", "selection") and isinstance(self.prior, Normal)
        return is_regression and not self.is_overridden


@dataclass(frozen=True, eq=False)
class Parameters:
    """Every parameter of a model. ``blocks`` maps a first index to that block of A."""

    entries: tuple[Parameter, ...]
    blocks: Mapping[int, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def names(self) -> list[str]:
        return [entry.name for entry in self.entries]

    @cached_property
    def group_indices(self) -> np.ndarray:
        """The free group effects, with shape (group, effect); a group must have all of them."""
        sds = [i for i, entry in enumerate(self.entries) if entry.role == "spread"]
        effects = [i for i, entry in enumerate(self.entries) if entry.role == "group"]
        indices = np.array(effects, dtype=int).reshape(len(sds), -1 if sds else 0).T
        is_pooled = np.array(
            [isinstance(e.prior, GroupNormal) and e.fixed is None for e in self.entries]
        )
        return indices[is_pooled[indices].all(axis=1)]

    @property
    def group_layout(self) -> dict[str, np.ndarray]:
        """The index arrays of a ``GroupTransform``."""
        sds = [i for i, entry in enumerate(self.entries) if entry.role == "spread"]
        links = ONE * np.eye(len(sds), dtype=int)
        for i, entry in enumerate(self.entries):
            if entry.linked_sds:
                links[tuple(map(sds.index, entry.linked_sds))] = i
        return {"indices": self.group_indices, "sd_indices": np.array(sds), "link_indices": links}

    @cached_property
    def free_indices(self) -> np.ndarray:
        """The indices of the parameters that are not fixed. They end with ``group_indices``."""
        is_global = np.array([entry.fixed is None for entry in self.entries])
        is_global[self.group_indices] = False
        return np.append(np.flatnonzero(is_global), self.group_indices)

    @cached_property
    def free_roles(self) -> np.ndarray:
        return np.array([self.entries[i].role for i in self.free_indices])

    def find_by_role(self, *roles: str) -> list[int]:
        """The indices of the free parameters that have one of the roles."""
        return self.free_indices[np.isin(self.free_roles, roles)].tolist()

    @property
    def profiled_indices(self) -> list[int]:
        """The indices of the free parameters that sampling fixes at their mode."""
        entries = ((int(i), self.entries[i]) for i in self.free_indices)
        return [i for i, entry in entries if entry.is_profiled and not entry.is_overridden]

    @property
    def slope_indices(self) -> list[int]:
        """The indices of the free missingness slopes and shifts, except differences by arm."""
        return [
            i for i in self.find_by_role("selection", "shift") if not self.entries[i].disabled_by
        ]

    @cached_property
    def prior_transform(self) -> "csr_array":
        """The matrix A."""
        return self._build_block_diagonal(lambda block: block)

    @cached_property
    def inverse_prior_transform(self) -> "csr_array":
        """The inverse of A."""
        return self._build_block_diagonal(np.linalg.inv)

    def _build_block_diagonal(self, transform: Callable[[np.ndarray], np.ndarray]) -> "csr_array":
        from scipy.sparse import csr_array

        is_unit, parts = np.ones(len(self), dtype=bool), []
        for start, block in self.blocks.items():
            span = slice(start, start + len(block))
            is_overridden = np.array([entry.is_overridden for entry in self.entries[span]])
            block = transform(np.where(is_overridden[:, None], np.eye(len(block)), block))
            rows, columns = np.nonzero(block)
            parts.append((block[rows, columns], start + rows, start + columns))
            is_unit[span] = False
        parts.append((np.ones(is_unit.sum()), np.flatnonzero(is_unit), np.flatnonzero(is_unit)))
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return csr_array((values, (rows, columns)), shape=(len(self), len(self)))

    def compute_psi(self, theta: np.ndarray) -> np.ndarray:
        """Map θ to ψ along the last axis."""
        return (theta.reshape(-1, len(self)) @ self.prior_transform.T).reshape(theta.shape)

    def derive_constants(self, theta: np.ndarray) -> np.ndarray:
        """Set the entries of θ that follow from the others, because their ψ is constant."""
        theta = theta.copy()
        for i, entry in enumerate(self.entries):
            if entry.role == "constant":
                theta[i] += (entry.fixed or 0.0) - self.compute_psi(theta)[i]
        return theta

    def find_indices(self, name: str) -> list[int]:
        """The indices that match ``name``: one coefficient, or every column of a term."""
        if name in self.names:
            return [self.names.index(name)]
        key, entries = _normalize_name(name), list(enumerate(self.entries))
        exact = [i for i, entry in entries if _normalize_name(entry.name) == key]
        return exact or [
            i for i, entry in entries if entry.term and _normalize_name(entry.term) == key
        ]

    def require_indices(self, name: str) -> list[int]:
        """Like ``find_indices``, but raise ``SpecificationError`` if nothing matches."""
        found = [i for i in self.find_indices(name) if self.entries[i].role != "constant"]
        if not found:
            known = [e.name for e in self.entries if e.role not in ("constant", "group")]
            raise SpecificationError(
                f"No coefficient is named {name!r}. {suggest_choices(name, known)}"
            )
        return found

    def apply_overrides(self, priors: Mapping[str, Any], fixed: Mapping[str, Any]) -> Self:
        """Replace priors and fix coefficients, by name and in data units."""
        entries = list(self.entries)
        named = {i for name in (*priors, *fixed) for i in self.require_indices(name)}
        for i, entry in enumerate(entries):
            if named.intersection(entry.disabled_by) and not entry.is_overridden:
                entries[i] = replace(entry, fixed=0.0)
        for name, value in priors.items():
            for i in self.require_indices(name):
                prior = parse_prior(value, name).truncate_to_support(*entries[i].support, name)
                entries[i] = replace(entries[i], prior=prior, fixed=None, is_overridden=True)
        for name, value in fixed.items():
            for i in self.require_indices(name):
                lower, upper = entries[i].support
                if not (isinstance(value, int | float | np.number) and lower < value < upper):
                    raise SpecificationError(
                        f"{name!r} cannot be fixed at {value!r}: it takes a number strictly "
                        f"between {lower:g} and {upper:g}."
                    )
                entries[i] = replace(entries[i], fixed=float(value), is_overridden=True)
        return replace(self, entries=tuple(entries))

    def replace_priors(self, priors: Mapping[int, Prior]) -> Self:
        """Replace priors on ψ, by index."""
        entries = (
            replace(e, prior=priors[i]) if i in priors else e for i, e in enumerate(self.entries)
        )
        return replace(self, entries=tuple(entries))


def _normalize_name(name: str) -> tuple[str, ...]:
    """A key that is invariant to spacing, quoting and the order of a product."""
    response, _, term = re.sub(r"[\s`]", "", str(name)).partition("~")
    term = re.sub(r"log1p\((.*?)\)", r"log(\1+1)", term)
    parts = (re.sub(r"^I?\((.*>.*)\)$|^C\((.*)\)", r"\1\2", part) for part in term.split(":"))
    return (response, *sorted(part.replace("^", "**") for part in parts))
