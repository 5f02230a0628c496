"""The ordinal family: cumulative logit, or proportional odds.

References
----------
McCullagh (1980), Regression models for ordinal data, JRSS B 42(2).
"""

import numpy as np

from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log, log_expit
from bayesmed._utils.messages import format_items
from bayesmed.data.variables import Variable
from bayesmed.errors import DataError
from bayesmed.families.base import Arrays, Kernels, PredictorScale, Tensor, Tensors
from bayesmed.families.discrete_base import LevelFamily
from bayesmed.priors import distributions
from bayesmed.priors.base import Prior

# A finite substitute for the infinite cutpoints of the first and the last level.
_OUTER_CUTPOINT = 1e4


def _compute_log_density(
    n: int,
    k: int,
    aux_count: int,
    aux: Floats,
    value: Floats,
    eta: Floats,
    logp: Floats,
    grad: Floats,
    needs_grad: int,
) -> None:
    # `logp` and row vector 0 of `grad` first store each value's lower and upper cutpoint.
    eta_offset = (aux_count + 1) * n
    for i in range(n):
        logp[i] = -_OUTER_CUTPOINT if value[i] == 0.0 else 0.0
        grad[i] = _OUTER_CUTPOINT if value[i] == aux_count + 1 else 0.0
    for j in range(aux_count):
        increment = aux[j * n]
        for i in range(n):
            logp[i] += increment if value[i] >= j + 2 else 0.0
            grad[i] += increment if value[i] >= j + 1 else 0.0
    for i in range(n):
        log_survival, d_survival = log_expit(eta[i] - logp[i])
        log_cdf, d_cdf = log_expit(grad[i] - eta[i])
        odds_ratio = exp(logp[i] - grad[i])
        logp[i] = log_survival + log_cdf + log(1.0 - odds_ratio)
        grad[eta_offset + i] = d_survival - d_cdf
        grad[i] = d_cdf + odds_ratio / (1.0 - odds_ratio)
    for j in range(aux_count):
        for i in range(n):
            grad_upper = grad[i] if value[i] == j + 1 else 0.0
            grad[(j + 1) * n + i] = -grad[eta_offset + i] if value[i] > j + 1 else grad_upper


def _compute_probabilities(
    n: int, k: int, aux_count: int, aux: Floats, eta: Floats, probabilities: Floats
) -> None:
    # Each row vector first stores P(value >= level). The last stores `odds` until its iteration.
    odds, cutpoint = probabilities[(aux_count + 1) * n :], 0.0
    for i in range(n):
        probabilities[i], odds[i] = 1.0, exp(-eta[i])
    for level in range(aux_count + 1):
        current, survival = probabilities[level * n :], probabilities[(level + 1) * n :]
        factor = exp(cutpoint)
        for i in range(n):
            survival[i] = 1.0 / (1.0 + factor * odds[i])
        for i in range(n):
            current[i] -= survival[i]
        cutpoint += aux[level * n] if level < aux_count else 0.0


class Ordinal(LevelFamily):
    """The first cutpoint is 0, and the auxiliary parameters are the increments to later ones."""

    name = "ordinal"
    kernels = Kernels(
        log_density=Routine(_compute_log_density), probabilities=Routine(_compute_probabilities)
    )

    def validate_support(self, variable: Variable) -> None:
        super().validate_support(variable)
        if not variable.is_ordered and len(variable.levels) > 2:
            raise DataError(
                f"Column {variable.name!r} contains {format_items(variable.levels)}, whose order "
                "is not known. Make it a pandas.Categorical(..., categories=[...], ordered=True)."
            )

    def get_predictor_scales(self, variable: Variable) -> list[PredictorScale]:
        first_proportion = np.mean(variable.observed_values == 0)
        return [
            PredictorScale(variable.name, centre=np.log((1 - first_proportion) / first_proportion))
        ]

    def get_auxiliary_priors(self, variable: Variable) -> dict[str, Prior]:
        prior = distributions.LogNormal(np.log(4 / len(variable.levels)), 1.25, lower=0.0)
        return {f"gap[{level}]": prior for level in variable.levels[1:-1]}

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        latent = eta[0] + rng.logistic(size=eta[0].shape)
        level = (latent > 0).astype(float)
        for increment in aux:
            latent = latent - increment
            level += latent > 0
        return level

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        cutpoints = pm.math.stack([0 * eta[0] + sum(aux[:j]) for j in range(len(aux) + 1)], axis=-1)
        return pm.OrderedLogistic.dist(eta=eta[0], cutpoints=cutpoints)
