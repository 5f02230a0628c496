"""The protocol of a diagnostic check, and its input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr

from bayesmed.diagnostics.result import CheckResult
from bayesmed.effects.request import Request
from bayesmed.effects.summary import find_main_effects, stack_effects
from bayesmed.inference.convergence import ConvergenceStatistics
from bayesmed.inference.draws import Posterior
from bayesmed.inference.sampler import PosteriorSampler
from bayesmed.predictive.replicate import Replicates
from bayesmed.specification.graph import Specification


@dataclass(frozen=True, eq=False)
class CheckContext:
    """The state of a fit after sampling.

    Attributes
    ----------
    inference : PosteriorSampler
        The log density, its modes, the sampler settings and the fit's random generator.
    coefficients : ndarray of shape (chain, draw, parameter)
        The posterior's θ, with least-squares coefficients in the working models.
    replicates : Replicates
        Posterior predictive data sets.
    estimate_effects : callable
        Maps other draws of θ, of shape (chain, draw, parameter), to the requested effects.
    """

    spec: Specification
    request: Request
    inference: PosteriorSampler
    posterior: Posterior
    coefficients: np.ndarray
    effects: xr.Dataset
    effect_convergence: ConvergenceStatistics
    replicates: Replicates
    estimate_effects: Callable[[np.ndarray], xr.Dataset]
    has_timed_out: bool = False

    @cached_property
    def main_effects(self) -> tuple[pd.Index, np.ndarray]:
        """The index of the indirect and direct effects, and draws of shape (draw, effect)."""
        index, draws = stack_effects(self.effects)
        is_main = find_main_effects(index)
        return index[is_main], draws[..., is_main].reshape(len(self.posterior.flat_theta), -1)


class DiagnosticCheck(Protocol):
    """A function that decides one flag. ``registry.CHECKS`` lists the implementations."""

    def __call__(self, context: CheckContext) -> CheckResult: ...
