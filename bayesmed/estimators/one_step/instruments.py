"""Instruments for the missingness slopes.

An instrument is independent of response given the response model's parents, and is available for
non-respondents. Each is a learned prediction of one slope's column from such variables: the outcome
for a mediator, the mediators for the outcome, and shadow variables for both.

References
----------
Zuo, Ghosh, Ding and Yang (2022). Mediation analysis with the mediator and outcome missing not at
random. arXiv:2212.05577.

Wang, Shao and Kim (2014). An instrumental variable approach for identification and estimation with
nonignorable nonresponse. Statistica Sinica 24, 1097-1116.
"""

from collections.abc import Sequence

import numpy as np

from bayesmed.data.names import format_indicator_name
from bayesmed.errors import SpecificationError
from bayesmed.estimators.one_step.cross_fitting import CrossFitter
from bayesmed.estimators.one_step.response_odds import fit_odds
from bayesmed.estimators.one_step.response_plan import ResponsePlan
from bayesmed.estimators.one_step.sample import Sample


def learn_instruments(
    sample: Sample,
    fitter: CrossFitter,
    plans: Sequence[ResponsePlan],
    columns: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return each column's instrument, with mean 0 among non-respondents given g's inputs.

    Parameters
    ----------
    plans : sequence of ResponsePlan
        The variable's plan, then the outcome's if it is later and incomplete.
    columns : ndarray of shape (rows, slopes)
    weights : ndarray of shape (rows,)
        0 for the rows to which the response model does not apply.
    """
    spec, (plan, *later) = sample.spec, plans
    is_observed = ~spec.variables[plan.name].missing_mask
    variables = (*spec.roles.downstream, *spec.roles.auxiliary, *sample.covariates)
    available = [name for name in variables if name not in (other.name for other in plans)]
    instruments = np.zeros(columns.shape)
    uses_outcome = np.zeros(sample.row_count, bool)
    if later:
        # Under monotone dropout an arm has no non-respondent with an outcome.
        has_outcome = ~spec.variables[spec.roles.outcome].missing_mask & ~is_observed
        for is_in_arm in spec.arms.values():
            uses_outcome |= is_in_arm & (has_outcome & is_in_arm).any()
    if uses_outcome.any():
        predicted = _predict_from_outcome(
            sample, fitter, plans, available, columns, weights * uses_outcome
        )
        instruments[uses_outcome] = predicted[uses_outcome]
    remaining = weights * ~uses_outcome
    if remaining.any() and set(available) - set(plan.inputs):
        features = sample.make_features(available)
        predicted = fitter.fit_splines(features, columns, remaining * is_observed)
        predicted -= fitter.fit_splines(
            sample.make_features(plan.inputs), predicted, remaining * ~is_observed
        )
        instruments[~uses_outcome] = predicted[~uses_outcome]
    return instruments


def _predict_from_outcome(
    sample: Sample,
    fitter: CrossFitter,
    plans: Sequence[ResponsePlan],
    available: Sequence[str],
    columns: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Learn centred instruments from an incomplete outcome."""
    plan, outcome_plan = plans
    is_observed, has_outcome = (~sample.spec.variables[p.name].missing_mask for p in plans)
    features = sample.make_features([*available, outcome_plan.name])
    if format_indicator_name(plan.name) not in outcome_plan.parents:
        # Under A3 and A4, "missing" is one more level of the outcome.
        features = features.append_path_columns(has_outcome[:, None].astype(float))
        predicted = fitter.fit_splines(features, columns, weights * is_observed)
    elif plan.name in outcome_plan.parents or outcome_plan.columns:
        raise SpecificationError(
            f"Whether {outcome_plan.name!r} is observed depends both on observed({plan.name}) and "
            f"on a missing value, so the one-step estimator cannot estimate the missingness slope "
            f"of {plan.name!r}. Hold that slope too, as in 'observed({plan.name}) ~ {plan.name}', "
            "or use Model.fit."
        )
    else:
        # Under A2, augmented weighting completes the instrument in each stratum of response.
        predicted = fitter.fit_splines(features, columns, weights * is_observed * has_outcome)
        response_features = sample.make_features(outcome_plan.inputs)
        for stratum, inputs in ((is_observed, [*available, plan.name]), (~is_observed, available)):
            offset, stratum_weights = outcome_plan.offset, weights * stratum
            odds = fit_odds(fitter, response_features, has_outcome, offset, stratum_weights)
            tilt = odds if outcome_plan.name in outcome_plan.parents else has_outcome
            imputed = fitter.fit_splines(
                sample.make_features(inputs), predicted, stratum_weights * tilt
            )
            completed = imputed + (has_outcome + odds)[:, None] * (predicted - imputed)
            predicted = np.where(stratum[:, None], completed, predicted)
    center = fitter.fit_splines(
        sample.make_features(plan.inputs), predicted, weights * ~is_observed
    )
    return predicted - center
