"""Inverse response probabilities for each incomplete variable, in causal order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmed.estimators.one_step.cross_fitting import CrossFitter
from bayesmed.estimators.one_step.instruments import learn_instruments
from bayesmed.estimators.one_step.response_odds import fit_odds, solve_slopes
from bayesmed.estimators.one_step.response_plan import ResponsePlan
from bayesmed.estimators.one_step.sample import Sample, compute_scores
from bayesmed.estimators.one_step.weights import compute_weight_bound

DOSE_MODIFIER = "per SD of dose"
_MIN_RESPONSE_RATE = 0.05


@dataclass(frozen=True, eq=False)
class Slopes:
    """The estimated missingness slopes of one variable.

    Attributes
    ----------
    labels : list of (slope name, arm)
    units : ndarray of shape (slopes,)
        The size in the data's units of one unit of each column.
    columns, instruments : ndarray of shape (rows, slopes)
    values : ndarray of shape (slopes,)
        The coefficients of ``columns``.
    """

    labels: list[tuple[str, str]]
    units: np.ndarray
    columns: np.ndarray
    instruments: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class ResponseModel:
    """One variable's fitted response model. ``odds`` of non-response is 0 for a non-respondent."""

    plan: ResponsePlan
    is_observed: np.ndarray
    odds: np.ndarray
    slopes: Slopes | None

    @property
    def weights(self) -> np.ndarray:
        """R / P(R = 1)."""
        return self.is_observed + self.odds


class ResponseWeights:
    """The response models of the incomplete variables.

    Attributes
    ----------
    models : list of ResponseModel
    cumulative : list of ndarray of shape (rows,)
        Entry d is the survey weight times the weights of the first d models.
    """

    def __init__(self, sample: Sample, fitter: CrossFitter, plans: Sequence[ResponsePlan]) -> None:
        self._sample, self.cumulative = sample, [sample.weights]
        self.models: list[ResponseModel] = []
        for index in range(len(plans)):
            weights = sample.weights * (self.cumulative[-1] > 0)
            model = _fit_response(sample, fitter, plans[index:], weights)
            # The bound applies to the product of the weights so far.
            product = np.maximum(self.cumulative[-1] / sample.weights, 1.0)
            max_odds = (1 + compute_weight_bound(sample.row_count)) / product - 1
            self.models.append(replace(model, odds=np.clip(model.odds, 0, np.maximum(max_odds, 0))))
            self.cumulative.append(self.cumulative[-1] * self.models[-1].weights)

    def count_required(self, names: Iterable[str]) -> int:
        """The number of models up to the last one whose variable is in ``names``."""
        names = set(names)
        return max((d + 1 for d, m in enumerate(self.models) if m.plan.name in names), default=0)

    def compute_regression_weights(self, depth: int, inputs: Sequence[str]) -> np.ndarray:
        """Like ``cumulative[depth]``, without the factors that depend only on ``inputs``.

        Those would add variance, and leave a regression on ``inputs`` unchanged.
        """
        spec, weights = self._sample.spec, self._sample.weights
        others = {*spec.roles.downstream, *spec.roles.auxiliary} - set(inputs)
        for model in self.models[:depth]:
            weights = weights * (
                model.weights if model.plan.parents & others else model.is_observed
            )
        return weights

    def compute_respondent_means(self) -> dict[str, float]:
        """Each numeric variable's mean among respondents, and its implied mean among the others."""
        means = {}
        for model, weights in zip(self.models, self.cumulative, strict=False):
            variable = self._sample.spec.variables[model.plan.name]
            if (len(variable.levels) > 2 and not variable.is_ordered) or not model.odds.any():
                continue
            scores = np.nan_to_num(compute_scores(variable))
            for suffix, factor in (
                ("respondents", model.is_observed),
                ("nonrespondents", model.odds),
            ):
                mean = np.average(scores, weights=weights * factor)
                means[f"{variable.name}_{suffix}"] = float(mean)
        return means


def _fit_response(
    sample: Sample, fitter: CrossFitter, plans: Sequence[ResponsePlan], weights: np.ndarray
) -> ResponseModel:
    """Fit the first of ``plans`` to the rows with positive ``weights``."""
    plan, spec = plans[0], sample.spec
    is_observed = ~spec.variables[plan.name].missing_mask
    # In an arm without non-respondents the probability is 1, which no finite log-odds attains.
    arms = {
        arm: is_in_arm
        for arm, is_in_arm in spec.arms.items()
        if (weights * is_in_arm)[~is_observed].any()
    }
    if not arms:
        return ResponseModel(plan, is_observed, np.zeros(sample.row_count), None)
    if sample.treatment.levels:
        weights = weights * np.any(list(arms.values()), axis=0)
    features, offset, slopes = sample.make_features(plan.inputs), plan.offset, None
    if plan.columns:
        raw = np.column_stack(list(plan.columns.values()))
        observed = raw[is_observed & (weights > 0)]
        is_indicator = np.isin(observed, (0, 1)).all(axis=0)
        units = np.where(is_indicator, 1.0, np.maximum(observed.std(axis=0), 1e-12))
        columns = np.nan_to_num((raw - observed.mean(axis=0)) / units)
        instruments = learn_instruments(sample, fitter, plans, columns, weights)
        # Any function of g's inputs is a valid factor; this one offsets the heavy tail of the odds.
        rates = fitter.fit_splines(features, 1.0 * is_observed[:, None], weights)
        instruments = instruments * np.clip(rates, _MIN_RESPONSE_RATE, 1.0) ** 2
        modifiers = _make_modifiers(sample, plan, arms)
        columns, instruments = (
            np.hstack([values * modifier[:, None] for modifier in modifiers.values()])
            for values in (columns, instruments)
        )
        values = solve_slopes(features, is_observed, offset, weights, columns, instruments)
        labels = [(name, arm) for arm in modifiers for name in plan.columns]
        slopes = Slopes(labels, np.tile(units, len(modifiers)), columns, instruments, values)
        offset = offset + columns @ values
    odds = fit_odds(fitter, features, is_observed, offset, weights)
    return ResponseModel(plan, is_observed, odds, slopes)


def _make_modifiers(
    sample: Sample, plan: ResponsePlan, arms: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The functions of the treatment that each have their own slopes."""
    if plan.is_by_arm and sample.treatment.levels:
        return arms
    modifiers = {"all": np.ones(sample.row_count)}
    if plan.is_by_arm:
        modifiers[DOSE_MODIFIER] = sample.get_columns(sample.treatment.name)[:, 0]
    return modifiers
