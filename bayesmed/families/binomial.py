"""The binomial and beta-binomial families."""

import numpy as np

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log_expit, log_gamma
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Kernels, Tensor, Tensors, compute_expit
from bayesmed.families.bounded_base import BOUNDED_MEAN, Bounded, divide_by_beta_function

# A finite log probability for more successes than trials, where the trial count varies by row.
_LOG_ZERO = -1e4


@helper
def _count_outcomes(
    n: int, value: Floats, eta: Floats, logp: Floats, successes: Floats, failures: Floats
) -> None:
    """Fill both counts, and start ``logp`` at the log of the binomial coefficient."""
    for i in range(n):
        remaining = eta[2 * n + i] - value[i]
        successes[i], failures[i] = value[i] - eta[n + i], max(remaining, 0.0)
        logp[i] = (
            log_gamma(successes[i] + failures[i] + 1.0)[0]
            - log_gamma(successes[i] + 1.0)[0]
            - log_gamma(failures[i] + 1.0)[0]
            + (_LOG_ZERO if remaining < -0.5 else 0.0)
        )


def _compute_binomial_log_density(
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
    successes, failures = grad[2 * n :], grad[3 * n :]
    _count_outcomes(n, value, eta, logp, successes, failures)
    for i in range(n):
        log_probability, complement = log_expit(eta[i])
        trials = successes[i] + failures[i]
        logp[i] += trials * log_probability - failures[i] * eta[i]
        grad[n + i] = trials * complement - failures[i]
        successes[i], failures[i] = 0.0, 0.0


def _compute_beta_binomial_log_density(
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
    successes, failures = grad[3 * n :], grad[4 * n :]
    _count_outcomes(n, value, eta, logp, successes, failures)
    for i in range(n):
        alpha, beta = aux[i] / (1.0 + exp(-eta[i])), aux[i] / (1.0 + exp(eta[i]))
        total, grad_total = log_gamma(aux[i] + successes[i] + failures[i])
        first, grad_first = log_gamma(alpha + successes[i])
        second, grad_second = log_gamma(beta + failures[i])
        logp[i] += first + second - total
        successes[i], failures[i] = grad_first - grad_total, grad_second - grad_total
    divide_by_beta_function(n, aux, eta, logp, grad)


class Binomial(Bounded):
    """The lower bound plus the successes in (upper bound − lower bound) trials."""

    name = "binomial"
    kernels = Kernels(log_density=Routine(_compute_binomial_log_density), mean=BOUNDED_MEAN)

    def validate_support(self, variable: Variable) -> None:
        is_fractional = variable.observed_values != np.round(variable.observed_values)
        self.raise_if_outside_support(
            variable, is_fractional, "integers", "Pass the count, or use 'beta'."
        )

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        trials = np.round(eta[2] - eta[1]).astype(int)
        probability = self._draw_proportion(rng, eta, aux) if aux else compute_expit(eta[0])
        return np.round(eta[1]) + rng.binomial(trials, probability)

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        lower, upper = (bound.round().astype("int64") for bound in eta[1:])
        return lower + pm.Binomial.dist(n=upper - lower, logit_p=eta[0])


class BetaBinomial(Binomial):
    """A binomial distribution whose success probability has a beta distribution."""

    name = "beta_binomial"
    kernels = Kernels(log_density=Routine(_compute_beta_binomial_log_density), mean=BOUNDED_MEAN)
    row_parameters = ("precision",)

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        import pymc as pm

        alpha, beta = aux[0] * pm.math.sigmoid(eta[0]), aux[0] * pm.math.sigmoid(-eta[0])
        lower, upper = (bound.round().astype("int64") for bound in eta[1:])
        return lower + pm.BetaBinomial.dist(alpha=alpha, beta=beta, n=upper - lower)
