"""A fitted model."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmed._utils.validation import require_count, resolve_seed
from bayesmed.api.diagnosis import Diagnosis
from bayesmed.api.sweep import Sweep
from bayesmed.diagnostics.checks.extrapolation import find_extrapolations
from bayesmed.effects.summary import stack_effects, summarize_draws
from bayesmed.errors import DiagnosticWarning, StorageError
from bayesmed.estimators.result import NO_DATA_MESSAGE, FitResult
from bayesmed.reporting.document import Document, Reportable
from bayesmed.reporting.fit import make_fit_report

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Fit[ModelT](Reportable):
    """The result of ``Model.fit``. Print it, or display it in a notebook, for the full report.

    Attributes
    ----------
    model : Model
    idata : xarray.DataTree
        For ArviZ and PyMC: the effects, ``coefficients`` and the free variables of ``to_pymc()`` in
        ``posterior`` and ``prior``; ``sample_stats``, ``log_prior``, the per-row
        ``log_likelihood``, ``constant_data``, ``observed_data`` and ``posterior_predictive``.
    method : {"hmc", "nuts", "laplace"}
        The sampler that produced the draws, which is HMC if importance sampling was unreliable.
    missing : {"marginalize", "latent"}
    random_seed : int
    timings : dict of str to float
        Seconds spent in each stage.
    """

    _result: FitResult
    _model: ModelT | None  # generic, to avoid an import cycle with `api.model`

    @property
    def model(self) -> ModelT:
        if self._model is None:
            raise StorageError(NO_DATA_MESSAGE)
        return self._model

    @property
    def method(self) -> str:
        return self._result.posterior.method

    @property
    def missing(self) -> str:
        return self._result.settings.missing

    @property
    def random_seed(self) -> int:
        return self._result.random_seed

    @property
    def timings(self) -> Mapping[str, float]:
        return self._result.timings

    @cached_property
    def idata(self) -> xr.DataTree:
        from bayesmed.estimators.predictive_groups import make_inference_data

        return make_inference_data(self._result)

    def effects(
        self,
        kind: str | None = None,
        *,
        scale: str = "difference",
        by: str | Mapping[str, Any] | None = None,
        at: Any = None,
        contrast: Sequence[Any] | None = None,
    ) -> xr.Dataset:
        """Compute posterior draws of the effects, with dimensions (chain, draw).

        Parameters
        ----------
        kind : str, optional
            ``"natural"`` (nie, nde, ate, pie, tde; the default), ``"interventional"`` (iie, ide;
            the default with ``post_treatment=``), ``"organic"`` (oie, ode), ``"recanting_twin"``
            (t_y, t_z_y, t_z_m_y, t_m_y, remainder), ``"controlled"`` (cde) or ``"four_way"``
            (cde, int_ref, int_med, pie).
        scale : {"difference", "risk_ratio", "odds_ratio", "mean_ratio"}
        by : str or dict, optional
            A covariate or the ``groups=`` column, for the effects in each subgroup. With values,
            as in ``{"age": [30, 60]}``, every row is set to each value in turn; the default
            for a continuous covariate is its quartiles. Adds each effect's ``_difference``
            between up to six subgroups and its ``_spread`` over three or more.
        at : value, list or dict, optional
            The value of each mediator in controlled effects. A list adds a dimension.
        contrast : pair, optional
            Other arms, doses or regimes to compare, without refitting.

        Warns
        -----
        DiagnosticWarning
            If ``contrast``, ``at`` or ``by`` lies outside the observed data.

        Examples
        --------
        >>> list(fit.effects("four_way", at=0).data_vars)
        ['cde', 'int_ref', 'int_med', 'pie', 'ate']
        """
        if (kind, scale, by) == (None, "difference", None) and at is None and contrast is None:
            return self._result.effects.copy(deep=True)
        request = self._result.parse_request(
            kind=kind, scale=scale, by=by, at=at, contrast=contrast
        )
        effects = self._result.compute_effects(request)
        if findings := find_extrapolations(self._result.spec, request):
            warnings.warn(f"extrapolation: {' '.join(findings)}", DiagnosticWarning, stacklevel=2)
        return effects

    def summary(
        self, kind: str | None = None, *, ci_prob: float = 0.95, **options: Any
    ) -> pd.DataFrame:
        """Tabulate mean, sd, lower, upper, ess and r_hat, with one row for each effect.

        Parameters
        ----------
        kind, **options
            As for ``effects``.
        ci_prob : float, default 0.95
            The probability of the equal-tailed interval.

        Examples
        --------
        >>> list(fit.summary(scale="risk_ratio").columns)
        ['mean', 'sd', 'lower', 'upper', 'ess', 'r_hat']
        """
        index, draws = stack_effects(self.effects(kind, **options))
        convergence = (
            self._result.posterior.compute_convergence(draws)
            if kind or options
            else self._result.effect_convergence
        )
        return summarize_draws(index, draws, convergence, ci_prob)

    def coefficients(self, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Tabulate every parameter in the units of the data, with the columns of ``summary``.

        Examples
        --------
        >>> bool(fit.coefficients().loc["observed(m) ~ m", "mean"] > 0)
        True
        """
        posterior, index = (
            self._result.posterior,
            pd.Index(self._result.parameter_names, name="coefficient"),
        )
        return summarize_draws(
            index, self._result.coefficients, posterior.convergence, ci_prob
        ).iloc[2:]

    def diagnose(self) -> Diagnosis:
        """Return the flag, the message and the table of every diagnostic check.

        Examples
        --------
        >>> "multimodal" in fit.diagnose().flags
        False
        """
        return Diagnosis(self._result.diagnosis.checks)

    def loo(self) -> "ELPDDataLOO":
        """Run leave-one-out cross-validation on the observed data, like ``arviz.loo``.

        Examples
        --------
        >>> int(fit.loo().n_data_points)
        1000
        """
        from bayesmed.diagnostics.leave_one_out import compute_leave_one_out
        from bayesmed.estimators.inference_data import compute_thinned_log_likelihood

        return compute_leave_one_out(*compute_thinned_log_likelihood(self._result))

    def impute(
        self, k: int = 20, *, random_seed: int | np.random.Generator | None = None
    ) -> list[pd.DataFrame]:
        """Draw ``k`` imputed copies of the data, under the fitted missingness mechanism.

        Each frame keeps the user's index, labels and other columns. Rows that the model excludes
        are not imputed. ``random_seed`` defaults to the seed of the fit.

        Examples
        --------
        >>> int(fit.impute(2)[0].isna().sum().sum())
        0
        """
        require_count("k", k, maximum=10_000)
        seed = resolve_seed(self.random_seed if random_seed is None else random_seed)
        return self._result.impute_frames(k, np.random.default_rng(seed))

    def sensitivity(
        self,
        values: Mapping[str, Any],
        *,
        per: str = "unit",
        executor: Executor | None = None,
        progressbar: bool = True,
        **options: Any,
    ) -> Sweep:
        """Refit with missingness coefficients fixed over a grid.

        Parameters
        ----------
        values : dict
            By coefficient name, a list of values, or a PreliZ prior to average over. Response
            coefficients are log-odds, and need not be in the assumption. Heckman's
            ``"observed(y) ~ rho"`` and a pattern mixture's ``"y ~ delta[arm]"`` work too.
        per : {"unit", "sd"}
            Whether values are per unit of the variable or per observed SD.
        executor : concurrent.futures.Executor, optional
            Runs the grid points. By default this process, or a process pool for a long sweep.
        progressbar : bool, default True
        **options
            As for ``effects``.

        Examples
        --------
        >>> sweep = fit.sensitivity({"observed(y) ~ y": [-1, 0, 1]})
        >>> len(sweep.table.query("effect == 'nie'"))
        3
        """
        from bayesmed.sensitivity.missingness import sweep_missingness

        request = self._result.parse_request(**options)
        result = sweep_missingness(self._result, values, per, request, executor, progressbar)
        return Sweep(**vars(result))

    def prior_sweep(
        self,
        scale: Sequence[float] | None = None,
        *,
        names: str | Sequence[str] | None = None,
        priors: Mapping[str, Mapping[str, Any]] | None = None,
        executor: Executor | None = None,
        progressbar: bool = True,
        **options: Any,
    ) -> Sweep:
        """Compute the sensitivity of the effects to the priors.

        Parameters
        ----------
        scale : list of float, default (0.5, 1, 2, 4)
            Multipliers of each prior's scale.
        names : str or list of str, optional
            The coefficients whose priors are scaled. By default the missingness slopes, or every
            regression coefficient if the model has none.
        priors : dict, optional
            Instead of ``scale``, alternative priors by label, each like ``Model``'s ``priors``.
        executor, progressbar, **options
            As for ``sensitivity``.

        Returns
        -------
        Sweep
            Its ``power_scaling`` is ArviZ's sensitivity of each effect to prior and likelihood.

        Examples
        --------
        >>> sorted(fit.prior_sweep(scale=[0.5, 2]).table["scale"].unique().tolist())
        [0.5, 2.0]
        """
        from bayesmed.sensitivity.priors import sweep_priors

        request = self._result.parse_request(**options)
        result = sweep_priors(self._result, scale, names, priors, request, executor, progressbar)
        return Sweep(**vars(result))

    def confounding_sensitivity(self, rho: Sequence[float] | None = None) -> Sweep:
        """Compute the natural effects under unmeasured mediator-outcome confounding.

        Parameters
        ----------
        rho : list of float, default −0.9 to 0.9
            Correlations between the two errors, which are latent for a binary variable.

        Examples
        --------
        >>> fit.confounding_sensitivity([-0.3, 0, 0.3]).varied
        ('rho',)
        """
        from bayesmed.sensitivity.confounding import sweep_confounding

        return Sweep(**vars(sweep_confounding(self._result, rho)))

    def save(self, path: str | PathLike[str], *, include_data: bool = True) -> None:
        """Write one NetCDF file that ``bayesmed.load`` and ArviZ both open.

        The file contains the model's columns, row by row, unless ``include_data`` is false.

        Examples
        --------
        >>> fit.save(output_directory / "fit.nc")
        """
        from bayesmed.storage.fits import save_fit

        save_fit(self._result, path, include_data)

    def plot(self, effects: str | Sequence[str] | None = None, ax: "Axes | None" = None) -> "Axes":
        """Plot the posterior densities of effects; by default the indirect and the direct one.

        Examples
        --------
        >>> ax = fit.plot("nie")
        """
        from bayesmed.plotting import posterior

        return posterior.plot_effects(self._result, effects, ax)

    def plot_modes(
        self, slope: str | None = None, effect: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot an effect against a missingness slope, to show modes and ridges.

        By default, the pair that is most strongly related.

        Examples
        --------
        >>> ax = fit.plot_modes("observed(m) ~ m", "nie")
        """
        from bayesmed.plotting import posterior

        return posterior.plot_modes(self._result, slope, effect, ax)

    def plot_prior_posterior(self, name: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Plot a coefficient's prior against its posterior.

        By default, the missingness slope about which the data are least informative.

        Examples
        --------
        >>> ax = fit.plot_prior_posterior("observed(m) ~ m")
        """
        from bayesmed.plotting import posterior

        return posterior.plot_prior_posterior(self._result, name, ax)

    def plot_predictive(self, ax: "Sequence[Axes] | None" = None) -> "Sequence[Axes]":
        """Plot the observed data by arm against replicates with simulated missingness.

        There is a panel for each variable after baseline, and one for missingness patterns.

        Examples
        --------
        >>> len(fit.plot_predictive())
        3
        """
        from bayesmed.plotting import predictive

        return predictive.plot_predictive(self._result, ax)

    def _make_report(self) -> Document:
        return make_fit_report(self._result)
