"""The posterior at each grid point of a sweep: one likelihood, with other priors or fixed values.

The methods are tried in order of cost until Pareto k and the ESS are acceptable: reweight the
reference fit's draws, transport them to the new mode, importance-sample about that mode, run HMC.

References
----------
Vehtari, Simpson, Gelman, Yao and Gabry (2024). Pareto smoothed importance sampling. Journal of
Machine Learning Research 25.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmed._utils.blas import limit_blas_threads
from bayesmed._utils.executors import run_tasks
from bayesmed._utils.progress import show_progress
from bayesmed.diagnostics.checks.extrapolation import check_extrapolation
from bayesmed.diagnostics.result import Diagnosis
from bayesmed.effects.compute import compute_effects
from bayesmed.effects.request import Request
from bayesmed.effects.summary import stack_effects, summarize_draws
from bayesmed.errors import BayesmedError
from bayesmed.estimators.bayesian import Analysis, Result
from bayesmed.estimators.result import FitResult
from bayesmed.inference.chains import Chains
from bayesmed.inference.density import Density
from bayesmed.inference.draws import Posterior, thin_draws
from bayesmed.inference.importance.weights import ImportanceWeights
from bayesmed.inference.sampler import PosteriorSampler
from bayesmed.inference.settings import SAFE_PARETO_K, Settings
from bayesmed.likelihood.observed import build_marginal_program
from bayesmed.likelihood.program import Program
from bayesmed.predictive.replicate import compute_nonrespondent_means
from bayesmed.priors.distributions import GroupNormal
from bayesmed.sensitivity.reference_fit import ReferenceFit
from bayesmed.specification.graph import Specification
from bayesmed.specification.mean_model import select_least_squares_submodels
from bayesmed.specification.parameters import Parameter, Parameters

_GRID_POINT_SETTINGS = Settings(
    method="laplace", effect_ess=400, parameter_ess=100, max_r_hat=1.05, effects_only=True
)
_IMPUTATION_DRAWS = 40  # for the means among non-respondents


@dataclass(frozen=True, eq=False)
class GridEvaluator:
    """The state that is common to all grid points of a sweep. It is pickled for workers."""

    spec: Specification  # the fit's, or an extension of it
    reference: ReferenceFit
    request: Request
    seed: int
    imputed_names: Sequence[str]  # variables whose mean among non-respondents is reported

    @classmethod
    def from_fit(
        cls,
        fit: FitResult,
        spec: Specification,
        request: Request,
        imputed_names: Sequence[str] = (),
    ) -> Self:
        with limit_blas_threads():
            return cls(spec, ReferenceFit.from_fit(fit), request, fit.random_seed, imputed_names)

    @cached_property
    def program(self) -> Program:
        return build_marginal_program(self.spec)

    @cached_property
    def reference_effects(self) -> xr.Dataset:
        """The effects at the reference draws, as one chain, without least-squares correction."""
        return compute_effects(self.spec, self.reference.theta[None], self.request, self.seed)

    def __getstate__(self) -> dict[str, object]:
        # Each worker builds the program again.
        return {name: value for name, value in vars(self).items() if name != "program"}

    def evaluate_grid(
        self,
        fit: FitResult,
        grid: Sequence[Parameters],
        executor: Executor | None,
        progressbar: bool,
    ) -> list[pd.DataFrame]:
        """Return a table of effects for each grid point. One that equals ``fit`` uses its draws."""
        fitted = [i for i, point in enumerate(grid) if _is_same_model(point, fit.spec.parameters)]
        pending = [i for i in range(len(grid)) if i not in fitted]
        tables = dict.fromkeys(fitted, self._tabulate_fit(fit)) if fitted else {}
        with show_progress("Sweeping", progressbar) as progress:
            tasks = [(self, grid[i]) for i in pending]
            for task_index, table in run_tasks(GridEvaluator._evaluate_point, tasks, executor):
                tables[pending[task_index]] = table
                progress.advance_to(len(tables) / len(grid))
        return [tables[i] for i in range(len(grid))]

    def _evaluate_point(self, parameters: Parameters) -> pd.DataFrame:
        """Return one grid point's effects, or one row with an ``error`` column if it fails."""
        spec = replace(self.spec, parameters=self.reference.fix_profiled_parameters(parameters))
        try:
            result = self._fit_point(Analysis(spec, _GRID_POINT_SETTINGS, self.seed, self.request))
        except (BayesmedError, ArithmeticError, np.linalg.LinAlgError) as error:
            return pd.DataFrame({"method": ["failed"], "flags": ["failed"], "error": [str(error)]})
        return self._tabulate_result(spec, result)

    def _tabulate_fit(self, fit: FitResult) -> pd.DataFrame:
        with limit_blas_threads():
            effects = fit.compute_effects(self.request)
            checks = {"extrapolation": check_extrapolation(fit.spec, self.request)}
            result = replace(
                fit,
                effects=effects,
                effect_convergence=fit.posterior.compute_convergence(stack_effects(effects)[1]),
                diagnosis=Diagnosis({**fit.diagnosis.checks, **checks}),
            )
            return self._tabulate_result(fit.spec, result).assign(method="fit")

    def _tabulate_result(self, spec: Specification, result: Result) -> pd.DataFrame:
        posterior, rng = result.posterior, np.random.default_rng(self.seed)
        table = summarize_draws(*stack_effects(result.effects), result.effect_convergence).drop(
            columns="r_hat"
        )
        theta = thin_draws(posterior.flat_theta, _IMPUTATION_DRAWS)
        constant_columns = compute_nonrespondent_means(spec, theta, self.imputed_names, rng) | {
            "method": posterior.method,
            "pareto_k": posterior.pareto_k,
            "flags": ", ".join(sorted(result.diagnosis.flags)),
        }
        return pd.concat([table, pd.DataFrame(constant_columns, table.index)], axis=1).reset_index()

    def _fit_point(self, analysis: Analysis) -> Result:
        parameters, reference = analysis.spec.parameters, self.reference
        free_names = [parameters.names[i] for i in parameters.free_indices]
        initial_modes, group_transform = reference.make_warm_start(parameters)
        density = Density(parameters, self.program, self.spec.likelihood_weights, group_transform)
        inference = analysis.find_modes(density, initial_modes)
        inference.select_quadrature()
        posterior = None
        is_unimodal = len(reference.modes) == len(inference.modes) == 1
        if is_unimodal and free_names == list(reference.free_names):
            posterior = self._resample_reference_draws(analysis, inference)
        return analysis.build_result(posterior or inference.sample_posterior(), inference)

    def _resample_reference_draws(
        self, analysis: Analysis, inference: PosteriorSampler
    ) -> Posterior | None:
        """Sampling-importance-resampling of the reference draws; None if it is unreliable."""
        settings = inference.settings
        # A sampling design or a least-squares correction changes the draws after resampling.
        is_corrected = self.spec.design is not None or select_least_squares_submodels(self.spec)
        for method in ("reweighted", "transported"):
            sample = (
                self.reference.reweight_draws(inference.density)
                if method == "reweighted"
                else self.reference.transport_draws(inference.density, inference.modes[0])
            )
            if sample is None:
                continue
            points, log_ratios = sample
            weights = ImportanceWeights.from_log_ratios(log_ratios)
            if weights.pareto_k > SAFE_PARETO_K or weights.ess < 1.25 * settings.effect_ess:
                continue
            draw_count = settings.chains * settings.initial_draw_count
            indices = weights.resample_indices(draw_count, inference.rng).reshape(
                settings.chains, -1
            )
            posterior = inference.build_posterior(
                [Chains(points[indices], {})], np.zeros(1), method
            )
            posterior = replace(posterior, pareto_k=weights.pareto_k)
            if method == "reweighted" and not is_corrected:
                effects = _select_draws(self.reference_effects, indices)
                analysis.cache_effects(posterior, posterior.theta, effects)
            if inference.estimate_required_draw_ratio(posterior) <= 1:
                return posterior
        return None


def _is_same_model(grid_point: Parameters, fitted: Parameters) -> bool:
    """Whether ``grid_point`` differs from ``fitted`` only by terms that it fixes at zero."""
    fitted_entries = {entry.name: entry for entry in fitted.entries}

    def is_unchanged(entry: Parameter) -> bool:
        if (original := fitted_entries.get(entry.name)) is None:
            return entry.fixed == 0
        if entry.role == "adjustment":  # ignorable under MAR
            return True
        # A GroupNormal stores only the index of its SD, which an added term can change.
        is_same_prior = isinstance(entry.prior, GroupNormal) or entry.prior == original.prior
        is_same_prior &= entry.is_overridden == original.is_overridden
        return entry.fixed == original.fixed and (entry.fixed is not None or is_same_prior)

    return all(map(is_unchanged, grid_point.entries))


def _select_draws(effects: xr.Dataset, indices: np.ndarray) -> xr.Dataset:
    """Index the single chain of ``effects`` with ``indices`` of shape (chains, draws)."""
    arrays = {name: (a.dims, a.to_numpy()[0][indices]) for name, a in effects.data_vars.items()}
    coordinates = {dim: effects[dim] for dim in effects.dims if dim not in ("chain", "draw")}
    return xr.Dataset(arrays, coordinates)
