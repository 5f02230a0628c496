"""Select the missing values that NUTS samples as coordinates, initialise them, and report them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from bayesmed.data.names import sanitize_name
from bayesmed.inference.density import Density
from bayesmed.inference.draws import Posterior, thin_draws
from bayesmed.inference.modes.mode import Mode
from bayesmed.likelihood.imputation import Imputer
from bayesmed.likelihood.latent import (
    build_latent_program,
    find_latent_restriction,
    is_smooth,
    list_latent_slices,
    select_latent_keys,
)
from bayesmed.specification.graph import Specification

# Latent values make each gradient cheaper, but need about this many times as many.
_LATENT_SLOWDOWN = 30
_MAX_MARGINAL_STATES = 150  # in one row


@dataclass(frozen=True)
class LatentValues:
    """The missing values that are sampled. Discrete ones are summed out, and drawn afterwards.

    Each of ``keys`` is a missingness pattern and the name of one of its missing variables.
    """

    spec: Specification
    keys: frozenset[tuple[tuple[str, ...], str]] = frozenset()

    @classmethod
    def from_strategy(cls, spec: Specification, marginal: Density, missing: str) -> Self:
        """Apply ``fit(missing=)``. ``"auto"`` selects latent values only if they are faster."""
        program, limit = marginal.program, 0 if missing == "latent" else _MAX_MARGINAL_STATES
        if missing == "marginalize" or find_latent_restriction(spec):
            return cls(spec)
        keys = select_latent_keys(
            program, lambda p, axis: is_smooth(axis) and program.count_states(p) > limit
        )
        if keys and missing == "auto":
            is_faster = (
                _LATENT_SLOWDOWN * build_latent_program(spec, program, keys).cost < program.cost
            )
            keys = keys if is_faster else set()
        return cls(spec, frozenset(keys))

    def build_joint_density(self, marginal: Density) -> Density:
        """Return the joint posterior of the parameters and the latent values."""
        if not self.keys:
            return marginal
        return replace(
            marginal, program=build_latent_program(self.spec, marginal.program, self.keys)
        )

    def estimate_moments(
        self, marginal: Density, joint: Density, mode: Mode, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimate each latent coordinate's mean and SD from imputations at ``mode``."""
        if not self.keys:
            return np.zeros(0), np.zeros(0)
        slots = list_latent_slices(joint.program.patterns)
        rows = np.unique(np.concatenate([slot_rows for _, slot_rows, _ in slots]))
        theta = marginal.constrain_points(mode.center)
        imputed = Imputer(self.spec, rows, theta)(np.repeat(theta, 30, axis=0), rng)
        draws = [
            axis.link.to_latent(imputed[axis.key][:, np.searchsorted(rows, slot_rows)])
            for axis, slot_rows, _ in slots
        ]
        return np.hstack(draws).mean(axis=0), np.hstack(draws).std(axis=0)

    def draw_missing_values(self, posterior: Posterior, rng: np.random.Generator) -> xr.Dataset:
        """Return every missing value at every draw, imputing those that were marginalised."""
        spec, shape, thetas = self.spec, posterior.theta.shape[:2], posterior.flat_theta
        if posterior.latent_values is not None:
            thetas = np.hstack([thetas, posterior.latent_values.reshape(len(thetas), -1)])
        rows = np.flatnonzero(np.any([v.missing_mask for v in spec.variables.values()], axis=0))
        imputed = Imputer(spec, rows, thin_draws(thetas, 4), self.keys)(thetas, rng)
        arrays = {}
        for name in spec.incomplete:
            is_missing, dim = (
                spec.variables[name].missing_mask[rows],
                sanitize_name(f"missing({name})_row"),
            )
            arrays[sanitize_name(f"missing({name})")] = xr.DataArray(
                imputed[name][:, is_missing].reshape(*shape, -1),
                dims=("chain", "draw", dim),
                coords={dim: spec.rows[rows[is_missing]]},
            )
        return xr.Dataset(arrays)
