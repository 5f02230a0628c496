"""The Poisson family."""

import numpy as np

from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log_gamma
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Family, Kernels, PredictorScale, Tensor, Tensors
from bayesmed.families.shared_kernels import EXP_MEAN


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
    for i in range(n):
        rate = exp(eta[i])
        logp[i] = value[i] * eta[i] - rate - log_gamma(value[i] + 1.0)[0]
        grad[n + i] = value[i] - rate


class Poisson(Family):
    """A Poisson distribution with a log link, and the base of other families for counts."""

    name = "poisson"
    kernels = Kernels(log_density=Routine(_compute_log_density), mean=EXP_MEAN)
    is_nonnegative = True

    def validate_support(self, variable: Variable) -> None:
        values = variable.observed_values
        is_outside = (values < 0) | (values != np.round(values))
        self.raise_if_outside_support(
            variable, is_outside, "non-negative integers", "Use a continuous family."
        )

    def get_predictor_scales(self, variable: Variable) -> list[PredictorScale]:
        return [
            PredictorScale(
                variable.name, centre=np.log(variable.observed_values.mean()), slope_prior_sd=1.5
            )
        ]

    def make_summation_rule(self, variable: Variable, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Enumerate small counts, then use a trapezoid rule whose step size grows smoothly."""
        indices = np.arange(size + 12.0)
        max_count = (variable.observed_values.max() + 4) * (1 + np.log2(size) / 2)
        offsets = np.maximum(indices - 4, 0)
        coefficient = max(max_count - indices[-1], 0) / offsets[-1] ** 4
        return indices + coefficient * offsets**4, 1 + 4 * coefficient * offsets**3

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        return rng.poisson(np.exp(np.minimum(eta[0], 30))).astype(float)

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        return pm.Poisson.dist(mu=pm.math.exp(eta[0]))
