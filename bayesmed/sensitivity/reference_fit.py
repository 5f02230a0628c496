"""The fit that a sweep starts from, reused as warm starts and importance proposals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmed.estimators.result import FitResult
from bayesmed.inference.density import Density
from bayesmed.inference.draws import thin_draws
from bayesmed.inference.modes.mode import Mode
from bayesmed.priors.group_transform import GroupTransform
from bayesmed.specification.parameters import Parameters

_MAX_DRAWS = 1_600
# The reference draws in a grid point's unconstrained coordinates, of shape (draws, free
# parameters), and their log importance ratios, of shape (draws,).
type _ImportanceSample = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class ReferenceFit:
    """Modes, thinned draws and log densities of the original fit."""

    free_names: Sequence[str]
    fixed_values: Mapping[str, float]  # includes the profiled parameters
    modes: Sequence[Mode]
    group_transform: GroupTransform | None
    theta: np.ndarray  # (draws, parameters)
    points: np.ndarray  # (draws, free parameters), unconstrained
    log_posterior: np.ndarray  # (draws,), as are the next two
    log_likelihood: np.ndarray
    log_stated_prior: np.ndarray

    @classmethod
    def from_fit(cls, fit: FitResult) -> Self:
        density, modes = fit.mode_search
        parameters = density.parameters
        theta = thin_draws(fit.posterior.flat_unadjusted_theta, _MAX_DRAWS)
        points = density.unconstrain_thetas(theta)
        evaluation = density(points)
        return cls(
            [parameters.names[i] for i in parameters.free_indices],
            {entry.name: entry.fixed for entry in parameters.entries if entry.fixed is not None},
            modes,
            density.group_transform,
            theta,
            points,
            evaluation.log_posterior,
            evaluation.log_likelihood,
            evaluation.log_prior_psi,
        )

    def fix_profiled_parameters(self, parameters: Parameters) -> Parameters:
        """Fix profiled parameters at the fit's values, if ``parameters`` changes only priors."""
        entries, fixed = parameters.entries, self.fixed_values
        if any(entry.fixed not in (None, fixed.get(entry.name)) for entry in entries):
            return parameters
        names = {parameters.names[i] for i in parameters.profiled_indices}
        return parameters.apply_overrides({}, {name: fixed[name] for name in names & set(fixed)})

    def make_warm_start(self, parameters: Parameters) -> tuple[list[Mode], GroupTransform | None]:
        """Restrict the modes to the free ``parameters``, and return them with their transform.

        There is no warm start if any of those is not free in the fit, or a group effect is fixed.
        """
        free_names = [parameters.names[i] for i in parameters.free_indices]
        coordinates = {name: i for i, name in enumerate(self.free_names)}
        group_names = self.free_names[self.modes[0].basis.global_count :]
        if not set(group_names) <= set(free_names) <= set(coordinates):
            return [], None
        indices = [coordinates[name] for name in free_names]
        modes = [mode.select_coordinates(indices) for mode in self.modes]
        return modes, self.group_transform and replace(
            self.group_transform, **parameters.group_layout
        )

    def reweight_draws(self, density: Density) -> _ImportanceSample | None:
        """Weight the draws by the prior of ``density``, without evaluating the likelihood.

        Return None unless ``density`` represents the same θ, with a Jacobian that differs from
        the fit's by a constant.
        """
        if self.theta.shape[1] != len(density.parameters) or density.group_transform is not None:
            return None
        points = density.unconstrain_thetas(self.theta)
        evaluation = density(points, likelihood=False)
        tolerance = 1e-7 * np.abs(self.theta).max(axis=0)
        is_same_theta = (np.abs(evaluation.theta - self.theta) <= tolerance).all()
        if not is_same_theta or not _is_affine_map(self.points, points):
            return None
        return points, evaluation.log_prior + self.log_likelihood - self.log_posterior

    def transport_draws(self, density: Density, mode: Mode) -> _ImportanceSample:
        """Map the draws affinely from the fit's Laplace approximation to that at ``mode``.

        Unlike new draws from the approximation, they retain the posterior's skewness.
        """
        source = self.modes[0]
        # The polar decomposition removes the rotation between the two factors.
        count, whitened = source.basis.global_count, source.whiten_draws(self.points)
        left, _, right = np.linalg.svd(source.whitening_matrix @ mode.covariance_factor[:count])
        whitened[:, :count] = whitened[:, :count] @ left @ right
        points = mode.unwhiten_draws(whitened)
        return points, density(points).log_posterior - self.log_posterior


def _is_affine_map(inputs: np.ndarray, outputs: np.ndarray) -> bool:
    """Whether the rows of ``outputs`` are an affine function of the rows of ``inputs``."""
    design = np.column_stack([np.ones(len(inputs)), inputs])
    return bool(np.allclose(design @ np.linalg.lstsq(design, outputs)[0], outputs, atol=1e-6))
