"""Multi-start search for the posterior's modes.

A selection coefficient is the effect of a variable on the probability that it, or another, is
observed. The likelihood often has a mode for each sign of one, so the search starts from both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesmed.inference.deadline import is_expired
from bayesmed.inference.density import Density
from bayesmed.inference.modes.barriers import select_separated_modes
from bayesmed.inference.modes.basis import Basis
from bayesmed.inference.modes.curvature import fit_laplace_approximation
from bayesmed.inference.modes.mode import Mode
from bayesmed.inference.modes.optimization import (
    find_mode,
    maximize_log_posterior,
    maximize_with_refinement,
    refine_at_optimum,
)

# A mode is relevant if its mass or its log likelihood is this close to the maximum over modes.
_MIN_RELATIVE_LOG_MASS = np.log(2e-4)
LOG_LIKELIHOOD_TOLERANCE = 3.0


def find_modes(density: Density, starts: Sequence[Mode] = ()) -> tuple[Density, list[Mode]]:
    """Find the relevant modes, optionally with the modes of a similar model as warm ``starts``.

    Returns
    -------
    density : Density
        With refined quadrature, its group transform, and its profiled parameters fixed.
    modes : list of Mode
        In order of decreasing mass.
    """
    start, basis = (starts[0].center, starts[0].basis) if starts else _initialize_search(density)
    density, mode = _fix_profiled_parameters(*find_mode(density, start, basis))
    candidates = [(density, other.center) for other in starts[1:]]
    return add_modes(density, [mode], [*candidates, *_probe_selection_coefficients(density, mode)])


def add_modes(
    density: Density,
    known: Sequence[Mode],
    candidates: Sequence[tuple[Density, np.ndarray]],
    *,
    require_barrier: bool = True,
) -> tuple[Density, list[Mode]]:
    """Optimise from each candidate, and keep the relevant, separate modes.

    Parameters
    ----------
    density : Density
    known : sequence of Mode
    candidates : sequence of (Density, ndarray)
        Initial points, each with the density on the quadrature rules to use from it.
    require_barrier : bool
        If False, every distinct optimum is a separate mode.
    """
    modes, basis = list(known), known[0].basis
    for local, start in candidates:
        if is_expired():
            break
        local, point, log_density = maximize_with_refinement(local, start, basis, 0.05)
        if log_density < max(mode.log_posterior for mode in modes) - 25 or _is_known(point, modes):
            continue
        _, point, _ = maximize_with_refinement(refine_at_optimum(local, point), point, basis)
        finer = refine_at_optimum(density, point)
        mode = fit_laplace_approximation(finer, point, basis)
        if _is_relevant(mode, modes) and not _is_known(mode.center, modes):
            density = finer
            modes.append(mode)
    modes.sort(key=lambda mode: -mode.log_mass)
    modes = select_separated_modes(density, modes) if require_barrier else modes
    return density, [mode for mode in modes if _is_relevant(mode, modes)]


def _initialize_search(density: Density) -> tuple[np.ndarray, Basis]:
    """Return an initial point, and a basis with a rough estimate of each posterior SD."""
    group_count, effect_count = density.parameters.group_indices.shape
    count = density.free_count - group_count * effect_count
    scales = np.full(count, 2 / np.sqrt(density.program.row_count))
    scales[density.find_coordinates("spread")] = 0.2
    blocks = np.tile(0.2 * np.eye(effect_count), (group_count, 1, 1))
    start = np.zeros(density.free_count)
    basis = Basis(np.eye(density.free_count, count) * scales, blocks)
    if len(density.find_coordinates("shape")) and len(density.find_coordinates("selection")):
        # Fit the error distribution first, or a selection coefficient would absorb its shape.
        columns = np.delete(basis.columns, density.find_coordinates("selection", "spread"), axis=1)
        start, _ = maximize_log_posterior(density, start, Basis(columns, blocks), 0.5)
    return start, basis


def _fix_profiled_parameters(density: Density, mode: Mode) -> tuple[Density, Mode]:
    """Fix each profiled parameter at its mode, unless the user set its prior."""
    parameters, theta = density.parameters, density.constrain_points(mode.center)[0]
    if not (fixed := parameters.profiled_indices):
        return density, mode
    remaining = np.flatnonzero(~np.isin(parameters.free_indices, fixed))
    density = replace(
        density,
        parameters=parameters.apply_overrides({}, {parameters.names[i]: theta[i] for i in fixed}),
    )
    mode = mode.select_coordinates(remaining)
    return density, replace(mode, log_posterior=float(density(mode.center).log_posterior[0]))


def _probe_selection_coefficients(
    density: Density, mode: Mode
) -> Iterator[tuple[Density, np.ndarray]]:
    """Yield a density and its optimum, with each selection coefficient fixed far from ``mode``.

    Without that constraint the optimiser would return to ``mode``.
    """
    parameters, identity = density.parameters, np.eye(mode.basis.global_count)
    selection = density.find_coordinates("selection").tolist()
    main_effects = {
        c: parameters.entries[parameters.free_indices[c]].disabled_by for c in selection
    }
    for coordinate in (c for c in selection if not main_effects[c]):
        # Its differences by arm are fixed at zero, or they would cancel the change in one arm.
        differences = [
            c for c in selection if parameters.free_indices[coordinate] in main_effects[c]
        ]
        basis = mode.basis.constrain_columns(identity[[coordinate, *differences]])
        for value in _compute_probe_values(density, mode, coordinate):
            distance = abs(mode.center[coordinate] - value)
            if (
                distance > 2 * np.linalg.norm(mode.covariance_factor[coordinate])
                and not is_expired()
            ):
                start = mode.center.copy()
                start[coordinate], start[differences] = value, 0.0
                yield maximize_with_refinement(density, start, basis, gradient_tolerance=0.5)[:2]


def _compute_probe_values(density: Density, mode: Mode, coordinate: int) -> np.ndarray:
    """Return a large negative and a large positive value of a coordinate, if in its support."""
    parameters, theta = density.parameters, density.constrain_points(mode.center)[0]
    index = parameters.free_indices[coordinate]
    entry = parameters.entries[index]
    magnitude = 1.6 if entry.is_standardised else min(2 / entry.unit, 0.75 * entry.support[1])
    shifts = np.array([[-magnitude], [magnitude]]) - parameters.compute_psi(theta)[index]
    values = density.unconstrain_thetas(
        theta + shifts * parameters.inverse_prior_transform[:, index].toarray()
    )[:, coordinate]
    return values[np.isfinite(values)]


def _is_known(point: np.ndarray, modes: Sequence[Mode]) -> bool:
    return any(np.linalg.norm(mode.whiten_globals(point)) < 1.5 for mode in modes)


def _is_relevant(mode: Mode, modes: Sequence[Mode]) -> bool:
    return (
        mode.log_mass - max(other.log_mass for other in modes) > _MIN_RELATIVE_LOG_MASS
        or mode.log_likelihood
        > max(other.log_likelihood for other in modes) - LOG_LIKELIHOOD_TOLERANCE
    )
