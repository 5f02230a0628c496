"""The sandwich adjustment, which calibrates a weighted pseudo-posterior to the sampling design.

References
----------
Williams and Savitsky (2021), Uncertainty estimation for pseudo-Bayesian inference under complex
sampling.
"""

from dataclasses import replace

import numpy as np

from bayesmed.data.sampling_design import MIN_DEGREES_OF_FREEDOM, SamplingDesign
from bayesmed.errors import FitError
from bayesmed.inference.density import Density
from bayesmed.inference.modes.basis import Basis
from bayesmed.inference.modes.curvature import compute_precision
from bayesmed.inference.modes.mode import Mode

# In unconstrained coordinates, where a prior's SD is at most about 2.5. Draws would overflow.
_MAX_ADJUSTED_SD = 100.0
_MIN_VARIANCE_RATIO = 0.01


def _compute_sandwich_factor(
    density: Density, mode: Mode, design: SamplingDesign
) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix that rescales whitened draws, and the shift of their mean.

    The rescaled draws have covariance H⁻¹ (J + P) H⁻¹. H and P are the negative Hessians of the log
    posterior and the log prior, and J is the design variance of the weighted score, so directions
    that only the prior informs keep their variance. Where a variance is inflated s-fold, the prior
    has had only 1 / s of its weight, and the remainder is applied by its normal approximation.
    """
    density, step = (
        replace(density, transport_maps=()),
        1e-5,
    )  # a map's Jacobian is not part of the prior
    thetas = density.constrain_points(
        np.vstack([mode.center, mode.center + step * mode.covariance_factor.T])
    )
    row_log_likelihoods = density.program.evaluate_rows(thetas)
    scores = (row_log_likelihoods[1:] - row_log_likelihoods[0]) / step
    scores *= 1.0 if density.row_weights is None else density.row_weights
    basis = Basis(mode.covariance_factor)
    prior_precision, _ = compute_precision(density, mode.center, basis, likelihood=False)
    values, vectors = np.linalg.eigh(design.compute_covariance(scores) + prior_precision)
    values = np.maximum(values, _MIN_VARIANCE_RATIO / design.likelihood_scale)
    remainder = vectors * np.sqrt(np.maximum(1 - 1 / values, 0)) @ vectors.T
    prior_values, prior_vectors = np.linalg.eigh(prior_precision)
    prior_factor = remainder @ prior_vectors * np.sqrt(np.maximum(prior_values, 0))
    values, vectors = np.linalg.eigh(vectors / values @ vectors.T + prior_factor @ prior_factor.T)
    gradient = (
        density(mode.center, likelihood=False, gradient=True).gradient[0] @ mode.covariance_factor
    )
    shift = vectors / values @ vectors.T @ remainder @ remainder @ gradient
    return vectors / np.sqrt(values) @ vectors.T, shift


def apply_sandwich_adjustment(
    density: Density, mode: Mode, points: np.ndarray, design: SamplingDesign
) -> np.ndarray:
    """Rescale one mode's global parameters about their mean; group effects follow by regression.

    ``points`` and the result have shape (chain, draw, free + latent).
    """
    free_count = density.free_count
    whitened = mode.whiten_globals(points)
    mean = whitened.mean(axis=(0, 1))
    factor, shift = _compute_sandwich_factor(density, mode, design)
    # J is an estimate, so the draws are scaled to have the tails of a t distribution.
    nu = max(design.degrees_of_freedom, MIN_DEGREES_OF_FREEDOM)
    precisions = np.random.default_rng(0).chisquare(nu, (*whitened.shape[:2], 1)) / nu
    rescaled = mean + shift + (whitened - mean) @ factor / np.sqrt(precisions)
    adjusted = points[..., :free_count] + (rescaled - whitened) @ mode.covariance_factor.T
    # A scale parameter underflows first at the draws with an extreme coordinate.
    flat = adjusted.reshape(-1, free_count)
    extremes = flat[np.unique([flat.argmin(axis=0), flat.argmax(axis=0)])]
    sds = np.linalg.norm(mode.covariance_factor[: len(factor)] @ factor, axis=1)
    is_bounded = sds.max() < _MAX_ADJUSTED_SD
    if not (is_bounded and np.isfinite(density(extremes).log_likelihood).all()):
        raise FitError(
            "The variance adjustment for weights= or clusters= diverges, because the rows do not "
            "determine every parameter. Use fewer terms or simpler families, or trim the largest "
            "weights."
        )
    return np.concatenate([adjusted, points[..., free_count:]], axis=-1)
