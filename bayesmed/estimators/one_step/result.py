"""The records of a one-step analysis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesmed._utils.validation import require_choice, require_probability
from bayesmed.diagnostics.result import CheckResult
from bayesmed.effects.compute import SCALES
from bayesmed.errors import SpecificationError, StorageError
from bayesmed.estimators.one_step.settings import OneStepSettings
from bayesmed.specification.built_model import BuiltModel
from bayesmed.specification.description import Description
from bayesmed.specification.graph import Specification


@dataclass(frozen=True, eq=False)
class EffectEstimates:
    """The effects of one kind, as contrasts of counterfactual means. It has no row of data.

    Attributes
    ----------
    means : ndarray of shape (means,)
    covariance : ndarray of shape (means, means)
    contrasts : DataFrame
        By effect, the coefficient of each mean.
    is_probability : bool
        Whether the outcome is binary.
    learner_weights : DataFrame
        By nuisance function, each candidate learner's weight.
    respondent_means : dict of str to float
        The mean of each incomplete variable among respondents and among non-respondents.
    """

    means: np.ndarray
    covariance: np.ndarray
    contrasts: pd.DataFrame
    degrees_of_freedom: int
    is_probability: bool
    learner_weights: pd.DataFrame
    respondent_means: Mapping[str, float]
    checks: Mapping[str, CheckResult]

    def summarize_effects(self, scale: str = "difference", ci_prob: float = 0.95) -> pd.DataFrame:
        """Tabulate Wald intervals. A ratio's is computed for its log, by the delta method."""
        require_probability("ci_prob", ci_prob)
        values, derivatives = self._apply_link(scale)
        signs = self.contrasts.to_numpy()
        estimate, gradients = signs @ values, signs * derivatives
        se = np.sqrt(np.maximum(np.sum(gradients @ self.covariance * gradients, axis=1), 0))
        half_width = special.stdtrit(self.degrees_of_freedom, (1 + ci_prob) / 2) * se
        lower, upper = estimate - half_width, estimate + half_width
        if scale != "difference":
            estimate, lower, upper = np.exp([estimate, lower, upper])
            se = estimate * se
        columns = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, self.contrasts.index)

    def _apply_link(self, scale: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the means on the scale on which effects are differences, and the derivatives."""
        require_choice("scale", scale, SCALES)
        means = self.means
        if scale == "difference":
            return means, np.ones(len(means))
        if scale != "mean_ratio" and not self.is_probability:
            raise SpecificationError(
                f"scale={scale!r} requires a binary outcome. Use scale='mean_ratio'."
            )
        is_odds = scale == "odds_ratio"
        if means.min() <= 0 or (is_odds and means.max() >= 1):
            raise SpecificationError(
                f"scale={scale!r} is undefined for counterfactual means from {means.min():.3g} to "
                f"{means.max():.3g}. Use scale='difference'."
            )
        if is_odds:
            return special.logit(means), 1 / (means * (1 - means))
        return np.log(means), 1 / means


@dataclass(frozen=True, eq=False)
class OneStepResult:
    """The state of a ``bayesmed.OneStep``.

    Attributes
    ----------
    kind : str
        The default kind of effects.
    estimates : dict of str to EffectEstimates
        By kind. Further kinds are added when they are requested.
    optional_model : BuiltModel or None
        None if the result was loaded without its data.
    has_learners : bool
        False if the result was loaded and its custom learners, which a file omits, are absent.
    model_config : dict
        The saved model, if the result was loaded.
    """

    kind: str
    estimates: dict[str, EffectEstimates]
    description: Description
    settings: OneStepSettings
    optional_model: BuiltModel | None
    has_learners: bool = True
    model_config: Mapping[str, Any] | None = None

    @property
    def model(self) -> BuiltModel:
        """The model, for a call that estimates again."""
        if self.optional_model is None:
            raise StorageError(
                "This result was saved without its data. Pass data= to bayesmed.load."
            )
        if not self.has_learners:
            raise StorageError(
                "This result used custom learners, which a file does not store. Call "
                "result.model.estimate_one_step with them again."
            )
        return self.optional_model

    @property
    def spec(self) -> Specification:
        return self.model.spec
