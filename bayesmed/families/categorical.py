"""The categorical family: multinomial logit."""

import numpy as np

from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Kernels, PredictorScale, Tensor, Tensors
from bayesmed.families.discrete_base import LevelFamily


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
    # A discrete value has no derivative, so row vector 0 of `grad` stores the normaliser.
    for i in range(n):
        grad[i] = 1.0
        logp[i] = 0.0
    for level in range(1, k + 1):
        for i in range(n):
            predictor = eta[(level - 1) * n + i]
            odds = exp(predictor)
            grad[level * n + i] = odds
            grad[i] += odds
            logp[i] += min(predictor, 300.0) if value[i] == level else 0.0
    for i in range(n):
        logp[i] -= log(grad[i])
        grad[i] = 1.0 / grad[i]
    for level in range(1, k + 1):
        for i in range(n):
            indicator = 1.0 if value[i] == level else 0.0
            grad[level * n + i] = indicator - grad[level * n + i] * grad[i]


def _compute_probabilities(
    n: int, k: int, aux_count: int, aux: Floats, eta: Floats, probabilities: Floats
) -> None:
    for i in range(n):
        probabilities[i] = 1.0
    for level in range(k):
        odds, predictor = probabilities[(level + 1) * n :], eta[level * n :]
        for i in range(n):
            odds[i] = exp(predictor[i])
            probabilities[i] += odds[i]
    for i in range(n):
        probabilities[i] = 1.0 / probabilities[i]
    for level in range(k):
        odds = probabilities[(level + 1) * n :]
        for i in range(n):
            odds[i] *= probabilities[i]


class Categorical(LevelFamily):
    """Each level after the first has a predictor: its log-odds against the first."""

    name = "categorical"
    kernels = Kernels(
        log_density=Routine(_compute_log_density), probabilities=Routine(_compute_probabilities)
    )
    is_nominal = True

    def get_predictor_scales(self, variable: Variable) -> list[PredictorScale]:
        return [PredictorScale(f"{variable.name}[{level}]") for level in variable.levels[1:]]

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        # The Gumbel-max trick.
        logits = np.stack([np.zeros_like(eta[0]), *eta])
        return np.argmax(logits + rng.gumbel(size=logits.shape), axis=0).astype(float)

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        return pm.Categorical.dist(logit_p=pm.math.stack([0 * eta[0], *eta], axis=-1))
