"""The user-facing model."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmed._utils.validation import require_choice, require_count, resolve_seed
from bayesmed.errors import DiagnosticWarning, SpecificationError
from bayesmed.families.base import Family
from bayesmed.inference.settings import Settings
from bayesmed.reporting.document import Document, Reportable
from bayesmed.reporting.model import make_model_report
from bayesmed.specification.built_model import BuiltModel
from bayesmed.specification.description import tabulate_patterns
from bayesmed.specification.graph import Specification
from bayesmed.specification.inputs.arguments import Arguments
from bayesmed.specification.mechanisms.base import Missingness

if TYPE_CHECKING:
    import pymc
    import xarray as xr
    from matplotlib.axes import Axes

    from bayesmed.api.fit import Fit
    from bayesmed.api.maximum_likelihood import MaximumLikelihood
    from bayesmed.api.one_step import OneStep
    from bayesmed.diagnostics.identification import Identification


class Model(Reportable):
    """A causal mediation model whose variables may be missing not at random.

    The data and the arguments are validated immediately; nothing is compiled until it is needed.

    Parameters
    ----------
    data : DataFrame
        pandas or polars. NaN, null and blank text are missing. It is never modified.
    treatment : str
        The treatment's column: two or more arms, or a dose.
    mediator : str or list of str
        A formula such as ``"m ~ t + x"``, or several in causal order.
    outcome : str
        A formula such as ``"y ~ t * m + x"``.
    missingness : str, dict, Heckman or PatternMixture, optional
        ``"A1"`` to ``"A4"``, ``"MAR"`` or ``"complete_case"``; or for each incomplete variable
        the right side of its response model. Required if any value is missing.
    family : dict of str to str or Family, optional
        Families by column. The rest are inferred; see ``families``.
    contrast : pair, optional
        ``(control, treated)``: two values, or two functions of the data. Required unless the
        treatment is 0/1, false/true or no/yes.
    priors : dict, optional
        By coefficient name, a PreliZ distribution or a normal's ``(mean, sd)``, in data units.
    fixed : dict of str to float, optional
        Coefficients to fix at a value. Like ``priors``, it may add terms to response models.
    event : dict, optional
        For a binary variable, the label that counts as the event.
    post_treatment : str or list of str, optional
        Formulas for confounders of mediator and outcome that the treatment affects.
    groups : str, optional
        A column of sites, whose intercepts are partially pooled in every submodel. Those of the
        mediators and the outcome are correlated, so a site does not confound them.
    group_slopes : bool, default False
        Let the coefficients of the treatment and of the mediators vary by site too.
    weights : str, optional
        A column of survey weights, on any scale.
    clusters, strata : str, optional
        Columns of primary sampling units and of sampling strata, for design-based intervals.
    shadow : str or list of str, optional
        Covariates to exclude from the preset response models.
    auxiliary : str or list of str, optional
        Columns outside the formulas that predict missing values or response. They may follow
        the treatment, and may have missing values.
    na_values, real_values : list or dict, optional
        Codes that mean missing, and valid values that resemble such codes; for all columns, or
        by column.
    bounds : dict of str to pair, optional
        By column, the ``(lower, upper)`` limits of its scale, either of which may be ``None``.
        Values at a limit are censored. By default a point mass at either end is a limit. For the
        binomial families, the upper one is the number of trials or the name of a column of them.
    scale : dict of str to str, optional
        By column, the right side of a formula for the log of its scale or dispersion.

    Examples
    --------
    >>> import bayesmed as bm
    >>> data = bm.simulate("A.II", random_seed=1).data
    >>> model = bm.Model(
    ...     data, treatment="t", mediator="m ~ t + x", outcome="y ~ t * m + x", missingness="A2"
    ... )
    >>> model.families
    {'m': 'bernoulli', 'y': 'bernoulli'}
    """

    def __init__(
        self,
        data: Any,
        treatment: str,
        mediator: str | Sequence[str],
        outcome: str,
        missingness: Missingness = None,
        *,
        family: Mapping[str, str | Family] | None = None,
        contrast: Sequence[Any] | None = None,
        priors: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
        event: Mapping[str, Any] | None = None,
        post_treatment: str | Sequence[str] | None = None,
        groups: str | None = None,
        group_slopes: bool = False,
        weights: str | None = None,
        clusters: str | None = None,
        strata: str | None = None,
        shadow: str | Sequence[str] | None = None,
        auxiliary: str | Sequence[str] | None = None,
        na_values: Any = None,
        real_values: Any = None,
        bounds: Mapping[str, Sequence[Any]] | None = None,
        scale: Mapping[str, str] | None = None,
    ) -> None:
        arguments = locals()
        self._built = BuiltModel(data, {f.name: arguments[f.name] for f in fields(Arguments)})

    @classmethod
    def _from_built(cls, built: BuiltModel) -> Self:
        model = cls.__new__(cls)
        model._built = built
        return model

    @property
    def spec(self) -> Specification:
        """The graph of submodels, which the package's lower layers take."""
        return self._built.spec

    @property
    def arguments(self) -> Arguments:
        """The validated arguments, apart from ``data``."""
        return self._built.arguments

    def replace(self, **changes: Any) -> Self:
        """Make a model that differs in some arguments, ``data`` among them.

        Examples
        --------
        >>> model.replace(missingness="MAR").arguments.missingness
        'MAR'
        """
        return type(self)(**{"data": self._built.frame} | vars(self.arguments) | changes)

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the data, as pandas."""
        return self._built.frame.copy()

    @property
    def families(self) -> dict[str, str]:
        """The family of each modelled column."""
        columns, submodels = self.spec.roles.variables, self.spec.submodels.items()
        return {name: submodel.family.name for name, submodel in submodels if name in columns}

    @property
    def bounds(self) -> dict[str, tuple[Any, Any]]:
        """The limits of each modelled column that has any, whether specified or inferred."""
        return dict(self.spec.bounds)

    def patterns(self) -> pd.DataFrame:
        """Count the rows by pattern of missing values and by arm.

        Examples
        --------
        >>> int(model.patterns().sum().sum())
        1000
        """
        return tabulate_patterns(self.spec)

    def priors(self) -> pd.DataFrame:
        """List every coefficient with its prior, and the scale that the prior applies on.

        Examples
        --------
        >>> model.priors().loc["observed(m) ~ m", "prior"]
        'normal(0, 2.5)'
        """
        rows = {
            entry.name: (
                str(entry.prior) if entry.fixed is None else f"fixed at {entry.fixed:g}",
                "standardised" if entry.is_standardised else "as reported",
            )
            for entry in self.spec.parameters.entries
            if entry.role not in ("constant", "structural", "group")
        }
        return pd.DataFrame.from_dict(rows, orient="index", columns=["prior", "scale"])

    def identification(self) -> "Identification":
        """Determine, before sampling, whether the NIE and the NDE are identified, and why.

        Examples
        --------
        >>> model.identification().nie.status
        'identified if the rank condition holds'
        """
        from bayesmed.diagnostics.identification import assess_identification

        return assess_identification(self.spec)

    def fit(
        self,
        draws: int | None = None,
        *,
        chains: int = 4,
        tune: int | None = None,
        target_accept: float = 0.8,
        method: str = "auto",
        missing: str = "auto",
        timeout: float | None = None,
        random_seed: int | np.random.Generator | None = None,
        progressbar: bool = True,
    ) -> "Fit[Self]":
        """Find the posterior's modes, sample each, and check the result.

        Parameters
        ----------
        draws : int, optional
            Draws in each chain. By default, as many as R-hat ≤ 1.01 and an ESS of 1,000 for the
            effects and 400 for every parameter need, up to about 32,000 in all.
        chains : int, default 4
        tune : int, optional
            Warm-up draws in each chain: by default 100, or for NUTS 150 to 300.
        target_accept : float, default 0.8
            The acceptance rate to which the step size is tuned. NUTS raises it after divergences,
            unless ``draws`` is set.
        method : {"auto", "hmc", "nuts", "laplace"}
            ``"hmc"`` is split Hamiltonian Monte Carlo. ``"laplace"`` is Pareto-smoothed importance
            sampling about each mode, and falls back to ``"hmc"`` when that is unreliable.
            ``"auto"`` is ``"laplace"`` for a small model with the flexible family, unless
            ``draws`` or ``tune`` is set, and otherwise ``"hmc"``. Latent values always use NUTS.
        missing : {"auto", "marginalize", "latent"}
            Sum and integrate over missing values, or sample them. The posterior is the same.
        timeout : float, optional
            Seconds after which sampling stops; the mode search may take half of them. The fit has
            the draws so far, and is flagged ``not_converged`` if they are too few. Compiling, the
            effects and the checks are not interrupted. A seed does not repeat a fit that timed out.
            Ctrl-C during sampling acts as a timeout, and a second one raises.
        random_seed : int or Generator, optional
        progressbar : bool, default True
            Show a progress bar with the current stage, once the fit has taken a second.

        Returns
        -------
        Fit

        Warns
        -----
        DiagnosticWarning
            Once, if any flag is raised.

        Examples
        --------
        >>> list(model.fit(random_seed=1).summary().index)
        ['nie', 'nde', 'ate', 'pie', 'tde']
        """
        settings = Settings(draws, chains, tune, target_accept, method, missing, timeout)
        seed = resolve_seed(random_seed)
        from bayesmed._utils.progress import show_progress

        with show_progress("Loading", progressbar) as progress:
            from bayesmed.api.fit import Fit
            from bayesmed.estimators.result import fit_model

            fit = Fit(fit_model(self._built, settings, seed, progress), self)
        checks = fit.diagnose().checks.items()
        if messages := [f"{name}: {check.sentence}" for name, check in checks if check.flagged]:
            warnings.warn("\n".join(messages), DiagnosticWarning, stacklevel=2)
        return fit

    def maximum_likelihood(
        self, *, bootstrap: int = 0, random_seed: int | np.random.Generator | None = 0
    ) -> "MaximumLikelihood":
        """Maximise the observed-data likelihood, as Zuo, Ghosh, Ding and Yang do by EM.

        Parameters
        ----------
        bootstrap : int, default 0
            Resamples for percentile intervals. With 0, parameters are drawn from the normal
            approximation at the maximum.
        random_seed : int or Generator, default 0

        Warns
        -----
        DiagnosticWarning
            If a coefficient diverges to infinity.

        Examples
        --------
        >>> list(model.maximum_likelihood().effects.columns)
        ['estimate', 'se', 'lower', 'upper']
        """
        require_count("bootstrap", bootstrap, minimum=0, maximum=100_000)
        if bootstrap == 1:
            raise SpecificationError(
                "bootstrap=1 is too few resamples for a standard error. Use 0, or several hundred."
            )
        from bayesmed._utils.blas import limit_blas_threads
        from bayesmed.api.maximum_likelihood import MaximumLikelihood
        from bayesmed.estimators.maximum_likelihood import maximize_likelihood

        with limit_blas_threads():
            result = maximize_likelihood(self.spec, bootstrap, resolve_seed(random_seed))
        if result.diverging:
            warnings.warn(result.warning, DiagnosticWarning, stacklevel=2)
        return MaximumLikelihood(**vars(result))

    def estimate_one_step(
        self,
        learners: Any = None,
        folds: int = 5,
        random_seed: int | np.random.Generator | None = 1,
        *,
        kind: str | None = None,
        riesz_learners: Any = None,
        executor: Executor | None = None,
    ) -> "OneStep[Self]":
        """Estimate the effects with learned functions; the formulas supply only the variables.

        This is the cross-fitted one-step estimator of Liu, Williams, Rudolph and Díaz, extended to
        ``"MAR"`` and ``"A1"`` to ``"A4"``. It needs the extra ``bayesmed[one-step]``.

        Parameters
        ----------
        learners : estimator, or list or dict of estimators, optional
            scikit-learn regressors or classifiers, which are stacked by their held-out error. By
            default a mean, a GLM, a penalised spline model and gradient boosting.
        folds : int, default 5
        random_seed : int or Generator, default 1
            Seeds the folds, the twins, and every learner whose ``random_state`` is None.
        kind : {"natural", "interventional", "organic", "recanting_twin"}, optional
            By default natural effects, or interventional ones if there is a ``post_treatment``.
        riesz_learners : learner, or list or dict of learners, optional
            Each is a scikit-learn transformer, whose output is a basis of the Riesz representers,
            or has ``fit(X, sample_weight, X_shifted, shifted_weight)`` and ``predict(X)``. By
            default a linear and a penalised spline basis.
        executor : concurrent.futures.Executor, optional
            Runs the folds. The result does not depend on it.

        Returns
        -------
        OneStep

        Warns
        -----
        DiagnosticWarning
            Once, if any flag is raised.

        Examples
        --------
        >>> from sklearn.linear_model import LinearRegression
        >>> list(model.estimate_one_step(LinearRegression()).summary().index)
        ['nie', 'nde', 'ate', 'pie', 'tde']
        """
        from bayesmed.api.one_step import OneStep

        return OneStep._from_arguments(
            self, self._built, learners, folds, random_seed, kind, riesz_learners, executor
        )

    def to_pymc(
        self,
        missing: str = "marginalize",
        *,
        terms: Mapping[str, Callable[[Mapping[str, Any]], Any]] | None = None,
        priors: Mapping[str, Callable[[str], Any]] | None = None,
    ) -> "pymc.Model":
        """Build the selection model as a ``pm.Model``, with the same likelihood and priors.

        Parameters
        ----------
        missing : {"marginalize", "latent"}
            ``"latent"`` is a generative model with a variable named after each column, in which
            missing values are free variables. ``"marginalize"`` wraps the compiled likelihood of
            ``fit`` as one variable, ``observed_data``.
        terms : dict of str to callable, optional
            With ``"latent"``, functions by predictor, such as ``"y"``, ``"observed(y)"`` or
            ``"sigma(y)"``. Each takes a mapping from variable names to tensors over the rows, may
            create PyMC variables, and returns a tensor that is added to the predictor.
        priors : dict of str to callable, optional
            Functions by coefficient or term, such as ``"y ~ site"``. Each takes the name of the
            term's dimension, and returns the PyMC variable of its coefficients in data units.

        Returns
        -------
        pymc.Model
            ``coefficients`` has every parameter, in the data's units.

        Examples
        --------
        >>> sorted(variable.name for variable in model.to_pymc("latent").observed_RVs)
        ['m', 'observed(m)', 'observed(y)', 'y']
        """
        require_choice("missing", missing, ("marginalize", "latent"))
        for name, functions in (("terms", terms), ("priors", priors)):
            if not isinstance(functions, Mapping | None):
                raise SpecificationError(f"{name}={functions!r} must be a dict of functions.")
        if missing == "latent":
            from bayesmed.backends.native_model import build_native_model

            return build_native_model(self.spec, terms or {}, priors or {})
        if terms:
            raise SpecificationError(
                "terms= cannot extend the compiled likelihood. Use to_pymc('latent', terms=...)."
            )
        from bayesmed.backends.marginal_model import build_marginal_model

        return build_marginal_model(self.spec, priors or {})

    def compute_effects(
        self,
        trace: "xr.DataTree | xr.Dataset",
        kind: str | None = None,
        *,
        pymc_model: "pymc.Model",
        scale: str = "difference",
        by: str | Mapping[str, Any] | None = None,
        at: Any = None,
        contrast: Sequence[Any] | None = None,
        random_seed: int | np.random.Generator | None = 0,
    ) -> "xr.Dataset":
        """Apply the mediation formula to the draws of a PyMC model, with any added terms.

        Parameters
        ----------
        trace : xarray.DataTree or xarray.Dataset
            The result of ``pm.sample``, or other draws of the free variables of ``pymc_model``.
        pymc_model : pymc.Model
            The result of ``to_pymc``, in either form.
        kind, scale, by, at, contrast
            As for ``Fit.effects``.
        random_seed : int or Generator, default 0
            Seeds the integration points and the Bayesian bootstrap of the rows.

        Returns
        -------
        xarray.Dataset
            Draws over (chain, draw), like those of ``Fit.effects``.

        Warns
        -----
        DiagnosticWarning
            If ``fit`` would correct the posterior, for a ``flexible`` family or a survey design,
            or if ``contrast``, ``at`` or ``by`` lies outside the observed data.

        Examples
        --------
        >>> trace = fit.idata.isel(draw=slice(20))
        >>> list(model.compute_effects(trace, pymc_model=model.to_pymc("latent")).data_vars)
        ['nie', 'nde', 'ate', 'pie', 'tde']
        """
        from bayesmed.backends.posterior_effects import (
            compute_pymc_effects,
            describe_omitted_corrections,
        )
        from bayesmed.diagnostics.checks.extrapolation import find_extrapolations
        from bayesmed.effects.request import Request
        from bayesmed.specification.coding.contrast import parse_contrast

        spec, regimes = self.spec, None
        if contrast is not None:
            treatment = spec.variables[spec.roles.treatment]
            regimes = parse_contrast(contrast, treatment, self.data, spec.rows)
        request = Request(kind, scale, by, at, regimes)
        effects = compute_pymc_effects(spec, pymc_model, trace, request, resolve_seed(random_seed))
        if findings := find_extrapolations(spec, request):
            warnings.warn(f"extrapolation: {' '.join(findings)}", DiagnosticWarning, stacklevel=2)
        if message := describe_omitted_corrections(spec):
            warnings.warn(message, DiagnosticWarning, stacklevel=2)
        return effects

    @staticmethod
    def summarize_effects(effects: "xr.Dataset", *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Tabulate the result of ``compute_effects``, with the columns of ``Fit.summary``.

        Examples
        --------
        >>> list(model.summarize_effects(fit.effects()).columns)
        ['mean', 'sd', 'lower', 'upper', 'ess', 'r_hat']
        """
        from bayesmed.effects.summary import stack_effects, summarize_draws
        from bayesmed.inference.convergence import ConvergenceStatistics

        index, draws = stack_effects(effects)
        return summarize_draws(index, draws, ConvergenceStatistics.from_draws(draws), ci_prob)

    def plot_patterns(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the proportion of each arm in each pattern of missing values.

        Examples
        --------
        >>> ax = model.plot_patterns()
        """
        from bayesmed.plotting import model

        return model.plot_patterns(self.patterns(), ax)

    def plot_graph(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the directed graph of the variables and their response indicators.

        Examples
        --------
        >>> ax = model.plot_graph()
        """
        from bayesmed.plotting import model

        return model.plot_graph(self.spec, ax)

    def _make_report(self) -> Document:
        return make_model_report(self._built.description)
