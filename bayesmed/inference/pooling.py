"""Combine the draws of each mode into one posterior."""

from collections.abc import Sequence

import numpy as np

from bayesmed.inference.chains import Chains
from bayesmed.inference.draws import (
    MCMC_METHODS,
    ModeDraws,
    Posterior,
    resample_systematically,
    thin_draws,
)
from bayesmed.inference.sandwich import apply_sandwich_adjustment
from bayesmed.inference.state import SamplingState

_MAX_MODE_DRAWS = 400
_MIN_DRAW_PROPORTION = 0.25


def compute_draw_proportions(log_masses: np.ndarray) -> np.ndarray:
    """Return each mode's effective draws relative to the main mode's. A small mass needs fewer."""
    return np.clip(2 * np.exp(log_masses - log_masses.max()), _MIN_DRAW_PROPORTION, 1)


def pool_modes(
    state: SamplingState, runs: Sequence[Chains], log_masses: np.ndarray, method: str
) -> Posterior:
    """Mix the modes' draws in proportion to their mass, after any sandwich adjustment.

    Parameters
    ----------
    state : SamplingState
    runs : sequence of Chains
        One for each of ``state.modes``. The longest determines the length of the result.
    log_masses : ndarray, shape (mode,)
        Up to a common constant.
    method : str
        Stored as ``Posterior.method``.
    """
    density, free_count, order = state.density, state.density.free_count, np.argsort(-log_masses)
    weights = np.exp(log_masses - np.logaddexp.reduce(log_masses))[order]
    runs, modes = [runs[k] for k in order], [state.modes[k] for k in order]
    shape = max(run.points.shape[:2] for run in runs)
    # Systematic resampling represents the modes in proportion within every chain.
    mode_indices = state.rng.permuted(resample_systematically(weights, shape, state.rng), axis=1)

    def select_draws(by_mode: Sequence[np.ndarray]) -> np.ndarray:
        # A shorter chain is stretched, which keeps any repeated draws adjacent.
        stretched = [a[:, np.arange(shape[1]) * a.shape[1] // shape[1]] for a in by_mode]
        return (
            np.stack(stretched)[mode_indices, *np.indices(shape)] if len(runs) > 1 else by_mode[0]
        )

    def to_theta(points: np.ndarray) -> np.ndarray:
        return density.constrain_points(points[..., :free_count].reshape(-1, free_count)).reshape(
            *points.shape[:2], -1
        )

    thetas = unadjusted = [to_theta(run.points) for run in runs]
    if design := state.spec.design:
        pairs = zip(modes, runs, strict=True)
        thetas = [
            to_theta(apply_sandwich_adjustment(density, mode, run.points, design))
            for mode, run in pairs
        ]
    statistics = {
        name: select_draws([run.statistics[name] for run in runs]) for name in runs[0].statistics
    }
    latent_values = select_draws([run.points[..., free_count:] for run in runs])
    return Posterior(
        theta=select_draws(thetas),
        statistics=statistics | {"mode": mode_indices},
        modes=[
            ModeDraws(float(w), mode.log_likelihood, thin_draws(np.concatenate(t), _MAX_MODE_DRAWS))
            for w, mode, t in zip(weights, modes, thetas, strict=True)
        ],
        method=method,
        has_chain_diagnostics=method in MCMC_METHODS or not state.settings.effects_only,
        quadrature_error_ratio=state.quadrature_error_ratio,
        latent_values=latent_values if latent_values.size else None,
        unadjusted_theta=None if thetas is unadjusted else select_draws(unadjusted),
    )
