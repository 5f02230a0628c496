"""The marginal prior of a coefficient in the data's units, and its posterior contraction."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayesmed.priors.base import TruncatedDistribution
from bayesmed.priors.distributions import Flat, GroupNormal
from bayesmed.specification.parameters import Parameters

_DRAW_COUNT = 2_000


@dataclass(frozen=True)
class MarginalPrior:
    """The distribution of ``remainder + weight * ψ``. The density of ψ is exact, for smoothness."""

    draws: np.ndarray
    remainder: np.ndarray
    weight: float
    distribution: TruncatedDistribution

    def compute_density(self, x: np.ndarray) -> np.ndarray:
        psi = (x[:, None] - self.remainder) / self.weight
        return np.exp(self.distribution.logpdf(psi)).mean(axis=1) / abs(self.weight)


def compute_marginal_prior(parameters: Parameters, index: int) -> MarginalPrior | None:
    """Return the prior of the free θ[index], a weighted sum of independent ψ; None if flat."""
    rng, weights = np.random.default_rng(0), parameters.inverse_prior_transform[index].toarray()
    constant, distributions, summands = 0.0, {}, {}
    for i in np.flatnonzero(np.abs(weights) > 1e-14 * np.abs(weights).max()).tolist():
        entry = parameters.entries[i]
        if entry.fixed is not None:
            constant += weights[i] * entry.fixed
        elif isinstance(entry.prior, Flat):
            return None
        else:
            distributions[i] = _get_distribution(parameters, i, rng)
            summands[i] = weights[i] * _draw_stratified(distributions[i], rng)
    dominant_index = max(summands, key=lambda i: stats.iqr(summands[i]))
    draws = constant + np.sum(list(summands.values()), axis=0)
    return MarginalPrior(
        draws,
        draws - summands[dominant_index],
        float(weights[dominant_index]),
        distributions[dominant_index],
    )


def find_min_contraction_index(parameters: Parameters, thetas: np.ndarray) -> int:
    """Return the index of the missingness slope, or else coefficient, with minimal contraction."""

    def compute_iqr_ratio(i: int) -> float:
        prior = compute_marginal_prior(parameters, i)
        return 0.0 if prior is None else stats.iqr(thetas[:, i]) / stats.iqr(prior.draws)

    slopes = parameters.slope_indices
    return max(
        slopes or parameters.find_by_role("coefficient") or parameters.free_indices.tolist(),
        key=compute_iqr_ratio,
    )


def _draw_stratified(distribution: TruncatedDistribution, rng: np.random.Generator) -> np.ndarray:
    return distribution.ppf((rng.permutation(_DRAW_COUNT) + 0.5) / _DRAW_COUNT)


def _get_distribution(
    parameters: Parameters, index: int, rng: np.random.Generator
) -> TruncatedDistribution:
    prior = parameters.entries[index].prior
    if not isinstance(prior, GroupNormal):
        return prior.to_scipy()
    sd = parameters.entries[prior.sd_index]
    return TruncatedDistribution(
        stats.norm(0, sd.fixed or _draw_stratified(sd.prior.to_scipy(), rng))
    )
