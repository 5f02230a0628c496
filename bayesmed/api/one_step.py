"""The result of ``Model.estimate_one_step``."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmed._utils.validation import require_count, resolve_seed
from bayesmed.api.diagnosis import Diagnosis
from bayesmed.errors import DiagnosticWarning, StorageError
from bayesmed.estimators.one_step.result import EffectEstimates, OneStepResult
from bayesmed.estimators.one_step.settings import (
    OneStepSettings,
    parse_learners,
    parse_riesz_learners,
    require_scikit_learn,
)
from bayesmed.reporting.document import Document, Reportable
from bayesmed.reporting.one_step import make_one_step_report
from bayesmed.specification.built_model import BuiltModel

if TYPE_CHECKING:
    from bayesmed.api.sweep import Sweep

_MAX_FOLDS = 100


class OneStep[ModelT](Reportable):
    """One-step estimates of the effects. Print it, or show it in a notebook, for the report.

    Examples
    --------
    >>> result = model.estimate_one_step(folds=2, random_seed=1)
    >>> list(result.summary().columns)
    ['estimate', 'se', 'lower', 'upper']
    """

    def __init__(self, result: OneStepResult, model: ModelT | None) -> None:
        self._result, self._model = result, model

    @classmethod
    def _from_arguments(
        cls,
        model: ModelT,
        built: BuiltModel,
        learners: Any,
        folds: int,
        random_seed: int | np.random.Generator | None,
        kind: str | None,
        riesz_learners: Any,
        executor: Executor | None,
    ) -> Self:
        require_scikit_learn("The one-step estimator")
        require_count("folds", folds, minimum=2, maximum=_MAX_FOLDS)
        settings = OneStepSettings(
            int(folds),
            resolve_seed(random_seed),
            parse_learners(learners),
            parse_riesz_learners(riesz_learners),
        )
        kind = kind or ("interventional" if built.spec.roles.post_treatment else "natural")
        instance = cls(OneStepResult(kind, {}, built.description, settings, built), model)
        instance._get_estimates(kind, executor, stacklevel=4)
        return instance

    def _get_estimates(
        self, kind: str | None, executor: Executor | None = None, stacklevel: int = 3
    ) -> EffectEstimates:
        """Return the estimates of ``kind``. The first call computes them, and warns of flags."""
        result, kind = self._result, kind or self._result.kind
        if not isinstance(kind, str) or kind not in result.estimates:
            require_scikit_learn("The one-step estimator")
            from bayesmed.estimators.one_step.estimator import estimate_effects

            result.estimates[kind] = estimate_effects(result.spec, kind, result.settings, executor)
            checks = result.estimates[kind].checks.items()
            if messages := [f"{name}: {check.sentence}" for name, check in checks if check.flagged]:
                warnings.warn("\n".join(messages), DiagnosticWarning, stacklevel=stacklevel)
        return result.estimates[kind]

    @property
    def model(self) -> ModelT:
        """The ``Model`` that was estimated."""
        if self._model is None:
            raise StorageError(
                "This result was saved without its data. Pass data= to bayesmed.load."
            )
        return self._model

    @property
    def random_seed(self) -> int:
        """The seed that reproduces the result."""
        return self._result.settings.random_seed

    @property
    def learner_weights(self) -> pd.DataFrame:
        """Each learner's weight, by regression and by Riesz representer."""
        return self._get_estimates(None).learner_weights.copy()

    @property
    def effective_sample_size(self) -> float:
        """The smallest of Kish's effective sample sizes of the estimator's sets of weights."""
        return float(self.diagnose()["extreme_weights"].table["ess"].min())

    @property
    def slopes(self) -> pd.DataFrame:
        """The estimated missingness slopes by arm, in log-odds of response per unit."""
        return self.diagnose()["incomplete"].table[["estimate", "se", "f_statistic"]]

    def summary(
        self, kind: str | None = None, *, scale: str = "difference", ci_prob: float = 0.95
    ) -> pd.DataFrame:
        """Tabulate each effect's ``estimate``, ``se``, and the limits ``lower`` and ``upper``.

        Parameters
        ----------
        kind : {"natural", "interventional", "organic", "recanting_twin"}, optional
            By default, the kind that was estimated. Another is estimated on first use, with the
            same folds and learners.
        scale : {"difference", "risk_ratio", "odds_ratio", "mean_ratio"}
        ci_prob : float, default 0.95

        Examples
        --------
        >>> result = model.estimate_one_step(folds=2, random_seed=1)
        >>> list(result.summary(scale="risk_ratio").index)
        ['nie', 'nde', 'ate', 'pie', 'tde']
        """
        return self._get_estimates(kind).summarize_effects(scale, ci_prob)

    def diagnose(self, kind: str | None = None) -> Diagnosis:
        """Return the checks of completeness, weights, overlap and extrapolation for ``kind``.

        Examples
        --------
        >>> list(model.estimate_one_step(folds=2, random_seed=1).diagnose().checks)
        ['incomplete', 'extreme_weights', 'poor_overlap', 'extrapolation']
        """
        return Diagnosis(self._get_estimates(kind).checks)

    def sensitivity(
        self,
        values: Mapping[str, Sequence[float]],
        *,
        per: str = "unit",
        kind: str | None = None,
        scale: str = "difference",
        executor: Executor | None = None,
        progressbar: bool = True,
    ) -> "Sweep":
        """Estimate the effects again, with missingness slopes held at each combination of values.

        Parameters
        ----------
        values : dict of str to list of float
            By slope name, such as ``"observed(y) ~ y"``, log-odds of response.
        per : {"unit", "sd"}
            Whether the values are per unit or per standard deviation of the variable.
        kind, scale
            As for ``summary``.
        executor : concurrent.futures.Executor, optional
            Runs the grid points. By default, long sweeps use local processes.
        progressbar : bool, default True

        Examples
        --------
        >>> result = model.estimate_one_step(folds=2, random_seed=1)
        >>> result.sensitivity({"observed(m) ~ m": [0, 2]}).varied
        ('observed(m) ~ m',)
        """
        require_scikit_learn("The one-step estimator")
        from bayesmed.api.sweep import Sweep
        from bayesmed.effects.request import Request
        from bayesmed.sensitivity.one_step import sweep_slopes

        request = Request(kind or self._result.kind, scale)
        return Sweep(
            **vars(sweep_slopes(self._result, values, per, request, executor, progressbar))
        )

    def save(self, path: str | PathLike[str], *, include_data: bool = True) -> None:
        """Write one NetCDF file that ``bayesmed.load`` opens. It stores no learner.

        Parameters
        ----------
        path : str or Path
        include_data : bool, default True
            If False, omit the rows. Sweeps and further kinds then need ``load(path, data=...)``.

        Examples
        --------
        >>> model.estimate_one_step(folds=2, random_seed=1).save(output_directory / "one_step.nc")
        """
        from bayesmed.storage.one_step import save_one_step

        save_one_step(self._result, path, include_data)

    def _make_report(self) -> Document:
        return make_one_step_report(self._result)
