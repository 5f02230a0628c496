"""Test statistics for predictive checks, each computed for several data sets at once.

References
----------
Anscombe (1948), The transformation of Poisson, binomial and negative-binomial data.
Hosking (1990), L-moments: analysis and estimation of distributions using linear combinations of
order statistics.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from bayesmed.data.support import LinkKind
from bayesmed.diagnostics.replicates import compute_pattern_proportions
from bayesmed.families.base import compute_expit
from bayesmed.families.bernoulli import Bernoulli
from bayesmed.specification.graph import Specification
from bayesmed.specification.submodel import Submodel

_QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)


def compute_residuals(
    submodel: Submodel, values: Mapping[str, np.ndarray], thetas: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return residuals of shape (data set, row); those of counts use the Anscombe transform.

    ``thetas`` has shape (data set, parameter), and ``groups`` has shape (row,).
    """
    family, value = submodel.family, values[submodel.name]
    eta, *others = submodel.evaluate_predictors(values, thetas, groups)
    if submodel.support.link.kind == LinkKind.LOG:
        return np.log(np.where(value > 0, value, np.nan)) - eta
    if family.is_nonnegative:
        return np.sqrt(value + 0.375) - np.sqrt(np.exp(np.minimum(eta, 50)) + 0.375)
    if family.requires_bounds:
        return value - others[0] - (others[1] - others[0]) * compute_expit(eta)
    if isinstance(family, Bernoulli):
        return value - family.compute_probability(np.random.default_rng(0), [eta], [])
    return value + 0 * eta if family.has_levels else value - eta


def compute_arm_statistics(
    spec: Specification,
    masked: Mapping[str, np.ndarray],
    residuals: Mapping[str, np.ndarray],
    is_in_arm: np.ndarray,
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield a variable's name, a label, and a statistic of shape (data set,), in one arm.

    Parameters
    ----------
    masked, residuals : dict of ndarray of shape (data set, row)
        NaN is missing. Only the variables in ``residuals`` have their error distribution tested.
    is_in_arm : ndarray of bool, of shape (row,)
    """
    if not is_in_arm.any():
        return
    arm_values = {name: values[:, is_in_arm] for name, values in masked.items()}
    for label, proportion in compute_pattern_proportions(spec, arm_values).items():
        if proportion.max() * is_in_arm.sum() >= 10:
            yield "the pattern of gaps", f"share {label}", proportion
    for name, values in arm_values.items():
        submodel = spec.submodels[name]
        observed_count = np.maximum(np.sum(~np.isnan(values), axis=1), 1)
        masses = [0.0] if submodel.family.is_nonnegative else submodel.support.atoms
        labels = {mass: f"{mass:g}" for mass in masses}
        for code, level in [*enumerate(submodel.variable.levels)] or labels.items():
            if (submodel.variable.levels or name in residuals) and np.any(values == code):
                yield (
                    name,
                    f"share equal to {level}",
                    np.sum(values == code, axis=1) / observed_count,
                )
        if name in residuals:
            ordered = np.sort(residuals[name][:, is_in_arm], axis=1)
            count = np.sum(~np.isnan(ordered), axis=1)
            for q in (q for q in _QUANTILES if min(q, 1 - q) * count.min() >= 3):
                quantile = ordered[np.arange(len(count)), (q * count).astype(int)]
                yield name, f"{q:.0%} quantile of residuals", quantile


def compute_l_moment_ratios(residuals: np.ndarray) -> dict[str, np.ndarray]:
    """Return the L-skewness and L-kurtosis of ``residuals`` (data set, row).

    Unlike quantiles they are invariant to the fitted location and scale, so they detect a normal
    selection model whose missingness slope compensates for skewness.
    """
    ordered = np.sort(residuals, axis=1)
    count = np.sum(~np.isnan(ordered), axis=1, keepdims=True)
    if count.min() < 30:
        return {}
    u = 2 * (np.arange(ordered.shape[1]) + 0.5) / count - 1
    ordered = np.nan_to_num(ordered - np.nanmean(ordered, axis=1, keepdims=True))
    second, third, fourth = (
        np.sum(ordered * w, axis=1) for w in (u, (3 * u * u - 1) / 2, u * (5 * u * u - 3) / 2)
    )
    return {"skewness of residuals": third / second, "kurtosis of residuals": fourth / second}
