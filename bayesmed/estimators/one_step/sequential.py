"""The complete-data influence function, by sequential regression and Riesz representers.

A chain's influence function is b₁ + Σₜ αₜ (bₜ₊₁ − μₜ). Here μₜ regresses bₜ₊₁ on step t's inputs,
bₜ is μₜ at step t's treatment, the last b is the outcome, and αₜ minimises the Riesz loss
E[α² − 2 αₜ₋₁ α(shifted)].

References
----------
Liu, Williams, Rudolph and Díaz (2024). General targeted machine learning for modern causal
mediation analysis. arXiv:2408.14620.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmed.estimators.one_step.cross_fitting import CrossFitter
from bayesmed.estimators.one_step.response import ResponseWeights
from bayesmed.estimators.one_step.sample import Sample
from bayesmed.estimators.one_step.steps import Chain, Regimes, Step
from bayesmed.estimators.one_step.twins import Twins
from bayesmed.estimators.one_step.weights import compute_weight_bound, describe_weights

_BOUND_ITERATIONS = 3

# A regression is identified by its inputs and by the steps that define its target.
type _RegressionKey = tuple[tuple[str, ...], tuple[Step, ...]]


@dataclass(frozen=True, eq=False)
class InfluenceTerms:
    """The uncentred influence functions of several means, before the response weights.

    Attributes
    ----------
    by_depth : ndarray of shape (incomplete variables + 1, rows, means)
        Entry d sums the terms that require the first d incomplete variables.
    transfers : ndarray of shape (rows, means)
        Moves each weighted twin term from its row to its donor. The columns sum to zero.
    """

    by_depth: np.ndarray
    transfers: np.ndarray


class SequentialEstimator:
    """Fits each regression and each representer that ``chains`` require, once.

    Attributes
    ----------
    weight_statistics : dict
        By representer, ``describe_weights`` of its product with the survey and response weights.
    overlaps : dict of str to float
        By fitted representer, E[α]² / E[α²] in its arm, relative to its subset's proportion.
    """

    def __init__(
        self,
        sample: Sample,
        fitter: CrossFitter,
        regimes: Regimes,
        response: ResponseWeights,
        twins: Twins | None,
    ) -> None:
        self._sample, self._fitter, self._regimes = sample, fitter, regimes
        self._response, self._twins = response, twins
        self._fitted: dict[_RegressionKey, np.ndarray] = {}
        self._evaluated: dict[tuple[Step, ...], np.ndarray] = {}
        self._representers: dict[Chain, np.ndarray] = {}
        self.weight_statistics: dict[str, dict[str, float]] = {}
        self.overlaps: dict[str, float] = {}

    def compute_terms(self, chains_by_mean: Sequence[Sequence[Chain]]) -> InfluenceTerms:
        """Evaluate each mean's influence function on held-out rows."""
        all_steps = [chain.steps for chains in chains_by_mean for chain in chains]
        suffixes = dict.fromkeys(s[t:] for s in all_steps for t in range(len(s)))
        for suffix in sorted(suffixes, key=len):
            if suffix not in self._evaluated:
                key = (suffix[0].inputs, suffix[1:])
                self._fit_regression(key, [s[0] for s in suffixes if (s[0].inputs, s[1:]) == key])
        shape = (self._sample.row_count, len(chains_by_mean))
        terms = InfluenceTerms(np.zeros((len(self._response.models) + 1, *shape)), np.zeros(shape))
        for index, chains in enumerate(chains_by_mean):
            for chain in chains:
                self._add_chain(chain, terms.by_depth[..., index], terms.transfers[:, index])
        return terms

    def _add_chain(self, chain: Chain, by_depth: np.ndarray, transfers: np.ndarray) -> None:
        select, steps = self._fitter.select_held_out, chain.steps
        by_depth[0] += self._regimes.subsets[chain.subset] * select(self._evaluated[steps])[:, 0]
        for t, step in enumerate(steps):
            inner = steps[t + 1 :]
            depth = self._count_required(step.inputs, inner)
            representer = self._bound_representer(Chain(chain.subset, steps[: t + 1]), depth)
            residuals = select(self._get_targets(inner)) - self._fitted[step.inputs, inner][:, None]
            by_copy = representer * residuals.T * self._get_copy_weights(inner)
            by_depth[depth] += by_copy.sum(axis=0)
            if self._twins and inner and inner[0].uses_twin:
                weighted = by_copy * self._response.cumulative[depth]
                np.add.at(transfers, self._twins.donors, weighted)
                transfers -= weighted.sum(axis=0)

    def _bound_representer(self, chain: Chain, depth: int) -> np.ndarray:
        """The held-out representer, with its product with the response weights bounded."""
        representer = self._fitter.select_held_out(self._get_representer(chain))
        survey_weights, row_weights = self._sample.weights, self._response.cumulative[depth]
        products = np.abs(representer) * row_weights / survey_weights
        if not (is_used := products > 0).any():
            return representer
        bound = np.inf
        for _ in range(_BOUND_ITERATIONS):  # an extreme product must not raise its own bound
            mean = np.average(np.minimum(products, bound)[is_used], weights=survey_weights[is_used])
            bound = mean * compute_weight_bound(is_used.sum())
        excess = np.maximum(products / bound, 1.0)
        self.weight_statistics[self._format_representer(chain)] = describe_weights(
            representer * row_weights, excess > 1
        )
        return representer / excess

    def _get_targets(self, inner: tuple[Step, ...]) -> np.ndarray:
        """The target of the regression around ``inner``, of shape (folds, rows, copies)."""
        if inner:
            return self._evaluated[inner]
        return np.broadcast_to(self._sample.outcome, self._fitter.is_held_out.shape)[..., None]

    def _get_copy_weights(self, steps: Sequence[Step]) -> np.ndarray:
        """The weight of each point at which the first step is evaluated: shape (copies, rows)."""
        if self._twins and steps and steps[0].uses_twin:
            return self._twins.weights
        return np.ones((1, self._sample.row_count))

    def _count_required(self, inputs: tuple[str, ...], inner: tuple[Step, ...]) -> int:
        outcome = self._sample.spec.roles.outcome
        return self._response.count_required([*inputs, *(inner[0].inputs if inner else [outcome])])

    def _make_shifted(self, step: Step) -> list[np.ndarray]:
        """The feature matrix of each point at which ``step`` is evaluated."""
        names = (*step.inputs, *self._sample.covariates)
        treatment = self._regimes.treatments[step.treatment]
        draws = list(self._twins.confounders) if self._twins and step.uses_twin else [None]
        return [self._sample.make_features(names, treatment, draw).matrix for draw in draws]

    def _fit_regression(self, key: _RegressionKey, steps: Sequence[Step]) -> None:
        (inputs, inner), sample, is_held_out = key, self._sample, self._fitter.is_held_out
        copy_weights = self._get_copy_weights(inner)
        totals = copy_weights.sum(axis=0)
        target = np.sum(self._get_targets(inner) * (copy_weights / totals).T, axis=-1)
        weights = self._response.compute_regression_weights(self._count_required(*key), inputs)
        # No regression is trained on the values of an outermost step.
        is_observed = self._response.cumulative[self._response.count_required(inputs)] > 0
        mask = np.broadcast_to(is_observed, is_held_out.shape) if inputs else is_held_out
        shifted = [self._make_shifted(step) for step in steps]
        self._fitted[key], predictions = self._fitter.fit_regression(
            self._format_regression(inputs, inner),
            sample.make_features((*inputs, *sample.covariates)),
            target,
            weights * totals,
            [(matrix, mask) for copies in shifted for matrix in copies],
        )
        for step, copies in zip(steps, shifted, strict=True):
            self._evaluated[step, *inner] = np.stack([predictions.pop(0) for _ in copies], axis=-1)

    def _get_representer(self, chain: Chain) -> np.ndarray:
        """The representer of the chain's last step, of shape (folds, rows)."""
        if chain not in self._representers:
            self._representers[chain] = self._fit_representer(chain)
        return self._representers[chain]

    def _fit_representer(self, chain: Chain) -> np.ndarray:
        sample, step, outer = self._sample, chain.steps[-1], Chain(chain.subset, chain.steps[:-1])
        treatment = self._regimes.treatments[step.treatment]
        is_unchanged = treatment == sample.treatment.values
        # The step that averages over the twins conditions on the mediators without the confounders.
        roles = sample.spec.roles
        is_twin_level = bool(roles.post_treatment) and step.inputs == roles.mediators
        if not outer.steps:
            subset = self._regimes.subsets[chain.subset]
            previous = np.broadcast_to(subset, self._fitter.is_held_out.shape)
        else:
            previous = self._get_representer(outer)
            is_identity = is_unchanged[previous.any(axis=0)].all()
            if is_identity and not (step.uses_twin or is_twin_level):
                return previous
        weights = self._response.cumulative[self._response.count_required(step.inputs)]
        shifted_weights = previous[:, None] * (weights * self._get_copy_weights([step]))
        if self._twins and is_twin_level:
            weights = weights * self._twins.weights.sum(axis=0)
        features = sample.make_features((*step.inputs, *sample.covariates))
        shifted = np.array(self._make_shifted(step))
        if sample.treatment.levels:  # the representer is 0 outside the arm
            weights, shifted = weights * is_unchanged, shifted[..., features.treatment_count :]
            features = features.drop_treatment()
        name = self._format_representer(chain)
        representer, shifted_total = self._fitter.fit_representer(
            name, features, weights, shifted, shifted_weights
        )
        total = self._fitter.select_held_out(shifted_weights.sum(axis=1)).sum()
        # Both moments estimate E[α²], but only the shifted one detects a region without rows.
        moment = max(weights @ self._fitter.select_held_out(representer) ** 2, shifted_total)
        proportion = np.average(self._regimes.subsets[chain.subset], weights=sample.weights)
        self.overlaps[name] = min(total**2 / weights.sum() / moment / proportion, 1.0)
        bound = abs(total) / weights.sum() * compute_weight_bound(np.count_nonzero(weights))
        return np.clip(representer, -bound, bound)

    def _format_regression(self, inputs: tuple[str, ...], inner: Sequence[Step]) -> str:
        roles = self._sample.spec.roles
        target = f"{roles.outcome}({_format_steps(inner)})" if inner else roles.outcome
        return f"{target} ~ {' + '.join((roles.treatment, *inputs))}"

    def _format_representer(self, chain: Chain) -> str:
        subset = f" for {chain.subset}" * (len(self._regimes.subsets) > 1)
        return f"riesz({_format_steps(chain.steps)}){subset}"


def _format_steps(steps: Sequence[Step]) -> str:
    """Format each step as its treatment and its inputs, as in ``"0; 1 | m"``."""
    return "; ".join(
        step.treatment
        + f" | {', '.join(step.inputs)}" * bool(step.inputs)
        + ", twin" * step.uses_twin
        for step in steps
    )
