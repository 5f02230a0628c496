"""Posterior predictive simulation of the post-baseline variables and response indicators."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmed.data.names import format_indicator_name
from bayesmed.families.bernoulli import Bernoulli
from bayesmed.inference.draws import thin_draws
from bayesmed.likelihood.imputation import Imputer
from bayesmed.specification.graph import Specification


@dataclass(frozen=True)
class Replicates:
    """Complete data. Simulated variables have shape (draw, row), and the others (row,)."""

    rows: np.ndarray
    values: dict[str, np.ndarray]
    # By variable, P(observed) given that all earlier variables are observed.
    response_probabilities: dict[str, np.ndarray]

    def get_masked_values(self, name: str) -> np.ndarray:
        """Return a variable's values, with NaN where its simulated response indicator is 0."""
        return np.where(self.values.get(format_indicator_name(name), 1), self.values[name], np.nan)


def draw_replicates(
    spec: Specification, thetas: np.ndarray, rng: np.random.Generator, rows: np.ndarray
) -> Replicates:
    """Draw one data set for each of ``thetas`` (draw, parameter), by ancestral sampling.

    The baseline variables are those of ``rows``, imputed where they are missing.
    """
    values = {name: column[rows] for name, column in spec.values.items()}
    if baseline := [name for name in spec.incomplete if name in spec.roles.baseline]:
        is_incomplete = np.any([np.isnan(values[name]) for name in baseline], axis=0)
        distinct, inverse = np.unique(rows[is_incomplete], return_inverse=True)
        imputed = Imputer(spec, distinct, thetas[:2])(thetas, rng) if len(distinct) else {}
        for name in imputed.keys() & baseline:
            values[name] = np.tile(values[name], (len(thetas), 1))
            values[name][:, is_incomplete] = imputed[name][:, inverse]
    probabilities = {}
    for name, submodel in spec.submodels.items():
        if name in spec.roles.baseline:
            continue
        family, inputs = submodel.family, (values, thetas, spec.groups[rows])
        if (variable := spec.indicators.get(name)) and isinstance(family, Bernoulli):
            eta = submodel.evaluate_predictors(*inputs)
            probabilities[variable] = family.compute_probability(
                rng, eta, submodel.evaluate_auxiliary(*inputs)
            )
            values[name] = (rng.random(eta[0].shape) < probabilities[variable]).astype(float)
            if earlier := spec.indicators.keys() & submodel.parents:
                inputs = (values | dict.fromkeys(earlier, np.ones(len(rows))), *inputs[1:])
                eta, aux = (
                    submodel.evaluate_predictors(*inputs),
                    submodel.evaluate_auxiliary(*inputs),
                )
                probabilities[variable] = family.compute_probability(rng, eta, aux)
        else:
            values[name] = submodel.support.round_values(submodel.draw_values(*inputs, rng))
    return Replicates(rows, values, probabilities)


def compute_nonrespondent_means(
    spec: Specification, thetas: np.ndarray, names: Sequence[str], rng: np.random.Generator
) -> dict[str, float]:
    """Return each variable's mean among respondents, and its imputed mean among nonrespondents.

    Both are computed overall and by arm, with keys such as ``y_nonrespondents[treated]``.
    """
    means, weights = {}, np.ones(spec.row_count) if spec.weights is None else spec.weights
    for name in names:
        variable = spec.variables[name]
        rows = thin_draws(np.flatnonzero(variable.missing_mask), 5_000)
        imputed = Imputer(spec, rows, thetas[:2])(thetas, rng)[name]
        observed = variable.observed_values
        if variable.levels:
            observed, imputed = (
                variable.scores[observed.astype(int)],
                variable.scores[imputed.astype(int)],
            )
        parts = {
            "respondents": (observed, np.flatnonzero(~variable.missing_mask)),
            "nonrespondents": (imputed.mean(axis=0), rows),
        }
        arms = {f"[{arm}]": mask for arm, mask in spec.arms.items()}
        for suffix, mask in {"": np.ones(spec.row_count, dtype=bool), **arms}.items():
            for label, (values, indices) in parts.items():
                row_weights = weights[indices] * mask[indices]
                mean = (
                    float(row_weights @ values / row_weights.sum()) if row_weights.any() else np.nan
                )
                means[f"{name}_{label}{suffix}"] = mean
    return means
