"""The log posterior as a function of unconstrained coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesmed._jit.arena import Arena, cached_tables, get_address
from bayesmed._jit.memory import NULL
from bayesmed._utils.threads import run_in_chunks
from bayesmed.errors import SpecificationError
from bayesmed.inference.deadline import is_expired
from bayesmed.inference.density_kernel import DensityRecord, evaluate_density
from bayesmed.inference.transport_map import TransportMap, evaluate_transported
from bayesmed.likelihood.kernel.interpreter import run_program
from bayesmed.likelihood.observed import build_marginal_program
from bayesmed.likelihood.program import Program
from bayesmed.likelihood.refinement import (
    Tolerance,
    compute_likelihood_tolerance,
    refine_quadrature,
)
from bayesmed.likelihood.rules import QUADRATURE_SIZES
from bayesmed.priors.group_transform import GroupTransform, transform_groups
from bayesmed.priors.kernel import pack_priors, unconstrain_psi
from bayesmed.specification.graph import Specification
from bayesmed.specification.parameters import Parameters


class Evaluation(NamedTuple):
    """The terms of a log posterior. The first axis of each array indexes the points."""

    theta: np.ndarray
    log_prior: np.ndarray  # of x
    log_prior_psi: np.ndarray  # of ψ, without Jacobians or group effects
    log_likelihood: np.ndarray
    gradient: np.ndarray

    @property
    def log_posterior(self) -> np.ndarray:
        total = self.log_prior + self.log_likelihood
        return np.where(np.isfinite(total), total, -np.inf)


@dataclass(frozen=True, eq=False)
class Density:
    """An unnormalised log posterior. A point holds the free parameters, then any latent values.

    Attributes
    ----------
    parameters : Parameters
    program : Program
        The likelihood, with its quadrature rules.
    row_weights : ndarray, shape (row,), optional
    group_transform : GroupTransform, optional
        Without it, group effects are non-centred.
    transport_maps : tuple of TransportMap
        Changes of coordinates. The last is applied to a point first.
    """

    parameters: Parameters
    program: Program
    row_weights: np.ndarray | None = None
    group_transform: GroupTransform | None = None
    transport_maps: tuple[TransportMap, ...] = ()

    @classmethod
    def from_specification(cls, spec: Specification) -> Self:
        """Build the posterior with all missing values marginalised, on the coarsest quadrature."""
        if not len(spec.parameters.free_indices):
            raise SpecificationError("Every parameter is fixed, so there is nothing to estimate.")
        return cls(spec.parameters, build_marginal_program(spec), spec.likelihood_weights)

    @property
    def free_count(self) -> int:
        return len(self.parameters.free_indices)

    @property
    def latent_count(self) -> int:
        return self.program.theta_size - len(self.parameters)

    def find_coordinates(self, *roles: str) -> np.ndarray:
        """Return the indices, in a point, of the free parameters with these roles."""
        return np.flatnonzero(np.isin(self.parameters.free_roles, roles))

    @cached_property
    def prior_table(self) -> np.ndarray:
        """One ``PriorRecord`` for each free parameter that ``group_transform`` does not set."""
        indices, scales = self.parameters.free_indices, {}
        if groups := self.group_transform:
            indices = indices[: -groups.indices.size]
            scales = dict(zip(groups.sd_indices, groups.typical_sds, strict=True))
        return pack_priors({i: self.parameters.entries[i].prior for i in indices}, scales)

    @property
    def cost(self) -> int:
        """The ``Program.cost`` of one evaluation."""
        return self._merged_likelihood[0].cost

    @cached_property
    def _merged_likelihood(self) -> tuple[Program, np.ndarray | None, float]:
        """A program without duplicate rows or constant terms, its row weights, and the constant."""
        program, weights = self.program.merge_duplicate_rows(self.row_weights)
        program, constant = program.split_constant_submodels(self.parameters.free_indices)
        if not constant.patterns:
            return program, weights, 0.0
        theta = np.zeros((1, program.theta_size))
        theta[0, : len(self.parameters)] = self.parameters.inverse_prior_transform @ self._fixed_psi
        [values] = constant.evaluate_rows(theta)
        return program, weights, float(values.sum() if weights is None else values @ weights)

    @property
    def _fixed_psi(self) -> list[float]:
        return [entry.fixed or 0.0 for entry in self.parameters.entries]

    @cached_tables
    def entry_point(self) -> tuple[int, int]:
        """The addresses of a routine with the signature of ``evaluate_density``, and its record."""
        arena, matrix = Arena(), self.parameters.inverse_prior_transform.tocoo()
        program, weights, constant = self._merged_likelihood
        record = DensityRecord(
            likelihood_routine=run_program.address,
            program=program.address,
            constant=constant,
            row_weights=get_address("row_weights", weights, (program.row_count,)),
            priors=arena.store_table(self.prior_table),
            prior_count=len(self.prior_table),
            groups=self.group_transform.store_record(arena) if self.group_transform else NULL,
            group_routine=transform_groups.address if self.group_transform else 0,
            free_count=self.free_count,
            latent_count=self.latent_count,
            parameter_count=len(self.parameters),
            fixed_psi=arena.store_floats(self._fixed_psi),
            rows=arena.store_integers(matrix.row),
            columns=arena.store_integers(matrix.col),
            values=arena.store_floats(matrix.data),
            nonzero_count=matrix.nnz,
        )
        addresses = evaluate_density.address, arena.store_record(record)
        for transport_map in self.transport_maps:
            addresses = transport_map.wrap_routine(
                *addresses, self.free_count + self.latent_count, arena
            )
        return addresses

    def __call__(
        self, points: np.ndarray, *, likelihood: bool = True, gradient: bool = False
    ) -> Evaluation:
        """Evaluate the log posterior.

        Parameters
        ----------
        points : ndarray, shape (point, free + latent) or (free + latent,)
        likelihood : bool
            If False, the log likelihood is taken as 0.
        gradient : bool
            If False, ``Evaluation.gradient`` has no columns.
        """
        points = np.ascontiguousarray(np.atleast_2d(points), dtype=float)
        routine, address = (
            evaluate_transported if self.transport_maps else evaluate_density,
            self.entry_point[1],
        )
        point_count, theta_size = len(points), self.program.theta_size
        theta, log_priors = np.empty((point_count, theta_size)), np.empty((point_count, 2))
        log_likelihoods = np.zeros(point_count)
        gradients = np.empty(points.shape if gradient else (point_count, 0))

        def evaluate_chunk(chunk: slice) -> None:
            size = chunk.stop - chunk.start
            shape = size, self.free_count + self.latent_count
            routine(
                address,
                size,
                get_address("points", points[chunk], shape),
                get_address("theta", theta[chunk], (size, theta_size)),
                get_address("log_priors", log_priors[chunk], (size, 2)),
                get_address(
                    "log_likelihoods", log_likelihoods[chunk] if likelihood else None, (size,)
                ),
                get_address("gradients", gradients[chunk] if gradient else None, shape),
            )

        run_in_chunks(evaluate_chunk, point_count, self.cost if likelihood else 1)
        return Evaluation(theta, log_priors[:, 0], log_priors[:, 1], log_likelihoods, gradients)

    def constrain_points(self, points: np.ndarray) -> np.ndarray:
        """Map each row of ``points`` to θ, the parameters in the data's units."""
        return self(points, likelihood=False).theta

    def unconstrain_thetas(self, thetas: np.ndarray) -> np.ndarray:
        """Map each row of ``thetas`` to a point, ignoring transport maps and latent values.

        A value outside its prior's support maps to NaN.
        """
        psi = self.parameters.compute_psi(np.atleast_2d(thetas)[:, : len(self.parameters)])
        points = unconstrain_psi(self.prior_table, psi)
        if groups := self.group_transform:
            return np.hstack([points, [groups.unconstrain_effects(row) for row in psi]])
        return points

    def compute_stated_log_prior(self, thetas: np.ndarray) -> np.ndarray:
        """Return ``Evaluation.log_prior_psi`` at each row of ``thetas``."""
        density = replace(self, group_transform=None) if self.group_transform else self
        return density(density.unconstrain_thetas(thetas), likelihood=False).log_prior_psi

    def refine_quadrature(
        self,
        points: np.ndarray,
        covariance_factor: np.ndarray | None = None,
        tolerance_multiplier: float = 1.0,
        *,
        max_steps: int = len(QUADRATURE_SIZES),
        is_provisional: bool = False,
        is_total: bool = False,
    ) -> tuple[Self, float]:
        """Refine the quadrature until it is accurate at ``points``.

        Parameters
        ----------
        points : ndarray, shape (point, free + latent) or (free + latent,)
        covariance_factor : ndarray, shape (free, direction), optional
            If passed, the gradient along its columns is checked too.
        tolerance_multiplier : float
        max_steps : int
            The maximum number of refinement levels to add to an axis.
        is_provisional : bool
            If True, stop at a smaller number of nodes.
        is_total : bool
            If True, ``points`` are posterior draws, and only the variation of the total error over
            them is limited. That suffices for sampling, but not for a row's log likelihood.

        Returns
        -------
        density : Density
            ``self`` if no rule changed.
        error_ratio : float
            The last error divided by its tolerance.
        """
        if not self.program.refinement_levels or is_expired():
            return self, 0.0
        thetas, metric = self.constrain_points(points), None
        if covariance_factor is not None:
            perturbed = np.tile(np.atleast_2d(points)[0], (covariance_factor.shape[1], 1))
            perturbed[:, : self.free_count] += 1e-3 * covariance_factor.T
            metric = (self.constrain_points(perturbed) - thetas[0]).T / (
                1e-3 * tolerance_multiplier
            )
        tolerance = compute_likelihood_tolerance(self.program, is_total=is_total)
        program, error_ratio = refine_quadrature(
            self.program,
            thetas,
            Tolerance(tolerance_multiplier * tolerance, is_total, metric),
            max_steps=max_steps,
            is_provisional=is_provisional,
        )
        return (self if program is self.program else replace(self, program=program)), error_ratio
