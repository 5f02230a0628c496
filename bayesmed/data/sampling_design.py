"""Survey weights, clusters and strata, and the variances that they imply."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmed.errors import DataError

# Below this, a t distribution's draws would have no stable variance.
MIN_DEGREES_OF_FREEDOM = 5
# Below these effective sizes a few rows dominate, and upscaling would fit a variance of zero.
_MIN_SAMPLE_SIZE, _MIN_SUBGROUP_SIZE = 50, 10
_MIN_DIRICHLET_SHAPE = 0.1


@dataclass(frozen=True, eq=False)
class SamplingDesign:
    """Clusters drawn with replacement within strata.

    Attributes
    ----------
    weights : ndarray of shape (rows,) or None
        Normalised to sum to Kish's effective sample size.
    clusters : ndarray of shape (rows,)
        Codes from 0. Without clusters, each row is one cluster.
    strata : ndarray of shape (clusters,)
        Codes from 0.
    likelihood_scale : float
        The factor on ``weights`` in the pseudo-likelihood.

    References
    ----------
    Binder (1983). On the variances of asymptotically normal estimators from complex surveys.
    International Statistical Review 51, 279-292.

    Kish (1965). Survey Sampling. Wiley.
    """

    weights: np.ndarray | None
    clusters: np.ndarray
    strata: np.ndarray
    likelihood_scale: float = 1.0

    @classmethod
    def from_columns(
        cls, weights: np.ndarray | None, clusters: np.ndarray | None, strata: np.ndarray | None
    ) -> Self | None:
        """Build the design from arrays of shape (rows,); return None if all three are None.

        A cluster's label is local to its stratum.
        """
        if not (columns := [c for c in (weights, clusters, strata) if c is not None]):
            return None
        rows = np.arange(len(columns[0]))
        labels = [0 * rows if strata is None else strata, rows if clusters is None else clusters]
        pairs, codes = np.unique(np.column_stack(labels), axis=0, return_inverse=True)
        design = cls(weights, codes, np.unique(pairs[:, 0], return_inverse=True)[1])
        if design.degrees_of_freedom < 2:
            raise DataError(
                f"clusters= and strata= define {len(pairs)} sampling units in "
                f"{len(design.stratum_sizes)} strata, and a variance needs at least two more "
                "units than strata. Merge strata, or check the columns."
            )
        return design

    @cached_property
    def stratum_sizes(self) -> np.ndarray:
        """The number of clusters in each stratum."""
        return np.bincount(self.strata)

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.strata) - len(self.stratum_sizes)

    @property
    def has_clusters(self) -> bool:
        return len(self.strata) < len(self.clusters)

    @property
    def has_clusters_or_strata(self) -> bool:
        return self.has_clusters or len(self.stratum_sizes) > 1

    @property
    def likelihood_weights(self) -> np.ndarray | None:
        return None if self.weights is None else self.likelihood_scale * self.weights

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the design of a subset of rows. Clusters without rows are retained."""
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, weights=weights, clusters=self.clusters[rows])

    def scale_for_subgroups(self, subgroups: Iterable[np.ndarray]) -> Self:
        """Set ``likelihood_scale`` so that each subgroup's weight is at least its effective size.

        ``subgroups`` are row masks. On Kish's scale, the prior would dominate the oversampled cases
        of a case-control study.
        """
        if self.weights is None or self.weights.sum() < _MIN_SAMPLE_SIZE:
            return self
        scales = [1.0]
        for weights in (self.weights[rows] for rows in subgroups if rows.any()):
            size = weights.sum() ** 2 / np.sum(weights**2)
            scales += [float(size / weights.sum())] * bool(size >= _MIN_SUBGROUP_SIZE)
        return replace(self, likelihood_scale=max(scales))

    def compute_covariance(self, influence: np.ndarray) -> np.ndarray:
        """Estimate the covariance of the sums of ``influence`` by Taylor linearisation.

        A stratum with one cluster is centred at the overall mean, which is conservative.

        Parameters
        ----------
        influence : ndarray of shape (statistics, rows)

        Returns
        -------
        ndarray of shape (statistics, statistics)
        """
        totals = np.array([np.bincount(self.clusters, row, len(self.strata)) for row in influence])
        totals -= totals.mean(axis=1, keepdims=True)
        sizes = self.stratum_sizes
        means = np.array([np.bincount(self.strata, row) for row in totals]) * (sizes > 1) / sizes
        totals -= means[:, self.strata]
        return totals * (sizes / np.maximum(sizes - 1, 1))[self.strata] @ totals.T

    def draw_bootstrap_weights(self, rng: np.random.Generator, draw_count: int) -> np.ndarray:
        """Draw Bayesian-bootstrap weights of shape (draw_count, rows) with the design's variance.

        References
        ----------
        Rubin (1981). The Bayesian bootstrap. Annals of Statistics 9, 130-134.
        """
        sizes = self.stratum_sizes[self.strata]
        shapes = np.where(sizes > 1, np.maximum(1 - 2 / sizes, _MIN_DIRICHLET_SHAPE), 1.0)
        draws = rng.standard_gamma(shapes, (draw_count, len(sizes))) + 1e-12
        totals = np.array([np.bincount(self.strata, row) for row in draws])
        return np.where(sizes > 1, draws * sizes / totals[:, self.strata], draws)[:, self.clusters]
