"""The mediation formula at the draws of a PyMC model, which a user may have extended.

References
----------
Imai, Keele and Tingley (2010), A general approach to causal mediation analysis, Psychological
Methods 15(4).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayesmed._utils.messages import format_items
from bayesmed.backends.counterfactuals import CounterfactualSampler
from bayesmed.backends.graph_evaluator import GraphEvaluator
from bayesmed.backends.quasi_random import SobolPoints
from bayesmed.effects.compute import compute_effects
from bayesmed.effects.request import Request
from bayesmed.effects.row_evaluator import GFormulaInputs
from bayesmed.errors import SpecificationError
from bayesmed.likelihood.imputation import Imputer
from bayesmed.specification.graph import Specification
from bayesmed.specification.mean_model import select_least_squares_submodels

_CHUNK_SIZE = 500_000  # draws × replicates × rows in memory at once
_MIN_REPLICATE_COUNT, _MIN_POINT_COUNT = 8, 4_096


def compute_pymc_effects(
    spec: Specification, model: pm.Model, trace: Any, request: Request, seed: int
) -> xr.Dataset:
    """Return the effects over (chain, draw), from the free variables in ``trace``."""
    evaluator = GraphEvaluator(model, trace)
    labels = [list(model.coords.get(dim) or ()) for dim in ("coefficient", "row")]
    if labels != [spec.parameters.names[2:], spec.rows.tolist()]:
        raise SpecificationError(
            "pymc_model has other coefficients or rows than this model. Pass the result of this "
            "model's to_pymc()."
        )
    [values] = evaluator.evaluate_tensors([model["coefficients"]], {}, slice(None))
    values = np.broadcast_to(values[:, 0], (math.prod(evaluator.shape), values.shape[-1]))
    theta = np.insert(values, [0, 0], [0.0, 1.0], axis=1).reshape(*evaluator.shape, -1)
    if "observed_data" in model.named_vars:  # the marginal model, which has no added terms
        return compute_effects(spec, theta, request, seed)
    g_formula = partial(_simulate_counterfactual_means, evaluator)
    return compute_effects(spec, theta, request, seed, g_formula=g_formula)


def describe_omitted_corrections(spec: Specification) -> str:
    """Describe what ``fit`` corrects in the PyMC posterior; empty if it corrects nothing."""
    sentences = []
    if names := [submodel.name for submodel in select_least_squares_submodels(spec)]:
        sentences.append(
            f"fit() estimates the mean of {format_items(names)} again by least squares, and these "
            "effects rely on the shape of the flexible family instead. Compare with fit(), or "
            "name a family in family=."
        )
    if spec.design is not None:
        sentences.append(
            "fit() adjusts the posterior's variance for weights=, clusters= and strata=, and these "
            "intervals are unadjusted."
        )
    return " ".join(sentences)


def _simulate_counterfactual_means(
    evaluator: GraphEvaluator,
    inputs: GFormulaInputs,
    thetas: np.ndarray,
    seed: int,
    *,
    bootstrap: bool,
) -> np.ndarray:
    """Return the means of ``compute_counterfactual_means``, by quasi-Monte Carlo.

    Every draw and intervention uses the same points, so their error does not add variance.
    """
    spec, rng, row_count = inputs.spec, np.random.default_rng(seed), inputs.spec.row_count
    # Stratification within a row weakens with each variable that is drawn.
    count = max(
        _MIN_REPLICATE_COUNT * (len(spec.roles.downstream) - 1), _MIN_POINT_COUNT / row_count
    )
    points = SobolPoints(2 ** int(np.ceil(np.log2(count))), row_count, seed)
    impute_covariates = _make_covariate_imputer(evaluator, inputs, thetas[:, 1])
    size, means = max(_CHUNK_SIZE // (points.shape[0] * row_count), 1), []
    for start in range(0, len(thetas), size):
        draws = slice(start, min(start + size, len(thetas)))
        known = impute_covariates(draws, rng)
        known |= {name: np.full((1, 1, row_count), x) for name, x in inputs.fixed_values.items()}
        weights = np.ones((draws.stop - start, row_count))
        if bootstrap and spec.design and spec.design.has_clusters_or_strata:
            weights = spec.design.draw_bootstrap_weights(rng, len(weights))
        elif bootstrap:
            weights = rng.standard_exponential(weights.shape)
        weights = (weights if spec.weights is None else weights * spec.weights)[..., None]
        if inputs.by is not None:
            tensors = evaluator.find_tensors(inputs.by)[:1]
            [codes] = evaluator.evaluate_tensors(tensors, known, draws)
            weights = weights * (codes[:, 0, :, None] == inputs.subgroups)
        weights /= weights.sum(axis=1, keepdims=True)
        sampler = CounterfactualSampler(inputs, evaluator, points, draws, known)
        chunk = [sampler.compute_row_means(x) @ weights for x in inputs.interventions]
        means.append(np.stack(chunk, axis=1))
    return np.concatenate(means)


def _make_covariate_imputer(
    evaluator: GraphEvaluator, inputs: GFormulaInputs, thetas: np.ndarray
) -> Callable[[slice, np.random.Generator], dict[str, np.ndarray]]:
    """Return a function that imputes the covariates if the trace lacks them, as a fit's does."""
    spec, names = inputs.spec, inputs.imputed_covariates
    if not evaluator.list_absent_variables([evaluator.find_tensors(name)[0] for name in names]):
        return lambda draws, rng: {}
    imputer = Imputer(spec, np.arange(spec.row_count), thetas[:4])

    def impute_covariates(draws: slice, rng: np.random.Generator) -> dict[str, np.ndarray]:
        values = imputer(thetas[draws], rng)
        return {name: values[name][:, None] for name in names}

    return impute_covariates
