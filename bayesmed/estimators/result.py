"""The result of a Bayesian fit, which the layers below the API take instead of a ``Fit``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmed._utils.blas import limit_blas_threads
from bayesmed._utils.progress import Progress
from bayesmed.effects.compute import compute_effects
from bayesmed.effects.request import Request
from bayesmed.effects.summary import stack_effects, summarize_draws
from bayesmed.errors import SpecificationError, StorageError
from bayesmed.estimators.bayesian import Analysis, Result
from bayesmed.inference.density import Density
from bayesmed.inference.draws import thin_draws
from bayesmed.inference.latent import LatentValues
from bayesmed.inference.modes.mode import Mode
from bayesmed.inference.modes.search import find_modes
from bayesmed.inference.settings import Settings
from bayesmed.likelihood.imputation import Imputer
from bayesmed.likelihood.latent import validate_latent_support
from bayesmed.predictive.frames import fill_missing_values, round_to_observed_support
from bayesmed.specification.built_model import BuiltModel
from bayesmed.specification.coding.contrast import parse_contrast
from bayesmed.specification.description import Description
from bayesmed.specification.graph import Specification

NO_DATA_MESSAGE = (
    "This fit was saved without its data, which this call requires. Load it with "
    "bm.load(path, data=frame)."
)


@dataclass(frozen=True, eq=False)
class FitResult(Result):
    """Estimates with their model and settings.

    Attributes
    ----------
    parameter_names : list of str
        The name of each entry of θ.
    missing_values : Dataset
        Draws of the missing values, if ``missing="latent"`` was requested.
    optional_model : BuiltModel or None
        None for a fit that was loaded without its data.
    model_config : dict
        For a loaded fit, the ``model`` object of the file's header.
    """

    description: Description
    parameter_names: Sequence[str]
    settings: Settings
    random_seed: int
    timings: Mapping[str, float]
    missing_values: xr.Dataset
    optional_model: BuiltModel | None
    model_config: Mapping[str, Any] = field(default_factory=dict)

    @property
    def model(self) -> BuiltModel:
        if self.optional_model is None:
            raise StorageError(NO_DATA_MESSAGE)
        return self.optional_model

    @property
    def spec(self) -> Specification:
        return self.model.spec

    @cached_property
    def density(self) -> Density:
        """The marginal log posterior, with its quadrature refined at the draws."""
        density = Density.from_specification(self.spec)
        return density.refine_quadrature(
            density.unconstrain_thetas(thin_draws(self.posterior.flat_unadjusted_theta, 16))
        )[0]

    @cached_property
    def mode_search(self) -> tuple[Density, list[Mode]]:
        """A density, and the posterior's modes in its coordinates by decreasing mass."""
        with limit_blas_threads():
            return find_modes(self.density)

    def parse_request(
        self,
        *,
        kind: str | None = None,
        scale: str = "difference",
        by: str | Mapping[str, Any] | None = None,
        at: Any = None,
        contrast: Sequence[Any] | None = None,
        **unknown: object,
    ) -> Request:
        """Validate the arguments of ``Fit.effects``."""
        if unknown:
            raise SpecificationError(
                f"{min(unknown)}= is not an argument of this call or of effects()."
            )
        regimes = None
        if contrast is not None:
            treatment = self.spec.variables[self.spec.roles.treatment]
            regimes = parse_contrast(contrast, treatment, self.model.frame.copy(), self.spec.rows)
        return Request(kind=kind, scale=scale, by=by, at=at, contrast=regimes)

    def compute_effects(self, request: Request) -> xr.Dataset:
        """Apply the g-formula to the draws."""
        with limit_blas_threads():
            return compute_effects(
                self.spec,
                self.coefficients,
                request,
                self.random_seed,
                working_theta=self.posterior.theta,
            )

    def summarize_effects(self) -> pd.DataFrame:
        """Tabulate the default effects."""
        return summarize_draws(*stack_effects(self.effects), self.effect_convergence)

    def impute_frames(self, frame_count: int, rng: np.random.Generator) -> list[pd.DataFrame]:
        """Draw completed copies of the data, each under one posterior draw of θ."""
        spec, thetas, frame = self.spec, self.posterior.flat_theta, self.model.frame.copy()
        imputer = Imputer(spec, np.arange(spec.row_count), thin_draws(thetas, 4))
        frames = []
        for index in rng.choice(len(thetas), frame_count, replace=frame_count > len(thetas)):
            draws = imputer(thetas[[index]], rng)
            imputed = {
                name: round_to_observed_support(spec, name, draws[name][0])
                for name in spec.incomplete
            }
            frames.append(fill_missing_values(frame, spec, imputed))
        return frames


def fit_model(model: BuiltModel, settings: Settings, seed: int, progress: Progress) -> FitResult:
    """Run the Bayesian pipeline."""
    if settings.missing == "latent":
        validate_latent_support(model.spec)
    with limit_blas_threads():
        analysis = Analysis(model.spec, settings, seed, progress=progress)
        estimates, inference = analysis.run_stages()
        posterior, missing_values = estimates.posterior, xr.Dataset()
        if settings.missing == "latent":
            latents = LatentValues.from_strategy(model.spec, inference.density, "latent")
            missing_values = latents.draw_missing_values(posterior, analysis.rng)
    return FitResult(
        **vars(estimates),
        description=model.description,
        parameter_names=model.spec.parameters.names,
        settings=settings.resolve_missing(posterior.latent_values is not None),
        random_seed=seed,
        timings=analysis.timings,
        missing_values=missing_values,
        optional_model=model,
    )
