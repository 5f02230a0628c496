"""Distinguish separate modes from local optima on one ridge."""

import numpy as np

from bayesmed.inference.deadline import is_expired
from bayesmed.inference.density import Density
from bayesmed.inference.modes.curvature import MIN_CURVATURE, compute_precision
from bayesmed.inference.modes.mode import Mode
from bayesmed.inference.modes.optimization import MIN_BARRIER, maximize_with_refinement


def select_separated_modes(density: Density, modes: list[Mode]) -> list[Mode]:
    """Keep each mode that a barrier separates from all the earlier ones that were kept."""
    separated: list[Mode] = []
    for mode in modes:
        if all(_compute_barrier(density, other, mode) > MIN_BARRIER for other in separated):
            separated.append(mode)
    return separated


def _compute_barrier(density: Density, start: Mode, end: Mode) -> float:
    """Return the nats by which the profile path between two optima falls below the lower one.

    Both the log density and the cross-sectional log mass count, because a ridge of constant
    density can be too narrow for a sampler to cross.
    """
    displacement = end.center - start.center
    # Profiling over the selection coefficients follows a curved ridge. Their differences by arm
    # have a separate constraint, or one cross-section would intersect both basins.
    selection, entries = density.find_coordinates("selection"), density.parameters.entries
    is_difference = [
        bool(entries[i].disabled_by) for i in density.parameters.free_indices[selection]
    ]
    normals = np.zeros((2, start.basis.global_count))
    normals[np.array(is_difference, dtype=int), selection] = displacement[selection]
    normals = normals[normals.any(axis=1)]
    constraints = normals if len(normals) else displacement[None, : normals.shape[1]]
    basis = start.basis.constrain_columns(constraints)
    log_densities, log_masses = [], []
    for fraction in np.linspace(0, 1, 9):
        if is_expired():  # sampling two optima separately is valid even without a barrier
            return np.inf
        finer, point, log_density = maximize_with_refinement(
            density, start.center + fraction * displacement, basis, gradient_tolerance=0.2
        )
        precision, conditional = compute_precision(finer, point, basis)
        curvatures = np.maximum(np.abs(np.linalg.eigvalsh(precision)), MIN_CURVATURE)
        log_densities.append(log_density)
        log_masses.append(
            log_density + conditional.block_log_determinant - 0.5 * np.log(curvatures).sum()
        )
    return max(min(path[0], path[-1]) - min(path[1:-1]) for path in (log_densities, log_masses))
