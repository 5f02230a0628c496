"""Pareto-smoothed weights of one importance sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmed.inference.draws import resample_systematically
from bayesmed.inference.importance.psis import smooth_log_ratios

# The Pareto fit needs 5 tail draws, and the tail is a fifth of a small sample.
_MIN_SAMPLE_SIZE = 25


@dataclass(frozen=True)
class ImportanceWeights:
    """Smoothed weights that sum to 1, and the shape k of the Pareto fit to their tail."""

    values: np.ndarray
    pareto_k: float

    @classmethod
    def from_log_ratios(cls, log_ratios: np.ndarray) -> Self:
        """Smooth log ratios with shape (draw,). k is infinite if too few of them are finite."""
        is_finite = np.isfinite(log_ratios)
        if is_finite.mean() < 0.5 or len(log_ratios) < _MIN_SAMPLE_SIZE:
            return cls(np.full(len(log_ratios), 1 / len(log_ratios)), np.inf)
        if is_finite.all() and np.ptp(log_ratios) < 1e-6:
            return cls(np.full(len(log_ratios), 1 / len(log_ratios)), 0.0)
        shifted = np.where(is_finite, log_ratios - log_ratios[is_finite].max(), -np.inf)
        [log_weights], [k] = smooth_log_ratios(np.maximum(shifted, -700)[None])
        return cls(np.exp(log_weights), float(np.nan_to_num(k, nan=np.inf)))

    @property
    def ess(self) -> float:
        return float(1 / np.sum(self.values**2))

    def resample_indices(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Resample systematically. Duplicates are adjacent, so an ESS estimate detects them."""
        return resample_systematically(self.values, (size,), rng)
