"""Twins: independent draws of the post-treatment confounders, given treatment and covariates."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesmed.estimators.one_step.cross_fitting import CrossFitter
from bayesmed.estimators.one_step.sample import Sample

_DONOR_COUNT = 3
# The weight of the confounders' predicted values in the distance, against each covariate's 1.
_PREDICTION_WEIGHT = 4.0


@dataclass(frozen=True, eq=False)
class Twins:
    """Each row's draws of the confounders.

    Attributes
    ----------
    donors, weights : ndarray of shape (draws, rows)
        The row that each draw came from, and its weight.
    confounders : ndarray of shape (draws, rows, columns)
    """

    donors: np.ndarray
    weights: np.ndarray
    confounders: np.ndarray


def match_twins(sample: Sample, fitter: CrossFitter, rng: np.random.Generator) -> Twins:
    """Match rows within each arm on standardised covariates and on the predicted confounders.

    Matched rows form blocks in which each donates equally often. That preserves the confounders'
    distribution, which nearest neighbours would not. A regression adjustment removes the bias of
    inexact matches.

    References
    ----------
    Abadie and Imbens (2011). Bias-corrected matching estimators for average treatment effects.
    Journal of Business and Economic Statistics 29, 1-11.
    """
    spec, features = sample.spec, sample.make_features(sample.covariates)
    confounders = np.hstack([sample.get_columns(name) for name in spec.roles.post_treatment])
    predicted = fitter.fit_splines(features, confounders, sample.weights)
    columns = np.hstack([features.matrix, predicted])
    columns /= np.maximum(np.hstack([features.matrix, confounders]).std(axis=0), 1e-9)
    columns[:, features.matrix.shape[1] :] *= _PREDICTION_WEIGHT * np.sqrt(features.matrix.shape[1])
    donors = np.tile(np.arange(sample.row_count), (_DONOR_COUNT, 1))
    arms = spec.arms.values() if sample.treatment.levels else [np.ones(sample.row_count, bool)]
    for is_in_arm in arms:
        for block in _split_blocks(columns, rng.permutation(np.flatnonzero(is_in_arm))):
            shifts = 1 + np.arange(_DONOR_COUNT)[:, None] % max(len(block) - 1, 1)
            donors[:, block] = block[(np.arange(len(block)) + shifts) % len(block)]
    is_independent = np.ones(donors.shape, bool)
    if spec.design:  # a donor from the row's own cluster is the last resort
        is_independent = spec.design.clusters[donors] != spec.design.clusters
        is_independent |= ~is_independent.any(axis=0)
    weights = sample.weights[donors] * is_independent / is_independent.sum(axis=0)
    if spec.weights is not None:
        # Any positive function of the treatment and covariates is a valid divisor here.
        log_weights = np.log(sample.weights)[:, None]
        weights /= np.exp(
            fitter.fit_splines(features, log_weights, np.ones(sample.row_count))[:, 0]
        )
    draws = confounders[donors] + predicted - predicted[donors]
    return Twins(donors, weights / weights.sum(axis=0).mean(), draws)


def _split_blocks(columns: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the leaves of a k-d tree. Rows keep their order, and ties stay together if possible."""
    min_size, pending = _DONOR_COUNT + 1, [rows]
    while pending:
        rows = pending.pop()
        if len(rows) < 2 * min_size:
            yield rows
            continue
        block = columns[rows]
        values = block[:, np.argmax(block.var(axis=0))]
        order = np.argsort(values, kind="stable")
        cuts = 1 + np.flatnonzero(np.diff(values[order]))
        cuts = cuts[(cuts >= min_size) & (cuts <= len(rows) - min_size)]
        middle = len(rows) // 2
        is_left = np.zeros(len(rows), bool)
        is_left[order[: cuts[np.argmin(np.abs(cuts - middle))] if len(cuts) else middle]] = True
        pending += [rows[is_left], rows[~is_left]]
