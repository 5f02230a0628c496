"""Pareto-smoothed importance sampling (PSIS), vectorised over sets of importance ratios.

The results equal those of ArviZ's ``psislw``, which loops over the sets in Python.

References
----------
Vehtari, Simpson, Gelman, Yao and Gabry (2024), Pareto smoothed importance sampling.
Zhang and Stephens (2009), A new and efficient estimation method for the generalized Pareto
distribution.
"""

import numpy as np
from scipy.special import exprel, softmax


def smooth_log_ratios(
    log_ratios: np.ndarray, relative_efficiency: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Replace the largest ratios of each set by quantiles of a generalised Pareto fit.

    Parameters
    ----------
    log_ratios : ndarray of shape (set, draw)
        Overwritten.
    relative_efficiency : float
        The ESS per draw.

    Returns
    -------
    log_weights : ndarray of shape (set, draw)
        Normalised within each set.
    pareto_k : ndarray of shape (set,)
        NaN where ties in the tail prevent a fit.
    """
    sets, draw_count = np.arange(len(log_ratios))[:, None], log_ratios.shape[1]
    tail_size = int(
        3 * np.sqrt(draw_count / relative_efficiency)
        if draw_count * relative_efficiency > 225
        else max(draw_count / 5, 5)
    )
    log_ratios -= log_ratios.max(axis=1, keepdims=True)
    # The indices of the threshold and of the tail, in increasing order of their ratios.
    largest = np.argpartition(log_ratios, -tail_size - 1, axis=1)[:, -tail_size - 1 :]
    largest = largest[sets, np.argsort(log_ratios[sets, largest], axis=1)]
    ratios = np.exp(log_ratios[sets, largest])
    with np.errstate(all="ignore"):
        k, scale = _fit_generalized_pareto(ratios[:, 1:] - ratios[:, :1])
        hazard = -np.log1p(-(np.arange(tail_size) + 0.5) / tail_size)
        quantiles = ratios[:, :1] + scale[:, None] * hazard * exprel(k[:, None] * hazard)
        is_fitted = np.isfinite(k)
        smoothed = np.minimum(np.log(quantiles[is_fitted]), 0)
    log_ratios[sets[is_fitted], largest[is_fitted, 1:]] = smoothed
    return log_ratios - compute_logsumexp(log_ratios)[:, None], k


def compute_logsumexp(log_values: np.ndarray) -> np.ndarray:
    """Reduce axis 1, in fewer passes over the array than SciPy's ``logsumexp``."""
    maximum = log_values.max(axis=1)
    return maximum + np.log(np.exp(log_values - maximum[:, None]).sum(axis=1))


def _fit_generalized_pareto(exceedances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Zhang-Stephens shape and scale of sorted ``exceedances`` (set, draw)."""
    n = exceedances.shape[1]
    grid_size, quartile = 30 + int(np.sqrt(n)), exceedances[:, [int(n / 4 - 0.5)]]
    grid = np.sqrt(grid_size / (np.arange(grid_size) + 0.5)) - 1
    rates = grid / (3 * quartile) - 1 / exceedances[:, -1:]
    products = rates[..., None] * exceedances[:, None]
    shapes = np.log1p(products, out=products).mean(axis=-1)
    rate = np.sum(rates * softmax(n * (np.log(rates / shapes) - shapes), axis=1), axis=1)
    shape = np.log1p(rate[:, None] * exceedances).mean(axis=1)
    # As in ArviZ, a prior worth 10 draws shrinks the shape toward 0.5.
    shrunk = np.nan_to_num((n * shape + 5) / (n + 10), nan=np.inf)
    return np.where(quartile[:, 0] > exceedances[:, 0], shrunk, np.nan), shape / rate
