"""Reparameterise a posterior with curved ridges, so that its Laplace approximation fits the tails.

The likelihood is nearly constant in a large selection coefficient, provided that the intercepts
change with it along a curve. The profile path of that coefficient defines a transport map. In the
new coordinates its marginal is normal, the path is straight and the conditional covariance is
constant. The posterior of θ is unchanged.
"""

from dataclasses import replace

import numpy as np

from bayesmed.inference.chains import Chains
from bayesmed.inference.convergence import ConvergenceStatistics
from bayesmed.inference.deadline import is_expired
from bayesmed.inference.density import Density
from bayesmed.inference.modes.mode import Mode
from bayesmed.inference.settings import MAX_DIVERGENT_PROPORTION
from bayesmed.inference.transport.fitting import fit_transport_maps
from bayesmed.inference.transport.profile import ProfilePath
from bayesmed.inference.transport_map import TransportMap

_MAX_PATHS, _MIN_ESS_PER_DRAW = 8, 0.1
_PROBE_DISTANCE = 2.5  # posterior SDs
# The nats by which a probe may differ from the Laplace approximation, by type of coordinate.
_SELECTION_TOLERANCE, _OTHER_TOLERANCE = 1.0, 2.0
# The increase in the median log ratio that a map must achieve. It is negative for a selection
# coefficient, whose map improves the far tail, which the median does not measure.
_MIN_SELECTION_GAIN, _MIN_OTHER_GAIN = -1.0, 0.15


def is_mixing_slowly(density: Density, run: Chains) -> bool:
    """Whether ``run`` is inefficient enough that transport maps may repay their cost."""
    if not len(coordinates := _list_candidates(density)):
        return False
    ess = ConvergenceStatistics.from_draws(
        run.points[..., coordinates], compare_chains=False
    ).min_ess
    is_divergent = run.statistics["diverging"].mean() > MAX_DIVERGENT_PROPORTION
    return bool(is_divergent or ess < _MIN_ESS_PER_DRAW * len(run.flat_points))


def _list_candidates(density: Density) -> np.ndarray:
    """Return the coordinates that may get a map."""
    if len(density.find_coordinates("shape", "group")):  # these have many mildly curved coordinates
        return density.find_coordinates("selection")
    return np.arange(density.free_count)


def reparameterize_density(density: Density, mode: Mode) -> Density:
    """Add transport maps to ``density`` so that ``mode`` approximates it better."""
    count, selection = mode.basis.global_count, density.find_coordinates("selection")
    projections, basis = _build_projections(density, count), mode.covariance_factor
    pending = _list_candidates(density)
    shift_maps: dict[int, TransportMap] = {}
    scale_maps: list[TransportMap] = []
    for _ in range(_MAX_PATHS):
        if is_expired():
            break
        shifted = (
            replace(density, transport_maps=tuple(shift_maps.values())) if scale_maps else density
        )
        tangents = _compute_tangents(basis, projections[pending])
        if not len(pending := _select_non_normal(shifted, mode, tangents, pending)):
            break
        coordinate, pending = int(pending[0]), pending[1:]
        projection = projections[coordinate]
        constrained = sorted({coordinate, *selection, *shift_maps})
        path = ProfilePath(
            mode.center,
            _compute_tangents(basis, projection),
            mode.basis.constrain_columns(projection[None, :count]),
            mode.basis.constrain_columns(projections[constrained, :count]).columns,
        )
        if not (profile := path.trace_profile(shifted)):
            continue
        shift_map, *new_scale_maps = fit_transport_maps(mode, projection, path, profile)
        # Scale maps are applied first, before the shifts move a point many SDs from the tangent.
        maps = (*shift_maps.values(), shift_map, *scale_maps, *new_scale_maps)
        # The tails now extend further, where the quadrature may need refinement.
        probes = mode.center + np.outer([-_PROBE_DISTANCE, 0, _PROBE_DISTANCE], path.tangent)
        candidate, _ = replace(density, transport_maps=maps).refine_quadrature(
            probes, tolerance_multiplier=3, is_total=True
        )
        # A path may enter a region with a different geometry, and then its map is harmful.
        gain = _compute_median_log_ratio(candidate, mode) - _compute_median_log_ratio(density, mode)
        if gain > (_MIN_SELECTION_GAIN if coordinate in selection else _MIN_OTHER_GAIN):
            density, shift_maps[coordinate] = candidate, shift_map
            scale_maps += new_scale_maps
    return density


def _build_projections(density: Density, count: int) -> np.ndarray:
    """Return ``count`` rows of the identity, changed to select the selection coefficients of θ.

    Each level of a categorical variable has a ridge, and standardisation mixes the levels.
    """
    projections, selection = (
        np.eye(count, density.free_count),
        density.find_coordinates("selection"),
    )
    priors = density.prior_table[selection]
    block = density.parameters.inverse_prior_transform[np.ix_(priors["index"], priors["index"])]
    block = block.toarray() * priors["scale"]
    projections[np.ix_(selection, selection)] = block / np.diag(block)[:, None]
    return projections


def _compute_tangents(basis: np.ndarray, projections: np.ndarray) -> np.ndarray:
    """Return the change in the Laplace conditional mean for one SD of each projection."""
    whitened = projections @ basis
    return whitened / np.linalg.norm(whitened, axis=-1, keepdims=True) @ basis.T


def _select_non_normal(
    density: Density, mode: Mode, tangents: np.ndarray, coordinates: np.ndarray
) -> np.ndarray:
    """Return the ``coordinates`` along whose row of ``tangents`` the density is not normal.

    Selection coefficients come first, and each group is in order of decreasing error.
    """
    steps = np.vstack([np.zeros(density.free_count), tangents, -tangents])
    log_densities = density(mode.center + _PROBE_DISTANCE * steps).log_posterior
    decreases = (log_densities[0] - log_densities[1:]).reshape(2, -1)
    errors = np.abs(decreases - _PROBE_DISTANCE**2 / 2).max(axis=0)
    is_selection = np.isin(coordinates, density.find_coordinates("selection"))
    is_curved = errors > np.where(is_selection, _SELECTION_TOLERANCE, _OTHER_TOLERANCE)
    # If any coordinate is curved, a selection coefficient may be curved beyond the probes.
    is_curved |= is_selection & (is_curved.any() or bool(density.transport_maps))
    order = np.lexsort((-errors, ~is_selection))
    return coordinates[order[is_curved[order]]]


def _compute_median_log_ratio(density: Density, mode: Mode) -> float:
    """Return the median log importance ratio of Laplace draws, which increases with their fit."""
    z = np.random.default_rng(0).standard_normal((64, len(mode.center)))
    return float(
        np.median(density(mode.unwhiten_draws(z)).log_posterior + 0.5 * np.sum(z**2, axis=1))
    )
