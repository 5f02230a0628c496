"""The draws of one mode, in the sampler's coordinates."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Chains:
    """``points`` has shape (chain, draw, free + latent), and each statistic (chain, draw)."""

    points: np.ndarray
    statistics: dict[str, np.ndarray]

    @property
    def flat_points(self) -> np.ndarray:
        return self.points.reshape(-1, self.points.shape[-1])

    @property
    def diverging_points(self) -> np.ndarray:
        return self.flat_points[np.flatnonzero(self.statistics.get("diverging", []))]

    @property
    def length(self) -> int:
        """The number of draws in each chain."""
        return self.points.shape[1]

    def append_draws(self, other: "Chains") -> "Chains":
        """Return each chain followed by the corresponding chain of ``other``."""
        statistics = {k: np.hstack([v, other.statistics[k]]) for k, v in self.statistics.items()}
        return Chains(np.concatenate([self.points, other.points], axis=1), statistics)
