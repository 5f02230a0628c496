"""The base class and the shared kernels of the beta, binomial and beta-binomial families."""

import numpy as np

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log_gamma
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Family, compute_expit
from bayesmed.priors import distributions
from bayesmed.priors.base import Prior


def _compute_mean(n: int, aux: Floats, eta: Floats, mean: Floats) -> None:
    for i in range(n):
        mean[i] = eta[n + i] + (eta[2 * n + i] - eta[n + i]) / (1.0 + exp(-eta[i]))


BOUNDED_MEAN = Routine(_compute_mean)


@helper
def divide_by_beta_function(
    n: int, precision: Floats, eta: Floats, logp: Floats, grad: Floats
) -> None:
    """Subtract log B(α, β) from ``logp``, and complete ``grad``.

    On entry, row vectors 3 and 4 of ``grad`` contain the derivatives with respect to α and β.
    """
    for i in range(n):
        alpha, beta = precision[i] / (1.0 + exp(-eta[i])), precision[i] / (1.0 + exp(eta[i]))
        total, grad_total = log_gamma(precision[i])
        first, grad_first = log_gamma(alpha)
        second, grad_second = log_gamma(beta)
        grad_alpha = grad[3 * n + i] + grad_total - grad_first
        grad_beta = grad[4 * n + i] + grad_total - grad_second
        logp[i] += total - first - second
        grad[n + i] = alpha * grad_alpha + beta * grad_beta
        grad[2 * n + i] = alpha * beta / precision[i] * (grad_alpha - grad_beta)
        grad[3 * n + i], grad[4 * n + i] = 0.0, 0.0


class Bounded(Family):
    """``eta`` is the logit of the mean rescaled to (0, 1), then the lower and the upper bound."""

    requires_bounds = True

    def get_auxiliary_priors(self, variable: Variable) -> dict[str, Prior]:
        precision = distributions.LogNormal(np.log(8), 1.5, lower=0.0)
        return dict.fromkeys(self.row_parameters, precision)

    def _draw_proportion(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        """Draw from the beta distribution with mean expit(``eta[0]``) and precision ``aux[0]``."""
        mean = np.clip(compute_expit(eta[0]), 1e-12, 1 - 1e-12)
        return np.clip(rng.beta(mean * aux[0], (1 - mean) * aux[0]), 1e-13, 1 - 1e-13)
