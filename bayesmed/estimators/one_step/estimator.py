"""Run the stages of the one-step estimator."""

from concurrent.futures import Executor

import numpy as np
import pandas as pd

from bayesmed._utils.blas import limit_blas_threads
from bayesmed._utils.messages import format_items
from bayesmed.effects.estimands import Contrast, build_contrasts
from bayesmed.errors import SpecificationError
from bayesmed.estimators.one_step.augmentation import estimate_means
from bayesmed.estimators.one_step.checks import run_checks
from bayesmed.estimators.one_step.cross_fitting import CrossFitter
from bayesmed.estimators.one_step.folds import assign_folds
from bayesmed.estimators.one_step.response import ResponseWeights
from bayesmed.estimators.one_step.response_plan import plan_responses
from bayesmed.estimators.one_step.result import EffectEstimates
from bayesmed.estimators.one_step.sample import Sample
from bayesmed.estimators.one_step.sequential import SequentialEstimator
from bayesmed.estimators.one_step.settings import OneStepSettings
from bayesmed.estimators.one_step.steps import Regimes
from bayesmed.estimators.one_step.twins import match_twins
from bayesmed.specification.graph import Specification


def estimate_effects(
    spec: Specification, kind: str, settings: OneStepSettings, executor: Executor | None = None
) -> EffectEstimates:
    """Estimate the effects of ``kind``. The result does not depend on ``executor``."""
    contrasts = select_contrasts(spec, kind)
    interventions = list(dict.fromkeys(term for terms in contrasts.values() for term, _ in terms))
    plans, sample = plan_responses(spec), Sample(spec)
    fold_rng, dose_rng, twin_rng = np.random.default_rng(settings.random_seed).spawn(3)
    fitter = CrossFitter(assign_folds(spec, settings.fold_count, fold_rng), settings, executor)
    with limit_blas_threads():
        regimes = Regimes(sample, fitter, dose_rng)
        chains = [regimes.build_chains(intervention) for intervention in interventions]
        response = ResponseWeights(sample, fitter, plans)
        has_twins = any(intervention.twin is not None for intervention in interventions)
        twins = match_twins(sample, fitter, twin_rng) if has_twins else None
        sequential = SequentialEstimator(sample, fitter, regimes, response, twins)
        estimates = estimate_means(sample, fitter, response, sequential.compute_terms(chains))
    signs = pd.DataFrame(0.0, pd.Index(contrasts, name="effect"), range(len(interventions)))
    for name, terms in contrasts.items():
        for intervention, sign in terms:
            signs.loc[name, interventions.index(intervention)] += sign
    learner_weights = pd.DataFrame(
        list(fitter.learner_weights.values()), list(fitter.learner_weights)
    )
    return EffectEstimates(
        means=estimates.means,
        covariance=estimates.covariance,
        contrasts=signs,
        degrees_of_freedom=spec.design.degrees_of_freedom if spec.design else spec.row_count - 1,
        is_probability=len(spec.variables[spec.roles.outcome].levels) == 2,
        learner_weights=learner_weights.rename_axis("function"),
        respondent_means=response.compute_respondent_means(),
        checks=run_checks(spec, response, estimates.slopes, sequential),
    )


def select_contrasts(spec: Specification, kind: str) -> dict[str, Contrast]:
    """Return the effects of ``kind``, or raise if the estimator does not support the model."""
    roles, contrasts = spec.roles, build_contrasts(kind, spec.roles)
    if kind in ("controlled", "four_way"):
        raise SpecificationError(
            f"The one-step estimator does not support kind={kind!r}. Use Model.fit."
        )
    if spec.submodels[roles.outcome].family.is_nominal:
        raise SpecificationError(
            f"The one-step estimator does not support the nominal outcome {roles.outcome!r}. "
            "Analyse an indicator of each level, or use Model.fit."
        )
    if spec.group_level:
        raise SpecificationError(
            f"The one-step estimator adjusts for groups={roles.groups!r} as a covariate, within "
            f"which {format_items(spec.group_level)} is constant. Pass the column as clusters=."
        )
    incomplete = [name for name in roles.post_treatment if name in spec.incomplete]
    if incomplete and kind != "organic":
        raise SpecificationError(
            f"The one-step estimator does not support kind={kind!r} with missing values in the "
            f"post-treatment confounder {format_items(incomplete)}. Use kind='organic', or "
            "Model.fit."
        )
    # Regressing a mediator on a parallel one would attribute their correlation to a causal path.
    if all(
        set(roles.mediators[:index]) <= set(spec.submodels[name].formula.variables)
        for index, name in enumerate(roles.mediators)
    ):
        return contrasts
    return {name: terms for name, terms in contrasts.items() if not name.startswith("nie[")}
