"""The Bayesian pipeline: mode search, sampling, effects and diagnostics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from time import monotonic, perf_counter

import numpy as np
import xarray as xr

from bayesmed._utils.interrupts import defer_interrupt
from bayesmed._utils.progress import Progress
from bayesmed.diagnostics.checks.base import CheckContext
from bayesmed.diagnostics.registry import run_checks
from bayesmed.diagnostics.replicates import draw_subsample_replicates
from bayesmed.diagnostics.result import Diagnosis
from bayesmed.effects.compute import compute_effects
from bayesmed.effects.request import Request
from bayesmed.effects.summary import stack_effects
from bayesmed.estimators.least_squares.correction import correct_draws
from bayesmed.inference.convergence import ConvergenceStatistics
from bayesmed.inference.deadline import get_remaining_seconds, limit_time
from bayesmed.inference.density import Density
from bayesmed.inference.draws import Posterior
from bayesmed.inference.modes.mode import Mode
from bayesmed.inference.modes.search import find_modes
from bayesmed.inference.sampler import PosteriorSampler
from bayesmed.inference.settings import Settings
from bayesmed.specification.graph import Specification

_STAGE_LABELS = {
    "search": "Finding modes",
    "sampling": "Sampling",
    "effects": "Computing effects",
    "diagnostics": "Checking",
}
# The reported coefficients, the effects, and the effects' convergence statistics.
_Estimates = tuple[np.ndarray, xr.Dataset, ConvergenceStatistics]


@dataclass(frozen=True, eq=False)
class Result:
    """The posterior, the effects and the diagnostics."""

    posterior: Posterior
    coefficients: np.ndarray  # θ, with least-squares coefficients in the working models
    effects: xr.Dataset
    effect_convergence: ConvergenceStatistics  # of the effects
    diagnosis: Diagnosis


def estimate_effects(
    spec: Specification, theta: np.ndarray, request: Request, seed: int
) -> tuple[np.ndarray, xr.Dataset]:
    """Return ``theta`` (chain, draw, parameter) corrected by least squares, and its effects."""
    coefficients = correct_draws(spec, theta, seed)
    return coefficients, compute_effects(spec, coefficients, request, seed, working_theta=theta)


@dataclass
class Analysis:
    """Runs the stages in order, and times them."""

    spec: Specification
    settings: Settings
    seed: int
    request: Request = field(default_factory=Request)
    progress: Progress = field(default_factory=Progress)
    timings: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.seed)
        self._cache: tuple[Posterior, _Estimates] | None = None
        self._has_timed_out = False

    @contextmanager
    def _time_stage(self, stage: str) -> Iterator[None]:
        """Add a block's duration to ``stage``, excluding that of nested stages."""
        start, before = perf_counter(), sum(self.timings.values())
        outer_label, self.progress.label = self.progress.label, _STAGE_LABELS[stage]
        yield
        self.progress.label = outer_label
        nested = sum(self.timings.values()) - before
        self.timings[stage] = self.timings.get(stage, 0.0) + perf_counter() - start - nested

    def find_modes(
        self, density: Density | None = None, starts: Sequence[Mode] = ()
    ) -> PosteriorSampler:
        """Find the posterior modes, and return a sampler initialised at them."""
        with self._time_stage("search"):
            density = density or Density.from_specification(self.spec)
            density, modes = find_modes(density, starts)
        return PosteriorSampler(
            self.spec,
            density,
            modes,
            self.settings,
            self.rng,
            lambda posterior: self.get_estimates(posterior)[2],
            lambda fraction: self.progress.advance_to(0.1 + 0.85 * fraction),
        )

    def get_estimates(self, posterior: Posterior) -> _Estimates:
        """Return the estimates of ``posterior``. Those of the latest posterior are cached."""
        if self._cache is None or self._cache[0] is not posterior:
            with self._time_stage("effects"):
                estimates = estimate_effects(self.spec, posterior.theta, self.request, self.seed)
                return self.cache_effects(posterior, *estimates)
        return self._cache[1]

    def cache_effects(
        self, posterior: Posterior, coefficients: np.ndarray, effects: xr.Dataset
    ) -> _Estimates:
        """Store ``coefficients`` and ``effects`` as the estimates of ``posterior``."""
        convergence = posterior.compute_convergence(stack_effects(effects)[1])
        self._cache = posterior, (coefficients, effects, convergence)
        return self._cache[1]

    def run_stages(self) -> tuple[Result, PosteriorSampler]:
        """Search, sample and diagnose."""
        with limit_time(self.settings.timeout) as deadline:
            with limit_time(get_remaining_seconds() / 2) as search_deadline:
                inference = self.find_modes()
            with self._time_stage("sampling"), defer_interrupt() as interrupt:
                posterior = inference.refine_and_sample()
        self._has_timed_out = search_deadline.has_interrupted or deadline.time <= monotonic()
        reasons = ["the mode search did not finish"] * search_deadline.has_interrupted
        reasons += ["it was interrupted"] * interrupt.is_set()
        if reasons:
            posterior = replace(posterior, interruptions=(*reasons, *posterior.interruptions))
        return self.build_result(posterior, inference), inference

    def build_result(self, posterior: Posterior, inference: PosteriorSampler) -> Result:
        """Estimate the effects of a posterior, and run every check."""
        spec, estimates = self.spec, self.get_estimates(posterior)
        with self._time_stage("diagnostics"):
            context = CheckContext(
                spec,
                self.request,
                inference,
                posterior,
                *estimates,
                replicates=draw_subsample_replicates(spec, posterior.flat_theta, self.rng),
                estimate_effects=lambda theta: estimate_effects(
                    spec, theta, self.request, self.seed
                )[1],
                has_timed_out=self._has_timed_out,
            )
            return Result(posterior, *estimates, run_checks(context))
