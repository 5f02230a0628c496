"""Make the weighted influence function Neyman orthogonal to the response models.

For one variable with weight w, the terms D that require it become w D − (w − 1)(δ + κᵀh).
δ = E[D | g's inputs, R = 0] removes the first-order effect of an error in g. κ removes that of an
error in the slopes γ, whose moments are (w − 1) h.

References
----------
Robins, Rotnitzky and Zhao (1994). Estimation of regression coefficients when some regressors are
not always observed. Journal of the American Statistical Association 89, 846-866.

Miao and Tchetgen Tchetgen (2016). On varieties of doubly robust estimators under missingness not at
random with a shadow variable. Biometrika 103, 475-482.

Newey and Smith (2004). Higher order properties of GMM and generalized empirical likelihood
estimators. Econometrica 72, 219-255.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmed.estimators.one_step.cross_fitting import CrossFitter
from bayesmed.estimators.one_step.response import ResponseModel, ResponseWeights, Slopes
from bayesmed.estimators.one_step.response_odds import SLOPE_PENALTY, compute_slope_gain
from bayesmed.estimators.one_step.sample import Sample
from bayesmed.estimators.one_step.sequential import InfluenceTerms

_SLOPE_COLUMNS = ["estimate", "se", "unit", "f_statistic", "moment_z"]


@dataclass(frozen=True, eq=False)
class MeanEstimates:
    """Counterfactual means, their covariance, and a table of the missingness slopes."""

    means: np.ndarray
    covariance: np.ndarray
    slopes: pd.DataFrame


@dataclass(frozen=True, eq=False)
class _SlopeCorrection:
    """What estimating one variable's slopes adds to the means.

    Attributes
    ----------
    terms : ndarray of shape (rows, means)
        −(w − 1) κᵀh.
    bias : ndarray of shape (means,)
        The part of the second-order bias that each row's influence on κ causes.
    covariance : ndarray of shape (means, means)
        From the part of the slopes that the moments leave undetermined.
    statistics : dict
        By slope and arm, the values of ``_SLOPE_COLUMNS``.
    """

    terms: np.ndarray
    bias: np.ndarray
    covariance: np.ndarray
    statistics: dict[tuple[str, str], list[float]]


def estimate_means(
    sample: Sample, fitter: CrossFitter, response: ResponseWeights, terms: InfluenceTerms
) -> MeanEstimates:
    """Weight and augment ``terms`` from the last incomplete variable to the first, and average."""
    values, roles, corrections = terms.by_depth[-1], sample.spec.roles, []
    for depth, model in reversed(list(enumerate(response.models))):
        weights, features = response.cumulative[depth], sample.make_features(model.plan.inputs)
        residuals, omitted_parents = values, model.plan.parents & {roles.outcome, *roles.auxiliary}
        # If the outcome's regression conditions on all that its response depends on, δ is 0.
        if model.plan.name != roles.outcome or omitted_parents:
            residuals = values - fitter.fit_splines(features, values, weights * model.odds)
        values = terms.by_depth[depth] + values + (model.weights - 1)[:, None] * residuals
        if model.slopes:
            corrections.append(
                _correct_for_slopes(sample, fitter, model, model.slopes, weights, residuals)
            )
            values = values + corrections[-1].terms
    means = sample.weights @ values / sample.row_count
    influence = (sample.weights[:, None] * (values - means) + terms.transfers) / sample.row_count
    rows = {label: row for c in reversed(corrections) for label, row in c.statistics.items()}
    index = pd.MultiIndex.from_tuples(rows, names=["slope", "arm"])
    return MeanEstimates(
        means - sum(correction.bias for correction in corrections),
        compute_covariance(sample, influence) + sum(c.covariance for c in corrections),
        pd.DataFrame(list(rows.values()), index, _SLOPE_COLUMNS, dtype=float),
    )


def _correct_for_slopes(
    sample: Sample,
    fitter: CrossFitter,
    model: ResponseModel,
    slopes: Slopes,
    weights: np.ndarray,
    residuals: np.ndarray,
) -> _SlopeCorrection:
    """``weights`` are those of the earlier models, and ``residuals`` is D − δ."""
    odds, features = weights * model.odds, sample.make_features(model.plan.inputs)
    centered = slopes.columns - fitter.fit_splines(features, slopes.columns, odds)
    jacobian = -slopes.instruments.T * odds @ centered
    derivatives = -residuals.T * odds @ centered / sample.row_count
    moments = (model.weights - 1)[:, None] * slopes.instruments
    weighted = weights[:, None] * moments
    gain, _ = compute_slope_gain(jacobian, weighted)
    kappa, slope_influence = sample.row_count * (derivatives @ gain).T, weighted @ gain.T
    leverage = odds * np.sum(centered * slope_influence, axis=1)
    # The undetermined part of the slopes has the variance that their penalty implies.
    remainder = np.eye(len(gain)) - gain @ jacobian
    undetermined = remainder @ remainder.T / SLOPE_PENALTY
    statistics = (
        (slopes.values - slope_influence.sum(axis=0)) / slopes.units,
        np.sqrt(np.diag(undetermined + compute_covariance(sample, slope_influence))) / slopes.units,
        slopes.units,
        _measure_strength(model, slopes, centered, weights),
        weighted.sum(axis=0) / np.maximum(np.linalg.norm(weighted, axis=0), 1e-100),
    )
    return _SlopeCorrection(
        terms=-moments @ kappa,
        bias=leverage @ (residuals - slopes.instruments @ kappa) / sample.row_count,
        covariance=derivatives @ undetermined @ derivatives.T,
        statistics=dict(zip(slopes.labels, np.transpose(statistics).tolist(), strict=True)),
    )


def compute_covariance(sample: Sample, influence: np.ndarray) -> np.ndarray:
    """The covariance of the column sums of ``influence``, under the sampling design."""
    if design := sample.spec.design:
        return design.compute_covariance(influence.T)
    return sample.row_count * np.atleast_2d(np.cov(influence.T))


def _measure_strength(
    model: ResponseModel, slopes: Slopes, centered: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return, by slope, the robust F statistic of the weakest canonical pair in its arm.

    References
    ----------
    Kleibergen and Paap (2006). Generalized reduced rank tests using the singular value
    decomposition. Journal of Econometrics 133, 97-126.
    """
    arms, roots = np.array([arm for _, arm in slopes.labels]), np.sqrt(weights * model.odds)
    strengths = np.zeros(len(arms))
    for is_in_arm in (arms == arm for arm in dict.fromkeys(arms)):
        (first, singular_values, _), (second, _, _) = (
            np.linalg.svd(roots[:, None] * values[:, is_in_arm], full_matrices=False)
            for values in (slopes.instruments, centered)
        )
        if singular_values[-1] > 1e-6 * singular_values[0]:
            left, _, right = np.linalg.svd(first.T @ second)
            products = (first @ left[:, -1]) * (second @ right[-1])
            strengths[is_in_arm] = products.sum() ** 2 / np.sum(products**2)
    return strengths
