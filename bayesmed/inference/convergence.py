"""Convergence diagnostics: rank-normalised R-hat, bulk ESS, and a test for bimodal draws."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import ndtri

from bayesmed._utils.threads import run_in_chunks

_CHUNK_SIZE = 60_000  # draws × quantities, which stay in the CPU cache


@dataclass(frozen=True)
class ConvergenceStatistics:
    """The bulk ESS and rank-normalised R-hat of each quantity; NaN for a constant one.

    References
    ----------
    Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Rank-normalization, folding, and
    localization: an improved R-hat for assessing convergence of MCMC.
    """

    ess: np.ndarray
    r_hat: np.ndarray

    @classmethod
    def from_draws(
        cls, draws: np.ndarray, *, compare_chains: bool = True, is_resampled: bool = False
    ) -> Self:
        """Compute both statistics as ArviZ does, but vectorised over the quantities.

        Parameters
        ----------
        draws : ndarray, shape (chain, draw, quantity)
        compare_chains : bool
            If False, R-hat is 1.
        is_resampled : bool
            If True, duplicates are adjacent, so that the ESS accounts for them. The order is
            otherwise arbitrary, so R-hat is computed after a random assignment to chains.
        """
        if len(draws) == 1:  # R-hat needs two chains
            draws = draws[:, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
        varying = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0)
        ess, r_hat = np.full((2, draws.shape[2]), np.nan)
        half, size = draws.shape[1] // 2, max(_CHUNK_SIZE // draws[..., 0].size, 1)
        order = np.random.default_rng(0).permutation(2 * half * len(draws))

        def compute_chunks(chunks: slice) -> None:
            for chunk in range(chunks.start, chunks.stop):
                indices = varying[chunk * size : (chunk + 1) * size]
                selected = np.moveaxis(draws[..., indices], -1, 0)
                split = np.concatenate([selected[..., :half], selected[..., -half:]], axis=1)
                scores = _normalize_ranks(split)
                ess[indices], r_hat[indices] = _compute_ess(scores), 1.0
                if compare_chains:
                    medians = np.median(split, axis=(1, 2), keepdims=True)
                    both = np.stack([scores, _normalize_ranks(np.abs(split - medians))])
                    if is_resampled:
                        both = both.reshape(2, len(indices), -1)[..., order].reshape(both.shape)
                    r_hat[indices] = np.fmax(*_compute_r_hat(both))

        run_in_chunks(compute_chunks, -(-len(varying) // size), 10 * _CHUNK_SIZE)
        return cls(ess, r_hat)

    @property
    def min_ess(self) -> float:
        return float(np.nanmin(self.ess, initial=np.inf))

    def estimate_required_draw_ratio(self, target_ess: float, max_r_hat: float) -> float:
        """Estimate the draws required over the draws available; at most 1 if the targets hold."""
        r_hat = float(np.nanmax(self.r_hat, initial=1.0))
        return max(target_ess / self.min_ess, (r_hat - 1) / (max_r_hat - 1))


def _normalize_ranks(draws: np.ndarray) -> np.ndarray:
    """Return the normal scores of each quantity's average ranks; shape (quantity, chain, draw)."""
    flat = draws.reshape(len(draws), -1)
    order, size = np.argsort(flat), flat.shape[1]
    order += size * np.arange(len(flat))[:, None]
    is_first = np.diff(flat.ravel()[order], prepend=-np.inf).ravel() != 0
    starts = np.flatnonzero(is_first)
    counts = np.diff(starts, append=flat.size)  # of ties
    table = ndtri((np.arange(2 * size) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(flat.size)
    scores[order.ravel()] = np.repeat(table[2 * (starts % size) + counts - 1], counts)
    return scores.reshape(draws.shape)


def _compute_r_hat(draws: np.ndarray) -> np.ndarray:
    """Reduce the last two axes, which are the split chains and their draws."""
    between, within = draws.mean(axis=-1).var(axis=-1, ddof=1), draws.var(axis=-1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):  # a chain may be constant
        return np.sqrt(between / within.mean(axis=-1) + 1 - 1 / draws.shape[-1])


def _compute_ess(draws: np.ndarray) -> np.ndarray:
    """Reduce (quantity, chain, draw) by Geyer's initial monotone sequence estimator."""
    n, size, means = draws.shape[2], draws[0].size, draws.mean(axis=2, keepdims=True)
    spectra = rfft(draws - means, padded_size := next_fast_len(2 * n, real=True))
    power = np.mean(spectra.real**2 + spectra.imag**2, axis=1)
    autocovariance = irfft(power, padded_size)[:, : 2 * max((n - 1) // 2, 1)] / n
    variance = autocovariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (autocovariance[:, :1] * n / (n - 1) - autocovariance) / variance
    rho[:, 0] = 1
    pairs = rho[:, ::2] + rho[:, 1::2]
    is_summed = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    total = np.sum(np.minimum.accumulate(pairs[:, :-1], axis=1), axis=1, where=is_summed)
    last = np.arange(len(rho)), is_summed.sum(axis=1)
    even = rho[:, ::2][last]
    time = 2 * total - 1 + np.where((even > 0) | (pairs[last] >= 0), even, 0)
    return size / np.maximum(time, 1 / np.log10(size))


def is_bimodal(draws: np.ndarray, min_ratio: float = 12) -> bool:
    """Whether the histogram of one quantity's pooled ``draws`` has two well-separated maxima.

    Each maximum must hold 5% of the draws, and ``min_ratio`` times the count of a bin between
    them. The default excludes a ridge and a spike at zero.
    """
    lower, upper = np.quantile(draws, [0.005, 0.995])
    if upper - lower <= 1e-12 * max(abs(lower), abs(upper)):
        return False
    counts = np.convolve(np.histogram(draws, 24, (lower, upper))[0], [1, 1], "valid")
    maxima = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool(np.any((maxima >= 0.05 * draws.size) & (maxima > min_ratio * (counts + 1))))
